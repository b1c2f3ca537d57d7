"""Recursions that live in a stretch of floats, so that a bank of thousands is one matrix."""

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.readout.recursion import LANES, Recursion, new_recursion


def new_member(width: int, n_outputs: int) -> Floats:
    """A recursion that has learned nothing. Its weights come last, so more outputs are more zeros."""
    recursion = new_recursion(width, n_outputs)
    return np.concatenate([recursion.triangle, recursion.pending, recursion.weights.ravel()])


def member_length(width: int, n_outputs: int) -> int:
    return width * (width + LANES) // 2 + width * (1 + n_outputs)


@internal
def member(floats: Floats, scratch: Floats, decay: float) -> Recursion:
    """A view of the floats as a recursion, whose padded width is that of the scratch, of shape (2, width)."""
    width = scratch.shape[1]
    pending = width * (width + LANES) // 2
    weights = floats[pending + width :]
    return Recursion(
        floats[:pending],
        floats[pending : pending + width],
        weights.reshape((len(weights) // width, width)),
        scratch,
        decay,
    )
