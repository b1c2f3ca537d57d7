"""Which features have values, and on which rows."""

import numpy as np

from streambls.arrays import Bools, Floats, Ints
from streambls.compiled import kernel
from streambls.monitoring.slots import NO_SLOT, with_rows
from streambls.storage import stored

_MEMORY_ROWS = 4096
_MIN_EXPECTED = 30
_MAX_SHARE_OF_EXPECTED = 0.01


@stored("monitoring.presence")
class Presence:
    """Counts each feature's values on unlabelled and on labelled events: the two columns of each array."""

    def __init__(self) -> None:
        self._window_rows = np.zeros(2)
        self._window_values = np.empty((0, 2))
        self._previous_rows = 0.0
        self._previous_values = np.empty(0)
        self._past_rows = np.empty((0, 2))
        self._past_values = np.empty((0, 2))

    def add(self, values: Floats, slots: Ints, n_slots: int, labelled: Bools) -> None:
        if n_slots > len(self._window_values):
            self._window_values = with_rows(self._window_values, n_slots)
            self._previous_values = with_rows(self._previous_values, n_slots)
            self._past_rows = with_rows(self._past_rows, n_slots)
            self._past_values = with_rows(self._past_values, n_slots)
        _count(values, slots, labelled, self._window_rows, self._window_values)

    def close_window(self) -> None:
        # Each kind of row ages only its own counts, so that a backfill is not forgotten once it ends.
        kept = np.exp(-self._window_rows / _MEMORY_ROWS)
        self._past_rows = kept * self._past_rows + self._window_rows
        self._past_values = kept * self._past_values + self._window_values
        self._previous_rows = float(self._window_rows.sum())
        self._previous_values = self._window_values.sum(axis=1)
        self._window_rows[:] = 0
        self._window_values[:] = 0

    def missing_rates(self) -> Floats:
        """Over the open window and the one before it."""
        n_rows = self._previous_rows + self._window_rows[0] + self._window_rows[1]
        n_values = self._previous_values + self._window_values[:, 0] + self._window_values[:, 1]
        rates: Floats = 1 - n_values / n_rows
        return rates

    def only_labelled(self) -> Ints:
        """The slots that unlabelled events would often have carried, were they like labelled ones."""
        unlabelled_rows, labelled_rows = self._past_rows.T
        unlabelled_values, labelled_values = self._past_values.T
        expected = unlabelled_rows * labelled_values / np.maximum(labelled_rows, 1)
        is_clear = np.minimum(expected, labelled_values) >= _MIN_EXPECTED
        return np.flatnonzero(is_clear & (unlabelled_values <= _MAX_SHARE_OF_EXPECTED * expected))


@kernel
def _count(values: Floats, slots: Ints, labelled: Bools, n_rows: Floats, n_values: Floats) -> None:
    for row in range(len(values)):
        side = 1 if labelled[row] else 0
        n_rows[side] += 1
        for column in range(len(slots)):
            if slots[column] != NO_SLOT and not np.isnan(values[row, column]):
                n_values[slots[column], side] += 1
