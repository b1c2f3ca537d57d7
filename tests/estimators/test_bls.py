"""The default model through river's interface."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import checks, compose, datasets, ensemble, evaluate, metrics, preprocessing

from streambls import BLSClassifier, BLSRegressor, load, save
from streambls.inputs.frames import to_table
from streambls.inputs.table import Table
from streambls.storage import dumps

both = pytest.mark.parametrize("kind", [BLSClassifier, BLSRegressor])


def stream(kind, n_rows=1500):
    """Numbers, a category, gaps, a late feature, a late class and a drift."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "late"])
    X["city"] = rng.choice(list("uvwxyz"), n_rows)
    y = (X.a * X.b + (X.city == "u")) * np.where(X.index < n_rows // 2, 1, -1)
    X.loc[: n_rows // 3, "late"] = X.loc[::7, "b"] = np.nan
    if kind is BLSClassifier:
        y = np.digitize(y, [0.0, 1.0]) + np.where(X.index > n_rows // 2, 7 * (X.index % 9 // 7), 0)
    return X, np.asarray(y)


def numbers(predictions):
    return predictions.probabilities if hasattr(predictions, "probabilities") else predictions.high


@both
def test_river_s_checks_pass_with_none_skipped(kind):
    assert not kind()._unit_test_skips()
    checks.check_estimator(kind(seed=1))


def test_it_works_in_pipelines_and_ensembles():
    bagged = ensemble.BaggingClassifier(BLSClassifier(seed=1), n_models=3, seed=1)
    pipeline = compose.Discard("https") | preprocessing.StandardScaler() | bagged
    assert evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.Accuracy()).get() > 0.87
    regression = compose.Discard("ordinal_date") | preprocessing.StandardScaler() | BLSRegressor(seed=1)
    assert evaluate.progressive_val_score(datasets.TrumpApproval(), regression, metrics.MAE()).get() < 0.5


@both
@settings(derandomize=True, deadline=None, max_examples=6)
@given(size=st.sampled_from([1, 7, 1000]), delay=st.sampled_from([0, 30]), order=st.permutations(range(4)))
def test_neither_batch_size_nor_column_order_changes_a_bit(kind, size, delay, order):
    X, y = stream(kind)
    labels = [None if row % 5 == 0 else label for row, label in enumerate(y.tolist())]
    whole = numbers(kind(seed=1).step(to_table(X), labels, delays=delay))
    model, table = kind(seed=1), to_table(X)
    columns, values = tuple(table.columns[i] for i in order), table.values[:, order]
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        part = numbers(model.step(Table(columns, values[rows]), labels[rows], delays=delay))
        np.testing.assert_array_equal(part, whole[rows, : part.shape[1]] if part.ndim == 2 else whole[rows])


@both
@pytest.mark.parametrize("frame", [pd.DataFrame, lambda X: pl.DataFrame(X.to_dict("list"))])
def test_many_rows_give_what_one_at_a_time_gives(kind, frame):
    X, y = stream(kind)
    single, batched, expected = kind(seed=1), kind(seed=1), []
    for x, label in zip(X.to_dict("records"), y.tolist(), strict=True):
        expected.append(single.predict_one(x))
        single.learn_one(x, label)
    assert list(batched.predict_then_learn_many(frame(X), y)) == expected
    assert list(batched.predict_many(frame(X[:20]))) == list(
        map(single.predict_one, X[:20].to_dict("records"))
    )


def test_many_probabilities_are_those_of_each_row():
    (X, y), model = stream(BLSClassifier), BLSClassifier(seed=1)
    model.learn_many(X, y)
    many = model.predict_proba_many(X[100:110])
    assert list(many.index) == list(range(100, 110))
    assert many.to_dict("records") == list(map(model.predict_proba_one, X[100:110].to_dict("records")))


@both
@pytest.mark.parametrize("row", [15, 63, 700])
def test_no_prediction_depends_on_its_own_or_a_later_label(kind, row):
    X, y = stream(kind)
    altered = np.concatenate([y[:row], y[row:][::-1] + 1])
    first, second = (kind(seed=1).step(to_table(X), labels) for labels in (y, altered))
    width = first.known[row] if kind is BLSClassifier else None
    first, second = (numbers(p).reshape(len(y), -1)[:, :width] for p in (first, second))
    np.testing.assert_array_equal(first[: row + 1], second[: row + 1])
    assert not np.array_equal(first[row + 1], second[row + 1])


@both
def test_predicting_changes_nothing(kind):
    (X, y), model = stream(kind), kind(seed=1)
    model.learn_many(X, y)
    before = dumps(model)
    model.predict_one({"a": 1e9, "unheard of": "x"})
    model.predict_many(X)
    assert dumps(model) == before


def test_heavier_rows_count_for_more_and_weightless_ones_for_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 1)), rng.random(4000) < 0.5
    weighted = BLSClassifier(seed=1)
    weighted.learn_many(X, y, w=np.where(y, 400.0, 100.0))
    assert weighted.predict_proba_many(X)[:, weighted.classes.index(True)].mean() == pytest.approx(
        0.8, abs=0.06
    )
    before = dumps(weighted)
    weighted.learn_many(X[:2], ["new", "classes"], w=0)
    weighted.learn_one({0: 1.0}, "another", w=0)
    assert dumps(weighted) == before


@both
@pytest.mark.parametrize("n_before", [0, 3, 700])
def test_a_running_model_can_be_widened_and_pruned(kind, n_before):
    (X, y), model = stream(kind), kind(seed=1)
    model.learn_many(X[:n_before], y[:n_before])
    n_nodes = model.n_nodes
    model.add_enhancement_nodes(20)
    model.add_feature_nodes(5)
    model.prune_nodes(7)
    assert model.n_nodes == n_nodes + 18
    with pytest.raises(ValueError, match="cannot prune"):
        model.prune_nodes(1000)
    predictions = np.array(model.predict_then_learn_many(X[n_before:], y[n_before:])[-300:], float)
    errors, naive_errors = np.abs(predictions - y[-300:]), np.abs(np.median(y) - y[-300:])
    assert np.median(errors) < 0.5 * np.median(naive_errors)


@both
def test_a_saved_model_goes_on_in_a_new_process_as_if_never_saved(kind, tmp_path):
    (X, y), model = stream(kind, 3000), kind(seed=1)
    model.learn_many(X[:1600], y[:1600])
    model.add_enhancement_nodes(5)
    save(model, tmp_path / "model")
    (tmp_path / "rows").write_bytes(pickle.dumps((X[1600:], y[1600:])))
    script = (
        "import pickle, streambls; model = streambls.load('model');"
        "model.learn_many(*pickle.load(open('rows', 'rb'))); streambls.save(model, 'model')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    model.learn_many(X[1600:], y[1600:])
    resumed = load(tmp_path / "model")
    assert dumps(resumed.step(to_table(X), y)) == dumps(model.step(to_table(X), y))


@pytest.mark.parametrize("labels", [[1, "a"], [1, 2.5]])
def test_classes_of_mixed_types_come_back_in_a_polars_series(labels):
    X = pl.DataFrame({"x": [-1.0, 1.0] * 50})
    assert BLSClassifier(seed=1).predict_then_learn_many(X, labels * 50).to_list()[-2:] == labels
