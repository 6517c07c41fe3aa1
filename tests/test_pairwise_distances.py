"""The distance functions of kcore.pairwise, against the installed scikit-learn and against exact values."""

import inspect
import re

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import pairwise as theirs

import kcore as kc
from kcore import pairwise as ours
from tests.support import their_tests
from tests.support.accuracy import DTYPES, TOLERANCE
from tests.support.neighbors import first, route, squared_distances
from tests.support.platforms import WIDE, or_out_of_range
from tests.support.samples import EXTREME_KINDS, KINDS, sample

X, Y = sample("normal", 70, 2), sample("normal", 30, 2)
ON_BITS = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
METRICS = [
    *((name, {}) for name in theirs.distance_metrics() if name != "precomputed"),
    *((name, {}) for name in ("braycurtis", "canberra", "chebyshev", "hamming", "minkowski", "sqeuclidean")),
    *(("minkowski", {"p": p}) for p in (1, 3, np.inf)),
    ("euclidean", {"squared": True}),
    ("seuclidean", {"V": np.array([1.0, 4])}),
    ("mahalanobis", {"VI": np.array([[2.0, 1], [1, 3]])}),
]


def test_every_distance_function_is_there_with_its_signature():
    names = [name for name, each in vars(theirs).items() if "distance" in name and inspect.isfunction(each)]
    names = [name for name in names if not name.startswith("_")]
    assert len(names) >= 14
    for name in names:
        mine, expected = (
            [(p.name, p.kind, repr(p.default)) for p in inspect.signature(getattr(module, name)).parameters.values()]
            for module in (ours, theirs)
        )
        assert mine == expected, name
    assert ours.distance_metrics().keys() == theirs.distance_metrics().keys()


def test_scikit_learns_own_tests():
    """docs/migrating.md lists these two: wrong norms don't give wrong distances, and an error has other words.

    With an old SciPy they also try "sokalmichener", which it has since removed.
    """
    outcomes = their_tests.run(their_tests.PAIRWISE)
    failed = {re.sub(r"\[.*", "", each.test) for each in outcomes if not (each.passed or "sokalmichener" in each.test)}
    assert failed == {"test_euclidean_distances_with_norms", "test_nan_euclidean_distances_infinite_values"}
    assert sum(each.passed and each.calls_kcore for each in outcomes) >= 200


