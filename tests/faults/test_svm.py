"""Support vector machines on sorted, unscaled and repeated rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import svm
from sklearn.datasets import load_digits, make_blobs
from sklearn.gaussian_process import kernels
from sklearn.metrics import log_loss

import kcore as kc
from kcore.sklearn import SVC, SVR, GaussianProcessRegressor, KernelPCA, KernelRidge, OneClassSVM
from tests.support.shared import load_data

pytestmark = pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning")  # scikit-learn's


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


# Probabilities.


def test_probabilities_on_sorted_rows():
    x = np.arange(0.05, 10, 0.1)[:, None]
    model = SVC(gamma=2, probability=True).fit(x, np.floor(x[:, 0]) % 2)
    assert_allclose(model.predict_proba([[0.5], [1.5]]), [[0.997, 0.003], [0.003, 0.997]], atol=0.01)


def test_the_folds_follow_random_state():
    X, y = normal(60, 2), normal(60, seed=1) + 2 * normal(60, 2)[:, 0] > 0
    states = 1, np.random.RandomState(1), 2, None, None
    found = [SVC(probability=True, random_state=state).fit(X, y).predict_proba(X) for state in states]
    assert [np.array_equal(found[i], found[i + 1]) for i in range(4)] == [True, False, False, True]


def test_probabilities_of_26_letters():
    letters = load_data("letter")
    X, y = letters.select_dtypes("number").to_numpy(), letters.select_dtypes(exclude="number").to_numpy(str)[:, 0]
    rows = np.argsort(y[:3000])
    model = SVC(C=10, probability=True).fit(X[rows], y[rows])
    assert log_loss(y[-2000:], model.predict_proba(X[-2000:])) < 0.47  # LIBSVM has 0.45 on these rows


@pytest.mark.parametrize("sizes", [[5] * 40, [2] + [30] * 25], ids=["all small", "one rare"])
def test_probabilities_of_small_classes(sizes):
    X, y = make_blobs([size + 10 for size in sizes], 8, cluster_std=1.5, random_state=0, shuffle=False)
    is_new = np.concatenate([np.arange(size + 10) < 10 for size in sizes])
    ours, theirs = (each(probability=True, random_state=0).fit(X[~is_new], y[~is_new]) for each in (SVC, svm.SVC))
    found, expected = (model.predict_proba(X[is_new]) for model in (ours, theirs))
    assert log_loss(y[is_new], found) < 1.05 * log_loss(y[is_new], expected)
    assert (found.argmax(axis=1) == y[is_new]).mean() > 0.95


@pytest.mark.parametrize("copies", [2, 5])
def test_probabilities_on_repeated_rows(copies):
    X = normal(1200, 10)
    y = X[:, 0] + normal(1200, seed=1) > 0
    once, repeated = (SVC(C=10, probability=True).fit(X[:200].repeat(n, 0), y[:200].repeat(n)) for n in (1, copies))
    assert log_loss(y[200:], repeated.predict_proba(X[200:])) < 1.1 * log_loss(y[200:], once.predict_proba(X[200:]))


def test_probabilities_on_a_few_values_that_recur():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    model = SVC(probability=True).fit(X.repeat(10, 0), np.repeat([0, 1, 1, 0], 10))
    assert_allclose(model.predict_proba(X)[:, 1], [0, 1, 1, 0], atol=0.1)


def test_probabilities_under_a_tiny_penalty():
    X, y = load_digits(return_X_y=True)
    probabilities = SVC(C=1e-3, probability=True).fit(X[:300], y[:300]).predict_proba(X[300:600])
    assert (probabilities.argmax(axis=1) == y[300:600]).mean() > 0.7


def test_probabilities_for_a_dict_of_columns_and_a_class_without_weight():
    x = np.arange(30.0)
    model = SVC(kernel=kc.Gower(), probability=True).fit({"x": x}, x // 10, x // 10 != 1)
    probabilities = model.predict_proba({"x": [0, 29]})
    assert probabilities[0, 0] > 0.8 < probabilities[1, 2] and not probabilities[:, 1].any()


# Linear kernels in raw units.


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", kc.Linear()], ids=["name", "kernel"])
def test_a_linear_kernel_far_from_the_origin(kernel, form):
    X, y = 1.7e9 + np.array([[0, 1, 2, 3, 10, 11, 12, 13]]).T, [0, 0, 0, 0, 1, 1, 1, 1]
    model = SVC(kernel=kernel).fit(form(X), y)
    assert_allclose(model.decision_function(form(X)), 2 / 7 * (X[:, 0] - 1.7e9 - 6.5), atol=1e-9)
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [2 / 7, -2 / 7 * (1.7e9 + 6.5)], rtol=1e-9)


def test_three_classes_far_from_the_origin():
    X = normal(90, 2) + np.repeat([[0, 0], [3, 0], [9, 9]], 30, axis=0)
    y, options = np.arange(90) // 30, {"kernel": "linear", "tol": 1e-7, "decision_function_shape": "ovo"}
    ours, theirs = SVC(**options).fit(X + 1e7, y), svm.SVC(**options).fit(X, y)
    assert_allclose(ours.decision_function(X + 1e7), theirs.decision_function(X), atol=1e-4)
    assert_allclose((X + 1e7) @ ours.coef_.T + ours.intercept_, theirs.decision_function(X), atol=1e-4)


def least_hinge_loss(X, signs, margins):
    """By linear programming. On huge columns the penalty on the weights is nothing beside it."""
    rows = -signs[:, None] * np.column_stack([X, np.ones(len(X))])
    costs, bounds = [0] * rows.shape[1] + [1] * len(X), [(None, None)] * rows.shape[1] + [(0, None)] * len(X)
    return optimize.linprog(costs, np.hstack([rows, -np.eye(len(X))]), -margins, bounds=bounds).fun


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_linear_kernel_on_huge_columns_ends(form):
    Z, noise = normal(100, 2), normal(100, seed=1)
    X, y, most = form(Z * [1e7, 1e4] + [1.7e9, 0]), Z @ [1, 2] + noise, 10**6  # SMO alone needs billions of steps
    signs, model = np.sign(y), SVC(kernel="linear", max_iter=most, probability=True).fit(X, y > 0)
    assert model._on_columns is not None
    loss = np.maximum(0, 1 - signs * model.decision_function(X)).sum()
    assert_allclose(loss, least_hinge_loss(Z, signs, np.ones(100)), rtol=1e-6)
    assert_allclose(sparse.csr_array(model.coef_ @ X.T).toarray()[0] + model.intercept_, model.decision_function(X))
    assert (model.predict_proba(X).argmax(axis=1) == model.predict(X)).mean() > 0.95

    loss = np.maximum(0, np.abs(SVR(kernel="linear", max_iter=most).fit(X, y).predict(X) - y) - 0.1).sum()
    assert_allclose(loss, least_hinge_loss(np.vstack([Z, Z]), np.repeat([1, -1], 100), np.append(y, -y) - 0.1), 1e-6)


def test_copies_on_a_huge_column():
    x, y = np.arange(8)[:, None] // 2, np.arange(8) // 2 + [0, 0.1] * 4
    assert_allclose(SVR(kernel="linear").fit(1e9 * x, y).predict(1e9 * x), y, atol=0.1 + 1e-6)


@pytest.mark.parametrize("shape", [(10, 20), (60, 60), (300, 300)])
def test_as_many_huge_columns_as_rows(shape):
    Z = normal(*shape)
    Z[:, 0] = 1e7 * Z[:, 0] + 1.7e9
    y = normal(len(Z), seed=1) > 0
    assert SVC(kernel="linear", max_iter=10**7).fit(Z, y).score(Z, y) > 0.95


def test_uneven_weights_on_huge_columns():
    Z, weights = normal(300, 2), 0.95 ** np.arange(300)
    y = Z @ [1, 2] + normal(300, seed=1)
    found = SVR(kernel="linear").fit(Z * [1e7, 1e5], y, weights).predict(Z * [1e7, 1e5])
    expected = svm.SVR(kernel="linear", C=1e4).fit(Z, y, weights).predict(Z)
    assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_the_interior_point_method_finds_libsvms_optimum(monkeypatch, name):
    monkeypatch.setattr("kcore._solvers.svm.interior_point.steps_worth_trying", lambda *sizes: 0)
    monkeypatch.setattr("kcore._solvers.svm.problems.FEW_VARIABLES", 0)
    X, weights = normal(80, 3) + 2, 1 + np.arange(80) % 3
    y = np.digitize(X[:, 0] + normal(80, seed=1), [2])
    ours = {"SVC": SVC, "SVR": SVR, "OneClassSVM": OneClassSVM}[name](kernel="linear", tol=1e-6).fit(X, y, weights)
    theirs = getattr(svm, name)(kernel="linear", tol=1e-8).fit(X, y, weights)
    assert ours._on_columns is not None
    assert_array_equal(ours.support_, theirs.support_)
    for attribute in ("dual_coef_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-4, atol=1e-3)


# The tolerance, and the boundary.


@pytest.mark.parametrize("outlier", [0, -9999])
def test_small_targets(outlier):
    x = np.linspace(-3, 3, 200)[:, None]
    y = np.sin(x[:, 0]) + outlier * 1e4 * (np.arange(200) == 50)
    found = SVR(C=1e-3, epsilon=1e-6).fit(x, 1e-4 * y).predict(x)
    assert_allclose(found / 1e-4, svm.SVR(C=10, epsilon=0.01, tol=1e-6).fit(x, y).predict(x), atol=0.01)


def test_a_tiny_nu():
    X = normal(300, 2)
    assert (OneClassSVM(nu=1e-6, gamma=0.1).fit(X).predict(X) == 1).all()
    found = OneClassSVM(nu=1e-6, gamma=0.1).fit(X).decision_function(X)
    expected = svm.OneClassSVM(nu=1e-3, gamma=0.1, tol=1e-8).fit(X).decision_function(X)  # no bound is reached
    assert_allclose(1e3 * found, expected, atol=0.01 * expected.max())


@pytest.mark.parametrize("n_distinct", [1, 2, 6, 20])
def test_copies_on_the_boundary_are_inliers(n_distinct):
    X = normal(n_distinct, 3).repeat(100, axis=0)
    model = OneClassSVM(nu=0.05).fit(X)
    assert (model.predict(X) < 0).mean() <= 0.05
    assert model.predict([[9, 9, 9]]) == -1


# gamma="scale".


def test_gamma_leaves_out_rows_of_weight_0():
    X = normal(50, 3)
    model = SVC().fit(np.vstack([X, [[-9999] * 3]]), np.arange(51) % 2, np.arange(51) < 50)
    assert model.kernel_.gamma == pytest.approx(1 / (3 * X.var()))


@pytest.mark.parametrize("X", [normal(50, 3) + 1e9, np.maximum(normal(50, 3), 0)], ids=["far", "with zeros"])
def test_gamma_on_sparse_rows(X):
    assert SVR().fit(sparse.csr_array(X), X[:, 0]).kernel_.gamma == pytest.approx(1 / (3 * X.var()))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_gamma_on_map_coordinates(form):
    X = 100 * normal(100, 2)
    model = SVC().fit(form(X + np.array([5e5, 5.4e6])), np.hypot(*X.T) < 100)
    assert model.kernel_.gamma == pytest.approx(1 / X.var(axis=0).sum())
    assert model.score(X + np.array([5e5, 5.4e6]), np.hypot(*X.T) < 100) > 0.9
    nearby = X + np.array([0, 5000])  # where the kernel still varies, the definition is scikit-learn's
    assert SVC().fit(form(nearby), X[:, 0] > 0).kernel_.gamma == pytest.approx(1 / (2 * nearby.var()))


# Times.

HOURS = np.arange("2024-01-01", "2024-01-03", dtype="M8[h]")
TIMES = {
    "array": lambda times: times[:, None],
    "list": lambda times: [[time] for time in times],
    "durations": lambda times: (times - times[0])[:, None],
    "pandas": lambda times: pd.DataFrame({"t": times}),
    "zoned": lambda times: pd.DataFrame({"t": pd.Series(times).dt.tz_localize("UTC")}),
    "polars": lambda times: pl.DataFrame({"t": times, "x": np.arange(len(times), dtype=float)}),
}


@pytest.mark.parametrize("form", TIMES.values(), ids=TIMES)
@pytest.mark.parametrize(
    "model",
    [
        SVR(),
        KernelRidge(kernel="rbf", gamma=1e-21),
        KernelPCA(1, kernel="rbf", gamma=1e-21),
        GaussianProcessRegressor(kernels.RBF(1e10), optimizer=None),
    ],
    ids=lambda model: type(model).__name__,
)
def test_times_in_another_unit(model, form):
    model.fit(form(HOURS.astype("M8[us]")), np.sin(np.arange(48) / 8))
    ask = getattr(model, "predict", None) or model.transform
    expected = ask(form(HOURS.astype("M8[us]")))
    assert np.ptp(expected) > 0.5
    for unit in ("ns", "ms"):
        assert_allclose(ask(form(HOURS.astype(f"M8[{unit}]"))), expected, atol=1e-9)


def test_times_between_the_ticks_of_the_fit_and_missing_times():
    model = SVR(kernel="linear", epsilon=0).fit(HOURS[:, None], np.arange(48))
    assert_allclose(model.predict(np.array([["2024-01-01T01:30"]], "M8[m]")), 1.5, atol=1e-3)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(np.array([["NaT"]], "M8[h]"))


@pytest.mark.parametrize("dtype", [np.int64, "M8[ns]"])
def test_nanoseconds_keep_their_digits(dtype):
    steps = np.arange(0, 400, 10)[:, None]
    X, y = (1_700_000_000_000_000_000 + steps).astype(dtype), np.sin(steps[:, 0] / 50)
    assert_allclose(SVR(tol=1e-6).fit(X, y).predict(X), svm.SVR(tol=1e-6).fit(steps, y).predict(steps), atol=1e-4)


def test_a_hopeless_number_of_classes():
    with pytest.raises(MemoryError, match="200,000 classes"):
        SVC().fit(np.zeros((200_000, 1)), np.arange(200_000))
