"""A live shard. Each step is one transaction; after any error the owner is dropped, never resumed."""

import logging
import time
from dataclasses import dataclass, field, replace
from functools import lru_cache

from streambls.storage import dumps
from streambls_services.errors import UserError
from streambls_services.join.store import WaitingStore
from streambls_services.records.codec import TryAgainLater
from streambls_services.records.raw import RawBatch
from streambls_services.shard.shard import Shard
from streambls_services.shard.state import Entry, Outputs
from streambls_services.state.archive import Archived, replaced_slot
from streambls_services.state.chunks import split
from streambls_services.state.control import Command, ReplaceModel, Reply, SetLearning, read_request
from streambls_services.state.journal import to_offsets
from streambls_services.state.keeper import Keeper
from streambls_services.state.layout import ShardId
from streambls_services.transport.interface import Partition, TransactionalWriter
from streambls_services.worker.complaints import Complaints
from streambls_services.worker.group_offsets import GroupOffsets
from streambls_services.worker.service import Service
from streambls_services.worker.source import Source

log = logging.getLogger(__name__)


@dataclass
class Owner:
    service: Service
    shard_id: ShardId
    shard: Shard
    store: WaitingStore | None
    source: Source
    keeper: Keeper
    writer: TransactionalWriter
    group: GroupOffsets
    backfill_ends: dict[Partition, int]
    has_news: bool
    """The keeper's progress has new settings or topics, which the journal is to have at once."""
    control_floor: int = 0
    """The control topic is kept from the last command on, as its sender may still be reading the reply."""
    complaints: Complaints = field(default_factory=Complaints)

    def step(self, timeout: float) -> int:
        """Wait up to `timeout` seconds for work and commit it. Returns the number of records served."""
        inbox = self.source.inbox
        self._obey_commands()
        is_busy = self.keeper.outbox or self.shard.is_due(inbox.horizon)
        with self.service.metrics.stage("poll"):
            batch, is_backfill, n_odd = self.source.next_batch(0 if is_busy else timeout, self.backfill_ends)
        if len(batch) or self.shard.is_due(inbox.horizon):
            self._serve(batch, publish=not is_backfill)
            self.service.metrics.observe_batch(len(batch), n_odd)
        elif self.has_news or inbox.offsets() != self.keeper.offsets:
            # Offsets also move over transaction markers, which retention would otherwise seem to take unread.
            self._commit_change(None)
        elif self.keeper.outbox or self.group.are_due(self.keeper.offsets, self.service.now()):
            self._commit()
        if self.keeper.is_snapshot_due(self.service.now()):
            self._start_snapshot()
        self.has_news = False
        self.keeper.trim(self.service.now())
        self.service.metrics.set_lag(self.shard_id.shard, self.source.lag())
        return len(batch)

    def finish(self) -> None:
        """Leave a snapshot, so that the next owner has nothing to replay."""
        while self.keeper.outbox or self.keeper.has_changes:
            if not self.keeper.outbox:
                self._start_snapshot()
            self._commit()
        if self.group.are_behind(self.keeper.offsets):
            self.group.commit_with(self.writer, self.keeper.offsets, self.service.now())

    def _serve(self, batch: RawBatch, publish: bool) -> None:
        """The path of a record from topic to topic."""
        settings, metrics = self.service.settings, self.service.metrics
        began = time.perf_counter()
        with metrics.stage("process"):
            outputs = self._process(batch, publish)
        seconds = time.perf_counter() - began
        with metrics.stage("produce"):
            self.writer.write(settings.output_topic, outputs.predictions.values, outputs.predictions.keys)
            self.writer.write(settings.dead_letters, outputs.dead_letters.values, outputs.dead_letters.keys)
            self.writer.write(settings.drifts, outputs.drifts.values, outputs.drifts.keys)
        self._commit_change(outputs.entry, seconds)
        self.complaints.note(outputs, len(batch), self.shard.model, self.service.now())
        for change in outputs.retyped:
            _log_new_type(self.shard_id.shard, *change)
        if publish:
            metrics.observe_latency((self.service.now() - batch.timestamps[~batch.is_label]) / 1000)

    def _process(self, batch: RawBatch, publish: bool) -> Outputs:
        try:
            return self.shard.process(batch, self.source.inbox.clock, publish=publish)
        except TryAgainLater, UserError, OSError:
            raise
        except Exception as error:
            # Bad records are dead letters, so this is a defect, and a restart alone would meet it again.
            log.exception("shard %d failed", self.shard_id.shard)
            raise UserError(
                f"shard {self.shard_id.shard} failed on a batch ({error!r}), and committed none of it. "
                "To get past it, run `streambls model pause`, `rollback` or `import`, and start again"
            ) from None

    def _commit_change(self, change: Entry | Command | None, seconds: float = 0.0) -> None:
        """Add the journal step, which holds the offsets, and commit. The local store and metrics follow."""
        inbox = self.source.inbox
        offsets = to_offsets(inbox.offsets())
        progress = replace(self.keeper.progress, offsets=offsets, clock=inbox.clock, doubted=inbox.doubted)
        with self.service.metrics.stage("commit"):
            self.keeper.record(self.writer, change, progress, seconds)
            self._commit()
        if self.store is not None:
            self.store.commit(self.keeper.journal.position)
        self.service.metrics.publish(self.shard_id.shard, self.shard.report())

    def _commit(self) -> None:
        """Any transaction takes along some of a waiting snapshot, and now and then the group's offsets."""
        self.keeper.write_some(self.writer)
        if self.group.are_due(offsets := self.keeper.offsets, now := self.service.now()):
            self.group.commit_with(self.writer, offsets, now)
        else:
            self.writer.commit()
        self.keeper.committed(now)

    def _obey_commands(self) -> None:
        if (learning := self.service.settings.learning) != self.keeper.progress.learning_setting:
            self.keeper.progress = replace(self.keeper.progress, learning_setting=learning)
            self._apply(command := SetLearning(learning))
            self._commit_change(command)
        while self.source.control_messages:
            whole = self.source.control_messages.popleft()
            if request := read_request(whole):
                refusal = self._apply(request.command)
                for chunk in split(self.shard_id.control, dumps(Reply(request.id, refusal))):
                    chunk.write(self.writer)
                self.keeper.progress = replace(self.keeper.progress, control_offset=whole.end)
                self._commit_change(None if refusal else request.command)
                self.control_floor = whole.start

    def _apply(self, command: Command) -> str | None:
        """Returns the reason if the shard refuses."""
        slot, now = replaced_slot(self.shard.state.epoch), self.service.now()
        replaced = (
            Archived.of(self.shard, slot, now).chunks(self.shard_id)
            if isinstance(command, ReplaceModel)
            else []
        )
        try:
            command.apply(self.shard)
        except ValueError as error:
            log.warning("shard %d refused to %s: %r", self.shard_id.shard, command, str(error))
            return str(error)
        self.keeper.outbox.add(replaced)
        log.info("shard %d was told to %s", self.shard_id.shard, command)
        return None

    def _start_snapshot(self) -> None:
        with self.service.metrics.stage("snapshot"):
            self.keeper.start_snapshot(self.shard, self.control_floor, self.service.now())


@lru_cache(maxsize=1024)
def _log_new_type(shard: int, name: str, old: str, new: str) -> None:
    """Once, since a field of mixed values may go back and forth."""
    log.warning("shard %d: the type of the field %r changed from %s to %s", shard, name, old, new)
