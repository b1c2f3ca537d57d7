"""The default learner: compiled rows, and a review of the whole model every so often."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from streambls.adaptive.evidence import evidence_of
from streambls.adaptive.factors import LINEAR, SMOOTH, Style
from streambls.adaptive.fit import NEW, Fit, read_fit, with_fit
from streambls.adaptive.growth import Growing, add_random_nodes
from streambls.adaptive.links import link_newcomers
from streambls.adaptive.pruning import remove_nodes
from streambls.adaptive.review import Review, Width, review
from streambls.adaptive.rows import EMERGENCY_LEVEL, run_rows
from streambls.adaptive.sample import centred, take_sample
from streambls.adaptive.schedule import Schedule
from streambls.adaptive.state import (
    ALARM_FROM,
    LEARNED,
    N_INPUTS,
    N_NEW_INPUTS,
    REVIEW_AT,
    SURPRISE,
    State,
    Work,
    new_scratch,
    new_state,
    with_aligned_readouts,
    with_classes,
    with_more_slots,
)
from streambls.arrays import Floats, Ints
from streambls.compiled import bind, one_blas_thread
from streambls.estimators.learner import LABEL
from streambls.inputs.slots import has_room
from streambls.readout.head import Head
from streambls.storage import stored

MAX_NODES = 2048


@stored("adaptive-learner")
class AdaptiveLearner:
    def __init__(self, head: Head, seed: int | None) -> None:
        self.state = new_state(head)
        self.schedule = Schedule()
        self.width = Width(least=48, most=112)
        self.rng = np.random.default_rng(seed)
        self.nodes_added = self.nodes_removed = 0

    # These are rebuilt from the state when needed, and are no part of the model.
    _run_rows: Callable[..., int] | None = None
    _work: Work

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def n_nodes(self) -> int:
        return len(self.state.prior) - 1

    def run(self, keys: Ints, values: Floats, lessons: Floats, out: Floats) -> None:
        stop = (self._run_rows or self._bind())(keys, values, lessons, out, 0)
        while stop < 0:
            row = ~stop
            self._tend()
            if row < len(lessons) and not np.isnan(lessons[row, LABEL]):
                while not has_room(self.state.slots, values[row]):
                    self._adopt(with_more_slots(self.state))
            stop = (self._run_rows or self._bind())(keys, values, lessons, out, row)

    def make_room(self, n_classes: int) -> None:
        self._adopt(with_classes(self.state, n_classes))

    def add_enhancement_nodes(self, count: int) -> None:
        self._add_nodes(count, SMOOTH)

    def add_feature_nodes(self, count: int) -> None:
        self._add_nodes(count, LINEAR)

    def prune_nodes(self, count: int) -> None:
        n_grown = len(self.state.nodes.gains)
        if count > n_grown:
            raise ValueError(f"cannot prune {count} nodes: the model has {n_grown} besides its linked inputs")
        if count:
            self._reshape(remove_nodes(read_fit(self.state), count, count, noise=0.0))
            self.width = Width(min(self.width.least, n_grown - count), max(self.width.most - count, 0))

    def _add_nodes(self, count: int, style: Style) -> None:
        if self.width.most + count > MAX_NODES:
            raise ValueError(
                f"the default model takes up to {MAX_NODES:,} nodes: give nodes= for a wider one"
            )
        if count:
            state, fit = self.state, read_fit(self.state)
            sample = centred(
                take_sample(state, self.schedule.rows_to_review(state.clock[LEARNED])), state.offset
            )
            growing = Growing(fit, sample, *evidence_of(sample.A, sample.Y, sample.roots).solve())
            self._reshape(add_random_nodes(self.rng, growing, style, count).fit)
            self.width = Width(self.width.least + count, self.width.most + count)

    def _tend(self) -> None:
        """Do what the last learned row has made due."""
        state, inputs, counts = self.state, self._work.inputs, self._work.counts
        if counts[N_NEW_INPUTS]:
            self._adopt(link_newcomers(state, inputs.slots[: counts[N_INPUTS]], inputs.raw))
        if state.clock[LEARNED] >= state.clock[REVIEW_AT]:
            self._review()

    def _review(self) -> None:
        clock = self.state.clock
        n_learned = int(clock[LEARNED])
        n_rows = self.schedule.rows_to_review(n_learned)
        if self.state.signals[SURPRISE] > EMERGENCY_LEVEL:
            self.schedule.grant_burst(n_learned)
        outcome = Review(self.state, n_rows, has_forgotten=False, gain=0.0, n_added=0, n_removed=0)
        # Rounding can spoil a matrix on extreme data. The model then goes on with what it has.
        with one_blas_thread(), np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            outcome = review(self.state, n_rows, self.schedule.interval, self.width, self.rng)
        self.nodes_added += outcome.n_added
        self.nodes_removed += outcome.n_removed
        self._adopt(outcome.state)
        self.state.signals[SURPRISE] = 0.0
        plan = self.schedule.plan(n_learned, outcome.n_rows, outcome.has_forgotten, outcome.gain > 0.05)
        clock[REVIEW_AT], clock[ALARM_FROM] = plan

    def _reshape(self, fit: Fit) -> None:
        n_added = int((fit.origin == NEW).sum())
        self.nodes_added += n_added
        self.nodes_removed += len(self.state.prior) + n_added - len(fit.prior)
        self._adopt(with_fit(self.state, fit))

    def _adopt(self, state: State) -> None:
        self.state, self._run_rows = state, None

    def _bind(self) -> Callable[..., int]:
        self.state = with_aligned_readouts(self.state)
        self._work, matrix = new_scratch(self.state), np.zeros((1, 1))
        self._run_rows = bind(run_rows, (self.state, self._work), self.state.links, matrix, matrix, matrix, 0)
        return self._run_rows
