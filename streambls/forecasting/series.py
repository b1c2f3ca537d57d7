"""What is kept of one series, and how a reading is judged before it is believed."""

import math
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.readout.guard import GUARD_SIZE, SEEN, SPREAD, TYPICAL, believe, ceiling
from streambls.storage import stored

# The number of inputs that a reading's features are folded into.
WIDTH = 16

# Entries of `Series.facts`. SCALE is the usual size of a change, and PEAK the largest of late.
COUNT, MEAN, SCALE, PEAK, GAP, SHORT_SEASON, LONG_SEASON, NEXT_SEARCH, N_TRIALS, CHANGES = range(10)
# The sign is 1 while no value has been negative, −1 once one has, and 0 until the history has been looked at.
LOW, HIGH, _SIGN, _DOUBTS, _DOUBTED, _EXPECTED, _QUIET, _GUARD = range(10, 18)
N_FACTS = _GUARD + GUARD_SIZE
# The mean size of the latest one-step errors, and their root mean square over a longer time.
ERROR, LONG_ERROR = _GUARD + TYPICAL, _GUARD + SPREAD

_SCALE_MEMORY = 512
# A believed spike stays in the seasonal lags for many cycles, so only those that come this often are.
_SPIKE_MEMORY = 1024


@stored("series-layout")
class Layout(NamedTuple):
    """Where each part of a series ends."""

    facts: int
    memory: int
    features: int
    trials: int
    ratios: int
    shares: int
    history: int
    own: int


class Series(NamedTuple):
    facts: Floats
    memory: Floats  # what the network carries from one reading to the next
    features: Floats  # of the last reading
    trials: Floats  # forecasts that are being scored
    ratios: Floats  # the error at each step ahead, in units of ERROR
    shares: Floats  # the evidence for the network's forecasts against the direct ones
    history: Floats  # a ring of the latest values, a power of two long, with outliers and gaps filled
    own: Floats  # this series' part of the network's read-out


class Path(NamedTuple):
    """A series and a continuation of it by `length` values. A negative length leaves out its latest."""

    facts: Floats
    history: Floats
    future: Floats
    length: int


def lay_out(series: Series) -> tuple[Layout, Floats]:
    return Layout(*np.cumsum([len(part) for part in series]).tolist()), np.concatenate(series)


@internal
def view(row: Floats, ends: Layout) -> Series:
    return Series(
        row[: ends.facts],
        row[ends.facts : ends.memory],
        row[ends.memory : ends.features],
        row[ends.features : ends.trials],
        row[ends.trials : ends.ratios],
        row[ends.ratios : ends.shares],
        row[ends.shares : ends.history],
        row[ends.history : ends.own],
    )


@internal
def path_of(series: Series, future: Floats, length: int) -> Path:
    return Path(series.facts, series.history, future, length)


@internal
def reach(path: Path) -> int:
    """The largest lag that is known. A step ahead counts from its own time, so this grows along a path."""
    return min(int(path.facts[COUNT]), len(path.history)) + path.length


@internal
def lagged(path: Path, lag: int) -> float:
    """The value `lag` steps before the one to predict, or the oldest known."""
    lag = min(lag, reach(path))
    if lag <= path.length:
        return path.future[path.length - lag]  # type: ignore[no-any-return]
    return path.history[(int(path.facts[COUNT]) + path.length - lag) & (len(path.history) - 1)]  # type: ignore[no-any-return]


@internal
def main_period(path: Path) -> int:
    """The longest season that has come round, or 1. A long season of two short ones stands for none."""
    short, long = int(path.facts[SHORT_SEASON]), int(path.facts[LONG_SEASON])
    if long != 2 * short and 0 < long < reach(path):
        return long
    return short if 0 < short < reach(path) else 1


@internal
def long_cycle(facts: Floats) -> int:
    """The long season or, if none is clear and the short one may be a day, a week of those."""
    short, long = int(facts[SHORT_SEASON]), int(facts[LONG_SEASON])
    return 7 * short if long == 2 * short and short >= 24 else long


@internal
def floor_of(facts: Floats) -> float:
    return 0.0 if facts[_SIGN] > 0 else -math.inf


@internal
def within_range(facts: Floats, value: float, margin: float) -> float:
    """The value, brought within `margin` widths of the range of the latest values."""
    room = margin * (facts[HIGH] - facts[LOW])
    return max(min(max(value, facts[LOW] - room), facts[HIGH] + room), floor_of(facts))


@internal
def append(series: Series, value: float) -> None:
    facts, size = series.facts, len(series.history)
    if facts[_SIGN] == 0:
        facts[_SIGN] = -1.0 if facts[LOW] < 0 else 1.0
    if value < 0:
        facts[_SIGN] = -1.0
    if facts[COUNT] == 0:
        facts[LOW] = facts[HIGH] = value
    fading = (facts[HIGH] - facts[LOW]) / max(4 * size, 4096)
    facts[LOW], facts[HIGH] = min(facts[LOW] + fading, value), max(facts[HIGH] - fading, value)
    series.history[int(facts[COUNT]) & (size - 1)] = value
    facts[COUNT] += 1
    facts[MEAN] += (value - facts[MEAN]) / min(facts[COUNT], _SCALE_MEMORY)


