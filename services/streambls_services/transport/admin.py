"""What both adapters do alike when they manage topics."""

import re
import time
from collections.abc import Callable, Mapping

from streambls_services.transport.errors import Misconfigured, Unavailable
from streambls_services.transport.interface import Topic, Transport, partitions_of

RETRY_SECONDS = 0.05
# Those that decide whether records are kept.
ESSENTIAL_CONFIGS = {"cleanup.policy", "retention.ms", "retention.bytes"}


def keep_trying[T](action: Callable[[], T], seconds: float) -> T:
    """Ride out a change of leader or a dropped connection."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except Unavailable:
            if time.monotonic() >= deadline:
                raise
            time.sleep(RETRY_SECONDS)


def create_safely(
    name: str, brokers: int, configs: Mapping[str, str], create: Callable[[int, dict[str, str]], object]
) -> None:
    """`create` takes replicas and configs. Of three brokers, one may be lost without a record or a write."""
    replicas = min(brokers, 3)
    try:
        create(replicas, {"min.insync.replicas": str(max(replicas - 1, 1)), **configs})
    except Misconfigured:
        # Managed clusters let nobody choose segment sizes and the like, which only save space.
        essential = {key: value for key, value in configs.items() if key in ESSENTIAL_CONFIGS}
        try:
            create(replicas, essential)
        except Misconfigured as refusal:
            wanted = ", ".join(map("=".join, essential.items())) or "the cluster's defaults"
            raise Misconfigured(f"{refusal}; an administrator can create {name} with {wanted}") from None


def find_topic(transport: Transport, name: str, seconds: float) -> Topic | None:
    """A broker that has just started may know no topics, so "no such topic" must hold for a while."""
    deadline = time.monotonic() + seconds
    while (topic := transport.describe_topic(name)) is None and time.monotonic() < deadline:
        time.sleep(4 * RETRY_SECONDS)
    return topic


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
