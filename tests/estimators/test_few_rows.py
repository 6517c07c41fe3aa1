"""A few rows of plain numbers skip scikit-learn's checks and the binding, and get the same answers."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.gaussian_process import kernels as theirs

import kcore as kc
from kcore import sklearn as ours
from kcore.sklearn._affine import Affine
from tests.support.spies import spy

MODELS = {
    "SVC": (ours.SVC(decision_function_shape="ovo"), "decision_function"),
    "probabilities": (ours.SVC(probability=True), "predict_proba"),
    "linear SVC": (ours.SVC(kernel="linear"), "decision_function"),
    "SVR": (ours.SVR(kernel=kc.RBF() + kc.Linear()), "predict"),
    "OneClassSVM": (ours.OneClassSVM(), "decision_function"),
    "ridge": (ours.KernelRidge(kernel="laplacian"), "predict"),
    "linear ridge": (ours.KernelRidge(), "predict"),
    "PCA": (ours.KernelPCA(2, kernel="rbf"), "transform"),
    "linear PCA": (ours.KernelPCA(2), "transform"),
    "process": (ours.GaussianProcessRegressor(theirs.RBF() + theirs.WhiteKernel(), optimizer=None), "predict"),
    "Gram": (ours.GramTransformer(kc.RBF(), center=True), "transform"),
    "neighbours": (ours.NeighborsTransformer(kc.RBF(), neighbors=3), "transform"),
}
each_model = pytest.mark.parametrize("name", MODELS)


def data(seed=0):
    """Training rows, their three classes, and new rows."""
    rng, y = np.random.default_rng(seed), np.arange(45) % 3
    return rng.normal(size=(45, 4)) + y[:, None], y, rng.normal(size=(6, 4))


def answer(name, model, X):
    found = getattr(model, MODELS[name][1])(X)
    return found.toarray() if sparse.issparse(found) else found


@each_model
def test_few_rows_get_the_answers_of_the_general_route(name):
    model = clone(MODELS[name][0])
    for seed in range(2):  # the second is a refit
        X, y, new = data(seed)
        with spy(type(model), "_against_training") as general:
            expected = answer(name, model.fit(X, y), new.tolist())
            assert general.call_count == 1
            for each in (model, pickle.loads(pickle.dumps(model))):
                assert_allclose(answer(name, each, new), expected, atol=1e-12)
                assert_allclose(answer(name, each, np.asfortranarray(new)[::-2]), expected[::-2], atol=1e-12)
                assert_allclose(answer(name, each, new[:1]), expected[:1], atol=1e-12)
            assert general.call_count == 1


@each_model
def test_threads_share_a_model_from_its_first_prediction(name):
    X, y, new = data()
    model, other = (clone(MODELS[name][0]).fit(X, y) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda row: answer(name, model, row[None]), np.tile(new, (3, 1))))
    assert_allclose(np.concatenate(found), answer(name, other, np.tile(new, (3, 1)).tolist()), atol=1e-12)


@each_model
def test_the_callers_arrays_are_neither_changed_nor_kept(name):
    X, y, new = data()
    model = clone(MODELS[name][0]).fit(X, y)
    first = answer(name, model, new)
    assert_array_equal(X, data()[0])
    assert_array_equal(new, data()[2])
    expected, X[:], first[:] = first.copy(), 0, 0
    assert_array_equal(answer(name, model, new), expected)
    assert_array_equal(answer(name, pickle.loads(pickle.dumps(model)), new), expected)


@each_model
def test_bad_rows_are_refused_after_good_ones(name):
    X, y, new = data()
    model = clone(MODELS[name][0]).fit(X, y)
    answer(name, model, new)
    for bad, message in [(new * np.nan, "NaN"), (new + np.inf, "inf"), (new[:, :3], "3 "), (new[0], "[12]-?D")]:
        with pytest.raises(ValueError, match=message):
            answer(name, model, bad)


@each_model
def test_feature_names_are_those_of_the_latest_fit(name):
    X, y, new = data()
    model = clone(MODELS[name][0]).fit(pd.DataFrame(X, columns=list("abcd")), y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        expected = answer(name, model, new)
    assert not hasattr(model.fit(X, y), "feature_names_in_")
    assert_allclose(answer(name, model, new), expected, atol=1e-9)


def test_an_edited_kernel_reaches_the_next_row():
    X, y, new = data()
    model = ours.GramTransformer(kc.RBF(gamma=1.0)).fit(X, y)
    model.transform(new[:1])
    model.kernel_.set_params(gamma=0.1)
    assert_allclose(model.transform(new[:1])[0], np.exp(-0.1 * ((X - new[0]) ** 2).sum(axis=1)), atol=1e-12)


@pytest.mark.parametrize(
    ("form", "offset"),
    [(np.asarray, 0), (np.asarray, 2.0**31), (np.float32, 0), (np.float32, 2.0**12), (sparse.csr_array, 0)],
)
@pytest.mark.parametrize("name", ["SVC", "SVR", "ridge"])
def test_linear_models_predict_through_weights(name, form, offset):
    X, y, new = (np.round(64 * each) / 64 for each in data())  # which the offsets don't round
    options = {"kernel": "linear", "tol": 1e-6}
    model, reference = {
        "SVC": (ours.SVC(**options), svm.SVC(**options)),
        "SVR": (ours.SVR(**options), svm.SVR(**options)),
        "ridge": (ours.KernelRidge(fit_intercept=offset > 0), linear_model.Ridge(fit_intercept=offset > 0)),
    }[name]
    method = "decision_function" if name == "SVC" else "predict"
    model.fit(form(X + offset), y)
    with spy(Affine, "at") as at, spy(type(model), "_against_training") as general:
        found = getattr(model, method)(form(new + offset))
    assert at.called and not general.called
    assert_allclose(found, getattr(reference.fit(X, y), method)(new), atol=1e-10 if name == "ridge" else 1e-4)
