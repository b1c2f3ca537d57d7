"""Deciding whether a column's histogram has moved."""

import numpy as np

from streambls.arrays import Bools, Floats
from streambls.compiled import kernel
from streambls.monitoring.slots import with_rows
from streambls.storage import stored

# A distance of 0.1 is a normal variable moved by 0.4 σ, or a share gone from 50 to 65 % or from 0 to 2.5 %.
MIN_DISTANCE = 0.1

_USUAL_DISTANCES = 2.5
_MIN_PAST_WINDOWS = 2
_MIN_DISTANCES = 2
_MEMORY = 64

_OPEN, _PAST = range(2)
_DISTANCE, _USUAL_SQUARE, _N_DISTANCES, _FAR_WINDOWS = range(4)


@stored("monitoring.comparison")
class Comparison:
    """A column has drifted when two windows running lie far from its past.

    Far is beyond `MIN_DISTANCE`, and well beyond the distance that its windows usually have. The second
    condition keeps autocorrelated columns quiet, whose windows differ much more than random samples do.
    """

    def __init__(self, window: int, n_bins: int) -> None:
        self._window = window
        self._counts = np.empty((0, 2, n_bins))
        self._states = np.empty((0, 4))

    @property
    def distances(self) -> Floats:
        return self._states[:, _DISTANCE]

    def widen(self, n_slots: int) -> None:
        self._counts = with_rows(self._counts, n_slots)
        self._states = with_rows(self._states, n_slots)

    def add(self, counts: Floats, is_text: Bools) -> Bools:
        """Take further counts for each slot, and say which slots have drifted."""
        _add(counts, is_text, self._window, self._counts, self._states)
        has_drifted: Bools = self._states[:, _FAR_WINDOWS] >= 2
        return has_drifted

    def forget(self, slot: int) -> None:
        """Drop a column's past, but not how much it tends to wander."""
        self._counts[slot] = 0
        self._states[slot, _FAR_WINDOWS] = 0


@kernel
def _add(added: Floats, is_text: Bools, window: int, counts: Floats, states: Floats) -> None:
    for slot in range(len(added)):
        now, past = counts[slot, _OPEN], counts[slot, _PAST]
        n_now = n_past = 0.0
        for place in range(len(now)):
            now[place] += added[slot, place]
            n_now += now[place]
            n_past += past[place]
        if n_now < window:
            continue
        if n_past >= _MIN_PAST_WINDOWS * window:
            _judge(_distance(now, n_now, past, n_past, is_text[slot]), states[slot])
        for place in range(len(now)):
            if not states[slot, _FAR_WINDOWS]:
                past[place] += now[place]
            now[place] = 0


@kernel
def _distance(now: Floats, n_now: float, past: Floats, n_past: float, is_text: bool) -> float:
    """The largest gap between shares, from 0 to 1: those of each category, or those below each edge.

    Shares are compared as arcsin √p, whose noise is the same for rare and for common values.
    """
    in_now = in_past = gap = 0.0
    for place in range(len(now)):
        in_now = now[place] + (0.0 if is_text else in_now)
        in_past = past[place] + (0.0 if is_text else in_past)
        angle = np.arcsin(np.sqrt(min(in_now / n_now, 1.0))) - np.arcsin(np.sqrt(min(in_past / n_past, 1.0)))
        gap = max(gap, abs(angle))
    return gap * 2 / np.pi


@kernel
def _judge(distance: float, state: Floats) -> None:
    limit = np.inf
    if state[_N_DISTANCES] >= _MIN_DISTANCES:
        # An estimate from few windows may be far too low.
        margin = 1 + 2 / state[_N_DISTANCES]
        limit = max(_USUAL_DISTANCES * margin * np.sqrt(state[_USUAL_SQUARE]), MIN_DISTANCE)
    state[_DISTANCE] = distance
    state[_FAR_WINDOWS] = state[_FAR_WINDOWS] + 1 if distance > limit else 0
    state[_N_DISTANCES] += 1
    rate = 1 / min(state[_N_DISTANCES], _MEMORY)
    state[_USUAL_SQUARE] += rate * (min(distance, limit) ** 2 - state[_USUAL_SQUARE])
