"""Regression on counts."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import kcore as kc
from kcore._solvers.gaussian_process import fitting
from kcore.sklearn import GaussianProcessRegressor
from tests.kriging import formulas
from tests.kriging.formulas import sites
from tests.kriging.routes import ROUTES, fixed

KERNEL = 0.5 * kc.Matern(length_scale=0.3)


def rates_at(X, level=3):
    return level * np.exp(np.sin(6 * X[:, 0]) * np.cos(4 * X[:, 1]))


def counts_at(X, level=3, seed=0):
    return np.random.default_rng(seed).poisson(rates_at(X, level))


def poisson(kernel, **options):
    return GaussianProcessRegressor(kernel, likelihood="poisson", **options)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("trend", [None, "linear"])
@pytest.mark.parametrize("kernel", [KERNEL, KERNEL + kc.White(0.1)], ids=["plain", "overdispersed"])
def test_the_likelihood_is_laplaces(route, trend, kernel):
    X = np.tile(sites(45), (2, 1))[:60]
    y, H = counts_at(X), formulas.basis_of(trend or "constant", X)
    with_prior = y + np.diagonal(H @ np.linalg.pinv(H)) / 2

    def laplace(theta):
        value = formulas.laplace(kernel.clone_with_theta(theta)(X), H, with_prior, np.exp, np.exp, np.exp)[2]
        return value - special.gammaln(y + 1).sum()

    model = fixed(kernel, X, y, route, likelihood="poisson", trend=trend, neighbors=60)
    value, gradient = model.log_marginal_likelihood(kernel.theta, eval_gradient=True)
    assert value == pytest.approx(laplace(kernel.theta))
    assert model.log_marginal_likelihood_value_ == pytest.approx(value, abs=0.01)
    assert_allclose(gradient, formulas.slopes(laplace, kernel.theta), atol=1e-5)


def test_predictions_are_close_to_the_true_posterior():
    """By importance sampling, with the level integrated out: its exponential has a gamma distribution."""
    X, new = sites(12), np.vstack([sites(3, seed=1), [[5, 5]]])
    y, rng = counts_at(X, level=2), np.random.default_rng(0)
    fields = np.linalg.cholesky(KERNEL(np.vstack([X, new]))) @ rng.standard_normal((16, 400_000))
    exposures, total = np.exp(fields[:12]).sum(axis=0), y.sum() + 0.5
    weights = special.softmax((y + 0.5 / 12) @ fields[:12] - total * np.log(exposures))
    rates = np.exp(fields[12:]) * rng.gamma(total, 1 / exposures)
    mean, covariance = rates @ weights, np.cov(rates, aweights=weights)
    model = poisson(KERNEL, optimizer=None).fit(X, y)
    assert_allclose(model.predict(new), mean, rtol=0.02)
    assert_allclose(model.predict(new, return_std=True)[1], np.sqrt(mean + covariance.diagonal()), rtol=0.03)
    found = model.predict(new, return_cov=True, include_noise=False)[1]
    assert_allclose(found, covariance, rtol=0.1, atol=0.03)
    assert_allclose(model.predict(new, return_std=True, include_noise=False)[1] ** 2, found.diagonal())


@pytest.mark.parametrize("level", [0.1, 5, 1e7])
@pytest.mark.parametrize("n_rows", [400, 900])
def test_rates_of_any_size_in_any_units(level, n_rows):
    X, new = sites(n_rows), sites(300, seed=1)
    model = poisson(1 * kc.Matern(nu=2.5)).fit(5e4 * X, counts_at(X, level))
    rate, std = model.predict(5e4 * new, return_std=True, include_noise=False)
    assert np.mean(np.abs(rate - rates_at(new, level)) < 2.5 * std) > 0.85
    assert np.std(np.log(rate / rates_at(new, level))) < max(4 / np.sqrt(n_rows * level), 0.01)


def test_overdispersed_rates_add_up_to_the_counts():
    X, rng = sites(1000), np.random.default_rng(1)
    y = rng.poisson(rates_at(X, 1) * rng.lognormal(0, 0.7, len(X)))
    model = poisson(1 * kc.Matern() + kc.White()).fit(X, y)
    assert model.kernel_.k2.noise == pytest.approx(0.49, rel=0.3)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)
    assert_allclose(model.predict(X, include_noise=False), model.predict(X))


def test_a_large_fit_is_close_to_the_exact_one(monkeypatch):
    X, new = sites(1600), sites(200, seed=1)
    exact = poisson(1 * kc.Matern()).fit(X, counts_at(X))
    monkeypatch.setattr(fitting, "SMALL", 200)
    model = pickle.loads(pickle.dumps(poisson(1 * kc.Matern()).fit(X, counts_at(X))))
    assert model.method_ == "neighbors"
    rate, std = exact.predict(new, return_std=True, include_noise=False)
    assert np.mean(((model.predict(new) - rate) / std) ** 2) < 0.03


@pytest.mark.parametrize("kernel", [KERNEL, None])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_nothing_but_zeros(kernel):
    rate, std = poisson(kernel).fit(sites(50), np.zeros(50)).predict(sites(5, seed=1), return_std=True)
    assert_allclose(rate, 0.5 / 50, rtol=0.2)
    assert (std < 0.2).all()


def test_a_category_of_zeros_gets_a_small_rate():
    table = pd.DataFrame(X := sites(200), columns=["x", "y"]).assign(cover=["ice", "grass"] * 100)
    y = counts_at(X) * (table["cover"] == "grass")
    rate = poisson(KERNEL.on(["x", "y"]), trend=["cover"]).fit(table, y).predict(table)
    assert rate[::2].sum() == pytest.approx(0.5, rel=0.1) and rate[1::2].sum() == pytest.approx(y.sum(), rel=0.02)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, -1, 2], {}, "-1.0 at row 1.*counts"),
        ([1, 2, 2.5], {}, "2.5 at row 2.*whole numbers"),
        ([[1, 2]] * 3, {}, "one count for each row"),
        ([1, 2, 3], {"alpha": 0.1}, "add White"),
    ],
)
def test_what_is_no_count_is_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        poisson(KERNEL, **options).fit(sites(3), y)


def test_rates_that_outrun_the_counts_are_reported_and_can_be_drawn():
    X, rng = sites(120), np.random.default_rng(0)
    with pytest.warns(UserWarning, match="rates are too high"):
        model = poisson(1 * kc.Matern() + kc.White()).fit(X, rng.poisson(1e6, 120) * (rng.random(120) < 0.5))
    draws = model.sample_y(sites(100, seed=1), 100)
    assert draws.max() > 1e18 and (draws == draws.round()).all()
