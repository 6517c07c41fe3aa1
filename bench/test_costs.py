"""Costs that must stay in proportion to the task, and the main jobs on real data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.metrics import pairwise as theirs

import kcore as kc
from bench.harness.memory import peak_memory
from bench.harness.targets import at_least, at_most
from kcore.pairwise import rbf_kernel
from kcore.sklearn import KernelRidge
from tests.support.shared import load_data


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("name", ["rbf_kernel", "RBF()"])
def test_wide_frame(bench, name, library):
    X = np.random.default_rng(0).normal(size=(100, 1000))
    frame = library.DataFrame({f"x{i}": column for i, column in enumerate(X.T)})
    ours = rbf_kernel if name == "rbf_kernel" else kc.RBF()
    case = f"`{name}` on a {library.__name__} frame of 100 x 1,000"
    peers = {"scikit-learn": lambda: theirs.rbf_kernel(frame)}
    bench.speedup(case, lambda: ours(frame), peers, at_least(1, aim=2), calls=20)


@pytest.mark.parametrize("n_rows", [4097, 10_000])
def test_ridge_with_a_small_alpha(bench, n_rows):
    data = load_data("california_housing").select_dtypes("number").dropna().sample(frac=1, random_state=0)
    X, y = data.drop(columns="median_house_value").to_numpy(), data.median_house_value.to_numpy()[:n_rows] / 1e5
    X = ((X - X.mean(axis=0)) / X.std(axis=0))[:n_rows]
    peer = kernel_ridge.KernelRidge(1e-3, kernel="rbf", gamma=1)
    bench.time_over(
        f"`KernelRidge(RBF(1), 1e-3)` on california_housing, {n_rows:,} rows: time over scikit-learn's",
        lambda: KernelRidge(kc.RBF(1), 1e-3).fit(X, y),
        {"scikit-learn": lambda: peer.fit(X, y)},
        at_most(1.2, aim=0.7),
        check=lambda model: assert_allclose(model.predict(X[:500]), peer.fit(X, y).predict(X[:500]), atol=1e-4),
    )


def product_with_a_sum(n_rows):
    X = np.random.default_rng(0).random((n_rows, 4))
    return (kc.Wendland(0.05).on([0, 1]) + kc.Wendland(0.05).on([2, 3])).operator(X) @ np.ones(n_rows)


def test_memory_of_a_sum_of_compact_kernels(bench):
    """The radius is fixed, so twice the rows have four times the pairs."""
    half, whole = (peak_memory(product_with_a_sum, n_rows).peak for n_rows in (100_000, 200_000))
    case = "`operator` of a sum of two compact kernels, 200,000 rows: peak memory"
    bench.figure(case, whole / 1e6, unit="MB")
    bench.figure(f"{case} over that for 100,000", whole / half, at_most(2.2))


def test_gradient_with_a_sparse_w(bench):
    rng, k, n_entries = np.random.default_rng(0), kc.RBF([0.5] * 4), 1_000_000

    def problem(n_rows):
        W = sparse.coo_array((np.ones(n_entries), rng.integers(n_rows, size=(2, n_entries))), (n_rows, n_rows))
        return W.tocsr(), rng.random((n_rows, 4))

    (W, X), small = problem(200_000), problem(20_000)
    entries = W.tocoo()
    exponents = -0.5 * (X[entries.row] - X[entries.col]) ** 2
    bench.time_over(
        "`contract_gradient`, W with 1,000,000 entries: time for 200,000 rows over 20,000",
        lambda: kc.contract_gradient(k, W, X),
        {"20,000 rows": lambda: kc.contract_gradient(k, *small)},
        at_most(3),
        check=lambda found: assert_allclose(found, (entries.data * np.exp(exponents.sum(axis=1))) @ exponents),
    )


def test_product_of_compact_kernels(bench):
    X = np.random.default_rng(0).random((200_000, 3))
    k, box = kc.Wendland(0.1).on([0, 1]) * kc.Wendland(0.004).on([2]), kc.TruncatedProduct([0.1, 0.1, 0.004])
    bench.time_over(
        "`sparse` of a product of two compact kernels, 200,000 points: time over one search of both supports' box",
        lambda: k.sparse(X),
        {"TruncatedProduct": lambda: box.sparse(X)},
        check=lambda K: assert_allclose(K[:20].toarray(), k(X[:20], X), atol=1e-12),
    )
