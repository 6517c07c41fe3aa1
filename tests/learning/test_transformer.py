"""GramTransformer."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer, StandardScaler
from sklearn.svm import SVC

import kcore as kc
from kcore.sklearn import GramTransformer
from tests.support.conventions import assert_follows_conventions, each_estimator

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(40, 3)), rng.normal(size=(7, 3))


@each_estimator([GramTransformer(kc.RBF()), GramTransformer(kc.RBF(), center=True, repair="clip")])
def test_scikit_learn_conventions(estimator):
    assert_follows_conventions(estimator)


def test_column_names_survive_a_scaler():
    frame, new = (pd.DataFrame(data, columns=["a", "b", "c"]) for data in (X, NEW))
    y = X[:, 0] * X[:, 2] > 0
    ours = make_pipeline(
        StandardScaler().set_output(transform="pandas"),
        GramTransformer(kc.RBF(0.5).on(["c", "a"])),
        SVC(kernel="precomputed"),
    )
    theirs = make_pipeline(StandardScaler(), SVC(gamma=0.5)).fit(X[:, [0, 2]], y)
    restored = pickle.loads(pickle.dumps(ours.fit(frame, y)))
    assert_allclose(restored.decision_function(new), theirs.decision_function(NEW[:, [0, 2]]), atol=1e-8)


@pytest.mark.parametrize("sparse", [False, True])
def test_new_rows_follow_the_training_columns(sparse):
    k = kc.Wendland([1, 2, 9])
    step = GramTransformer(k, sparse=sparse).fit(pd.DataFrame(X, columns=["a", "b", "c"]))
    K = step.transform(pd.DataFrame(NEW[:, ::-1], columns=["c", "b", "a"]))
    assert_allclose(K.toarray() if sparse else K, k(NEW, X), atol=1e-14)


def test_training_data_is_copied_and_noise_is_only_on_it():
    data, step = X.copy(), GramTransformer(kc.RBF(1) + kc.White(0.5))
    assert_allclose(step.fit_transform(data), rbf_kernel(X, gamma=1) + 0.5 * np.eye(40))
    data[:] = 0
    assert_allclose(step.transform(X), rbf_kernel(X, gamma=1))


def test_center():
    step, centerer = GramTransformer(kc.RBF(1), center=True), KernelCenterer()
    assert_allclose(step.fit_transform(X), centerer.fit_transform(rbf_kernel(X, gamma=1)), atol=1e-14)
    assert_allclose(step.transform(NEW), centerer.transform(rbf_kernel(NEW, X, gamma=1)), atol=1e-14)


@pytest.mark.parametrize("method", ["clip", "flip", "shift"])
def test_repair(method):
    k, step = kc.Tanh(1), GramTransformer(kc.Tanh(1), repair=method)
    assert np.linalg.eigvalsh(step.fit_transform(X))[0] > -1e-12
    assert_allclose(step.transform(NEW), kc.repair(k(NEW, X), method=method, train=k(X)), atol=1e-12)


def test_warns_unless_known_to_be_psd():
    with pytest.warns(UserWarning, match=r"(?s)not known to be positive.*Triangular"):
        GramTransformer(kc.Triangular()).fit(X)
    GramTransformer(kc.Triangular()).fit(X[:, :1])
    GramTransformer(kc.Power(), center=True).fit(X)


def test_sparse_cannot_be_centred():
    with pytest.raises(ValueError, match="dense"):
        GramTransformer(kc.Wendland(), sparse=True, center=True).fit(X)
