"""The quality of predicted numbers, as sums that can be windowed and added across shards."""

import math
from dataclasses import dataclass

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import kernel
from streambls.storage import stored

PREDICTORS = ("model", "previous", "mean")
RECENT_LABELS = 1000

# A label this many times the largest so far is wild. In a sum, it would round all later errors away.
_WILD = 1e4
# The size of the labels is judged on this many at a time, zeros aside.
_BLOCK = 32
# Once the size has been judged, only sums this far beyond it are given up.
_SWAMPED = 1e9

_SCORED, _WITH_INTERVAL, _COVERED, _WIDTH, _LABELS, _LABEL_MEAN = range(6)
_ABSOLUTE, _SQUARED, _RECENT = range(3)
_LARGEST, _FILLED, _N_WILD, _RESTARTS = range(4)


@stored(
    "monitoring.value-totals",
    shapes={"sums": (6,), "errors": (3, len(PREDICTORS)), "guard": (4,), "sizes": (_BLOCK,)},
    holds=lambda totals: 0 <= totals.guard[_FILLED] < _BLOCK,
)
@dataclass(frozen=True)
class ValueTotals:
    """Arrays of errors have one entry for each of `PREDICTORS`."""

    sums: Floats
    errors: Floats
    guard: Floats
    sizes: Floats

    @classmethod
    def zero(cls) -> ValueTotals:
        return cls(np.zeros(6), np.zeros((3, len(PREDICTORS))), np.zeros(4), np.zeros(_BLOCK))

    def copy(self) -> ValueTotals:
        return ValueTotals(self.sums.copy(), self.errors.copy(), self.guard.copy(), self.sizes.copy())

    def add(self, labels: Floats, mean: Floats, low: Floats, high: Floats, previous: Floats) -> Floats:
        """Score the rows, and return their absolute errors: NaN where nothing was scored."""
        losses = np.empty(len(labels))
        _score(labels, mean, low, high, previous, self.sums, self.errors, self.guard, self.sizes, losses)
        return losses

    @property
    def scored(self) -> float:
        return float(self.sums[_SCORED])

    @property
    def wild_labels(self) -> int:
        return int(self.guard[_N_WILD])

    @property
    def restarts(self) -> int:
        """How often the sums began again, as wild labels had got into them."""
        return int(self.guard[_RESTARTS])

    @property
    def intervals(self) -> tuple[float, float, float]:
        """How many there were, how many held their label, and the sum of their widths."""
        return float(self.sums[_WITH_INTERVAL]), float(self.sums[_COVERED]), float(self.sums[_WIDTH])

    @property
    def absolute_errors(self) -> Floats:
        return self.errors[_ABSOLUTE, :]

    @property
    def squared_errors(self) -> Floats:
        return self.errors[_SQUARED, :]

    @property
    def recent_mae(self) -> Floats:
        return self.errors[_RECENT, :]

    def scores(self) -> dict[str, float]:
        if not self.scored:
            return {}
        mae, mse = self.absolute_errors / self.scored, self.squared_errors / self.scored
        scores = {
            "mae": float(mae[0]),
            "baseline_mae": float(mae[1:].min()),
            "rmse": math.sqrt(mse[0]),
            "baseline_rmse": math.sqrt(mse[1:].min()),
            "recent_mae": float(self.recent_mae[0]),
            "recent_baseline_mae": float(self.recent_mae[1:].min()),
        }
        n_intervals, covered, _ = self.intervals
        if n_intervals:
            scores["coverage"] = covered / n_intervals
        if self.wild_labels:
            scores["wild_labels"] = self.wild_labels
        return scores


@kernel
def _score(
    labels: Floats,
    mean: Floats,
    low: Floats,
    high: Floats,
    previous: Floats,
    sums: Floats,
    errors: Floats,
    guard: Floats,
    sizes: Floats,
    losses: Floats,
) -> None:
    for row in range(len(labels)):
        label, losses[row] = labels[row], np.nan
        if label:
            _note_size(abs(label), sums, errors, guard, sizes)
        reach = _WILD * guard[_LARGEST] if guard[_LARGEST] else np.inf
        if abs(label) > reach:
            guard[_N_WILD] += 1
            continue
        if not np.isnan(mean[row]):
            losses[row] = min(abs(label - mean[row]), reach)
            sums[_SCORED] += 1
            rate = 1 / min(sums[_SCORED], RECENT_LABELS)
            usual = sums[_LABEL_MEAN] if sums[_LABELS] else label
            guesses = (mean[row], previous[row] if abs(previous[row]) <= reach else usual, usual)
            for predictor in range(3):
                error = min(abs(label - guesses[predictor]), reach)
                errors[_ABSOLUTE, predictor] += error
                errors[_SQUARED, predictor] += error * error
                errors[_RECENT, predictor] += rate * (error - errors[_RECENT, predictor])
            if high[row] - low[row] < np.inf:  # Fast maths would fold `isfinite` of a sum to true.
                sums[_WITH_INTERVAL] += 1
                sums[_COVERED] += low[row] <= label <= high[row]
                sums[_WIDTH] += min(high[row] - low[row], reach)
        sums[_LABELS] += 1
        sums[_LABEL_MEAN] += (label - sums[_LABEL_MEAN]) / sums[_LABELS]


@kernel
def _note_size(size: float, sums: Floats, errors: Floats, guard: Floats, sizes: Floats) -> None:
    """The first labels cannot be told from wild ones, nor can a long run of those from a change of units."""
    largest = guard[_LARGEST]
    if largest < size <= _WILD * largest:
        guard[_LARGEST] = size
    filled = int(guard[_FILLED])
    while filled and sizes[filled - 1] > size:
        sizes[filled] = sizes[filled - 1]
        filled -= 1
    sizes[filled] = size
    guard[_FILLED] = (guard[_FILLED] + 1) % _BLOCK
    if guard[_FILLED]:
        return
    usual = sizes[3 * _BLOCK // 4]
    limit = _SWAMPED * max(usual, 1.0) if largest else _WILD * usual
    squared = max(errors[_SQUARED, 0], errors[_SQUARED, 1], errors[_SQUARED, 2])
    if squared > sums[_SCORED] * limit**2 or abs(sums[_LABEL_MEAN]) > limit:
        sums[:] = 0
        errors[:] = 0
        guard[_LARGEST] = usual
        guard[_RESTARTS] += 1
    elif usual > _WILD * largest:
        guard[_LARGEST] = usual
