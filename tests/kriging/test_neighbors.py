"""The neighbours route, and trends on both routes."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import kernels

import kcore as kc
from kcore._chunks import row_slices
from kcore._prepare.sample import Sample
from kcore._run import conditionals
from kcore._solvers.gaussian_process import conditioning_sets, learning, local, ordering, scoring
from kcore._solvers.gaussian_process.approximate import Approximate
from kcore.sklearn import GaussianProcessRegressor
from tests.kriging import formulas
from tests.kriging.formulas import basis_of, draw, matern, sites
from tests.support.teams import on_threads

SCALES = np.array([0.1, 0.9])
TRUE = 2 * kc.Matern(length_scale=SCALES) + kc.White(0.02)
TRENDS = [None, "constant", "linear"]


def covariance(X, theta=TRUE.theta):
    variance, *scales, noise = np.exp(theta)
    return variance * matern(X, X, scales) + noise * np.eye(len(X))


def field(n, seed=0):
    X = sites(n, seed=seed)
    return X, draw(covariance(X), seed)


def fitted(X, y, kernel=TRUE, **options):
    model = GaussianProcessRegressor(
        kernel, **{"method": "neighbors", "rank": 0, "optimizer": None, "alpha": 0} | options
    )
    assert model.fit(X, y).method_ == model.method
    return model


def rule_of(model):
    return ordering.NeighborRule(*model._posterior[0])


@cache
def vecchia_precision(theta, alpha, order, count):
    X, _ = field(len(order))
    K = covariance(X, np.array(theta)) + np.diag(alpha)
    U = formulas.vecchia(K, np.array(order), count, cdist(X / SCALES, X / SCALES))
    return U @ U.T


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize(("method", "count"), [("exact", 89), ("neighbors", 89), ("neighbors", 6)])
@pytest.mark.usefixtures("instruction_set")
def test_the_likelihood_and_its_gradient(trend, method, count, monkeypatch):
    monkeypatch.setattr(conditionals, "row_slices", lambda n_rows, width: row_slices(n_rows, width, 1000))
    X, y = field(90)
    y, alpha = np.column_stack([y, 3 + X[:, 1] - y**2]), np.linspace(0, 0.1, 90)
    model = fitted(X, y, trend=trend, method=method, neighbors=count, alpha=alpha)
    order = np.arange(90) if method == "exact" else rule_of(model).order

    def precision(theta):
        return vecchia_precision(tuple(theta), tuple(alpha), tuple(order), count)

    def expected(theta):
        return formulas.log_likelihood(precision(theta), basis_of(trend, X), y)

    assert model.log_marginal_likelihood_value_ == pytest.approx(expected(TRUE.theta), rel=1e-10)
    coefficients = formulas.generalized_least_squares(precision(TRUE.theta), basis_of(trend, X), y)
    assert_allclose(model.trend_coef_, coefficients, rtol=1e-8, strict=True)
    theta = TRUE.theta + np.array([0.2, 0.9, -0.7, 0.4])  # the neighbours stay those of the fit
    value, gradient = pickle.loads(pickle.dumps(model)).log_marginal_likelihood(theta, eval_gradient=True)
    assert value == pytest.approx(expected(theta), rel=1e-10)
    assert_allclose(gradient, [(expected(theta + h) - expected(theta - h)) / 2e-4 for h in 1e-4 * np.eye(4)], rtol=1e-5)


@pytest.mark.parametrize(
    "kernel", [TRUE, kernels.Matern(SCALES) ** 0.9999999999 * 2 + kernels.WhiteKernel(0.02)], ids=["core", "Python"]
)
def test_the_information_is_the_sum_of_each_row_s(kernel):
    """A row's is that of its block less that of its neighbours."""
    X, y = field(50)
    fit = fitted(X, y, kernel, neighbors=5)
    model, theta = fit._model(Sample("X", X), fit.kernel_), kernel.theta
    neighborhoods = ordering.Neighborhoods.of(model.covariance(theta).search, 5)

    def of_block(rows):
        K, changes = kernel(X[rows], eval_gradient=True)
        shares = np.linalg.solve(K, changes.transpose(2, 0, 1))
        return np.einsum("aij,bji->ab", shares, shares) / 2

    ((rows, lists, _),) = neighborhoods.bands
    expected = of_block(neighborhoods.head)
    expected += sum(of_block([*each, row]) - of_block(each) for row, each in zip(rows, lists, strict=True))
    assert_allclose(model.likelihood(theta, Approximate.on(neighborhoods, 5, theta)).information, expected, rtol=1e-7)


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("method", ["exact", "neighbors"])
def test_universal_kriging(trend, method):
    (X, y), new, alpha = field(60), 1.5 * sites(7, seed=1), np.linspace(0, 0.1, 60)
    y = y + 4 - 3 * X[:, 0]
    model = fitted(X, y, trend=trend, method=method, neighbors=60, alpha=alpha)
    K, cross = covariance(X) + np.diag(alpha), 2 * matern(new, X, SCALES)
    mean, joint = formulas.universal_kriging(K, cross, covariance(new), basis_of(trend, X), basis_of(trend, new), y)
    assert_allclose(model.predict(new), mean, rtol=1e-8)
    assert_allclose(model.predict(new, return_std=True)[1] ** 2, np.diagonal(joint), rtol=1e-8)
    assert_allclose(model.predict(new, return_cov=True)[1], joint, atol=1e-8)


