"""What the histories do with each row: describe an event, note it, and note a label."""

import math
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Floats, Ints, Singles
from streambls.compiled import internal, kernel
from streambls.history.clock import NOW, advance, step_to
from streambls.history.entities import (
    N_HABITS,
    RECORD_SIZE,
    describe_activity,
    describe_labels,
    note_event,
    note_label,
    single,
)
from streambls.history.layout import (
    EFFECT,
    EVENT,
    FIRST_ACTIVITY_FEATURE,
    FIRST_FIELD,
    FIRST_LABEL_FEATURE,
    HOUR,
    STREAM,
    STRETCH,
    UNKNOWN,
    WEEKDAY,
    Layout,
)
from streambls.history.ledger import Ledger, has_room, mixed, open_record
from streambls.history.terms import (
    CONSTANT_PRIOR,
    ENTITY_PRIORS,
    MAX_OUTPUTS,
    TEXT_PRIORS,
    Letters,
    Terms,
    add_up,
    learn_terms,
    new_terms,
    put_term,
    put_text,
    to_log_chances,
    weight_of,
)
from streambls.inputs.directory import NONE, find
from streambls.inputs.slots import identity_of
from streambls.readout.guard import TYPICAL, UNGUARDED_ROWS, believe

# The columns of a turn. NEWS is a label that comes now, or NaN.
ROLE, NUMBER, TIME, UTC_OFFSET, NEWS = range(5)
# Roles: an earlier event; one that is only described; one that is described and then noted.
EARLIER, PREVIEWED, OBSERVED = range(3)
# Entries of `State.labels`, which a guard follows.
N_LABELS, N_OUTPUTS, USUAL, GUARD = range(4)
# A field may add this many entities, and earns more with each that comes back. So ids that never repeat
# stop taking room, while a pool of millions fills up as fast as it shows itself.
FIRST_ALLOWANCE, _EARNED = 8192, 64
N_PASSERS = 1 << 14


class State(NamedTuple):
    layout: Layout
    clock: Floats
    entities: Ledger
    allowances: Ints  # for each field
    passers: Singles  # by a hash, a mark of the last entity that was turned away
    labels: Floats
    terms: Ledger
    has_classes: bool


class Work(NamedTuple):
    positions: Ints  # of the fields and then the habits, among the row's columns
    identities: Ints
    places: Ints
    term_of: Ints
    numbers: Floats
    features: Floats
    scores: Floats
    curvatures: Floats
    terms: Terms
    blank: Singles
    never: Floats


def new_work(layout: Layout) -> Work:
    whole = (np.zeros(len(layout.fields) + N_HABITS, np.int64) for _ in range(4))
    sizes = (
        len(layout.habits),
        FIRST_FIELD + len(layout.fields) * STRETCH + MAX_OUTPUTS + layout.n_texts,
        *[MAX_OUTPUTS] * 2,
    )
    return Work(*whole, *map(np.zeros, sizes), new_terms(), np.zeros(RECORD_SIZE, np.float32), np.zeros(2))  # type: ignore[call-arg, arg-type]


@kernel
def run_rows(
    handle: Any,
    keys: Ints,
    values: Floats,
    letters: Letters,
    ends: Ints,
    turns: Floats,
    out: Floats,
    start: int,
) -> int:
    """Write the derived columns at the end of `out`, after the row's own if there is room.

    Stops before a row that the ledgers have no room for.
    """
    s, work = handle.state
    _locate(s.layout, keys, work.positions)
    for row in range(start, len(turns)):
        s, work = handle.state
        turn, n_fields, n_texts = turns[row], len(s.layout.fields), s.layout.n_texts
        bounds = ends[row * n_texts : (row + 1) * n_texts + 1]
        if not (
            has_room(s.entities, 2 * n_fields)
            and has_room(s.terms, 1 + n_fields + 4 * (bounds[-1] - bounds[0]))
        ):
            return row
        if turn[ROLE] == EARLIER and math.isnan(turn[NEWS]):
            continue
        n_terms = _look_up(s, work, values[row], letters, bounds)
        if turn[ROLE] != EARLIER:
            _describe(s, work, turn)
            first = out.shape[1] - len(s.layout.sources)
            for j in range(first):
                out[row, j] = values[row, j]
            for j in range(len(s.layout.sources)):
                # Singles are as good, and waiting rows take half the room.
                out[row, first + j] = np.float32(work.features[s.layout.sources[j]])
        if turn[ROLE] == OBSERVED:
            _note_event(s, work, turn[TIME])
        if not math.isnan(turn[NEWS]):
            _note_label(s, work, n_terms, turn[NEWS])
    return len(turns)


