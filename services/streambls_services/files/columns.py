"""Deciding how to read each column, from all of its cells."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from streambls_services.files.source import FileError, Source
from streambls_services.files.spellings import (
    COMMA,
    DAY_FIRST,
    LOOKS_LIKE_TIME,
    LOOKS_NUMERIC,
    MISSING,
    MISSING_TEXT,
    MONTH_FIRST,
    POINT,
    SPELLINGS,
    Kind,
    Spelling,
)

_LARGEST_INTEGER = 9.2e18
_MIN_SHARE_OF_CODES = 0.1


class FileColumn(NamedTuple):
    name: str
    kind: Kind
    note: str


class Reading(NamedTuple):
    kind: Kind
    note: str
    sql: str
    is_empty: bool = False


class _Numbers(NamedTuple):
    """What the first, quick pass counts. Most columns need no other."""

    plain: int
    others: int
    fractions: int
    codes: int
    same_width: bool
    largest: float | None


class _Words(NamedTuple):
    """What the second pass counts, for a column that is not plainly numeric."""

    values: int
    distinct: int
    numeric: int
    distinct_numeric: int
    times: int
    marked: int  # values with a point or a comma
    fits: dict[Spelling, int]

    @property
    def spellings(self) -> list[Spelling]:
        return [spelling for spelling, count in self.fits.items() if count == self.values]


@dataclass(frozen=True)
class _Cell:
    """SQL for the cells of one column."""

    index: int
    is_native: bool

    @property
    def text(self) -> str:
        return f"trim(c{self.index}::TEXT)"

    @property
    def has_value(self) -> str:
        return f"lower({self.text}) NOT IN {MISSING}"

    @property
    def number(self) -> str:
        number = f"nullif(TRY_CAST(c{self.index} AS DOUBLE), 'nan')"
        # DuckDB would read the category "1_2" as twelve.
        return number if self.is_native else f"CASE WHEN NOT contains(c{self.index}, '_') THEN {number} END"

    @property
    def is_code(self) -> str:
        """A leading zero, or more digits than an integer holds. `may_be` only saves time."""
        raw = f"c{self.index}"
        may_be = f"NOT contains({raw}, '.') AND ({raw} < '0:' OR strlen({raw}) > 19)"
        return rf"{may_be} AND regexp_full_match({raw}, ' *(0\d+|\d{{20,}}) *')"

    def quick_counts(self) -> list[str]:
        number, raw = self.number, f"c{self.index}"
        width = f"CASE WHEN {number} IS NOT NULL THEN strlen({raw}) END"
        return [
            f"count({number})",
            f"count(CASE WHEN {number} IS NOT NULL THEN NULL WHEN {self.has_value} THEN 1 END)",
            _count(f"{number} <> trunc({number})"),
            "0" if self.is_native else _count(self.is_code),
            "true" if self.is_native else f"min({width}) = max({width})",
            f"max(abs({number}))",
        ]

    def word_counts(self) -> list[str]:
        text, numeric = self.text, LOOKS_NUMERIC.replace("{x}", self.text)
        return [
            _count(self.has_value),
            f"approx_count_distinct(CASE WHEN {self.has_value} THEN {text} END)",
            _count(numeric),
            f"approx_count_distinct(CASE WHEN {numeric} THEN {text} END)",
            _count(LOOKS_LIKE_TIME.replace("{x}", text)),
            _count(f"regexp_matches({text}, '\\d[.,]|[.,]\\d')"),
            *(f"count({spelling.read(text)})" for spelling in SPELLINGS),
        ]

    def as_text(self, note: str) -> Reading:
        sql = f"CASE WHEN lower({self.text}) NOT IN {MISSING_TEXT} THEN nfc_normalize({self.text}) END"
        return Reading("text", note, sql)


class Survey:
    """Looks at every cell, so that an odd value late in the file is found before any row is used."""

    def __init__(self, source: Source, declared_text: Collection[int]) -> None:
        self._source = source
        self._declared_text = declared_text
        self._cells = [_Cell(index, index in source.numeric) for index in range(len(source.names))]
        counts = iter(
            source.aggregate(["count(*)", *(sql for cell in self._cells for sql in cell.quick_counts())])
        )
        self.rows: int = next(counts)
        self._numbers = {cell: _Numbers(*islice(counts, len(_Numbers._fields))) for cell in self._cells}

        open_cells = [cell for cell in self._cells if cell.index not in declared_text and not cell.is_native]
        self._words = self._count_words([cell for cell in open_cells if self._numbers[cell].others])
        if COMMA in self._decimal_marks():
            # Beside decimal commas, a plain "1.234" may well be a thousand.
            rest = [cell for cell in open_cells if cell not in self._words and self._numbers[cell].plain]
            self._words |= self._count_words(rest)

    def readings(self) -> list[Reading]:
        return [self._reading(cell) for cell in self._cells]

    def _count_words(self, cells: list[_Cell]) -> dict[_Cell, _Words]:
        if not cells:
            return {}
        counts: Any = iter(self._source.aggregate([sql for cell in cells for sql in cell.word_counts()]))
        return {
            cell: _Words._make(
                [*islice(counts, len(_Words._fields) - 1), dict(zip(SPELLINGS, counts, strict=False))]
            )
            for cell in cells
        }

    def _decimal_marks(self) -> set[Spelling]:
        """Those that some column proves."""
        marks = {words.spellings[0] for words in self._words.values() if len(words.spellings) == 1}
        if any(self._numbers[cell].fractions for cell in self._cells if cell not in self._words):
            marks.add(POINT)
        return marks & {POINT, COMMA}

    def _reading(self, cell: _Cell) -> Reading:
        numbers, words = self._numbers[cell], self._words.get(cell)
        if cell.index in self._declared_text:
            return cell.as_text("as declared")
        if numbers.codes and not (words.marked if words else numbers.fractions):
            if numbers.same_width or numbers.codes >= _MIN_SHARE_OF_CODES * numbers.plain:
                return cell.as_text("codes, whose digits are kept as written")
            raise self._odd(cell, "looks like numbers, but has the code", cell.is_code, self._remedy(cell))
        if numbers.largest == float("inf") and (not words or 2 * words.numeric >= words.values):
            raise self._odd(cell, "must be finite, but has", f"isinf({cell.number})")
        if words and (numbers.others or words.marked):
            return self._spelled(cell, words)
        if not numbers.plain:
            return cell.as_text("no values")._replace(is_empty=True)
        sql = cell.number
        if not numbers.fractions and (numbers.largest or 0) < _LARGEST_INTEGER:
            sql = f"TRY_CAST(c{cell.index} AS BIGINT)"
        return Reading("number", self._missing(numbers.plain), sql)

    def _spelled(self, cell: _Cell, words: _Words) -> Reading:
        fitting = words.spellings
        if fitting == [POINT, COMMA] and words.marked:
            if len(marks := self._decimal_marks()) != 1:
                remedy = "the mark could be for decimals or for thousands. Save it without thousands marks"
                raise self._odd(cell, "has", f"regexp_matches({cell.text}, '\\d[.,]')", remedy)
            fitting = list(marks)
        if fitting == [DAY_FIRST, MONTH_FIRST]:
            remedy = "no date shows whether the day or the month comes first. Write them as 2024-01-31"
            raise self._odd(cell, "has", cell.has_value, remedy)
        if fitting:
            note = "; ".join(filter(None, [fitting[0].note, self._missing(words.values)]))
            return Reading(fitting[0].kind, note, fitting[0].read(cell.text))

        if 2 * words.numeric >= words.values or 2 * words.distinct_numeric > words.distinct + 2:
            raise self._misfit(cell, words, "number")
        if (
            2 * max(words.times, *(n for spelling, n in words.fits.items() if spelling.kind == "time"))
            > words.values
        ):
            raise self._misfit(cell, words, "time")
        return cell.as_text("")

    def _misfit(self, cell: _Cell, words: _Words, kind: Kind) -> FileError:
        usual = max((spelling for spelling in SPELLINGS if spelling.kind == kind), key=words.fits.__getitem__)
        misfit = f"{cell.has_value} AND {usual.read(cell.text)} IS NULL"
        return self._odd(cell, f"looks like {kind}s, but has", misfit, self._remedy(cell))

    def _remedy(self, cell: _Cell) -> str:
        return (
            f"mend that cell, or read the column as categories with --text {self._source.names[cell.index]!r}"
        )

    def _odd(self, cell: _Cell, verb: str, condition: str, remedy: str = "") -> FileError:
        message = (
            f"column {self._source.names[cell.index]!r} {verb} {self._source.first(cell.index, condition)}"
        )
        return FileError(f"{message}: {remedy}" if remedy else message)

    def _missing(self, n_values: int) -> str:
        return f"{self.rows - n_values:,} missing" if n_values < self.rows else ""


def _count(condition: str) -> str:
    return f"count(CASE WHEN {condition} THEN 1 END)"
