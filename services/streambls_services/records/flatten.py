"""Nested objects, one for each row, to a list of values for each dotted name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import chain, repeat, starmap
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Floats, Ints
from streambls_services.records.dead_letters import Rejection, Rejections

MAX_DEPTH = 16
MAX_VALUES = 10_000
MAX_NAME_LENGTH = 256


class Leaf(NamedTuple):
    """The values of one field, and the rising rows that they belong to. None is a missing value."""

    rows: Ints
    values: Sequence[Any] | Floats
    types: set[type]

    @classmethod
    def of(cls, rows: Ints, values: Sequence[Any]) -> "Leaf":
        return cls(rows, values, set(map(type, values)))

    def take(self, places: list[int]) -> "Leaf":
        return Leaf.of(self.rows[places], [self.values[place] for place in places])


_Fields = Iterator[tuple[str, Leaf]]


class Selection(NamedTuple):
    """Patterns of field names. One that matches an object or an array covers all that is in it."""

    include: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def ignores(self, name: str) -> bool:
        return bool(self.ignore) and any(fnmatchcase(name, pattern) for pattern in self.ignore)

    def includes(self, name: str) -> bool:
        return not self.include or any(
            fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*") for pattern in self.include
        )

    def may_include_part_of(self, name: str) -> bool:
        return self.includes(name) or any(
            pattern.startswith(f"{name}.") or "*" in pattern for pattern in self.include
        )


def flatten(
    objects: Sequence[dict[str, Any]], selection: Selection, rejections: Rejections
) -> dict[str, Leaf]:
    sizes = np.zeros(len(objects), np.int64)
    fields = _open([("", Leaf(np.arange(len(objects)), objects, {dict}))], sizes, rejections)
    return _descend(fields, sizes, selection, rejections)


def flatten_columns(
    columns: Mapping[str, Sequence[Any]], n_rows: int, selection: Selection, rejections: Rejections
) -> dict[str, Leaf]:
    """As `flatten`, for objects whose outermost fields are already in columns."""
    rows = np.arange(n_rows)
    fields = ((name, Leaf.of(rows, columns[name])) for name in sorted(columns))
    return _descend(fields, np.full(n_rows, len(columns)), selection, rejections)


def _descend(fields: _Fields, sizes: Ints, selection: Selection, rejections: Rejections) -> dict[str, Leaf]:
    leaves: dict[str, Leaf] = {}
    for depth in range(1, MAX_DEPTH + 1):
        containers = []
        for name, field in fields:
            if selection.ignores(name):
                continue
            if len(name) > MAX_NAME_LENGTH:
                present = field.rows[[value is not None for value in field.values]]
                _reject(present, f"a field's name is longer than {MAX_NAME_LENGTH} characters", rejections)
                continue
            scalars, nested = _split(field)
            if nested and selection.may_include_part_of(name):
                containers.append((f"{name}.", nested))
            if scalars and selection.includes(name):
                # {"a.b": 1} and {"a": {"b": 1}} are one field.
                leaves[name] = _merge(leaves[name], scalars) if name in leaves else scalars
        if not containers or depth == MAX_DEPTH:
            break
        fields = _open(containers, sizes, rejections)
    for _, nested in containers:
        _reject(nested.rows, f"the record is nested more than {MAX_DEPTH} deep", rejections)
    return leaves


def _open(containers: list[tuple[str, Leaf]], sizes: Ints, rejections: Rejections) -> _Fields:
    """The fields of these objects and arrays, which count towards the size of their row."""
    for _, leaf in containers:
        sizes[leaf.rows] += np.fromiter(map(len, leaf.values), np.int64, len(leaf.rows))
    if (too_large := sizes > MAX_VALUES).any():
        _reject(np.flatnonzero(too_large), f"the record has more than {MAX_VALUES:,} values", rejections)
        containers = [
            (name, leaf.take(np.flatnonzero(~too_large[leaf.rows]).tolist())) for name, leaf in containers
        ]
    return chain.from_iterable(starmap(_children, containers))


def _reject(rows: Ints, reason: str, rejections: Rejections) -> None:
    for row in rows.tolist():
        rejections.setdefault(row, Rejection("limit", reason))


def _children(prefix: str, parent: Leaf) -> _Fields:
    objects = parent.values
    if parent.types == {list} and len(set(map(len, objects))) == 1:
        yield from _columns(prefix, range(len(objects[0])), parent.rows, objects)
        return
    if list in parent.types:
        objects = [dict(enumerate(item)) if isinstance(item, list) else item for item in objects]
    keys = sorted(set().union(*objects), key=str)
    n_values = sum(map(len, objects))
    if len(keys) > 1 and len(keys) * len(objects) == n_values:
        yield from _columns(prefix, keys, parent.rows, map(itemgetter(*keys), objects))
        return
    if len(keys) * len(objects) <= 4 * n_values:
        for key in keys:
            yield f"{prefix}{key}", Leaf.of(parent.rows, list(map(dict.get, objects, repeat(key))))
        return
    # Most rows lack most keys, so asking every row for every key would take quadratic time.
    sparse: defaultdict[Any, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
    for row, item in zip(parent.rows.tolist(), objects, strict=True):
        for key, value in item.items():
            rows, values = sparse[key]
            rows.append(row)
            values.append(value)
    for key in keys:
        yield f"{prefix}{key}", Leaf.of(np.array(sparse[key][0]), sparse[key][1])


def _columns(prefix: str, keys: Sequence[Any], rows: Ints, values: Iterable[Sequence[Any]]) -> _Fields:
    """For rows that each have a value for every key. Visiting each once keeps a wide one in the cache."""
    cells = list(chain.from_iterable(values))
    are_floats = all(map(isinstance, cells, repeat(float)))
    for place, key in enumerate(keys):
        column = cells[place :: len(keys)]
        yield f"{prefix}{key}", Leaf(rows, column, {float}) if are_floats else Leaf.of(rows, column)


def _split(leaf: Leaf) -> tuple[Leaf | None, Leaf | None]:
    """The scalars, and the objects and arrays."""
    if leaf.types.isdisjoint((dict, list)):
        return leaf, None
    if leaf.types <= {dict, list}:
        return None, leaf
    nested = np.array([isinstance(value, dict | list) for value in leaf.values])
    return leaf.take(np.flatnonzero(~nested).tolist()), leaf.take(np.flatnonzero(nested).tolist())


def _merge(first: Leaf, second: Leaf) -> Leaf:
    pairs = chain(*(zip(leaf.rows.tolist(), leaf.values, strict=True) for leaf in (first, second)))
    values = {row: value for row, value in pairs if value is not None}
    rows = sorted(values)
    return Leaf.of(np.array(rows, np.int64), [values[row] for row in rows])
