"""Ridge and PCA on landmarks, against least squares and the SVD on the same landmarks' stored features."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn import decomposition, kernel_ridge, linear_model

import kcore as kc
from kcore._solvers.landmarks import candidates, sums
from kcore._solvers.landmarks.basis import Basis
from kcore.sklearn import KernelPCA, KernelRidge, KernelRidgeCV, Nystroem, _landmarks
from tests.scale.inputs import letter_counts, normal, on_words, rbf, words
from tests.support.conventions import assert_follows_conventions, each_estimator
from tests.support.spies import spy
from tests.support.teams import on_threads

X, NEW = normal(600, 4), normal(50, 4, seed=1)
Y = np.column_stack([np.sin(X[:, 0]), X[:, 1] * X[:, 2], X[:, 3] ** 2]) + 0.1 * normal(600, 3, seed=2)
WEIGHTS = np.random.default_rng(3).uniform(0.2, 5, 600)
each_model = pytest.mark.parametrize("model", [KernelRidge, KernelRidgeCV, KernelPCA])


def answer(model, rows):
    return model.transform(rows) if hasattr(model, "transform") else model.predict(rows)


def features_on(landmarks, gamma, is_centered):
    """Orthonormal coordinates in the span of the landmarks or, for a centred model, of their differences."""
    span = linalg.null_space(np.ones((1, len(landmarks)))) if is_centered else np.eye(len(landmarks))
    values, vectors = linalg.eigh(span.T @ rbf(landmarks, landmarks, gamma) @ span)
    return lambda rows: rbf(rows, landmarks, gamma) @ span @ vectors / np.sqrt(values)


@each_estimator([KernelRidge(kc.RBF(0.02), 0.01, landmarks=60), KernelPCA(kc.RBF(), 2, landmarks=8)])
def test_conventions(estimator):
    assert_follows_conventions(estimator)


@pytest.mark.parametrize("alpha", [0.3, [1e-3, 10, 1e-3], 0])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_ridge_is_that_on_the_landmarks_features(fit_intercept, weights, alpha):
    model = KernelRidge(kc.RBF(0.3), alpha, fit_intercept=fit_intercept, landmarks=80).fit(X, Y, weights)
    assert (model.method_, model.dual_coef_.shape, model.residual_ < 1e-10) == ("landmarks", (80, 3), True)
    features = features_on(model.X_fit_, 0.3, fit_intercept)
    linear = linear_model.Ridge(np.array(alpha) + np.zeros(3), fit_intercept=fit_intercept, solver="svd")
    expected = linear.fit(features(X), Y, weights).predict(features(NEW))
    assert_allclose(model.predict(NEW), expected, atol=1e-7)
    assert_allclose(rbf(NEW, model.X_fit_, 0.3) @ model.dual_coef_ + model.intercept_, expected, atol=1e-7)


@pytest.mark.parametrize("n_components", [4, None])
def test_pca_is_that_of_the_landmarks_features(n_components):
    model = KernelPCA(kc.RBF(0.3), n_components, landmarks=80)
    coordinates, features = model.fit_transform(X), features_on(model.X_fit_, 0.3, True)
    pca = decomposition.PCA(n_components, svd_solver="full").fit(features(X))
    assert model.method_ == "landmarks"
    assert_allclose(model.eigenvalues_, 599 * pca.explained_variance_, rtol=1e-8)
    assert_allclose(abs(coordinates), abs(pca.transform(features(X))), atol=1e-8)
    assert_allclose(model.eigenvectors_ * np.sqrt(model.eigenvalues_), model.transform(model.X_fit_), atol=1e-8)


def test_components_past_the_landmarks_are_zeros():
    assert_array_equal(KernelPCA(kc.RBF(), 6, landmarks=4).fit_transform(X).any(axis=0), [True] * 3 + [False] * 3)
    assert KernelPCA(kc.RBF(), 6, landmarks=4, remove_zero_eig=True).fit_transform(X).shape == (600, 3)


def test_inverse_transform():
    options = {"n_components": 4, "kernel": "rbf", "gamma": 0.05, "alpha": 1e-3, "fit_inverse_transform": True}
    ours, theirs = KernelPCA(landmarks=200, **options).fit(X), decomposition.KernelPCA(**options).fit(X)
    assert ours.method_ == "landmarks"
    found, expected = (model.inverse_transform(model.transform(NEW)) for model in (ours, theirs))
    assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("alpha", [1, 1e-4])
@pytest.mark.parametrize("n_columns", [1, 2])
def test_a_nearly_singular_matrix_of_landmarks_gives_the_exact_fit(n_columns, alpha):
    """The sums of raw kernel values would lose every digit here."""
    rows = np.sort(np.random.default_rng(0).uniform(-2, 2, (1500, n_columns)), axis=0)
    rows[:, 1:] = normal(1500, n_columns - 1).clip(-2, 2)
    y = np.sin(2 * rows).sum(axis=1) + 0.1 * normal(1500)
    model = KernelRidge(kc.RBF(0.5), alpha, landmarks=500).fit(rows, y)
    assert len(model.X_fit_) < 200
    expected = kernel_ridge.KernelRidge(alpha, kernel="rbf", gamma=0.5).fit(rows, y).predict(rows)
    assert_allclose(model.predict(rows), expected, atol=1e-6)


@pytest.mark.parametrize("count", [0, 7, 79])
def test_any_number_of_features_may_be_whitened_first(count, monkeypatch):
    model = KernelRidge(kc.RBF(0.3), fit_intercept=True, landmarks=80)
    monkeypatch.setattr(Basis, "n_to_whiten", lambda self, allowed: count)
    model.fit(X, Y)
    features = features_on(model.X_fit_, 0.3, True)
    assert_allclose(model.predict(NEW), linear_model.Ridge().fit(features(X), Y).predict(features(NEW)), atol=1e-8)


@each_model
@pytest.mark.parametrize("landmarks", [60, 61, 10**9])
def test_as_many_landmarks_as_rows_give_the_exact_fit(model, landmarks):
    found, exact = (model(kc.RBF(), landmarks=each).fit(X[:60], Y[:60]) for each in (landmarks, None))
    assert found.method_ == "dense"
    assert_array_equal(answer(found, NEW), answer(exact, NEW))


@each_model
@pytest.mark.parametrize("landmarks", [1, 2, 59])
def test_the_fewest_and_the_most_landmarks(model, landmarks):
    found = model(kc.RBF(), landmarks=landmarks).fit(X[:60], Y[:60])
    assert (found.method_, len(found.X_fit_)) == ("landmarks", landmarks)
    assert np.isfinite(answer(found, NEW)).all()


@pytest.mark.parametrize("model", [KernelRidge, KernelRidgeCV])
@pytest.mark.parametrize(("rows", "landmarks"), [(X, 1), (np.ones((600, 4)), 20)], ids=["one landmark", "one row"])
def test_an_intercept_alone(model, rows, landmarks):
    found = model(kc.RBF(), fit_intercept=True, landmarks=landmarks).fit(rows, Y, WEIGHTS)
    assert_allclose(found.predict(NEW), np.tile(np.average(Y, axis=0, weights=WEIGHTS), (50, 1)))


def test_repeated_rows_waste_no_landmarks():
    rows, y = X[:30].repeat(20, axis=0), Y[:, 0]
    model = KernelRidge(kc.RBF(0.3), landmarks=40).fit(rows, y)
    assert len(model.X_fit_) == 30
    assert_allclose(model.predict(NEW), kernel_ridge.KernelRidge(kernel="rbf", gamma=0.3).fit(rows, y).predict(NEW))


def test_a_small_far_cluster_gets_a_landmark():
    rows = np.vstack([normal(10_000, 3), 30 + 0.1 * normal(10, 3)])
    model = KernelRidge(kc.RBF(0.2), 0.01, landmarks=100).fit(rows, np.append(rows[:-10, 0], [7] * 10))
    assert_allclose(model.predict(rows[-10:]), 7, atol=0.3)


@pytest.mark.parametrize("alpha", [0, [0.1, 1, 0.1]])
def test_white_noise_adds_to_the_penalty(alpha):
    rows, alphas = X[:30].repeat(20, axis=0), alpha + np.zeros(3)
    model = KernelRidge(kc.RBF(0.3) + kc.White(0.5), alpha, landmarks=40).fit(rows, Y, WEIGHTS)
    dual = [
        linalg.solve(rbf(rows, rows, 0.3) + np.diag(a / WEIGHTS + 0.5), y) for a, y in zip(alphas, Y.T, strict=True)
    ]
    assert model.method_ == "landmarks"
    assert_allclose(model.predict(NEW), rbf(NEW, rows, 0.3) @ np.transpose(dual), atol=1e-9)


@each_model
@pytest.mark.parametrize("form", ["frame", "sparse", "float32", "name", "function", "precomputed"])
def test_each_form_of_input_and_of_kernel(model, form):
    rows, new = (np.round(64 * each) / 64 for each in (X[:100], NEW[:5]))
    options = {"landmarks": 10} | ({"n_components": 3} if model is KernelPCA else {})
    kernel, turn = {
        "frame": (kc.RBF(0.25), pd.DataFrame),
        "sparse": (kc.RBF(0.25), sparse.csr_array),
        "float32": (kc.RBF(0.25), np.float32),
        "name": ("rbf", np.array),
        "function": (lambda a, b: np.exp(-0.25 * np.dot(a - b, a - b)), np.array),
        "precomputed": ("precomputed", lambda points: rbf(points, rows, 0.25)),
    }[form]
    found = model(kernel=kernel, **options).fit(turn(rows), Y[:100])
    assert found.method_ == "landmarks"
    expected = answer(model(kc.RBF(0.25), **options).fit(rows, Y[:100]), new)
    assert_allclose(answer(found, turn(new)), expected, atol=1e-9)


@pytest.mark.parametrize("kernel", [kc.Spectrum(1), on_words()], ids=["Spectrum", "Custom"])
def test_strings(kernel):
    texts, new = words(300), words(20, seed=1)
    model = KernelRidge(kernel, fit_intercept=True, landmarks=20).fit(texts, Y[:300])
    expected = linear_model.Ridge().fit(letter_counts(texts), Y[:300]).predict(letter_counts(new))
    assert_allclose(model.predict(new), expected, atol=1e-9)


def test_inner_products_far_from_the_origin():
    k, rows, new = kc.Linear() + kc.RBF(0.02), np.round(64 * X) / 64, np.round(64 * NEW) / 64
    near, far = (KernelRidge(k, fit_intercept=True, landmarks=150).fit(rows + shift, Y) for shift in (0, 1000))
    exact = KernelRidge(k, fit_intercept=True).fit(rows, Y).predict(new)
    assert_allclose(near.predict(new), exact, atol=1e-4)
    assert_allclose(far.predict(new + 1000), exact, atol=1e-4)
    assert_allclose(k(new + 1000, far.X_fit_) @ far.dual_coef_ + far.intercept_, exact, atol=1e-3)


def test_columns_in_raw_units():
    raw = X * [1e8, 1, 1, 1e-2]
    expected = linear_model.Ridge(solver="svd").fit(raw, Y).predict(raw)
    assert_allclose(KernelRidge(fit_intercept=True, landmarks=50).fit(raw, Y).predict(raw), expected, atol=1e-6)
    with pytest.raises(ValueError, match="Centre and scale"):
        KernelRidge(kc.Linear() + kc.RBF(), landmarks=50).fit(raw, Y)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("outlier", [[999, 0, 0, 0], [9999] * 4])
def test_an_outlier_outside_the_sample(outlier, fit_intercept, monkeypatch):
    monkeypatch.setattr(candidates, "VALUES_AT_ONCE", 1)
    rows, k = X.copy(), kc.Polynomial(3)
    rows[np.setdiff1d(np.arange(600), candidates.sample_for(600, 60))[0]] = outlier
    model = KernelRidge(k, 0.1, fit_intercept=fit_intercept, landmarks=60).fit(rows, Y)
    K, scales = k(rows) + 0.1 * np.eye(600), k.diag(rows) ** -0.5
    expected = k(NEW, rows) * scales @ linalg.solve(scales * K * scales[:, None], scales[:, None] * Y)
    assert_allclose(model.predict(NEW), expected, atol=0.01 if fit_intercept else 1e-4)


def test_sums_that_are_larger_than_expected_are_taken_again(monkeypatch):
    monkeypatch.setattr(Basis, "n_to_whiten", lambda self, allowed: 0)
    with spy(sums, "_sums") as passes:
        model = KernelRidge(kc.RBF(0.5), 0.01, landmarks=100).fit(X[:, :1], Y)
    assert passes.call_count == 2
    expected = kernel_ridge.KernelRidge(0.01, kernel="rbf", gamma=0.5).fit(X[:, :1], Y).predict(X[:, :1])
    assert_allclose(model.predict(X[:, :1]), expected, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_targets_and_weights_in_any_unit(unit):
    def predicted(y_unit, weight_unit):
        model = KernelRidge(kc.RBF(), weight_unit, fit_intercept=True, landmarks=30)
        return model.fit(X, y_unit * Y, weight_unit * WEIGHTS).predict(NEW) / y_unit

    assert_allclose([predicted(unit, 1), predicted(1, unit)], [predicted(1, 1)] * 2, atol=1e-9)


@pytest.mark.parametrize("count", [2, 30, 1000])
@pytest.mark.parametrize("kernel", [kc.Tanh(), "sigmoid", lambda a, b: -abs(a - b).sum()], ids=["Tanh", "name", "call"])
def test_a_kernel_that_is_not_psd_is_refused(kernel, count):
    models = [model(kernel=kernel, landmarks=count) for model in (KernelRidge, KernelRidgeCV, KernelPCA)]
    for model in (*models, Nystroem(kernel, n_components=count), KernelRidgeCV(kernel=kernel)):
        with pytest.raises(ValueError, match="not positive semi-definite"):
            model.fit(X[:60], Y[:60])


def test_a_function_that_rounds_to_float32_is_accepted():
    k = kc.Custom(lambda A, B: rbf(A, B, 0.5).astype(np.float32), declared="psd")
    model = KernelRidge(k, landmarks=100).fit(X[:, :1], Y[:, 0])
    expected = kernel_ridge.KernelRidge(kernel="rbf", gamma=0.5).fit(X[:, :1], Y[:, 0]).predict(NEW[:, :1])
    assert_allclose(model.predict(NEW[:, :1]), expected, atol=1e-3)


@each_model
@pytest.mark.parametrize("landmarks", [0, 2.5, "all", True])
def test_bad_landmarks(model, landmarks):
    with pytest.raises((TypeError, ValueError), match="landmarks"):
        model(landmarks=landmarks).fit(X, Y)


@each_model
def test_memory_is_not_rows_times_landmarks(model):
    rows = normal(100_000, 4)
    found = model(kc.RBF(), landmarks=200, **({"n_components": 2} if model is KernelPCA else {}))
    tracemalloc.start()
    try:
        found.fit(rows, rows[:, 0])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.5 * 8 * 100_000 * 200


@pytest.mark.parametrize("model", [KernelRidge, KernelPCA])
def test_any_number_of_threads_gives_the_same_bits(model):
    with kc.threads(1):
        expected = answer(model(kc.RBF(), landmarks=150).fit(X, Y), NEW)
    with on_threads(3):
        assert_array_equal(answer(model(kc.RBF(), landmarks=150).fit(X, Y), NEW), expected)


@each_model
@pytest.mark.parametrize("landmarks", [None, 20])
def test_progress(model, landmarks, capsys):
    model(kc.RBF(), landmarks=landmarks).fit(X, Y)
    assert not capsys.readouterr().err
    model(kc.RBF(), landmarks=landmarks, progress=True).fit(X, Y)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("model", [KernelRidge(kc.RBF()), KernelPCA(kc.RBF(), 3)], ids=["ridge", "PCA"])
def test_a_long_exact_fit_says_so_before_it_starts(model):
    rows = normal(500_000, 8)
    with kc.threads(2), pytest.raises(UserWarning, match=r"500,000 rows may take roughly \d+ minutes.*landmarks="):
        model.fit(rows, rows[:, 0])  # the warning is an error here, so the fit ends at it


def test_a_quick_exact_fit_says_nothing():
    rows = normal(5000, 8)
    with spy(_landmarks, "get_num_threads") as estimated, warnings.catch_warnings(action="error"):
        KernelRidge(kc.RBF(0.05)).fit(rows, rows[:, 0])
    assert estimated.called
