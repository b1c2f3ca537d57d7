"""What the learner for a given network needs of a read-out."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.matrices import product

# For a model that stands on no other.
NO_OFFSETS = np.empty((0, 0))


class Readout(Protocol):
    """A ridge regression from a constant and the nodes to what `offsets` leave of the labels.

    `targets` and `out` are those of `Learner.run`. `offsets` are the scores of the frozen models below this
    one, and may lack the last outputs. Learning returns what was taught: for each row, its weight and its
    encoded label.
    """

    def run(self, nodes: Floats, offsets: Floats, targets: Floats, out: Floats) -> Floats: ...

    def learn(self, nodes: Floats, offsets: Floats, targets: Floats) -> Floats: ...

    def coefficients(self) -> Floats:
        """The constant's weights and then each node's, with a column for each output in use."""

    def successor(self, n_nodes: int) -> Readout:
        """An empty read-out to stand on this one, with its settings and what it knows of the labels."""

    def make_room(self, n_classes: int) -> None: ...

    def widen(self, count: int, past: Iterable[tuple[Floats, Floats]]) -> None:
        """Add nodes, given chunks of past rows as (all nodes, what was taught). They are 0 on other rows."""

    def prune(self, count: int) -> Ints:
        """Remove the least useful nodes, and say which they were."""


def weighted_design(nodes: Floats, weights: Floats) -> Floats:
    """A = diag(√w)·[1, nodes]."""
    design = np.empty((len(nodes), 1 + nodes.shape[1]))
    design[:, 0] = roots = np.sqrt(weights)
    np.multiply(nodes, roots[:, None], out=design[:, 1:])
    return design


def widening_sums(
    width: int, count: int, n_targets: int, past: Iterable[tuple[Floats, Floats]]
) -> tuple[Floats, Floats, Floats]:
    """AᵀF, FᵀF and FᵀY, weighted, where F is the `count` columns after the first `width`."""
    sums, moment = np.zeros((width + count, count)), np.zeros((count, n_targets))
    for nodes, taught in past:
        design = weighted_design(nodes, taught[:, 0])
        new = np.ascontiguousarray(design[:, width:])
        sums += product(design.T, new)
        moment[:, : taught.shape[1] - 1] += product(new.T, taught[:, 1:] * design[:, :1])
    return sums[:width], sums[width:], moment
