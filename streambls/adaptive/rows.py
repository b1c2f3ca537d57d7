"""What the default learner does with each row: activate the nodes, score, mix, and learn."""

import math
from typing import Any

import numpy as np

from streambls.adaptive.effects import explain_row
from streambls.adaptive.nodes import FIRST_INPUT, SQUARED_LENGTH, activate
from streambls.adaptive.state import (
    ALARM_FROM,
    AS_SERVED,
    COPIED_AT,
    DOUBT,
    ERRORS,
    FAST,
    HELD,
    IS_WILD,
    LATEST,
    LEARNED,
    LEAST,
    MAX_LINKS,
    MEAN_WEIGHT,
    MEDIUM,
    MOST,
    N_EXPERTS,
    N_INPUTS,
    N_NEW_INPUTS,
    N_RANGED,
    N_REMEMBERED,
    N_TAUGHT,
    NEAREST,
    PREDICTION,
    REVIEW_AT,
    SLOW,
    SURPRISE,
    TARGET,
    TRACKER,
    UNLINKED_SUM,
    USUAL_LOSS,
    State,
    Work,
)
from streambls.adaptive.tail import UNLINKED, learn_tail, trust
from streambls.adaptive.window import WINDOW_ROWS, keep_searchable, measure_distances, recall
from streambls.arrays import Floats, Ints
from streambls.compiled import internal, kernel
from streambls.inputs.directory import USED
from streambls.inputs.rows import FIRST_DERIVED_KEY
from streambls.inputs.slots import has_room, learn_inputs, read_inputs
from streambls.learner import DELAY, LABEL, REPEATED, WEIGHT
from streambls.readout.head import Head, count_outputs, emit, has_classes, learn, residual, typical_error
from streambls.readout.intervals import MEAN
from streambls.readout.recursion import predict, step_weights, update
from streambls.readout.spread import N_COLUMNS, cell_of, emit_quantiles, learn_spread

ALARM_LEVEL, EMERGENCY_LEVEL = 30.0, 1500.0
# A review needs rows of the new concept to fit on, a gap, and more to test on.
_ROWS_AFTER_ALARM = 96
_MEDIUM_PRIOR, _FAST_PRIOR = 5.0, 10.0
_ROWS_TO_RANGE, _WILD = 64, 1000.0
_TRACKER_ROWS, _TRACKER_DECAY = 300.0, 0.998


@kernel
def run_rows(handle: Any, keys: Ints, values: Floats, targets: Floats, out: Floats, start: int) -> int:
    """Run from row `start`. Returns the number of rows, or ~row if Python must act before that row."""
    n_own = len(keys)
    while n_own and keys[n_own - 1] >= FIRST_DERIVED_KEY:
        n_own -= 1
    own = keys[:n_own]
    for row in range(start, len(targets)):
        s, work = handle.state
        is_labelled, noted = not math.isnan(targets[row, LABEL]), row - start
        if (is_labelled and not has_room(s.slots, values[row])) or 0 < len(work.as_served) == noted:
            return ~row
        # `learn_one` usually follows `predict_one` on the same row.
        if not _is_last_row(work, own, values[row]):
            _predict_row(s, work, own, values[row])
        width = max(count_outputs(s.head), 2) if has_classes(s.head) else N_COLUMNS
        for j in range(min(out.shape[1], width)):
            out[row, j] = work.vectors[PREDICTION, j]
        if work.effects.shape[1]:
            explain_row(s, work, own, values[row], work.effects[noted])
        if is_labelled:
            _learn_row(s, work, own, values[row], targets[row])
            for j in range(work.as_served.shape[1] if len(work.as_served) else 0):
                work.as_served[noted, j] = work.vectors[AS_SERVED, j]
            if work.counts[N_NEW_INPUTS] or s.clock[LEARNED] >= s.clock[REVIEW_AT]:
                return ~(row + 1)
        elif len(targets) == 1:
            _remember_row(work, own, values[row])
    return len(targets)


