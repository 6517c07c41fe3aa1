"""The solvers' matrix algebra, against NumPy's and SciPy's, on both sides of each size at which it changes course."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import lapack, solve_triangular
from threadpoolctl import threadpool_limits

import kcore as kc
from kcore import _blas
from kcore._core import scheduler
from kcore._solvers import linalg


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape)


def positive_definite(n):
    X = normal(n, 40)
    return np.asfortranarray(X @ X.T / 40 + np.eye(n))


def layouts(matrix):
    wider = np.full((len(matrix) + 3, 2 * matrix.shape[1]), np.nan)
    wider[1:-2, : matrix.shape[1]] = matrix
    return [matrix.copy("C"), matrix.copy("F"), wider[1:-2, : matrix.shape[1]]]


def on_any_threads(compute, is_shared=False):
    """The result, which must have the same bits on 1 and on 3 threads."""
    with threadpool_limits(1), kc.threads(1):
        alone = compute()
    scheduler.take_largest_team()
    with threadpool_limits(3), kc.threads(3):
        assert_array_equal(compute(), alone)
        assert not is_shared or scheduler.take_largest_team() == _blas.threads_beside_blas()
    return alone


@pytest.mark.parametrize("shape", [*product([1, 2, 3], [1, 5], [1, 2, 3]), (513, 7, 514), (4, 513, 1), (5, 70_000, 3)])
def test_a_product_in_any_layout(shape):
    left, right, start = normal(*shape[:2]), normal(*shape[1:]) + 1, normal(*shape[::2]) - 1
    for a, b, which in product([*layouts(left), left[::-1].copy()[::-1]], layouts(right), range(3)):
        found = linalg.add_product(layouts(start)[which], a, b, -2, kept=0.5)
        assert_allclose(found, 0.5 * start - 2 * left @ right, rtol=0, atol=1e-14 * shape[1])


@pytest.mark.parametrize("shape", [(1100, 300, 600), (30, 40_000, 20), (3, 200_000, 1), (300_000, 3, 1)])
def test_a_large_product(shape):
    left, right = normal(*shape[:2]), normal(*shape[1:])
    assert_allclose(on_any_threads(lambda: linalg.times(left, right), is_shared=True), left @ right, atol=1e-10)


@pytest.mark.parametrize("shape", [(1, 1), (1, 600), (3, 0), (129, 5), (600, 1100)])
def test_a_square_is_symmetric(shape):
    rows = normal(*shape)
    found = on_any_threads(lambda: linalg.outer_square(rows))
    assert_array_equal(found, found.T)
    assert_allclose(found, rows @ rows.T, atol=1e-11)


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (128, 3), (129, 97), (700, 300), (2049, 2)])
@pytest.mark.parametrize("transposed", [False, True])
def test_dividing_by_a_factor(shape, transposed):
    factor, columns = np.tril(normal(shape[0], shape[0])) / shape[0] + 5 * np.eye(shape[0]), normal(*shape)
    expected = solve_triangular(factor, columns, lower=True, trans=transposed)
    factor[np.triu_indices_from(factor, 1)] = np.nan
    for own, which in product(layouts(factor), range(3)):
        found = on_any_threads(lambda: linalg.divide(layouts(columns)[which], own, transposed))  # noqa: B023
        assert_allclose(found, expected, atol=1e-14)


@pytest.mark.parametrize("n", [1, 79, 80, 127, 128, 300, 301, 400, 401, 1100, 2100])
def test_a_factor_and_what_follows_from_it(n):
    K, right, steps = positive_definite(n), normal(n, 3), []

    def factored(cleans):
        matrix = K.copy("F")
        assert linalg.cholesky(matrix, steps.append, cleans) == 0
        return matrix

    factor, kept = on_any_threads(lambda: factored(True), is_shared=n > 1000), factored(False)
    assert bool(steps) == (n > 2048)
    assert_allclose(factor, np.linalg.cholesky(K), atol=1e-13)
    assert_array_equal(kept, factor + np.triu(K, 1))
    np.fill_diagonal(kept, K.diagonal())
    assert_allclose(linalg.symmetric_times(kept, linalg.solved(factor, right)), right, atol=1e-11)
    if n < 2000:
        inverse = on_any_threads(lambda: linalg.inverse(factor.copy("F")), is_shared=n > 1000)
        assert_array_equal(inverse, inverse.T)
        assert_allclose(inverse @ K, np.eye(n), atol=1e-12)


@pytest.mark.parametrize("row", [0, 95, 96, 350, 499])
def test_the_first_pivot_that_fails(row):
    K = positive_definite(500)
    K[row, row] = K[499, 499] = -1
    assert on_any_threads(lambda: linalg.cholesky(K.copy("F"))) == lapack.dpotrf(K, lower=True)[1] == row + 1


@pytest.mark.parametrize("width", [1, 2, 7, 8, 21])
@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_a_sparse_product(width, kind):
    matrix, dense = sparse.random_array((40_000, 900), density=0.01, format="csr", rng=0), normal(900, width)
    matrix.indices, matrix.indptr = matrix.indices.astype(kind), matrix.indptr.astype(kind)
    assert_allclose(on_any_threads(lambda: linalg.applied(matrix, dense), is_shared=True), matrix @ dense, atol=1e-13)
    assert_allclose(linalg.applied(matrix, dense[:, 0]), matrix @ dense[:, 0], atol=1e-13)


@pytest.mark.parametrize("width", [1, 4, 32, 33])
@pytest.mark.parametrize("n", [1, 2, 7, 8, 9, 128, 129, 527, 1025, 4203])
def test_a_symmetric_product_reads_one_triangle(n, width):
    points, right = normal(n), normal(n, width)
    K = np.add.outer(points, points)
    upper = np.asfortranarray(np.where(np.tri(n, dtype=bool), np.nan, K))
    np.fill_diagonal(K, 0)
    found = on_any_threads(lambda: linalg.off_diagonal_times(upper, right), is_shared=n > 4000)
    assert_allclose(found, K @ right, rtol=0, atol=1e-11)


def test_a_symmetric_product_on_each_instruction_set(instruction_set):
    K, right = positive_definite(1043), normal(1043, 5)
    for vectors in layouts(right):
        assert_allclose(linalg.symmetric_times(K, vectors), K @ right, rtol=0, atol=1e-12)
