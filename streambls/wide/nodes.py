"""The wide layer's nodes: products of a few ramps, which act as soft boxes, and then radial nodes.

A ramp reads one column, so a product costs the same however many columns there are.
"""

from typing import NamedTuple

import numpy as np

from streambls.arrays import Bools, Floats, Ints, Singles
from streambls.compiled import internal, kernel
from streambls.storage import stored

N_FACTORS = 4
# With d = x − ORIGIN, a factor is LEVEL + SLOPE d + FOLD |d| cut to [0, 1], or MISSING where x is.
# A steep fold makes it a test for one category.
ORIGIN, LEVEL, SLOPE, FOLD, MISSING = range(5)
BLANK = np.array([0, 1, 0, 0, 1], np.float32)
CLIP = 4.0


@stored("wide-products", shapes={"columns": (N_FACTORS, "n"), "shapes": (len(BLANK), N_FACTORS, "n")})
class Products(NamedTuple):
    columns: Ints
    shapes: Singles

    @property
    def is_blank(self) -> Bools:
        return (self.shapes == BLANK[:, None, None]).all(axis=0)  # type: ignore[no-any-return]


@stored("wide-radials", shapes={"centres": (None, "n"), "sharpness": ("n",)})
class Radials(NamedTuple):
    """1 / (1 + sharpness ‖z − centre‖²)², where z are the standardised numbers of the event itself."""

    centres: Singles
    sharpness: Singles


@stored("wide-axes", shapes={"columns": ("n",), "centres": ("n",), "gains": ("n",)})
class Axes(NamedTuple):
    """How some columns are standardised."""

    columns: Ints
    centres: Singles
    gains: Singles


@stored("wide-layer", shapes={"axes.columns": ("d",), "radials.centres": ("d", None)})
class Layer(NamedTuple):
    products: Products  # the first is the constant
    axes: Axes
    radials: Radials

    @property
    def n_products(self) -> int:
        return self.products.columns.shape[1]  # type: ignore[no-any-return]


def blank_products(count: int) -> Products:
    return Products(np.zeros((N_FACTORS, count), np.int64), np.tile(BLANK[:, None, None], (N_FACTORS, count)))


def new_layer() -> Layer:
    nothing = np.zeros(0, np.float32)
    axes = Axes(np.zeros(0, np.int64), nothing, nothing)
    return Layer(blank_products(1), axes, Radials(np.zeros((0, 0), np.float32), nothing))


def take[Nodes: (Products, Radials)](nodes: Nodes, chosen: Ints) -> Nodes:
    return type(nodes)(*(part.take(chosen, axis=-1) for part in nodes))  # type: ignore[arg-type]


def join[Nodes: (Products, Radials)](first: Nodes, second: Nodes) -> Nodes:
    return type(first)(np.concatenate([first[0], second[0]], -1), np.concatenate([first[1], second[1]], -1))


def evaluate(layer: Layer, X: Singles) -> Singles:
    """X has a row for each column and a column for each event, and the result a row for each node."""
    A = np.empty((layer.n_products + len(layer.radials.sharpness), X.shape[1]), np.float32)
    multiply(layer.products, X, A)
    if len(layer.radials.sharpness):
        A[layer.n_products :] = radiate(layer.radials, standardise(layer.axes, X))
    return A


def standardise(axes: Axes, X: Singles) -> Singles:
    return np.nan_to_num((X[axes.columns] - axes.centres[:, None]) * axes.gains[:, None]).clip(-CLIP, CLIP)


def squared_distances(centres: Singles, Z: Singles) -> Singles:
    distances = (-2 * centres.T) @ Z
    distances += np.square(Z).sum(axis=0)
    distances += np.square(centres).sum(axis=0)[:, None]
    return np.maximum(distances, 0, out=distances)  # type: ignore[no-any-return]


def radiate(radials: Radials, Z: Singles) -> Singles:
    values = squared_distances(radials.centres, Z)
    values *= radials.sharpness[:, None]
    values += 1
    return np.reciprocal(np.square(values, out=values), out=values)


