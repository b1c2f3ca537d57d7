"""A fixed place for each monitored feature, whatever columns a batch happens to have."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streambls.arrays import Floats, Ints
from streambls.inputs.table import Column
from streambls.storage import stored

MAX_FEATURES = 1024
NO_SLOT = -1


@stored("monitoring.slots")
class Slots:
    """Numbers the first `MAX_FEATURES` columns in the order in which they first have a value."""

    def __init__(self) -> None:
        self.__setstate__([])

    def __getstate__(self) -> list[tuple[str, bool]]:
        return [(column.name, column.is_text) for column in self._slots]

    def __setstate__(self, columns: Sequence[tuple[str, bool]]) -> None:
        self._slots = {Column(*column): slot for slot, column in enumerate(columns)}
        self.names = tuple(column.name for column in self._slots)
        self.is_text = np.array([column.is_text for column in self._slots], np.bool_)
        self._located: tuple[tuple[Column, ...], Ints] = ((), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.names)

    def locate(self, columns: tuple[Column, ...], values: Floats) -> Ints:
        """The slot of each column, or `NO_SLOT`."""
        if columns == self._located[0]:
            return self._located[1]
        if unknown := self._unknown(columns):
            self._admit(columns, values, unknown)
        slots = np.array([self._slots.get(column, NO_SLOT) for column in columns], np.int64)
        if not unknown:
            self._located = (columns, slots)
        return slots

    def _unknown(self, columns: tuple[Column, ...]) -> list[int]:
        if len(self) == MAX_FEATURES:
            return []
        # That the hour and the weekday of a time move on is no news.
        return [
            index for index, column in enumerate(columns) if not (column in self._slots or column.is_derived)
        ]

    def _admit(self, columns: tuple[Column, ...], values: Floats, unknown: list[int]) -> None:
        present = ~np.isnan(values[:, unknown])
        first_rows = present.argmax(axis=0)
        arrivals = sorted((first_rows[i], columns[unknown[i]]) for i in np.flatnonzero(present.any(axis=0)))
        if arrivals:
            added = [(column.name, column.is_text) for _, column in arrivals]
            self.__setstate__([*self.__getstate__(), *added][:MAX_FEATURES])


def with_rows[Array: NDArray[Any]](array: Array, n_rows: int, fill: float = 0) -> Array:
    """The array itself, or a copy with rows added for new slots."""
    if len(array) >= n_rows:
        return array
    added = np.full((n_rows - len(array), *array.shape[1:]), fill, array.dtype)
    return np.concatenate([array, added])  # type: ignore[return-value]
