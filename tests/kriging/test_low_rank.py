"""A low rank plus neighbours, against dense formulas."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._chunks import row_slices
from kcore._run import conditionals
from kcore._solvers.gaussian_process import local, low_rank, low_rank_gradient
from kcore._solvers.gaussian_process.approximate import ApproximatePosterior
from tests.kriging import formulas
from tests.kriging.formulas import basis_of, matern, sites
from tests.kriging.test_neighbors import SCALES, TRENDS, TRUE, covariance, field, fitted, rule_of
from tests.support.teams import on_threads


def landmarks_of(model):
    return ApproximatePosterior(*model._posterior).landmarks


def dense_parts(model, X, theta=TRUE.theta):
    K, rule = covariance(X, theta), rule_of(model)
    noiseless, K = K - np.exp(theta[-1]) * np.eye(len(X)), K + np.diag(np.broadcast_to(model.alpha, len(X)))
    distances = cdist(X / SCALES, X / SCALES)
    return formulas.low_rank_plus_neighbors(K, noiseless, landmarks_of(model), rule.order, rule.n_neighbors, distances)


@pytest.fixture
def small_batches(monkeypatch):
    for module in (conditionals, low_rank, low_rank_gradient):
        monkeypatch.setattr(module, "row_slices", lambda n_rows, width, _=0: row_slices(n_rows, width, 300))
    monkeypatch.setattr(local, "_ROWS_PER_SEARCH", 7)


@pytest.mark.parametrize(("trend", "rank", "count"), [(None, 1, 6), ("constant", 11, 1), ("linear", 20, 9)])
@pytest.mark.usefixtures("instruction_set", "small_batches")
def test_the_likelihood_and_its_gradient(trend, rank, count):
    X, y = field(70)
    y = np.column_stack([y, 3 + X[:, 1] - y**2])
    model = fitted(X, y, trend=trend, rank=rank, neighbors=count, alpha=np.linspace(0, 0.1, 70))
    assert model.rank_ == rank

    def expected(theta):
        return formulas.log_likelihood(np.linalg.inv(sum(dense_parts(model, X, theta))), basis_of(trend, X), y)

    assert model.log_marginal_likelihood_value_ == pytest.approx(expected(TRUE.theta), rel=1e-10)
    coefficients = formulas.generalized_least_squares(np.linalg.inv(sum(dense_parts(model, X))), basis_of(trend, X), y)
    assert_allclose(model.trend_coef_, coefficients, rtol=1e-8, strict=True)
    theta = TRUE.theta + np.array([0.2, 0.9, -0.7, 0.4])  # the neighbours and landmarks stay those of the fit
    value, gradient = pickle.loads(pickle.dumps(model)).log_marginal_likelihood(theta, eval_gradient=True)
    assert value == pytest.approx(expected(theta), rel=1e-10)
    assert_allclose(gradient, formulas.slopes(expected, theta), rtol=1e-5)


@pytest.mark.parametrize("rank", [255, 256, 257, 300])  # the loops take the features in pieces
@pytest.mark.usefixtures("instruction_set")
def test_long_rows_of_features(rank):
    X, y = field(320)
    model = fitted(X, y, rank=rank, neighbors=3)
    expected = formulas.log_likelihood(np.linalg.inv(sum(dense_parts(model, X))), X[:, :0], y)
    assert (model.rank_, model.log_marginal_likelihood_value_) == (rank, pytest.approx(expected, rel=1e-9))


@pytest.mark.parametrize("width", [1, 7, 8, 63, 64, 77])
@pytest.mark.usefixtures("instruction_set")
def test_a_sparse_matrix_times_a_dense_one(width):
    matrix, dense, start = (
        sparse.random_array((70, 40), density=0.05, rng=0).tocsr(),
        sites(40, width),
        sites(70, width),
    )
    assert_allclose(low_rank.combined(matrix, dense, onto=start.copy()), start + matrix.toarray() @ dense, rtol=1e-13)


@pytest.mark.usefixtures("instruction_set", "small_batches")
def test_predictions_krige_what_the_low_rank_leaves():
    """At rank 0, the predictions of the identity matrix show the neighbours of each row."""
    (X, y), new = field(200), sites(20, seed=1)
    model = fitted(X, y, rank=12, neighbors=4)
    landmarks = X[landmarks_of(model)]
    # The second step of choosing the neighbours goes by their weights, which a low rank changes.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kcore._solvers.gaussian_process.conditioning_sets._MIN_WEIGHT", np.inf)
        lists = fitted(X, np.eye(200), neighbors=4).predict(new) != 0
        (mean, joint), std = model.predict(new, return_cov=True), model.predict(new, return_std=True)[1]

    both = np.vstack([X, new])
    factor = np.linalg.cholesky(2 * matern(landmarks, landmarks, SCALES))
    features = np.linalg.solve(factor, 2 * matern(landmarks, both, SCALES)).T
    rest, errors = covariance(both) - features @ features.T, np.hstack([np.zeros((20, 200)), np.eye(20)])
    for row, members in enumerate(map(np.flatnonzero, lists)):
        errors[row, members] = -np.linalg.solve(rest[np.ix_(members, members)], rest[members, 200 + row])
    whitened = np.linalg.solve(dense_parts(model, X)[1], features[:200]).T
    uncertainty, exposed = np.linalg.inv(np.eye(12) + whitened @ features[:200]), errors @ features
    assert_allclose(mean, exposed @ uncertainty @ whitened @ y - errors[:, :200] @ y, atol=1e-7)
    assert_allclose(joint, errors @ rest @ errors.T + exposed @ uncertainty @ exposed.T, atol=1e-7)
    assert_allclose(std**2, np.diagonal(joint), atol=1e-10)


@pytest.mark.parametrize("trend", TRENDS)
def test_a_kernel_of_low_rank_is_exact(trend):
    X, new, k = sites(300, 6), sites(9, 6, seed=1), kc.Polynomial(2, gamma=1) + kc.White(0.1)
    y = np.sin(X.sum(axis=1)) + sites(300, 1, seed=2)[:, 0]
    model = fitted(X, y, k, rank=100, neighbors=2, trend=trend)
    H, new_H = basis_of(trend, X), basis_of(trend, new)
    mean, joint = formulas.universal_kriging(k(X), k(new, X), k(new), H, new_H, y)
    assert model.rank_ == 28
    assert model.log_marginal_likelihood_value_ == pytest.approx(formulas.log_likelihood(np.linalg.inv(k(X)), H, y))
    for found, expected in zip(model.predict(new, return_cov=True), (mean, joint), strict=True):
        assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("alpha", [0, 1e-10])
def test_without_noise_it_interpolates_at_the_landmarks_too(alpha):
    X, y = field(300)
    model = fitted(X, y, kc.Matern(nu=0.5), rank=40, alpha=alpha)
    mean, std = model.predict(X, return_std=True)
    assert model.rank_ == 40 and std.max() < 2e-5
    assert_allclose(mean, y, atol=1e-6)


def test_learning_reaches_the_peak_of_its_likelihood():
    X, y = field(400)
    model = fitted(
        X, y, 1 * kc.Matern(length_scale=[1, 1]) + kc.White(), optimizer="fmin_l_bfgs_b", rank=30, neighbors=3
    )
    theta = model.kernel_.theta
    assert model.rank_ == 30
    assert model.log_marginal_likelihood(theta) == pytest.approx(model.log_marginal_likelihood_value_)
    assert model.log_marginal_likelihood_value_ > model.log_marginal_likelihood(TRUE.theta) - 1


def test_a_prediction_does_not_depend_on_the_other_rows():
    model, new = fitted(*field(600), trend="linear", neighbors=5, rank=20), sites(300, seed=1)
    together = np.array(model.predict(new, return_std=True))
    for rows in ([0], [299, 5, 17]):
        assert_allclose(model.predict(new[rows], return_std=True), together[:, rows], rtol=1e-10)


@pytest.mark.usefixtures("openmp")
def test_the_threads_change_no_bit():
    (X, y), new, results = field(700), sites(100, seed=1), []
    for count in (1, 3):
        with on_threads(count):
            model = fitted(X, y, rank=70, neighbors=8)
            gradient = model.log_marginal_likelihood(TRUE.theta, eval_gradient=True)
            results.append(np.hstack([*gradient, *model.predict(new, return_std=True)]))
    assert_array_equal(*results)
