"""Candidate nodes, drawn where the model is wrong."""

import numpy as np

from streambls.adaptive.nodes import *
from streambls.adaptive.tune import T
from streambls.arrays import Floats, Ints, Singles


def propose(rng, nodes, read, targets, residuals, relevance, count):
    """The `count` most promising products of a parent, which is part of a present node, and a new factor."""
    new_weights, new_shapes = draw_factors(rng, read, targets, residuals, relevance, max(T["nb"], count))
    weights, shapes, free = _parents(rng, nodes, new_weights, new_shapes)
    parents = evaluate(new_nodes(weights, shapes), read)
    children = evaluate(new_nodes(new_weights[:, None], new_shapes[None]), read)

    # Each parent is matched against the residual of one output.
    squares = np.square(parents)
    output = _draw_columns(rng, squares.T @ np.square(residuals))
    children -= children.mean(axis=0) * np.float32(0)
    score = np.square((parents * residuals[:, output]).T @ children)
    mean = parents.T @ children
    score /= np.maximum(squares.T @ np.square(children) - np.square(mean) / np.maximum(squares.sum(axis=0), 1e-6)[:, None], 0) + 1
    alone = np.argsort(-score[0])[: count // 3]
    best = score[1:].argmax(axis=1)
    order = np.argsort(-score[1:].max(axis=1))[: count - len(alone)]
    parent = np.concatenate([np.zeros(len(alone), int), order + 1])
    child = np.concatenate([alone, best[order]])
    weights, shapes = weights[..., parent], shapes[:, parent]
    at = np.arange(len(parent))
    weights[:, free[parent], at], shapes[free[parent], at] = new_weights[:, child], new_shapes[child]
    candidates = new_nodes(weights, shapes)
    return normalised(candidates, evaluate(candidates, read))


def _draw_columns(rng, odds):
    cumulative = np.cumsum(odds, axis=1)
    return (cumulative < rng.random((len(odds), 1)) * cumulative[:, -1:]).sum(axis=1)


def _draw(rng, odds, size):
    cumulative = np.cumsum(odds, dtype=float)
    return np.minimum(np.searchsorted(cumulative, rng.random(size) * cumulative[-1]), len(odds) - 1)


def _parents(rng, nodes, new_weights, new_shapes):
    count = T["npar"]
    weights, shapes = blank_factors(len(new_weights), count)
    free = np.full(count, N_FACTORS - 1)
    fresh = rng.integers(len(new_shapes), size=count - 1)
    weights[:, 0, 1:], shapes[0, 1:] = new_weights[:, fresh], new_shapes[fresh]
    old = rng.permutation(len(nodes.gains))[: count * 3 // 4]
    at = np.arange(1, 1 + len(old))
    old_weights, old_shapes = factors(nodes)
    weights[..., at], shapes[:, at] = old_weights[..., old], old_shapes[:, old]
    blank = ~weights[SQUARED_LENGTH:, :, at].any(axis=0)
    free[at] = (rng.random(blank.shape) + 0.4 * blank).argmax(axis=0)
    weights[:, free[at], at], shapes[free[at], at] = 0, LINE
    weights[CONSTANT, free[at], at] = 1
    return weights, shapes, free


def draw_factors(rng, read, targets, residuals, relevance, count, kinds=None, wmin=0):
    z = read[:, FIRST_INPUT:]
    n, d = z.shape
    wrongness = np.einsum("ij,ij->i", residuals, residuals)
    anchors = z[_draw(rng, wrongness + 0.1 * wrongness.mean() + 1e-20, count)]
    kind = _draw(rng, np.array(kinds or T.get("kinds", [5, 1.5, 1, 1, 1.5]), float), count)
    AXIS, SPARSE, PAIR, FITTED, RADIAL = range(5)
    directions = np.zeros((count, d), np.float32)
    at = np.arange(count)
    columns = _draw(rng, relevance, (3, count))
    for k in (2, 1):
        directions[at, columns[k]] = rng.normal(size=count) * (kind == SPARSE) * (rng.random(count) < 1 / k)
    directions[at, columns[0]] = rng.choice([-1.0, 1.0], count)
    pair = kind == PAIR
    directions[pair] = (anchors[pair] - z[rng.integers(n, size=pair.sum())]) * np.sqrt(relevance)
    fitted = np.flatnonzero(kind == FITTED)
    if len(fitted):
        w = (wrongness / (wrongness.mean() + 1e-20)).clip(0, 4)[:, None]
        x = z - (w * z).mean(axis=0) / (w.mean() + 1e-20)
        slopes = []
        for ww in (w, np.float32(1)):
            xw = x * ww
            slopes.append(np.linalg.solve(xw.T @ x + np.eye(d) * (1 + 1e-3 * n), xw.T @ (targets - targets.mean(axis=0))).T)
        slopes = np.concatenate(slopes)
        directions[fitted] = slopes[rng.integers(len(slopes), size=len(fitted))] * rng.choice([-1.0, 1.0], (len(fitted), 1))
    sample = z[rng.integers(n, size=64)]
    directions /= np.maximum((sample @ directions.T).std(axis=0), 0.2 * np.linalg.norm(directions, axis=1) + 1e-20)[:, None]
    shapes = _draw(rng, np.array(T.get("shapes", [0.5, 2, 4, 3]), float), count)
    widths = np.exp(rng.uniform(np.log(wmin or T.get("wlo", 0.1)), np.log(3), count))
    widths[shapes == BUMP] = np.exp(rng.uniform(np.log(wmin * 2 or T.get("blo", 0.25)), np.log(4), (shapes == BUMP).sum()))
    widths[shapes <= HINGE] = 2
    directions /= widths[:, None]
    weights = np.zeros((FIRST_INPUT + d, count), np.float32)
    weights[FIRST_INPUT:] = directions.T
    weights[CONSTANT] = -np.einsum("ij,ij->i", directions, anchors) + rng.normal(size=count) * 0.2

    radial = np.flatnonzero(kind == RADIAL)
    centres = anchors[radial]
    lengths = np.einsum("ij,ij->i", centres, centres)
    distances = np.sort(lengths[:, None] - 2 * centres @ sample.T + np.einsum("ij,ij->i", sample, sample), axis=1)
    reach = np.maximum(distances[np.arange(len(radial)), (64 ** rng.random(len(radial))).astype(int)], 0.01)
    # 1 at the centre and 0 from the reach on.
    shapes[radial] = STEP
    weights[CONSTANT, radial] = 1 - 2 * lengths / reach
    weights[SQUARED_LENGTH, radial] = -2 / reach
    weights[FIRST_INPUT:, radial] = (4 * centres / reach[:, None]).T
    return weights, shapes
