"""The recursive ridge pseudoinverse, one row at a time, with forgetting that cannot blow up.

a is a row of activations, each already scaled by its prior standard deviation, so the prior is P = I, W = 0.
With the weight w of the row and the decay γ:

    k = P a      s = 1/w + aᵀk      W ← γ (W + k (y − Wᵀa)ᵀ / s)      P ← γ² (P − k kᵀ / s) + (1 − γ²) I

Forgetting relaxes P towards I, so no input can make it grow. With γ = 1, W = (AᵀA + I)⁻¹AᵀY.
"""

import math
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import empty_aligned, internal, kernel
from streambls.compiled.vectors import DOUBLES, filled, load, store, total, where
from streambls.storage import stored

# Stored models are padded to this width, so it can never change.
LANES = 8
_STRIP = 4
# Smaller weights become zero before they decay into subnormal numbers, which are slow.
_FLUSH = 1e-150


@stored(
    "recursion",
    shapes={"triangle": (None,), "pending": ("n",), "weights": (None, "n"), "scratch": (2, "n")},
    holds=lambda r: (
        (n := len(r.pending)) % LANES == 0 and len(r.triangle) == n * (n + LANES) // 2 and len(r.weights)
    ),
)
class Recursion(NamedTuple):
    """Every vector, and each row of activations passed in, is padded with zeros to a multiple of `LANES`."""

    # The lower triangle of P, each row running to the end of its diagonal block of LANES columns.
    # It lacks the last update, which the next one applies in the same pass that computes k.
    triangle: Floats
    pending: Floats  # k / √s of the last row
    weights: Floats  # Wᵀ: one row for each output
    scratch: Floats
    decay: float


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def new_recursion(width: int, n_outputs: int, decay: float = 1.0) -> Recursion:
    return from_posterior(np.eye(width), np.zeros((width, n_outputs)), decay)


def from_posterior(P: Floats, W: Floats, decay: float = 1.0) -> Recursion:
    """The recursion that stands at P, of shape (width, width), and W, of shape (width, outputs)."""
    size, n_outputs = padded(len(P)), W.shape[1]
    end = size * (size + LANES) // 2
    memory = empty_aligned((end + (3 + n_outputs) * size,), np.float64)
    rows = memory[end:].reshape(-1, size)
    rows[:] = 0
    rows[3:, : len(P)] = W.T
    _fold(np.ascontiguousarray(P), decay**-2.0, size, memory)
    return Recursion(memory[:end], rows[0], rows[3:], rows[1:3], float(decay))


def posterior(recursion: Recursion, width: int) -> tuple[Floats, Floats]:
    """P and W of the first `width` activations."""
    P = np.empty((width, width))
    _unfold(recursion.triangle, recursion.pending, recursion.decay**2, P)
    return P, recursion.weights[:, :width].T.copy()


def with_outputs(recursion: Recursion, n_outputs: int) -> Recursion:
    """The same recursion with more outputs, whose targets have been zero so far."""
    return recursion._replace(
        weights=np.pad(recursion.weights, ((0, n_outputs - len(recursion.weights)), (0, 0)))
    )


@kernel
def predict(weights: Floats, a: Floats, n_outputs: int, out: Floats) -> None:
    width = weights.shape[1]
    for output in range(n_outputs):
        out[output] = _dot(weights, output * width, a, width)


@kernel
def update(recursion: Recursion, a: Floats, errors: Floats, n_outputs: int, weight: float) -> float:
    """Learn a row, given y − Wᵀa and a positive weight. Returns aᵀP a as it was before the row."""
    k, width = recursion.scratch, len(recursion.pending)
    _advance(recursion, a)
    leverage = _dot(k, 0, a, width)
    inverse = 1 / (1 / weight + max(leverage, 0.0))
    root = math.sqrt(inverse)
    for j in range(0, width, DOUBLES):
        store(recursion.pending, j, load(k, j) * root)
    step_weights(recursion.weights, k, errors, n_outputs, recursion.decay, recursion.decay * inverse)
    return leverage


