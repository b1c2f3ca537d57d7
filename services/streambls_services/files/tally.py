"""What the cells of one column have shown so far."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from types import NoneType
from typing import Any, NamedTuple

import msgspec

from streambls_services.files.spellings import (
    MISSING,
    POINT,
    SPELLINGS,
    Spelling,
    has_mark,
    is_code,
    is_infinite,
    looks_like_time,
    looks_numeric,
)

FEW_VALUES = 100
_LONG_CODE = 20
_FIRST_ROWS, _LONG_RUN = 20, 50
_is_ungrouped = re.compile(r"[-+.eE0-9]+").fullmatch
_decode_numbers = msgspec.json.Decoder(list[int | float | None]).decode


class Cell(NamedTuple):
    row: int
    text: str


def plain_numbers(cells: Sequence[str]) -> list[Any] | None:
    """The values, if each cell is empty or a number as JSON writes it. Most columns need no slower way."""
    text = ",".join(cells if all(cells) else [cell or "null" for cell in cells])
    try:
        numbers = _decode_numbers(f"[{text}]")
    except msgspec.MsgspecError, UnicodeError:
        return None
    has_long_code = (
        text.count(".") < len(cells) and max(map(len, cells)) >= _LONG_CODE and any(map(is_code, cells))
    )
    return numbers if len(numbers) == len(cells) and not has_long_code else None


class Tally:
    def __init__(self) -> None:
        self.n_values = self.n_numeric = self.n_times = self.n_codes = 0
        self.misfits: dict[Spelling, Cell] = {}  # the first cell that each does not fit
        self.firsts: dict[
            str, Cell
        ] = {}  # the first value, word, code, infinity and decimal or thousands mark
        self.is_plain = True  # no number needs respelling
        self.widths: set[int] = set()  # of the numbers
        # The first few distinct ones.
        self.numerals: set[str] = set()
        self.words: set[int] = set()

    @property
    def spellings(self) -> list[Spelling]:
        return [spelling for spelling in SPELLINGS if spelling not in self.misfits]

    @property
    def has_late_words(self) -> bool:
        """Whether a reader that takes one row at a time might be sure of numbers before a word comes."""
        return (
            "word" in self.firsts
            and (self.n_numeric + self.n_times) > 0
            and (self.firsts["word"].row > _FIRST_ROWS or self.n_numeric + self.n_times > _LONG_RUN)
        )

    def add(self, cells: Sequence[Any], n_before: int, has_types: bool) -> None:
        if self._has_seen_numbers_enough() and (
            count := _count_numbers(cells, has_types, "mark" in self.firsts)
        ):
            self.n_values += count
            self.n_numeric += count
            return
        if has_types:
            is_native = str not in set(map(type, cells))
            cells = _as_texts(cells)
            if is_native and (first := next(filter(None, cells), None)):
                # A number that was stored as one has a decimal point, whatever other columns have.
                for spelling in SPELLINGS:
                    if spelling.kind == "number" and spelling is not POINT:
                        self.misfits.setdefault(spelling, Cell(n_before + cells.index(first) + 1, first))
        joined = "".join(cells)
        is_plain = " " not in joined and "null" not in joined and plain_numbers(cells) is not None
        if not is_plain:
            cells = list(map(str.strip, cells))

        def first_of(texts: Iterable[str]) -> Cell | None:
            text = next(iter(texts), None)
            return None if text is None else Cell(n_before + cells.index(text) + 1, text)

        def note(name: str, texts: Iterable[str]) -> None:
            if name not in self.firsts and (cell := first_of(texts)):
                self.firsts[name] = cell

        if is_plain:
            values = numerals = list(filter(None, cells))
            self.n_values += len(values)
            self.n_numeric += len(values)
            note("mark", filter(has_mark, values) if "." in joined else ())
        else:
            values, numerals = self._count_words(cells, note)
        note("value", values)
        for spelling in self.spellings:
            # Digits alone are a number, whichever the decimal mark.
            if is_plain and spelling.kind == "number" and (spelling is POINT or "mark" not in self.firsts):
                continue
            if misfit := first_of(text for text in values if spelling.read(text) is None):
                self.misfits[spelling] = misfit
        if len(self.widths) < 2:
            self.widths.update(map(len, numerals))
        if len(self.numerals) <= FEW_VALUES:
            self.numerals.update(islice(dict.fromkeys(numerals), FEW_VALUES + 1))

    def _has_seen_numbers_enough(self) -> bool:
        """Whether more numbers of the same sort would change nothing but the counts."""
        return self.spellings == [POINT] and len(self.numerals) > FEW_VALUES and len(self.widths) > 1

    def _count_words(
        self, cells: Sequence[str], note: Callable[[str, Iterable[str]], None]
    ) -> tuple[list[str], list[str]]:
        """The distinct values, and those of them that look like numbers."""
        counts = Counter(cells)
        values = [text for text in counts if len(text) > 16 or text.lower() not in MISSING]
        times = set(filter(looks_like_time, values))
        numerals = [text for text in values if text not in times and looks_numeric(text)]
        codes = list(filter(is_code, numerals))
        self.n_values += sum(map(counts.__getitem__, values))
        self.n_times += sum(map(counts.__getitem__, times))
        self.n_numeric += sum(map(counts.__getitem__, numerals))
        self.n_codes += sum(map(counts.__getitem__, codes))
        self.is_plain &= all(map(_is_ungrouped, numerals))
        known = set(numerals)
        words = [text for text in values if text not in known]
        if len(self.words) <= FEW_VALUES:
            self.words.update(map(hash, words[: FEW_VALUES + 1]))
        note("code", codes)
        note("word", (text for text in words if text not in times))
        note("mark", filter(has_mark, numerals))
        note("infinity", (text for text in numerals if abs(POINT.read(text) or 0) == math.inf))
        note("infinity", filter(is_infinite, words))
        return values, numerals


def _count_numbers(cells: Sequence[Any], has_types: bool, may_have_marks: bool) -> int:
    """0 unless every value is a finite number that could not be a code."""
    numbers = cells if has_types else plain_numbers(cells)
    kinds = set(map(type, numbers or ()))
    if not numbers or not kinds <= {int, NoneType, float if may_have_marks else int}:
        return 0
    if has_types and max(map(abs, filter(None, numbers)), default=0) >= 10 ** (_LONG_CODE - 1):
        return 0
    return len(numbers) - (numbers.count(None) if NoneType in kinds else 0)


def _as_texts(values: Sequence[Any]) -> list[str]:
    if set(map(type, values)) <= {int, float, bool, str}:
        return list(map(str, values))
    return [
        value
        if type(value) is str
        else ""
        if value is None
        else "{}"
        if isinstance(value, dict | list)
        else str(value)
        for value in values
    ]
