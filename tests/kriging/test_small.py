"""Small processes: kept translations, restarts that end early, and a few rows with their deviations."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import gaussian_process
from sklearn.gaussian_process import kernels as theirs

from kcore._learning.search import Point, lbfgs_beside
from kcore.sklearn import GaussianProcessRegressor
from kcore.sklearn._their_kernels import Translation
from tests.support.spies import spy

NEW = np.random.default_rng(1).random((5, 2))
FIXED = {"optimizer": None, "alpha": 1e-3}


def data(n_rows=25):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 2))
    return X, np.sin(4 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=n_rows)


def assert_predicts_as_theirs(model, kernel, X, y, new=NEW):
    expected = gaussian_process.GaussianProcessRegressor(kernel, **FIXED).fit(X, y).predict(new, return_std=True)
    assert_allclose(model.predict(new, return_std=True), expected, atol=1e-9)


@pytest.mark.parametrize("kernel", [2 * theirs.Matern() + theirs.WhiteKernel(0.1), theirs.DotProduct() ** 2], ids=str)
@pytest.mark.parametrize("n_rows", [1, 25])
def test_a_few_rows_with_their_deviations(kernel, n_rows):
    X, y = data(n_rows)
    model = GaussianProcessRegressor(kernel, **FIXED)
    for targets in (y, np.column_stack([y, y**2])):
        model.fit(X, targets)
        with spy(GaussianProcessRegressor, "_krige") as general:
            for new in (NEW[:1], NEW[1:3], NEW[2:]):
                assert_predicts_as_theirs(model, kernel, X, targets, new)
        assert not general.called


def test_a_kept_translation_follows_no_later_edit():
    (X, y), lengths = data(), np.array([0.7, 1.9])
    kernel = theirs.ConstantKernel(2.0) * theirs.RBF(lengths)
    kept = Translation.of(kernel, 2)
    model, lengths[:] = GaussianProcessRegressor(kernel, **FIXED).fit(X, y), 0.3
    original = theirs.ConstantKernel(2.0) * theirs.RBF(np.array([0.7, 1.9]))
    assert Translation.of(original, 2) is kept
    assert_allclose(kept.theta, original.theta)
    assert_predicts_as_theirs(model, original, X, y)
    assert_predicts_as_theirs(model.fit(X, y), kernel, X, y)


def test_bounds_belong_to_the_translation():
    X, y = data()
    for bounds, is_learned in [((1e-2, 1e2), True), ("fixed", False), ((1e-2, 1e2), True)]:
        model = GaussianProcessRegressor(theirs.RBF(3.0, bounds), alpha=0.01).fit(X, y)
        assert (model.kernel_.length_scale != 3) == is_learned


def test_fits_in_threads_share_a_translation():
    (X, y), kernel = data(), theirs.ConstantKernel() * theirs.RBF([1.0, 1.0])

    def theta(scale):
        return GaussianProcessRegressor(kernel, alpha=0.01).fit(X * scale, y).kernel_.theta

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(theta, [1, 2, 3, 4]))
    assert_allclose(found, list(map(theta, [1, 2, 3, 4])), atol=1e-9)


def test_restarts_reach_the_likelihood_that_scikit_learn_does():
    (X, y), kernel = data(), theirs.ConstantKernel() * theirs.RBF([1.0, 1.0])
    options = {"alpha": 0.01, "n_restarts_optimizer": 3, "random_state": 0}
    model = GaussianProcessRegressor(kernel, **options).fit(X, y)
    reference = gaussian_process.GaussianProcessRegressor(kernel, **options).fit(X, y)
    assert model.log_marginal_likelihood_value_ >= reference.log_marginal_likelihood_value_ - 1e-6
    assert_allclose(model.log_marginal_likelihood_value_, reference.log_marginal_likelihood(model.kernel_.theta))


@pytest.mark.parametrize(("start", "height", "end"), [(-1.5, 3, 0), (9, 3, 10), (9, -50, 10)])
def test_a_restart_ends_at_a_known_peak_or_finds_its_own(start, height, end):
    def objective(theta):
        top, center = (0, 0) if theta[0] < 2 else (height, 10)
        return top - (theta[0] - center) ** 2, -2 * (theta - center)

    peak = lbfgs_beside([Point(np.zeros(1), 0.0)], 5, objective, np.array([start], float), np.array([[-20.0, 20]]))
    assert_allclose([*peak.theta, peak.value], [end, height if end else 0], atol=1e-4)
    assert (peak[2] == 0) == (end == 0)  # no iterations are counted for a climb that ends early
