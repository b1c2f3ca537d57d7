"""Which step of its series a reading belongs to, by its own time.

The interval is the span between readings that keeps recurring, and a filter keeps a grid of such steps in
line with the readings, whatever their jitter. A reading after a gap looks just like one with a wrong time,
so it is held until a later one bears it out.
"""

import math

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.forecasting.series import WIDTH, copy

# The number of the latest step and its time on the grid, then the time and the UTC offset of its reading.
POSITION, GRID_TIME, INTERVAL, JITTER, LAST_TIME, LAST_OFFSET, N_SPANS = range(7)
N_PUBLIC = 7
_N_ON_GRID, _ARRIVED, _HAS_ARRIVED, _N_TOO_LATE, _HELD_AGE, _SPANS = range(7, 13)
_N_KEPT = 16
HELD = _SPANS + _N_KEPT

# A reading is these, with NaN for what it lacks.
VALUE, TIME, OFFSET, FEATURES = range(4)
READING_SIZE = FEATURES + WIDTH
CLOCK_SIZE = HELD + READING_SIZE

MAX_LATENESS = 64  # in steps
TOO_LATE = -1
_YOUNG = 3  # spans
_PATIENCE = 4  # readings
_FURTHEST = 1e12  # steps


@internal
def note_span(clock: Floats, time: float) -> bool:
    """Learn the interval. Returns whether it has clearly become another, so that the past is of no use."""
    span = time - clock[_ARRIVED] if clock[_HAS_ARRIVED] else 0.0
    clock[_ARRIVED], clock[_HAS_ARRIVED] = time, 1.0
    if span <= 0:
        return False
    spans, interval = clock[_SPANS:HELD], clock[INTERVAL]
    spans[int(clock[N_SPANS]) % _N_KEPT] = span
    clock[N_SPANS] += 1
    if clock[N_SPANS] <= _YOUNG:
        low, high = min(spans[0], spans[1]), max(spans[0], spans[1])
        clock[INTERVAL] = span if clock[N_SPANS] == 1 else min(max(spans[2], low), high)
        return False
    if abs(span - interval) <= 0.3 * interval:
        return False
    total = support = rival = 0.0
    for j in range(_N_KEPT):
        is_alike = abs(spans[j] - span) <= 0.3 * span
        total, support = total + is_alike * spans[j], support + is_alike
        rival += abs(spans[j] - interval) <= 0.3 * interval
    # Gaps make longer spans, and repeated readings far shorter ones. Neither is a new interval.
    if span > 50 * interval:
        wins = support >= max(2.0, rival / 2)
    elif interval / 50 < span < interval:
        wins = support >= 2 and support > (rival - 1 if clock[N_SPANS] < _N_KEPT else 2 * rival)
    else:
        wins = support >= 4 and rival == 0
    if not wins:
        return False
    was_steady = clock[_N_ON_GRID] >= 2 * _N_KEPT and clock[JITTER] < interval / 8
    clock[INTERVAL], clock[_N_ON_GRID] = total / support, 0.0
    return bool(was_steady and support >= 8)


@internal
def was_just_held(clock: Floats) -> bool:
    return bool(clock[_HELD_AGE] == 1)


@internal
def settle_held(clock: Floats, time: float) -> int:
    """1 if this time bears out the held reading, −1 if that must now be dropped, and otherwise 0."""
    if clock[_HELD_AGE] == 0:
        return 0
    clock[_HELD_AGE] += 1
    after = (time - clock[HELD + TIME]) / clock[INTERVAL]
    is_in_turn = time - clock[GRID_TIME] < 1.5 * clock[INTERVAL]
    if not (after >= 0.5 or clock[_HELD_AGE] > _PATIENCE + 1 or (after > -0.5 and is_in_turn)):
        return 0
    clock[_HELD_AGE] = 0.0
    return 1 if after >= 0.5 else -1


