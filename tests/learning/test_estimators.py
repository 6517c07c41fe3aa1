"""Kernels inside scikit-learn's own estimators."""

import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.cluster import SpectralClustering
from sklearn.decomposition import KernelPCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC, SVR, OneClassSVM

import kcore as kc

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(70, 3)), rng.normal(size=(20, 3))
VALUES = np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] ** 2 + 0.1 * rng.normal(size=70)
CLASSES = np.digitize(VALUES, [0, 0.9])

USES = {
    "SVC": lambda k, **kw: SVC(kernel=k, **kw).fit(X, CLASSES).decision_function(NEW),
    "SVR": lambda k, **kw: SVR(kernel=k, **kw).fit(X, VALUES).predict(NEW),
    "OneClassSVM": lambda k, **kw: OneClassSVM(kernel=k, **kw).fit(X).decision_function(NEW),
    "KernelRidge": lambda k, **kw: KernelRidge(kernel=k, **kw).fit(X, VALUES).predict(NEW),
    "KernelPCA": lambda k, **kw: KernelPCA(3, kernel=k, **kw).fit(X).transform(NEW),
    "Nystroem": lambda k, **kw: Nystroem(k, n_components=20, random_state=0, **kw).fit(X).transform(NEW),
    "SpectralClustering": lambda k, **kw: SpectralClustering(2, affinity=k, random_state=0, **kw).fit_predict(X),
    "pairwise_kernels": lambda k, **kw: pairwise_kernels(X, NEW, metric=k, n_jobs=2, **kw),
}


@pytest.mark.parametrize("name", USES)
def test_same_as_the_built_in_kernel_and_by_whole_matrices(name):
    with mock.patch.object(kc.Kernel, "__call__", autospec=True, side_effect=kc.Kernel.__call__) as calls:
        result = USES[name](kc.RBF(0.1) * kc.RBF(0.2))
    assert 1 <= calls.call_count <= 2
    assert_allclose(result, USES[name]("rbf", gamma=0.3), atol=1e-6)


def test_gaussian_process_regression_finds_the_same_optimum():
    ours = GaussianProcessRegressor(kc.Constant(1) * kc.RBF([0.5, 0.5]) + kc.White(1)).fit(X[:, :2], VALUES)
    theirs = GaussianProcessRegressor(1.0 * gp.RBF([1, 1]) + gp.WhiteKernel(1)).fit(X[:, :2], VALUES)
    assert_allclose(ours.log_marginal_likelihood_value_, theirs.log_marginal_likelihood_value_, atol=1e-4)
    assert_allclose((2 * ours.kernel_.k1.k2.gamma) ** -0.5, theirs.kernel_.k1.k2.length_scale, rtol=1e-4)
    restored = pickle.loads(pickle.dumps(ours))
    assert_allclose(
        restored.predict(NEW[:, :2], return_std=True), theirs.predict(NEW[:, :2], return_std=True), atol=1e-4
    )


@pytest.mark.parametrize("y", [CLASSES, CLASSES > 0], ids=["three classes", "two"])
def test_gaussian_process_classification(y):
    ours = GaussianProcessClassifier(kc.Constant(4).with_bounds(value="fixed") * kc.RBF(0.5)).fit(X, y)
    theirs = GaussianProcessClassifier(gp.ConstantKernel(4, "fixed") * gp.RBF(1)).fit(X, y)
    assert_allclose(ours.predict_proba(NEW), theirs.predict_proba(NEW), atol=1e-4)
    assert_allclose(ours.log_marginal_likelihood(ours.kernel_.theta), theirs.log_marginal_likelihood(), atol=1e-4)


def test_an_optimum_at_a_bound_warns():
    with pytest.warns(ConvergenceWarning, match="gamma found is at its upper bound"):
        GaussianProcessRegressor(kc.RBF(1e-3).with_bounds(gamma=(1e-4, 1e-2)), alpha=0.1).fit(X, VALUES)


def test_arithmetic_with_their_kernels_in_either_order():
    ours, theirs = kc.RBF(0.3), gp.Matern()
    for k in (ours + theirs, theirs + ours):
        assert_allclose(k(X, NEW), rbf_kernel(X, NEW, gamma=0.3) + theirs(X, NEW))
    for k in (ours * theirs, theirs * ours):
        assert_allclose(k(X), rbf_kernel(X, gamma=0.3) * theirs(X))
        model = GaussianProcessRegressor(k, alpha=0.1).fit(X[:, :2], VALUES)
        assert model.log_marginal_likelihood_value_ > model.log_marginal_likelihood(k.theta)


def test_grid_search_in_worker_processes():
    k = (kc.RBF().named("smooth") * kc.RBF(0.01)).normalized()
    grid = {"kernel__smooth__gamma": [1e-3, 0.3, 30], "kernel__kernel__k2__gamma": [0.01]}
    ours = GridSearchCV(KernelRidge(kernel=k), grid, n_jobs=2, cv=3).fit(X, VALUES)
    theirs = GridSearchCV(KernelRidge(kernel="rbf"), {"gamma": [0.011, 0.31, 30.01]}, cv=3).fit(X, VALUES)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert k.kernel.k1.gamma is None
    search = GridSearchCV(SVC(kernel=kc.RBF()), {"kernel__gamma": [1e-3, 0.5]}, n_jobs=2, cv=3).fit(X, CLASSES)
    assert pickle.loads(pickle.dumps(search)).best_estimator_.kernel == kc.RBF(0.5)


def test_clone_keeps_names_and_bounds():
    k = kc.RBF(2).with_bounds(gamma=(1, 3)).named("smooth") + kc.White()
    assert clone(k) == k
    assert clone(k).k1 is not k.k1


def test_scikit_learn_is_not_imported_and_may_come_later():
    program = """
import sys, numpy, kcore
k = (kcore.RBF(0.5) + kcore.White()).normalized()
X = numpy.eye(3)
k(X, eval_gradient=True), kcore.learn_weights([k], X, [0, 1, 1])
assert "sklearn" not in sys.modules
from sklearn.metrics.pairwise import pairwise_kernels
assert (pairwise_kernels(X, 2 * X, metric=k) == k(X, 2 * X)).all()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
