"""Cosines among near copies, the options of the argmin functions, distances, and neighbour graphs that underflow."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise as theirs

import kcore as kc
from kcore import pairwise as ours
from kcore.pairwise import _cosine
from kcore.sklearn import NeighborsTransformer
from tests.support import scheduler

#: Each dtype with a relative difference between rows at which 1 - cos has no digit left.
NOISES = pytest.mark.parametrize(("dtype", "noise"), [(np.float32, 3e-4), (np.float32, 1e-6), (np.float64, 1e-9)])
FORMS = pytest.mark.parametrize(
    "forms",
    [(np.array, np.array), (sparse.csr_array,) * 2, (sparse.csr_array, np.array), (np.array, sparse.csc_matrix)],
    ids=["dense", "sparse", "sparse and dense", "dense and sparse"],
)


def near_copies(n_groups, n_copies, dtype, noise, width=24):
    rng = np.random.default_rng(0)
    rows = np.tile(rng.normal(size=(n_groups, width)), (n_copies, 1))
    return (rows * (1 + noise * rng.normal(size=rows.shape))).astype(dtype)


@mpmath.workdps(60)
def cosine_distance(x, y):
    x, y = x.tolist(), y.tolist()
    return float(1 - mpmath.fdot(x, y) / mpmath.sqrt(mpmath.fdot(x, x) * mpmath.fdot(y, y)))


@NOISES
@FORMS
@pytest.mark.parametrize("groups", [(1, 200), (100, 2), (1, 2)], ids=["all alike", "in pairs", "two rows"])
def test_each_row_finds_itself_among_near_copies(groups, forms, dtype, noise):
    X = near_copies(*groups, dtype, noise)
    given, own = (forms[0](X), forms[1](X)), np.arange(len(X))
    for axis in (0, 1):
        assert_array_equal(ours.pairwise_distances_argmin(*given, metric="cosine", axis=axis), own)
    indices, distances = ours.pairwise_distances_argmin_min(*given, metric="cosine")
    assert_array_equal(indices, own)
    assert distances.dtype == dtype and distances.max() < 1e-30
    assert_array_equal(ours.pairwise_distances(*given, metric="cosine").argmin(axis=1), own)
    chunks = ours.pairwise_distances_chunked(*given, metric="cosine", working_memory=0.1)
    assert_array_equal(np.vstack(list(chunks)).argmin(axis=1), own)


@NOISES
@FORMS
@pytest.mark.parametrize("groups", [(1, 80), (40, 2)], ids=["all alike", "in pairs"])
def test_small_cosine_distances_keep_their_digits(groups, forms, dtype, noise):
    X, Y = np.split(near_copies(*groups, dtype, noise), 2)
    given, expected = (forms[0](X), forms[1](Y)), list(map(cosine_distance, X, Y))
    assert_allclose(ours.cosine_distances(*given).diagonal(), expected, rtol=1e-6)
    assert_allclose(ours.paired_cosine_distances(*given), expected, rtol=1e-6)
    indices, distances = ours.pairwise_distances_argmin_min(*given, metric="cosine")
    from_first = [cosine_distance(X[0], y) for y in Y]
    assert indices[0] == np.argmin(from_first)
    assert_allclose(distances[0], min(from_first), rtol=1e-6)


@NOISES
@pytest.mark.parametrize("groups", [(2, 100), (100, 2)], ids=["many", "few"])
def test_cosine_distances_over_several_windows_are_symmetric(monkeypatch, groups, dtype, noise):
    monkeypatch.setattr(_cosine, "_WINDOW", 64)
    X = near_copies(*groups, dtype, noise)
    units = X / np.linalg.norm(X.astype(float), axis=1, keepdims=True)
    with kc.threads(3):
        D, thin = ours.cosine_distances(X), ours.cosine_distances(X[:30], X)
    assert_array_equal(D, D.T)
    assert_allclose(D, cdist(units, units, "sqeuclidean") / 2, rtol=1e-5)
    assert_allclose(thin, D[:30], rtol=1e-5)


@FORMS
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_right_angles_rows_of_zeros_and_ties_stay_exact(forms, scale):
    X = scale * np.array([[0, 0, 0, 0], [1, 3, 0, 0], [0, 0, 1, 7], [1, 3, 0, 0], [1, 3, 1e-9, 0]])
    given = forms[0](X), forms[1](X)
    D = ours.cosine_distances(*given)
    assert (D[0] == 1).all() and D[1, 2] == 1 and D[1, 3] == 0
    assert ours.pairwise_distances_argmin(*given, metric="cosine").tolist() == [0, 1, 2, 1, 4]
    assert ours.cosine_distances(X[:0], X).shape == (0, 5) and ours.cosine_distances(X, X[:0]).shape == (5, 0)
    assert ours.pairwise_distances_argmin_min(X[:0], X, metric="cosine")[1].shape == (0,)
    assert not ours.pairwise_distances_argmin(X, X[1:2], metric="cosine").any()


@pytest.mark.parametrize("metric", ["cosine", "nan_euclidean", "correlation", "hamming", lambda x, y: abs(x - y).max()])
@pytest.mark.parametrize(
    "options", [{"n_jobs": 1}, {"n_jobs": None}, {"working_memory": 0.001}, {"ensure_all_finite": False}], ids=str
)
def test_metric_kwargs_may_hold_the_options_of_the_chunked_function(metric, options):
    X, Y = np.random.default_rng(0).random((2, 20, 3))
    expected = theirs.pairwise_distances_argmin_min(X, Y, metric=metric, metric_kwargs=dict(options))
    assert_allclose(ours.pairwise_distances_argmin_min(X, Y, metric=metric, metric_kwargs=options), expected, 1e-9)
    assert_array_equal(ours.pairwise_distances_argmin(X, Y, metric=metric, metric_kwargs=options), expected[0])


@pytest.mark.usefixtures("openmp")
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_n_jobs_in_metric_kwargs_sets_the_threads(n_jobs):
    X = np.random.default_rng(0).random((1000, 40))
    scheduler.take_largest_team()
    ours.pairwise_distances_argmin(X, X[::-1], metric_kwargs={"n_jobs": n_jobs})
    assert scheduler.take_largest_team() == n_jobs


def test_other_keywords_that_scikit_learn_takes():
    X, Y = np.random.default_rng(0).random((2, 20, 3))
    norms = {"Y_norm_squared": (Y**2).sum(axis=1)}
    for metric in ("sqeuclidean", "cityblock", "chebyshev"):
        found = ours.pairwise_distances_argmin(X, Y, metric=metric, metric_kwargs=norms)
        assert_array_equal(found, cdist(X, Y, metric).argmin(axis=1))
    (chunk,) = ours.pairwise_distances_chunked(sparse.csr_array(X), Y, ensure_all_finite=False)
    assert_allclose(chunk, cdist(X, Y))


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1.7e9), (np.float32, 1e6)])
@pytest.mark.parametrize(
    "k", [kc.Linear(), kc.Linear(A=[[1, 0], [0, 1]]), kc.Polynomial(1, gamma=1), kc.Linear() + 5], ids=repr
)
def test_distances_under_a_linear_kernel_far_from_the_origin(k, dtype, offset):
    steps = np.array([[0, 0], [3, 4], [6, 8]])
    assert_allclose(k.distance((offset + steps).astype(dtype)), cdist(steps, steps), rtol=1e-6)


METRES = np.random.default_rng(0).uniform(0, 1e6, (300, 2))
FADING = [
    kc.RBF(),
    kc.RBF([1, 2], beta=1),
    2 * kc.RBF() + kc.White(),
    kc.Matern(nu=2.5),
    kc.Matern(nu=0.8),
    kc.ANOVA(),
    kc.RationalQuadratic(alpha=200),
    kc.RBF().on([0]) * kc.Matern().on([1]),
    kc.RBF() + kc.Matern(),
    (kc.RBF() ** 2).normalized(),
    kc.RBF() * kc.Wendland(1e6),
    kc.Radial(lambda r: np.exp(-r * r), declared="psd"),
    kc.Formula(lambda x, y: np.exp(-np.sum((x - y) ** 2))),
]


@pytest.mark.parametrize("k", FADING, ids=lambda k: type(k).__name__)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_neighbour_graph_that_underflows_says_so(k, dtype):
    X = METRES.astype(dtype)
    for graph in (
        lambda: k.sparse(X, neighbors=10),
        lambda: k.sparse(X[:50], X[50:], neighbors=1, threshold=1e-9),
        lambda: k.against(X[1:]).sparse(X[:1], neighbors=10),
        lambda: k.sparse(sparse.csr_array(X), neighbors=10),
        lambda: NeighborsTransformer(k).fit_transform(X),
    ):
        with pytest.warns(UserWarning, match="underflows at .* scale doesn't suit"):
            graph()
    assert k.sparse(X / 1e6, neighbors=10).nnz >= 3000


def test_the_warning_counts_the_pairs_of_a_sparse_region():
    X = np.vstack([METRES[:80] / 1e6, METRES[80:100]])
    with pytest.warns(UserWarning, match="at 20% of the pairs"):
        kc.RBF().sparse(X, neighbors=5)


@pytest.mark.parametrize(
    "k",
    [kc.Wendland(1), kc.Truncated(1), kc.TruncatedProduct(1), kc.RBF() * kc.Wendland(1), kc.Askey(1) + kc.White()],
    ids=repr,
)
def test_a_compact_kernels_zeros_are_no_underflow(k):
    assert k.sparse(METRES, neighbors=10).nnz == k.sparse(sparse.csr_array(METRES), neighbors=10).nnz == 0


def test_right_angles_and_thresholds_are_no_underflow():
    for k in (kc.Linear(), kc.Tanimoto(), kc.Linear() * kc.RBF()):
        assert k.sparse(np.eye(20), neighbors=3).nnz == 0
    assert kc.RBF(1e-7).sparse(METRES[:100] / 3, neighbors=1, threshold=0.999).nnz < 10


@pytest.mark.parametrize("n_rows", [6, 300])
def test_an_outlier_is_left_without_neighbours_and_without_a_warning(n_rows):
    X = np.vstack([[-9999, -9999], METRES[: n_rows - 1] / 1e6])
    counts = np.diff(kc.RBF().sparse(X, neighbors=3).indptr)
    assert counts[0] == 0 and counts[1:].min() >= 3
    NeighborsTransformer(kc.RBF(), neighbors=3).fit_transform(X)


@pytest.mark.parametrize(("dtype", "noise"), [(np.float32, 3e-4), (np.float64, 1e-6)])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_many_small_cosine_distances_take_one_pass(monkeypatch, dtype, noise, has_zeros):
    X, passes, refine = near_copies(4, 200, dtype, noise, width=2), [], _cosine._refine
    X[1], X[2] = -X[0], 0 if has_zeros else X[2]
    monkeypatch.setattr(_cosine, "_refine", lambda *given: passes.append(1) or refine(*given))
    for D in (ours.cosine_distances(X), ours.cosine_distances(X, X.copy())):
        assert D.dtype == dtype and D.max() <= 2
        assert_allclose(D[0, 3:40], [cosine_distance(X[0], y) for y in X[3:40]], rtol=1e-6, atol=1e-20)
        assert_allclose(D, theirs.cosine_distances(X.astype(float)) + np.diag(D.diagonal()), atol=1e-6)
    assert bool(passes) == has_zeros
