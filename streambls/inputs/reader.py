"""Reading rows in turn under a schema. This defines what a row means; `batches.py` only does so faster."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from math import nan
from string import digits
from typing import Any, NamedTuple

from streambls.inputs.room import Room
from streambls.inputs.rows import MAX_FEATURES, column_key
from streambls.inputs.schema import Changes, Field, Schema
from streambls.inputs.table import Column, text_code
from streambls.inputs.values import (
    BLANK,
    CODE,
    MAX_EXACT,
    MISSING,
    NUMBER,
    OWN_NUMBERS,
    TEXT,
    TIME,
    Meaning,
    as_number,
    as_seconds,
    category,
    is_missing,
    meaning,
)

# The type that a value of each kind speaks for.
TYPE_OF_KIND = {TEXT: "text", CODE: "text", NUMBER: "number", TIME: "time"}
_NEW_FIELDS = {type_: Field(type_) for type_ in TYPE_OF_KIND.values()}
_WITH_MARKS = re.compile(r"\s*[-+]?\d[\d.]*,[\d.,]*\d\s*", re.ASCII)


class FieldError(ValueError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"feature {name!r} {reason}")
        self.name, self.reason = name, reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return FieldError, (self.name, self.reason)


class Cells(NamedTuple):
    """One row, by the names of its fields."""

    numbers: dict[str, float]
    codes: dict[str, float]
    seconds: dict[str, float]
    texts: dict[str, str]


class Reader:
    """Each row is read by what the rows before it showed. The schema stays as it is until given `changes`.

    A service passes its `room`. It can set a record aside, so it also refuses any stray in a settled field.
    """

    def __init__(self, schema: Schema, room: Room | None = None) -> None:
        self.schema, self.room = schema, room
        self.changes: Changes = {}
        self.n_fields = len(schema.fields)
        self.n_blanks = 0  # words for no value
        self.retyped: list[tuple[str, str, str]] = []  # a field's name, its old type and its new one
        self.n_left_out = 0

    def field(self, name: str) -> Field | None:
        return self.changes[name] if name in self.changes else self.schema.fields.get(name)

    def read(self, flat: Mapping[str, Any], counts: bool = True) -> Cells:
        """A row that `counts` is evidence for the types of its fields, unless it raises `FieldError`."""
        cells = numbers, codes, seconds, texts = Cells({}, {}, {}, {})
        schema, votes, n_blanks, faults = self.schema, {}, 0, []
        for name, value in flat.items():
            is_steady = name in schema.steady_numbers and name not in self.changes
            if is_steady and type(value) in OWN_NUMBERS and abs(value) < MAX_EXACT:
                numbers[name] = value
                continue
            try:
                if fixed := self.fixed_type(name):
                    kind, number, code, text = fixed_meaning(value, fixed)
                else:
                    kind, number, code, text = self._inferred_meaning(name, value)
            except ValueError as error:
                faults.append((name, str(error)))
                continue
            if kind == BLANK:
                n_blanks += 1
            elif kind != MISSING:
                if number == number:
                    (seconds if kind == TIME else numbers)[name] = number
                if code == code:
                    codes[name] = code
                if text:
                    texts[name] = text
                if not fixed and (schema.steady.get(name) != TYPE_OF_KIND[kind] or name in self.changes):
                    votes[name] = TYPE_OF_KIND[kind]
        if faults:
            raise FieldError(*min(faults))
        if schema.pixels:
            _check_pixels(numbers, schema.pixels)
        if counts:
            self.n_blanks += n_blanks
            for name in self._admit(flat, votes):
                self.n_left_out += 1
                for part in cells:
                    part.pop(name, None)
        return cells

    def fixed_type(self, name: str) -> str | None:
        field = self.changes.get(name)
        return field.type if field and field.type == "categories" else self.schema.fixed_type(name)

    def vote(self, name: str, type_: str, count: int = 1) -> None:
        before = self.field(name)
        # Without a room, names past the limit are still read, each value on its own.
        if not count or (before is None and self.room is None and self.n_fields >= MAX_FEATURES):
            return
        after = (before or _NEW_FIELDS[type_]).after(type_, count)
        if after != before:
            self.changes[name] = after
            if before is None:
                self.n_fields += 1
            elif before.type != after.type:
                self.retyped.append((name, before.type, after.type))

    def take_as_categories(self, name: str, values: Iterable[object]) -> None:
        """A dataframe says so of this field. That matters only if it is new, and its values are not words."""
        is_known = self.field(name) or column_key(Column(name)) in self.schema.old_inputs
        if not is_known and any(not is_missing(each) and meaning(each)[0] > BLANK for each in set(values)):
            self.changes[name] = Field.settled("categories")

    def may_have_been_category(self, name: str, value: object) -> bool:
        """Before there were schemas, a model read each string as a category, and it still does those."""
        inputs, key = self.schema.old_inputs, column_key(Column(name))
        return isinstance(value, str) and (
            (key + 1) ^ (2 * int(text_code(value))) in inputs or (value.isdigit() and key not in inputs)
        )

    def _inferred_meaning(self, name: str, value: Any) -> Meaning:
        if self.schema.old_inputs and self.may_have_been_category(name, value):
            return TEXT, nan, text_code(value), category(value)[3]
        read, field = meaning(value), self.field(name)
        kind = read[0]
        if field is None or kind == MISSING:
            return read
        if kind == NUMBER and field.has_codes and read[1].is_integer():
            return NUMBER, read[1], text_code(str(int(read[1]))), None
        if field.type == "text":
            return (TEXT, *read[1:]) if kind == BLANK else read
        if kind in (NUMBER, CODE):
            return fixed_meaning(value, "time") if field.type == "time" and not field.doubt else read
        is_misspelt = field.is_likely and isinstance(value, str) and _WITH_MARKS.fullmatch(value)
        return fixed_meaning(value, field.type) if is_misspelt or (self.room and not field.doubt) else read

    def _admit(self, flat: Mapping[str, Any], votes: dict[str, str]) -> set[str]:
        """Count the votes of the fields that have room. Returns those that are to be left out."""
        turned_away: set[str] = set()
        if self.room:
            new = sorted(name for name in votes if self.field(name) is None)
            turned_away = self.room.turn_away(new, flat, self.n_fields)
        for name, type_ in votes.items():
            if name not in turned_away:
                self.vote(name, type_)
        if self.room and self.room.has_watched_enough():
            fields = {name: field for name, field in (self.schema.fields | self.changes).items() if field}
            idle = self.room.give_way(fields)
            self.changes.update(dict.fromkeys(idle))
            self.n_fields -= len(idle)
        return turned_away


def count_numbers(schema: Schema, names: Collection[str]) -> Changes | None:
    """A short cut for a number in each of these inferred fields, or None if that takes a `Reader`."""
    fields = [*map(_after_number, map(schema.fields.get, names))]
    is_plain = all(fields) and len(schema.fields) + len(names) <= MAX_FEATURES
    return dict(zip(names, fields)) if is_plain else None  # noqa: B905 (a keyword doubles the time)


@lru_cache(maxsize=4096)
def _after_number(field: Field | None) -> Field | None:
    if field and (field.has_codes or field.type != "number"):
        return None
    return (field or _NEW_FIELDS["number"]).after("number")


def _check_pixels(numbers: dict[str, float], pixels: frozenset[str]) -> None:
    """An image may lack pixels, and have other fields, but must not name its pixels in another way."""
    if strangers := sorted(numbers.keys() - pixels):
        stems = {name.rstrip(digits) for name in pixels if name[-1:].isdigit()}
        for name in strangers:
            if len(strangers) == len(numbers) or (name[-1:].isdigit() and name.rstrip(digits) in stems):
                reason = f"is not one of the model's {len(pixels)} pixels, such as {min(pixels)!r}"
                raise FieldError(name, reason)


def fixed_meaning(value: Any, type_: str) -> Meaning:
    if type_ == "categories" or (type_ == "strings" and isinstance(value, str)):
        return category(value)
    read = meaning(value)
    if type_ == "strings" or read[0] in (BLANK, MISSING):
        return read
    return (
        (NUMBER, as_number(value), nan, None) if type_ == "number" else (TIME, as_seconds(value), nan, None)
    )
