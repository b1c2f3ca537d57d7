"""One dict to what kernels read. This runs for each row, so it allocates as little as it can."""

import struct
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from itertools import compress, count
from math import nan
from operator import not_
from typing import Any

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.compiled import bind, kernel
from streambls.inputs.flatten import flatten_row, is_container, names_of
from streambls.inputs.numbers import Numbers
from streambls.inputs.reader import Reader
from streambls.inputs.rows import MAX_FEATURES, Rows, column_key, in_order, key_of
from streambls.inputs.schema import Changes, Schema
from streambls.inputs.table import DERIVED, Texts
from streambls.inputs.times import time_columns, time_features
from streambls.inputs.values import (
    BLANK,
    MAX_EXACT,
    MISSING,
    NUMBER,
    NUMBER_KINDS,
    as_number,
    as_seconds,
    is_missing,
    meaning,
    meaning_of_text,
)

_NO_DICT = object()


def from_dict(x: Mapping[Any, Any], schema: Schema) -> Rows:
    """One row. Its values live in a buffer that this thread's next call may overwrite."""
    local = _local.state
    try:
        # `learn_one` usually gets the very dict that `predict_one` has just had.
        if x is local.last and local.stamp is schema.stamp and x == local.copy:
            return local.rows
    except TypeError, ValueError:
        pass  # A value has changed to or from pandas' NA or an array, which refuse to be compared.
    if type(x) is not dict:
        if type(x) is _EarlyRow:
            return _read_any(x, schema, x.fields)[0]
        if not isinstance(x, Mapping):
            raise ValueError(f"x must be a dict of features, not {type(x).__name__}")
    if rows := local.numbers.pack(x if type(x) is dict else dict(x.items()), schema):
        return rows
    local.last = _NO_DICT  # The last row's buffer is about to change, even if this one is refused.
    rows = local.layout_of(schema, schema.steady_stamp, tuple(x)).pack(x)
    if rows is None:
        rows, is_flat = _read_any(x, schema)
        if not is_flat:  # A change inside an object or an array would go unnoticed.
            return rows
    local.last, local.copy = x, {**x}
    local.rows, local.stamp = rows, schema.stamp
    return rows


class _EarlyRow(dict[Any, Any]):
    fields: Changes


def as_read(x: Mapping[Any, Any], rows: Rows, schema: Schema) -> dict[Any, Any]:
    """A copy that will be read as x just was, even after its unsettled fields have changed their types."""
    if not rows.changes:
        return {**x}
    copy = _EarlyRow(x)
    copy.fields = {name: schema.fields.get(name) for name in (*rows.changes, *x) if name not in schema.steady}
    return copy


class _Layout:
    """How to pack flat dicts that have certain names. A stream has few layouts, so each is prepared once.

    Each name has one place. The values that could tell the schema something new go through a `Reader`.
    """

    def __init__(self, local: _State, schema: Schema, _: object, keys: tuple[Any, ...]) -> None:
        names = self._names = names_of(keys)
        self._local, self._schema, self._is_old = local, schema, bool(schema.old_inputs)
        self._words: dict[str, int] = {}
        self._unsteady: dict[str, int] = {}
        self._times: list[int] = []
        self._ignored: list[int] = []
        self._strangers: list[int] = []  # whose values only the slow way can judge
        steady, selection = schema.steady, schema.selection
        for position in compress(count(), map(not_, map(schema.steady_numbers.__contains__, names))):
            if (kind := steady.get(name := names[position])) == "time":
                self._times.append(position)
            elif kind:
                self._words[name] = position
            elif schema.is_inferred[name]:
                self._unsteady[name] = position
            elif not name.startswith(DERIVED):
                (self._strangers if selection.selects_part_of(name) else self._ignored).append(position)
        self._more_keys: tuple[int, ...] = ()
        self._rows: Rows | None = None

    def pack(self, x: Mapping[Any, Any]) -> Rows | None:
        """None if a value needs the slow way."""
        try:
            texts, changes = self._convert(values := [*x.values()])
            rows = self._rows or self._prepare()
            self._pack(*values)
        except struct.error, TypeError, ValueError, OverflowError:
            return None
        if not self._local.arrange(self._order, rows.values):
            return None
        if texts or changes:
            return Rows(rows.keys, rows.values, dict(sorted(texts.items())) if texts else {}, changes)
        return rows

    def _convert(self, values: list[Any]) -> tuple[Texts, Changes | None]:
        """Put a number in the place of each value. Raises `TypeError` where the slow way is needed."""
        texts: Texts = {}
        rest = {}
        for position in self._strangers:
            if not is_missing(values[position]):
                raise TypeError
            values[position] = nan
        for position in self._ignored:
            values[position] = nan
        for name, position in self._unsteady.items():
            rest[name], values[position] = values[position], nan
        for name, position in self._words.items():
            value = values[position]
            kind, _, values[position], text = meaning_of_text(value) if type(value) is str else meaning(value)
            if kind > BLANK and (kind != MISSING or (isinstance(value, str) and (value or self._is_old))):
                rest[name], values[position] = value, nan
            elif text:
                texts[name] = [text]
        for position in self._times:
            if self._is_old and isinstance(values[position], str):
                raise TypeError
            values[position], weekday = time_features(as_seconds(values[position]))
            values.append(weekday)
        if not NUMBER_KINDS.issuperset(map(type, values)):
            for position, value in enumerate(values):
                if type(value) not in NUMBER_KINDS:
                    kind, values[position], _, _ = meaning(value)
                    if kind not in (NUMBER, BLANK, MISSING) or (self._is_old and isinstance(value, str)):
                        raise TypeError
        if rest:
            return texts, self._read_rest(rest, values, texts)
        values += [nan] * len(self._more_keys)
        return texts, None

    def _read_rest(self, rest: dict[str, Any], values: list[Any], texts: Texts) -> Changes:
        """A field's second reading, as a code beside a number, gets a further place, and keeps it."""
        if not NUMBER_KINDS.issuperset(map(type, rest.values())) and any(map(is_container, rest.values())):
            raise TypeError
        reader, more = Reader(self._schema), dict.fromkeys(self._more_keys, nan)
        numbers, codes, seconds, prose = reader.read(rest)
        for places, cells, is_text in (self._unsteady, numbers, False), (self._words, codes, True):
            for name, cell in cells.items():
                if name in places:
                    values[places[name]] = cell
                else:
                    more[key_of(name) + is_text] = cell
        for name, moment in seconds.items():
            more.update(zip(map(column_key, time_columns(name)), time_features(moment), strict=True))
        for name, text in prose.items():
            texts[name] = [text]
        if len(more) > len(self._more_keys):
            self._more_keys, self._rows = (*more,), None
        values += more.values()
        return reader.changes

    def _prepare(self) -> Rows:
        keys = [*map(key_of, self._names)]
        for position in self._words.values():
            keys[position] += 1
        for position in self._times:
            keys[position], weekday = map(column_key, time_columns(self._names[position]))
            keys.append(weekday)
        keys += self._more_keys
        if len(keys) > len(self._names) and len({*keys}) < len(keys):
            raise ValueError("a field is named as a time's hour or weekday is, and the order matters")
        sorted_keys, self._order = in_order(keys)
        self._pack = self._local.packer(len(keys))
        self._rows = Rows(sorted_keys, np.empty((1, len(keys))))
        return self._rows


