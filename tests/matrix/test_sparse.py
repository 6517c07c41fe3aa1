"""Sparse matrices too large to be made dense, with spectra known in closed form."""

import numpy as np
import pytest
from scipy import sparse

import kcore as kc
from kcore._matrix import eigen


def path(n, diagonal, neighbour=1.0):
    """Eigenvalues: diagonal + 2 neighbour cos(pi j / (n + 1)), for j = 1..n."""
    return sparse.diags_array([neighbour, float(diagonal), neighbour], offsets=[-1, 0, 1], shape=(n, n)).tocsr()


def shuffled(K):
    order = np.random.default_rng(0).permutation(K.shape[0])
    return sparse.csr_array(K)[order][:, order]


def laplacian(n):
    """Eigenvalues: 2 - 2 cos(pi j / n), for j = 0..n-1; the first belongs to the vector of ones."""
    K = path(n, 2, -1.0)
    K[0, 0] = K[-1, -1] = 1
    return K


@pytest.fixture
def no_factor(monkeypatch):
    monkeypatch.setattr(eigen, "_LARGEST_BAND", 0)


@pytest.mark.parametrize("least", [1e-7, 0, -1e-9, -1e-3])
def test_least_of_crowded_eigenvalues(least):
    n = 3000
    K = shuffled(path(n, 2 * np.cos(np.pi / (n + 1)) + least))
    result = kc.check_psd(K)
    assert bool(result) is (least >= 0)
    assert result.converged
    assert result.min_eigenvalue == pytest.approx(least, abs=1e-13)
    assert result.witness @ K @ result.witness == pytest.approx(least, abs=1e-13)


@pytest.mark.parametrize(("shift", "psd", "cpd"), [(0, True, True), (5e-7, False, True), (2e-6, False, False)])
def test_cpd_leaves_out_the_vector_of_ones(shift, psd, cpd):
    n = 3000
    K = shuffled(laplacian(n) - shift * sparse.eye_array(n))
    result = kc.check_cpd(K)
    assert bool(result) is cpd
    assert result.min_eigenvalue == pytest.approx(2 - 2 * np.cos(np.pi / n) - shift, abs=1e-13)
    assert abs(result.witness.sum()) < 1e-12
    assert bool(kc.check_psd(K)) is psd


@pytest.mark.parametrize("factor", [True, False])
@pytest.mark.parametrize("check", [kc.check_psd, kc.check_cpd])
def test_one_bad_pair_among_many_duplicates(check, factor, request):
    if not factor:
        request.getfixturevalue("no_factor")
    duplicates = sparse.kron(sparse.eye_array(600), np.ones((4, 4)))
    assert check(duplicates)
    result = check(shuffled(sparse.block_diag([duplicates, np.array([[1, 1 + 1e-8], [1 + 1e-8, 1]])])))
    assert not result
    assert result.min_eigenvalue == pytest.approx(-1e-8, abs=1e-13)


@pytest.mark.parametrize("least", [1e-9, -1e-9])
def test_no_verdict_without_convergence_or_proof(no_factor, least):
    root = path(3000, 1)
    K = root @ root + least * sparse.eye_array(3000)
    with pytest.raises(RuntimeError, match="undecided"):
        kc.check_psd(K)
    with pytest.raises(RuntimeError, match="did not converge"):
        kc.repair(K, method="shift")


@pytest.mark.parametrize(("diagonal", "psd"), [(1, False), (3, True)])
def test_a_proof_stands_without_convergence(no_factor, diagonal, psd):
    result = kc.check_psd(path(5000, diagonal))
    assert bool(result) is psd
    assert not result.converged
    assert 0 < result.min_eigenvalue - (diagonal - 2) < 0.01
    assert "<=" in repr(result)


def test_zero_and_identity():
    assert kc.check_psd(sparse.csr_array((3000, 3000)))
    assert kc.check_cpd(sparse.csr_array((3000, 3000)))
    assert kc.check_psd(sparse.eye_array(3000)).min_eigenvalue == pytest.approx(1)
    assert kc.check_cpd(-sparse.eye_array(3000)).min_eigenvalue == pytest.approx(-1)


def test_shift_stays_sparse():
    K = path(2500, 1).astype(np.float32)
    shifted = kc.repair(K, method="shift")
    assert isinstance(shifted, sparse.csr_array)
    assert shifted.dtype == np.float32
    assert abs(shifted - path(2500, 2 * np.cos(np.pi / 2501))).max() < 1.2e-7
    assert (K.diagonal() == 1).all()


@pytest.mark.parametrize("function", [kc.center, kc.sqrt_psd, kc.repair])
def test_dense_results_are_refused(function):
    with pytest.raises(ValueError, match=r"80,000 MB.*toarray"):
        function(sparse.eye_array(100_000))


def test_new_rows_are_centred_on_a_large_training_matrix():
    K = sparse.eye_array(100_000, format="csr")
    np.testing.assert_allclose(kc.center(K[:2], train=K), np.eye(2, 100_000) - 1e-5, atol=1e-15)
