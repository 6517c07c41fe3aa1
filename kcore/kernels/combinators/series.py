"""Polynomials and power series of a kernel."""

import math
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyder

from kcore._inputs.pair import Pair
from kcore._plan import ops, precision
from kcore._plan.nodes import Node
from kcore.kernels import _sides
from kcore.kernels._parameters import POSITIVE, Callback, Number, PerFeature, Range, check_array
from kcore.kernels._properties import UNKNOWN, Guarantees, Interval, psd_if_all
from kcore.kernels.combinators.wrapper import Function

MAX_TERMS = 10_000
_INSPECTED_TERMS = 128
_QUIET_TERMS = 24  # a series ends after this many negligible terms in a row


class _Coefficients(PerFeature):
    def check(self, subject: str, value: Any) -> None:
        if check_array(subject, value).ndim != 1 or not 1 <= len(value) <= MAX_TERMS:
            raise ValueError(f"{subject} must be a list of 1 to {MAX_TERMS:,} numbers, the constant first")


class PolynomialOf(Function):
    """The sum of coefficients[n] k^n, as ``kernel.polynomial(coefficients)`` builds it."""

    coefficients = _Coefficients(Range(-math.inf, math.inf, "finite"), is_learned=True)

    _caveat = "a polynomial is guaranteed only if its kernel is PSD and no coefficient is negative"

    def _expression(self) -> tuple[str, int]:
        return self._method("polynomial", self.coefficients)

    def _numbers(self) -> list[float]:
        return np.asarray(self.coefficients, np.float64).tolist()

    def _guarantees(self, n_features: int | None) -> Guarantees:
        constant, linear, *higher = [*self._numbers(), 0.0]
        inner = self.kernel._guarantees(n_features)
        if not any(higher):
            return inner.scaled(linear) + Guarantees.of_constant(constant)
        varying = psd_if_all([inner]) if min(linear, *higher) >= 0 else UNKNOWN
        return varying + Guarantees.of_constant(constant)

    def _range(self, n_features: int | None) -> Interval:
        inner, total = self.kernel._range(n_features), Interval(0, 0)
        for coefficient in reversed(self._numbers()):
            total = total.times(inner).plus(Interval(coefficient, coefficient))
        return total

    def _keeps_zeros(self) -> bool:
        return self._numbers()[0] == 0

    def _lower(self, pair: Pair) -> Node:
        return ops.polynomial(self.kernel._node(pair), self._numbers())

    def _slope(self, pair: Pair) -> Node:
        return ops.polynomial(self.kernel._node(pair), polyder(self._numbers()))

    def _derivatives(self, pair: Pair, name: str) -> list[Node]:
        inner = self.kernel._node(pair)
        return [ops.affine(ops.power(inner, n), coefficient) for n, coefficient in enumerate(self._numbers())]


class Series(Function):
    """The sum of coefficient(n) k^n over all n, as ``kernel.series(coefficient, radius)`` builds it."""

    coefficient = Callback()
    radius = Number(Range(POSITIVE.low, math.inf, "positive"))

    _caveat = "a series is guaranteed only if its kernel is PSD and no coefficient is negative"

    def _expression(self) -> tuple[str, int]:
        return self._method("series", self.coefficient, self.radius)

    def _term(self, n: int) -> float:
        value = float(self.coefficient(n))
        if not math.isfinite(value):
            raise ValueError(f"a series' coefficients must be finite, but coefficient({n}) is {value}")
        return value

    def _looks_non_negative(self) -> bool:
        return all(self._term(n) >= 0 for n in range(_INSPECTED_TERMS))

    def _guarantees(self, n_features: int | None) -> Guarantees:
        return psd_if_all([self.kernel._guarantees(n_features)]) if self._looks_non_negative() else UNKNOWN

    def _keeps_zeros(self) -> bool:
        return self._term(0) == 0

    def _peak(self, pair: Pair) -> float:
        """A bound on |k| inside the radius: by the cheapest way that gives one."""
        node, width = self.kernel._node(pair), pair.x.width
        peak = self.kernel._range(width).peak
        if peak >= 0.9 * float(self.radius) and self.kernel._guarantees(width).psd:
            ((left, right),) = _sides.diagonals(pair, lambda side: [self.kernel._node(side)])
            peak = math.sqrt(left.max(initial=0)) * math.sqrt(right.max(initial=0))
        if not peak < 0.99 * float(self.radius):
            peak = _sides.extent(node, pair).peak
        if not peak < float(self.radius):
            raise ValueError(f"the series needs |k| < {self.radius}, but {self.kernel!r} reaches {peak:.6g} here")
        return peak or min(1.0, float(self.radius) / 2)

    def _truncated(self, pair: Pair) -> tuple[float, list[float]]:
        """A bound M on |k|, and the coefficients in k / M, as far as they matter."""
        peak = self._peak(pair)
        terms: list[float] = []
        power, total, quiet = np.longdouble(1), 0.0, 0
        while quiet < _QUIET_TERMS:
            coefficient = self._term(len(terms))
            terms.append(float(coefficient * power))
            total += abs(terms[-1])
            is_negligible = abs(terms[-1]) < 1e-17 * max(total, 1e-30) * (1 - peak / float(self.radius))
            # A coefficient about to underflow would read as 0 from here on, though its term still counts.
            if len(terms) > MAX_TERMS or (0 < abs(coefficient) < 1e-300 and not is_negligible):
                raise ValueError(f"the series converges too slowly at |k| = {peak:.6g}; scale the kernel down")
            quiet = quiet + 1 if is_negligible and (total or len(terms) > _INSPECTED_TERMS) else 0
            power *= peak
        if min(terms) < 0 and self._looks_non_negative():
            raise ValueError(f"a series' first negative coefficient must be among its first {_INSPECTED_TERMS}")
        return peak, terms[: max(1, len(terms) - _QUIET_TERMS)]

    def _evaluated(self, pair: Pair, is_slope: bool) -> Node:
        peak, terms = pair.once((id(self), "terms"), lambda: self._truncated(pair))
        node = ops.polynomial(
            ops.affine(self.kernel._node(pair), 1 / peak), polyder(terms) / peak if is_slope else terms
        )
        node.precision = max(node.precision, precision.DOUBLE)
        return node

    def _lower(self, pair: Pair) -> Node:
        return self._evaluated(pair, is_slope=False)

    def _slope(self, pair: Pair) -> Node:
        return self._evaluated(pair, is_slope=True)
