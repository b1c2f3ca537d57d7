"""What one raw value means, wherever it comes from. A `ValueError` holds the end of a sentence about it."""

import math
import re
import reprlib
import sys
from datetime import date, time, timedelta
from decimal import Decimal
from math import nan
from typing import Any
from uuid import UUID

import numpy as np

from streambls.inputs.prose import prose
from streambls.inputs.table import MAX_MAGNITUDE, Memo, hash_text, text_code
from streambls.inputs.times import epoch_seconds, parse_time, wall_seconds

_NUMPY_CODES = "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
OWN_NUMBERS = frozenset({float, int, bool})
# The types whose value is simply their float, up to `MAX_EXACT`.
NUMBER_KINDS = OWN_NUMBERS | {Decimal, *(np.dtype(code).type for code in _NUMPY_CODES)}
MAX_EXACT = 2.0**53

NO_VALUE = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "nil", "none", "\\n", "?", "-", "--", "."}
    | {"unknown", "unavailable", "undefined", "missing", "not available"}
)

# A BLANK is a word for no value. A CODE is a number whose digits matter: "007", or one too long for a float.
TEXT, BLANK, NUMBER, CODE, TIME, MISSING = range(6)
# One of those kinds; the number, or a time's seconds; the code of the category; and the free text.
Meaning = tuple[int, float, float, str | None]
NOTHING: Meaning = (MISSING, nan, nan, None)

_NUMERAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
# Leading zeros, and what a short hexadecimal hash may happen to be.
_CODE = re.compile(r"[-+]?0\d+|\d+[eE]\d\d+", re.ASCII)
_BOOLEANS = {"false": 0.0, "true": 1.0}
_NO_NUMBERS = (str, np.ndarray, np.complexfloating)


def meaning(value: Any) -> Meaning:
    if isinstance(value, str):
        return meaning_of_text(value)
    if type(value) in OWN_NUMBERS and abs(value) < MAX_EXACT:
        return NUMBER, float(value), nan, None
    if is_missing(value):
        return NOTHING
    if isinstance(value, date):
        return TIME, wall_seconds(value), nan, None
    if isinstance(value, np.datetime64):
        return meaning(value.astype("datetime64[us]").item())
    if isinstance(value, timedelta | np.timedelta64):
        return NUMBER, float(value / np.timedelta64(1, "s")), nan, None
    if isinstance(value, bytes | UUID | time):
        return category(value)
    if type(value) is np.ndarray and value.ndim == 0:
        return meaning(value[()])
    converted = _within_limit(value)
    if abs(converted) >= MAX_EXACT and isinstance(value, int | np.integer | Decimal):
        return CODE, converted, text_code(str(int(value))), None
    return NUMBER, converted, nan, None


def _read_text(text: str) -> Meaning:
    word = text.strip()
    if not word:
        return NOTHING
    if _NUMERAL.fullmatch(word) and abs(converted := float(word)) <= MAX_MAGNITUDE:
        is_code = _CODE.fullmatch(word) or (abs(converted) >= MAX_EXACT and word.lstrip("+-").isdigit())
        return (CODE, converted, hash_text(word), None) if is_code else (NUMBER, converted, nan, None)
    if (lowered := word.lower()) in _BOOLEANS:
        return NUMBER, _BOOLEANS[lowered], nan, None
    if lowered in NO_VALUE:
        return BLANK, nan, text_code(text), None
    if moment := parse_time(word):
        return TIME, wall_seconds(moment), nan, None
    return TEXT, nan, hash_text(text), prose(text)


meaning_of_text = Memo(_read_text).__getitem__


def category(value: Any) -> Meaning:
    """The meaning of a value in a field that is known to hold categories."""
    return NOTHING if is_missing(value) else category_of_text(as_text(value))


def _read_category(text: str) -> Meaning:
    if not text:
        return NOTHING
    return TEXT, nan, hash_text(text), None if text.strip().lower() in NO_VALUE else prose(text)


category_of_text = Memo(_read_category).__getitem__


def as_number(value: object) -> float:
    """NaN for a missing value."""
    kind, converted, _, _ = (TEXT, nan, nan, None) if isinstance(value, dict | list) else meaning(value)
    if kind in (TEXT, TIME):
        raise ValueError(f"must be a number, not {reprlib.repr(value)}")
    return converted


def as_seconds(value: object) -> float:
    """Seconds since 1970 on the clock that the value shows, or NaN for a missing value."""
    if type(value) is str and (moment := parse_time(value)):  # Few repeat, so they are not remembered.
        return wall_seconds(moment)
    kind, converted, _, _ = meaning(value)
    if kind == TEXT:
        # A month is a time only where one is asked for, as 2010-11 may also name a season.
        if len(text := str(value)) == len("2024-01") and (month := parse_time(f"{text}-01")):
            return wall_seconds(month)
        raise ValueError(f"must be an ISO 8601 time, not {reprlib.repr(value)}")
    return converted if kind == TIME else epoch_seconds(converted)


def as_text(value: object) -> str:
    """One spelling for 7, 7.0 and "7", and for true and "true"."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, dict | list):
        raise ValueError("must be a string, a number or a boolean")
    return str(int(value) if isinstance(value, float | np.floating) and value.is_integer() else value)


def is_missing(value: object) -> bool:
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    differs: object = value != value
    return differs is True or differs is np.True_


def number(value: object, subject: str) -> float:
    """The value as a float that is safe to learn from, or a `ValueError` about the subject."""
    if is_missing(value):
        raise ValueError(f"{subject} is missing")
    try:
        return _within_limit(value)
    except ValueError as error:
        raise ValueError(f"{subject} {error}") from None


def _within_limit(value: object) -> float:
    if not hasattr(value, "__float__") or isinstance(value, _NO_NUMBERS):
        raise ValueError(f"has a value of the unusable type {type(value).__name__}")
    try:
        converted = float(value)
    except OverflowError:
        converted = math.inf
    if not abs(converted) <= MAX_MAGNITUDE:
        raise ValueError(f"is {converted}, but must be finite and within ±{MAX_MAGNITUDE:g}")
    return converted
