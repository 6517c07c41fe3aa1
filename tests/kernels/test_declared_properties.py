"""Each vector kernel claims all that is known of it, and no more."""

import enum

import pytest

import kcore as kc

# Kernel, definiteness for every width, stationary, radial, compact.
PROPERTIES = [
    (kc.Linear(), "psd", False, False, False),
    (kc.Polynomial(), "psd", False, False, False),
    (kc.Polynomial(coef0=-1), "unknown", False, False, False),
    (kc.Tanh(), "unknown", False, False, False),
    (kc.RBF(), "psd", True, True, False),
    (kc.RBF([1, 2]), "psd", True, False, False),
    (kc.RBF(beta=1), "psd", True, False, False),
    (kc.PoweredExponential(), "psd", True, True, False),
    (kc.Matern(), "psd", True, True, False),
    (kc.RationalQuadratic(), "psd", True, True, False),
    (kc.Periodic(), "psd", True, False, False),
    (kc.ANOVA(), "psd", True, False, False),
    (kc.Canberra(), "psd", False, False, False),
    (kc.Truncated(), "psd", True, False, False),
    (kc.TruncatedProduct(), "psd", True, False, True),
    (kc.Triangular(), "unknown", True, True, True),
    (kc.Askey(), "psd", True, True, True),
    (kc.Askey(nu=2), "unknown", True, True, True),
    (kc.Wendland(), "psd", True, True, True),
    (kc.Wendland(dim=3), "unknown", True, True, True),
    (kc.AllSubsets(), "psd", False, False, False),
    (kc.Wavelet(), "psd", True, False, False),
    (kc.Chebyshev(), "psd", False, False, False),
    (kc.GeneralizedChebyshev(), "psd", False, False, False),
    (kc.Chi2(), "psd", False, False, False),
    (kc.AdditiveChi2(), "psd", False, False, False),
    (kc.Power(), "cpd", True, True, False),
    (kc.Log(), "cpd", True, True, False),
    (kc.Constant(), "psd", True, True, False),
]


@pytest.mark.parametrize("row", PROPERTIES, ids=lambda row: repr(row[0]))
def test_properties(row):
    k, *expected = row
    assert [k.definiteness(), k.is_stationary(), k.is_radial(), k.is_compact()] == expected
    assert isinstance(k.definiteness(), enum.StrEnum)


@pytest.mark.parametrize(
    ("k", "widest"),
    [(kc.Triangular(), 1), (kc.Askey(nu=1.5), 2), (kc.Askey(nu=2), 3), (kc.Wendland(dim=3), 3)],
    ids=repr,
)
def test_definite_up_to_a_width(k, widest):
    assert k.definiteness(1) == k.definiteness(widest) == "psd"
    assert k.definiteness(widest + 1) == "unknown"


def test_truncated_is_compact_in_one_dimension_only():
    assert kc.Truncated().is_compact(1)
    assert not kc.Truncated().is_compact(2)


def test_constant_and_white():
    assert kc.Constant(-1).definiteness() in ("cpd", "nd")
    assert kc.White().definiteness() == "psd"
    assert kc.White().is_stationary()
