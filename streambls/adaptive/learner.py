"""The default learner: a narrow layer that follows each row, and over it a wide one wherever that pays."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from streambls.adaptive.effects import mean_square_effects
from streambls.adaptive.evidence import evidence_of
from streambls.adaptive.factors import LINEAR, SMOOTH, Style
from streambls.adaptive.fit import NEW, Fit, read_fit, with_fit
from streambls.adaptive.growth import Growing, add_random_nodes
from streambls.adaptive.links import link_newcomers
from streambls.adaptive.pruning import remove_nodes
from streambls.adaptive.review import Review, Width, review
from streambls.adaptive.rows import EMERGENCY_LEVEL, run_rows
from streambls.adaptive.sample import began_wild, centred, take_sample
from streambls.adaptive.schedule import Schedule
from streambls.adaptive.state import (
    ALARM_FROM,
    DOUBT,
    IS_WILD,
    LEARNED,
    MAX_LINKS,
    N_EXPERTS,
    N_INPUTS,
    N_NEW_INPUTS,
    NEAREST,
    REVIEW_AT,
    SURPRISE,
    TOWARD,
    State,
    Work,
    new_scratch,
    new_state,
    with_aligned_readouts,
    with_classes,
    with_more_slots,
)
from streambls.adaptive.tail import UNLINKED, trust
from streambls.adaptive.window import WINDOW_ROWS
from streambls.arrays import Floats, Ints
from streambls.compiled import bind, one_blas_thread
from streambls.history.layout import only_inputs
from streambls.inputs.directory import NONE, USED, disown, find
from streambls.inputs.rows import FIRST_DERIVED_KEY
from streambls.inputs.slots import KEY, SEEN, has_room
from streambls.learner import IS_BLIND, LABEL, NO_TARGET
from streambls.readout.head import Head, count_outputs
from streambls.readout.intervals import ValueHead, new_value_head
from streambls.readout.probabilities import ClassHead
from streambls.storage import stored
from streambls.wide.learner import WideLayer

_log = logging.getLogger("streambls")

MAX_NODES = 2048
_NOTED_ROWS = 512
_MOST_FAILURES = 3
# The wide layer is tried once the narrow one has this many nodes, and again after at most so many rows.
_CROWDED, _LONGEST_REST = 100, 1_000_000


@stored("adaptive-learner")
class AdaptiveLearner:
    def __init__(self, head: Head, seed: int | None) -> None:
        self.state = new_state(head)
        self.schedule = Schedule()
        self.width = Width(least=32 if isinstance(head, ClassHead) else 48, most=112)
        self.wide: WideLayer | None = None
        self.wide_from = 64  # the learned row before which it is not tried
        self.rng = np.random.default_rng(seed)
        self.counts: Counter[str] = Counter()

    # These are rebuilt from the state when needed, and are no part of the model.
    _run_rows: Callable[..., int] | None = None
    _work: Work
    _n_effects = 0

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def n_nodes(self) -> int:
        return len(self.state.prior) - 1 + (self.wide.n_nodes if self.wide else 0)

    @property
    def nodes_added(self) -> int:
        return self.counts["added"] + (self.wide.nodes_added if self.wide else 0)

    @property
    def nodes_removed(self) -> int:
        return self.counts["removed"] + (self.wide.nodes_added - self.wide.n_nodes if self.wide else 0)

    @property
    def n_repairs(self) -> int:
        return self.counts["repairs"] + (self.wide.n_repairs if self.wide else 0)

    def run(self, keys: Ints, values: Floats, targets: Floats, out: Floats) -> None:
        """For values, a row of `out` has the `N_COLUMNS` of `readout.spread`."""
        if self._n_effects:
            self.explain(keys, values, targets, out, out[:, :0])
        elif (stop := (self._run_rows or self._bind())(keys, values, targets, out, 0)) < 0:
            self.explain(keys, values, targets, out, out[:, :0], stop=stop)
        elif self.wide and stop:
            self.wide.run(keys, values, targets, out, self._work.as_served, self._work.effects)

    def answer(self, keys: Ints, values: Floats, out: Floats) -> None:
        """The narrow layer's alone, for one row."""
        (self._run_rows or self._bind())(keys, values, NO_TARGET, out, 0)

    def explain(
        self,
        keys: Ints,
        values: Floats,
        targets: Floats,
        out: Floats,
        effects: Floats,
        toward: int = 0,
        between: Callable[[slice, Floats], None] | None = None,
        stop: int | None = None,
    ) -> None:
        """As `run`, with each column's effect on that output (the highest, for −1), and then the output.

        `between` gets some rows and their narrow answers before the wide layer does. `stop` is the
        kernel's result, if that has begun.
        """
        if effects.shape[1] != self._n_effects:
            self._n_effects, self._run_rows = effects.shape[1], None
        start = 0
        while True:
            if stop is None:
                kernel = self._run_rows or self._bind()
                self._work.counts[TOWARD] = toward
                stop = kernel(keys, values, targets, out, start)
            work, row = self._work, stop if stop >= 0 else ~stop
            rows = slice(start, row)
            if between:
                between(rows, out[rows])
            if self.wide and row > start:
                self.wide.run(keys, values[rows], targets[rows], out[rows], work.as_served, work.effects)
            if self._n_effects:
                effects[rows] = work.effects[: row - start]
            if stop >= 0:
                return
            self._tend(keys, values[row - 1], bool(targets[row - 1, IS_BLIND]))
            if row < len(targets) and not np.isnan(targets[row, LABEL]):
                while not has_room(self.state.slots, values[row]):
                    self._adopt(with_more_slots(self.state))
            start, stop = row, None

    def importances(self) -> tuple[Counter[int], dict[int, float]]:
        """By the key of each column: its share of the variation in the answers, and its own spread."""
        state, shares = self.state, Counter[int]()
        tail, directory = state.tail, state.slots.directory[: state.slots.counters[USED]]
        sample = take_sample(state, self.schedule.rows_to_review(state.clock[LEARNED]))
        squares = np.square(trust(tail) * tail.weights[: len(directory)]).sum(axis=1)
        squares *= (
            (tail.link_of[: len(directory)] == UNLINKED) * directory[:, SEEN] / max(state.clock[LEARNED], 1)
        )
        squares[state.links] = mean_square_effects(read_fit(state), sample.read)
        keys, places = np.unique(directory[:, KEY], return_inverse=True)
        sizes = np.sqrt(np.bincount(places, squares))
        of_wide, left = self.wide.importances() if self.wide else ({}, 1.0)
        shares.update(dict(zip(keys.tolist(), (left * sizes / (sizes.sum() + 1e-300)).tolist(), strict=True)))
        shares.update(of_wide)
        return shares, self.wide.spreads() if self.wide else {}

    def forget(self, identities: Iterable[int]) -> None:
        directory = self.state.slots.directory
        for identity in identities:
            if (slot := find(directory, identity)) != NONE:
                disown(directory, slot)
        self._run_rows = None

    def make_room(self, n_classes: int) -> None:
        self._adopt(with_classes(self.state, n_classes))
        if self.wide:
            self.wide.make_room(n_classes)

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

    def _tend(self, keys: Ints, values: Floats, is_blind: bool) -> None:
        """Do what the last learned row, which had these values, has made due."""
        state, inputs, counts = self.state, self._work.inputs, self._work.counts
        if counts[N_NEW_INPUTS]:
            self._adopt(link_newcomers(state, inputs.slots[: counts[N_INPUTS]], inputs.raw))
        if state.signals[IS_WILD]:
            self._start_again("its scores lay far outside the labels' range")
        elif state.clock[LEARNED] >= state.clock[REVIEW_AT] and began_wild(state):
            self._start_again("one of its first labels lay far from the others")
        elif state.clock[LEARNED] >= state.clock[REVIEW_AT]:
            self._review()
            is_hidden = np.isnan(values) | (is_blind & (keys >= FIRST_DERIVED_KEY))
            self._choose_layers(only_inputs(keys[~is_hidden]))

    def _review(self) -> None:
        clock = self.state.clock
        n_learned = int(clock[LEARNED])
        n_rows = self.schedule.rows_to_review(n_learned)
        if self.state.signals[SURPRISE] > EMERGENCY_LEVEL:
            self.schedule.grant_burst(n_learned)
        try:
            with one_blas_thread(), np.errstate(all="ignore"):
                outcome = review(self.state, n_rows, self.schedule.interval, self.width, self.rng)
            self.counts["failures in a row"] = 0
        except np.linalg.LinAlgError as error:
            # Rounding can spoil a matrix on extreme data. The model then goes on with what it has.
            _log.warning("a review of the model failed (%s)", error)
            self.counts.update(("repairs", "failures in a row"))
            if self.counts["failures in a row"] >= _MOST_FAILURES:
                self._start_again("its reviews keep failing")
                return
            outcome = Review(self.state, n_rows, False, False, n_added=0, n_removed=0)
        self.counts.update(added=outcome.n_added, removed=outcome.n_removed)
        self._adopt(outcome.state)
        self.state.signals[SURPRISE] = 0.0
        plan = self.schedule.plan(
            n_learned,
            outcome.n_rows,
            outcome.has_forgotten,
            outcome.is_improving,
            isinstance(self.state.head, ClassHead),
        )
        clock[REVIEW_AT], clock[ALARM_FROM] = plan

    def _start_again(self, reason: str) -> None:
        _log.warning("the model's narrow layer starts again, since %s", reason)
        self.counts.update(repairs=1, removed=len(self.state.nodes.gains))
        self.counts["failures in a row"], self.schedule, self.wide_from = 0, Schedule(), 0
        head = self.state.head
        self._adopt(new_state(new_value_head(N_EXPERTS) if isinstance(head, ValueHead) else head))

    def _choose_layers(self, keys: Ints) -> None:
        state, n_learned = self.state, int(self.state.clock[LEARNED])
        if self.wide and self.wide.is_spent(self.schedule.last_drift == n_learned):
            rest = n_learned * (1 if keys.max(initial=0) >= FIRST_DERIVED_KEY else 8)
            self.wide_from = n_learned + (0 if self.wide.has_paid else min(rest, _LONGEST_REST))
            added = self.wide.nodes_added
            self.counts.update(added=added, removed=added, repairs=self.wide.n_repairs)
            self.wide = None
        if not self.wide and n_learned >= self.wide_from and len(keys) and _may_need_width(state, keys):
            n_classes = 0 if isinstance(state.head, ValueHead) else int(count_outputs(state.head))
            self.wide = WideLayer(
                keys, n_classes, len(state.offset), np.random.default_rng(self.rng.integers(2**63))
            )

    def _reshape(self, fit: Fit) -> None:
        n_added = int((fit.origin == NEW).sum())
        self.counts.update(added=n_added, removed=len(self.state.prior) + n_added - len(fit.prior))
        self._adopt(with_fit(self.state, fit))

    def _adopt(self, state: State) -> None:
        self.state, self._run_rows = state, None

    def _bind(self) -> Callable[..., int]:
        self.state, matrix = with_aligned_readouts(self.state), np.zeros((1, 1))
        self._work = new_scratch(
            self.state, _NOTED_ROWS if self.wide or self._n_effects else 0, self._n_effects
        )
        self._run_rows = bind(run_rows, (self.state, self._work), self.state.links, matrix, matrix, matrix, 0)
        return self._run_rows


