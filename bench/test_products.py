"""Products in nearly linear time. The time of all pairs is projected from a strip of the rows, where it says so."""

import time
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import kcore as kc
from bench.harness.memory import peak_memory
from bench.harness.targets import at_least, at_most
from bench.harness.timing import best_time, in_turns, sprint
from bench.inputs import spread_points
from bench.peers.summation import by_ferreus, gaussian_by_finufft
from kcore._run import products

ROWS, TOL, LENGTH_SCALE = 1_000_000, 1e-6, 0.1
EXPONENTIAL = kc.Matern(nu=0.5, length_scale=LENGTH_SCALE)
RADIAL = kc.Radial(lambda r: np.log1p(r) / (1 + r * r), length_scale=LENGTH_SCALE)
layouts = pytest.mark.parametrize("layout", ["uniform", "cities"])


def weights(n):
    return np.random.default_rng(1).standard_normal(n)


def by_all_pairs(k, X, Y, v):
    with mock.patch.object(products, "STRATEGIES", [products.OnSupport, products.AllTiles]):
        return k.operator(X, Y) @ v


def strip(k, X, v, height=960):
    """Some rows, their exact product, and the seconds for the whole. That computes half of its symmetric matrix."""
    rows = np.linspace(0, len(X) - 1, height, dtype=int)
    some, seconds = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows], []
    for _ in range(2):
        start = time.perf_counter()
        exact = by_all_pairs(k, some, X, v)
        seconds.append(time.perf_counter() - start)
    return rows, exact, min(seconds) * len(X) / height / 2


def error(found, rows, exact):
    return np.linalg.norm(found[rows] - exact) / np.linalg.norm(exact)


@layouts
@pytest.mark.parametrize("k", [EXPONENTIAL, RADIAL], ids=["Matern", "Radial"])
@pytest.mark.parametrize(
    ("n_features", "target"), [(2, at_least(500, aim=2000)), (3, at_least(50, aim=150))], ids=["2", "3"]
)
def test_one_product_against_all_pairs(bench, n_features, target, k, layout):
    X, v = spread_points(layout, ROWS, n_features), weights(ROWS)
    (rows, exact, projected), operator = strip(k, X, v), k.operator(X, tol=TOL)
    assert error(operator @ v, rows, exact) <= TOL
    seconds = best_time(lambda: operator @ v)
    case = f"{type(k).__name__}, {n_features}-D, {layout}: one product, {seconds:.2f} s; projected, {projected:.0f} s"
    bench.figure(case, projected / seconds, target, unit="x")


@layouts
@pytest.mark.parametrize(
    ("n_features", "target"), [(2, at_least(3, aim=10)), (3, at_least(1.5, aim=5))], ids=["2", "3"]
)
def test_against_ferreus(bench, n_features, target, layout):
    """It gets the highest order whose error is still no smaller than kcore's, and the better of two leaf sizes."""
    X, v, order = spread_points(layout, ROWS, n_features), weights(ROWS), 8 if n_features == 2 else 7
    (rows, exact, _), errors = strip(EXPONENTIAL, X, v), []

    def theirs(points_per_cell):
        errors.append(error(found := by_ferreus(X, v, LENGTH_SCALE, order, points_per_cell), rows, exact))
        return found

    peers = {f"ferreus-bbfmm, {size} a cell": partial(theirs, size) for size in (64, 256)}
    case = f"Matern, {n_features}-D, {layout}: set-up and one product"
    ours = bench.speedup(case, lambda: EXPONENTIAL.operator(X, tol=TOL) @ v, peers, target, compare=False)
    assert all(error(ours, rows, exact) <= each <= 5 * TOL for each in errors)


@layouts
@pytest.mark.parametrize("length_scale", [0.1, 0.01])
def test_against_finufft(bench, length_scale, layout):
    X, v, k = spread_points(layout, ROWS, 2), weights(ROWS), kc.RBF(0.5 / length_scale**2)
    (rows, exact, _), operator = strip(k, X, v), k.operator(X, tol=TOL)
    theirs = gaussian_by_finufft(X, length_scale, TOL)
    assert error(operator @ v, rows, exact) <= TOL
    assert error(theirs(v), rows, exact) <= 5 * TOL
    case, peers = f"RBF, length scale {length_scale}, {layout}: one product", {"finufft": lambda: theirs(v)}
    bench.speedup(case, lambda: operator @ v, peers, at_least(0.5, aim=2), compare=False)


@pytest.mark.parametrize("name", ["Truncated", "Canberra", "ANOVA", "Gower"])
def test_sums_of_features(bench, name):
    rng = np.random.default_rng(0)
    X, v, k = rng.standard_normal((100_000, 16)), weights(100_000), getattr(kc, name)()
    if name == "Gower":  # a quarter of the columns are nominal, and a quarter have gaps
        X = pd.DataFrame(X).assign(**{f"level {i}": pd.Categorical(rng.integers(8, size=len(X))) for i in range(4)})
        X = X.iloc[:, 4:].rename(columns=str)
        X.iloc[:, :4] = X.iloc[:, :4].mask(rng.random((len(X), 4)) < 0.1)
        k.fit(X)
    rows, exact, projected = strip(k, X, v, height=9600)
    assert error(k.operator(X) @ v, rows, exact) <= 1e-12
    seconds = best_time(lambda: k.operator(X) @ v)
    case = f"{name}, 100,000 x 16: set-up and one product, {seconds:.3f} s; projected, {projected:.1f} s"
    bench.figure(case, projected / seconds, at_least(30, aim=100), unit="x")


def set_up_and_multiply(X, v):
    return EXPONENTIAL.operator(X, tol=TOL) @ v


@layouts
def test_ten_million_points(bench, layout):
    inputs = {n: (spread_points(layout, n, 2), weights(n)) for n in (ROWS, 10 * ROWS)}
    seconds = in_turns({n: partial(set_up_and_multiply, *each) for n, each in inputs.items()}, lambda *_: None)
    peaks = {n: peak_memory(set_up_and_multiply, *each).peak / 1e9 for n, each in inputs.items()}
    rows, exact, _ = strip(EXPONENTIAL, *inputs[10 * ROWS], height=96)
    assert error(set_up_and_multiply(*inputs[10 * ROWS]), rows, exact) <= TOL
    for what, found, unit in (("time", seconds, "s"), ("memory", peaks, "GB")):
        case = f"Ten million 2-D points, {layout}: {what}, {found[10 * ROWS]:.2f} {unit}, over a million's"
        bench.figure(case, found[10 * ROWS] / found[ROWS], at_most(13, aim=10.5))


@layouts
@pytest.mark.parametrize("n_features", [2, 3])
def test_a_tolerance_is_never_much_slower(bench, n_features, layout):
    ratios = {}
    for n in np.geomspace(100, 100_000, 22).astype(int):
        X, v = spread_points(layout, n, n_features), weights(n)
        ours, exact = sprint(
            partial(set_up_and_multiply, X, v), partial(lambda X, v: EXPONENTIAL.operator(X) @ v, X, v)
        )
        ratios[n] = ours / exact
    worst = max(ratios, key=ratios.get)
    case = f"Matern, {n_features}-D, {layout}, 100 to 100,000 points: time over the exact product's, worst at {worst:,}"
    bench.figure(case, ratios[worst], at_most(1.2, aim=1))
