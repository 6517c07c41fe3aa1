"""Ranks stay right where the kernel's values have lost what tells the rows apart."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from scipy.spatial.distance import cdist

import kcore as kc
from tests.support.neighbors import first, route, squared_distances
from tests.support.platforms import WIDE, needs_long_double

X = np.random.default_rng(0).normal(size=(200, 3))
BY_DISTANCE = first(cdist(X, X), 8, skips_own=True)
BOTH_WAYS = pytest.mark.parametrize("by", ["distance", "value"])

OF_THE_DISTANCE = [
    kc.RBF(),
    kc.PoweredExponential(beta=0.7),
    *(kc.Matern(nu=nu) for nu in (0.2, 0.5, 0.8, 2.5, np.inf)),
    kc.RationalQuadratic(alpha=300),
    kc.RationalQuadratic(),
    kc.Power(),
    kc.Log(),
    kc.Wendland(),
    kc.Askey(nu=9.3),
    kc.Triangular(),
    3 * kc.RBF() + kc.White() + 5,
    kc.RBF(0.1) + kc.Matern() * kc.Wendland(4),
    (kc.RBF() ** 3).exp().normalized(),
    (kc.Matern() ** 0.5).log1p(),
    kc.RBF().polynomial([1, 2, 3]),
    kc.Formula(lambda x, y: np.exp(-np.linalg.norm(x - y)), declared="psd"),
]


@BOTH_WAYS
@pytest.mark.parametrize("k", OF_THE_DISTANCE)
@pytest.mark.parametrize("scale", [2.0**-70, 1, 2.0**20])
def test_a_function_of_the_distance_ranks_by_it(k, scale, by):
    """At the ends, all its values have rounded to the same number."""
    with route("tree"):
        assert_array_equal(k.nearest(scale * X, neighbors=8, by=by).indices, BY_DISTANCE)


@BOTH_WAYS
@pytest.mark.parametrize(
    "k",
    [
        kc.ANOVA(),
        kc.Truncated(),
        kc.TruncatedProduct(),
        kc.Wavelet(),
        kc.Radial(lambda r: np.exp(-r) * np.cos(r)),
        kc.Radial(lambda r: 1 - r, compact=True),
        kc.RBF(0.5).on([0]) * kc.RBF(0.5).on([1, 2]),
        2 * kc.Truncated() + 1 + kc.TruncatedProduct(),
    ],
)
def test_past_the_support_the_distance_decides(k, by):
    assert_array_equal(k.nearest(1e9 * X, neighbors=8, by=by).indices, BY_DISTANCE)


def test_zeros_rank_between_positive_and_negative_values():
    Y, k = np.array([[2.0], [900], [0.1], [500], [1.2]]), kc.Wavelet()
    found = k.nearest([[0]], Y, by="value")
    assert_array_equal(np.sign(found.values), [[1, 0, 0, -1, -1]])
    assert_array_equal(found.indices, [[2, 3, 1, 0, 4]])


def test_a_sum_that_underflows_goes_by_its_largest_term():
    Z, k = 1e4 * X, kc.RBF(2).on([0]) + kc.RBF(3).on([1, 2])
    exponents = [-2 * squared_distances(Z[:, :1], Z[:, :1]), -3 * squared_distances(Z[:, 1:], Z[:, 1:])]
    logs = special.logsumexp(np.array(exponents, float), axis=0)
    assert_array_equal(k.nearest(Z, neighbors=8).indices, first(-logs, 8, skips_own=True))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_histograms_whose_kernel_underflows(form):
    Z = 1e6 * abs(X)
    chi2 = ((Z[:, None] - Z) ** 2 / (Z[:, None] + Z)).sum(axis=2)
    assert_array_equal(kc.Chi2().nearest(form(Z), neighbors=8).indices, first(chi2, 8, skips_own=True))


def exact_squares(function, Z):
    rows = [list(map(Fraction, row)) for row in Z.tolist()]
    K = np.array([[function(np.array(x), np.array(y)) for y in rows] for x in rows])
    return (K.diagonal()[:, None] + K.diagonal() - 2 * K).astype(float)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1.7e9), (np.float32, 3e4)])
@pytest.mark.parametrize(
    ("k", "function"),
    [
        (kc.Linear(), np.dot),
        (3 * kc.Linear([1, 4, 16]) + 2, lambda x, y: 3 * (x * [1, 4, 16]) @ y + 2),
        (kc.Linear().centered_at(5), lambda x, y: (x - 5) @ (y - 5)),
        (kc.Linear([[2, 1, 0], [1, 2, 0], [0, 0, 3]]), lambda x, y: x @ [[2, 1, 0], [1, 2, 0], [0, 0, 3]] @ y),
        (kc.Linear([2, 3, 5]), lambda x, y: (x * [2, 3, 5]) @ y),
        (kc.Linear().polynomial([1, 2, 0, 3]), lambda x, y: 1 + 2 * (x @ y) + 3 * (x @ y) ** 3),
        (kc.Polynomial(3, gamma=0.5), lambda x, y: (x @ y / 2 + 1) ** 3),
        ((kc.Linear() + 1) ** 2, lambda x, y: (x @ y + 1) ** 2),
        (kc.Linear().on([0]) * kc.Linear().on([1, 2]), lambda x, y: x[0] * y[0] * (x[1:] @ y[1:])),
        (kc.Linear() + 9 * kc.RationalQuadratic(), lambda x, y: x @ y + 9 / (1 + (x - y) @ (x - y))),
    ],
    ids=lambda each: repr(each) if isinstance(each, kc.Kernel) else "",
)
def test_inner_products_far_from_the_origin(k, function, dtype, offset):
    Z = (X[:40] + offset * np.array([1, -0.7, 0.3])).astype(dtype)
    squares, found = exact_squares(function, Z), k.nearest(Z)
    assert_array_equal(found.indices, first(squares, 5, skips_own=True))
    assert_allclose(found.distances.astype(float) ** 2, np.take_along_axis(squares, found.indices, 1), rtol=1e-5)


@BOTH_WAYS
def test_cosines_far_from_the_origin(by):
    Z = X + 1e8
    units = Z / np.sqrt((Z.astype(WIDE) ** 2).sum(axis=1, keepdims=True))
    with route("tree"):
        found = kc.Linear().normalized().nearest(Z, by=by)
    assert_array_equal(found.indices, first(squared_distances(units, units), 5, skips_own=True))


def test_cosines_tie_at_right_angles():
    Z = np.diag(np.random.default_rng(0).random(40)) + np.diag(np.full(39, 0.3), 1)
    assert_array_equal(kc.Linear().normalized().nearest(Z, neighbors=6).indices[20, 2:], [0, 1, 2, 3])


def test_by_value_and_by_distance_differ_for_inner_products():
    Y = [[1.0], [100], [-3]]
    assert_array_equal(kc.Linear().nearest([[2]], Y, neighbors=3).indices, [[0, 2, 1]])
    for k in (kc.Linear(), kc.Tanh(50), kc.Polynomial()):
        assert_array_equal(k.nearest([[2]], Y, neighbors=3, by="value").indices, [[1, 0, 2]])
    assert_array_equal(kc.Polynomial(2, coef0=0).nearest([[2]], Y, neighbors=3, by="value").indices, [[1, 2, 0]])


def test_values_that_overflow_keep_their_order():
    with pytest.warns(RuntimeWarning, match="overflow"):
        found = kc.Linear().exp().nearest([[100]], [[8], [10], [9]], neighbors=3, by="value")
    assert_array_equal(found.indices, [[1, 2, 0]])


def test_a_row_with_gaps_is_nearest_to_itself():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.random(60), "b": rng.random(60), "c": rng.choice(list("uvw"), 60)})
    table = table.mask((rng.random(table.shape) < 0.4) & [False, True, True])
    reference = kc.Gower().against(table)
    found = reference.nearest(table, neighbors=1)
    assert_array_equal(found.indices[:, 0], np.arange(60))
    assert not found.distances.any()
    assert (reference.nearest(table, neighbors=1, by="value").indices != found.indices).any()


def test_pairs_without_a_value_come_last():
    table = {"a": [0, None, 4, 1], "b": [None, 1, 0, None]}
    with pytest.warns(RuntimeWarning, match="share no column"):
        found = kc.Gower(missing="skip").nearest(table, neighbors=3, by="value")
    assert_array_equal(found.indices[:2], [[3, 2, 1], [2, 0, 3]])
    assert_array_equal(found.values[0], [0.75, 0, np.nan])


def test_strings():
    found = kc.Spectrum(2).normalized().nearest(["banana", "bandana", "cherry", "sherry"], neighbors=1)
    assert_array_equal(found.indices, [[1], [0], [3], [2]])
    assert_allclose(found.values[2], 0.8)


def test_negative_squares_draw_a_warning():
    with pytest.warns(UserWarning, match="squared distances are negative"):
        found = kc.Tanh(1, coef0=0).nearest([[1], [3]], neighbors=1)
    assert not found.distances.any()


@BOTH_WAYS
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "k",
    [
        *(each.on([0]) + each.on([1]) for each in (kc.Truncated(), kc.ANOVA(), kc.Wavelet(), kc.Chi2())),
        kc.TruncatedProduct().on([0]) * kc.Chi2().on([1]),
        (kc.RBF().on([0]) + kc.RBF().on([1]) + 1) ** 2,
        (kc.Chi2() + kc.White()).normalized(),
    ],
    ids=repr,
)
def test_expressions_that_have_faded(k, form, by):
    Y = 1e4 * np.array([[3.0, 3], [2, 2], [1, 1]])
    assert_array_equal(k.nearest([[0, 0]], form(Y), neighbors=3, by=by).indices, [[2, 1, 0]])


@BOTH_WAYS
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_query_of_zeros_changes_no_other_cosine_rank(form, by):
    Y = 1e9 + np.array([[3.0, 0], [2, 0], [1, 0]])
    found = kc.Linear().normalized().nearest([[1e9, 1e9], [0, 0]], form(Y), neighbors=3, by=by)
    assert_array_equal(found.indices, [[2, 1, 0], [0, 1, 2]])


@pytest.mark.parametrize("k", [kc.Linear([2, 2]), kc.Linear(3 * np.eye(2)), kc.RBF([0.3, 0.3])], ids=repr)
def test_equal_weights_break_no_tie(k):
    Z = np.random.default_rng(0).integers(12, size=(150, 2))
    assert_array_equal(k.nearest(Z, neighbors=90).indices, first(cdist(Z, Z), 90, skips_own=True))


@needs_long_double
def test_nan_comes_after_infinity():
    k = kc.Custom(lambda X, Y: np.array([np.nan, -np.inf, 3])[Y.T.astype(int)] + 0 * X)
    with pytest.warns(RuntimeWarning, match="not finite"):
        assert_array_equal(k.nearest([[0]], [[0], [1], [2]], neighbors=3, by="value").indices, [[2, 1, 0]])
