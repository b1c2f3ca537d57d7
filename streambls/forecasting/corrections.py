"""What features add to the network's forecast of one step.

A step may know the features of its own time, only those of the step before, or neither. A read-out
that has learned to lean on a feature goes wrong without it, so each case has a read-out of its own.
"""

from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.forecasting.series import MEAN, SCALE, WIDTH, Path, lagged
from streambls.nodes.activations import fast_tanh
from streambls.nodes.recurrent import add_product
from streambls.readout.tiers import Tiers, learn_tiers, new_own, new_tiers, predict_tiers
from streambls.storage import stored

_ACTIVATIONS, _SCORES = range(2)
_N_NODES = 32
_N_CONTEXT = 4
_OWN_WIDTH = 8


@stored(
    "feature-correction",
    holds=lambda each: (
        len(each.W) == _N_CONTEXT + each.n_times * WIDTH
        and sum(each.W.shape) <= len(each.tiers.shared.pending)
    ),
)
class Correction(NamedTuple):
    """Reads the features at `n_times` times: the step before, and with 2 the step itself."""

    W: Floats
    tiers: Tiers
    n_times: int


def new_correction(n_times: int, rng: np.random.Generator) -> tuple[Correction, Floats]:
    """The read-out, and the part of it that a series starts with."""
    n_inputs, n_nodes = _N_CONTEXT + n_times * WIDTH, n_times * _N_NODES
    # Most series have few features, which hold the first positions, so most nodes read those.
    W = np.zeros((n_inputs, n_nodes))
    for node in range(n_nodes):
        for position in (WIDTH * rng.random(1 + node % 2) ** 2.5).astype(int):
            W[_N_CONTEXT + n_times * position + (n_times - 1 if node % 4 else 0), node] = rng.normal(0, 2)
    W[0] = rng.normal(0, 1.5, n_nodes)
    W[1] = rng.normal(0, 0.5, n_nodes) * (rng.random(n_nodes) < 0.25)
    tiers = new_tiers(n_inputs + n_nodes, 0.99999, _OWN_WIDTH, 0.9995)
    return Correction(W, tiers, n_times), new_own(tiers)


@internal
def predict_correction(
    correction: Correction, own: Floats, path: Path, blind: float, before: Floats, now: Floats, work: Floats
) -> float:
    """What to add to `blind`, the forecast made without features."""
    a, scale, n_inputs = work[_ACTIVATIONS], path.facts[SCALE], len(correction.W)
    if scale == 0:
        return 0.0
    for j in range(len(correction.tiers.shared.pending)):
        a[j] = 0.0
    a[0] = 1.0
    a[1] = min(max((blind - lagged(path, 1)) / scale, -30.0), 30.0)
    a[2] = min(max((lagged(path, 1) - lagged(path, 2)) / scale, -30.0), 30.0)
    a[3] = min(max((lagged(path, 1) - path.facts[MEAN]) / scale, -30.0), 30.0)
    for j in range(WIDTH):
        position = _N_CONTEXT + correction.n_times * j
        a[position] = before[j] if before[j] == before[j] else 0.0
        if correction.n_times == 2:
            a[position + 1] = now[j] if now[j] == now[j] else 0.0
    nodes = a[n_inputs : n_inputs + correction.W.shape[1]]
    add_product(correction.W, a, nodes)
    for j in range(len(nodes)):
        nodes[j] = 0.15 * fast_tanh(nodes[j])
    for j in range(n_inputs):
        a[j] *= 0.3
    return scale * predict_tiers(correction.tiers, own, a, work[_SCORES])  # type: ignore[no-any-return]


@internal
def learn_correction(
    correction: Correction, own: Floats, path: Path, work: Floats, error: float, weight: float
) -> None:
    """Learn the error of the blind forecast, after `predict_correction`."""
    learn_tiers(correction.tiers, own, work[_ACTIVATIONS], work[_SCORES], error / path.facts[SCALE], weight)
