"""What a single value means. Each reader raises ValueError with the end of a sentence about the field."""

import math
import re
import reprlib
from datetime import date, datetime
from decimal import Decimal

from streambls.inputs.table import MAX_MAGNITUDE
from streambls_services.shard.settings import FieldType

_NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
# Leading zeros, or more digits than a float holds, make a string of digits a code.
_CODE = re.compile(r"\s*\+?(0\d+|\d{16,}|\d+[eE]\d{3,})\s*", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_BLANKS = frozenset({"", "na", "n/a", "nan", "null", "none"})
_BOOLEANS = {"false": 0.0, "true": 1.0}
_EPOCH = datetime(1970, 1, 1)
# As seconds this is the year 5138, and as milliseconds 1973.
_LEAST_MILLISECONDS = 1e11


def type_of(value: object) -> FieldType | None:
    """The type that a field takes from its first value, or None if the value says nothing."""
    if isinstance(value, int | float | Decimal):
        return "number" if value == value else None
    if isinstance(value, date):
        return "time"
    if not isinstance(value, str):
        return None if value is None else "text"
    word = value.strip().lower()
    if word in _BLANKS:
        return None
    if word in _BOOLEANS or (_NUMBER.fullmatch(value) and not _CODE.fullmatch(value)):
        return "number"
    return "time" if _parse_time(value) else "text"


def as_number(value: object) -> float:
    if value is None:
        return math.nan
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        word = value.strip().lower()
        if word in _BLANKS or word in _BOOLEANS:
            return _BOOLEANS.get(word, math.nan)
    elif isinstance(value, str | int | float | Decimal):
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if abs(number) > MAX_MAGNITUDE:
            raise ValueError(f"is beyond ±{MAX_MAGNITUDE:g}")
        return number
    raise ValueError(f"must be a number, not {reprlib.repr(value)}")


def as_seconds(value: object) -> float:
    """Seconds since 1970 on the wall clock that the value shows, so that 09:00 is morning anywhere."""
    moment = _parse_time(value) if isinstance(value, str) else value
    if isinstance(moment, datetime):
        return (moment.replace(tzinfo=None) - _EPOCH).total_seconds()
    if isinstance(moment, date):
        return (moment - _EPOCH.date()).total_seconds()
    try:
        number = as_number(value)
    except ValueError:
        raise ValueError(f"must be an ISO 8601 time, not {reprlib.repr(value)}") from None
    return number / 1000 if abs(number) >= _LEAST_MILLISECONDS else number


def as_text(value: object) -> str:
    """One spelling for 7, 7.0 and "7", and for true and "true"."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, dict | list):
        raise ValueError("must be a string, a number or a boolean")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _parse_time(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text) if _DATE.match(text) else None
    except ValueError:
        return None
