"""The wide layer between rows: its block updates, its reviews, and whether it still pays."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.compiled import bind, one_blas_thread
from streambls.history.layout import SCORE_KEYS, only_inputs
from streambls.inputs.rows import FIRST_DERIVED_KEY
from streambls.matrices import extended
from streambls.storage import stored
from streambls.wide.fit import learn
from streambls.wide.growth import FLAT, Growth, measure_axes
from streambls.wide.nodes import evaluate
from streambls.wide.rows import add_effects, run_rows
from streambls.wide.sample import as_problem, capacity, count_outputs, thin, with_columns, with_room
from streambls.wide.state import (
    DUE,
    LOSS_WITH,
    LOSS_WITHOUT,
    MASS,
    N_CLASSES,
    N_KEPT,
    N_LABELS,
    TARGET,
    TERMS,
    TERMS_SCALE,
    WIDE,
    WIDE_SCALE,
    State,
    Work,
    new_state,
    new_work,
)

_log = logging.getLogger("streambls")

MAX_COLUMNS = 1024
_BLOCK, _MEMORY, _GAIN_TO_HURRY = 128, 100_000, 0.02
# It is judged each time that the narrow layer's loss adds up to this much, in nats.
_VERDICT_LOSS = 1000.0
# The rows that it gets to show its worth, for each 256 columns.
_LEAST_TRIAL = 1024


@stored(
    "wide-layer-learner",
    shapes={"H": ("n", "n"), "precisions": ("n",), "state.W": ("n", None)},
    holds=lambda wide: wide.state.counts[N_CLASSES] <= wide.room > 0,
)
class WideLayer:
    _run_rows: Callable[..., int] | None = None

    def __init__(self, keys: Ints, n_classes: int, room: int, rng: np.random.Generator) -> None:
        """It starts with these columns, and so many classes with room for more. Values have no classes."""
        self.state = with_columns(new_state(n_classes), keys[:MAX_COLUMNS])
        self.H, self.precisions = np.full((1, 1), FLAT), np.full(1, FLAT)
        self.room, self.rng = room, rng
        self.n_fitted, self.interval, self.until_review = 0, _BLOCK, max(2 * len(self.state.keys), _BLOCK)
        self.best_ratio, self.n_idle, self.nodes_added, self.n_repairs = 1.0, 0, 0, 0

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        rows = slice(self.state.counts[N_KEPT])
        return state | {"state": self.state._replace(X=self.state.X[rows], notes=self.state.notes[rows])}

    @property
    def n_nodes(self) -> int:
        return len(self.H) - 1

    @property
    def has_paid(self) -> bool:
        return self.best_ratio < 0.9

    def is_spent(self, has_drifted: bool) -> bool:
        """Whether it has long added nothing, no longer adds the much that it did, or has fallen behind."""
        is_behind = self._has_had_time and self.state.sums[LOSS_WITH] > self.state.sums[LOSS_WITHOUT]
        is_costly = self.state.counts[N_CLASSES] > 2 and not self._has_histories
        if has_drifted and is_behind and is_costly and not self.has_paid:
            return True
        return self.n_idle >= (6 if self._has_histories and not self.has_paid else 1 + (self.best_ratio < 1))

    @property
    def _has_histories(self) -> bool:
        """They are slow to show their worth, and then most of the cost has been paid anyway."""
        return bool(self.state.keys[-1] >= FIRST_DERIVED_KEY)

    @property
    def _has_had_time(self) -> bool:
        return bool(self.state.counts[N_LABELS] >= _LEAST_TRIAL * (1 + len(self.state.keys) // 256))

    def make_room(self, n_classes: int) -> None:
        self.room, self._run_rows = n_classes, None

    def run(self, keys: Ints, values: Floats, *parts: Floats) -> None:
        """The parts are those that the kernel takes, with a row for each row."""
        while True:
            n_run = (self._run_rows or self._bind())(keys, values, *parts)
            if self.state.counts[N_KEPT] >= self.state.counts[DUE]:
                with one_blas_thread(), np.errstate(all="ignore"):
                    self._tend(only_inputs(keys[~np.isnan(values[n_run - 1])]))
            if n_run == len(parts[0]):
                return
            values, parts = values[n_run:], tuple(part[n_run:] for part in parts)

    def importances(self) -> tuple[dict[int, float], float]:
        """Each column's share of the answer, by key; and what is left for the narrow layer."""
        s, sizes = self.state, np.zeros(len(self.state.keys))
        add_effects(
            s, self._work(), np.arange(s.counts[N_KEPT])[:: 1 + s.counts[N_KEPT] // 1024].copy(), sizes
        )
        wide, terms = (s.blend.weights[0, [WIDE, TERMS]] * (WIDE_SCALE, TERMS_SCALE)).clip(0, 1)
        shares = dict(zip(s.keys.tolist(), (wide * sizes / (sizes.sum() + 1e-300)).tolist(), strict=True))
        shares[SCORE_KEYS[0]] = shares.get(SCORE_KEYS[0], 0.0) + terms
        return shares, max(1 - wide - terms, 0.0)

    def spreads(self) -> dict[int, float]:
        axes = self.state.axes
        return dict(zip(self.state.keys[axes.columns].tolist(), (1 / axes.gains).tolist(), strict=True))

    def _tend(self, keys: Ints) -> None:
        """Learn the newest block of the sample. The keys are those of its last row."""
        s, self._run_rows = self.state, None
        n_new = int(s.counts[N_KEPT]) - self.n_fitted
        self.until_review -= n_new
        kept = np.exp(-n_new / _MEMORY)
        s.notes[: self.n_fitted, MASS] *= kept
        try:
            if self.until_review <= 0 or (s.W.shape[1] == 1 < count_outputs(s)):
                thin(s, self.rng)
                self._review()
            elif s.W.shape[1]:
                X, targets = as_problem(s, self.n_fitted)
                H, W = (
                    kept * self.H + (1 - kept) * np.diag(self.precisions),
                    extended(s.W, 1, count_outputs(s)),
                )
                self.H, W = learn(H, W, W, evaluate(s.layer, X), targets, 3)
                self.state = s._replace(W=W)
            if not np.isfinite(self.state.W).all():
                raise np.linalg.LinAlgError("the fit is not finite")
        except np.linalg.LinAlgError as error:
            self._start_again(error)
        if s.counts[N_KEPT] > 1.25 * capacity(s):
            thin(s, self.rng)
        self.n_fitted = int(s.counts[N_KEPT])
        s.counts[DUE] = self.n_fitted + min(max(len(self.H), self.n_fitted // 64, _BLOCK), self.until_review)
        if len(new := np.setdiff1d(keys, s.keys, assume_unique=True)[: MAX_COLUMNS - len(self.state.keys)]):
            self.state = with_columns(self.state, np.union1d(self.state.keys, new))
        self._judge()

    def _start_again(self, error: Exception) -> None:
        """The nodes go, and the sample stays."""
        fresh = new_state(0)
        self.state = self.state._replace(layer=fresh.layer, W=fresh.W)
        self.H, self.precisions, self.until_review = np.full((1, 1), FLAT), np.full(1, FLAT), self.interval
        self.n_repairs += 1
        _log.warning("the wide layer lost its fit (%s), and starts again from its sample", error)

    def _judge(self) -> None:
        sums = self.state.sums
        if self._has_had_time and sums[LOSS_WITHOUT] >= _VERDICT_LOSS:
            ratio = float(sums[LOSS_WITH] / sums[LOSS_WITHOUT])
            most = 0.997 if self._has_histories else 0.98
            self.best_ratio, self.n_idle = (
                min(self.best_ratio, ratio),
                self.n_idle + 1 if ratio > most else 0,
            )
            sums[LOSS_WITH] = sums[LOSS_WITHOUT] = 0.0

    def _review(self) -> None:
        s, n_rows = self._without_stale_columns(), int(self.state.counts[N_KEPT])
        if not s.counts[N_CLASSES]:
            labels = s.notes[:n_rows, TARGET]
            s.scale[:] = labels.mean(), labels.std() + 1e-150, labels.min(), labels.max()
        X, targets = as_problem(s)
        W = s.W if targets.is_logistic and s.W.shape[1] else np.zeros((len(s.W), len(targets.Y)))
        growth, is_category = Growth(s.layer, W, self.precisions, X, targets, self.rng), s.keys & 1 == 1
        axes = measure_axes(X, np.flatnonzero(~is_category))
        growth.run(axes, is_category, s.keys >= FIRST_DERIVED_KEY)
        self.state = s._replace(layer=growth.layer, W=growth.W, axes=axes)
        self.H, self.precisions = growth.H, growth.precisions
        self.nodes_added += growth.n_added
        if n_rows < capacity(s):
            self.interval = n_rows // 2 if growth.gain > _GAIN_TO_HURRY else n_rows
        else:
            self.interval = min(max(2 * self.interval, n_rows), 4 * n_rows)
        self.until_review = self.interval

    def _without_stale_columns(self) -> State:
        s = self.state
        is_used = (s.X[: s.counts[N_KEPT]] == s.X[: s.counts[N_KEPT]]).mean(axis=0) > 0.005
        is_used[s.layer.products.columns[~s.layer.products.is_blank]] = is_used[s.layer.axes.columns] = True
        return s if is_used.all() or not is_used.any() else with_columns(s, s.keys[is_used])

    def _work(self) -> Work:
        keys, scores = self.state.keys, extended(np.array(SCORE_KEYS[: self.room]), 0, self.room)
        return new_work(self.state, np.where(np.isin(scores, keys), keys.searchsorted(scores), -1))

    def _bind(self) -> Callable[..., int]:
        if len(self.state.X) < self.state.counts[DUE]:
            self.state = with_room(self.state, self.state.counts[DUE] * 5 // 4)
        self._run_rows = bind(run_rows, (self.state, self._work()), self.state.keys, *[np.zeros((1, 1))] * 5)
        return self._run_rows
