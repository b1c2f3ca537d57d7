"""What the wide layer does with each row: score it, blend that into the answer, and keep the row."""

import math
from typing import Any

from streambls.arrays import Floats, Ints
from streambls.compiled import internal, kernel
from streambls.history.entities import single
from streambls.history.ledger import mixed
from streambls.history.rows import place_among
from streambls.inputs.directory import NONE
from streambls.inputs.rows import FIRST_DERIVED_KEY
from streambls.learner import DELAY, IS_BLIND, LABEL, REPEATED, WEIGHT
from streambls.readout.guard import SEEN, TYPICAL, UNGUARDED_ROWS, believe, noise_of
from streambls.readout.intervals import MEAN
from streambls.readout.probabilities import log_odds_of
from streambls.readout.spread import cell_of, emit_quantiles, learn_spread, scale_of
from streambls.wide.blend import blend_classes, blend_value, learn_classes, learn_value, share_of_blend
from streambls.wide.nodes import activate, occlude, standard
from streambls.wide.state import (
    DEVIATION,
    DUE,
    LEAST,
    MASS,
    MEAN_WEIGHT,
    MOST,
    N_CLASSES,
    N_KEPT,
    N_LABELS,
    ROW_WEIGHT,
    TARGET,
    TERMS,
    TERMS_SCALE,
    WIDE,
    WIDE_SCALE,
    State,
    Work,
)

_LEAST_KEPT = 0.04


@kernel
def run_rows(
    handle: Any, keys: Ints, values: Floats, targets: Floats, out: Floats, as_served: Floats, effects: Floats
) -> int:
    """Improve on the narrow layer's `out` and `effects`, and learn. Returns how many rows it ran."""
    for row in range(len(targets)):
        s, work = handle.state
        label, n_classes, share = targets[row, LABEL], s.counts[N_CLASSES], share_of_blend(s)
        _score(s, work, keys, values[row], False)
        if n_classes:
            blend_classes(s, work, out[row])
            for c in range(n_classes):
                out[row, c] += share * (math.exp(work.blended[c]) - out[row, c])
        else:
            out[row, MEAN] += share * (blend_value(s, work, out[row, MEAN]) - out[row, MEAN])
            _find_cells(s, work)
            emit_quantiles(s.spread, work.cells, out[row])
        if effects.shape[1]:
            _explain(s, work, effects[row])
        if not math.isnan(label):
            if targets[row, IS_BLIND]:
                _score(s, work, keys, values[row], True)
            s.counts[N_LABELS] += 1
            s.sums[MEAN_WEIGHT] += (targets[row, WEIGHT] - s.sums[MEAN_WEIGHT]) / min(s.counts[N_LABELS], 1e5)
            weight = min(max(targets[row, WEIGHT] / s.sums[MEAN_WEIGHT], 1e-9), 1e5)
            delay, narrow = targets[row, DELAY], as_served[row]
            # A row that was served before this layer began says nothing of the blend.
            is_judged = delay < s.counts[N_LABELS]
            if delay > 0 and is_judged and not targets[row, IS_BLIND]:
                _recall_answer(work.answer_keys[: max(n_classes, 1)], keys, values[row], narrow)
            if n_classes:
                _learn_class(s, work, narrow, int(label), weight, delay == REPEATED, is_judged)
            else:
                _learn_value(s, work, narrow[MEAN], label, weight, delay == REPEATED, is_judged)
            if s.counts[N_KEPT] >= s.counts[DUE]:
                return row + 1
    return len(targets)


@internal
def _score(s: State, work: Work, keys: Ints, values: Floats, is_blind: Any) -> None:
    position = 0
    for column in range(len(s.keys)):
        key = s.keys[column]
        while position < len(keys) and keys[position] < key:
            position += 1
        is_given = (
            position < len(keys) and keys[position] == key and not (is_blind and key >= FIRST_DERIVED_KEY)
        )
        value, work.positions[column] = (values[position], position) if is_given else (math.nan, -1)
        # A single holds the first 24 bits of a category's code.
        work.x[column] = value if value != value else int(value) >> 28 if key & 1 else single(value)
    if len(work.weights):
        activate(s.layer, work.x, work.read, work.a)
    for output in range(len(work.weights)):
        total, weights = 0.0, work.weights[output]
        for node in range(len(weights)):
            total += weights[node] * work.a[node]
        work.scores[output] = total


@internal
def _recall_answer(answer_keys: Ints, keys: Ints, values: Floats, narrow: Floats) -> None:
    """If the row has the narrow layer's answer as it was served, that replaces the estimate of it."""
    for output in range(len(answer_keys)):
        position = place_among(keys, answer_keys[output])
        is_given = position != NONE and not math.isnan(values[position])
        if not (is_given or output):
            return
        narrow[output] = values[position] if is_given else 0.0