@internal
def revise(series: Series, lag: int, value: float) -> None:
    """Put a late or repeated reading in its place, unless it is far from what stands there."""
    facts, place = series.facts, (int(series.facts[COUNT]) - lag) & (len(series.history) - 1)
    if lag <= min(facts[COUNT], len(series.history)) and abs(value - series.history[place]) <= _surprise(
        facts
    ):
        series.history[place] = value


@internal
def restart(series: Series) -> None:
    """Forget the past values, which say nothing of those to come. The seasons and what was learned stay."""
    for fact in range(N_FACTS):
        if fact != SHORT_SEASON and fact != LONG_SEASON and fact != _SIGN:
            series.facts[fact] = 0.0
    clear(series.memory)
    clear(series.trials)


@internal
def has_broken(facts: Floats, value: float) -> bool:
    """Whether the readings have long been far wilder or calmer than the scale, or only now begin to move."""
    has_woken = facts[CHANGES] == 0 and facts[COUNT] > 16 and value != facts[MEAN]
    return bool(has_woken or facts[_DOUBTS] >= 4 or facts[_QUIET] >= min(24 + facts[CHANGES] / 16, 256))


@internal
def follow_jump(series: Series, value: float) -> None:
    """If the value confirms a doubted one, move the whole past to their level."""
    facts = series.facts
    jump = facts[_DOUBTED] - facts[_EXPECTED]
    if not (facts[_DOUBTS] > 0 and abs(value - facts[_DOUBTED]) <= min(_surprise(facts), abs(jump) / 2)):
        return
    for j in range(min(int(facts[COUNT]), len(series.history))):
        series.history[j] += jump
    series.history[(int(facts[COUNT]) - 1) & (len(series.history) - 1)] = facts[_DOUBTED]
    for fact in (MEAN, LOW, HIGH):
        facts[fact] += jump
    facts[_DOUBTS] = 0.0
    clear(series.trials)


@internal
def judge(facts: Floats, value: float, expected: float) -> float:
    """The weight that a value deserves: 0 for a lone surprise, and less than 1 for a large error."""
    error, guard = abs(value - expected), facts[_GUARD:]
    if facts[CHANGES] >= 8 and error > _surprise(facts):
        facts[_DOUBTS] += 1
        facts[_DOUBTED], facts[_EXPECTED] = value, expected
        believe(guard, error)
        return 0.0
    facts[_DOUBTS] = 0.0
    # Where large errors are the rule, as with demand that is mostly zero, cutting them would bias the mean.
    large = 1.5 * guard[SPREAD] * (guard[SPREAD] / (guard[TYPICAL] + 1e-300)) ** 2 + 1e-3 * facts[SCALE]
    # A value after a gap has filled-in values for lags.
    return 1 / max(1.0, error / (large + 1e-300)) / (1 + facts[GAP])  # type: ignore[no-any-return]


@internal
def measure(facts: Floats, change: float, error: float) -> None:
    guard, change = facts[_GUARD:], abs(change) / math.sqrt(1 + facts[GAP])
    believe(guard, error / math.sqrt(1 + facts[GAP]))
    guard[SEEN] = min(guard[SEEN], _SPIKE_MEMORY)
    # A value that stands still, as a stuck sensor's or a rare event's does, says nothing of the scale.
    if change > 1e-140:
        facts[_QUIET] = facts[_QUIET] + 1 if change < 1e-3 * facts[SCALE] else 0.0
        facts[CHANGES] += 1
        facts[SCALE] += (change - facts[SCALE]) / min(facts[CHANGES], _SCALE_MEMORY)
        facts[PEAK] = max(0.999 * facts[PEAK], change)


@internal
def _surprise(facts: Floats) -> float:
    return max(ceiling(facts[_GUARD:]), 8 * facts[SCALE]) * math.sqrt(1 + facts[GAP])


@internal
def is_known(features: Floats) -> bool:
    known = False
    for j in range(len(features)):
        known |= features[j] == features[j]
    return known


@internal
def copy(source: Floats, destination: Floats) -> None:
    for j in range(len(source)):
        destination[j] = source[j]


@internal
def clear(floats: Floats) -> None:
    for j in range(len(floats)):
        floats[j] = 0.0


@internal
def draw(counter: Floats) -> float:
    """A number between 0 and 1 that looks random, and depends only on how many were drawn before."""
    counter[0] += 1
    mixed = int(counter[0]) * 0x1E3779B97F4A7C15
    mixed = (mixed ^ (mixed >> 31)) * 0x3F58476D1CE4E5B9
    return ((mixed >> 30) & 0xFFFFFF) / 2**24
