"""Rows of named values to numbered, standardised inputs.

Each numeric feature and each category gets a slot when it is first learned. A numeric feature that is often
absent gets a second one, which says that it is present; a missing value is otherwise at the mean. Once
all slots are taken, the least used one goes to the newcomer.
"""

from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.inputs.scale import CENTRE, GAIN, N_STATISTICS, observe, standardise
from streambls.storage import stored

MAX_SLOTS = 32_768

# Columns of `Slots.directory`. FIRST belongs to the hash bucket of that number, the others to the slot.
IDENTITY, FIRST, NEXT, CREDIT, SEEN, MARKS_PRESENCE = range(6)
# Entries of `Slots.counters`.
ROWS, USED, HAND = range(3)
_NONE = -1
_MAX_CREDIT = 8


@stored("slots")
class Slots(NamedTuple):
    directory: Ints
    scales: Floats
    counters: Ints
    limit: int


class Inputs(NamedTuple):
    """A buffer for one row's inputs: their slots, their values as given, and their standardised values."""

    slots: Ints
    raw: Floats
    standard: Floats


def new_slots(limit: int = MAX_SLOTS) -> Slots:
    """Empty slots. The limit is a power of two."""
    return enlarged(
        Slots(np.zeros((0, 6), np.int64), np.zeros((0, N_STATISTICS)), np.zeros(3, np.int64), limit)
    )


def enlarged(slots: Slots) -> Slots:
    """The same slots with room for twice as many. The room never changes a result."""
    extra = ((0, min(max(2 * len(slots.scales), 32), slots.limit) - len(slots.scales)), (0, 0))
    larger = slots._replace(directory=np.pad(slots.directory, extra), scales=np.pad(slots.scales, extra))
    directory, used = larger.directory, slots.counters[USED]
    directory[:, FIRST] = _NONE
    for slot, bucket in enumerate(((directory[:used, IDENTITY] >> 1) % len(directory)).tolist()):
        directory[slot, NEXT], directory[bucket, FIRST] = directory[bucket, FIRST], slot
    return larger


def new_inputs(slots: Slots) -> Inputs:
    # A row can name each slot, and with few slots take each of them over as well.
    size = 2 * len(slots.scales)
    return Inputs(np.zeros(size, np.int64), np.zeros(size), np.zeros(size))


@kernel
def has_room(slots: Slots, values: Floats) -> bool:
    """Whether `learn_inputs` can take this row; if not, use `enlarged` first."""
    needed = slots.counters[USED]
    for position in range(len(values)):
        needed += 2 * (values[position] == values[position])
    return bool(needed <= len(slots.scales) or len(slots.scales) == slots.limit)


@kernel
def read_inputs(slots: Slots, keys: Ints, values: Floats, inputs: Inputs) -> int:
    """Fill the buffer with the inputs that have a slot, and return their number. The slots do not change."""
    count = 0
    for position in range(len(keys)):
        key, value = keys[position], values[position]
        slot = _find(slots, _identity(key, value)) if value == value else _NONE
        if slot == _NONE:
            continue
        count = _put(slots, inputs, count, slot, 1.0 if key & 1 else value)
        presence = _find(slots, ~key) if slots.directory[slot, MARKS_PRESENCE] else _NONE
        if presence != _NONE:
            count = _put(slots, inputs, count, presence, 1.0)
    return count


@kernel
def learn_inputs(slots: Slots, keys: Ints, values: Floats, inputs: Inputs, count: int) -> int:
    """Learn the scales from a row that `read_inputs` has just read.

    Inputs that get a slot now are appended to the buffer, and the new number of inputs is returned.
    Such a slot may have had another owner, whose weights the caller should forget.
    """
    directory = slots.directory
    slots.counters[ROWS] += 1
    for position in range(len(keys)):
        key, value = keys[position], values[position]
        if value != value:
            continue
        slot, count = _claim(slots, _identity(key, value), value, inputs, count)
        if not key & 1:
            observe(slots.scales[slot], value)
            if directory[slot, MARKS_PRESENCE] or directory[slot, SEEN] < 0.98 * slots.counters[ROWS]:
                directory[slot, MARKS_PRESENCE] = 1
                _, count = _claim(slots, ~key, value, inputs, count)
    return count


@kernel
def is_indicator(slots: Slots, slot: int) -> bool:
    """Whether the slot is a category or a mark of presence, whose value is 1 or absent."""
    return bool(slots.directory[slot, IDENTITY] & 1)


@kernel
def _identity(key: int, value: float) -> int:
    """A number's key is even. A category mixes its code into the odd key of its column."""
    return key ^ (2 * int(value)) if key & 1 else key


@kernel
def _bucket(slots: Slots, identity: int) -> int:
    return (identity >> 1) & (len(slots.directory) - 1)


@kernel
def _find(slots: Slots, identity: int) -> int:
    slot = slots.directory[_bucket(slots, identity), FIRST]
    while slot != _NONE and slots.directory[slot, IDENTITY] != identity:
        slot = slots.directory[slot, NEXT]
    return slot  # type: ignore[no-any-return]


@kernel
def _put(slots: Slots, inputs: Inputs, count: int, slot: int, value: float) -> int:
    if count == len(inputs.slots):
        return count
    inputs.slots[count] = slot
    inputs.raw[count] = value
    inputs.standard[count] = 1.0 if is_indicator(slots, slot) else standardise(slots.scales[slot], value)
    return count + 1


@kernel
def _claim(slots: Slots, identity: int, value: float, inputs: Inputs, count: int) -> tuple[int, int]:
    directory, is_number = slots.directory, not identity & 1
    slot = _find(slots, identity)
    if slot == _NONE:
        slot, bucket = _vacate(slots), _bucket(slots, identity)
        directory[slot, IDENTITY] = identity
        directory[slot, NEXT], directory[bucket, FIRST] = directory[bucket, FIRST], slot
        directory[slot, CREDIT] = directory[slot, SEEN] = directory[slot, MARKS_PRESENCE] = 0
        for statistic in range(N_STATISTICS):
            slots.scales[slot, statistic] = 0.0
        slots.scales[slot, CENTRE], slots.scales[slot, GAIN] = (value, 0.0) if is_number else (0.0, 1.0)
        count = _put(slots, inputs, count, slot, value if is_number else 1.0)
    directory[slot, CREDIT] = min(directory[slot, CREDIT] + 1, _MAX_CREDIT)
    directory[slot, SEEN] += 1
    return slot, count


@kernel
def _vacate(slots: Slots) -> int:
    """A free slot, or else the first that a sweeping hand finds without credit."""
    directory, counters = slots.directory, slots.counters
    if counters[USED] < len(directory):
        counters[USED] += 1
        return counters[USED] - 1  # type: ignore[no-any-return]
    while True:
        slot = counters[HAND]
        counters[HAND] = (slot + 1) % len(directory)
        if directory[slot, CREDIT] == 0:
            break
        directory[slot, CREDIT] -= 1
    holder, link = _bucket(slots, directory[slot, IDENTITY]), FIRST
    while directory[holder, link] != slot:
        holder, link = directory[holder, link], NEXT
    directory[holder, link] = directory[slot, NEXT]
    return slot  # type: ignore[no-any-return]
