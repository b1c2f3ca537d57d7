"""Read-outs that go straight from a series' past to a step far ahead, so that no error feeds on itself.

A forecast starts from the usual value at that point of the season. A read-out corrects it from profiles of
the season over few and many cycles, and from how the latest values depart from each. No input names a lag,
so series with different periods share the read-outs. There is one for each power of two of the steps.
"""

import math
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.forecasting.series import (
    COUNT,
    HIGH,
    LOW,
    SCALE,
    SHORT_SEASON,
    Path,
    clear,
    floor_of,
    lagged,
    long_cycle,
    main_period,
    reach,
)
from streambls.readout.bank import member, member_length, new_member
from streambls.readout.recursion import predict, update
from streambls.storage import stored

_WIDTH = 32
# Series with no season, with one and with two have read-outs apart.
_FLAT, _SEASONAL, _TWO_SEASONS = range(3)
# So far ahead is learned, now and then, whatever the horizon.
_LEAST_STEPS = 128
_PRIOR = 0.3
# A read-out starts with these, and goes on with its recursion.
_VARIANCE, _N_SAMPLES, _RECURSION = 0, 1, 8

# A profile is the mean of this many cycles: four of the short season, then three of the long one.
_CYCLES = (1, 3, 8, 32)
_N_PROFILES = 7
# Rows of the scratch. The profiles come first, each with its mean over three windows that end at the origin.
_LATEST, _MEANS, _SHAPE, _AHEAD, _INPUTS, _SCORES, _N_ROWS = range(_N_PROFILES, _N_PROFILES + 7)
_POINT, _HOURS, _CYCLE = range(3)
_KIND, _SHORT, _LONG, _N_SHORT, _N_LONG = range(5)


@stored(
    "direct-readouts",
    shapes={"readouts": (2, 3, None, _RECURSION + member_length(_WIDTH, 1)), "scratch": (2, _WIDTH)},
    holds=lambda direct: direct.readouts.shape[2] == _count_readouts(direct.steps),
)
class Direct(NamedTuple):
    readouts: Floats  # for the series and its adjusted twin, each kind, and each power of two
    scratch: Floats
    steps: int  # the furthest that is learned, or 0 if the network forecasts alone


def new_direct(horizon: int | None) -> Direct:
    steps = 0 if horizon is None else max(horizon, _LEAST_STEPS)
    readout = np.concatenate([np.zeros(_RECURSION), new_member(_WIDTH, 1)])
    return Direct(np.tile(readout, (2, 3, _count_readouts(steps), 1)), np.zeros((2, _WIDTH)), steps)


def new_direct_work() -> Floats:
    return np.zeros((_N_ROWS, _WIDTH))


def _count_readouts(steps: int) -> int:
    return steps and steps.bit_length() + 1


@internal
def is_intermittent(direct: Direct, path: Path) -> bool:
    """Whether the series has no season, and zeros among its latest values but nothing below them.

    Then the first step is direct too. Cutting a network's noise off at zero would bias its small forecasts.
    """
    has_zero = False
    for lag in range(1, 5):
        has_zero |= lagged(path, lag) == 0
    return has_zero and direct.steps > 0 and floor_of(path.facts) == 0 and main_period(path) == 1


