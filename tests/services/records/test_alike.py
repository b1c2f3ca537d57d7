import json
import random

import pytest

from streambls_services.records import alike, decoder
from tests.services.shard.driver import Driver, Record, label

ODD_VALUES = [None, True, 7, 2**70, 10**400, 1e200, "12", "word", "", [1], {"a": 1}]


def events(n=120):
    rng = random.Random(0)
    return [
        {"id": f"e{i}", "x": rng.random(), "n": i, "é.t": rng.choice("abc"), "": 1, "label": i % 7}
        for i in range(n)
    ]


def outcome(driver, records):
    driver.feed(records, 40)
    return driver.model.seen, driver.model.learned, driver.predictions, driver.dead_letters


@pytest.fixture
def both_paths(monkeypatch):
    """Asserts that the general path gives the same, and returns how many batches took the short one."""

    monkeypatch.setattr(alike, "_VALUES_AT_ONCE", 100)

    def compare(records, new_driver=lambda name: Driver()):
        parsed = []

        def spy(*arguments):
            parsed.append(alike.parse_alike(*arguments))
            return parsed[-1]

        monkeypatch.setattr(decoder, "parse_alike", spy)
        short = outcome(new_driver("short"), records)
        monkeypatch.setattr(decoder, "parse_alike", lambda *arguments: None)
        assert json.dumps(short) == json.dumps(outcome(new_driver("general"), records))
        return sum(batch is not None for batch in parsed)

    return compare


@pytest.mark.parametrize(
    "settings", [{}, {"ignore": ("x",)}, {"include": ("é",)}, {"field_types": {"n": "text", "x": "time"}}]
)
def test_records_with_the_same_fields_take_the_short_path(both_paths, settings):
    assert both_paths(events(), lambda name: Driver(**settings)) == 3


@pytest.mark.parametrize("field", ["id", "x", "é.t", "label", "new", 'quo"te'])
@pytest.mark.parametrize("rows", [[50], [40, 79], range(120)])
def test_an_odd_value_means_the_same_on_both_paths(both_paths, field, rows):
    for value in ODD_VALUES:
        records = events()
        for row in rows:
            records[row][field] = value
        both_paths(records)


@pytest.mark.parametrize(
    "record",
    [None, b"", b"[1]", b'{"x": 1, "x": 2}', b'{"id": "\xff"}', {}, Record({"x": 1}, key=b"k" * 2_000_000)],
)
def test_an_odd_record_means_the_same_on_both_paths(both_paths, record):
    records = events()
    records[50] = record
    assert both_paths(records) >= 2


def test_late_labels_take_the_short_path(both_paths, tmp_path):
    records = []
    for i, event in enumerate(events(60)):
        records += [event, label(f"e{i - 3}", event.pop("label"))]
    assert both_paths(records, lambda name: Driver(folder=tmp_path / name)) == 3
