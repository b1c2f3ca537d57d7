"""The window's rows as a regression problem for the slow read-out."""

import math
from typing import NamedTuple

import numpy as np

from streambls.adaptive.nodes import CONSTANT, FIRST_INPUT, SQUARED_LENGTH, evaluate
from streambls.adaptive.state import LEARNED, State
from streambls.adaptive.window import WINDOW_ROWS, Window
from streambls.arrays import Floats, Singles
from streambls.compiled import kernel
from streambls.inputs.scale import CENTRE, CLIP, GAIN
from streambls.readout.guard import UNGUARDED_ROWS
from streambls.readout.head import Head, count_outputs, residual
from streambls.readout.intervals import ValueHead


class Sample(NamedTuple):
    """Oldest first. A is scaled by the prior, Y is less the offset, and both are scaled by `roots`.

    `read` and A lie column by column, which makes numpy's inner loops long ones.
    """

    read: Singles
    A: Floats
    Y: Floats
    roots: Floats  # the square roots of the rows' weights, as a column
    losses: Floats
    has_classes: bool

    @property
    def z(self) -> Singles:
        return self.read[:, FIRST_INPUT:]

    @property
    def freedom(self) -> int:
        """How many of the outputs are independent: one-hot targets add up to one."""
        return max(self.Y.shape[1] - 1, 1)

    def last(self, count: int) -> Sample:
        rows = slice(len(self.Y) - count, None)
        return Sample._make([*(part[rows] for part in self[:-1]), self.has_classes])


def take_sample(state: State, n_rows: int) -> Sample:
    n_learned, n_outputs = state.clock[LEARNED], count_outputs(state.head)
    read = np.empty((FIRST_INPUT + len(state.links), n_rows), np.float32)
    Y, roots, losses = np.empty((n_rows, n_outputs)), np.empty((n_rows, 1)), np.empty(n_rows)
    _read_window(state.window, state.slots.scales[state.links], n_learned - n_rows, read, Y, roots, losses)
    A = np.concatenate([read[:1], read[FIRST_INPUT:], evaluate(state.nodes, read.T).T], dtype=np.float64).T
    A *= state.prior
    if n_outputs == 1 and n_rows == n_learned >= UNGUARDED_ROWS:
        roots[:UNGUARDED_ROWS] *= _is_plausible(Y, 20)
    _relax(state.head, Y, A @ state.slow.weights[:n_outputs, : A.shape[1]].T + state.offset[:n_outputs])
    A *= roots
    return Sample(read.T, A, Y * roots, roots, losses, not isinstance(state.head, ValueHead))


@kernel
def _read_window(
    window: Window, scales: Floats, first: int, read: Singles, Y: Floats, roots: Floats, losses: Floats
) -> None:
    for i in range(len(Y)):
        row, squared_length = (first + i) % WINDOW_ROWS, 0.0
        for link in range(len(scales)):
            z = (window.raw[row, link] - scales[link, CENTRE]) * scales[link, GAIN]
            z = read[FIRST_INPUT + link, i] = min(max(z, -CLIP), CLIP) if z == z else 0.0
            squared_length += z * z
        read[CONSTANT, i], read[SQUARED_LENGTH, i] = 1.0, squared_length
        roots[i, 0], losses[i] = math.sqrt(window.weights[row]), window.losses[row]
        for output in range(Y.shape[1]):
            Y[i, output] = window.targets[row, output]


def centred(sample: Sample, offset: Floats) -> Sample:
    return sample._replace(Y=sample.Y - sample.roots * offset[: sample.Y.shape[1]])


def began_wild(state: State) -> bool:
    """Whether one of the first labels was so far out that it has spoiled all that was learned after it."""
    n_learned = state.clock[LEARNED]
    is_early = isinstance(state.head, ValueHead) and 2 * UNGUARDED_ROWS <= n_learned < 8 * UNGUARDED_ROWS
    return is_early and not _is_plausible(state.window.targets[:n_learned, :1], 100).all()


def _is_plausible(Y: Floats, most_ranges: float) -> Floats:
    """The head cannot tell an outlier among the first labels, so they are judged here, by the later ones."""
    ordered, first = np.sort(Y, axis=None), Y[:UNGUARDED_ROWS]
    low, high = ordered[len(Y) // 8], ordered[-1 - len(Y) // 8]
    reach = most_ranges * (high - low)
    return (reach == 0) | ((low - reach <= first) & (high + reach >= first))  # type: ignore[no-any-return]


@kernel
def _relax(head: Head, targets: Floats, scores: Floats) -> None:
    """Where the head counts a score as right, it becomes the target."""
    for row in range(len(targets)):
        for output in range(targets.shape[1]):
            if residual(head, targets[row, output], scores[row, output]) == 0:
                targets[row, output] = scores[row, output]