@internal
def _locate(layout: Layout, keys: Ints, positions: Ints) -> None:
    n_fields = len(layout.fields)
    for j in range(n_fields + len(layout.habits)):
        key = layout.fields[j] if j < n_fields else layout.habits[j - n_fields]
        positions[j] = place_among(keys, key)


@internal
def place_among(ordered: Ints, wanted: int) -> int:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < wanted else (low, middle)
    return low if low < len(ordered) and ordered[low] == wanted else NONE


@kernel
def entity_of(key: int, value: float) -> int:
    """The identity of a field's value, or 0 if that is no code."""
    if not (abs(value) < 9e18 and value == int(value)):
        return 0
    return identity_of(key, value) if key & 1 else mixed(key, int(value) * 0x61C8864680B583EB) | 1


@kernel
def find_forgotten(keys: Ints, values: Floats, forgotten: Ints, found: Ints) -> None:
    """For each value, its place among the sorted identities, or NONE."""
    for row in range(len(values)):
        for position in range(len(keys)):
            found[row, position] = place_among(forgotten, entity_of(keys[position], values[row, position]))


@internal
def _look_up(s: State, work: Work, values: Floats, letters: Letters, bounds: Ints) -> int:
    """Find the row's entities and terms, and score the terms. Returns how many there are."""
    fields, terms = s.layout.fields, work.terms
    for j in range(len(work.numbers)):
        position = work.positions[len(fields) + j]
        work.numbers[j] = math.nan if position == NONE else values[position]
    n_terms = put_term(terms, s.terms, 0, STREAM, CONSTANT_PRIOR)
    for j in range(len(fields)):
        value = (
            0.0
            if fields[j] == STREAM
            else math.nan
            if work.positions[j] == NONE
            else values[work.positions[j]]
        )
        work.identities[j] = entity_of(fields[j], value)
        work.places[j] = find(s.entities.directory, work.identities[j]) if work.identities[j] else NONE
        work.term_of[j] = NONE
        if fields[j] != STREAM and work.identities[j] and (work.places[j] != NONE or s.allowances[j] > 0):
            work.term_of[j] = n_terms
            n_terms = put_term(terms, s.terms, n_terms, work.identities[j], ENTITY_PRIORS[int(s.has_classes)])
    for j in range(s.layout.n_texts):
        first, text, effect = n_terms, letters[bounds[j] : bounds[j + 1]], 0.0
        n_terms = put_text(terms, s.terms, first, text, TEXT_PRIORS[int(s.has_classes)])
        for i in range(first, n_terms):
            effect += weight_of(terms, s.terms, i, 0)
        work.features[len(work.features) - s.layout.n_texts + j] = effect
    scores = work.scores[: int(s.labels[N_OUTPUTS])]
    add_up(terms, s.terms, n_terms, scores)
    if s.has_classes:
        to_log_chances(scores)
    return n_terms


