"""How well the scores rank one class above the rest, and how good the alerts were."""

from dataclasses import dataclass, field

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.monitoring.slots import NO_SLOT
from streambls.storage import stored

SCORE_BINS = 512
MIN_PROBABILITY = 1e-15

_LOGIT_RANGE = 12.0
# Another class becomes the usual one only with a clear lead, or even classes would keep changing places.
_LEAD, _LEAD_LABELS = 1.5, 5

_PIVOT, _IS_NAMED, _N_CLASSES = range(3)


@dataclass(frozen=True)
class Curve:
    """Negatives and positives by the bin of their score, from the lowest."""

    negatives: Floats
    positives: Floats

    def coarsened(self, n_bins: int) -> Curve:
        return Curve(*(side.reshape(n_bins, -1).sum(axis=1) for side in (self.negatives, self.positives)))

    @property
    def outranked(self) -> Floats:
        """For each bin, the negatives that a positive in it outranks, ties counting as half."""
        outranked: Floats = np.cumsum(self.negatives) - self.negatives / 2
        return outranked

    @property
    def has_both_sides(self) -> bool:
        return bool(self.negatives.any() and self.positives.any())

    @property
    def roc_auc(self) -> float:
        return float(self.positives @ self.outranked / (self.positives.sum() * self.negatives.sum()))

    @property
    def average_precision(self) -> float:
        positives, rows = self.positives[::-1], (self.positives + self.negatives)[::-1]
        # Within its bin, a positive stands in the middle on average.
        precisions = (np.cumsum(positives) - (positives - 1) / 2) / (np.cumsum(rows) - (rows - 1) / 2)
        return float(positives @ precisions / positives.sum())

    @property
    def positive_share(self) -> float:
        return float(self.positives.sum() / (self.positives.sum() + self.negatives.sum()))


@stored(
    "monitoring.ranking",
    shapes={"state": (3,), "seen": (None,), "counts": (2, SCORE_BINS), "alerts": (2, 2)},
    holds=lambda ranking: 0 <= ranking.state[_PIVOT] < max(len(ranking.seen), 1),
)
@dataclass
class Ranking:
    """A label is positive if it is the named class or, where none is named, if it is not the usual one."""

    state: Ints = field(default_factory=lambda: np.zeros(3, np.int64))
    seen: Floats = field(default_factory=lambda: np.zeros(0))
    counts: Floats = field(default_factory=lambda: np.zeros((2, SCORE_BINS)))
    # By whether the label was positive, and whether its event had raised an alert.
    alerts: Floats = field(default_factory=lambda: np.zeros((2, 2)))

    def copy(self) -> Ranking:
        return Ranking(self.state.copy(), self.seen.copy(), self.counts.copy(), self.alerts.copy())

    def add(
        self, labels: Floats, probabilities: Floats, best: Ints, columns: Ints, named: int, alerts: Floats
    ) -> tuple[Floats, Floats]:
        """Returns each row's score, NaN without a prediction, and 1 or 0 for whether it is positive."""
        scores, is_positive = np.empty((2, len(labels)))
        totals = (self.state, self.seen, self.counts, self.alerts)
        _rank(labels, probabilities, best, columns, named, alerts, *totals, scores, is_positive)
        return scores, is_positive

    @property
    def curve(self) -> Curve:
        return Curve(*self.counts)

    @property
    def positive(self) -> int:
        """The number of the positive class, or of the commonest one if several are positive."""
        pivot = int(self.state[_PIVOT])
        if self.state[_IS_NAMED]:
            return pivot
        return int(np.where(np.arange(len(self.seen)) == pivot, -1, self.seen).argmax())

    def alert_scores(self) -> dict[str, float]:
        alerted, positives, hits = self.alerts[:, 1].sum(), self.alerts[1].sum(), self.alerts[1, 1]
        ratios = {"alert_precision": (hits, alerted), "alert_recall": (hits, positives)}
        return {name: part / whole for name, (part, whole) in ratios.items() if whole}


@kernel
def _rank(
    labels: Floats,
    probabilities: Floats,
    best: Ints,
    columns: Ints,
    named: int,
    alerted: Floats,
    state: Ints,
    seen: Floats,
    counts: Floats,
    alerts: Floats,
    scores: Floats,
    is_positive: Floats,
) -> None:
    for row in range(len(labels)):
        label, pivot = int(labels[row]), state[_PIVOT]
        seen[label] += 1
        state[_N_CLASSES] = max(state[_N_CLASSES], label + 1)
        is_named = named != NO_SLOT and seen[named] > 0
        if is_named:
            pivot = named
        elif seen[label] > _LEAD * seen[pivot] + _LEAD_LABELS:
            pivot = label
        if pivot != state[_PIVOT] or is_named != state[_IS_NAMED]:
            _turn(pivot, is_named, state, counts, alerts)

        side = int((label == pivot) == is_named)
        scores[row], is_positive[row] = np.nan, side
        if best[row] >= 0:
            probability = 0.0 if columns[pivot] == NO_SLOT else probabilities[row, columns[pivot]]
            scores[row] = probability if is_named else 1 - probability
            counts[side, score_bin(scores[row])] += 1
        if not np.isnan(alerted[row]):
            alerts[side, int(alerted[row] > 0)] += 1


@kernel
def _turn(pivot: int, is_named: bool, state: Ints, counts: Floats, alerts: Floats) -> None:
    """Of two classes, the earlier rows can be told from the other side. Of more, they are given up."""
    if state[_N_CLASSES] > 2:
        counts[:] = 0
        alerts[:] = 0
    elif (pivot != state[_PIVOT]) != (is_named != state[_IS_NAMED]):
        for place in range(SCORE_BINS):
            mirrored = SCORE_BINS - 1 - place
            counts[0, place], counts[1, mirrored] = counts[1, mirrored], counts[0, place]
        for alerted in range(2):
            alerts[0, alerted], alerts[1, alerted] = alerts[1, alerted], alerts[0, alerted]
    state[_PIVOT], state[_IS_NAMED] = pivot, is_named


@kernel
def score_bin(probability: float) -> int:
    logit = np.log(max(probability, MIN_PROBABILITY) / max(1 - probability, MIN_PROBABILITY))
    return min(max(int((logit / _LOGIT_RANGE + 1) * SCORE_BINS / 2), 0), SCORE_BINS - 1)
