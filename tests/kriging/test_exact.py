"""On the exact route, GaussianProcessRegressor gives scikit-learn's values."""

import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import gaussian_process
from sklearn.gaussian_process import kernels

import kcore as kc
from kcore.sklearn import GaussianProcessRegressor
from kcore.sklearn._their_kernels import runs_in_python, translated
from tests.kriging.formulas import sites
from tests.support import their_tests

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, NEW = 3 * sites(40), 3 * sites(9, seed=1)
Y = np.column_stack([np.sin(X.sum(axis=1)), 5 + 3 * X[:, 0] ** 2]) + 0.2 * sites(40, seed=2)


class Halved(kernels.RBF):
    """A subclass with a formula of its own."""

    def __call__(self, X, Y=None, eval_gradient=False):
        return super().__call__(X / 2, None if Y is None else Y / 2, eval_gradient)


NOISE = kernels.WhiteKernel(0.1)
#: name -> (the kernel, whether some part of it runs in Python)
KERNELS = {
    "RBF": (2 * kernels.RBF([1, 2]) + NOISE, False),
    "fixed": (kernels.ConstantKernel(2, "fixed") * kernels.Matern(0.7, nu=2.5) + NOISE, False),
    "RationalQuadratic": (kernels.RationalQuadratic(0.8, 1.5) + NOISE, False),
    "half fixed": (kernels.RationalQuadratic(0.8, 1.5, length_scale_bounds="fixed") + NOISE, False),
    "DotProduct": (kernels.DotProduct(0.5) ** 2 + NOISE, False),
    "kcore's inside": (NOISE + kc.Wendland(3.0), False),
    "root": (2 * kernels.RBF(1.5) ** 0.5 + NOISE, True),
    "noise inside": ((kernels.RBF(1.5) + NOISE) ** 1.5, True),
    "subclass": (NOISE + Halved([0.5, 1]), True),
}


def assert_same_model(ours, theirs, new=NEW, rtol=1e-9):
    assert_allclose(ours.log_marginal_likelihood_value_, theirs.log_marginal_likelihood_value_, rtol=rtol)
    for options in ({"return_std": True}, {"return_cov": True}):
        for found, expected in zip(ours.predict(new, **options), theirs.predict(new, **options), strict=True):
            assert_allclose(found, expected, atol=rtol * abs(expected).max(), rtol=0, strict=True)


def both(kernel, rows=X, y=Y[:, 0], **options):
    classes = GaussianProcessRegressor, gaussian_process.GaussianProcessRegressor
    return [each(kernel, **options).fit(rows, y) for each in classes]


@pytest.mark.parametrize(("kernel", "is_in_python"), KERNELS.values(), ids=KERNELS)
def test_their_kernels(kernel, is_in_python):
    assert runs_in_python(translated(kernel, 2)) == is_in_python
    ours, theirs = both(kernel, y=Y, optimizer=None)
    assert (ours.method_, ours.kernel_) == ("exact", kernel)
    assert_same_model(ours, theirs)
    theta = kernel.theta + 0.3
    expected = np.hstack(theirs.log_marginal_likelihood(theta, eval_gradient=True))
    assert_allclose(np.hstack(ours.log_marginal_likelihood(theta, eval_gradient=True)), expected, rtol=1e-9)

    for rank in (0, 4):
        model = GaussianProcessRegressor(kernel, optimizer=None, method="neighbors", neighbors=5, rank=rank).fit(X, Y)
        likelihood, steps = model.log_marginal_likelihood, 1e-4 * np.eye(len(theta))
        slopes = [(likelihood(theta + step) - likelihood(theta - step)) / 2e-4 for step in steps]
        assert model.rank_ == rank
        assert_allclose(likelihood(theta, eval_gradient=True)[1], slopes, rtol=1e-5)


def test_auto_keeps_a_python_kernel_exact(monkeypatch):
    monkeypatch.setattr("kcore._solvers.gaussian_process.fitting.SMALL", 10)
    models = (GaussianProcessRegressor(KERNELS[name][0], optimizer=None).fit(X, Y) for name in ("RBF", "subclass"))
    assert [model.method_ for model in models] == ["neighbors", "exact"]


def test_a_periodic_kernel_of_theirs():
    ours, theirs = both(kernels.ExpSineSquared(1.2, 2.5) + NOISE, X[:, :1], optimizer=None)
    assert isinstance(ours._own_kernel().k1, kc.Periodic)
    assert_same_model(ours, theirs, NEW[:, :1])
    found, expected = (np.hstack(each.log_marginal_likelihood([0.1, 0.7, -1], True)) for each in (ours, theirs))
    assert_allclose(found, expected, rtol=1e-9)