@internal
def _find_cells(s: State, work: Work) -> None:
    """The event's own columns come first, so they are those that get a cell."""
    j = 0
    for column in range(len(work.cells) - 1):
        name, x = s.keys[column] >> 20 & 0xFFFFF, work.x[column]
        if j < len(s.axes.columns) and s.axes.columns[j] == column:
            work.cells[1 + column] = cell_of(name, standard(s.axes, j, work.x))
            j += 1
        else:
            work.cells[1 + column] = cell_of(name ^ int(x) if s.keys[column] & 1 and x == x else name, 0.0)


@internal
def _explain(s: State, work: Work, effects: Floats) -> None:
    """Each expert's effects count by its share of the blend. The terms' go to the column of their score."""
    output, n_classes, share = int(effects[-1]), s.counts[N_CLASSES], share_of_blend(s)
    is_fitted = output < max(len(work.weights), 2 * len(work.weights) * (n_classes == 2))
    wide = share * min(max(WIDE_SCALE * s.blend.weights[0, WIDE], 0.0), 1.0) * is_fitted
    terms = share * min(max(TERMS_SCALE * s.blend.weights[0, TERMS], 0.0), 1.0)
    for position in range(len(effects) - 1):
        effects[position] *= max(1 - wide - terms, 0.0)
    for column in range(len(work.effects)):
        work.effects[column] = 0.0
    if is_fitted:
        weights = work.weights[output if len(work.weights) > 1 else 0]
        occlude(s.layer, work.x, work.usual, work.a, weights, work.effects)
    for column in range(len(work.effects)):
        effect = work.effects[column]
        if len(work.weights) > 1:
            effect = log_odds_of(work.scores[output]) - log_odds_of(work.scores[output] - effect)
        else:
            effect *= (2 * output - 1) if n_classes else s.scale[DEVIATION]
        effect *= wide
        departure = work.x[column] - work.usual[column]
        if (
            output < len(work.score_columns)
            and column == work.score_columns[output]
            and departure == departure
        ):
            effect += terms * departure
        if work.positions[column] >= 0:
            effects[work.positions[column]] += effect


@internal
def _learn_class(
    s: State, work: Work, narrow: Floats, truth: int, weight: float, is_repeat: bool, is_judged: bool
) -> None:
    kept = 1.0
    if len(work.weights) == 1 and truth < 2:
        # Most rows of a rare-class stream teach next to nothing, so a few of those stand for the others.
        kept = min(max(10 * abs(truth - 1 / (1 + math.exp(-work.scores[0]))), _LEAST_KEPT), 1.0)
    if (mixed(s.counts[N_LABELS], 7) & 0xFFFFFF) < kept * 0x1000000:
        _keep(s, work, truth, weight / kept, is_repeat)
        if is_judged and truth < s.counts[N_CLASSES] > 1:
            learn_classes(s, work, narrow, truth, weight / kept)
    s.counts[N_CLASSES] = max(s.counts[N_CLASSES], truth + 1)


@internal
def _learn_value(
    s: State, work: Work, narrow: float, label: float, weight: float, is_repeat: bool, is_judged: bool
) -> None:
    blended = blend_value(s, work, narrow)
    served = narrow + share_of_blend(s) * (blended - narrow)
    unit = noise_of(s.guard)
    error = believe(s.guard, label - served)
    if s.guard[SEEN] >= UNGUARDED_ROWS:
        # If it is the answer that was wild, the label is still believed as far as earlier ones reach.
        least, most = (s.scale[LEAST], s.scale[MOST]) if s.counts[N_KEPT] else (label, label)
        within = min(max(label, least), most)
        target = min(max(served + error, min(within, label)), max(within, label))
        s.scale[LEAST], s.scale[MOST] = min(least, target), max(most, target)
        # Noisy kinds of row tell less.
        noise = min(max(scale_of(s.spread, work.cells, served), 0.2), 5.0)
        _keep(s, work, target, weight / noise, is_repeat)
        if is_judged:
            learn_value(s, work, narrow, blended, target, weight, unit)
        learn_spread(s.spread, s.guard[TYPICAL], work.cells, served, error)


@internal
def _keep(s: State, work: Work, target: float, weight: float, is_repeat: bool) -> None:
    row = s.counts[N_KEPT]
    is_repeat = is_repeat and row > 0 and s.notes[row - 1, TARGET] == target
    for column in range(len(s.keys)):
        x = s.X[row, column] = work.x[column]
        is_repeat = is_repeat and (x != x or x == s.X[row - 1, column])
    if is_repeat:
        s.notes[row - 1, ROW_WEIGHT] += weight
    else:
        s.notes[row, TARGET], s.notes[row, ROW_WEIGHT], s.notes[row, MASS] = target, weight, 1.0
        s.counts[N_KEPT] += 1


@kernel
def add_effects(s: State, work: Work, rows: Ints, sizes: Floats) -> None:
    """Add up the size of each column's effect over these rows of the sample."""
    for row in rows:
        activate(s.layer, s.X[row], work.read, work.a)
        for weights in work.weights:
            for column in range(len(sizes)):
                work.effects[column] = 0.0
            occlude(s.layer, s.X[row], work.usual, work.a, weights, work.effects)
            for column in range(len(sizes)):
                sizes[column] += abs(work.effects[column])
