"""The read-out for wide models and tiny ridges: sum AᵀA and AᵀY, and solve when asked."""

import copy
from collections.abc import Iterable

import numpy as np
from scipy.linalg import solve_triangular

from streambls.arrays import Floats, Ints
from streambls.learner import LABEL, WEIGHT
from streambls.matrices import product
from streambls.readout.coding import Classes, Values
from streambls.readout.factor import GramMatrix
from streambls.readout.linear import weighted_design, widening_sums
from streambls.readout.reshaping import least_useful
from streambls.storage import stored

_BLOCK_ROWS = 128


@stored("gram-readout", shapes={"_gram._diagonal": ("n",), "_moment": ("n", None)})
class GramReadout:
    """Exact ridge regression without forgetting, in memory that does not depend on the rows."""

    def __init__(self, n_nodes: int, coding: Classes | Values, ridge: float) -> None:
        self._coding = coding
        self._gram = GramMatrix(1 + n_nodes, ridge)
        self._moment = np.zeros((1 + n_nodes, 1 if isinstance(coding, Values) else 2))
        self._squares = 0.0
        self._n_rows = 0
        self._weights: Floats | None = None

    def run(self, nodes: Floats, offsets: Floats, targets: Floats, out: Floats) -> Floats:
        size = len(nodes) if np.isnan(targets[:, LABEL]).all() else _BLOCK_ROWS
        blocks = [slice(start, start + size) for start in range(0, len(nodes), size)]
        return np.vstack([self._step(nodes[b], offsets[b], targets[b], out[b]) for b in blocks])

    def learn(self, nodes: Floats, offsets: Floats, targets: Floats) -> Floats:
        taught = self._taught(offsets, targets)
        self._add(nodes, targets[:, LABEL], taught)
        return taught

    def coefficients(self) -> Floats:
        coefficients = self._solve()[:, : self._coding.n_outputs].copy()
        coefficients[0] += self._coding.origin
        return coefficients

    def successor(self, n_nodes: int) -> GramReadout:
        return self._empty(n_nodes, Values(0.0) if isinstance(self._coding, Values) else self._coding)

    def make_room(self, n_classes: int) -> None:
        self._moment = np.pad(self._moment, ((0, 0), (0, n_classes - self._moment.shape[1])))
        self._weights = None

    def widen(self, count: int, past: Iterable[tuple[Floats, Floats]]) -> None:
        cross, gram, moment = widening_sums(len(self._gram), count, self._moment.shape[1], past)
        self._gram.widen(cross, gram)
        self._moment, self._weights = np.vstack([self._moment, moment]), None

    def prune(self, count: int) -> Ints:
        removed = least_useful(self._gram.inverse(), self._solve(), 1, count, count)
        self._gram.remove(removed)
        self._moment, self._weights = np.delete(self._moment, removed, axis=0), None
        return removed - 1

    def emptied(self) -> GramReadout:
        """A read-out that has learned nothing, and that this one can merge."""
        return self._empty(len(self._gram) - 1, self._coding)

    def merge(self, other: GramReadout, outputs: Ints) -> None:
        """Add the other's sums. `outputs` says which output here is each of the other's."""
        if (self._gram.ridge, self._coding.origin) != (other._gram.ridge, other._coding.origin):
            raise ValueError("the models differ in their ridge or in the origin of their targets")
        self._gram.add(other._gram)
        self._moment[:, outputs] += other._moment[:, : len(outputs)]
        self._coding.note(outputs.astype(np.float64))
        self._squares += other._squares
        self._n_rows += other._n_rows
        self._weights = None

    def _empty(self, n_nodes: int, coding: Classes | Values) -> GramReadout:
        empty = GramReadout(n_nodes, copy.copy(coding), self._gram.ridge)
        empty.make_room(self._moment.shape[1])
        return empty

    def _step(self, nodes: Floats, offsets: Floats, targets: Floats, out: Floats) -> Floats:
        """Predict each row of a block from the rows before it, as a row loop would, then learn the block.

        With K = A (G + ridge·I)⁻¹Aᵀ, the errors of the labelled rows have the covariance LLᵀ = K + diag(1/w).
        Z = L⁻¹(Y − AW) is then what each adds to the rows before it, and L⁻¹K says how far it moves the
        others.
        """
        taught = self._taught(offsets, targets)
        labelled = np.flatnonzero(taught[:, 0])
        scores = self._linear(nodes)
        spread = np.zeros(len(nodes))
        if len(labelled) or self._coding.needs_spread:
            V = self._gram.whiten(weighted_design(nodes, np.ones(len(nodes))))
            # QR finds L without forming K, beside which 1/w can vanish.
            Q, upper = np.linalg.qr(np.vstack([V[:, labelled], np.diag(taught[labelled, 0] ** -0.5)]))
            Z = solve_triangular(upper, taught[labelled, 1:] - scores[labelled], trans="T")
            is_earlier = labelled[:, None] < np.arange(len(nodes))
            moves = np.where(is_earlier, Q[: len(V)].T @ V, 0.0)
            scores += moves.T @ Z
            leverage = np.square(V).sum(axis=0) - np.square(moves).sum(axis=0)
            noise = self._noise(np.square(Z).sum(axis=1) @ is_earlier, is_earlier.sum(axis=0))
            spread = np.sqrt(noise * (1 + np.maximum(leverage, 0)))
        self._coding.decode(scores + _padded(offsets, scores.shape), spread, targets[:, LABEL], out)
        self._add(nodes, targets[:, LABEL], taught)
        return taught

    def _noise(self, more_squares: Floats, more_rows: Ints) -> Floats:
        """The ridge objective over N²/(N + width), which nears N − width but stays positive."""
        objective = max(self._squares - float(np.vdot(self._moment, self._solve())), 0.0) + more_squares
        n_rows = np.maximum(self._n_rows + more_rows, 1.0)
        return np.asarray(objective * (n_rows + len(self._gram)) / n_rows**2)

    def _taught(self, offsets: Floats, targets: Floats) -> Floats:
        encoded = self._coding.encode(targets[:, LABEL], self._moment.shape[1])
        taught = np.column_stack([targets[:, WEIGHT], encoded - _padded(offsets, encoded.shape)])
        taught[np.isnan(targets[:, LABEL])] = 0.0
        return taught

    def _add(self, nodes: Floats, labels: Floats, taught: Floats) -> None:
        if not (labelled := taught[:, 0] > 0).any():
            return
        if not labelled.all():
            nodes, taught = nodes[labelled], taught[labelled]
        design = weighted_design(nodes, taught[:, 0])
        targets = taught[:, 1:] * design[:, :1]
        self._moment += product(targets.T, design).T
        self._gram.add_rows(design)
        self._coding.note(labels)
        self._squares += float(np.square(targets).sum())
        self._n_rows += len(design)
        self._weights = None

    def _linear(self, nodes: Floats) -> Floats:
        weights = self._solve()
        return np.asarray(product(nodes, weights[1:]) + weights[0])

    def _solve(self) -> Floats:
        if self._weights is None:
            self._weights = self._gram.solve(self._moment) if self._n_rows else np.zeros_like(self._moment)
        return self._weights


def _padded(offsets: Floats, shape: tuple[int, ...]) -> Floats:
    padded = np.zeros(shape)
    padded[: len(offsets), : offsets.shape[1]] = offsets
    return padded
