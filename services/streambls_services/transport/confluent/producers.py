"""Writing on confluent-kafka's producer."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from streambls_services.transport.confluent.clients import ClientFactory
from streambls_services.transport.confluent.errors import translating
from streambls_services.transport.errors import TransactionFailed, TransportError, Unavailable
from streambls_services.transport.interface import Membership, Partition
from streambls_services.transport.membership import BrokerMembership
from streambls_services.transport.tuning import (
    BATCH_BYTES,
    CLOSE_SECONDS,
    MAX_REQUEST_BYTES,
    producer_properties,
)

ANY_PARTITION = -1
NOW = 0
# What Kafka adds to each record, and a little to spare.
RECORD_OVERHEAD = 24


class ConfluentWriter:
    _failure_kind: type[TransportError] = Unavailable

    def __init__(self, clients: ClientFactory, transactional_id: str | None = None) -> None:
        self._timeout = clients.settings.request_timeout
        self._partition_counts: dict[str, int] = {}
        # The callback must not refer to this writer, or the client would outlive it.
        failures: list[KafkaError] = []

        def on_failure(error: KafkaError, _: Message) -> None:
            failures.append(error)

        properties = {
            **producer_properties(clients.settings, transactional_id),
            "message.max.bytes": MAX_REQUEST_BYTES,
            "partitioner": "murmur2_random",
            "delivery.report.only.error": True,
            "on_delivery": on_failure,
        }
        self._failures = failures
        self._producer = clients.open(Producer, properties)

    def write(
        self,
        topic: str,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        *,
        partition: int | None = None,
        timestamps: Sequence[int] | None = None,
    ) -> None:
        if not values:
            return
        self._begin()
        produce: Any = self._producer.produce
        number = ANY_PARTITION if partition is None else partition
        records = zip(values, keys or repeat(None), timestamps or repeat(NOW), strict=False)
        with translating(f"write to {topic}", self._failure_kind):
            self._producer.poll(0)
            n_partitions = self._look_up(topic)
            # The client sends a partition one batch at a time, and spins on a core while another waits.
            size = _records_in_a_batch(values, keys) * (n_partitions if partition is None else 1)
            for start in range(0, len(values), size):
                if start:
                    self.flush()
                for value, key, at in islice(records, size):
                    try:
                        # The two callbacks are spelled out because a keyword would double the cost.
                        produce(topic, value, key, number, None, None, at)
                    except BufferError:
                        self.flush()
                        produce(topic, value, key, number, None, None, at)

    def flush(self) -> None:
        with translating("write", self._failure_kind):
            unsent = self._producer.flush(self._timeout)
            if self._failures:
                raise KafkaException(self._failures[0])
        if unsent:
            raise self._failure_kind(f"cannot write: no answer within {self._timeout:g} s")

    def close(self) -> None:
        # The client's own close waits for ever to abort a transaction; letting go of it does not.
        if hasattr(self, "_producer"):
            with suppress(KafkaException):
                self._producer.purge(blocking=False)
            del self._producer

    def _look_up(self, topic: str) -> int:
        """The number of partitions. Left to itself, the client may take a second to ask where a topic is."""
        if topic not in self._partition_counts:
            found = self._producer.list_topics(topic, self._timeout).topics[topic]
            if found.error:
                raise KafkaException(found.error)
            self._partition_counts[topic] = len(found.partitions)
        return self._partition_counts[topic]

    def _begin(self) -> None:
        """A plain writer has no transaction to begin."""


class ConfluentTransactionalWriter(ConfluentWriter):
    _failure_kind = TransactionFailed

    def __init__(self, clients: ClientFactory, transactional_id: str) -> None:
        super().__init__(clients, transactional_id)
        self._is_open = False
        try:
            with translating(f"start transactions as {transactional_id}"):
                self._producer.init_transactions(self._timeout)
        except TransportError:
            self.close()
            raise

    def commit(
        self, positions: Mapping[Partition, int] | None = None, membership: Membership | None = None
    ) -> None:
        self._begin()
        with translating("commit", TransactionFailed):
            self.flush()
            if positions and membership:
                offsets = [TopicPartition(*partition, offset) for partition, offset in positions.items()]
                metadata = BrokerMembership.metadata_of(membership)
                self._producer.send_offsets_to_transaction(offsets, metadata, self._timeout)
            self._producer.commit_transaction(self._timeout)
        self._is_open = False

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            with suppress(TransportError), translating("abort"):
                self._producer.abort_transaction(CLOSE_SECONDS)
        super().close()

    def _begin(self) -> None:
        if not self._is_open:
            with translating("begin a transaction", TransactionFailed):
                self._producer.begin_transaction()
            self._is_open = True


def _records_in_a_batch(values: Sequence[bytes | None], keys: Sequence[bytes | None] | None) -> int:
    n_bytes = sum(map(len, filter(None, chain(values, keys or ())))) + RECORD_OVERHEAD * len(values)
    return max(1, BATCH_BYTES * len(values) // n_bytes)
