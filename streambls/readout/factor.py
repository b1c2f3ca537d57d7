"""A Gram matrix and its Cholesky factor, in the memory of one square."""

import threading
import warnings

import numpy as np
from scipy.linalg import LinAlgWarning, blas, lapack

from streambls.arrays import Floats, Ints
from streambls.storage import stored

_TILE = 256
# Predictions factor in place, and may come from several threads.
_FACTORING = threading.Lock()


@stored("gram-matrix", shapes={"_square": ("n", "n"), "_diagonal": ("n",)})
class GramMatrix:
    """G = AᵀA, and when asked R, with RᵀR = G + ridge·I.

    G is below the diagonal of the square, and R is on and above it. A few new rows are rotated into R, which
    is stable at any ridge. After many, it is cheaper to factor G again.
    """

    def __init__(self, width: int, ridge: float) -> None:
        self.ridge = ridge
        self._square = np.zeros((width, width), order="F")
        self._diagonal = np.zeros(width)
        # The rows that G has and R lacks, or None if R must be computed afresh.
        self._unfactored: list[Floats] | None = None

    def __len__(self) -> int:
        return len(self._diagonal)

    def add_rows(self, rows: Floats) -> None:
        factor_diagonal = self._square.diagonal().copy()
        # A new square is left for BLAS to touch first, so that all cores share in getting its memory.
        if not np.array_equal(factor_diagonal, self._diagonal):
            np.fill_diagonal(self._square, self._diagonal)
        blas.dsyrk(1.0, rows.T, beta=1.0, c=self._square, lower=True, overwrite_c=True)
        self._diagonal = self._square.diagonal().copy()
        np.fill_diagonal(self._square, factor_diagonal)
        if self._unfactored is not None:
            self._unfactored.append(rows)
            if sum(map(len, self._unfactored)) > max(len(self) // 8, _TILE):
                self._unfactored = None

    def add(self, other: GramMatrix) -> None:
        self._square += other._square
        self._diagonal += other._diagonal
        self._unfactored = None

    def widen(self, cross: Floats, gram: Floats) -> None:
        """Append columns F, given cross = AᵀF and gram = FᵀF."""
        old, width = len(self), len(self) + len(gram)
        square = np.zeros((width, width), order="F")
        square[:old, :old], square[old:, :old], square[old:, old:] = self._square, cross.T, gram
        self._square, self._diagonal, self._unfactored = (
            square,
            np.append(self._diagonal, gram.diagonal()),
            None,
        )

    def remove(self, columns: Ints) -> None:
        kept = np.delete(np.arange(len(self)), columns)
        square = np.ascontiguousarray(self._square.T[np.ix_(kept, kept)]).T
        self._square, self._diagonal, self._unfactored = square, self._diagonal[kept], None

    def solve(self, right: Floats) -> Floats:
        """(G + ridge·I)⁻¹ right."""
        return np.asarray(lapack.dpotrs(self._factor(), right)[0])

    def whiten(self, rows: Floats) -> Floats:
        """V = R⁻ᵀ rowsᵀ, so that VᵀV = rows (G + ridge·I)⁻¹ rowsᵀ."""
        return np.asarray(lapack.dtrtrs(self._factor(), rows.T, trans=1)[0])

    def inverse(self) -> Floats:
        inverse: Floats = lapack.dpotri(self._factor())[0]
        _mirror_lower(inverse.T)
        return inverse

    def _factor(self) -> Floats:
        with _FACTORING:
            if self._unfactored is None:
                self._factor_afresh()
            elif self._unfactored:
                rows = np.vstack(self._unfactored)
                block = min(len(self), max(len(rows), 4), 32)
                lapack.dtpqrt(0, block, self._square, rows, overwrite_a=True)
            self._unfactored = []
        return self._square

    def _factor_afresh(self) -> None:
        ridge = self.ridge
        while True:
            _mirror_lower(self._square)
            np.fill_diagonal(self._square, self._diagonal + ridge)
            if lapack.dpotrf(self._square, clean=False, overwrite_a=True)[1] == 0:
                break
            ridge = 10 * max(ridge, float(np.spacing(self._diagonal.max())))
        if ridge != self.ridge:
            message = f"a ridge of {self.ridge:g} is lost in the rounding of these sums, so {ridge:g} is used"
            warnings.warn(message, LinAlgWarning, stacklevel=1)


def _mirror_lower(square: Floats) -> None:
    """Copy the lower triangle over the upper, a strip at a time so as to need no second square."""
    for start in range(0, len(square), _TILE):
        strip = slice(start, start + _TILE)
        square[:start, strip] = square[strip, :start].T
        corner = square[strip, strip]
        corner[:] = np.tril(corner) + np.tril(corner, -1).T
