"""The most recent rows, which new nodes are fitted on."""

import numpy as np

from streambls.arrays import Floats
from streambls.storage import stored


@stored("row-window")
class Window:
    """The last `size` rows appended. Rows may grow wider, and the earlier ones then end in zeros."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._ring = np.zeros((0, 0))
        self._count = 0

    def __len__(self) -> int:
        return min(self._count, self._size)

    @property
    def rows(self) -> Floats:
        """All rows, in an order that depends only on how many were appended."""
        return self._ring[: len(self)]

    def append(self, rows: Floats) -> None:
        n_rows, width = rows.shape
        start = self._count % self._size
        if start + n_rows > self._size:
            for part in np.split(rows, range(self._size - start, n_rows, self._size)):
                self.append(part)
            return
        if start + n_rows > len(self._ring) or width > self._ring.shape[1]:
            self._enlarge(start + n_rows, width)
        self._ring[start : start + n_rows, :width] = rows
        self._count += n_rows

    def last(self, n_rows: int) -> Floats:
        return self._ring[np.arange(self._count - min(n_rows, len(self)), self._count) % self._size]

    def _enlarge(self, n_rows: int, width: int) -> None:
        old = self._ring
        length = max(len(old), min(1 << (n_rows - 1).bit_length(), self._size))
        self._ring = np.zeros((length, max(width, old.shape[1])))
        self._ring[: len(old), : old.shape[1]] = old
