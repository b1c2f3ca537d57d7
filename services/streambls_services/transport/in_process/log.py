"""One partition, with Kafka's rules for what a read-committed consumer sees."""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Literal

from streambls_services.transport.errors import OffsetOutOfRange
from streambls_services.transport.interface import Batch, Partition


@dataclass
class Transaction:
    state: Literal["open", "committed", "aborted"] = "open"
    logs: set[Log] = field(default_factory=set)

    def end(self, state: Literal["committed", "aborted"]) -> None:
        self.state = state
        for log in self.logs:
            log.append_marker(self)


@dataclass(frozen=True, slots=True)
class Segment:
    """The records of one write."""

    first: int
    timestamps: list[int]
    keys: list[bytes | None]
    values: list[bytes | None]
    transaction: Transaction | None

    @property
    def end(self) -> int:
        return self.first + len(self.values)


class Log:
    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self.begin = 0
        self.end = 0
        self._segments: list[Segment] = []
        self._open_since: dict[int, int] = {}

    @property
    def stable_end(self) -> int:
        return min(self._open_since.values(), default=self.end)

    def append(
        self,
        timestamps: list[int],
        keys: list[bytes | None],
        values: list[bytes | None],
        transaction: Transaction | None,
    ) -> None:
        if transaction:
            transaction.logs.add(self)
            self._open_since.setdefault(id(transaction), self.end)
        self._segments.append(Segment(self.end, timestamps, keys, values, transaction))
        self.end += len(values)

    def append_marker(self, transaction: Transaction) -> None:
        del self._open_since[id(transaction)]
        self.end += 1

    def read(self, position: int, max_records: int) -> tuple[Batch, int]:
        """The committed records from `position` on, which may be none, and the next position."""
        if not self.begin <= position <= self.end:
            raise OffsetOutOfRange(f"offset {position} of {self.partition} is out of range")
        batch = Batch(self.partition, [], [], [], [])
        stable_end = self.stable_end
        for index in range(self._segments_before(position), len(self._segments)):
            segment = self._segments[index]
            if segment.first >= stable_end:
                break
            if segment.transaction and segment.transaction.state == "aborted":
                continue
            start = max(position, segment.first)
            stop = min(segment.end, start + max_records - len(batch.offsets))
            rows = slice(start - segment.first, stop - segment.first)
            batch.offsets.extend(range(start, stop))
            batch.timestamps.extend(segment.timestamps[rows])
            batch.keys.extend(segment.keys[rows])
            batch.values.extend(segment.values[rows])
            if len(batch.offsets) == max_records:
                return batch, stop
        return batch, max(position, stable_end)

    def delete_before(self, offset: int) -> None:
        if offset > self.end:
            raise OffsetOutOfRange(f"offset {offset} of {self.partition} is out of range")
        self.begin = max(self.begin, offset)
        del self._segments[: self._segments_before(offset)]

    def _segments_before(self, offset: int) -> int:
        return bisect_right(self._segments, offset, key=lambda segment: segment.end)
