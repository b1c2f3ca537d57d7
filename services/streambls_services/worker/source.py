"""Everything that a live shard reads: its events, the labels and its commands."""

from collections import Counter, deque
from collections.abc import Callable, Mapping

from streambls_services.records.raw import RawBatch
from streambls_services.state.chunks import Assembler, read_values
from streambls_services.transport.interface import Partition, Reader, Transport
from streambls_services.worker.inbox import Inbox

MAX_BATCH = 5_000
BUFFERED_RECORDS = 100_000
SURVEY_INTERVAL_MS = 1_000


class Source:
    def __init__(
        self,
        transport: Transport,
        reader: Reader,
        inbox: Inbox,
        control: Partition,
        control_offset: int,
        now: Callable[[], int],
    ) -> None:
        self.inbox = inbox
        self._transport = transport
        self._reader = reader
        self._control = control
        self._assembler = Assembler()
        self._now = now
        self._paused: set[Partition] = set()
        self._lane_limit = max(2 * MAX_BATCH, BUFFERED_RECORDS // len(inbox.lanes))
        self._surveyed_at = 0
        # Commands that were queued while nobody ran the shard, such as a pause, come before any record.
        self.control_messages = deque(read_values(transport, control, control_offset))
        control_offset = max([control_offset, *(whole.end for whole in self.control_messages)])
        reader.assign({**inbox.offsets(), control: control_offset})

    def next_batch(self, timeout: float, backfill_ends: Mapping[Partition, int]) -> tuple[RawBatch, bool]:
        """The next records in time order, which may be none, and whether they are backfill."""
        if (ready := self.inbox.ready()) < MAX_BATCH:
            self._fetch(0 if ready or self.control_messages else timeout)
        # After the fetch, so that no record is judged by what was known before an outage or a pause.
        if abs(self._now() - self._surveyed_at) >= SURVEY_INTERVAL_MS:
            self._surveyed_at = self._now()
            self.inbox.note_ends(self._transport.end_offsets(list(self.inbox.lanes)), self._surveyed_at)
        return self.inbox.take(MAX_BATCH, backfill_ends, self._now())

    def lag(self) -> dict[str, int]:
        ends, lag = self._reader.known_ends(), Counter[str]()
        for partition, lane in self.inbox.lanes.items():
            lag[partition.topic] += max(0, max(lane.end, ends.get(partition, 0)) - lane.next_offset)
        return dict(lag)

    def _fetch(self, timeout: float) -> None:
        self._limit_buffers()
        for batch in self._reader.poll(timeout, 2 * MAX_BATCH):
            if batch.partition == self._control:
                self.control_messages += self._assembler.feed(batch)
            else:
                self.inbox.add(batch, self._now())
        self.inbox.note_positions(self._reader.positions())

    def _limit_buffers(self) -> None:
        """Stop reading a partition that has run far ahead of the others."""
        sizes = {partition: len(lane) for partition, lane in self.inbox.lanes.items()}
        if full := {each for each, size in sizes.items() if size > self._lane_limit} - self._paused:
            self._reader.pause(full)
        if drained := {each for each in self._paused if sizes[each] < self._lane_limit // 2}:
            self._reader.resume(drained)
        self._paused = (self._paused | full) - drained
