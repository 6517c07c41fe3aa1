"""Small calls on plain arrays take a quick path, which must be indistinguishable from the general route."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._bound import BoundKernel
from tests.support.accuracy import DTYPES, TOLERANCE
from tests.support.cases.vector import CASES
from tests.support.plans import by_shortcut
from tests.support.spies import spy


def outcome(k, X, Y, route):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = k(route(X), None if Y is None else route(Y))
        except ValueError as error:
            return str(error)
    return result.dtype, result.shape, result.tobytes(), [str(each.message) for each in caught]


class Subclass(np.ndarray):
    """Only a plain ndarray takes the quick path."""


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
    assert BoundKernel.quick(k, *sides) is not None
    for Z in sides[: 1 if shape[1] is None else 2]:
        for cell in {0, Z.size // 2, Z.size - 1}:
            for value in [np.nan, -np.inf, info.max] + [info.tiny] * isinstance(k, kc.Canberra):
                Z.flat[cell] = value
                assert BoundKernel.quick(k, *sides) is None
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
        np.testing.assert_allclose(BoundKernel.quick(k, X, Y), np.exp(-((X[:, None] - Y) ** 2) / 60).sum(axis=2))


def gaussian(X, Y):
    return np.exp(-cdist(X, Y, "sqeuclidean") / X.shape[1])


#: Each kernel, and its values between two samples.
COMPOSED = [
    (kc.RBF() + kc.White(0.3), gaussian),
    (kc.RBF().on([3, 0]), lambda X, Y: gaussian(X[:, [3, 0]], Y[:, [3, 0]])),
    (kc.RBF().on([2, 0]).on(slice(1, 4)), lambda X, Y: gaussian(X[:, [3, 1]], Y[:, [3, 1]])),
    (kc.RBF().on(2) * kc.Linear() + kc.White(0.3), lambda X, Y: gaussian(X[:, [2]], Y[:, [2]]) * (X @ Y.T)),
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("k", "formula"), COMPOSED)
def test_noise_and_selected_columns(k, formula, dtype):
    Z = np.random.default_rng(0).normal(size=(300, 4)).astype(dtype)
    for X, Y in [(Z[:7], Z[7:12]), (Z[:1], Z), (Z, Z[:2]), (Z[:101], None), (Z[::-7], np.asfortranarray(Z[:50]))]:
        noise = 0.3 * np.eye(len(X)) if Y is None and "White" in repr(k) else 0
        expected = formula(X.astype(float), (X if Y is None else Y).astype(float)) + noise
        assert_allclose(by_shortcut(k, X, Y), expected, atol=1e-12 if dtype == np.float64 else 1e-5)
        assert_same(k, X, Y)


@pytest.mark.parametrize("k", [kc.RBF().on([1, 2]), kc.White() + kc.RBF().on([2]), kc.White(), kc.Constant()], ids=repr)
def test_an_invalid_cell_matters_only_where_it_is_read(k):
    for column in range(3):
        X = np.ones((4, 3))
        X[2, column] = np.nan
        assert_same(k, X, None)
        assert_same(k, np.ones((2, 3)), X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_of_frames_are_found_by_name(frame):
    Z, k = np.random.default_rng(0).normal(size=(6, 3)), kc.RBF().on(["c", "a"])
    table, reordered = (frame({name: Z[:, "abc".index(name)] for name in order}) for order in ("abc", "cab"))
    for kernel in (k, kc.RBF().on([2, 0]).fit(table)):
        for X in (table, reordered):
            assert_allclose(by_shortcut(kernel, X), gaussian(Z[:, [2, 0]], Z[:, [2, 0]]), atol=1e-14)


def test_a_small_reference_and_out():
    Z, out = np.random.default_rng(0).normal(size=(53, 6)), np.zeros((50, 3)).T
    reference = kc.RBF().against(Z[3:])
    reference(Z[3:5])  # the first query of each form binds
    with spy(BoundKernel, "__init__") as bindings:
        assert_allclose(reference(Z[:3]), gaussian(Z[:3], Z[3:]), atol=1e-14)
        assert kc.RBF()(Z[:3], Z[3:], out=out) is out
    assert not bindings.called
    assert_array_equal(out, reference(Z[:3]))


def test_a_call_that_fails_leaves_out_as_it_was():
    X, out = np.array([[1.0], [np.nan]]), np.full((2, 2), 7.0)
    with pytest.raises(ValueError, match="NaN"):
        kc.RBF()(X, out=out)
    assert (out == 7).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_picked_columns_give_the_values_of_those_columns_alone(case, dtype):
    """Some kernels compute in a wider type than the data's."""
    k, Z = case.kernel(3), case.data(6, 3, dtype=dtype)
    expected = k(Z) + 0.5 * np.eye(6, dtype=dtype)
    found = (k.on([3, 1, 2]) + kc.White(0.5))(Z[:, [1, 1, 2, 0]])
    assert found.dtype == dtype
    assert_allclose(found, expected, atol=TOLERANCE[dtype] * max(1, abs(expected).max()))


def test_noise_stays_on_the_diagonal_in_long_double():
    assert_array_equal(kc.White(1e160)(np.zeros((5, 1))), 1e160 * np.eye(5))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_picked_column_keeps_its_own_precision(frame):
    table = frame({"a": np.float32([0, 1, 2]), "b": np.ones(3)})
    assert [kc.RBF().on(label)(table).dtype for label in "ab"] == [np.float32, np.float64]
