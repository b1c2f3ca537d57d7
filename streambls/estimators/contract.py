"""What the service asks of a model. Plain, keyed and forecasting models meet it, and so do users' own."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from streambls.arrays import Floats
from streambls.estimators.examples import Examples
from streambls.estimators.locking import Locked
from streambls.inputs.schema import Schema
from streambls.inputs.table import DERIVED, Table

TaskName = Literal["classification", "regression", "forecast"]

# The text that holds each event as JSON, for a model that `uses_records`.
RECORD = DERIVED + "record"


class Extras(NamedTuple):
    """The optional parts of a prediction that are wanted. They change nothing that is learned."""

    quantiles: tuple[float, ...] = ()
    reasons: int = 0
    positive_class: Any = None  # that reasons speak for; None is true or 1, or else the predicted class


NO_EXTRAS = Extras()


class Served(NamedTuple):
    """Each part has a row for each example."""

    predictions: Any  # `ClassPredictions` or `ValuePredictions`
    table: Table  # with any derived columns: an event waits for its label in this form
    quantiles: Floats | None = None
    reasons: Sequence[Sequence[tuple[str, float]]] | None = None  # fields and effects, strongest first
    # By row, why a user's own model gave an event no prediction, or did not learn a label.
    unpredicted: Mapping[int, str] = {}
    unlearned: Mapping[int, str] = {}


class Sizes(NamedTuple):
    nodes: int = 0
    nodes_added: int = 0
    nodes_removed: int = 0
    models: int = 1
    keys_retired: int = 0
    rows_turned_away: int = 0
    entities: int = 0
    repairs: int = 0


class Model(Locked):
    """A deterministic function of its examples, wherever their batches begin and end."""

    task: TaskName
    uses_keys: ClassVar[bool] = False
    uses_records: ClassVar[bool] = False

    n_learned: int
    classes: Sequence[Any] = ()  # in the order of their first learned rows

    @cached_property
    def schema(self) -> Schema:
        """How its rows are read. Whoever reads them tells it what they showed."""
        return Schema()

    @abstractmethod
    def serve(self, examples: Examples, learn: bool = True, extras: Extras = NO_EXTRAS) -> Served:
        """Predict each row from the rows before it, then learn it if it has a label.

        With `learn` off the weights stand still, while whatever follows the events goes on.
        """

    def preview(self, examples: Examples, extras: Extras = NO_EXTRAS) -> Served:
        """Predict each event as if it were the next, and change nothing."""
        return self.serve(examples, False, extras)

    def open(self) -> Any:
        """Get ready to serve after being loaded, or raise `ValueError`."""

    def sizes(self) -> Sizes:
        return Sizes()

    @property
    def has_histories(self) -> bool:
        """Only such a model gives reasons, and can forget an entity."""
        return False

    def forget(self, identities: Sequence[int]) -> None:
        """Erase what is kept about the entities that have these `history.serving.identities`."""

    def without_histories(self) -> Self:
        """For the archive. It shares the rest with this model, so store it before that learns more."""
        return self

    def inherit(self, previous: Model) -> None:
        """Take over the histories of the model that this one replaces, and what that was told to forget."""

    def changes(self, must_be_full: bool = False) -> Any:
        """What `apply` needs to bring up to date a copy made at the last call, or at the start.

        None says to store the whole model instead. Store either before the model learns more.
        """
        return None

    def apply(self, changes: Any) -> None:
        raise NotImplementedError(f"a {type(self).__name__} is always stored whole")


def without_derived(table: Table) -> Table:
    """The user's own columns."""
    own = [place for place, column in enumerate(table.columns) if not column.name.startswith(DERIVED)]
    if len(own) == len(table.columns):
        return table
    columns = tuple(table.columns[place] for place in own)
    return Table(columns, np.take(table.values, own, axis=1), table.texts)
