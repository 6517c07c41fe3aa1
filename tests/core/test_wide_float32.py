"""Wide float32 rows stay in float32, though the rounding errors of a long sum of like terms all have one sign."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

import kcore as kc
from tests.support.plans import working_dtype

#: Each with its exact values.
SUMS = {
    "dot": (kc.Linear(), lambda X, Y: X @ Y.T),
    "squared": (kc.Power(2), lambda X, Y: -cdist(X, Y, "sqeuclidean")),
    "absolute": (kc.Formula(lambda x, y: abs(x - y).sum()), lambda X, Y: cdist(X, Y, "cityblock")),
    "smaller": (kc.MinMax(), lambda X, Y: 2 / (1 + cdist(X, Y, "braycurtis")) - 1),
}


def level_rows(n, width, seed):
    """Each row repeats one value."""
    return np.random.default_rng(seed).uniform(0.1, 1, (n, 1)).astype(np.float32).repeat(width, axis=1)


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("width", [4097, 20_001])
def test_long_sums_of_equal_terms(instruction_set, name, width):
    (k, exact), X, Y = SUMS[name], level_rows(12, width, 0), level_rows(13, width, 1)
    K = exact(X.astype(np.float64), Y.astype(np.float64))
    assert working_dtype(k, X, Y) == working_dtype(k, X[:1], Y) == np.float32
    assert_allclose(k(X, Y), K, rtol=1e-5)
    assert_allclose(k(X[:1], Y), K[:1], rtol=1e-5)
    assert_allclose(k.paired(X, Y[:12]), K.diagonal(), rtol=1e-5)


@pytest.mark.parametrize("name", SUMS)
def test_200_000_features(name):
    (k, exact), X = SUMS[name], level_rows(9, 200_000, 0)
    assert working_dtype(k, X) == np.float32
    assert_allclose(k(X), exact(*[X.astype(np.float64)] * 2), rtol=1e-5)


@pytest.mark.parametrize("name", ["dot", "squared"])
def test_full_sparse_rows(name):
    (k, exact), X, Y = SUMS[name], level_rows(2, 200_000, 0), level_rows(2, 200_000, 1)
    S, K = sparse.csr_array(X), exact(X.astype(np.float64), Y.astype(np.float64))
    for found in (k(S, Y), k(Y, S).T, k(S, sparse.csr_array(Y))):
        assert found.dtype == np.float32
        assert_allclose(found, K, rtol=1e-5)


def test_neighbours_from_dot_products(expanding_early):
    X = np.random.default_rng(0).normal(100, 1, (60, 9000)).astype(np.float32)
    X[1] = X[0] + np.float32(0.01)
    found, squares = kc.RBF(1 / 9000).nearest(X, neighbors=2), cdist(X, X, "sqeuclidean")
    assert expanding_early
    assert_allclose(np.take_along_axis(squares, found.indices, 1), np.sort(squares)[:, 1:3], rtol=1e-5)
    assert_allclose(found.values, np.exp(-np.sort(squares)[:, 1:3] / 9000), rtol=0, atol=1e-5)
