"""The figures that a shard keeps. They only ever grow, also during replay; the exporter subtracts."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.monitoring import Report
from streambls.storage import stored

_LABEL_AGE_SECONDS = (0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 21600.0, 86400.0, 259200.0, 604800.0, 2592000.0)


@stored("metrics.label-outcome")
class LabelOutcome(StrEnum):
    INLINE = "inline"  # came inside its event
    JOINED = "joined"  # found its event waiting
    EARLY = "early"  # came first, and was held until its event did
    REPEATED = "repeated"  # its event already had a label
    EXPIRED = "expired"  # came after its event had stopped waiting
    UNMATCHED = "unmatched"  # its event never came
    SKIPPED = "skipped"  # said to close its event unlearned
    DEFAULTED = "defaulted"  # none came, so the event took the deadline label
    REFUSED = "refused"  # could not be a label, or found the classes full; its event was predicted


@stored("metrics.histogram")
@dataclass
class Histogram:
    """Unlike prometheus-client's, it takes whole arrays and can be stored."""

    bounds: Floats
    counts: Ints
    total: float = 0.0

    @classmethod
    def up_to(cls, *bounds: float) -> Histogram:
        return cls(np.array(bounds, np.float64), np.zeros(len(bounds) + 1, np.int64))

    def observe(self, values: Floats) -> None:
        # Clocks of different machines can make a duration negative.
        values = np.maximum(values, 0)
        self.counts = self.counts + np.bincount(self.bounds.searchsorted(values), minlength=len(self.counts))
        self.total += float(values.sum())

    def copy(self) -> Histogram:
        return Histogram(self.bounds, self.counts, self.total)


@stored("metrics.counts")
@dataclass
class Counts:
    events: int = 0
    learned: int = 0
    tombstones: int = 0
    expired_rows: int = 0
    labels: Counter[LabelOutcome] = field(default_factory=Counter)
    dead_letters: Counter[str] = field(default_factory=Counter)  # by cause, from a short fixed list
    label_age: Histogram = field(default_factory=lambda: Histogram.up_to(*_LABEL_AGE_SECONDS))
    readings: Counter[str] = field(default_factory=Counter)  # no_value, retyped and left_out
    # Labels by the level of a quantile that was served for them, and by whether they were no larger.
    quantiles: Counter[tuple[float, bool]] = field(default_factory=Counter)

    @property
    def quantile_coverage(self) -> dict[float, float]:
        counts, levels = self.quantiles, sorted({level for level, _ in +self.quantiles})
        return {level: counts[level, True] / (counts[level, True] + counts[level, False]) for level in levels}

    def add(self, more: Counts) -> None:
        self.events += more.events
        self.learned += more.learned
        self.tombstones += more.tombstones
        self.expired_rows += more.expired_rows
        self.labels.update(more.labels)
        self.dead_letters.update(more.dead_letters)
        self.readings.update(more.readings)
        self.quantiles.update(more.quantiles)
        self.label_age.counts = self.label_age.counts + more.label_age.counts
        self.label_age.total += more.label_age.total

    def copy(self) -> Counts:
        return replace(
            self,
            labels=self.labels.copy(),
            dead_letters=self.dead_letters.copy(),
            readings=self.readings.copy(),
            quantiles=self.quantiles.copy(),
            label_age=self.label_age.copy(),
        )


@dataclass(frozen=True)
class ShardReport:
    """A copy that another thread may read."""

    counts: Counts
    monitor: Report
    waiting_rows: int = 0
    nodes: int = 0
    nodes_added: int = 0
    nodes_removed: int = 0
    model_version: int = 0
    models: int = 1
    keys_retired: int = 0
    rows_turned_away: int = 0
    entities: int = 0
    repairs: int = 0
    learning_paused: bool = False
