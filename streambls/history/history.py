"""The histories of one model, and the columns that they add to each event."""

import copy
import struct
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from streambls.arrays import Bools, Floats, Ints
from streambls.compiled import bind
from streambls.history.clock import CLOCK_SIZE, NOW, new_clock
from streambls.history.entities import LABEL_MEANS, LABELLED_AT, LABELS, RECORD_SIZE
from streambls.history.fields import Fields, Survey
from streambls.history.layout import EVENT_KEY, lay_out
from streambls.history.ledger import Extract, erase, extract, new_ledger, resized, restored
from streambls.history.rows import (
    EARLIER,
    FIRST_ALLOWANCE,
    GUARD,
    N_OUTPUTS,
    N_PASSERS,
    NEWS,
    NUMBER,
    OBSERVED,
    ROLE,
    TIME,
    State,
    find_forgotten,
    new_work,
    run_rows,
)
from streambls.history.terms import MAX_TERMS, count_outputs, record_size, to_letters
from streambls.inputs.directory import NONE, USED
from streambls.inputs.rows import FIRST_DERIVED_KEY, Rows
from streambls.inputs.table import Table
from streambls.readout.guard import GUARD_SIZE
from streambls.storage import stored

MAX_ENTITIES = 1 << 21
_EVERYONE = 2  # among the forgotten, voids all derived columns; the identity of an entity is odd
_NO_FIELDS = Fields()
_NO_TEXT = to_letters([])
_UNSTORED = {
    "columns",
    "names",
    "last_learned",
    "_layout",
    "_kernel",
    "_turn",
    "_pack_turn",
    "_own_keys",
    "_described",
}


