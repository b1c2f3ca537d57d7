"""The read-out for streams: the row recursion under a calibrated head."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from streambls.arrays import Floats, Ints
from streambls.compiled import aligned, bind, kernel
from streambls.learner import LABEL, WEIGHT
from streambls.readout.head import Head, count_outputs, emit, learn, new_work, output_room, with_room
from streambls.readout.linear import widening_sums
from streambls.readout.probabilities import ClassHead
from streambls.readout.recursion import (
    Recursion,
    from_posterior,
    new_recursion,
    posterior,
    predict,
    update,
    with_outputs,
)
from streambls.readout.reshaping import least_useful, narrow, widen
from streambls.storage import stored


@stored(
    "recursive-readout-state",
    shapes={"recursion.weights": ("targets", None), "means": ("targets",)},
    holds=lambda s: (
        len(s.means) == 1 + output_room(s.head)
        and len(s.head.shares) == 1
        and 0 < s.width <= len(s.recursion.pending)
    ),
)
class _State(NamedTuple):
    recursion: Recursion
    head: Head
    # The total weight of the rows, then the mean of each target. Both fade at the rate of forgetting.
    means: Floats
    width: int
    prior_sd: float


@stored("recursive-readout")
class RecursiveReadout:
    """Exact ridge regression on centred targets after each row, or its form with forgetting.

    The ridge pulls predictions towards the targets' mean c, which moves. So output 0 learns the constant 1,
    and ŷ + c·(1 − ŷ₀) is then what a fit on y − c would predict, for whatever c holds now.
    """

    def __init__(self, n_nodes: int, head: Head, ridge: float, forgetting: float) -> None:
        n_targets = 1 + output_room(head)
        recursion = new_recursion(1 + n_nodes, n_targets, forgetting)
        self._use(_State(recursion, head, np.zeros(n_targets), 1 + n_nodes, float(ridge) ** -0.5))

    def __getstate__(self) -> _State:
        return self._state

    def __setstate__(self, state: _State) -> None:
        self._use(state)

    def run(self, nodes: Floats, offsets: Floats, targets: Floats, out: Floats) -> Floats:
        nodes = np.ascontiguousarray(nodes, np.float64)  # A user's own layer may give anything.
        if nodes.shape != (expected := (len(out), self._state.width - 1)):
            raise ValueError(f"the network's activations have the shape {nodes.shape}, not {expected}")
        taught = np.zeros((len(nodes), self._n_taught))
        self._run(nodes, offsets, targets, out, taught)
        return taught

    def learn(self, nodes: Floats, offsets: Floats, targets: Floats) -> Floats:
        return self.run(nodes, offsets, targets, np.empty((len(targets), self._n_taught)))

    def coefficients(self) -> Floats:
        recursion, head, means, width, prior_sd = self._state
        used = slice(1, 1 + count_outputs(head))
        W = prior_sd * recursion.weights[:, :width].T
        coefficients = W[:, used] - np.outer(W[:, 0], means[used])
        coefficients[0] += means[used]
        return coefficients

    def successor(self, n_nodes: int) -> RecursiveReadout:
        recursion, head, _, _, prior_sd = self._state
        return RecursiveReadout(n_nodes, copy.deepcopy(head), prior_sd**-2, recursion.decay)

    def make_room(self, n_classes: int) -> None:
        recursion, head, means, *_ = self._state
        assert isinstance(head, ClassHead)
        self._use(
            self._state._replace(
                recursion=with_outputs(recursion, 1 + n_classes),
                head=with_room(head, n_classes),
                means=np.pad(means, (0, 1 + n_classes - len(means))),
            )
        )

    def widen(self, count: int, past: Iterable[tuple[Floats, Floats]]) -> None:
        recursion, _, means, width, prior_sd = self._state
        P, W = posterior(recursion, width)
        if recursion.decay == 1:
            cross, gram, moment = widening_sums(width, count, len(means), past)
            try:
                self._reshape(*widen(P, W, prior_sd**2 * cross, prior_sd**2 * gram, prior_sd * moment))
            except np.linalg.LinAlgError:
                raise ValueError(
                    "cannot add nodes: the sample weights are so large that the ridge is lost in rounding. "
                    "Scale the weights to about 1, or use the gram solver"
                ) from None
        else:
            # The block update holds only without forgetting. With it, new nodes start now, from the prior.
            self._reshape(block_diag(P, np.eye(count)), np.pad(W, ((0, count), (0, 0))))

    def prune(self, count: int) -> Ints:
        recursion, _, means, width, _ = self._state
        P, W = posterior(recursion, width)
        removed = least_useful(P, W[:, 1:] - np.outer(W[:, 0], means[1:]), 1, count, count)
        self._reshape(*narrow(P, W, removed))
        return removed - 1

    def _reshape(self, P: Floats, W: Floats) -> None:
        recursion = from_posterior(P, W, self._state.recursion.decay)
        self._use(self._state._replace(recursion=recursion, width=len(P)))

    def _use(self, state: _State) -> None:
        self._state = state = aligned(state)
        self._n_taught = 1 + len(state.means)
        row, outputs = aligned(np.zeros_like(state.recursion.pending)), np.zeros(len(state.means))
        buffers = _Buffers(row, outputs, np.zeros((1, output_room(state.head))), new_work(state.head))
        matrix = np.empty((1, 1))
        self._run = bind(_run, (state, buffers), matrix, matrix, matrix, matrix, matrix)


class _Buffers(NamedTuple):
    row: Floats
    outputs: Floats
    scores: Floats
    work: Floats


@kernel
def _score(state: _State, buffers: _Buffers, nodes: Floats) -> None:
    row, outputs, n_outputs = buffers.row, buffers.outputs, count_outputs(state.head)
    row[0] = state.prior_sd
    for node in range(len(nodes)):
        row[1 + node] = state.prior_sd * nodes[node]
    predict(state.recursion.weights, row, 1 + n_outputs, outputs)
    for output in range(n_outputs):
        buffers.scores[0, output] = outputs[1 + output] + state.means[1 + output] * (1 - outputs[0])


@kernel
def _teach(state: _State, buffers: _Buffers, targets: Floats, n_scored: int, weight: float) -> None:
    means, errors, n_targets = state.means, buffers.outputs, 1 + count_outputs(state.head)
    means[0] = state.recursion.decay * means[0] + weight
    for target in range(n_targets):
        errors[target] = targets[target] - (errors[target] if target <= n_scored else 0.0)
        if target > 0:
            # The small constant keeps the mean of a class that has gone from becoming a slow subnormal
            # number.
            means[target] += (targets[target] + 1e-200 - means[target]) * (weight / means[0])
    update(state.recursion, buffers.row, errors, n_targets, weight)


@kernel
def _run(bound: Any, nodes: Floats, offsets: Floats, targets: Floats, out: Floats, taught: Floats) -> None:
    for row in range(len(nodes)):
        state, buffers = bound.state
        head, scores, work = state.head, buffers.scores, buffers.work
        n_scored = count_outputs(head)
        _score(state, buffers, nodes[row])
        for output in range(offsets.shape[1]):
            scores[0, output] += offsets[row, output]
        emit(head, scores, work, out[row])
        label, weight = targets[row, LABEL], targets[row, WEIGHT]
        if not np.isnan(label):
            taught[row, 0], taught[row, 1] = weight, 1.0
            learn(head, scores, work, out[row], label, weight, taught[row, 2:])
            for output in range(offsets.shape[1]):
                taught[row, 2 + output] -= offsets[row, output]
            _teach(state, buffers, taught[row, 1:], n_scored, weight)
