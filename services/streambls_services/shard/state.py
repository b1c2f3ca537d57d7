"""What a shard keeps, and what it puts out."""

from dataclasses import dataclass, field
from typing import Any, Self

from streambls.arrays import Floats
from streambls.storage import stored
from streambls_services.join.changes import Changes
from streambls_services.metrics.reports import Counts
from streambls_services.records.raw import Messages
from streambls_services.shard.settings import FieldType, ShardSettings
from streambls_services.tasks.base import Rows, Task
from streambls_services.tasks.choose import new_task
from streambls_services.tasks.labels import Class


@stored("service.shard")
@dataclass
class ShardState:
    """A snapshot's contents: everything but the waiting rows."""

    task: Task
    field_types: dict[str, FieldType] = field(default_factory=dict)
    counts: Counts = field(default_factory=Counts)
    epoch: int = 0
    paused: bool = False

    @classmethod
    def new(cls, settings: ShardSettings, model: Any) -> Self:
        """Raises ValueError if the model cannot do the task."""
        state = cls(new_task(settings, model))
        state.adopt_field_types()
        return state

    def adopt_field_types(self) -> None:
        """A trained model decides how its features are read: a code that it knows as text stays text."""
        for column in sorted(getattr(self.task.model, "columns", ())):
            self.field_types[column.name] = "text" if column.is_text else "number"


@stored("service.entry")
@dataclass(frozen=True)
class Entry:
    """One batch in the journal. It holds the joined rows themselves, so replay needs no waiting store."""

    rows: Rows
    served: Floats  # for a row with a late label, what was served for its event
    learned: bool
    new_types: dict[str, FieldType]
    new_classes: list[Class]
    counts: Counts
    waiting: Changes | None


@dataclass(frozen=True)
class Outputs:
    predictions: Messages
    dead_letters: Messages
    drifts: Messages
    entry: Entry
