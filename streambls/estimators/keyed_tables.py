"""A classifier or a regressor for each key."""

from dataclasses import replace
from typing import Any

import numpy as np

from streambls.arrays import Floats
from streambls.estimators.base import prepare
from streambls.estimators.bls import BLSClassifier, BLSRegressor
from streambls.estimators.classifier import Classifier
from streambls.estimators.keyed import MAX_KEYS, Keyed, read_keys
from streambls.estimators.labels import Labels, encode_classes, encode_values
from streambls.estimators.learner import WEIGHT
from streambls.estimators.predictions import ClassPredictions, ValuePredictions
from streambls.estimators.regressor import Regressor
from streambls.estimators.series import to_sequence
from streambls.inputs.folding import Folder
from streambls.inputs.frames import to_table
from streambls.inputs.rows import Rows
from streambls.inputs.table import MAX_MAGNITUDE
from streambls.keys import corrections
from streambls.keys.classes import classify
from streambls.keys.levels import N_POOLED, find_levels
from streambls.keys.values import N_STRETCHES, regress
from streambls.readout import head
from streambls.readout.probabilities import new_class_head
from streambls.storage import stored


class _KeyedTables(Keyed):
    def __init__(self, model: Any, max_keys: int, retire_after: float | None, seed: int | None) -> None:
        super().__init__(model, corrections.new_row(1), max_keys, retire_after)
        self._corrections = corrections.new_corrections(np.random.default_rng(seed))
        self._folder = Folder(corrections.N_INPUTS)

    def _batch(
        self, rows: Rows, keys: Any, labels: Floats, weights: Floats, times: Any, n_outputs: int
    ) -> corrections.Batch:
        learned, directory = labels == labels, self.directory
        places, folded = directory.place(keys, learned, times), self._folder.fold(rows, learned)
        work = corrections.new_work(n_outputs)
        return corrections.Batch(
            directory.rows, directory.template, *places, *folded, labels, weights.copy(), work
        )


@stored("keyed-classifier")
class KeyedClassifier(_KeyedTables):
    """A classifier for each key: a shared model serves all, and a small read-out learns how each key differs.

    Parameters
    ----------
    model
        The shared model; by default a `BLSClassifier`.
    max_keys
        Past this many keys, new ones are served and learned by the shared model alone.
    retire_after
        Forget a key that has learned nothing for this long: in the units of `times`, or else in rows learned.
    seed
        Seeds the random nodes.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=(2000, 1))
    >>> keys = np.arange(2000) % 2
    >>> model = KeyedClassifier(seed=1)
    >>> _ = model.step(keys, x, (x[:, 0] > 0) == keys)
    >>> predicted = model.step([0, 1], np.array([[1.0], [1.0]]))
    >>> [predicted.classes[best] for best in predicted.best]
    [False, True]
    """

    def __init__(
        self,
        model: Classifier | None = None,
        max_keys: int = MAX_KEYS,
        retire_after: float | None = None,
        seed: int | None = None,
    ) -> None:
        model = BLSClassifier(seed=seed) if model is None else model
        if not isinstance(model, Classifier):
            raise ValueError(f"the shared model must be a streambls classifier, not a {type(model).__name__}")
        super().__init__(model, max_keys, retire_after, seed)
        self._head = head.with_room(new_class_head(1), max(len(model.classes), 2))
        if n_classes := len(model.classes):
            # A head comes to know classes by learning their labels, and the last implies the others.
            scores, work = np.zeros((3, n_classes)), head.new_work(self._head)
            head.learn(self._head, scores[:1], work, scores[1], n_classes - 1.0, 1.0, scores[2])

    @property
    def classes(self) -> list[Any]:
        return self.model.classes  # type: ignore[no-any-return]

    def step(
        self, keys: Any, X: Any, y: Any = None, w: Any = 1.0, delays: Any = 0, times: Any = None
    ) -> ClassPredictions:
        """Predict each row for its key from the rows before it, then learn it unless its label is None."""
        table = to_table(X)
        keys, times = read_keys(keys, times, len(table))
        rows, lessons, labels = prepare(table, _labels(y, len(table)), w, delays)
        shared: ClassPredictions = self.model.step(table, labels, w, delays)
        n_classes = max(len(shared.classes), 1)
        self._make_room(n_classes)
        _, indices = encode_classes({label: index for index, label in enumerate(shared.classes)}, labels)
        batch = self._batch(rows, keys, indices, lessons[:, WEIGHT], times, n_classes)
        out = np.zeros((len(table), n_classes))
        out[:, : len(shared.classes)] = shared.probabilities
        classify(
            self._corrections, batch, self._head, head.new_work(self._head), np.zeros((3, n_classes)), out
        )
        best = out.argmax(axis=1) - (shared.known == 0)
        return replace(shared, probabilities=out[:, : len(shared.classes)], best=best)

    def _make_room(self, n_classes: int) -> None:
        if n_classes > head.output_room(self._head):
            self._head = head.with_room(self._head, n_classes)
        if len(self.directory.template) < corrections.row_length(n_classes):
            # Widening copies the bank, so with many classes it takes a few more than it needs.
            self.directory.widen(corrections.new_row(n_classes + n_classes // 4))


@stored("keyed-regressor")
class KeyedRegressor(_KeyedTables):
    """A regressor for each key, with intervals of its own. The parameters are `KeyedClassifier`'s.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=(2000, 1))
    >>> keys = np.arange(2000) % 2
    >>> model = KeyedRegressor(seed=1)
    >>> _ = model.step(keys, x, np.where(keys, 500 + 3 * x[:, 0], -3 * x[:, 0]))
    >>> model.step([0, 1], np.array([[1.0], [1.0]])).mean.round().tolist()
    [-3.0, 503.0]
    """

    def __init__(
        self,
        model: Regressor | None = None,
        max_keys: int = MAX_KEYS,
        retire_after: float | None = None,
        seed: int | None = None,
    ) -> None:
        model = BLSRegressor(seed=seed) if model is None else model
        if not isinstance(model, Regressor):
            raise ValueError(f"the shared model must be a streambls regressor, not a {type(model).__name__}")
        super().__init__(model, max_keys, retire_after, seed)
        self._pooled = np.zeros(N_POOLED)
        self._stretches = np.zeros(N_STRETCHES)

    def step(
        self, keys: Any, X: Any, y: Any = None, w: Any = 1.0, delays: Any = 0, times: Any = None
    ) -> ValuePredictions:
        """Predict each row for its key from the rows before it, then learn it unless its label is None."""
        table = to_table(X)
        keys, times = read_keys(keys, times, len(table))
        rows, lessons, labels = prepare(table, _labels(y, len(table)), w, delays)
        values = encode_values(labels)
        batch = self._batch(rows, keys, values, lessons[:, WEIGHT], times, 1)
        levels = find_levels(batch, self._pooled)
        targets = np.clip(levels.targets, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        shared = self.model.step(table, targets, levels.weights, delays)
        mean, sd = shared.mean, shared.sd
        regress(self._corrections, batch, levels, self._stretches, mean, sd)
        return ValuePredictions.gaussian(mean, sd)


def _labels(y: Any, n_rows: int) -> Labels:
    return [None] * n_rows if y is None else to_sequence(y, "y")
