"""Bad and awkward input, under default settings."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streambls import BLSClassifier, BLSRegressor
from streambls.estimators.labels import MAX_CLASSES
from streambls.inputs.frames import to_table
from streambls.inputs.table import Column, Table
from streambls.storage import dumps

both = pytest.mark.parametrize("kind", [BLSClassifier, BLSRegressor])


def curve(n_rows, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + noise * rng.normal(size=n_rows)


def late_error(X, y, n_last=1000):
    return np.abs(BLSRegressor(seed=1).predict_then_learn_many(X, y) - y)[-n_last:].mean()


def trained(kind):
    (X, y), model = curve(300), kind(seed=1)
    model.learn_many(X, y > 0 if kind is BLSClassifier else y)
    return model


@pytest.mark.parametrize("n_other_features", [3, 100])
def test_a_new_feature_is_used_from_then_on(n_other_features):
    rng, model = np.random.default_rng(0), BLSRegressor(seed=1)
    X = rng.normal(size=(6000, n_other_features + 1))
    y = X[:, 0] + 2 * X[:, -1] * (np.arange(6000) >= 3000)
    model.learn_many(X[:3000, :-1], y[:3000])
    assert model.predict_many(X[:5]).tolist() == model.predict_many(X[:5, :-1]).tolist()
    assert np.abs(model.predict_then_learn_many(X[3000:], y[3000:]) - y[3000:])[-500:].mean() < 0.15


@both
def test_none_nan_and_an_absent_key_are_the_same(kind):
    models = [trained(kind) for _ in range(3)]
    for model, x in zip(models, [{0: 1.0, 1: None}, {0: 1.0, 1: np.nan}, {0: 1.0}], strict=True):
        model.learn_one(x, True)
    assert dumps(models[0]) == dumps(models[1]) == dumps(models[2])


@both
@pytest.mark.parametrize("value", [np.inf, -1e200, 10**400])
def test_an_absurd_value_is_refused_and_changes_nothing(kind, value):
    model = trained(kind)
    before = dumps(model)
    with pytest.raises(ValueError, match="feature 'b'"):
        model.learn_one({"a": 1.0, "b": value}, 7)
    with pytest.raises(ValueError, match="feature 'b'"):
        model.predict_one({"a": "text", "b": value})
    with pytest.raises(ValueError, match="feature '1'"):
        model.learn_many(np.array([[1, 1], [1, value], [1, 1]]), [7, 8, 9])
    assert dumps(model) == before


@both
@pytest.mark.parametrize(
    ("label", "weight", "message"),
    [
        (np.nan, 1, "label"),
        (None, 1, "label"),
        (np.inf, 1, "label"),
        (7, -1, "weight"),
        (7, np.nan, "weight"),
    ],
)
def test_a_bad_label_or_weight_is_refused_and_changes_nothing(kind, label, weight, message):
    model = trained(kind)
    before = dumps(model)
    with pytest.raises(ValueError, match=message):
        model.learn_one({"new": 1.0}, label, w=weight)
    with pytest.raises(ValueError, match=message):
        model.learn_many(np.ones((3, 9)), [5, label, 6], w=[1, weight, 1])
    assert dumps(model) == before


@pytest.mark.parametrize("noise", [0.1, 0.5])
@pytest.mark.parametrize("row", [0, 2, 7, 20, 500, 3000])
@pytest.mark.parametrize("spoiled", ["feature", "label"])
def test_one_outlier_is_soon_forgotten(spoiled, row, noise):
    ratios = []
    for seed in range(3):
        X, y = curve(row + 2500, noise, seed)
        clean = late_error(X, y, 500)
        if spoiled == "feature":
            X[row, 0] = 1e12
        else:
            y[row] = 1e9
        ratios.append(late_error(X, y, 500) / clean)
    assert max(ratios) < 1.2


@pytest.mark.parametrize("shift", [20, 1e3, 1e9])
@pytest.mark.parametrize("moved", ["feature", "label"])
def test_a_new_level_is_followed(moved, shift):
    X, y = curve(9000)
    clean = late_error(X, y)
    (X[:, 0] if moved == "feature" else y)[5000:] += shift
    assert late_error(X, y) < 1.3 * clean


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e9, 0), (1e90, 0), (3600, 1.7e9)])
def test_units_do_not_matter(factor, offset):
    X, y = curve(3000)
    clean = late_error(X, y)
    assert late_error(X * factor + offset, y) == pytest.approx(clean, rel=0.1)
    assert late_error(X, y * factor + offset) / factor == pytest.approx(clean, rel=0.1)


def test_a_new_id_on_each_row_costs_bounded_memory_and_little_accuracy():
    X, y = curve(200_000)
    columns = (*to_table(X).columns, Column("merchant", is_text=True))
    values, model = np.column_stack([X, np.arange(len(y))]), BLSRegressor(seed=1)
    sizes, errors = [], []
    for part in np.split(np.arange(len(y)), 40):
        errors.append(np.abs(model.step(Table(columns, values[part]), y[part]).mean - y[part]).mean())
        sizes.append(len(dumps(model)))
    assert max(sizes[20:]) < 1.05 * max(sizes[:20])
    assert np.mean(errors[20:]) < 1.2 * late_error(X, y)


def test_a_new_name_on_each_row_leaves_the_other_features_working():
    (X, y), model, errors = curve(20_000), BLSRegressor(seed=1), []
    for row, label in enumerate(y):
        x = {"a": X[row, 0], "b": X[row, 1], f"name {row}": 1.0}
        errors.append(abs(model.predict_one(x) - label))
        model.learn_one(x, label)
    assert np.mean(errors[-1000:]) < 0.12
    assert model.n_nodes <= 64 + 112


@pytest.mark.parametrize("labels", [(5, 6, 8), ("a", "b", "c"), (True, "x", 2.5)])
def test_classes_are_learned_as_they_come_and_keep_their_types(labels):
    model = BLSClassifier(seed=1)
    assert model.predict_one({"x": 0.0}) is None
    assert model.predict_proba_one({"x": 0.0}) == {}
    for n_classes in (1, 2, 3):
        for row in range(300):
            model.learn_one({"x": row % n_classes}, labels[row % n_classes])
            assert row < n_classes or labels[n_classes - 1] in model.predict_proba_one({})
            if row == 30:
                predicted = [model.predict_one({"x": x}) for x in range(n_classes)]
                assert [(type(p), p) for p in predicted] == [(type(y), y) for y in labels[:n_classes]]


def test_too_many_classes_are_refused_with_a_suggestion():
    model = trained(BLSClassifier)
    before = dumps(model)
    with pytest.raises(ValueError, match="use regression"):
        model.learn_many(*curve(MAX_CLASSES + 1))
    assert dumps(model) == before


@both
@pytest.mark.parametrize("stuck_at", [0.0, 3.0])
def test_it_learns_again_after_a_million_identical_rows(kind, stuck_at):
    model, (X, y) = kind(seed=1), curve(3000)
    stuck = model.predict_then_learn_many(np.full((1_000_000, 4), stuck_at), np.full(1_000_000, stuck_at))
    np.testing.assert_allclose(stuck[1:].astype(float), stuck_at, atol=1e-6)
    y = 1.0 * (y > 0) if kind is BLSClassifier else y
    assert np.abs(model.predict_then_learn_many(X, y) - y)[-1000:].mean() < 0.12


def test_duplicate_and_constant_columns_work_from_the_first_rows():
    x = np.random.default_rng(0).normal(size=30)
    X = np.column_stack([x, x, np.ones(30), np.zeros(30)])
    assert late_error(X, 3 * x, 10) < 0.3


def test_the_probability_of_a_rare_class_is_near_its_rate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 4))
    y = rng.random(200_000) < 0.001 * np.exp(X[:, 0] - 0.5)
    predictions = BLSClassifier(seed=1).step(to_table(X), y)
    assert predictions.probabilities[:, predictions.classes.index(True)].mean() == pytest.approx(
        y.mean(), rel=0.2
    )


@pytest.mark.parametrize("noise", [0.01, 100])
def test_intervals_cover_nine_labels_in_ten(noise):
    (X, y), model = curve(4000, noise), BLSRegressor(seed=1)
    predictions = model.step(to_table(X), y)
    assert 0.88 < np.mean((predictions.low <= y) & (y <= predictions.high)) < 0.92
    gaussian, last = model.predict_dist_one(dict(enumerate(X[0]))), model.step(to_table(X[:1]), [None])
    half = (last.high[0] - last.low[0]) / 2
    assert gaussian.cdf(last.mean[0] + half) - gaussian.cdf(last.mean[0] - half) == pytest.approx(0.9)


@both
@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 2**32), width=st.sampled_from([0, 1, 3, 70]), delay=st.sampled_from([0, 1, 50, 10**6])
)
def test_no_valid_stream_raises_or_gives_a_prediction_that_is_not_finite(kind, seed, width, delay):
    rng, model = np.random.default_rng(seed), kind(seed=1)
    model.learn_one({}, 0)
    for _ in range(6):
        n_rows = rng.choice([1, 5, 60, 700])
        X = rng.normal(size=(n_rows, width)) * 10.0 ** rng.choice([-300, -9, 0, 0, 9, 99], width)
        X[rng.random(X.shape) < rng.choice([0, 0.5, 1])] = rng.choice([0, np.nan])
        y = rng.integers(rng.choice([1, 2, 30]), size=n_rows) * (
            1 if kind is BLSClassifier else 10.0 ** rng.choice([-300, 0, 98])
        )
        if width and rng.random() < 0.5:
            X[:, 0] = y
        weights = 10.0 ** rng.integers(-9, 9, n_rows) if rng.random() < 0.3 else 1.0
        predictions = model.step(to_table(X), y, weights, delay)
        assert np.isfinite(predictions.probabilities if kind is BLSClassifier else predictions.high).all()


@pytest.mark.parametrize("wild_rows", [(0,), (0, 300), (5, 900), (64, 900), (66, 300)])
@pytest.mark.parametrize("has_ids", [False, True])
def test_a_wild_label_among_the_first_spoils_nothing_and_vouches_for_no_other(wild_rows, has_ids):
    """The histories' first labels come after the 64 events that choose their fields."""
    rng, model, errors = np.random.default_rng(0), BLSRegressor(seed=1), []
    for row in range(1500):
        x = {"a": row % 7, "b": row % 3} | ({"card": f"c{rng.integers(100)}"} if has_ids else {})
        errors.append(abs(model.predict_one(x) - row % 7))
        model.learn_one(x, 1e9 if row in wild_rows else row % 7 + 0.1 * rng.normal())
    assert np.mean(errors[-300:]) < 0.05


def test_a_dict_that_is_refilled_with_other_names_is_no_repeat():
    model, x, labels = BLSRegressor(seed=1), {}, [0, 0, 5, 5, 9, 9]
    for turn in range(600):
        x.clear()
        x[f"word {turn % 6}"] = 1
        model.learn_one(x, labels[turn % 6])
    assert [model.predict_one({f"word {n}": 1}) for n in range(6)] == pytest.approx(labels, abs=0.1)


@pytest.mark.parametrize("has_ids", [False, True])
def test_a_repeat_is_learned_as_it_was_whatever_is_read_in_between(has_ids):
    def predictions(between):
        model, (X, y) = BLSRegressor(seed=1), curve(400)
        rows = [{"a": a, "b": f"id {n % 40}" if has_ids else b} for n, (a, b, *_) in enumerate(X.tolist())]
        with ThreadPoolExecutor(1) as another_thread:
            for x, label in zip(rows, y, strict=True):
                model.learn_one(x, label)
                between(model, x | {"a": 1000.0})
                another_thread.submit(model.learn_one, x, label).result()
        return [*map(model.predict_one, rows[:20])]

    assert predictions(BLSRegressor.predict_one) == predictions(lambda *_: None)
