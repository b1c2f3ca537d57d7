"""The columnar batch that every learner, monitor and journal works on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Bools, Floats, Ints
from streambls.storage import sparse, stored

# Squares and sums of squares of anything smaller stay finite.
MAX_MAGNITUDE = 1e100
# It starts the name of each column that a model adds to the rows that it serves.
DERIVED = "\x1f"
_MAX_REMEMBERED = 65_536
_MAX_REMEMBERED_LENGTH = 256

# By field, the free text of each row, or None.
Texts = dict[str, list[str | None]]


@stored("column")
class Column(NamedTuple):
    name: str
    is_text: bool = False
    is_derived: bool = False  # made from a field, as the hour of a time is. Models pay it no heed.


@stored("table", holds=lambda table: table.values.shape[1:] == (len(table.columns),))
@dataclass(frozen=True)
class Table:
    """Rows of features as one C-ordered matrix, in which NaN stands for a missing value.

    A text column holds the `text_code` of each string. A name that carries numbers in some rows and
    strings in others has two columns. Neither the order of the columns nor a column without
    values changes what a model does. A string that is `prose` is in `texts` as well as having its code.
    """

    columns: tuple[Column, ...]
    values: Floats
    texts: Texts = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints | Bools | slice) -> Table:
        texts: Texts = {}
        if self.texts:
            places = np.arange(len(self))[rows].tolist()
            taken = {name: [column[place] for place in places] for name, column in self.texts.items()}
            texts = {name: column for name, column in taken.items() if any(column)}
        return Table(self.columns, self.values[rows], texts)

    def with_columns(self, columns: tuple[Column, ...], values: Floats) -> Table:
        return Table(self.columns + columns, np.hstack((self.values, values)), self.texts)

    @staticmethod
    def stack(tables: Sequence[Table], places: Sequence[Ints] | None = None) -> Table:
        """The rows of tables that may differ in columns, in turn, or each table's at its `places`."""
        n_rows = sum(map(len, tables))
        if places is None:
            places = np.split(np.arange(n_rows), np.cumsum([len(table) for table in tables]))
        columns = tuple(dict.fromkeys(column for table in tables for column in table.columns))
        positions = {column: position for position, column in enumerate(columns)}
        values = np.full((n_rows, len(columns)), np.nan)
        texts: Texts = {}
        for table, rows in zip(tables, places, strict=False):
            if table.columns == columns:
                values[rows] = table.values
            else:
                values[rows[:, None], [positions[column] for column in table.columns]] = table.values
            for name, column in table.texts.items():
                if name not in texts:
                    texts[name] = [None] * n_rows
                for row, text in zip(rows.tolist(), column, strict=True):
                    texts[name][row] = text
        return Table(columns, values, texts)

    def __getstate__(self) -> dict[str, Any]:
        state = {"columns": self.columns, "values": sparse.split(self.values)}
        return state | {"texts": self.texts} if self.texts else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, values=sparse.unpack(state["values"]), texts=state.get("texts", {}))


class Memo[Result](dict[str, Result]):
    """A function's results for recent short texts. A look-up is quicker than a call to an `lru_cache`."""

    def __init__(self, function: Callable[[str], Result]) -> None:
        self._function = function

    def __missing__(self, text: str) -> Result:
        if len(self) >= _MAX_REMEMBERED:
            self.clear()
        result = self._function(text)
        if len(text) <= _MAX_REMEMBERED_LENGTH:
            self[text] = result
        return result


def hash_text(text: str) -> float:
    """52 bits, which a float holds exactly and which are the same in every process."""
    digest = blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return float(int.from_bytes(digest, "little") >> 12)


text_code = Memo(hash_text).__getitem__
