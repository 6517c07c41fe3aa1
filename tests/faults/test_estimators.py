"""What fitted objects keep, the rows that users' functions get, and scikit-learn's contracts.

tests/estimators/test_ownership.py has the callers' arrays, lists, models and functions for every estimator.
"""

import pickle
import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import decomposition, gaussian_process, kernel_ridge
from sklearn.ensemble import BaggingClassifier
from sklearn.gaussian_process import kernels
from sklearn.utils import get_tags

import kcore as kc
from kcore.sklearn import SVC, GaussianProcessRegressor, KernelPCA, KernelRidge
from tests.estimators.routes import WITH_ANY_KERNEL, Route
from tests.support.manual import ROOT

X = np.random.default_rng(0).normal(size=(40, 2))
Y = np.sin(X[:, 0])

KEEPERS = {
    "Reference": lambda k: k.against(X),
    "Nystrom": lambda k: kc.nystrom(k, X, 5).transform,
    "function": lambda k: SVC(kernel=k.function).fit(X, Y > 0).decision_function,
    "function of rows": lambda k: KernelRidge(kernel=lambda x, y: k.function([x], [y])[0, 0]).fit(X, Y).predict,
}


@pytest.mark.parametrize("keep", KEEPERS.values(), ids=KEEPERS)
def test_a_function_that_reads_a_loops_variable(keep):
    kept = []
    for scale in (0.5, 2):
        kept.append(keep(kc.Custom(lambda A, B: np.exp(-cdist(A, B) / scale), declared="psd")))  # noqa: B023
    assert np.isfinite(kept[1](X)).all()
    with pytest.raises(ValueError, match="has changed"):
        kept[0](X)


SCALE = [1.0]


def decay(r):
    return np.exp(-r / SCALE[0])


def test_a_pickle_notices_a_global_with_another_value(monkeypatch):
    model = KernelRidge(kc.Radial(decay, declared="psd")).fit(X, Y)
    assert_allclose(pickle.loads(stored := pickle.dumps(model)).predict(X), model.predict(X))
    monkeypatch.setitem(globals(), "SCALE", [2.0])
    with pytest.raises(ValueError, match="changed"):
        pickle.loads(stored).predict(X)


def test_nystrom_and_a_functions_parameters_are_copies():
    gamma = np.array([0.3, 0.3])
    low = kc.nystrom(kc.RBF(gamma), X, 5)
    ridge = KernelRidge(kernel=lambda x, y, w: x @ (w * y), kernel_params={"w": gamma}).fit(X, Y)
    before = low.transform(X), ridge.predict(X)
    gamma *= 1000
    assert_allclose(low.transform(X), before[0])
    assert_allclose(ridge.predict(X), before[1])


def test_the_fitted_kernel_and_the_intercept_can_be_edited():
    model = KernelRidge(kc.Radial(decay, declared="psd")).fit(X, Y)
    model.kernel_.set_params(length_scale=2)
    assert_allclose(model.predict(X), np.exp(-cdist(X, X) / 2) @ model.dual_coef_)
    before = (model := SVC().fit(X, Y > 0)).decision_function(X)
    model.intercept_ = model.intercept_ + 1
    assert_allclose(model.decision_function(X), before + 1)


def test_a_saved_index_gets_its_message_under_a_named_kernel():
    with pytest.warns(UserWarning, match="looks like a saved index"):
        SVC().fit(pd.DataFrame(X, columns=["Unnamed: 0", "x"]), Y > 0)


def shared_bits(x, y):
    return (x & y).sum()


class SharedBits(kernels.DotProduct):
    def __call__(self, X, Y=None, eval_gradient=False):
        return (X[:, None] & (X if Y is None else Y)).sum(axis=2).astype(float)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
def test_functions_get_the_rows_dtype(dtype):
    bits = (np.random.default_rng(0).random((40, 9)) < 0.5).astype(dtype)
    pairs = [
        (KernelRidge, kernel_ridge.KernelRidge, {"kernel": shared_bits}),
        (KernelPCA, decomposition.KernelPCA, {"kernel": shared_bits, "n_components": 2}),
        (
            GaussianProcessRegressor,
            gaussian_process.GaussianProcessRegressor,
            {"kernel": SharedBits() + kernels.WhiteKernel(), "optimizer": None},
        ),
    ]
    for *classes, options in pairs:
        ours, theirs = (each(**options).fit(bits, Y) for each in classes)
        method = "predict" if hasattr(ours, "predict") else "transform"
        assert_allclose(getattr(ours, method)(bits[:5]), getattr(theirs, method)(bits[:5]), atol=1e-8)


def test_a_function_of_dense_rows_takes_sparse_ones():
    model = KernelRidge(kernel=np.dot).fit(X, Y)
    assert_allclose(model.predict(sparse.csr_array(X)), model.predict(X))


def test_gower_allows_nan():
    for estimator in WITH_ANY_KERNEL:
        models = (Route(estimator, "any").make(kernel=k) for k in (2 * kc.Gower(), kc.RBF()))
        assert [get_tags(model).input_tags.allow_nan for model in models] == [True, False]
    gaps = np.where(np.arange(40)[:, None] % 5 == [0, 1], np.nan, X)
    assert BaggingClassifier(SVC(kernel=kc.Gower()), 2, random_state=0).fit(gaps, Y > 0).score(gaps, Y > 0) > 0.8


def assert_as_in_scikit_learn(kernel, rows, **options):
    classes = GaussianProcessRegressor, gaussian_process.GaussianProcessRegressor
    ours, theirs = (each(kernel, **options).fit(rows, np.sin(rows[:, 0])) for each in classes)
    assert_allclose(ours.predict(rows, return_std=True), theirs.predict(rows, return_std=True), atol=1e-6)
    return ours


def test_a_level_of_noise_for_each_row():
    rng = np.random.default_rng(0)
    kernel = kernels.RBF() + kernels.WhiteKernel(rng.uniform(0.01, 1, 1000), "fixed")
    model = assert_as_in_scikit_learn(kernel, rng.normal(size=(1000, 1)), optimizer=None)
    assert model.predict([[0.5]]) == pytest.approx(np.sin(0.5), abs=0.05)
    with pytest.raises(ValueError, match="1000 noise levels, but X has 1 row"):
        model.predict([[0.5]], return_std=True)


def test_an_infinite_length_scale():
    assert_as_in_scikit_learn(kernels.RBF([0.3, np.inf]), X, optimizer=None, alpha=0.01)
    assert_as_in_scikit_learn(1 * kernels.Matern([0.3, np.inf], "fixed"), X, alpha=0.01)


@pytest.mark.parametrize("gamma", [None, 0.3])
def test_a_degree_below_1(gamma):
    classes = KernelRidge, kernel_ridge.KernelRidge
    ours, theirs = (each(kernel="poly", degree=0.5, gamma=gamma).fit(X**2, Y) for each in classes)
    assert_allclose(ours.predict(X**2), theirs.predict(X**2))


def test_the_declared_scikit_learn_learns_its_default_kernel():
    """Before 1.9 its Gaussian process kept the default kernel fixed, so a change of import would change the results."""
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    assert tuple(map(int, extras["sklearn"][0].partition(">=")[2].split("."))) >= (1, 9)
    assert gaussian_process.GaussianProcessRegressor(optimizer=None).fit(X, Y).kernel_.n_dims == 2
