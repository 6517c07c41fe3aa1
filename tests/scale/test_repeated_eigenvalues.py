"""Symmetric data has eigenvalues of high multiplicity, of which one run of Lanczos' method sees one copy each."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
from kcore.sklearn import KernelPCA
from tests.scale.inputs import rbf, wendland


def lattice(side, dimensions):
    return np.array(list(itertools.product(range(side), repeat=dimensions)), float)


ANGLES = np.linspace(0, 2 * np.pi, 520, endpoint=False)
RING = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
TWINS = np.vstack([np.random.default_rng(0).random((65, 2)) + 100 * copy for copy in range(8)])
PROBLEMS = {
    "grid": (lattice(25, 2), kc.RBF(0.05), lambda X: rbf(X, X, 0.05), 3),
    "cube": (lattice(8, 3), kc.Wendland(4), lambda X: wendland(X, X, 4), 11),
    "design": (lattice(2, 9), kc.RBF(0.3), lambda X: rbf(X, X, 0.3), 30),
    "ring": (RING, kc.RBF(2), lambda X: rbf(X, X, 2), 7),
    "twins": (TWINS, kc.Wendland(1), lambda X: wendland(X, X, 1), 10),
    "identity": (lattice(23, 2), kc.Wendland(0.5), lambda X: np.eye(len(X)), 6),
}


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("name", PROBLEMS)
def test_no_eigenvalue_is_skipped(name, center):
    X, k, formula, n = PROBLEMS[name]
    J = np.eye(len(X)) - center / len(X)
    K = J @ formula(X) @ J
    expected = np.linalg.eigvalsh(K)[::-1][:n]
    for method in ["dense", "operator", "sparse"] if k.is_compact() else ["dense", "operator"]:
        found, again = (kc.eigenpairs(k, X, n, center=center, method=method) for _ in range(2))
        assert (found.method, found.converged, found.iterations > 0) == (method, True, True)
        assert_allclose(found.values, expected, rtol=1e-8)
        assert_allclose(found.vectors.T @ found.vectors, np.eye(n), atol=1e-10)
        assert_allclose(K @ found.vectors, found.vectors * expected, atol=1e-8 * expected[0])
        assert_array_equal(found.values, again.values)
        assert_array_equal(found.vectors, again.vectors)


def test_kernel_pca_on_a_grid():
    X = lattice(25, 2)
    J = np.eye(625) - 1 / 625
    model = KernelPCA(kc.RBF(0.05), 3).fit(X)
    assert model.n_iter_ > 0
    assert_allclose(model.eigenvalues_, np.linalg.eigvalsh(J @ rbf(X, X, 0.05) @ J)[:-4:-1])


@pytest.mark.parametrize("method", ["dense", "operator"])
@pytest.mark.filterwarnings("ignore:.*overflow:RuntimeWarning")
def test_values_that_overflow_are_refused(method):
    with pytest.raises(ValueError, match="not finite"):
        kc.eigenpairs(kc.Linear().exp(1000), RING, 2, method=method)


def test_eigenvalues_that_overflow_are_refused():
    X = 1e153 * np.random.default_rng(0).normal(size=(1500, 6))
    with pytest.raises(ValueError, match="not finite"):
        kc.eigenpairs(kc.Linear(), X, 2, method="dense")
