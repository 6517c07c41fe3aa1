"""The statistics in docs/recipes.md, as printed, equal their definitions and never hold the matrix."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import kcore as kc
from tests.support.manual import ROOT, blocks
from tests.support.products import as_if_large, watching

RBF, LAPLACIAN = kc.RBF(0.5), kc.RBF(0.3, beta=1)
X = np.random.default_rng(0).normal(size=(60, 3))
Y = X[:, :2] ** 2 + np.random.default_rng(1).normal(size=(60, 2))
SHIFTED = np.random.default_rng(2).normal(0.2, size=(40, 3))


@pytest.fixture(scope="module")
def recipes():
    names = {}
    for _, code in blocks(ROOT / "docs" / "recipes.md"):
        if "cka" not in names:  # the last of the statistics
            exec(code, names)
    return SimpleNamespace(**names)


def test_mmd(recipes):
    within = [rbf_kernel(Z, gamma=0.5)[~np.eye(len(Z), dtype=bool)].mean() for Z in (X, SHIFTED)]
    expected = sum(within) - 2 * rbf_kernel(X, SHIFTED, gamma=0.5).mean()
    assert_allclose(recipes.squared_mmd(RBF, X, SHIFTED), expected, rtol=0, atol=1e-12)


def test_the_p_value_is_uniform_when_the_samples_have_one_distribution(recipes):
    samples = np.random.default_rng(3).normal(size=(200, 24, 2))
    p_values = np.sort([recipes.mmd_p_value(RBF, rows, np.arange(24) < 15, shuffles=49) for rows in samples])
    assert abs(p_values - np.linspace(0, 1, 200)).max() < 0.135  # Kolmogorov's 1% bound, and one step of 1 / 50


def test_hsic_and_cka(recipes):
    H = np.eye(60) - 1 / 60
    K, L = H @ rbf_kernel(X, gamma=0.5) @ H, H @ laplacian_kernel(Y, gamma=0.3) @ H
    assert_allclose(recipes.hsic(RBF, X, LAPLACIAN, Y), np.trace(K @ L) / 60**2, rtol=0, atol=1e-12)
    assert_allclose(recipes.cka(RBF, X, LAPLACIAN, Y), np.sum(K * L) / np.linalg.norm(K) / np.linalg.norm(L), 1e-10)


@pytest.mark.parametrize("offset", [1e5, 1e9])
def test_a_linear_kernel_far_from_the_origin(recipes, offset):
    k, A, B = kc.Linear(), X - X.mean(axis=0), Y - Y.mean(axis=0)
    expected = np.linalg.norm(A.T @ B) ** 2 / np.linalg.norm(A.T @ A) / np.linalg.norm(B.T @ B)
    assert_allclose(recipes.cka(k, X + offset, k, Y + offset), expected, rtol=1e-6)
    assert_allclose(recipes.squared_mmd(k, X + offset, SHIFTED + offset), recipes.squared_mmd(k, X, SHIFTED), atol=1e-6)


def test_tables_and_strings(recipes):
    table, words = pd.DataFrame({"age": [1, 2, 4], "city": list("xyx")}), ["abab", "bab", "aab"]
    kx, ky, H = kc.Gower().fit(table), kc.Spectrum(2), np.eye(3) - 1 / 3
    assert_allclose(recipes.hsic(kx, table, ky, words), np.trace(H @ kx(table) @ H @ ky(words)) / 9)


def test_the_p_value_of_two_equal_samples_of_repeated_rows_is_one(recipes):
    rows = np.tile([[0.1], [0.7], [0.3]], (10, 1))
    assert recipes.mmd_p_value(RBF, rows, np.arange(30) < 9, shuffles=500) == 1


def test_memory_is_far_below_that_of_the_matrix(recipes):
    A, B = np.random.default_rng(0).normal(size=(2, 4000, 2))
    tracemalloc.start()
    try:
        recipes.squared_mmd(RBF, A, B)
        recipes.mmd_p_value(RBF, A, np.arange(4000) < 2000, shuffles=20)
        recipes.cka(RBF, A, RBF, B)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 4000**2 / 10


def test_the_recipes_take_the_quick_products(recipes):
    rng = np.random.default_rng(4)
    A, B = rng.normal(size=(2, 1500, 2))
    K, L, between = (
        rbf_kernel(A[:, :1], gamma=0.5),
        rbf_kernel(A[:, 1:] + A[:, :1], gamma=0.5),
        rbf_kernel(A, B, gamma=0.5),
    )
    within = sum((rbf_kernel(Z, gamma=0.5).sum() - 1500) / (1500 * 1499) for Z in (A, B))
    centered = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
    cases = [
        (lambda: recipes.squared_mmd(RBF, A, B), within - 2 * between.mean(), {"multipoles"}),
        (lambda: recipes.hsic(RBF, A[:, :1], RBF, A[:, 1:] + A[:, :1]), np.mean(centered * L), {"multipoles"}),
    ]
    for compute, expected, ways in cases:
        with as_if_large(), watching() as taken:
            assert_allclose(compute(), expected, rtol=1e-6)
        assert taken == ways
