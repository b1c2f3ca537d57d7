"""What classification and regression share: each row stands alone, and its label may come later."""

from abc import abstractmethod
from typing import Any

import numpy as np

from streambls.arrays import Floats
from streambls.monitoring import Drift
from streambls_services.tasks.base import Rows, Task


class TabularTask(Task):
    monitor: Any

    def observe(self, rows: Rows, served: Floats) -> list[Drift]:
        events, labelled = rows.is_event, ~np.isnan(rows.labels)
        drifts = []
        if events.any():
            as_served = self._predictions(served[events])
            drifts += self.monitor.observe_events(rows.part(events), as_served, labelled[events])
        if labelled.any():
            as_served, labels = self._predictions(served[labelled]), self._targets(rows.labels[labelled])
            drifts += self.monitor.observe_labels(
                rows.part(labelled), as_served, labels, rows.delays[labelled]
            )
        return drifts

    @abstractmethod
    def _targets(self, labels: Floats) -> Any:
        """The labels as the model takes them."""

    @abstractmethod
    def _predictions(self, served: Floats) -> Any:
        """Served rows as the model gave them."""

    def _step_model(self, rows: Rows) -> Any:
        labels = self._targets(rows.labels)
        if not self.uses_keys:
            return self.model.step(rows.table, labels, delays=rows.delays)
        rows.limits.impose(self.model.directory)
        return self.model.step(rows.keys, rows.table, labels, delays=rows.delays, times=rows.seconds)
