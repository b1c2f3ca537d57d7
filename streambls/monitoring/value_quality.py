"""The quality of predicted numbers, as sums that can be windowed and added across shards."""

import math
from dataclasses import dataclass

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import kernel
from streambls.storage import stored

PREDICTORS = ("model", "previous", "mean")
RECENT_LABELS = 1000

_SCORED, _WITH_INTERVAL, _COVERED, _WIDTH, _LABELS, _LABEL_MEAN = range(6)
_ABSOLUTE, _SQUARED, _RECENT = range(3)


@stored("monitoring.value-totals")
@dataclass(frozen=True)
class ValueTotals:
    """Arrays of errors have one entry for each of `PREDICTORS`."""

    sums: Floats
    errors: Floats

    @classmethod
    def zero(cls) -> "ValueTotals":
        return cls(np.zeros(6), np.zeros((3, len(PREDICTORS))))

    def copy(self) -> "ValueTotals":
        return ValueTotals(self.sums.copy(), self.errors.copy())

    def add(self, labels: Floats, mean: Floats, low: Floats, high: Floats, previous: Floats) -> Floats:
        """Score the rows, and return their absolute errors: NaN where nothing was predicted."""
        losses = np.empty(len(labels))
        _score(labels, mean, low, high, previous, self.sums, self.errors, losses)
        return losses

    @property
    def scored(self) -> float:
        return float(self.sums[_SCORED])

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
    losses: Floats,
) -> None:
    for row in range(len(labels)):
        label = labels[row]
        losses[row] = abs(label - mean[row])
        if not np.isnan(mean[row]):
            sums[_SCORED] += 1
            rate = 1 / min(sums[_SCORED], RECENT_LABELS)
            usual = sums[_LABEL_MEAN] if sums[_LABELS] else label
            guesses = (mean[row], usual if np.isnan(previous[row]) else previous[row], usual)
            for predictor in range(3):
                error = abs(label - guesses[predictor])
                errors[_ABSOLUTE, predictor] += error
                errors[_SQUARED, predictor] += error * error
                errors[_RECENT, predictor] += rate * (error - errors[_RECENT, predictor])
            if np.isfinite(high[row] - low[row]):
                sums[_WITH_INTERVAL] += 1
                sums[_COVERED] += low[row] <= label <= high[row]
                sums[_WIDTH] += high[row] - low[row]
        sums[_LABELS] += 1
        sums[_LABEL_MEAN] += (label - sums[_LABEL_MEAN]) / sums[_LABELS]
