"""What a shard keeps, and what it puts out."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from streambls.arrays import Floats
from streambls.storage import stored
from streambls_services.join.changes import Changes
from streambls_services.join.recent import RecentIds
from streambls_services.metrics.reports import Counts
from streambls_services.records.raw import Messages
from streambls_services.shard.settings import FieldType, ShardSettings
from streambls_services.tasks.base import Rows, Task
from streambls_services.tasks.choose import new_task
from streambls_services.tasks.labels import Class

SMALL_CHANGES_BYTES = 64 << 20


@stored("service.shard")
@dataclass
class ShardState:
    """A snapshot's contents: everything but the waiting rows."""

    task: Task
    field_types: dict[str, FieldType] = field(default_factory=dict)
    counts: Counts = field(default_factory=Counts)
    epoch: int = 0
    paused: bool = False
    recent: RecentIds | None = None  # None until the first join, and in snapshots of the first format

    @classmethod
    def new(cls, settings: ShardSettings, model: Any) -> Self:
        """Raises ValueError if the model cannot do the task."""
        state = cls(new_task(settings, model))
        state.adopt_field_types()
        return state

    def changes(self, must_be_full: bool = False) -> Self | None:
        """With a model for each key: all but the keys unchanged since the last call; None if all must go."""
        keys = self.task.model.directory
        # Storing changes holds two copies of them in memory, and storing everything only one.
        is_bulky = keys.changed_bytes > max(len(keys) * keys.template.nbytes / 2, SMALL_CHANGES_BYTES)
        if must_be_full or is_bulky or self.task.is_replaced:
            self.task.forget_changes()
            return None
        return replace(self, task=self.task.changes())

    def apply(self, changes: Self) -> Self:
        """The state as it stood when it gave the changes. This one is used up."""
        return replace(changes, task=self.task.apply(changes.task))

    def adopt_field_types(self) -> None:
        """A saved model says how its fields were read, so that a code stays text."""
        self.field_types.update(getattr(self.task.shared_model, "field_types", {}))

    def model_to_save(self) -> Any:
        """The model, with the field types for its next shard to adopt."""
        self.task.shared_model.field_types = dict(self.field_types)
        return self.task.model

    def add_counts(self, more: Counts) -> None:
        counts = self.counts
        counts.events += more.events
        counts.learned += more.learned
        counts.tombstones += more.tombstones
        counts.expired_rows += more.expired_rows
        counts.labels.update(more.labels)
        counts.dead_letters.update(more.dead_letters)
        counts.label_age.counts = counts.label_age.counts + more.label_age.counts
        counts.label_age.total += more.label_age.total


@stored("service.entry")
@dataclass(frozen=True)
class Entry:
    """One batch in the journal. It holds the joined rows themselves, so replay needs no waiting store."""

    rows: Rows
    served: Floats  # for a row with a late label, what was served for its event
    learned: bool
    new_types: dict[str, FieldType]
    classes: list[Class]
    counts: Counts
    waiting: Changes | None


@dataclass(frozen=True)
class Outputs:
    predictions: Messages
    dead_letters: Messages
    drifts: Messages
    entry: Entry
