import random

import pytest

from streambls_services.state import chunks
from streambls_services.state.chunks import read_values, split
from streambls_services.transport.in_process import Cluster, InProcessTransport
from streambls_services.transport.interface import Partition

LOG = Partition("log", 0)


@pytest.fixture
def transport():
    transport = InProcessTransport(Cluster())
    transport.create_topic(LOG.topic, 1)
    return transport


def write(transport, some_chunks):
    for chunk in some_chunks:
        chunk.write(transport.writer())


@pytest.mark.parametrize("size", [1, chunks.CHUNK_BYTES, chunks.CHUNK_BYTES + 1, 5_000_000])
def test_a_value_of_any_size_passes_the_brokers_limit(transport, size):
    data = random.Random(size).randbytes(size)
    write(transport, split(LOG, data))
    assert [whole.data for whole in read_values(transport, LOG)] == [data]


def test_pieces_of_different_values_are_never_joined(transport, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2)
    write(transport, split(LOG, b"aaaaaa")[:1] + split(LOG, b"bbbbbb")[1:])
    transport.writer().write(LOG.topic, [b"a stranger's record", None])
    write(transport, split(LOG, b"cccccc") + split(LOG, b"dddddd")[:2])
    assert [whole[1:] for whole in read_values(transport, LOG)] == [(5, 8, b"cccccc")]
