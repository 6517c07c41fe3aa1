"""The loops for sums of 1 / (1 + d^2) and of minima, on extreme values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kcore as kc
from tests.support.plans import terms_of
from tests.support.platforms import WIDE

#: Each with its term. The constants are at the ends of what the loops accept.
FRACTIONS = {
    "plain": (lambda x, y: np.sum(1 / (1 + (x - y) ** 2)), "CAUCHY"),
    "narrow": (lambda x, y: np.sum(3 / (2e-15 + 9e14 * (x - y) ** 2)), "CAUCHY"),
    "wide": (lambda x, y: np.sum((9e14 + 2e-15 * (x - y) ** 2) ** -1) * 1e15, "CAUCHY"),
    "rates": (lambda x, y: np.sum(1e40 / (1 + np.geomspace(2e-15, 9e14, len(x)) * (x - y) ** 2)), "SCALED_CAUCHY"),
    "steep": (lambda x, y: np.sum(1 / (2e-15 + np.linspace(1e14, 9e14, len(x)) * (x - y) ** 2)), "SCALED_CAUCHY"),
}


def minima(x, y):
    return np.minimum(x, y).sum()


def rows(scale=1.0, dtype=np.float64):
    X, Y = (scale * np.random.default_rng(n).normal(size=(n, 19)) for n in (3, 5))
    Y[0], Y[1, ::2] = X[0], X[1, ::2]
    return X.astype(dtype), Y.astype(dtype)


def exact(function, X, Y):
    return np.array([[function(x, y) for y in Y.astype(WIDE)] for x in X.astype(WIDE)])


def check(function, X, Y, tolerance=1e-12):
    k, K = kc.Formula(function), exact(function, X, Y)
    for found, expected in ((k(X, Y), K), (k(X[:1], Y), K[:1]), (k.paired(X, Y[: len(X)]), K.diagonal())):
        assert found.dtype == X.dtype
        assert (abs(found - expected) <= tolerance * np.maximum(1, abs(expected))).all()


@pytest.mark.parametrize("name", FRACTIONS)
def test_fractions_at_every_scale(instruction_set, name):
    function, term = FRACTIONS[name]
    for scale in (1e-300, 1e-15, 1, 1e15, 2e18, 1e25, 1e300):
        X, Y = rows(scale)
        assert terms_of(kc.Formula(function), X, Y) == [term if scale < 1e19 else "INTERPRETED"]
        check(function, X, Y)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e9, 1e30])
def test_fractions_in_float32(scale):
    check(FRACTIONS["plain"][0], *rows(scale, np.float32), tolerance=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: np.sum(1 / (1 - (x - y) ** 2 / 100)),
        lambda x, y: np.sum(1 / (1e-200 + (x - y) ** 2)),
        lambda x, y: np.sum(1 / (np.arange(1, 20) + (x - y) ** 2)),
        lambda x, y: np.sum(np.arange(19) / (1 + (x - y) ** 2)),
        lambda x, y: np.sum(np.arange(19) * np.minimum(abs(x), abs(y))),
    ],
    ids=["minus", "tiny shift", "shifts", "numerators", "weighted minima"],
)
def test_similar_sums_are_not_mistaken_for_them(function):
    assert terms_of(kc.Formula(function), *rows()) == ["INTERPRETED"]
    check(function, *rows())


def test_the_width_follows_its_parameter_and_has_a_gradient():
    k = kc.Formula(lambda x, y, width: np.sum(1 / (1 + ((x - y) / width) ** 2)), parameters={"width": 2.0})
    X = rows()[1]
    for width in (2.0, 0.3):
        squares = ((X[:, None] - X) / width) ** 2
        assert terms_of(k.set_params(width=width), X)[0].endswith("CAUCHY")
        K, gradient = k(X, eval_gradient=True)
        for found in (K, k(X), k.clone_with_theta(np.log([width]))(X)):
            assert_allclose(found, (1 / (1 + squares)).sum(-1), rtol=1e-12)
        assert_allclose(gradient[..., 0], (2 * squares / (1 + squares) ** 2).sum(-1), rtol=1e-12)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("d", 1e-300), ("d", 1), ("d", -1), ("d", 1e300), ("f", -1), ("f", 1e9), ("f", 1e30)]
)
def test_minima_of_either_sign(instruction_set, dtype, scale):
    X, Y = (np.copysign(each, np.array(scale, dtype)) for each in rows(scale, dtype))
    assert terms_of(kc.Formula(minima), X, Y) == ["SMALLER"]
    check(minima, X, Y, 1e-12 if dtype == "d" else 1e-5)


def test_minima_of_sparse_rows_with_negative_entries():
    X, Y = (np.where(abs(each) > 1, each, 0) for each in rows())
    for other in (Y, sparse.csr_array(Y)):
        assert_allclose(kc.Formula(minima)(sparse.csr_array(X), other), exact(minima, X, Y).astype(float), atol=1e-12)


def test_minima_that_overflow_warn():
    with pytest.warns(RuntimeWarning):
        assert np.isposinf(kc.Formula(minima)(np.full((2, 5), 1e308))).all()
