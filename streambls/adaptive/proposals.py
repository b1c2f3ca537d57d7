"""Candidate nodes that are likely to explain the residual.

A candidate is a parent, which is a present node with a factor taken out, times a new factor. Three matrix
products rank every such pair at once, and only the best pairs go on to the exact test.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from streambls.adaptive.factors import SHARP, Guide, draw_factors
from streambls.adaptive.nodes import N_FACTORS, Nodes, blank_factors, evaluate, is_blank, new_nodes, take
from streambls.adaptive.sample import Sample
from streambls.arrays import Floats, Ints, Singles
from streambls.compiled import internal, kernel
from streambls.matrices import plus_identity


class Effort(NamedTuple):
    n_factors: int
    n_parents: int
    n_candidates: int
    entry_bar: float  # how many times the gain that chance would give a node must have


# More effort gained nothing on values, whose heavy tails need a higher bar. Classes are harder to part.
FOR_VALUES, FOR_CLASSES = Effort(96, 48, 48, 4.0), Effort(128, 64, 56, 3.0)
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
    weights, shapes = draw_factors(rng, z, guide, SHARP, effort.n_factors)
    children = new_nodes(weights[:, None], shapes[None])
    parents, free = _parents(rng, nodes, children, effort.n_parents)
    promise = _promise(
        rng,
        evaluate(parents, read),
        evaluate(children, read),
        (residuals / (np.abs(residuals).max() + 1e-300)).astype(np.float32, order="F"),
    )
    # A third of the candidates are children of the constant. Any other parent has one at most.
    n_alone = effort.n_candidates // 3
    others = 1 + (-promise[1:].max(axis=1)).argsort()[: effort.n_candidates - n_alone]
    parent = np.concatenate([np.zeros(n_alone, np.int64), others])
    child = np.concatenate([(-promise[0]).argsort()[:n_alone], promise.argmax(axis=1)[others]])
    candidates = take(parents, parent)
    _give_children(candidates, free[parent], children, child)
    return candidates


@kernel
def _give_children(nodes: Nodes, free: Ints, children: Nodes, chosen: Ints) -> None:
    for node in range(len(chosen)):
        _copy_factor(children, chosen[node], nodes, free[node] * len(chosen) + node)


@internal
def _copy_factor(source: Nodes, old: int, nodes: Nodes, new: int) -> None:
    nodes.shapes[new] = source.shapes[old]
    for j in range(len(nodes.weights)):
        nodes.weights[j, new] = source.weights[j, old]


def _slopes(z: Singles, targets: Floats, wrongness: Floats) -> Floats:
    """Linear fits to the rows that the model finds hard, which lie along the class boundaries."""
    odds = np.minimum(wrongness, 4.0) + 0.05
    centred = z.astype(np.float64)
    centred -= odds @ centred / odds.sum()
    weighted = centred.T * odds
    gram = plus_identity(weighted @ centred, 1 + 1e-3 * len(z))
    return np.ascontiguousarray(lapack.dgesv(gram, weighted @ targets)[2].T)


def _parents(rng: np.random.Generator, nodes: Nodes, children: Nodes, count: int) -> tuple[Nodes, Ints]:
    """The constant, parts of present nodes, and new factors; and which factor of each is free."""
    parents, free = new_nodes(*blank_factors(len(nodes.weights), count)), np.empty(count, np.int64)
    present = rng.permutation(len(nodes.gains))[: count * 3 // 4]
    _fill_parents(parents, free, nodes, present, rng.random((len(present), N_FACTORS)), children)
    return parents, free


@kernel
def _fill_parents(parents: Nodes, free: Ints, nodes: Nodes, present: Ints, luck: Floats, new: Nodes) -> None:
    for parent in range(len(free)):
        free[parent] = N_FACTORS - 1
        if parent > len(present):
            _copy_factor(new, parent, parents, parent)
    for i, node in enumerate(present):
        for factor in range(N_FACTORS):
            luck[i, factor] += 0.5 * is_blank(nodes, factor * len(nodes.gains) + node)
        for factor in range(N_FACTORS):
            free[1 + i] = factor if luck[i, factor] > luck[i, free[1 + i]] else free[1 + i]
        for factor in range(N_FACTORS):
            if factor != free[1 + i]:
                _copy_factor(nodes, factor * len(nodes.gains) + node, parents, factor * len(free) + 1 + i)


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
