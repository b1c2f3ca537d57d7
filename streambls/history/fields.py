"""Which fields get a history. A survey of a few hundred events decides, now and then, with no labels."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.history.entities import N_HABITS
from streambls.inputs.rows import FIRST_DERIVED_KEY, Rows
from streambls.storage import stored

MAX_FIELDS, _MAX_TEXTS = 32, 8
# A field with more values than this in one survey is an id. A whole number is then taken for one
# too, but most are quantities, so not in a stream that is too short to pay for finding that out.
_FEW_VALUES, _SHORT_STREAM = 24, 512
_FIRST_SURVEY, _SURVEY_EVENTS, _LONGEST_INTERVAL = 64, 256, 16_384


@stored("history-fields")
class Fields(NamedTuple):
    """Columns go by their keys."""

    categories: tuple[int, ...] = ()
    ids: tuple[int, ...] = ()
    habits: tuple[int, ...] = ()  # the numbers that are compared with an id's usual ones
    texts: tuple[str, ...] = ()
    has_times: bool = False


@stored("history-survey")
@dataclass
class Survey:
    start: int = 0  # it takes the events of these numbers
    stop: int = _FIRST_SURVEY
    keys: list[Ints] = field(default_factory=list)  # of the columns of each of the matrices below
    values: list[Floats] = field(default_factory=list)
    texts: dict[str, set[int]] = field(default_factory=dict)  # the lengths that each field's texts have had
    n_times: int = 0

    def __getstate__(self) -> dict[str, Any]:
        """The same wherever batches ended."""
        keys, values = self._cells()
        return vars(self) | {"keys": [keys], "values": [values[None]]}

    def note(self, rows: Rows, n_times: int) -> None:
        self.keys.append(rows.keys)
        self.values.append(rows.values.copy())
        for name, texts in rows.texts.items():
            if lengths := {len(text) for text in texts if text}:
                self.texts.setdefault(name, set()).update(lengths)
        self.n_times += n_times

    def following(self) -> Survey:
        stop = self.stop + min(3 * self.stop, _LONGEST_INTERVAL)
        return Survey(max(stop - _SURVEY_EVENTS, self.stop), stop)

    def choose(self, old: Fields) -> Fields:
        """A field keeps its history for as long as events have it. Those that most events have come first."""
        keys, cells = self._cells()
        order = keys.argsort(kind="stable")
        distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        cells = cells[order]
        is_whole = np.logical_and.reduceat(cells == np.rint(cells), starts) & (self.stop > _SHORT_STREAM)
        # Sparse events have thousands of columns, most too rare to be chosen.
        may_count = counts > np.where(distinct & 1, 1, _FEW_VALUES)
        if known := (*old.ids, *old.categories, *old.habits):
            may_count |= np.isin(distinct, known)
        spans = np.array([distinct, starts, starts + counts]).T[may_count].tolist()
        columns = {key: cells[start:stop] for key, start, stop in spans}
        coded = distinct[may_count & (is_whole | (distinct & 1 == 1))].tolist()
        ids, categories = [], []
        for key in sorted(coded, key=lambda key: (key not in old.ids, -len(columns[key]), key)):
            n_values = len(set(columns[key].tolist()))
            if key in old.ids or n_values > _FEW_VALUES:
                ids.append(key)
            elif key & 1 and (key in old.categories or n_values > 1):
                categories.append(key)
        ids, tails = ids[: MAX_FIELDS // 2], {}
        for key, values in columns.items() if ids else ():
            if not key & 1 and (key in old.habits or len(set(values.tolist())) > _FEW_VALUES):
                sizes = np.abs(values)
                tails[key] = np.inf if key in old.habits else sizes.max() / (sizes.mean() + 1e-300)
        # Amounts and durations are where habits show, and they have the longest tails.
        habits = sorted(tails, key=lambda key: -tails[key])[:N_HABITS]
        texts = [name for name, lengths in self.texts.items() if name in old.texts or len(lengths) > 8]
        return Fields(
            tuple(sorted(categories[: MAX_FIELDS - len(ids)])),
            tuple(sorted(ids)),
            (
                *(key for key in old.habits if key in habits),
                *(key for key in habits if key not in old.habits),
            ),
            tuple(sorted(texts)[:_MAX_TEXTS]),
            2 * self.n_times > self.stop - self.start,
        )

    def _cells(self) -> tuple[Ints, Floats]:
        """The key and the value of each of the events' own cells, row after row."""
        rows = [keys for keys, values in zip(self.keys, self.values, strict=True) for _ in range(len(values))]
        keys = np.concatenate([np.zeros(0, np.int64), *rows])
        values = np.concatenate([[], *self.values], axis=None)
        is_present = (values == values) & (keys < FIRST_DERIVED_KEY)
        return keys[is_present], values[is_present]
