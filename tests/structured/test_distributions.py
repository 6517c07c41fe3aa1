"""Kernels between distributions."""

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, sparse, stats
from scipy.spatial.distance import cdist
from sklearn.mixture import GaussianMixture

import kcore as kc
from tests.support.cases.distributions import gaussian_product, gaussians, mixtures
from tests.support.platforms import or_out_of_range

STANDARD = {"mean": 0, "covariance": 1}


def test_jensen_shannon_agrees_with_scipy_on_counts():
    X = np.random.default_rng(0).poisson(2, (30, 12))
    assert_allclose(kc.JensenShannon(3)(X), np.exp(-3 * cdist(X, X, "jensenshannon") ** 2), atol=1e-12)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("gamma", [1, 1e9])
@pytest.mark.parametrize("d", [1, 5, 33, 300])
def test_equal_rows_score_exactly_one(gamma, d):
    for dtype in (np.float32, np.float64):
        X, k = np.random.default_rng(d).random((30, d)).astype(dtype), kc.JensenShannon(gamma)
        with or_out_of_range(gamma > 1e8):
            for values in (k.diag(X), np.diag(k(X)), np.diag(k(X, 4 * X)), k.paired(X, X.copy())):
                assert_array_equal(values, 1)


def test_nothing_negative_goes_under_the_root():
    distances = kc.JensenShannon().distance([[0.4, 0.6], [0.400000001, 0.599999999]])
    assert 0 <= distances[0, 1] < 2e-6


@pytest.mark.parametrize("gamma", [1, 60, 200, 1e4, 1e6, 1e12])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_a_large_gamma_keeps_the_accuracy(gamma, dtype, tolerance):
    rng = np.random.default_rng(0)
    for d in (2, 32):
        X = rng.random((5, d)).astype(dtype)
        Y = (X * np.exp(rng.normal(size=X.shape) / gamma**0.5)).astype(dtype)
        expected = []
        with mpmath.workdps(50):
            for x, y in zip(X.tolist(), Y.tolist(), strict=True):
                P, Q = (np.array(row, object) / mpmath.fsum(row) for row in (x, y))
                terms = (r * mpmath.log(2 * r / (p + q)) / 2 for p, q in zip(P, Q, strict=True) for r in (p, q))
                expected.append(float(mpmath.exp(-gamma * mpmath.fsum(terms))))
        with or_out_of_range(gamma > 1e8):
            assert_allclose(np.diag(kc.JensenShannon(gamma)(X, Y)), expected, rtol=0, atol=tolerance)


def test_jensen_shannon_gradient():
    X = np.random.default_rng(0).random((5, 4))
    divergence = cdist(X, X, "jensenshannon") ** 2
    gradient = kc.JensenShannon(3)(X, eval_gradient=True)[1]
    assert_allclose(gradient[:, :, 0], -3 * divergence * np.exp(-3 * divergence), atol=1e-12)


@pytest.mark.parametrize("k", [kc.JensenShannon(), kc.ProbabilityProduct()], ids=repr)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_rows_that_are_not_distributions_are_refused(k, form):
    with pytest.raises(ValueError, match="Y's row 1 is all zeros"):
        k([[1, 1]], form([[1, 0], [0, 0]]))
    with pytest.raises(ValueError, match="row 0, column 1"):
        k(form([[2, -1]]))


@pytest.mark.parametrize("rho", [0.25, 0.5, 1, 3])
def test_gaussians_agree_with_quadrature(rho):
    p, q = stats.norm(0, 1).pdf, stats.norm(1, 2).pdf
    grid = np.linspace(-30, 30, 2001)
    expected = integrate.trapezoid((p(grid) * q(grid)) ** rho, grid)
    assert_allclose(kc.ProbabilityProduct(rho)([STANDARD], [{"mean": 1, "covariance": 4}]), expected, rtol=1e-12)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_fitted_mixtures_agree_with_quadrature(kind):
    rng, axis = np.random.default_rng(0), np.linspace(-10, 10, 121)
    models = [GaussianMixture(n, covariance_type=kind, reg_covar=0.2, random_state=0) for n in (2, 3)]
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    densities = np.exp([model.fit(rng.normal(size=(40, 2))).score_samples(grid) for model in models])
    assert_allclose(kc.ProbabilityProduct(1)(models), densities @ densities.T * (axis[1] - axis[0]) ** 2, rtol=1e-9)


