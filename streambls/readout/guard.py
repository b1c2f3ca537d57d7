"""Tells a wild label from a heavy tail, in a row of `GUARD_SIZE` floats that starts as zeros.

An error is cut down to a few times the largest that was lately believed. A heavy tail keeps that record
high, so hardly any of it is cut and the mean stays right. Errors that keep coming raise it threefold each,
so a new level is soon followed.
"""

import math

from streambls.arrays import Floats
from streambls.compiled import kernel

# The errors seen; their recent mean size; their root mean square over a longer time; the record.
SEEN, TYPICAL, SPREAD, _RECORD = range(4)
GUARD_SIZE = 4
# There is no telling an outlier among this many first labels.
UNGUARDED_ROWS = 8
_NO_ERROR = 1e-150


@kernel
def ceiling(guard: Floats) -> float:
    """The largest error that would be believed."""
    return max(8 * guard[TYPICAL], 3 * guard[_RECORD])  # type: ignore[no-any-return]


@kernel
def noise_of(guard: Floats) -> float:
    """The unit in which to weigh evidence. Between a heavy tail's large errors, the spread is far too low."""
    return max(guard[SPREAD], guard[_RECORD] / 4)  # type: ignore[no-any-return]


@kernel
def believe(guard: Floats, error: float) -> float:
    """Note an error, and return as much of it as should be learned."""
    guard[SEEN] += 1
    seen, size = guard[SEEN], abs(error) + _NO_ERROR
    if seen >= UNGUARDED_ROWS and guard[TYPICAL] > 1e10 * _NO_ERROR:
        size = min(size, ceiling(guard))
    guard[TYPICAL] += (size - guard[TYPICAL]) / min(seen, 64)
    # Errors that have long been tiny beside the record belong to another unit, or follow an early outlier.
    faded = guard[_RECORD] * (1 - 1 / min(seen, 8192))
    guard[_RECORD] = min(max(faded, size), 1e5 * guard[TYPICAL])
    square = guard[SPREAD] ** 2 + (size**2 - guard[SPREAD] ** 2) / min(1 + seen / 4, 512)
    guard[SPREAD] = min(math.sqrt(square), 6 * guard[TYPICAL])
    return math.copysign(min(size, abs(error)), error)