def _may_need_width(state: State, keys: Ints) -> bool:
    """The narrow layer has no histories and few inputs and nodes, and sees too little of what is rare."""
    n_learned, n_outputs = state.clock[LEARNED], count_outputs(state.head)
    if keys.max() >= FIRST_DERIVED_KEY or len(keys) > MAX_LINKS or len(state.nodes.gains) >= _CROWDED:
        return True
    rows = slice(min(n_learned, WINDOW_ROWS))
    targets, raw = state.window.targets[rows, :n_outputs], state.window.raw[rows, : len(state.links)]
    if isinstance(state.head, ValueHead):
        sizes = np.abs(targets - np.median(targets))
        return bool(np.square(sizes / (sizes.mean() + 1e-300)).mean() > 5)
    # Where near rows tell more than the read-outs do, many classes are tangled, and not just noisy.
    is_confused = n_outputs > 5 and n_learned >= 400 and state.signals[DOUBT] > 0.2
    if is_confused and state.head.shares[NEAREST:].sum() > 0.5:
        return True
    # A class is rare too if it is mostly one row that a sampler repeats.
    bits = raw.view(np.int64)
    is_fresh = (bits[1:] != bits[:-1]).any(axis=1)
    return bool(n_learned >= 256 and (is_fresh @ targets[1:]).max() > 0.92 * is_fresh.sum())
