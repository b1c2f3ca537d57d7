"""Forecasts that a series keeps, and scores as the readings arrive.

They tell how wrong it tends to be at each step ahead, and how to weigh the network's forecast against the
direct one. The stretch, which all series share, moves until the intervals hold the stated share of readings.
"""

import math

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.forecasting.series import COUNT, ERROR, N_TRIALS, Series, draw
from streambls.readout.intervals import COVERAGE, GAUSSIAN_STRETCH, HALF_WIDTH, track

# For so many steps the network also forecasts, by reading its own predictions.
FED_STEPS = 64
N_SHARES = 2 * 6

# A trial is these two, its forecast, and by how much the network's departed from the direct one.
_ORIGIN, _UNIT, _MEANS = range(3)
_STRETCH, _SCORED = range(2)
_MEMORY = 128
_PRIOR_EVIDENCE = 3.0


def new_trials(horizon: int, history: int) -> Floats:
    """A series with a short history is one of many, which learn their intervals together."""
    return np.zeros(min(horizon, max(history // 340, 1), 12) * trial_length(horizon))


def trial_length(horizon: int) -> int:
    return _MEANS + horizon + min(horizon, FED_STEPS)


def new_stretches(horizon: int) -> Floats:
    return np.tile([GAUSSIAN_STRETCH, 0.0], (2, horizon, 1))


@internal
def spread(series: Series, stretches: Floats, step: int) -> float:
    """The standard deviation at a step, counted from 0. Past the horizon it grows as a random walk's."""
    known = min(step, len(series.ratios) - 1)
    stretch = stretches[known, _STRETCH] / HALF_WIDTH * math.sqrt((step + 1) / (known + 1))
    # A width that rests on few trials is itself uncertain.
    stretch *= 1 + 1 / math.sqrt(4 + stretches[known, _SCORED])
    return series.facts[ERROR] * series.ratios[known] * stretch  # type: ignore[no-any-return]


@internal
def network_share(series: Series, step: int) -> float:
    """A regression of the direct forecast's errors on the network's departures, for each octave of steps."""
    place, prior = 2 * int(math.log2(step)), 0.7 / (1 + step / 32)
    share = (series.shares[place] + _PRIOR_EVIDENCE * prior) / (series.shares[place + 1] + _PRIOR_EVIDENCE)
    return min(max(share, 0.0), 1.0)


@internal
def score_trials(series: Series, stretches: Floats, value: float) -> None:
    horizon = len(series.ratios)
    length = _MEANS + horizon + min(horizon, FED_STEPS)
    for start in range(0, len(series.trials), length):
        trial = series.trials[start : start + length]
        step = int(series.facts[COUNT] - trial[_ORIGIN])
        if trial[_ORIGIN] == 0 or not 0 <= step < horizon or trial[_UNIT] < 1e-140:
            continue
        error, stretch, usual = value - trial[_MEANS + step], stretches[step], series.ratios[step]
        unit = trial[_UNIT] * usual
        stretch[_SCORED] += 1
        is_covered = abs(error) <= unit * stretch[_STRETCH]
        stretch[_STRETCH] = max(track(stretch[_STRETCH], COVERAGE, is_covered, stretch[_SCORED]), 0.05)
        ratio = min(abs(error) / trial[_UNIT], 8 * usual) + 1e-9
        rate = 1 / min(series.facts[N_TRIALS] / 2 + 3, _MEMORY)
        series.ratios[step] += rate * (ratio - usual)
        if step > 1:
            # Neighbouring steps are much alike, so they pool what little each has seen.
            _even_out(series.ratios, step, min(rate * step / 4, 0.3))
            _even_out(stretches[:, _STRETCH], step, min(step / (100 + stretch[_SCORED]) + 0.005, 0.3))
        if 0 < step < FED_STEPS:
            octave, departure = int(math.log2(step)), trial[_MEANS + horizon + step]
            error += network_share(series, step) * departure
            # Each octave counts as one step of a trial, however many it has.
            rate = 0.5**octave
            weight = rate / max(unit**2, (error**2 + departure**2) / 25)
            for j in range(2):
                evidence = weight * departure * (departure if j else error)
                series.shares[2 * octave + j] += (
                    evidence - rate / _MEMORY * series.shares[2 * octave + j] + 1e-12
                )


@internal
def _even_out(values: Floats, step: int, rate: float) -> None:
    flow = rate * (values[step] - values[step - 1])
    values[step - 1] += flow
    values[step] -= flow


@internal
def free_trial(series: Series, counter: Floats) -> int:
    """Where to start a trial now, or −1. Random waits keep the trials out of step with any season."""
    horizon, count = len(series.ratios), series.facts[COUNT]
    length = _MEANS + horizon + min(horizon, FED_STEPS)
    if count < 3 or (horizon > 1 and draw(counter) > min(2 * len(series.trials) / length / horizon, 0.8)):
        return -1
    for start in range(0, len(series.trials), length):
        if series.trials[start + _ORIGIN] == 0 or count - series.trials[start + _ORIGIN] >= horizon:
            return start
    return -1


@internal
def start_trial(series: Series, start: int, means: Floats, departures: Floats) -> None:
    trial, horizon = series.trials[start:], len(series.ratios)
    trial[_ORIGIN], trial[_UNIT] = series.facts[COUNT], series.facts[ERROR]
    series.facts[N_TRIALS] += 1
    for step in range(horizon):
        trial[_MEANS + step] = means[step]
        if step < FED_STEPS:
            trial[_MEANS + horizon + step] = departures[step]
