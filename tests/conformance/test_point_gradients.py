"""Every kernel's derivatives in X and Y, or its refusal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kcore as kc
from kcore._bound import BoundKernel
from kcore._kernel.parts import parts_of
from tests.support.cases import ALL, each
from tests.support.gradients import in_points
from tests.support.representatives import on_each_set


def parts_on_objects(k):
    return [part for part in parts_of(k) if part._reads == "objects"]


HAVE_ONE = [case for case in ALL if not parts_on_objects(case.kernel(3)) and isinstance(case.data(2, 3), np.ndarray)]
ON_OBJECTS = [case for case in ALL if parts_on_objects(case.kernel(3))]


def test_only_kernels_on_other_input_have_none():
    names = {type(part).__name__ for case in ON_OBJECTS for part in parts_on_objects(case.kernel(3))}
    assert names == {
        "Convolution",
        "Custom",
        "Fisher",
        "GlobalAlignment",
        "Gower",
        "Marginalized",
        "RandomWalk",
        "Spectrum",
        "Subsequence",
        "Tanimoto",
        "WeisfeilerLehman",
    }


@each(HAVE_ONE)
def test_against_finite_differences(case):
    k, Z, rng = case.kernel(3), case.data(12, 3), np.random.default_rng(0)
    X, Y, W = Z[:7], Z[7:], rng.normal(size=(7, 5))
    for found, expected in [
        (kc.contract_gradient(k, W, X, Y, wrt="X"), in_points(lambda X: (W * k(X, Y)).sum(), X)),
        (kc.contract_gradient(k, W, X, Y, wrt="Y"), in_points(lambda Y: (W * k(X, Y)).sum(), Y)),
        (kc.contract_gradient(k, W[:5], Y, wrt="X"), in_points(lambda Y: (W[:5] * k(Y)).sum(), Y)),
    ]:
        assert_allclose(found, expected, rtol=1e-6, atol=1e-7 * max(1, abs(expected).max()))


@on_each_set(HAVE_ONE)
def test_tiles_agree_with_a_list_of_pairs(case, instruction_set):
    """A sparse W takes another loop. Here rows repeat and have zeros, which must give finite slopes."""
    k, rng = case.kernel(3), np.random.default_rng(0)
    X = case.data(40, 3, kind="zeros")[rng.integers(40, size=110)]
    for Y, wrt in [(None, "X"), (X[:53].copy(), "X"), (X[:53].copy(), "Y"), (X[:1].copy(), "Y")]:
        W = sparse.random_array((110, len(X if Y is None else Y)), density=0.08, rng=rng)
        found = kc.contract_gradient(k, W.toarray(), X, Y, wrt=wrt)
        assert np.isfinite(found).all()
        assert_allclose(kc.contract_gradient(k, W, X, Y, wrt=wrt), found, atol=1e-10 * max(1, abs(found).max()))


@each([case for case in HAVE_ONE if case.make_data is None])
def test_sparse_and_float32_rows(case):
    k, X = case.kernel(3), case.data(9, 3, kind="zeros", dtype=np.float32)
    W = np.random.default_rng(0).normal(size=(9, 9)).astype(np.float32)
    expected = kc.contract_gradient(k, W.astype(float), X.astype(float), wrt="X")
    assert_allclose(kc.contract_gradient(k, W, sparse.csr_array(X.astype(float)), wrt="X"), expected, atol=0)
    single = kc.contract_gradient(k, W, X, wrt="X")
    assert single.dtype == np.float32
    assert_allclose(single, expected, atol=1e-5 * max(1, abs(expected).max()))


@each(HAVE_ONE)
def test_theta_can_share_a_pass_with_the_points(case):
    k, Z = case.kernel(9), case.data(12, 9)
    for Y, names in [(None, ["theta", "X"]), (Z[:5], ["theta", "X", "Y"]), (Z[:5], ["theta", "Y"])]:
        W = np.random.default_rng(0).normal(size=(12, len(Z if Y is None else Y)))
        found = BoundKernel.of(k, Z, Y).contract(W, names)
        for name in names:
            expected = kc.contract_gradient(k, W, Z, Y, wrt=name)
            assert_allclose(found[name], expected, atol=1e-11 * abs(expected).max(initial=1))


@each(ON_OBJECTS)
def test_a_kernel_without_one_says_so(case):
    k = case.kernel(3)
    with pytest.raises(TypeError, match=f"{type(parts_on_objects(k)[0]).__name__} has no derivative in the points"):
        kc.contract_gradient(k, np.ones((4, 4)), case.data(4, 3), wrt="X")
