import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streambls.readout.recursion import new_recursion, padded, posterior, predict, update
from streambls.readout.reshaping import least_useful, narrow, widen

seeded = settings(derandomize=True, deadline=None, max_examples=40)
seeds = st.integers(0, 2**32)


def learn(A, Y, weights, decay):
    recursion, predictions = new_recursion(A.shape[1], Y.shape[1], decay), np.zeros_like(Y)
    for a, y, weight, out in zip(A, Y, weights, predictions, strict=True):
        a = np.pad(a, (0, padded(len(a)) - len(a)))
        predict(recursion.weights, a, len(y), out)
        update(recursion, a, y - out, len(y), weight)
    return posterior(recursion, A.shape[1]), predictions


def ridge(A, Y):
    P = np.linalg.inv(A.T @ A + np.eye(A.shape[1]))
    return P, P @ A.T @ Y


def problem(seed, n_rows, width):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, width)), rng.normal(size=(n_rows, 2)), rng.uniform(0.1, 5, n_rows)


def assert_same(fit, expected):
    for actual, wanted in zip(fit, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-9)


@seeded
@given(seeds, st.integers(1, 60), st.integers(1, 45))
def test_without_forgetting_it_is_weighted_ridge(seed, n_rows, width):
    A, Y, weights = problem(seed, n_rows, width)
    roots = np.sqrt(weights)[:, None]
    assert_same(learn(A, Y, weights, 1.0)[0], ridge(A * roots, Y * roots))


@seeded
@given(seeds, st.integers(1, 30), st.floats(0.5, 0.9999))
def test_with_forgetting_it_is_a_gaussian_process(seed, width, decay):
    A, Y, weights = problem(seed, 40, width)
    times = np.arange(40)
    K = decay ** np.abs(times[:, None] - times) * (A @ A.T)
    expected = [K[t, :t] @ np.linalg.solve(K[:t, :t] + np.diag(1 / weights[:t]), Y[:t]) for t in times]
    np.testing.assert_allclose(learn(A, Y, weights, decay)[1], expected, atol=1e-9)


def test_a_stuck_input_cannot_blow_up_the_covariance():
    recursion, a = new_recursion(8, 1, 0.99), np.eye(8)[0]
    for _ in range(100_000):
        update(recursion, a, np.zeros(1), 1, 1.0)
    eigenvalues = np.linalg.eigvalsh(posterior(recursion, 8)[0])
    assert eigenvalues.min() > 0
    assert eigenvalues.max() == pytest.approx(1)


@seeded
@given(seeds, st.integers(1, 11))
def test_widening_and_narrowing_equal_a_refit(seed, split):
    both, Y, _ = problem(seed, 30, 12)
    A, F = both[:, :split], both[:, split:]
    assert_same(widen(*ridge(A, Y), A.T @ F, F.T @ F, F.T @ Y), ridge(both, Y))
    assert_same(narrow(*ridge(both, Y), np.arange(split, 12)), ridge(A, Y))


def test_the_least_useful_node_raises_the_objective_least():
    A, Y, _ = problem(0, 30, 8)

    def objective(A):
        W = ridge(A, Y)[1]
        return np.square(Y - A @ W).sum() + np.square(W).sum()

    rises = [objective(np.delete(A, j, axis=1)) - objective(A) for j in range(8)]
    P, W = ridge(A, Y)
    first, second = least_useful(P, W, 0, 2, 2)
    assert first == np.argmin(rises)
    cost = objective(np.delete(A, [first, second], axis=1)) - objective(np.delete(A, first, axis=1))
    assert [len(least_useful(P, W, 0, 1, 2, bar * cost)) for bar in (0.9999, 1.0001)] == [1, 2]
