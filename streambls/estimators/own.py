"""A user's own river classifier, regressor or pipeline under the model contract."""

import math
import pickle
from dataclasses import replace
from typing import Any, ClassVar

import cloudpickle
import msgspec
import numpy as np
from river import base, compose

from streambls.estimators.contract import NO_EXTRAS, RECORD, Extras, Model, Served
from streambls.estimators.examples import Examples
from streambls.estimators.labels import MAX_CLASSES, class_identity
from streambls.estimators.predictions import ClassPredictions, ValuePredictions
from streambls.inputs.values import is_missing, number
from streambls.storage import StorageError, stored
from streambls.storage.sealed import Sealed

# A checkpoint is taken after this many calls, and one more for each so many bytes of the last.
_LEAST_CALLS, _BYTES_A_CALL = 2000, 200


@stored("own-model")
class OwnModel(Model):
    """It is given each event as a flat dict, just as in a loop over `predict_one` and `learn_one`.

    A `learn_one` that raises may have changed half the model. So the model is then restored from a
    checkpoint, and the calls since are made again.
    """

    uses_records = True
    # Set only in a process that was started with a user's model: no other signs or unpickles.
    secret: ClassVar[bytes | None] = None

    def __init__(self, estimator: Any) -> None:
        last = estimator
        while isinstance(last, compose.Pipeline):
            *_, last = last.steps.values()
        if not isinstance(last, (base.Classifier, base.Regressor)):
            raise ValueError(f"it must be a river classifier or regressor, not {type(last).__name__}")
        self.task = "classification" if isinstance(last, base.Classifier) else "regression"
        self.n_learned = 0
        self.classes: list[Any] = []
        self._sealed: Sealed | None = None
        self._checkpoint(estimator)

    def open(self, secret: bytes | None = None) -> Any:
        """The river model. That of a loaded file is unpickled only if `secret` is what signed it."""
        if self._sealed is not None:
            if not (secret := secret.strip() if secret else OwnModel.secret):
                raise StorageError("a user's own model needs --model package.module:factory and its secret")
            self._checkpoint(self._sealed.open(secret))
            self._sealed, self._signer = None, secret
        return self._estimator

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name[0] != "_"}
        if self._sealed is not None:
            return state | {"_sealed": self._sealed}
        if not (secret := OwnModel.secret or vars(self).get("_signer")):
            raise ValueError("storing a user's own model needs --model-secret-file")
        return state | {"_sealed": Sealed.of(cloudpickle.dumps(self._estimator), secret)}

    def serve(self, examples: Examples, learn: bool = True, extras: Extras = NO_EXTRAS) -> Served:
        self.open()
        records = [*examples.table.texts.get(RECORD, [None] * len(examples))]
        labels = examples.spelt_labels() if learn else [None] * len(examples)
        answers: list[Any] = [None] * len(examples)
        unpredicted, unlearned, known = {}, {}, []
        for row, (label, origin) in enumerate(zip(labels, examples.origins.tolist(), strict=True)):
            if examples.is_event[row] and (record := records[row]):
                try:
                    answers[row] = self._read(self._call(record, None, 1.0))
                except Exception as error:
                    records[row], unpredicted[row] = None, f"the model could not predict it: {error!r}"[:500]
            known.append(len(self.classes))
            if label is None:
                continue
            if not (record := records[row if origin < 0 else origin]):
                unlearned[row] = "the model did not predict its event"
            elif reason := self._learn(record, label, float(examples.weights[row])):
                unlearned[row] = reason
        table = replace(examples.table, texts=examples.table.texts | {RECORD: records})
        return Served(self._gather(answers, known), table, unpredicted=unpredicted, unlearned=unlearned)

    def preview(self, examples: Examples, extras: Extras = NO_EXTRAS) -> Served:
        self.open()
        classes, self.classes, n_calls = self.classes, self.classes.copy(), len(self._calls)
        try:
            return self.serve(examples, False, extras)
        finally:
            self.classes = classes
            del self._calls[n_calls:]

    def _checkpoint(self, estimator: Any) -> None:
        self._estimator, self._saved = estimator, cloudpickle.dumps(estimator)
        self._calls: list[tuple[str, Any, float]] = []

    def _call(self, record: str, label: Any, weight: float) -> Any:
        if len(self._calls) > _LEAST_CALLS + len(self._saved) // _BYTES_A_CALL:
            self._checkpoint(self._estimator)
        answer = self._ask(record, label, weight)
        self._calls.append((record, label, weight))
        return answer

    def _ask(self, record: str, label: Any, weight: float) -> Any:
        estimator, x = self._estimator, msgspec.json.decode(record)
        if label is not None:
            return estimator.learn_one(x, label) if weight == 1 else estimator.learn_one(x, label, w=weight)
        if self.task == "regression":
            return estimator.predict_one(x)
        try:
            return estimator.predict_proba_one(x)
        except NotImplementedError, AttributeError:
            best = estimator.predict_one(x)
            return {} if best is None else {best: 1.0}

    def _learn(self, record: str, label: Any, weight: float) -> str | None:
        """Returns the reason if the row is skipped."""
        place = self._find(label) if self.task == "classification" else None
        try:
            self._call(record, label if place is None else self.classes[place], weight)
        except Exception as error:
            self._estimator = pickle.loads(self._saved)
            for call in self._calls:
                self._ask(*call)
            self._checkpoint(self._estimator)
            return f"the model could not learn a row: {error!r}"[:500]
        self.n_learned += 1
        if place is None and self.task == "classification":
            self.classes.append(label)
        elif type(label) is int and type(self.classes[place or 0]) is bool:
            # river's binary classifiers say True and False, whichever way their labels are written.
            self.classes = [int(each) if type(each) is bool else each for each in self.classes]
        return None

    def _find(self, label: Any) -> int | None:
        if label in self.classes:
            return self.classes.index(label)
        identities, identity = list(map(class_identity, self.classes)), class_identity(label)
        return identities.index(identity) if identity in identities else None

    def _read(self, answer: Any) -> Any:
        """A number, or probabilities by their classes' places. A trained model brings its classes."""
        if self.task == "regression":
            return None if is_missing(answer) else number(answer, "its prediction")
        shares = {label: number(share, "its probability") for label, share in answer.items()}
        new = [label for label in shares if self._find(label) is None]
        if len(self.classes) + len(new) > MAX_CLASSES:
            raise ValueError(f"it has more than {MAX_CLASSES:,} classes")
        self.classes += [label.item() if isinstance(label, np.generic) else label for label in new]
        return {self._find(label): share for label, share in shares.items()}

    def _gather(self, answers: list[Any], known: list[int]) -> ClassPredictions | ValuePredictions:
        if self.task == "regression":
            return ValuePredictions.gaussian(np.array(answers, np.float64), np.full(len(answers), math.nan))
        probabilities = np.zeros((len(answers), len(self.classes)))
        best = np.full(len(answers), -1)
        for row, shares in enumerate(answers):
            if shares:
                probabilities[row, list(shares)], best[row] = (
                    list(shares.values()),
                    max(shares, key=shares.get),
                )
        return ClassPredictions(self.classes.copy(), probabilities, best, np.where(best < 0, 0, known))
