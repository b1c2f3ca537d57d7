"""Dataframes, arrays and sparse matrices to a table."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, compress, filterfalse
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from river.utils.dataframe import to_numpy

from streambls.inputs import pandas_blocks
from streambls.inputs.batches import BatchReader
from streambls.inputs.flatten import Block, are_exact, as_names, to_numbers
from streambls.inputs.reader import FieldError, Reader
from streambls.inputs.rows import check_width
from streambls.inputs.schema import Schema
from streambls.inputs.table import DERIVED, Column, Table
from streambls.inputs.values import MAX_EXACT

# Up to these sizes, a frame is read fastest as Python objects.
_FEW_ROWS, _FEW_VALUES = 32, 1024
_USUAL_TABLES = (
    ("numpy", "ndarray"),
    ("pandas", "DataFrame"),
    ("polars", "DataFrame"),
    ("scipy.sparse", "sparray"),
    ("scipy.sparse", "spmatrix"),
)


class _Frame(NamedTuple):
    n_rows: int
    fields: dict[str, Any]
    numbers: Block | None = None
    categorical: Sequence[str] = ()


def to_table(X: Any, schema: Schema | None = None) -> Table:
    """X as a model with this schema would read it to predict, or else as a new model would to learn."""
    with reading(X, schema or Schema(), weights=schema is None) as table:
        return table


@contextmanager
def reading(X: Any, schema: Schema, weights: Any = 1.0) -> Iterator[Table]:
    """Read any narwhals dataframe, or a matrix, whose columns are named by their positions.

    If the block ends well, the schema takes in the rows that have a weight.
    """
    if isinstance(X, Table):
        yield X
        return
    n_rows, fields, numbers, categorical = _open(X, schema)
    if numbers and not fields and schema.steady_numbers.issuperset(numbers.names):
        yield Table(_as_columns(numbers.names), numbers.values)
        return
    counted = np.ones(n_rows, np.bool_)
    with suppress(ValueError, TypeError):  # Bad weights are for the model to refuse.
        counted[:] = np.asarray(weights) != 0
    batch = BatchReader(reader := Reader(schema), counted)
    for name in categorical if categorical and counted.any() else ():
        reader.take_as_categories(name, fields[name])
    table = batch.read_columns(fields, numbers)
    for row, error in batch.refused.items():
        if isinstance(error, FieldError):
            raise ValueError(f"feature {error.name!r} in row {row} {error.reason}")
        raise ValueError(f"row {row}: {error}")
    if derived := _derived_among((*(numbers.names if numbers else ()), *fields)):
        given = fields | dict(zip(numbers.names, numbers.values.T, strict=True)) if numbers else fields
        values = np.array([given[name] for name in derived], np.float64).T
        table = table.with_columns(_as_columns(tuple(derived)), values)
    yield table
    if reader.changes:
        schema.apply(reader.changes)


@lru_cache(maxsize=64)
def library_of(kind: type) -> str | None:
    """Which of the usual libraries has this type of table."""
    for library, name in _USUAL_TABLES:
        if issubclass(kind, getattr(sys.modules.get(library), name, ())):
            return library
    return None


def is_matrix(X: Any) -> bool:
    """An array, or one of scipy's sparse matrices."""
    return library_of(X.__class__) in ("numpy", "scipy.sparse")


def unmasked(array: NDArray[Any]) -> NDArray[Any]:
    """A masked cell is missing, whatever lies under the mask."""
    if type(array) is np.ndarray or not isinstance(array, np.ma.MaskedArray):
        return array
    return np.ma.filled(array.astype(float if array.dtype.kind == "f" else object), np.nan)


def one_row(x: Mapping[Any, Any]) -> _Frame:
    """A dict, for whatever takes a dataframe."""
    if not isinstance(x, Mapping):
        raise ValueError(f"x must be a dict of features, not {type(x).__name__}")
    return _from_columns(as_names(*x), ([value] for value in x.values()), 1)


def only_row(X: Any, schema: Schema) -> dict[str, Any] | None:
    """The dict that a frame or an array of one row stands for. A batch costs as much as several dicts."""
    if type(X) is np.ndarray:
        is_row = X.ndim == 2 and len(X) == 1 and X.dtype.kind in "biuf"
        few = (_positions(X.shape[1]), X) if is_row else None
    else:
        few = _few_rows(X, schema, 1)
    if few is None:
        return None
    names, rows = few
    return dict(zip(names, (rows.tolist() if isinstance(rows, np.ndarray) else rows)[0], strict=True))


def _open(X: Any, schema: Schema) -> _Frame:
    if isinstance(X, _Frame):
        return X
    if is_matrix(X):
        if not isinstance(X, np.ndarray):
            check_width(X.shape[-1])
            X = X.toarray()
        return _from_array(np.asarray(unmasked(X)))
    if opened := _open_directly(X, schema):
        return opened
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(f"X must be a dataframe or a 2-D numpy array, not {type(X).__name__}")
    return _from_frame(frame)