def _read_any(x: Mapping[Any, Any], schema: Schema, earlier: Changes | None = None) -> tuple[Rows, bool]:
    """The slow way, which takes every kind of value and can say what is wrong with one."""
    flat, reader = flatten_row(x, schema), Reader(schema)
    derived = {name: x[name] for name in x if type(name) is str and name[:1] == DERIVED}
    is_flat = not any(map(is_container, dict(zip(map(type, x.values()), x.values(), strict=True)).values()))
    if earlier:
        reader.changes.update(earlier)
    elif not is_flat and (
        rows := _local.state.layout_of(schema, schema.steady_stamp, (*flat, *derived)).pack(flat | derived)
    ):
        return rows, False
    numbers, codes, seconds, texts = reader.read(flat)
    keys = [*map(key_of, (*numbers, *derived)), *(key_of(name) + 1 for name in codes)]
    values = [*numbers.values(), *map(as_number, derived.values()), *codes.values()]
    for name, moment in seconds.items():
        keys += map(column_key, time_columns(name))
        values += time_features(moment)
    sorted_keys, order = in_order(keys)
    listed: Texts = {name: [texts[name]] for name in sorted(texts)} if texts else {}
    return Rows(sorted_keys, np.array(values, np.float64)[order][None], listed, reader.changes), is_flat


@kernel
def _arrange_given(handle: Any, order: Ints, values: Floats) -> bool:
    """Returns whether each float is sure to be the very number that was given."""
    given, is_large = handle.state[0], False
    for position in range(len(order)):
        value = values[0, position] = given[0, order[position]]
        is_large |= abs(value) >= MAX_EXACT
    return not is_large


class _State:
    """A thread's layouts, and the last dict that it read, with a copy to tell whether that has changed."""

    def __init__(self) -> None:
        given = self._given = np.empty((1, MAX_FEATURES))  # a row's values in the dict's own order
        self.packer = lru_cache(maxsize=1024)(
            lambda n: partial(struct.Struct(f"{n}d").pack_into, given.data, 0)
        )
        self.layout_of = lru_cache(maxsize=128)(partial(_Layout, self))
        self.numbers = Numbers()
        self.last: object = _NO_DICT
        self.stamp: object = None
        self.copy: Mapping[Any, Any] = {}
        self.rows = Rows(np.zeros(0, np.int64), np.zeros((1, 0)))
        self.arrange: Callable[[Ints, Floats], bool] = self._bind_and_arrange

    def _bind_and_arrange(self, order: Ints, values: Floats) -> bool:
        """The kernel is loaded at its first use, and not on import."""
        self.arrange = bind(_arrange_given, (self._given,), order, values)
        return self.arrange(order, values)


class _Local(threading.local):
    """Layouts hold buffers, so each thread has its own."""

    def __init__(self) -> None:
        self.state = _State()


_local = _Local()
