"""Many times in the usual forms of ISO 8601, read at once."""

from collections.abc import Sequence
from itertools import compress, repeat
from operator import is_not
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streambls.arrays import Floats, Ints
from streambls.compiled import internal, kernel

Bytes = NDArray[np.uint8]

_END, _DASH, _PLUS, _COLON, _POINT, _SPACE, _T, _Z, _ZERO = b"\n-+:. TZ0"
# Whatever is made of it is out of range.
_BAD = -(10**6)
# Days from 1 March of the year 0 to 1970.
_EPOCH_DAY = 719_468


def parse_times(texts: Sequence[Any]) -> tuple[Floats, Floats] | None:
    """The `wall_seconds` of each text, and its clock's offset from UTC. None gives NaN.

    Returns None if they have to be read one by one.
    """
    is_given = [*map(is_not, texts, repeat(None))]
    try:
        # The padding lets the kernel look past a text that is too short.
        data = np.frombuffer("\n".join([*compress(texts, is_given), " " * 32]).encode("ascii"), np.uint8)
    except TypeError, ValueError:
        return None
    given = np.frombuffer(bytes(is_given), bool)
    micros = np.empty((2, np.count_nonzero(given)), np.int64)
    if _read_all(data, micros) != len(data) - 32 or (np.abs(micros[0]) >= 2**53).any():
        return None
    read = np.full((2, len(texts)), np.nan)
    read[0, given], read[1, given] = micros / 1e6
    return read[0], read[1]


@kernel
def _read_all(data: Bytes, micros: Ints) -> int:
    """Returns where the last time ended, or −1."""
    at = 0
    for row in range(micros.shape[1]):
        year = 100 * _pair(data, at, 100) + _pair(data, at + 2, 100)
        month, day = _pair(data, at + 5, 13), _pair(data, at + 8, 32)
        if min(year, month, day) < 1 or data[at + 4] != _DASH or data[at + 7] != _DASH:
            return -1
        days = _first_day(year, month) + day - 1
        at, clock, fraction, offset = at + 10, 0, 0, 0
        if data[at] == _T or data[at] == _SPACE:
            clock = 3600 * _pair(data, at + 1, 24) + 60 * _pair(data, at + 4, 60)
            if data[at + 3] != _COLON:
                return -1
            at += 6
            if data[at] == _COLON:
                clock, at = clock + _pair(data, at + 1, 60), at + 3
                if data[at] == _POINT and _is_digit(data[at + 1]):
                    at, unit = at + 1, 100_000
                    while _is_digit(data[at]):
                        at, unit, fraction = at + 1, unit // 10, fraction + unit * (data[at] - _ZERO)
            if data[at] == _Z:
                at += 1
            elif data[at] == _PLUS or data[at] == _DASH:
                sign, offset, at = 1 if data[at] == _PLUS else -1, 60 * _pair(data, at + 1, 24), at + 3
                if data[at] != _END:
                    at += 3 if data[at] == _COLON else 2
                    offset += _pair(data, at - 2, 60)
                if offset < 0:
                    return -1
                offset *= 60 * sign
        if clock < 0 or days >= _first_day(year, month + 1) or data[at] != _END:
            return -1
        micros[0, row], micros[1, row] = (86_400 * days + clock) * 10**6 + fraction, offset * 10**6
        at += 1
    return at


@internal
def _first_day(year: int, month: int) -> int:
    """Of a month from 1 to 13, since 1970. Years that start in March have their leap day last."""
    year, month = (year, month - 3) if month > 2 else (year - 1, month + 9)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - _EPOCH_DAY


@internal
def _pair(data: Bytes, at: int, limit: int) -> int:
    value = 10 * (int(data[at]) - _ZERO) + int(data[at + 1]) - _ZERO
    return value if _is_digit(data[at]) and _is_digit(data[at + 1]) and value < limit else _BAD


@internal
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9