@pytest.mark.parametrize("method", ["exact", "neighbors"])
def test_a_linear_trend_far_from_the_origin_and_on_dependent_columns(method):
    (X, y), new = field(100), sites(5, seed=1)

    def moved(rows):
        return np.column_stack([rows + np.array([5e5, 5e6]), np.full(len(rows), 0.1), 2 * rows[:, 0]])

    near = fitted(X, y, trend="linear", method=method).predict(new, return_std=True)
    model = fitted(moved(X), y + 1e6 * X[:, 0], TRUE.on([0, 1]), trend="linear", method=method)
    mean, std = model.predict(moved(new), return_std=True)
    assert_allclose([mean - 1e6 * new[:, 0], std], near, atol=1e-3)


@pytest.mark.usefixtures("instruction_set")
def test_the_covariance_is_that_of_the_errors(monkeypatch):
    """Predictions are linear in the targets, so those of the identity matrix show their weights."""
    monkeypatch.setattr(local, "_VALUES_AT_ONCE", 5000)
    monkeypatch.setattr(local, "_ROWS_PER_SEARCH", 7)
    X, new = sites(300), sites(20, seed=1)
    weights = fitted(X, np.eye(300), neighbors=4).predict(new)
    assert 8 < np.count_nonzero(weights, axis=1).min() < np.count_nonzero(weights, axis=1).max() <= 30
    errors = np.hstack([-weights, np.eye(20)])
    expected, model = errors @ covariance(np.vstack([X, new])) @ errors.T, fitted(X, X[:, 0], neighbors=4)
    assert_allclose(model.predict(new, return_cov=True)[1], expected, atol=1e-10)
    assert_allclose(model.predict(new, return_std=True)[1] ** 2, np.diagonal(expected), atol=1e-10)


@pytest.mark.parametrize("trend", ["constant", "linear"])
@pytest.mark.usefixtures("instruction_set")
def test_a_trend_is_estimated_again_near_each_row(trend):
    """The third column is 0 in most neighbourhoods, and nearly so in some others."""
    X, new, k = sites(400), 1.2 * sites(30, seed=1), 2 * kc.Matern(length_scale=0.05).on([0, 1]) + kc.White(0.02)
    X, new = (np.column_stack([rows, np.maximum(rows[:, 0] - 0.97, 0) ** 2]) for rows in (X, new))
    weights = fitted(X, np.eye(400), k, neighbors=24, trend=trend).predict(new)
    assert_allclose(weights @ basis_of(trend, X), basis_of(trend, new), atol=1e-9)
    errors = np.hstack([-weights, np.eye(30)])
    true_variances = np.diagonal(errors @ k(np.vstack([X, new])) @ errors.T)

    ours, exact = (
        fitted(X, X[:, 1] ** 2, k, neighbors=24, trend=trend, method=each) for each in ("neighbors", "exact")
    )
    (mean, std), (exact_mean, exact_std) = (each.predict(new, return_std=True) for each in (ours, exact))
    assert_allclose(std**2, true_variances, rtol=0.02)
    assert_allclose(std, exact_std, rtol=0.15)
    assert np.linalg.norm(mean - new[:, 1] ** 2) < np.linalg.norm(exact_mean - new[:, 1] ** 2)


def test_noise_as_white_or_as_alpha_gives_one_mean():
    """Under this much noise, a trend from a hundred neighbours would be far worse than the fit's."""
    X, new, k = sites(1500), sites(200, seed=1), 0.01 * kc.Matern(length_scale=0.1)
    y = X @ [1, 2] + np.random.default_rng(3).standard_normal(1500)
    white, alpha = fitted(X, y, k + kc.White(1), trend="linear"), fitted(X, y, k, trend="linear", alpha=1)
    (mean, std), (other_mean, other_std) = (each.predict(new, return_std=True) for each in (white, alpha))
    assert_allclose([mean, std**2], [other_mean, other_std**2 + 1], atol=1e-9)


def test_a_prediction_does_not_depend_on_the_other_rows():
    model, new = fitted(*field(1500), trend="linear", neighbors=10), sites(3000, seed=1)
    together = np.array(model.predict(new, return_std=True))
    for rows in ([0], [2999, 5, 17], slice(None, None, -7)):
        assert_allclose(model.predict(new[rows], return_std=True), together[:, rows], rtol=1e-12)


