import numba
import numpy as np
import pytest

from streambls.compiled.vectors import DOUBLES, filled, load, store, total, where


@numba.njit
def mixture(a, b, out, start):
    x, y = load(a, start), load(b, 0)
    x *= 2
    store(out, start, where(x > y, min(x, 0.5) / y, 1 - max(x, y)) + where(x < 0, filled(a, 3), 0))
    return total(x - y)


@pytest.mark.parametrize(("dtype", "lanes"), [(np.float64, DOUBLES), (np.float32, 16)])
def test_vectors_compute_what_numpy_does_and_touch_nothing_else(dtype, lanes):
    a, b = np.random.default_rng(0).normal(size=(2, 4, 10)).astype(dtype)
    out, expected, part = np.zeros(40, dtype), np.zeros(40), slice(3, 3 + lanes)
    x, y = 2 * a.ravel()[part], b.ravel()[:lanes]
    expected[part] = np.where(x > y, np.minimum(x, 0.5) / y, 1 - np.maximum(x, y)) + 3 * (x < 0)
    assert mixture(a, b, out, 3) == pytest.approx((x - y).sum(), rel=1e-5)
    np.testing.assert_allclose(out, expected, rtol=1e-5)


def test_an_array_with_gaps_is_refused():
    strided = np.zeros(80)[::2]
    with pytest.raises(numba.TypingError, match="contiguous"):
        mixture(strided, strided, np.zeros(40), 0)
