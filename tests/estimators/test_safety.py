"""Threads, and arrays of every kind. CI also runs these with numba's bounds checks on."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import streambls
from streambls import BLSClassifier, BLSRegressor, KeyedRegressor, OSELMRegressor, StackedBLSRegressor
from streambls.inputs.table import Column, Table
from streambls.nodes import ELM

REGRESSORS = [BLSRegressor, OSELMRegressor, StackedBLSRegressor]
X = np.random.default_rng(0).integers(-9, 9, (2400, 4)).astype(np.float64)
Y = X[:, 0] - X[:, 1]


@pytest.fixture
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("kind", [*REGRESSORS, KeyedRegressor])
def test_threads_share_a_model(kind, frequent_switches, tmp_path):
    model, rows = kind(seed=1), [dict(enumerate(row)) for row in X.tolist()]

    def work(first):
        for row in range(first, 1200, 4):
            model.predict_one(rows[row])
            model.learn_one(rows[row], Y[row])
            if row % 100 == 0:
                streambls.save(model, tmp_path / "model")
                streambls.load(tmp_path / "model").predict_one(rows[row])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert model.n_learned == 1200
    assert np.abs([model.predict_one(x) for x in rows[-100:]] - Y[-100:]).mean() < 1


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_does_not_wait_for_the_original(copied):
    model = BLSClassifier()
    twin = copied(model)
    with ThreadPoolExecutor(1) as pool, model._lock:
        assert pool.submit(twin.predict_one, {"x": 1}).result(timeout=300) is None


def read_only(array):
    return np.frombuffer(array.tobytes()).reshape(array.shape)


FORMS = {
    "singles": lambda array: array.astype(np.float32),
    "bytes": lambda array: array.astype(np.int8),
    "swapped": lambda array: array.astype(">f8"),
    "by columns": np.asfortranarray,
    "backwards": lambda array: array[::-1].copy()[::-1],
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "read-only": read_only,
    "masked": np.ma.masked_array,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("kind", [*REGRESSORS, KeyedRegressor])
def test_the_form_of_an_array_changes_nothing(kind, form):
    def means(form):
        rows, amounts = form(X[:40]), [form(each) for each in (Y[:40], np.ones(40), np.zeros(40))]
        if kind is KeyedRegressor:
            return kind(seed=1).step(np.arange(40) % 3, rows, *amounts, form(np.arange(40.0))).mean
        return kind(seed=1).step(Table(tuple(map(Column, "abcd")), rows), *amounts).mean

    np.testing.assert_array_equal(means(form), means(np.array))


@pytest.mark.parametrize("values", [X[:5, :3], X[:5, 0], X[:5, :, None]], ids=["narrow", "flat", "deep"])
def test_a_table_whose_values_do_not_fit_its_columns_is_refused(values):
    with pytest.raises(ValueError, match="shape"):
        BLSRegressor().step(Table(tuple(map(Column, "abcd")), values), Y[:5])


@dataclass
class OwnLayer:
    width: int
    given: object

    def __call__(self, rows):
        return self.given(np.tanh(rows.sum(axis=1, keepdims=True) * np.arange(1, 9) / 8))


def own_network(given, width=8):
    class Own(ELM):
        def build(self, rows, rng):
            graph = super().build(rows, rng)
            graph.groups.clear()
            graph.add(OwnLayer(width, given), (-1,))
            return graph

    return BLSRegressor(nodes=Own(8), seed=1)


def test_an_own_layer_may_give_any_array_of_its_width():
    plain = own_network(np.array).predict_then_learn_many(X[:50], Y[:50])
    odd = own_network(lambda nodes: np.asfortranarray(nodes, np.float32))
    assert odd.predict_then_learn_many(X[:50], Y[:50]) == pytest.approx(plain, abs=0.01)
    with pytest.raises(ValueError, match="activations have the shape"):
        own_network(np.array, width=2).predict_many(X[:50])


def test_a_label_is_learned_however_late():
    model = BLSRegressor()
    model.learn_one({"x": 1}, 2.0, delay=10**19)
    model.learn_many(X[:2], Y[:2], delay=[2e9, 1e30])
    assert model.n_learned == 3


def test_an_error_inside_a_lazy_import_is_raised(monkeypatch):
    monkeypatch.setattr(streambls, "import_module", lambda name: np.gone)
    with pytest.raises(ImportError, match="gone"):
        from streambls import BLSForecaster  # noqa: F401


def test_vectors_check_their_bounds_when_numba_does():
    program = (
        "import numba, numpy\n"
        "from streambls.compiled.vectors import load, total\n"
        "add = numba.njit(lambda array, start: total(load(array, start)))\n"
        "print(add(numpy.ones(20, 'f4'), 4)); add(numpy.ones(20, 'f4'), 5)"
    )
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr.splitlines()[-1]) == ("16.0\n", "IndexError: index is out of bounds")


@pytest.mark.parametrize("dtype", [float, int])
def test_a_masked_cell_is_missing(dtype):
    rows = np.ma.masked_less((10 * X[:200]).astype(dtype), -8)
    masked, plain = (
        BLSRegressor(seed=1).predict_then_learn_many(each, Y[:200])
        for each in (rows, rows.astype(float).filled(np.nan))
    )
    assert rows.mask.any()
    assert masked.tolist() == plain.tolist()
    with pytest.raises(ValueError, match="is missing"):
        BLSRegressor().learn_many(X[:200], rows[:, 0])
