"""A run of waiting rows, and its bytes on the local disk."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from streambls.arrays import Ints
from streambls.inputs.table import Column, Table, Texts
from streambls.storage import sparse
from streambls_services.join.changes import ServedRows


class Run(NamedTuple):
    """Rows with their rising numbers."""

    numbers: Ints
    rows: ServedRows

    @property
    def width(self) -> int:
        """The values in a row, of which eight characters of text make one."""
        table = self.rows.table
        characters = sum(sum(map(len, filter(None, column))) for column in table.texts.values())
        return len(table.columns) + len(self.rows.served.T) + 3 + characters // (8 * len(table) or 1)

    def take(self, places: Ints) -> Run:
        return Run(self.numbers[places], self.rows.take(places))


class _StoredRun(msgspec.Struct, array_like=True):
    """Far quicker to read than the format of the journal, which a cache need not keep to."""

    columns: msgspec.Raw
    keys: list[bytes | None]
    integers: memoryview
    served: memoryview
    values: memoryview
    places: memoryview | None  # of the values, if most are missing
    texts: Texts = {}
    n_integers: int = 3  # of a row: its number comes first, and its model's version last
    singles: tuple[memoryview, memoryview] | None = None  # which columns `values` lacks, and those


def encode(run: Run) -> bytes:
    """Leaves out columns with no values, which would otherwise pile up as blocks are merged."""
    table = run.rows.table
    used = np.flatnonzero(~np.isnan(table.values).all(axis=0))
    is_whole = len(used) == len(table.columns)
    columns = table.columns if is_whole else tuple(table.columns[place] for place in used.tolist())
    places = singles = None
    match sparse.pack(np.ascontiguousarray(table.values) if is_whole else table.values.take(used, axis=1)):
        case sparse.SparseMatrix(_, present, values):
            places = present.data
        case sparse.MixedMatrix(is_single, narrow, values):
            singles = is_single.data, narrow.data
        case values:
            pass
    integers, served = np.stack((run.numbers, run.rows.versions)), np.ascontiguousarray(run.rows.served)
    head = msgspec.Raw(msgspec.msgpack.encode(columns)), list(run.rows.keys), integers.data, served.data
    return msgspec.msgpack.encode(_StoredRun(*head, values.data, places, table.texts, 2, singles))


def decode(value: bytes, wanted: Ints) -> ServedRows:
    """Only the rows with these numbers."""
    stored = msgspec.msgpack.decode(value, type=_StoredRun)
    numbers, *_, versions = np.frombuffer(stored.integers, np.int64).reshape(stored.n_integers, -1)
    columns, count, rows = _read_columns(bytes(stored.columns)), len(numbers), numbers.searchsorted(wanted)
    values = np.frombuffer(stored.values)
    packed: sparse.Packed
    if stored.places is not None:
        packed = sparse.SparseMatrix((count, len(columns)), np.frombuffer(stored.places, np.int64), values)
    elif stored.singles is not None:
        is_single, singles = (
            np.frombuffer(stored.singles[0], bool),
            np.frombuffer(stored.singles[1], np.float32),
        )
        packed = sparse.MixedMatrix(is_single, singles.reshape(count, -1), values.reshape(count, -1))
    else:
        packed = values.reshape(count, -1)
    served = np.frombuffer(stored.served).reshape(count, -1)
    rest = ServedRows(Table((), served, stored.texts), served, versions, stored.keys).take(rows)
    return replace(rest, table=Table(columns, sparse.unpack(packed, rows), rest.table.texts))


@lru_cache(maxsize=16)
def _read_columns(encoded: bytes) -> tuple[Column, ...]:
    """Most blocks have the same ones, which would cost more to read than a row does."""
    return msgspec.msgpack.decode(encoded, type=tuple[Column, ...])
