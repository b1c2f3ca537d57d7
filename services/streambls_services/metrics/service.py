"""What a worker tells the exporter."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
from prometheus_client import CollectorRegistry, Metric, ProcessCollector

from streambls.arrays import Floats
from streambls_services.metrics.quality import quality_samples
from streambls_services.metrics.reports import Histogram, ShardReport
from streambls_services.metrics.series import Sample, Series, counter, families, gauge, histogram
from streambls_services.metrics.shard import shard_samples

MAX_SILENCE_SECONDS = 300.0

_LATENCY_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0, 3600.0)
_BATCH_RECORDS = (1, 3, 10, 30, 100, 300, 1000, 3000, 10000)


@dataclass(frozen=True)
class _OwnedShard:
    report: ShardReport
    # What its counters held that this process did not do.
    inherited: Mapping[Series, float]

    def samples(self) -> dict[Series, float]:
        return {
            series: value if series.kind == "gauge" else max(value - self.inherited.get(series, 0.0), 0.0)
            for series, value in shard_samples(self.report).items()
        }

    def at(self, report: ShardReport) -> _OwnedShard:
        """Sums of errors that have begun again hold nothing of another process's."""
        inherited, quality = self.inherited, report.monitor.quality
        if quality.restarts != self.report.monitor.quality.restarts:
            inherited = {**inherited, **dict.fromkeys(dict(quality_samples(quality)), 0.0)}
        return _OwnedShard(report, inherited)


@dataclass
class _Figures:
    shards: dict[int, _OwnedShard] = field(default_factory=dict)
    lags: dict[int, Mapping[str, int]] = field(default_factory=dict)
    snapshots: dict[int, tuple[int, float]] = field(default_factory=dict)
    stage_seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    latency: Histogram = field(default_factory=lambda: Histogram.up_to(*_LATENCY_SECONDS))
    batches: Histogram = field(default_factory=lambda: Histogram.up_to(*_BATCH_RECORDS))
    recoveries: int = 0
    recovery_seconds: float = 0.0
    failed_transactions: int = 0
    odd_timestamps: int = 0

    def copy(self) -> _Figures:
        parts = ("shards", "lags", "snapshots", "stage_seconds", "latency", "batches")
        return replace(self, **{name: getattr(self, name).copy() for name in parts})

    def samples(self) -> Iterator[Sample]:
        yield gauge("shards", "Shards that this worker owns.", len(self.shards))
        yield counter("recoveries", "Take-overs of a shard, the first start included.", self.recoveries)
        yield counter("recovery_seconds", "Time spent on take-overs.", self.recovery_seconds)
        yield counter("failed_transactions", "Transactions aborted or fenced.", self.failed_transactions)
        yield counter("odd_timestamps", "Records stamped far from their neighbours.", self.odd_timestamps)
        yield from histogram(
            "latency_seconds", "Time from an event to its committed prediction.", self.latency
        )
        yield from histogram("batch_records", "Records in a batch.", self.batches)
        for stage, seconds in self.stage_seconds.items():
            yield counter("stage_seconds", "Time spent in each stage.", seconds, stage=stage)
        for shard, owned in self.shards.items():
            yield from ((series.labelled(shard=shard), value) for series, value in owned.samples().items())
        for shard, lags in self.lags.items():
            for topic, lag in lags.items():
                yield gauge("lag_records", "Records not yet processed.", lag, shard=shard, topic=topic)
        for shard, (size, written) in self.snapshots.items():
            yield gauge("snapshot_size_bytes", "Size of the newest snapshot.", size, shard=shard)
            yield gauge(
                "snapshot_age_seconds", "Age of the newest snapshot.", time.time() - written, shard=shard
            )


class Metrics:
    """One service's figures, in a registry of their own. Any thread may call any method.

    A worker only hands over reports; series are built when a scrape asks, from one consistent copy.
    Counters show what this process committed, so they add up across replicas.
    """

    def __init__(self, service_name: str) -> None:
        self._name = service_name
        self._lock = threading.Lock()
        self._figures = _Figures()
        self._last_heartbeat = time.monotonic()
        self._patience: float | None = None
        self.unready_reason: str | None = "starting"
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def take_over(self, shard: int, report: ShardReport, recovery_seconds: float) -> None:
        """Start a shard's series from the report of its recovered state, so that replay is not counted."""
        inherited = shard_samples(report)
        with self._lock:
            if earlier := self._figures.shards.get(shard):
                for series, value in earlier.samples().items():
                    inherited[series] = inherited.get(series, 0.0) - value
            self._figures.shards[shard] = _OwnedShard(report, inherited)
            self._figures.recoveries += 1
            self._figures.recovery_seconds += recovery_seconds

    def publish(self, shard: int, report: ShardReport) -> None:
        """Show what has been committed."""
        with self._lock:
            if owned := self._figures.shards.get(shard):
                self._figures.shards[shard] = owned.at(report)

    def release(self, shard: int) -> None:
        with self._lock:
            self._figures.shards.pop(shard, None)
            self._figures.lags.pop(shard, None)
            self._figures.snapshots.pop(shard, None)

    def report(self, shard: int) -> ShardReport | None:
        with self._lock:
            owned = self._figures.shards.get(shard)
        return owned.report if owned else None

    def set_lag(self, shard: int, records_by_topic: Mapping[str, int]) -> None:
        with self._lock:
            self._figures.lags[shard] = dict(records_by_topic)

    def snapshot_written(self, shard: int, size_bytes: int, timestamp: float | None = None) -> None:
        with self._lock:
            self._figures.snapshots[shard] = (size_bytes, time.time() if timestamp is None else timestamp)

    def observe_batch(self, n_records: int, n_odd_timestamps: int = 0) -> None:
        with self._lock:
            self._figures.odd_timestamps += n_odd_timestamps
            self._figures.batches.observe(np.array([n_records], np.float64))

    def observe_latency(self, seconds: Floats) -> None:
        with self._lock:
            self._figures.latency.observe(seconds)

    def transaction_failed(self) -> None:
        with self._lock:
            self._figures.failed_transactions += 1

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            with self._lock:
                self._figures.stage_seconds[name] += time.perf_counter() - start

    def set_ready(self) -> None:
        self.unready_reason = None

    def set_unready(self, reason: str) -> None:
        self.unready_reason = reason

    def heartbeat(self, at: float | None = None, patience: float | None = None) -> None:
        """All was well at that monotonic time, or now. The process is stuck so many seconds later."""
        self._last_heartbeat, self._patience = at or time.monotonic(), patience

    @property
    def unhealthy_reason(self) -> str | None:
        silence = time.monotonic() - self._last_heartbeat
        return (
            f"the worker has been stuck for {silence:.0f} s"
            if silence > (self._patience or MAX_SILENCE_SECONDS)
            else None
        )

    def collect(self) -> list[Metric]:
        with self._lock:
            figures = self._figures.copy()
        samples = [
            gauge("ready", "1 while /readyz succeeds.", self.unready_reason is None),
            *figures.samples(),
        ]
        return families((series.labelled(model=self._name), value) for series, value in samples)