def test_predictions_reach_across_a_gap(monkeypatch):
    X, k = sites(2500), kc.Matern(length_scale=0.3) + kc.White(1e-4)
    is_inside = np.linalg.norm(X - [0.5, 0.5], axis=1) < 0.2
    X, new = X[~is_inside], X[is_inside][:50]

    def variance(rows, row):
        cross = matern(rows, row[None], 0.3)[:, 0]
        return 1 + 1e-4 - cross @ np.linalg.solve(matern(rows, rows, 0.3) + 1e-4 * np.eye(len(rows)), cross)

    model = fitted(X, X[:, 0], k, neighbors=15)
    ours, best = (each.predict(new, return_std=True)[1] ** 2 for each in (model, fitted(X, X[:, 0], k, method="exact")))
    by_as_many_nearest = np.array([variance(X[np.argsort(cdist([row], X)[0])[:117]], row) for row in new])
    assert (best <= ours + 1e-9).all()
    assert ours.sum() < by_as_many_nearest.sum()
    monkeypatch.setattr(conditioning_sets, "_MIN_WEIGHT", np.inf)
    assert ours.sum() < np.sum(model.predict(new, return_std=True)[1] ** 2)


def test_without_noise_it_interpolates():
    X, y = field(400)
    mean, std = fitted(X, y, kc.Matern(nu=0.5)).predict(X, return_std=True)
    assert_allclose(mean, y, atol=1e-9)
    assert std.max() < 1e-6


@cache
def exact_optimum(n_rows):
    exact = fitted(*field(n_rows), method="exact")
    best = optimize.minimize(lambda t: [-each for each in exact.log_marginal_likelihood(t, True)], TRUE.theta, jac=True)
    return exact, best


@pytest.mark.parametrize("signs", [[1, 1, 1, 1], [-1, -1, -1, -1], [1, 1, -1, -1], [-1, -1, 1, 1]], ids=str)
def test_learning_from_starting_values_that_are_30_times_off(signs, monkeypatch):
    monkeypatch.setattr(learning, "_ROWS_PER_BAND", 300)
    X, y = field(900)
    model = fitted(X, y, TRUE.clone_with_theta(TRUE.theta + np.log(30) * np.array(signs)), optimizer="fmin_l_bfgs_b")
    exact, best = exact_optimum(900)
    assert exact.log_marginal_likelihood(model.kernel_.theta) > -best.fun - 0.2
    assert model.log_marginal_likelihood(model.kernel_.theta) == pytest.approx(model.log_marginal_likelihood_value_)
    # The neighbours follow the learned ratio of the scales, which starts out up to 900 times off.
    assert np.diff(rule_of(model).chosen_at[1:3]) == pytest.approx(np.diff(best.x[1:3]), abs=0.3)


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_learning_on_targets_of_any_size(scale):
    X, y = field(500)
    start = 1 * kc.Matern(length_scale=[1, 1]) + kc.White()
    plain, scaled = (fitted(X, y * each, start, optimizer="fmin_l_bfgs_b").kernel_.theta for each in (1, scale))
    assert_allclose(scaled - 2 * np.log(scale) * np.array([1, 0, 0, 1]), plain, atol=0.1)


def test_bounds_restarts_and_an_optimizer_of_one_s_own():
    X, y = field(300)
    best = fitted(X, y, optimizer="fmin_l_bfgs_b")

    def by_scipy(loss, start, bounds):
        found = optimize.minimize(loss, start, jac=True, bounds=bounds)
        return found.x, found.fun

    assert_allclose(fitted(X, y, optimizer=by_scipy).kernel_.theta, best.kernel_.theta, atol=0.1)
    bounded = TRUE.with_bounds(k2__noise=(0.3, 1), k1__k1__value=(2, 2))
    with pytest.warns(ConvergenceWarning, match="bound"):
        assert_allclose(np.exp(fitted(X, y, bounded, optimizer="fmin_l_bfgs_b").kernel_.theta[[0, 3]]), [2, 0.3])

    flat = 1 * kc.RBF(1e9).with_bounds(gamma=(1, 1e10)) + kc.White(1)
    stuck, restarted = (fitted(X, y, flat, optimizer=by_scipy, n_restarts_optimizer=n, random_state=0) for n in (0, 4))
    assert restarted.log_marginal_likelihood_value_ > stuck.log_marginal_likelihood_value_ + 100


def test_running_out_of_steps_draws_a_warning(monkeypatch):
    monkeypatch.setattr(scoring, "_MAX_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="Fisher scoring did not converge"):
        fitted(*field(100), kc.Matern(length_scale=100) + kc.White(1e3), optimizer="fmin_l_bfgs_b")


@pytest.mark.usefixtures("openmp")
def test_the_threads_change_no_bit():
    X, new, results = sites(5000), sites(300, seed=1), []
    for count in (1, 3):
        with on_threads(count):
            model = GaussianProcessRegressor(TRUE, trend="linear", neighbors=8).fit(
                X, np.sin(9 * X[:, 0]) + sites(5000, 1, 2)[:, 0]
            )
            results.append(np.hstack([model.kernel_.theta, *model.predict(new, return_std=True)]))
    assert model.method_ == "neighbors"
    assert_array_equal(*results)
