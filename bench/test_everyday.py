"""Small jobs, single rows and every distance. With -s, each case is printed."""

import runpy
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance
from sklearn import gaussian_process, svm
from sklearn.gaussian_process import kernels as gp

import kcore as kc
import kcore.sklearn as ks
from bench.harness.agreement import assert_agree
from bench.harness.targets import at_least, at_most
from bench.harness.timing import on_new_pages
from bench.inputs import normal_pair
from bench.jobs import METRICS, for_metric, jobs
from tests.support import shared

pytestmark = pytest.mark.filterwarnings("ignore")  # of convergence, and of scikit-learn's deprecations

#: The kernel and options of two common Bayesian optimisers.
OPTIMISERS = {
    "one length scale, five restarts": (gp.Matern(nu=2.5), {"alpha": 1e-6, "n_restarts_optimizer": 5}),
    "a length scale for each column": (gp.ConstantKernel() * gp.Matern(np.ones(6), nu=2.5) + gp.WhiteKernel(), {}),
}


def is_function(label):
    return not label.startswith(("SV", "One", "Kernel", "Gaussian", "Neighbors", "Reference"))


def checked(cases):
    """The functions' results must agree. Those of the estimators differ by their tolerances, and have tests."""
    for label, ours, theirs in cases:
        if is_function(label):
            found, expected = (each[-1] if isinstance(each, tuple) else each for each in (ours(), theirs()))
            if found.dtype.kind == "i":  # float32's rounding may break a tie the other way
                assert np.mean(found == expected) > 0.5, label
            else:
                scale = max(1, np.nanmax(abs(expected), initial=0))
                assert_allclose(found, expected, rtol=1e-3, atol=2e-3 * scale, err_msg=label)
        yield label, ours, theirs


def test_whole_jobs(bench, request):
    seed = request.config.getoption("seed")
    rows = bench.ratios(checked(jobs(seed)), min_seconds=50e-6)
    targets = at_least(0.9, aim=1.2), at_least(3, aim=5)
    bench.worst_and_median(f"Whole jobs, seed {seed}", "scikit-learn or SciPy", rows, *targets, listed=5)


def test_slow_cases(bench):
    script = runpy.run_path(str(shared.find(".", "slow_cases.py")))
    cases = (case for group in ("svm_cases", "distance_cases") for case in script[group]())
    rows = bench.ratios((label, ours, theirs) for label, theirs, ours in cases if "other method" not in label)
    bench.worst_and_median("Everyday SVMs and distances", "scikit-learn", rows, at_least(1, aim=2), listed=5)


def test_many_classes(bench):
    random, y = np.random.default_rng(0), np.arange(800) % 200
    X = random.normal(size=(800, 16)) + random.normal(size=(200, 16))[y]
    ours, theirs = ks.SVC(), svm.SVC()
    case, peers = "Fit `SVC` on 200 classes of 4 rows", {"scikit-learn": partial(theirs.fit, X, y)}
    bench.speedup(case, partial(ours.fit, X, y), peers, at_least(1, aim=2), compare=False)
    assert_array_equal(ours.support_, theirs.support_)


@pytest.mark.parametrize("name", OPTIMISERS)
@pytest.mark.parametrize("n_rows", [30, 100, 300])
@pytest.mark.parametrize("step", ["refit", "one row with its deviation"])
def test_bayesian_optimisation(bench, step, n_rows, name):
    random, (kernel, options) = np.random.default_rng(n_rows), OPTIMISERS[name]
    X, new = random.random((n_rows, 6)), random.random((1, 6))
    y = np.sin(5 * X[:, 0]) * X[:, 1] + X[:, 2] ** 2 + 0.01 * random.normal(size=n_rows)
    models = [
        module.GaussianProcessRegressor(kernel, normalize_y=True, random_state=0, **options).fit(X, y)
        for module in (ks, gaussian_process)
    ]
    assert models[0].log_marginal_likelihood_value_ > models[1].log_marginal_likelihood_value_ - 0.01
    ours, theirs = (partial(m.fit, X, y) if step == "refit" else partial(m.predict, new, True) for m in models)
    case, calls = f"Gaussian process, {n_rows} x 6, {name}: {step}", 300 // n_rows if step == "refit" else 200
    bench.speedup(case, ours, {"scikit-learn": theirs}, at_least(1.5, aim=4), calls=calls, compare=False)


@pytest.mark.parametrize("function", ["cdist", "pdist"])
def test_every_metric(bench, function):
    def cases():
        for metric in METRICS:
            rows, options = for_metric(metric, *normal_pair()[: 2 if function == "cdist" else 1])
            ours, theirs = (
                partial(getattr(module, function), *rows, metric, **options) for module in (kc.scipy, distance)
            )
            assert_agree(*(np.nan_to_num(each(), copy=False) for each in (ours, theirs)), name=metric)
            yield metric, on_new_pages(ours), theirs

    targets = at_least(2, aim=3), at_least(4, aim=8)
    bench.worst_and_median(f"`{function}`, 4,000 x 16", "SciPy", bench.ratios(cases()), *targets, listed=3)


def test_memory_of_pdist(bench):
    table = shared.load_data("adult").iloc[:20_000, :-1]
    case = "`pdist` of 20,000 rows of adult under `Gower`: peak memory over the result's"
    bench.memory(case, kc.scipy.pdist, (table, kc.Gower()), at_most(1.1))
