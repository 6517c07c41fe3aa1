import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info

import kcore as kc
from kcore._solvers import gram
from tests.scale.inputs import letter_counts, normal, on_words, rbf, shared_letters, wendland, words

METHODS = ["dense", "sparse", "operator"]


@pytest.mark.parametrize("method", ["pivoted", "uniform"])
def test_nystrom_is_the_formula(method):
    X, Y = normal(500, 6), normal(7, 6, seed=1)
    low = kc.nystrom(kc.RBF(0.5), X, 200, method=method)
    S = X[low.indices]
    assert len(set(low.indices)) == 200
    weights = np.linalg.solve(rbf(S, S, 0.5), rbf(S, X, 0.5))
    assert_allclose(low.features @ low.features.T, rbf(X, S, 0.5) @ weights, atol=1e-10)
    assert_allclose(low.trace_error, 500 - np.trace(rbf(X, S, 0.5) @ weights))
    assert_allclose(pickle.loads(pickle.dumps(low)).transform(Y) @ low.features.T, rbf(Y, S, 0.5) @ weights, atol=1e-10)


@pytest.mark.parametrize("method", ["pivoted", "uniform"])
def test_nystrom_stops_at_the_true_rank(method):
    X, Y = words(1000), words(5, seed=1)
    low = kc.nystrom(on_words(), X, 50, method=method)
    assert low.features.shape == (1000, 6)
    assert_allclose(low.transform(Y) @ low.features.T, shared_letters(Y, X), atol=1e-9)
    assert kc.nystrom(kc.Linear(), np.zeros((4, 2)), 3, method=method).transform([[1, 2]]).shape == (1, 0)


@pytest.mark.parametrize("method", ["pivoted", "uniform"])
def test_nystrom_of_a_numerically_singular_matrix(method):
    X = normal(600, 2)
    low = kc.nystrom(kc.RBF(0.1), X, 600, method=method)
    assert_allclose(low.features @ low.features.T, rbf(X, X, 0.1), atol=1e-7)


def test_nystrom_of_float32_is_as_accurate():
    X = normal(60, 2).astype(np.float32)
    low = kc.nystrom(kc.RBF(0.05), X, 50)
    assert_allclose(low.transform(X), low.features, atol=1e-8)


def test_pivoting_finds_outliers():
    X = np.vstack([0.001 * normal(1000, 1), [[10], [20], [30]]])
    assert kc.nystrom(kc.RBF(1), X, 5).trace_error < 0.01
    assert kc.nystrom(kc.RBF(1), X, 5, method="uniform").trace_error > 1


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_nystrom_on_tables(form):
    columns = {"word": words(30), "a": normal(30), "b": normal(30, seed=1)}
    low = kc.nystrom(on_words().on("word") + kc.RBF([1, 2]).on([1, 2]), form(columns), 10)
    assert_allclose(low.transform(form(dict(reversed(columns.items())))), low.features, atol=1e-10)


