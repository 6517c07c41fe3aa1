"""Sums of one-feature terms multiply exactly, without visiting all pairs."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc
from kcore._bound import BoundKernel
from tests.support.products import as_if_large, product
from tests.support.teams import on_threads

rng = np.random.default_rng(0)
RADII, GAMMAS = np.array([0.5, 2.0, 0.01]), np.array([0.3, 40, 1e-3])


def canberra(x, y):
    with np.errstate(invalid="ignore"):
        return 1 - np.nan_to_num(abs(x - y) / (abs(x) + abs(y))).mean(axis=-1)


def on_columns(x, y):
    r = abs(x - y)
    return np.exp(-r[..., 0]) + 2 * np.exp(-3 * r[..., 1] ** 2) + np.maximum(0, 1 - r[..., 2] / 0.3)


#: The kernel, its formula, and its way.
KERNELS = {
    "Truncated": (kc.Truncated(RADII), lambda x, y: np.maximum(0, 1 - abs(x - y) / RADII).mean(axis=-1), "sorting"),
    "Canberra": (kc.Canberra(), canberra, "sorting"),
    "intersection": (
        kc.Formula(lambda x, y: np.minimum(x, y).sum()),
        lambda x, y: np.minimum(x, y).sum(axis=-1),
        "sorting",
    ),
    "ANOVA": (kc.ANOVA(GAMMAS), lambda x, y: np.exp(-GAMMAS * (x - y) ** 2).sum(axis=-1), "multipoles"),
    "Formula": (
        kc.Formula(lambda x, y: np.sum(1 / (1 + abs(RADII * (x - y))))),
        lambda x, y: np.sum(1 / (1 + abs(RADII * (x - y))), axis=-1),
        "multipoles",
    ),
    "columns": (
        kc.Matern(nu=0.5).on([0]) + 2 * kc.RBF(3).on([1]) + kc.Triangular(0.3).on([2]),
        on_columns,
        "multipoles",
    ),
}
NORMAL = rng.normal(size=(700, 3))
LAYOUTS = {
    "normal": NORMAL,
    "sorted": np.sort(NORMAL, axis=0),
    "far from the origin": NORMAL + np.array([1.7e9, -1e12, 1e6]),
    "distant clusters": NORMAL + 1e9 * rng.integers(-1, 2, NORMAL.shape),
    "whole numbers": rng.integers(-2, 3, NORMAL.shape).astype(float),
    "all magnitudes": NORMAL * 10.0 ** rng.integers(-30, 30, NORMAL.shape),
    "one point": np.full(NORMAL.shape, 0.1),
}


@pytest.fixture(autouse=True)
def same_draws_in_any_order():
    rng.bit_generator.state = np.random.default_rng(5).bit_generator.state


def assert_exact(found, K, V):
    """As accurate as a product of values that each keep the library's promise."""
    assert (abs(found - K @ V) <= 1e-12 * np.maximum(1, abs(K)) @ abs(V)).all()


def vectors(n_rows):
    return np.column_stack([rng.normal(size=n_rows), np.ones(n_rows), np.eye(n_rows)[:, rng.integers(n_rows, size=6)]])


def matrix(formula, X, Y):
    return formula(X[:, None], Y[None])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", KERNELS)
def test_against_the_formula(large, name, layout):
    (k, formula, way), X, V = KERNELS[name], LAYOUTS[layout], vectors(700)
    assert_exact(product(k.operator(X), V, way), matrix(formula, X, X), V)
    operator, K = k.operator(X[:450], X[200:]), matrix(formula, X[:450], X[200:])
    assert_exact(operator @ V[:500], K, V[:500])
    assert_exact(operator.T @ V[:450], K.T, V[:450])


@given(
    st.sampled_from(["Truncated", "Canberra", "intersection"]),
    *[st.lists(st.tuples(*[st.integers(-8, 8)] * 3), min_size=1, max_size=12)] * 2,
)
def test_every_entry_with_ties_and_points_at_the_radius(name, rows, columns):
    (k, formula, way), X, Y = KERNELS[name], np.array(rows) / 4, np.array(columns) / 4
    with as_if_large():
        assert_exact(product(k.operator(X, Y), np.eye(len(Y)), way), matrix(formula, X, Y), np.eye(len(Y)))


@pytest.mark.parametrize("name", ["Truncated", "Canberra", "intersection", "ANOVA"])
def test_it_is_chosen_unasked_and_long_sums_stay_accurate(name):
    (k, formula, way), X = KERNELS[name], 1e3 + np.random.default_rng(1).normal(size=(300_000, 3))
    found = product(k.operator(X), np.full(len(X), 0.1), way)
    rows = [0, 1, X[:, 0].argmax(), X[:, 1].argmin()]
    assert_allclose(found[rows], [0.1 * math.fsum(formula(X[row], X)) for row in rows], rtol=3e-13)


def test_small_inputs_and_other_degrees_visit_all_pairs():
    X = rng.normal(size=(9000, 3))
    product(kc.Canberra().operator(X[:500]), X[:500, 0], "tiles")
    product(kc.ANOVA(degree=2).operator(X), X[:, 0], "tiles")


def test_gower_with_categories_and_gaps(large):
    table = pd.DataFrame({"size": 1e9 + NORMAL[:, 0], "colour": rng.choice(list("rgby"), 700), "is": NORMAL[:, 1] > 0})
    table.loc[::7, "size"], table.loc[::5, "colour"] = np.nan, None
    new, V = table[:300].assign(size=lambda own: own["size"] + 2), vectors(700)
    k = kc.Gower(weights={"size": 3}).fit(table)
    assert_exact(product(k.operator(table), V, "sorting"), k(table), V)
    assert_exact(product(k.against(table).operator(new), V, "sorting"), k(new, table), V)
    assert_exact(product(k.operator(new, table).T, V[:300], "sorting"), k(table, new), V[:300])
    skipping = kc.Gower(missing="skip").fit(table)  # a ratio of sums
    assert_exact(product(skipping.operator(table), V, "tiles"), skipping(table), V)


