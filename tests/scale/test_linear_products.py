"""A linear kernel multiplies through its features."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc
from kcore._run.products import AllTiles
from tests.support.spies import spy

rng = np.random.default_rng(0)
X, Y = (rng.normal(size=(n, 7)) * (rng.random((n, 7)) < 0.5) for n in (900, 1100))
V, WEIGHTS = rng.normal(size=(1100, 3)), np.linspace(0.5, 2, 7)


def product(operator, factor, by_tiles=False):
    with spy(AllTiles, "multiply") as tiles:
        found = operator @ factor
    assert tiles.called == by_tiles
    return found


@pytest.mark.parametrize(
    ("k", "weights", "constant"),
    [
        (kc.Linear(), 1, 0),
        (3 * kc.Linear() + 2, 3, 2),
        (kc.Polynomial(1, gamma=0.5, coef0=4), 0.5, 4),
        (kc.Linear(WEIGHTS), WEIGHTS, 0),
        (kc.Linear() + 2 * kc.Linear().on([0, 2]), np.array([3, 1, 3, 1, 1, 1, 1]), 0),
    ],
    ids=["plain", "affine", "first degree", "weighted", "two parts"],
)
@pytest.mark.parametrize("forms", [(np.asarray, np.asarray), (sparse.csr_array, np.asarray), (sparse.csr_array,) * 2])
def test_products_and_their_transposes(k, weights, constant, forms):
    K, operator = (X * weights) @ Y.T + constant, k.operator(forms[0](X), forms[1](Y))
    for found, matrix, factor in ((product(operator, V), K, V), (product(operator.T, V[:900, 0]), K.T, V[:900, 0])):
        assert (abs(found - matrix @ factor) <= 1e-12 * (np.maximum(1, abs(matrix)) @ abs(factor))).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rounding_errors_do_not_grow_with_the_rows(form):
    rows = np.full((300_000, 2), 0.1)
    found = product((kc.Linear() + 1).operator(rows[:200], form(rows)), np.full((len(rows), 2), 0.7))
    assert_allclose(found, (2 * 0.1**2 + 1) * 0.7 * len(rows), rtol=1e-12)
    found = product(kc.Linear().operator(rows[:200], form(rows)), np.full(len(rows), 0.7))
    assert_allclose(found, 2 * 0.1**2 * 0.7 * len(rows), rtol=1e-12)


def test_float32_rows_are_summed_in_float64():
    rows = np.full((300_000, 2), 0.1, np.float32)
    found = product(kc.Linear().operator(rows), np.ones(len(rows), np.float32))
    assert_allclose(found, 600_000 * float(rows[0, 0]) ** 2, rtol=1e-7)


@pytest.mark.parametrize(
    ("k", "formula"),
    [(kc.Linear() + kc.White(2.0), lambda K: K + 2 * np.eye(len(K))), (kc.Linear() * kc.Linear(), np.square)],
    ids=["noise", "square"],
)
def test_other_kernels_are_not_taken_for_linear(k, formula):
    assert_allclose(product(k.operator(Y), V, by_tiles=True), formula(Y @ Y.T) @ V, rtol=0, atol=1e-9)


def test_an_overflow_on_the_way_is_left_to_the_tiles():
    found = product(kc.Linear().operator(1e-40 * X, 1e40 * Y), 1e290 * V, by_tiles=True)
    assert_allclose(found / 1e290, X @ Y.T @ V, rtol=0, atol=1e-10)


def test_threads_do_not_change_the_bits():
    with kc.threads(1):
        expected = product(kc.Linear().operator(X, Y), V)
    with kc.threads(3):
        assert_array_equal(product(kc.Linear().operator(X, Y), V), expected)


def test_hashed_features_are_not_held_for_all_vectors_at_once():
    n, width, rng = 20_000, 1 << 22, np.random.default_rng(1)
    narrow = sparse.csr_array((rng.random(n), rng.integers(0, 64, n), np.arange(n + 1)), (n, 64))
    wide = sparse.csr_array((narrow.data, narrow.indices * (width // 64), narrow.indptr), (n, width))
    operator, factor = kc.Linear().operator(wide), rng.random((n, 9))
    tracemalloc.start()
    try:
        found, peak = product(operator, factor), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * width * 3
    assert_allclose(found, narrow @ (narrow.T @ factor), rtol=1e-12)
