"""Gaussian processes, the sparse factor, and the sparse solves that it preconditions."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial import KDTree
from sklearn import gaussian_process
from sklearn.gaussian_process import kernels

import kcore as kc
from bench.harness.memory import peak_memory
from bench.harness.targets import NO_TARGET, at_least, at_most
from bench.inputs import uniform_points
from bench.test_interrupts import seconds_to_answer
from kcore.sklearn import GaussianProcessRegressor
from tests.support.shared import load_data


def heaton(split):
    rows = load_data("heaton_satellite").query("split == @split")
    return np.ascontiguousarray(rows[["lon", "lat"]]), rows["temperature"].to_numpy()


def krige(X, y, new):
    model = GaussianProcessRegressor(1 * kc.Matern(nu=0.5) + kc.White(), trend="linear").fit(X, y)
    return model.predict(new, return_std=True)


def scores(mean, std, y):
    """The RMSE, the continuous ranked probability score, and the percentage within the 95% intervals."""
    z = (y - mean) / std
    crps = std * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    return np.sqrt(np.mean((y - mean) ** 2)), crps.mean(), 100 * np.mean(np.abs(z) < stats.norm.ppf(0.975))


def test_heaton(bench):
    new, y = heaton("test")
    rmse, crps, coverage = scores(*krige(*heaton("train"), new), y)
    bench.figure("heaton_satellite: RMSE", rmse, at_most(1.6, aim=1.52))
    bench.figure("The same: CRPS", crps, at_most(0.82, aim=0.79))
    for target in (at_least(93), at_most(97)):
        bench.figure("The same: coverage of the 95% intervals", coverage, target, unit="%")


def by_gpboost(X, y, new):
    import gpboost

    options = {"cov_function": "matern", "cov_fct_shape": 0.5, "gp_approx": "vecchia", "num_neighbors": 30}
    model = gpboost.GPModel(gp_coords=X, num_parallel_threads=kc.get_num_threads(), **options)
    model.fit(y=y, X=np.insert(X, 0, 1, axis=1))
    return model.predict(gp_coords_pred=new, X_pred=np.insert(new, 0, 1, axis=1), predict_var=True)


def test_heaton_against_gpboost(bench):
    pytest.importorskip("gpboost")
    (X, y), (new, expected), results = heaton("train"), heaton("test"), []
    # Numba turns on nested OpenMP for its whole process, which makes GPBoost several times slower.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        apart.submit(by_gpboost, X[::1000], y[::1000], new[:1]).result()  # starts the process off the clock
        peers = {"GPBoost": lambda: results.append(apart.submit(by_gpboost, X, y, new).result())}
        case = "heaton_satellite: fit and prediction"
        bench.speedup(case, lambda: krige(X, y, new), peers, at_least(4, aim=10), compare=False)
    rmse, crps, _ = scores(results[0]["mu"], np.sqrt(results[0]["var"]), expected)
    bench.figure("The same: GPBoost's RMSE", rmse)
    bench.figure("The same: GPBoost's CRPS", crps)


def exact_problem(n_rows):
    rng = np.random.default_rng(0)
    X, kernel = rng.standard_normal((n_rows, 6)), 1 * kernels.RBF([1.5] * 6) + kernels.WhiteKernel(0.1)
    return kernel, X, np.sin(X @ np.geomspace(1, 0.1, 6)) + 0.1 * rng.standard_normal(n_rows)


def test_exact_likelihood(bench):
    kernel, X, y = exact_problem(2000)
    classes = GaussianProcessRegressor, gaussian_process.GaussianProcessRegressor
    ours, theirs = (each(kernel, optimizer=None).fit(X, y).log_marginal_likelihood for each in classes)
    bench.speedup(
        "Exact likelihood with its gradient, 2,000 x 6",
        lambda: np.hstack(ours(kernel.theta, eval_gradient=True)),
        {"scikit-learn": lambda: np.hstack(theirs(kernel.theta, eval_gradient=True))},
        at_least(4, aim=8),
        tolerance=1e-9,
    )


def test_exact_likelihood_at_new_thetas(bench):
    kernel, X, y = exact_problem(50)
    thetas = kernel.theta + 0.1 * np.random.default_rng(0).normal(size=(11, 200, len(kernel.theta)))

    def stepping(regressor):
        """Each call takes the next 200 values of theta."""
        likelihood, rounds = regressor(kernel, optimizer=None).fit(X, y).log_marginal_likelihood, iter(thetas)
        return lambda: np.hstack([likelihood(theta, eval_gradient=True) for theta in next(rounds)][-1])

    bench.speedup(
        "Exact likelihood with its gradient at 200 new thetas, 50 x 6",
        stepping(GaussianProcessRegressor),
        {"scikit-learn": stepping(gaussian_process.GaussianProcessRegressor)},
        at_least(2, aim=4),
        tolerance=1e-9,
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_rows", [50, 1000])
def test_exact_fit(bench, n_rows):
    kernel, X, y = exact_problem(n_rows)
    bench.speedup(
        f"Exact fit and prediction, {n_rows:,} x 6",
        lambda: GaussianProcessRegressor(kernel).fit(X, y).predict(X + 0.1),
        {"scikit-learn": lambda: gaussian_process.GaussianProcessRegressor(kernel).fit(X, y).predict(X + 0.1)},
        tolerance=1e-3,
    )


#: nu, the length scales, and the target
FIELDS = [
    (1.5, [0.05, 0.5], at_most(1.03, aim=1.01)),
    (2.5, [0.1, 0.4, 2], at_most(1.03, aim=1.01)),
    (2.5, [0.3, 0.5, 1, 2, 5, 20], at_most(1.03, aim=1.01)),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("nu", "scales", "target"), FIELDS, ids=["2-D", "3-D", "6-D"])
def test_anisotropic_field(bench, nu, scales, target):
    """The exact predictor has the true kernel. The other starts with each parameter 30 times too high or too low."""
    rng, field = np.random.default_rng(0), 2 * kc.Matern(nu=nu, length_scale=scales)
    X, true = rng.random((9000, len(scales))), field + kc.White(0.01)
    latent = np.linalg.cholesky(field(X) + 1e-9 * np.eye(9000)) @ rng.standard_normal(9000)
    y, start = latent + 0.1 * rng.standard_normal(9000), true.theta + np.log(30) * (-1) ** np.arange(true.n_dims)
    models = (
        GaussianProcessRegressor(true.clone_with_theta(start), method="neighbors"),
        GaussianProcessRegressor(true, method="exact", optimizer=None),
    )
    ours, best = (model.fit(X[:6000], y[:6000]).predict(X[6000:]) for model in models)
    case = f"Anisotropic field, 6,000 x {len(scales)}: RMSE over the exact predictor's"
    for name, truth, own in ((case, y, target), ("The same, against the field without its noise", latent, NO_TARGET)):
        bench.figure(name, np.linalg.norm(ours - truth[6000:]) / np.linalg.norm(best - truth[6000:]), own)


def simulated(n_rows):
    """Training rows and a tenth as many new ones, from an exponential covariance with noise."""
    X = np.random.default_rng(0).random((n_rows + n_rows // 10, 2))
    y = kc.factor(2 * kc.Matern(nu=0.5, length_scale=0.05), X, ridge=0.01).sample(1)[:, 0]
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def krige_and_save(X, y, new, path):
    start = time.perf_counter()
    mean, std = krige(X, y, new)
    np.savez(path, seconds=time.perf_counter() - start, mean=mean, std=std)


def test_a_million_points(bench, tmp_path):
    costs = []
    for n_rows in (100_000, 1_000_000):
        X, y, new, expected = simulated(n_rows)
        peak = peak_memory(krige_and_save, X, y, new, tmp_path / "found.npz").peak
        with np.load(tmp_path / "found.npz") as found:
            assert 94 < scores(found["mean"], found["std"], expected)[2] < 96
            costs.append((float(found["seconds"]), peak / 1e9))
    (seconds, peak), ratios = costs[1], np.divide(costs[1], costs[0])
    bench.figure("A million 2-D points: fit, and predict 100,000 with variances", seconds, unit="s")
    bench.figure("The same: peak memory", peak, at_most(2), unit="GB")
    bench.figure("The same: time over that of a tenth as many", ratios[0], at_most(13))
    bench.figure("The same: memory over that of a tenth as many", ratios[1], at_most(13))
    start = time.perf_counter()
    kc.factor(kc.Matern(nu=0.5, length_scale=0.05), X, ridge=0.01)
    bench.figure("`factor` of a million 2-D points", time.perf_counter() - start, unit="s")


@pytest.mark.parametrize("n_rows", [5000, 200_000])
def test_sparse_solve(bench, n_rows):
    (X, radius), y = uniform_points(n_rows, 2, neighbors=50), np.random.default_rng(1).standard_normal(n_rows)
    start = time.perf_counter()
    found = kc.solve(kc.Wendland(radius), X, y, 1e-6)
    seconds, tree = time.perf_counter() - start, KDTree(X)
    pairs = tree.sparse_distance_matrix(tree, radius, output_type="ndarray")
    values = (1 - pairs["v"] / radius) ** 4 * (4 * pairs["v"] / radius + 1)
    product = np.bincount(pairs["i"], values * found.coefficients[pairs["j"]]) + 1e-6 * found.coefficients
    residual = np.linalg.norm(y - product) / np.linalg.norm(y)
    assert (found.converged, found.method) == (True, "sparse")
    assert_allclose(found.residual, residual, rtol=0.01)
    bench.figure(f"`solve`, Wendland, {n_rows:,} points, ridge 1e-6: true residual", residual, at_most(1e-6))
    bench.figure(f"The same, in {found.iterations} iterations", seconds, unit="s")


def test_ctrl_c_in_a_gaussian_process(bench):
    X, y, new, _ = simulated(200_000)
    model = GaussianProcessRegressor(1 * kc.Matern() + kc.White(), optimizer=None).fit(X, y)
    calls = [lambda: krige(X, y, new), lambda: model.predict(X), lambda: kc.factor(kc.Matern(), X, ridge=1)]
    bench.figure("Ctrl-C: the longest wait", max(map(seconds_to_answer, calls)), at_most(0.3), unit="s")
