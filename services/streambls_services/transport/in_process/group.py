"""A consumer group over an ownership topic, with a sticky and balanced assignment."""

from dataclasses import dataclass, field

from streambls_services.transport.interface import OwnershipChange, Partition


@dataclass(eq=False)
class Member:
    shards: set[int] = field(default_factory=set)
    changes: list[OwnershipChange] = field(default_factory=list)


class Group:
    def __init__(self, shards: int) -> None:
        self.members: list[Member] = []
        self.offsets: dict[Partition, int] = {}
        self._shards = frozenset(range(shards))

    def admit(self, member: Member) -> None:
        self.members.append(member)
        self._rebalance()

    def expel(self, member: Member) -> None:
        if member not in self.members:
            return
        self.members.remove(member)
        if member.shards:
            member.changes.append(OwnershipChange("lost", frozenset(member.shards)))
        member.shards = set()
        self._rebalance()

    def _rebalance(self) -> None:
        if not self.members:
            return
        shares = [set(member.shards) for member in self.members]
        for shard in sorted(self._shards.difference(*shares)):
            min(shares, key=len).add(shard)
        while len(most := max(shares, key=len)) > len(fewest := min(shares, key=len)) + 1:
            fewest.add(moved := max(most))
            most.remove(moved)
        for member, share in zip(self.members, shares, strict=True):
            if revoked := member.shards - share:
                member.changes.append(OwnershipChange("revoked", frozenset(revoked)))
            if assigned := share - member.shards:
                member.changes.append(OwnershipChange("assigned", frozenset(assigned)))
            member.shards = share
