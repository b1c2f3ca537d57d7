"""Class scores to calibrated probabilities.

The logit of a class is its own bias plus a combination, shared by all classes, of features of its scores.
The combination is a logistic regression, fitted by the same recursion as the read-outs.
"""

import math
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.readout.mixture import mix, record_loss
from streambls.readout.recursion import Recursion, new_recursion, update
from streambls.storage import stored

_MIXED, _LOGARITHM, _FIRST_EXPERT = range(3)
_BIAS, _CURVATURE = range(2)


@stored("class-head")
class ClassHead(NamedTuple):
    losses: Floats
    combination: Recursion
    classes: Floats
    known: Ints


def new_class_head(n_experts: int) -> ClassHead:
    combination = new_recursion(_FIRST_EXPERT + n_experts, 1, 0.9999)
    return ClassHead(np.zeros(n_experts), combination, np.zeros((2, 2)), np.zeros(1, np.int64))


@kernel
def count_classes(head: ClassHead) -> int:
    return head.known[0]  # type: ignore[no-any-return]


@kernel
def emit_probabilities(head: ClassHead, scores: Floats, work: Floats, out: Floats) -> None:
    n_classes, weights = head.known[0], head.combination.weights[0]
    mixed = work[_MIXED]
    mix(head.losses, scores, n_classes, mixed)
    for c in range(n_classes):
        work[_LOGARITHM, c] = math.log(0.5 * (mixed[c] + math.sqrt(mixed[c] * mixed[c] + 0.01)) + 1e-9)
        out[c] = (
            head.classes[_BIAS, c]
            + (1 + weights[_MIXED]) * mixed[c]
            + (1 + weights[_LOGARITHM]) * work[_LOGARITHM, c]
        )
    for expert in range(len(head.losses)):
        for c in range(n_classes):
            work[_FIRST_EXPERT + expert, c] = scores[expert, c] - mixed[c]
            out[c] += weights[_FIRST_EXPERT + expert] * work[_FIRST_EXPERT + expert, c]
    largest, total = -math.inf, 0.0
    for c in range(n_classes):
        largest = max(largest, out[c])
    for c in range(n_classes):
        out[c] = math.exp(max(out[c] - largest, -30.0))
        total += out[c]
    for c in range(n_classes):
        out[c] /= total


@kernel
def learn_class(
    head: ClassHead, scores: Floats, work: Floats, out: Floats, label: float, weight: float, target: Floats
) -> None:
    n_classes, truth = head.known[0], int(label)
    head.known[0] = max(n_classes, truth + 1)
    for c in range(head.known[0]):
        target[c] = 1.0 if c == truth else 0.0
    if truth >= n_classes:
        return
    for expert in range(len(head.losses)):
        loss = 0.0
        for c in range(n_classes):
            loss += (target[c] - min(max(scores[expert, c], 0.0), 1.0)) ** 2
        record_loss(head.losses, expert, weight * loss)
    gradient, one = work[-2], work[-1]
    for feature in range(_FIRST_EXPERT + len(head.losses)):
        total = 0.0
        for c in range(n_classes):
            total += (target[c] - out[c]) * work[feature, c]
        gradient[feature] = total
    one[0] = 1.0
    update(head.combination, gradient, one, 1, weight)
    for c in range(n_classes):
        curvature = head.classes[_CURVATURE, c] = 0.999 * head.classes[_CURVATURE, c] + weight * out[c] * (
            1 - out[c]
        )
        head.classes[_BIAS, c] += weight * (target[c] - out[c]) / (curvature + 10 + weight)
