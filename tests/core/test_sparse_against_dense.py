"""Sparse rows are read as they are: against dense rows, and with their columns in any order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc
from kcore._prepare.points import UnsortedPoints
from tests.support.neighbors import first, squared_distances
from tests.support.plans import plan_of
from tests.support.platforms import WIDE
from tests.support.teams import on_threads

WIDTH = 300
WEIGHTS = np.linspace(0.01, 0.2, WIDTH)
#: Each with its formula on two arrays, whose last axis is the features.
KERNELS = {
    "dot": (kc.Linear(), lambda x, y: (x * y).sum(-1)),
    "squared": (kc.RBF(0.1), lambda x, y: np.exp(-0.1 * ((x - y) ** 2).sum(-1))),
    "scaled": (kc.RBF(WEIGHTS), lambda x, y: np.exp(-(WEIGHTS * (x - y) ** 2).sum(-1))),
    "absolute": (kc.RBF(0.1, beta=1), lambda x, y: np.exp(-0.1 * abs(x - y).sum(-1))),
    "root": (kc.Power(), lambda x, y: -np.sqrt(((x - y) ** 2).sum(-1))),
}
each_kernel = pytest.mark.parametrize("name", KERNELS)


def rows(n, seed, density=0.05, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(n, WIDTH)) * (rng.random((n, WIDTH)) < density)).astype(dtype)


def exact(formula, X, Y):
    return formula(X.astype(WIDE)[:, None], Y.astype(WIDE))


def assert_accurate(found, expected, tolerance=1e-12):
    assert found.shape == expected.shape
    assert (abs(found - expected) <= tolerance * np.maximum(1, abs(expected))).all()


def shuffled(X, index_type=np.int32, copies=1):
    """X with each row's entries in random order, each split into equal parts."""
    given = sparse.csr_array(X)
    owners = np.arange(len(X)).repeat(copies * np.diff(given.indptr))
    order = np.lexsort((np.random.default_rng(0).random(len(owners)), owners))
    parts = given.data.repeat(copies)[order] / copies, given.indices.repeat(copies)[order], copies * given.indptr
    matrix = sparse.csr_array(parts, X.shape)
    matrix.indices, matrix.indptr = matrix.indices.astype(index_type), matrix.indptr.astype(index_type)
    return matrix


def contents(data):
    arrays = (data.data, data.indices, data.indptr) if sparse.issparse(data) else (data,)
    return [array.tobytes() for array in arrays]


def points_of(k, X, Y):
    ((_, x, y),) = plan_of(k, X, Y).leaves()
    return x, y


def check_every_sink(name, X, Y, given_x, given_y):
    (k, formula), before = KERNELS[name], [contents(given_x), contents(given_y)]
    K, V, n = exact(formula, X, Y), np.random.default_rng(0).normal(size=(len(Y), 2)) / len(Y), min(len(X), len(Y))
    assert_accurate(k(given_x, given_y), K)
    assert_accurate(k.against(given_y)(given_x), K)
    assert_accurate(k.paired(given_x[:n], given_y[:n]), K.diagonal())
    assert_accurate(k.operator(given_x, given_y) @ V, K @ V)
    assert_accurate(k.sparse(given_x, given_y, threshold=0).toarray(), K)
    for found in (
        k.nearest(given_x, given_y, neighbors=3, by="value"),
        k.against(given_y).nearest(given_x, neighbors=3, by="value"),
    ):
        assert_array_equal(found.indices, first(-K, 3))
        assert_accurate(found.values, np.take_along_axis(K, found.indices, 1))
    assert [contents(given_x), contents(given_y)] == before


@each_kernel
@pytest.mark.parametrize(("n_dense", "is_thin"), [(1, True), (5, True), (70, False)])
def test_both_orientations_in_both_types(instruction_set, name, n_dense, is_thin):
    k, formula = KERNELS[name]
    for dtype, tolerance in ((np.float64, 1e-12), (np.float32, 1e-5)):
        X, Y = rows(20 if is_thin else 50, 0, 0.03 if is_thin else 0.2, dtype), rows(n_dense, 1, 0.2, dtype)
        X[1], X[2], X[3] = 0, Y[0], Y[0] * (1 + 1e-6)
        S, K = sparse.csr_array(X), exact(formula, X, Y)
        assert [points.is_sparse for points in points_of(k, S, Y)] == [True, False]
        assert [points.is_sparse for points in points_of(k, Y, S)] == [False, True]
        assert plan_of(k, S, Y).program().is_thin == is_thin
        for found in (k(S, Y), k(Y, S).T):
            assert found.dtype == dtype
            assert_accurate(found, K, tolerance)
            assert name == "dot" or found[2, 0] == k.diag(Y)[0]