def _open_directly(X: Any, schema: Schema) -> _Frame | None:
    """narwhals takes as long to wrap a frame as the model takes for fifty rows, so the usual ones skip it."""
    if few := _few_rows(X, schema):
        names, rows = few
        if isinstance(rows, np.ndarray) and rows.dtype != object:
            return _from_numbers(names, rows)
        columns = rows.T.tolist() if isinstance(rows, np.ndarray) else [*zip(*rows, strict=True)]
        fields = dict(zip(names, columns, strict=True))
        numeric = (*filter(schema.steady_numbers.__contains__, names),)
        if not numeric or (numbers := to_numbers([*chain(*map(fields.__getitem__, numeric))])) is None:
            return _Frame(len(rows), fields)
        others = {name: fields[name] for name in filterfalse(schema.steady_numbers.__contains__, names)}
        return _Frame(len(rows), others, Block(numeric, numbers.reshape(len(numeric), -1).T))
    if (library := library_of(X.__class__)) == "pandas":
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in X.dtypes.tolist()):
            return _from_numbers(as_names(*X.columns.tolist()), X.to_numpy(np.float64))
    elif library == "polars" and len(X) and all(kind.is_float() or kind.is_integer() for kind in X.dtypes):
        return _from_numbers(tuple(X.columns), X.to_numpy())
    return None


def _few_rows(X: Any, schema: Schema, most: int = _FEW_ROWS) -> tuple[tuple[str, ...], Any] | None:
    """The names and the rows of a short frame, as lists or as an array of numbers or objects.

    Asking for the columns' types costs more than a row does. They matter only where a field is new.
    """
    if (library := library_of(X.__class__)) == "pandas" and 0 < len(X) <= most:
        names = as_names(*X.columns.tolist())
        if _has_new(names, schema) and any(dtype == "category" for dtype in X.dtypes.tolist()):
            return None
        if len(X) == 1 and pandas_blocks.are_known():
            return names, [pandas_blocks.first_row(X)]
        rows = X.to_numpy()
        # Among floats, a long integer has lost its last digits.
        is_sound = rows.dtype == object or (rows.dtype.kind in "biuf" and are_exact(rows))
        return (names, rows) if is_sound else None
    if library == "polars" and 0 < len(X) <= most and X.width * (len(X) - 1) <= _FEW_VALUES:
        names = tuple(X.columns)
        if _has_new(names, schema) and any(
            str(kind).startswith(("Categorical", "Enum")) for kind in X.dtypes
        ):
            return None
        return names, X.rows()
    return None


def _has_new(names: Iterable[str], schema: Schema) -> bool:
    if schema.steady_numbers.issuperset(names):
        return False
    return any(map(schema.selection.selects, filterfalse(schema.fields.__contains__, names)))


def _from_array(X: NDArray[Any]) -> _Frame:
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, rows and features, not the shape {X.shape}")
    names = _positions(X.shape[1])
    return (X.dtype.kind in "biuf" and _from_numbers(names, X)) or _from_columns(
        names, map(list, X.T), len(X)
    )


def _from_numbers(names: tuple[str, ...], given: Any) -> _Frame | None:
    values = np.ascontiguousarray(given, np.float64)
    return _Frame(len(values), {}, Block(names, values)) if are_exact(values) else None


def _from_columns(names: Iterable[str], columns: Iterable[Sequence[Any]], n_rows: int) -> _Frame:
    return _Frame(n_rows, dict(zip(names, columns, strict=True)))


def _from_frame(frame: nw.DataFrame[Any]) -> _Frame:
    as_names(*frame.columns)
    dtypes = frame.schema
    others = [name for name, dtype in dtypes.items() if not (dtype.is_numeric() or dtype == nw.Boolean)]
    numeric = frame.drop(others) if others else frame
    values = to_numpy(numeric) if numeric.columns else np.empty((len(frame), 0))
    is_exact: Any = ~(np.abs(values) >= MAX_EXACT).any(axis=0)
    others += compress(numeric.columns, ~is_exact)
    return _Frame(
        len(frame),
        {str(name): _values_of(frame.get_column(name)) for name in others},
        Block(as_names(*compress(numeric.columns, is_exact)), np.compress(is_exact, values, axis=1)),
        [str(name) for name in others if dtypes[name] in (nw.Categorical, nw.Enum)],
    )


def _values_of(series: nw.Series[Any]) -> Any:
    if series.dtype == nw.Datetime:
        return series.dt.replace_time_zone(None).to_numpy().astype("datetime64[us]")
    return series.to_list()


@lru_cache(maxsize=64)
def _as_columns(names: tuple[str, ...]) -> tuple[Column, ...]:
    return tuple(map(Column, names))


@lru_cache(maxsize=64)
def _positions(count: int) -> tuple[str, ...]:
    return as_names(*range(count))


@lru_cache(maxsize=64)
def _derived_among(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if name.startswith(DERIVED)]
