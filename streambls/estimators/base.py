"""What classifiers and regressors share: the way from examples to a learner, and the network's shape."""

import abc
import copy
import struct
import threading
from collections.abc import Sequence
from dataclasses import replace
from math import nan
from typing import Any, NamedTuple, Self

import numpy as np

from streambls.arrays import Floats
from streambls.estimators.contract import NO_EXTRAS, Extras, Model, Served, Sizes
from streambls.estimators.examples import LONGEST_DELAY, Examples, check_amount
from streambls.estimators.labels import MAX_CLASSES, Labels, class_identity
from streambls.estimators.reasons import importances
from streambls.estimators.replay import in_time_order
from streambls.estimators.runs import Outcome, Wanted, run
from streambls.estimators.series import to_sequence
from streambls.history.history import History
from streambls.history.layout import ANSWER_NAMES
from streambls.history.ledger import Extract
from streambls.history.rows import EARLIER, OBSERVED, PREVIEWED
from streambls.inputs.dicts import as_read, from_dict
from streambls.inputs.frames import one_row, only_row, reading, to_table
from streambls.inputs.moments import as_moment
from streambls.inputs.rows import MAX_FEATURES, Rows
from streambls.inputs.schema import Schema
from streambls.inputs.table import DERIVED, Column, Table
from streambls.inputs.times import time_columns
from streambls.inputs.values import is_missing
from streambls.learner import NO_TARGET, REPEATED, Learner
from streambls.storage import stored

# With fewer entities than this, storing them all costs no more than the rest of the model does.
_FEW_ENTITIES = 20_000
_ONLY_DEFAULT = "only the default model, without nodes=, can say what its answers rest on"


class Buffers(threading.local):
    """The arrays of a one-row call, which would cost more to allocate than the row costs to learn."""

    def __init__(self) -> None:
        target, out = np.zeros((1, 4)), np.zeros((1, MAX_CLASSES))
        self.for_learning = (target, target.data, out)
        self.for_predicting: tuple[Floats, Any] = (out, out[0].data)


buffers = Buffers()
_pack_target = struct.Struct("4d").pack_into


@stored("estimator-changes")
class EstimatorChanges(NamedTuple):
    rest: Estimator
    entities: Extract


