"""Every model on a given network, as a user meets it."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from river import base, checks, datasets, ensemble, evaluate, metrics, preprocessing

import streambls
from streambls import (
    BLSClassifier,
    BLSRegressor,
    OSELMClassifier,
    OSELMRegressor,
    StackedBLSClassifier,
    StackedBLSRegressor,
)
from streambls.inputs.frames import to_table
from streambls.inputs.matrix import MAX_COLUMNS
from streambls.nodes import ELM, AutoEncoderELM, BroadNetwork, Cascade, ConvolutionalNetwork
from streambls.storage import dumps

RECURSIVE = {
    "oselm": OSELMClassifier(24, seed=1),
    "oselm-forgetting": OSELMRegressor(24, forgetting=0.99, seed=1),
    "broad": BLSRegressor(1, BroadNetwork(2, 3, 16)),
    "autoencoder": BLSClassifier(1, AutoEncoderELM(6, 2, 16)),
    "cascade": BLSClassifier(1, Cascade(6, 2, 1, 8, 2, 2, dense=True)),
    "stacked-classifier": StackedBLSClassifier(ELM(16), seed=1),
    "stacked-regressor": StackedBLSRegressor(ELM(16), seed=1),
}
GRAM = {
    "gram-classifier": BLSClassifier(1, ELM(24, layer_norm=True), solver="gram"),
    "gram-regressor": BLSRegressor(1, ELM(24), solver="gram"),
}
MODELS = RECURSIVE | GRAM


def stream(model, n_rows):
    """Rows with a string, gaps, a feature that starts late, a class that starts late, and missing labels."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "late"])
    X["city"] = rng.choice(["Oslo", "Lima", "Pune"], n_rows)
    y = X.a * X.b + (X.city == "Oslo")
    X.loc[: n_rows * 5 // 6, "late"] = np.nan
    X.loc[::11, "a"] = np.nan
    if isinstance(model, base.Classifier):
        y = (y > 0).astype(int) + 2 * (X.late > 0)
    return X, [None if row % 7 == 3 else label for row, label in enumerate(y.tolist())]


def outputs(model, X, labels, size):
    rows = []
    for start in range(0, len(X), size):
        predictions = model.step(to_table(X[start : start + size]), labels[start : start + size])
        if isinstance(model, base.Classifier):
            rows += list(np.pad(predictions.probabilities, ((0, 0), (0, 4 - len(predictions.classes)))))
        else:
            rows += list(np.c_[predictions.mean, predictions.sd])
    return np.array(rows)


def assert_same(name, actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8 if name in GRAM else 0)


@pytest.mark.parametrize(
    "name", ["oselm", "oselm-forgetting", "stacked-classifier", "stacked-regressor", *GRAM]
)
def test_rivers_checks_pass(name):
    assert not MODELS[name]._unit_test_skips()
    checks.check_estimator(MODELS[name].clone())


@pytest.mark.parametrize("name", MODELS)
class TestEveryModel:
    def test_batch_size_changes_nothing(self, name):
        X, labels = stream(MODELS[name], 800)
        expected = outputs(MODELS[name].clone(), X, labels, 800)
        assert_same(name, outputs(MODELS[name].clone(), X[X.columns[::-1]], labels, 7), expected)

    def test_dicts_and_learn_many_leave_the_same_model(self, name):
        X, labels = stream(MODELS[name], 800)
        known, y = (
            X[[label is not None for label in labels]],
            [label for label in labels if label is not None],
        )
        by_row, by_batch = MODELS[name].clone(), MODELS[name].clone()
        for x, label in zip(known.to_dict("records"), y, strict=True):
            by_row.learn_one(x, label)
        by_batch.learn_many(known, y)
        assert_same(name, outputs(by_row, X, [None] * 800, 800), outputs(by_batch, X, [None] * 800, 800))

    def test_a_label_changes_no_prediction_up_to_its_own(self, name):
        X, labels = stream(MODELS[name], 100)
        for row in (0, 1, 15, 70):
            changed = [*labels[:row], 1 - labels[row], *labels[row + 1 :]]
            before, after = (outputs(MODELS[name].clone(), X, each, 100) for each in (labels, changed))
            assert_same(name, before[: row + 1], after[: row + 1])

    @pytest.mark.parametrize("split", [100, 650])
    def test_a_saved_or_pickled_model_goes_on_the_same(self, name, split, tmp_path):
        X, labels = stream(MODELS[name], 800)
        model = MODELS[name].clone()
        outputs(model, X[:split], labels[:split], split)
        model.add_enhancement_nodes(3)
        model.add_feature_nodes(2)
        model.prune_nodes(2)
        streambls.save(model, tmp_path / "model")
        copies = [streambls.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
        expected = outputs(model, X[split:], labels[split:], 800)
        for copy in copies:
            np.testing.assert_array_equal(outputs(copy, X[split:], labels[split:], 800), expected)

    def test_an_empty_batch_is_fine(self, name):
        model = MODELS[name].clone()
        model.learn_many(np.zeros((0, 2)), [])
        assert len(model.predict_many(np.zeros((0, 2)))) == 0


def test_a_fresh_process_loads_a_model_with_one_import(tmp_path):
    model = MODELS["cascade"].clone()
    X, labels = stream(model, 50)
    outputs(model, X, labels, 50)
    streambls.save(model, tmp_path / "model")
    row = {"a": 1, "city": "Oslo"}
    script = f"import streambls, sys; print(streambls.load(sys.argv[1]).predict_proba_one({row}))"
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"], text=True)
    assert printed.strip() == str(model.predict_proba_one(row))


def test_oselm_works_in_rivers_pipelines_and_ensembles():
    model = preprocessing.StandardScaler() | ensemble.BaggingClassifier(
        OSELMClassifier(32, seed=1), 3, seed=1
    )
    assert evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.85


@pytest.mark.parametrize("noise", [0.01, 100])
@pytest.mark.parametrize("solver", ["recursive", "gram"])
def test_intervals_cover_nine_in_ten(solver, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    y = 1e6 + noise * (X[:, 0] + rng.normal(size=6000))
    predictions = BLSRegressor(1, ELM(32), solver=solver).step(to_table(X), y)
    assert 0.88 < np.mean(((predictions.low < y) & (y < predictions.high))[1000:]) < 0.92


@pytest.mark.parametrize("solver", ["recursive", "gram"])
def test_a_rare_class_gets_about_its_rate(solver):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40_000, 2)), rng.random(40_000) < 0.001
    model = BLSClassifier(1, ELM(16), solver=solver)
    served = model.step(to_table(X), y).probabilities
    assert 0.0005 < served[:, model.classes.index(True)].mean() < 0.002


def test_forgetting_survives_a_stuck_input_and_follows_a_new_level():
    model = OSELMRegressor(16, forgetting=0.99, seed=1)
    model.learn_many(np.zeros((200_000, 2)), np.zeros(200_000))
    X = np.random.default_rng(0).normal(size=(3000, 2))
    y = 1000 + X[:, 0]
    assert np.abs(model.predict_then_learn_many(X, y) - y)[2500:].mean() < 0.3


@pytest.mark.parametrize("name", ["oselm-forgetting", "broad", "stacked-regressor"])
def test_units_and_lone_outliers_do_little_harm(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    y = X[:, 0] - np.tanh(X[:, 1]) + 0.3 * rng.normal(size=4000)

    def error(rows, labels, unit=1.0):
        return np.abs(MODELS[name].clone().predict_then_learn_many(rows, labels * unit) / unit - y)[
            3000:
        ].mean()

    wild_X, wild_y = X.copy(), y.copy()
    wild_X[100, 0], wild_y[[200, 1000]] = 1e12, 1e9
    errors = [error(wild_X, y), error(X, wild_y), error(X * 1e-9, y, 1e9), error(X * 1e3 + 1.7e9, y, 1e-9)]
    assert max(errors) < 1.2 * error(X, y)


def test_a_long_fit_shows_progress_in_a_terminal_only(monkeypatch, capsys):
    monkeypatch.setattr("streambls.networks.progress._QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in (0, 1):
        monkeypatch.setenv("TTY_COMPATIBLE", str(is_terminal))
        MODELS["gram-regressor"].clone().learn_many(np.ones((3000, 1)), np.ones(3000))
        assert ("Learning" in capsys.readouterr().err) == is_terminal


def test_an_id_on_each_row_costs_bounded_memory_and_spares_the_other_features():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=9000), "merchant": [f"m{row}" for row in range(9000)]})
    model = OSELMClassifier(32, seed=1)
    assert np.mean((model.predict_then_learn_many(X, X.a > 0) == (X.a > 0))[5000:]) > 0.95
    assert model._learner.inputs.width == MAX_COLUMNS


