"""What classifiers and regressors share: validation, sample weights and the shape of the network."""

import abc
import struct
import threading
from typing import Any

import numpy as np
from river import base

from streambls.arrays import Floats
from streambls.estimators.labels import MAX_CLASSES, Labels, encode_values
from streambls.estimators.learner import DELAY, LABEL, WEIGHT, Learner
from streambls.estimators.series import to_sequence
from streambls.inputs.dicts import from_dict
from streambls.inputs.frames import to_table
from streambls.inputs.rows import Rows, from_table
from streambls.inputs.table import Table
from streambls.inputs.values import is_missing, number

MAX_WEIGHT = 1e9
NO_LESSON = np.array([[np.nan, 0.0, 0.0]])


class Buffers(threading.local):
    """The arrays of a one-row call, which would cost more to allocate than the row costs to learn."""

    def __init__(self) -> None:
        lesson, out = np.zeros((1, 3)), np.zeros((1, MAX_CLASSES))
        self.for_learning = (lesson, lesson.data, out)
        self.for_predicting: tuple[Floats, Any] = (out, out[0].data)


buffers = Buffers()
_pack_lesson = struct.Struct("3d").pack_into


class Estimator(base.Estimator):
    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self.n_learned = 0

    @abc.abstractmethod
    def step(self, table: Table, labels: Labels, weights: Any = 1.0, delays: Any = 0) -> Any:
        """Predict each row from the rows before it, then learn it unless its label is None.

        A row's delay is the number of rows that the model has learned since it served that row.
        """

    def learn_many(self, X: Any, y: Any, w: Any = 1.0, delay: Any = 0) -> None:
        """Learn the rows of a dataframe or array in order, exactly as `learn_one` would."""
        self._advance(to_table(X), _complete(y), w, delay, predict=False)

    @abc.abstractmethod
    def _advance(
        self, table: Table, labels: Labels, weights: Any, delays: Any, predict: bool
    ) -> tuple[Floats, Floats]:
        """Check, encode and run a batch. Returns its encoded labels and the learner's output."""

    @property
    def n_nodes(self) -> int:
        return self._learner.n_nodes

    @property
    def nodes_added(self) -> int:
        return self._learner.nodes_added

    @property
    def nodes_removed(self) -> int:
        return self._learner.nodes_removed

    def add_enhancement_nodes(self, n: int) -> None:
        """Widen the running model by `n` non-linear nodes, without retraining."""
        self._learner.add_enhancement_nodes(_node_count(n))

    def add_feature_nodes(self, n: int) -> None:
        """Widen the running model by `n` nodes that map the inputs, without retraining."""
        self._learner.add_feature_nodes(_node_count(n))

    def prune_nodes(self, n: int) -> None:
        """Remove the `n` least useful nodes, without retraining."""
        self._learner.prune_nodes(_node_count(n))

    def _step_labelled(self, X: Any, y: Any, w: Any) -> Any:
        return self.step(to_table(X), _complete(y), w)

    def _step_unlabelled(self, X: Any) -> Any:
        table = to_table(X)
        return self.step(table, [None] * len(table))

    def _run(self, rows: Rows, lessons: Floats, n_outputs: int, predict: bool) -> Floats:
        out = np.zeros((len(lessons), n_outputs))
        if not predict and hasattr(self._learner, "learn"):
            self._learner.learn(rows.keys, rows.values, lessons)
        else:
            self._learner.run(rows.keys, rows.values, lessons, out)
        self.n_learned += int(np.count_nonzero(lessons[:, LABEL] == lessons[:, LABEL]))
        return out

    def _predict_row(self, x: dict[Any, Any]) -> "memoryview[float]":
        """The learner's output, until this thread's next call."""
        rows = from_dict(x)
        out, view = buffers.for_predicting
        self._learner.run(rows.keys, rows.values, NO_LESSON, out)
        return view  # type: ignore[no-any-return]

    def _learn_row(self, rows: Rows, label: float, w: float, delay: int) -> None:
        lesson, view, out = buffers.for_learning
        _pack_lesson(view, 0, label, w, delay)
        self._learner.run(rows.keys, rows.values, lesson, out)
        self.n_learned += 1


def prepare(table: Table, labels: Labels, weights: Any, delays: Any) -> tuple[Rows, Floats, Labels]:
    """Check a batch. Returns its rows, its lessons still without labels, and the labels that have weight."""
    if len(labels) != len(table):
        raise ValueError(f"there are {len(table)} rows, but {len(labels)} labels")
    lessons = np.empty((len(table), 3))
    lessons[:, WEIGHT] = _for_each_row(weights, "weight", len(table))
    lessons[:, DELAY] = _for_each_row(delays, "delay", len(table))
    if not lessons[:, WEIGHT].all():
        labels = [label if weight else None for label, weight in zip(labels, lessons[:, WEIGHT], strict=True)]
    return from_table(table), lessons, labels


def check_amount(amount: Any, subject: str) -> float:
    value = number(amount, f"the {subject}")
    if not 0 <= value <= MAX_WEIGHT:
        raise ValueError(f"the {subject} is {value}, but must be between 0 and {MAX_WEIGHT:g}")
    return value


def _for_each_row(amounts: Any, subject: str, n_rows: int) -> Floats | float:
    if not hasattr(amounts, "__len__"):
        return check_amount(amounts, subject)
    values = encode_values(to_sequence(amounts, f"the {subject}s"))
    if len(values) != n_rows:
        raise ValueError(f"there are {n_rows} rows, but {len(values)} {subject}s")
    for row in np.flatnonzero(~((values >= 0) & (values <= MAX_WEIGHT))):
        check_amount(values[row], f"{subject} in row {row}")
    return values


def _complete(y: Any) -> Labels:
    labels = to_sequence(y, "y")
    if (row := _first_missing(labels)) is not None:
        raise ValueError(f"the label in row {row} is missing")
    return labels


def _first_missing(labels: Labels) -> int | None:
    if isinstance(labels, np.ndarray) and labels.dtype != object:
        (missing,) = (labels != labels).nonzero()
        return int(missing[0]) if len(missing) else None
    if {int, str, bool}.issuperset(map(type, labels)):
        return None
    return next((row for row, y in enumerate(labels) if is_missing(y)), None)


def _node_count(n: int) -> int:
    if not isinstance(n, int | np.integer) or n < 0:
        raise ValueError(f"the number of nodes must be a whole number, 0 or more, not {n!r}")
    return int(n)
