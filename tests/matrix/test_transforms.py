"""Centring, square roots and repair."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import kcore as kc
from kcore._matrix.repairing import fit_repair
from tests.support.shared import load_reference

X, NEW = np.split(np.random.default_rng(0).normal(size=(25, 4)) + 1, [20])
SIGNS = np.array([1, 1, -1, -1])
TANH, TANH_NEW = np.tanh(X @ X.T / 4 - 1), np.tanh(NEW @ X.T / 4 - 1)


def test_centring_subtracts_the_training_mean():
    mean = X.mean(0)
    assert_allclose(kc.center(X @ X.T), (X - mean) @ (X - mean).T, atol=1e-13)
    assert_allclose(kc.center(NEW @ X.T, train=X @ X.T), (NEW - mean) @ (X - mean).T, atol=1e-13)


def test_centred_eigenvalues_match_kpca():
    cases = load_reference("kernlab_kpca")
    assert len(cases) == 3
    for case in cases:
        points, p = np.array(case["X"], dtype=float), case["params"]
        squares = (points[:, None] - points) ** 2
        if p["kernel"] == "rbfdot":
            K = np.exp(-p["sigma"] * squares.sum(2))
        elif p["kernel"] == "anovadot":
            K = np.exp(-p["sigma"] * squares).sum(2) ** p["degree"]
        else:
            K = (p["scale"] * points @ points.T + p["offset"]) ** p["degree"]
        expected = case["K"][0]
        found = np.linalg.eigvalsh(kc.center(K))[::-1][:8] / len(K)
        assert_allclose(found, expected, rtol=0, atol=1e-12 * expected[0])


def test_root_of_a_square():
    root = X @ X.T + np.eye(20)
    assert_allclose(kc.sqrt_psd(root @ root), root, atol=1e-11)


def test_root_of_a_singular_matrix():
    root = kc.sqrt_psd(X @ X.T)
    assert_allclose(root @ root, X @ X.T, atol=1e-12)


def test_root_refuses_what_is_not_psd():
    with pytest.raises(ValueError, match=r"not PSD.*-0.01.*repair"):
        kc.sqrt_psd(np.diag([4, -0.01]))
    assert_allclose(kc.sqrt_psd(np.diag([4, -0.01]), tol=0.1), np.diag([2, 0]))


def test_repairs_match_the_polar_decomposition():
    absolute = linalg.polar(TANH)[1]
    assert_allclose(kc.repair(TANH, method="flip"), absolute, atol=1e-13)
    assert_allclose(kc.repair(TANH, method="clip"), (TANH + absolute) / 2, atol=1e-13)


def test_shift_adds_the_least_eigenvalue():
    assert_allclose(kc.repair([[1, 3], [3, 1]], method="shift"), [[3, 3], [3, 3]])


@pytest.mark.parametrize("method", ["clip", "flip", "shift"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_repaired_matrices_pass_and_sound_ones_stay(method, dtype):
    K = TANH.astype(dtype)
    assert not kc.check_psd(K)
    assert kc.check_psd(kc.repair(K, method=method))
    sound = K + 10 * np.eye(20, dtype=dtype)
    assert_array_equal(kc.repair(sound, method=method), sound)


@pytest.mark.parametrize(("method", "weights"), [("clip", [1, 1, 0, 0]), ("flip", [1, 1, 1, 1])])
def test_new_rows_get_the_repaired_inner_product(method, weights):
    # With orthogonal features, the eigenvalues' signs are those of the features' weights.
    F = np.linalg.qr(X)[0] * [1, 2, 3, 4]
    rows = kc.repair((NEW * SIGNS) @ F.T, method=method, train=(F * SIGNS) @ F.T)
    assert_allclose(rows, (NEW * weights) @ F.T, atol=1e-13)


@pytest.mark.parametrize("method", ["clip", "flip"])
def test_training_rows_extend_to_the_repaired_matrix(method):
    assert_allclose(kc.repair(TANH, method=method, train=TANH), kc.repair(TANH, method=method), atol=1e-13)


def test_new_rows_lose_what_lies_in_the_null_space():
    assert_allclose(kc.repair([[1, 1, 1]], method="flip", train=np.diag([1, 1e-20, -1])), [[1, 0, -1]])


def test_shift_leaves_new_rows_and_the_joint_matrix_can_stay_indefinite():
    K, row = [[1, 2], [2, 1]], [[1, -1]]
    extended = kc.repair(row, method="shift", train=K)
    assert_array_equal(extended, row)
    joint = np.block([[kc.repair(K, method="shift"), extended.T], [extended, np.array([[100]])]])
    assert not kc.check_psd(joint)


@pytest.mark.parametrize("method", ["clip", "flip", "shift"])
def test_fitted_state_gives_the_same(method):
    repaired, row_map = fit_repair(TANH, method)
    assert_allclose(repaired, kc.repair(TANH, method=method), atol=1e-13)
    rows = TANH_NEW if row_map is None else TANH_NEW @ row_map
    assert_allclose(rows, kc.repair(TANH_NEW, method=method, train=TANH), atol=1e-13)


@pytest.mark.parametrize("function", [kc.center, kc.repair, lambda K: kc.sqrt_psd(K @ K)])
def test_results_are_symmetric_bit_for_bit(function):
    result = function(TANH + 1e-15 * np.tri(20))
    assert_array_equal(result, result.T)


def test_unknown_method():
    with pytest.raises(ValueError, match="'clip', 'flip', 'shift'"):
        kc.repair(TANH, method="nearest")
