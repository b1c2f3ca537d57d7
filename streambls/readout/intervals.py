"""Regression scores to one value with a spread, and labels to targets that cannot poison a read-out."""

import math
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import kernel
from streambls.readout.mixture import new_shares, reweigh
from streambls.readout.recursion import Recursion, new_recursion, update
from streambls.storage import stored

COVERAGE = 0.9
# The half-width of that interval, in standard deviations of a Gaussian.
HALF_WIDTH = 1.6448536269514722

# There is no telling an outlier among this many first labels.
UNGUARDED_ROWS = 8

MEAN, SD = range(2)
_ROWS, _TYPICAL, _LOG_STRETCH, _LENIENCE = range(4)
_EXPERT_SCALE = 0.2
_SD_PER_ABSOLUTE_ERROR = math.sqrt(math.pi / 2)
_NO_ERROR = 1e-150


@stored("value-head")
class ValueHead(NamedTuple):
    shares: Floats
    combination: Recursion
    errors: Floats


def new_value_head(n_experts: int) -> ValueHead:
    return ValueHead(new_shares(n_experts), new_recursion(n_experts, 1, 0.9999), np.zeros(4))


@kernel
def count_values(head: ValueHead) -> int:
    return len(head.combination.weights)


@kernel
def value_residual(head: ValueHead, target: float, score: float) -> float:
    return target - score


@kernel
def emit_value(head: ValueHead, scores: Floats, work: Floats, out: Floats) -> None:
    """The mixed score, corrected by a robust regression on each expert's departure from it."""
    departures, leader, mixed, correction = work[-2], 0, 0.0, 0.0
    for expert in range(len(head.shares)):
        leader = expert if head.shares[expert] > head.shares[leader] else leader
    # No share is ever zero, so an expert that has gone wild is held near the leading one.
    reach = _ceiling(head.errors)
    for expert in range(len(head.shares)):
        departures[expert] = min(max(scores[expert, 0] - scores[leader, 0], -reach), reach)
        mixed += head.shares[expert] * departures[expert]
    for expert in range(len(head.shares)):
        departures[expert] = _EXPERT_SCALE * (departures[expert] - mixed)
        correction += head.combination.weights[0, expert] * departures[expert]
    out[MEAN] = scores[leader, 0] + mixed + correction
    out[SD] = _SD_PER_ABSOLUTE_ERROR * head.errors[_TYPICAL] * math.exp(head.errors[_LOG_STRETCH])


@kernel
def learn_value(
    head: ValueHead, scores: Floats, work: Floats, out: Floats, label: float, weight: float, target: Floats
) -> None:
    errors = head.errors
    errors[_ROWS] += 1
    target[0] = label
    if errors[_ROWS] == 1:
        return
    error = label - out[MEAN]
    missed = 1.0 if abs(error) > HALF_WIDTH * out[SD] else 0.0
    stretch = errors[_LOG_STRETCH] + (missed - (1 - COVERAGE)) * max(0.02, 2 / (10 + errors[_ROWS]))
    errors[_LOG_STRETCH] = min(max(stretch, -3.0), 3.0)
    if _is_outlier(errors, error):
        error = math.copysign(_ceiling(errors), error)
        target[0] = out[MEAN] + error
        errors[_LENIENCE] = min(3 * (errors[_LENIENCE] + 1), 100.0)
    errors[_LENIENCE] = max(0.999 * errors[_LENIENCE], 1e-3)
    errors[_TYPICAL] += (abs(error) + _NO_ERROR - errors[_TYPICAL]) / min(errors[_ROWS] - 1, 64)

    departures, spare = work[-2], work[-1]
    for expert in range(len(head.shares)):
        spare[expert] = 2 * abs(target[0] - scores[expert, 0]) / errors[_TYPICAL]
        departures[expert] = min(max(departures[expert] / errors[_TYPICAL], -100.0), 100.0)
    reweigh(head.shares, spare, weight)
    spare[0] = error / errors[_TYPICAL]
    update(head.combination, departures, spare, count_values(head), weight / max(2.0, abs(spare[0])))


@kernel
def _is_outlier(errors: Floats, error: float) -> bool:
    return bool(
        errors[_ROWS] > UNGUARDED_ROWS
        and errors[_TYPICAL] > 1e10 * _NO_ERROR
        and abs(error) > _ceiling(errors)
    )


@kernel
def _ceiling(errors: Floats) -> float:
    """A lone surprise is cut down to this. Surprises that keep coming raise it, and so are believed."""
    return 8 * (1 + errors[_LENIENCE]) * errors[_TYPICAL]  # type: ignore[no-any-return]
