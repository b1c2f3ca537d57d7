"""The array types that the library passes around, and a step that its solvers share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def plus_identity(matrix: Floats, times: float = 1.0) -> Floats:
    """Add to the diagonal, in place."""
    matrix.flat[:: len(matrix) + 1] += times
    return matrix
