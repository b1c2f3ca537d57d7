"""The inputs that a broad forecaster makes of a series' past, all in units of its usual change.

None depends on the level, so one read-out serves series of any level and unit.
"""

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.forecasting.series import COUNT, LONG_SEASON, SCALE, SHORT_SEASON, Path, lagged, reach

# Entries of the memory: how far the last value is above each running mean, and each season's usual offset.
_RATES = (1 / 8, 1 / 256)
_OFFSETS = len(_RATES)
N_REMEMBERED = _OFFSETS + 2

# The inputs that matter most come first, since a series' own read-out sees only those.
N_LEADING = 16
_FIRST_LAGS = 3
_N_SEASONAL = 5
_N_TRAILING = 8
_LATER_LAGS = N_LEADING + 2 * _N_TRAILING
_CYCLES = 8
_LIMIT = 300.0


def rank_inputs(lags: int) -> Floats:
    """How much each input matters to the nodes: most of all the last change, the level and the season."""
    importance = np.ones(_LATER_LAGS + max(lags - _FIRST_LAGS, 0))
    importance[[1, 4, 6, 11]], importance[5] = 20, 40
    return importance


@internal
def read_lags(path: Path, lags: int, memory: Floats, inputs: Floats) -> None:
    """Fill the inputs for the value that follows the path, and move the memory up to its last value."""
    last, count = lagged(path, 1), path.facts[COUNT] + path.length
    for j in range(len(inputs)):
        inputs[j] = 0.0
    for lag in range(1, lags + 1):
        position = lag if lag <= _FIRST_LAGS else _LATER_LAGS + lag - _FIRST_LAGS - 1
        inputs[position] = lagged(path, lag) - lagged(path, lag + 1)
    for j in range(len(_RATES)):
        memory[j] = (1 - max(_RATES[j], 1 / count)) * (memory[j] + last - lagged(path, 2))
        inputs[1 + _FIRST_LAGS + j] = 0.5 * memory[j]
    for season, fact in enumerate((SHORT_SEASON, LONG_SEASON)):
        leading = inputs[N_LEADING - (2 - season) * _N_SEASONAL :]
        trailing = inputs[N_LEADING + season * _N_TRAILING :]
        _read_season(path, int(path.facts[fact]), memory[_OFFSETS + season :], leading, trailing)
    gain = 1 / path.facts[SCALE] if path.facts[SCALE] > 0 else 0.0
    for j in range(len(inputs)):
        inputs[j] = min(max(gain * inputs[j], -_LIMIT), _LIMIT)
    inputs[0] = 1.0


@internal
def _read_season(path: Path, period: int, offset: Floats, leading: Floats, trailing: Floats) -> None:
    """How the series moved around this point of the last cycle, and of a usual one."""
    if not 0 < period < reach(path) - 1:
        return
    cycles = min((reach(path) - 2) // period, _CYCLES)
    after = at = before1 = before2 = before3 = total = 0.0
    for cycle in range(cycles):
        lag, share = (cycle + 1) * period, 1 - cycle / (_CYCLES + 2)
        after += share * lagged(path, max(lag - 1, 1))
        at += share * lagged(path, lag)
        before1 += share * lagged(path, lag + 1)
        before2 += share * lagged(path, lag + 2)
        before3 += share * lagged(path, lag + 3)
        total += share
    last, usual_change = lagged(path, 1), (at - before1) / total
    above = last - before1 / total
    offset[0] += (above - offset[0]) / 16

    leading[0] = usual_change
    leading[1] = lagged(path, period) - lagged(path, period + 1)
    leading[2] = (before1 - before2) / total
    leading[3] = above - offset[0]
    # Where the season scales with the level, so does its change.
    leading[4] = usual_change * above / (abs(last) + abs(before1 / total) + 1e-300) * 2

    trailing[0] = lagged(path, period + 1) - lagged(path, period + 2)
    trailing[1] = (before2 - before3) / total
    trailing[2] = (after - at) / total
    trailing[3] = 0.5 * offset[0]
    trailing[4] = 0.5 * (last - lagged(path, period + 1))
    _read_likeliest(path, period, cycles, trailing[5:])


@internal
def _read_likeliest(path: Path, period: int, cycles: int, inputs: Floats) -> None:
    """How the series moved in the cycles most like this one, which skips holidays or picks them."""
    total = 1e-300
    for lag in range(period, (cycles + 1) * period, period):
        distance = 0.5
        for back in (1, 2, 4, 7, 12):
            distance += ((lagged(path, back) - lagged(path, lag + back)) / (path.facts[SCALE] + 1e-150)) ** 2
        share, before = 1 / min(distance, 1e100), lagged(path, lag + 1)
        inputs[0] += share * (lagged(path, lag) - before)
        inputs[1] += share * (before - lagged(path, lag + 2))
        inputs[2] += share * 0.5 * (lagged(path, 1) - before)
        total += share
    for j in range(3):
        inputs[j] /= total
