"""Product nodes: each multiplies a few factors, and each factor is a simple shape along one direction.

One factor gives the usual enhancement node. Products give boxes and local slopes, as trees and splines do.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streambls.arrays import Floats, Ints, Singles
from streambls.compiled import empty_aligned, internal, kernel
from streambls.compiled.vectors import SINGLES, Vector, filled, load, store, where
from streambls.storage import stored

# A factor reads a constant, the inputs' squared length (which lets it be radial), and the inputs.
CONSTANT, SQUARED_LENGTH, FIRST_INPUT = range(3)
# Of the factor's weighted sum t: t; max(t, 0); over [−1, 1], a smooth rise from 0 to 1; or there (1 − t²)².
LINE, HINGE, STEP, BUMP = range(4)
N_FACTORS = 3
_LIMIT = 8.0


@stored(
    "product-nodes",
    shapes={"weights": (None, "factors"), "shapes": ("factors",), "centres": ("n",), "gains": ("n",)},
    holds=lambda nodes: len(nodes.shapes) == N_FACTORS * len(nodes.gains),
)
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
    flat = weights.take(chosen, axis=2).reshape(len(weights), -1)
    return Nodes(flat, shapes.take(chosen, axis=1).ravel(), nodes.centres[chosen], nodes.gains[chosen])


def join(first: Nodes, second: Nodes) -> Nodes:
    pairs = zip((*factors(first), *first[2:]), (*factors(second), *second[2:]), strict=True)
    weights, shapes, centres, gains = (np.concatenate(pair, axis=-1) for pair in pairs)
    return Nodes(weights.reshape(len(weights), -1), shapes.ravel(), centres, gains)


def in_whole_vectors(nodes: Nodes) -> Nodes:
    """The nodes as `activate` takes them: with blank ones after them, and their shapes as floats."""
    count = len(nodes.gains)
    width = count + -count % SINGLES
    rows = empty_aligned((N_FACTORS * (len(nodes.weights) + 1) + 2, width), np.float32)
    rows[:, :count], rows[:, count:] = np.concatenate(nodes, axis=None).reshape(len(rows), count), 0
    factor_rows = rows[:-2].reshape(len(nodes.weights) + 1, N_FACTORS * width)
    return Nodes(factor_rows[:-1], factor_rows[-1], rows[-2], rows[-1])


def evaluate(nodes: Nodes, read: Singles) -> Singles:
    """The nodes on each row of what they read. Each column of the result is contiguous."""
    n_rows, n_read = read.shape
    columns = empty_aligned((n_read + 1 + len(nodes.gains), n_rows + -n_rows % SINGLES), np.float32)
    columns[:n_read, :n_rows], columns[:n_read, n_rows:] = read.T, 0
    _activate_columns(nodes, columns[:n_read], columns[n_read], columns[n_read + 1 :])
    return columns[n_read + 1 :, :n_rows].T


def normalised(nodes: Nodes, read: Singles, scales: Floats) -> tuple[Nodes, Floats]:
    """New nodes, centred and scaled on these rows, and their values there times each row's scale."""
    values, scaled = evaluate(nodes, read), np.empty((len(nodes.gains), len(read)))
    nodes = Nodes(nodes.weights, nodes.shapes, nodes.centres.copy(), nodes.gains.copy())
    if len(read):
        _normalise(np.ascontiguousarray(values.T), scales, nodes.centres, nodes.gains, scaled)
    return nodes, scaled.T


@kernel
def _normalise(values: Singles, scales: Floats, centres: Singles, gains: Singles, out: Floats) -> None:
    """A node that is rarely active stays small, so the ridge holds its weight back until it earns more."""
    for node in range(len(values)):
        own, total, square, peak = values[node], 0.0, 0.0, 0
        for i in range(len(own)):
            total += own[i]
        centre = centres[node] = np.float32(total / len(own))
        for i in range(len(own)):
            square += (own[i] - centre) ** 2
            peak = max(peak, int(abs(own[i] - centre) * 65_536))  # Whole numbers compare in vectors.
        gain = gains[node] = np.float32(1 / max(math.sqrt(square / len(own)), peak / 65_536 / 2, 0.02))
        for i in range(len(own)):
            out[node, i] = (own[i] - centre) * gain * scales[i]


