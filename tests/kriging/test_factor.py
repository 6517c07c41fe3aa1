"""`kc.factor` is Vecchia's factor, whichever way its values and neighbours are found."""

import pickle
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._run import conditionals
from kcore._solvers.gaussian_process import ordering
from tests.kriging.formulas import matern, sites, vecchia
from tests.support.cases import ALL, each
from tests.support.neighbors import route

SCALES = np.array([0.05, 0.8])
MATERN = kc.Matern(length_scale=SCALES)


@contextmanager
def values_from(source):
    """The small matrices must all come from the "core", or all from "outside" it."""
    with mock.patch.object(conditionals, "_triangles", wraps=conditionals._triangles) as triangles:
        yield
    assert triangles.called == (source == "outside")


def check(found, K, count, distances):
    expected = vecchia(K, found.order, count, distances)
    assert_array_equal(np.sort(found.order), np.arange(len(K)))
    assert_allclose(found.matrix.toarray(), expected, atol=1e-9 * abs(expected).max())
    assert found.logdet == pytest.approx(-2 * np.log(np.diagonal(expected)).sum())


@pytest.mark.parametrize("count", [1, 2, 7, 30, 70])
@pytest.mark.parametrize("search", ["tree", "scan"])
@pytest.mark.usefixtures("instruction_set")
def test_against_the_definition(count, search, monkeypatch):
    monkeypatch.setattr(ordering, "_FIRST_BAND", 20)
    X, ridge = sites(203), np.geomspace(1e-3, 1, 203)
    with route(search), values_from("core"):
        found = kc.factor(2 * MATERN + kc.White(0.01), X, ridge=ridge, neighbors=count)
    check(found, 2 * matern(X, X, SCALES) + np.diag(ridge + 0.01), count, cdist(X / SCALES, X / SCALES))
    assert found.matrix.has_canonical_format
    assert not sparse.tril(found.matrix[found.order][:, found.order], -1).nnz


@pytest.mark.parametrize(
    ("k", "scale"),
    [(kc.Custom(lambda X, Y: matern(X, Y, SCALES)), 1), (kc.Matern(length_scale=1e200 * SCALES), 1e200)],
    ids=["Python", "long double"],
)
def test_kernels_that_the_fused_loop_cannot_run(k, scale):
    X = sites(60)
    with values_from("outside"):
        found = kc.factor(k, scale * X, ridge=0.1, neighbors=5)
    K = matern(X, X, SCALES)
    check(found, K + 0.1 * np.eye(60), 5, -K)


@each([case for case in ALL if case.kernel(3).definiteness(3) == "psd"])
def test_any_psd_kernel(case):
    k, X = case.kernel(3), case.data(14, 3)
    K = k(X)
    ridge = 0.1 * np.diagonal(K).max()
    K += ridge * np.eye(14)
    exact = kc.factor(k, X, ridge=ridge, neighbors=13)
    assert_allclose(exact.solve(K), np.eye(14), atol=1e-9)
    assert exact.logdet == pytest.approx(np.linalg.slogdet(K)[1])

    # Distances may tie, so the neighbours are read from the factor, and then checked.
    found, squares = kc.factor(k, X, ridge=ridge, neighbors=4), np.add.outer(*[np.diagonal(K)] * 2) - 2 * K
    U = found.matrix.toarray()
    assert_allclose((K @ U)[U != 0], np.diag(1 / np.diagonal(U))[U != 0], atol=1e-9 * np.sqrt(K.max()))
    for place, row in enumerate(found.order[4:], 4):
        earlier = found.order[:place]
        assert (squares[row, earlier][U[earlier, row] != 0] <= np.sort(squares[row, earlier])[3] + 1e-9 * K.max()).all()


@pytest.mark.parametrize(("n", "neighbors"), [(1, 30), (2, 1), (600, 599), (40, 10**9)])
def test_all_earlier_rows_make_it_exact(n, neighbors):
    X = sites(n)
    K, found = matern(X, X, SCALES) + 0.01 * np.eye(n), kc.factor(MATERN, X, ridge=0.01, neighbors=neighbors)
    assert_allclose(found.solve(X[:, 0]), np.linalg.solve(K, X[:, 0]), atol=1e-9)
    assert found.logdet == pytest.approx(np.linalg.slogdet(K)[1])


