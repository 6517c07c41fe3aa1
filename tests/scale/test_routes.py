"""The cost model's choices, and the block Lanczos method on spectra that are known."""

import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
from kcore._solvers import costs, gram, lanczos
from kcore._solvers.eigen import method_to_decompose
from kcore._solvers.linear import method_to_solve
from tests.scale.inputs import normal
from tests.support.teams import on_threads


@pytest.fixture
def roomy(monkeypatch):
    monkeypatch.setattr(gram, "usable_memory", lambda: 16 << 30)


@pytest.mark.parametrize(
    ("kernel", "shape", "n_targets", "expected"),
    [
        (kc.RBF(), (10_000, 8), 1, "operator"),
        (kc.RBF(), (10_000, 8), 200, "dense"),
        (kc.RBF(), (10_000, 500), 1, "dense"),
        (kc.RBF(), (40_000, 8), 200, "operator"),
        (kc.Wendland(0.3), (10_000, 3), 1, "sparse"),
    ],
)
def test_the_route_of_a_solve(kernel, shape, n_targets, expected, roomy):
    assert method_to_solve(gram.Gram(kernel, normal(*shape)), np.ones(shape[0]), n_targets, "auto", 1e-6) == expected


@pytest.mark.parametrize(
    ("shape", "n", "expected"),
    [((10_000, 2), 3, "operator"), ((10_000, 8), 3, "dense"), ((10_000, 16), 500, "dense")],
)
def test_the_route_of_eigenpairs(shape, n, expected, roomy):
    assert method_to_decompose(gram.Gram(kc.RBF(), normal(*shape)), n, "auto", 1e-8) == expected


SPECTRA = {
    "slow": 1 / np.sqrt(np.arange(1, 401)),
    "quick": 0.3 ** np.arange(400),
    "low rank": np.append([3, 2, 1], np.zeros(397)),
    "repeated": np.append(np.repeat([5, 4], [11, 6]), np.linspace(3, 0, 383)),
    "nearly repeated": np.append(5 - 1e-11 * np.arange(11), np.linspace(3, 0, 389)),
    "indefinite": np.linspace(1, -30, 400),
    "zero": np.zeros(400),
    "fewer rows than a block": np.array([3.0, 2, 1]),
}


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("n", [1, 2, 3, 14])
@pytest.mark.parametrize("name", SPECTRA)
def test_known_spectra(name, n, unit):
    values, n = SPECTRA[name], min(n, len(SPECTRA[name]))
    limits = lanczos.Limits(lambda found: np.full(n, 1e-9 * np.abs(found).max()), 1000)
    found = lanczos.largest_pairs(lambda V: unit * values[:, None] * V, costs.Product(0, 1e6), len(values), n, limits)
    assert found.n_converged == n
    assert_allclose(found.values / unit, values[:n], atol=1e-9)
    assert_allclose(found.vectors.T @ found.vectors, np.eye(n), atol=1e-12)
    assert_allclose(values[:, None] * found.vectors, found.vectors * values[:n], atol=1e-8)


def test_any_number_of_threads_gives_the_same_eigenvectors():
    with kc.threads(1):
        expected = kc.eigenpairs(kc.RBF(), normal(1100, 5), 6)
    with on_threads(3):
        found = kc.eigenpairs(kc.RBF(), normal(1100, 5), 6)
    assert found.iterations > 0
    assert_array_equal(found.vectors, expected.vectors)


def test_choosing_a_route_leaves_no_cycle_that_holds_the_data(roomy):
    matrix = gram.Gram(kc.RBF(), normal(10_000, 2))
    assert method_to_decompose(matrix, 3, "auto", 1e-8) == "operator"
    alive = weakref.ref(matrix)
    del matrix
    assert alive() is None
