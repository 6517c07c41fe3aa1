"""Conditional simulation: the draws' means and covariances are those of exact kriging."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc
from kcore._solvers.gaussian_process import simulation
from kcore.sklearn import GaussianProcessRegressor, _gaussian_process
from tests.kriging import formulas
from tests.kriging.formulas import draw, sites
from tests.kriging.routes import ROUTES, fixed
from tests.kriging.test_counts import counts_at

FIELD = 2 * kc.Matern(length_scale=0.3)
N_DRAWS = 3000


@pytest.fixture(autouse=True)
def many(monkeypatch):
    """A few rows count as many, and get a rank as low as theirs."""
    monkeypatch.setattr(_gaussian_process, "_FEW_TO_DRAW", 0)
    monkeypatch.setattr(simulation, "_USUAL_WORK", 0)


def assert_distributed(draws, mean, covariance, slack=0):
    """Within five standard errors."""
    std, error = np.sqrt(covariance.diagonal()), 5 / np.sqrt(draws.shape[1]) + slack
    assert np.abs((draws.mean(axis=1) - mean) / std).max() < error
    assert np.abs((np.cov(draws) - covariance) / np.outer(std, std)).max() < 2**0.5 * error


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("trend", [None, "linear"])
@pytest.mark.parametrize("include_noise", [True, False])
def test_means_and_covariances(route, trend, include_noise):
    X, kernel = np.tile(sites(150), (2, 1))[:170], FIELD + kc.White(0.1)
    new, y = np.vstack([1.3 * sites(60, seed=1), X[:2], X[:1]]), 3 + draw(kernel(X))
    bases = formulas.basis_of(trend, X), formulas.basis_of(trend, new)
    prior = (kernel if include_noise else FIELD)(new)
    expected = formulas.universal_kriging(kernel(X) + 0.05 * np.eye(170), FIELD(new, X), prior, *bases, y)
    model = fixed(kernel, X, y, route, trend=trend, alpha=0.05)
    if route == "rank 0":  # beyond the data, its predictions are not those of exact kriging
        expected = model.predict(new, return_cov=True, include_noise=include_noise)
    assert_distributed(model.sample_y(new, N_DRAWS, include_noise=include_noise), *expected, slack=0.02)


@pytest.mark.parametrize("n_few", [0, 1000])
def test_several_targets_in_their_units(n_few, monkeypatch):
    monkeypatch.setattr(_gaussian_process, "_FEW_TO_DRAW", n_few)
    monkeypatch.setattr(simulation, "_VALUES_AT_ONCE", 100_000)
    X, new = sites(40), sites(20, seed=1)
    model = fixed(FIELD, X, X * [1, 1e6] + [0, 5e6], "exact", normalize_y=True, trend="constant")
    draws, (mean, covariance) = model.sample_y(new, N_DRAWS), model.predict(new, return_cov=True)
    for target in (0, 1):
        assert_distributed(draws[:, target], mean[:, target], covariance[..., target])
    assert abs(np.corrcoef(draws[0])[0, 1]) < 0.1
    assert_array_equal(model.sample_y(new, 2, random_state=1), model.sample_y(new, 2, random_state=1))
    assert (model.sample_y(new, 2, random_state=1) != model.sample_y(new, 2, random_state=2)).all()


@pytest.mark.parametrize("route", ROUTES)
def test_without_noise_the_draws_pass_through_the_data(route):
    X = sites(100)
    y = draw(FIELD(X))
    assert_allclose(fixed(FIELD, X, y, route).sample_y(X, 5), np.tile(y[:, None], 5), atol=1e-3)


def test_a_prior_that_is_too_rough_is_refined(monkeypatch):
    ranks, take_rank = [], simulation.Prior.take_rank
    monkeypatch.setattr(simulation.Prior, "take_rank", lambda self, rank: ranks.append(rank) or take_rank(self, rank))
    X, new, kernel = sites(500, 6), sites(50, 6, seed=1), kc.RBF(0.5) + kc.White(1e-6)
    model = fixed(kernel, X, draw(kernel(X)), "exact")
    assert_distributed(model.sample_y(new, 1000), *model.predict(new, return_cov=True), slack=0.03)
    assert len(ranks) > 1


def test_the_draws_of_a_corrected_fit_have_its_variances():
    X, new, kernel = sites(900, 7), sites(100, 7, seed=1), 1 * kc.RBF(0.5) + kc.White(1e-4)
    model = fixed(kernel, X, draw(kernel(X)), "corrected")
    mean, std = model.predict(new, return_std=True)
    assert np.mean(((model.sample_y(new, 200).T - mean) / std) ** 2) == pytest.approx(1, abs=0.1)


def test_before_a_fit():
    kernel, new = FIELD + kc.White(0.3), sites(80)
    assert_distributed(GaussianProcessRegressor(kernel).sample_y(new, N_DRAWS), 0, kernel(new))


@pytest.mark.parametrize("n_few", [0, 1000])
@pytest.mark.parametrize("include_noise", [True, False])
def test_counts_and_rates(n_few, include_noise, monkeypatch):
    monkeypatch.setattr(_gaussian_process, "_FEW_TO_DRAW", n_few)
    X, new = sites(100), sites(20, seed=1)
    model = fixed(0.2 * FIELD + kc.White(0.1), X, counts_at(X), "exact", likelihood="poisson")
    draws = model.sample_y(new, N_DRAWS, include_noise=include_noise)
    assert_distributed(draws, *model.predict(new, return_cov=True, include_noise=include_noise), slack=0.04)
    assert (draws == draws.round()).all() == include_noise


def mixed(X):
    dates = pd.Timestamp("2020-01-01", tz="Europe/Oslo") + pd.to_timedelta((1000 * X[:, 1]).round(), "D")
    size = pd.Categorical(np.where(X[:, 0] > 0.3, "big", "small"), ["small", "big"], ordered=True)
    return pd.DataFrame({"x": np.where(X[:, 0] < 0.9, X[:, 0], np.nan), "day": dates, "size": size})


FORMS = {
    "pandas": (kc.Gower(), mixed, mixed),
    "two libraries": (kc.Gower(), mixed, lambda X: pl.from_pandas(mixed(X))[:, ::-1]),
    "records": (kc.Gower(), *[lambda X: mixed(X).to_dict("records")] * 2),
    "objects": (kc.Gower(), *[lambda X: [[x, "ab"[int(y > 0.5)]] for x, y in X]] * 2),
    "fewer columns": (FIELD.on(["x"]), lambda X: {"x": X[:, 0], "y": X[:, 1]}, lambda X: {"x": X[:, 0]}),
    "sparse": (FIELD, sparse.csr_array, np.array),
    "lists": (FIELD, np.float32, np.ndarray.tolist),
    "strings": (kc.Spectrum(2), *[lambda X: [f"{x:.4f}" for x in X[:, 0]]] * 2),
    "tuple": (kc.DirectSum(FIELD, kc.Spectrum(1)), *[lambda X: (X, [f"{x:.2f}" for x in X[:, 0]])] * 2),
}


@pytest.mark.parametrize(("kernel", "form", "new_form"), FORMS.values(), ids=FORMS)
def test_any_input(kernel, form, new_form):
    X, new = sites(25), new_form(sites(12, seed=1))
    model = fixed(kernel + kc.White(0.01), form(X), X.sum(axis=1), "exact")
    assert_distributed(model.sample_y(new, N_DRAWS), *model.predict(new, return_cov=True))


def test_the_memory_is_linear():
    model = fixed(FIELD + kc.White(0.1), sites(300), np.zeros(300), "exact")
    tracemalloc.start()
    try:
        assert model.sample_y(sites(20_000, seed=1), 3).shape == (20_000, 3)
        assert tracemalloc.get_traced_memory()[1] < 8 * 20_000**2 / 20
    finally:
        tracemalloc.stop()