@internal
def step_weights(
    weights: Floats, k: Floats, errors: Floats, n_outputs: int, decay: float, rate: float
) -> None:
    """Wᵀ ← decay·Wᵀ + rate·errors·kᵀ."""
    width = weights.shape[1]
    for output in range(n_outputs):
        step, start = rate * errors[output], output * width
        for j in range(0, width, DOUBLES):
            moved = decay * load(weights, start + j) + step * load(k, j)
            store(weights, start + j, where(max(moved, 0 - moved) > _FLUSH, moved, 0.0))


@internal
def _dot(matrix: Floats, start: int, a: Floats, width: int) -> float:
    sums = filled(a, 0.0)
    for j in range(0, width, DOUBLES):
        sums += load(matrix, start + j) * load(a, j)
    return total(sums)  # type: ignore[no-any-return]


@internal
def _advance(recursion: Recursion, a: Floats) -> None:
    """Apply the pending update to P and compute k = P a, in one pass over four rows at a time."""
    P, kept = recursion.triangle, recursion.decay**2
    u, k, row_sums = recursion.pending, recursion.scratch[0], recursion.scratch[1]
    start = 0
    for i in range(0, len(k), _STRIP):
        n = (i // LANES + 1) * LANES
        u0, u1, u2, u3 = kept * u[i], kept * u[i + 1], kept * u[i + 2], kept * u[i + 3]
        a0, a1, a2, a3 = a[i], a[i + 1], a[i + 2], a[i + 3]
        s0 = s1 = s2 = s3 = filled(a, 0.0)
        for j in range(0, n, DOUBLES):
            uj, aj, at = load(u, j), load(a, j), start + j
            q0, q1 = kept * load(P, at) - u0 * uj, kept * load(P, at + n) - u1 * uj
            q2, q3 = kept * load(P, at + 2 * n) - u2 * uj, kept * load(P, at + 3 * n) - u3 * uj
            store(P, at, q0), store(P, at + n, q1), store(P, at + 2 * n, q2), store(P, at + 3 * n, q3)
            s0, s1, s2, s3 = s0 + q0 * aj, s1 + q1 * aj, s2 + q2 * aj, s3 + q3 * aj
            store(k, j, load(k, j) + q0 * a0 + q1 * a1 + q2 * a2 + q3 * a3)
        row_sums[i], row_sums[i + 1] = total(s0), total(s1)
        row_sums[i + 2], row_sums[i + 3] = total(s2), total(s3)
        # The row sums already hold the whole diagonal block.
        for j in range(0, LANES, DOUBLES):
            store(k, n - LANES + j, 0.0)
        if kept < 1:
            for row in range(_STRIP):
                P[start + row * n + i + row] += 1 - kept
        start += _STRIP * n
    for j in range(0, len(k), DOUBLES):
        store(k, j, load(k, j) + load(row_sums, j) + (1 - kept) * load(a, j))


@kernel
def _fold(P: Floats, undone: float, size: int, triangle: Floats) -> None:
    """Undo the decay that the next update will apply. The padding is at its prior."""
    start = 0
    for i in range(size):
        length = (i // LANES + 1) * LANES
        for j in range(length):
            triangle[start + j] = undone * P[max(i, j), min(i, j)] if max(i, j) < len(P) else 0.0
        triangle[start + i] += 1 - undone if i < len(P) else 1.0
        start += length


@kernel
def _unfold(triangle: Floats, pending: Floats, kept: float, P: Floats) -> None:
    start = 0
    for i in range(len(P)):
        for j in range(i + 1):
            P[i, j] = P[j, i] = kept * (triangle[start + j] - pending[i] * pending[j]) + (1 - kept) * (i == j)
        start += (i // LANES + 1) * LANES