def test_a_first_step_to_an_undefined_likelihood_does_not_end_the_search():
    start = 1 * kc.Linear().exp() + kc.White(0.1)
    model = GaussianProcessRegressor(start).fit(X / 3, np.sin(4 * X[:, 0] / 3) + Y[:, 0] / 9)
    slope = model.log_marginal_likelihood(start.theta, eval_gradient=True)[1]
    assert model.log_marginal_likelihood(np.clip(start.theta + slope, *start.bounds.T)) == -np.inf
    assert_allclose(model.log_marginal_likelihood(model.kernel_.theta, eval_gradient=True)[1], 0, atol=0.01)


def test_a_python_kernel_on_more_rows_than_one_window():
    rows = 9 * sites(1000)
    ours, theirs = both(KERNELS["noise inside"][0], rows, np.sin(rows[:, 0]), optimizer=None)
    found, expected = (np.hstack(each.log_marginal_likelihood([0.1, -1], True)) for each in (ours, theirs))
    assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :1], Y], ids=["flat", "a column", "two targets"])
@pytest.mark.parametrize("normalize_y", [False, True])
@pytest.mark.parametrize("alpha", [0.1, np.array([0.1]), np.linspace(0.01, 1, 40)], ids=["number", "one", "each"])
def test_arguments(y, normalize_y, alpha):
    ours, theirs = both(KERNELS["RBF"][0], y=y, alpha=alpha, normalize_y=normalize_y, optimizer=None)
    assert_same_model(ours, theirs)
    for name in ("L_", "alpha_", "y_train_", "X_train_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10, strict=True)
    assert_allclose(ours.sample_y(NEW, 3, random_state=4), theirs.sample_y(NEW, 3, random_state=4), atol=1e-8)


@pytest.mark.parametrize("kernel", [None, KERNELS["RBF"][0], KERNELS["half fixed"][0]], ids=repr)
def test_the_same_optimum(kernel):
    ours, theirs = both(kernel, alpha=0.01, n_restarts_optimizer=2, random_state=0)
    assert_allclose(ours.kernel_.theta, theirs.kernel_.theta, atol=1e-4)
    assert_same_model(ours, theirs, rtol=1e-4)


def test_a_kcore_kernel_is_its_twin():
    ours = GaussianProcessRegressor(2 * kc.Matern(nu=np.inf, length_scale=[1, 2]) + kc.White(0.1)).fit(X, Y[:, 0])
    assert_same_model(ours, both(KERNELS["RBF"][0])[1], rtol=1e-4)


@pytest.mark.parametrize("n_targets", [None, 3])
@pytest.mark.parametrize("options", [{"return_std": True}, {"return_cov": True}], ids=str)
def test_the_prior(n_targets, options):
    classes = GaussianProcessRegressor, gaussian_process.GaussianProcessRegressor
    ours, theirs = (each(KERNELS["RBF"][0], n_targets=n_targets).predict(NEW, **options) for each in classes)
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected, atol=1e-12, strict=True)


def test_the_gradient_needs_no_array_for_each_parameter():
    rows = sites(600, 40)
    model = GaussianProcessRegressor(kc.RBF([0.1] * 40) + kc.White(), optimizer=None).fit(rows, rows[:, 0])
    tracemalloc.start()
    try:
        model.log_marginal_likelihood(model.kernel_.theta, eval_gradient=True)
        assert tracemalloc.get_traced_memory()[1] < 3 * 8 * 600**2
    finally:
        tracemalloc.stop()


def test_their_own_tests():
    outcomes = their_tests.run(their_tests.GAUSSIAN_PROCESS)
    failed = {re.sub(r"\[.*", "", each.test) for each in outcomes if not each.passed}
    assert failed == {"test_gpr_correct_error_message", "test_gpr_fit_error"}  # which ask for their wording
    assert sum(each.passed and each.calls_kcore for each in outcomes) >= 100


@pytest.mark.parametrize(
    "k",
    [
        1 * kc.Matern() + kc.White(),
        (kc.Matern() * 2).on([0]) * kc.RBF(0.1).on([1]) + kc.White().on([0]),
        3 * (kc.Matern() + kc.White()),
    ],
    ids=repr,
)
def test_the_fit_does_not_depend_on_the_units_of_y(k):
    """Multiplying y by c multiplies the best kernel by c squared, and so lowers the likelihood by n log c."""
    points = sites(150)
    y = np.sin(6 * points[:, 0]) + 0.1 * np.random.default_rng(0).normal(size=150)
    best = gaussian_process.GaussianProcessRegressor(k, alpha=0).fit(points, y).log_marginal_likelihood_value_
    for unit in 1e-3, 10, 1000:
        model = GaussianProcessRegressor(k, alpha=0).fit(points, unit * y)
        assert model.method_ == "exact"
        assert model.log_marginal_likelihood_value_ + 150 * np.log(unit) > best - 0.01
