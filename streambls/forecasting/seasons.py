"""Finding a series' periods in its own history."""

import math

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.forecasting.series import COUNT, LONG_SEASON, NEXT_SEARCH, SHORT_SEASON, Path, lagged, reach

_MULTIPLES = 6
_FEW_CYCLES = 8
# Of the many periods tried on pure noise, the best reaches about 5, and seldom 7.
_SIGNIFICANT = 7.5


@internal
def search_seasons(path: Path, work: Floats) -> None:
    """Set the shortest clear period, and the multiple of it that repeats best. `work` is (3, history)."""
    facts, n = path.facts, reach(path) - 1
    facts[NEXT_SEARCH] = facts[COUNT] + max(4, n // 4, min(facts[COUNT] // 4, 1024))
    values, variances, gains = work[0, :n], work[1, : n // 2 + 1], work[2, : n // 2 + 1]
    # Noise hides a slow cycle in the changes, and a wandering level hides a small one in the values.
    for of_changes in range(2):
        for t in range(n):
            values[t] = lagged(path, t + 1) - of_changes * lagged(path, t + 2)
        _cut_spikes(values)
        total = 0.0
        for lag in range(1, len(gains)):
            variances[lag] = _variance_over(values, lag)
            total += variances[lag]
            # A gain is how much less the values vary over a lag than, on average, over shorter ones.
            gain = 1 - variances[lag] * lag / total
            # Over few cycles there is some gain by chance, most of all where a level wanders.
            gain -= (0.7 if of_changes else 2.0) * lag / n * math.sqrt(1 - gain)
            gains[lag] = max(gain, gains[lag] if of_changes else 0.0)

    short = _clearest(gains, n)
    if short == 0 or short * _FEW_CYCLES > n:
        faint = _faintly_seen(variances, n)
        short = faint if faint > 0 and (short == 0 or 4 * faint <= short) else short
    long = 2 * short
    for period in range(3 * short, len(gains) * (short > 0), max(short, 1)):
        is_echo = long > 2 * short and period % long == 0
        if 1 - gains[period] < 0.87 * (1 - gains[long]) and not is_echo:
            long = period
    facts[SHORT_SEASON], facts[LONG_SEASON] = short, long


@internal
def _cut_spikes(values: Floats) -> None:
    """Otherwise the distance between the two largest would pass for a period."""
    mean = size = 0.0
    for t in range(len(values)):
        mean += values[t] / len(values)
    for t in range(len(values)):
        size += abs(values[t] - mean) / len(values)
    for t in range(len(values)):
        values[t] = min(max(values[t] - mean, -4 * size), 4 * size)


@internal
def _variance_over(values: Floats, lag: int) -> float:
    earlier, n = values[lag:], len(values) - lag
    mean = square = 0.0
    for t in range(n):
        mean += values[t] - earlier[t]
        square += (values[t] - earlier[t]) ** 2
    return max(square / n - (mean / n) ** 2, 0.0) + 1e-12 * square / n + 1e-300


@internal
def _clearest(gains: Floats, n: int) -> int:
    """The shortest period that is nearly as clear as any, or 0."""
    best, short, clarity = 0.0, 0, 0.0
    for period in range(2, len(gains)):
        best = max(best, _clarity(gains, period, n))
    for period in range(2, len(gains)):
        if best <= 0 or (short > 0 and period > short + short // 2):
            break
        found = _clarity(gains, period, n)
        if found > max(clarity, 0.6 * best):
            short, clarity = period, found
    return short


@internal
def _faintly_seen(variances: Floats, n: int) -> int:
    """A period too weak to show in one cycle, at all of whose multiples the changes are a little alike."""
    usual, best, faint = 0.0, _SIGNIFICANT, 0
    for lag in range(1, len(variances)):
        usual += variances[lag] / (len(variances) - 1)
    for period in range(3, n // _FEW_CYCLES):
        at = between = count = 0.0
        for lag in range(period, min(len(variances), 64 * period), period):
            at += 1 - variances[lag] / usual
            between += 1 - variances[lag - period // 2] / usual
            count += 1
        evidence = min(at, 2 * (at - between)) * math.sqrt(n / count)
        if evidence > best:
            best, faint = evidence, period
    return faint


@internal
def _clarity(gains: Floats, period: int, n: int) -> float:
    """The gain of a period and its multiples, less what chance would give."""
    count, total = min((len(gains) - 1) // period, _MULTIPLES), 0.0
    for multiple in range(1, count + 1):
        total += gains[multiple * period]
    return min(total / count, 1.25 * gains[period]) - 0.05 - 0.65 * math.log(n) / math.sqrt(n - period)
