import numpy as np
import pytest

from streambls.matrices import product

LAYOUTS = [np.ascontiguousarray, np.asfortranarray, lambda matrix: np.repeat(matrix, 2, axis=1)[:, ::2]]


@pytest.mark.parametrize("shape", [(5, 3, 4), (1, 3, 4), (5, 1, 4), (5, 3, 1), (0, 3, 4), (5, 0, 4)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_product_is_numpys_in_any_layout(shape, dtype):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=shape[:2]).astype(dtype), rng.normal(size=shape[1:]).astype(dtype)
    for lay_left in LAYOUTS:
        for lay_right in LAYOUTS:
            result = product(lay_left(left), lay_right(right))
            assert result.flags.c_contiguous
            np.testing.assert_allclose(result, left @ right, atol=100 * np.finfo(dtype).eps, strict=True)
