"""Adding nodes to the slow read-out and removing them, by block updates of P and W."""

from typing import NamedTuple

import numpy as np

from streambls.adaptive.evidence import evidence_of, noise_variance
from streambls.adaptive.factors import Guide, Style, draw_factors
from streambls.adaptive.fit import NEW, Fit, inverse
from streambls.adaptive.nodes import Nodes, join, normalised, single_factor_nodes, take
from streambls.adaptive.proposals import propose
from streambls.adaptive.sample import Sample
from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.readout.reshaping import extend, least_useful, narrow

_MOST_PICKS = 32
# How many times the gain that chance would give a node must have, to come and to stay.
_ENTRY_BAR, _STAYING_BAR = 5.0, 1.0


class _Trial(NamedTuple):
    """New nodes F on the sample: D = P AᵀF, C = FᵀF + I − FᵀA D and the moment FᵀE of the residuals.

    P here is that of the sample alone. On older rows, which are gone, the block update then takes a new
    node to have been A D, its best imitation by the present ones. With no older rows it is exact.
    """

    nodes: Nodes
    prior: float
    F: Floats
    D: Floats
    C: Floats
    moment: Floats


def add_random_nodes(
    rng: np.random.Generator, fit: Fit, sample: Sample, style: Style, count: int
) -> tuple[Fit, Sample]:
    z = sample.z if len(sample.z) else np.zeros((1, sample.z.shape[1]), np.float32)
    n_rows, n_links = z.shape
    if n_links:
        guide = Guide(np.ones(n_rows), np.ones(n_links), np.zeros((1, n_links)))
        nodes = single_factor_nodes(*draw_factors(rng, z, guide, style, count))
    else:
        nodes = single_factor_nodes(
            np.zeros((len(fit.nodes.weights), count), np.float32), np.zeros(count, int)
        )
    P, W = evidence_of(sample.A, sample.Y, sample.roots).solve()
    return _adopt(fit, sample, _try(nodes, fit, sample, P, sample.Y - sample.A @ W), np.arange(count))


def add_useful_nodes(
    rng: np.random.Generator, fit: Fit, sample: Sample, relevance: Floats
) -> tuple[Fit, Sample, float]:
    """Also returns the share of the noise that the new nodes explain."""
    P, W = evidence_of(sample.A, sample.Y, sample.roots).solve()
    residuals = sample.Y - sample.A @ W
    noise, freedom = noise_variance(sample, residuals, len(P) - P.trace()), sample.freedom
    candidates = propose(rng, fit.nodes, sample.read, sample.Y, residuals * sample.roots, relevance)
    trial = _try(candidates, fit, sample, P, residuals)

    # A node is held to the noise where it is active, or it could win by fitting one rare row.
    losses, activity = np.square(residuals).sum(axis=1), np.square(trial.F)
    local_noise = (losses / (losses.mean() + 1e-300)) @ activity / (np.ones(len(losses)) @ activity + 1e-20)
    bars = np.maximum(local_noise, 0.5) * noise * (freedom - 1 + _ENTRY_BAR * (1 + np.sqrt(freedom)) / 2)
    picks = np.zeros(_MOST_PICKS, np.int64)
    count, gain = _pick(trial.C.copy(), trial.moment.copy(), bars, picks)
    if count == 0:
        return fit, sample, 0.0
    return *_adopt(fit, sample, trial, picks[:count]), gain / (noise * freedom * len(losses))


def remove_nodes(fit: Fit, least: int, most: int, noise: float) -> Fit:
    """Remove between `least` and `most` nodes: as many as explain no more than `noise` would."""
    nodes = np.arange(fit.first_node, len(fit.prior))
    order, costs = least_useful(fit.P, fit.W, nodes, most)
    # A node that has never been active can go whatever the width.
    is_dead = fit.P.diagonal()[nodes] > 1 - 1e-12 if noise > 0 else np.zeros(len(nodes), bool)
    count = max(least, int(np.argmax(np.append(costs, np.inf) >= _STAYING_BAR * noise)))
    removed = np.union1d(order[:count], nodes[is_dead])
    kept = np.delete(np.arange(len(fit.prior)), removed)
    P, W = narrow(fit.P, fit.W, removed)
    return Fit(
        P, W, fit.prior[kept], take(fit.nodes, kept[fit.first_node :] - fit.first_node), fit.origin[kept]
    )


def strongest_first(fit: Fit) -> Fit:
    """The narrow read-outs see only the first nodes."""
    by_effect = np.argsort(-fit.effects()[fit.first_node :], kind="stable")
    order = np.append(np.arange(fit.first_node), fit.first_node + by_effect)
    P = fit.P.take(order, axis=0).take(order, axis=1)
    return Fit(P, fit.W[order], fit.prior[order], take(fit.nodes, by_effect), fit.origin[order])


def _try(nodes: Nodes, fit: Fit, sample: Sample, P: Floats, residuals: Floats) -> _Trial:
    peers = fit.prior[fit.first_node :] if len(fit.nodes.gains) else fit.prior[1:] / np.sqrt(2)
    prior = max(float(np.sqrt(np.square(peers).sum() / max(len(peers), 1))), 0.1)
    nodes, values = normalised(nodes, sample.read)
    F = values * (prior * sample.roots)
    cross = sample.A.T @ F
    D = P @ cross
    return _Trial(nodes, prior, F, D, F.T @ F + np.eye(F.shape[1]) - cross.T @ D, F.T @ residuals)


def _adopt(fit: Fit, sample: Sample, trial: _Trial, picks: Ints) -> tuple[Fit, Sample]:
    C_inverse = inverse(trial.C[picks][:, picks])
    P, W = extend(fit.P, fit.W, trial.D[:, picks], C_inverse, C_inverse @ trial.moment[picks])
    prior, origin = (
        np.append(fit.prior, np.full(len(picks), trial.prior)),
        np.append(fit.origin, [NEW] * len(picks)),
    )
    wider = Fit(P, W, prior, join(fit.nodes, take(trial.nodes, picks)), origin)
    return wider, sample._replace(A=np.concatenate([sample.A, trial.F.take(picks, axis=1)], axis=1))


@kernel
def _pick(C: Floats, moment: Floats, bars: Floats, picks: Ints) -> tuple[int, float]:
    """Greedily, by the gain ‖moment_j‖² / C_jj against each bar. Returns how many, and their gain."""
    total = 0.0
    for turn in range(len(picks)):
        best, best_merit = -1, 1.0
        for j in range(len(C)):
            gain = 0.0
            for output in range(moment.shape[1]):
                gain += moment[j, output] ** 2
            # The prior keeps C_jj at 1 or more, until j is picked.
            if C[j, j] > 0.5 and gain / C[j, j] > best_merit * bars[j]:
                best, best_merit = j, gain / C[j, j] / bars[j]
        if best < 0:
            return turn, total
        picks[turn], pivot = best, C[best]
        total += best_merit * bars[best]
        for j in range(len(C)):
            if j != best:
                share, row = C[j, best] / pivot[best], C[j]
                for k in range(len(C)):
                    row[k] -= share * pivot[k]
                for output in range(moment.shape[1]):
                    moment[j, output] -= share * moment[best, output]
        pivot[best] = 0.0
    return len(picks), total