@pytest.mark.parametrize(
    "X",
    [sites(1500), np.mgrid[:40, :40].reshape(2, -1).T, np.geomspace(1, 1e6, 1000)[:, None], sites(50).repeat(20, 0)],
    ids=["uniform", "grid", "ever wider steps", "repeats"],
)
@pytest.mark.parametrize("k", [kc.Matern(nu=0.5, length_scale=1e6), kc.Wendland(1e-9)], ids=repr)
def test_the_order_goes_from_coarse_to_fine(X, k):
    """In the max-min order, no row is further from a beginning than that one's rows are from each other."""
    order = kc.factor(k, X, ridge=1, neighbors=1).order
    for size in (10, 40):
        distances = cdist(X[order], X[order[:size]])
        assert distances.min(axis=1).max() <= 4 * distances[:size][np.triu_indices(size, 1)].min()


def test_samples_have_the_covariance():
    X = sites(12)
    found = kc.factor(MATERN, X, ridge=0.1, neighbors=3)
    before, draws = found.matrix.toarray(), found.sample(200_000)
    assert draws.shape == (12, 200_000)
    assert_allclose(draws @ draws.T / 200_000, np.linalg.inv(before @ before.T), atol=0.015)
    assert_array_equal(found.matrix.toarray(), before)
    assert_allclose(pickle.loads(pickle.dumps(found)).sample(3), draws[:, :3])
    assert not np.allclose(found.sample(3, seed=1), draws[:, :3])


@pytest.mark.parametrize(("k", "ridge"), [(MATERN, 0.1), (MATERN + kc.White(0.1), 0)], ids=["ridge", "White"])
def test_repeated_sites(k, ridge):
    X = sites(4).repeat(50, 0)
    found = kc.factor(k, X, ridge=ridge, neighbors=20)
    check(found, matern(X, X, SCALES) + 0.1 * np.eye(200), 20, cdist(X / SCALES, X / SCALES))


@pytest.mark.parametrize("neighbors", [5, 99])
def test_errors_name_the_row_and_the_remedy(neighbors):
    X = sites(100)
    X[70] = X[8]
    with pytest.raises(np.linalg.LinAlgError, match=r"rows 8 and 70 of X are the same site.*Raise ridge"):
        kc.factor(3 * MATERN, X, neighbors=neighbors)
    X[70] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"row 70 of X has no variance left.*Raise ridge"):
        kc.factor(kc.Linear(), X, ridge=1.0 * (np.arange(100) != 70), neighbors=neighbors)
    with pytest.raises(np.linalg.LinAlgError, match=r"row \d+ of X.*not known to be PSD"):
        kc.factor(MATERN - 2, X, neighbors=neighbors)
    with pytest.raises(ValueError, match="not finite"):
        kc.factor(kc.Linear().exp(1000), X, ridge=1, neighbors=neighbors)


def test_bad_arguments():
    X = sites(5)
    for options, message in [({"ridge": -1}, "negative"), ({"ridge": [1, 2]}, "5 rows"), ({"neighbors": 0}, "least")]:
        with pytest.raises(ValueError, match=message):
            kc.factor(MATERN, X, **options)
    with pytest.raises(ValueError, match="no rows"):
        kc.factor(MATERN, X[:0])
    with pytest.raises(ValueError, match="y has 4 rows"):
        kc.factor(MATERN, X).solve(X[:4])
    with pytest.raises(MemoryError, match="Use fewer"):
        kc.factor(MATERN, np.zeros((10**6, 2)), neighbors=10**6)


def test_float32_rows_are_factored_in_float64():
    X = sites(100).astype(np.float32)
    single, double = (kc.factor(kc.Periodic(0.7), rows, ridge=1e-9, neighbors=8) for rows in (X, X.astype(float)))
    assert_array_equal(single.matrix.toarray(), double.matrix.toarray())