@kernel
def activate(nodes: Nodes, read: Singles, sums: Singles, out: Singles) -> None:
    """One row, with a node in each lane."""
    for k in range(0, len(sums), SINGLES):
        store(sums, k, load(nodes.weights, k))
    for j in range(CONSTANT + 1, len(read)):
        _add_multiple(sums, read[j], nodes.weights[j])
    _multiply_factors(nodes, sums, out)


@internal
def activate_without(
    nodes: Nodes, link: int, z: float, sums: Singles, changed: Singles, out: Singles
) -> None:
    """The row that gave these sums, with the input that was z at 0."""
    own, squared = nodes.weights[FIRST_INPUT + link], nodes.weights[SQUARED_LENGTH]
    for k in range(0, len(sums), SINGLES):
        store(changed, k, load(sums, k) - z * (load(own, k) + z * load(squared, k)))
    _multiply_factors(nodes, changed, out)


@internal
def _multiply_factors(nodes: Nodes, sums: Singles, out: Singles) -> None:
    count = len(nodes.gains)
    for node in range(0, count, SINGLES):
        product = filled(sums, 1)
        for factor in range(N_FACTORS):
            k = factor * count + node
            product *= _shaped(load(sums, k), load(nodes.shapes, k))
        store(out, node, _scaled(product, load(nodes.centres, node), load(nodes.gains, node)))


@kernel
def _activate_columns(nodes: Nodes, read: Singles, sums: Singles, out: Singles) -> None:
    """Many rows, with a row in each lane. Most factors read few inputs, and this way round skips the rest."""
    for node in range(len(out)):
        products = out[node]
        _fill(products, 1)
        for factor in range(len(nodes.shapes) // len(out)):
            k = factor * len(out) + node
            if is_blank(nodes, k):
                continue
            _fill(sums, nodes.weights[CONSTANT, k])
            for j in range(CONSTANT + 1, len(read)):
                _add_multiple(sums, nodes.weights[j, k], read[j])
            shape = filled(sums, nodes.shapes[k])
            for i in range(0, len(sums), SINGLES):
                store(products, i, load(products, i) * _shaped(load(sums, i), shape))
        centre, gain = nodes.centres[node], nodes.gains[node]
        for i in range(0, len(sums), SINGLES):
            store(products, i, _scaled(load(products, i), centre, gain))


@internal
def is_blank(nodes: Nodes, k: int) -> bool:
    """Whether this factor is the constant 1."""
    result = nodes.weights[CONSTANT, k] == 1 and nodes.shapes[k] == LINE
    for j in range(CONSTANT + 1, len(nodes.weights)):
        result = result and nodes.weights[j, k] == 0
    return bool(result)


@internal
def _fill(values: Singles, value: float) -> None:
    for i in range(0, len(values), SINGLES):
        store(values, i, value)


@internal
def _add_multiple(sums: Singles, factor: float, values: Singles) -> None:
    if factor != 0:
        for i in range(0, len(sums), SINGLES):
            store(sums, i, load(sums, i) + factor * load(values, i))


@internal
def _shaped(t: Vector, shape: Vector) -> Vector:
    inside = min(max(t, -1), 1)
    dome = 1 - inside * inside
    straight = where(shape > LINE, max(t, 0), t)
    curved = where(shape > STEP, dome * dome, 0.5 + 0.5 * inside * (1 + 0.5 * dome))
    return where(shape > HINGE, curved, straight)


@internal
def _scaled(product: Vector, centre: Vector, gain: Vector) -> Vector:
    return min(max((product - centre) * gain, -_LIMIT), _LIMIT)
