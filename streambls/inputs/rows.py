"""Dicts and tables to what kernels read: a key for each column, and the values, both in the keys' order.

A key is a hash of the column's name, doubled, plus one for a text column. Sorting by it is what makes
the order of a dict or a dataframe irrelevant, to the last bit.
"""

import struct
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache
from math import hypot
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.inputs.table import MAX_MAGNITUDE, Column, Table, text_code
from streambls.inputs.values import cells, number

MAX_FEATURES = 10_000


class Rows(NamedTuple):
    keys: Ints
    values: Floats


def column_key(column: Column) -> int:
    return 2 * int(text_code(column.name)) + column.is_text


def from_table(table: Table) -> Rows:
    values = np.ascontiguousarray(table.values, np.float64)
    if values.shape != (len(table), len(table.columns)):
        raise ValueError(f"the table has {len(table.columns)} columns, but values of shape {values.shape}")
    if (too_large := np.abs(values) > MAX_MAGNITUDE).any():
        row, position = np.argwhere(too_large)[0]
        number(values[row, position], f"feature {table.columns[position].name!r} in row {row}")
    if len(table.columns) > MAX_FEATURES:
        _check_width(np.count_nonzero(values == values, axis=1).max(initial=0))
    keys, order = _sorted_keys(table.columns)
    return Rows(keys, values.take(order, axis=1))


def from_dict(x: Mapping[Any, Any]) -> Rows:
    """One row. Its values live in a buffer that this thread's next call may overwrite."""
    reader = _local.reader
    # `learn_one` usually gets the very dict that `predict_one` has just had.
    if x is reader.last and x == reader.copy:
        return reader.rows
    if type(x) is not dict and not isinstance(x, Mapping):
        raise ValueError(f"x must be a dict of features, not {type(x).__name__}")
    reader.rows = rows = reader.layout(*x).read(x)
    reader.last, reader.copy = x, {**x}
    return rows


@lru_cache(maxsize=64)
def _sorted_keys(columns: tuple[Column, ...]) -> tuple[Ints, Ints]:
    keys = np.array([column_key(column) for column in columns], np.int64)
    if len(set(columns)) < len(columns):
        raise ValueError(f"feature {Counter(columns).most_common(1)[0][0].name!r} is given twice")
    order = keys.argsort()
    return keys[order], order


def _check_width(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(f"a row has {n_features:,} features, and the limit is {MAX_FEATURES:,}")


class _Layout:
    """Reads dicts that have certain names. A stream has few layouts, so each is prepared once."""

    def __init__(self, *names: Any) -> None:
        _check_width(len(names))
        keys = dict(zip(map(text_code, map(str, names)), names, strict=True))
        if len(keys) < len(names):
            raise ValueError(f"feature {Counter(map(str, names)).most_common(1)[0][0]!r} is given twice")
        codes = sorted(keys)
        ordered = [keys[code] for code in codes]
        self._get: Callable[[Any], Any] = (
            itemgetter(*ordered) if len(names) > 1 else lambda x: [x[name] for name in ordered]
        )
        self._pack = struct.Struct(f"{len(names)}d").pack_into
        self._numbers = Rows(2 * np.array(codes, np.int64), np.empty((1, len(names))))
        self._buffer = self._numbers.values.data
        self._last_kinds: tuple[type, ...] = ()
        self._texts: list[int] = []
        self._nones: list[int] = []
        self._mixed = self._numbers

    def read(self, x: Mapping[Any, Any]) -> Rows:
        values = self._get(x)
        try:
            if self._mixed is not self._numbers:
                return self._read_mixed(x, values)
            if hypot(*values) <= MAX_MAGNITUDE:
                self._pack(self._buffer, 0, *values)
                return self._numbers
        except (TypeError, OverflowError):
            pass
        return self._read_mixed(x, values)

    def _read_mixed(self, x: Mapping[Any, Any], values: Any) -> Rows:
        if (kinds := tuple(map(type, values))) != self._last_kinds:
            if not _PLAIN_KINDS.issuperset(kinds):
                return _read_any(x)
            self._expect(kinds)
        values = list(values)
        for position in self._texts:
            values[position] = text_code(values[position])
        for position in self._nones:
            values[position] = np.nan
        try:
            # The maximum ignores NaN unless it comes first, which only sends the row the slow way.
            if max(map(abs, values), default=0) <= MAX_MAGNITUDE:
                self._pack(self._buffer, 0, *values)
                return self._mixed
        except OverflowError:
            pass
        return _read_any(x)

    def _expect(self, kinds: tuple[type, ...]) -> None:
        self._last_kinds = kinds
        self._texts = [position for position, kind in enumerate(kinds) if kind is str]
        self._nones = [position for position, kind in enumerate(kinds) if kind is type(None)]
        is_text = np.array([kind is str for kind in kinds], np.int64)
        self._mixed = (
            Rows(self._numbers.keys + is_text, self._numbers.values) if self._texts else self._numbers
        )


_PLAIN_KINDS = {float, int, bool, str, type(None), np.float64, np.int64}


def _read_any(x: Mapping[Any, Any]) -> Rows:
    read = [cell for name, value in x.items() for cell in cells(str(name), value)]
    return from_table(Table(tuple(column for column, _ in read), np.array([[value for _, value in read]])))


class _Reader:
    def __init__(self) -> None:
        self.layout = lru_cache(maxsize=128)(_Layout)
        self.last: object = object()
        self.copy: Mapping[Any, Any] = {}
        self.rows = Rows(np.zeros(0, np.int64), np.zeros((1, 0)))


class _Local(threading.local):
    """Layouts hold buffers, so each thread has its own."""

    def __init__(self) -> None:
        self.reader = _Reader()


_local = _Local()