@internal
def _predict_row(s: State, work: Work, keys: Ints, values: Floats) -> None:
    work.counts[N_REMEMBERED], work.counts[N_NEW_INPUTS] = -1, 0
    work.counts[N_INPUTS] = read_inputs(s.slots, keys, values, work.inputs)
    _activate(s, work)
    measure_distances(s.window, work.read, work.search)
    no_delay: Any = np.int64(0)  # A literal would compile `_score` a second time.
    _score(s, work, (s.slow.weights, s.tracker, s.medium.weights, s.fast.weights), no_delay, work.scores)
    _emit(s, work, work.scores, work.vectors[PREDICTION])
    if not has_classes(s.head):
        for link in range(len(s.links)):
            work.cells[1 + link] = cell_of(1 + s.links[link], work.read[FIRST_INPUT + link])
        emit_quantiles(s.spread, work.cells, work.vectors[PREDICTION])


@internal
def _emit(s: State, work: Work, scores: Floats, out: Floats) -> None:
    emit(s.head, scores, work.head, out)
    least, most = s.signals[LEAST], s.signals[MOST]
    if not has_classes(s.head) and s.signals[N_RANGED] > _ROWS_TO_RANGE:
        out[MEAN] = min(max(out[MEAN], 2 * least - most), 2 * most - least)


@internal
def _activate(s: State, work: Work) -> None:
    inputs, read, unlinked_sum = work.inputs, work.read, work.vectors[UNLINKED_SUM]
    plain, n_links, n_outputs = work.activations[TRACKER], len(s.links), count_outputs(s.head)
    for link in range(n_links):
        plain[1 + link] = 0.0
    for output in range(min(n_outputs + 1, len(unlinked_sum))):
        unlinked_sum[output] = 0.0
    for i in range(work.counts[N_INPUTS]):
        slot, z = inputs.slots[i], inputs.standard[i]
        if s.tail.link_of[slot] != UNLINKED:
            plain[1 + s.tail.link_of[slot]] = z
        else:
            for output in range(n_outputs):
                unlinked_sum[output] += z * s.tail.weights[slot, output]
    squared_length = 0.0
    for link in range(n_links):
        read[FIRST_INPUT + link] = plain[1 + link]
        squared_length += plain[1 + link] ** 2
    read[SQUARED_LENGTH] = squared_length
    activate(work.padded_nodes, read, work.factors, work.nodes)

    plain[0], after_links = 1.0, plain[1 + n_links :]
    for node in range(len(s.nodes.gains)):
        after_links[node] = work.nodes[node]
    for j in range(len(s.prior)):
        work.activations[SLOW, j] = plain[j] * s.prior[j]
    _spread_prior(plain, len(s.medium.pending), _MEDIUM_PRIOR, work.activations[MEDIUM])
    _spread_prior(plain, len(s.fast.pending), _FAST_PRIOR, work.activations[FAST])


@internal
def _spread_prior(plain: Floats, width: int, variance: float, out: Floats) -> None:
    """The constant gets the prior variance, and the other activations share twice as much."""
    for j in range(width):
        out[j] = plain[j] * math.sqrt(2 * variance / width)
    out[0] = math.sqrt(variance)


@internal
def _score(s: State, work: Work, weights: tuple[Floats, ...], delay: int, scores: Floats) -> None:
    n_outputs, n_learned, a = count_outputs(s.head), s.clock[LEARNED], work.activations
    predict(weights[SLOW], a[SLOW], n_outputs, scores[SLOW])
    predict(weights[TRACKER], a[SLOW], n_outputs, scores[TRACKER])
    predict(weights[MEDIUM], a[MEDIUM], n_outputs, scores[MEDIUM])
    predict(weights[FAST], a[FAST], n_outputs, scores[FAST])
    recall(s.window.targets, work.search, n_learned, delay, 0.0, n_outputs, scores[NEAREST])
    recall(s.window.targets, work.search, n_learned, delay, 0.1, n_outputs, scores[LATEST])
    trusted = trust(s.tail)
    for output in range(n_outputs):
        from_tail = trusted * work.vectors[UNLINKED_SUM, output]
        scores[SLOW, output] += s.offset[output] + from_tail
        for expert in range(TRACKER, N_EXPERTS):
            scores[expert, output] += scores[SLOW, output] if expert < NEAREST else from_tail


