"""Widening the layer on the sample, by block updates, for as long as that pays; then pruning it."""

import numpy as np

from streambls.arrays import Bools, Floats, Ints, Singles
from streambls.matrices import extended, inverse, plus_identity
from streambls.readout.reshaping import extend, least_useful, narrow, pick
from streambls.wide.fit import Targets, gram_of, learn, moment_of, scores_of
from streambls.wide.nodes import (
    LEVEL,
    MISSING,
    ORIGIN,
    SLOPE,
    Axes,
    Layer,
    Radials,
    blank_products,
    evaluate,
    join,
    multiply,
    radiate,
    standardise,
    take,
)
from streambls.wide.search import cut_into_bins, propose_products, propose_radials

MAX_NODES, _MAX_ACTIVATIONS, _MAX_CENTRE_VALUES = 2048, 48_000_000, 1 << 17
_CONSTANT, _LINE, _PRODUCT, _RADIAL = range(4)
FLAT = 1e-4
_FEW = 64  # a column with more categories holds ids
_CHANCE_SCORE, _RELEVANCE_POWER = 10.0, 0.25
_ROUNDS, _GAIN_TO_GO_ON, _SEARCHED_ROWS = 6, 0.004, 16_384
# How many times the gain that chance would give a node must have.
# A node on an id or a history can fit a mere stretch of time. Radial nodes work in crowds.
_BAR, _DRIFTING_BAR, _WIDENING_BAR, _FEW_ROWS = 6.0, 20.0, 4.0, 250


