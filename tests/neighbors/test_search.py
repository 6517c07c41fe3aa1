"""The scan and the tree find exactly the rows that sorting the matrix does."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._core import search
from kcore._run import nearest
from tests.support.accuracy import DTYPES
from tests.support.neighbors import first, route, squared_distances
from tests.support.plans import plan_of
from tests.support.shared import load_data
from tests.support.teams import on_threads

ROUTES = "scan", "tree"


def grid_points(n, d, seed=0, levels=4):
    """Whole numbers, so that distances are exact and very many of them tie."""
    return np.random.default_rng(seed).integers(levels, size=(n, d)).astype(float)


@cache
def order_on_the_grid(d):
    X, Y = grid_points(700, d), grid_points(130, d, seed=1)
    return first(cdist(X, X), 699, skips_own=True), first(cdist(Y, X), 699), first(cdist(X, X), 699)


@pytest.mark.parametrize("name", ROUTES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("d", "count"), [(1, 3), (2, 1), (3, 16), (7, 64), (5, 65), (20, 10), (2, 699)])
def test_ties_go_to_the_lower_index(instruction_set, name, dtype, d, count):
    X, Y, k = grid_points(700, d).astype(dtype), grid_points(130, d, seed=1).astype(dtype), kc.RBF()
    with route(name):
        alone, across, itself = (k.nearest(*given, neighbors=count) for given in ([X], [Y, X], [X, X]))
    for found, order in zip((alone, across, itself), order_on_the_grid(d), strict=True):
        assert_array_equal(found.indices, order[:, :count])
    assert alone.values.dtype == alone.distances.dtype == dtype and alone.indices.dtype == np.int64


@pytest.mark.parametrize("name", ROUTES)
@pytest.mark.parametrize(("beta", "metric"), [(2, "sqeuclidean"), (1, "cityblock")])
def test_a_weight_for_each_feature(name, beta, metric):
    X, gamma = grid_points(400, 3, levels=9), [0.25, 4, 1]
    with route(name):
        found = kc.RBF(gamma, beta=beta).nearest(X, neighbors=12)
    assert_array_equal(found.indices, first(cdist(X, X, metric, w=gamma), 12, skips_own=True))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("d", [32, 150])
def test_dot_products_break_no_tie(instruction_set, expanding_early, dtype, d):
    X, Y = (grid_points(n, d, seed=n, levels=2).astype(dtype) + 1000 for n in (500, 300))
    with route("scan"):
        alone, across = kc.Linear().nearest(X, neighbors=20), kc.Linear().nearest(X, Y, neighbors=20)
    assert len(expanding_early) == 2
    assert_array_equal(alone.indices, first(cdist(X, X), 20, skips_own=True))
    assert_array_equal(across.indices, first(cdist(X, Y), 20))


@pytest.mark.parametrize("n_threads", [1, 2, 7])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_queries", [1, 2, 30])
def test_a_few_queries_share_out_the_columns(n_threads, form, n_queries):
    X, Y = grid_points(n_queries, 18), grid_points(9000, 18, seed=1)
    with on_threads(n_threads), route("scan"):
        found = kc.RBF().against(form(Y)).nearest(form(X), neighbors=7)
    assert_array_equal(found.indices, first(cdist(X, Y), 7))


def test_many_rows_against_a_few():
    X, Y = grid_points(900, 4), grid_points(5, 4, seed=1)
    assert_array_equal(kc.RBF().nearest(X, Y, neighbors=5).indices, first(cdist(X, Y), 5))


def test_a_kernel_in_python_crosses_windows():
    X, k = grid_points(1100, 3, levels=7), kc.Custom(lambda X, Y: -cdist(X, Y, "sqeuclidean"), declared="cpd")
    assert_array_equal(k.nearest(X).indices, first(cdist(X, X), 5, skips_own=True))
    assert_array_equal(k.nearest(X[:970], X[::-1]).indices, first(cdist(X[:970], X[::-1]), 5))
    assert_array_equal(k.nearest(X, X[:6]).indices, first(cdist(X, X[:6]), 5))


@pytest.mark.parametrize(("n", "d", "expected"), [(5000, 2, True), (9000, 40, False), (2000, 300, False)])
def test_the_tree_is_used_where_it_wins(monkeypatch, n, d, expected):
    X, results = np.random.default_rng(0).normal(size=(n, d)), []
    monkeypatch.setattr(nearest, "_by_tree", lambda *each, f=nearest._by_tree: results.append(f(*each)) or results[0])
    found = kc.Matern().nearest(X)
    assert (results[0] is not None) == expected
    assert_array_equal(found.indices[:200], first(cdist(X[:200], X), 6)[:, 1:])


def test_equal_rows_do_not_all_visit_each_other():
    X = np.zeros((20_000, 2))
    tree, keys, columns = search.Tree(X, np.ones(2), lambda: 1), np.empty((len(X), 3)), np.empty((len(X), 3), np.int64)
    plan = plan_of(kc.RBF(), X)
    distance = plan.of([plan.leaves()[0][0]]).program()
    assert search.NearestByTree(distance, tree, tree, keys, columns, True, None).search(len(X) ** 2 / 100)
    assert_array_equal(columns[2:5], [[0, 1, 3], [0, 1, 2], [0, 1, 2]])


def test_a_reference_builds_its_tree_once(monkeypatch):
    Y, sizes = np.random.default_rng(0).random((3000, 2)), []
    reference = kc.Wendland(0.01).against(Y)
    monkeypatch.setattr(nearest, "Tree", lambda rows, *others: sizes.append(len(rows)) or search.Tree(rows, *others))
    with route("tree"):
        for X in (Y[:1] + 5, Y[:40] / 2):
            assert_array_equal(reference.nearest(X).indices, first(cdist(X, Y), 5))
    assert sizes == [3000, 1, 40]


@pytest.mark.parametrize(
    ("name", "dtype", "scale"),
    [
        *((name, *each) for name in ROUTES for each in [(np.float32, 1e-30), (np.float32, 1e25), (float, 1e-60)]),
        *(("scan", float, scale) for scale in (1e-200, 1e200)),  # no tree works in long double
    ],
)
def test_squares_out_of_range(name, dtype, scale):
    X = (np.random.default_rng(0).normal(size=(200, 3)) * scale).astype(dtype)
    with route(name):
        found = kc.RBF().nearest(X)
    assert_array_equal(found.indices, first(squared_distances(X, X), 5, skips_own=True))


def test_memory_follows_the_rows():
    X = np.random.default_rng(0).normal(size=(6000, 5))
    tracemalloc.start()
    kc.ANOVA().nearest(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2 / 4


def test_letter():
    X = load_data("letter").drop(columns="lettr")
    found, rows = kc.Linear().nearest(X, neighbors=10), np.arange(0, len(X), 97)
    distances = cdist(X.iloc[rows], X)
    distances[np.arange(len(rows)), rows] = np.inf
    assert_array_equal(found.indices[rows], first(distances, 10))
    assert_allclose(found.distances[rows], np.sort(distances)[:, :10], rtol=1e-15)


def test_refusals():
    X, k = grid_points(4, 2), kc.RBF()
    with pytest.raises(ValueError, match="neighbors is 4, but X has 4 rows, so each has 3 others"):
        k.nearest(X, neighbors=4)
    with pytest.raises(ValueError, match="neighbors is 7, but Y has 3 rows"):
        k.sparse(X, X[:3], neighbors=7)
    with pytest.raises(ValueError, match="neighbors must be at least 1"):
        k.nearest(X, neighbors=0)
    with pytest.raises(TypeError, match="neighbors must be an integer"):
        k.nearest(X, neighbors=2.0)
    with pytest.raises(ValueError, match="by must be one of"):
        k.nearest(X, neighbors=2, by="similarity")
    with pytest.raises(MemoryError, match="1,000,000 neighbours of 2,000,000 rows"):
        k.nearest(np.zeros((2_000_000, 1)), neighbors=1_000_000)


def test_sparse_keeps_no_zero_and_takes_a_threshold():
    X, k = np.array([[0.0], [1], [3], [50]]), kc.Triangular(4)
    expected = np.array([[0, 0.75, 0, 0], [0.75, 0, 0.5, 0], [0, 0.5, 0, 0], [0, 0, 0, 0]])
    K = k.sparse(X, neighbors=1)
    assert K.nnz == 4 and K.indices.dtype == np.int32
    assert_array_equal(K.toarray(), expected)
    assert_array_equal(k.sparse(X, neighbors=1, threshold=0.5).toarray(), expected * (expected > 0.5))
    assert_array_equal(k.against(X).sparse([[2.5]], neighbors=2).toarray(), [[0, 0.625, 0.875, 0]])


def test_a_tiny_cell_and_equal_rows_need_no_second_search():
    X = np.random.default_rng(0).random((300, 3))
    X[0, 0] = 1e-200
    with route("tree"):  # long double would be a scan
        assert_array_equal(kc.Linear().nearest(X, X.copy()).indices, first(cdist(X, X), 5))
