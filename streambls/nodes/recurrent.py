"""Nodes with a memory, for the forecasters.

With inputs x, feature nodes z and enhancement nodes h, and primes for the last reading's values:

    f = σ(W_f x + U_f z′)      z = tanh(W x + U (f ∘ z′))      h = tanh(W_h z + V h′)

Each form keeps some of U, V and the gate f. The equations are our reading of published summaries.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import internal, kernel
from streambls.nodes.activations import fast_sigmoid, fast_tanh
from streambls.nodes.network import check_counts, check_positive
from streambls.storage import stored

_ABSENT = np.zeros((0, 0))


@stored(
    "cell",
    shapes={"W": (None, "features"), "W_h": ("features", None)},
    holds=lambda cell: (
        {cell.U.shape, cell.U_f.shape} <= {(0, 0), 2 * (len(cell.W_h),)}
        and cell.V.shape in ((0, 0), 2 * cell.W_h.shape[1:])
        and cell.W_f.shape == (cell.W.shape if len(cell.U_f) else (0, 0))
        and len(cell.U_f) <= len(cell.U)
    ),
)
class Cell(NamedTuple):
    """Each matrix has a row for each of its inputs, and is empty in a form that lacks it."""

    W: Floats
    W_h: Floats
    U: Floats = _ABSENT
    V: Floats = _ABSENT
    W_f: Floats = _ABSENT
    U_f: Floats = _ABSENT


@stored("series-nodes")
@dataclass(frozen=True, kw_only=True)
class SeriesNodes:
    """Feature and enhancement nodes with no memory of their own: the forecaster's default."""

    n_features: int = 44
    n_enhancements: int = 16

    def __post_init__(self) -> None:
        check_counts(n_features=self.n_features, n_enhancements=self.n_enhancements)

    def build(self, importance: Floats, rng: np.random.Generator) -> Cell:
        """Draw the nodes. The first input is the constant 1; the others are read by their importance."""
        # A node that reads only a few inputs finds their interactions far sooner than one that reads all.
        W, chances = np.zeros((len(importance), self.n_features)), importance[1:] / importance[1:].sum()
        for node in range(self.n_features):
            count = 1 + node % 4
            W[1 + rng.choice(len(chances), count, False, chances), node] = rng.normal(
                0, 1.4 / count**0.5, count
            )
        W[0] = rng.normal(0, 1.2, self.n_features)
        return Cell(
            W, rng.normal(0, 1.2 / math.sqrt(self.n_features), (self.n_features, self.n_enhancements))
        )


@dataclass(frozen=True, kw_only=True)
class _Recurrent(SeriesNodes):
    spectral_radius: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(spectral_radius=self.spectral_radius)

    def _feedback(self, size: int, rng: np.random.Generator) -> Floats:
        """An orthogonal matrix forgets equally slowly in every direction, which gives the longest memory."""
        orthogonal = np.linalg.qr(rng.normal(size=(size, size)))[0]
        return np.ascontiguousarray(self.spectral_radius * orthogonal)


@stored("recurrent-features")
@dataclass(frozen=True, kw_only=True)
class RecurrentFeatures(_Recurrent):
    """Feature nodes that also read their own last values. A larger `spectral_radius` remembers for longer."""

    def build(self, importance: Floats, rng: np.random.Generator) -> Cell:
        plain = super().build(importance, rng)
        # Weak inputs keep tanh near its linear range, where the past fades slowest.
        return plain._replace(W=0.15 * plain.W, U=self._feedback(self.n_features, rng))


@stored("recurrent-enhancements")
@dataclass(frozen=True, kw_only=True)
class RecurrentEnhancements(_Recurrent):
    """Enhancement nodes that also read their own last values."""

    def build(self, importance: Floats, rng: np.random.Generator) -> Cell:
        plain = super().build(importance, rng)
        return plain._replace(W_h=0.2 * plain.W_h, V=self._feedback(self.n_enhancements, rng))


@stored("gated-features")
@dataclass(frozen=True, kw_only=True)
class GatedFeatures(RecurrentFeatures):
    """Recurrent feature nodes behind a forget gate, so that the inputs decide how much is kept."""

    def build(self, importance: Floats, rng: np.random.Generator) -> Cell:
        W_f = rng.normal(0, 1 / math.sqrt(len(importance)), (len(importance), self.n_features))
        W_f[0] = 3.0  # The gate starts nearly open.
        return super().build(importance, rng)._replace(W_f=W_f, U_f=self._feedback(self.n_features, rng))


def count_remembered(cell: Cell) -> int:
    return len(cell.U) + len(cell.V)


@kernel
def activate(cell: Cell, x: Floats, memory: Floats, out: Floats) -> None:
    """Write z and then h to `out`, and replace z′ and h′ in the memory, where the form has them."""
    z, h = out[: len(cell.W_h)], out[len(cell.W_h) : len(cell.W_h) + cell.W_h.shape[1]]
    last_z, last_h = memory[: len(cell.U)], memory[len(cell.U) : len(cell.U) + len(cell.V)]
    if len(cell.W_f):
        _combine(cell.W_f, x, cell.U_f, last_z, z)
        for j in range(len(z)):
            last_z[j] *= fast_sigmoid(z[j])
    _layer(cell.W, x, cell.U, last_z, z)
    _layer(cell.W_h, z, cell.V, last_h, h)


@internal
def _layer(W: Floats, x: Floats, U: Floats, last: Floats, out: Floats) -> None:
    _combine(W, x, U, last, out)
    for j in range(len(out)):
        out[j] = fast_tanh(out[j])
    for j in range(len(last)):
        last[j] = out[j]


@internal
def _combine(W: Floats, x: Floats, U: Floats, last: Floats, out: Floats) -> None:
    for j in range(len(out)):
        out[j] = 0.0
    add_product(W, x, out)
    add_product(U, last, out)


@internal
def add_product(W: Floats, x: Floats, out: Floats) -> None:
    """out += Wᵀx, over the rows of W."""
    for i in range(len(W)):
        row, value = W[i], x[i]
        for j in range(len(row)):
            out[j] += value * row[j]
