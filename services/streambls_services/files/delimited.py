"""CSV and its kin: finding the separator and the header."""

import csv
from collections import Counter
from itertools import islice

from duckdb import DuckDBPyConnection

from streambls_services.files.source import FileError, Source, check_width, literal

_HEAD_LINES = 200
_MAX_TITLE_ROWS = 30
_TOTALS = "('total', 'totals', 'total:', 'grand total', 'sum')"
# A comma is the likeliest to occur by chance, so it loses ties.
_SEPARATORS = "\t;|,"
# DuckDB's own detection may drop rows that it takes for titles or comments. With a null string that no
# file holds, NULL means that a row ended early. Only lenient mode takes mixed line ends.
_OPTIONS = (
    "auto_detect=false, header=false, strict_mode=false, null_padding=true, parallel=false, nullstr=chr(1)"
)


def delimited_source(database: DuckDBPyConnection, file: str) -> Source:
    whole_lines = "columns={line: 'TEXT'}, sep=chr(2), quote=chr(3), escape=chr(3)"
    head = f"SELECT * FROM read_csv({file}, {_OPTIONS}, {whole_lines})"
    lines = [f"{line or ''}\n" for (line,) in database.execute(f"{head} LIMIT {_HEAD_LINES}").fetchall()]
    separator = max(_SEPARATORS, key=lambda separator: _regular_rows(_split(lines, separator)))
    rows = _split(lines, separator)
    if not rows:
        raise FileError("it is empty")
    header = _find_header(rows)
    names = rows[header]
    check_width(len(names))

    # One column more than the header has, to catch rows that are too long.
    cells = [f"c{index}" for index in range(len(names) + 1)]
    columns = ", ".join(f"{cell}: 'TEXT'" for cell in cells)
    dialect = f"sep={literal(separator)}, quote='\"', escape='\"'"
    records = f"""
        SELECT *, row_number() OVER () - {header + 1} AS row, lead(false, 1, true) OVER () AS is_last
        FROM read_csv({file}, {_OPTIONS}, columns={{{columns}}}, {dialect})
        WHERE regexp_matches(concat({", ".join(cells)}), '[^\\s\\pZ]')"""
    return Source(database, f"SELECT * FROM ({records}) WHERE {_is_data(names, separator)}", names)


def _is_data(names: list[str], separator: str) -> str:
    """A condition that is false down to the header, and raises an error on a row that is not one of data."""
    last = max(index for index, name in enumerate(names) if name)
    swallowed_row = literal(f"\\n([^\\n]*[{separator}]){{{max(last, 1)}}}")
    problems = {
        f"trim(c{len(names)}) <> ''": f"has more fields than the {len(names)} of the header",
        f"c{last} IS NULL": f"has fewer fields than the {len(names)} of the header",
        f"is_last AND regexp_matches(c{last}, {swallowed_row})": "opens a quote that is never closed",
        f"is_last AND lower(trim(c0)) IN {_TOTALS}": "is a total; remove it",
    }
    cases = " ".join(
        f"WHEN {condition} THEN error(format('data row {{:,}} {words}', row))"
        for condition, words in problems.items()
    )
    return f"CASE WHEN row < 1 THEN false {cases} ELSE true END"


def _split(lines: list[str], separator: str) -> list[list[str]]:
    try:
        records = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return [[cell.strip() for cell in record] for record in records if "".join(record).strip()]


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _regular_rows(rows: list[list[str]]) -> int:
    width = _usual_width(rows) if rows else 0
    return sum(len(row) == width for row in rows) if width > 1 else 0


def _find_header(rows: list[list[str]]) -> int:
    """The first row to name most of the columns in use. A title fills only a cell or two."""
    width = _usual_width(rows)
    in_use = sum(any(row[index] for row in rows if len(row) == width) for index in range(width))
    for index, row in enumerate(islice(rows, _MAX_TITLE_ROWS)):
        if sum(map(bool, row)) > max(in_use / 2, in_use - 3):
            return index
    raise FileError(f"none of its first {_MAX_TITLE_ROWS} rows names the columns")
