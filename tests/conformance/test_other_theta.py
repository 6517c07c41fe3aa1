"""A kernel that is bound once gives, at any theta, what a kernel made with that theta gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kcore as kc
from kcore._bound import BoundKernel
from kcore._kernel.parts import parts_of
from kcore.kernels import convolution
from tests.support.cases import ALL, ON_ARRAYS, each
from tests.support.plans import compilations
from tests.support.spies import spy

LEARNABLE = [case for case in ALL if case.kernel(3).n_dims]


def nearby(k, seed):
    """Downwards, so that a parameter with an upper limit, or a series with a radius, stays valid."""
    return k.theta - np.random.default_rng(seed).uniform(0.05, 0.3, k.n_dims)


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-11, atol=1e-12 * max(1, np.abs(expected).max()))


@each(LEARNABLE)
def test_every_result_follows_theta(case):
    k, X, rng = case.kernel(3), case.data(7, 3), np.random.default_rng(0)
    bound, W, rows = BoundKernel.of(k, X, is_kept=True), rng.normal(size=(7, 7)), np.array([5, 0, 5])
    for theta in (nearby(k, 0), nearby(k, 1), k.theta):
        moved, fresh = bound.at(theta), k.clone_with_theta(theta)
        K, gradient = fresh(X, eval_gradient=True)
        close(moved.dense(), K)
        close(moved.paired().diagonal(), np.diag(K))
        close(moved.take(rows, rows[:2]).dense(), K[np.ix_(rows, rows[:2])])
        close(moved.matmul(W), K @ W)
        close(moved.dense_with_gradient(None, False)[1], gradient)
        close(moved.contract(W, ["theta"])["theta"], np.einsum("ij,ijk->k", W, gradient))


@each([case for case in LEARNABLE if "Canberra" not in repr(case.kernel(3))])  # its gamma is at most 1
def test_values_follow_a_theta_that_rises(case):
    k, X = case.kernel(3), case.data(7, 3)
    close(BoundKernel.of(k, X).at(k.theta + 0.05).dense(), k.clone_with_theta(k.theta + 0.05)(X))


MIXTURE = {"weights": [0.5, 0.5], "means": [[0], [1]], "covariances": [1, 1], "covariance_type": "spherical"}


@pytest.mark.parametrize(
    ("k", "X"),
    [
        (kc.Marginalized(MIXTURE, joint=kc.TensorProduct(kc.Constant(1.0), kc.Constant(1.0))), [[0.0], [2.0]]),
        (kc.Convolution("mean", kc.Constant(1.0) * kc.Constant(1.0)), [[0.0, 1.0], [2.0]]),
    ],
)
def test_a_mean_is_not_clipped_to_the_range_at_an_earlier_theta(k, X):
    close(BoundKernel.of(k, X).at(np.log([2, 3])).dense(), np.full((2, 2), 6))


def test_nested_convolutions_do_not_double_the_work_at_each_level():
    k = kc.Constant(1.0)
    for _ in range(10):
        k = kc.Convolution(lambda whole: [(whole,)], k)
    with spy(convolution, "sum_over_parts") as sums:
        close(BoundKernel.of(k, ["a"]).at(np.log([2])).dense_with_gradient(None, False)[1], [[[2]]])
    assert sums.call_count < 2**9


@each(LEARNABLE)
def test_only_the_kernels_that_the_manual_lists_compile_again(case):
    k = case.kernel(3)
    (bound := BoundKernel.of(k, case.data(7, 3))).at(nearby(k, 0)).dense()
    with compilations() as compiled:
        bound.at(nearby(k, 1)).dense()
    assert compiled.call_count <= any(
        isinstance(part, kc.Radial | kc.Gower | kc.Series | kc.Paths) for part in parts_of(k)
    )


@each([case for case in LEARNABLE if case in ON_ARRAYS])
def test_sparse_rows_and_gradients_in_the_points_follow_theta(case):
    k, X, Y, W = case.kernel(9), case.data(6, 9), case.data(9, 9)[4:], np.random.default_rng(0).normal(size=(6, 5))
    moved, fresh = BoundKernel.of(k, X, Y).at(theta := nearby(k, 0)), k.clone_with_theta(nearby(k, 0))
    close(BoundKernel.of(k, sparse.csr_array(X)).at(theta).dense(), fresh(X))
    try:
        expected = {name: kc.contract_gradient(fresh, W, X, Y, wrt=name) for name in ("theta", "X", "Y")}
    except TypeError:
        with pytest.raises(TypeError, match="no derivative in the points"):
            moved.contract(W, ["X"])
        return
    for name, found in moved.contract(W, list(expected)).items():
        close(found, expected[name])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_kept_panels_are_packed_again_for_new_weights(form, expanding_early):
    X, k = np.random.default_rng(0).normal(size=(200, 14)), kc.RBF(np.full(14, 0.05))
    bound = BoundKernel.of(k, form(X), is_kept=True)
    for theta in (nearby(k, 0), nearby(k, 1)):
        differences = (X[:, None] - X) ** 2
        close(bound.at(theta).dense(), np.exp(-differences @ np.exp(theta)))
    assert expanding_early or form is not np.asarray


GUARDED = [
    (kc.Periodic(3.0), [3.0, 0.001], np.float64),  # a short length scale needs long double
    (kc.JensenShannon(), [1e4], np.float64),  # the entropies' rounding errors would show
    (kc.RBF(1.0), [1e60], np.float64),
    (1.0 * kc.RBF(1.0), [1e20, 1e-3], np.float32),
    ((kc.Tanh(1.0) + 1.5) ** 0.5, [1.0, 0.5], np.float64),  # the sum's range proved it positive
    (kc.Formula(lambda x, y, p: np.sum((x * y) ** p), parameters={"p": 2.0}), [2.5], np.float64),
]


@pytest.mark.parametrize(("k", "values", "dtype"), GUARDED)
def test_a_guard_that_fails_compiles_again(k, values, dtype):
    X = (1 + 1e-3 * np.random.default_rng(0).random((5, 3))).astype(dtype)
    bound, fresh = BoundKernel.of(k, X), k.clone_with_theta(np.log(values))
    np.testing.assert_array_equal(bound.at(k.theta).dense(), k(X, eval_gradient=True)[0])
    with compilations() as compiled:
        found = bound.at(np.log(values)).dense()
    assert compiled.call_count == 1
    np.testing.assert_array_equal(found, fresh(X, eval_gradient=True)[0])
    np.testing.assert_array_equal(bound.at(k.theta).dense(), k(X, eval_gradient=True)[0])


@pytest.mark.parametrize(("k", "theta"), [(kc.Canberra(0.5), [0.1]), (kc.RBF(1.0), [np.nan]), (kc.RBF(1.0), [0, 0])])
def test_an_invalid_theta_gets_the_kernels_own_error(k, theta):
    with pytest.raises(ValueError, match=r"gamma must be|theta must have 1"):
        BoundKernel.of(k, [[1.0]]).at(theta).dense()


@pytest.mark.parametrize("inner", [kc.Periodic(2.0), kc.Polynomial(gamma=0.5).normalized()], ids=repr)
def test_an_origin_follows_theta_in_the_gradient_in_the_points(inner):
    k, X, steps = inner.centered_at([0.3]), np.array([[0.1], [1.0]]), 1e-6 * np.eye(2)[:, :, None]
    moved = k.clone_with_theta(k.theta + 0.4)
    expected = [[(moved(X + step).sum() - moved(X - step).sum()) / 2e-6] for step in steps]
    assert_allclose(BoundKernel.of(k, X).at(moved.theta).contract(np.ones((2, 2)), ["X"])["X"], expected, atol=1e-8)


def test_a_formula_without_a_derivative_has_values_at_any_theta():
    k = kc.Formula(lambda x, y, a: max(a, 1) * x @ y, parameters={"a": 2.0})
    moved = BoundKernel.of(k, [[2.0]]).at(np.log([3]))
    close(moved.dense(), [[12]])
    with pytest.raises(TypeError, match="a parameter that is being learned"):
        moved.contract(np.ones((1, 1)), ["theta"])


@pytest.mark.parametrize("low", [-800, -np.inf])
def test_a_variance_that_underflows_keeps_its_place_in_the_gradient(low):
    moved = BoundKernel.of(2 * kc.Linear() + 3 * kc.RBF(1), [[0.0]], [[1.0]]).at([low, 0, 0])
    close(moved.contract(np.ones((1, 1)), ["theta"])["theta"], [0, 1 / np.e, -1 / np.e])


def test_a_first_theta_that_is_invalid_on_the_data_does_not_spoil_a_valid_one():
    k = kc.Constant(3.0).series(lambda n: 1, radius=1)
    close(BoundKernel.of(k, [[0.0]]).at(np.log([0.5])).contract(np.ones((1, 1)), ["theta"])["theta"], [2])
