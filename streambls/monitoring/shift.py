"""Drift in the distribution of columns, which needs no labels."""

import numpy as np

from streambls.arrays import Bools, Floats, Ints
from streambls.compiled import kernel
from streambls.monitoring.slots import NO_SLOT, with_rows
from streambls.storage import stored

WINDOW = 512
# A distance of 0.1 is a normal variable moved by 0.4 σ, or a share gone from 50 to 65 % or from 0 to 2.5 %.
MIN_DISTANCE = 0.1

_SAMPLE = 128
_EDGES = 16
_BINS = _EDGES + 2  # missing, one for each edge, and the rest
_MIN_PAST_WINDOWS = 2
_MIN_DISTANCES = 2
_USUAL_DISTANCES = 2.5
_MEMORY = 64


@stored("monitoring.shift")
class ShiftDetector:
    """Compares each window of each column with all that the column has held since its last drift.

    A column's first values fix its bins: quantiles for numbers, the commonest strings for text. It has
    drifted when two windows running lie further from its past than `MIN_DISTANCE`, and much further than
    its windows usually do. The second condition keeps slow, wandering signals quiet.
    """

    def __init__(self) -> None:
        self.distances = np.empty(0)
        self.drifts = np.empty(0)
        self._sample = np.empty((0, _SAMPLE))
        self._sampled = np.empty(0, np.int64)
        self._edges = np.empty((0, _EDGES))
        self._window = np.empty((0, _BINS))
        self._past = np.empty((0, _BINS))
        self._usual_square = np.empty(0)
        self._n_distances = np.empty(0)
        self._was_far = np.empty(0, np.bool_)

    def add(self, values: Floats, slots: Ints, is_text: Bools) -> None:
        """Count rows of the open window. `is_text` is indexed by slot."""
        if len(is_text) > len(self.distances):
            for name, array in vars(self).items():
                setattr(self, name, with_rows(array, len(is_text), np.nan if name == "_edges" else 0))
        _count(values, slots, is_text, self._sample, self._sampled, self._edges, self._window)

    def close_window(self, is_text: Bools) -> Ints:
        """The slots that have drifted, furthest first. Each then takes its new state as normal."""
        has_bins = ~np.isnan(self._edges[:, 0])
        self._window[:, 0] = has_bins * WINDOW - self._window.sum(axis=1)
        _measure(self._window, self._past, is_text, self.distances)

        measured = self._past.sum(axis=1) >= _MIN_PAST_WINDOWS * WINDOW
        limits = self._limits()
        far = measured & (self.distances > limits)
        drifted = np.flatnonzero(far & self._was_far)
        self._was_far = far
        self._learn_usual(np.minimum(self.distances, limits), measured)
        self._past += self._window * ~far[:, None]
        self._window[:] = 0

        for slot in np.flatnonzero(~has_bins & (self._sampled == _SAMPLE)):
            self._edges[slot] = (_commonest if is_text[slot] else _quantiles)(self._sample[slot])
        if len(drifted):
            self._restart(drifted)
        return drifted[np.argsort(-self.distances[drifted], kind="stable")]

    def _limits(self) -> Floats:
        # An estimate from few windows may be far too low.
        margin = 1 + 2 / np.maximum(self._n_distances, 1)
        limits = np.maximum(_USUAL_DISTANCES * margin * np.sqrt(self._usual_square), MIN_DISTANCE)
        return np.where(self._n_distances >= _MIN_DISTANCES, limits, np.inf)

    def _learn_usual(self, distances: Floats, measured: Bools) -> None:
        self._n_distances += measured
        rates = measured / np.minimum(np.maximum(self._n_distances, 1), _MEMORY)
        self._usual_square += rates * (distances**2 - self._usual_square)

    def _restart(self, slots: Ints) -> None:
        self.drifts[slots] += 1
        self._edges[slots] = np.nan
        self._sampled[slots] = 0
        self._past[slots] = 0
        self._was_far[slots] = False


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


@kernel
def _measure(window: Floats, past: Floats, is_text: Bools, distances: Floats) -> None:
    """The largest gap between shares: those of each category, or those below each edge.

    Shares are compared as arcsin √p, whose noise is the same for rare and common values.
    """
    for slot in range(len(window)):
        n_past = 0.0
        for place in range(_BINS):
            n_past += past[slot, place]
        if n_past < _MIN_PAST_WINDOWS * WINDOW:
            continue
        now = before = gap = 0.0
        for place in range(_BINS):
            if is_text[slot]:
                now = before = 0.0
            now += window[slot, place]
            before += past[slot, place]
            gap = max(gap, abs(np.arcsin(np.sqrt(now / WINDOW)) - np.arcsin(np.sqrt(before / n_past))))
        distances[slot] = gap * 2 / np.pi
