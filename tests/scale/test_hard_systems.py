"""`solve` returns the best result that it had, and says truly how good that is and why."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
from kcore._solvers import gram, iterative, linear, preconditioners
from kcore.sklearn import KernelRidge
from tests.scale.inputs import normal, rbf, wendland

METHODS = ["dense", "sparse", "operator"]


@pytest.mark.parametrize("method", METHODS)
def test_targets_at_the_end_of_float64(method):
    X, y = normal(20, 2), np.full(20, 1e308)
    found = kc.solve(kc.Wendland(), X, y, 1, method=method)
    assert found.converged
    assert_allclose(found.coefficients / 1e308, np.linalg.solve(wendland(X, X, 1) + np.eye(20), y / 1e308), rtol=1e-4)
    with pytest.warns(RuntimeWarning, match="overflow.*Scale y"):
        assert not kc.solve(1e-3 * kc.Wendland(), X, y, 1e-3, method=method).converged


@pytest.mark.parametrize("k", [kc.RBF(), kc.Linear()], ids=repr)
def test_an_intercept_at_the_end_of_float64(k):
    X = normal(20, 2)
    assert_allclose(KernelRidge(k, fit_intercept=True).fit(X, np.full(20, 1e308)).predict(X), 1e308)


@pytest.mark.parametrize("k", [kc.Linear(), kc.Custom(np.inner, declared="psd")], ids=["columns", "cholesky"])
def test_columns_of_very_different_scales(k):
    """Cholesky's pivots are then small beside the diagonal, but its factor is good."""
    X = normal(1000, 2) * [1e6, 0.3]
    y = 3 * X[:, 1] + 0.1 * normal(1000, seed=1)
    weights = np.linalg.solve(X.T @ X + np.eye(2), X.T @ y)
    with pytest.warns(RuntimeWarning, match="rounding errors.*scale the data"):
        found = kc.solve(k, X, y, 1).coefficients
    assert np.linalg.norm(X @ (X.T @ found - weights)) < 0.01 * np.linalg.norm(X @ weights)
    if k == kc.Linear():
        assert_allclose(found, y - X @ weights, atol=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_a_repeated_row_without_a_ridge(method):
    X, y = np.random.default_rng(0).random((200, 2)), normal(200)
    X[150] = X[3]
    with pytest.warns(RuntimeWarning, match="rows 3 and 150 of X are duplicates.*singular"):
        found = kc.solve(kc.Wendland(0.05), X, y, 0, method=method, max_iterations=300)
    residual = np.linalg.norm(y - wendland(X, X, 0.05) @ found.coefficients) / np.linalg.norm(y)
    least = abs(y[3] - y[150]) / np.sqrt(2) / np.linalg.norm(y)
    assert (found.method, found.converged) == (method, False)
    assert_allclose(found.residual, residual, rtol=1e-6)
    assert_allclose(residual, least, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:solve did not converge")
def test_more_iterations_never_give_a_worse_result():
    X, y = normal(100, 2), normal(100, 2, seed=1)
    options = {"method": "operator", "rank": 0}
    residuals = [kc.solve(kc.RBF(), X, y, 1e-4, max_iterations=n, **options).residual for n in range(1, 60, 3)]
    assert residuals[0] <= 1 + 1e-15
    assert np.all(np.diff(residuals) <= 1e-12)


@pytest.mark.filterwarnings("ignore:.*not known to be PSD", "ignore:.*overflow")
def test_other_causes():
    X, y, options = normal(100, 2), normal(100), {"method": "operator", "rank": 0, "max_iterations": 5}
    with pytest.warns(RuntimeWarning, match="not positive definite"):
        kc.solve(-kc.RBF(), X, y, 0.01, **options)
    with pytest.warns(RuntimeWarning, match="since some kernel values are not finite"):
        assert not kc.solve(kc.Linear().exp(1000), X, y, 1, **options).coefficients.any()
    with pytest.warns(RuntimeWarning, match="too few. Raise the ridge or max_iterations"):
        kc.solve(kc.Wendland(), X, y, 0.01, **options | {"method": "sparse"})
    with pytest.warns(RuntimeWarning, match="60 iterations were too few"):
        kc.solve(kc.RBF(), X, y, 1e-6, **options | {"max_iterations": 60})
    with pytest.warns(RuntimeWarning, match="5 iterations were too few"):  # equal rows with equal targets do no harm
        kc.solve(kc.RBF(), X[[0, *range(99)]], y[[0, *range(99)]], 0, **options)
    with pytest.warns(RuntimeWarning, match=r"float64 allows no less. Raise tol"):
        kc.solve(kc.RBF(), X, y, 1, tol=1e-17)


@pytest.mark.parametrize(("k", "first"), [(kc.RBF(1), "operator"), (kc.Wendland(0.5, order=3), "sparse")], ids=repr)
def test_slow_iterations_give_way_to_cholesky(k, first, monkeypatch):
    runs = []
    run = iterative.ConjugateGradients.run
    monkeypatch.setattr(iterative.ConjugateGradients, "run", lambda self, *args: (runs.append(self), run(self, *args)))
    monkeypatch.setattr(gram, "SMALL", 100)
    monkeypatch.setattr(gram.Gram, "methods_with_room", lambda self: [first])
    monkeypatch.setattr(linear._System, "_iterations_per_cholesky", lambda self, method: 80)
    monkeypatch.setattr(preconditioners, "by_neighbors", lambda gram, ridges: None)  # as where memory is short
    X, y = normal(700, 2 if first == "sparse" else 5), normal(700)

    assert kc.solve(k, X, y, 100).method == first
    found = kc.solve(k, X, y, 1e-6)
    assert (found.method, found.converged) == ("dense", True)
    assert 0 < runs[-1].iterations <= 80
    K = k(X) if first == "sparse" else rbf(X, X, 1)
    assert_allclose(K @ found.coefficients + 1e-6 * found.coefficients, y, atol=1e-5)
    with pytest.warns(RuntimeWarning, match="iterations"):
        assert kc.solve(k, X, y, 1e-6, method=first, max_iterations=90).method == first


@pytest.fixture
def factors(monkeypatch):
    """The preconditioners that came from a sparse factor."""
    made, original = [], preconditioners.by_neighbors
    monkeypatch.setattr(preconditioners, "by_neighbors", lambda *each: made.append(original(*each)) or made[-1])
    return made


@pytest.mark.parametrize("method", ["sparse", "operator"])
@pytest.mark.parametrize("ridge", [0, 1e-6, np.geomspace(1e-6, 1, 1500), np.geomspace(1e-3, 1e3, 1500)], ids=range(4))
@pytest.mark.parametrize("quick_to_scan", [0, 10_000])
def test_a_compact_kernel_converges_with_any_ridge(method, ridge, quick_to_scan, factors, monkeypatch):
    monkeypatch.setattr(preconditioners, "_QUICK_TO_SCAN", quick_to_scan)
    X, y = np.random.default_rng(0).random((1500, 2)), normal(1500)
    found = kc.solve(kc.Wendland(0.15), X, y, ridge, method=method, max_iterations=80)
    assert (found.method, found.converged, len(factors)) == (method, True, 1)
    left = y - wendland(X, X, 0.15) @ found.coefficients - ridge * found.coefficients
    assert np.linalg.norm(left) <= 1e-6 * np.linalg.norm(y)


def test_an_easy_system_and_rank_0_get_no_factor(factors):
    X, y = np.random.default_rng(0).random((1500, 2)), normal(1500)
    assert kc.solve(kc.Wendland(0.1), X, y, 1, method="sparse").converged
    with pytest.warns(RuntimeWarning, match="too few"):
        kc.solve(kc.Wendland(0.1), X, y, 1e-6, method="sparse", rank=0, max_iterations=50)
    assert not factors


@pytest.mark.parametrize(("n", "method"), [(300, "dense"), (6000, "sparse")])
def test_a_site_that_was_measured_again_is_predicted_at_its_mean(n, method):
    X, y, k = np.random.default_rng(0).random((n, 2)), normal(n, 2), kc.Wendland(4 / np.sqrt(n))
    X[[40, 77]], X[200:250] = X[3], X[100:150]
    expected = y.copy()
    expected[[3, 40, 77]] = y[[3, 40, 77]].mean(axis=0)
    expected[100:150] = expected[200:250] = (y[100:150] + y[200:250]) / 2
    with pytest.warns(RuntimeWarning, match="fitted to the mean of their targets"):
        model = KernelRidge(k, 0).fit(X, y)
    assert model.method_ == method
    assert_allclose(model.predict(X), expected, atol=1e-4)
    assert_array_equal(model.dual_coef_[3], model.dual_coef_[77])
    assert kc.solve(k, X, expected, 0).converged


def test_the_mean_at_a_repeated_site_follows_the_weights():
    with pytest.warns(RuntimeWarning, match="duplicates"):
        model = KernelRidge(kc.RBF(), 0).fit([[0], [0], [1]], [0, 1, 2], sample_weight=[9, 1, 1])
    assert_allclose(model.predict([[0], [1]]), [0.1, 2])


def test_distinct_rows_under_a_wide_kernel_are_not_merged():
    X = np.random.default_rng(0).random((300, 1))
    assert kc.solve(kc.RBF(5e-9), X, X[:, 0], 0).converged
    assert kc.solve(1e9 + kc.Matern(nu=0.5), X, np.sin(5 * X[:, 0]), 0, tol=1e-3).converged


def test_sites_that_differ_by_rounding(factors):
    X = np.random.default_rng(0).random((1500, 2))
    X, k = np.vstack([X, X[:200].round(10)]), kc.Wendland(0.05)
    found = kc.solve(k, X, np.sin(5 * X[:, 0]), 0, method="sparse")
    assert (found.converged, len(factors)) == (True, 1)
    assert_allclose(wendland(X, X, 0.05) @ found.coefficients, np.sin(5 * X[:, 0]), atol=1e-4)


def test_a_row_without_variance_leaves_the_factor_usable(factors):
    X = np.vstack([np.random.default_rng(0).random((1500, 2)), np.zeros((3, 2))])
    found = kc.solve(kc.Wendland(0.1) * kc.Linear(), X, X[:, 0] * normal(1503), 0, method="sparse", max_iterations=80)
    assert found.converged
    assert factors[0] is not None