@pytest.mark.parametrize(("metric", "params"), METRICS, ids=repr)
@pytest.mark.parametrize("dtype", [*DTYPES, int])
def test_values_and_dtypes(metric, params, dtype):
    A, B = (3 * X).astype(dtype), (3 * Y).astype(dtype)
    tolerance = 1e-5 if dtype is np.float32 else 1e-7 if metric == "nan_euclidean" else 1e-12
    for given in [(A,), (A, B)]:
        D, expected = (module.pairwise_distances(*given, metric=metric, **params) for module in (ours, theirs))
        assert D.dtype == expected.dtype
        assert_allclose(D, expected, rtol=tolerance, atol=tolerance)
        chunks, expected = (
            list(module.pairwise_distances_chunked(*given, metric=metric, working_memory=0.005, **params))
            for module in (ours, theirs)
        )
        assert list(map(len, chunks)) == list(map(len, expected))
        assert_allclose(np.vstack(chunks), np.vstack(expected), rtol=tolerance, atol=tolerance)
    (indices, least), (_, expected) = (
        module.pairwise_distances_argmin_min(A, B, metric=metric, metric_kwargs=dict(params))
        for module in (ours, theirs)
    )
    assert least.dtype == expected.dtype or params
    for each in (least, D[np.arange(len(A)), indices]):
        assert_allclose(each, np.nanmin(D, axis=1), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("metric", ON_BITS)
def test_metrics_on_bits(metric):
    A, B = sample("normal", 20, 9) > 0, sample("normal", 8, 9) > 0
    expected = theirs.pairwise_distances(A, B, metric)
    assert_allclose(ours.pairwise_distances(A, B, metric), expected, atol=1e-15)
    assert_array_equal(ours.pairwise_distances_argmin(A, B, metric=metric), expected.argmin(axis=1))
    assert_allclose(next(ours.pairwise_distances_chunked(A, B, metric=metric)), expected, atol=1e-15)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "ends_of_the_range"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_euclidean_distances_keep_their_relative_accuracy(expanding_early, form, dtype, kind):
    Z = sample(kind, 90, 20, dtype)
    expected = np.sqrt(squared_distances(Z, Z))
    with or_out_of_range(kind in EXTREME_KINDS and dtype is np.float64):
        assert_allclose(ours.euclidean_distances(form(Z)), expected, rtol=TOLERANCE[dtype])
        assert_allclose(
            ours.paired_euclidean_distances(form(Z), form(Z[::-1])), np.diag(expected[::-1]), TOLERANCE[dtype]
        )


def test_a_large_matrix_of_near_rows_comes_from_dot_products(expanding_early):
    Z = sample("near_duplicates", 400, 40) + 1e3
    assert_allclose(ours.euclidean_distances(Z), np.sqrt(squared_distances(Z, Z)), rtol=1e-12)
    assert expanding_early


@pytest.mark.parametrize("kind", ["far_from_origin", "near_duplicates", "tiny", "huge"])
def test_gaps_cost_no_accuracy(kind):
    Z = np.where(sample("normal", 60, 5) > 0.2, np.nan, sample(kind, 60, 5))
    squares = (Z.astype(WIDE)[:, None] - Z) ** 2
    with np.errstate(invalid="ignore"):
        expected = np.sqrt(5 * np.nansum(squares, axis=2) / np.isfinite(squares).sum(axis=2))
    assert np.isnan(expected).any()
    before = Z.copy()
    with or_out_of_range(kind in EXTREME_KINDS):
        assert_allclose(ours.nan_euclidean_distances(Z, copy=False), expected, rtol=1e-12)
    assert_array_equal(Z, before)


def test_gaps_as_users_hold_them():
    columns = {"a": [1, None, 4], "b": [0.0, 3, 4]}
    expected = theirs.nan_euclidean_distances(np.array([[1, 0], [np.nan, 3], [4, 4]]))
    for data in (pd.DataFrame(columns), pd.DataFrame(columns, dtype="Float64"), pl.DataFrame(columns)):
        assert_allclose(ours.nan_euclidean_distances(data), expected)
    assert_allclose(ours.nan_euclidean_distances([[1, 0], [None, 3], [4, 4]]), expected)
    with pytest.raises(ValueError, match="inf at row 0, column 1"):
        ours.nan_euclidean_distances([[np.nan, np.inf]])
    with pytest.raises(ValueError, match="X has 2 features"):
        ours.nan_euclidean_distances([[np.nan, 1]], [[1]])


def test_haversine_of_near_places():
    places = np.array([0.9, -2.1]) + sample("normal", 12, 2) * np.geomspace(1e-12, 1, 12)[:, None]

    def angle(x, y):
        (a, b), (c, d) = map(mpmath.mpf, x), map(mpmath.mpf, y)
        return mpmath.acos(min(1, mpmath.sin(a) * mpmath.sin(c) + mpmath.cos(a) * mpmath.cos(c) * mpmath.cos(b - d)))

    with mpmath.workdps(80):
        expected = np.array([[angle(x, y) for y in places] for x in places], float)
    assert_allclose(ours.haversine_distances(places), expected, rtol=1e-12, atol=1e-35)


@pytest.mark.parametrize("name", ["scan", "tree"])
def test_argmin_far_from_the_origin_and_among_ties(name):
    A, B = (np.rint(3 * each) + 1.7e9 for each in (X, Y))
    with route(name):
        indices = ours.pairwise_distances_argmin(A, B)
    assert_array_equal(indices, first(squared_distances(A, B), 1)[:, 0])


def test_argmin_passes_over_pairs_without_a_distance():
    found = ours.pairwise_distances_argmin_min([[1, np.nan]], [[np.nan, 0], [3, 0]], metric="nan_euclidean")
    assert_allclose(found, [[1], [8**0.5]])


def test_checks_can_be_turned_off():
    Z = np.array([[0, np.nan], [1, 2]])
    for metric in ("sqeuclidean", "precomputed", lambda x, y: np.nansum(abs(x - y))):
        with pytest.raises(ValueError, match="NaN"):
            ours.pairwise_distances(Z, metric=metric)
        D, expected = (each.pairwise_distances(Z, metric=metric, ensure_all_finite=False) for each in (ours, theirs))
        assert_array_equal(D, expected)


def test_refusals():
    with pytest.raises(TypeError, match="distance and nearest"):
        ours.pairwise_distances(X, metric=kc.RBF())
    with pytest.raises(ValueError, match="metric must be"):
        ours.pairwise_distances(X, metric="rbf")
    with pytest.raises(ValueError, match="row 69"):
        next(ours.pairwise_distances_chunked(np.vstack([X[:69], [[0, np.nan]]]), working_memory=0))
    with pytest.raises(ValueError, match="Y has no rows"):
        ours.pairwise_distances_argmin(X, Y[:0])
    with pytest.raises(TypeError, match="needs dense rows"):
        next(ours.pairwise_distances_chunked(sparse.csr_array(X), metric="seuclidean"))
    with pytest.raises(TypeError, match="'cosine' has no parameters"):
        ours.pairwise_distances_argmin(X, Y, metric="cosine", metric_kwargs={"p": 2})
    with pytest.raises(ValueError, match="p must be positive"):
        ours.pairwise_distances_argmin(X, Y, metric="minkowski", metric_kwargs={"p": -1})
    with pytest.raises(TypeError, match="need Y"):
        ours.paired_distances(X, None, metric=np.dot)
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert ours.nan_euclidean_distances([[1e200, np.nan]], [[0, 1]], squared=True) == np.inf


@pytest.mark.parametrize(
    "forms", [(sparse.csr_array, np.asarray), (np.asarray, sparse.coo_array), (sparse.csc_array,) * 2]
)
@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("manhattan", 1), ("minkowski", 3), ("chebyshev", np.inf)])
def test_argmin_on_sparse_rows_with_an_estimators_parameters(forms, metric, p):
    D, options = np.linalg.norm(X[:, None] - Y, p, axis=2), {"metric": metric, "metric_kwargs": {"p": p, "w": None}}
    given = forms[0](X), forms[1](Y)
    assert_allclose(ours.pairwise_distances_argmin_min(*given, **options), [D.argmin(axis=1), D.min(axis=1)])
    assert_array_equal(ours.pairwise_distances_argmin(*given, axis=0, **options), D.argmin(axis=0))
