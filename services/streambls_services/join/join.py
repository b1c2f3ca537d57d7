"""Matches labels with their events, and decides when each row is learned.

Labels may come sorted by class, or sooner for one class than for another, so rows are learned in the order
of their events wherever that can be had:

- A labelled row with no older row waiting is learned at once.
- Other labels are held in a round, which lasts a tenth of their typical age and is then learned in order.
- With a deadline label, every row is learned at its deadline.

All of this follows the records' own times and count, so it does not matter where batches begin and end.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from itertools import compress

import numpy as np

from streambls_services.join.changes import Changes, Cursor, ServedRows, stack
from streambls_services.join.plan import JoinedPlan
from streambls_services.join.store import EarlyLabel, Row, WaitingStore
from streambls_services.metrics.reports import Counts, LabelOutcome
from streambls_services.records.decoder import Batch
from streambls_services.records.scalars import as_text

MAX_EARLY_LABELS = 1_000_000
HOLD_SHARE = 0.1
# So much of the held rows' features stays in memory, which spares reading them a second time.
HELD_ROW_BYTES = 16 << 20
# Labels with no events between them are one dump, unless they pause for this long.
LEAST_PAUSE_MS = 1000
# Millions of rows may fall due at one moment, and a transaction must stay short.
BURST_ROWS = 20_000
ROWS_A_RECORD = 10


@dataclass(frozen=True)
class Rules:
    window: int  # milliseconds
    has_deadline_label: bool
    n_shards: int = 1  # each reads every label

    def is_due(self, store: WaitingStore, clock: int) -> bool:
        """Whether time alone has left something to do."""
        cursor, horizon = store.cursor, max(clock, store.cursor.clock) - self.window
        return (
            (cursor.n_waiting > 0 and (cursor.oldest_time < horizon or cursor.spent >= BURST_ROWS))
            or (cursor.round_labels > 0 and _round_is_over(cursor, clock, at_event=False))
            or (bool(store.early) and next(iter(store.early.values())).time < horizon)
        )


def _round_is_over(cursor: Cursor, clock: int, at_event: bool) -> bool:
    if at_event:
        return clock >= cursor.round_start + cursor.round_hold
    return clock >= cursor.round_latest + max(cursor.round_hold, LEAST_PAUSE_MS)


class Join:
    """The join of one batch: `plan`, then `stage` once the model has served its events."""

    def __init__(self, rules: Rules, store: WaitingStore, counts: Counts, deadline_label: float) -> None:
        self._rules, self._store, self._counts, self._deadline_label = rules, store, counts, deadline_label
        self._cursor = replace(store.cursor)
        self._first = self._cursor.next_number
        self._rows: dict[int, Row] = {}  # of earlier batches, as far as they have been read
        self._later_rows: Iterator[tuple[int, Row]] | None = None
        self._newest: dict[str, tuple[int, int]] = {}
        self._ids: list[str] = []
        self._times: list[int] = []
        self._is_waiting: list[bool] = []
        self._closed: set[int] = set()
        self._held: dict[int, float] = {}
        self._early: dict[str, tuple[float, int] | None] = {}
        self._ages: list[int] = []
        # The plan so far: each row's number and label, and the places of the events.
        self._numbers: list[int] = []
        self._labels: list[float] = []
        self._event_places: list[int] = []

    def plan(self, batch: Batch, watermark: int) -> JoinedPlan:
        cursor = self._cursor
        ids = list(batch.ids if set(map(type, batch.ids)) == {str} else map(as_text, batch.ids))
        self._newest = self._store.ids.find(compress(ids, (~batch.is_event).tolist()))
        self._rows = self._store.rows(number for number, _ in self._newest.values())
        if not ids:
            cursor.spent = 0
        clocks = np.maximum.accumulate(np.maximum(batch.times, cursor.clock)).tolist()
        for id_, clock, label, is_event in zip(
            ids, clocks, batch.labels.tolist(), batch.is_event.tolist(), strict=True
        ):
            cursor.clock = clock
            cursor.spent = cursor.spent - ROWS_A_RECORD if cursor.spent > ROWS_A_RECORD else 0
            self._release(is_event)
            if is_event:
                self._take_event(id_, label)
            else:
                self._take_label(id_, label)
        cursor.clock = max(cursor.clock, watermark)
        self._release(at_event=False)
        self._drop_early_labels()
        self._later_rows = None
        self._counts.labels[LabelOutcome.JOINED] += len(self._ages)
        self._counts.label_age.observe(np.array(self._ages) / 1000)
        return self._assemble(batch)

    def stage(self, rows: ServedRows) -> Changes:
        """Takes the plan's rows as served, and hands the store what it is to write after the commit."""
        waiting = np.flatnonzero(self._is_waiting)
        changes = Changes(
            self._cursor,
            self._ids,
            numbers=np.arange(self._first, self._cursor.next_number),
            times=np.array(self._times, np.int64),
            waiting=waiting,
            places=np.array(self._event_places, np.int64)[waiting],
            rows=rows,
            held=self._held,
            closed=sorted(self._closed),
            early=self._early,
        )
        self._store.stage(changes)
        return changes

    def _take_event(self, id_: str, label: float) -> None:
        cursor = self._cursor
        number, waits = cursor.next_number, label != label
        cursor.next_number += 1
        self._newest[id_] = (number, cursor.clock)
        self._ids.append(id_)
        self._times.append(cursor.clock)
        self._is_waiting.append(waits)
        self._event_places.append(len(self._numbers))
        self._numbers.append(number)
        self._labels.append(label)
        if not cursor.n_waiting:
            cursor.oldest_number, cursor.oldest_time = number if waits else number + 1, cursor.clock
        cursor.n_waiting += waits
        if id_ in self._store.early:
            self._drop_early_labels()
            if id_ in self._store.early:
                early = self._remove_early_label(id_)
                self._counts.labels[LabelOutcome.EARLY if waits else LabelOutcome.REPEATED] += 1
                if waits:
                    self._hold(number, early.label, age=0)

    def _take_label(self, id_: str, label: float) -> None:
        if id_ not in self._newest:
            self._take_early_label(id_, label)
            return
        number, time = self._newest[id_]
        age = self._cursor.clock - time
        if number >= self._first:
            waits = self._is_waiting[number - self._first]
        else:
            waits = number in self._rows and number not in self._closed
        if age > self._rules.window:
            self._counts.labels[LabelOutcome.EXPIRED] += 1
        elif not waits or number in self._held or number in self._store.held:
            self._counts.labels[LabelOutcome.REPEATED] += 1
        else:
            self._ages.append(age)
            self._hold(number, label, age)

    def _take_early_label(self, id_: str, label: float) -> None:
        self._drop_early_labels()
        if id_ in self._store.early:
            self._counts.labels[LabelOutcome.REPEATED] += 1
            return
        self._store.early[id_] = EarlyLabel(label, self._cursor.clock)
        self._early.pop(id_, None)
        self._early[id_] = (label, self._cursor.clock)

    def _drop_early_labels(self) -> None:
        early, rules = self._store.early, self._rules
        while early:
            id_, oldest = next(iter(early.items()))
            if (
                oldest.time >= self._cursor.clock - rules.window
                and len(early) * rules.n_shards <= MAX_EARLY_LABELS
            ):
                return
            self._remove_early_label(id_)
            # Among several shards, a label without an event is most likely another shard's.
            self._counts.labels[LabelOutcome.UNMATCHED] += rules.n_shards == 1

    def _remove_early_label(self, id_: str) -> EarlyLabel:
        self._early[id_] = None
        return self._store.early.pop(id_)

    def _hold(self, number: int, label: float, age: int) -> None:
        cursor = self._cursor
        self._held[number] = label
        heappush(self._store.queue, number)
        row, held_rows = self._rows.get(number), self._store.held_rows
        if row and number != cursor.oldest_number and len(held_rows) * len(row.numbers) < HELD_ROW_BYTES:
            held_rows[number] = row
        if number == cursor.oldest_number or self._rules.has_deadline_label:
            return
        if not cursor.round_labels:
            cursor.round_start, cursor.round_log_ages = cursor.clock, 0.0
        cursor.round_labels += 1
        cursor.round_latest = cursor.clock
        # The geometric mean, so that a few very late labels do not hold up many prompt ones.
        cursor.round_log_ages += math.log1p(age)
        cursor.round_hold = HOLD_SHARE * math.expm1(cursor.round_log_ages / cursor.round_labels)

    def _release(self, at_event: bool) -> None:
        cursor, queue = self._cursor, self._store.queue
        if cursor.round_labels and _round_is_over(cursor, cursor.clock, at_event):
            cursor.round_labels, cursor.release_below = 0, cursor.next_number
        while cursor.n_waiting and cursor.spent < BURST_ROWS:
            if cursor.oldest_time < cursor.clock - self._rules.window:
                self._close(cursor.oldest_number)
            elif not queue or self._rules.has_deadline_label:
                cursor.round_labels = cursor.release_below = 0
                return
            elif queue[0] == cursor.oldest_number or queue[0] < cursor.release_below:
                self._close(queue[0])
            else:
                cursor.release_below = 0
                return
        if not queue:
            cursor.round_labels = cursor.release_below = 0

    def _close(self, number: int) -> None:
        """Ends a row's wait: it is learned if it has a label."""
        cursor, queue = self._cursor, self._store.queue
        if queue and queue[0] == number:
            heappop(queue)
            self._numbers.append(number)
            self._labels.append(self._held.pop(number) if number in self._held else self._store.held[number])
        elif self._rules.has_deadline_label:
            self._counts.labels[LabelOutcome.DEFAULTED] += 1
            self._numbers.append(number)
            self._labels.append(self._deadline_label)
        else:
            self._counts.expired_rows += 1
        if number >= self._first:
            self._is_waiting[number - self._first] = False
        else:
            self._closed.add(number)
        cursor.spent += 1
        cursor.n_waiting -= 1
        if number == cursor.oldest_number:
            cursor.oldest_number, cursor.oldest_time = self._next_waiting(number)

    def _next_waiting(self, after: int) -> tuple[int, int]:
        if not self._cursor.n_waiting:
            return self._cursor.next_number, self._cursor.clock
        # Labels mostly come in order, so the next row has been read for its own.
        if after + 1 in self._rows and after + 1 not in self._closed:
            return after + 1, self._rows[after + 1].time
        if after < self._first:
            self._later_rows = self._later_rows or self._store.rows_from(after + 1)
            for number, row in self._later_rows:
                if number not in self._closed:
                    self._rows[number] = row
                    return number, row.time
        place = self._is_waiting.index(True, max(0, after - self._first))
        return self._first + place, self._times[place]

    def _assemble(self, batch: Batch) -> JoinedPlan:
        numbers = np.array(self._numbers, np.int64)
        fresh, earlier = np.flatnonzero(numbers >= self._first), np.flatnonzero(numbers < self._first)
        events = numbers[fresh] - self._first
        wanted = numbers[earlier].tolist()
        held_rows = self._store.held_rows
        self._rows.update((number, held_rows.pop(number)) for number in wanted if number in held_rows)
        self._rows.update(self._store.rows(number for number in wanted if number not in self._rows))
        rows = [self._rows[number] for number in wanted]

        n_events = len(batch.table)
        keys = list(compress(batch.keys, batch.is_event.tolist()))
        unserved = ServedRows(batch.table, np.empty((n_events, 0)), np.zeros(n_events, np.int64), keys)
        stacked = stack([(fresh, unserved.take(events)), *self._store.unpack(rows, earlier)], len(numbers))
        origins, times = np.full(len(numbers), -1), np.zeros(len(numbers), np.int64)
        origins[fresh] = np.array(self._event_places, np.int64)[events]
        times[fresh], times[earlier] = batch.times[batch.is_event][events], [row.time for row in rows]
        is_event = origins == np.arange(len(numbers))
        return JoinedPlan(
            stacked.table, is_event, np.array(self._labels), times, stacked.keys, origins, stacked
        )
