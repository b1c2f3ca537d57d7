"""What the default model does by itself: grow, follow drift, and cope with late labels and wide inputs."""

import numpy as np
import pytest

from streambls import BLSClassifier, BLSRegressor
from streambls.adaptive.fit import read_fit
from streambls.adaptive.nodes import BUMP, HINGE, LINE, STEP, activate, evaluate, in_whole_vectors, new_nodes
from streambls.adaptive.sample import centred, take_sample
from streambls.adaptive.window import keep_searchable, measure_distances, new_search, new_window, recall
from streambls.inputs.frames import to_table


def uniform(n_rows, width=4):
    return np.random.default_rng(0).uniform(-1, 1, (n_rows, width))


def hits(X, y, seed=1):
    return BLSClassifier(seed=seed).predict_then_learn_many(X, y) == y


def test_nodes_are_the_products_of_their_factors():
    rng = np.random.default_rng(0)
    weights, shapes = rng.normal(0, 0.4, (5, 3, 40)), rng.integers(4, size=(3, 40))
    z = rng.normal(size=(20, 3))
    read = np.column_stack([np.ones(20), np.square(z).sum(axis=1), z])
    t = np.einsum("rj,jfn->rfn", read, weights)
    u = t.clip(-1, 1)
    shaped = {LINE: t, HINGE: np.maximum(t, 0), STEP: (2 + 3 * u - u**3) / 4, BUMP: (1 - u**2) ** 2}
    expected = sum(values * (shapes == shape) for shape, values in shaped.items()).prod(axis=1).clip(-8, 8)
    nodes, read = new_nodes(weights, shapes), read.astype(np.float32)
    np.testing.assert_allclose(evaluate(nodes, read), expected, atol=1e-4)
    padded = in_whole_vectors(nodes)
    for row, wanted in zip(read, expected, strict=True):
        activate(padded, row, np.empty_like(padded.shapes), out := np.empty_like(padded.gains))
        np.testing.assert_allclose(out[:40], wanted, atol=1e-4)


def test_neighbours_are_the_nearest_of_every_sixteenth_row():
    rng, window, search = np.random.default_rng(0), new_window(2), new_search(3)
    window = window._replace(searched=rng.normal(size=(3, 512)).astype("f4"), metric=rng.random(3, "f4"))
    window.targets[:], read, n_learned, delay = rng.normal(size=(1024, 2)), rng.random(5, "f4"), 1300, 20
    measure_distances(window, read, search)
    for row in range(0, 512, 7):
        keep_searchable(window, search, rng.normal(size=5).astype("f4"), row)
    rows, read[3] = np.arange(n_learned - 512, n_learned - delay), 0
    distances = window.metric @ np.square(window.searched[:, rows % 512] - read[2:, None])
    costs = (distances + 0.07) * (1 + 0.1 * (n_learned - 1 - rows))
    nearest = [np.where(rows % 16 == lane, costs, np.inf).argmin() for lane in range(16)]
    expected = np.average(window.targets[rows[nearest] % 1024], axis=0, weights=costs[nearest] ** -3)
    measure_distances(window, read, search)
    recall(window.targets, search, n_learned, delay, 0.1, 2, out := np.zeros(2))
    np.testing.assert_allclose(out, expected, rtol=1e-4)


def test_after_growing_and_pruning_the_slow_read_out_is_the_ridge_fit_of_its_rows():
    X, model = uniform(512), BLSRegressor(seed=1)
    model.learn_many(X, np.sin(4 * X[:, 0]) * X[:, 1] + 0.1 * np.random.default_rng(1).normal(size=512))
    model.add_enhancement_nodes(10)
    model.add_feature_nodes(3)
    model.prune_nodes(6)
    state = model._learner.state
    sample = centred(take_sample(state, 512), state.offset)
    expected = np.linalg.solve(sample.A.T @ sample.A + np.eye(model.n_nodes + 1), sample.A.T @ sample.Y)
    np.testing.assert_allclose(read_fit(state).W, expected, atol=1e-4)


def test_it_grows_the_nodes_of_each_new_concept_all_its_life():
    X, model = uniform(90_000, 8), BLSClassifier(seed=1)
    for concept in range(3):
        rows, added = X[concept * 30_000 :][:30_000], model.nodes_added
        y = (np.abs(rows[:, 2 * concept]) < 0.4) ^ (rows[:, 2 * concept + 1] > 0.3)
        assert (model.predict_then_learn_many(rows, y) == y)[4000:].mean() > 0.96
        assert model.nodes_added > added
    assert model.nodes_removed > 0
    assert len(model._learner.state.nodes.gains) <= 112


@pytest.mark.parametrize(("period", "least"), [(5000, 0.96), (500, 0.9)])
def test_it_follows_a_concept_that_flips_back_and_forth(period, least):
    X = uniform(20_000)
    y = (X[:, 0] > np.sin(3 * X[:, 1])) ^ (np.arange(20_000) // period % 2 == 1)
    # One seed's score varies by a point either way.
    assert np.mean([hits(X, y, seed) for seed in range(1, 11)]) > least


def test_it_follows_a_slowly_turning_boundary():
    X, angle = uniform(30_000), np.arange(30_000) / 3000
    assert hits(X, X[:, 0] * np.cos(angle) + X[:, 1] * np.sin(angle) > 0).mean() > 0.95


def test_it_finds_the_few_inputs_that_matter_among_hundreds():
    X = uniform(12_000, 400)
    assert hits(X, X[:, 17] + X[:, 230] + X[:, 399] > 0)[-3000:].mean() > 0.95


def test_it_learns_a_linear_target_from_more_inputs_than_it_links():
    X = uniform(20_000, 300)
    y = X @ np.random.default_rng(1).normal(size=300)
    assert np.abs(BLSRegressor(seed=1).predict_then_learn_many(X, y) - y)[-2000:].mean() < 0.15 * y.std()


def test_it_learns_from_sparse_dicts_of_ones():
    rng, model, right = np.random.default_rng(0), BLSClassifier(seed=1), []
    for _ in range(6000):
        words = rng.choice(300, 9, replace=False)
        x, y = dict.fromkeys(words.tolist(), 1), bool((words % 2).sum() > 4)
        right.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    assert np.mean(right[-1000:]) > 0.9


def test_probabilities_are_calibrated():
    X = uniform(30_000)
    y = np.random.default_rng(1).random(30_000) < 1 / (1 + np.exp(-4 * X[:, 0] * X[:, 1] - X[:, 2]))
    predictions = BLSClassifier(seed=1).step(to_table(X), y)
    chances = predictions.probabilities[:, predictions.classes.index(True)]
    for low in (0.0, 0.2, 0.4, 0.6, 0.8):
        rows = (low <= chances) & (chances < low + 0.2)
        assert y[rows].mean() == pytest.approx(chances[rows].mean(), abs=0.03)


def test_told_the_delay_it_stops_trusting_what_is_stale_by_then():
    X = uniform(8000)
    y = X[:, 0] + np.repeat(np.random.default_rng(1).normal(size=400), 20)

    def error(told):
        model, errors = BLSRegressor(seed=1), []
        for row, x in enumerate(X):
            errors.append(abs(model.predict_one(dict(enumerate(x))) - y[row]))
            if row >= 100:
                model.learn_one(dict(enumerate(X[row - 100])), y[row - 100], delay=told)
        return np.mean(errors[2000:])

    assert error(told=100) < 1.08 * np.abs(y - X[:, 0])[2000:].mean() < error(told=0)
