"""Models on given networks against batch ridge regression and Gaussian-process regression.

The networks read their inputs as pixels, whose scaling has no state, so that the oracle can compute the same
nodes.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import LinAlgWarning

from streambls import BLSClassifier, BLSRegressor
from streambls.inputs.frames import to_table
from streambls.nodes import ELM, BroadNetwork, Cascade
from streambls.readout.factor import GramMatrix
from streambls.storage import dumps, loads

OPTIONS = {"pixels": 6, "warm_up": 8}
NETWORKS = [ELM(12, **OPTIONS), BroadNetwork(2, 2, 9, n_tied=2, **OPTIONS), Cascade(3, 2, 1, 4, 2, **OPTIONS)]


def sample(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 6)), rng.uniform(10, 11, n_rows), rng.uniform(0.2, 3, n_rows)


def design(model, X):
    images = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    return np.c_[np.ones(len(X)), model._learner.fit.graph.activations(images)]


def ridge_fit(A, Y, w, ridge):
    """Least squares on rows stacked over √ridge·I, which never forms AᵀA."""
    stacked = np.vstack([A * np.sqrt(w)[:, None], np.sqrt(ridge) * np.eye(A.shape[1])])
    return np.linalg.lstsq(stacked, np.r_[(Y.T * np.sqrt(w)).T, np.zeros((A.shape[1], *Y.shape[1:]))])[0]


def centre(solver, y, w):
    return np.average(y, weights=w) if solver == "recursive" else y[:8].mean()


actions = st.tuples(
    st.sampled_from(
        [
            "learn_many",
            "learn_one",
            "predict_then_learn_many",
            "add_enhancement_nodes",
            "add_feature_nodes",
            "prune_nodes",
            "reload",
        ]
    ),
    st.integers(1, 9),
)


@pytest.mark.parametrize(
    ("solver", "ridge"), [("recursive", 1e-3), ("recursive", 5.0), ("gram", 1e-3), ("gram", 5.0)]
)
@given(network=st.sampled_from(NETWORKS), plan=st.lists(actions, max_size=10))
@settings(derandomize=True, deadline=None, max_examples=30)
def test_any_mix_of_rows_and_nodes_gives_batch_ridge(solver, ridge, network, plan):
    X, y, w = sample(120)
    model, n = BLSRegressor(1, network, ridge, solver=solver), 0
    for action, count in [*plan, ("learn_many", 8)]:
        if action == "reload":
            model = loads(dumps(model))
        elif action.endswith("nodes"):
            getattr(model, action)(min(count, model.n_nodes - 1))
        elif action == "learn_one":
            model.learn_one(dict(enumerate(X[n])), y[n], w[n])
            n += 1
        else:
            getattr(model, action)(X[n : n + count], y[n : n + count], w[n : n + count])
            n += count
    A, level = design(model, X), centre(solver, y[:n], w[:n])
    assert A.shape[1] == 1 + model.n_nodes
    np.testing.assert_allclose(
        model.predict_many(X), level + A @ ridge_fit(A[:n], y[:n] - level, w[:n], ridge), atol=1e-6
    )


@pytest.mark.parametrize("solver", ["recursive", "gram"])
def test_class_weights_equal_batch_ridge_with_a_late_class_and_late_nodes(solver):
    X, _, w = sample(300)
    labels = np.r_[np.arange(200) % 2, np.arange(100) % 5]
    model = BLSClassifier(1, NETWORKS[0], 0.1, solver=solver)
    model.learn_many(X[:150], labels[:150], w[:150])
    model.add_enhancement_nodes(3)
    model.predict_then_learn_many(X[150:], labels[150:], w[150:])
    model.add_enhancement_nodes(4)
    Y = np.eye(5)[labels]
    level = np.average(Y, axis=0, weights=w) if solver == "recursive" else 0
    expected = ridge_fit(design(model, X), Y - level, w, 0.1)
    expected[0] += level
    np.testing.assert_allclose(model._learner.fit.readout.coefficients(), expected, atol=1e-8)


@pytest.mark.parametrize("solver", ["recursive", "gram"])
def test_new_nodes_are_zero_before_the_window(solver):
    X, y, w = sample(200)
    model = BLSRegressor(1, NETWORKS[0], 0.1, solver=solver, window=40)
    model.learn_many(X[:110], y[:110], w[:110])
    model.add_enhancement_nodes(5)
    model.learn_many(X[110:], y[110:], w[110:])
    seen, level = design(model, X), centre(solver, y, w)
    seen[:70, -5:] = 0
    np.testing.assert_allclose(
        model.predict_many(X), level + design(model, X) @ ridge_fit(seen, y - level, w, 0.1), atol=1e-8
    )


@given(forgetting=st.floats(0.8, 0.9999), ridge=st.floats(0.01, 10), n_new=st.integers(0, 5))
@settings(derandomize=True, deadline=None, max_examples=25)
def test_forgetting_is_gaussian_process_regression(forgetting, ridge, n_new):
    X, y, w = sample(61)
    model = BLSRegressor(1, NETWORKS[0], ridge, forgetting)
    model.learn_many(X[:30], y[:30], w[:30])
    model.add_enhancement_nodes(n_new)
    model.learn_many(X[30:60], y[30:60], w[30:60])
    A, t = design(model, X), np.arange(61)
    A[:30, 13:] = 0
    K = forgetting ** abs(t[:, None] - t) * (A @ A.T) / ridge
    level = np.average(y[:60], weights=w[:60] * forgetting ** -t[:60])
    expected = level + K[60, :60] @ np.linalg.solve(K[:60, :60] + np.diag(1 / w[:60]), y[:60] - level)
    assert model.predict_many(X[60:])[0] == pytest.approx(expected, abs=1e-8)


def test_the_published_ridge_is_exact_by_rows_and_by_nodes():
    X, y, w = sample(400)
    model = BLSRegressor(1, ELM(20, **OPTIONS), 2**-30)
    model.predict_then_learn_many(X[:200], y[:200], w[:200])
    model.add_feature_nodes(8)  # more than there are inputs, so only the ridge keeps AᵀA invertible
    model.predict_then_learn_many(X[200:], y[200:], w[200:])
    A, level = design(model, X), y[:8].mean()
    np.testing.assert_allclose(
        model.predict_many(X), level + A @ ridge_fit(A, y - level, w, 2**-30), atol=1e-6
    )


def test_a_block_predicts_each_row_from_the_labels_before_it():
    X, y, w = sample(200)
    model = BLSRegressor(1, NETWORKS[0], 0.5, solver="gram")
    labels = np.where((np.arange(200) % 3 == 0) & (np.arange(200) > 8), np.nan, y)
    predictions = model.step(to_table(X), labels, w).mean
    A, level = design(model, X), y[:8].mean()
    for row in range(8, 200, 7):
        past = np.flatnonzero(~np.isnan(labels[:row]))
        assert predictions[row] == pytest.approx(
            level + A[row] @ ridge_fit(A[past], y[past] - level, w[past], 0.5)
        )


@pytest.mark.parametrize("solver", ["recursive", "gram"])
def test_pruning_takes_the_node_whose_loss_costs_least(solver):
    X, y, w = sample(100)
    model = BLSRegressor(1, NETWORKS[0], 0.1, solver=solver)
    model.learn_many(X, y, w)
    A, targets = design(model, X), y - centre(solver, y, w)

    def objective(columns):
        weights = ridge_fit(columns, targets, w, 0.1)
        return w @ (targets - columns @ weights) ** 2 + 0.1 * weights @ weights

    for _ in range(4):
        A = min((np.delete(A, node, axis=1) for node in range(1, A.shape[1])), key=objective)
    model.prune_nodes(4)
    np.testing.assert_allclose(design(model, X), A)


def test_forks_merge_exactly_whatever_order_they_met_the_classes_in():
    X, _, w = sample(300)
    labels = np.array(list("ab" * 50 + "dcba" * 25 + "ce" * 50))
    model = BLSClassifier(1, ELM(12), solver="gram")
    model.learn_many(X[:100], labels[:100], w[:100])
    forks = [loads(dumps(model.fork())) for _ in range(2)]
    whole = loads(dumps(model))
    whole.learn_many(X[100:], labels[100:], w[100:])
    for fork, part in zip(forks, [slice(100, 200), slice(200, 300)], strict=True):
        fork.learn_many(X[part], labels[part], w[part])
        model.merge(fork)
    assert (model.classes, model.n_learned) == (whole.classes, 300)
    np.testing.assert_allclose(model.predict_proba_many(X), whole.predict_proba_many(X), atol=1e-10)


def test_a_merged_regressor_has_the_same_intervals():
    X, y, _ = sample(300)
    model = BLSRegressor(1, ELM(12), solver="gram")
    model.learn_many(X[:100], y[:100])
    fork, whole = model.fork(), loads(dumps(model))
    fork.learn_many(X[100:], y[100:])
    whole.learn_many(X[100:], y[100:])
    model.merge(fork)
    merged, expected = (each.step(to_table(X), [None] * 300) for each in (model, whole))
    np.testing.assert_allclose([merged.mean, merged.sd], [expected.mean, expected.sd], atol=1e-10)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (BLSClassifier(2, ELM(12), solver="gram"), "different nodes"),
        (BLSClassifier(1, ELM(12), 2.0, solver="gram"), "ridge"),
        (BLSClassifier(1, ELM(12)), "gram"),
        (BLSRegressor(1, ELM(12), solver="gram"), "BLSRegressor"),
    ],
)
def test_a_refused_merge_changes_nothing(other, cause):
    X = sample(20)[0]
    model = BLSClassifier(1, ELM(12), solver="gram")
    model.learn_many(X, [0, 1] * 10)
    other.learn_many(X, [1, 0] * 10)
    before = dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.merge(other)
    assert dumps(model) == before


def test_a_ridge_lost_in_rounding_is_raised_with_a_warning():
    gram = GramMatrix(30, 1e-30)
    rows = np.random.default_rng(0).normal(size=(3, 30))
    gram.add_rows(rows)
    with pytest.warns(LinAlgWarning, match="lost in the rounding"):
        weights = gram.solve(rows.T @ np.ones((3, 1)))
    np.testing.assert_allclose(rows @ weights, 1)
