"""A file as a query whose columns c0, c1, ... hold the cells, in the file's order."""

import reprlib
from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection

from streambls_services.errors import UserError

MAX_COLUMNS = 10_000


class FileError(UserError):
    pass


@dataclass(frozen=True)
class Source:
    database: DuckDBPyConnection
    query: str
    names: list[str]
    # Columns that the file itself stores as numbers. All others hold text.
    numeric: frozenset[int] = frozenset()

    def __post_init__(self) -> None:
        check_width(len(self.names))

    def aggregate(self, expressions: list[str]) -> tuple[Any, ...]:
        """One pass over the file."""
        return tuple(
            self.database.execute(f"SELECT {', '.join(expressions)} FROM ({self.query})").fetchall()[0]
        )

    def first(self, index: int, condition: str) -> str:
        """Words for the first cell of a column that meets a condition."""
        numbered = f"SELECT row_number() OVER () AS row, c{index} FROM ({self.query})"
        row, cell = self.database.execute(f"SELECT * FROM ({numbered}) WHERE {condition} LIMIT 1").fetchall()[
            0
        ]
        return f"{reprlib.repr(cell)} in data row {row:,}"


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise FileError(f"it has more than {MAX_COLUMNS:,} columns")
    if not n_columns:
        raise FileError("it is empty")


def literal(text: str) -> str:
    """Text as an SQL constant."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
