"""KernelDensity against its definition, and against scikit-learn where that is right."""

import inspect
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from kcore._bound import SumsByTree
from kcore._run import tree_sums
from kcore._solvers.density import mixture
from kcore.sklearn import KernelDensity
from tests.scattered.definitions import SHAPES, WIDE, great_circle, log_density
from tests.support import their_tests
from tests.support.products import as_if_large, watching
from tests.support.spies import spy
from tests.support.teams import on_threads

each_shape = pytest.mark.parametrize("shape", SHAPES)


def clusters(n_rows, n_dims, seed=0):
    """Of very unequal widths, sorted, and with copies."""
    rng = np.random.default_rng(seed)
    which = rng.integers(3, size=n_rows)
    X = np.array([0, 3, -4])[which, None] + np.array([1, 0.01, 0.3])[which, None] * rng.normal(size=(n_rows, n_dims))
    X[: n_rows // 10] = X[0]
    return X[np.argsort(X[:, 0])]


def all_over(X, count=150):
    """Some rows, some near them, some in and around their box, and one far beyond it."""
    rng, own = np.random.default_rng(1), X[:: 1 + 3 * len(X) // count]
    spread = X.min(axis=0) + np.ptp(X, axis=0) * rng.uniform(-0.5, 1.5, (count // 3, X.shape[1]))
    return np.vstack([own, own + 0.1 * rng.normal(size=own.shape), spread, X[:1] + 1e4])


def assert_close(found, expected, rtol=1e-8):
    """An error in the logarithm is a relative one in the density. A huge logarithm has its own rounding."""
    assert_allclose(found, expected, rtol=1e-14, atol=rtol)


@contextmanager
def pruning():
    with mock.patch.object(mixture, "_FEW_PAIRS", 0), spy(SumsByTree, "logarithms") as sums:
        yield sums
    assert all(call.args[2] > 1e-9 for call in sums.call_args_list)


@contextmanager
def by_multipoles():
    is_slow = mock.patch.object(mixture.Mixture, "_cost_by_tree", return_value=np.inf)
    with pruning() as sums, is_slow, as_if_large(), watching() as taken:
        yield sums
    assert "multipoles" in taken


def test_scikit_learns_own_tests():
    outcomes = their_tests.run(their_tests.DENSITY)
    assert [each.test for each in outcomes if not each.passed] == []
    assert sum(each.calls_kcore for each in outcomes) >= 50


@parametrize_with_checks([KernelDensity()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_signature_is_scikit_learns():
    ours, theirs = (inspect.signature(cls).parameters.values() for cls in (KernelDensity, neighbors.KernelDensity))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@each_shape
@pytest.mark.parametrize("n_dims", [1, 2, 4, 5])
def test_by_the_tree(shape, n_dims, instruction_set):
    X, weights = clusters(700, n_dims), np.random.default_rng(2).lognormal(0, 5, 700)
    for bandwidth in (0.03, 0.7, 1e5):
        model = KernelDensity(kernel=shape, bandwidth=bandwidth).fit(X, sample_weight=weights)
        expected = log_density(queries := all_over(X), X, bandwidth, shape, weights)
        assert_close(model.score_samples(queries), expected, 1e-11)
        with pruning():
            assert_close(model.score_samples(queries), expected)


@pytest.mark.parametrize("n_rows", [1, 2, 16, 17, 64, 65, 128, 129])
@pytest.mark.parametrize("n_dims", [1, 9])
def test_at_the_edges_of_packets_and_leaves(n_rows, n_dims):
    X = np.random.default_rng(0).normal(size=(n_rows, n_dims))
    assert_close(KernelDensity().fit(X).score_samples(X + 0.5), log_density(X + 0.5, X, 1), 1e-12)


@pytest.mark.parametrize(
    ("shape", "n_dims"),
    [*((shape, n_dims) for shape in SHAPES if shape != "tophat" for n_dims in (1, 2)), ("gaussian", 3)],
)
def test_by_multipoles_with_the_tails_redone(shape, n_dims):
    X, weights = clusters(1500, n_dims), np.random.default_rng(2).lognormal(0, 2, 1500)
    model, queries = KernelDensity(kernel=shape, bandwidth=0.4).fit(X, sample_weight=weights), all_over(X, 900)
    with by_multipoles() as sums:
        assert_close(model.score_samples(queries), log_density(queries, X, 0.4, shape, weights))
    assert 0 < len(sums.call_args.args[1]) < len(queries) / 2


@pytest.mark.parametrize("n_dims", [1, 2])
@pytest.mark.parametrize("rtol", [0, 1e-3])
def test_by_the_series_of_the_trees_nodes(n_dims, rtol, instruction_set):
    X, weights = clusters(4000, n_dims), np.random.default_rng(2).lognormal(0, 3, 4000)
    queries = np.random.default_rng(3).uniform(-15, 15, (tree_sums.MANY_QUERIES, n_dims))
    model = KernelDensity(rtol=rtol).fit(X, sample_weight=weights)
    with pruning(), mock.patch.object(mixture.Mixture, "_by_multipoles", return_value=None):
        found = model.score_samples(queries)
        with mock.patch.object(tree_sums, "MANY_QUERIES", len(queries) + 1):
            assert (found != model.score_samples(queries)).sum() > 50  # so the series took part
    assert_close(found[::4], log_density(queries[::4], X, 1, weights=weights), max(rtol, 1e-8))


def test_a_large_sample_takes_multipoles_by_itself():
    X = np.random.default_rng(0).normal(size=(30_000, 2)) * 1000 + [5e5, 5.4e6]
    with watching() as taken:
        found = KernelDensity(bandwidth=200).fit(X).score_samples(X)
    rows = np.append(np.arange(50), np.argsort(found)[:50])
    assert taken == {"multipoles"}
    assert_close(found[rows], log_density(X[rows], X, 200))


@pytest.mark.parametrize("route", [pruning, by_multipoles])
@pytest.mark.parametrize(("rtol", "atol"), [(1e-3, 0), (0.2, 0), (5, 0), (0, 1e-4), (1e-4, 10)])
def test_tolerances(rtol, atol, route):
    X = clusters(1500, 2)
    queries, model = all_over(X, 600), KernelDensity(bandwidth=0.3, rtol=rtol, atol=atol).fit(X)
    with route():
        found, expected = model.score_samples(queries), np.exp(log_density(queries, X, 0.3))
    assert np.isfinite(found).all() and (np.abs(np.exp(found) - expected) <= max(rtol, 1e-8) * expected + atol).all()


@each_shape
def test_held_out_digits(shape):
    X, bandwidth = load_digits().data, 0.3 if shape in WIDE else 45
    found = KernelDensity(kernel=shape, bandwidth=bandwidth).fit(X[:1000]).score_samples(X[1000:1100])
    assert np.isfinite(found).all()
    assert_close(found, log_density(X[1000:1100], X[:1000], bandwidth, shape))


@pytest.mark.parametrize("shape", ["gaussian", "exponential", "cosine"])
def test_hundreds_of_dimensions(shape):
    X, queries = np.random.default_rng(0).normal(size=(2, 150, 700))
    bandwidth = 0.1 if shape in WIDE else 38
    with pruning():
        found = KernelDensity(kernel=shape, bandwidth=bandwidth).fit(X).score_samples(queries)
    assert_close(found, log_density(queries, X, bandwidth, shape))


@each_shape
def test_it_integrates_to_1_in_the_plane(shape):
    """scikit-learn's cosine kernel gives 0.36."""
    radii = (np.arange(20_000) + 0.5) / 20_000 * (30 if shape in WIDE else 1)
    values = np.exp(KernelDensity(kernel=shape).fit([[0, 0]]).score_samples(np.outer(radii, [0.6, 0.8])))
    assert (2 * np.pi * radii * values).sum() * 2 * radii[0] == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("unit", [1, 2.0**-600, 2.0**600])
@pytest.mark.parametrize(("metric", "count"), [("euclidean", 69), ("manhattan", 41), ("chebyshev", 81)])
def test_rows_at_exactly_the_bandwidth_are_outside(metric, count, unit):
    grid = np.indices((21, 21)).reshape(2, -1).T * float(unit)
    found = KernelDensity(kernel="tophat", bandwidth=5 * unit, metric=metric).fit(grid).score_samples(grid[220:221])
    assert_allclose(found + 2 * np.log(unit), np.log(count / 441 / (25 * np.pi)))


COVARIANCE = np.array([[2, 1, 0], [1, 3, 1], [0, 1, 1.0]])


@pytest.mark.parametrize("shape", ["gaussian", "linear"])
@pytest.mark.parametrize(
    ("metric", "parameters", "distances"),
    [
        ("l1", None, partial(cdist, metric="cityblock")),
        ("infinity", None, partial(cdist, metric="chebyshev")),
        ("minkowski", None, cdist),
        ("minkowski", {"p": 1, "w": [1, 0, 3.0]}, partial(cdist, metric="cityblock", w=[1, 0, 3])),
        ("minkowski", {"p": 2, "w": [1, 2, 3.0]}, partial(cdist, metric="euclidean", w=[1, 2, 3])),
        ("p", {"p": 3}, partial(cdist, metric="minkowski", p=3)),
        ("seuclidean", {"V": [1, 2, 3.0]}, partial(cdist, metric="seuclidean", V=[1, 2, 3])),
        ("mahalanobis", {"V": COVARIANCE}, partial(cdist, metric="mahalanobis", VI=np.linalg.inv(COVARIANCE))),
        ("mahalanobis", {"VI": COVARIANCE}, partial(cdist, metric="mahalanobis", VI=COVARIANCE)),
        ("canberra", None, partial(cdist, metric="canberra")),
    ],
)
def test_metrics(metric, parameters, distances, shape):
    X = clusters(300, 3)
    model = KernelDensity(kernel=shape, bandwidth=0.8, metric=metric, metric_params=parameters).fit(X)
    with pruning():
        assert_close(model.score_samples(all_over(X)), log_density(all_over(X), X, 0.8, shape, None, distances))


def on_the_globe(count, seed):
    """A third of them lie about the date line, and a third about a pole."""
    places = np.random.default_rng(seed).uniform(-1, 1, (count, 2)) * [np.pi / 2, np.pi]
    places[::3] = places[::3] / 30 + [0, np.pi]
    places[1::3, 0] = np.pi / 2 - np.abs(places[1::3, 0]) / 30
    return places - [0, 2 * np.pi] * (places > np.pi)


@each_shape
@pytest.mark.parametrize("bandwidth", [1e-3, 0.1, 2])
def test_haversine(shape, bandwidth, instruction_set):
    X, queries = on_the_globe(600, 0), on_the_globe(100, 1)
    with pruning():
        found = KernelDensity(kernel=shape, bandwidth=bandwidth, metric="haversine").fit(X).score_samples(queries)
    assert_allclose(found, log_density(queries, X, bandwidth, shape, None, great_circle), rtol=1e-12, atol=1e-8)


def test_haversine_by_multipoles():
    X = on_the_globe(1200, 0)
    with by_multipoles():
        found = KernelDensity(bandwidth=0.2, metric="haversine", rtol=1e-5).fit(X).score_samples(X)
    assert_close(found, log_density(X, X, 0.2, distances=great_circle), 1e-5)


def test_the_result_does_not_depend_on_the_threads():
    X, found = clusters(900, 2), []
    for count in (1, 3):
        with on_threads(count), pruning():
            found.append(KernelDensity(bandwidth=0.1).fit(X).score_samples(all_over(X)))
    assert_array_equal(*found)


def test_a_query_whose_square_overflows_has_no_density():
    for shape in SHAPES:
        found = KernelDensity(kernel=shape).fit(clusters(200, 2)).score_samples([[1e300, -1e300], [0, 0]])
        assert found[0] == -np.inf and np.isfinite(found[1])


def test_input_as_users_hold_it():
    X = np.round(100 * clusters(60, 2))
    model = KernelDensity(bandwidth=30)
    expected = log_density(X, X, 30)
    frame, nanoseconds = pd.DataFrame(X, columns=["east", "north"]), X.astype(np.int64) + 1_700_000_000_000_000_001
    for form in (X.tolist(), np.asfortranarray(X, np.float32), X.astype(">i4"), frame, nanoseconds):
        assert_close(model.fit(form).score_samples(form), expected, 1e-12)
    with pytest.raises(ValueError, match="same order"):
        model.fit(frame).score_samples(frame[["north", "east"]])
    with pytest.raises(ValueError, match="masked"):
        model.fit(np.ma.masked_less(X, 0))


def test_a_fit_ignores_later_parameters():
    model = KernelDensity().fit(X := clusters(50, 2)).set_params(kernel="tophat", metric="l1", bandwidth=9)
    assert_close(model.score_samples(X), log_density(X, X, 1))


def test_warnings_of_wrong_units():
    with pytest.warns(UserWarning, match="assumes columns of unit variance"):
        KernelDensity(bandwidth="scott").fit(1000 * clusters(50, 2))
    with pytest.warns(UserWarning, match="in radians"):
        KernelDensity(metric="haversine").fit([[59.9, 10.7]])


@pytest.mark.parametrize("shape", ["gaussian", "tophat"])
@pytest.mark.parametrize("weights", [None, np.arange(1, 41)])
def test_draws_are_scikit_learns(shape, weights):
    ours, theirs = (
        cls(kernel=shape, bandwidth=0.3).fit(clusters(40, 3), sample_weight=weights).sample(100, random_state=0)
        for cls in (KernelDensity, neighbors.KernelDensity)
    )
    assert_allclose(ours, theirs, rtol=0, atol=1e-14)


def in_the_plane(radii):
    return (radii / 2) ** 2


@pytest.mark.parametrize(
    ("metric", "parameters", "distances", "cdf"),
    [
        ("manhattan", None, partial(cdist, metric="cityblock"), in_the_plane),
        ("chebyshev", None, partial(cdist, metric="chebyshev"), in_the_plane),
        (
            "mahalanobis",
            {"VI": COVARIANCE[1:, 1:]},
            partial(cdist, metric="mahal", VI=COVARIANCE[1:, 1:]),
            in_the_plane,
        ),
        ("haversine", None, great_circle, lambda r: (1 - np.cos(r)) / (1 - np.cos(2))),
    ],
)
def test_draws_follow_the_metric(metric, parameters, distances, cdf):
    """Under the flat kernel, they fill the metric's ball evenly."""
    center = np.array([[1.2, 3.0]])
    model = KernelDensity(kernel="tophat", bandwidth=2, metric=metric, metric_params=parameters).fit(center)
    radii = distances(model.sample(4000, random_state=0), center)[:, 0]
    assert radii.max() < 2 and stats.kstest(radii, cdf).pvalue > 0.001


@pytest.mark.parametrize("parameters", [{"p": 3}, {"p": 2, "w": np.array([0.0, 2])}])
def test_some_metrics_have_no_draws(parameters):
    with pytest.raises(NotImplementedError, match="can't draw"):
        KernelDensity(metric="minkowski", metric_params=parameters).fit([[0, 1]]).sample()
