import json

import pytest

from streambls import KeyedRegressor, storage
from streambls.inputs import room
from streambls.inputs.table import text_code
from streambls_services.records.codec import Codec, TryAgainLater
from streambls_services.records.dead_letters import original
from tests.services.shard.driver import Driver, Record

BROKER_LIMIT = 1_000_000


def seen(records, **settings):
    """The features that reach the model, which must not depend on the batch size."""
    runs = [Driver(**settings).feed(records, size) for size in (1, 2, 1000)]
    for run in runs:
        assert run.model.seen == runs[0].model.seen
        assert run.dead_letters == runs[0].dead_letters
        assert run.model.schema.fields == runs[0].model.schema.fields
    return runs[0].model.seen


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("value", "cause", "reason"),
    [
        (b"not json", "malformed", "malformed"),
        (b"", "malformed", "truncated"),
        (b"\0\0\0\0\1\2", "malformed", "registry_url"),
        (b'{"x": "\xff"}', "malformed", "UTF-8"),
        (b'{"x": "\\ud800"}', "malformed", ""),
        (b'{"x": NaN}', "malformed", "malformed"),
        (b'{"x": 1}{"x": 2}', "malformed", "trailing"),
        (b"[1, 2]", "malformed", "not an object"),
        (b"null", "malformed", "not an object"),
        (b'{"x": 1e999}', "malformed", "out of range"),
        (b'{"a":' + b"[" * 200_000 + b"]" * 200_000 + b"}", "limit", "deep"),
        (nested(17), "limit", "deep"),
        ({"v": [0] * 10_001}, "limit", "10,000 values"),
        ({"v": [[0] * 200] * 200}, "limit", "10,000 values"),
        ({"n" * 257: 1}, "limit", "name"),
        ({"x": "12,5"}, "field", "'x' must be a number, not '12,5'"),
        ({"x": "high"}, "field", "'x' must be a number"),
        ({"x": "inf"}, "field", "'x' must be a number"),
        ({"x": 1e200}, "field", "within ±1e+100"),
        ({"x": 10**400}, "field", "within ±1e+100"),
        ({"at": "yesterday"}, "field", "'at' must be an ISO 8601 time"),
        ({"id": {"a": 1}}, "id", "'id'"),
        ({"id": "i" * 513}, "id", "'id'"),
    ],
    ids=lambda value: repr(value)[:30],
)
@pytest.mark.parametrize("size", [1, 3])
def test_bad_record_is_one_dead_letter_between_its_predicted_neighbours(value, cause, reason, size):
    run = Driver().feed([{"x": 1, "at": "2024-01-01"}] * 20)
    run.feed([{"x": 1, "at": "2024-01-01"}, Record(value, key=b"\xffk", partition=3), {"x": 2}], size)
    assert [each["source"]["offset"] for each in run.predictions[20:]] == [20, 22]
    assert run.model.seen[-1] == {"x": 2}
    assert not run.model.learned
    (letter,) = run.dead_letters
    assert (letter["offset"], letter["cause"]) == (21, cause)
    assert reason in letter["reason"]
    sent = value if isinstance(value, bytes) else json.dumps(value).encode()
    assert original(json.dumps(letter).encode()) == ("events", 3, b"\xffk", sent, 0)
    assert run.shard.state.counts.dead_letters == {cause: 1}


@pytest.mark.parametrize(
    ("key", "value", "is_whole"),
    [
        (None, b"\x00" * 1_048_000, False),
        (b"\x00" * 1_048_000, b"{}", False),
        (b"\x00" * 16_000, b"\x00" * 500_000, True),
        (b"\x00" * 32_000, b"\x00" * 32_000, True),
        (b"\x00" * 32_000, b"\x00" * 490_000, True),
    ],
    ids=range(5),
)
def test_dead_letter_of_a_large_record_fits_the_broker(key, value, is_whole):
    letters = Driver().process([Record(value, key=key)]).dead_letters
    assert len(letters.keys[0] or b"") + len(letters.values[0]) < BROKER_LIMIT
    if is_whole:
        assert original(letters.values[0])[2:4] == (key, value)
    else:
        with pytest.raises(ValueError, match="only the start"):
            original(letters.values[0])


def test_tombstone_is_counted_and_skipped():
    run = Driver().feed([None, {"x": 1}])
    assert (len(run.predictions), run.dead_letters, run.shard.state.counts.tombstones) == (1, [], 1)


def test_a_value_means_what_it_says_and_a_blank_what_its_field_suggests():
    records = [
        {"n": None, "zip": "N/A", "flag": "true"},
        {"n": "12.5", "zip": "01234", "flag": False},
        {"n": "NA", "zip": "NA", "flag": ""},
        {"n": 3, "zip": "90210", "flag": True},
    ]
    assert seen(records) == [
        {"flag": 1},
        {"n": 12.5, "zip": 1234, "zip$": text_code("01234"), "flag": 0},
        {"zip$": text_code("NA")},
        {"n": 3, "zip": 90210, "zip$": text_code("90210"), "flag": 1},
    ]
    assert Driver().feed(records).shard.state.counts.readings == {"no_value": 2}


@pytest.mark.parametrize(
    ("settings", "refused"),
    [
        ({}, {"x": "2024-01-01", "y": 1e200}),
        ({}, {"x": "2024-01-01", "id": {"a": 1}}),
        ({"model": KeyedRegressor(seed=1), "task": "regression"}, Record({"x": "word"}, key=b"k" * 2000)),
    ],
)
def test_a_refused_record_changes_no_type(settings, refused):
    run = Driver(**settings).feed([refused] * 30 + [{"z": 1}])
    assert (len(run.dead_letters), run.model.schema.types) == (30, {"z": "number"})


