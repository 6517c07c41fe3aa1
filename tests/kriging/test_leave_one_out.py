"""Each row predicted from the others, against fitting again without it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import kcore as kc
from kcore.sklearn import GaussianProcessRegressor
from tests.kriging.formulas import draw, sites
from tests.kriging.routes import ROUTES, fixed
from tests.kriging.test_counts import counts_at

FIELD = 2 * kc.Matern(length_scale=0.3)


def by_refitting(model, X, y):
    found = []
    for row in range(len(X)):
        alpha = np.delete(model.alpha, row) if np.ndim(model.alpha) else model.alpha
        other = clone(model).set_params(alpha=alpha, method="exact").fit(np.delete(X, row, 0), np.delete(y, row, 0))
        found.append(other.predict(X[[row]], return_std=True))
    return np.concatenate(found, axis=1)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("trend", [None, "constant", [1]], ids=str)
@pytest.mark.parametrize("has_repeats", [False, True])
def test_against_refitting(route, trend, has_repeats):
    X = np.tile(sites(44), (2, 1))[: 52 if has_repeats else 44]
    y = 5 + np.column_stack([draw(FIELD(X) + 0.1 * np.eye(len(X)), seed) for seed in (0, 1)])
    model = fixed(FIELD + kc.White(0.1), X, y, route, trend=trend, alpha=np.linspace(0, 0.3, len(X)))
    assert_allclose(model.leave_one_out(), by_refitting(model, X, y), atol=1e-7)


@pytest.mark.filterwarnings("ignore:Rows 0 and 20")
@pytest.mark.filterwarnings("ignore:Rows .* are the same site")
def test_without_noise_every_row_that_was_given_has_its_place():
    X = np.vstack([sites(20), sites(20)[[0, 0, 7]]])
    y = np.sin(5 * X[:, 0]) + 0.1 * (np.arange(23) == 20)
    model = fixed(FIELD, X, y, "exact")
    assert len(model.X_train_) == 20
    assert_allclose(model.leave_one_out(), by_refitting(model, X, y), atol=1e-4)


def test_the_units_are_those_of_y():
    X, kernel = sites(50), FIELD + kc.White(0.1)
    y = draw(kernel(X))
    mean, std = fixed(kernel, X, y, "exact", normalize_y=True).leave_one_out()
    found = fixed(kernel, X, 1e6 * y + 3e7, "exact", normalize_y=True).leave_one_out()
    assert_allclose(found, [1e6 * mean + 3e7, 1e6 * std])


@pytest.mark.parametrize(("route", "nu"), [("rank 0", 0.5), ("low rank", 2.5)])
def test_few_neighbours_are_close_to_exact(route, nu):
    X, kernel = sites(1000), kc.Matern(nu=nu, length_scale=0.2) + kc.White(0.05)
    y = draw(kernel(X))
    (mean, std), (found, deviations) = (fixed(kernel, X, y, each).leave_one_out() for each in ("exact", route))
    assert np.std((found - mean) / std) < 0.05
    assert_allclose(deviations, std, rtol=0.03)


def test_a_correction_counts():
    X, kernel = sites(900, 7), 1 * kc.RBF(0.5) + kc.White(1e-4)
    y = draw(kernel(X))
    (best, _), (mean, std) = (fixed(kernel, X, y, each).leave_one_out() for each in ("exact", "corrected"))
    assert 0.85 < np.std(y - mean) / np.std(y - best) < 1.15 and np.mean(np.abs(y - mean) < 1.96 * std) > 0.9


@pytest.mark.parametrize("route", ROUTES)
def test_counts(route):
    X = np.tile(sites(45), (2, 1))[:50]
    model = fixed(0.25 * FIELD, X, counts_at(X, 10), route, likelihood="poisson")
    (rates, std), (expected, spread) = model.leave_one_out(), by_refitting(model, X, counts_at(X, 10))
    # The other rows keep the whole fit's working targets, so a row's own count has some say.
    assert np.sqrt(np.mean([((rates - expected) / spread) ** 2, (std / spread - 1) ** 2], axis=1)).max() < 0.05


@pytest.mark.parametrize("likelihood", ["gaussian", "poisson"])
def test_a_row_alone_in_its_category_cannot_be_predicted(likelihood):
    table = pd.DataFrame({"x": np.linspace(0, 1, 9), "soil": list("aaaabbbbc")})
    model = fixed(FIELD.on(["x"]), table, np.arange(9), "exact", trend=["soil"], likelihood=likelihood)
    mean, std = model.leave_one_out()
    assert np.isfinite([mean[:8], std[:8]]).all() and np.isnan(mean[8]) and std[8] == np.inf


def test_one_row_and_none():
    assert_allclose(fixed(FIELD, [[0.0]], [3], "exact").leave_one_out(), [[0], [2**0.5]], atol=1e-9)
    with pytest.raises(NotFittedError):
        GaussianProcessRegressor().leave_one_out()
