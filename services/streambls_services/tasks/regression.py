"""Regression. A served row is the mean, its standard deviation and the ends of the 90 % interval."""

from typing import Any

import numpy as np
from river.base import Regressor

from streambls.arrays import Floats
from streambls.estimators.predictions import ValuePredictions
from streambls.monitoring import RegressionMonitor
from streambls.storage import stored
from streambls_services.records.predictions import Answers, ValuePrediction
from streambls_services.tasks.base import Rows
from streambls_services.tasks.labels import Labels
from streambls_services.tasks.tabular import TabularTask


@stored("service.regression")
class Regression(TabularTask):
    name = "regression"
    monitor: RegressionMonitor

    def __init__(self, model: Any) -> None:
        self.monitor = RegressionMonitor()
        self.labels = Labels()
        self.replace_model(model)

    def check_model(self, model: Any) -> None:
        model = self._shared_part(model)
        if not isinstance(model, Regressor) or not hasattr(model, "step"):
            raise ValueError(f"the task is regression, which a {type(model).__name__} cannot do")

    def step(self, rows: Rows) -> Floats:
        predicted = self._step_model(rows)
        return np.column_stack((predicted.mean, predicted.sd, predicted.low, predicted.high))

    def answers(self, served: Floats) -> Answers:
        means, intervals = served[:, 0].tolist(), served[:, 2:].tolist()
        for row in np.flatnonzero(np.isnan(served[:, 0])).tolist():
            means[row] = None
        for row in np.flatnonzero(~np.isfinite(served[:, 2:]).all(axis=1)).tolist():
            intervals[row] = None
        return Answers(ValuePrediction, means, intervals)

    def _targets(self, labels: Floats) -> Floats:
        return labels

    def _predictions(self, served: Floats) -> ValuePredictions:
        return ValuePredictions(*np.ascontiguousarray(served.T))
