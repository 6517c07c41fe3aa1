"""The accuracy promise has no exception for parameters that amplify rounding or leave float32's range."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.accuracy import DTYPES
from tests.support.cases import each
from tests.support.plans import working_dtype
from tests.support.problem import problem
from tests.support.representatives import on_each_set
from tests.support.vector_case import vector_case

pytestmark = pytest.mark.usefixtures("instruction_set")


def case(name, **params):
    label = ",".join(f"{key}={value}" for key, value in params.items() if not callable(value))
    return vector_case(f"{name}-{label}", **params)


def spread(d):
    return np.logspace(-12, 12, d).tolist()


EXTREME = [
    case("Linear", A=spread),
    case("Polynomial", degree=40, gamma=1e-3),
    case("Polynomial", degree=1, gamma=1e12, coef0=-1e12),
    case("Tanh", gamma=1e6, coef0=0),
    case("Tanh", gamma=1e-30, coef0=0),
    *(case("RBF", gamma=gamma) for gamma in (1e-300, 1e-6, 30, 1e8, 1e300, spread)),
    case("RBF", beta=0.01),
    case("RBF", gamma=1e6, beta=1),
    case("PoweredExponential", gamma=1, beta=0.01),
    case("PoweredExponential", gamma=1e6, beta=2),
    *(case("Matern", nu=nu, length_scale=3) for nu in (0.05, 1, 2, 3.5, 30, 200, 5000)),
    case("Matern", nu=0.5, length_scale=1e-6),
    case("Matern", nu=2.5, length_scale=1e-200),
    case("RationalQuadratic", a=1e9, alpha=1e8),
    case("RationalQuadratic", a=1e-200, alpha=1e-3),
    case("RationalQuadratic", alpha=0.5, beta=0.02),
    case("Periodic", period=1e-9, length_scale=3),
    case("Periodic", period=1e9, length_scale=1e-8),
    case("Periodic", period=0.7, length_scale=1e-3),
    case("ANOVA", gamma=1e8),
    case("ANOVA", gamma=0.01, degree=30),
    case("Canberra", gamma=1e-300),
    case("Truncated", radius=spread),
    case("TruncatedProduct", radius=1e-5),
    case("Triangular", radius=1e-5),
    case("Triangular", radius=1e300),
    case("Askey", radius=1e6, nu=1e6),
    case("Wendland", radius=1e4, order=3, dim=10_000),
    case("AllSubsets", weights=1e-9),
    case("AllSubsets", degree=12),
    case("Wavelet", scale=1e-6),
    case("Chebyshev", degree=40),
    case("GeneralizedChebyshev", degree=9),
    case("Chi2", gamma=1e8),
    case("Power", beta=0.01),
    case("Log", gamma=1e300, beta=2),
    case("Log", gamma=1e-20, beta=0.01),
    case("Constant", value=-1e-30),
]


@each(EXTREME)
def test_extreme_parameters(case):
    for dtype in DTYPES:
        problem(case, 8, 2, kind="near_duplicates", dtype=dtype, checked=8).check(is_extreme=True)
        problem(case, 104, 14, kind="near_duplicates", dtype=dtype, checked=8).check(is_extreme=True)


def in_units_of(unit):
    """Cases whose data and length scales are both multiplied by `unit`, so that values stay ordinary."""
    cases = [
        case("RBF", gamma=0.2 / unit, beta=1),
        case("PoweredExponential", gamma=0.3 / unit),
        case("Matern", nu=1.5, length_scale=3 * unit),
        case("Matern", nu=0.8, length_scale=3 * unit),
        case("RationalQuadratic", a=unit, beta=1),
        case("Periodic", period=1.3 * unit, length_scale=3),
        case("Truncated", radius=unit),
        case("TruncatedProduct", radius=9 * unit),
        case("Triangular", radius=5 * unit),
        case("Wendland", radius=20 * unit),
        case("Wavelet", scale=4 * unit),
        case("Log", gamma=1 / unit),
        case("Chi2", gamma=0.2 / unit),
        case("AdditiveChi2"),
        case("Canberra"),
        case("Power"),
    ]
    if 1e-154 < unit < 1e154:
        cases += [case(name, gamma=0.1 / unit**2) for name in ("RBF", "ANOVA", "Polynomial", "Tanh")]
        cases += [case("AllSubsets", weights=0.1 / unit**2), case("Linear", A=lambda d: [unit**-2] * d)]
    return [
        replace(c, name=f"{c.name},unit={unit}", domain=lambda Z, c=c: c.domain(Z * Z.dtype.type(unit))) for c in cases
    ]


def each_in_units(units, dtype):
    """The loops in long double are the same for every instruction set, so a case that needs them runs once."""
    cases = [case for unit in units for case in in_units_of(unit)]
    narrow = [case for case in cases if working_dtype(case.kernel(3), case.data(12, 3, dtype=dtype)) != np.longdouble]
    return on_each_set(cases, repeated=narrow)


@each_in_units([1e-300, 1e-160, 1e-150, 1e153, 1e160, 1e300], np.float64)
def test_extreme_units_in_float64(case):
    problem(case, 6, 3).check(is_extreme=True)
    problem(case, 104, 14, checked=6).check(is_extreme=True)


@each_in_units([1e-30, 1e30], np.float32)
def test_extreme_units_in_float32(case):
    problem(case, 6, 3, dtype=np.float32).check()
    problem(case, 104, 14, dtype=np.float32, checked=6).check()
