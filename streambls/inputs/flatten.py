"""Objects and arrays to values with dotted names: of one row, or of many at once where they are alike."""

import re
import struct
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, repeat
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.inputs.rows import MAX_FEATURES, check_width
from streambls.inputs.schema import MAX_NAME_LENGTH, Schema
from streambls.inputs.values import MAX_EXACT, NUMBER_KINDS

MAX_DEPTH = 16

_TEXT = frozenset({str})
_SCALARS = NUMBER_KINDS | {str, NoneType}
_NUMBERS = NUMBER_KINDS | {NoneType}
# Avro's JSON form wraps a value that may be null in an object, under the name of its type.
_BRANCHES: dict[object, type | tuple[type, ...]] = {
    **dict.fromkeys(("int", "long"), int),
    **dict.fromkeys(("float", "double"), (int, float, str)),
    **dict.fromkeys(("string", "bytes"), str),
    **{"boolean": bool, "array": list, "map": dict},
}
_NAMED_TYPE = re.compile(r"([a-z_]\w*\.)+[A-Z]\w*")


class LimitError(ValueError):
    pass


class Block(NamedTuple):
    """Fields that hold only numbers, with a column of `values` for each."""

    names: tuple[str, ...]
    values: Floats


def unwrapped(value: Any) -> Any:
    """The value itself, if it is wrapped as the branch of a union."""
    if type(value) is dict and len(value) == 1:
        ((key, inner),) = value.items()
        if isinstance(inner, _BRANCHES.get(key, ())) or (
            isinstance(inner, dict | str) and _NAMED_TYPE.fullmatch(str(key))
        ):
            return inner
    return value


def names_of(keys: tuple[Any, ...]) -> tuple[str, ...]:
    check_width(len(keys))
    return keys if _TEXT.issuperset(map(type, keys)) else as_names(*keys)


@lru_cache(maxsize=64, typed=True)
def as_names(*keys: object) -> tuple[str, ...]:
    names = (*map(str, keys),)
    if len(set(names)) < len(names):
        raise ValueError(f"feature {Counter(names).most_common(1)[0][0]!r} is given twice")
    return names


def flatten_row(row: Mapping[Any, Any], schema: Schema) -> dict[str, Any]:
    """The row's features, without those that are None."""
    flat: dict[str, Any] = {}
    _add(flat, map(str, row), row.values(), schema, 1)
    return flat


def _add(flat: dict[str, Any], names: Iterable[str], values: Any, schema: Schema, depth: int) -> None:
    nested, steady, selection = [], schema.steady_numbers, schema.selection
    for name, value in zip(names, values, strict=True):
        if type(value) not in _SCALARS and is_container(value := _opened(value, schema)):
            if selection.selects_part_of(name):
                nested.append((name, value))
        elif value is not None and (name in steady or selection.selects(name)):
            if len(name) > MAX_NAME_LENGTH:
                raise LimitError(f"a field's name is longer than {MAX_NAME_LENGTH} characters")
            flat[name] = value
    # {"a.b": 1} and {"a": {"b": 2}} name one field, whose value must not depend on the order of the keys.
    for name, value in sorted(nested, key=itemgetter(0)):
        if depth == MAX_DEPTH:
            raise LimitError(f"the record is nested more than {MAX_DEPTH} deep")
        check_size(len(value))
        if isinstance(value, Mapping):
            _add(flat, (f"{name}.{key}" for key in value), value.values(), schema, depth + 1)
        else:
            items = value.tolist() if isinstance(value, np.ndarray) else value
            if steady.issuperset(inner := _item_names(name, len(items))) and NUMBER_KINDS.issuperset(
                map(type, items)
            ):
                flat.update(zip(inner, items, strict=True))
            else:
                _add(flat, inner, items, schema, depth + 1)
    check_size(len(flat))


def check_size(n_values: int) -> None:
    if n_values > MAX_FEATURES:
        raise LimitError(f"the record has more than {MAX_FEATURES:,} values")


def _opened(value: Any, schema: Schema) -> Any:
    return value if schema.keeps_unions else unwrapped(value)


def is_container(value: object) -> bool:
    return type(value) not in _SCALARS and (
        isinstance(value, dict | list | tuple | Mapping) or (isinstance(value, np.ndarray) and value.ndim > 0)
    )


