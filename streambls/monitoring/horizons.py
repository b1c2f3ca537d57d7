"""The quality of forecasts at each step ahead.

Forecasts wait for their readings in a ring, each linked to the one before it in its series. Where the series
are too many for the ring, it takes a random sample of their forecasts.
"""

from dataclasses import dataclass

import numpy as np

from streambls.arrays import Bools, Floats, Ints
from streambls.compiled import kernel
from streambls.forecasting.clock import POSITION
from streambls.forecasting.engine import OWN_POSITION
from streambls.forecasting.forecasts import Forecasts
from streambls.forecasting.series import draw
from streambls.keys.directory import Places
from streambls.monitoring.value_quality import ValueTotals
from streambls.storage import stored

# Of a forecast's step: the mean, the ends of the interval and the seasonal naive forecast.
_PARTS = 4
_ORIGIN, _EARLIER, _STEPS = range(3)
_DRAWS, _N_KEPT, _N_SERIES = range(3)
_SERIES_IN_FULL = 128
_MOST_FLOATS = 1 << 21


@stored(
    "monitoring.horizons",
    shapes={"counters": (3,), "ring": (None, None)},
    holds=lambda each: len(each.ring) > 0 and each.ring.shape[1] == _STEPS + _PARTS * len(each.totals),
)
@dataclass(frozen=True)
class Horizons:
    totals: tuple[ValueTotals, ...]  # for each step, with the seasonal naive forecast as "previous"
    ring: Floats
    counters: Floats

    @classmethod
    def new(cls, horizon: int, has_keys: bool, n_kept: float = 0) -> Horizons:
        """`n_kept` goes on from an earlier ring, so that no link into that one is followed."""
        length = min(2 * horizon * (_SERIES_IN_FULL if has_keys else 1), _MOST_FLOATS // (_PARTS * horizon))
        ring = np.full((length, _STEPS + _PARTS * horizon), np.nan)
        return cls(tuple(ValueTotals.zero() for _ in range(horizon)), ring, np.array([0, n_kept, 0], float))

    @property
    def n_kept(self) -> float:
        return float(self.counters[_N_KEPT])

    def add(self, values: Floats, forecasts: Forecasts, bank: Floats, places: Places) -> None:
        """Score each reading against the earlier forecasts for its time, and keep the one that followed it.

        A series' row of the bank starts with the link to its newest forecast.
        """
        parts = np.stack((forecasts.mean, forecasts.low, forecasts.high, forecasts.naive), axis=2)
        due = np.full((len(self.totals), _PARTS, len(values)), np.nan)
        _match(self.ring, self.counters, bank, *places, forecasts.packed, parts.reshape(len(values), -1), due)
        scored = ~np.isnan(due[:, 0]) & ~np.isnan(values)
        for step in np.flatnonzero(scored.any(axis=1)).tolist():
            self.totals[step].add(values[scored[step]], *np.compress(scored[step], due[step], axis=1))


@kernel
def _match(
    ring: Floats,
    counters: Floats,
    bank: Floats,
    places: Ints,
    is_new: Bools,
    notes: Floats,
    made: Floats,
    due: Floats,
) -> None:
    horizon = len(due)
    for row in range(len(places)):
        if places[row] < 0:
            continue
        series = bank[places[row]]
        link = series[0] = np.nan if is_new[row] else series[0]
        # Repeated readings make repeated forecasts, so the walk needs a limit of its own.
        for _ in range(2 * horizon):
            if not max(counters[_N_KEPT] - len(ring), 0) <= link < counters[_N_KEPT]:
                break
            kept = ring[int(link) % len(ring)]
            step, link = notes[row, OWN_POSITION] - kept[_ORIGIN] - 1, kept[_EARLIER]
            if not step < horizon:
                break
            for part in range(_PARTS if step >= 0 else 0):
                due[int(step), part, row] = kept[_STEPS + _PARTS * int(step) + part]

        counters[_N_SERIES] = max(counters[_N_SERIES], places[row] + 1)
        share = len(ring) / (2 * horizon * counters[_N_SERIES])
        if made[row, _PARTS - 1] == made[row, _PARTS - 1] and draw(counters) < share:
            kept = ring[int(counters[_N_KEPT]) % len(ring)]
            kept[_ORIGIN], kept[_EARLIER] = notes[row, POSITION], series[0]
            for j in range(_PARTS * horizon):
                kept[_STEPS + j] = made[row, j]
            series[0] = counters[_N_KEPT]
            counters[_N_KEPT] += 1
