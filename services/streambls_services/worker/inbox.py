"""Merge a shard's partitions by timestamp, so that no event is predicted from a label of its future."""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from streambls.arrays import Ints
from streambls_services.records.raw import Doubts, RawBatch
from streambls_services.transport.interface import Batch, Partition
from streambls_services.worker.lane import IS_ODD, OFFSET, SIZE, STAMP, TIME, Lane

MAX_BATCH_BYTES = 8 << 20
# A leap in time that no record has contradicted for so long is a real gap.
BELIEVED_AFTER_MS = 15_000


class Taken(NamedTuple):
    batch: RawBatch
    is_backfill: bool
    n_odd: int
    """Timestamps that were far from their neighbours'."""


class Inbox:
    """A partition with unread records holds the others back at its own time. An idle one holds nobody.

    `clock` is the time up to which everything has been taken. While no newer record comes, it runs on from
    the newest one at the pace of the wall clock. A last record that is more than `leap` ahead of it may
    follow a real gap or be wrong, so it is served at once, and its time stays `doubted` until more is known.
    All times are in milliseconds.
    """

    def __init__(
        self,
        event_topic: str,
        offsets: Mapping[Partition, int],
        clock: int,
        now: int,
        leap: int,
        doubted: int = 0,
    ) -> None:
        self.lanes = {each: Lane(each.topic != event_topic, at, leap) for each, at in offsets.items()}
        self.clock = clock
        self.doubted = doubted
        self._event_topic = event_topic
        self._leap = leap
        self._surveyed_at = self._clock_set_at = self._doubted_at = now

    @property
    def hold(self) -> int | None:
        """The earliest time that a record may have which is written but not taken, if there is one."""
        behind = (lane for lane in self.lanes.values() if lane.next_offset < lane.written_end)
        return min((lane.next_time for lane in behind), default=None)

    @property
    def horizon(self) -> int:
        """Deadlines pass up to this time."""
        return Doubts(self.hold).limit(self.clock)

    def add(self, batch: Batch, now: int) -> None:
        self.lanes[batch.partition].extend(batch, self.clock, now)

    def note_positions(self, positions: Mapping[Partition, int]) -> None:
        for partition, lane in self.lanes.items():
            lane.position = positions[partition]

    def note_ends(
        self, ends: Mapping[Partition, int], written_ends: Mapping[Partition, int], now: int
    ) -> None:
        if all(lane.next_offset >= lane.end for lane in self.lanes.values()):
            # Everything that had arrived by the previous survey has been taken.
            if self.doubted and self._surveyed_at - self._doubted_at >= min(self._leap, BELIEVED_AFTER_MS):
                self._advance(self.doubted, self._doubted_at)
                self.doubted = 0
            if self.clock:
                quiet = self._surveyed_at - self._clock_set_at
                self._advance(min(self.clock + quiet, self._surveyed_at), self._surveyed_at)
        self._surveyed_at = now
        for partition, lane in self.lanes.items():
            lane.end, lane.written_end = ends[partition], written_ends[partition]

    def offsets(self) -> dict[Partition, int]:
        """Where to resume so as to get every record that has not been taken."""
        return {partition: lane.next_offset for partition, lane in self.lanes.items()}

    def has_ready(self, n_records: int, n_bytes: int) -> bool:
        """Whether so many records, or else so many bytes, can be taken."""
        counts = self._ready_counts()
        sizes = (
            int(lane.numbers[SIZE, :n].sum())
            for lane, n in zip(self.lanes.values(), counts, strict=True)
            if n
        )
        return sum(counts) >= n_records or sum(sizes) >= n_bytes

    def take(self, limit: int, backfill_ends: Mapping[Partition, int], now: int) -> Taken:
        """The next records in order. A batch never mixes backfill with later events."""
        partitions, lanes = list(self.lanes), list(self.lanes.values())
        counts = [min(count, limit) for count in self._ready_counts()]
        numbers = np.hstack([lane.numbers[:, :n] for lane, n in zip(lanes, counts, strict=True)])
        sources = np.repeat(np.arange(len(lanes)), counts)
        are_labels = np.array([lane.is_label for lane in lanes])[sources]
        order = np.argsort(2 * numbers[TIME] + are_labels, kind="stable")[:limit]
        order = order[: 1 + np.cumsum(numbers[SIZE, order]).searchsorted(MAX_BATCH_BYTES)]

        ends = np.array([backfill_ends.get(partition, 0) for partition in partitions])
        events = np.flatnonzero(~are_labels[order])
        is_old = (numbers[OFFSET] < ends[sources])[order[events]]
        is_backfill = bool(is_old[:1].any())
        if len(others := events[is_old != is_backfill]):
            order = order[: others[0]]

        was_doubted = self.doubted
        # A record that has no time of its own neither bears out a doubted one nor contradicts it.
        if not (self.doubted and numbers[IS_ODD, order].all() and (numbers[TIME, order] <= self.clock).all()):
            order = order[: self._pass_time(numbers[TIME, order], now)]
        offsets, stamps = numbers[OFFSET, order], numbers[STAMP, order]
        leap = self.doubted if len(order) else 0
        if leap and self.clock:
            stamps = np.minimum(stamps, self.clock)
        is_refuted = was_doubted > max(self.clock, self.doubted) + self._leap

        keys, values = self._pop(sources[order], order)
        places = np.array([partition.number for partition in partitions])[sources[order]]
        doubts = Doubts(self.hold, leap)
        batch = RawBatch(self._event_topic, are_labels[order], places, offsets, stamps, keys, values, doubts)
        return Taken(batch, is_backfill, int(numbers[IS_ODD, order].sum()) + is_refuted)

    def _pass_time(self, times: Ints, now: int) -> int:
        """Moves the clock over the records to take, and returns their number. A doubted one goes alone."""
        count = len(times)
        if not count:
            return 0
        # A second record that gets as far bears the first one out.
        if times[-1] >= self.doubted - self._leap:
            self._advance(min(self.doubted, int(times[-1])), now)
        self.doubted = 0
        is_last = count == sum(map(len, self.lanes.values()))
        if is_last and times[-1] > times[:-1].max(initial=self.clock) + self._leap:
            if count == 1:
                self.doubted, self._doubted_at = int(times[0]), now
                return 1
            count -= 1
        self._advance(int(times[count - 1]), now)
        return count

    def _pop(self, sources: Ints, order: Ints) -> tuple[list[bytes | None], list[bytes | None]]:
        taken = np.bincount(sources, minlength=len(self.lanes))
        popped = [lane.pop(count) for lane, count in zip(self.lanes.values(), taken.tolist(), strict=True)]
        keys, values = (list(chain.from_iterable(column)) for column in zip(*popped, strict=True))
        if np.count_nonzero(taken) > 1:
            places = np.searchsorted(np.sort(order), order).tolist()
            keys, values = [keys[place] for place in places], [values[place] for place in places]
        return keys, values

    def _ready_counts(self) -> list[int]:
        lanes = self.lanes.values()
        slowest = min((lane.frontier for lane in lanes if lane.position < lane.end), default=None)
        return [lane.count_up_to(*slowest) if lane and slowest else len(lane) for lane in lanes]

    def _advance(self, clock: int, now: int) -> None:
        if clock > self.clock:
            self.clock, self._clock_set_at = clock, now