class Growth:
    """One review's working state. P is the inverse of H, and the precisions are the priors' share of H."""

    def __init__(
        self,
        layer: Layer,
        W: Floats,
        precisions: Floats,
        X: Singles,
        targets: Targets,
        rng: np.random.Generator,
    ) -> None:
        self.layer, self.W, self.precisions = layer, W, precisions
        self._X, self._targets, self._rng = X, targets, rng
        self._room = min(MAX_NODES, _MAX_ACTIVATIONS // X.shape[1], X.shape[1] // 2)
        self._freedom = max(len(targets.Y) - 1, 1)
        self._bar = _BAR
        if targets.is_logistic:
            # Among few rows of a class, chance more often puts some in one node.
            self._bar += 2 + 8 * min(_FEW_ROWS / (1 + min(targets.Y.sum(), (1 - targets.Y).sum())), 1)
        self.gain = 0.0
        self.n_added = 0

    def run(self, axes: Axes, is_category: Bools, is_derived: Bools) -> None:
        """The axes are of all numeric columns."""
        if not len(self.layer.radials.sharpness):
            axes_used = Axes._make(part[~is_derived[axes.columns]] for part in axes)
            centres = np.zeros((len(axes_used.columns), 0), np.float32)
            self.layer = self.layer._replace(
                axes=axes_used, radials=self.layer.radials._replace(centres=centres)
            )
        self._weigh_axes(axes)
        self._add_lines(axes)
        # New products are put after the radial nodes while the review lasts, which saves moving A's rows.
        self._A = np.empty((max(self._room, len(self.W)), self._X.shape[1]), np.float32)
        self._A[: len(self.W)] = evaluate(self.layer, self._X)
        self._is_radial = np.arange(len(self.W)) >= self.layer.n_products
        self._refit(n_steps=6)
        self._set_priors()
        is_id = is_category.copy()
        is_id[is_category] = [len(set(x[x == x].tolist())) > _FEW for x in self._X[is_category, -1024:]]
        self._widen(is_category, np.where(is_derived | is_id, _DRIFTING_BAR, self._bar))
        self._set_priors()
        self._prune()
        if self._targets.is_logistic:
            A = evaluate(self.layer, self._X)
            self.H, self.W = learn(np.diag(self.precisions), 0 * self.W, self.W, A, self._targets, 6)

    @property
    def A(self) -> Singles:
        return self._A[: len(self.W)]

    def _weigh_axes(self, measured: Axes) -> None:
        """Shrink the axes that alone say little of the target, as they would blur the radial nodes."""
        (axes, radials), rows = self.layer[1:], slice(None, None, 1 + self._X.shape[1] // 8192)
        is_measured = np.isin(axes.columns, measured.columns)
        if is_measured.sum() < 2:
            return
        unit = axes.gains.copy()
        unit[is_measured] = measured.gains[measured.columns.searchsorted(axes.columns[is_measured])]
        bins = np.rint(1.5 * standardise(axes._replace(gains=unit), self._X[:, rows])).clip(-3, 3)
        Y, weights = self._targets.Y[:, rows], self._targets.weights[rows]
        Y = ((Y - np.average(Y, 1, weights, keepdims=True)) * weights).T.astype(np.float32)
        scores = sum(
            np.square((is_in := bins == b) @ Y).sum(axis=1) / (is_in @ np.square(Y).sum(axis=1) + 1e-30)
            for b in range(-3, 4)
        )
        excess = np.maximum(scores - _CHANCE_SCORE, 0) + 1e-3
        gains = unit * np.where(is_measured, (excess / excess.max()) ** _RELEVANCE_POWER, 1).clip(
            0.05
        ).astype(np.float32)
        radials = radials._replace(centres=radials.centres * (gains / axes.gains)[:, None])
        self.layer = self.layer._replace(axes=axes._replace(gains=gains), radials=radials)

    def _add_lines(self, axes: Axes) -> None:
        """Each number starts with a ramp over its whole range, as many weak effects can add up."""
        products = self.layer.products
        is_line = self._groups_of_products() == _LINE
        new = np.flatnonzero(~np.isin(axes.columns, products.columns[0, is_line]))
        lines = blank_products(len(new))
        lines.columns[0], shapes = axes.columns[new], lines.shapes[:, 0]
        shapes[ORIGIN], shapes[SLOPE], shapes[LEVEL], shapes[MISSING] = (
            axes.centres[new],
            axes.gains[new] / 8,
            0.5,
            0.5,
        )
        self.n_added += len(new)
        place, usual = (
            self.layer.n_products,
            np.median(self.precisions[: len(is_line)][is_line]) if is_line.any() else 1,
        )
        self.W = np.insert(self.W, [place] * len(new), 0.0, axis=0)
        self.precisions = np.insert(self.precisions, [place] * len(new), usual)
        self.layer = self.layer._replace(products=join(products, lines))

    def _groups_of_products(self) -> Ints:
        products = self.layer.products
        groups = np.where(
            (products.shapes[MISSING, 0] == 0.5) & products.is_blank[1:].all(axis=0), _LINE, _PRODUCT
        )
        groups[0] = _CONSTANT
        return groups

    def _groups(self) -> Ints:
        groups = np.full(len(self.W), _RADIAL)
        groups[~self._is_radial] = self._groups_of_products()
        return groups

    def _refit(self, n_steps: int) -> None:
        self.H, self.W = learn(np.diag(self.precisions), 0 * self.W, self.W, self.A, self._targets, n_steps)
        self._P = inverse(self.H)
        self._score()

    def _score(self) -> None:
        self._scores = scores_of(self.W, self.A)
        self._gradients, self._curvatures = self._targets.slopes(self._scores)
        self._losses = np.square(self._gradients).sum(axis=0) / self._freedom
        n_rows, fitted = len(self._losses), len(self.W) - float(self._P.diagonal() @ self.precisions)
        self._hindsight = n_rows / max(n_rows - 2 * fitted, n_rows / 4)
        errors = (self._losses / self._targets.weights).sum() / n_rows * self._hindsight
        self._noise = max(errors, 1e-6)
        if self._targets.is_logistic:
            # About 1, unless some rows weigh much more than they tell.
            self._noise = max(self._losses.sum() * self._hindsight / (self._curvatures.sum() + 1e-300), 1.0)

    def _set_priors(self) -> None:
        """MacKay's update, for each group of nodes."""
        groups, determined = self._groups(), np.maximum(1 - self._P.diagonal() * self.precisions, 0)
        energies = np.square(self.W).sum(axis=1) / (self._freedom * self._noise)
        averages = (np.bincount(groups, energies) + 0.5) / (np.bincount(groups, determined) + 1)
        precisions = (1 / averages[groups]).clip(0.1 if self._targets.is_logistic else FLAT, 1e4)
        precisions[0] = FLAT
        moment, added, self.precisions = self.H @ self.W, precisions - self.precisions, precisions
        if self._targets.is_logistic:
            self._refit(n_steps=4)
        else:
            self._P = inverse(plus_identity(self.H, added))
            self._move_to(self._P @ moment)

    def _move_to(self, W: Floats) -> None:
        """To the least of the quadratic. The logistic loss is only like that nearby, so it is refitted."""
        if self._targets.is_logistic:
            self.W = extended(self.W, 0, len(W))
            self._refit(n_steps=4)
        else:
            self.W = W
            self._score()

    def _widen(self, is_category: Bools, bars: Floats) -> None:
        rng, n_rows, n_radials = self._rng, self._X.shape[1], 32 * (len(self.layer.axes.columns) > 1)
        n_radials = max(n_radials, min(len(self.layer.radials.sharpness) // 2, 512))
        Z = standardise(self.layer.axes, self._X)
        rows = np.sort(rng.permutation(n_rows)[:_SEARCHED_ROWS])
        binned = cut_into_bins(rng, self._X, is_category, rows, self._odds())
        for _ in range(_ROUNDS):
            precision = self._usual_precision(_PRODUCT)
            slopes = self._gradients, self._curvatures
            products = propose_products(
                rng, self.layer.products, binned, is_category, *slopes, precision, bars
            )
            F = np.empty((products.columns.shape[1], n_rows), np.float32)
            multiply(products, self._X, F)
            picks, gain = self._add(
                F,
                precision,
                np.where(products.is_blank, 0, bars[products.columns]).max(axis=0),
                is_radial=False,
            )
            self.layer = self.layer._replace(products=join(self.layer.products, take(products, picks)))
            if n_radials and self.layer.radials.centres.size < _MAX_CENTRE_VALUES:
                radials, F = self._likely_radials(Z, n_radials)
                bar = _WIDENING_BAR if n_radials > 32 else _DRIFTING_BAR
                picks, more = self._add(F, self._usual_precision(_RADIAL), bar, is_radial=True)
                self.layer = self.layer._replace(radials=join(self.layer.radials, take(radials, picks)))
                n_radials, gain = min(4 * len(picks), 512) * (4 * len(picks) > n_radials), gain + more
            self.gain += gain
            if gain < _GAIN_TO_GO_ON:
                return

    def _likely_radials(self, Z: Singles, effort: int) -> tuple[Radials, Singles]:
        """With their values. The exact test is costly, so a crowd is first screened against the residual."""
        n_drawn, n_kept = (effort * 3 // 2, effort // 2) if effort > 64 else (effort, effort)
        F = radiate(radials := propose_radials(self._rng, Z, self._odds(), n_drawn), Z)
        best = np.argsort(-np.square(moment_of(F, self._gradients)).sum(axis=1))[:n_kept]
        return take(radials, best), F[best]

    def _odds(self) -> Floats:
        sizes = np.sqrt(self._losses)
        return sizes + 0.2 * sizes.mean() + 1e-300  # type: ignore[no-any-return]

    def _usual_precision(self, group: int) -> float:
        precisions = self.precisions[self._groups() == group]
        return float(np.median(precisions)) if len(precisions) else 1.0

    def _add(self, F: Singles, precision: float, bar: float | Floats, is_radial: bool) -> tuple[Ints, float]:
        """Take the candidates whose gain is well above chance. Also returns their share of the loss."""
        weighted = F * self._curvatures.astype(np.float32)
        cross, gram = (self.A @ weighted.T).astype(np.float64), gram_of(F, self._curvatures)
        D = self._P @ cross
        C = plus_identity(gram - cross.T @ D, precision)
        moment = moment_of(F, self._gradients) - D.T @ (
            moment_of(self.A, self._gradients) - self.precisions[:, None] * self.W
        )
        # A node is held to the noise where it is active, or it could win by fitting a few odd rows.
        noises = np.square(F, out=weighted) @ self._losses.astype(np.float32) / (gram.diagonal() + precision)
        freedom = self._freedom
        bars = np.maximum(noises * self._hindsight, 0.5 * self._noise) * (
            freedom - 1 + bar * (1 + freedom**0.5) / 2
        )
        picks = np.zeros(max(min(len(F), self._room - len(self.W)), 0), np.int64)
        count, gain = pick(C / precision, moment / precision**0.5, bars, picks)
        if not len(picks := picks[:count]):
            return picks, 0.0
        C_inverse = inverse(C[np.ix_(picks, picks)])
        self._A[len(self.W) : len(self.W) + count] = F[picks]
        self._P, W = extend(self._P, self.W, D[:, picks], C_inverse, C_inverse @ moment[picks])
        side, corner = cross[:, picks], plus_identity(gram[np.ix_(picks, picks)], precision)
        self.H = np.block([[self.H, side], [side.T, corner]])
        self.precisions = np.append(self.precisions, [precision] * count)
        self._is_radial = np.append(self._is_radial, [is_radial] * count)
        self.n_added += count
        self._move_to(W)
        return picks, gain / (2 * self._targets.loss(self._scores) + 1e-300)

    def _prune(self) -> None:
        bar = self._bar / 2.5 * self._noise * self._freedom**0.5
        removed = least_useful(self._P, self.W, 1, 0, max(len(self.W) // 2, 1), bar)
        W = narrow(self._P, self.W, removed)[1] if len(removed) else self.W
        kept = np.delete(np.arange(len(self.W)), removed)
        is_kept = np.isin(np.arange(len(self.W)), kept)
        products = take(self.layer.products, np.flatnonzero(is_kept[~self._is_radial]))
        radials = take(self.layer.radials, np.flatnonzero(is_kept[self._is_radial]))
        order = np.argsort(self._is_radial[kept], kind="stable")
        self.layer, self.W, kept = Layer(products, self.layer.axes, radials), W[order], kept[order]
        self.H, self.precisions = self.H[np.ix_(kept, kept)], self.precisions[kept]


def measure_axes(X: Singles, columns: Ints) -> Axes:
    """The mean and the spread of those of the columns that vary, without their wildest values."""
    values = np.sort(X[columns, :: max(X.shape[1] // 1024, 1)], axis=1).astype(np.float64)
    counts, each = (values == values).sum(axis=1), np.arange(len(columns))
    values = values.clip(values[each, counts // 200, None], values[each, counts - 1 - counts // 200, None])
    centres = np.nansum(values, axis=1) / np.maximum(counts, 1)
    spreads = np.sqrt(np.nansum(np.square(values - centres[:, None]), axis=1) / np.maximum(counts, 1))
    varies = spreads > 1e-6 * np.abs(centres) + 1e-30
    return Axes(columns[varies], centres[varies].astype(np.float32), (1 / spreads[varies]).astype(np.float32))
