"""Flat records that have the same fields, decoded with no dictionary for each.

Most topics hold only such records. Any other batch is left to the general path, which gives the same table
and can say what is wrong with a record.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, compress
from typing import Any

import msgspec
import numpy as np

from streambls.arrays import Bools
from streambls.inputs.batches import BatchReader
from streambls.inputs.flatten import Block, are_exact, to_array
from streambls.inputs.rows import MAX_FEATURES
from streambls.inputs.table import Table
from streambls_services.records.codec import Codec
from streambls_services.records.dead_letters import MAX_RECORD_BYTES
from streambls_services.records.raw import RawBatch

# A smaller batch would not repay the making of a decoder.
LEAST_EVENTS = 16

# Few enough that Python's floats are still in the CPU's cache when they are packed and freed.
_VALUES_AT_ONCE = 8192

# A field's type, and its value where a record lacks it.
_NUMBER: tuple[Any, Any] = (float | None, math.nan)
_SCALAR: tuple[Any, Any] = (bool | int | float | str | None, None)


@dataclass(frozen=True)
class AlikeRecords:
    numbers: Block  # fields that are known to be numeric
    others: dict[str, list[Any]]

    def pop(self, name: str) -> list[Any]:
        return self.others.pop(name)

    def get(self, name: str) -> list[Any]:
        return self.others.get(name) or [None] * len(self.numbers.values)

    def read(self, is_event: Bools, reader: BatchReader) -> Table:
        if is_event.all():
            return reader.read_columns(self.others, self.numbers)
        kept = is_event.tolist()
        others = {name: list(compress(values, kept)) for name, values in self.others.items()}
        return reader.read_columns(others, Block(self.numbers.names, self.numbers.values[is_event]))


def parse_alike(
    raw: RawBatch, codec: Codec, reserved: tuple[str, ...], known_numbers: Collection[str]
) -> AlikeRecords | None:
    """None unless the first and the last event have the same fields, and no record has any other."""
    events = np.flatnonzero(~raw.is_label)
    values: Sequence[Any] = raw.values
    if len(events) < LEAST_EVENTS or not all(values):
        return None
    if max(map(len, values)) + max(map(len, filter(None, raw.keys)), default=0) > MAX_RECORD_BYTES:
        return None
    try:
        first, last = codec.decode(values[events[0]]), codec.decode(values[events[-1]])
        if type(first) is not dict or type(last) is not dict or list(first) != list(last):
            return None
        if len(first) > MAX_FEATURES:
            return None
        numeric = tuple(
            name
            for name, value in sorted(first.items())
            if type(value) in (int, float) and name in known_numbers and name not in reserved
        )
        others = tuple(sorted({*first, *reserved}.difference(numeric)))
        return _decode(values, codec, numeric, others)
    except ValueError, RecursionError:
        return None


def _decode(
    values: Sequence[bytes], codec: Codec, numeric: tuple[str, ...], others: tuple[str, ...]
) -> AlikeRecords | None:
    """All cells go through one array of floats, in which zeros stand in for the other fields."""
    decode, width = _decoder(codec, numeric, others), len(numeric) + len(others)
    matrix = np.empty((len(values), len(numeric)))
    columns: dict[str, list[Any]] = {name: [] for name in others}
    size = max(_VALUES_AT_ONCE // width, 8)
    for start in range(0, len(values), size):
        part = values[start : start + size]
        cells = list(chain.from_iterable(map(msgspec.structs.astuple, map(decode, part))))
        for place, name in enumerate(others, len(numeric)):
            columns[name] += cells[place::width]
            cells[place::width] = [0.0] * len(part)
        matrix[start : start + size] = to_array(cells).reshape(-1, width)[:, : len(numeric)]
    return AlikeRecords(Block(numeric, matrix), columns) if are_exact(matrix) else None


@lru_cache(16)
def _decoder(
    codec: Codec, numeric: tuple[str, ...], others: tuple[str, ...]
) -> Callable[[bytes], msgspec.Struct]:
    """Raises ValueError for a name that JSON would have to escape."""
    kinds = [_NUMBER] * len(numeric) + [_SCALAR] * len(others)
    record = msgspec.defstruct(
        "Record",
        [(f"f{place}", *kind) for place, kind in enumerate(kinds)],
        rename={f"f{place}": name for place, name in enumerate(numeric + others)},
        forbid_unknown_fields=True,
        gc=False,
    )
    return codec.struct_decoder(record)
