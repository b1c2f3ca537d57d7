"""Finding a series' periods in its own history."""

import math

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.forecasting.series import COUNT, LONG_SEASON, NEXT_SEARCH, SHORT_SEASON, Path, lagged, reach

_MULTIPLES = 6


@internal
def search_seasons(path: Path, work: Floats) -> None:
    """Set the shortest clear period, and the multiple of it that repeats best. `work` is (3, history)."""
    facts, n = path.facts, reach(path) - 1
    facts[NEXT_SEARCH] = facts[COUNT] + max(4, n // 4, min(facts[COUNT] // 4, 1024))
    values, changes, gains = work[0, :n], work[1, :n], work[2, : n // 2 + 1]
    for t in range(n):
        values[t] = lagged(path, t + 1)
        changes[t] = values[t] - lagged(path, t + 2)
    for lag in range(len(gains)):
        gains[lag] = 0.0
    # Noise hides a slow cycle in the changes, and a wandering level hides a small one in the values.
    _raise_gains(values, gains)
    _raise_gains(changes, gains)

    best = 0.0
    for period in range(2, len(gains)):
        best = max(best, _clarity(gains, period, n))
    if best <= 0:
        facts[SHORT_SEASON] = facts[LONG_SEASON] = 0
        return
    short = 2
    while _clarity(gains, short, n) < 0.6 * best:
        short += 1
    for period in range(short + 1, min(short + short // 2 + 1, len(gains))):
        if _clarity(gains, period, n) > _clarity(gains, short, n):
            short = period
    long = 2 * short
    for period in range(3 * short, len(gains), short):
        is_echo = long > 2 * short and period % long == 0
        if 1 - gains[period] < 0.8 * (1 - gains[long]) and not is_echo:
            long = period
    facts[SHORT_SEASON], facts[LONG_SEASON] = short, long


@internal
def _raise_gains(values: Floats, gains: Floats) -> None:
    """A lag's gain is how much less the values vary over that lag than, on average, over shorter ones."""
    total = 0.0
    for lag in range(1, len(gains)):
        earlier, n = values[lag:], len(values) - lag
        mean = square = 0.0
        for t in range(n):
            mean += values[t] - earlier[t]
            square += (values[t] - earlier[t]) ** 2
        variance = max(square / n - (mean / n) ** 2, 0.0) + 1e-12 * square / n + 1e-300
        total += variance
        gains[lag] = max(gains[lag], 1 - variance * lag / total)


@internal
def _mean_gain(gains: Floats, period: int) -> float:
    count, total = min((len(gains) - 1) // period, _MULTIPLES), 0.0
    for multiple in range(1, count + 1):
        total += gains[multiple * period]
    return total / max(count, 1)


@internal
def _clarity(gains: Floats, period: int, n: int) -> float:
    """The gain of a period and its multiples, less what chance would give."""
    return (
        min(_mean_gain(gains, period), 1.25 * gains[period])
        - 0.05
        - 0.65 * math.log(n) / math.sqrt(n - period)
    )
