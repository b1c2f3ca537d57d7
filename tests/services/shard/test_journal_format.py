"""journal-1.bin holds the entries of a released format. Never write it again: add a sample for a new one."""

from pathlib import Path

from streambls import storage
from streambls.inputs.table import text_code
from tests.services.shard.driver import Driver, event, label

SAMPLE = Path(__file__).with_name("journal-1.bin")


def test_journal_of_the_first_format_restores_the_model_and_the_waiting_rows(tmp_path):
    """It has the events a, b and c, then labels for a, c (held) and d (early), and a bad record."""
    run = Driver(folder=tmp_path)
    run.journal = storage.load(SAMPLE)
    run.recover(tmp_path, storage.dumps(run.shard.state), snapshot_position=-1)
    assert (len(run.store), len(run.shard.state.recent.early), run.shard.state.counts.dead_letters) == (
        2,
        1,
        {"malformed": 1},
    )

    run.feed([label("b", 20, 4100), event("d", 4100, x=4, city="Oslo")]).store.close()
    oslo = text_code("Oslo")
    assert [(row, y) for row, y, _ in run.model.learned] == [
        ({"x": x, "city$": oslo}, 10 * x) for x in (1, 2, 3, 4)
    ]
