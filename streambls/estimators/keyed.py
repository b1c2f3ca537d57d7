"""A model for each key: the parts that classifiers, regressors and forecasters have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streambls.arrays import Floats
from streambls.estimators.labels import encode_values
from streambls.estimators.series import to_sequence
from streambls.keys.directory import Changes, Directory, Key, check_keys
from streambls.nodes.network import check_counts, check_positive
from streambls.storage import stored

MAX_KEYS = 100_000


@stored("keyed-changes")
@dataclass(frozen=True)
class KeyedChanges:
    """The shared parts of a keyed model, and the keys that changed. Store it before the model learns more."""

    shared: dict[str, Any]
    keys: Changes


class Keyed:
    def __init__(self, model: Any, template: Floats, max_keys: int, retire_after: float | None) -> None:
        check_counts(max_keys=max_keys)
        if retire_after is not None:
            check_positive(retire_after=retire_after)
        self.model = model
        self.directory = Directory(template, max_keys, retire_after)

    @property
    def n_keys(self) -> int:
        """How many keys have a model of their own."""
        return len(self.directory)

    @property
    def n_retired(self) -> int:
        return self.directory.retired

    @property
    def n_turned_away(self) -> int:
        """How many rows their key could not learn, since `max_keys` others had a model."""
        return self.directory.turned_away

    @property
    def n_learned(self) -> int:
        return self.model.n_learned  # type: ignore[no-any-return]

    def changes(self) -> KeyedChanges:
        """What `apply` needs to bring up to date a copy made at the last call, or at the start."""
        shared = {name: value for name, value in vars(self).items() if name != "directory"}
        return KeyedChanges(shared, self.directory.changes())

    def apply(self, changes: KeyedChanges) -> None:
        vars(self).update(changes.shared)
        self.directory.apply(changes.keys)


def read_keys(keys: Any, times: Any, n_rows: int) -> tuple[Sequence[Key], Floats | None]:
    keys = to_sequence(keys, "keys")
    checked = check_keys(keys.tolist() if isinstance(keys, np.ndarray) else keys, n_rows)
    if times is None:
        return checked, None
    times = encode_values(to_sequence(times, "times"))
    if len(times) != n_rows or np.isnan(times).any():
        raise ValueError(f"times must be a number for each of the {n_rows} rows")
    return checked, times
