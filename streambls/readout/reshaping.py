"""Adding and removing nodes without retraining. P and W are those of a `Recursion` with γ = 1."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from streambls.arrays import Floats, Ints


def widen(P: Floats, W: Floats, cross: Floats, gram: Floats, moment: Floats) -> tuple[Floats, Floats]:
    """The block update for new nodes F, given cross = AᵀF, gram = FᵀF and moment = FᵀY.

    D = P AᵀF      C = FᵀF + I − FᵀA D      V = C⁻¹ (FᵀY − FᵀA W)
    W ← [W − D V; V]      P ← [[P + D C⁻¹ Dᵀ, −D C⁻¹], [−C⁻¹ Dᵀ, C⁻¹]]
    """
    identity = np.eye(len(gram))
    D = P @ cross
    C_inverse = cho_solve(cho_factor(gram + identity - cross.T @ D), identity)
    return extend(P, W, D, C_inverse, C_inverse @ (moment - cross.T @ W))


def extend(P: Floats, W: Floats, D: Floats, C_inverse: Floats, V: Floats) -> tuple[Floats, Floats]:
    """The second line of `widen`."""
    side = -D @ C_inverse
    return np.block([[P - side @ D.T, side], [side.T, C_inverse]]), np.vstack([W - D @ V, V])


def narrow(P: Floats, W: Floats, removed: Ints) -> tuple[Floats, Floats]:
    """The fit as it would be had these nodes never existed."""
    kept = np.delete(np.arange(len(P)), removed)
    side = P[np.ix_(removed, kept)]
    share = np.linalg.solve(P[np.ix_(removed, removed)], side).T
    return P[np.ix_(kept, kept)] - share @ side, W[kept] - share @ W[removed]


def least_useful(P: Floats, W: Floats, candidates: Ints, count: int) -> tuple[Ints, Floats]:
    """Candidates to remove in turn, and their costs: the rise of the ridge objective, ‖W_j‖² / P_jj."""
    variances, W = P.diagonal().copy(), W.copy()
    is_open = np.isin(np.arange(len(P)), candidates)
    picked, costs = np.zeros(count, np.int64), np.zeros(count)
    # With the picks so far removed, P has become P − removalsᵀ·removals.
    removals = np.zeros((count, len(P)))
    for turn in range(count):
        cost = np.square(W).sum(axis=1) / np.maximum(variances, 1e-100)
        j = picked[turn] = np.flatnonzero(is_open)[cost[is_open].argmin()]
        is_open[j], costs[turn] = False, cost[j]
        root = np.sqrt(max(variances[j], 1e-15 * P[j, j]))
        removals[turn] = (P[j] - removals[:turn, j] @ removals[:turn]) / root
        W -= np.outer(removals[turn], W[j] / root)
        variances -= np.square(removals[turn])
    return picked, costs
