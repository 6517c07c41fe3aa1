"""Gradients in the points: exact values, conventions at kinks, and forms of input."""

import tracemalloc
from unittest import mock

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc
from kcore._kernel import sides
from tests.support.gradients import in_points
from tests.support.platforms import or_out_of_range

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(6, 3)), RNG.normal(size=(4, 3)), RNG.normal(size=(6, 4))

#: Each kernel with its derivative in x, from the differences D.
SLOPES = {
    "RBF": (kc.RBF(0.05), lambda D: -0.1 * D * np.exp(-0.05 * (D**2).sum(2, keepdims=True))),
    "ANOVA": (kc.ANOVA(0.5), lambda D: -D * np.exp(-0.5 * D**2)),
    "Matern": (kc.Matern(length_scale=3), lambda D: -D / 3 * np.exp(-np.sqrt((D**2).sum(2, keepdims=True) / 3))),
}


@pytest.mark.parametrize("name", SLOPES)
@pytest.mark.parametrize(("n", "m", "d"), [(1, 700, 3), (700, 1, 5), (450, 430, 17), (30, 20, 800)])
def test_against_the_formula_in_distant_clusters(name, n, m, d, instruction_set):
    (k, slopes), rng = SLOPES[name], np.random.default_rng(d)
    A, B = (
        rng.normal(size=(count, d)) / np.sqrt(1 + d / 20) + 1e8 * rng.integers(2, size=(count, 1)) for count in (n, m)
    )
    weights, expected = rng.normal(size=(n, m)), slopes(A[:, None] - B)
    assert_allclose(
        kc.contract_gradient(k, weights, A, B, wrt="X"), np.einsum("ij,ijk->ik", weights, expected), atol=1e-12
    )
    assert_allclose(
        kc.contract_gradient(k, weights, A, B, wrt="Y"), -np.einsum("ij,ijk->jk", weights, expected), atol=1e-12
    )


@pytest.mark.parametrize(
    ("k", "x", "y", "expected"),
    [
        (kc.Power(), [1, 2], [1, 2], [0, 0]),
        (kc.Power(0.3), [1, 2], [1, 2], [0, 0]),
        (kc.Matern(nu=0.2), [1, 2], [1, 2], [0, 0]),
        (kc.RBF(1, beta=1), [1, 2], [1, 1], [0, -np.exp(-1)]),
        (kc.RBF(1, beta=0.5), [1, 2], [1, 1], [0, -np.exp(-1) / 2]),
        (kc.Triangular(5), [3, 4], [0, 0], [0, 0]),
        (kc.Truncated(2), [2, 1], [0, 0], [0, -0.25]),
        (kc.TruncatedProduct(2), [2, 1], [0, 0], [0, 0]),
        (kc.Canberra(), [0, 0], [0, 2], [0, 0.25]),
        (kc.AllSubsets(), [1, 2, 3], [-1, 1, 1], [-12, 0, 0]),
        (kc.AllSubsets(), [1, 1, 3], [-1, -1, 1], [0, 0, 0]),
        (kc.Linear().normalized(), [0, 0], [1, 2], [0, 0]),
        (kc.Formula(lambda x, y: np.sum(np.minimum(x, y))), [1, 2, 3], [2, 2, 2], [1, 0.5, 0]),
        (kc.Formula(lambda x, y: np.max(x * y)), [1, 2, 0], [2, 1, 5], [1, 0.5, 0]),
    ],
)
def test_at_kinks(k, x, y, expected):
    assert_allclose(kc.contract_gradient(k, [[1]], [x], [y], wrt="X"), [expected], atol=1e-15)
    assert_allclose(kc.contract_gradient(k, [[1]], [y], [x], wrt="Y"), [expected], atol=1e-15)


def test_the_same_array_as_y_does_not_move():
    k, square = kc.RBF(0.5).normalized() + kc.Linear(), RNG.normal(size=(6, 6))
    halves = [kc.contract_gradient(k, square, X, X, wrt=side) for side in "XY"]
    assert_allclose(halves[0], in_points(lambda A: (square * k(A, X)).sum(), X), atol=1e-8)
    assert_allclose(sum(halves), kc.contract_gradient(k, square, X, wrt="X"), atol=1e-13)


def test_columns_keep_the_order_of_their_own_table():
    k = kc.RBF([1, 2, 3]) + kc.Linear().on(["c", "a"]) * kc.Periodic(3).on("b")
    left, right = pd.DataFrame(X, columns=list("abc")), pd.DataFrame(Y, columns=list("bca"))
    expected = in_points(lambda B: (W * k(left, pd.DataFrame(B, columns=list("bca")))).sum(), Y)
    assert_allclose(kc.contract_gradient(k, W, left, right, wrt="Y"), expected, atol=1e-8)


def test_columns_that_are_not_read_have_zeros():
    table = pd.DataFrame({"name": list("uvwxyz"), "a": X[:, 0]})
    found = kc.contract_gradient(kc.Linear().on(["a"]), np.eye(6), table, wrt="X")
    assert_allclose(found, np.column_stack([np.zeros(6), 2 * X[:, 0]]))


