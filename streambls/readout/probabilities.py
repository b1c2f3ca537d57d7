"""Class scores to calibrated probabilities.

The logit of a class is its own bias plus a combination, shared by all classes, of the mixed score, its
logarithm, and each expert's departure from it. The combination is a logistic regression, fitted by online
Newton steps, which are the read-outs' recursion on the gradients.
"""

import math
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.readout.mixture import FOR_CLASSES, new_shares, reweigh
from streambls.readout.recursion import Recursion, new_recursion, update
from streambls.storage import stored

_MIXED, _LOGARITHM, _FIRST_EXPERT = range(3)
_BIAS, _CURVATURE = range(2)
_KNOWN, _ROWS = range(2)
# Each feature is scaled by how far its coefficient is expected to move from where it starts.
_LOGARITHM_SCALE, _EXPERT_SCALE = 0.3, 0.5
_STARTING_COEFFICIENT = 2.0
_NEWTON_STEP, _DECAY = 2.5, 0.99999


@stored(
    "class-head",
    shapes={"shares": (None,), "classes": (2, None), "counts": (2,)},
    holds=lambda head: (
        0 < len(head.shares) <= len(head.combination.pending) - _FIRST_EXPERT
        and 0 <= head.counts[_KNOWN] <= head.classes.shape[1]
    ),
)
class ClassHead(NamedTuple):
    shares: Floats
    combination: Recursion
    classes: Floats
    counts: Ints


def new_class_head(n_experts: int) -> ClassHead:
    combination = new_recursion(_FIRST_EXPERT + n_experts, 1, _DECAY)
    return ClassHead(new_shares(n_experts), combination, np.zeros((2, 2)), np.zeros(2, np.int64))


@kernel
def count_classes(head: ClassHead) -> int:
    return head.counts[_KNOWN]  # type: ignore[no-any-return]


@kernel
def class_residual(head: ClassHead, target: float, score: float) -> float:
    """A score beyond its target, above 1 or below 0, is no error."""
    return max(target - score, 0.0) if target > 0.5 else min(target - score, 0.0)


@kernel
def emit_probabilities(head: ClassHead, scores: Floats, work: Floats, out: Floats) -> None:
    n_classes, coefficients = head.counts[_KNOWN], head.combination.weights[0]
    _fill_features(head, scores, work)
    for c in range(n_classes):
        out[c] = _STARTING_COEFFICIENT * (work[_MIXED, c] + work[_LOGARITHM, c])
    for feature in range(_FIRST_EXPERT + len(head.shares)):
        for c in range(n_classes):
            out[c] += coefficients[feature] * work[feature, c]
    confidence = head.counts[_ROWS] / (head.counts[_ROWS] + 4)
    largest, total = -math.inf, 0.0
    for c in range(n_classes):
        out[c] = confidence * out[c] + head.classes[_BIAS, c]
        largest = max(largest, out[c])
    for c in range(n_classes):
        out[c] = math.exp(max(out[c] - largest, -30.0))
        total += out[c]
    for c in range(n_classes):
        out[c] /= total


@kernel
def _fill_features(head: ClassHead, scores: Floats, work: Floats) -> None:
    n_classes, mixed = head.counts[_KNOWN], work[_MIXED]
    for c in range(n_classes):
        mixed[c] = 0.0
    for expert in range(len(head.shares)):
        for c in range(n_classes):
            score = work[_FIRST_EXPERT + expert, c] = min(max(scores[expert, c], -0.3), 1.3)
            mixed[c] += head.shares[expert] * score
    for expert in range(len(head.shares)):
        for c in range(n_classes):
            work[_FIRST_EXPERT + expert, c] = _EXPERT_SCALE * (work[_FIRST_EXPERT + expert, c] - mixed[c])
    for c in range(n_classes):
        positive = 0.5 * (mixed[c] + math.sqrt(mixed[c] * mixed[c] + 0.01))
        work[_LOGARITHM, c] = _LOGARITHM_SCALE * math.log(positive)


@kernel
def learn_class(
    head: ClassHead, scores: Floats, work: Floats, out: Floats, label: float, weight: float, target: Floats
) -> None:
    n_classes, truth = head.counts[_KNOWN], int(label)
    head.counts[_KNOWN] = max(n_classes, truth + 1)
    head.counts[_ROWS] += 1
    for c in range(head.counts[_KNOWN]):
        target[c] = 1.0 if c == truth else 0.0
    if truth >= n_classes:
        return
    _reweigh_experts(head, scores, target, weight, work[-1])

    gradient, step = work[-2], work[-1]
    for feature in range(_FIRST_EXPERT + len(head.shares)):
        total = 0.0
        for c in range(n_classes):
            total += (target[c] - out[c]) * work[feature, c]
        gradient[feature] = total
    step[0] = _NEWTON_STEP
    update(head.combination, gradient, step, len(head.combination.weights), weight / _NEWTON_STEP)
    biases, curvatures = head.classes[_BIAS], head.classes[_CURVATURE]
    for c in range(n_classes):
        curvatures[c] = 0.999 * curvatures[c] + weight * out[c] * (1 - out[c])
        biases[c] += weight * (target[c] - out[c]) / (curvatures[c] + 30 + weight)


@kernel
def _reweigh_experts(head: ClassHead, scores: Floats, target: Floats, weight: float, losses: Floats) -> None:
    for expert in range(len(head.shares)):
        loss = 0.0
        for c in range(head.counts[_KNOWN]):
            loss += (target[c] - min(max(scores[expert, c], 0.0), 1.0)) ** 2
        losses[expert] = 3 * loss
    reweigh(head.shares, losses, weight, FOR_CLASSES)


@kernel
def log_odds_of(score: float) -> float:
    """Roughly, for a score that was fitted to targets of 0 and 1, and may lie outside them."""
    return math.log(
        (score + math.sqrt(score * score + 0.01)) / (1 - score + math.sqrt((1 - score) ** 2 + 0.01))
    )
