"""Every kernel's derivatives in theta, in both forms."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse

import kcore as kc
from tests.support.case import take
from tests.support.cases import ALL, ON_ARRAYS, each
from tests.support.gradients import assert_gradient_is_right


@each(ALL)
def test_against_finite_differences(case):
    k, Z = case.kernel(3), case.data(13, 3)
    assert_gradient_is_right(k, take(Z, [0, 1, 2, 3, 4, 4]))
    assert_gradient_is_right(k, take(Z, range(7)), take(Z, range(5, 13)))


@each(ON_ARRAYS)
def test_sparse_and_float32_input(case):
    k, X = case.kernel(3), case.data(9, 3, kind="zeros", dtype=np.float32)
    expected = k(X.astype(np.float64), eval_gradient=True)[1]
    scale = abs(expected).max(initial=1)
    assert_allclose(k(sparse.csr_array(X.astype(np.float64)), eval_gradient=True)[1], expected, atol=1e-11 * scale)
    single = k(X, eval_gradient=True)[1]
    assert single.dtype == np.float32
    assert_allclose(single, expected, atol=1e-5 * scale)


@each(ALL)
def test_contraction(case):
    k, Z, rng = case.kernel(3), case.data(12, 3), np.random.default_rng(0)
    X = take(Z, rng.integers(12, size=60))
    for Y in (None, Z):
        gradient = k(X, Y, eval_gradient=True)[1]
        W = rng.normal(size=gradient.shape[:2])
        expected = np.einsum("ij,ijk->k", W, gradient)
        assert_allclose(kc.contract_gradient(k, W, X, Y), expected, atol=1e-10 * abs(gradient).max(initial=1))