@internal
def _describe(s: State, work: Work, turn: Floats) -> None:
    now, features, n_outputs = s.clock[NOW] + step_to(s.clock, turn[TIME]), work.features, s.labels[N_OUTPUTS]
    days = (turn[TIME] + turn[UTC_OFFSET]) / 86_400
    features[EVENT], features[HOUR], features[WEEKDAY] = turn[NUMBER], days % 1 * 24, (days // 1 + 3) % 7
    features[UNKNOWN] = math.nan
    usual = s.labels[USUAL] if s.labels[N_LABELS] else math.nan
    for j in range(len(s.layout.fields)):
        out, place = features[FIRST_FIELD + j * STRETCH :], work.places[j]
        if not work.identities[j]:
            for k in range(STRETCH):
                out[k] = math.nan
            continue
        record = work.blank if place == NONE else s.entities.records[place]
        moments = work.never if place == NONE else s.entities.moments[place]
        out[EFFECT] = 0.0 if work.term_of[j] == NONE else weight_of(work.terms, s.terms, work.term_of[j], 0)
        describe_labels(record, moments, now, usual, out[FIRST_LABEL_FEATURE:])
        if j < s.layout.n_ids:
            describe_activity(record, moments, now, work.numbers, out[FIRST_ACTIVITY_FEATURE:])
    if not s.has_classes and abs(usual) > 1e6 * s.labels[GUARD + TYPICAL]:
        n_outputs = 0  # A single would round the score by more than it can tell.
    scores = features[FIRST_FIELD + len(s.layout.fields) * STRETCH :]
    for output in range(s.terms.records.shape[1] // 2):
        scores[output] = work.scores[output] if output < n_outputs else math.nan


@internal
def _note_event(s: State, work: Work, time: float) -> None:
    advance(s.clock, time)
    for j in range(len(s.layout.fields)):
        if work.identities[j] and _is_admitted(s, j, work.identities[j], work.places[j] != NONE):
            place = work.places[j] = open_record(s.entities, work.identities[j])
            note_event(s.entities.records[place], s.entities.moments[place], s.clock[NOW], work.numbers)


@internal
def _is_admitted(s: State, field: int, identity: int, is_known: bool) -> bool:
    hashed = mixed(identity, 0)
    cell, mark = hashed & (N_PASSERS - 1), (hashed >> 30 & 0x7FFFFF) | 1
    if is_known or s.passers[cell] == mark:
        s.allowances[field] = min(s.allowances[field] + _EARNED, 8 * FIRST_ALLOWANCE)
    elif s.allowances[field] > 0:
        s.allowances[field] -= 1
    else:
        s.passers[cell] = mark
        return False
    return True


@internal
def _note_label(s: State, work: Work, n_terms: int, label: float) -> None:
    labels, errors = s.labels, work.scores
    n_outputs = int(labels[N_OUTPUTS])
    if s.has_classes:
        for output in range(n_outputs):
            chance = math.exp(errors[output])
            errors[output] = (output == label) - chance
            work.curvatures[output] = max(2 * chance * (1 - chance), 0.15 * abs(errors[output]))
        labels[N_OUTPUTS] = min(max(n_outputs, label + 1), MAX_OUTPUTS)
        # An entity's record counts the labels that differ from the first class.
        label = min(label, 1.0)
    elif labels[N_LABELS] < UNGUARDED_ROWS:
        _note_first_label(labels, single(label))
        return
    else:
        label = single(labels[USUAL] + believe(labels[GUARD:], label - labels[USUAL]))
        errors[0], work.curvatures[0], labels[N_OUTPUTS] = label - errors[0] * n_outputs, 1.0, 1
        n_outputs = 1
    learn_terms(work.terms, s.terms, n_terms, errors[:n_outputs], work.curvatures)
    labels[N_LABELS] += 1
    labels[USUAL] += (label - labels[USUAL]) / min(labels[N_LABELS], 65_536)
    for j in range(len(s.layout.fields)):
        if work.places[j] != NONE:
            place = open_record(s.entities, work.identities[j])
            note_label(
                s.entities.records[place], s.entities.moments[place], s.clock[NOW], labels[USUAL], label
            )


@internal
def _note_first_label(labels: Floats, label: float) -> None:
    """Any of these may be wild, so they only set a level and a scale, and the smaller ones decide."""
    usual = labels[USUAL] if labels[N_LABELS] else label
    labels[USUAL] = label if abs(label) < abs(usual) else usual
    believe(labels[GUARD:], min(abs(label - usual), 100 * abs(labels[USUAL])))
    labels[N_LABELS] += 1
