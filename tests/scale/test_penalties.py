"""Many penalties from one decomposition, against a fit for each and a refit without each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from sklearn import linear_model

import kcore as kc
from kcore import _machine
from kcore._solvers import penalties
from kcore.sklearn import KernelRidge, KernelRidgeCV
from tests.scale.inputs import normal, rbf
from tests.scale.test_landmarks import features_on
from tests.support.conventions import assert_follows_conventions, each_estimator
from tests.support.spies import spy

X, NEW, ALPHAS = normal(40, 3), normal(9, 3, seed=1), np.array([1, 1e-3, 30, 0.05])
Y = 3 + np.column_stack([np.sin(X[:, 0]), normal(40, seed=2), X[:, 1] + 0.2 * normal(40, seed=3)])
WEIGHTS = np.random.default_rng(4).uniform(0.2, 5, 40)


def predicted(K, across, y, ridges, has_intercept):
    """From the system that is bordered by the intercept's equation."""
    ones = np.ones((len(K), int(has_intercept)))
    system = np.block([[K + np.diag(ridges), ones], [ones.T, 0 * ones.T @ ones]])
    found = linalg.solve(system, np.concatenate([y, 0 * y[: ones.shape[1]]]))
    return across @ found[: len(K)] + found[len(K) :].sum(axis=0)


def refitted_errors(K, weights, has_intercept, noise=0):
    errors = np.empty((len(ALPHAS), len(K), Y.shape[1]))
    for (index, row), _ in np.ndenumerate(errors[:, :, 0]):
        rest = np.delete(np.arange(len(K)), row)
        ridges = ALPHAS[index] / weights[rest] + noise
        errors[index, row] = Y[row] - predicted(K[np.ix_(rest, rest)], K[row, rest], Y[rest], ridges, has_intercept)
    return np.average(errors**2, axis=1, weights=weights)


@each_estimator([KernelRidgeCV(), KernelRidgeCV(kernel="rbf", gamma=0.02, fit_intercept=True, alpha_per_target=True)])
def test_conventions(estimator):
    reason = "a row is left out with all of its weight, but its copies would be left out one at a time"
    forms = "dense", "sparse"
    assert_follows_conventions(estimator, {f"check_sample_weight_equivalence_on_{each}_data": reason for each in forms})


