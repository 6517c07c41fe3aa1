"""Fits from a Dask array, whose sums the workers take."""

import os
from functools import partial

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc
from kcore._solvers.landmarks import basis, candidates, sums
from kcore.dask import _rows
from kcore.sklearn import KernelPCA, KernelRidge, KernelRidgeCV
from tests.scale.inputs import normal
from tests.support.spies import spy

X, NEW = normal(9000, 3), normal(20, 3, seed=1)
Y = np.sin(X[:, :2]) + 0.1 * normal(9000, 2, seed=2)
LAZY = da.from_array(X, (700, 2))


@pytest.fixture(autouse=True)
def few_candidates(monkeypatch):
    """So that these rows are too many to come into memory."""
    monkeypatch.setattr(candidates, "VALUES_AT_ONCE", 10_000)


@pytest.mark.parametrize("turn", [np.array, partial(da.from_array, chunks=1100)], ids=["in memory", "lazy"])
@pytest.mark.parametrize("model", [KernelRidge, KernelRidgeCV])
def test_ridge_is_that_of_the_rows_in_memory(model, turn):
    weights = np.random.default_rng(0).uniform(-1, 3, 9000).clip(min=0) * (np.arange(9000) // 4096 != 1)
    make = partial(model, kernel="rbf", fit_intercept=True, landmarks=40)
    with spy(sums, "_sums") as chunks:
        found = make().fit(LAZY, turn(Y), turn(weights))
    expected = make().fit(X, Y, weights)
    assert (chunks.call_count, found.n_features_in_) == (2, 3)
    assert_array_equal(found.X_fit_, expected.X_fit_)
    assert_allclose(found.predict(NEW), expected.predict(NEW), atol=1e-9)
    assert_allclose(getattr(found, "mse_path_", 0), getattr(expected, "mse_path_", 0))


def test_pca_is_that_of_the_rows_in_memory(capsys):
    with spy(_rows, "by_chunks") as transformed:
        found = KernelPCA(kc.RBF(), 3, landmarks=40, progress=True).fit_transform(LAZY)
    assert transformed.call_count == 1
    assert "100%" in capsys.readouterr().out
    assert_allclose(found, KernelPCA(kc.RBF(), 3, landmarks=40).fit_transform(X), atol=1e-9)


def test_a_linear_kernel_and_few_rows():
    exact = KernelRidge(fit_intercept=True).fit(X, Y[:, 0]).predict(NEW)
    assert_allclose(KernelRidge(fit_intercept=True, landmarks=9).fit(LAZY + 1e6, Y[:, 0]).predict(NEW + 1e6), exact)
    few = KernelRidge(kc.RBF(), landmarks=100).fit(LAZY[:30], Y[:30])
    assert_allclose(few.predict(NEW), KernelRidge(kc.RBF()).fit(X[:30], Y[:30]).predict(NEW))


def test_a_rare_category_under_a_linear_kernel():
    rows = np.column_stack([X, np.isin(np.arange(9000), [11, 8500])])
    y, make = Y[:, 0] + 50 * rows[:, 3], partial(KernelRidge, fit_intercept=True)
    assert not rows[candidates.sample_for(9000, 60), 3].any()
    found = make(landmarks=60).fit(da.from_array(rows, 1000), y, np.arange(9000) > 2)
    assert_allclose(found.predict(rows), make().fit(rows[3:], y[3:]).predict(rows), atol=1e-8)


def test_sparse_chunks():
    lazy = da.from_array(X, (1000, 3)).map_blocks(sparse.csr_matrix)
    found, expected = (KernelRidge(kc.RBF(), landmarks=40).fit(each, Y) for each in (lazy, X))
    assert_allclose(found.predict(NEW), expected.predict(NEW), atol=found.tol)


def test_mistakes():
    ridge, gaps = KernelRidge(kc.RBF(), landmarks=40), X.copy()
    gaps[8999, 1] = np.nan
    for message, call in {
        "NaN": lambda: ridge.fit(da.from_array(gaps, 1000), Y),
        "y has 10 rows": lambda: ridge.fit(LAZY, da.ones(10)),
        "compute_chunk_sizes": lambda: ridge.fit(LAZY[LAZY[:, 0] > 0], Y),
        "0 for every row": lambda: ridge.fit(LAZY, Y, da.zeros(9000)),
        "Negative": lambda: ridge.fit(LAZY, Y, -da.ones(9000)),
        "Centre and scale": lambda: KernelRidge(landmarks=40).fit(LAZY * [1e9, 1, 1], Y),
        "in memory": lambda: KernelPCA(kc.RBF(), 2, landmarks=40, fit_inverse_transform=True).fit(LAZY),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def made_on_a_worker(client_pid, block_id=None):
    assert os.getpid() != client_pid
    return np.random.default_rng(block_id[0]).standard_normal((3000, 3))


def test_on_a_cluster_the_rows_stay_on_the_workers(client, capsys):
    make = partial(made_on_a_worker, os.getpid())
    rows = da.map_blocks(make, chunks=((3000,) * 6, (3,)), meta=np.empty((0, 0)))
    with spy(basis.Basis, "blocks") as here, spy(_rows.RowsOnDask, "take") as taken:
        ridge = KernelRidge(kc.RBF(), landmarks=40, progress=True).fit(rows, da.sin(rows[:, 0]))
        pca = KernelPCA(kc.RBF(), 2, landmarks=40).fit(rows)
    assert not here.called
    assert [len(call.args[1]) for call in taken.call_args_list] == [250, 250]
    assert "100%" in capsys.readouterr().out
    whole = rows.compute()
    expected = KernelRidge(kc.RBF(), landmarks=40).fit(whole, np.sin(whole[:, 0])).predict(whole)
    assert_allclose(ridge.predict(rows), expected, atol=ridge.tol)
    assert_allclose(pca.transform(NEW), KernelPCA(kc.RBF(), 2, landmarks=40).fit(whole).transform(NEW), atol=1e-9)
