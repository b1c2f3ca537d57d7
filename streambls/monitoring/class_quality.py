"""The quality of predicted classes, as sums that can be windowed and added across shards."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.monitoring.slots import NO_SLOT, with_rows
from streambls.monitoring.value_quality import RECENT_LABELS
from streambls.storage import stored

PREDICTORS = ("model", "previous", "majority")
CONFIDENCE_BINS = 10
ROC_BINS = 64

_ROC_LOGIT_RANGE = 12.0
_MIN_PROBABILITY = 1e-15

_SCORED, _LABELS, _N_CLASSES, _MAJORITY, _LOG_LOSS, _BASELINE_LOG_LOSS = range(6)
_CORRECT, _RECENT = range(2)
_ACTUAL, _PREDICTED, _HITS, _PROBABILITY, _SEEN = range(5)


@stored("monitoring.class-totals")
@dataclass
class ClassTotals:
    """Classes are numbered in the order of their first label, which no batch edge changes."""

    classes: tuple[Hashable, ...] = ()
    sums: Floats = field(default_factory=lambda: np.zeros(6))
    accuracy: Floats = field(default_factory=lambda: np.zeros((2, len(PREDICTORS))))
    by_class: Floats = field(default_factory=lambda: np.zeros((0, 5)))
    # By the predicted class's probability: rows, the sum of those probabilities, rows that were right.
    calibration: Floats = field(default_factory=lambda: np.zeros((3, CONFIDENCE_BINS)))
    # By score, on a logit scale: negatives and positives.
    roc: Floats = field(default_factory=lambda: np.zeros((2, ROC_BINS)))

    def copy(self) -> "ClassTotals":
        arrays = (self.sums, self.accuracy, self.by_class, self.calibration, self.roc)
        return ClassTotals(self.classes, *(array.copy() for array in arrays))

    def add_classes(self, classes: tuple[Hashable, ...]) -> None:
        self.classes += classes
        self.by_class = with_rows(self.by_class, len(self.classes))

    def add(
        self, labels: Floats, previous: Floats, probabilities: Floats, best: Ints, columns: Ints
    ) -> Floats:
        """Score the rows, and return 1 for a miss, 0 for a hit and NaN where nothing was predicted.

        `labels` and `previous` hold class numbers. `columns` is where each class is in `probabilities`.
        """
        # Of two classes, every shard must call the same one positive.
        positive = int(len(self.classes) > 1 and str(self.classes[1]) > str(self.classes[0]))
        losses = np.empty(len(labels))
        totals = (self.sums, self.accuracy, self.by_class, self.calibration, self.roc)
        _score(labels, previous, probabilities, best, columns, positive, *totals, losses)
        return losses

    @property
    def scored(self) -> float:
        return float(self.sums[_SCORED])

    @property
    def correct(self) -> Floats:
        """For each of `PREDICTORS`."""
        return self.accuracy[_CORRECT, :]

    @property
    def recent_accuracy(self) -> Floats:
        return self.accuracy[_RECENT, :]

    @property
    def log_losses(self) -> tuple[float, float]:
        """The model's, and that of always answering with the classes' frequencies."""
        return float(self.sums[_LOG_LOSS]), float(self.sums[_BASELINE_LOG_LOSS])

    @property
    def class_sums(self) -> Floats:
        """For each class: labels, predictions, correct predictions, and the sum of its probabilities."""
        return self.by_class[:, :_SEEN]

    @property
    def outranked(self) -> Floats:
        """For each bin, the negatives that a positive in it outranks, ties counting as half."""
        outranked: Floats = np.cumsum(self.roc[0]) - self.roc[0] / 2
        return outranked

    def scores(self) -> dict[str, float]:
        if not self.scored:
            return {}
        _, confidence, right = self.calibration
        scores = {
            "accuracy": self.correct[0] / self.scored,
            "baseline_accuracy": self.correct[1:].max() / self.scored,
            "log_loss": self.log_losses[0] / self.scored,
            "baseline_log_loss": self.log_losses[1] / self.scored,
            "calibration_error": np.abs(confidence - right).sum() / self.scored,
            "recent_accuracy": self.recent_accuracy[0],
            "recent_baseline_accuracy": self.recent_accuracy[1:].max(),
        }
        if pairs := self.roc.sum(axis=1).prod():
            scores["roc_auc"] = self.roc[1] @ self.outranked / pairs
        return {name: float(score) for name, score in scores.items()}


@kernel
def _score(
    labels: Floats,
    previous: Floats,
    probabilities: Floats,
    best: Ints,
    columns: Ints,
    positive: int,
    sums: Floats,
    accuracy: Floats,
    by_class: Floats,
    calibration: Floats,
    roc: Floats,
    losses: Floats,
) -> None:
    for row in range(len(labels)):
        label, majority = int(labels[row]), int(sums[_MAJORITY])
        n_classes = max(int(sums[_N_CLASSES]), label + 1)
        losses[row] = np.nan
        if best[row] >= 0:
            hit = columns[label] == best[row]
            losses[row] = not hit
            sums[_SCORED] += 1
            rate = 1 / min(sums[_SCORED], RECENT_LABELS)
            hits = (hit, previous[row] == label, majority == label)
            for predictor in range(3):
                accuracy[_CORRECT, predictor] += hits[predictor]
                accuracy[_RECENT, predictor] += rate * (hits[predictor] - accuracy[_RECENT, predictor])

            confidence = probabilities[row, best[row]]
            place = min(max(int(confidence * CONFIDENCE_BINS), 0), CONFIDENCE_BINS - 1)
            calibration[0, place] += 1
            calibration[1, place] += confidence
            calibration[2, place] += hit

            by_class[label, _ACTUAL] += 1
            by_class[label, _HITS] += hit
            for other in range(n_classes):
                probability = 0.0 if columns[other] == NO_SLOT else probabilities[row, columns[other]]
                by_class[other, _PREDICTED] += columns[other] == best[row]
                by_class[other, _PROBABILITY] += probability
                if n_classes > 2 or (n_classes == 2 and other == positive):
                    roc[int(other == label), _roc_bin(probability)] += 1
                if other == label:
                    sums[_LOG_LOSS] -= np.log(min(max(probability, _MIN_PROBABILITY), 1.0))
            frequency = (by_class[label, _SEEN] + 0.5) / (sums[_LABELS] + 0.5 * n_classes)
            sums[_BASELINE_LOG_LOSS] -= np.log(frequency)

        sums[_LABELS] += 1
        sums[_N_CLASSES] = n_classes
        by_class[label, _SEEN] += 1
        if by_class[label, _SEEN] > by_class[majority, _SEEN]:
            sums[_MAJORITY] = label


@kernel
def _roc_bin(probability: float) -> int:
    logit = np.log(max(probability, _MIN_PROBABILITY) / max(1 - probability, _MIN_PROBABILITY))
    return min(max(int((logit / _ROC_LOGIT_RANGE + 1) * ROC_BINS / 2), 0), ROC_BINS - 1)
