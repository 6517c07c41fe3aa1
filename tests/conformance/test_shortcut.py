"""Plain arrays take a shortcut, which must be indistinguishable from the general route."""

import warnings

import numpy as np
import pytest

import kcore as kc
from kcore._kernel.compiler import Compiler
from tests.support.accuracy import DTYPES
from tests.support.cases.vector import CASES


def outcome(k, X, Y, route):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = k(route(X), None if Y is None else route(Y))
        except ValueError as error:
            return str(error)
    return result.dtype, result.shape, result.tobytes(), [str(each.message) for each in caught]


class Subclass(np.ndarray):
    """Only a plain ndarray takes the shortcut."""


def assert_same(k, X, Y):
    assert outcome(k, X, Y, np.asarray) == outcome(k, X, Y, lambda Z: Z.view(Subclass))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_same_bits(case, dtype):
    k, Z = case.kernel(9), case.data(300, 9, dtype=dtype)
    for X, Y in [(Z[:20], Z[20:25]), (Z[:1], Z), (Z, Z[:2]), (Z[:101], None), (Z[::-7], np.asfortranarray(Z[:50]))]:
        assert_same(k, X, Y)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("k", [kc.RBF(), kc.Truncated(), kc.Canberra(), kc.Polynomial(), kc.Tanh()], ids=repr)
@pytest.mark.parametrize("shape", [(3, 4), (1, 2000), (2000, 1), (200, 150), (200, None)], ids=str)
def test_one_unusual_cell_anywhere_is_seen(instruction_set, k, dtype, shape):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    sides = [None if n is None else rng.normal(size=(n, 5)).astype(dtype) for n in shape]
    assert Compiler.of(k).on_plain_input(*sides) is not None
    for Z in sides[: 1 if shape[1] is None else 2]:
        for cell in {0, Z.size // 2, Z.size - 1}:
            for value in [np.nan, -np.inf, info.max] + [info.tiny] * isinstance(k, kc.Canberra):
                Z.flat[cell] = value
                assert Compiler.of(k).on_plain_input(*sides) is None
            Z.flat[cell] = 0
    sides[0][-1, -1] = np.nan
    assert_same(k, *sides)


def test_changed_parameters_are_seen():
    X, Y, gamma = np.zeros((1, 2)), np.ones((1, 2)), np.array([1.0, 2.0])
    k = kc.RBF(gamma)
    assert k(X, Y) == pytest.approx(np.exp(-3), abs=1e-15)
    gamma[0] = 3
    assert k(X, Y) == pytest.approx(np.exp(-5), abs=1e-15)
    assert k.set_params(gamma=0.25)(X, Y) == pytest.approx(np.exp(-0.5), abs=1e-15)
    assert k.set_params(gamma=None)(X[:, :1], Y[:, :1]) == pytest.approx(np.exp(-1), abs=1e-15)
    assert kc.RBF([1, 2])(X, Y) == pytest.approx(np.exp(-3), abs=1e-15)


def test_a_subclass_may_have_its_own_constructor():
    class Narrow(kc.RBF):
        def __init__(self):
            super().__init__(gamma=4)

    assert Narrow()(np.zeros((1, 1)), np.ones((1, 1))) == pytest.approx(np.exp(-4), abs=1e-15)


def test_a_side_that_is_the_start_of_the_other():
    """Both then have one address, but not the same rows."""
    k, Z = kc.ANOVA(), np.random.default_rng(0).normal(size=(240, 60))
    for X, Y in [(Z[:100], Z), (Z, Z[:100])]:
        np.testing.assert_allclose(
            Compiler.of(k).on_plain_input(X, Y), np.exp(-((X[:, None] - Y) ** 2) / 60).sum(axis=2)
        )
