"""Gaussian processes beyond 4,096 rows, on fields of many kinds. Errors are against the field without its noise."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pytest
from sklearn import gaussian_process
from sklearn.gaussian_process import kernels

import kcore as kc
from bench.fields import FIELDS
from bench.harness.memory import peak_memory
from bench.harness.targets import NO_TARGET, at_least, at_most
from kcore.sklearn import GaussianProcessRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def error(mean, data):
    return np.sqrt(np.mean((mean - data.truth) ** 2))


def timed(model, data, rows=slice(None)):
    """The means, the standard deviations, and a line that says how the fit went."""
    start = time.perf_counter()
    mean, std = model.fit(data.X[rows], data.y[rows]).predict(data.new, return_std=True)
    return mean, std, f"{model.method_}, rank {model.rank_}, {time.perf_counter() - start:.1f} s"


def report_range(bench, case, values, low, high, unit=""):
    for pick, target in ((min, low), (max, high)):
        if target is not None:
            name = pick(values, key=values.get)
            bench.figure(f"{case}: {pick.__name__} ({name})", values[name], target, unit=unit)


@pytest.mark.parametrize("n_rows", [5000, 10_000, 40_000])
def test_fixed_kernels(bench, n_rows):
    """At 40,000 rows, the exact model has 4,096 of them."""
    errors, stds, is_whole = {}, {}, n_rows <= 10_000
    for name, field in FIELDS.items():
        data, some = field.data(n_rows), np.random.default_rng(0).permutation(n_rows)[: None if is_whole else 4096]
        mean, std, route = timed(GaussianProcessRegressor(field.with_noise, optimizer=None), data)
        best = timed(GaussianProcessRegressor(field.with_noise, optimizer=None, method="exact"), data, some)
        errors[name], stds[name] = error(mean, data) / error(best[0], data), std.mean() / best[1].mean()
        print(f"{n_rows:,} rows, {name}: {route}; error {errors[name]:.3f}, std {stds[name]:.3f} of the exact")
    case = f"{n_rows:,} rows, fixed kernels"
    if is_whole:
        report_range(bench, f"{case}: error over the exact", errors, None, at_most(1.05, aim=1.01))
        report_range(bench, f"{case}: std over the exact", stds, at_least(0.9, aim=0.98), at_most(1.15, aim=1.02))
    else:
        report_range(bench, f"{case}: error over the exact on 4,096", errors, None, at_most(1))


@pytest.mark.parametrize("n_rows", [10_000, 40_000])
def test_learned_kernels(bench, n_rows):
    coverages, noises = {}, {}
    for name, field in FIELDS.items():
        if field.noise:
            data, model = field.data(n_rows), GaussianProcessRegressor(field.start)
            mean, std, route = timed(model, data)
            coverages[name] = 100 * np.mean(np.abs(mean - data.measured) < 1.96 * std)
            noises[name] = np.exp(model.kernel_.theta[-1]) / field.noise**2
            print(f"{n_rows:,} rows, {name}: {route}; coverage {coverages[name]:.1f}%, noise {noises[name]:.2f}")
    case = f"{n_rows:,} rows, learned kernels"
    report_range(bench, f"{case}: coverage", coverages, at_least(92), at_most(98), unit="%")
    report_range(bench, f"{case}: noise over the true", noises, at_least(0.7), at_most(1.3))


def report_race(bench, case, data, ours, theirs, target, error_target):
    """The peers take minutes, so each side runs once."""
    seconds, errors = [], []
    for function in (ours, theirs):
        start = time.perf_counter()
        errors.append(error(function(data), data))
        seconds.append(time.perf_counter() - start)
    bench.figure(f"{case}: {seconds[0]:.1f} s for {seconds[1]:.0f} s", seconds[1] / seconds[0], target, unit="x")
    bench.figure(f"The same: error of {errors[0]:.4f} over the peer's", errors[0] / errors[1], error_target)


def with_their_kernel(regressor, data):
    return regressor(1 * kernels.RBF() + kernels.WhiteKernel()).fit(data.X, data.y).predict(data.new, True)[0]


def test_against_scikit_learn(bench):
    sides = (
        partial(with_their_kernel, each)
        for each in (GaussianProcessRegressor, gaussian_process.GaussianProcessRegressor)
    )
    case, data = "6,000 x 20, against scikit-learn", FIELDS["RBF, 20-D"].data(6000)
    report_race(bench, case, data, *sides, at_least(5, aim=20), NO_TARGET)


def by_kcore(data):
    return (
        GaussianProcessRegressor(1 * kc.RBF(1) + kc.White()).fit(data.X, data.y).predict(data.new, return_std=True)[0]
    )


def by_gpboost(data):
    """Of its approximations, this one has by far the smallest error here."""
    import gpboost

    options = {"cov_function": "gaussian", "gp_approx": "full_scale_vecchia"}
    model = gpboost.GPModel(gp_coords=data.X, num_parallel_threads=kc.get_num_threads(), **options)
    return model.fit(y=data.y).predict(gp_coords_pred=data.new, predict_var=True)["mu"]


def test_against_gpboost(bench):
    pytest.importorskip("gpboost")
    data, case = FIELDS["RBF, 10-D"].data(100_000), "100,000 x 10, against GPBoost"
    # Numba turns on nested OpenMP for its whole process, which makes GPBoost several times slower.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        apart.submit(error, data.truth, data).result()  # starts the process off the clock
        sides = by_kcore, lambda data: apart.submit(by_gpboost, data).result()
        report_race(bench, case, data, *sides, at_least(4, aim=15), at_most(1))
    bench.figure("The same: peak memory", peak_memory(by_kcore, data).peak / 1e9, at_most(3), unit="GB")


@pytest.mark.parametrize("method", ["auto", "neighbors"])
@pytest.mark.parametrize("name", ["space times time", "drifting seasons"])
def test_products_of_kernels_scale(bench, name, method):
    seconds = []
    for n_rows in (20_000, 200_000):
        data, start = FIELDS[name].data(n_rows, n_rows // 10), time.perf_counter()
        route = timed(GaussianProcessRegressor(FIELDS[name].start, method=method), data)[2]
        seconds.append(time.perf_counter() - start)
        print(f"{n_rows:,} rows, {name}: {route}")
    case = f"{name}, {method}: time of 200,000 rows over that of 20,000"
    bench.figure(case, seconds[1] / seconds[0], at_most(15, aim=11))
