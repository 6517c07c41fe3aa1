"""The normal equations, the leading SVD and Lanczos' method on few rows are taken only where they keep the digits."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.spatial.distance import cdist

from kcore._solvers import eigen, primal
from kcore.sklearn import KernelPCA, KernelRidge
from tests.support.spies import spy


@pytest.mark.parametrize(("gap", "is_quick"), [(1, True), (0.05, True), (0.005, False), (1e-5, False)])
def test_ridge_on_nearly_equal_columns_in_raw_units(gap, is_quick):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 4)), rng.normal(size=60)
    X[:, 3] = X[:, 0] + gap * X[:, 3]
    X *= [1e7, 1, 1e-3, 1e4]
    with spy(primal.linalg, "lstsq") as slow:
        model = KernelRidge(alpha=1e-6).fit(X, y)
    assert slow.called != is_quick
    with mpmath.workdps(60):
        A, b = mpmath.matrix(X.tolist()), mpmath.matrix(y.tolist())
        expected = np.array(list(A * mpmath.lu_solve(A.T * A + 1e-6 * mpmath.eye(4), A.T * b)), float)
    assert_allclose(model.predict(X), expected, atol=1e-10)


@pytest.mark.parametrize(("first_scale", "is_quick"), [(1, True), (25, True), (100, False), (1e8, False)])
def test_leading_components_in_raw_units(first_scale, is_quick):
    X = np.random.default_rng(0).normal(size=(200, 12)) * [first_scale, *[1] * 11]
    with spy(primal.linalg, "svd") as slow:
        model = KernelPCA(3).fit(X)
    assert slow.called != is_quick
    U, s, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    assert_allclose(model.eigenvalues_, s[:3] ** 2, rtol=1e-10)
    assert_allclose(abs(model.transform(X)) / s[:3], abs(U[:, :3]), atol=1e-10)


SHAPES = {
    "circle": lambda n: np.column_stack([f(np.arange(n) * 2 * np.pi / n) for f in (np.cos, np.sin)]),
    "isolated": lambda n: 100.0 * np.arange(n)[:, None],
    "copies": lambda n: 100.0 * (np.arange(n) % 10)[:, None],
    "nearly constant": lambda n: 1e-5 * np.random.default_rng(0).normal(size=(n, 5)),
}


@pytest.mark.parametrize("n_rows", [200, 450, 500])
@pytest.mark.parametrize("shape", SHAPES)
def test_repeated_and_tiny_eigenvalues_by_either_route(shape, n_rows):
    X = SHAPES[shape](n_rows)
    with spy(eigen, "largest_pairs") as lanczos:
        model = KernelPCA(5, kernel="rbf", gamma=1.0).fit(X)
    assert lanczos.called == (n_rows > 200)
    K = np.expm1(-cdist(X, X, "sqeuclidean"))
    K -= K.mean(axis=0)
    expected = linalg.eigvalsh(K - K.mean(axis=1, keepdims=True))[::-1][:5]
    assert_allclose(model.eigenvalues_, expected, rtol=1e-9, atol=n_rows * np.finfo(float).eps)
    assert_allclose(model.eigenvectors_.T @ model.eigenvectors_, np.eye(5), atol=1e-8)


@pytest.mark.parametrize("n_rows", [200, 201, 600])
def test_equal_rows_have_no_variance_and_give_no_warning(n_rows):
    assert not KernelPCA(2, kernel="rbf").fit(np.ones((n_rows, 2))).eigenvalues_.any()
