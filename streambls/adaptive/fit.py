"""The slow read-out as plain matrices, which a review reshapes and then puts back."""

from typing import NamedTuple

import numpy as np

from streambls.adaptive.nodes import FIRST_INPUT, Nodes, factors
from streambls.adaptive.state import State, new_copies
from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.matrices import extended
from streambls.readout.head import count_outputs
from streambls.readout.recursion import Recursion, from_posterior, posterior

NEW = -1


class Fit(NamedTuple):
    P: Floats
    W: Floats
    prior: Floats
    nodes: Nodes
    origin: Ints  # where each activation stood in the state, or NEW

    @property
    def first_node(self) -> int:
        return len(self.prior) - len(self.nodes.gains)

    def effects(self) -> Floats:
        """Roughly the variance that each activation adds to the prediction."""
        return np.square(self.W).sum(axis=1) * np.square(self.prior)  # type: ignore[no-any-return]

    def link_effects(self, mean_squares: Floats) -> Floats:
        """The same for each linked input, with its share of the nodes that read it."""
        reach = np.square(factors(self.nodes)[0][FIRST_INPUT:])
        shares = (reach / (reach.sum(axis=0) + np.float32(1e-20))).sum(axis=1)
        effects = self.effects()
        return effects[1 : self.first_node] * mean_squares + shares @ effects[self.first_node :]  # type: ignore[no-any-return]


def read_fit(state: State) -> Fit:
    P, W = posterior(state.slow, len(state.prior))
    return Fit(P, W[:, : count_outputs(state.head)].copy(), state.prior, state.nodes, np.arange(len(P)))


def with_fit(state: State, fit: Fit) -> State:
    slow = from_posterior(fit.P, extended(fit.W, 1, len(state.offset)))
    return state._replace(
        nodes=fit.nodes,
        prior=fit.prior,
        slow=slow,
        tracker=np.zeros_like(slow.weights),
        medium=_follow(state.medium, fit.origin),
        fast=_follow(state.fast, fit.origin),
        copies=new_copies(slow),
    )


def rearranged(P: Floats, W: Floats, origin: Ints) -> tuple[Floats, Floats]:
    """The posterior of the activations at `origin`. One that P lacks starts from its prior."""
    moved = np.zeros((len(origin), len(origin))), np.zeros((len(origin), W.shape[1]))
    _move(np.ascontiguousarray(P), W, origin, *moved)
    return moved


@kernel
def _move(P: Floats, W: Floats, origin: Ints, new_P: Floats, new_W: Floats) -> None:
    for i, row in enumerate(origin):
        new_P[i, i] = 1.0
        if 0 <= row < len(P):
            for j, column in enumerate(origin):
                new_P[i, j] = P[row, column] if 0 <= column < len(P) else 0.0
            for output in range(W.shape[1]):
                new_W[i, output] = W[row, output]


def _follow(recursion: Recursion, origin: Ints) -> Recursion:
    """A narrow read-out takes the first activations, and keeps what it knows of those that stay."""
    width = len(recursion.pending)
    origin = extended(origin[:width], 0, width, NEW)
    return from_posterior(*rearranged(*posterior(recursion, width), origin), recursion.decay)
