"""The ways in which a value may be written in a file."""

import json
import re
from collections.abc import Callable
from datetime import date, datetime
from typing import Any, Literal, NamedTuple

from streambls.inputs.values import NO_VALUE

Kind = Literal["number", "text", "boolean", "time", "nested"]

# "None" and "?" are fair names for a category, but not for a number.
MISSING_TEXT = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"])
MISSING = MISSING_TEXT | NO_VALUE

_MINUS = "\N{MINUS SIGN}"
_GAPS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:n]: number for number, name in enumerate(_MONTHS.split(), 1) for n in (3, 9)}


class Spelling(NamedTuple):
    kind: Kind
    note: str
    read: Callable[[str], Any]  # gives the value as an event has it, or None where the text does not fit


def _digits(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}{_GAPS}][0-9]{{3}})+"
    return rf"(?:(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"


def _number(note: str, decimal: str, thousands: str) -> Spelling:
    fits = re.compile(f"[-+{_MINUS}]?{_digits(decimal, thousands)}").fullmatch
    marks = str.maketrans(decimal + _MINUS, ".-", thousands + _GAPS)

    def read(text: str) -> float | None:
        if not fits(text):
            return None
        plain = text.translate(marks)
        return int(plain) if len(plain) < 21 and plain.lstrip("+-").isdigit() else float(plain)

    return Spelling("number", note, read)


_PARTS = {
    "D": r"(?P<day>\d\d?)",
    "M": r"(?P<month>\d\d?)",
    "N": r"(?P<month>[a-z]{3,9})",
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d{4}|\d\d)",
}
_CLOCK = (
    r"(?:[ T](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<part>\.\d+)?)?(?: (?P<half>[ap])m)?)?"
)


def _time(note: str, *dates: str) -> Spelling:
    patterns = [re.compile(each.translate(str.maketrans(_PARTS)) + _CLOCK, re.I | re.A) for each in dates]

    def read(text: str) -> str | None:
        found = next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None)
        if found is None:
            return None
        year, hour = int(found["year"]), int(found["hour"] or 0)
        if len(found["year"]) == 2:
            year += 2000 if year < 69 else 1900
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"] in "pP")
        try:
            month = _MONTH_NUMBERS.get(found["month"].lower()) or int(found["month"])
            clock = hour, int(found["minute"] or 0), int(found["second"] or 0)
            return datetime(year, month, int(found["day"]), *clock).isoformat() + (found["part"] or "")
        except ValueError:
            return None

    return Spelling("time", note, read)


_is_iso = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"
    r"(?:Z|[+-]\d\d(?::?\d\d)?| UTC)?)?",
    re.A,
).fullmatch


def _read_iso(text: str) -> str | None:
    """Kept as written: the offset says what the clock on the wall showed."""
    try:
        if not (_is_iso(text) and date.fromisoformat(text[:10])):
            return None
    except ValueError:
        return None
    return text.replace(" UTC", "Z").replace(" ", "T") if " " in text else text


def _read_nested(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=lambda _: None) if text.startswith(("{", "[")) else None
    except ValueError, RecursionError:
        return None


BOOLEAN = Spelling("boolean", "", lambda text: {"true": True, "false": False}.get(text.lower()))
POINT = _number("with a decimal point, thousands marks removed", ".", ",")
COMMA = _number("with a decimal comma", ",", ".")
ISO = Spelling("time", "", _read_iso)
DAY_FIRST = _time("day first", "D/M/y", "D-M-y")
MONTH_FIRST = _time("month first", "M/D/y", "M-D-y")
NESTED = Spelling("nested", "", _read_nested)

SPELLINGS = (
    BOOLEAN,
    POINT,
    COMMA,
    ISO,
    _time("year first", "Y/M/D", "Y-M-D", r"Y\.M\.D"),
    DAY_FIRST,
    MONTH_FIRST,
    _time("day first", r"D\.M\.Y", r"(?=\d\d\.\d\d)D\.M\.y"),
    _time("with month names", "D N y", "D-N-y", "N D,? y"),
    NESTED,
)

_EITHER = f"(?:{_digits('.', ',')}|{_digits(',', '.')})"
_CURRENCY = "$¢£¤¥\u20a0-\u20c0"
_UNIT = rf"(?:[^\W\d_]|[°%/²³{_CURRENCY}]){{1,8}}"
# Also "$5", "(5)", "5-", "5 %", "5 kg" and "5.1kg", but neither "5th" nor "12A".
looks_numeric = re.compile(
    rf"[-+{_MINUS}(]?(?:[{_CURRENCY}]\s?)?[-{_MINUS}]?{_EITHER}(?:\s?[%{_CURRENCY})-]|\s{_UNIT})?"
    rf"|-?\d+[.,]\d+{_UNIT}"
).fullmatch
looks_like_time = re.compile(
    r"(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -][A-Za-z]{3}[ -]\d{4}|[A-Za-z]{3} \d\d?,? \d{4})(?:[T ]\d|$)"
).match
# A leading zero, or more digits than an integer holds.
is_code = re.compile(r"0[0-9]+|[0-9]{20,}").fullmatch
has_mark = re.compile(r"\d[.,]|[.,]\d").search
is_infinite = re.compile(r"[-+]?inf(?:inity)?", re.I).fullmatch
