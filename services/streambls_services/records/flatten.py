"""Nested objects, one for each row, to a list of values for each dotted name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Ints
from streambls_services.records.dead_letters import Rejection, Rejections

MAX_DEPTH = 16
MAX_VALUES = 10_000
MAX_NAME_LENGTH = 256


class Leaf(NamedTuple):
    """The values of one field, and the rising rows that they belong to. None is a missing value."""

    rows: Ints
    values: Sequence[Any]
    types: set[type]

    @classmethod
    def of(cls, rows: Ints, values: Sequence[Any]) -> "Leaf":
        return cls(rows, values, set(map(type, values)))

    def take(self, places: list[int]) -> "Leaf":
        return Leaf.of(self.rows[places], [self.values[place] for place in places])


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
    leaves: dict[str, Leaf] = {}
    sizes = np.zeros(len(objects), np.int64)

    def reject(rows: Ints, reason: str) -> None:
        for row in rows.tolist():
            rejections.setdefault(row, Rejection("limit", reason))

    level = [("", Leaf(np.arange(len(objects)), objects, {dict}))]
    for _ in range(MAX_DEPTH):
        for _, containers in level:
            sizes[containers.rows] += np.fromiter(map(len, containers.values), np.int64, len(containers.rows))
        too_large = sizes > MAX_VALUES
        if too_large.any():
            reject(np.flatnonzero(too_large), f"the record has more than {MAX_VALUES:,} values")
            level = [
                (name, leaf.take(np.flatnonzero(~too_large[leaf.rows]).tolist())) for name, leaf in level
            ]
        parents, level = level, []
        for name, child in chain.from_iterable(_children(*parent) for parent in parents):
            if selection.ignores(name):
                continue
            if len(name) > MAX_NAME_LENGTH:
                present = [value is not None for value in child.values]
                reject(child.rows[present], f"a field's name is longer than {MAX_NAME_LENGTH} characters")
                continue
            scalars, nested = _split(child)
            if nested and selection.may_include_part_of(name):
                level.append((f"{name}.", nested))
            if scalars and selection.includes(name):
                # {"a.b": 1} and {"a": {"b": 1}} are one field.
                leaves[name] = _merge(leaves[name], scalars) if name in leaves else scalars
        if not level:
            break
    for _, containers in level:
        reject(containers.rows, f"the record is nested more than {MAX_DEPTH} deep")
    return leaves


def _children(prefix: str, parent: Leaf) -> Iterator[tuple[str, Leaf]]:
    objects = parent.values
    if list in parent.types:
        objects = [dict(enumerate(item)) if isinstance(item, list) else item for item in objects]
    keys = sorted(set().union(*objects), key=str)
    n_values = sum(map(len, objects))
    if len(keys) > 1 and len(keys) * len(objects) == n_values:
        # Visiting each object once keeps a wide one in the CPU's cache.
        cells = list(chain.from_iterable(map(itemgetter(*keys), objects)))
        for place, key in enumerate(keys):
            yield f"{prefix}{key}", Leaf.of(parent.rows, cells[place :: len(keys)])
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
