import pytest

from streambls_services.join import blocks, ids, store
from tests.services.shard.driver import Driver


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """Short streams fill many blocks, are saved every few batches, and outgrow the room of the index."""
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 100)
    monkeypatch.setattr(blocks, "LEAST_BLOCK_ROWS", 2)
    monkeypatch.setattr(store, "UNSAVED_VALUES", 1000)
    monkeypatch.setattr(ids, "LEAST_ROOM", 4)


@pytest.fixture
def driver(tmp_path):
    drivers = []

    def start(**settings):
        drivers.append(Driver(folder=tmp_path / str(len(drivers)), **settings))
        return drivers[-1]

    yield start
    for each in drivers:
        each.store.close()