def test_nystrom_on_tuples_and_sparse_rows():
    X = (words(30), sparse.coo_array(normal(30, 3)))
    low = kc.nystrom(kc.DirectSum(on_words(), kc.Linear()), X, 20)
    assert low.features.shape == (30, 9)
    assert_allclose(low.transform(X), low.features, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("ridge", [0, 0.1, np.linspace(0.1, 2, 400)], ids=["none", "one", "each"])
def test_solve(method, ridge):
    X, y = normal(400, 2).astype(np.float32), normal(400, 3) * [1e-9, 0, 1e9]
    A = wendland(X, X, 2) + np.eye(400) * (0.05 + ridge)
    found = kc.solve(kc.Wendland(2) + kc.White(0.05), X, y, ridge, method=method)
    residual = (np.linalg.norm(y - A @ found.coefficients, axis=0)[::2] / np.linalg.norm(y, axis=0)[::2]).max()
    assert (found.method, found.converged, found.iterations > 0) == (method, True, method != "dense")
    assert residual <= 1e-6
    assert_allclose(found.residual, residual, atol=1e-11)
    assert not found.coefficients[:, 1].any()


def test_choice_of_method(monkeypatch):
    X = normal(600, 2)
    assert kc.solve(kc.RBF(), X, X[:, 0], 1).method == "dense"
    monkeypatch.setattr(gram, "SMALL", 100)
    assert kc.solve(kc.Wendland(0.2), X, X[:, 0], 1).method == "sparse"
    assert kc.solve(on_words(), words(600), X[:, 0], 1).method == "dense"
    monkeypatch.setattr(gram, "usable_memory", lambda: 10_000)
    for k, data in [(kc.RBF(), X), (kc.Wendland(0.2), X), (on_words(), words(600))]:
        found = kc.solve(k, data, X[:, 0], 1)
        assert (found.method, found.converged) == ("operator", True)


def test_preconditioner_saves_iterations_and_blas_is_restored():
    X, y, before = normal(1000, 4), normal(1000), threadpool_info()
    plain, helped = (kc.solve(kc.RBF(0.25), X, y, 0.1, method="operator", rank=rank) for rank in (0, None))
    assert helped.iterations < plain.iterations / 5
    assert threadpool_info() == before


def test_solve_warns():
    X, y = normal(100, 2), normal(100)
    with pytest.warns(RuntimeWarning, match="did not converge.*2 iterations"):
        assert not kc.solve(kc.RBF(), X, y, 0.01, method="operator", rank=0, max_iterations=2).converged
    with pytest.warns(RuntimeWarning, match="singular"):
        assert_allclose(kc.solve(kc.Linear(), X, y, 0).coefficients, np.linalg.pinv(X @ X.T, 1e-10) @ y, atol=1e-10)
    with pytest.warns(UserWarning, match="not known to be PSD"):
        found = kc.solve(-kc.RBF(1), X, y, 0.5)
    assert_allclose(found.coefficients, np.linalg.solve(0.5 * np.eye(100) - rbf(X, X, 1), y), atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1]}, "y has 1 rows"),
        ({"y": [1, np.nan]}, "y has NaN.*row 1"),
        ({"y": ["a", "b"]}, "y has the text"),
        ({"ridge": -1}, "negative"),
        ({"ridge": [1, 2, 3]}, "each of the 2 rows"),
        ({"method": "lu"}, "method must be"),
        ({"method": "sparse", "kernel": kc.Linear()}, "compact kernel"),
        ({"kernel": "rbf"}, "kcore kernel"),
        ({"kernel": kc.Linear().exp(1000)}, "not finite"),
        ({"X": np.empty((0, 1))}, "no rows"),
        ({"operator": np.eye(3)}, "shape"),
        ({"rank": 1.5}, "integer"),
    ],
)
def test_solve_refuses(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kc.solve(**{"kernel": kc.RBF(), "X": [[0], [1]], "y": [1, 2], "ridge": 1} | change)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize(("method", "n_rows"), [("dense", 50), *((method, 520) for method in METHODS)])
def test_eigenpairs(method, n_rows, center):
    X = normal(n_rows, 2)
    J = np.eye(n_rows) - center / n_rows
    values, vectors = np.linalg.eigh(J @ wendland(X, X, 2) @ J)
    found = kc.eigenpairs(kc.Wendland(2), X, 4, method=method, center=center)
    assert (found.method, found.converged) == (method, True)
    assert_allclose(found.values, values[:-5:-1])
    assert_allclose(abs(found.vectors.T @ vectors[:, :-5:-1]), np.eye(4), atol=1e-6)


def test_eigenpairs_of_degenerate_matrices():
    X = words(60)
    found = kc.eigenpairs(on_words(), X, 8, method="operator")
    assert_allclose(found.values, [*np.linalg.svdvals(letter_counts(X)) ** 2, 0, 0], atol=1e-9)
    assert_allclose(kc.eigenpairs(kc.White(2), normal(60, 1), 3, method="sparse").values, 2)
    assert_array_equal(kc.eigenpairs(kc.Linear(), np.zeros((60, 1)), 3, method="operator").values, 0)


def test_eigenpairs_warns_and_refuses():
    X = np.arange(300.0)[:, None]
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert not kc.eigenpairs(kc.RBF(1), X, 3, method="operator", max_iterations=1).converged
    with pytest.warns(UserWarning, match="not known to be PSD"):
        kc.eigenpairs(kc.Tanh(), X[:9], 1)
    with pytest.raises(ValueError, match="300 rows"):
        kc.eigenpairs(kc.RBF(), X, 301)


@pytest.mark.large
def test_a_dense_system_too_large_for_threaded_openblas():
    X = np.random.default_rng(0).standard_normal((16_000, 3))
    coefficients = kc.solve(kc.Linear(), X, X[:, 0], 1, method="dense").coefficients
    np.testing.assert_allclose(X @ (X.T @ coefficients) + coefficients, X[:, 0], atol=1e-8)
