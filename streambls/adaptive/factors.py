"""Random factors for new nodes, each placed at a row of the stream."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streambls.adaptive.nodes import BUMP, CONSTANT, FIRST_INPUT, HINGE, SQUARED_LENGTH, STEP
from streambls.arrays import Floats, Ints, Singles

# A factor lies along one input, a few inputs, the line between two rows or a fitted slope, or is radial.
_ONE_INPUT, _FEW_INPUTS, _BETWEEN_ROWS, _FITTED, _RADIAL = range(5)
_WIDEST = 3.0
_PROBES = 64


class Style(NamedTuple):
    direction_odds: tuple[float, ...]
    shape_odds: tuple[float, ...]
    narrowest: float


SHARP = Style((5, 1.5, 1, 1, 1.5), (0.5, 2, 4, 3), 0.1)
SMOOTH = Style((3, 2, 2, 0, 0.3), (0.5, 2, 4, 3), 0.5)
LINEAR = Style((0, 1, 1, 0, 0), (1, 0, 0, 0), 1.0)


class Guide(NamedTuple):
    """Where to draw: odds for each row and each input, and directions that are known to matter."""

    row_odds: Floats
    input_odds: Floats
    slopes: Floats


def draw_factors(
    rng: np.random.Generator, z: Singles, guide: Guide, style: Style, count: int
) -> tuple[Singles, NDArray[np.int32]]:
    """Weights of shape (read, count) and shapes, for the standardised rows z."""
    anchors = z[draw(rng, guide.row_odds, count)]
    probes = z[rng.integers(len(z), size=_PROBES)]
    kinds = draw(rng, np.array(style.direction_odds), count)
    shapes = draw(rng, np.array(style.shape_odds), count).astype(np.int32)

    directions = _directions(rng, kinds, anchors - probes[rng.integers(_PROBES, size=count)], guide)
    lengths = np.sqrt(np.einsum("ij,ij->i", directions, directions))
    spreads = np.maximum((probes @ directions.T).std(axis=0), 0.2 * lengths + 1e-20)
    widths = style.narrowest * (_WIDEST / style.narrowest) ** rng.random(count)
    widths = np.where(shapes <= HINGE, 2.0, np.where(shapes == BUMP, widths + 2 * style.narrowest, widths))
    directions /= (spreads * widths)[:, None]

    weights = np.zeros((FIRST_INPUT + z.shape[1], count), np.float32)
    weights[FIRST_INPUT:] = directions.T
    weights[CONSTANT] = rng.normal(0, 0.2, count) - np.einsum("ij,ij->i", directions, anchors)
    radial = np.flatnonzero(kinds == _RADIAL)
    weights[:, radial], shapes[radial] = _radial_weights(rng, anchors[radial], probes), STEP
    return weights, shapes


def draw(rng: np.random.Generator, odds: Floats, size: int | tuple[int, ...]) -> Ints:
    cumulative = odds.cumsum()
    return np.asarray(cumulative[:-1].searchsorted(rng.random(size) * cumulative[-1], side="right"))


def _directions(rng: np.random.Generator, kinds: Ints, differences: Singles, guide: Guide) -> Floats:
    count = len(kinds)
    directions, each = np.zeros(differences.shape), np.arange(count)
    inputs = draw(rng, guide.input_odds, (3, count))
    directions[each, inputs[1:]] = rng.normal(size=(2, count)) * (kinds == _FEW_INPUTS)
    directions[each, inputs[0]] = 1.0
    between, fitted = kinds == _BETWEEN_ROWS, np.flatnonzero(kinds == _FITTED)
    directions[between] = differences[between] * np.sqrt(guide.input_odds)
    directions[fitted] = guide.slopes[rng.integers(len(guide.slopes), size=len(fitted))]
    return directions * np.sign(rng.random((count, 1)) - 0.5)


def _radial_weights(rng: np.random.Generator, centres: Singles, probes: Singles) -> Floats:
    """t = 1 − 2 ‖z − centre‖² / reach, so that a step of t is 1 at the centre and 0 from the reach on."""
    distances = np.sort(np.square(centres[:, None] - probes).sum(axis=2), axis=1)
    ranks = (_PROBES ** rng.random(len(centres))).astype(int)
    reach = np.maximum(distances[np.arange(len(centres)), ranks], 0.01)
    weights = np.empty((FIRST_INPUT + centres.shape[1], len(centres)))
    weights[CONSTANT] = 1 - 2 * np.square(centres).sum(axis=1) / reach
    weights[SQUARED_LENGTH] = -2 / reach
    weights[FIRST_INPUT:] = 4 * centres.T / reach
    return weights
