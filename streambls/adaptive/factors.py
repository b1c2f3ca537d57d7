"""Random factors for new nodes, each placed at a row of the stream."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streambls.adaptive.nodes import BUMP, CONSTANT, FIRST_INPUT, HINGE, SQUARED_LENGTH, STEP
from streambls.arrays import Floats, Singles
from streambls.compiled import internal, kernel

# A factor lies along one input, a few inputs, the line between two rows or a fitted slope, or is radial.
_ONE_INPUT, _FEW_INPUTS, _BETWEEN_ROWS, _FITTED, _RADIAL = range(5)
# What each of a factor's uniform random numbers decides. The last three choose inputs.
_KIND, _SHAPE, _SIGN, _WIDTH, _OTHER, _INPUTS = range(6)
_WIDEST = 2.0
_PROBES = 64


class Style(NamedTuple):
    direction_odds: Floats
    shape_odds: Floats
    narrowest: float


SHARP = Style(np.array([10, 1.5, 1, 2, 1.5]), np.array([0.5, 2, 4, 7]), 0.15)
SMOOTH = Style(np.array([12, 1, 1, 0, 1.0]), np.array([0.5, 2, 4, 3]), 0.5)
LINEAR = Style(np.array([0.0, 1, 1, 0, 0]), np.array([1.0, 0, 0, 0]), 1.0)


class Guide(NamedTuple):
    """Where to draw: odds for each row and each input, and directions that are known to matter."""

    row_odds: Floats
    input_odds: Floats
    slopes: Floats


class _Draws(NamedTuple):
    anchors: Singles  # (factors, inputs): the row at which each factor is placed
    probes: Singles  # (inputs, probes): rows that show how the stream is spread
    uniform: Floats
    normal: Floats
    along: Floats  # scratch: a number for each probe


def draw_factors(
    rng: np.random.Generator, z: Singles, guide: Guide, style: Style, count: int
) -> tuple[Singles, NDArray[np.int32]]:
    """Weights of shape (read, count) and shapes, for the standardised rows z."""
    odds = guide.row_odds.cumsum()
    anchors = odds[:-1].searchsorted(rng.random(count) * odds[-1], side="right")
    draws = _Draws(
        np.ascontiguousarray(z[anchors]),
        z.T.take((rng.random(_PROBES) * len(z)).astype(int), axis=1),
        rng.random((count, _INPUTS + 3)),
        rng.standard_normal((count, 3)),
        np.empty(_PROBES),
    )
    weights, shapes = np.zeros((count, FIRST_INPUT + z.shape[1]), np.float32), np.empty(count, np.int32)
    _place_factors(draws, guide, style, weights, shapes)
    return weights.T, shapes


@kernel
def _place_factors(
    draws: _Draws, guide: Guide, style: Style, weights: Singles, shapes: NDArray[np.int32]
) -> None:
    for k in range(len(shapes)):
        kind = _choose(style.direction_odds, draws.uniform[k, _KIND])
        if kind == _RADIAL:
            shapes[k] = STEP
            _place_radial(draws, k, weights[k])
        else:
            shapes[k] = _choose(style.shape_odds, draws.uniform[k, _SHAPE])
            width = style.narrowest * (_WIDEST / style.narrowest) ** draws.uniform[k, _WIDTH]
            width = 2.0 if shapes[k] <= HINGE else width + 2 * style.narrowest * (shapes[k] == BUMP)
            _aim(draws, k, kind, guide, weights[k, FIRST_INPUT:])
            _place_straight(draws, k, width, weights[k])


@internal
def _aim(draws: _Draws, k: int, kind: int, guide: Guide, direction: Singles) -> None:
    other = draws.uniform[k, _OTHER]
    if kind == _BETWEEN_ROWS:
        for j in range(len(direction)):
            difference = draws.anchors[k, j] - draws.probes[j, int(other * _PROBES)]
            direction[j] = difference * math.sqrt(guide.input_odds[j])
    elif kind == _FITTED:
        for j in range(len(direction)):
            direction[j] = guide.slopes[int(other * len(guide.slopes)), j]
    else:
        for turn in range(3 if kind == _FEW_INPUTS else 1):
            j = _choose(guide.input_odds, draws.uniform[k, _INPUTS + turn])
            direction[j] = draws.normal[k, turn] if turn else 1.0


@internal
def _place_straight(draws: _Draws, k: int, width: float, weights: Singles) -> None:
    """Scale the direction to a width in the stream's spreads along it, and move it near its anchor."""
    direction, along, squared_length, at_anchor = weights[FIRST_INPUT:], draws.along, 0.0, 0.0
    for probe in range(_PROBES):
        along[probe] = 0.0
    for j in range(len(direction)):
        squared_length += np.float64(direction[j]) ** 2
        at_anchor += direction[j] * draws.anchors[k, j]
        for probe in range(_PROBES):
            along[probe] += direction[j] * draws.probes[j, probe]
    mean = mean_square = 0.0
    for value in along:
        mean, mean_square = mean + value / _PROBES, mean_square + value**2 / _PROBES
    spread = math.sqrt(max(mean_square - mean**2, 0.04 * squared_length + 1e-40))
    gain = math.copysign(1 / (spread * width), draws.uniform[k, _SIGN] - 0.5)
    for j in range(len(direction)):
        direction[j] *= gain
    weights[CONSTANT] = 0.2 * draws.normal[k, 0] - gain * at_anchor


@internal
def _place_radial(draws: _Draws, k: int, weights: Singles) -> None:
    """t = 1 − 2 ‖z − centre‖² / reach, so that a step of t is 1 at the centre and 0 from the reach on."""
    centre, distances, squared_length = draws.anchors[k], draws.along, 0.0
    for probe in range(_PROBES):
        distances[probe] = 0.0
    for j in range(len(centre)):
        squared_length += centre[j] ** 2
        for probe in range(_PROBES):
            distances[probe] += (centre[j] - draws.probes[j, probe]) ** 2
    rank, reach = _PROBES ** draws.uniform[k, _WIDTH], 0.01
    for distance in distances:
        n_nearer = 0
        for probe in range(_PROBES):
            n_nearer += distances[probe] < distance
        reach = max(reach, distance if n_nearer <= rank else 0.0)
    weights[CONSTANT], weights[SQUARED_LENGTH] = 1 - 2 * squared_length / reach, -2 / reach
    for j in range(len(centre)):
        weights[FIRST_INPUT + j] = 4 * centre[j] / reach


@internal
def _choose(odds: Floats, uniform: float) -> int:
    left = 0.0
    for each in odds:
        left += uniform * each
    for choice in range(len(odds) - 1):
        left -= odds[choice]
        if left < 0:
            return choice
    return len(odds) - 1
