"""Accidents that a model which never forgets, or whose nodes are frozen, could keep for good."""

import numpy as np
import pytest

from streambls import BLSRegressor, OSELMRegressor, StackedBLSRegressor
from streambls.nodes import ELM, BroadNetwork
from streambls.storage import dumps

MODELS = {
    "oselm": OSELMRegressor(seed=1),
    "stacked": StackedBLSRegressor(seed=1),
    "broad": BLSRegressor(1, BroadNetwork()),
    "gram": BLSRegressor(1, ELM(64), solver="gram"),
}


def curve(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    return X, np.sin(X[:, 0]) + 0.5 * X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=n_rows)


def late_error(name, X, y):
    model = MODELS[name].clone()
    model.learn_many(X[:-500], y[:-500])
    return np.abs(model.predict_then_learn_many(X[-500:], y[-500:]) - y[-500:]).mean()


@pytest.mark.parametrize("row", [0, 3, 100, 1000])
@pytest.mark.parametrize("name", MODELS)
def test_one_outlier_leaves_no_lasting_harm(name, row):
    X, y = curve(row + 2500)
    wild_X, wild_y = X.copy(), y.copy()
    wild_X[row, 1], wild_y[row] = 1e12, 1e9
    assert max(late_error(name, wild_X, y), late_error(name, X, wild_y)) < 1.2 * late_error(name, X, y)


def test_wild_labels_are_left_out_alike_at_any_batch_size():
    X, y = curve(700)
    y[[2, 40, 600, 601, 602]] = 1e9, -1e9, 1e5, 1e5, 1e5
    whole, parts = MODELS["gram"].clone(), MODELS["gram"].clone()
    expected = whole.predict_then_learn_many(X, y)
    actual = [parts.predict_then_learn_many(X[i : i + 7], y[i : i + 7]) for i in range(0, 700, 7)]
    np.testing.assert_allclose(np.concatenate(actual), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("period", [1, 200])
def test_large_labels_that_keep_coming_are_believed(period):
    X, y = curve(9000)
    y[1000::period] += 1e6
    model = MODELS["gram"].clone()
    model.learn_many(X, y)
    assert model.predict_many(X).mean() == pytest.approx(y.mean(), rel=0.1)


def test_a_stuck_start_does_not_spoil_the_nodes():
    X, y = curve(5000)
    after_stuck = late_error("stacked", np.r_[np.zeros((1000, 4)), X], np.r_[np.zeros(1000), y])
    assert after_stuck < 1.3 * late_error("stacked", X, y)


def test_growth_that_huge_weights_defeat_is_refused_and_changes_nothing():
    model = MODELS["broad"].clone()
    model.learn_many(*curve(600), w=1e9)
    before = dumps(model)
    with pytest.raises(ValueError, match="sample weights"):
        model.add_feature_nodes(30)
    assert dumps(model) == before