@each_kernel
def test_every_sink_takes_one_sparse_side(name):
    X, Y = rows(9, 0, 0.2), rows(40, 1, 0.5)
    X[0] = Y[0] * (1 + 1e-9)
    check_every_sink(name, X, Y, sparse.csr_array(X), Y)
    check_every_sink(name, X, Y, X, sparse.csr_matrix(Y))


def test_near_duplicates_far_from_the_origin_keep_their_distance(instruction_set):
    Y = 1e8 * rows(40, 0)
    X = Y + (Y != 0) * rows(40, 1, density=1)
    expected = np.sqrt(squared_distances(X, Y))
    for n in (1, 40):
        assert_accurate(-kc.Power()(sparse.csr_array(X), Y[:n]), expected[:, :n])
        assert_accurate(-kc.Power()(X[:n], sparse.csr_array(Y)), expected[:n])


def test_minima_of_sparse_and_dense_rows(instruction_set):
    X, Y = abs(rows(30, 0, 0.2)), abs(rows(40, 1, 0.5))
    K = exact(lambda x, y: np.minimum(x, y).sum(-1) / np.maximum(x, y).sum(-1), X, Y)
    assert_accurate(kc.MinMax()(shuffled(X), Y), K)
    assert_accurate(kc.MinMax()(X[:1], shuffled(Y)), K[:1])


def test_threads_do_not_change_the_bits():
    S, Y = shuffled(rows(2000, 0, 0.1)), rows(200, 1, 1)
    with kc.threads(1):
        expected = kc.RBF(0.01)(S, Y)
    with on_threads(3):
        assert_array_equal(kc.RBF(0.01)(S, Y), expected)


@each_kernel
@pytest.mark.parametrize(("n_rows", "index_type"), [(1, np.int32), (9, np.int64)])
def test_unsorted_rows_are_read_in_place(name, n_rows, index_type):
    X, Y = rows(n_rows, 0, 0.2), rows(30, 1, 0.5)
    X[0] = Y[0] * (1 + 1e-9)
    S, T = shuffled(X, index_type), shuffled(Y, index_type)
    for points, given in zip(points_of(KERNELS[name][0], S, T), (S, T), strict=True):
        assert type(points) is UnsortedPoints
        assert np.shares_memory(points.stored.indices, given.indices)
    check_every_sink(name, X, Y, S, T)


@each_kernel
def test_repeated_columns_are_added_up_in_a_copy(name):
    X, Y = rows(5, 0, 0.2), rows(30, 1, 0.5)
    check_every_sink(name, X, Y, shuffled(X, copies=2), shuffled(Y, copies=2))


@each_kernel
def test_the_matrix_of_unsorted_rows_is_symmetric(instruction_set, name):
    (k, formula), X = KERNELS[name], rows(70, 0, 0.2)
    K = k(shuffled(X))
    assert_array_equal(K, K.T)
    assert_accurate(K, exact(formula, X, X))


def test_equal_rows_in_different_orders_are_at_distance_zero():
    X = 1e3 * rows(20, 0, 0.3)
    assert_array_equal(kc.RBF(1.0)(shuffled(X), sparse.csr_array(X)), np.eye(20))


def test_kernels_that_encode_the_rows_do_not_sort_them():
    X = abs(rows(12, 0, 0.2))
    before = contents(S := shuffled(X))
    for k in (kc.Linear().normalized(), kc.Linear(WEIGHTS), kc.RBF().on(list(range(50))), kc.Chi2(), kc.MinMax()):
        assert_allclose(k(S), k(X), rtol=1e-12, atol=1e-12)
        assert contents(S) == before


def test_a_nan_among_unsorted_entries_is_named_by_its_column():
    X = rows(4, 0, 0.2)
    X[2, 17] = np.nan
    with pytest.raises(ValueError, match="row 2, column 17"):
        kc.RBF()(shuffled(X), rows(3, 1))


@pytest.mark.parametrize("width", [3072, 3073, 200_000])
@pytest.mark.parametrize("n_others", [1, 5, 20])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_long_sparse_rows_keep_their_digits(width, n_others, layout):
    x, y = np.array([0.1, 0.7, 1.1]), np.linspace(1, 0.3, n_others)
    X, Y = sparse.csr_array(np.outer(x, np.ones(width))), layout(np.outer(y, np.ones(width)))
    np.testing.assert_allclose(kc.Linear()(X, Y), np.outer(x, y) * width, rtol=1e-12)
    np.testing.assert_allclose(kc.Linear()(Y, X), np.outer(y, x) * width, rtol=1e-12)
