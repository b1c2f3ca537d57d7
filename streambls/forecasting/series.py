"""What is kept of one series, and how a reading is judged before it is believed."""

import math
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.storage import stored

# Entries of `Series.facts`. SCALE is the usual size of a change, and ERROR that of a one-step error.
COUNT, MEAN, SCALE, ERROR, PEAK, GAP, SHORT_SEASON, LONG_SEASON, NEXT_SEARCH, TRIAL_AGE, N_TRIALS = range(11)
_CHANGES, _CEILING, _DOUBTS, _DOUBTED, _EXPECTED, _QUIET = range(11, 17)
N_FACTS = 24

_SURPRISE = 8.0
_SCALE_MEMORY = 512
_ERROR_MEMORY = 64


@stored("series-layout")
class Layout(NamedTuple):
    """Where each part of a series ends in its row."""

    facts: int
    memory: int
    outside: int
    trial: int
    ratios: int
    history: int
    own: int
    own_outside: int


class Series(NamedTuple):
    facts: Floats
    memory: Floats  # what the network carries from one reading to the next
    outside: Floats  # the outside features of the last reading
    trial: Floats  # a forecast that is being scored
    ratios: Floats  # the error at each step ahead, in units of ERROR
    history: Floats  # a ring of the latest values, a power of two long, with outliers and gaps filled
    own: Floats  # this series' part of the network's read-out
    own_outside: Floats  # and of the read-outs on outside features


class Path(NamedTuple):
    """A series and a continuation of it, of which `length` values are filled."""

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
        row[ends.memory : ends.outside],
        row[ends.outside : ends.trial],
        row[ends.trial : ends.ratios],
        row[ends.ratios : ends.history],
        row[ends.history : ends.own],
        row[ends.own : ends.own_outside],
    )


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
def append(series: Series, value: float) -> None:
    series.history[int(series.facts[COUNT]) & (len(series.history) - 1)] = value
    series.facts[COUNT] += 1
    series.facts[MEAN] += (value - series.facts[MEAN]) / min(series.facts[COUNT], _SCALE_MEMORY)


@internal
def restart(series: Series) -> None:
    """Forget the past values, which say nothing of those to come. The seasons and what was learned stay."""
    for fact in range(N_FACTS):
        if fact != SHORT_SEASON and fact != LONG_SEASON:
            series.facts[fact] = 0.0
    for j in range(len(series.memory)):
        series.memory[j] = 0.0


@internal
def has_broken(facts: Floats, value: float) -> bool:
    """Whether the readings have long been far wilder or calmer than the scale, or only now begin to move."""
    has_woken = facts[_CHANGES] == 0 and facts[COUNT] > 16 and value != facts[MEAN]
    return bool(has_woken or facts[_DOUBTS] >= 4 or facts[_QUIET] >= min(24 + facts[_CHANGES] / 16, 256))


@internal
def follow_jump(series: Series, value: float) -> None:
    """If the value confirms a doubted one, move the whole past to their level."""
    facts = series.facts
    jump, limit = facts[_DOUBTED] - facts[_EXPECTED], _surprise(facts)
    if not (facts[_DOUBTS] and abs(value - facts[_DOUBTED]) <= min(limit, abs(jump) / 2)):
        return
    for j in range(min(int(facts[COUNT]), len(series.history))):
        series.history[j] += jump
    series.history[(int(facts[COUNT]) - 1) & (len(series.history) - 1)] = facts[_DOUBTED]
    facts[MEAN] += jump
    facts[_DOUBTS] = 0.0


@internal
def believe(facts: Floats, value: float, expected: float) -> float:
    """The value, or the expected one if it is a lone surprise. Surprises that keep coming are believed."""
    facts[_CEILING] = max(0.999 * facts[_CEILING], _surprise(facts))
    if facts[_CHANGES] < 8 or abs(value - expected) <= facts[_CEILING]:
        facts[_DOUBTS] = 0.0
        return value
    facts[_CEILING] = min(3 * facts[_CEILING], 2 * abs(value - expected))
    facts[_DOUBTS] += 1
    facts[_DOUBTED], facts[_EXPECTED] = value, expected
    return expected


@internal
def is_doubted(facts: Floats) -> bool:
    return bool(facts[_DOUBTS] > 0)


@internal
def measure(facts: Floats, change: float, error: float) -> None:
    change, error = abs(change) / math.sqrt(1 + facts[GAP]), abs(error) / math.sqrt(1 + facts[GAP])
    facts[ERROR] += (error + 1e-150 - facts[ERROR]) / min(facts[COUNT], _ERROR_MEMORY)
    # A value that stands still, as a stuck sensor's or a rare event's does, says nothing of the scale.
    if change > 1e-140:
        facts[_QUIET] = facts[_QUIET] + 1 if change < 1e-3 * facts[SCALE] else 0.0
        facts[_CHANGES] += 1
        facts[SCALE] += (change - facts[SCALE]) / min(facts[_CHANGES], _SCALE_MEMORY)
        facts[PEAK] = max(0.999 * facts[PEAK], change)


@internal
def _surprise(facts: Floats) -> float:
    return _SURPRISE * max(facts[ERROR], facts[SCALE]) * math.sqrt(1 + facts[GAP])  # type: ignore[no-any-return]
