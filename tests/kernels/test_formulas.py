"""The reference formulas that have no closed form to read off, against other ways to compute them."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support import formulas
from tests.support.accuracy import Exact
from tests.support.platforms import WIDE, widened


def test_long_double_is_wide_enough_to_be_a_reference():
    assert widened(1) + 2e-19 > 1
    assert np.isfinite(widened(2) ** 16000)


@pytest.mark.parametrize("nu", [0.05, 0.8, 1, 3.2, 30.5, 200.5, 5000.5])
def test_bessel_profile(nu):
    z = np.array([1e-150, 1e-20, 1e-6, 0.03, 0.7, 2, 11, 45, 300])
    with mpmath.workdps(30):
        order = mpmath.mpf(nu)
        factor = 2 ** (1 - order) / mpmath.gamma(order)
        expected = [float(factor * v**order * mpmath.besselk(order, v)) for v in map(mpmath.mpf, z)]
    assert_allclose(formulas.bessel_profile(z.astype(WIDE), nu), expected, rtol=0, atol=1e-15)


@pytest.mark.parametrize("degree", range(7))
def test_all_subsets_of_one_degree(degree):
    x = [2, -3, 5, 7, -11]
    expected = sum(math.prod(subset) for subset in itertools.combinations(x, degree))
    assert formulas.gram(formulas.all_subsets, [x], [[1] * 5], degree=degree) == expected


def test_chebyshev_beside_its_pole():
    x, y = 1 - 2.0**-50, 1 - 3 * 2.0**-42
    with mpmath.workdps(60):
        series = sum(mpmath.chebyt(j, x) * mpmath.chebyt(j, y) for j in range(4))
        expected = float(series / mpmath.sqrt(1 - mpmath.mpf(x) * y))
    assert_allclose(formulas.gram(formulas.chebyshev, [[x]], [[y]]), expected, rtol=1e-15)


def test_periodic_far_from_the_origin():
    with mpmath.workdps(400):
        expected = float(mpmath.exp(-2 * mpmath.sinpi((mpmath.mpf(1e300) - 0.3) / 0.7) ** 2))
    assert_allclose(formulas.gram(formulas.periodic, [[1e300]], [[0.3]], period=0.7), expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("value", "result"),
    [("1", 1 + 2e-12), ("1", np.nan), ("1", np.inf), ("1e400", 1e308), ("1e400", -np.inf), ("nan", 1)],
)
def test_the_accuracy_check_can_fail(value, result):
    value = np.array([widened(value)])
    with pytest.raises(AssertionError):
        Exact(value, 1e-12 * value, np.float64).check(np.array([result], float))
