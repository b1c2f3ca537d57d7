"""What one batch did to the waiting rows. Journalled, so that any store can follow without joining again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.inputs.table import Table
from streambls.storage import stored


@stored("service.cursor")
@dataclass
class Cursor:
    """Where the join stands. Events are numbered as they come, and times are in milliseconds."""

    clock: int = 0
    horizon: int = 0  # labels up to this time have all been seen; never past the clock
    next_number: int = 0
    oldest_number: int = 0  # of the rows that wait; next_number if none does
    oldest_time: int = 0
    n_waiting: int = 0
    spent: int = 0  # of the allowance for rows that fall due at once
    round_labels: int = 0
    round_log_ages: float = 0.0
    round_start: int = 0
    round_latest: int = 0
    round_hold: float = 0.0
    release_below: int = 0  # held rows with a lower number belong to a round that has ended


@stored("service.served-rows")
@dataclass(frozen=True)
class ServedRows:
    """Events with what was served for them."""

    table: Table
    served: Floats
    versions: Ints
    keys: Sequence[bytes | None]  # may be empty

    def take(self, places: Ints) -> ServedRows:
        return ServedRows(
            self.table.take(places),
            self.served[places],
            self.versions[places],
            [self.keys[place] for place in places.tolist()] if self.keys else [],
        )


@stored("service.waiting-changes")
@dataclass(frozen=True)
class Changes:
    """The arrays hold entries of an `IdLog`."""

    cursor: Cursor
    # The new events. Those that do not start to wait are GONE, and the others are at `places` in `rows`.
    events: Ints
    places: Ints
    rows: ServedRows
    # Labels that are held to be learned in order, and rows that stop waiting, by number.
    held: dict[int, float]
    closed: list[int]
    displaced: list[int]  # rows that lost their id to a newer event
    # Every event that is now done with, in the order in which that came about.
    finished: Ints
    # Labels that came before their event, and the digests of earlier ones that are used or too old.
    early: Ints
    early_gone: Ints


def stack(parts: Sequence[tuple[Ints, ServedRows]], n_rows: int) -> ServedRows:
    """Puts each part at its places. Parts may differ in columns, and in the width of what was served."""
    table = Table.stack([part.table for _, part in parts], [places for places, _ in parts])
    served = np.full((n_rows, max((part.served.shape[1] for _, part in parts), default=0)), np.nan)
    versions = np.zeros(n_rows, np.int64)
    keys = np.full(n_rows if any(part.keys for _, part in parts) else 0, None, object)
    for places, part in parts:
        served[places, : part.served.shape[1]] = part.served
        versions[places] = part.versions
        if part.keys:
            keys[places] = np.array(part.keys, object)
    return ServedRows(table, served, versions, keys.tolist())
