"""The shard function: (state, batch) → outputs. `serve`, `demo`, `evaluate` and recovery all drive it."""

import math
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streambls.arrays import Ints
from streambls.monitoring import Drift
from streambls_services.errors import UserError
from streambls_services.join.changes import Changes, ServedRows
from streambls_services.join.join import Join
from streambls_services.join.plan import Plan
from streambls_services.join.recent import RecentIds
from streambls_services.join.rules import Rules
from streambls_services.join.store import WaitingStore
from streambls_services.metrics.reports import Counts, LabelOutcome, ShardReport
from streambls_services.records.codec import Codec
from streambls_services.records.dead_letters import Rejections, encode_dead_letters
from streambls_services.records.decoder import Batch, Decoded, Decoder
from streambls_services.records.flatten import Leaf
from streambls_services.records.predictions import prediction_records
from streambls_services.records.raw import Messages, RawBatch
from streambls_services.shard.settings import FieldType, ShardSettings
from streambls_services.shard.state import Entry, Outputs, ShardState
from streambls_services.tasks.base import Rows
from streambls_services.tasks.keys import KeyLimits
from streambls_services.tasks.labels import Labels


class Step(NamedTuple):
    entry: Entry
    versions: Ints
    drifts: list[Drift]


class Shard:
    """Shard `index` of `count`. It needs a store if, and only if, labels have a topic of their own."""

    def __init__(
        self,
        settings: ShardSettings,
        state: ShardState,
        store: WaitingStore | None = None,
        index: int = 0,
        count: int = 1,
        codec: Codec | None = None,
    ) -> None:
        self.state = state
        self._settings, self._store, self._index, self._count = settings, store, index, count
        self._codec = codec or Codec()
        self._decoder = Decoder(settings, self._codec)
        self._rules = Rules(round(settings.label_window * 1000), settings.deadline_label is not None, count)
        self._key_limits = KeyLimits(settings.max_keys, settings.retire_after)
        self._deadline_label(type(state.task.labels)())

    @property
    def model(self) -> Any:
        return self.state.task.model

    def process(self, raw: RawBatch, watermark: int, publish: bool = True) -> Outputs:
        """Takes records, then lets time pass up to the watermark. TryAgainLater changes nothing."""
        task = self.state.task
        decoded = self._decoder.decode(raw, self.state.field_types, task.labels.read)
        decoded = decoded.without(task.refuse(decoded.batch))
        counts, rejections = self._count_skipped(raw, decoded)
        step = self.step(decoded.batch, watermark, decoded.new_types, counts)
        return Outputs(
            self._predictions(raw, decoded, step) if publish else Messages(),
            encode_dead_letters(raw, rejections, self._settings.label_topic),
            self._drift_events(step.drifts),
            step.entry,
        )

    def step(self, batch: Batch, watermark: int, new_types: dict[str, FieldType], counts: Counts) -> Step:
        """Joins, predicts, learns and monitors a decoded batch, and adds what it did to `counts`."""
        task, learns = self.state.task, not self.state.paused
        plan, join = Plan(batch.table, batch.is_event, batch.labels, batch.times, batch.keys), None
        if self._store is not None:
            join = Join(self._rules, self._store, self._recent, batch, counts)
            plan = join.plan(watermark, self._deadline_label(task.labels))

        is_labelled = ~np.isnan(plan.labels)
        keys = plan.keys if task.uses_keys else []
        versions = task.versions(is_labelled & learns)
        # After a rollback the model is younger than the rows that waited through it.
        delays = np.maximum(versions - plan.versions_as_served(versions), 0)
        rows = Rows(plan.table, plan.is_event, plan.labels, delays, plan.times, keys, self._key_limits)
        served = plan.as_served(task.step(rows) if learns else task.predict(rows))

        changes = join.stage(ServedRows(plan.table, served, versions, keys)) if join else None
        counts.events = len(batch.table)
        counts.learned = int(is_labelled.sum()) * learns
        counts.labels[LabelOutcome.INLINE] = int((is_labelled & plan.is_event).sum())
        entry = Entry(rows, served, learns, new_types, task.labels.classes.copy(), counts, changes)
        return Step(entry, versions, self._note(entry))

    def replay(self, entry: Entry) -> None:
        """Brings the state past a journalled batch. The monitors see what was served then, not now."""
        task = self.state.task
        task.labels.add(entry.classes[len(task.labels.classes) :])
        (task.step if entry.learned else task.predict)(entry.rows)
        self._note(entry)

    def remember_ids(self, changes: Changes) -> None:
        self._recent.apply(changes, self._rules.n_remembered)

    def is_due(self, watermark: int) -> bool:
        """Whether a batch with no records would do anything."""
        return self._store is not None and self._rules.is_due(self._store.cursor, self._recent, watermark)

    def replace_model(self, model: Any) -> None:
        """An import or a rollback. Rows that wait are learned by the new model."""
        self.state.task.replace_model(model)
        self.state.adopt_field_types()
        self.state.epoch += 1

    def pause(self, paused: bool) -> None:
        """While paused, labels are scored and then dropped."""
        self.state.paused = paused

    def report(self) -> ShardReport:
        shared, keyed = self.state.task.shared_model, self.state.task.uses_keys
        return ShardReport(
            self.state.counts.copy(),
            self.state.task.monitor.report(),
            waiting_rows=0 if self._store is None else len(self._store),
            nodes=shared.n_nodes,
            nodes_added=shared.nodes_added,
            nodes_removed=shared.nodes_removed,
            model_version=self.model.n_learned,
            models=self.model.n_keys if keyed else 1,
            keys_retired=self.model.n_retired if keyed else 0,
            rows_turned_away=self.model.n_turned_away if keyed else 0,
            learning_paused=self.state.paused,
        )

    @property
    def _recent(self) -> RecentIds:
        self.state.recent = self.state.recent or RecentIds()
        return self.state.recent

    def _note(self, entry: Entry) -> list[Drift]:
        if entry.waiting:
            self.remember_ids(entry.waiting)
        self.state.field_types.update(entry.new_types)
        self.state.add_counts(entry.counts)
        return self.state.task.observe(entry.rows, entry.served)

    def _deadline_label(self, labels: Labels) -> float:
        value = self._settings.deadline_label
        if value is None:
            return math.nan
        (label,) = labels.read("deadline_label", Leaf.of(np.zeros(1, np.int64), [value]), {})
        if math.isnan(label):
            raise UserError(f"deadline_label {value!r} cannot be a label of the task {self._settings.task}")
        return float(label)

    def _count_skipped(self, raw: RawBatch, decoded: Decoded) -> tuple[Counts, Rejections]:
        """Every shard reads every label, and only one of them answers for a bad one."""
        is_ours = ~raw.is_label | (raw.partitions % self._count == self._index)
        rejections = {row: rejection for row, rejection in decoded.rejections.items() if is_ours[row]}
        counts = Counts(tombstones=int(is_ours[decoded.tombstones].sum()))
        counts.dead_letters.update(cause for cause, _ in rejections.values())
        return counts, rejections

    def _predictions(self, raw: RawBatch, decoded: Decoded, step: Step) -> Messages:
        batch, rows = decoded.batch, step.entry.rows.is_event
        if not len(batch.table):
            return Messages()
        is_event = batch.is_event.tolist()
        records = prediction_records(
            raw,
            decoded.sources[batch.is_event],
            list(compress(batch.ids, is_event)),
            self.state.task.answers(step.entry.served[rows]),
            step.versions[rows],
            self.state.epoch,
        )
        return Messages(list(compress(batch.keys, is_event)), self._codec.encode(records))

    def _drift_events(self, drifts: list[Drift]) -> Messages:
        values = [msgspec.json.encode({"shard": self._index, **drift._asdict()}) for drift in drifts]
        return Messages([None] * len(values), values)
