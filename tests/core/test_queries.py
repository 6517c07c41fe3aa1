"""The loops for a query of a few rows, which read the other side's rows as they are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import chi2_kernel

import kcore as kc
from kcore._graph.terms import VERY_WIDE
from tests.support.accuracy import DTYPES, TOLERANCE
from tests.support.plans import on_thin_loops

pytestmark = [pytest.mark.usefixtures("instruction_set"), pytest.mark.parametrize("dtype", DTYPES)]


def distance_kernels(d):
    """One for each sum of gaps that has such a loop, with its formula."""
    w = np.linspace(0.5, 1, d) / d
    return [
        (kc.RBF(1 / d), lambda X, Y: np.exp(-cdist(X, Y, "sqeuclidean") / d)),
        (kc.RBF(w), lambda X, Y: np.exp(-cdist(X, Y, "sqeuclidean", w=w))),
        (kc.RBF(w, beta=1), lambda X, Y: np.exp(-cdist(X, Y, "cityblock", w=w))),
    ]


@pytest.mark.parametrize("d", [16, 17, 31, 33, 255, 257, 513, 1023, 1025, 2049])
def test_a_row_or_two_against_many(d, dtype):
    Z = (100 + np.random.default_rng(d).normal(size=(803, d))).astype(dtype)
    for k, formula in distance_kernels(d):
        for X, Y in [(Z[:1], Z), (Z[:2], Z[:35]), (Z[:301], Z[:2])]:
            K = on_thin_loops(k, X, Y)
            assert_allclose(K, formula(X, Y), rtol=0, atol=TOLERANCE[dtype])
            assert K[0, 0] == 1
            assert_array_equal(k(X, Y), K)


@pytest.mark.parametrize("d", [16, 19, 513, VERY_WIDE + 37])
def test_fractions_of_a_row_or_two(d, dtype):
    rng = np.random.default_rng(d)
    Z = (rng.normal(size=(83, d)) * (rng.random((83, d)) < 0.6)).astype(dtype)
    w, counts = np.linspace(0.5, 1, d), abs(Z)
    for k, rows, formula in [
        (kc.Canberra(), Z, lambda X, Y: 1 - cdist(X, Y, "canberra") / d),
        (kc.Canberra(w), Z, lambda X, Y: 1 - cdist(X, Y, "canberra", w=w) / d),
        (kc.Chi2(1 / d), counts, lambda X, Y: chi2_kernel(X, Y, gamma=1 / d)),
    ]:
        for X, Y in [(rows[:1], rows), (rows, rows[:2])]:
            K = on_thin_loops(k, X, Y)
            assert_allclose(K, formula(X.astype(float), Y.astype(float)), rtol=0, atol=TOLERANCE[dtype])
            assert K[0, 0] == 1
            assert_array_equal(k(X, Y), K)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (3, 19), (16, 53), (53, 16)])
def test_few_very_wide_rows(n, m, dtype):
    d = VERY_WIDE + 37
    X, Y = np.split(np.random.default_rng(n).normal(size=(n + m, d)).astype(dtype), [n])
    for k, formula in distance_kernels(d):
        assert_allclose(on_thin_loops(k, X, Y), formula(X, Y), rtol=0, atol=TOLERANCE[dtype])
    products = X.astype(float) @ Y.T
    assert_allclose(on_thin_loops(kc.Linear(), X, Y), products, rtol=0, atol=TOLERANCE[dtype] * d)


@pytest.mark.parametrize("d", [100, VERY_WIDE + 1])
@pytest.mark.parametrize("n_rows", [1, 16, 40])
def test_equal_rows_are_at_distance_zero(n_rows, d, dtype):
    Z = (1e3 + np.random.default_rng(0).normal(size=(40, d))).astype(dtype)
    for k in (kc.Linear(), kc.Polynomial(), kc.Linear().normalized(), kc.AdditiveChi2()):
        assert not k.distance(Z[:n_rows].copy(), Z).diagonal().any(), k


def test_a_long_sum_of_equal_terms_does_not_drift(dtype):
    """Every addition then rounds the same way."""
    X = np.full((2, 1_000_003), 0.1, dtype)
    expected = X.shape[1] * float(X[0, 0]) ** 2
    assert_allclose(on_thin_loops(kc.Linear(), X[:1], X), expected, rtol=TOLERANCE[dtype])
    assert_allclose(kc.Linear().diag(X), expected, rtol=TOLERANCE[dtype])


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_one_sparse_row_against_many(index, dtype):
    rng = np.random.default_rng(0)
    Z = (rng.normal(size=(1601, 90)) * (rng.random((1601, 90)) < 0.2)).astype(dtype)
    Z[5] = 0
    rows = sparse.csr_array(Z)
    rows.indices, rows.indptr = rows.indices.astype(index), rows.indptr.astype(index)
    for k, formula in [
        (kc.Linear(), lambda X, Y: X.astype(float) @ Y.T),
        (kc.RBF(0.02), lambda X, Y: np.exp(-0.02 * cdist(X, Y, "sqeuclidean"))),
        (kc.RBF(0.02, beta=1), lambda X, Y: np.exp(-0.02 * cdist(X, Y, "cityblock"))),
    ]:
        for query in (0, 5):
            expected = formula(Z, Z[[query]])
            close = {"rtol": TOLERANCE[dtype], "atol": TOLERANCE[dtype]}
            assert_allclose(on_thin_loops(k, rows, rows[[query]]), expected, **close)
            assert_allclose(on_thin_loops(k, rows[[query]], rows), expected.T, **close)


@pytest.mark.parametrize(("entry", "column"), [(0, -1), (2, 3), (4, 7), (8, 3)])
def test_a_sparse_column_out_of_range_is_refused(entry, column, dtype):
    rows = sparse.csr_array(np.ones((3, 3), dtype))
    rows.indices[entry] = column
    with pytest.raises(ValueError, match="indices"):
        kc.Linear()(rows, sparse.csr_array(np.ones((1, 3), dtype)))
