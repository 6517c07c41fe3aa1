"""Alignment, and learning weights and parameters by it."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.spatial.distance import pdist

import kcore as kc
from kcore._bound import BoundKernel
from kcore._learning.targets import centered_targets
from tests.support.gradients import finite_differences

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 6))
VALUES = X[:, 0] * X[:, 1]
CLASSES = np.digitize(np.hypot(X[:, 0], X[:, 1]), [0.9, 1.5])
ONE_HOT = np.eye(3)[CLASSES]


def by_definition(K, Y):
    J = np.eye(len(K)) - 1 / len(K)
    Y = Y.reshape(len(K), -1)
    A, B = J @ K @ J, J @ Y @ Y.T @ J
    return np.sum(A * B) / np.linalg.norm(A) / np.linalg.norm(B)


def test_alignment_of_classes_and_values_however_held():
    K, names = kc.Wendland(3)(X), np.array(["a", "b", "c"])[CLASSES]
    for y in (
        CLASSES,
        names,
        names.tolist(),
        pd.Series(names),
        pl.Series(names),
        pd.Series(CLASSES * 0.5, dtype="category"),
    ):
        assert_allclose(kc.alignment(K, y), by_definition(K, ONE_HOT))
    assert_allclose(kc.alignment(sparse.csr_array(K), VALUES), by_definition(K, VALUES))
    assert_allclose(kc.alignment(1e90 * K, 1e-200 * X[:, :2]), by_definition(K, X[:, :2]))
    assert_allclose(kc.alignment(K, CLASSES, target="values"), by_definition(K, CLASSES))
    assert_allclose(kc.alignment(K, CLASSES * 1.0, target="classes"), by_definition(K, ONE_HOT))


@pytest.mark.parametrize(
    ("K", "y", "message"),
    [
        (np.eye(3), [1, 1, 1], "same for every row"),
        (np.ones((3, 3)), [0, 1, 1], "undefined"),
        (np.eye(3), [0, 1], "each of the 3 rows"),
        (np.eye(3), ["a", None, "b"], "missing at row 1"),
        (np.eye(3), [0.5, 1, np.nan], "missing at row 2"),
        (np.eye(3), pd.Series([None, 1, 2], dtype="Int64"), "missing at row 0"),
        (np.eye(50), np.arange(50), "classes or values"),
    ],
)
def test_alignment_refusals(K, y, message):
    with pytest.raises(ValueError, match=message):
        kc.alignment(K, y)


@pytest.mark.parametrize("extra", [kc.White(0.1), kc.Custom(lambda A, B: A @ B.T / 9)], ids=["compiled", "custom"])
def test_value_and_gradient(extra):
    data = np.random.default_rng(1).normal(size=(1001, 2))  # more than one window
    k, y = kc.RBF([0.5, 2]) + extra, np.sin(data[:, 0])
    Z = centered_targets(y, len(y), "auto")
    value, gradient = BoundKernel.of(k, data).alignment(Z, with_gradient=True)
    assert_allclose(value, kc.alignment(k(data), y))
    expected = finite_differences(lambda theta: kc.alignment(k.clone_with_theta(theta)(data), y), k.theta)
    assert_allclose(gradient, expected, atol=1e-8)


def test_learn_weights_is_the_best_combination():
    kernels = [kc.RBF(1).on([0]), 1e6 * kc.RBF(1).on([1]), kc.RBF(1).on([1]), kc.Linear().on([5]), kc.Constant()]
    best = kc.learn_weights(kernels, X, VALUES)
    weights = [term.k1.value for term in best.kernels]
    assert min(weights) >= 0
    assert_allclose(np.linalg.norm(weights), 1)
    matrices = np.array([kernels[i](X) for i in (0, 2, 3)])
    direct = optimize.minimize(
        lambda w: -by_definition(np.tensordot(w, matrices, 1), VALUES), np.ones(3), bounds=[(0, 9)] * 3
    )
    assert_allclose(by_definition(best(X), VALUES), -direct.fun, atol=1e-7)


def test_learn_weights_when_nothing_aligns():
    with pytest.raises(ValueError, match="none of the kernels"):
        kc.learn_weights([kc.Constant(), -kc.RBF()], X, VALUES)


@pytest.mark.parametrize("y", [VALUES, CLASSES], ids=["values", "classes"])
def test_per_feature_gammas_find_the_planted_noise(y):
    start = kc.RBF([1 / 6] * 6)
    tuned = kc.learn_parameters(start, X, y)
    assert start == kc.RBF([1 / 6] * 6)
    assert tuned.gamma[:2].min() > 5 * tuned.gamma[2:].max()
    assert kc.alignment(tuned(X), y) > 1.5 * kc.alignment(start(X), y)


def test_learn_parameters_starts_from_none_and_keeps_to_bounds():
    tuned = kc.learn_parameters(kc.RBF().on([0, 1]), X, CLASSES)
    loss = lambda log: -by_definition(kc.RBF(np.exp(log))(X[:, :2]), ONE_HOT)  # noqa: E731
    assert_allclose(tuned.kernel.gamma, np.exp(optimize.minimize_scalar(loss, bounds=(-5, 5)).x), rtol=1e-2)
    bounded = kc.learn_parameters(kc.RBF(0.02).with_bounds(gamma=(0.01, 0.05)), X[:, :2], CLASSES)
    assert_allclose(bounded.gamma, 0.05)


def test_learn_parameters_says_when_it_cannot():
    with pytest.raises(ValueError, match="no parameter to learn"):
        kc.learn_parameters(kc.Linear(), X, VALUES)
    with pytest.warns(UserWarning, match="constant on X"):
        kc.learn_parameters(kc.RBF(1e-30).with_bounds(gamma=(1e-31, 1e-29)), X, VALUES)
    with pytest.warns(UserWarning, match="still rising"):
        kc.learn_parameters(kc.RBF([1] * X.shape[1]), X, VALUES, max_iter=1)


def test_median_gamma():
    assert_allclose(kc.median_gamma(X), 1 / np.median(pdist(X, "sqeuclidean")))
    assert_allclose(kc.median_gamma([[0]] * 9 + [[2]]), 1 / 4)
    with pytest.raises(ValueError, match="two rows that differ"):
        kc.median_gamma(np.ones((4, 2)))


def test_the_kind_of_target_survives_its_container():
    cells = [1.5, 2.5, 7, 7]
    values, classes = np.outer(cells, cells), np.equal.outer(cells, cells)
    assert kc.alignment(values, list(map(Decimal, cells))) == pytest.approx(1)
    for y in (pd.Categorical(cells), pd.DataFrame({"y": pd.Categorical(cells)})):
        assert kc.alignment(classes, y) == pytest.approx(1)


def test_a_gamma_of_none_is_learned_on_numbers_held_as_objects():
    X = np.random.default_rng(0).normal(size=(30, 2))
    found, expected = (kc.learn_parameters(kc.RBF(), rows, X[:, 0] > 0).gamma for rows in (X.astype(object), X))
    assert found == pytest.approx(expected, rel=1e-3)
