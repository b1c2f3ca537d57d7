"""Regression. A served row is the mean, its standard deviation and the ends of the 90 % interval."""

from typing import Any

import numpy as np
from river.base import Regressor

from streambls.arrays import Floats
from streambls.estimators.predictions import ValuePredictions
from streambls.monitoring import Drift, RegressionMonitor
from streambls.storage import stored
from streambls_services.records.predictions import Answers, ValuePrediction
from streambls_services.tasks.base import Rows, Task
from streambls_services.tasks.labels import Labels


@stored("service.regression")
class Regression(Task):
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
        predicted = self._step_model(rows, rows.labels)
        return np.column_stack((predicted.mean, predicted.sd, predicted.low, predicted.high))

    def observe(self, rows: Rows, served: Floats) -> list[Drift]:
        events, labelled = rows.is_event, ~np.isnan(rows.labels)
        drifts = []
        if events.any():
            drifts += self.monitor.observe_events(rows.part(events), _read(served[events]), labelled[events])
        if labelled.any():
            labels, as_served = rows.labels[labelled], _read(served[labelled])
            drifts += self.monitor.observe_labels(
                rows.part(labelled), as_served, labels, rows.delays[labelled]
            )
        return drifts

    def answers(self, served: Floats) -> Answers:
        means, intervals = served[:, 0].tolist(), served[:, 2:].tolist()
        for row in np.flatnonzero(np.isnan(served[:, 0])).tolist():
            means[row] = None
        for row in np.flatnonzero(~np.isfinite(served[:, 2:]).all(axis=1)).tolist():
            intervals[row] = None
        return Answers(ValuePrediction, means, intervals)


def _read(served: Floats) -> ValuePredictions:
    return ValuePredictions(*np.ascontiguousarray(served.T))
