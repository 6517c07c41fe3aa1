import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition, kernel_ridge, linear_model
from sklearn.model_selection import GridSearchCV

import kcore as kc
from kcore.sklearn import KernelPCA, KernelRidge
from tests.scale.inputs import letter_counts, normal, on_words, words
from tests.support.conventions import assert_follows_conventions, each_estimator
from tests.support.shared import load_data


@each_estimator([KernelRidge(), KernelRidge(kc.RBF(0.05), 0.1, fit_intercept=True), KernelPCA(kc.RBF(), 2)])
def test_scikit_learn_conventions(estimator):
    assert_follows_conventions(estimator)


@pytest.mark.parametrize("method", ["dense", "operator"])
def test_ridge_is_scikit_learns(method):
    X, y, new, weights = normal(200, 3), normal(200, 2, seed=1), normal(9, 3, seed=2), np.arange(200) % 4
    ours = KernelRidge(kc.RBF(0.3), 0.1, method=method, tol=1e-10).fit(X, y, weights)
    theirs = kernel_ridge.KernelRidge(0.1, kernel="rbf", gamma=0.3).fit(X.copy(), y, weights)
    X[:] = 0  # the model has its own copy
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-7)


def test_ridge_on_strings_with_an_intercept():
    X, y, new = words(80), 100 + normal(80), words(9, seed=1)
    ours = pickle.loads(pickle.dumps(KernelRidge(on_words(), 2, fit_intercept=True).fit(X, y)))
    theirs = linear_model.Ridge(2).fit(letter_counts(X), y)
    assert_allclose(ours.predict(new), theirs.predict(letter_counts(new)))
    assert_allclose(ours.intercept_, theirs.intercept_)


def test_grid_search_on_a_frame():
    frame = pd.DataFrame({"word": words(60), "x": normal(60)}, index=np.arange(60)[::-1])
    y = np.sin(3 * frame.x) + frame.word.str.count("a")
    model = KernelRidge(on_words().on("word") + kc.RBF().on(["x"]).named("place"), 0.01)
    search = GridSearchCV(model, {"kernel__place__kernel__gamma": [1e-4, 2]}, cv=3).fit(frame, y)
    assert search.best_params_ == {"kernel__place__kernel__gamma": 2}
    assert search.best_score_ > 0.9
    assert list(search.best_estimator_.feature_names_in_) == ["word", "x"]


@pytest.mark.parametrize("method", ["dense", "operator"])
def test_pca_is_scikit_learns(method):
    X, new = normal(150, 3), normal(9, 3, seed=1)
    ours, theirs = KernelPCA(kc.RBF(0.3), 4, method=method), decomposition.KernelPCA(4, kernel="rbf", gamma=0.3)
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-6)
    assert_allclose(ours.transform(new), theirs.transform(new), atol=1e-6)


def test_pca_on_strings_keeps_what_has_variance():
    X, new = words(50), words(5, seed=1)
    expected = decomposition.PCA().fit(letter_counts(X)).transform(letter_counts(new))
    assert_allclose(abs(KernelPCA(on_words()).fit(X).transform(new)), abs(expected), atol=1e-9)
    assert not KernelPCA(on_words(), 8).fit(X).transform(new)[:, 6:].any()


def test_rows_outside_every_support_are_reported():
    X = normal(30, 2)
    with pytest.warns(UserWarning, match="1 of 2 rows, the first being row 1.*prediction is 0"):
        assert KernelRidge(kc.Wendland(1)).fit(X, X[:, 0]).predict([[0, 0], [9, 9]])[1] == 0
    with pytest.warns(UserWarning, match="same coordinates"):
        KernelPCA(kc.Wendland(1), 2).fit(X).transform([[9, 9]])
    KernelRidge(kc.Wendland(1)).fit(X, np.zeros(30)).predict(X)  # a prediction of 0 is no cause


def test_california_housing():
    data = load_data("california_housing")
    train, test = np.split(np.random.default_rng(0).permutation(len(data)), [16_512])
    X, y = data[["longitude", "latitude"]], np.log(data.median_house_value.to_numpy())
    y -= y[train].mean()
    model = KernelRidge(kc.Wendland(0.1), 0.1).fit(X.iloc[train], y[train])
    with pytest.warns(UserWarning, match="outside the support"):
        errors = model.predict(X.iloc[test]) - y[test]
    assert model.method_ == "sparse"
    assert round(np.sqrt(np.mean(errors**2)), 4) == 0.2765
