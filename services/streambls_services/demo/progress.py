"""What the demo has seen so far."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.monitoring.class_quality import ClassTotals
from streambls_services.metrics.reports import ShardReport

_HISTORY = 1000


class Note(NamedTuple):
    seconds: float
    kind: str  # "change" for what the stream did, or the kind of drift that the service found
    text: str


class Tick(NamedTuple):
    seconds: float
    predictions: int
    accuracy: float
    drifted: bool


@dataclass
class Progress:
    """Counts from `first`, since a demo on a real cluster carries on from the state of the one before."""

    first: ShardReport
    latest: ShardReport
    sent: int = 0
    predictions: int = 0
    last_prediction: bytes = b""
    notes: deque[Note] = field(default_factory=lambda: deque(maxlen=_HISTORY))
    ticks: deque[Tick] = field(default_factory=lambda: deque([Tick(0, 0, np.nan, False)], maxlen=_HISTORY))

    def tick(self, seconds: float, report: ShardReport) -> None:
        accuracy = _accuracies(self.latest, report)[0]
        drifted = report.monitor.drifts != self.latest.monitor.drifts
        self.latest = report
        self.ticks.append(Tick(seconds, self.predictions, accuracy, drifted))

    @property
    def seconds(self) -> float:
        return self.ticks[-1].seconds

    @property
    def rate(self) -> float:
        """Predictions a second, over the last few ticks."""
        before, now = self.ticks[max(len(self.ticks) - 5, 0)], self.ticks[-1]
        return (now.predictions - before.predictions) / max(now.seconds - before.seconds, 1e-9)

    @property
    def learned(self) -> int:
        return self.latest.counts.learned - self.first.counts.learned

    @property
    def drifts(self) -> int:
        return sum(self.latest.monitor.drifts.values()) - sum(self.first.monitor.drifts.values())

    @property
    def recent_accuracies(self) -> tuple[float, float]:
        """The model's and the naive baseline's."""
        scores = self.latest.monitor.scores()
        return scores.get("recent_accuracy", np.nan), scores.get("recent_baseline_accuracy", np.nan)

    @property
    def overall_accuracies(self) -> tuple[float, float]:
        model, *baselines = _accuracies(self.first, self.latest)
        return model, max(baselines)


def _accuracies(earlier: ShardReport, later: ShardReport) -> Floats:
    before, after = earlier.monitor.quality, later.monitor.quality
    assert isinstance(before, ClassTotals)
    assert isinstance(after, ClassTotals)
    return (after.correct - before.correct) / ((after.scored - before.scored) or np.nan)
