"""How good the results of default settings are on data in its own units and order, and what that costs."""

import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from sklearn import gaussian_process, svm
from sklearn.datasets import load_digits
from sklearn.gaussian_process import kernels
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

import kcore as kc
from bench.harness.targets import at_least, at_most
from kcore.sklearn import SVC, GaussianProcessRegressor
from tests.support.shared import load_data

KERNEL = 1 * kc.Matern() + kc.White()


@pytest.mark.parametrize("n_rows", [100, 5000])
def test_any_units(bench, n_rows):
    rng = np.random.default_rng(1)
    X, new = rng.random((n_rows, 2)), rng.random((2000, 2))
    y = np.sin(10 * X[:, 0]) + rng.normal(0, 0.1, n_rows)

    def error(x_unit, y_unit):
        found = GaussianProcessRegressor(KERNEL).fit(X * x_unit, y * y_unit).predict(new * x_unit)
        return np.sqrt(np.mean((found / y_unit - np.sin(10 * new[:, 0])) ** 2))

    worst = max(error(*units) for units in product(10.0 ** np.arange(-6, 10, 3), 10.0 ** np.arange(-8, 9, 4)))
    case = f"The README's Gaussian process on {n_rows:,} rows: worst error in other units, over that in unit scales"
    bench.figure(case, worst / error(1, 1), at_most(1.05, aim=1.005))


def varied_problem(seed):
    rng = np.random.default_rng([seed, 2027])
    n_rows, n_columns = rng.choice([30, 80, 200]), rng.choice([1, 2, 3, 5])
    X = scale([rng.random, rng.standard_normal, rng.standard_exponential][seed % 3]((n_rows, n_columns)))
    t = X @ rng.normal(size=n_columns) * 10 ** rng.uniform(-0.3, 1) / n_columns
    shapes = [np.sin(t), np.tanh(5 * t), np.abs(t), np.sin(t) + 0.3 * np.sin(6 * t), np.exp(-(t**2)) + X[:, 0] / 3]
    y = scale(shapes[seed % 5]) + rng.choice([0.02, 0.1, 0.5]) * rng.normal(size=n_rows) + rng.choice([0, 0, 5, 50])
    return X, y, 10 ** rng.uniform(-4, 7), 10 ** rng.uniform(-6, 6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_against_restarts(bench):
    """The rivals are kcore's own restarts, and scikit-learn's on the same problem in unit scales."""
    theirs = kernels.ConstantKernel(1, (1e-3, 1e7)) * kernels.Matern(1, (1e-2, 1e4)) + kernels.WhiteKernel(1, (1e-9, 9))
    options, n_good = {"n_restarts_optimizer": 20, "random_state": 0}, 0
    for X, y, x_unit, y_unit in map(varied_problem, range(30)):
        found, restarted = (
            GaussianProcessRegressor(KERNEL, **each).fit(X * x_unit, y * y_unit).log_marginal_likelihood_value_
            for each in ({}, options)
        )
        peer = gaussian_process.GaussianProcessRegressor(theirs, **options).fit(X, y).log_marginal_likelihood_value_
        n_good += found > max(restarted, peer - len(y) * np.log(y_unit)) - 0.5
    bench.figure("Of 30 problems, those within 0.5 of the best of 20 restarts", n_good, at_least(28, aim=30))


def labelled(name):
    if name == "digits":
        return *load_digits(return_X_y=True), 1000, 1
    table = load_data(name)
    X, y = table.select_dtypes("number").to_numpy(float), table.select_dtypes(exclude="number").to_numpy(str)[:, 0]
    return (X, y, 3000, 10) if name == "letter" else (scale(X), y, 3000, 1)


@pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning")
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize("name", ["letter", "digits", "spam"])
def test_probabilities(bench, name, order):
    X, y, n_rows, C = labelled(name)
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [n_rows])
    train = train[np.lexsort([*X[train].T, y[train]])] if order == "sorted" else train

    def loss(cls):
        models = (cls(C=C, probability=True, random_state=seed).fit(X[train], y[train]) for seed in range(5))
        return np.mean([log_loss(y[test], model.predict_proba(X[test])) for model in models])

    bench.figure(f"Log loss over scikit-learn's, {name}, {order}", loss(SVC) / loss(svm.SVC), at_most(1.05, aim=1))


FITS = """
import time, numpy as np, kcore as kc
from kcore.sklearn import GaussianProcessRegressor
seconds = 0
for seed in range({n_problems}):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(({n_rows}, {n_columns}))
    y = np.sin(X @ np.geomspace(1 + seed % 3, 0.3, {n_columns})) + 0.1 * rng.standard_normal({n_rows})
    model, start = GaussianProcessRegressor({kernel}), time.perf_counter()
    model.fit(X, (y - y.mean()) / y.std())
    seconds += time.perf_counter() - start
print(seconds)
"""


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_problems"), [(100, 2, 18), (1000, 2, 3), (300, 6, 6), (5000, 2, 3), (100_000, 2, 1)]
)
def test_the_fit_beside_the_release(bench, request, n_rows, n_columns, n_problems):
    if not (release := request.config.getoption("release")):
        pytest.skip("needs --release")
    kernel = "1 * kc.Matern() + kc.White()" if n_columns == 2 else "1 * kc.Matern(length_scale=[1] * 6) + kc.White()"
    command = [sys.executable, "-c", FITS.format(**locals())]
    times = [
        [float(subprocess.check_output(command, cwd=at)) for at in (Path(__file__).parents[1], release)]
        for _ in range(3)
    ]
    ours, theirs = np.min(times, axis=0)
    case = f"Fit `{kernel}` on standardised data, {n_rows:,} x {n_columns}: time over the release's"
    bench.figure(case, ours / theirs, at_most(1.3, aim=1))
