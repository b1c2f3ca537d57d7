import sys

import pytest

from streambls_services.transport.errors import Fenced
from streambls_services.transport.in_process import Cluster, Crash, InProcessTransport
from streambls_services.transport.interface import Partition

PARTITION = Partition("topic", 0)


@pytest.fixture
def healthy():
    transport = InProcessTransport(Cluster())
    transport.create_topic(PARTITION.topic, 1)
    return transport


def test_deleted_records_are_freed(healthy):
    value = bytes(1000)
    references = sys.getrefcount(value)
    healthy.writer().write(PARTITION.topic, [value] * 3)
    healthy.delete_records({PARTITION: 3})
    assert sys.getrefcount(value) == references


def test_a_crashed_process_keeps_its_transaction_open_and_its_shards_until_it_is_expelled(healthy):
    def crash_at_commit(call):
        if call == "commit":
            raise Crash

    doomed = InProcessTransport(healthy.cluster, crash_at_commit)
    membership, writer = doomed.join("group", PARTITION.topic), doomed.transactional_writer("id")
    standby = healthy.join("group", PARTITION.topic)
    writer.write(PARTITION.topic, [b"x"])
    with pytest.raises(Crash):
        writer.commit()
    writer.close()
    membership.close()
    assert (healthy.end_offsets([PARTITION]), standby.poll()) == ({PARTITION: 0}, [])

    doomed.expire_sessions()
    healthy.transactional_writer("id")
    assert (healthy.end_offsets([PARTITION]), standby.poll()) == ({PARTITION: 2}, [("assigned", {0})])


def test_an_expelled_member_cannot_commit_and_learns_that_it_lost(healthy):
    membership = healthy.join("group", PARTITION.topic)
    membership.poll()
    healthy.expire_sessions()
    with pytest.raises(Fenced):
        healthy.transactional_writer("id").commit({PARTITION: 1}, membership)
    assert membership.poll() == [("lost", {0})]
