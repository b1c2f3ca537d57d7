"""Arrays that start on a cache line, so that no vector straddles two."""

import math
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64


def aligned[State](state: State) -> State:
    """The state with each array on a cache line, which makes the recursion a quarter faster."""
    if isinstance(state, tuple):
        return type(state)(*map(aligned, state))
    if not isinstance(state, np.ndarray) or (state.flags.carray and address_of(state) % CACHE_LINE == 0):
        return state
    copy = empty_aligned(state.shape, state.dtype)
    copy[...] = state
    return copy  # type: ignore[return-value]


def empty_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % CACHE_LINE)


def address_of(array: NDArray[Any]) -> int:
    """Of a writable, contiguous array. numpy's own way takes five times as long."""
    return addressof(c_char.from_buffer(array.data)) if array.size else 0
