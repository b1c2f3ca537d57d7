"""The Broad Learning System as published (Chen and Liu 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streambls.arrays import Floats
from streambls.nodes.dense import Dense, nonzero, orthonormalised
from streambls.nodes.graph import Graph
from streambls.nodes.network import Network, check_counts, check_positive
from streambls.storage import stored

# The constant column that the paper appends to the inputs and to the feature nodes.
_CONSTANT = 0.1
_SPARSITY = 1e-3
_ADMM_ROUNDS = 50
_PART_ROWS = 128


@stored("nodes.broad")
@dataclass(frozen=True)
class BroadNetwork(Network):
    """Windows of linear feature nodes, each tuned by a sparse auto-encoder, under tanh enhancement nodes.

    Parameters
    ----------
    n_windows, window_nodes
        The number of windows, and of feature nodes in each.
    n_enhancement
        The number of enhancement nodes.
    shrinkage
        The largest sum that an enhancement node meets on the first rows. The paper has 0.8.
    n_tied
        Each window that `add_feature_nodes` adds brings this many enhancement nodes, which read it alone.
    """

    n_windows: int = 5
    window_nodes: int = 6
    n_enhancement: int = 128
    shrinkage: float = 0.8
    n_tied: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(
            n_windows=self.n_windows, window_nodes=self.window_nodes, n_enhancement=self.n_enhancement
        )
        check_counts(minimum=0, n_tied=self.n_tied)
        check_positive(shrinkage=self.shrinkage)

    @property
    def ridge(self) -> float:
        # Shrunk nodes are nearly linear, and a large ridge would hide their curvature, which is cubic.
        return min(max((self.shrinkage / 8) ** 3, 1e-3), 1.0)

    def build(self, rows: Floats, rng: np.random.Generator) -> Graph:
        graph = Graph(rows, rng)
        graph.add_features(_windows(rows, [self.window_nodes] * self.n_windows, rng))
        self.add_enhancement_nodes(graph, self.n_enhancement, rows, rng)
        return graph

    def add_enhancement_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None:
        graph.add(self._enhancement(graph.signal(rows, graph.features), n, rng), graph.features)

    def add_feature_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None:
        """Add one window of `n` nodes, and its own enhancement nodes."""
        window = [graph.add_features(_windows(rows, [n], rng))]
        if self.n_tied:
            graph.add(self._enhancement(graph.signal(rows, window), self.n_tied, rng), window)

    def _enhancement(self, features: Floats, n: int, rng: np.random.Generator) -> Dense:
        weights = orthonormalised(rng.uniform(-1, 1, (features.shape[1] + 1, n)))
        # All the sums at once would take hundreds of megabytes in a wide layer.
        parts = np.split(_with_constant(features), range(_PART_ROWS, len(features), _PART_ROWS))
        weights *= self.shrinkage / nonzero(max(np.abs(part @ weights).max() for part in parts))
        return Dense(weights[:-1].copy(), _CONSTANT * weights[-1], "tanh")


def _windows(rows: Floats, sizes: Sequence[int], rng: np.random.Generator) -> Dense:
    """Z = X̃Oᵀ for each window, with every node scaled to [0, 1] on these rows."""
    inputs = _with_constant(rows)
    encoders = []
    for size in sizes:
        random = inputs @ rng.uniform(-1, 1, (inputs.shape[1], size))
        scaled = 2 * (random - random.min(axis=0)) / nonzero(np.ptp(random, axis=0)) - 1
        encoders.append(lasso(scaled, inputs))
    weights = np.vstack(encoders).T
    sums = inputs @ weights
    ranges = nonzero(np.ptp(sums, axis=0))
    return Dense(
        np.ascontiguousarray(weights[:-1] / ranges), (_CONSTANT * weights[-1] - sums.min(axis=0)) / ranges
    )


def lasso(codes: Floats, targets: Floats, sparsity: float = _SPARSITY, rounds: int = _ADMM_ROUNDS) -> Floats:
    """Minimise ½‖codes·S − targets‖² + sparsity·‖S‖₁ over S, by ADMM with ρ = 1."""
    inverse = np.linalg.inv(codes.T @ codes + np.eye(codes.shape[1]))
    fit = inverse @ (codes.T @ targets)
    sparse = dual = np.zeros_like(fit)
    for _ in range(rounds):
        shifted = fit + inverse @ (sparse - dual) + dual
        sparse = np.sign(shifted) * np.maximum(np.abs(shifted) - sparsity, 0)
        dual = shifted - sparse
    return sparse


def _with_constant(rows: Floats) -> Floats:
    return np.column_stack([rows, np.full(len(rows), _CONSTANT)])
