"""A parameter may be a NumPy scalar, whose comparisons and arithmetic differ from those of Python's numbers."""

import itertools

import numpy as np
import pytest

import kcore as kc


@pytest.mark.parametrize(
    ("scale", "expected"),
    [(np.float64(1), "RBF().exp()"), (np.float32(0.5), "RBF().exp(0.5)"), (np.int64(3), "RBF().exp(3)")],
)
def test_repr_of_exp(scale, expected):
    assert repr(kc.RBF().exp(scale)) == expected


def test_chebyshev_of_the_largest_degree_that_its_type_holds():
    x, y, degrees = 0.5, -0.3, np.arange(128)
    expected = np.cos(degrees * np.arccos(x)) @ np.cos(degrees * np.arccos(y)) / np.sqrt(1 - x * y)
    assert kc.Chebyshev(np.int8(127))([[x]], [[y]])[0, 0] == pytest.approx(expected)


def test_generalized_chebyshev_on_more_features_than_its_degrees_type_holds():
    x, y = np.random.default_rng(0).uniform(-0.9, 0.9, (2, 300))
    expected = (1 + x @ y) / np.sqrt(300 - x @ y)
    assert kc.GeneralizedChebyshev(np.uint8(1))([x], [y])[0, 0] == pytest.approx(expected)


def test_subset_features_on_more_features_than_their_degrees_type_holds():
    x = np.random.default_rng(0).normal(size=300)
    expected = [a * b for a, b in itertools.combinations(x, 2)]
    np.testing.assert_allclose(kc.AllSubsets(degree=np.uint8(2)).features([x])[0], expected)
