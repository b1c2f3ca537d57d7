"""Adding nodes to the slow read-out, by block updates of P and W."""

from typing import NamedTuple

import numpy as np

from streambls.adaptive.evidence import noise_variance
from streambls.adaptive.factors import Guide, Style, draw_factors
from streambls.adaptive.fit import NEW, Fit
from streambls.adaptive.nodes import FIRST_INPUT, Nodes, join, normalised, single_factor_nodes, take
from streambls.adaptive.proposals import Effort, propose
from streambls.adaptive.sample import Sample
from streambls.arrays import Floats, Ints
from streambls.matrices import inverse, plus_identity
from streambls.readout.reshaping import extend, pick

_MOST_PICKS = 32
# A search has found much if its nodes clear their bars by this many times the noise of one row.
_MUCH = 35.0


class Growing(NamedTuple):
    """A fit that is being widened, the sample, and the P and W of a fit to the sample alone."""

    fit: Fit
    sample: Sample
    P: Floats
    W: Floats

    def residuals(self) -> Floats:
        return self.sample.Y - self.sample.A @ self.W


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


def add_random_nodes(rng: np.random.Generator, growing: Growing, style: Style, count: int) -> Growing:
    sample = growing.sample
    z = sample.z if len(sample.z) else np.zeros((1, sample.z.shape[1]), np.float32)
    n_rows, n_links = z.shape
    if n_links:
        guide = Guide(np.ones(n_rows), np.ones(n_links), np.zeros((1, n_links)))
        nodes = single_factor_nodes(*draw_factors(rng, z, guide, style, count))
    else:
        nodes = single_factor_nodes(np.zeros((FIRST_INPUT, count), np.float32), np.zeros(count, int))
    return _adopt(growing, _try(nodes, growing, growing.residuals()), np.arange(count))


def add_useful_nodes(
    rng: np.random.Generator, growing: Growing, relevance: Floats, effort: Effort
) -> tuple[Growing, bool]:
    """Also returns whether it found much."""
    sample, residuals = growing.sample, growing.residuals()
    noise, freedom = noise_variance(sample, residuals, len(growing.P) - growing.P.trace()), sample.freedom
    candidates = propose(rng, growing.fit.nodes, sample, residuals * sample.roots, relevance, effort)
    trial = _try(candidates, growing, residuals)

    # A node is held to the noise where it is active, or it could win by fitting one rare row.
    losses = np.einsum("ij,ij->i", residuals, residuals)
    activity, relative = np.square(trial.F), losses / (losses.sum() / len(losses) + 1e-300)
    local_noise = noise * np.maximum(relative @ activity / (np.ones(len(losses)) @ activity + 1e-20), 0.5)
    bars = local_noise * (freedom - 1 + effort.entry_bar * (1 + freedom**0.5) / 2)
    picks = np.zeros(_MOST_PICKS, np.int64)
    count, gain = pick(trial.C.copy(), trial.moment.copy(), bars, picks)
    if count == 0:
        return growing, False
    picks = picks[:count]
    return _adopt(growing, trial, picks), bool(gain - bars[picks].sum() > _MUCH * noise * freedom)


def _try(nodes: Nodes, growing: Growing, residuals: Floats) -> _Trial:
    fit, sample = growing.fit, growing.sample
    peers = fit.prior[fit.first_node :] if len(fit.nodes.gains) else fit.prior[1:] / 2**0.5
    prior = max(float(peers @ peers / max(len(peers), 1)) ** 0.5, 0.14 if sample.has_classes else 0.1)
    nodes, F = normalised(nodes, sample.read, prior * sample.roots[:, 0])
    cross = sample.A.T @ F
    D = growing.P @ cross
    return _Trial(nodes, prior, F, D, plus_identity(F.T @ F - cross.T @ D), F.T @ residuals)


def _adopt(growing: Growing, trial: _Trial, picks: Ints) -> Growing:
    fit, sample = growing.fit, growing.sample
    C_inverse = inverse(trial.C.take(picks, axis=0).take(picks, axis=1))
    block = trial.D.take(picks, axis=1), C_inverse, C_inverse @ trial.moment[picks]
    wider = Fit(
        *extend(fit.P, fit.W, *block),
        np.concatenate([fit.prior, [trial.prior] * len(picks)]),
        join(fit.nodes, take(trial.nodes, picks)),
        np.concatenate([fit.origin, [NEW] * len(picks)]),
    )
    A = np.concatenate([sample.A.T, trial.F.T[picks]]).T
    return Growing(wider, sample._replace(A=A), *extend(growing.P, growing.W, *block))
