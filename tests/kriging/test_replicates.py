"""Measurements at one site collapse exactly."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels

import kcore as kc
from kcore._solvers.gaussian_process import fitting
from kcore.sklearn import GaussianProcessRegressor
from tests.kriging import formulas
from tests.kriging.formulas import basis_of, matern, sites
from tests.kriging.test_neighbors import SCALES, TRUE, covariance, field

WHICH = np.append(np.random.default_rng(0).integers(12, size=80), [12, 13])
X, NEW = sites(14)[WHICH], sites(5, seed=1)
Y = np.column_stack([np.sin(9 * X[:, 0]), X[:, 1]]) + sites(82, seed=2) / 3
ALPHAS = {"none": 0, "one": 0.05, "for each site": WHICH / 50, "for each row": np.linspace(0, 0.1, 82)}


@pytest.mark.parametrize("trend", [None, "linear"])
@pytest.mark.parametrize("alpha", ALPHAS.values(), ids=ALPHAS)
@pytest.mark.parametrize("method", ["auto", "neighbors"])
def test_all_is_as_with_every_row(method, alpha, trend, monkeypatch):
    """There are as many neighbours as sites, but far fewer than rows."""
    monkeypatch.setattr(fitting, "SMALL", 20)
    model = GaussianProcessRegressor(TRUE, alpha=alpha, optimizer=None, method=method, neighbors=14, trend=trend)
    model, H, added = pickle.loads(pickle.dumps(model.fit(X, Y))), basis_of(trend, X), np.eye(82) * alpha
    assert (len(model._site_rows), len(model.X_train_)) == (14, 82)

    def expected(theta):
        return formulas.log_likelihood(np.linalg.inv(covariance(X, theta) + added), H, Y)

    assert model.log_marginal_likelihood_value_ == pytest.approx(expected(TRUE.theta), rel=1e-10)
    value, gradient = model.log_marginal_likelihood(TRUE.theta + 0.3, eval_gradient=True)
    assert value == pytest.approx(expected(TRUE.theta + 0.3), rel=1e-10)
    assert_allclose(gradient, formulas.slopes(expected, TRUE.theta + 0.3), rtol=1e-5)
    K, cross = covariance(X) + added, 2 * matern(NEW, X, SCALES)
    mean, joint = formulas.universal_kriging(K, cross, covariance(NEW), H, basis_of(trend, NEW), Y)
    found = model.predict(NEW, return_cov=True)
    assert_allclose(found[0], mean, atol=1e-9)
    assert_allclose(found[1][..., 0], joint, atol=1e-9)
    if method == "auto":
        assert (model.method_, model.L_.shape) == ("exact", (14, 14))
        assert_allclose(model.alpha_, np.linalg.solve(K, Y - H @ model.trend_coef_), atol=1e-8)


@pytest.mark.parametrize("kernel", [TRUE, (kernels.RBF(0.3) + kernels.WhiteKernel(0.1)) ** 1.5], ids=["ours", "theirs"])
def test_the_gradient_with_a_low_rank(kernel):
    model = GaussianProcessRegressor(kernel, alpha=ALPHAS["for each row"], optimizer=None, method="neighbors")
    likelihood = model.set_params(neighbors=2, rank=3).fit(X, Y).log_marginal_likelihood
    assert (model.rank_, len(model._site_rows)) == (3, 14)
    assert_allclose(likelihood(kernel.theta, True)[1], formulas.slopes(likelihood, kernel.theta), rtol=1e-5)


def test_a_row_without_noise_stays_apart():
    alpha = np.where(np.arange(82) == 3, 0, 0.1)
    ours, whole = (
        GaussianProcessRegressor(TRUE.k1, alpha=alpha, optimizer=None, method=method).fit(X, Y)
        for method in ("neighbors", "exact")
    )
    assert (len(ours._site_rows), whole.L_.shape) == (15, (82, 82))
    assert_allclose(ours.predict(NEW, return_std=True), whole.predict(NEW, return_std=True), atol=1e-9)


def test_many_measurements_at_few_stations():
    """The kernel reads no date, so the rows of a station are one site."""
    (places, level), rng = field(60), np.random.default_rng(0)
    which = np.sort(rng.integers(60, size=20_000))
    table = pd.DataFrame({"x": places[which, 0], "y": places[which, 1], "day": np.arange(20_000)})
    y = level[which] + 0.5 * rng.standard_normal(20_000)
    model = GaussianProcessRegressor(1 * kc.Matern(nu=0.5).on(["x", "y"]) + kc.White()).fit(table, y)
    assert (model.method_, model.L_.shape) == ("exact", (60, 60))
    assert model.kernel_.k2.noise == pytest.approx(0.25, rel=0.03)
    assert_allclose(model.predict(table[::300]), level[which[::300]], atol=0.1)


@pytest.mark.parametrize("alpha", [0, [1, 1, 1, 1, 0, 0]])
def test_an_error_names_the_rows_of_x(alpha):
    rows = np.array([[0.0], [0], [0], [1], [5], [5 + 1e-12]])
    with pytest.raises(np.linalg.LinAlgError, match="rows 4 and 5 of X"):
        GaussianProcessRegressor(kc.RBF(1), alpha=alpha, optimizer=None, method="neighbors").fit(rows, rows[:, 0])
