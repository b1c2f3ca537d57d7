"""river's classifier interface over a learner."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from river import base
from river.utils.dataframe import to_native_frame

from streambls.arrays import Floats, Ints
from streambls.estimators.base import Estimator, check_delay
from streambls.estimators.contract import Extras, Served
from streambls.estimators.examples import MAX_WEIGHT, Examples, check_amount
from streambls.estimators.labels import (
    MAX_CLASSES,
    NO_ROOM,
    TOO_MANY_CLASSES,
    number_labels,
    place_classes,
    positive_place,
)
from streambls.estimators.locking import locks_itself
from streambls.estimators.predictions import ClassPredictions
from streambls.estimators.runs import Wanted
from streambls.estimators.series import series_like
from streambls.history.history import History
from streambls.inputs.dicts import from_dict
from streambls.inputs.frames import is_matrix, only_row
from streambls.learner import Learner

_PLAIN_KINDS = {bool}, {int}, {float}


class Classifier(Estimator, base.Classifier):
    task = "classification"

    def __init__(self, learner: Learner, history: History | None = None) -> None:
        super().__init__(learner, history)
        self.classes: list[Any] = []
        self._indices: dict[Any, int] = {}  # for `learn_one`: the places of the labels that it has met

    @property
    def _multiclass(self) -> bool:
        return True

    @locks_itself
    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, delay: float = 0) -> None:
        """Learn a row. For a late label, `delay` is how many rows were learned since the row was served."""
        with self._lock:
            rows = from_dict(x, self.schema)
            if delay != 0:
                delay = check_delay(delay)
            if w != 1.0 and check_amount(w, "weight", MAX_WEIGHT) == 0:
                return
            try:
                index = self._indices[y]
            except KeyError, TypeError:
                if y is None:
                    raise ValueError("the label is missing") from None
                with self._classes_of(*number_labels([y])) as (_, encoded):
                    news = encoded[0] if encoded[0] < len(self.classes) else np.nan
                    self._learn_row(x, rows, encoded[0], news, w, delay)
                self._indices[y] = int(encoded[0])
                return
            self._learn_row(x, rows, index, index, w, delay)

    @locks_itself
    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        with self._lock:
            return dict(zip(self.classes, self._predict_row(x), strict=False))

    @locks_itself
    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        with self._lock:
            probabilities = self._predict_row(x)[: len(self.classes)].tolist()
            return self.classes[probabilities.index(max(probabilities))] if probabilities else None

    def predict_many(self, X: Any) -> Any:
        """The likeliest class of each row, as a series of X's kind, or an array for an array."""
        if x := only_row(X, self.schema):
            return _series_of(self.classes, [self._best_place(x)], X)
        return _series_of(self.classes, self._step_unlabelled(X).predictions.best, X)

    def predict_proba_many(self, X: Any) -> Any:
        """A dataframe of X's kind with a column for each class, or an array in the order of `classes`."""
        probabilities = self._step_unlabelled(X).predictions.probabilities
        if is_matrix(X):
            return probabilities
        return to_native_frame(probabilities, like=nw.from_native(X), columns=self.classes)

    def predict_then_learn_many(
        self, X: Any, y: Any, w: Any = 1.0, time: Any = None, label_time: Any = None
    ) -> Any:
        """Predict each row from the rows before it only, then learn it. Returns what `predict_many` does.

        With each event's `time` and each label's `label_time`, a label is learned at the time that it came.
        """
        if time is None and label_time is None and (example := self._only_example(X, y, w)):
            place = self._best_place(example[0])
            self.learn_one(*example)
            return _series_of(self.classes, [place], X)
        best = self._step_labelled(X, y, w, time, label_time).best
        return _series_of(self.classes, best, X)

    def _best_place(self, x: dict[Any, Any]) -> int:
        return self.classes.index(self.predict_one(x)) if self.classes else -1

    def _serve(self, examples: Examples, extras: Extras, wanted: Wanted) -> Served:
        known_before = len(self.classes)
        with self._classes_of(examples.labels, examples.classes) as (classes, encoded):
            known = np.fmax.accumulate(np.concatenate(([known_before], encoded + 1)))[:-1].astype(np.int64)
            news = encoded
            if examples.news is not None:
                news = place_classes(classes, examples.news, examples.classes)[1]
            # A label may be news before it is learned, so the histories take only classes that exist already.
            news = np.where((news >= 0) & (news < known), news, np.nan)
            if wanted.reasons:
                wanted = wanted._replace(toward=positive_place(tuple(classes), extras.positive_class))
            out, table, reasons = self._run(examples, encoded, news, max(len(classes), 1), wanted)
        best = out.argmax(axis=1) - (known == 0)
        predictions = ClassPredictions(classes.copy(), out[:, : len(classes)], best, known)
        return Served(predictions, table, None, reasons)

    @contextmanager
    def _classes_of(self, labels: Floats, spellings: Sequence[Any]) -> Iterator[tuple[list[Any], Floats]]:
        """The classes, and each label's index. New ones are adopted unless the learner refuses their rows."""
        classes, encoded = place_classes(self.classes, labels, spellings)
        if len(classes) == MAX_CLASSES and NO_ROOM in encoded:
            raise ValueError(TOO_MANY_CLASSES)
        if _room(len(classes)) > _room(len(self.classes)):
            self._learner.make_room(_room(len(classes)))
            if self._history:
                self._history.make_room(_room(len(classes)))
        try:
            yield classes, encoded
        except ValueError:
            classes = self.classes
            raise
        finally:
            # Also after an interrupt, when the learner may have met them.
            if len(classes) > len(self.classes):
                self.classes, self._indices = classes, {label: index for index, label in enumerate(classes)}


def _room(n_classes: int) -> int:
    return 1 << (max(n_classes, 2) - 1).bit_length()


def _series_of(classes: list[Any], places: Ints | list[int], X: Any) -> Any:
    """Labels keep their types, so mixed ones, and None before the first label, need an array of objects."""
    is_plain = set(map(type, classes)) in _PLAIN_KINDS and -1 not in places
    labels = np.array(classes) if is_plain else np.fromiter([*classes, None], object)
    return series_like(X, labels.take(places))
