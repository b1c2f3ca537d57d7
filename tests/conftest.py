import os
import uuid

import pytest

from deploy.local_kafka import LocalKafka, missing_tools

# Those that compile few kernels and start no servers.
QUICK = (
    "tests/estimators/test_bls.py",
    "tests/inputs/",
    "tests/services/formats/",
    "tests/services/join/",
    "tests/services/records/",
    "tests/services/test_configuration.py",
    "tests/storage/test_storage.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """Two processes for the whole suite, and none for chosen files, where starting them would not pay."""
    options = config.option
    if options.numprocesses is None and not (
        options.file_or_dir or options.usepdb or hasattr(config, "workerinput")
    ):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        options.numprocesses = 2


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        path = item.nodeid.partition("::")[0]
        if "kafka_tools" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.broker)
        on_broker = item.get_closest_marker("broker")
        if path.startswith(QUICK) and not on_broker and not item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.quick)
        # Tests on brokers mostly wait. One process runs them all, and so starts each broker once.
        item.add_marker(pytest.mark.xdist_group("broker" if on_broker else path.replace("/", ".")))
    if "slow" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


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
