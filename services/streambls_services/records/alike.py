"""Flat JSON records that have the same fields, decoded with no dictionary for each.

Most topics hold only such records. Any other batch is left to the general path, which gives the same table
and can say what is wrong with a record.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, compress
from operator import attrgetter
from types import NoneType
from typing import Any

import msgspec
import numpy as np

from streambls.arrays import Bools
from streambls_services.records.codec import Codec
from streambls_services.records.dead_letters import MAX_RECORD_BYTES, Rejections
from streambls_services.records.flatten import MAX_NAME_LENGTH, MAX_VALUES, Leaf, Selection
from streambls_services.records.raw import RawBatch
from streambls_services.shard.settings import FieldType

# A smaller batch would not repay the making of a decoder.
LEAST_EVENTS = 16

_NUMBER = float | None
_SCALAR = bool | int | float | str | None


@dataclass(frozen=True)
class AlikeRecords:
    structs: list[msgspec.Struct]
    kinds: dict[str, Any]  # of the structs' fields, in order
    features: Container[str]

    def pop(self, name: str) -> list[Any]:
        return list(map(attrgetter(f"f{list(self.kinds).index(name)}"), self.structs))

    def leaves(self, is_event: Bools, selection: Selection, rejections: Rejections) -> dict[str, Leaf]:
        events = self.structs if is_event.all() else list(compress(self.structs, is_event.tolist()))
        cells = list(chain.from_iterable(map(msgspec.structs.astuple, events)))
        rows, leaves = np.arange(len(events)), {}
        for place, (name, kind) in enumerate(self.kinds.items()):
            if name in self.features and selection.includes(name) and not selection.ignores(name):
                values = cells[place :: len(self.kinds)]
                leaves[name] = (
                    Leaf(rows, values, {float, NoneType}) if kind is _NUMBER else Leaf.of(rows, values)
                )
        return leaves


def parse_alike(
    raw: RawBatch, codec: Codec, reserved: tuple[str, ...], types: Mapping[str, FieldType]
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
        if len(first) > MAX_VALUES or max(map(len, first), default=0) > MAX_NAME_LENGTH:
            return None
        features = {name: value for name, value in first.items() if name not in reserved}
        kinds = dict.fromkeys((*first, *reserved), _SCALAR)
        kinds.update(
            (name, _NUMBER)
            for name, value in features.items()
            if type(value) in (int, float) and types.get(name) == "number"
        )
        return AlikeRecords(list(map(_decoder(tuple(kinds.items())), values)), kinds, features)
    except (ValueError, RecursionError):
        return None


@lru_cache(16)
def _decoder(kinds: tuple[tuple[str, Any], ...]) -> Callable[[bytes], msgspec.Struct]:
    """Raises ValueError for a name that JSON would have to escape."""
    record = msgspec.defstruct(
        "Record",
        [(f"f{place}", kind, None) for place, (_, kind) in enumerate(kinds)],
        rename={f"f{place}": name for place, (name, _) in enumerate(kinds)},
        forbid_unknown_fields=True,
        gc=False,
    )
    return msgspec.json.Decoder(record).decode