def test_images_may_come_as_arrays_or_under_their_own_names():
    images = np.random.default_rng(0).integers(0, 256, (60, 36)).astype(np.uint8)
    names, y = [f"pixel{n}" for n in range(1, 37)], np.arange(60) % 3
    by_position = BLSClassifier(1, ConvolutionalNetwork((6, 6), 4, 3, 2, 8))
    by_name = BLSClassifier(1, ConvolutionalNetwork((6, 6), 4, 3, 2, 8, pixels=names))
    frame = pd.DataFrame(images, columns=names).assign(camera="north")
    by_position.learn_many(images, y)
    by_name.learn_many(frame, y)
    np.testing.assert_array_equal(by_position.predict_proba_many(images), by_name.predict_proba_many(frame))


@pytest.mark.parametrize("shape", [(2, 25), (2, 37)])
def test_images_of_the_wrong_size_are_refused_with_nothing_changed(shape):
    model = BLSClassifier(1, ConvolutionalNetwork((6, 6), 4, 3, 2, 8))
    before = dumps(model)
    with pytest.raises(ValueError, match="36 pixels"):
        model.learn_many(np.ones(shape), ["a", "b"])
    assert dumps(model) == before


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: BLSClassifier(ridge=0.1), "need nodes"),
        (lambda: BLSClassifier(nodes=100), "must be a network"),
        (lambda: BLSClassifier(nodes=ELM(), solver="svd"), "solver"),
        (lambda: BLSClassifier(nodes=ELM(), solver="gram", forgetting=0.9), "cannot forget"),
        (lambda: OSELMClassifier(ridge=0), "ridge"),
        (lambda: OSELMClassifier(ridge=2**-30, forgetting=0.9), "gram solver"),
        (lambda: OSELMClassifier(forgetting=0), "forgetting"),
        (lambda: OSELMClassifier(8).prune_nodes(8), "must keep one"),
        (lambda: StackedBLSClassifier().add_block(), "learn some rows first"),
    ],
)
def test_a_bad_setting_is_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
