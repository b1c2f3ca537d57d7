import numba
import numpy as np
import pytest

from streambls.compiled import internal, kernel
from streambls.compiled.kernels import _OPTIONS


def subscripts(cube, narrow, flags, places, out):
    for turn, place in enumerate(places):
        plane, row = cube[place], cube[1, place]
        out[turn, 0] = cube[place, -1, turn] + plane[place, place] * row[-1]
        out[turn, 1] = len(plane) + len(row) + plane.size + plane[1:, 2].sum() + plane.T[place, 0]
        out[turn, 2] = narrow[place] // 2 + narrow[turn] % 3 + row[turn] ** 2 + flags[place]
        narrow[place], flags[turn], row[place] = turn - 7, place < 0, turn


@pytest.mark.parametrize("order", "CF")
def test_subscripts_and_operators_give_what_python_does(order):
    def arguments():
        cube, places = np.random.default_rng(0).normal(size=(3, 4, 5)), np.array([0, -1, 2, -3], np.int32)
        return (
            np.asarray(cube, order=order),
            np.arange(4, dtype="i1"),
            np.ones(4, bool),
            places,
            np.zeros((4, 3)),
        )

    subscripts(*(expected := arguments()))
    kernel(subscripts)(*(found := arguments()))
    for part, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(part, wanted, rtol=1e-12)


@pytest.mark.parametrize(("row", "column"), [(2, 0), (-3, 0), (0, 3), (0, -4)])
def test_each_axis_is_checked_when_bounds_are(row, column, monkeypatch):
    monkeypatch.setattr("numba.core.config.BOUNDSCHECK", True)
    read = internal(lambda matrix, row, column: matrix[row, column])
    call = kernel(lambda matrix, row, column: read(matrix, row, column))
    assert call(np.arange(6.0).reshape(2, 3), -2, -1) == 2
    with pytest.raises(IndexError):
        call(np.zeros((2, 3)), row, column)


def test_an_unsigned_index_does_not_count_from_the_end(monkeypatch):
    monkeypatch.setattr("numba.core.config.BOUNDSCHECK", True)
    with pytest.raises(IndexError):
        kernel(lambda values, place: values[np.uint64(place)])(np.zeros(3), -1)


def test_a_users_own_compiled_code_is_refused_a_kernel():
    double = internal(lambda value: 2 * value)
    with pytest.raises(numba.TypingError, match="only a kernel"):
        numba.njit(lambda value: double(value))(1.0)


def test_a_users_own_flags_do_not_reach_a_later_kernel():
    first, second = (numba.njit(lambda a, b: max(a, b), **_OPTIONS) for _ in range(2))
    first(1.0, 2.0)
    numba.njit(lambda a, b: max(a, b), fastmath=True)(1.0, 2.0)
    second(1.0, 2.0)
    assert " fast " not in second.inspect_llvm(second.signatures[0])