@stored(
    "history",
    shapes={
        "clock": (CLOCK_SIZE,),
        "labels": (GUARD + GUARD_SIZE,),
        "passers": (None,),
        "allowances": (None,),
    },
    holds=lambda h: (
        (h.entities.records.shape[1], h.entities.moments.shape[1]) == (RECORD_SIZE, 2)
        and (h.entities.limit, h.terms.limit) == (MAX_ENTITIES, MAX_TERMS)
        and 0 <= h.labels[N_OUTPUTS] <= count_outputs(h.terms) > h.has_classes
        and h.terms.records.shape[1] == record_size(count_outputs(h.terms))
        and len(h.allowances) == len(h._layout.fields)
        and (len(h.passers) == N_PASSERS or not h.columns)
        and h.n_events < h.survey.stop
    ),
)
class History:
    _kernel: Callable[..., int] | None
    _own_keys: Ints | None
    _described: Rows

    def __init__(self, has_classes: bool, n_outputs: int) -> None:
        self.has_classes = has_classes
        self.n_events = 0
        self.fields, self.survey = _NO_FIELDS, Survey()
        self.clock = new_clock()
        self.entities = new_ledger(RECORD_SIZE, 2, MAX_ENTITIES)
        self.has_entities = True  # false in a copy that has been given none
        self.allowances = np.zeros(0, np.int64)
        self.passers = np.zeros(0, np.float32)
        self.labels = np.zeros(GUARD + GUARD_SIZE)
        self.terms = new_ledger(record_size(n_outputs), 0, MAX_TERMS)
        self.forgotten: dict[int, int] = {}  # each identity, and how many events came before it was forgotten
        self._lay_out()

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _UNSTORED}
        return state | {"entities": extract(self.entities), "terms": extract(self.terms)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, entities=restored(state["entities"]), terms=restored(state["terms"]))
        self._lay_out()

    @property
    def n_entities(self) -> int:
        return int(self.entities.counters[USED])

    def make_room(self, n_classes: int) -> None:
        self.terms = resized(self.terms, 1, record_size(n_classes))
        self._lay_out()

    def pass_by(self, n_events: int) -> bool:
        """Count events, if that is all that there is to do with so many."""
        is_idle = not (self.columns or self.forgotten) and self.n_events + n_events <= self.survey.start
        self.n_events += n_events * is_idle
        return is_idle

    def describe(self, rows: Rows, turns: Floats) -> Table:
        """Take the rows in turn, and return the derived columns. They are NaN for an earlier event."""
        is_observed = turns[:, ROLE] == OBSERVED
        numbers = turns[:, NUMBER] = self.n_events + np.cumsum(is_observed) - is_observed
        parts: list[Table] = []
        start = 0
        while start < len(turns) or not parts:
            stop = int(numbers.searchsorted(self.survey.stop))
            part, out = slice(start, stop), np.full((stop - start, len(self.columns)), np.nan)
            self.n_events += int(np.count_nonzero(is_observed[part]))
            if ends_survey := self.n_events == self.survey.stop:
                news, turns[stop - 1, NEWS] = turns[stop - 1, NEWS], np.nan
            if self.columns:
                self._run(_take(rows, part), turns[part], out)
            parts.append(Table(self.columns, out))
            if self.n_events > self.survey.start:
                surveyed = start + np.flatnonzero(is_observed[part] & (numbers[part] >= self.survey.start))
                self._survey(_take(rows, surveyed), int(np.isfinite(turns[surveyed, TIME]).sum()))
            if ends_survey:
                self._note_after_survey(_take(rows, slice(stop - 1, stop)), news)
            start = stop
        return parts[0] if len(parts) == 1 else Table.stack(parts)

    def describe_one(self, rows: Rows, role: int, news: float, time: float, utc_offset: float) -> Rows:
        """As `describe`, but returns the whole row, in a buffer that the next call overwrites."""
        ends_survey = role == OBSERVED and self.n_events + 1 == self.survey.stop
        described = rows
        if self.columns:
            given = np.nan if ends_survey else news
            self._pack_turn(role, self.n_events, time, utc_offset, given)
            if role == EARLIER and self.forgotten:
                rows.values[self.are_forgotten(rows)] = np.nan
            if rows.keys is not self._own_keys:
                keys = np.concatenate([rows.keys, self._layout.keys])
                self._own_keys, self._described = rows.keys, Rows(keys, np.zeros((1, len(keys))))
            described = self._described
            self._run(rows, self._turn, described.values)
        if role == OBSERVED:
            self.n_events += 1
            if self.n_events > self.survey.start:
                self._survey(rows, int(time == time))
            if ends_survey:
                self._note_after_survey(rows, news)
        return described

    def forget(self, identities: Iterable[int]) -> None:
        self.forgotten.update(dict.fromkeys(identities, self.n_events))
        for identity in identities:
            erase(self.entities, identity)
            erase(self.terms, identity)

    def are_forgotten(self, rows: Rows) -> Bools:
        """Which values of these earlier events must go: a forgotten entity, and then all that was derived."""
        identities, since = np.array(sorted(self.forgotten.items()), np.int64).T.copy()
        found = np.empty(rows.values.shape, np.int64)
        find_forgotten(rows.keys, rows.values, identities, found)
        numbers = np.fmax.reduce(rows.values[:, rows.keys == EVENT_KEY], axis=1, initial=-1, keepdims=True)
        are_gone = (found != NONE) & (numbers <= (since[found] - 1).astype(np.float32))
        is_void = are_gone.any(axis=1, keepdims=True)
        is_void |= numbers <= np.float32(self.forgotten.get(_EVERYONE, 0) - 1)
        return are_gone | (is_void & (rows.keys >= FIRST_DERIVED_KEY))  # type: ignore[no-any-return]

    def without_entities(self) -> Self:
        """A copy to be stored at once, which shares the rest."""
        rest = object.__new__(type(self))
        vars(rest).update(vars(self), entities=new_ledger(RECORD_SIZE, 2, MAX_ENTITIES), has_entities=False)
        return rest

    def changes(self, must_be_full: bool) -> Extract | None:
        """The entities that changed since the last call, or None if all are to be stored."""
        is_most = 2 * np.count_nonzero(self.entities.is_changed) > self.n_entities
        changed = None if must_be_full or is_most else extract(self.entities, only_changes=True)
        self.entities.is_changed[:] = False
        return changed

    def apply(self, earlier: History, changed: Extract) -> None:
        self.entities, self.has_entities, self._kernel = restored(changed, earlier.entities), True, None

    def inherit(self, previous: History, classes: list[Any], previous_classes: list[Any]) -> None:
        """Take over the entities of a model that this one replaces. The terms stay this one's own."""
        if previous.n_entities or not self.has_entities:
            # A copy without entities is an earlier state of that model, whose later labels are in doubt.
            since, records = np.inf if self.has_entities else self.clock[NOW], previous.entities.records
            if previous_classes and classes[:1] != previous_classes[:1]:
                # Records count the labels that differ from the first class, which tells them apart if two.
                if classes and previous_classes[1:] in ([], classes[:1]):
                    records[:, LABEL_MEANS] = 1 - records[:, LABEL_MEANS]
                    records[records[:, LABELS] == 0, LABELS:] = 0
                else:
                    since = -1
            records[previous.entities.moments[:, LABELLED_AT] >= since, LABELS:] = 0
            self.forgotten = {
                each: min(n, previous.n_events) for each, n in self.forgotten.items() if each != _EVERYONE
            }
            texts = tuple(sorted({*self.fields.texts, *previous.fields.texts}))
            for name in "n_events", "survey", "clock", "entities", "allowances", "passers":
                setattr(self, name, copy.copy(getattr(previous, name)))
            self.fields, self.has_entities = previous.fields._replace(texts=texts), True
            self.passers = np.resize(self.passers, N_PASSERS)
        else:
            self.forget(previous.forgotten)
        self.forgotten |= previous.forgotten
        n_shared = max(min(len(classes), len(previous_classes)), bool(previous_classes))
        if previous.columns and classes[:n_shared] != previous_classes[:n_shared]:
            # What was derived for the rows that wait speaks of the classes in another order.
            self.forgotten[_EVERYONE] = self.n_events
        for identity in previous.forgotten:
            erase(self.terms, identity)
        self._lay_out()

    def _survey(self, rows: Rows, n_times: int) -> None:
        self.survey.note(rows, n_times)
        if self.n_events < self.survey.stop:
            return
        fields, self.survey = self.survey.choose(self.fields), self.survey.following()
        if fields != self.fields:
            allowances = dict(zip(self._layout.fields.tolist(), self.allowances.tolist(), strict=True))
            self.fields, self.passers = fields, np.resize(self.passers, N_PASSERS)
            self._lay_out()
            keys = self._layout.fields.tolist()
            self.allowances = np.array([allowances.get(key, FIRST_ALLOWANCE) for key in keys], np.int64)

    def _note_after_survey(self, row: Rows, news: float) -> None:
        """The label of a survey's last event goes to the new fields, as if it came a moment later."""
        if self.columns:
            self._run(row, np.array([[EARLIER, 0, np.nan, np.nan, news]]), np.zeros((1, len(self.columns))))

    def _run(self, rows: Rows, turns: Floats, out: Floats) -> None:
        letters, ends, n_texts = *_NO_TEXT, len(self.fields.texts)
        if n_texts:
            columns = [rows.texts.get(name) or [None] * len(turns) for name in self.fields.texts]
            letters, ends = to_letters([text or "" for texts in zip(*columns, strict=True) for text in texts])
        row = (self._kernel or self._bind())(rows.keys, rows.values, letters, ends, turns, out, 0)
        while row < len(turns):
            n_fields, n_letters = len(self.allowances), ends[(row + 1) * n_texts] - ends[row * n_texts]
            self.entities = resized(self.entities, self.n_entities + 2 * n_fields)
            self.terms = resized(self.terms, int(self.terms.counters[USED] + 1 + n_fields + 4 * n_letters))
            row = self._bind()(rows.keys, rows.values, letters, ends, turns, out, row)

    def _lay_out(self) -> None:
        columns, self._layout = lay_out(self.fields, count_outputs(self.terms))
        self.columns = columns if self.fields != _NO_FIELDS else ()
        self.names = [column.name for column in self.columns]
        # The last dict that was learned and what it held, which tell a repeat, and its row as learned.
        self.last_learned: tuple[Any, Any, Any, bytes] = None, None, None, b""
        self._kernel, self._own_keys, self._described = None, None, Rows(self.allowances, np.zeros(0))
        self._turn = np.zeros((1, 5))
        self._pack_turn = partial(struct.Struct("5d").pack_into, self._turn.data, 0)

    def _bind(self) -> Callable[..., int]:
        parts = self.clock, self.entities, self.allowances, self.passers, self.labels, self.terms
        state, matrix = State(self._layout, *parts, self.has_classes), np.zeros((1, 1))
        examples = self.allowances, matrix, *_NO_TEXT, matrix, matrix, 0
        self._kernel = bind(run_rows, (state, new_work(self._layout)), *examples)
        return self._kernel


def _take(rows: Rows, chosen: Ints | slice) -> Rows:
    part = Table((), rows.values, rows.texts).take(chosen)
    return Rows(rows.keys, part.values, part.texts)
