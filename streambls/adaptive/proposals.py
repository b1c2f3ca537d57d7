"""Candidate nodes that are likely to explain the residual.

A candidate is a parent, which is a present node with a factor taken out, times a new factor. Three matrix
products rank every such pair at once, and only the best pairs go on to the exact test.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from streambls.adaptive.factors import SHARP, Guide, draw_factors
from streambls.adaptive.nodes import (
    CONSTANT,
    LINE,
    N_FACTORS,
    SQUARED_LENGTH,
    Nodes,
    blank_factors,
    evaluate,
    factors,
    new_nodes,
)
from streambls.adaptive.sample import Sample
from streambls.arrays import Floats, Ints, Singles
from streambls.matrices import plus_identity


class Effort(NamedTuple):
    n_factors: int
    n_parents: int
    n_candidates: int


# More effort than this gained nothing on values. Class boundaries are harder to find.
FOR_VALUES, FOR_CLASSES = Effort(96, 48, 48), Effort(128, 64, 64)
# So many rows tell the size of a product well enough.
_SIZING_ROWS = 256


def propose(
    rng: np.random.Generator,
    nodes: Nodes,
    sample: Sample,
    residuals: Floats,
    relevance: Floats,
    effort: Effort,
) -> Nodes:
    read, z = sample.read, sample.z
    wrongness = np.einsum("ij,ij->i", residuals, residuals)
    wrongness /= wrongness.sum() / len(z) + 1e-300
    guide = Guide(wrongness + 0.1, relevance, _slopes(z, sample.Y, wrongness))
    new_weights, new_shapes = draw_factors(rng, z, guide, SHARP, effort.n_factors)
    weights, shapes, free = _parents(rng, nodes, new_weights, new_shapes, effort.n_parents)
    promise = _promise(
        rng,
        evaluate(new_nodes(weights, shapes), read),
        evaluate(new_nodes(new_weights[:, None], new_shapes[None]), read),
        (residuals / (np.abs(residuals).max() + 1e-300)).astype(np.float32, order="F"),
    )
    # A third of the candidates are children of the constant. Any other parent has one at most.
    alone = np.argsort(-promise[0])[: effort.n_candidates // 3]
    others = 1 + np.argsort(-promise[1:].max(axis=1))[: effort.n_candidates - len(alone)]
    parent, child = np.append(np.zeros_like(alone), others), np.append(alone, promise[others].argmax(axis=1))
    weights, shapes, each = weights[..., parent], shapes[:, parent], np.arange(len(parent))
    weights[:, free[parent], each], shapes[free[parent], each] = new_weights[:, child], new_shapes[child]
    return new_nodes(weights, shapes)


def _slopes(z: Singles, targets: Floats, wrongness: Floats) -> Floats:
    """Linear fits to the rows that the model finds hard, which lie along the class boundaries."""
    odds = np.minimum(wrongness, 4.0) + 0.05
    centred = z.astype(np.float64)
    centred -= odds @ centred / odds.sum()
    weighted = centred.T * odds
    gram = plus_identity(weighted @ centred, 1 + 1e-3 * len(z))
    return np.ascontiguousarray(lapack.dgesv(gram, weighted @ targets)[2].T)


def _parents(
    rng: np.random.Generator, nodes: Nodes, new_weights: Singles, new_shapes: NDArray[np.int32], count: int
) -> tuple[Singles, NDArray[np.int32], Ints]:
    """The constant, parts of present nodes, and new factors; and which factor of each is free."""
    weights, shapes = blank_factors(len(new_weights), count)
    weights[:, 0, 1:], shapes[0, 1:] = new_weights[:, 1:count], new_shapes[1:count]
    present = rng.permutation(len(nodes.gains))[: count * 3 // 4]
    taken = np.arange(1, 1 + len(present))
    weights[..., taken], shapes[:, taken] = (part[..., present] for part in factors(nodes))
    is_blank = ~weights[SQUARED_LENGTH:, :, taken].any(axis=0)
    free = np.full(count, N_FACTORS - 1)
    free[taken] = (rng.random(is_blank.shape) + 0.4 * is_blank).argmax(axis=0)
    weights[:, free[taken], taken], shapes[free[taken], taken] = 0, LINE
    weights[CONSTANT, free[taken], taken] = 1
    return weights, shapes, free


def _promise(rng: np.random.Generator, parents: Singles, children: Singles, residuals: Singles) -> Singles:
    """For each pair, the squared error that it would explain next to its parent alone.

    Each parent is tried on one output, drawn by how wrong that output is where the parent is active.
    The parents and the children are overwritten.
    """
    squares = np.square(parents)
    odds = (squares.T @ np.square(residuals)).cumsum(axis=1)
    outputs = (odds[:, :-1] < rng.random((len(odds), 1)) * odds[:, -1:]).sum(axis=1)
    parents *= residuals.T[outputs].T
    explained = np.square(parents.T @ children)
    step = max(len(parents) // _SIZING_ROWS, 1)
    squares, children = np.asfortranarray(squares[::step]), np.asfortranarray(children[::step])
    overlap = np.square(squares.T @ children) / (squares.sum(axis=0) + 1e-6)[:, None]
    children *= children
    return explained / (np.maximum(squares.T @ children - overlap, 0) + 1)  # type: ignore[no-any-return]
