"""Classification. A served row is the place of the predicted class, then each class's probability."""

from copy import deepcopy
from typing import Any

import numpy as np
from river.base import Classifier

from streambls.arrays import Floats
from streambls.estimators.predictions import ClassPredictions
from streambls.monitoring import ClassificationMonitor
from streambls.storage import stored
from streambls_services.records.predictions import Answers, ClassPrediction
from streambls_services.records.scalars import as_text
from streambls_services.tasks.base import Rows
from streambls_services.tasks.labels import Class, ClassLabels
from streambls_services.tasks.tabular import TabularTask


@stored("service.classification")
class Classification(TabularTask):
    name = "classification"
    monitor: ClassificationMonitor
    labels: ClassLabels

    def __init__(self, model: Any) -> None:
        self.monitor = ClassificationMonitor()
        self.labels = ClassLabels()
        self.replace_model(model)

    def check_model(self, model: Any) -> None:
        model = self._shared_part(model)
        if not isinstance(model, Classifier) or not hasattr(model, "step"):
            raise ValueError(f"the task is classification, which a {type(model).__name__} cannot do")
        classes = model.classes  # type: ignore[attr-defined]
        labels = deepcopy(self.labels)
        try:
            labels.add(classes)
        except ValueError as error:
            raise ValueError(f"the model's classes cannot be served: the label {error}") from None
        if len(set(labels.places(classes))) < len(classes):
            raise ValueError('the model has classes that are one class in records, such as 1 and "1"')

    def replace_model(self, model: Any) -> None:
        super().replace_model(model)
        self.labels.add(model.classes)

    def step(self, rows: Rows) -> Floats:
        predicted = self._step_model(rows)
        places = np.array(self.labels.places(predicted.classes), np.int64)
        is_known = np.arange(len(places)) < predicted.known[:, None]
        served = np.full((len(rows.table), 1 + len(self.labels.classes)), np.nan)
        served[:, 0] = np.append(places, np.nan)[predicted.best]
        served[:, 1 + places] = np.where(is_known, predicted.probabilities, np.nan)
        return served

    def answers(self, served: Floats) -> Answers:
        names = [as_text(value) for value in self.labels.classes]
        details: list[dict[str, float]] = [{} for _ in range(len(served))]
        for name, shares in sorted(zip(names, served[:, 1:].T.tolist(), strict=True)):
            for probabilities, share in zip(details, shares, strict=True):
                if share == share:
                    probabilities[name] = share
        return Answers(ClassPrediction, self._targets(served[:, 0]), details)

    def _targets(self, labels: Floats) -> list[Class | None]:
        classes = np.array([*self.labels.classes, None], object)
        chosen: list[Class | None] = classes[np.where(np.isnan(labels), -1, labels).astype(np.int64)].tolist()
        return chosen

    def _predictions(self, served: Floats) -> ClassPredictions:
        is_known = ~np.isnan(served[:, 1:])
        best = np.where(np.isnan(served[:, 0]), -1, served[:, 0]).astype(np.int64)
        probabilities = np.where(is_known, served[:, 1:], 0.0)
        return ClassPredictions(list(self.labels.classes), probabilities, best, is_known.sum(axis=1))
