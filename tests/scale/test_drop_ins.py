"""KernelRidge and KernelPCA with scikit-learn's arguments."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition, kernel_ridge
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict

import kcore as kc
import kcore.sklearn
from kcore.sklearn import KernelPCA, KernelRidge
from tests.scale.inputs import normal
from tests.support.conventions import assert_follows_conventions, each_estimator

X, NEW, TARGETS = abs(normal(60, 3)), abs(normal(7, 3, seed=1)), normal(60, 2, seed=2)


def overlap(x, y, power=1):
    return np.minimum(x, y).sum() ** power


SHARED = [
    {},
    {"kernel": "linear", "gamma": 5},
    {"kernel": "rbf"},
    {"kernel": "rbf", "gamma": 0.8},
    {"kernel": "poly"},
    {"kernel": "poly", "degree": 2, "gamma": 0.5, "coef0": 0},
    {"kernel": "poly", "degree": 2.5},
    {"kernel": "sigmoid", "gamma": 0.05, "coef0": 0.1},
    {"kernel": "cosine"},
    {"kernel": overlap, "kernel_params": {"power": 2}},
    {"kernel": Matern(2)},
]
FOR_RIDGE = [
    {"kernel": "polynomial"},
    {"kernel": "laplacian"},
    {"kernel": "chi2", "gamma": 0.3},
    {"kernel": "rbf", "gamma": 0},
]
pytestmark = pytest.mark.filterwarnings("ignore:Tanh.*not known to be PSD")


def restored(model):
    stored = pickle.dumps(model)
    assert b"kcore._" not in stored
    assert b"kcore.sklearn._" not in stored
    assert b"kcore.pairwise._" not in stored
    return pickle.loads(stored)


@each_estimator(
    [
        KernelRidge(kernel="rbf"),
        KernelRidge(kernel="precomputed"),
        KernelPCA(2, kernel="rbf"),
        KernelPCA(2, kernel="poly"),
    ]
)
def test_scikit_learn_conventions(estimator):
    assert_follows_conventions(estimator)


@pytest.mark.parametrize("theirs", [kernel_ridge.KernelRidge, decomposition.KernelPCA])
def test_arguments_and_defaults(theirs):
    ours, theirs = getattr(kc.sklearn, theirs.__name__)().get_params(), theirs().get_params()
    assert {name for name in theirs if ours[name] != theirs[name]} <= {"kernel", "tol"}  # None is linear; 0 is 1e-8


@pytest.mark.parametrize("arguments", SHARED + FOR_RIDGE, ids=lambda each: str(each)[:22])
@pytest.mark.parametrize("alpha", [0.3, [0.1, 5]], ids=str)
def test_ridge(arguments, alpha):
    weights = 1 + np.arange(60) % 3
    ours = restored(KernelRidge(alpha, **arguments).fit(X, TARGETS, weights))
    theirs = kernel_ridge.KernelRidge(alpha, **arguments).fit(X, TARGETS, weights)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), atol=1e-9)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-9)


@pytest.mark.parametrize("kernel", [kc.Linear(), kc.RBF(0.5) + kc.Linear()], ids=repr)
def test_a_penalty_for_each_target_with_an_intercept(kernel):
    together = KernelRidge(kernel, np.array([0.1, 5]), fit_intercept=True).fit(X + 20, TARGETS).predict(NEW + 20)
    for target, alpha in enumerate([0.1, 5]):
        alone = KernelRidge(kernel, alpha, fit_intercept=True).fit(X + 20, TARGETS[:, target])
        assert_allclose(together[:, target], alone.predict(NEW + 20), atol=1e-9)


@pytest.mark.parametrize("arguments", SHARED, ids=lambda each: str(each)[:22])
def test_pca_and_its_inverse(arguments):
    """Two of the kernels are not defined on coordinates, which may be negative."""
    arguments = arguments | {
        "fit_inverse_transform": arguments.get("degree") != 2.5 and arguments.get("kernel") is not overlap
    }
    ours, theirs = (each(2, alpha=0.2, **arguments) for each in (KernelPCA, decomposition.KernelPCA))
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-8)
    ours, coordinates = restored(ours), theirs.transform(NEW)
    assert_allclose(ours.transform(NEW), coordinates, atol=1e-8)
    assert ours.gamma_ == theirs.gamma_
    if ours.fit_inverse_transform:
        assert_allclose(ours.inverse_transform(coordinates), theirs.inverse_transform(coordinates), atol=1e-8)
        assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-7)
        assert_allclose(ours.X_transformed_fit_, theirs.X_transformed_fit_, atol=1e-8)
    else:
        with pytest.raises(NotFittedError, match="fit_inverse_transform=True"):
            ours.inverse_transform(coordinates)


def test_inverse_under_a_kcore_kernel_on_frames():
    ours = KernelPCA(kc.RBF(0.4), 3, fit_inverse_transform=True).set_output(transform="pandas")
    theirs = decomposition.KernelPCA(3, kernel="rbf", gamma=0.4, fit_inverse_transform=True)
    found = ours.inverse_transform(ours.fit_transform(pd.DataFrame(X, columns=list("abc"))))
    assert_allclose(found, theirs.inverse_transform(theirs.fit_transform(X)), atol=1e-8)


def test_precomputed():
    K, new, weights = rbf_kernel(X), rbf_kernel(NEW, X), np.arange(60) % 3
    ours, theirs = (each(kernel="precomputed") for each in (KernelRidge, kernel_ridge.KernelRidge))
    assert_allclose(cross_val_predict(ours, K, TARGETS), cross_val_predict(theirs, K, TARGETS), atol=1e-9)
    ours, theirs = restored(ours.fit(K, TARGETS, weights)), theirs.fit(K, TARGETS, weights)
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-9)
    ours, theirs = (each(3, kernel="precomputed").fit(K) for each in (KernelPCA, decomposition.KernelPCA))
    assert_allclose(restored(ours).transform(new), theirs.transform(new), atol=1e-8)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_removing_components_without_variance(kernel):
    kept, removed = (KernelPCA(5, kernel=kernel, degree=1, remove_zero_eig=flag).fit(X) for flag in (False, True))
    assert kept.transform(NEW).shape == (7, 5)
    assert_allclose(removed.transform(NEW), kept.transform(NEW)[:, :3])


@pytest.mark.parametrize("eigen_solver", ["dense", "arpack", "randomized"])
def test_every_eigen_solver_gives_the_exact_result(eigen_solver):
    ours = KernelPCA(2, kernel="rbf", eigen_solver=eigen_solver, tol=0, random_state=3, n_jobs=1, copy_X=False).fit(X)
    assert_allclose(ours.transform(NEW), decomposition.KernelPCA(2, kernel="rbf").fit(X).transform(NEW), atol=1e-8)
    assert ours.X_fit_ is X


class WithGamma(KernelRidge):
    def __init__(self, gamma=0.5):
        super().__init__(kc.RBF(gamma), gamma=gamma)


def test_a_subclass_with_a_gamma_of_its_own():
    expected = kernel_ridge.KernelRidge(kernel="rbf", gamma=0.2).fit(X, TARGETS).predict(NEW)
    assert_allclose(clone(WithGamma(0.2)).fit(X, TARGETS).predict(NEW), expected, atol=1e-9)


@pytest.mark.parametrize("offset", [0, 30])
def test_rounding_in_a_float32_matrix_is_no_component(offset):
    rows = np.float32(X + offset)
    assert len(KernelPCA(kernel="precomputed").fit(rows @ rows.T).eigenvalues_) == 3


def test_the_first_argument_is_told_by_its_type():
    k = kc.RBF()
    for model, expected in [
        (KernelRidge(k, 2), {"kernel": k, "alpha": 2}),
        (KernelRidge(None), {"kernel": None, "alpha": 1}),
        (KernelRidge("rbf"), {"kernel": "rbf", "alpha": 1}),
        (KernelRidge(2), {"kernel": None, "alpha": 2}),
        (KernelRidge([2, 3], kernel=k), {"kernel": k, "alpha": [2, 3]}),
        (KernelPCA(k, 2), {"kernel": k, "n_components": 2}),
        (KernelPCA(2), {"kernel": None, "n_components": 2}),
        (KernelPCA(None, kernel="rbf"), {"kernel": "rbf", "n_components": None}),
    ]:
        assert {name: getattr(clone(model), name) for name in expected} == expected


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (KernelRidge(kc.RBF(), gamma=2), X, "gamma=2 has no effect"),
        (KernelRidge(kc.RBF(), kernel_params={"gamma": 2}), X, "kernel_params=.* has no effect"),
        (KernelRidge([1, 2, 3]), X, "alpha has 3 penalties, but y has 2 targets"),
        (KernelRidge([1, -2]), X, "not negative"),
        (KernelPCA(kernel="laplacian"), X, "one of"),
        (KernelPCA(eigen_solver="dense", method="operator"), X, "stores the whole matrix"),
        (KernelPCA(kernel="precomputed"), -rbf_kernel(X), "negative eigenvalues"),
        (KernelPCA(kernel="precomputed", fit_inverse_transform=True), rbf_kernel(X), "no rows to go back to"),
        (KernelPCA(fit_inverse_transform=True), sparse.csr_array(X), "pass a dense X"),
        (KernelPCA(kc.Spectrum(1), fit_inverse_transform=True), ["ab", "b"], "must be numbers"),
        (KernelPCA(kc.RBF([1, 2, 3]), 2, fit_inverse_transform=True), X, "applies the kernel to the components"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arguments_that_cannot_be_honoured(model, data, message):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        model.fit(data, TARGETS)


@pytest.mark.parametrize("name", ["KernelRidge", "KernelRidgeCV", "KernelPCA", "Nystroem", "SVR"])
def test_a_precomputed_matrix_of_long_integers(name):
    rows = np.random.default_rng(0).integers(-(2**28), 2**28, (6, 9))
    K, y = rows @ rows.T, np.arange(6.0)
    assert (K.astype(float).astype(np.int64) != K).any()
    options = {"KernelRidgeCV": {"alphas": [1e16]}, "Nystroem": {"random_state": 0}}.get(name, {})

    def result(matrix):
        model = getattr(kcore.sklearn, name)(kernel="precomputed", **options).fit(matrix, y)
        return model.predict(matrix) if hasattr(model, "predict") else model.transform(matrix)

    assert_allclose(result(K), result(K.astype(float)), rtol=1e-12)
