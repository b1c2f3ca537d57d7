"""What both adapters do alike when they manage topics."""

import re
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from streambls_services.transport.errors import Misconfigured, Unavailable
from streambls_services.transport.interface import Topic, Transport, partitions_of

T = TypeVar("T")

RETRY_SECONDS = 0.05


def keep_trying(action: Callable[[], T], seconds: float) -> T:
    """Ride out a change of leader or a dropped connection."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except Unavailable:
            if time.monotonic() >= deadline:
                raise
            time.sleep(RETRY_SECONDS)


def safe_replication(brokers: int, configs: Mapping[str, str] | None) -> tuple[int, dict[str, str]]:
    """Replicas and configs such that, given three brokers, losing one loses no record and stops no write."""
    replicas = min(brokers, 3)
    return replicas, {"min.insync.replicas": str(max(replicas - 1, 1)), **(configs or {})}


def await_topic(transport: Transport, name: str, seconds: float) -> Topic:
    """A new topic takes a moment to reach every broker and to get its leaders."""

    def served() -> Topic:
        if (topic := transport.describe_topic(name)) is None:
            raise Unavailable(f"topic {name} was created but has not appeared")
        transport.end_offsets(partitions_of(topic))
        return topic

    return keep_trying(served, seconds)


def check_topic_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise Misconfigured(f"{name!r} is no topic name: use up to 249 letters, digits, '.', '_' and '-'")
