import os

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose
from scipy import sparse

import kcore as kc
import kcore.dask as kd
from tests.scale.inputs import normal, on_words, rbf, shared_letters, wendland, words


@pytest.mark.parametrize("form", [np.asarray, lambda X: da.from_array(X, (17, 1)), pd.DataFrame, sparse.csr_array])
def test_gram(form):
    X, Y, k = normal(50, 2), normal(30, 2, seed=1), kc.RBF(1) + kc.White(2)
    K = kd.gram(k, form(X), chunks=20)
    assert K.chunks == ((20, 20, 10),) * 2
    assert_allclose(K.compute(), rbf(X, X, 1) + 2 * np.eye(50), atol=1e-12)
    assert_allclose(kd.gram(k, form(X), form(X)).compute(), rbf(X, X, 1), atol=1e-12)
    assert_allclose(kd.gram(k, form(X), Y, chunks=(20, 7)).compute(), rbf(X, Y, 1), atol=1e-12)


def test_sparse_blocks():
    X = np.sort(normal(90, 2), axis=0)
    K = kd.gram(kc.Wendland(0.5) + kc.White(1), X, chunks=20, sparse=True)
    expected = wendland(X, X, 0.5) + np.eye(90)
    assert_allclose(K.compute().toarray(), expected, atol=1e-12)
    assert_allclose(K[15:45].compute().toarray(), expected[15:45], atol=1e-12)
    cut = kd.gram(kc.RBF(1), X, chunks=20, sparse=True, threshold=0.5).compute().toarray()
    assert_allclose(cut, rbf(X, X, 1) * (rbf(X, X, 1) > 0.5), atol=1e-12)


def test_strings_and_tuples():
    X, Z, v = words(25), normal(25, 2), normal(25)
    k, K = kc.TensorProduct(on_words(), kc.RBF(1)), shared_letters(X, X) * rbf(Z, Z, 1)
    assert_allclose(kd.gram(k, (X, Z), chunks=10).compute(), K, atol=1e-11)
    assert_allclose(kd.operator(k, (X, Z), chunks=10) @ v, K @ v, atol=1e-11)


def test_distant_blocks_are_never_computed_and_tasks_have_one_thread():
    calls = []

    def ones(left, right):
        calls.append((abs(left[0, 0] // 10 - right[0, 0] // 10), kc.get_num_threads()))
        return np.ones((len(left), len(right)))

    X = np.column_stack([np.arange(60.0), np.zeros(60)])
    k, expected = kc.Custom(ones) * kc.Wendland(3), wendland(X, X, 3)
    K, A = kd.gram(k, da.from_array(X, 10)), kd.operator(k, X, chunks=10)
    assert not calls
    assert_allclose(K.compute(), expected, atol=1e-12)
    assert_allclose(A @ X[:, 0], expected @ X[:, 0])
    assert len(calls) == 2 * 16
    assert set(calls) == {(0, 1), (1, 1)}


def test_operator_between_frames_in_different_orders():
    X, Y = np.sort(normal(40, 2), axis=0) + np.array([0, 9]), normal(25, 2, seed=1) + np.array([0, 9])
    K, u = wendland(X, Y, 0.5), normal(40) * 1j
    frames = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(Y[:, ::-1], columns=["b", "a"])
    A = kd.operator(kc.Wendland(0.5), *frames, chunks=(7, 3))
    assert_allclose(A @ np.eye(25), K, atol=1e-12)
    assert_allclose(A.T @ u, K.T @ u, atol=1e-12)


def test_refusals():
    X = da.from_array(normal(9, 2), 3)
    for message, call in {
        "no exact zeros": lambda: kd.gram(kc.Linear(), X, sparse=True),
        "needs sparse=True": lambda: kd.gram(kc.RBF(), X, threshold=0.1),
        "unknown sizes": lambda: kd.gram(kc.RBF(), X[X[:, 0] > 0]),
        "chunks must be": lambda: kd.gram(kc.RBF(), X, chunks=(2, 3)),
        "features": lambda: kd.operator(kc.RBF(), X, X[:, :1]),
        "row 5": lambda: kd.gram(kc.RBF(), [[0]] * 5 + [[np.nan]], chunks=2),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_cluster_survives_a_killed_worker(client, tmp_path):
    X, y, k = normal(400, 2), normal(400), kc.RBF(1) + kc.White(0.5)
    expected = rbf(X, X, 1) + 0.5 * np.eye(400)
    A = kd.operator(k, X, chunks=100)
    assert_allclose(A @ y, expected @ y, atol=1e-11)

    # The first worker to reach the middle block dies there, with whatever it holds.
    marker = tmp_path / "killed"

    def die_once(block, block_id=None):
        if block_id == (2, 2) and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    K = kd.gram(k, da.from_array(X, (100, 2)))
    K.map_blocks(die_once, meta=K._meta).to_zarr(tmp_path / "K.zarr")
    assert marker.exists()
    assert_allclose(zarr.open(tmp_path / "K.zarr")[:], expected, atol=1e-12)

    found = kc.solve(k, X, y, 0.1, operator=A, tol=1e-9)
    assert found.method == "operator"
    assert_allclose(found.coefficients, np.linalg.solve(expected + 0.1 * np.eye(400), y), atol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, da.from_array])
def test_later_changes_to_the_kernels_arrays_change_no_block(form):
    gamma, rows = np.ones(2), np.random.default_rng(0).normal(size=(6, 2))
    expected, lazy = kc.RBF(1)(rows), kd.gram(kc.RBF(gamma), form(rows), chunks=3)
    gamma *= 9
    assert_allclose(lazy.compute(), expected)
