"""What GaussianProcessRegressor takes, and what it refuses."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import kcore as kc
from kcore.sklearn import GaussianProcessClassifier, GaussianProcessRegressor
from tests.kriging import formulas
from tests.kriging.formulas import sites
from tests.support.conventions import assert_follows_conventions, each_estimator

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
each_method = pytest.mark.parametrize("method", ["exact", "neighbors"])

K = 1 * kc.Matern() + kc.White(0.1)
X, NEW = sites(50), sites(6, seed=1)
Y = np.sin(4 * X[:, 0]) + 0.3 * sites(50, 1, seed=2)[:, 0]
WORDS = ["".join(letters) for letters in np.random.default_rng(0).choice(list("acgt"), (56, 12))]
TABLE = pd.DataFrame({"age": [*X[:, 0], *NEW[:5, 0], None], "town": [word[0] for word in WORDS]})


@each_estimator(
    [
        GaussianProcessRegressor(),
        GaussianProcessRegressor(K, method="neighbors", neighbors=5, trend="linear"),
        GaussianProcessClassifier(optimizer=None),
    ]
)
def test_estimator_checks(estimator):
    assert_follows_conventions(estimator)


@each_method
@pytest.mark.parametrize(
    ("k", "rows", "new"),
    [
        (kc.Gower(), TABLE[:50], TABLE[50:][["town", "age"]]),
        (kc.Spectrum(2).normalized(), WORDS[:50], WORDS[50:]),
        (kc.Subsequence(2), WORDS[:50], WORDS[50:]),
        (kc.TensorProduct(kc.RBF(1), kc.Spectrum(1)), (X, WORDS[:50]), (NEW, WORDS[50:])),
        (kc.Custom(np.inner, declared="psd").exp(), X, NEW),
        (kc.Matern(length_scale=50).on_sphere(), X, NEW),
    ],
    ids=["table", "strings", "strings in Python", "tuple", "function", "sphere"],
)
def test_any_input(method, k, rows, new):
    start = 1 * k + kc.White(0.1)
    model = GaussianProcessRegressor(start, method=method, neighbors=25, trend="constant").fit(rows, Y)
    assert model.log_marginal_likelihood() > model.log_marginal_likelihood(start.theta)
    k, ones = model.kernel_, np.ones((50, 1))
    mean, joint = formulas.universal_kriging(k(rows), k(new, rows), k(new), ones, ones[:6], Y)
    # Predictions use all 50 rows, but on the neighbours route the trend's estimate is approximate.
    tolerance, model = 1e-7 if method == "exact" else 1e-2, pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict(new, return_std=True), [mean, np.sqrt(np.diagonal(joint))], atol=tolerance)
    assert_allclose(model.predict(new, return_cov=True)[1], joint, atol=tolerance)


@each_method
@pytest.mark.parametrize(
    "form",
    [np.ndarray.tolist, np.asfortranarray, sparse.csr_array, np.float32, pd.DataFrame, pl.DataFrame],
    ids=lambda form: form.__qualname__,
)
def test_forms_of_numbers(method, form):
    rows, new = (each.astype(np.float32).astype(float) for each in (X, NEW))
    model = GaussianProcessRegressor(K, method=method, neighbors=5, optimizer=None, trend="linear")
    expected = model.fit(rows, Y).predict(new, return_std=True)
    assert_allclose(model.fit(form(rows), pd.Series(Y)).predict(form(new), return_std=True), expected, rtol=1e-10)


@each_method
def test_a_trend_finds_columns_by_name(method):
    rows, new = (pd.DataFrame(each, columns=["a", "b"]) for each in (X, NEW))
    model = GaussianProcessRegressor(K, method=method, trend="linear", normalize_y=True, optimizer=None)
    model.fit(rows, 7 + 2 * rows["a"] - 5 * rows["b"])
    assert_allclose(model.trend_coef_, [7, 2, -5])
    assert_allclose(model.predict(new[["b", "a"]]), 7 + NEW @ [2, -5])


@each_method
def test_the_fit_owns_its_data_and_forgets_the_last_one(method):
    rows, y, alpha = X.copy(), Y.copy(), np.full(50, 0.1)
    model = GaussianProcessRegressor(K, method=method, alpha=alpha, neighbors=5).fit(rows, y)
    rows[:], y[:], alpha[:] = 0, 0, 9
    fresh = GaussianProcessRegressor(K, method=method, alpha=0.1, neighbors=5).fit(X, Y)
    model.set_params(neighbors=1, trend="linear")
    assert_array_equal(model.predict(NEW, return_std=True), fresh.predict(NEW, return_std=True))
    assert 1 * kc.Matern() + kc.White(0.1) == K

    for each in (model, GaussianProcessRegressor(K)):
        each.set_params(method="neighbors", alpha=0.2, neighbors=3, trend=None).fit(X[:30], Y[:30])
    assert_array_equal(model.predict(NEW), each.predict(NEW))
    assert not hasattr(model, "L_")


@each_method
def test_one_row_and_no_new_rows(method):
    model = GaussianProcessRegressor(kc.RBF(), method=method, alpha=1).fit([[0.0]], [4])
    assert_allclose(model.predict([[0.0]], return_std=True), [[2], [0.5**0.5]])
    model = GaussianProcessRegressor(kc.Spectrum(1), method=method, alpha=1).fit(WORDS[:50], Y)
    assert [each.shape for each in model.predict([], return_cov=True)] == [(0,), (0, 0)]


@each_method
def test_a_singular_covariance(method):
    rows = X[[*range(49), 3]] + 1e-13 * (np.arange(50) == 49)[:, None]
    model = GaussianProcessRegressor(1 * kc.Matern(), method=method, alpha=0, neighbors=5, optimizer=None)
    with pytest.raises(np.linalg.LinAlgError, match=r"rows 3 and 49 of X are the same site.*Raise alpha"):
        model.fit(rows, Y)
    with pytest.raises(NotFittedError):
        model.log_marginal_likelihood()
    value, gradient = model.set_params(kernel=K).fit(rows, Y).log_marginal_likelihood([0, 0, -200], True)
    assert value == -np.inf
    assert_array_equal(gradient, [0, 0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "dense"}, "method must be one of"),
        ({"trend": "quadratic"}, "trend must be one of"),
        ({"optimizer": "adam"}, "optimizer must be"),
        ({"neighbors": 0}, "neighbors must be at least 1"),
        ({"n_restarts_optimizer": -1}, "at least 0"),
        ({"alpha": -1}, "alpha must not be negative"),
        ({"alpha": [1, 2]}, "each of the 50 rows"),
        ({"n_targets": 2}, "Got 1 != 2"),
        ({"normalize_y": "yes"}, "True or False"),
        ({"kernel": "rbf"}, "kernel must be a kcore kernel"),
        ({"kernel": kc.Gower(), "trend": "linear"}, "needs all the columns of X to be numbers"),
    ],
    ids=str,
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        GaussianProcessRegressor(**{"kernel": kc.Gower()} | options).fit(TABLE[:50], Y)


@each_method
def test_a_failed_fit_does_not_predict_the_prior(method):
    model = GaussianProcessRegressor(K, method=method).fit(X, Y)
    with pytest.raises(ValueError, match="3 entries"):
        model.log_marginal_likelihood([0])
    with pytest.raises(ValueError, match="y has 5 rows"):
        model.fit(X, Y[:5])
    with pytest.raises(NotFittedError, match="last fit failed"):
        model.predict(NEW)
    assert not hasattr(model, "trend_coef_")


@each_method
def test_noisy_rows_without_a_noise_term_draw_a_warning(method):
    rows = X[:10].repeat(5, 0) + 1e-12 * X
    with pytest.warns(ConvergenceWarning) as caught:
        GaussianProcessRegressor(kc.Matern().with_bounds(length_scale=(0.1, 9)), method=method).fit(rows, Y)
    assert any("doesn't explain y" in str(each.message) for each in caught)


@each_method
def test_a_parameter_at_its_bound_does_not_hide_the_remedy(method):
    with pytest.warns(ConvergenceWarning) as caught:
        GaussianProcessRegressor(kc.Matern() + kc.White().with_bounds(noise=(0.1, 9)), method=method).fit(X, 1e12 * Y)
    messages = " ".join(str(each.message) for each in caught)
    assert "bound" in messages
    assert "a variance to learn" in messages


def test_results_that_cannot_fit_are_refused():
    many = sites(10**6)
    with pytest.raises(MemoryError, match='method="neighbors"'):
        GaussianProcessRegressor(K, method="exact").fit(many, many[:, 0])
    with pytest.raises(MemoryError, match="standard deviations"):
        GaussianProcessRegressor(K).fit(X, Y).predict(many, return_cov=True)
    with pytest.raises(MemoryError, match="Draw fewer"):
        GaussianProcessRegressor(K).fit(X, Y).sample_y(many, 10**7)
