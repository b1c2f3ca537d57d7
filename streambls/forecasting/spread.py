"""How wrong a forecast tends to be at each step ahead.

Each series keeps one trial forecast and scores it as the readings arrive. The stretch, which all series
share, moves until the intervals hold the stated share of the readings.
"""

import math

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.forecasting.series import COUNT, ERROR, N_TRIALS, TRIAL_AGE, Series
from streambls.readout.intervals import COVERAGE, HALF_WIDTH

_LOG_STRETCH, _SCORED = range(2)
_MEMORY = 64


@internal
def spread(series: Series, stretches: Floats, step: int) -> float:
    """The standard deviation at a step, counted from 0. Past the horizon it grows as a random walk's."""
    known = min(step, len(series.ratios) - 1)
    stretch = 1.25 * math.exp(stretches[known, _LOG_STRETCH]) * math.sqrt((step + 1) / (known + 1))
    return series.facts[ERROR] * series.ratios[known] * stretch  # type: ignore[no-any-return]


@internal
def score_trial(series: Series, stretches: Floats, value: float) -> None:
    facts, step = series.facts, int(series.facts[TRIAL_AGE]) - 1
    if step < 0:
        return
    facts[TRIAL_AGE] = step + 2 if step + 1 < len(series.trial) else 0
    if value != value or facts[ERROR] < 1e-140:
        return
    error, stretch = abs(value - series.trial[step]), stretches[step]
    missed = 1.0 if error > HALF_WIDTH * spread(series, stretches, step) else 0.0
    stretch[_SCORED] += 1
    moved = stretch[_LOG_STRETCH] + (missed - (1 - COVERAGE)) * max(0.02, 4 / (10 + stretch[_SCORED]))
    stretch[_LOG_STRETCH] = min(max(moved, -3.0), 3.0)
    ratio = min(error / facts[ERROR], 8 * series.ratios[step]) + 1e-9
    series.ratios[step] += (ratio - series.ratios[step]) / min(facts[N_TRIALS] + 3, _MEMORY)


@internal
def start_trial(series: Series) -> bool:
    """Whether to write a new trial now. A random wait keeps the trials out of step with any season."""
    facts = series.facts
    waits = len(series.trial) > 1 and (int(facts[COUNT]) ** 2 * 2654435761 >> 13) & 1 == 1
    if facts[TRIAL_AGE] > 0 or facts[COUNT] < 3 or waits:
        return False
    facts[TRIAL_AGE] = 1
    facts[N_TRIALS] += 1
    return True
