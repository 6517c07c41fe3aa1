"""NumPy's functions, in terms of the few operations that expressions have."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kcore.kernels.formula.expression import COMPARISONS, Expression, apply, number, reduced

ZERO = number(0)


def _negative(s: Expression) -> Expression:
    return number(-s.data) if s.name == "number" else apply("multiply", number(-1), s)


def _is_false(s: Expression) -> Expression:
    return apply("same", s, ZERO)


def _is_true(s: Expression) -> Expression:
    return s if s.name in COMPARISONS else _is_false(_is_false(s))


def _less_equal(s: Expression, t: Expression) -> Expression:
    return apply("add", apply("less", s, t), apply("same", s, t))  # unlike "not greater", this is false for NaN


def where(condition: Expression, yes: Expression, no: Expression) -> Expression:
    if ZERO in (yes, no):
        return apply("keep", condition, yes) if no is ZERO else apply("keep", _is_false(condition), no)
    return apply("add", apply("keep", condition, yes), apply("keep", _is_false(condition), no))


def min_of(vector: Expression) -> Expression:
    return _negative(reduced("max", _negative(vector)))


def _arcsinh(s: Any) -> Any:
    sign = np.where(s < 0, -1, 1)  # unlike abs, this keeps the slope at 0
    size = sign * s
    capped = np.minimum(size, 1e100)  # keeps the square finite; beyond the cap, the ratio below is 1
    return sign * np.log1p(size + size * (capped / (1 + np.sqrt(1 + capped * capped))))


def _other_leg(s: Any) -> Any:
    return np.sqrt((1 - s) * (1 + s))


#: The functions that the core lacks, in forms that keep their relative accuracy. They act on stand-ins for arrays.
EXPANSIONS: dict[str, Callable[..., Any]] = {
    "hypot": lambda s, t: np.sqrt(s * s + t * t),
    "exp2": lambda s: np.exp(math.log(2) * s),
    "expm1": lambda s: np.tanh(s / 2) * (np.exp(s) + 1),
    "log2": lambda s: np.log(s) / math.log(2),
    "log10": lambda s: np.log(s) / math.log(10),
    "tan": lambda s: np.sin(s) / np.cos(s),
    "arcsin": lambda s: np.arctan2(s, _other_leg(s)),
    "arccos": lambda s: np.arctan2(_other_leg(s), s),
    "arctan": lambda s: np.arctan2(s, 1),
    "cosh": lambda s: (np.exp(s) + np.exp(-s)) / 2,
    "sinh": lambda s: np.tanh(s) * np.cosh(s),
    "arcsinh": _arcsinh,
    "arccosh": lambda s: np.log1p((s - 1) + np.sqrt(s - 1) * np.sqrt(s + 1)),
    "arctanh": lambda s: (np.log1p(s) - np.log1p(-s)) / 2,
}
#: The functions whose last bits depend on who computes them.
TRANSCENDENTAL = {"exp", "log", "log1p", "tanh", "sin", "cos", "arctan2", *EXPANSIONS}
TRANSCENDENTAL_UFUNCS = {getattr(np, name) for name in TRANSCENDENTAL}
_EXACT = "add", "subtract", "multiply", "divide", "power", "minimum", "maximum", "less", "abs"

#: The ufuncs that act on expressions.
BASIC: dict[np.ufunc, Callable[..., Expression]] = {
    **{getattr(np, name): partial(apply, name) for name in (*_EXACT, *sorted(TRANSCENDENTAL))},
    np.negative: _negative,
    np.equal: partial(apply, "same"),
    np.not_equal: lambda s, t: _is_false(apply("same", s, t)),
    np.greater: lambda s, t: apply("less", t, s),
    np.less_equal: _less_equal,
    np.greater_equal: lambda s, t: _less_equal(t, s),
    np.logical_not: _is_false,
    np.logical_and: lambda s, t: apply("multiply", _is_true(s), _is_true(t)),
    np.logical_or: lambda s, t: apply("maximum", _is_true(s), _is_true(t)),
    np.logical_xor: lambda s, t: _is_false(apply("same", _is_true(s), _is_true(t))),
}
#: The ufuncs whose results are booleans.
TESTS: set[np.ufunc] = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
TESTS |= {np.logical_not, np.logical_and, np.logical_or, np.logical_xor}
#: The logical ufunc that each of these equals when all its operands are booleans.
ON_TRUTH_VALUES: dict[np.ufunc, np.ufunc] = {
    **dict.fromkeys([np.add, np.maximum, np.bitwise_or], np.logical_or),
    **dict.fromkeys([np.multiply, np.minimum, np.bitwise_and], np.logical_and),
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}
#: The ufuncs that are built from others, with the same rounding.
DERIVED: dict[np.ufunc, Callable[..., Any]] = {
    np.positive: lambda s: s.copy(),
    np.fabs: np.abs,
    np.float_power: np.power,
    np.square: lambda s: s**2,
    np.sqrt: lambda s: s**0.5,
    np.reciprocal: lambda s: 1 / s,
    np.sign: lambda s: np.where(s == s, (s > 0) * 1.0 - (s < 0), s),
    **dict.fromkeys([np.radians, np.deg2rad], lambda s: s * (math.pi / 180)),
}
