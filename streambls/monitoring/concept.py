"""Concept drift, as it shows in the model's errors."""

from streambls.arrays import Floats
from streambls.monitoring.report import Drift
from streambls.monitoring.rise import RiseDetector
from streambls.monitoring.spike import SpikeDetector
from streambls.storage import stored

# A chain of alarms, each this close to the last, is one drift.
_QUIET_LABELS = 1000


@stored("monitoring.concept")
class ConceptDetector:
    def __init__(self, has_classes: bool) -> None:
        self._rise = RiseDetector()
        self._spike = SpikeDetector(has_classes)
        self._n_labels = 0
        self._quiet_until = 0

    def observe(self, losses: Floats) -> list[Drift]:
        """NaN stands for a label whose event had no prediction."""
        drifts = []
        for end, detail in sorted(self._rise.observe(losses) + self._spike.observe(losses)):
            if (row := self._n_labels + end) >= self._quiet_until:
                drifts.append(Drift("concept", row, (), detail))
            self._quiet_until = row + _QUIET_LABELS
        self._n_labels += len(losses)
        return drifts