@internal
def read_origin(path: Path, work: Floats) -> None:
    """Note what forecasts from the end of the path have in common."""
    known, period, shape = reach(path), main_period(path), work[_SHAPE]
    short = int(path.facts[SHORT_SEASON]) if period > 1 else 0
    shape[_KIND] = _FLAT if period == 1 else _SEASONAL if period == short else _TWO_SEASONS
    if period == 1:
        for j in range(7):
            work[_MEANS, j] = _mean(path, 0, min((2, 4, 8, 16, 64, 256, 1024)[j], known))
        return
    for season in range(2):
        period, first = long_cycle(path.facts) if season else short, 4 * season
        cycles = min(_CYCLES[3 - season], (known - 1) // max(period, 1))
        shape[_SHORT + season], shape[_N_SHORT + season] = period, cycles
        for window in range(3):
            width, total, depth = (1, min(max(2, short // 6), short), short)[window], 0.0, 0
            for cycle in range(season, cycles + 1):
                mean = _mean(path, min(cycle * period, known - width), width)
                if cycle == 0:
                    work[_LATEST, window] = mean
                    continue
                total += mean
                while depth < 4 - season and (cycle == _CYCLES[depth] or cycle == cycles):
                    work[first + depth, window] = total / cycle
                    depth += 1


@internal
def predict_direct(direct: Direct, side: int, path: Path, step: int, work: Floats) -> float:
    """The value `step` after the end of the path, counted from 1, after `read_origin`."""
    forecast, readouts = _read_step(path, step, work), direct.readouts[side, int(work[_SHAPE, _KIND])]
    octave = math.log2(min(step, direct.steps))
    for nearest in range(int(octave), int(octave) + 2):
        weights = member(readouts[nearest, _RECURSION:], direct.scratch, 1.0).weights
        predict(weights, work[_INPUTS], 1, work[_SCORES])
        forecast += _PRIOR * (1 - abs(octave - nearest)) * work[_SCORES, 0]
    return forecast


@internal
def learn_direct(
    direct: Direct, side: int, path: Path, step: int, work: Floats, error: float, chance: float, decay: float
) -> None:
    """Teach the error of `predict_direct` to one of the two read-outs that made it, chosen by `chance`."""
    readout = direct.readouts[side, int(work[_SHAPE, _KIND]), int(math.log2(step) + chance)]
    a, square = work[_INPUTS], 0.0
    for j in range(_WIDTH):
        square += a[j] ** 2
    unit = math.sqrt(path.facts[SCALE] ** 2 + square / (4 * _WIDTH))
    for j in range(_WIDTH):
        a[j] *= _PRIOR / unit
    error = work[_SCORES, 0] = error / unit
    readout[_N_SAMPLES] += 1
    variance = readout[_VARIANCE] if readout[_N_SAMPLES] > 1 else 1.0
    variance += (min(error**2, 100 * variance) + 1e-4 - variance) / min(1 + readout[_N_SAMPLES] / 2, 256)
    readout[_VARIANCE] = variance
    # Forecasts from neighbouring origins share their errors, the more so the further they reach.
    weight = 1 / (variance * math.sqrt(step) * max(1.0, abs(error) / (6 * math.sqrt(variance))))
    update(member(readout[_RECURSION:], direct.scratch, decay), a, work[_SCORES], 1, weight)


@internal
def count_samples(direct: Direct, side: int, path: Path) -> float:
    """How often the nearest read-out for series like this one has been taught."""
    period = main_period(path)
    kind = _FLAT if period == 1 else _SEASONAL if period == path.facts[SHORT_SEASON] else _TWO_SEASONS
    return direct.readouts[side, kind, 1, _N_SAMPLES]  # type: ignore[no-any-return]


@internal
def _read_step(path: Path, step: int, work: Floats) -> float:
    """Fill the inputs, and return the forecast that they correct."""
    a, shape, ahead, latest = work[_INPUTS], work[_SHAPE], work[_AHEAD], work[_LATEST]
    clear(a)
    if shape[_KIND] == _FLAT:
        return _read_flat_step(path, step, work[_MEANS], a)
    for season in range(2):
        period, cycles, total, depth = int(shape[_SHORT + season]), int(shape[_N_SHORT + season]), 0.0, 0
        newest = int(path.facts[COUNT]) + path.length - 1 - (-step % max(period, 1))
        for cycle in range(1, cycles + 1):
            total += path.history[(newest - (cycle - 1) * period) & (len(path.history) - 1)]
            while depth < 4 - season and (cycle == _CYCLES[depth] or cycle == cycles):
                ahead[4 * season + depth] = total / cycle
                depth += 1

    main = 5 if shape[_KIND] == _TWO_SEASONS else 2
    usual, shift = work[main], latest[_CYCLE] - work[main, _CYCLE]
    start = ahead[main] + shift / 2 + (latest[_POINT] - usual[_POINT] - shift / 2) * 3 / (3 + step)
    for profile in range(_N_PROFILES if shape[_N_LONG] else 4):
        this, that = (latest, usual) if profile == main else (usual, work[profile])
        a[4 * profile] = ahead[profile] - (start if profile == main else ahead[main])
        a[4 * profile + 1] = this[_CYCLE] - that[_CYCLE]
        a[4 * profile + 2] = this[_HOURS] - that[_HOURS] - (this[_CYCLE] - that[_CYCLE])
        a[4 * profile + 3] = this[_POINT] - that[_POINT] - (this[_HOURS] - that[_HOURS])
    a[28] = 0.3 * (ahead[main] - usual[_CYCLE])
    a[29] = (latest[_CYCLE] - work[0, _CYCLE]) * min(step / shape[_SHORT], 4.0)
    # Where the season scales with the level, so does the way from here to there.
    for window in (_HOURS, _CYCLE):
        size = abs(latest[window]) + abs(usual[window]) + 0.2 * abs(usual[_CYCLE]) + 1e-300
        a[29 + window] = 2 * (latest[window] - usual[window]) / size * (ahead[main] - usual[window])
    return start  # type: ignore[no-any-return]


@internal
def _read_flat_step(path: Path, step: int, means: Floats, a: Floats) -> float:
    last = lagged(path, 1)
    # Changes that are large beside the range are noise, which soon passes. This tells unlike series apart.
    noise = min(4 * path.facts[SCALE] / max(path.facts[HIGH] - path.facts[LOW], 1e-150), 1.0)
    start = last + (means[2] - last) * noise
    for j in range(7):
        a[j] = (means[j - 1] if j else last) - means[j]
        a[7 + j] = 2 * noise * a[j]
    a[14] = (means[0] - means[3]) * min(step, 16) / 16
    a[15] = (means[2] - means[4]) * min(step, 64) / 32
    return start  # type: ignore[no-any-return]


@internal
def _mean(path: Path, lag: int, width: int) -> float:
    """Of the `width` values that end `lag` before the end of the path."""
    size, total, left = len(path.history), 0.0, width
    start = (int(path.facts[COUNT]) + path.length - lag - width) & (size - 1)
    while left > 0:
        stretch = path.history[start : min(start + left, size)]
        for j in range(len(stretch)):
            total += stretch[j]
        start, left = 0, left - len(stretch)
    return total / width