@internal
def hold(clock: Floats, reading: Floats) -> bool:
    """Keep the reading, if it leaps ahead and no held one is further still."""
    time, interval = reading[TIME], clock[INTERVAL]
    if not _has_grid(clock) or not time - clock[GRID_TIME] >= 1.5 * interval:
        return False
    if clock[_HELD_AGE] > 0 and clock[HELD + TIME] - time >= interval / 2:
        return False
    copy(reading, clock[HELD:])
    clock[_HELD_AGE] = 1.0
    return True


@internal
def advance(clock: Floats, time: float, offset: float) -> tuple[int, int]:
    """Move on to a reading. Returns how many steps of the season it skips, and how late it is.

    A reading for the latest step is late by 1. When the clocks go back, the steps skipped are negative.
    """
    interval = clock[INTERVAL]
    if time != time:
        clock[POSITION] += 1
        clock[GRID_TIME] += interval
        clock[LAST_TIME] += interval
        return 0, 0
    if not _has_grid(clock):
        if clock[_N_ON_GRID] > 0 and time == clock[LAST_TIME]:
            return 0, 1
        if clock[_N_ON_GRID] >= _YOUNG and time < clock[LAST_TIME] and clock[N_SPANS] == 0:
            return 0, TOO_LATE
        clock[GRID_TIME], clock[JITTER] = time, 0.0
        clock[_N_ON_GRID] = min(clock[_N_ON_GRID] + 1, _YOUNG)
        return _arrive(clock, time, offset, 1, 0)

    # Seasons follow the local clock. A larger change of the offset is another spelling of the same times.
    change = offset - clock[LAST_OFFSET] if abs(offset - clock[LAST_OFFSET]) <= 3600 else 0.0
    shift = change if abs(change) <= interval / 2 else 0.0
    distance = min(max((time + shift - clock[GRID_TIME]) / interval, -_FURTHEST), _FURTHEST)
    steps = math.floor(distance + 0.5)
    if -MAX_LATENESS < steps <= 0:
        return 0, 1 - steps
    if steps < 0:
        # When readings keep coming in order from long ago, it is the series' time that was wrong.
        is_in_order = 0 < clock[_SPANS + int(clock[N_SPANS] - 1) % _N_KEPT] <= MAX_LATENESS * interval
        clock[_N_TOO_LATE] = clock[_N_TOO_LATE] + 1 if is_in_order else 1.0
        if clock[_N_TOO_LATE] < _PATIENCE:
            return 0, TOO_LATE
    _follow_grid(clock, time, shift, steps)
    return _arrive(clock, time, offset, steps, steps - 1 + math.floor((change - shift) / interval + 0.5))


@internal
def _has_grid(clock: Floats) -> bool:
    return bool(clock[N_SPANS] > _YOUNG and clock[_N_ON_GRID] > 0)


@internal
def _arrive(clock: Floats, time: float, offset: float, steps: int, skipped: int) -> tuple[int, int]:
    clock[POSITION] += steps
    clock[LAST_TIME], clock[LAST_OFFSET], clock[_N_TOO_LATE] = time, offset, 0.0
    return skipped, 0


@internal
def _follow_grid(clock: Floats, time: float, shift: float, steps: int) -> None:
    """A recursive least-squares line through the times. Exact times leave it exact."""
    interval, jitter = clock[INTERVAL], clock[JITTER]
    expected = clock[GRID_TIME] - shift + steps * interval
    miss = time - expected
    is_regular = abs(time - clock[LAST_TIME] - steps * interval) < abs(miss) / 8
    if abs(miss) > interval or (is_regular and abs(miss) > 3 * jitter):
        clock[GRID_TIME] = time  # The readings have moved to another minute of the hour.
        return
    n = clock[_N_ON_GRID] = min(clock[_N_ON_GRID] + 1, 256)
    clock[JITTER] += (
        (abs(miss) - jitter) / min(n - 1, 16) if abs(miss) + jitter > 1e-9 * interval else -jitter
    )
    miss = min(max(miss, -4 * jitter), 4 * jitter) if n > 8 else miss
    clock[GRID_TIME] = expected + miss * 2 * (2 * n - 1) / (n * (n + 1))
    clock[INTERVAL] += miss * 6 / (n * (n + 1)) / max(steps, 1) if steps > 0 and n > 3 else 0.0