class Estimator(Model):
    _known_until = -np.inf  # see `in_time_order`

    def __init__(self, learner: Learner, history: History | None = None) -> None:
        self._learner, self._history = learner, history
        self.schema = Schema()
        self.n_learned = 0

    def step(
        self,
        table: Table,
        labels: Labels,
        weights: Any = 1.0,
        delays: Any = 0,
        time: Any = None,
        label_time: Any = None,
    ) -> Any:
        """Predict each row from the rows before it, then learn it unless its label is None.

        A row's delay is the number of rows that the model has learned since it served that row. Given each
        event's time, they are taken in that order; and given the labels' too, each is learned when it came.
        """
        examples = self._examples(table, labels, weights, delays)
        if time is None and label_time is None:
            return self._serve(examples, NO_EXTRAS, Wanted()).predictions
        examples, places, known_until = in_time_order(examples, time, label_time, self._known_until)
        predictions = self._serve(examples, NO_EXTRAS, Wanted()).predictions
        self._known_until = known_until
        return predictions.take(places)

    def serve(self, examples: Examples, learn: bool = True, extras: Extras = NO_EXTRAS) -> Served:
        examples = examples if learn else examples.unlabelled()
        return self._serve(examples, extras, Wanted(table=True, reasons=extras.reasons))

    def preview(self, examples: Examples, extras: Extras = NO_EXTRAS) -> Served:
        return self._serve(
            replace(examples.unlabelled(), observes=False), extras, Wanted(reasons=extras.reasons)
        )

    def learn_many(self, X: Any, y: Any, w: Any = 1.0, delay: Any = 0) -> None:
        """Learn the rows of a dataframe or array in order, exactly as `learn_one` would."""
        if type(delay) is int and (example := self._only_example(X, y, w)):
            self.learn_one(*example, delay)
            return
        with reading(X, self.schema, w) as table:
            self._serve(self._examples(table, _complete(y), w, delay), NO_EXTRAS, Wanted(predictions=False))

    def observe_one(self, x: dict[Any, Any], t: Any = None) -> dict[Any, Any]:
        """Record an event, at the time `t` if it has one, and return it with what was then known about it.

        Give that dict of plain values to `predict_one`, and to `learn_one` whenever the label comes.
        """
        if DERIVED in x:
            raise ValueError("the event has been observed already")
        try:
            moment = as_moment(t) if t is not None else (nan, nan)
        except ValueError as error:
            raise ValueError(f"t {error}") from None
        served = as_read(x, rows := from_dict(x, self.schema), self.schema)
        served[DERIVED] = self.n_learned
        if history := self._history:
            names, described = history.names, history.describe_one(rows, OBSERVED, nan, *moment)
            values = described.values[0, len(rows.keys) :].tolist()
            served.update(zip(names, [value if value == value else None for value in values], strict=True))
            if names:
                out = buffers.for_predicting[0]
                self._learner.answer(rows.keys, rows.values, out)  # type: ignore[attr-defined]
                answers = out[0, : len(self.classes) if history.has_classes else 1].clip(-1e30, 1e30)
                served.update(zip(ANSWER_NAMES, answers.astype(np.float32).tolist(), strict=False))
        if rows.changes:
            self.schema.apply(rows.changes)
        return served

    def explain_one(self, x: dict[Any, Any]) -> dict[str, float]:
        """Each field's effect, the strongest first: about how far the answer is from that for a usual value.

        For classes it is in log-odds of true or 1, or else of the predicted class.
        """
        examples = self._examples(to_table(one_row(x), self.schema), None)
        if (reasons := self.preview(examples, Extras(reasons=MAX_FEATURES)).reasons) is None:
            raise ValueError(_ONLY_DEFAULT)
        return dict(reasons[0])

    @property
    def feature_importances(self) -> dict[str, float]:
        """Each field's share in how much the answers vary, the largest first."""
        if self._history is None:
            raise AttributeError(_ONLY_DEFAULT)
        with self._lock:
            types, learner = self.schema.types, self._learner
            columns = {Column(name, is_text) for name in types for is_text in (False, True)}
            timed = [column for name in types if types[name] == "time" for column in time_columns(name)]
            columns = columns - {Column(column.name) for column in timed} | {*timed, *self._history.columns}
            return importances(sorted(columns), *learner.importances())  # type: ignore[attr-defined]

    def sizes(self) -> Sizes:
        sizes = Sizes(self.n_nodes, self.nodes_added, self.nodes_removed)
        if self._history is None:
            return sizes
        return sizes._replace(entities=self._history.n_entities, repairs=self._learner.n_repairs)  # type: ignore[attr-defined]

    @property
    def has_histories(self) -> bool:
        return self._history is not None

    def forget(self, identities: Sequence[int]) -> None:
        if self._history:
            self._history.forget(identities)
            self._learner.forget(identities)  # type: ignore[attr-defined]

    def without_histories(self) -> Self:
        rest = copy.copy(self)
        rest._history = self._history and self._history.without_entities()
        return rest

    def inherit(self, previous: Model) -> None:
        if self._history and isinstance(previous, Estimator) and previous._history:
            orders = (list(map(class_identity, model.classes)) for model in (self, previous))
            self._history.inherit(previous._history, *orders)
            self._learner.forget(self._history.forgotten)  # type: ignore[attr-defined]

    def changes(self, must_be_full: bool = False) -> EstimatorChanges | None:
        if self._history is None:
            return None
        changed = self._history.changes(must_be_full or self._history.n_entities < _FEW_ENTITIES)
        return None if changed is None else EstimatorChanges(self.without_histories(), changed)

    def apply(self, changes: EstimatorChanges) -> None:
        assert self._history is not None
        assert changes.rest._history is not None
        changes.rest._history.apply(self._history, changes.entities)
        vars(self).update(vars(changes.rest))

    @abc.abstractmethod
    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, delay: float = 0) -> None: ...

    @abc.abstractmethod
    def _serve(self, examples: Examples, extras: Extras, wanted: Wanted) -> Served: ...

    def _examples(self, table: Table, labels: Labels | None, weights: Any = 1.0, delays: Any = 0) -> Examples:
        return Examples.of(table, labels, weights, delays, self.task == "classification")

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

    def _only_example(self, X: Any, y: Any, w: Any) -> tuple[dict[str, Any], Any, float] | None:
        """The arguments of `learn_one`, if the batch is one labelled row."""
        if type(w) is not float or (x := only_row(X, self.schema)) is None:
            return None
        labels = to_sequence(y, "y")
        labels = labels.tolist() if isinstance(labels, np.ndarray) else labels
        return (x, labels[0], w) if len(labels) == 1 and not is_missing(labels[0]) else None

    def _step_labelled(self, X: Any, y: Any, w: Any, time: Any, label_time: Any) -> Any:
        with reading(X, self.schema, w) as table:
            labels = _complete(y) if label_time is None else _none_if_missing(y)
            return self.step(table, labels, w, 0, time, label_time)

    def _step_unlabelled(self, X: Any, extras: Extras = NO_EXTRAS) -> Served:
        return self._serve(self._examples(to_table(X, self.schema), None), extras, Wanted())

    def _run(self, examples: Examples, labels: Floats, news: Floats, width: int, wanted: Wanted) -> Outcome:
        outcome = run(self._learner, self._history, examples, labels, news, self.n_learned, width, wanted)
        self.n_learned += int(np.count_nonzero(examples.is_labelled))
        return outcome

    def _predict_row(self, x: dict[Any, Any]) -> memoryview[float]:
        """The learner's output, until this thread's next call."""
        rows, history = from_dict(x, self.schema), self._history
        if history is not None and history.columns and DERIVED not in x:
            rows = history.describe_one(rows, PREVIEWED, nan, nan, nan)
        out, view = buffers.for_predicting
        self._learner.run(rows.keys, rows.values, NO_TARGET, out)
        return view  # type: ignore[no-any-return]

    def _learn_row(
        self, x: dict[Any, Any], rows: Rows, label: float, news: float, w: float, delay: float
    ) -> None:
        history, changes, is_blind = self._history, rows.changes, delay > 0
        if DERIVED in x:
            changes, is_blind, delay = None, False, delay or max(self.n_learned - x[DERIVED], 0)
        if history is not None:
            # Rows live in buffers that any other read overwrites, so their bytes are kept.
            content = rows.keys.tobytes(), rows.values.tobytes(), label
            last, last_content, keys, values = history.last_learned
            if x is last and content == last_content:
                rows, delay = Rows(keys, np.frombuffer(values)[None].copy()), delay or REPEATED
            elif DERIVED in x:
                history.describe_one(rows, EARLIER, news, nan, nan)
            elif history.columns or history.n_events >= history.survey.start:
                rows = history.describe_one(rows, OBSERVED, news, nan, nan)
            else:
                history.n_events += 1
            history.last_learned = x, content, rows.keys, rows.values.tobytes()
        target, view, out = buffers.for_learning
        _pack_target(view, 0, label, w, delay, is_blind)
        self._learner.run(rows.keys, rows.values, target, out)
        self.n_learned += 1
        if changes:
            self.schema.apply(changes)


def check_delay(delay: Any) -> float:
    return min(check_amount(delay, "delay", np.inf), LONGEST_DELAY)


def _complete(y: Any) -> Labels:
    labels = to_sequence(y, "y")
    if (row := _first_missing(labels)) is not None:
        raise ValueError(f"the label in row {row} is missing")
    return labels


def _none_if_missing(y: Any) -> Labels:
    labels = to_sequence(y, "y")
    return labels if _first_missing(labels) is None else [None if is_missing(y) else y for y in labels]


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
