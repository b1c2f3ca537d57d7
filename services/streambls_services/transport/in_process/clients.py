"""The transport interface over a `Cluster`, with a hook for faults."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from streambls_services.transport.errors import Fenced, Misconfigured
from streambls_services.transport.in_process.cluster import Cluster
from streambls_services.transport.in_process.group import Group, Member
from streambls_services.transport.in_process.log import Transaction
from streambls_services.transport.interface import (
    Batch,
    GroupMember,
    Membership,
    OwnershipChange,
    Partition,
    Topic,
)


class Crash(BaseException):
    """Raised from a hook, it stands for `kill -9`: the transport does nothing more, not even on close."""


class InProcessTransport:
    """One process's connection to a cluster.

    `before_call` is given the name of each call before it takes effect, and "committed" once a commit has.
    It may raise a `Crash` or any transport error, or act on the cluster as another process would.
    """

    def __init__(self, cluster: Cluster, before_call: Callable[[str], None] = lambda name: None) -> None:
        self.cluster = cluster
        self.before_call = before_call
        self.crashed = False
        self._memberships: list[InProcessMembership] = []

    def announce(self, name: str) -> None:
        if self.crashed:
            raise Crash(name)
        try:
            self.before_call(name)
        except Crash:
            self.crashed = True
            raise

    @contextmanager
    def call(self, name: str) -> Iterator[Cluster]:
        self.announce(name)
        with self.cluster.changed:
            yield self.cluster

    def expire_sessions(self) -> None:
        """Expel this process from its groups, as the broker does some time after a crash or a pause."""
        with self.cluster.changed:
            for membership in self._memberships:
                membership.group.expel(membership.member)

    def reader(self) -> InProcessReader:
        return InProcessReader(self)

    def writer(self) -> InProcessWriter:
        return InProcessWriter(self)

    def transactional_writer(self, transactional_id: str) -> InProcessTransactionalWriter:
        with self.call("transactional_writer"):
            return InProcessTransactionalWriter(self, transactional_id)

    def join(self, group: str, topic: str) -> InProcessMembership:
        with self.call("join") as cluster:
            joined = cluster.groups.setdefault(group, Group(cluster.topic(topic).partitions))
            self._memberships.append(InProcessMembership(self, joined))
            return self._memberships[-1]

    def create_topic(self, name: str, partitions: int, configs: Mapping[str, str] | None = None) -> Topic:
        with self.call("create_topic") as cluster:
            return cluster.create_topic(name, partitions, configs or {})

    def describe_topic(self, name: str) -> Topic | None:
        with self.call("describe_topic") as cluster:
            return cluster.topics.get(name)

    def begin_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        with self.call("begin_offsets") as cluster:
            return {partition: cluster.log(partition).begin for partition in partitions}

    def end_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        with self.call("end_offsets") as cluster:
            return {partition: cluster.log(partition).stable_end for partition in partitions}

    def written_ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        with self.call("end_offsets") as cluster:
            return {partition: cluster.log(partition).end for partition in partitions}

    def group_offsets(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        with self.call("group_offsets") as cluster:
            offsets = cluster.groups[group].offsets if group in cluster.groups else {}
            return {partition: offsets[partition] for partition in partitions if partition in offsets}

    def group_members(self, group: str) -> list[GroupMember] | None:
        with self.call("group_members") as cluster:
            if group not in cluster.groups:
                return None
            members = cluster.groups[group].members
            return [GroupMember("streambls", "localhost", frozenset(each.shards)) for each in members]

    def delete_topic(self, name: str) -> None:
        with self.call("delete_topic") as cluster:
            cluster.delete_topic(name)

    def delete_group(self, group: str) -> None:
        with self.call("delete_group") as cluster:
            if group in cluster.groups and cluster.groups[group].members:
                raise Misconfigured(f"cannot delete group {group}: it has members")
            cluster.groups.pop(group, None)

    def delete_records(self, before: Mapping[Partition, int]) -> None:
        with self.call("delete_records") as cluster:
            for partition, offset in before.items():
                cluster.log(partition).delete_before(offset)

    def close(self) -> None:
        pass


class InProcessReader:
    def __init__(self, transport: InProcessTransport) -> None:
        self._transport = transport
        self._positions: dict[Partition, int] = {}
        self._paused: set[Partition] = set()
        self._ends: dict[Partition, int] = {}

    def assign(self, positions: Mapping[Partition, int]) -> None:
        self._transport.announce("assign")
        self.unassign(positions)
        self._positions.update(positions)

    def unassign(self, partitions: Collection[Partition]) -> None:
        self.resume(partitions)
        for partition in partitions:
            self._positions.pop(partition, None)
            self._ends.pop(partition, None)

    def pause(self, partitions: Collection[Partition]) -> None:
        self._paused.update(partitions)

    def resume(self, partitions: Collection[Partition]) -> None:
        self._paused.difference_update(partitions)

    def poll(self, timeout: float, max_records: int = 10_000) -> list[Batch]:
        deadline = time.monotonic() + timeout
        with self._transport.call("poll") as cluster:
            while not (batches := self._fetch(cluster, max_records)) and time.monotonic() < deadline:
                cluster.changed.wait(deadline - time.monotonic())
            return batches

    def positions(self) -> dict[Partition, int]:
        return dict(self._positions)

    def known_ends(self) -> dict[Partition, int]:
        return dict(self._ends)

    def close(self) -> None:
        pass

    def _fetch(self, cluster: Cluster, room: int) -> list[Batch]:
        batches = []
        for partition in [partition for partition in self._positions if partition not in self._paused]:
            log = cluster.log(partition)
            batch, position = log.read(self._positions[partition], room)
            # Moving the partition to the back gives the others their turn first in the next poll.
            del self._positions[partition]
            self._positions[partition] = position
            self._ends[partition] = log.stable_end
            if batch.offsets:
                batches.append(batch)
            if not (room := room - len(batch.offsets)):
                break
        return batches


class InProcessMembership:
    def __init__(self, transport: InProcessTransport, group: Group) -> None:
        self._transport = transport
        self.group = group
        self.member = Member()
        group.admit(self.member)

    @property
    def beat_at(self) -> float:
        return time.monotonic()

    def poll(self) -> list[OwnershipChange]:
        with self._transport.call("membership"):
            changes = self.member.changes
            self.member.changes = []
            if self.member not in self.group.members:
                self.group.admit(self.member)
            return changes

    def close(self) -> None:
        if not self._transport.crashed:
            with self._transport.cluster.changed:
                self.group.expel(self.member)


class InProcessWriter:
    def __init__(self, transport: InProcessTransport) -> None:
        self._transport = transport

    def write(
        self,
        topic: str,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        *,
        partition: int | None = None,
        timestamps: Sequence[int] | None = None,
    ) -> None:
        with self._transport.call("write") as cluster:
            cluster.append(topic, values, keys, partition, timestamps, self._current_transaction())

    def flush(self) -> None:
        self._transport.announce("flush")

    def close(self) -> None:
        pass

    def _current_transaction(self) -> Transaction | None:
        return None


class InProcessTransactionalWriter(InProcessWriter):
    def __init__(self, transport: InProcessTransport, transactional_id: str) -> None:
        super().__init__(transport)
        self._id = transactional_id
        transport.cluster.fence(transactional_id)
        self._transaction = transport.cluster.transactions[transactional_id] = Transaction()

    def commit(
        self, positions: Mapping[Partition, int] | None = None, membership: Membership | None = None
    ) -> None:
        with self._transport.call("commit") as cluster:
            transaction = self._current_transaction()
            if positions and isinstance(membership, InProcessMembership):
                if membership.member not in membership.group.members:
                    raise Fenced("this worker is no longer a member of its group")
                membership.group.offsets.update(positions)
            transaction.end("committed")
            self._transaction = cluster.transactions[self._id] = Transaction()
            cluster.changed.notify_all()
        self._transport.announce("committed")

    def close(self) -> None:
        cluster = self._transport.cluster
        with cluster.changed:
            if not self._transport.crashed and cluster.transactions.get(self._id) is self._transaction:
                cluster.fence(self._id)

    def _current_transaction(self) -> Transaction:
        if self._transport.cluster.transactions.get(self._id) is not self._transaction:
            raise Fenced(f"a newer writer holds the transactional id {self._id}")
        return self._transaction
