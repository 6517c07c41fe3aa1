"""Kernel density estimates. Each time includes the fit."""

import time
from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn import neighbors

from bench.harness.targets import at_least, at_most
from bench.harness.timing import best_time
from bench.inputs import spread_points
from bench.peers.scattered import density_by_kdepy
from kcore.scipy import gaussian_kde
from kcore.sklearn import KernelDensity

ROWS, RTOL = 1_000_000, 1e-6
layouts = pytest.mark.parametrize("layout", ["uniform", "cities", "normal"])
#: In standard deviations. Scott's rule gives the first.
widths = pytest.mark.parametrize("width", [0.1, 0.03])


def sample_of(layout, width):
    X = np.random.default_rng(0).normal(size=(ROWS, 2)) if layout == "normal" else spread_points(layout, ROWS, 2)
    return X, width * X.std(axis=0).mean()


def log_densities(cls, X, queries, **options):
    return cls(**options).fit(X).score_samples(queries)


def by_definition(X, queries, bandwidth):
    sums = [logsumexp(cdist(row[None], X, "sqeuclidean") / (-2 * bandwidth**2)) for row in queries]
    return np.array(sums) - np.log(len(X)) - X.shape[1] / 2 * np.log(2 * np.pi * bandwidth**2)


def projected(X, queries, count, **options):
    """scikit-learn's seconds for the fit and all the queries, from some of them."""
    start = time.perf_counter()
    model = neighbors.KernelDensity(**options).fit(X)
    fitted = time.perf_counter()
    model.score_samples(queries[:count])
    return fitted - start + (time.perf_counter() - fitted) * len(queries) / count


@layouts
@widths
def test_a_million_points_against_scikit_learn(bench, width, layout):
    X, bandwidth = sample_of(layout, width)
    ours = partial(log_densities, KernelDensity, X, X, bandwidth=bandwidth, rtol=RTOL)
    assert np.abs(ours()[:50] - by_definition(X, X[:50], bandwidth)).max() <= RTOL
    seconds, theirs = best_time(ours), projected(X, X, 1000, bandwidth=bandwidth, rtol=RTOL)
    case = f"A million points, {layout}, {width} deviations: {seconds:.2f} s; scikit-learn, projected, {theirs:,.0f} s"
    bench.figure(case, theirs / seconds, at_least(1000, aim=5000), unit="x")


@layouts
@widths
def test_a_million_points_against_kdepy(bench, width, layout):
    X, bandwidth = sample_of(layout, width)
    ours = partial(log_densities, KernelDensity, X, X, bandwidth=bandwidth, rtol=RTOL)
    error = np.median(np.abs(density_by_kdepy(X, bandwidth) / np.exp(ours()) - 1))
    case = f"A million points, {layout}, {width} deviations; the peer's median error is {error:.0e}"
    peers = {"KDEpy": partial(density_by_kdepy, X, bandwidth)}
    bench.speedup(case, ours, peers, at_least(0.5, aim=1.5), compare=False)


@pytest.mark.parametrize(("n_features", "target"), [(16, at_least(20, aim=50)), (200, at_least(2))], ids=["16", "200"])
def test_many_columns(bench, n_features, target):
    X, queries = np.random.default_rng(0).normal(size=(2, 20_000, n_features))
    ours = partial(log_densities, KernelDensity, X, queries, bandwidth=0.6)
    assert np.abs(ours()[:50] - by_definition(X, queries[:50], 0.6)).max() <= 1e-8
    seconds, theirs = best_time(ours), projected(X, queries, 1000, bandwidth=0.6)
    case = f"20,000 x 20,000 x {n_features}: {seconds:.2f} s; scikit-learn, projected, {theirs:,.0f} s"
    bench.figure(case, theirs / seconds, target, unit="x")


def test_300_points(bench):
    X = np.random.default_rng(0).normal(size=(300, 1))
    peers = {
        "scikit-learn": partial(log_densities, neighbors.KernelDensity, X, X, bandwidth=0.3),
        "KDEpy": partial(density_by_kdepy, X, 0.3),
    }
    ours = partial(log_densities, KernelDensity, X, X, bandwidth=0.3)
    bench.speedup("300 points in 1-D", ours, peers, at_least(1, aim=3), calls=20, compare=False)


@pytest.mark.parametrize("shape", [(1, 300), (2, 20_000)], ids=str)
def test_gaussian_kde(bench, shape):
    data = np.random.default_rng(0).normal(size=shape)
    peers = {"SciPy": lambda: stats.gaussian_kde(data)(data)}
    case = f"gaussian_kde, {shape[1]:,} points in {shape[0]}-D"
    bench.speedup(case, lambda: gaussian_kde(data)(data), peers, at_least(1, aim=2), tolerance=1e-8)


@layouts
@widths
def test_queries_all_over_the_box_and_beyond(bench, width, layout):
    """Three quarters of them lie outside it."""
    X, bandwidth = sample_of(layout, width)
    queries = X.min(axis=0) + np.ptp(X, axis=0) * np.random.default_rng(1).uniform(-0.5, 1.5, (100_000, 2))
    start = time.perf_counter()
    found = log_densities(KernelDensity, X, queries, bandwidth=bandwidth)
    seconds, expected = time.perf_counter() - start, by_definition(X, queries[:300], bandwidth)
    errors = np.abs(found[:300] - expected)
    case = f"100,000 queries, {layout}, {width} deviations, {seconds:.1f} s: error, {errors.max():.0e}, over its bound"
    bench.figure(case, (errors / np.maximum(1e-7, 1e-9 * np.abs(expected))).max(), at_most(1))