def test_a_tuple_gets_a_tuple():
    k = kc.TensorProduct(kc.RBF(0.5), kc.Constant(2), kc.Linear())
    found = kc.contract_gradient(k, W, (X[:, :2], X, X[:, 2:]), (Y[:, :2], Y, Y[:, 2:]), wrt="X")
    expected = kc.contract_gradient(2 * kc.RBF(0.5).on([0, 1]) * kc.Linear().on([2]), W, X, Y, wrt="X")
    assert_allclose(np.hstack(found[::2]), expected, atol=1e-14)
    assert_array_equal(found[1], np.zeros((6, 3)))


@pytest.mark.parametrize(
    "k", [kc.Matern(nu=0.2), kc.Radial(lambda r: np.exp(-(np.asarray(r) ** 2))), kc.Matern(nu=0.8)]
)
def test_from_python_and_from_tables(k):
    """The larger call has a table, and its pieces don't."""
    A, B, weights = RNG.normal(size=(200, 2)), RNG.normal(size=(200, 2)), RNG.normal(size=(200, 200))
    pieces = [kc.contract_gradient(k, weights[:, j : j + 100], A, B[j : j + 100], wrt="Y") for j in (0, 100)]
    assert_allclose(kc.contract_gradient(k, weights, A, B, wrt="Y"), np.vstack(pieces), atol=1e-7)


@pytest.mark.parametrize("shape", [(0, 4), (6, 0)])
def test_no_rows(shape):
    found = kc.contract_gradient(kc.RBF().normalized(), np.ones(shape), X[: shape[0]], Y[: shape[1]], wrt="X")
    assert_array_equal(found, np.zeros((shape[0], 3)))


@pytest.mark.parametrize(
    "form", [np.asfortranarray, np.ndarray.tolist, sparse.coo_array, pd.DataFrame, lambda W: W.astype(">f8")]
)
def test_forms_of_the_weights(form):
    assert_allclose(kc.contract_gradient(kc.Linear(), form(W), X, Y, wrt="Y"), W.T @ X, atol=1e-14)


def test_refusals():
    with pytest.raises(ValueError, match="needs Y"):
        kc.contract_gradient(kc.RBF(), np.eye(6), X, wrt="Y")
    with pytest.raises(ValueError, match="wrt must be"):
        kc.contract_gradient(kc.RBF(), W, X, Y, wrt="x")
    with pytest.raises(ValueError, match=r"W has NaN.*row 0, column 0"):
        kc.contract_gradient(kc.RBF(), np.where(W[0, 0] == W, np.nan, W), X, Y, wrt="X")
    with pytest.raises(TypeError, match="no derivative in the points"):
        kc.contract_gradient(kc.ProbabilityProduct(), [[1]], [{"mean": 0, "covariance": 1}], wrt="X")


def test_memory_is_linear_in_the_rows():
    rows, weights = RNG.normal(size=(1500, 8)), np.broadcast_to(1.0, (1500, 1500))
    tracemalloc.start()
    kc.contract_gradient(kc.ANOVA(1) * kc.Polynomial().normalized(), weights, rows, wrt="X")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * weights.size / 2 + 1e6 * kc.get_num_threads()


def test_nested_normalisations_take_time_in_proportion():
    k = kc.RBF(1)
    for _ in range(12):
        k = (k + 1).normalized()
    with mock.patch.object(sides, "on_diagonal", side_effect=sides.on_diagonal) as passes:
        found = kc.contract_gradient(k, [[1]], [[0]], [[0.5]], wrt="X")
    assert 12 <= passes.call_count <= 2 * 12
    assert_allclose(found, np.exp(-0.25) / 2**12)  # each level halves 1 - k


@pytest.mark.parametrize("scale", [3e-4, 1, 1e4])
@or_out_of_range()
def test_a_normalised_kernel_whose_norms_are_out_of_range(scale):
    k, x, y = kc.Polynomial(100, gamma=1, coef0=0).normalized(), np.array([1, 1.1]), np.ones(2)
    cosine = x @ y / np.sqrt((x @ x) * (y @ y))
    expected = 100 * cosine**100 * (y / (x @ y) - x / (x @ x))
    assert_allclose(scale * kc.contract_gradient(k, [[1]], [scale * x], [scale * y], wrt="X"), [expected], rtol=1e-10)
    found = kc.contract_gradient(kc.Linear().exp().normalized(), [[1]], [[38]], [[37]], wrt="X")
    assert_allclose(found, -np.exp(-0.5), rtol=1e-10)


def test_a_rough_matern_at_a_tiny_distance():
    with mpmath.workdps(60):
        nu, z = mpmath.mpf(0.3), mpmath.sqrt(0.6) * mpmath.mpf(1e-30)
        expected = -mpmath.sqrt(0.6) * 2 ** (1 - nu) * z**nu * mpmath.besselk(nu - 1, z) / mpmath.gamma(nu)
    assert_allclose(
        kc.contract_gradient(kc.Matern(nu=0.3), [[1]], [[1e-30]], [[0]], wrt="X"), float(expected), rtol=1e-12
    )