def test_each_summand_takes_its_own_way(large):
    X, V, periodic = NORMAL, vectors(700), kc.Periodic(period=0.7).on([1])
    k = 2 * kc.Canberra() + kc.Linear() + 3 + kc.White(0.5) + periodic
    K = 2 * matrix(canberra, X, X) + X @ X.T + 3 + 0.5 * np.eye(700) + periodic(X)
    assert_exact(product(k.operator(X), V, "sorting", "multipoles"), K, V)
    rest = kc.Chi2().on([0]) * kc.Linear().on([1])
    k = kc.Sum(*(kc.ANOVA(gamma) for gamma in (1, 2, 3))) + rest
    assert_exact(product(k.operator(abs(X)), V, "multipoles", "tiles"), k(abs(X)), V)


def test_harmonic_means_powers_of_a_column_and_tiny_values(large):
    X, V = np.where(NORMAL > -1, abs(NORMAL), 0), vectors(700)
    with np.errstate(invalid="ignore"):
        K = np.nan_to_num(2 * X[:, None] * X / (X[:, None] + X)).sum(axis=-1)
    K += (0.5 * np.outer(X[:, 1], X[:, 1]) + 2) ** 3
    assert_exact(
        product((kc.AdditiveChi2() + kc.Polynomial(3, gamma=0.5, coef0=2).on([1])).operator(X), V, "sorting"), K, V
    )
    X[5, 0] = 1e-200
    for k, formula, way in KERNELS["Truncated"], KERNELS["intersection"]:
        assert_exact(product(k.operator(X), V, way), matrix(formula, X, X), V)


def test_weights_that_cancel_under_a_long_length_scale(large):
    x, v = NORMAL[:, :1], np.repeat([1.0, -1.0], 350)
    expected = np.expm1(-1e-7 * (x - x.T) ** 2) @ v
    assert np.linalg.norm(product(kc.RBF(1e-7).operator(x), v, "multipoles") - expected) < 1e-8 * np.linalg.norm(
        expected
    )


def test_a_view_at_another_theta(large):
    k, V = 2 * kc.Truncated(1.0) + kc.ANOVA(1.0), vectors(400)
    view = BoundKernel.of(k, NORMAL).at(np.log([3, 0.5, 4])).take(slice(100, 600), np.arange(400))
    K = (3 * kc.Truncated(0.5) + kc.ANOVA(4))(NORMAL[100:600], NORMAL[:400])
    assert_exact(product(view.operator(), V, "sorting", "multipoles"), K, V)


@pytest.mark.parametrize(("k", "way"), [(kc.Truncated(0.3), "sorting"), (kc.Wendland(0.3), "multipoles")])
def test_rows_beyond_the_radius_get_exact_zeros(large, k, way):
    X, Y, v = np.linspace(-1, 3, 900)[:, None], rng.random((900, 1)), rng.random(900)
    v[Y.argmin()] = 1e30  # it must not leave a trace in the rows that it doesn't reach
    found, expected = product(k.operator(X, Y), v, way), k(X, Y) @ v
    assert_array_equal(found[expected == 0], 0)
    assert_allclose(found[X[:, 0] > 0.5], expected[X[:, 0] > 0.5], atol=1e-9)


def test_far_tails_keep_their_digits(large):
    X, Y = np.linspace(-20, 20, 801)[:, None], rng.normal(size=(900, 1))
    found = product(kc.RBF(1).operator(X, Y), np.ones(900), "multipoles", "tiles")
    assert_allclose(found, np.exp(-((X - Y.T) ** 2)).sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize(
    "function",
    [lambda x, y: np.sum(np.exp(x - y) + np.exp(y - x)), lambda x, y: np.sum(np.log1p(abs(x + y)))],
    ids=["of the signed difference", "of the sum"],
)
def test_other_summands_of_a_formula_visit_all_pairs(large, function):
    k, V = kc.Formula(function), vectors(700)
    assert_exact(product(k.operator(NORMAL), V, "tiles"), k(NORMAL), V)


def test_float32_sparse_and_extreme_rows(large):
    (k, formula, _), v = KERNELS["intersection"], NORMAL[:, 0].astype(np.float32)
    single = abs(NORMAL).astype(np.float32)
    found, K = product(k.operator(single), v, "sorting"), matrix(formula, *[single.astype(float)] * 2)
    assert found.dtype == np.float32
    assert_allclose(found, K @ v, rtol=1e-6)
    assert_allclose(kc.MinMax().operator(sparse.csr_array(single)) @ v, kc.MinMax()(single) @ v, atol=1e-4)
    for scale in (1e-200, 1e200):
        assert_exact(kc.Canberra().operator(scale * NORMAL) @ v, matrix(canberra, NORMAL, NORMAL), v)


@pytest.mark.parametrize("name", ["Truncated", "Canberra", "ANOVA"])
def test_same_bits_on_any_number_of_threads(large, name):
    (k, _, way), X, V = KERNELS[name], np.random.default_rng(2).normal(size=(40_000, 3)), rng.normal(size=(40_000, 2))
    with kc.threads(1):
        serial = product(k.operator(X), V, way)
    with on_threads(3):
        assert_array_equal(k.operator(X) @ V, serial)
