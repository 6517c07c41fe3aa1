"""Verdicts on dense matrices, against values known in closed form."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import kcore as kc


def on_line(kernel, points):
    x = np.array(points, dtype=float)
    return kernel(x[:, None], x[None, :])


def canberra(x, y, gamma=1.0, size=np.abs):
    total = size(x) + size(y)
    return 1 - gamma * abs(x - y) / np.where(total == 0, 1, total)


def gower_skipping_gaps():
    X = np.array([[1, 2, 3, 1], [1, 3, 3, np.nan], [1, 3, 3, 5]])
    return np.nanmean(1 - abs(X[:, None] - X) / 4, axis=2)


GRID = np.indices((5, 5)).reshape(2, -1).T
CORNER = np.array([[0, 0], [1, 0], [0, 1]])
GRID_RADII = cdist(GRID, GRID) / np.sqrt(2)

# The matrix, its least eigenvalue, and half a unit in the last digit to which that is known.
INDEFINITE = {
    "tanh": (on_line(lambda x, y: np.tanh(x * y - 1), [0]), -0.7616, 5e-5),
    "triangular": (np.maximum(1 - GRID_RADII, 0), 1 - 2 * np.sqrt(3) + np.sqrt(6), 1e-14),
    "canberra-signed": (on_line(lambda x, y: canberra(x, y, size=np.positive), [2, -1]), -1, 1e-14),
    "canberra-gamma": (on_line(lambda x, y: canberra(x, y, gamma=2), [1, -1, 0]), -1, 1e-14),
    "leading-minors": (np.diag([0.0, -1.0]), -1, 1e-14),
    "gower-gaps": (gower_skipping_gaps(), -0.06026, 5e-6),
    "gower-range": (on_line(lambda x, y: 1 - abs(x - y), [0, 3]), -1, 1e-14),
    "radial-periodic": (np.exp(-2 * np.sin(np.pi * cdist(CORNER, CORNER)) ** 2), -0.3384, 5e-5),
}


@pytest.mark.parametrize("name", INDEFINITE)
def test_counterexamples_fail_with_a_witness(name):
    K, least, error = INDEFINITE[name]
    result = kc.check_psd(K)
    assert not result
    assert result.min_eigenvalue == pytest.approx(least, abs=error, rel=0)
    assert_allclose(K @ result.witness, result.min_eigenvalue * result.witness, atol=1e-14)
    assert np.linalg.norm(result.witness) == pytest.approx(1)


@pytest.mark.parametrize(
    "K",
    [
        np.maximum(1 - GRID_RADII, 0) ** 1.5,
        on_line(canberra, [2, -1, 0, 1]),
        on_line(lambda x, y: np.maximum(1 - abs(x - y), 0), [0, 3, 0.5]),
    ],
    ids=["askey", "canberra", "gower-clipped"],
)
def test_their_corrections_pass(K):
    assert kc.check_psd(K)


def test_a_pass_reports_the_least_eigenvalue_too():
    result = kc.check_psd(np.array([[16, 13, 11], [13, 14, 14], [11, 14, 16]]) / 16)
    assert result
    assert result.min_eigenvalue == pytest.approx(0.016383, abs=5e-7)


def test_rbf_without_the_absolute_value_is_not_even_symmetric():
    with pytest.raises(ValueError, match="not symmetric"):
        kc.check_psd(on_line(lambda x, y: np.exp(-(x - y)), [0, 1]))


def test_tanh_is_not_cpd():
    K = on_line(lambda x, y: np.tanh(x * y - 1), [0, 1, 2])
    result = kc.check_cpd(K)
    assert not result
    assert result.min_eigenvalue == pytest.approx(-0.3297, abs=5e-5)
    assert result.witness @ K @ result.witness == pytest.approx(-0.3297, abs=5e-5)
    assert abs(result.witness.sum()) < 1e-15


@pytest.mark.parametrize(("beta", "cpd"), [(0.5, True), (1, True), (2, True), (2.01, False), (4, False)])
def test_powers_of_distance_are_cpd_up_to_two(beta, cpd):
    K = -(cdist(GRID, GRID) ** beta)
    assert bool(kc.check_cpd(K)) is cpd
    assert not kc.check_psd(K)
    assert not kc.check_cpd(-K)


def test_cpd_ignores_a_constant():
    result = kc.check_cpd(3 * np.eye(6) - 100)
    assert result.min_eigenvalue == pytest.approx(3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_tolerance_follows_scale_and_dtype(dtype, scale):
    X = np.random.default_rng(0).normal(size=(200, 3))
    singular = X @ X.T
    assert kc.check_psd((scale * singular).astype(dtype))
    dent = 0.05 if dtype == np.float32 else 1e-8
    assert not kc.check_psd((scale * (singular - dent * np.eye(200))).astype(dtype))


def test_tol_is_absolute():
    K = np.diag([100, -0.1])
    assert kc.check_psd(K, tol=0.11)
    assert not kc.check_psd(K, tol=0.09)


@pytest.mark.parametrize("tol", [-1, np.nan, np.inf, "1"])
def test_bad_tol(tol):
    with pytest.raises((ValueError, TypeError), match="tol must"):
        kc.check_psd([[1]], tol=tol)


def test_degenerate_matrices():
    assert kc.check_psd(np.zeros((7, 7)))
    assert kc.check_cpd(np.zeros((7, 7)))
    assert kc.check_psd(np.empty((0, 0))).min_eigenvalue == np.inf
    assert not kc.check_psd([[-1]])
    assert kc.check_cpd([[-1]])


def test_result_pickles_under_its_public_name():
    data = pickle.dumps(kc.check_psd([[-2]]))
    assert b"_matrix" not in data
    assert pickle.loads(data).min_eigenvalue == -2
