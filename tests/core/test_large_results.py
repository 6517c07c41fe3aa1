"""Results too large for the cache, whose upper half is copied from the lower with stores that bypass it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kcore as kc
from tests.support.accuracy import DTYPES, TOLERANCE
from tests.support.teams import on_threads

pytestmark = [pytest.mark.usefixtures("instruction_set"), pytest.mark.parametrize("dtype", DTYPES)]


def problem(n, dtype):
    X = np.random.default_rng(n).normal(size=(n, 3)).astype(dtype)
    assert n * n * X.itemsize > 8 << 20
    return X, np.exp(-0.2 * cdist(X, X, "sqeuclidean"))


@pytest.mark.parametrize("n", [1488, 1489, 1505])
def test_a_new_array(n, dtype):
    X, expected = problem(n, dtype)
    K = kc.RBF(0.2)(X)
    assert K.ctypes.data % 64 == 0
    assert abs(K - expected).max() <= TOLERANCE[dtype]
    assert_array_equal(K, K.T)
    with on_threads(3):
        assert_array_equal(kc.RBF(0.2)(X), K)


@pytest.mark.parametrize("order", "CF")
def test_a_view_whose_rows_start_anywhere_in_a_cache_line(order, dtype):
    X, expected = problem(1471, dtype)
    framed = np.full((1473, 1473), -7, dtype, order)
    K = kc.RBF(0.2)(X, out=framed[1:-1, 1:-1])
    assert abs(K - expected).max() <= TOLERANCE[dtype]
    assert_array_equal(K, K.T)
    assert np.count_nonzero(framed == -7) == framed.size - K.size


def test_several_outputs(dtype):
    X, expected = problem(1471, dtype)
    K, gradient = kc.RBF(0.2)(X, eval_gradient=True)
    assert abs(K - expected).max() <= TOLERANCE[dtype]
    assert_allclose(gradient[..., 0], expected * np.log(expected), rtol=0, atol=TOLERANCE[dtype])


@pytest.mark.parametrize("cell", [0, 400_000, -1])
def test_threads_that_check_a_large_argument_miss_no_cell(cell, dtype):
    X = np.zeros((20_001, 40), dtype)
    X.flat[cell] = np.nan
    with on_threads(2), pytest.raises(ValueError, match="NaN"):
        kc.RBF().diag(X)
    X.flat[cell] = 1e30  # its square overflows float32, so it must be seen to be large
    assert kc.RBF(1e-60)(X, X[1:41])[cell // 40, 0] == pytest.approx(np.exp(-1), rel=1e-6)
