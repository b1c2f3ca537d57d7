"""What a shard asks of its task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from streambls.arrays import Bools, Floats, Ints
from streambls.inputs.table import Table
from streambls.monitoring import Drift, Monitor
from streambls.storage import stored
from streambls_services.records.dead_letters import Rejections
from streambls_services.records.decoder import Batch
from streambls_services.records.predictions import Answers
from streambls_services.tasks.labels import Labels


@stored("service.rows")
@dataclass(frozen=True)
class Rows:
    """What a model is given, in order: events to predict, and earlier events whose label has come."""

    table: Table
    is_event: Bools
    labels: Floats  # NaN where there is none
    delays: Ints  # rows learned since the row was served
    times: Ints
    keys: Sequence[bytes | None]  # empty unless the task uses them

    def part(self, chosen: Bools) -> Table:
        return self.table if chosen.all() else replace(self.table, values=self.table.values[chosen])

    def unlabelled(self) -> "Rows":
        return replace(self, labels=np.full(len(self.labels), np.nan))


class Task(ABC):
    """A model with its monitor. What it serves is a matrix with a row for each row; NaN means nothing.

    Served rows are journalled and wait for their labels, so a column must keep its meaning for good.
    """

    name: ClassVar[str]
    uses_keys: ClassVar[bool] = False

    model: Any
    monitor: Monitor
    labels: Labels

    @abstractmethod
    def check_model(self, model: Any) -> None:
        """Raises ValueError unless the model can do this task."""

    def replace_model(self, model: Any) -> None:
        self.check_model(model)
        self.model = model

    def refuse(self, batch: Batch) -> Rejections:
        """The records that are well formed but cannot be used. Changes nothing."""
        return {}

    def versions(self, keys: Sequence[bytes | None], is_learned: Bools) -> Ints:
        """For each of the coming rows, how many rows its model will have learned before it."""
        versions: Ints = self.model.n_learned + np.cumsum(is_learned) - is_learned
        return versions

    @abstractmethod
    def step(self, rows: Rows) -> Floats:
        """Predicts each row from those before it, then learns it if it has a label."""

    @abstractmethod
    def observe(self, rows: Rows, served: Floats) -> list[Drift]:
        """Shows the monitor the events, and the labelled rows with what was served for them."""

    @abstractmethod
    def answers(self, served: Floats) -> Answers:
        """What was served, as the fields of prediction records."""
