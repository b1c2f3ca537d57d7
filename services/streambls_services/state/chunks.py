"""Values of any size on a partition, as runs of records that each fit a broker's default limit."""

import os
import struct
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from io import BytesIO
from typing import Any, NamedTuple

from streambls.storage import StorageError, loads
from streambls_services.errors import UserError
from streambls_services.transport.errors import OffsetOutOfRange, Unavailable
from streambls_services.transport.interface import Batch, Partition, Reader, Sink, Transport

CHUNK_BYTES = 500_000
STALL_SECONDS = 30
POLLED_CHUNKS = 200

_HEADER = struct.Struct("<4s8sII")  # format, id of the value, index of the chunk, number of chunks
_FORMAT = b"sbc1"


class Chunk(NamedTuple):
    partition: Partition
    key: bytes | None
    header: bytes
    body: memoryview

    def write(self, sink: Sink) -> None:
        sink.write(
            self.partition.topic, [self.header + self.body], [self.key], partition=self.partition.number
        )


class Whole(NamedTuple):
    """A value put together again, with the offsets that its chunks span."""

    partition: Partition
    start: int
    end: int
    data: bytes

    def load(self) -> Any:
        try:
            return loads(self.data)
        except StorageError as error:
            raise UserError(f"cannot read offset {self.start} of {self.partition}: {error}") from None


def split(partition: Partition, data: bytes, slot: str | None = None) -> list[Chunk]:
    """On a compacted topic, a value takes the place of the last one with the same `slot`."""
    identity, view = os.urandom(8), memoryview(data)
    starts = range(0, len(data), CHUNK_BYTES)
    return [
        Chunk(
            partition,
            f"{slot}/{index}".encode() if slot else None,
            _HEADER.pack(_FORMAT, identity, index, len(starts)),
            view[start : start + CHUNK_BYTES],
        )
        for index, start in enumerate(starts)
    ]


class Assembler:
    """Joins chunks. A value whose start was trimmed, or whose writer died before its end, is passed over."""

    def __init__(self) -> None:
        self._identity = b""
        self._start = 0
        self._count = 0
        # It grows in place and gives up its bytes without a copy, and a value can be a gigabyte.
        self._data = BytesIO()

    def feed(self, batch: Batch) -> Iterator[Whole]:
        for offset, value in zip(batch.offsets, batch.values, strict=True):
            if value is None or len(value) < _HEADER.size or not value.startswith(_FORMAT):
                continue
            _, identity, index, count = _HEADER.unpack_from(value)
            if index == 0:
                self._identity, self._start, self._count, self._data = identity, offset, 0, BytesIO()
            if (identity, index) == (self._identity, self._count):
                self._data.write(memoryview(value)[_HEADER.size :])
                self._count += 1
                if self._count == count:
                    data, self._data = self._data.getvalue(), BytesIO()
                    yield Whole(batch.partition, self._start, offset + 1, data)


def read_values(transport: Transport, partition: Partition, start: int = 0) -> Iterator[Whole]:
    """Each whole value from `start`, or from the oldest record, to the partition's present end."""
    assembler = Assembler()
    for batch in read_batches(transport, partition, start):
        yield from assembler.feed(batch)


def read_batches(transport: Transport, partition: Partition, start: int = 0) -> Generator[Batch]:
    with closing(Tail(transport, partition, start)) as tail:
        yield from tail.to_end()


class Tail:
    """Reads a partition from `start`, or from its oldest record, for as long as it grows."""

    def __init__(self, transport: Transport, partition: Partition, start: int = 0) -> None:
        self._transport, self._partition = transport, partition
        self._position = max(start, transport.begin_offsets([partition])[partition])
        self._reader: Reader | None = None

    def poll(self, timeout: float) -> list[Batch]:
        if self._reader is None:
            self._reader = self._transport.reader()
            self._reader.assign({self._partition: self._position})
        try:
            batches = self._reader.poll(timeout, POLLED_CHUNKS)
        except OffsetOutOfRange:
            raise Unavailable(f"{self._partition} was trimmed while it was being read") from None
        self._position = self._reader.positions()[self._partition]
        return batches

    def to_end(self) -> Iterator[Batch]:
        """At least the records that are committed by now."""
        end = self._transport.end_offsets([self._partition])[self._partition]
        deadline = time.monotonic() + STALL_SECONDS
        while (position := self._position) < end:
            yield from self.poll(0.05)
            if self._position > position:
                deadline = time.monotonic() + STALL_SECONDS
            elif time.monotonic() > deadline:
                raise Unavailable(f"reading {self._partition} made no progress for {STALL_SECONDS} s")

    def close(self) -> None:
        if self._reader:
            self._reader.close()
