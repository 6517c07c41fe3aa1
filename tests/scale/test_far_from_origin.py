"""Centring must not lose data that lies far from the origin, such as map coordinates and Unix times."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition, linear_model

import kcore as kc
from kcore.sklearn import GramTransformer, KernelPCA, KernelRidge
from tests.scale.inputs import normal, rbf

ORIGIN = np.array([5e5, 5.4e6, 120])
SITES, NEW_SITES = (normal(n, 3, seed=n) * [20, 10, 0.1] + ORIGIN for n in (200, 7))
TIMES, NEW_TIMES = (normal(n, 2, seed=n) * [1e7, 1] + [1.7e9, 0] for n in (200, 7))


def centered(K):
    J = np.eye(len(K)) - 1 / len(K)
    return J @ K @ J


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("method", ["auto", "operator"])
@pytest.mark.parametrize(
    ("k", "scale"), [(None, 1), (2 * kc.Linear() + 5, 2), (kc.Polynomial(1, gamma=3), 3), (kc.Linear([4, 4, 4]), 4)]
)
def test_linear_components_are_those_of_pca(k, scale, method, form):
    expected = decomposition.PCA(svd_solver="full").fit(SITES - ORIGIN)
    model = pickle.loads(pickle.dumps(KernelPCA(k, 3, method=method).fit(form(SITES))))
    assert model.method_ == ("dense" if method == "auto" else method)
    assert_allclose(model.eigenvalues_, scale * expected.singular_values_**2, rtol=1e-7)
    coordinates = np.sqrt(scale) * expected.transform(NEW_SITES - ORIGIN)
    assert_allclose(abs(model.transform(form(NEW_SITES))), abs(coordinates), atol=1e-6)
    found = kc.eigenpairs(k or kc.Linear(), form(SITES), 3, center=True, method=method)
    assert_allclose(found.values, model.eigenvalues_)
    assert_allclose(found.vectors, model.eigenvectors_, atol=1e-7)


def test_a_small_component_beside_unix_times():
    expected = np.linalg.svdvals(TIMES - TIMES.mean(axis=0)) ** 2
    assert_allclose(KernelPCA().fit(TIMES).eigenvalues_, expected, rtol=1e-7)
    found = kc.eigenpairs(kc.Linear(), TIMES, 4, center=True)
    assert_allclose(found.values, [*expected, 0, 0], rtol=1e-7)
    assert_allclose(found.vectors.T @ found.vectors, np.eye(4), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_made_of_others_adds_no_component(dtype):
    X = normal(50, 2).astype(dtype) + 3
    assert len(KernelPCA().fit(np.column_stack([X, X.sum(axis=1)])).eigenvalues_) == 2


def test_a_linear_term_beside_another_kernel():
    k, near, new = kc.Linear() + kc.RBF(0.01), SITES - ORIGIN, NEW_SITES - ORIGIN
    K, rows = near @ near.T + rbf(near, near, 0.01), new @ near.T + rbf(new, near, 0.01)
    assert_allclose(KernelPCA(k, 5).fit(SITES).eigenvalues_, np.linalg.eigvalsh(centered(K))[:-6:-1])

    transformer = GramTransformer(k, center=True)
    assert_allclose(transformer.fit_transform(SITES), centered(K), atol=1e-9)
    assert_allclose(transformer.means_, k(SITES).mean(axis=0))
    assert_allclose(transformer.transform(NEW_SITES), (rows - K.mean(axis=0)) @ (np.eye(200) - 1 / 200), atol=1e-9)

    y = near[:, 2]
    bordered = np.block([[K + np.eye(200), np.ones((200, 1))], [np.ones(200), 0]])
    *dual, intercept = np.linalg.solve(bordered, [*y, 0])
    assert_allclose(KernelRidge(k, fit_intercept=True).fit(SITES, y).predict(NEW_SITES), rows @ dual + intercept, 1e-6)


@pytest.mark.parametrize("k", [kc.Polynomial(2), kc.RBF(1e-13)], ids=repr)
def test_other_kernels_warn_where_rounding_swamps_a_component(k):
    with pytest.warns(RuntimeWarning, match="Centring leaves rounding errors.*Centre the data"):
        KernelPCA(k, 3).fit(SITES)
    with pytest.warns(RuntimeWarning, match="Centring leaves rounding errors"):
        kc.eigenpairs(k, SITES, 3, center=True, method="operator")
    KernelPCA(k.set_params(gamma=0.01), 3).fit(SITES - ORIGIN)


@pytest.mark.parametrize("weights", [None, np.arange(200) % 3])
def test_ridge_on_unix_times(weights):
    y = 3 * TIMES[:, 1] + 1e-7 * TIMES[:, 0] + normal(200)
    ours = KernelRidge(fit_intercept=True).fit(TIMES, y, weights)
    theirs = linear_model.Ridge(solver="svd").fit(TIMES, y, weights)
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(NEW_TIMES), theirs.predict(NEW_TIMES), rtol=1e-8)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-7)
    ours, theirs = KernelRidge().fit(TIMES, y), linear_model.Ridge(solver="svd", fit_intercept=False).fit(TIMES, y)
    assert_allclose(ours.predict(NEW_TIMES), theirs.predict(NEW_TIMES), rtol=1e-7)


@pytest.mark.parametrize("method", ["dense", "operator"])
def test_the_attributes_of_ridge_are_about_the_given_origin(method):
    X, y = normal(40, 2) + np.array([20, -30]), normal(40, seed=1)
    model = KernelRidge(2 * kc.Linear(), fit_intercept=True, method=method, tol=1e-11).fit(X, y)
    assert_allclose(model.predict(X), linear_model.Ridge(0.5).fit(X, y).predict(X), atol=1e-8)
    assert_allclose(2 * X @ X.T @ model.dual_coef_ + model.intercept_, model.predict(X), atol=1e-8)


@pytest.mark.parametrize(("k", "method"), [(kc.Linear() + kc.RBF(1).on([1]), "auto"), (kc.Linear(), "operator")])
def test_a_component_that_a_wide_column_may_hide_is_reported(k, method):
    with pytest.warns(RuntimeWarning, match=r"from number 2 on.*Scale the data"):
        KernelPCA(k, 2, method=method).fit(TIMES)


def test_a_whole_spectrum_and_equal_rows_give_no_warning():
    assert len(KernelPCA(kc.RBF(1e-4)).fit(normal(100, 3)).eigenvalues_) >= 9
    assert not KernelPCA(kc.RBF(), 2).fit(np.ones((9, 2))).eigenvalues_.any()


@pytest.mark.parametrize("k", [kc.Linear() + kc.RBF(1).on([1]), kc.Linear() + kc.White(0.1)], ids=repr)
def test_a_ridge_that_does_not_converge_is_no_worse_than_the_mean(k):
    y = 2 * TIMES[:, 1] + 1e-7 * TIMES[:, 0]
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert KernelRidge(k, fit_intercept=True).fit(TIMES, y).score(TIMES, y) > 0


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_dual_coefficients_of_a_tiny_alpha(fit_intercept):
    X = normal(100, 3) + 1
    assert_allclose(
        KernelRidge(alpha=1e-15, fit_intercept=fit_intercept).fit(X, X @ [1, 2, 3]).dual_coef_ @ X, [1, 2, 3]
    )


def test_centered_at():
    k, near, new = kc.Linear() + kc.RBF(0.01), SITES - ORIGIN, NEW_SITES - ORIGIN
    to_origin = rbf(np.vstack([new, near]), [[0, 0, 0]], 0.01)
    expected = new @ near.T + rbf(new, near, 0.01) - to_origin[:7] - to_origin[7:].T + 1
    assert_allclose(k.centered_at(ORIGIN)(NEW_SITES, SITES), expected, atol=1e-10)


def test_learning_weights():
    kernels, y = [kc.Linear().on([1]), kc.Linear().on([2]), kc.RBF()], SITES[:, 1] / 10 + 5 * SITES[:, 2]
    far, near = (kc.learn_weights(kernels, X, y).kernels for X in (SITES, SITES - ORIGIN))
    assert_allclose([term.k1.value for term in far], [term.k1.value for term in near], rtol=1e-8)
