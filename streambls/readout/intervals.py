"""Regression scores to one value with a spread, and labels to targets that cannot poison a read-out."""

import math
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import kernel
from streambls.readout.guard import GUARD_SIZE, SEEN, SPREAD, TYPICAL, believe, noise_of
from streambls.readout.mixture import FOR_VALUES, new_shares, reweigh
from streambls.readout.recursion import Recursion, new_recursion, update
from streambls.storage import stored

COVERAGE = 0.9
# The half-width of that interval, in standard deviations of a Gaussian.
HALF_WIDTH = 1.6448536269514722
# And in mean absolute errors.
GAUSSIAN_STRETCH = HALF_WIDTH * math.sqrt(math.pi / 2)

MEAN, SD = range(2)
_EXPERT_SCALE = 0.2


@stored(
    "value-head",
    shapes={"shares": (None,), "guard": (GUARD_SIZE,), "stretch": (1,)},
    holds=lambda head: 0 < len(head.shares) <= len(head.combination.pending),
)
class ValueHead(NamedTuple):
    shares: Floats
    combination: Recursion
    guard: Floats
    stretch: Floats  # the interval's half-width in typical errors; 0 before the first label


def new_value_head(n_experts: int) -> ValueHead:
    return ValueHead(
        new_shares(n_experts), new_recursion(n_experts, 1, 0.9999), np.zeros(GUARD_SIZE), np.zeros(1)
    )


@kernel
def count_values(head: ValueHead) -> int:
    return len(head.combination.weights)


@kernel
def value_residual(head: ValueHead, target: float, score: float) -> float:
    return target - score


@kernel
def emit_value(head: ValueHead, scores: Floats, work: Floats, out: Floats) -> None:
    """The mixed score, corrected by a regression on each expert's departure from it."""
    departures, leader, mixed, correction = work[-2], 0, 0.0, 0.0
    for expert in range(len(head.shares)):
        leader = expert if head.shares[expert] > head.shares[leader] else leader
    # No share is ever zero, so an expert that has gone wild is held near the leading one.
    reach = 8 * head.guard[SPREAD]
    for expert in range(len(head.shares)):
        departures[expert] = min(max(scores[expert, 0] - scores[leader, 0], -reach), reach)
        mixed += head.shares[expert] * departures[expert]
    for expert in range(len(head.shares)):
        departures[expert] = _EXPERT_SCALE * (departures[expert] - mixed)
        correction += head.combination.weights[0, expert] * departures[expert]
    out[MEAN] = scores[leader, 0] + mixed + correction
    out[SD] = head.guard[TYPICAL] * head.stretch[0] / HALF_WIDTH


@kernel
def learn_value(
    head: ValueHead, scores: Floats, work: Floats, out: Floats, label: float, weight: float, target: Floats
) -> None:
    guard, target[0] = head.guard, label
    if head.stretch[0] == 0:
        head.stretch[0] = GAUSSIAN_STRETCH
        return
    is_covered = abs(label - out[MEAN]) <= HALF_WIDTH * out[SD]
    head.stretch[0] = max(track(head.stretch[0], COVERAGE, is_covered, guard[SEEN]), 0.1)
    error = believe(guard, label - out[MEAN])
    if error != label - out[MEAN]:
        target[0] = out[MEAN] + error

    # Squared errors judge the experts, since absolute ones would favour those that give the median.
    departures, spare, unit = work[-2], work[-1], noise_of(guard)
    for expert in range(len(head.shares)):
        spare[expert] = 2 * min(abs(target[0] - scores[expert, 0]) / unit, 1e6) ** 2
        departures[expert] = min(max(departures[expert] / unit, -100.0), 100.0)
    reweigh(head.shares, spare, weight, FOR_VALUES)
    spare[0] = error / unit
    update(head.combination, departures, spare, count_values(head), weight)


@kernel
def track(quantile: float, level: float, is_below: bool, n_seen: float) -> float:
    """Move an estimate of a quantile, in units of a typical error, by whether one more value was below it.

    It comes to rest where a share `level` of the values are below, however they are distributed.
    """
    step = max(0.01, 2 / (10 + n_seen)) * (level - is_below)
    return min(max(quantile + step * (1 + abs(quantile)), -100.0), 100.0)
