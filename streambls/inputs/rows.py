"""Tables to what kernels read: a key for each column, and the values, both in the keys' order.

A key is a hash of the column's name, doubled, plus one for a text column. Sorting by it is what makes
the order of a dict or a dataframe irrelevant, to the last bit.
"""

from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.inputs.table import DERIVED, MAX_MAGNITUDE, Column, Memo, Table, Texts, text_code

MAX_FEATURES = 10_000
# The keys of derived columns come after all others.
FIRST_DERIVED_KEY = 1 << 60


class Rows(NamedTuple):
    keys: Ints
    values: Floats
    texts: Texts = {}  # noqa: RUF012 (never changed). In the order of their names.
    changes: dict[str, Any] | None = None  # for the schema that read a dict to `apply`, once it is learned


def column_key(column: Column) -> int:
    return (
        2 * int(text_code(column.name)) + column.is_text + FIRST_DERIVED_KEY * column.name.startswith(DERIVED)
    )


key_of = Memo(lambda name: column_key(Column(name))).__getitem__


def in_order(keys: list[int]) -> tuple[Ints, Ints]:
    """The keys sorted, and where each was."""
    given = np.array(keys, np.int64)
    order = given.argsort(kind="stable")
    return given[order], order


def from_table(table: Table) -> Rows:
    given = np.ascontiguousarray(table.values, np.float64)
    if given.shape != (len(table), len(table.columns)):
        raise ValueError(f"the table has {len(table.columns)} columns, but values of shape {given.shape}")
    if len(table.columns) > MAX_FEATURES:
        check_width(np.count_nonzero(given == given, axis=1).max(initial=0))
    keys, order = sorted_keys(table.columns)
    values = np.empty_like(given)
    if not arrange(given, order, values):
        row, position = np.argwhere(np.abs(given) > MAX_MAGNITUDE)[0]
        raise ValueError(
            f"feature {table.columns[position].name!r} in row {row} is beyond ±{MAX_MAGNITUDE:g}"
        )
    return Rows(keys, values, dict(sorted(table.texts.items())))


@kernel
def arrange(given: Floats, order: Ints, values: Floats) -> bool:
    """Put the columns in this order. Returns whether all values are within the limit."""
    is_too_large = False
    for row in range(len(values)):
        for position in range(len(order)):
            value = values[row, position] = given[row, order[position]]
            is_too_large |= abs(value) > MAX_MAGNITUDE
    return not is_too_large


@lru_cache(maxsize=64)
def sorted_keys(columns: tuple[Column, ...]) -> tuple[Ints, Ints]:
    if len(set(columns)) < len(columns):
        raise ValueError(f"feature {Counter(columns).most_common(1)[0][0].name!r} is given twice")
    return in_order([*map(column_key, columns)])


def check_width(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(f"a row has {n_features:,} features, and the limit is {MAX_FEATURES:,}")
