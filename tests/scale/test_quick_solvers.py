"""The solvers take the products in nearly linear time unasked, and what they report is true."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._bound import BoundKernel, CheckedOperator
from kcore._solvers import linear, preconditioners
from kcore.sklearn import SVC, GaussianProcessRegressor, KernelPCA, KernelRidge
from tests.support.products import watching
from tests.support.spies import spy

rng = np.random.default_rng(0)
X, NEW = rng.random((7000, 2)), rng.random((1500, 2))
y = np.sin(6 * X[:, 0]) * np.cos(4 * X[:, 1]) + 0.1 * rng.normal(size=len(X))
EXPONENTIAL = kc.Matern(nu=0.5, length_scale=0.2)


def exponential(A, B):
    return np.exp(-5 * cdist(A, B))


def true_residual(k, rows, solution, ridge):
    product = np.concatenate([block @ solution.coefficients for _, block in k.blocks(rows)])
    return np.linalg.norm(y - product - ridge * solution.coefficients) / np.linalg.norm(y)


@pytest.mark.parametrize(
    ("k", "rows", "way", "preconditioner"),
    [
        (kc.Matern(nu=0.5, length_scale=0.03), X, "multipoles", "by_neighbors"),
        (kc.RBF(5), X, "multipoles", "by_low_rank"),
        (kc.Canberra(), rng.normal(size=(7000, 40)), "sorting", "by_low_rank"),
    ],
    ids=["rough", "smooth", "additive"],
)
def test_solve_reports_the_true_residual(k, rows, way, preconditioner):
    with watching() as ways, spy(preconditioners, preconditioner) as chosen:
        solution = kc.solve(k, rows, y, 0.01)
    assert way in ways and chosen.called
    assert solution.converged and solution.method == "operator"
    true = true_residual(k, rows, solution, 0.01)
    assert true <= 1e-6
    assert_allclose(solution.residual, true, rtol=0.3, atol=1e-10)


def test_products_that_start_too_loose_are_tightened():
    with (
        mock.patch.object(linear, "tolerance_of_products", return_value=1e-6),
        spy(CheckedOperator, "tighten") as tighten,
    ):
        solution = kc.solve(EXPONENTIAL, X, y, 0.01)
    assert tighten.called and solution.converged
    assert true_residual(EXPONENTIAL, X, solution, 0.01) <= 1e-6


def test_where_no_series_is_accurate_enough_the_residual_is_exact():
    with watching() as ways, spy(CheckedOperator, "tighten") as tighten:
        solution = kc.solve(EXPONENTIAL, X, y, 0.01, tol=1e-12, method="operator")
    assert "multipoles" in ways and tighten.called and solution.converged
    assert true_residual(EXPONENTIAL, X, solution, 0.01) <= 1e-12


def test_on_a_line_too_the_check_visits_all_pairs():
    with watching() as ways:
        solution = kc.solve(kc.RBF(30), X[:, :1], y, 1e-7, tol=1e-5, method="operator")
    assert ways >= {"multipoles", "tiles"}
    true = true_residual(kc.RBF(30), X[:, :1], solution, 1e-7)
    assert solution.converged and true <= 1e-5
    assert true <= 2 * solution.residual


@pytest.mark.parametrize("first", [None, 20], ids=["neighbours", "a small rank"])
def test_the_usual_rank_takes_over_from_a_slow_start(first):
    with (
        mock.patch.object(preconditioners, "quickest_rank", return_value=first),
        spy(preconditioners, "by_low_rank") as low,
    ):
        solution = kc.solve(kc.RBF(20), X, y, 1e-5, method="operator", max_iterations=60)
    assert low.call_args.args[2] == 8 * 83 and solution.converged


@pytest.mark.parametrize("center", [False, True])
def test_eigenpairs(large, center):
    rows = X[:1200]
    K = exponential(rows, rows)
    K = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean() if center else K
    with watching() as ways:
        found = kc.eigenpairs(EXPONENTIAL, rows, 4, center=center, method="operator")
    assert "multipoles" in ways and found.converged
    assert_allclose(found.values, linalg.eigvalsh(K, subset_by_index=[1196, 1199])[::-1], rtol=1e-9)
    true = np.linalg.norm(K @ found.vectors - found.vectors * found.values, axis=0).max() / found.values[0]
    assert true <= 1.5 * found.residual <= 1.5e-8


def test_small_eigenvalues_keep_their_digits(large):
    rows = X[:1200]
    expected = linalg.eigvalsh(np.exp(-0.3 * cdist(rows, rows) ** 2), subset_by_index=[1185, 1199])[::-1]
    assert expected[-1] < 1e-6 * expected[0]
    found = kc.eigenpairs(kc.RBF(0.3), rows, 15, method="operator", tol=1e-4)
    assert_allclose(found.values, expected, rtol=1e-4)


def predicted_by_multipoles(predict):
    with watching() as ways:
        values = predict(NEW)
    assert "multipoles" in ways
    return values


def test_ridge_pca_and_a_gaussian_process(large):
    rows, targets = X[:1500], y[:1500]
    K, cross = exponential(rows, rows), exponential(NEW, rows)
    expected = cross @ linalg.solve(K + 0.1 * np.eye(1500), targets)
    ridge = KernelRidge(EXPONENTIAL, 0.1, method="operator", tol=1e-9).fit(rows, targets)
    assert_allclose(predicted_by_multipoles(ridge.predict), expected, atol=1e-7)
    process = GaussianProcessRegressor(EXPONENTIAL, alpha=0.1, optimizer=None).fit(rows, targets)
    assert_allclose(predicted_by_multipoles(process.predict), expected, atol=1e-9)
    pca = KernelPCA(EXPONENTIAL, 2, method="operator").fit(rows)
    centered = cross - K.mean(axis=0) - cross.mean(axis=1)[:, None] + K.mean()
    expected = centered @ pca.eigenvectors_ / np.sqrt(pca.eigenvalues_)
    assert_allclose(predicted_by_multipoles(pca.transform), expected, atol=1e-7)


def test_an_svm(large):
    rows, labels = X[:1500], y[:1500] > 0
    with watching() as ways:
        model = SVC(kernel=EXPONENTIAL, cache_size=1).fit(rows, labels)
    assert "multipoles" in ways
    expected = exponential(NEW, rows[model.support_]) @ model.dual_coef_[0] + model.intercept_
    assert_allclose(predicted_by_multipoles(model.decision_function), expected, atol=1e-9)
    is_free = abs(model.dual_coef_[0]) < 1
    margins = exponential(rows[model.support_[is_free]], rows[model.support_]) @ model.dual_coef_[0] + model.intercept_
    assert_allclose(abs(margins), 1, atol=1e-3)


def test_weights_that_cancel_get_the_exact_product(large):
    rows = X[:1000]
    K = np.exp(-3 * cdist(rows, rows) ** 2)
    weights = linalg.solve(K + 1e-9 * np.eye(1000), y[:1000, None])
    bound = BoundKernel.of(kc.RBF(3), NEW, rows)
    with spy(CheckedOperator, "tighten") as tighten:
        found = bound.close_matmul(weights)
    assert tighten.called
    assert np.array_equal(found, bound.matmul(weights, is_by_pairs=True))
