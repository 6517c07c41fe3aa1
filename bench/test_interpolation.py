"""Interpolation of scattered data. Times are for the fit, unless a row names queries too."""

import time
from functools import partial
from unittest import mock

import numpy as np
import pytest
from scipy import interpolate

from bench.harness.memory import peak_memory
from bench.harness.targets import at_least, at_most
from bench.inputs import spread_points
from bench.peers.scattered import fit_by_ferreus
from kcore._solvers.iterative import ConjugateGradients
from kcore.scipy import RBFInterpolator


def surface(X):
    return np.sin(9 * X.sum(axis=1)) * np.cos(7 * X[:, 0])


def residual(values, y):
    return np.linalg.norm(values.ravel() - y) / np.linalg.norm(y)


@pytest.mark.parametrize(
    ("kernel", "layout", "n_dims", "target"),
    [
        ("thin_plate_spline", "uniform", 2, at_least(1.5, aim=4)),
        ("thin_plate_spline", "cities", 2, at_least(1.5, aim=4)),
        ("linear", "uniform", 3, at_least(0.7, aim=2)),
    ],
    ids=["uniform", "cities", "3-D"],
)
def test_against_ferreus(bench, kernel, layout, n_dims, target):
    """It is asked for a residual of 1e-6, and kcore's must be no larger than that."""
    X = spread_points(layout, 100_000, n_dims)
    y, rows = surface(X), slice(None, None, 1000)
    ours, theirs = partial(RBFInterpolator, X, y, kernel=kernel), partial(fit_by_ferreus, X, y, kernel, 1e-6)
    residuals = residual(ours()(X[rows]), y[rows]), residual(theirs().evaluate(X[rows].copy()), y[rows])
    assert residuals[0] <= 1e-6
    case = f"{kernel}, 100,000 points, {n_dims}-D, {layout}: residuals {residuals[0]:.0e} and {residuals[1]:.0e}"
    bench.speedup(case, ours, {"ferreus-rbf": theirs}, target, compare=False)


def fit_and_evaluate(cls, X, y, queries, **options):
    return cls(X, y, **options)(queries)


@pytest.mark.parametrize(
    ("n_points", "n_queries", "neighbors", "target"),
    [
        (10_000, 0, None, at_least(10, aim=30)),
        (10_000, 10_000, None, at_least(10, aim=30)),
        (200, 0, None, at_least(1, aim=2)),
        (200, 200, None, at_least(1, aim=2)),
        (100_000, 100_000, 50, at_least(5, aim=15)),
    ],
    ids=["10,000", "10,000 and queries", "200", "200 and queries", "neighbors"],
)
def test_against_scipy(bench, n_points, n_queries, neighbors, target):
    X, queries = spread_points("uniform", n_points, 2), np.random.default_rng(1).random((n_queries, 2))
    y = surface(X)
    ours, theirs = (
        partial(fit_and_evaluate, cls, X, y, queries, neighbors=neighbors) if n_queries else partial(cls, X, y)
        for cls in (RBFInterpolator, interpolate.RBFInterpolator)
    )
    case = f"Thin plate, {n_points:,} points, {n_queries:,} queries, neighbors={neighbors}"
    options = {"calls": 20 if n_points < 1000 else 1, "tolerance": 1e-7, "compare": bool(n_queries)}
    bench.speedup(case, ours, {"SciPy": theirs}, target, **options)


def on_a_grid(X, y):
    axes = np.linspace(X.min(axis=0), X.max(axis=0), 1000).T
    return RBFInterpolator(X, y)(np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2))


@pytest.mark.parametrize("layout", ["uniform", "cities"])
def test_a_million_points(bench, layout):
    X = spread_points(layout, 1_000_000, 2)
    y, run = surface(X), ConjugateGradients.run
    with mock.patch.object(ConjugateGradients, "run", autospec=True, side_effect=run) as runs:
        start = time.perf_counter()
        on_a_grid(X, y)
        seconds = time.perf_counter() - start
    iterations = sum(call.args[0].iterations for call in runs.call_args_list)
    case = f"Thin plate, a million points, {layout}, and a 1,000 x 1,000 grid, {seconds:.1f} s"
    bench.figure(f"{case}: iterations", iterations, at_most(25))
    bench.figure(f"{case}: memory", peak_memory(on_a_grid, X, y).peak / 1e9, at_most(3), unit=" GB")
