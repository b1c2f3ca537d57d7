"""Merge a shard's partitions by timestamp, so that no event is predicted from a label of its future."""

from collections.abc import Mapping
from itertools import chain

import numpy as np

from streambls.arrays import Ints
from streambls_services.records.raw import RawBatch
from streambls_services.transport.interface import Batch, Partition

FUTURE_TOLERANCE_MS = 60_000


class Lane:
    """The records of one partition that have been read but not yet taken."""

    def __init__(self, is_label: bool, position: int) -> None:
        self.is_label = is_label
        self.position = position
        self.end = position
        self.time = 0
        self.keys: list[bytes | None] = []
        self.values: list[bytes | None] = []
        # Rows: offset, timestamp, and rank in the merge.
        self.numbers: Ints = np.empty((3, 0), np.int64)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def next_offset(self) -> int:
        return int(self.numbers[0, 0]) if self.values else self.position

    @property
    def frontier(self) -> int:
        """No record still to be read ranks below this."""
        return 2 * self.time + self.is_label

    def extend(self, batch: Batch, clock: int, now: int) -> None:
        stamps = np.array(batch.timestamps, np.int64)
        credible = (stamps >= 0) & (stamps <= now + FUTURE_TOLERANCE_MS)
        stamps = np.where(credible, np.minimum(stamps, now), 0)
        times = np.maximum.accumulate(np.maximum(stamps, self.time))
        if not credible.all():
            # One record from next year must not expire every waiting row: it takes its neighbour's time.
            earliest = clock or int(stamps[credible].min(initial=now))
            times = np.maximum.accumulate(np.where(credible, times, np.maximum(times, earliest)))
            stamps = np.where(credible, stamps, times)
        self.time = int(times[-1])
        ranks = 2 * times + self.is_label  # At equal times, events go first.
        self.numbers = np.hstack([self.numbers, np.array([np.array(batch.offsets), stamps, ranks])])
        self.keys += batch.keys
        self.values += batch.values

    def pop(self, count: int) -> tuple[list[bytes | None], list[bytes | None]]:
        taken = self.keys[:count], self.values[:count]
        del self.keys[:count], self.values[:count]
        self.numbers = self.numbers[:, count:]
        return taken


class Inbox:
    """A partition with unread records holds the others back at its own time. An idle one holds nobody.

    `clock` is the time up to which everything has been taken. While no newer record comes, it runs on from
    the newest one at the pace of the wall clock. All times are in milliseconds.
    """

    def __init__(self, event_topic: str, offsets: Mapping[Partition, int], clock: int, now: int) -> None:
        self.lanes = {each: Lane(each.topic != event_topic, offset) for each, offset in offsets.items()}
        self.clock = clock
        self._event_topic = event_topic
        self._surveyed_at = self._clock_set_at = now

    def add(self, batch: Batch, now: int) -> None:
        self.lanes[batch.partition].extend(batch, self.clock, now)

    def note_positions(self, positions: Mapping[Partition, int]) -> None:
        for partition, lane in self.lanes.items():
            lane.position = positions[partition]

    def note_ends(self, ends: Mapping[Partition, int], now: int) -> None:
        if self.clock and all(lane.next_offset >= lane.end for lane in self.lanes.values()):
            # Everything that had arrived by the previous survey has been taken.
            quiet = self._surveyed_at - self._clock_set_at
            self._advance(min(self.clock + quiet, self._surveyed_at), self._surveyed_at)
        self._surveyed_at = now
        for partition, lane in self.lanes.items():
            lane.end = ends[partition]

    def offsets(self) -> dict[Partition, int]:
        """Where to resume so as to get every record that has not been taken."""
        return {partition: lane.next_offset for partition, lane in self.lanes.items()}

    def ready(self) -> int:
        return sum(self._ready_counts())

    def take(self, limit: int, backfill_ends: Mapping[Partition, int], now: int) -> tuple[RawBatch, bool]:
        """The next records in order, and whether they are backfill. A batch never mixes the two kinds."""
        partitions, lanes = list(self.lanes), list(self.lanes.values())
        counts = [min(count, limit) for count in self._ready_counts()]
        offsets, stamps, ranks = np.hstack(
            [lane.numbers[:, :n] for lane, n in zip(lanes, counts, strict=True)]
        )
        sources = np.repeat(np.arange(len(lanes)), counts)
        order = np.argsort(ranks, kind="stable")[:limit]
        is_label = ranks[order] % 2 == 1

        ends = np.array([backfill_ends.get(partition, 0) for partition in partitions])
        is_old = (offsets < ends[sources])[order][~is_label]
        is_backfill = bool(is_old[:1].any())
        if len(others := np.flatnonzero(~is_label)[is_old != is_backfill]):
            order, is_label = order[: others[0]], is_label[: others[0]]

        taken = np.bincount(sources[order], minlength=len(lanes))
        popped = [lane.pop(count) for lane, count in zip(lanes, taken.tolist(), strict=True)]
        keys, values = (list(chain.from_iterable(column)) for column in zip(*popped, strict=True))
        if np.count_nonzero(taken) > 1:
            places = np.searchsorted(np.sort(order), order).tolist()
            keys, values = [keys[place] for place in places], [values[place] for place in places]
        if len(order):
            self._advance(int(ranks[order[-1]]) // 2, now)
        numbers = np.array([partition.number for partition in partitions])[sources[order]]
        batch = RawBatch(self._event_topic, is_label, numbers, offsets[order], stamps[order], keys, values)
        return batch, is_backfill

    def _ready_counts(self) -> list[int]:
        lanes = self.lanes.values()
        slowest = min((lane.frontier for lane in lanes if lane.position < lane.end), default=2**62)
        return [int(np.searchsorted(lane.numbers[2], slowest, "right")) if lane else 0 for lane in lanes]

    def _advance(self, clock: int, now: int) -> None:
        if clock > self.clock:
            self.clock, self._clock_set_at = clock, now
