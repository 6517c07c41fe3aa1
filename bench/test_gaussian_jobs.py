"""The Gaussian process's jobs beside regression: classes, counts, validation, simulation and optimisation."""

import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special, stats
from sklearn import gaussian_process
from sklearn.gaussian_process import kernels

import kcore as kc
from bench.fields import FIELDS, frequencies, waves
from bench.harness.memory import peak_memory
from bench.harness.targets import at_least, at_most
from examples.optimise_function import hartmann, maximise
from kcore import plot
from kcore.sklearn import GaussianProcessClassifier, GaussianProcessRegressor


def responses(kind, n_rows, n_new):
    """Training rows and new ones, with classes or counts that follow a Matérn field."""
    rng = np.random.default_rng(n_rows)
    X = rng.random((n_rows + n_new, 2))
    field = waves(frequencies(2, 0.1, 1.5, seed=1))(X)
    y = rng.poisson(np.exp(field)) if kind == "counts" else rng.binomial(1, special.expit(2 * field))
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def log_loss(kind, y, means):
    return -(stats.poisson if kind == "counts" else stats.bernoulli).logpmf(y, means).mean()


def test_classifier_against_scikit_learn(bench):
    (X, y, new, expected), results = responses("classes", 2000, 2000), []

    def classify(cls):
        return cls(1 * kernels.RBF()).fit(X, y).predict_proba(new)[:, 1]

    peers = {"scikit-learn": lambda: results.append(classify(gaussian_process.GaussianProcessClassifier))}
    case, target = "Classifier, 2,000 x 2: fit and prediction", at_least(10, aim=30)
    ours = bench.speedup(case, lambda: classify(GaussianProcessClassifier), peers, target, compare=False)
    ratio = log_loss("classes", expected, ours) / log_loss("classes", expected, results[0])
    bench.figure("The same: log loss over scikit-learn's", ratio, at_most(1.005))


def by_kcore(kind, X, y, new):
    if kind == "counts":
        return GaussianProcessRegressor(1 * kc.Matern(), likelihood="poisson").fit(X, y).predict(new)
    return GaussianProcessClassifier(1 * kc.Matern()).fit(X, y).predict_proba(new)[:, 1]


def by_gpboost(kind, X, y, new):
    """A whole fit takes it most of an hour. So it gets the true parameters, and simulates its variances 20 times."""
    import gpboost

    options = {"cov_function": "matern", "cov_fct_shape": 1.5, "gp_approx": "vecchia", "num_neighbors": 30}
    likelihood = "poisson" if kind == "counts" else "bernoulli_logit"
    model = gpboost.GPModel(gp_coords=X, likelihood=likelihood, num_parallel_threads=kc.get_num_threads(), **options)
    model.set_prediction_data(nsim_var_pred=20)
    truth = np.array([1 if kind == "counts" else 4, 0.1])
    return model.predict(y=y, gp_coords_pred=new, cov_pars=truth, predict_response=True)["mu"]


@pytest.mark.parametrize("kind", ["classes", "counts"])
def test_against_gpboost(bench, kind):
    pytest.importorskip("gpboost")
    (X, y, new, expected), results = responses(kind, 100_000, 10_000), []
    # Numba turns on nested OpenMP for its whole process, which makes GPBoost several times slower.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        apart.submit(by_gpboost, kind, X[:100], y[:100], new[:1]).result()  # starts the process off the clock
        peers = {"GPBoost": lambda: results.append(apart.submit(by_gpboost, kind, X, y, new).result())}
        case = f"{kind.capitalize()}, 100,000 x 2: fit and predict 10,000, against GPBoost's prediction alone"
        ours = bench.speedup(case, lambda: by_kcore(kind, X, y, new), peers, at_least(3, aim=10), compare=False)
    ratio = log_loss(kind, expected, ours) / log_loss(kind, expected, results[0])
    bench.figure("The same: log loss over GPBoost's", ratio, at_most(1.01))
    bench.figure("The same: peak memory", peak_memory(by_kcore, kind, X, y, new).peak / 1e9, at_most(1), unit="GB")


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


@pytest.mark.parametrize("name", ["Matérn 0.5, 2-D", "Matérn 1.5, 2-D", "RBF, 2-D, noisy"])
def test_validation_and_simulation(bench, name):
    X, y, *_ = FIELDS[name].data(20_000)
    model, to_fit = timed(GaussianProcessRegressor(FIELDS[name].start, trend="constant").fit, X, y)
    (mean, std), seconds = timed(model.leave_one_out)
    assert np.std((y - mean) / std) == pytest.approx(1, abs=0.03)
    bench.figure(f"{name}, 20,000 rows: `leave_one_out`'s time over the fit's", seconds / to_fit, at_most(2, aim=0.5))

    grid = np.indices((300, 300)).reshape(2, -1).T / 299
    (mean, std), to_predict = timed(model.predict, grid, return_std=True)
    draws, seconds = timed(model.sample_y, grid, 100)
    assert np.std((draws.T - mean) / std) == pytest.approx(1, abs=0.03)
    case = "The same: 100 draws on a 300 x 300 grid, time over `predict` with deviations"
    bench.figure(case, seconds / to_predict, at_most(3, aim=1))
    bench.figure(
        "The same: their peak memory", peak_memory(model.sample_y, grid, 100).peak / 1e9, at_most(1), unit="GB"
    )


def test_variogram(bench):
    X, kernel = np.random.default_rng(0).random((10**6, 2)), 1 * kc.Matern() + kc.White()
    _, seconds = timed(plot.variogram, X, np.sin(20 * X).sum(axis=1), kernel, ax=Figure().subplots())
    bench.figure("`plot.variogram` of a million rows, with a kernel", seconds, unit="s")


def by_botorch(X, n_evaluations, seed):
    """The loop of BoTorch's introduction, with its default model."""
    import torch
    from botorch import acquisition, fit_gpytorch_mll, models, optim
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    y, cube = hartmann(X), torch.tensor([[0.0] * 6, [1.0] * 6], dtype=torch.float64)
    while len(y) < n_evaluations:
        with warnings.catch_warnings(action="ignore"):
            model = models.SingleTaskGP(torch.tensor(X), torch.tensor(y[:, None]))
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
            improvement = acquisition.LogExpectedImprovement(model, y.max())
            chosen = optim.optimize_acqf(improvement, cube, q=1, num_restarts=10, raw_samples=512)[0].numpy()
        X, y = np.vstack([X, chosen]), np.append(y, hartmann(chosen))
    return y


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_optimisation_against_botorch(bench):
    pytest.importorskip("botorch")
    starts, results = [stats.qmc.Sobol(6, rng=seed).random(16) for seed in range(5)], []
    ours = bench.speedup(
        "Optimising Hartmann's 6-D function, 100 evaluations, five seeds",
        lambda: np.array([maximise(hartmann, X, 100).max() for X in starts]),
        {"BoTorch": lambda: results.append([by_botorch(X, 100, seed).max() for seed, X in enumerate(starts)])},
        at_least(5, aim=15),
        compare=False,
    )
    bench.figure("The same: median best value", np.median(ours))
    bench.figure("The same: BoTorch's, less that", np.median(results[0]) - np.median(ours), at_most(0.1, aim=0))
