"""The searches find exactly the dense result's entries, and only look where those can be."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._run import sizing
from tests.support import scheduler
from tests.support.accuracy import DTYPES
from tests.support.csr import ROUTES, assert_canonical, assert_identical, assert_keeps, route, with_route
from tests.support.samples import KINDS, sample
from tests.support.shared import load_data

COMPACT = [kc.Triangular, kc.Askey, kc.Wendland, kc.TruncatedProduct, kc.Truncated]


@pytest.mark.parametrize("name", ROUTES)
def test_boundary_and_zero_distances(name):
    with route(name):
        assert kc.Triangular(4).sparse(1.7e9 + np.array([[0], [3], [9]])).nnz == 5
        K = kc.Triangular(2).sparse([[0], [0], [1], [4]])
    assert K.nnz == 10
    assert K[0, 1] == 1


@settings(max_examples=150)
@given(
    family=st.sampled_from(COMPACT),
    dtype=st.sampled_from(DTYPES),
    shape=st.tuples(st.integers(1, 200), st.integers(0, 200), st.integers(1, 4)),
    radius=st.sampled_from([1, 2, 3, 5, 7, 13]),
    name=st.sampled_from(list(ROUTES)),
)
def test_grids_with_points_on_the_boundary(family, dtype, shape, radius, name):
    n, m, d = shape
    rng = np.random.default_rng(shape)
    X = rng.integers(14, size=(n, d)).astype(dtype)
    Y = rng.integers(14, size=(m, d)).astype(dtype) if m else None
    gaps = abs(X[:, None] - (X if Y is None else Y))
    inside = {kc.Truncated: gaps.min(-1), kc.TruncatedProduct: gaps.max(-1)}.get(family, np.sqrt((gaps**2).sum(-1)))
    with route(name):
        K = family(radius).sparse(X, Y)
    assert_keeps(K, family(radius)(X, Y))
    assert np.array_equal(K.toarray() != 0, inside < radius)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", COMPACT)
def test_hard_data(family, kind):
    for dtype in DTYPES:
        Z = sample(kind, 330, 3, dtype)
        for k, arguments in ((family(0.7), (Z,)), (family([0.2, 3, 0.9]), (Z[:130], Z[100:]))):
            with route("search"):
                K = k.sparse(*arguments)
            dense = k(*arguments)
            assert_keeps(K, dense)
            assert K.nnz == np.count_nonzero(dense)


def layouts(n, d):
    rng = np.random.default_rng(d)
    uniform = rng.random((n, d))
    return {
        "uniform": uniform,
        "sorted": uniform[np.argsort(uniform[:, 0])],
        "clustered": 100 * rng.random((n // 10, d))[rng.integers(n // 10, size=n)] + uniform / 1000,
        "duplicated": uniform[rng.integers(n // 20, size=n)],
        "outlier": np.vstack([uniform[1:], np.full(d, 1e12)]),
    }


@pytest.mark.parametrize("d", [1, 2, 5, 20])
@pytest.mark.parametrize("layout", ["uniform", "sorted", "clustered", "duplicated", "outlier"])
def test_large_inputs_are_pruned(layout, d):
    X, radius = layouts(40_000, d)[layout], {1: 1e-4, 2: 5e-3}.get(d, 0.01)
    K, taken = with_route(kc.Triangular(radius), X)
    assert taken != "Scan"
    assert_canonical(K)
    rows = np.arange(0, len(X), 400)
    distances = cdist(X[rows], X)
    inside = np.nonzero(distances < radius)
    assert abs(K[rows] - sparse.csr_array((1 - distances[inside] / radius, inside), distances.shape)).max() <= 1e-12


def test_what_cannot_be_pruned_is_scanned():
    X = np.random.default_rng(0).normal(size=(3000, 40))
    assert with_route(kc.Wendland(6), X)[1] == "Scan"


@pytest.mark.parametrize(
    "k",
    [kc.RBF(3e3), kc.RBF([1e3, 3e4]), kc.RBF(500, beta=1), kc.Matern(nu=1.2, length_scale=[0.004, 0.002])],
    ids=repr,
)
def test_thresholds_become_radii(k):
    X = np.random.default_rng(0).random((6000, 2))
    K, taken = with_route(k, X, threshold=1e-3)
    assert taken != "Scan"
    assert_keeps(K[:300], k(X[:300], X), 1e-3)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("name", ROUTES)
@pytest.mark.parametrize("k", [kc.Wendland(1.5), kc.Truncated(0.002), kc.RBF(0.5), kc.Canberra()], ids=repr)
@pytest.mark.usefixtures("openmp")
def test_same_bits_for_any_thread_count_and_symmetric(k, name):
    X = np.random.default_rng(0).normal(size=(1201, 13)) * np.geomspace(1, 0.01, 13)
    results = []
    for n_threads in (1, 3):
        scheduler.take_largest_team()
        with route(name), kc.threads(n_threads):
            results.append(k.sparse(X, threshold=None if k.is_stationary() and type(k) is not kc.RBF else 0.5))
        assert scheduler.take_largest_team() == n_threads
    assert_identical(*results)
    assert_identical(results[0], sparse.csr_array(results[0].T))


@pytest.mark.parametrize("name", ROUTES)
@pytest.mark.parametrize("family", COMPACT)
def test_int64_indices(family, name, monkeypatch):
    X = np.random.default_rng(0).integers(9, size=(150, 2))
    with route(name):
        narrow = family(3).sparse(X)
        monkeypatch.setattr(sizing, "INT32_LIMIT", narrow.nnz)
        assert_canonical(family(3).sparse(X), np.int32)
        monkeypatch.setattr(sizing, "INT32_LIMIT", narrow.nnz - 1)
        wide = family(3).sparse(X)
    assert_canonical(wide, np.int64)
    assert_identical(wide, narrow)


@pytest.mark.parametrize("family", COMPACT)
def test_sparse_input(family):
    X = sparse.random_array((1100, 6), density=0.4, rng=0, format="csr")
    assert_keeps(family(0.3).sparse(X), family(0.3)(X.toarray()))
    assert family(0.3).estimate_nnz(X) == pytest.approx(family(0.3).sparse(X).nnz, rel=0.05)


def test_california_housing():
    X = load_data("california_housing")[["longitude", "latitude"]]
    K = kc.Triangular(0.105).sparse(X)
    assert_canonical(K)
    tree = KDTree(X)
    assert np.array_equal(np.diff(K.indptr), tree.query_ball_point(X, 0.105, return_length=True))
    expected = np.maximum(1 - cdist(X[::100], X) / 0.105, 0)
    np.testing.assert_allclose(K[::100].toarray(), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("family", [kc.Triangular, kc.Truncated, kc.Wendland])
def test_pairwise_functions(family):
    X = np.random.default_rng(0).random((40, 2))
    function = getattr(kc.pairwise, f"{family.__name__.lower()}_kernel")
    assert_keeps(function(X, X[:9], radius=0.2), family(0.2)(X, X[:9]))


@pytest.mark.parametrize("threshold", [-1, np.nan, np.inf, "0.1"])
def test_bad_thresholds(threshold):
    with pytest.raises((TypeError, ValueError), match="threshold"):
        kc.RBF().sparse([[0.0]], threshold=threshold)
