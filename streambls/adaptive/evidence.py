"""What the slow read-out's rows say, apart from its prior; and the prior that they favour."""

from typing import NamedTuple

import numpy as np

from streambls.adaptive.fit import Fit, inverse
from streambls.adaptive.sample import Sample
from streambls.arrays import Floats

_POOLING = 2.0
_LEAST_VARIANCE = 1e-5


class Evidence(NamedTuple):
    gram: Floats  # AᵀA
    moment: Floats  # AᵀY
    held: float  # the weight of the rows

    def plus(self, other: "Evidence", factor: float = 1.0) -> "Evidence":
        return Evidence(
            self.gram + factor * other.gram,
            self.moment + factor * other.moment,
            self.held + factor * other.held,
        )

    def towards(self, other: "Evidence", share: float) -> "Evidence":
        # Scaling each side on its own keeps a huge `other` from cancelling what `self` says.
        return self.plus(self, -share).plus(other, share)

    def solve(self) -> tuple[Floats, Floats]:
        P = inverse(self.gram + np.eye(len(self.gram)))
        return P, P @ self.moment


def evidence_of(A: Floats, Y: Floats, roots: Floats) -> Evidence:
    return Evidence(A.T @ A, A.T @ Y, float(np.square(roots).sum()))


def evidence_behind(fit: Fit, shift: Floats, held: float) -> Evidence:
    """Undo the prior, and lower all past targets by `shift`."""
    precision = inverse(fit.P)
    gram = precision - np.eye(len(precision))
    moment = precision @ fit.W - np.outer(gram[:, 0] / fit.prior[0], shift)
    return Evidence(gram, moment, held)


def noise_variance(sample: Sample, residuals: Floats, fitted: float) -> float:
    """From the residuals of a fit with that many effective parameters.

    Nodes that were picked on these rows flatter the fit, so the recent losses on unseen rows set a floor.
    """
    n_rows, spread = len(residuals), float(np.square(sample.Y).mean())
    seen = np.square(residuals).sum() / max(n_rows - fitted, n_rows / 10)
    unseen = min(sample.losses[n_rows // 2 :].mean(), spread * sample.freedom)
    # A class that has had no errors yet may still have one.
    least = spread / n_rows if sample.Y.shape[1] > 1 else 1e-8 * spread
    return float(max(seen / sample.freedom, unseen / sample.freedom + least, 1e-290))


def refit(fit: Fit, evidence: Evidence, sample: Sample) -> tuple[Fit, Sample]:
    """Solve under a better prior: MacKay's update for each weight, pooled with its group's average."""
    P, W = evidence.solve()
    n_rows, n_outputs = sample.Y.shape
    if n_rows < 8:
        return fit._replace(P=P, W=W), sample
    determined = np.maximum(1 - P.diagonal(), 0.0)
    noise = noise_variance(
        sample, sample.Y - sample.A @ W, determined.sum() * n_rows / max(evidence.held, n_rows)
    )
    energies = fit._replace(W=W).effects() / (sample.freedom * noise)
    variances, pooling = np.zeros(len(P)), _POOLING / sample.freedom
    for group in (slice(1, fit.first_node), slice(fit.first_node, None)):
        average = (energies[group].sum() + 0.1) / (determined[group].sum() + 1)
        variances[group] = (energies[group] + pooling * average) / (determined[group] + pooling)
    variances[0] = max(fit.prior[0] ** 2, 10 * variances.max())
    prior = np.sqrt(variances.clip(_LEAST_VARIANCE, 1.0 if n_outputs > 1 else 1e4))
    change = prior / fit.prior
    P, W = Evidence(evidence.gram * np.outer(change, change), evidence.moment * change[:, None], 0).solve()
    return fit._replace(P=P, W=W, prior=prior), sample._replace(A=sample.A * change)
