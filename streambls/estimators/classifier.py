"""river's classifier interface over a learner."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from river import base
from river.utils.dataframe import to_native_frame

from streambls.arrays import Floats
from streambls.estimators.base import Estimator, check_amount, prepare
from streambls.estimators.labels import Labels, encode_classes
from streambls.estimators.learner import LABEL, Learner
from streambls.estimators.predictions import ClassPredictions
from streambls.estimators.series import series_like
from streambls.inputs.dicts import from_dict
from streambls.inputs.table import Table


class Classifier(Estimator, base.Classifier):
    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
        self.classes: list[Any] = []
        self._indices: dict[Any, int] = {}

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, delay: int = 0) -> None:
        """Learn a row. For a late label, `delay` is how many rows were learned since the row was served."""
        rows = from_dict(x)
        if delay != 0:
            check_amount(delay, "delay")
        if w != 1.0 and check_amount(w, "weight") == 0:
            return
        try:
            index = self._indices[y]
        except (KeyError, TypeError):
            if y is None:
                raise ValueError("the label is missing") from None
            with self._classes_of([y]) as encoded:
                self._learn_row(rows, encoded[0], w, delay)
            return
        self._learn_row(rows, index, w, delay)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        return dict(zip(self.classes, self._predict_row(x), strict=False))

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        probabilities = self._predict_row(x)[: len(self.classes)].tolist()
        return self.classes[probabilities.index(max(probabilities))] if probabilities else None

    def predict_many(self, X: Any) -> Any:
        """The likeliest class of each row, as a series of X's kind, or an array for an array."""
        return _best_classes(self._step_unlabelled(X), X)

    def predict_proba_many(self, X: Any) -> Any:
        """A dataframe of X's kind with a column for each class, or an array in the order of `classes`."""
        probabilities = self._step_unlabelled(X).probabilities
        if isinstance(X, np.ndarray):
            return probabilities
        return to_native_frame(probabilities, like=nw.from_native(X), columns=self.classes)

    def predict_then_learn_many(self, X: Any, y: Any, w: Any = 1.0) -> Any:
        """Predict each row from the rows before it only, then learn it. Returns what `predict_many` does."""
        return _best_classes(self._step_labelled(X, y, w), X)

    def step(self, table: Table, labels: Labels, weights: Any = 1.0, delays: Any = 0) -> ClassPredictions:
        known_before = len(self.classes)
        encoded, probabilities = self._advance(table, labels, weights, delays, predict=True)
        known = np.fmax.accumulate(np.concatenate(([known_before], encoded + 1)))[:-1].astype(np.int64)
        best = probabilities.argmax(axis=1) - (known == 0)
        return ClassPredictions(self.classes.copy(), probabilities[:, : len(self.classes)], best, known)

    def _advance(
        self, table: Table, labels: Labels, weights: Any, delays: Any, predict: bool
    ) -> tuple[Floats, Floats]:
        rows, lessons, labels = prepare(table, labels, weights, delays)
        with self._classes_of(labels) as encoded:
            lessons[:, LABEL] = encoded
            n_classes = int(np.fmax.reduce(encoded + 1, initial=max(len(self.classes), 1)))
            return encoded, self._run(rows, lessons, n_classes, predict)

    @contextmanager
    def _classes_of(self, labels: Labels) -> Iterator[Floats]:
        """Each label's index. New classes are adopted unless the learner refuses their rows."""
        indices, encoded = encode_classes(self._indices, labels)
        if _room(len(indices)) > _room(len(self._indices)):
            self._learner.make_room(_room(len(indices)))
        try:
            yield encoded
        except ValueError:
            indices = self._indices
            raise
        finally:
            # Also after an interrupt, when the learner may have met them.
            if indices is not self._indices:
                self._indices, self.classes = indices, list(indices)


def _room(n_classes: int) -> int:
    return 1 << (max(n_classes, 2) - 1).bit_length()


def _best_classes(predictions: ClassPredictions, X: Any) -> Any:
    """Labels keep their types, so mixed ones, and None before the first label, need an array of objects."""
    classes = predictions.classes
    choices = np.fromiter([*classes, None], object)
    if (
        len(set(map(type, classes))) == 1
        and type(classes[0]) in (bool, int, float)
        and predictions.known.all()
    ):
        choices = np.array(classes)
    return series_like(X, choices[predictions.best])
