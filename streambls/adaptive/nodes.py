"""Product nodes: each multiplies a few factors, and each factor is a simple shape along one direction.

One factor gives the usual enhancement node. Products give boxes and local slopes, as trees and splines do.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streambls.arrays import Floats, Ints, Singles
from streambls.compiled import kernel
from streambls.storage import stored

# A factor reads a constant, the inputs' squared length (which lets it be radial), and the inputs.
CONSTANT, SQUARED_LENGTH, FIRST_INPUT = range(3)
# Of the factor's weighted sum t: t; max(t, 0); over [−1, 1], a smooth rise from 0 to 1; or there (1 − t²)².
LINE, HINGE, STEP, BUMP = range(4)
N_FACTORS = 3
_LIMIT = 8.0


@stored("product-nodes")
class Nodes(NamedTuple):
    weights: Singles  # (what is read, factors × nodes), factor by factor
    shapes: NDArray[np.int32]  # (factors × nodes)
    centres: Singles
    gains: Singles


def new_nodes(weights: Floats | Singles, shapes: NDArray[np.integer]) -> Nodes:
    """Nodes from weights of shape (read, factors, nodes) and shapes of shape (factors, nodes)."""
    count = shapes.shape[1]
    flat = np.ascontiguousarray(weights.reshape(len(weights), shapes.size), np.float32)
    return Nodes(
        flat, shapes.astype(np.int32).ravel(), np.zeros(count, np.float32), np.ones(count, np.float32)
    )


def blank_factors(n_read: int, count: int) -> tuple[Singles, NDArray[np.int32]]:
    """Factors that are all the constant 1."""
    weights = np.zeros((n_read, N_FACTORS, count), np.float32)
    weights[CONSTANT] = 1
    return weights, np.full((N_FACTORS, count), LINE, np.int32)


def single_factor_nodes(weights: Singles, shapes: NDArray[np.integer]) -> Nodes:
    all_weights, all_shapes = blank_factors(*weights.shape)
    all_weights[:, 0], all_shapes[0] = weights, shapes
    return new_nodes(all_weights, all_shapes)


def factors(nodes: Nodes) -> tuple[Singles, NDArray[np.int32]]:
    """The inverse of `new_nodes`, as views."""
    shape = (N_FACTORS, len(nodes.gains))
    return nodes.weights.reshape(len(nodes.weights), *shape), nodes.shapes.reshape(shape)


def take(nodes: Nodes, chosen: Ints) -> Nodes:
    weights, shapes = factors(nodes)
    taken = new_nodes(weights[..., chosen], shapes[:, chosen])
    return taken._replace(centres=nodes.centres[chosen], gains=nodes.gains[chosen])


def join(first: Nodes, second: Nodes) -> Nodes:
    joined = new_nodes(
        *(np.concatenate(pair, axis=-1) for pair in zip(factors(first), factors(second), strict=True))
    )
    return joined._replace(
        centres=np.append(first.centres, second.centres), gains=np.append(first.gains, second.gains)
    )


def evaluate(nodes: Nodes, read: Singles) -> Singles:
    """The nodes on each row of what they read."""
    out = np.empty((len(read), len(nodes.gains)), np.float32)
    _activate_rows(nodes, read, np.empty(len(nodes.shapes), np.float32), out)
    return out


def normalised(nodes: Nodes, read: Singles) -> tuple[Nodes, Singles]:
    """New nodes, centred and scaled on these rows, and their values there.

    A node that is rarely active stays small, so that the ridge holds its weight back until it earns more.
    """
    values = evaluate(nodes, read)
    if not len(values):
        return nodes, values
    centres = values.mean(axis=0)
    values -= centres
    spread = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
    gains = 1 / np.maximum(np.maximum(spread, np.abs(values).max(axis=0) / 2), np.float32(0.02))
    values *= gains
    return nodes._replace(centres=centres, gains=gains), values


@kernel
def activate(nodes: Nodes, read: Singles, work: Singles, out: Singles) -> None:
    weights, shapes, count = nodes.weights, nodes.shapes, len(nodes.gains)
    zero, half, one, limit = np.float32(0), np.float32(0.5), np.float32(1), np.float32(_LIMIT)
    for k in range(len(shapes)):
        work[k] = weights[CONSTANT, k] + weights[SQUARED_LENGTH, k] * read[SQUARED_LENGTH]
    for j in range(FIRST_INPUT, len(weights)):
        value, row = read[j], weights[j]
        if value != 0:
            for k in range(len(shapes)):
                work[k] += value * row[k]
    for k in range(len(shapes)):
        t, shape = work[k], shapes[k]
        inside = min(max(t, -one), one)
        dome = one - inside * inside
        straight = t if shape == LINE else max(t, zero)
        curved = half + half * inside * (one + half * dome) if shape == STEP else dome * dome
        work[k] = straight if shape <= HINGE else curved
    for k in range(count):
        out[k] = work[k]
    for start in range(count, len(shapes), max(count, 1)):
        factor = work[start:]
        for k in range(count):
            out[k] *= factor[k]
    for k in range(count):
        out[k] = min(max((out[k] - nodes.centres[k]) * nodes.gains[k], -limit), limit)


@kernel
def _activate_rows(nodes: Nodes, read: Singles, work: Singles, out: Singles) -> None:
    for row in range(len(read)):
        activate(nodes, read[row], work, out[row])