@kernel
def multiply(products: Products, X: Singles, A: Singles) -> None:
    for node in range(products.columns.shape[1]):
        out = A[node]
        for i in range(len(out)):
            out[i] = 1
        for factor in range(N_FACTORS):
            x, shape = X[products.columns[factor, node]], products.shapes[:, factor, node]
            origin, level, slope, fold, missing = shape[0], shape[1], shape[2], shape[3], shape[4]
            if not _is_blank(shape):
                for i in range(len(out)):
                    out[i] *= _factor(x[i], origin, level, slope, fold, missing)


@internal
def activate(layer: Layer, x: Singles, read: Singles, a: Singles) -> None:
    """One event. `read` is scratch space for as many values as there are nodes."""
    columns, shapes = layer.products.columns, layer.products.shapes
    n_products = columns.shape[1]
    for node in range(n_products):
        a[node] = 1
    for k in range(N_FACTORS):
        for node in range(n_products):
            read[node] = x[np.uint64(columns[k, node])]
        origin, level, slope = shapes[ORIGIN, k], shapes[LEVEL, k], shapes[SLOPE, k]
        fold, missing = shapes[FOLD, k], shapes[MISSING, k]
        for node in range(n_products):
            a[node] *= _factor(read[node], origin[node], level[node], slope[node], fold[node], missing[node])
    radial, sharpness, one = a[n_products:], layer.radials.sharpness, np.float32(1)
    for node in range(len(sharpness)):
        radial[node] = 0
    for j in range(len(layer.axes.columns) if len(sharpness) else 0):
        z, centres = np.float32(standard(layer.axes, j, x)), layer.radials.centres[j]
        for node in range(len(sharpness)):
            radial[node] += (z - centres[node]) * (z - centres[node])
    for node in range(len(sharpness)):
        spread = one + sharpness[node] * radial[node]
        radial[node] = one / (spread * spread)


@internal
def occlude(layer: Layer, x: Singles, usual: Singles, a: Singles, weights: Singles, effects: Floats) -> None:
    """Add to each column's effect what the nodes would lose if it had its usual value."""
    columns, shapes = layer.products.columns, layer.products.shapes
    for node in range(1, columns.shape[1]):
        for left_out in range(N_FACTORS):
            if _is_blank(shapes[:, left_out, node]):
                continue
            column, without, n_uses = columns[left_out, node], 1.0, 0
            for k in range(N_FACTORS):
                value, shape = (
                    (usual if columns[k, node] == column else x)[columns[k, node]],
                    shapes[:, k, node],
                )
                without *= _factor(value, shape[0], shape[1], shape[2], shape[3], shape[4])
                n_uses += columns[k, node] == column and not _is_blank(shape)
            effects[column] += weights[node] * (a[node] - without) / n_uses
    first, sharpness = columns.shape[1], layer.radials.sharpness
    for j in range(len(layer.axes.columns) if len(sharpness) else 0):
        z, centres, lost = standard(layer.axes, j, x), layer.radials.centres[j], 0.0
        for node in range(len(sharpness)):
            spread = 1 / np.sqrt(a[first + node]) + sharpness[node] * z * (2 * centres[node] - z)
            lost += weights[first + node] * (a[first + node] - 1 / max(spread, 1.0) ** 2)
        effects[layer.axes.columns[j]] += lost


@internal
def standard(axes: Axes, j: int, x: Singles) -> float:
    z = (x[axes.columns[j]] - axes.centres[j]) * axes.gains[j]
    return min(max(z, -CLIP), CLIP) if z == z else 0.0


@internal
def _is_blank(shape: Singles) -> bool:
    return bool(shape[SLOPE] == 0 and shape[FOLD] == 0 and shape[LEVEL] == 1 and shape[MISSING] == 1)


@internal
def _factor(x: float, origin: float, level: float, slope: float, fold: float, missing: float) -> float:
    d = x - origin
    value = min(max(level + slope * d + fold * abs(d), np.float32(0)), np.float32(1))
    return value if x == x else missing  # type: ignore[return-value]
