"""Send dead letters again. A consumer group remembers how far, in the transaction that sends them."""

import time
from bisect import bisect_left
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing

from streambls_services.errors import UserError
from streambls_services.records.dead_letters import Reread, original
from streambls_services.settings import TopicSettings
from streambls_services.state.chunks import read_batches
from streambls_services.state.identity import read_identity
from streambls_services.state.layout import ShardId
from streambls_services.transport.interface import (
    Batch,
    Membership,
    Partition,
    Sink,
    Transport,
    partitions_of,
)

JOIN_SECONDS = 30
# Reading past this many records is quicker than opening a new reader.
_READ_ON = 20_000


def resend_dead_letters(topics: TopicSettings, transport: Transport, warn: Callable[[str], None]) -> int:
    """Send those that are there now. One that fails again is a new dead letter, left for the next run."""
    ShardId.all_of(transport, topics.name)  # Refuses a name that no service has.
    if (topic := transport.describe_topic(topics.dead_letters)) is None:
        raise UserError(f"the dead-letter topic {topics.dead_letters} does not exist")
    # With a new timestamp, an old reading would pass for the newest of its series. Other records get one,
    # or retention might delete them unread.
    keeps_time = read_identity(transport, topics.name)["task"] == "forecast"
    group, partitions, sent = f"{topics.name}.resend", partitions_of(topic), 0
    with ExitStack() as resources:
        membership = resources.enter_context(closing(transport.join(group, topic.name)))
        _await_assignment(membership)
        writer = resources.enter_context(closing(transport.transactional_writer(group)))
        reread = resources.enter_context(closing(_Originals(transport, topics))).read
        starts, ends = transport.group_offsets(group, partitions), transport.end_offsets(partitions)
        for partition in partitions:
            for batch in read_batches(transport, partition, starts.get(partition, 0)):
                if (end := min(batch.offsets[-1] + 1, ends[partition])) > batch.offsets[0]:
                    sent += _send(batch, end, topics, keeps_time, reread, writer, warn)
                    writer.commit({partition: end}, membership)
    return sent


class _Originals:
    """Reads records by their offsets. Those of dead letters rise, so it mostly reads on from the last."""

    def __init__(self, transport: Transport, topics: TopicSettings) -> None:
        self._transport = transport
        described = map(transport.describe_topic, filter(None, (topics.input_topic, topics.label_topic)))
        self._known = {each for topic in described if topic for each in partitions_of(topic)}
        self._open: dict[Partition, tuple[Generator[Batch], Batch | None]] = {}

    def read(self, topic: str, number: int, offset: int) -> tuple[bytes | None, bytes | None] | None:
        if (partition := Partition(topic, number)) not in self._known:
            return None
        batches, batch = self._open.get(partition, (None, None))
        if not (batches and batch and batch.offsets[0] <= offset <= batch.offsets[-1] + _READ_ON):
            if batches:
                batches.close()
            batches = read_batches(self._transport, partition, offset)
            batch = next(batches, None)
        while batch and batch.offsets[-1] < offset:
            batch = next(batches, None)
        self._open[partition] = batches, batch
        if not batch or batch.offsets[place := bisect_left(batch.offsets, offset)] != offset:
            return None
        return batch.keys[place], batch.values[place]

    def close(self) -> None:
        for batches, _ in self._open.values():
            batches.close()


def _send(
    batch: Batch,
    end: int,
    topics: TopicSettings,
    keeps_time: bool,
    reread: Reread,
    sink: Sink,
    warn: Callable[[str], None],
) -> int:
    sent = 0
    for offset, letter in zip(batch.offsets, batch.values, strict=True):
        if offset >= end:
            break
        try:
            topic, partition, key, value, timestamp = original(letter or b"", reread)
        except ValueError as error:
            warn(f"left out offset {offset} of {batch.partition}: {str(error)!r}")
            continue
        if topic not in (topics.input_topic, topics.label_topic):
            raise UserError(
                f"offset {offset} of {batch.partition} came from the topic {topic}, "
                "which is neither --input-topic nor --label-topic"
            )
        sink.write(topic, [value], [key], partition=partition, timestamps=[timestamp] if keeps_time else None)
        sent += 1
    return sent


def _await_assignment(membership: Membership) -> None:
    deadline = time.monotonic() + JOIN_SECONDS
    while not any(change.shards for change in membership.poll()):
        if time.monotonic() > deadline:
            raise UserError("another `streambls resend` is running for this service")
        time.sleep(0.05)