@lru_cache(maxsize=64)
def _item_names(name: str, length: int) -> tuple[str, ...]:
    return tuple(f"{name}.{place}" for place in range(length))


class Columns:
    """The features of many rows. Raises `LimitError` if they have to be flattened one by one."""

    def __init__(self, schema: Schema, fields: Mapping[str, Any], numbers: Block | None) -> None:
        self._schema = schema
        self.blocks = [numbers] if numbers else []
        self.scalars: dict[str, Sequence[Any]] = {}
        self.names: list[str] = [*numbers.names] if numbers else []
        for name, values in fields.items():
            self._add(name, values, 1)
        check_size(len(self.names))
        if max(map(len, self.names), default=0) > MAX_NAME_LENGTH or len({*self.names}) < len(self.names):
            raise LimitError

    def _add(self, name: str, values: Any, depth: int) -> None:
        selection = self._schema.selection
        is_steady = name in self._schema.steady
        if not (is_steady or selection.selects_part_of(name)):
            return
        kinds = {str} if isinstance(values, np.ndarray) else set(map(type, values))
        if dict in kinds and any(_opened(value, self._schema) is not value for value in values):
            values = [_opened(value, self._schema) for value in values]
            kinds = set(map(type, values))
        if kinds <= _SCALARS or not any(map(is_container, values)):
            if kinds != {NoneType} and (is_steady or selection.selects(name)):
                self.names.append(name)
                self.scalars[name] = values
            return
        kinds.discard(NoneType)
        if depth == MAX_DEPTH or not (kinds == {dict} or kinds <= {list, tuple, np.ndarray}):
            raise LimitError
        if kinds == {dict}:
            keys, cells = cells_of([value or {} for value in values])
            names = tuple(f"{name}.{key}" for key in keys)
        else:
            width, cells = _cells_of_arrays(values)
            names = _item_names(name, width)
        if names and (numbers := to_numbers(cells)) is not None:
            self.names += names
            self.blocks.append(Block(names, numbers.reshape(-1, len(names))))
            return
        for place, child in enumerate(names):
            self._add(child, cells[place :: len(names)], depth + 1)


def cells_of(objects: Sequence[Mapping[Any, Any]]) -> tuple[list[Any], list[Any]]:
    """The keys, and row by row the value of each. Visiting an object once keeps a wide one in the cache."""
    keys, n_values = list(set().union(*objects)), sum(map(len, objects))
    _check_density(len(keys), len(objects), n_values)
    if len(keys) > 1 and len(keys) * len(objects) == n_values:
        return keys, list(chain.from_iterable(map(itemgetter(*keys), objects)))
    return keys, list(chain.from_iterable(map(item.get, keys) for item in objects))


def _cells_of_arrays(values: Sequence[Any]) -> tuple[int, list[Any]]:
    arrays = [() if item is None else item.tolist() if type(item) is np.ndarray else item for item in values]
    if not {list, tuple}.issuperset(map(type, arrays)):
        raise LimitError
    lengths = list(map(len, arrays))
    _check_density(width := max(lengths), len(arrays), sum(lengths))
    if min(lengths) < width:
        arrays = [chain(array, repeat(None, width - len(array))) for array in arrays]
    return width, list(chain.from_iterable(arrays))


def _check_density(width: int, n_rows: int, n_values: int) -> None:
    """Where most rows lack most names, asking every row for every name would take quadratic time."""
    check_size(width)
    if width * n_rows > 8 * (n_values + n_rows):
        raise LimitError


def to_numbers(values: Sequence[Any]) -> Floats | None:
    """The values as floats, if each is None or a number that a float holds exactly."""
    if _NUMBERS.issuperset(map(type, values)):
        with suppress(OverflowError):
            return numbers if are_exact(numbers := to_array(values)) else None
    return None


def are_exact(numbers: Floats) -> bool:
    return not np.count_nonzero(np.abs(numbers) >= MAX_EXACT)


def to_array(values: Sequence[Any]) -> Floats:
    """struct is several times as fast as numpy, but does not take None."""
    numbers = np.empty(len(values))
    try:
        struct.Struct(f"{len(values)}d").pack_into(numbers.data, 0, *values)
    except struct.error:
        numbers[:] = values
    return numbers
