"""The steps of linear algebra that the solvers and the nodes share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.linalg.blas import dgemm, sgemm

from streambls.arrays import Floats


def product[Real: (np.float64, np.float32)](left: NDArray[Real], right: NDArray[Real]) -> NDArray[Real]:
    """left @ right. Neither is copied if it is contiguous, by rows or by columns.

    numpy and scipy each bring a BLAS, whose threads spin for a while after a call. Work that alternates
    between the two has them fight for the cores, so large products use scipy's, as the Gram matrix must.
    """
    # BLAS stores by columns, so it is asked for rightᵀ·leftᵀ.
    a, flip_a = (right, True) if right.flags.f_contiguous else (right.T, False)
    b, flip_b = (left, True) if left.flags.f_contiguous else (left.T, False)
    result = np.empty((len(left), right.shape[1]), right.dtype)
    if not (left.size and right.size):
        return np.zeros_like(result)
    gemm = sgemm if right.dtype == np.float32 else dgemm
    gemm(1.0, a, b, c=result.T, trans_a=flip_a, trans_b=flip_b, overwrite_c=True)
    return result


def plus_identity(matrix: Floats, times: float | Floats = 1.0) -> Floats:
    """Add to the diagonal, in place."""
    matrix.flat[:: len(matrix) + 1] += times
    return matrix


def inverse(matrix: Floats) -> Floats:
    """Of a positive definite matrix, by its Cholesky factor, so that the result is positive definite too."""
    factor, failed_at = lapack.dpotrf(matrix, lower=True)
    if failed_at:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return root.T @ root  # type: ignore[no-any-return]


def extended[Array: NDArray[Any]](array: Array, axis: int, size: int, fill: float = 0) -> Array:
    if array.shape[axis] == size:
        return array.copy()
    extra = (*array.shape[:axis], size - array.shape[axis], *array.shape[axis + 1 :])
    return np.concatenate([array, np.full(extra, fill, array.dtype)], axis)  # type: ignore[return-value]
