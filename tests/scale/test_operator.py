import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc
from tests.scale.inputs import normal, on_words, rbf, shared_letters, wendland, words
from tests.support.accuracy import TOLERANCE
from tests.support.teams import on_threads


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-4)])
@pytest.mark.parametrize("shape", [(1, 1), (5, 3001), (3001, 2), (203, 417), (1003, None)], ids=str)
def test_shapes(instruction_set, shape, dtype, tolerance):
    X = normal(shape[0], 13).astype(dtype)
    Y = None if shape[1] is None else normal(shape[1], 13, seed=1).astype(dtype)
    K, A = rbf(X, X if Y is None else Y, 0.1), kc.RBF(0.1).operator(X, Y)
    V, u = normal(K.shape[1], 3), normal(len(X))
    assert_allclose(A @ V, K @ V, atol=tolerance)
    assert_allclose(A.rmatvec(u), u @ K, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(1, 1), (5, 1201), (1201, 2), (203, 417), (503, None)], ids=str)
def test_many_columns(instruction_set, shape, dtype):
    """From seven on, each tile is multiplied by panels of them, and the last panel may be any part full."""
    X = normal(shape[0], 13).astype(dtype)
    Y = None if shape[1] is None else normal(shape[1], 13, seed=1).astype(dtype)
    K, A = rbf(X, X if Y is None else Y, 0.1), kc.RBF(0.1).operator(X, Y)
    for count in (6, 7, 8, 9, 12, 13, 17, 24, 25, 65):
        V = normal(K.shape[1], count, seed=2)
        with kc.threads(1):
            product = A @ V
        assert np.all(abs(product - K @ V) <= TOLERANCE[dtype] * abs(V).sum(axis=0))
        with on_threads(3) if shape != (1, 1) else kc.threads(3):
            assert_array_equal(A @ V, product)


def test_a_nan_stays_in_its_own_column(instruction_set):
    V = normal(101, 30)
    V[50, 11] = np.nan
    assert_array_equal(np.isnan(kc.RBF().operator(normal(101, 2)) @ V), np.tile(np.arange(30) == 11, (101, 1)))


def test_types_of_vector():
    X, Y = normal(30, 2), normal(20, 2, seed=1)
    K, A = rbf(X, Y, 1), kc.RBF(1).operator(X, Y)
    V = normal(20, 4)
    for factor in [V + 1j * V[::-1], V[:, 0] * 1j, np.arange(20), V > 0, np.asfortranarray(V), V[::-1, ::2], V[:, :1]]:
        assert (A @ factor).dtype == (K @ factor).dtype
        assert_allclose(A @ factor, K @ factor, atol=1e-12)
    u = normal(30) + 1j * normal(30, seed=2)
    assert_allclose(A.H @ u, K.T @ u)
    assert_allclose(A.T @ u, K.T @ u)
    assert_allclose(u @ A, u @ K)
    assert_allclose(A.matmat(sparse.eye_array(20)), K, atol=1e-12)
    assert (kc.RBF().operator(X.astype("f")) @ np.ones(30, "f")).dtype == np.float32
    assert np.isnan(A @ np.full(20, np.nan)).all()
    with pytest.raises(TypeError, match="numbers"):
        A @ np.array(["a"] * 20)
    with pytest.raises(TypeError, match="pickle the kernel"):
        pickle.dumps(A)


def test_float32_is_summed_in_float64():
    v = np.ones(100_001, np.float32)
    v[0], v[-1] = 2**30, -(2**30)
    assert kc.Linear().operator(np.ones((1, 1), "f"), np.ones((len(v), 1), "f")) @ v == 99_999


@pytest.mark.parametrize("k", [kc.RBF(), kc.Wendland(0.1)], ids=repr)
@pytest.mark.parametrize("shape", [(3000, None), (3000, 2000), (20, 60_000)], ids=str)
def test_sums_ignore_the_thread_count(k, shape):
    A = k.operator(normal(shape[0], 2), shape[1] and normal(shape[1], 2, seed=1))
    v, products = normal(A.shape[1]), []
    for n in (1, 2, 5):
        with on_threads(n):
            products.append(A @ v)
    assert_array_equal(products[0], products[1])
    assert_array_equal(products[0], products[2])


def test_python_threads_share_an_operator():
    X, V = normal(600, 3), normal(8, 600)
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(kc.RBF(1).operator(X).matvec, V)), V @ rbf(X, X, 1), atol=1e-11)


def test_compact_kernels_prune_in_linear_memory():
    X, v = np.random.default_rng(0).random((200_000, 2)), normal(200_000)
    tracemalloc.start()
    product = (kc.Wendland(0.005) + kc.White(2)).operator(X) @ v
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (200 + 20 * kc.get_num_threads()) * len(X)
    assert_allclose(product[:5], wendland(X[:5], X, 0.005) @ v + 2 * v[:5], atol=1e-10)


def test_strings_over_several_windows():
    X, Y, V = words(1100), words(1000, seed=1), normal(1100, 2)
    k = on_words() + kc.White(3)
    assert_allclose(k.operator(X) @ V, shared_letters(X, X) @ V + 3 * V, atol=1e-9)
    assert_allclose(k.operator(X, Y).T @ V, shared_letters(Y, X) @ V, atol=1e-9)
    assert_allclose(k.operator(Y, X) @ V, shared_letters(Y, X) @ V, atol=1e-9)


def test_tapered_strings_in_a_frame():
    places, v = normal(150, 2), normal(150)
    frame = pd.DataFrame({"word": words(150), "x": places[:, 0], "y": places[:, 1]})
    k = on_words().on("word") * kc.Wendland(0.15).on(["x", "y"])
    K = shared_letters(frame.word, frame.word) * wendland(places, places, 0.15)
    assert_allclose(k.operator(frame[:100], frame[["y", "word", "x"]]).T @ v[:100], v[:100] @ K[:100], atol=1e-11)


def test_overflow():
    with pytest.warns(RuntimeWarning, match="not finite"):
        assert np.isinf(kc.Linear().exp().operator([[30.0]]) @ [1.0])
    # The inner value overflows float32, but its logarithm doesn't.
    assert_allclose(kc.Linear().exp().log1p().operator(np.float32([[10]])) @ [1.0], 100, rtol=1e-5)
