"""Adding and removing nodes without retraining. P and W are those of a `Recursion` with γ = 1."""

import math

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from streambls.arrays import Floats, Ints
from streambls.compiled import kernel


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
    side, old = -(D @ C_inverse), len(P)
    wider = np.empty((old + len(V),) * 2)
    wider[:old, :old], wider[:old, old:] = P - side @ D.T, side
    wider[old:, :old], wider[old:, old:] = side.T, C_inverse
    return wider, np.concatenate([W - D @ V, V])


def narrow(P: Floats, W: Floats, removed: Ints) -> tuple[Floats, Floats]:
    """The fit as it would be had these nodes never existed."""
    is_kept = np.ones(len(P), np.bool_)
    is_kept[removed] = False
    rows = P[removed]
    side = rows.compress(is_kept, axis=1)
    share = np.linalg.solve(rows.take(removed, axis=1), side).T
    return P[is_kept].compress(is_kept, axis=1) - share @ side, W[is_kept] - share @ W[removed]


def least_useful(P: Floats, W: Floats, first: int, least: int, most: int, bar: float = 0.0) -> Ints:
    """Of the nodes from `first` on, those to remove in turn: past the least, while ‖W_j‖² / P_jj < bar."""
    most = min(most, len(P) - first)
    chosen, removals = np.empty(most, np.int64), np.empty((most, len(P)))
    given = np.ascontiguousarray(P), P.diagonal().copy(), W.copy()
    return chosen[: _choose_removals(*given, first, least, float(bar), chosen, removals)]


@kernel
def _choose_removals(
    P: Floats, variances: Floats, W: Floats, first: int, least: int, bar: float, chosen: Ints, R: Floats
) -> int:
    """With the nodes that were chosen so far removed, P has become P − RᵀR. Their variances are NaN."""
    for turn in range(len(chosen)):
        best, best_cost = -1, math.inf
        for j in range(first, len(P)):
            cost = 0.0
            for weight in W[j]:
                cost += weight * weight / max(variances[j], 1e-100)
            if variances[j] == variances[j] and min(cost, 1e300) < best_cost:
                best, best_cost = j, min(cost, 1e300)
        if best < 0 or (turn >= least and best_cost >= bar):
            return turn
        chosen[turn], removal, root = best, R[turn], math.sqrt(max(variances[best], 1e-15 * P[best, best]))
        for j in range(len(P)):
            removal[j] = P[best, j] / root
        for earlier in R[:turn]:
            share = earlier[best] / root
            for j in range(len(P)):
                removal[j] -= share * earlier[j]
        removal[best], variances[best] = 0.0, math.nan
        for j in range(len(P)):
            variances[j] -= removal[j] ** 2
            for output in range(W.shape[1]):
                W[j, output] -= removal[j] / root * W[best, output]
    return len(chosen)


@kernel
def pick(C: Floats, moment: Floats, bars: Floats, picks: Ints) -> tuple[int, float]:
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
