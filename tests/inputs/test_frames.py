from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streambls import BLSRegressor
from streambls.inputs import dicts, pandas_blocks
from streambls.inputs.frames import only_row, reading, to_table
from streambls.inputs.rows import MAX_FEATURES, from_table
from streambls.inputs.schema import Schema

MONDAY_MORNING = datetime(2024, 1, 1, 6, 30)
ROWS = [
    {"n": 1, "x": 0.5, "flag": True, "city": "Oslo", "at": MONDAY_MORNING, "day": date(2024, 1, 2)},
    {"n": None, "x": None, "flag": None, "city": None, "at": None, "day": None},
    {"n": 3, "x": -2.0, "flag": False, "city": "", "at": datetime(2024, 1, 7, 23), "day": date(2024, 1, 3)},
]


def from_dict(x, schema=Schema()):  # noqa: B008
    return dicts.from_dict(x, schema)


def cells(rows, row=0):
    return {key: value for key, value in zip(rows.keys, rows.values[row], strict=True) if value == value}


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pd.DataFrame(rows, dtype=object),
        lambda rows: pd.DataFrame(rows).astype({"city": "category"}),
        lambda rows: pl.DataFrame(rows).cast({"city": pl.Categorical, "n": pl.Decimal(10, 2)}),
    ],
)
@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize("names", [list(ROWS[0]), ["n", "x"]])
def test_a_dataframe_reads_as_its_dicts_do(make, repeats, names):
    rows = from_table(to_table(make(ROWS * repeats)[names]))
    expected = [cells(from_dict({name: x[name] for name in names})) for x in ROWS]
    assert [cells(rows, row) for row in range(3)] == expected


def test_an_array_reads_as_dicts_keyed_by_position():
    assert cells(from_table(to_table(np.array([[1, 2]])))) == cells(from_dict({1: 2, 0: 1}))
    assert cells(from_table(to_table(np.array([[1, "a"]], object)))) == cells(from_dict({0: 1, 1: "a"}))


def test_a_time_becomes_its_own_clock_s_hour_and_weekday():
    expected = cells(from_dict({"at.hour": 6.5, "at.weekday": 0}))
    abroad = MONDAY_MORNING.replace(tzinfo=timezone(timedelta(hours=9)))
    for moment in (MONDAY_MORNING, abroad, np.datetime64(MONDAY_MORNING, "ns"), pd.Timestamp(abroad)):
        assert cells(from_dict({"at": moment})) == expected
    assert cells(from_table(to_table(pd.DataFrame({"at": [abroad]})))) == expected


def test_a_dict_that_is_changed_in_place_is_read_anew():
    x = {"a": 1.0}
    from_dict(x)
    x["a"] = 2.0
    assert list(cells(from_dict(x)).values()) == [2.0]


def test_a_dict_that_is_changed_in_place_may_gain_and_lose_pandas_s_na():
    x = {"a": 1.0}
    for value, expected in [(1.0, [1.0]), (pd.NA, []), (2.0, [2.0])]:
        x["a"] = value
        assert list(cells(from_dict(x)).values()) == expected


def test_a_time_with_nanoseconds_reads_the_same_in_any_batch():
    moment = pd.Timestamp("2024-03-31 01:30:00.123456789")
    few, many = (cells(from_table(to_table(pd.DataFrame({"at": [moment] * n})))) for n in (1, 200))
    assert few == many == cells(from_dict({"at": moment}))


def test_an_array_of_no_dimensions_is_its_value():
    x = {"a": np.where(True, 2.0, 0.0), "b": np.where(True, "yes", "no"), "c": np.array(np.nan)}
    assert cells(from_dict(x)) == cells(from_dict({"a": 2.0, "b": "yes"}))


def test_a_duration_is_its_seconds():
    for duration in (timedelta(minutes=1), np.timedelta64(60 * 10**9, "ns"), pd.Timedelta(minutes=1)):
        assert cells(from_dict({"wait": duration})) == cells(from_dict({"wait": 60}))


