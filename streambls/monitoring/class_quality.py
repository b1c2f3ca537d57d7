"""The quality of predicted classes, as sums that can be windowed and added across shards."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.monitoring.ranking import MIN_PROBABILITY, SCORE_BINS, Curve, Ranking, score_bin
from streambls.monitoring.slots import NO_SLOT, with_rows
from streambls.monitoring.value_quality import RECENT_LABELS
from streambls.storage import stored

PREDICTORS = ("model", "previous", "majority")
CONFIDENCE_BINS = 10

# A third class with so few labels, or so small a share of the second's, is taken for a typing error.
_STRAY_LABELS, _STRAY_SHARE = 3, 0.05

_SCORED, _LABELS, _N_CLASSES, _MAJORITY, _LOG_LOSS, _BASELINE_LOG_LOSS = range(6)
_CORRECT, _RECENT = range(2)
_ACTUAL, _PREDICTED, _HITS, _PROBABILITY, _SEEN = range(5)


@stored(
    "monitoring.class-totals",
    shapes={
        "sums": (6,),
        "accuracy": (2, len(PREDICTORS)),
        "by_class": ("classes", 5),
        "calibration": (3, CONFIDENCE_BINS),
        "pooled": (2, SCORE_BINS),
        "ranking.seen": ("classes",),
    },
    holds=lambda totals: (
        0 <= totals.sums[_MAJORITY] < max(len(totals.classes), 1)
        and totals.sums[_N_CLASSES] <= len(totals.classes) == len(totals.by_class)
    ),
)
@dataclass
class ClassTotals:
    """Classes are numbered in the order of their first label, which no batch edge changes."""

    classes: tuple[Hashable, ...] = ()
    sums: Floats = field(default_factory=lambda: np.zeros(6))
    accuracy: Floats = field(default_factory=lambda: np.zeros((2, len(PREDICTORS))))
    by_class: Floats = field(default_factory=lambda: np.zeros((0, 5)))
    # By the predicted class's probability: rows, the sum of those probabilities, rows that were right.
    calibration: Floats = field(default_factory=lambda: np.zeros((3, CONFIDENCE_BINS)))
    # Each class against the rest, from the third class on: negatives and positives by the bin of their score.
    pooled: Floats = field(default_factory=lambda: np.zeros((2, SCORE_BINS)))
    ranking: Ranking = field(default_factory=Ranking)
    is_positive_declared: bool = False
    # Events that could have raised an alert, and those that did.
    alerts: tuple[int, int] = (0, 0)

    restarts: ClassVar[int] = 0  # as `ValueTotals` has

    def copy(self) -> ClassTotals:
        parts = ("sums", "accuracy", "by_class", "calibration", "pooled", "ranking")
        return replace(self, **{name: getattr(self, name).copy() for name in parts})

    def add_classes(self, classes: tuple[Hashable, ...]) -> None:
        self.classes += classes
        self.by_class = with_rows(self.by_class, len(self.classes))
        self.ranking.seen = with_rows(self.ranking.seen, len(self.classes))

    def add(
        self, labels: Floats, previous: Floats, probabilities: Floats, best: Ints, columns: Ints
    ) -> Floats:
        """Score the rows, and return 1 for a miss, 0 for a hit and NaN where nothing was predicted.

        `labels` and `previous` hold class numbers. `columns` is where each class is in `probabilities`.
        """
        losses = np.empty(len(labels))
        totals = (self.sums, self.accuracy, self.by_class, self.calibration, self.pooled)
        _score(labels, previous, probabilities, best, columns, *totals, losses)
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
    def has_positive(self) -> bool:
        """Whether the question is one class against the rest."""
        if self.is_positive_declared or len(self.classes) <= 2:
            return True
        third, second, _ = np.sort(self.by_class[:, _SEEN])[-3:]
        return bool(third <= max(_STRAY_LABELS, _STRAY_SHARE * second))

    @property
    def positive_class(self) -> Hashable | None:
        return self.classes[self.ranking.positive] if self.has_positive and len(self.classes) > 1 else None

    @property
    def curve(self) -> Curve:
        return self.ranking.curve if self.has_positive else Curve(*self.pooled)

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
        if (curve := self.curve).has_both_sides:
            scores["roc_auc"] = curve.roc_auc
            if self.has_positive:
                scores["average_precision"] = curve.average_precision
                scores["baseline_average_precision"] = curve.positive_share
        if self.alerts[0]:
            scores |= {"alert_rate": self.alerts[1] / self.alerts[0], **self.ranking.alert_scores()}
        return {name: float(score) for name, score in scores.items()}


@kernel
def _score(
    labels: Floats,
    previous: Floats,
    probabilities: Floats,
    best: Ints,
    columns: Ints,
    sums: Floats,
    accuracy: Floats,
    by_class: Floats,
    calibration: Floats,
    pooled: Floats,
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
                if n_classes > 2:
                    pooled[int(other == label), score_bin(probability)] += 1
                if other == label:
                    sums[_LOG_LOSS] -= np.log(min(max(probability, MIN_PROBABILITY), 1.0))
            frequency = (by_class[label, _SEEN] + 0.5) / (sums[_LABELS] + 0.5 * n_classes)
            sums[_BASELINE_LOG_LOSS] -= np.log(frequency)

        sums[_LABELS] += 1
        sums[_N_CLASSES] = n_classes
        by_class[label, _SEEN] += 1
        if by_class[label, _SEEN] > by_class[majority, _SEEN]:
            sums[_MAJORITY] = label
