import os
import uuid

import pytest

from deploy.local_kafka import LocalKafka, missing_tools


def pytest_collection_modifyitems(items):
    for item in items:
        if "kafka_tools" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.broker)


@pytest.fixture(scope="session")
def kafka_tools():
    if missing := missing_tools():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"a real broker needs {' and '.join(missing)}")


@pytest.fixture(scope="session")
def broker(kafka_tools):
    """Apache Kafka, shared by all tests: use `broker.address()` and names of your own."""
    with LocalKafka() as kafka:
        yield kafka


@pytest.fixture
def name():
    """A name for topics and groups that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"
