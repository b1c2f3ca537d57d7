"""What the slow read-out's rows say, apart from its prior; and the prior that they favour."""

from typing import NamedTuple

import numpy as np

from streambls.adaptive.fit import Fit
from streambls.adaptive.sample import Sample
from streambls.arrays import Floats
from streambls.matrices import inverse, plus_identity

_POOLING = 1.5
_LEAST_VARIANCE = 1e-5


class Evidence(NamedTuple):
    gram: Floats  # AᵀA
    moment: Floats  # AᵀY
    held: float  # the weight of the rows

    def plus(self, other: Evidence) -> Evidence:
        return Evidence(self.gram + other.gram, self.moment + other.moment, self.held + other.held)

    def times(self, factor: float) -> Evidence:
        return Evidence(factor * self.gram, factor * self.moment, factor * self.held)

    def towards(self, other: Evidence, share: float) -> Evidence:
        # Scaling each side on its own keeps a huge `other` from cancelling what `self` says.
        return self.times(1 - share).plus(other.times(share)) if share < 1 else other

    def rescaled(self, change: Floats) -> Evidence:
        """As if each activation had been multiplied by its change."""
        return Evidence(self.gram * change * change[:, None], self.moment * change[:, None], self.held)

    def solve(self) -> tuple[Floats, Floats]:
        P = inverse(plus_identity(self.gram.copy()))
        return P, P @ self.moment


def evidence_of(A: Floats, Y: Floats, roots: Floats) -> Evidence:
    return Evidence(A.T @ A, A.T @ Y, float(np.vdot(roots, roots)))


def evidence_behind(fit: Fit, shift: Floats, held: float) -> Evidence:
    """Undo the prior, and lower all past targets by `shift`."""
    precision = inverse(fit.P)
    moment, gram = precision @ fit.W, plus_identity(precision, -1.0)
    return Evidence(gram, moment - gram[:, :1] * (shift / fit.prior[0]), held)


def noise_variance(sample: Sample, residuals: Floats, fitted: float) -> float:
    """From the residuals of a fit with that many effective parameters.

    Nodes that were picked on these rows flatter the fit, so the recent losses on unseen rows set a floor.
    """
    n_rows, spread = len(residuals), np.vdot(sample.Y, sample.Y) / sample.Y.size
    seen = np.vdot(residuals, residuals) / max(n_rows - fitted, n_rows / 10)
    recent = sample.losses[n_rows // 2 :]
    unseen = min(recent.sum() / len(recent), spread * sample.freedom)
    # A class that has had no errors yet may still have one.
    least = spread / n_rows if sample.Y.shape[1] > 1 else 1e-8 * spread
    return float(max(seen / sample.freedom, unseen / sample.freedom + least, 1e-290))


def refit(fit: Fit, evidence: Evidence, sample: Sample) -> Fit:
    """Solve under a better prior: MacKay's update for each weight, pooled with its group's average."""
    P, W = evidence.solve()
    n_rows, n_outputs = sample.Y.shape
    if n_rows < 8:
        return fit._replace(P=P, W=W)
    determined = np.maximum(1 - P.diagonal(), 0.0)
    noise = noise_variance(
        sample, sample.Y - sample.A @ W, determined.sum() * n_rows / max(evidence.held, n_rows)
    )
    # Nodes were picked for their effects on these rows, which overstates them.
    energies = fit._replace(W=W).effects() / (1.3 * sample.freedom * noise)
    variances, pooling = np.zeros(len(P)), _POOLING / sample.freedom
    for group in (slice(1, fit.first_node), slice(fit.first_node, None)):
        average = (energies[group].sum() + 0.1) / (determined[group].sum() + 1)
        variances[group] = (energies[group] + pooling * average) / (determined[group] + pooling)
    variances[0] = max(fit.prior[0] ** 2, 10 * variances.max())
    prior = np.sqrt(variances.clip(_LEAST_VARIANCE, 1.0 if n_outputs > 1 else 1e4))
    P, W = evidence.rescaled(prior / fit.prior).solve()
    return fit._replace(P=P, W=W, prior=prior)
