"""Bring a shard back from its newest snapshot and the journal after it. Only reads from Kafka."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from streambls_services.errors import UserError
from streambls_services.join.store import WaitingStore
from streambls_services.shard.shard import Shard
from streambls_services.shard.state import Entry
from streambls_services.state.journal import Progress, Step, read_steps
from streambls_services.state.layout import Home
from streambls_services.state.snapshots import Snapshot, read_snapshot
from streambls_services.transport.errors import Unavailable
from streambls_services.transport.interface import Transport


@dataclass
class Recovered:
    position: int
    progress: Progress
    replay_seconds: float = 0.0

    def replay(self, step: Step, shard: Shard) -> None:
        began = time.perf_counter()
        if isinstance(step.change, Entry):
            shard.replay(step.change)
        elif step.change:
            step.change.apply(shard)
        self.position, self.progress = step.position, step.progress
        self.replay_seconds += time.perf_counter() - began


def recover(
    transport: Transport,
    home: Home,
    snapshot: Snapshot,
    shard: Shard,
    store: WaitingStore | None,
    after_step: Callable[[], None] = lambda: None,
) -> Recovered:
    """Move `shard`, which holds the snapshot's state, and `store` to the end of the journal."""
    reached = Recovered(snapshot.position, snapshot.progress)
    start = snapshot.position
    oldest = transport.begin_offsets([home.journal])[home.journal]
    end = transport.end_offsets([home.journal])[home.journal]
    if oldest > snapshot.oldest_needed or end <= snapshot.position:
        raise _gap_error(transport, home, snapshot)
    # A snapshot of the first format left early labels to the waiting rows' copy and to the journal.
    lacks_ids = store is not None and shard.state.recent is None
    if store is not None:
        if store.position >= 0 and (lacks_ids or store.position < oldest):
            store.clear()  # The steps that would bring it up to date are gone, or all must be read.
        if (copy := snapshot.waiting) and store.position < copy.position:
            store.load(copy.rows, copy.position)
            if lacks_ids:
                shard.remember_ids(copy.rows)
        start = min(start, store.position)

    for step in read_steps(transport, home.journal, after=start):
        changes = step.change.waiting if isinstance(step.change, Entry) else None
        if step.position > reached.position:
            if step.previous != reached.position:
                raise _gap_error(transport, home, snapshot)
            reached.replay(step, shard)
        elif lacks_ids and changes:
            shard.remember_ids(changes)
        if store is not None and step.position > store.position:
            store.restore(changes, step.position)
        after_step()
    return reached


def _gap_error(transport: Transport, home: Home, snapshot: Snapshot) -> Exception:
    newest = read_snapshot(transport, home)
    if newest and newest.snapshot.position > snapshot.position:
        return Unavailable(f"{home.journal} was trimmed while it was being read")
    return UserError(
        f"{home.journal} has lost records that the newest snapshot needs; only streambls may delete from it. "
        "Save a model with `streambls model export --at TIME`, and serve it under a new --name"
    )
