"""Regression scores to one value with a spread, and labels to targets that cannot poison a read-out."""

import math
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import kernel
from streambls.readout.mixture import mix, record_loss
from streambls.readout.recursion import Recursion, new_recursion, update
from streambls.storage import stored

COVERAGE = 0.9
# The half-width of that interval, in standard deviations of a Gaussian.
HALF_WIDTH = 1.6448536269514722

MEAN, SD = range(2)
_ROWS, _ERROR, _LOG_STRETCH, _CEILING = range(4)


@stored("value-head")
class ValueHead(NamedTuple):
    losses: Floats
    combination: Recursion
    errors: Floats


def new_value_head(n_experts: int) -> ValueHead:
    return ValueHead(np.zeros(n_experts), new_recursion(n_experts, 1, 0.9999), np.zeros(4))


@kernel
def count_values(head: ValueHead) -> int:
    return 1


@kernel
def emit_value(head: ValueHead, scores: Floats, work: Floats, out: Floats) -> None:
    mix(head.losses, scores, 1, out)
    mixed = out[MEAN]
    for expert in range(len(head.losses)):
        work[-2, expert] = 0.3 * (scores[expert, 0] - mixed)
        out[MEAN] += head.combination.weights[0, expert] * work[-2, expert]
    out[SD] = 1.25 * head.errors[_ERROR] * math.exp(head.errors[_LOG_STRETCH])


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
    errors[_LOG_STRETCH] += (missed - (1 - COVERAGE)) * max(0.02, 2 / (10 + errors[_ROWS]))
    errors[_LOG_STRETCH] = min(max(errors[_LOG_STRETCH], -3.0), 3.0)

    # A lone surprise is cut down to size. Surprises that keep coming raise the ceiling, and are believed.
    errors[_CEILING] = max(0.997 * errors[_CEILING], 8 * errors[_ERROR], 1e-9 * abs(out[MEAN]))
    if errors[_ROWS] > 8 and abs(error) > errors[_CEILING] > 0:
        error = math.copysign(errors[_CEILING], error)
        target[0] = out[MEAN] + error
        errors[_CEILING] *= 3
    errors[_ERROR] += (abs(error) + 1e-150 - errors[_ERROR]) / min(errors[_ROWS] - 1, 64)

    features, residual = work[-2], work[-1]
    for expert in range(len(head.losses)):
        record_loss(head.losses, expert, weight * (target[0] - scores[expert, 0]) ** 2)
        features[expert] /= errors[_ERROR]
    residual[0] = error / errors[_ERROR]
    update(head.combination, features, residual, 1, weight / max(1.0, abs(residual[0])))