@internal
def _learn_row(s: State, work: Work, keys: Ints, values: Floats, target: Floats) -> None:
    # Weights count relative to their mean, which keeps the priors meaningful whatever their unit.
    s.signals[MEAN_WEIGHT] += (target[WEIGHT] - s.signals[MEAN_WEIGHT]) / min(s.clock[LEARNED] + 1, 1024)
    weight = max(target[WEIGHT] / s.signals[MEAN_WEIGHT], 1e-12)
    n_outputs_before = count_outputs(s.head)
    _teach_head(s, work, target[LABEL], weight, int(target[DELAY]))
    for output in range(n_outputs_before, count_outputs(s.head)):
        for expert in range(N_EXPERTS):
            work.scores[expert, output] = 0.0

    n_known = work.counts[N_INPUTS]
    n_inputs = work.counts[N_INPUTS] = learn_inputs(s.slots, keys, values, work.inputs, n_known)
    for slot in work.inputs.slots[n_known:n_inputs]:
        s.tail.precisions[slot] = 0.0
        for output in range(s.tail.weights.shape[1]):
            s.tail.weights[slot, output] = 0.0
    _keep_in_window(s, work, weight)
    _teach_readouts(s, work, weight)
    s.clock[LEARNED] += 1
    work.counts[N_REMEMBERED] = -1
    # The first inputs get a link as they come. Later ones have to earn it.
    n_new = n_inputs - n_known
    work.counts[N_NEW_INPUTS] = n_new if s.slots.counters[USED] - n_new < MAX_LINKS else 0


@internal
def _teach_head(s: State, work: Work, label: float, weight: float, delay: int) -> None:
    """The head learns how the experts do on rows as served, which for a late label is with older weights."""
    scores, target, old = work.served_scores, work.vectors[TARGET], s.copies[0]
    if delay > 0:
        _score(s, work, (old[SLOW], old[TRACKER], old[MEDIUM], old[FAST]), delay, scores)
        # The older copy is then between one and two periods old: `delay` rows on average.
        if 3 * (s.clock[LEARNED] - s.clock[COPIED_AT]) >= 2 * delay:
            s.clock[COPIED_AT] = s.clock[LEARNED]
            _copy_weights((s.slow.weights, s.tracker, s.medium.weights, s.fast.weights), s.copies)
    # A sampler repeats a row to give it weight. The experts then know it, so their first scores stand.
    is_repeat = delay == REPEATED and work.counts[N_TAUGHT] > 0
    prediction = work.vectors[PREDICTION if is_repeat else AS_SERVED]
    work.counts[N_TAUGHT] += 1
    for expert in range(N_EXPERTS if delay <= 0 and not is_repeat else 0):
        for output in range(count_outputs(s.head)):
            scores[expert, output] = work.scores[expert, output]
    if delay != 0:
        _emit(s, work, scores, prediction)
    for j in range(0 if delay else max(count_outputs(s.head), 2)):
        prediction[j] = work.vectors[PREDICTION, j]
    if has_classes(s.head) and label < count_outputs(s.head):
        s.signals[DOUBT] += (1 - work.vectors[PREDICTION, int(label)] - s.signals[DOUBT]) / 256
    # What it would learn from the last few labels is stale when served, so late labels move it less.
    learn(s.head, scores, work.head, prediction, label, weight / (1 + min(max(delay, 0), 100) / 5), target)
    if not has_classes(s.head) and s.clock[LEARNED]:
        learn_spread(
            s.spread, typical_error(s.head), work.cells, prediction[MEAN], target[0] - prediction[MEAN]
        )
    _watch_range(s, target[0], work.scores[SLOW, 0])


@internal
def _watch_range(s: State, target: float, score: float) -> None:
    signals = s.signals
    signals[LEAST] = min(signals[LEAST], target) if signals[N_RANGED] else target
    signals[MOST] = max(signals[MOST], target) if signals[N_RANGED] else target
    signals[N_RANGED] += 1
    width = 1.0 if has_classes(s.head) else signals[MOST] - signals[LEAST]
    if (
        signals[N_RANGED] > _ROWS_TO_RANGE
        and width > 1e-9 * abs(target) + 1e-100
        and not abs(score - target) < _WILD * width
    ):
        signals[IS_WILD], s.clock[REVIEW_AT] = 1, 0