def test_a_name_may_change_its_kind_from_row_to_row():
    values = [2, "two", 2.0, None, Decimal(2), np.str_("two"), np.float32(2), float("nan")]
    number, text, nothing = (cells(from_dict({"a": value, "b": 1})) for value in (2, "two", None))
    assert number != text
    assert [cells(from_dict({"a": value, "b": 1})) for value in values] == [number, text, number, nothing] * 2


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({"a": {1, 2}}, "feature 'a' has a value of the unusable type set"),
        (None, "x must be a dict of features, not NoneType"),
        ({"a": 1j}, "feature 'a' has a value of the unusable type complex"),
        ({"a": float("nan"), "b": float("inf"), "c": "x"}, "feature 'b' is inf"),
        ({1: 1.0, "1": 2.0}, "feature '1' is given twice"),
        (dict.fromkeys(range(MAX_FEATURES + 1), 1.0), "the limit is 10,000"),
    ],
)
def test_an_unusable_row_is_refused_with_the_cause(x, message):
    with pytest.raises(ValueError, match=message):
        from_dict(x)


def test_a_refused_row_leaves_no_trace_in_the_one_before():
    x = {"a": 1.0, "b": 2.0}
    expected = cells(from_dict(x))
    with pytest.raises(ValueError, match="feature 'b' is inf"):
        from_dict({"a": 5.0, "b": float("inf")})
    assert cells(from_dict(x)) == expected


@pytest.mark.parametrize("repeats", [1, 200])
def test_free_text_is_kept_beside_its_code(repeats):
    rows = [{"note": "call me back", "city": "Oslo"}, {"note": "ok", "city": None}]
    assert [from_dict(x).texts for x in rows] == [{"note": ["call me back"]}, {}]
    assert from_table(to_table(pl.DataFrame(rows * repeats))).texts == {
        "note": ["call me back", None] * repeats
    }


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("names", [list(ROWS[0]), ["n", "x"], ["x", "card"], ["x", "flag"], ["at"]])
@pytest.mark.parametrize("size", [1, 2])
def test_short_frames_read_as_dicts_do_before_and_after_their_fields_settle(make, names, size):
    rows = [{name: {**x, "card": 2**60 + 1}[name] for name in names} for x in [ROWS[0], ROWS[2]] * 15]
    frame, schema = make(rows), Schema()
    for start in range(0, len(rows), size):
        expected, part = cells(from_dict(rows[start], schema)), frame[start : start + size]
        if size == 1 and (x := only_row(part, schema)):
            assert cells(from_dict(x, schema)) == expected
        with reading(part, schema) as table:
            assert cells(from_table(table)) == expected
    assert schema.steady.keys() >= set(names) - {"city"}


@pytest.mark.parametrize("are_known", [True, False])
def test_one_pandas_row_of_each_kind_of_column_gives_what_the_whole_frame_does(monkeypatch, are_known):
    monkeypatch.setattr(pandas_blocks, "are_known", lambda: are_known)
    rng, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=60, freq="7h")
    X = pd.DataFrame(rng.normal(size=(60, 3)), [f"r{i}" for i in range(60)], ["a", "b", "c"])
    X.insert(1, "count", pd.array([1, None, 3] * 20, "Int64"))
    X = X.assign(single=X.a.astype("f4"), flag=X.b > 0, card=2**60 + np.arange(60) % 2, city=["x", None] * 30)
    X = X.assign(at=times, local=times.tz_localize("Asia/Tokyo"), wait=times - times[0], kind=[7, 8] * 30)
    X, y = X.astype({"kind": "category"}), rng.normal(size=60)
    model = BLSRegressor(seed=1)
    singly = pd.concat([model.predict_then_learn_many(X[i : i + 1], y[i : i + 1]) for i in range(60)])
    pd.testing.assert_series_equal(singly, BLSRegressor(seed=1).predict_then_learn_many(X, y))


def test_a_name_that_refuses_to_be_compared_spoils_no_later_row():
    assert cells(from_dict({"a": 1.0, pd.NA: 2.0})) == cells(from_dict({"a": 1.0, "<NA>": 2.0}))
