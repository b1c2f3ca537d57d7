"""The join's decisions, record by record, compiled. `join.py` states the rules, and prepares the arrays."""

import math
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Ints
from streambls.compiled import internal, kernel
from streambls_services.join.ids import GONE, NUMBER, TIME

HOLD_SHARE = 0.1
# Labels with no events between them are one dump, unless they pause for this long.
LEAST_PAUSE_MS = 1000
# The turn of a row that is not done with, and a time that never comes.
NEVER = 2**62
# The places in `Walk.outcomes`.
EARLY, REPEATED, EXPIRED, UNMATCHED, SKIPPED, EXPIRED_ROW = range(6)


def layout(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# Equal ids have one `id`, below the number of records. An age is that of a label that joined, or else −1.
RECORD = layout(id=int, clock=int, horizon=int, time=int, label=float, age=int, is_event=bool)
# The id's newest row, and the place and value of its early label. A place of −1 means none.
ID = layout(row=int, early=int, label=float)
# An event. One that finished in an earlier batch has its turn, which is negative, for a number.
ROW = layout(number=int, time=int, turn=int, held=float, was_labelled=bool, is_displaced=bool)
# A row of the plan.
STEP = layout(number=int, label=float, is_event=bool, is_news=bool, is_held=bool)
RULES = layout(
    window=int, has_deadline_label=bool, n_early=int, n_remembered=int, burst=int, refill=int, skip=float
)
PROGRESS = layout(
    first_new=int,  # the place in `rows` of this batch's first event
    n_rows=int,
    n_steps=int,
    n_finished=int,
    oldest=int,  # a place in `stored`, and past its end among the new rows. All before it have finished.
    n_early=int,
    n_added=int,
    oldest_early=int,  # a place in `early`, and past its end in `added`. All before it are gone.
)


class Walk(NamedTuple):
    """The first three have one element. A heap has its size in its first element."""

    cursor: Any
    rules: Any
    progress: Any
    records: Any
    ids: Any
    rows: Any  # those that the records name, by rising number
    stored: Ints  # the entries of the rows that waited before this batch
    queue: Ints  # a heap of the numbers of rows whose labels are held
    ahead: Ints  # a heap of the numbers that have finished, from `progress.oldest` on
    early: Ints  # the entries of the early labels from before this batch
    added: Ints  # the records that became early labels
    used: Ints  # a heap of the places of early labels that were taken out of turn
    steps: Any
    finished: Ints  # numbers, by turn
    outcomes: Ints


def round_is_over(cursor: Any, clock: int, at_event: bool) -> bool:
    if at_event:
        return bool(clock >= cursor.round_start + cursor.round_hold)
    return bool(clock >= cursor.round_latest + max(cursor.round_hold, LEAST_PAUSE_MS))


_round_is_over = internal(round_is_over)


@kernel
def take_records(walk: Walk) -> None:
    """The last record is none: it only lets time pass."""
    cursor, rules, last = walk.cursor[0], walk.rules[0], len(walk.records) - 1
    for place in range(last + 1):
        record = walk.records[place]
        cursor.clock, cursor.horizon = record.clock, record.horizon
        _release(walk, record.is_event)
        id_ = walk.ids[record.id]
        is_early = place < last and not record.is_event and _has_no_event(walk, id_.row)
        if is_early or place == last or (record.is_event and id_.early >= walk.progress[0].oldest_early):
            _drop_early_labels(walk)
        if place == last:
            break
        # Only now, so that the end of a batch releases just what the next record would have.
        cursor.spent = max(cursor.spent - rules.refill, 0)
        if is_early:
            _take_early_label(walk, place)
            continue
        label, age = _take_event(walk, record) if record.is_event else _take_label(walk, record)
        row = walk.rows[id_.row]
        if label == rules.skip:
            walk.outcomes[SKIPPED] += 1
            row.held = np.nan
            _finish(walk, row.number, id_.row)
        elif label == label:
            _hold(walk, row, label, age)


@internal
def _take_event(walk: Walk, record: Any) -> tuple[float, int]:
    """Returns the label that has come for it, or NaN, and that label's age."""
    cursor, progress, id_ = walk.cursor[0], walk.progress[0], walk.ids[record.id]
    if id_.row >= 0 and walk.rows[id_.row].turn == NEVER:
        walk.rows[id_.row].is_displaced = True
    id_.row = progress.n_rows
    progress.n_rows += 1
    row, waits = walk.rows[id_.row], record.label != record.label
    cursor.next_number += 1
    _add_step(walk, row.number, record.label).is_event = True
    if not waits:
        _note_finished(walk, row.number, id_.row)
    if not cursor.n_waiting:
        cursor.oldest_number, cursor.oldest_time = row.number if waits else row.number + 1, record.time
    elif record.time < cursor.oldest_time:
        cursor.oldest_time = record.time
    cursor.n_waiting += waits
    if id_.early >= progress.oldest_early:
        _use_early_label(walk, id_)
        if waits:
            walk.outcomes[EARLY] += id_.label != walk.rules[0].skip
            return id_.label, 0
        walk.outcomes[REPEATED] += 1
    return np.nan, 0


@internal
def _has_no_event(walk: Walk, row: int) -> bool:
    return bool(row < 0 or walk.progress[0].n_finished - walk.rows[row].turn > walk.rules[0].n_remembered)


@internal
def _take_label(walk: Walk, record: Any) -> tuple[float, int]:
    """Returns the label if it is still to be acted on, or else NaN, and its age."""
    rules, row = walk.rules[0], walk.rows[walk.ids[record.id].row]
    age, has_label = max(record.time - row.time, 0), row.was_labelled or row.held == row.held
    if age > rules.window:
        walk.outcomes[EXPIRED] += 1
    elif row.turn != NEVER or (has_label and not rules.has_deadline_label):
        walk.outcomes[REPEATED] += 1
    elif record.label == rules.skip:
        return record.label, age
    elif has_label:
        walk.outcomes[REPEATED] += 1
        row.held = record.label
    else:
        record.age = age
        return record.label, age
    return np.nan, age


@internal
def _take_early_label(walk: Walk, place: int) -> None:
    progress, rules, record = walk.progress[0], walk.rules[0], walk.records[place]
    id_ = walk.ids[record.id]
    if id_.early >= progress.oldest_early:
        walk.outcomes[REPEATED] += 1
        if not rules.has_deadline_label:
            return
        _use_early_label(walk, id_)
        if id_.label == rules.skip:
            record.label = rules.skip
    record.time = max(record.time, record.clock)
    id_.early, id_.label = len(walk.early) + progress.n_added, record.label
    walk.added[progress.n_added] = place
    progress.n_added += 1
    progress.n_early += 1


@internal
def _use_early_label(walk: Walk, id_: Any) -> None:
    _push(walk.used, id_.early)
    id_.early = -1
    walk.progress[0].n_early -= 1


@internal
def _drop_early_labels(walk: Walk) -> None:
    """Those older than the window, and the oldest beyond the limit."""
    progress, rules = walk.progress[0], walk.rules[0]
    while progress.n_early:
        place, added = progress.oldest_early, progress.oldest_early - len(walk.early)
        time = walk.early[place, TIME] if added < 0 else walk.records[walk.added[added]].time
        if not _pop_if(walk.used, place) and time != GONE:
            if time >= walk.cursor[0].horizon - rules.window and progress.n_early <= rules.n_early:
                return
            progress.n_early -= 1
            walk.outcomes[UNMATCHED] += 1
        progress.oldest_early += 1


@internal
def _hold(walk: Walk, row: Any, label: float, age: int) -> None:
    cursor, step = walk.cursor[0], _add_step(walk, row.number, label)
    row.held = label
    step.is_news = step.is_held = True
    if walk.rules[0].has_deadline_label:
        return
    _push(walk.queue, row.number)
    if row.number == cursor.oldest_number:
        return
    if not cursor.round_labels:
        cursor.round_start, cursor.round_log_ages = cursor.clock, 0.0
    cursor.round_labels += 1
    cursor.round_latest = cursor.clock
    # The geometric mean, so that a few very late labels do not hold up many prompt ones.
    cursor.round_log_ages += math.log1p(age)
    cursor.round_hold = HOLD_SHARE * math.expm1(cursor.round_log_ages / cursor.round_labels)


@internal
def _release(walk: Walk, at_event: bool) -> None:
    cursor, rules, queue = walk.cursor[0], walk.rules[0], walk.queue
    if cursor.round_labels and _round_is_over(cursor, cursor.clock, at_event):
        cursor.round_labels, cursor.release_below = 0, cursor.next_number
    while cursor.n_waiting and cursor.spent < rules.burst:
        if cursor.oldest_time < cursor.horizon - rules.window:
            number = cursor.oldest_number
        elif queue[0] and (queue[1] == cursor.oldest_number or queue[1] < cursor.release_below):
            number = queue[1]
        else:
            cursor.release_below = 0
            break
        _close(walk, number)
    if not queue[0]:
        cursor.round_labels = cursor.release_below = 0


@internal
def _close(walk: Walk, number: int) -> None:
    """Ends a row's wait: it is learned if it has a label. A label that the store holds is left as NaN."""
    n_steps, is_queued = walk.progress[0].n_steps, _pop_if(walk.queue, number)
    place, label = _place_of(walk.rows, number), np.nan
    if place >= 0:
        label, walk.rows[place].held = walk.rows[place].held, np.nan
    if is_queued and n_steps and walk.steps[n_steps - 1].number == number:
        # Its label has just joined, so one step does for both.
        walk.steps[n_steps - 1].is_held = False
    elif is_queued or walk.rules[0].has_deadline_label:
        _add_step(walk, number, label)
    else:
        walk.outcomes[EXPIRED_ROW] += 1
    walk.cursor[0].spent += 1
    _finish(walk, number, place)


@internal
def _finish(walk: Walk, number: int, place: int) -> None:
    cursor = walk.cursor[0]
    _note_finished(walk, number, place)
    cursor.n_waiting -= 1
    if not cursor.n_waiting:
        cursor.oldest_number, cursor.oldest_time = cursor.next_number, cursor.clock
    elif number == cursor.oldest_number:
        cursor.oldest_number, cursor.oldest_time = _oldest(
            walk.progress[0], walk.stored, walk.rows, walk.ahead
        )


@internal
def _oldest(progress: Any, stored: Ints, rows: Any, ahead: Ints) -> tuple[int, int]:
    """The number and the time of the first row that waits."""
    while progress.oldest < len(stored):
        place = progress.oldest
        if stored[place, TIME] != GONE and not _pop_if(ahead, stored[place, NUMBER]):
            # No row waits longer than the next one, as a row whose doubted time proved wrong would.
            after = place + 1
            while after < len(stored) and stored[after, TIME] == GONE:
                after += 1
            next_time = stored[after, TIME] if after < len(stored) else NEVER
            new_time = rows[progress.first_new].time if progress.n_rows > progress.first_new else NEVER
            return stored[place, NUMBER], min(stored[place, TIME], next_time, new_time)
        progress.oldest += 1
    while True:
        row = rows[progress.first_new + progress.oldest - len(stored)]
        if not _pop_if(ahead, row.number):
            return row.number, row.time
        progress.oldest += 1


@internal
def _note_finished(walk: Walk, number: int, place: int) -> None:
    progress = walk.progress[0]
    if place >= 0:
        walk.rows[place].turn = progress.n_finished
    walk.finished[progress.n_finished] = number
    progress.n_finished += 1
    _push(walk.ahead, number)


@internal
def _add_step(walk: Walk, number: int, label: float) -> Any:
    step = walk.steps[walk.progress[0].n_steps]
    walk.progress[0].n_steps += 1
    step.number, step.label = number, label
    step.is_event = step.is_news = step.is_held = False
    return step


@internal
def _place_of(rows: Any, number: int) -> int:
    low, high = 0, len(rows)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows[middle].number < number else (low, middle)
    return low if low < len(rows) and rows[low].number == number else -1


@internal
def _push(heap: Ints, value: int) -> None:
    heap[0] += 1
    place = heap[0]
    while place > 1 and heap[place // 2] > value:
        heap[place] = heap[place // 2]
        place //= 2
    heap[place] = value


@internal
def _pop_if(heap: Ints, least: int) -> bool:
    """Takes the least value out, if it is this one."""
    if not heap[0] or heap[1] != least:
        return False
    value, place = heap[heap[0]], 1
    heap[0] -= 1
    while 2 * place <= heap[0]:
        child = 2 * place
        if child < heap[0] and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= value:
            break
        heap[place], place = heap[child], child
    heap[place] = value
    return True