def test_a_field_settles_after_a_header_row_but_not_while_its_values_are_mixed():
    records = [{"x": "x", "code": "code"}] + [{"x": "1.5", "code": n if n % 9 else "A1"} for n in range(200)]
    run = Driver().feed([*records, {"x": "high"}, {"code": "B2"}])
    assert [letter["offset"] for letter in run.dead_letters] == [201]
    assert run.shard.state.counts.readings == {"retyped": 2}


def test_numbers_after_a_stray_word_stay_numbers():
    assert seen([{"x": "oops"}, {"x": 1.5}]) == [{"x$": text_code("oops")}, {"x": 1.5}]


def test_declared_types_overrule_the_values():
    records = [{"zip": 90210, "n": "007", "at": 3600}, {"zip": "90210", "at": 1_704_110_400_000}]
    assert seen(records, field_types={"zip": "text", "n": "number", "at": "time"}) == [
        {"zip$": text_code("90210"), "n": 7, "at.hour": 1, "at.weekday": 3},
        {"zip$": text_code("90210"), "at.hour": 12, "at.weekday": 0},
    ]


def test_times_become_the_hour_and_weekday_on_their_own_clock():
    times = ["2024-01-02T09:30:00+05:30", "2024-01-02 09:30:00Z", "2024-01-07", None]
    morning = {"at.hour": 9.5, "at.weekday": 1}
    assert seen([{"at": time} for time in times]) == [morning, morning, {"at.hour": 0, "at.weekday": 6}, {}]


def test_objects_and_arrays_flatten_to_dotted_names():
    records = [{"a": {"b": 1, "c": [2, {"d": 3}]}}, {"a.b": 4, "a": 5}, {"a": {}}, nested(16)]
    assert seen(records) == [
        {"a.b": 1, "a.c.0": 2, "a.c.1.d": 3},
        {"a.b": 4, "a": 5},
        {},
        {".".join("a" * 16): 1},
    ]


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"ignore": ["big", "user"]}, {"x", "xy"}),
        ({"ignore": ["big", "*.age"]}, {"x", "xy", "user.home.n"}),
        ({"include": ["x", "user.home"]}, {"x", "user.home.n"}),
        ({"include": ["x*", "user"], "ignore": ["xy", "big"]}, {"x", "user.age", "user.home.n"}),
    ],
)
def test_include_and_ignore(settings, names):
    record = {"x": 1, "xy": 2, "user": {"age": 3, "home": {"n": 4}}, "big": [0] * 20_000}
    assert set(seen([record], **settings)[0]) == names


def test_reserved_fields_may_be_renamed_and_nested():
    run = Driver(id_field="meta.uid", label_field="y").feed(
        [{"meta": {"uid": 7, "n": 1}, "y": "2.5", "id": 3}]
    )
    assert run.predictions[0]["id"] == 7
    assert run.model.learned == [({"meta.n": 1, "id": 3}, 2.5, 0)]


def test_id_comes_from_the_field_the_key_or_the_position(tmp_path):
    records = [Record({"id": "a"}, key=b"k"), Record({}, partition=2)]
    assert [each["id"] for each in Driver().feed(records).predictions] == ["a", "2:1"]
    assert [each["id"] for each in Driver(id_from_key=True).feed(records).predictions] == ["k", "2:1"]
    with_labels = Driver(folder=tmp_path).feed(records)
    with_labels.store.close()
    assert [letter["cause"] for letter in with_labels.dead_letters] == ["id"]


@pytest.mark.parametrize("flood", ["one array", "a map in each"])
def test_names_out_of_use_give_way(monkeypatch, flood):
    monkeypatch.setattr(room, "MAX_FIELDS", 20)
    records = [{"x": n, **({"new": 2.5} if n > 150 else {})} for n in range(300)]
    for n, record in enumerate(records[:1] if flood == "one array" else records):
        record["junk"] = [0] * 500 if flood == "one array" else {f"{n}-{key}": 1 for key in range(30)}
    rows = seen(records)
    assert [row["x"] for row in rows] == list(range(300))
    assert all("new" in row for row in rows[152:])
    assert len(Driver().feed(records).model.schema.fields) <= 22
    assert len({name for row in rows[1:] for name in row}) <= 22


def test_a_record_cannot_pass_for_a_derived_column():
    assert seen([{"x": 1, "\x1fx": 2}] * 20)[-1] == {"x": 1}


def test_avros_json_form_reads_as_the_flat_record():
    record = {"id": {"string": "a"}, "x": {"double": 1.5}, "label": {"int": 2}, "geo": {"long": 0.5}}
    run = Driver().feed([record] * 9)
    assert (run.predictions[0]["id"], run.model.learned[0][:2]) == ("a", ({"x": 1.5, "geo.long": 0.5}, 2))


def test_codec_that_cannot_decode_yet_leaves_the_shard_as_it_was():
    class Unready(Codec):
        def decode(self, value):
            if b"later" in value:
                raise TryAgainLater
            return super().decode(value)

    run = Driver(codec=Unready())
    before = storage.dumps(run.shard.state)
    with pytest.raises(TryAgainLater):
        run.process([{"x": 1, "label": 1}, {"later": 1}])
    assert storage.dumps(run.shard.state) == before