def test_forms_of_a_gaussian_agree():
    k, others = kc.ProbabilityProduct(0.7), gaussians(np.random.default_rng(0), 3)
    full = {"mean": np.array([1.0, 2]), "covariance": 3 * np.eye(2)}
    forms = [full, full | {"covariance": 3}, full | {"covariance": [3, 3]}, stats.multivariate_normal([1, 2], 3)]
    assert_allclose(k(forms, others), gaussian_product([full] * 4, others), rtol=1e-12)
    assert_allclose(k(forms[1:3]), gaussian_product([full] * 2, [full] * 2), rtol=1e-12)


def test_gaussians_in_a_table():
    laws = [{key: value.tolist() for key, value in law.items()} for law in gaussians(np.random.default_rng(0), 3)]
    k = kc.ProbabilityProduct()
    for table in (pd.DataFrame, pl.DataFrame, dict):
        assert_array_equal(k.on("law")(table({"law": laws, "id": [1, 2, 3]})), k(laws))
    assert_array_equal(k(pd.Series(laws)), k(laws))
    assert_array_equal(k(pl.Series(laws)), k(laws))


def test_one_gaussian_is_not_taken_for_a_table_of_histograms():
    with pytest.raises(TypeError, match="X must be a list"):
        kc.ProbabilityProduct()({"mean": [0, 1], "covariance": [1, 1]})


def test_extreme_gaussians():
    k = kc.ProbabilityProduct()
    far = [{"mean": [sign * 1e308, 0], "covariance": [[1, 0.5], [0.5, 1]]} for sign in (-1, 1)]
    assert_allclose(k(far), np.eye(2), atol=1e-12)
    narrow = [{"mean": np.zeros(300), "covariance": 1e-6}]
    assert_allclose(k(narrow), 1, atol=1e-12)
    assert_allclose(kc.ProbabilityProduct(1).normalized()(narrow), 1, atol=1e-12)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"mean": 0, "covariance": 0}, "positive"),
        ({"mean": [0, 0], "covariance": [[1, 2], [2, 1]]}, "not positive definite"),
        ({"mean": [0, 0], "covariance": [[1, 0.5], [0, 1]]}, "not symmetric"),
        ({"mean": [0, 0], "covariance": 1}, "same features"),
        ({"mean": np.nan, "covariance": 1}, "finite"),
        ({"mean": 0, "std": 1}, "keys"),
        (mixtures(np.random.default_rng(0), 1)[0], "rho=1"),
        (GaussianMixture(), "fitted"),
        (None, "only with other Gaussians"),
    ],
)
def test_bad_gaussians_are_refused_by_row(bad, message):
    with pytest.raises((ValueError, TypeError), match=message) as error:
        kc.ProbabilityProduct()([STANDARD], [STANDARD, bad])
    error.match("Y's row 1")


@pytest.mark.parametrize("variance", [1, 1e-4])
def test_normalised_gaussians_in_many_dimensions(variance):
    # With one covariance v I, it is exp(-rho |m - m'|^2 / 4v).
    laws = [{"mean": np.full(10_000, step * variance**0.5), "covariance": variance} for step in (0, 0.01)]
    k, expected = kc.ProbabilityProduct(1), np.exp([[0, -0.25], [-0.25, 0]])
    assert_allclose(k.normalized()(laws), expected, atol=1e-11)
    assert_allclose(k.on("law").normalized()({"law": laws}, {"law": laws[:1]}), expected[:, :1], atol=1e-11)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_normalised_high_power_of_small_probabilities(form):
    counts = np.ones((2, 50))
    counts[1, 32:] = 0
    assert_allclose(kc.ProbabilityProduct(300).normalized()(form(counts)), [[1, 0.8], [0.8, 1]], atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("row", [0, 30, 59])
def test_jensen_shannon_finds_an_unusual_row_as_it_computes(instruction_set, row, dtype):
    X, k = np.random.default_rng(0).random((60, 5)).astype(dtype), kc.JensenShannon()
    expected = np.exp(-(cdist(X, X, "jensenshannon") ** 2))
    for values, complaint in [([1, 2, -0.1, 3, 4], "not below 0"), (0, "all zeros")]:
        wrong = X.copy()
        wrong[row] = values
        for arguments in [(wrong,), (wrong, X[:1]), (X[:1], wrong)]:
            with pytest.raises(ValueError, match=complaint):
                k(*arguments)
    X[row] *= 1024 * np.finfo(dtype).tiny
    with or_out_of_range(dtype is np.float64):
        assert_allclose(k(X), expected, rtol=0, atol=1e-12 if dtype is np.float64 else 1e-5)
