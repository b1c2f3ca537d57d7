"""The batch that every model is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from streambls.arrays import Bools, Floats, Ints
from streambls.estimators.labels import Labels, encode_values, number_labels
from streambls.estimators.series import to_sequence
from streambls.inputs.table import Table
from streambls.inputs.values import number
from streambls.keys.directory import Key
from streambls.storage import stored

MAX_WEIGHT = 1e9
# Learners tell no difference between this delay and a longer one.
LONGEST_DELAY = 1e9


@stored("key-limits")
class KeyLimits(NamedTuple):
    max_keys: int
    retire_after: float | None


@stored("examples")
@dataclass(frozen=True)
class Examples:
    """Rows in order: events to predict, and earlier events whose label has come. All are valid.

    An event may bring its label. An earlier event has its row of the table as it was served.
    """

    table: Table
    labels: Floats  # NaN where there is none; for a classifier, places in `classes`
    classes: Sequence[Any]  # the labels as they were spelt; empty unless they are classes
    weights: Floats  # positive wherever there is a label
    delays: Floats  # how many rows the model has learned since it served the row
    is_event: Bools
    origins: Ints  # the row of this batch at which each was served, or −1 if that was in an earlier one
    # Events' own times in seconds since 1970, and the seconds by which their local clocks are ahead of UTC.
    # A late label has those of the latest event. They are NaN where the data has no time of its own.
    times: Floats
    utc_offsets: Floats
    keys: Sequence[Key] = ()  # empty unless the model uses them
    timestamps: Floats | None = None  # when each event was recorded, in seconds: idle keys retire by these
    key_limits: KeyLimits | None = None  # they replace the model's own
    # The labels that reach the histories at each row, which may be before their rows are learned.
    # None says that each does as it is learned.
    news: Floats | None = None
    observes: bool = True  # whether an event that brings no label counts in the histories

    @classmethod
    def of(
        cls,
        table: Table,
        labels: Labels | None = None,
        weights: Any = 1.0,
        delays: Any = 0,
        has_classes: bool = False,
        **parts: Any,
    ) -> Self:
        """Checks a caller's events. A row that has no weight has no label."""
        n_rows = len(table)
        if labels is not None and len(labels) != n_rows:
            raise ValueError(f"there are {n_rows} rows, but {len(labels)} labels")
        weights = _for_each_row(weights, "weight", n_rows, MAX_WEIGHT)
        delays = _for_each_row(delays, "delay", n_rows, np.inf)
        numbers = unknown = np.full(n_rows, np.nan)
        classes: list[Any] = []
        if labels is not None:
            if np.count_nonzero(weights) < n_rows:
                labels = [label if weight else None for label, weight in zip(labels, weights, strict=True)]
            numbers, classes = number_labels(labels) if has_classes else (encode_values(labels), [])
        events: dict[str, Any] = {
            "is_event": np.ones(n_rows, np.bool_),
            "origins": np.arange(n_rows),
            "observes": False,
        }
        parts = events | {"times": unknown, "utc_offsets": unknown} | parts
        return cls(table, numbers, classes, weights, delays, **parts)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_labelled(self) -> Bools:
        return self.labels == self.labels  # type: ignore[no-any-return]

    def spelt_labels(self) -> list[Any]:
        """Each row's class or number, or None."""
        if self.classes:
            places = np.where(self.is_labelled, self.labels, -1).astype(np.int64)
            return list(map([*self.classes, None].__getitem__, places.tolist()))
        return [label if label == label else None for label in self.labels.tolist()]

    def unlabelled(self) -> Self:
        return replace(self, labels=np.full(len(self), np.nan), news=None)


def check_amount(amount: Any, subject: str, limit: float) -> float:
    is_usual = type(amount) in (float, int) and 0 <= amount <= MAX_WEIGHT
    value = float(amount) if is_usual else number(amount, f"the {subject}")
    if not 0 <= value <= limit:
        raise ValueError(f"the {subject} is {value}, but must be between 0 and {limit:g}")
    return value


def _for_each_row(amounts: Any, subject: str, n_rows: int, limit: float) -> Floats:
    if not hasattr(amounts, "__len__"):
        return np.array(check_amount(amounts, subject, limit)).repeat(n_rows)
    values = encode_values(to_sequence(amounts, f"the {subject}s"))
    if len(values) != n_rows:
        raise ValueError(f"there are {n_rows} rows, but {len(values)} {subject}s")
    for row in np.flatnonzero(~((values >= 0) & (values <= limit))):
        check_amount(values[row], f"{subject} in row {row}", limit)
    return values