@pytest.mark.parametrize("weights", [np.ones(40), WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("has_intercept", [False, True])
@pytest.mark.parametrize("route", ["rows", "columns", "landmarks", "noise", "landmarks with noise"])
def test_the_errors_are_those_of_refits(route, has_intercept, weights):
    noise, landmarks = 0.3 * ("noise" in route), 15 if "landmarks" in route else None
    kernel = kc.Linear() if route == "columns" else kc.RBF(0.3) + kc.White(noise)
    model = KernelRidgeCV(ALPHAS, kernel=kernel, fit_intercept=has_intercept, landmarks=landmarks).fit(X, Y, weights)
    assert (model.method_ == "landmarks", model._on_columns is not None) == (bool(landmarks), route == "columns")
    if landmarks or route == "columns":
        features = features_on(model.X_fit_, 0.3, has_intercept) if landmarks else np.array
        K, across = features(X) @ features(X).T, features(NEW) @ features(X).T
    else:
        K, across = rbf(X, X, 0.3), rbf(NEW, X, 0.3)
    expected = refitted_errors(K, weights, has_intercept, noise)
    assert_allclose(model.mse_path_, expected, rtol=1e-8)
    assert model.alpha_ == ALPHAS[expected.mean(axis=1).argmin()]
    assert model.best_score_ == pytest.approx(-expected.mean(axis=1).min())
    ridges = model.alpha_ / weights + noise
    assert_allclose(model.predict(NEW), predicted(K, across, Y, ridges, has_intercept), atol=1e-8)


def test_each_target_gets_its_own_penalty():
    model = KernelRidgeCV(ALPHAS, kernel=kc.RBF(0.3), alpha_per_target=True, fit_intercept=True).fit(X, Y)
    errors = refitted_errors(K := rbf(X, X, 0.3), np.ones(40), True)
    assert_array_equal(model.alpha_, ALPHAS[errors.argmin(axis=0)])
    assert len(set(model.alpha_)) == 3
    assert_allclose(model.best_score_, -errors.min(axis=0))
    for found, y, alpha in zip(model.predict(NEW).T, Y.T, model.alpha_, strict=True):
        assert_allclose(found, predicted(K, rbf(NEW, X, 0.3), y, np.full(40, alpha), True))
    assert isinstance(model.fit(X, Y[:, 0]).alpha_, float)
    assert model.mse_path_.shape == (4,)


def test_columns_in_raw_units():
    """Without a penalty to speak of, a column's unit changes nothing."""
    raw = X * [1, 1e9, 1e-2] + [0, 1.7e9, 0]
    found = KernelRidgeCV([1e-14], fit_intercept=True).fit(raw, Y).best_score_
    assert found == pytest.approx(linear_model.RidgeCV([1e-9], gcv_mode="svd").fit(X, Y).best_score_, rel=1e-6)


@pytest.mark.parametrize("has_intercept", [False, True])
def test_a_column_that_only_one_row_has(has_intercept):
    """Without that row the column has no slope. With it, the column fits that row, which then has no other say."""
    rows = np.column_stack([X, 1e9 * (np.arange(40) == 0)])
    model = KernelRidgeCV(ALPHAS, fit_intercept=has_intercept).fit(rows, Y, WEIGHTS)
    for found, alpha in zip(model.mse_path_, ALPHAS, strict=True):
        errors = np.empty(Y.shape)
        for row in range(40):
            rest = np.setdiff1d(np.arange(1, 40), row)
            refit = linear_model.Ridge(alpha, fit_intercept=has_intercept).fit(X[rest], Y[rest], WEIGHTS[rest])
            errors[row] = Y[row] - refit.predict(X[[row]])
        assert_allclose(found, np.average(errors**2, axis=0, weights=WEIGHTS), rtol=1e-6)


@pytest.mark.parametrize("n_rows", [2, 3])
def test_the_fewest_rows(n_rows):
    model = KernelRidgeCV(ALPHAS, kernel=kc.RBF(0.3)).fit(X[:n_rows], Y[:n_rows])
    assert_allclose(model.mse_path_, refitted_errors(rbf(X[:n_rows], X[:n_rows], 0.3), np.ones(n_rows), False))


def test_penalties_that_rounding_swamps():
    rows = X[:20].repeat(2, axis=0)
    with pytest.warns(RuntimeWarning, match="swamp penalties of 1e-18 or less"):
        model = KernelRidgeCV([1e-18, 0.1], kernel="rbf").fit(rows, Y[:, 0])
    assert (model.alpha_, model.mse_path_[0]) == (0.1, np.inf)
    with pytest.raises(ValueError, match="Raise alphas"):
        KernelRidgeCV([1e-18], kernel="rbf").fit(rows, Y[:, 0])


@pytest.mark.parametrize("alphas", [[], [0, 1], [-1], [[1, 2]], [np.nan], "many"])
def test_bad_alphas(alphas):
    with pytest.raises((TypeError, ValueError), match="alphas"):
        KernelRidgeCV(kernel="rbf", alphas=alphas).fit(X, Y)


def test_too_many_rows_are_refused_with_the_way_out(monkeypatch):
    monkeypatch.setattr(_machine, "usable_memory", lambda: 10**7)
    with pytest.raises(MemoryError, match="landmarks="):
        KernelRidgeCV(kernel="rbf").fit(normal(1000, 3), normal(1000))


@pytest.mark.parametrize(("n_targets", "is_decomposed"), [(2, False), (40, True)])
@pytest.mark.parametrize("has_intercept", [False, True])
@pytest.mark.parametrize("landmarks", [None, 250])
def test_targets_with_their_own_penalties(landmarks, has_intercept, n_targets, is_decomposed):
    rows, y, alphas = normal(300, 3), normal(300, n_targets, seed=1), np.geomspace(0.01, 10, n_targets)
    weights, model = np.resize(WEIGHTS, 300), KernelRidge(kc.RBF(), alphas, fit_intercept=has_intercept)
    with spy(penalties.Tridiagonal, "solve") as together, spy(penalties, "solve_gram") as apart:
        model.set_params(kernel__gamma=1, landmarks=landmarks).fit(rows, y, weights)
    assert (together.call_count, apart.called) == (is_decomposed, not (is_decomposed or landmarks))
    K = rbf(rows, rows, 1)
    if landmarks:
        K = (features := features_on(model.X_fit_, 1, has_intercept)(rows)) @ features.T
    for found, target, alpha in zip(model.predict(rows).T, y.T, alphas, strict=True):
        assert_allclose(found, predicted(K, K, target, alpha / weights, has_intercept), atol=1e-7)