@internal
def _copy_weights(readouts: tuple[Floats, ...], copies: Floats) -> None:
    for readout in range(len(readouts)):
        for output in range(len(readouts[readout])):
            now, newer, older = (
                readouts[readout][output],
                copies[1, readout, output],
                copies[0, readout, output],
            )
            for j in range(len(now)):
                older[j], newer[j] = newer[j], now[j]


@internal
def _keep_in_window(s: State, work: Work, weight: float) -> None:
    window, inputs, trusted = s.window, work.inputs, trust(s.tail)
    row = s.clock[LEARNED] % WINDOW_ROWS
    keep_searchable(window, work.search, work.read, s.clock[LEARNED])
    window.weights[row] = weight
    for output in range(count_outputs(s.head)):
        window.targets[row, output] = (
            work.vectors[TARGET, output] - trusted * work.vectors[UNLINKED_SUM, output]
        )
    for link in range(len(s.links)):
        window.raw[row, link] = np.nan
    for i in range(work.counts[N_INPUTS]):
        link = s.tail.link_of[inputs.slots[i]]
        if link != UNLINKED:
            window.raw[row, link] = inputs.raw[i]


@internal
def _teach_readouts(s: State, work: Work, weight: float) -> None:
    a, n_outputs = work.activations, count_outputs(s.head)
    target, errors = work.vectors[TARGET], work.vectors[ERRORS]
    loss = _find_errors(s.head, target, work.scores[SLOW], errors)
    leverage = max(update(s.slow, a[SLOW], errors, n_outputs, weight), 0.0)
    s.signals[HELD] += weight
    _watch_for_drift(s, weight * loss / (1 + weight * leverage))
    unlinked_sum = work.vectors[UNLINKED_SUM]
    learn_tail(
        s.tail, work.inputs, work.counts[N_INPUTS], unlinked_sum, errors, n_outputs, 1 / weight + leverage
    )

    # The slow gain P a, enlarged, is about the gain of a read-out that holds few rows, and costs nothing.
    _find_errors(s.head, target, work.scores[TRACKER], errors)
    boost = max(s.signals[HELD] / _TRACKER_ROWS, 1.0)
    rate = (boost - 1) / (1 / weight + boost * leverage)
    step_weights(s.tracker, s.slow.scratch, errors, n_outputs, _TRACKER_DECAY, rate)

    _find_errors(s.head, target, work.scores[MEDIUM], errors)
    update(s.medium, a[MEDIUM], errors, n_outputs, weight)
    _find_errors(s.head, target, work.scores[FAST], errors)
    update(s.fast, a[FAST], errors, n_outputs, weight)


@internal
def _find_errors(head: Head, target: Floats, scores: Floats, errors: Floats) -> float:
    loss = 0.0
    for output in range(count_outputs(head)):
        errors[output] = residual(head, target[output], scores[output])
        loss += errors[output] ** 2
    return loss


@internal
def _watch_for_drift(s: State, loss: float) -> None:
    """A cumulative sum of losses well above the usual one brings the next review forward."""
    n_learned = s.clock[LEARNED]
    s.window.losses[n_learned % WINDOW_ROWS] = loss
    excess = min(loss / (s.signals[USUAL_LOSS] + 1e-300), 8.0) - 1.6
    s.signals[SURPRISE] = max(s.signals[SURPRISE] + excess, 0.0)
    if s.signals[SURPRISE] > EMERGENCY_LEVEL:
        s.clock[REVIEW_AT] = n_learned
    elif s.signals[SURPRISE] > ALARM_LEVEL:
        s.clock[REVIEW_AT] = min(s.clock[REVIEW_AT], max(s.clock[ALARM_FROM], n_learned + _ROWS_AFTER_ALARM))


@internal
def _remember_row(work: Work, keys: Ints, values: Floats) -> None:
    if len(keys) <= len(work.last_keys):
        work.counts[N_REMEMBERED] = len(keys)
        for j in range(len(keys)):
            work.last_keys[j], work.last_values[j] = keys[j], values[j]


@internal
def _is_last_row(work: Work, keys: Ints, values: Floats) -> bool:
    if work.counts[N_REMEMBERED] != len(keys):
        return False
    is_same = True
    for j in range(len(keys)):
        both_missing = math.isnan(values[j]) & math.isnan(work.last_values[j])
        is_same &= (keys[j] == work.last_keys[j]) & ((values[j] == work.last_values[j]) | both_missing)
    return is_same
