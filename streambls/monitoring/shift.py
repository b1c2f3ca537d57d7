"""Drift in the distribution of columns, which needs no labels."""

import numpy as np

from streambls.arrays import Bools, Floats, Ints
from streambls.compiled import kernel
from streambls.monitoring.comparison import Comparison
from streambls.monitoring.slots import NO_SLOT, with_rows
from streambls.storage import stored

WINDOW = 512
# Over a long window, a season or a wandering signal averages out, and a lasting move stands clear.
LONG_WINDOW = 16 * WINDOW

_SAMPLE = 128
_EDGES = 16
_BINS = _EDGES + 2  # missing, one for each edge, and the rest


@stored("monitoring.shift")
class ShiftDetector:
    """Compares each window of each column with all that the column has held since its last drift.

    A column's first values fix its bins: quantiles for numbers, the commonest strings for text.
    """

    def __init__(self) -> None:
        self.drifts = np.empty(0)
        self._sample = np.empty((0, _SAMPLE))
        self._sampled = np.empty(0, np.int64)
        self._edges = np.empty((0, _EDGES))
        self._window = np.empty((0, _BINS))
        self._short = Comparison(WINDOW, _BINS)
        self._long = Comparison(LONG_WINDOW, _BINS)

    @property
    def distances(self) -> Floats:
        return np.maximum(self._short.distances, self._long.distances)

    def add(self, values: Floats, slots: Ints, is_text: Bools) -> None:
        """Count rows of the open window. `is_text` is indexed by slot."""
        if len(is_text) > len(self.drifts):
            self._widen(len(is_text))
        _count(values, slots, is_text, self._sample, self._sampled, self._edges, self._window)

    def close_window(self, is_text: Bools) -> list[tuple[int, float]]:
        """The slots that have drifted, with their distances. Each then takes its new state as normal."""
        has_bins = ~np.isnan(self._edges[:, 0])
        self._window[:, 0] = has_bins * WINDOW - self._window.sum(axis=1)
        has_drifted = self._short.add(self._window, is_text) | self._long.add(self._window, is_text)
        self._window[:] = 0
        if not has_bins.all():
            for slot in np.flatnonzero(~has_bins & (self._sampled == _SAMPLE)):
                self._edges[slot] = (_commonest if is_text[slot] else _quantiles)(self._sample[slot])
        return [self._restart(slot) for slot in has_drifted.nonzero()[0].tolist()]

    def _restart(self, slot: int) -> tuple[int, float]:
        self.drifts[slot] += 1
        self._edges[slot] = np.nan
        self._sampled[slot] = 0
        self._short.forget(slot)
        self._long.forget(slot)
        return slot, float(self.distances[slot])

    def _widen(self, n_slots: int) -> None:
        self.drifts = with_rows(self.drifts, n_slots)
        self._sample = with_rows(self._sample, n_slots)
        self._sampled = with_rows(self._sampled, n_slots)
        self._edges = with_rows(self._edges, n_slots, np.nan)
        self._window = with_rows(self._window, n_slots)
        self._short.widen(n_slots)
        self._long.widen(n_slots)


def _quantiles(sample: Floats) -> Floats:
    ordered = np.sort(sample)
    edges = ordered[np.linspace(0, _SAMPLE - 1, _EDGES).astype(np.int64)]
    # Values below all of the sample get a bin of their own, or a constant could fall unnoticed.
    edges[0] = np.nextafter(ordered[0], -np.inf)
    return edges


def _commonest(sample: Floats) -> Floats:
    codes, counts = np.unique(sample, return_counts=True)
    return with_rows(codes[np.argsort(-counts, kind="stable")[:_EDGES]], _EDGES, np.inf)


@kernel
def _count(
    values: Floats, slots: Ints, is_text: Bools, sample: Floats, sampled: Ints, edges: Floats, window: Floats
) -> None:
    for row in range(len(values)):
        for column in range(len(slots)):
            slot, value = slots[column], values[row, column]
            if slot == NO_SLOT or np.isnan(value):
                continue
            if np.isnan(edges[slot, 0]):
                if sampled[slot] < _SAMPLE:
                    sample[slot, sampled[slot]] = value
                    sampled[slot] += 1
                continue
            place = 0
            if is_text[slot]:
                for edge in range(_EDGES):
                    place += (edge + 1) * (edges[slot, edge] == value)
            else:
                for edge in range(_EDGES):
                    place += edges[slot, edge] < value
            window[slot, 1 + place] += 1
