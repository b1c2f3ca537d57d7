"""Series of the caller's own library, in and out. pandas and polars skip narwhals, which is slow to wrap."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies as native
from numpy.typing import NDArray
from river.utils.dataframe import to_native_series

from streambls.estimators.labels import Labels
from streambls.inputs import pandas_blocks
from streambls.inputs.frames import is_matrix, library_of, unmasked


def to_sequence(values: Any, subject: str) -> Labels:
    """A list, an array or any narwhals series, as a flat sequence."""
    if isinstance(values, list | tuple):
        return values
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise ValueError(f"{subject} must have one dimension, not the shape {values.shape}")
        return unmasked(values)
    if native.is_pandas_series(values) and isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return values.to_numpy()  # type: ignore[no-any-return]
    series = values
    if not native.is_polars_series(values):
        series = nw.from_native(values, series_only=True, pass_through=True)
        if not isinstance(series, nw.Series):
            raise ValueError(f"{subject} must be a series, an array or a list, not {type(values).__name__}")
    return series.to_numpy() if series.dtype.is_float() else series.to_list()  # type: ignore[no-any-return]


def series_like(X: Any, values: NDArray[Any]) -> Any:
    """A series of X's kind, with its index if it has one, or the array itself for an array."""
    if (library := library_of(X.__class__)) == "pandas":
        if values.dtype != object and pandas_blocks.are_known():
            return pandas_blocks.numeric_series(X, values)
        return native.get_pandas().Series(values, X.index, copy=False)
    if is_matrix(X):
        return values
    listed = values.tolist() if values.dtype == object else values
    if library == "polars":
        polars = native.get_polars()
        is_mixed = values.dtype == object and len(set(map(type, listed)) - {type(None)}) > 1
        return polars.Series(values=listed, dtype=polars.Object if is_mixed else None)
    return to_native_series(listed, name=None, like=nw.from_native(X))
