"""Reading a dict that holds only numbers, which a kernel does in a fraction of Python's time."""

from collections.abc import Callable
from itertools import filterfalse
from math import nan
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.compiled import bind, internal, kernel
from streambls.compiled.objects import EQUAL, compare, float_value, int_value, next_item, tuple_item, type_of
from streambls.inputs.flatten import names_of
from streambls.inputs.reader import count_numbers
from streambls.inputs.rows import MAX_FEATURES, Rows, in_order, key_of
from streambls.inputs.schema import Schema
from streambls.inputs.values import MAX_EXACT

# What a dict turns out to be. A gap is None or NaN.
_WHOLE, _WITH_GAPS, _OTHER_NAMES, _NOT_NUMBERS = range(4)
_STR, _FLOAT, _NUMPY_FLOAT, _INT, _BOOL, _NONE = range(6)
_TYPES = str, float, np.float64, int, bool, type(None)
_POSITION, _NAME, _VALUE, _OVERFLOW = range(4)


class _State(NamedTuple):
    types: Ints
    cursor: Ints
    expected: Ints  # the id and the length of the last dict's tuple of names
    given: Floats
    order: Ints
    values: Floats


class Numbers:
    """Sparse dicts seldom repeat their names, so it remembers only the last one's."""

    def __init__(self) -> None:
        cursor, expected, order = (np.zeros(size, np.int64) for size in (4, 2, MAX_FEATURES))
        given, values = np.empty((2, MAX_FEATURES))
        self._state = _State(np.array([*map(id, _TYPES)]), cursor, expected, given, order, values)
        self._stamp: object = None
        self._rows: Rows | None = None
        self._read: Callable[[int], int] = self._bind_and_read

    def pack(self, x: dict[Any, Any], schema: Schema) -> Rows | None:
        """None unless all that the dict can tell the schema is that its fields are numbers."""
        found = self._read(id(x))
        if found == _WHOLE and self._stamp is schema.stamp:
            return self._rows
        if found == _OTHER_NAMES or (found != _NOT_NUMBERS and self._stamp is not schema.stamp):
            self._expect(tuple(x), schema)
            found = self._read(id(x))
        rows = self._rows
        return rows if found == _WHOLE or (found == _WITH_GAPS and rows and not rows.changes) else None

    def _expect(self, given: tuple[Any, ...], schema: Schema) -> None:
        names, state, self._stamp, self._rows = names_of(given), self._state, None, None
        # Whenever an interrupt comes, the kernel must find a live tuple and an order of that length.
        state.expected[1] = 0
        unsteady = [*filterfalse(schema.steady_numbers.__contains__, names)]
        keys, state.order[: len(names)] = in_order([*map(key_of, names)])
        self._given = given
        state.expected[0], state.expected[1] = id(given), len(given)
        is_plain = schema.steady.keys().isdisjoint(unsteady) and all(
            map(schema.is_inferred.__getitem__, unsteady)
        )
        if is_plain and (changes := count_numbers(schema, unsteady)) is not None:
            self._rows = Rows(keys, state.values[None, : len(keys)], {}, changes)
        self._stamp = schema.stamp

    def _bind_and_read(self, x: int) -> int:
        """The kernel is loaded at its first use, and not on import."""
        self._read = bind(_read, (self._state,), x)
        return self._read(x)


@kernel
def _read(handle: Any, x: int) -> int:
    (s,) = handle.state
    names, n_names, at = s.expected[0], s.expected[1], int(np.int64(s.cursor.ctypes.data))
    s.cursor[_POSITION] = count = 0
    is_expected, has_gaps = True, False
    while next_item(x, at + 8 * _POSITION, at + 8 * _NAME, at + 8 * _VALUE):
        value = _number(s, s.cursor[_VALUE], at + 8 * _OVERFLOW)
        # Past this size, a float may not be the very number that was given.
        if abs(value) >= MAX_EXACT or count == MAX_FEATURES:
            return _NOT_NUMBERS
        is_expected &= count < n_names and _is_same(s, s.cursor[_NAME], tuple_item(names, count))
        s.given[count], has_gaps, count = value, has_gaps or value != value, count + 1
    if not is_expected or count != n_names:
        return _OTHER_NAMES
    for position in range(count):
        s.values[position] = s.given[s.order[position]]
    return _WITH_GAPS if has_gaps else _WHOLE


@internal
def _number(s: _State, value: int, overflow: int) -> float:
    """Infinite for what is no number."""
    kind = type_of(value)
    if kind == s.types[_FLOAT] or kind == s.types[_NUMPY_FLOAT]:
        return float_value(value)  # type: ignore[no-any-return]
    if kind == s.types[_INT] or kind == s.types[_BOOL]:
        whole = int_value(value, overflow)
        return np.inf if s.cursor[_OVERFLOW] else float(whole)
    return nan if kind == s.types[_NONE] else np.inf


@internal
def _is_same(s: _State, name: int, other: int) -> bool:
    """Names of other types are compared by identity alone, since their `==` may be any Python code."""
    if name == other:
        return True
    kind = type_of(name)
    is_plain = kind == type_of(other) and (kind == s.types[_STR] or kind == s.types[_INT])
    return is_plain and compare(name, other, EQUAL) == 1  # type: ignore[no-any-return]
