"""Polynomials and power series of a kernel."""

import math
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from kcore._graph import ops, precision
from kcore._graph.graph import Graph
from kcore._graph.nodes import Node
from kcore._graph.pending import Deferred
from kcore._kernel import sides
from kcore._kernel.compiler import values
from kcore._kernel.distances import DistanceParts, own_squared_distance
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import POSITIVE, Callback, Number, PerFeature, Range, check_array
from kcore._kernel.properties import UNKNOWN, Guarantees, Interval, Traits, psd_if_all
from kcore._prepare.side import Pair
from kcore.kernels.combinators.wrapper import Wrapper

MAX_TERMS = 10_000
_INSPECTED_TERMS = 128
# The highest degree that gets a distance formula without cancellation. Each degree adds ten operations to it.
_MAX_EXPANDED = 32
_QUIET_TERMS = 24  # a series ends after this many negligible terms in a row


class _Coefficients(PerFeature):
    def check(self, subject: str, value: Any) -> None:
        if check_array(subject, value).ndim != 1 or not 1 <= len(value) <= MAX_TERMS:
            raise ValueError(f"{subject} must be a list of 1 to {MAX_TERMS:,} numbers, the constant first")


class PolynomialOf(Wrapper):
    """A polynomial of a kernel, `sum_n coefficients[n] k(x, y)^n`. Build it with `kernel.polynomial(coefficients)`.

    Parameters
    ----------
    kernel : Kernel
        The kernel k.
    coefficients : sequence of float
        Up to 10,000 coefficients, starting with the constant term.
    """

    coefficients = _Coefficients(Range(-math.inf, math.inf, "finite"), is_learned=True)
    _METHOD = "polynomial"

    def _traits(self, n_features: int | None) -> Traits:
        (constant, linear, *higher), inner = [*self._numbers(), 0.0], self.kernel._traits(n_features)
        if not any(higher):
            varying = inner.guarantees.scaled(linear)
        else:
            varying = psd_if_all([inner.guarantees]) if min(linear, *higher) >= 0 else UNKNOWN
        total = Interval(0, 0)
        for coefficient in reversed(self._numbers()):
            total = total.times(inner.values).plus(Interval(coefficient, coefficient))
        caveat = "a polynomial is guaranteed only if its kernel is PSD and no coefficient is negative"
        return self._like(inner, varying + Guarantees.of_constant(constant), total, caveat)

    def _numbers(self) -> list[float]:
        return np.asarray(self.coefficients, np.float64).tolist()

    def _keeps_zeros(self) -> bool:
        return self._numbers()[0] == 0

    def _build(self, inputs: Inputs) -> Node:
        return ops.polynomial(
            inputs.node(self.kernel), inputs.coefficient(self, "coefficients", np.array(self._numbers()))
        )

    def _squared_distance(self, inputs: Inputs) -> Node | None:
        *lower, highest = self._numbers()
        if not 1 <= len(lower) <= _MAX_EXPANDED or not own_squared_distance(self.kernel, inputs):
            return None
        inner = DistanceParts.of(self.kernel, inputs)
        total = inner.affine(highest, lower.pop())
        while lower:
            total = total.times(inner).affine(1, lower.pop())
        return total.squared_distance


class Series(Wrapper):
    """A power series of a kernel. Build it with `kernel.series(coefficient, radius)`.

    Its value is the sum of `coefficient(n) k(x, y)^n` over n = 0, 1, 2 and so on.

    Parameters
    ----------
    kernel : Kernel
        The kernel k.
    coefficient : callable
        Takes n and returns the coefficient of the n-th power.
    radius : float
        The radius of convergence, which may be infinite. A call raises an error unless `|k(x, y)| < radius`.
    """

    coefficient = Callback()
    radius = Number(Range(POSITIVE.low, math.inf, "positive"))
    _METHOD = "series"

    def _traits(self, n_features: int | None) -> Traits:
        inner = self.kernel._traits(n_features)
        caveat = "a series is guaranteed only if its kernel is PSD and no coefficient is negative"
        guarantees = psd_if_all([inner.guarantees]) if self._looks_non_negative() else UNKNOWN
        return self._like(inner, guarantees, Interval(), caveat)

    def _term(self, n: int) -> float:
        value = float(self.coefficient(n))
        if not math.isfinite(value):
            raise ValueError(f"a series' coefficients must be finite, but coefficient({n}) is {value}")
        return value

    def _looks_non_negative(self) -> bool:
        return all(self._term(n) >= 0 for n in range(_INSPECTED_TERMS))

    def _keeps_zeros(self) -> bool:
        return self._term(0) == 0

    def _build(self, inputs: Inputs) -> Node:
        node, inner = inputs.node(self.kernel), self.kernel._traits(inputs.width)
        if inputs.range_of(self.kernel, inputs.width, attrgetter("peak")) < 0.9 * float(self.radius):
            return self._truncated(node, inner.values.peak)
        inputs.pin(self.kernel)
        reads = sides.diagonals(sides.gram_graphs(inputs, partial(values, self.kernel))) if inner.guarantees.psd else ()
        return Deferred(node, partial(self._on_values, inner.values.peak), reads)

    def _on_values(self, peak: float, pair: Pair, *diagonals_and_node: Any) -> Node:
        """Truncate the series for this data, using the cheapest bound on |k| that lies inside the radius."""
        *diagonals, node = diagonals_and_node
        if diagonals:
            peak = math.prod(math.sqrt(each.max(initial=0)) for each in diagonals)
        if not peak < 0.99 * float(self.radius):
            peak = sides.extent(pair, Graph([node])).peak
        if not peak < float(self.radius):
            raise ValueError(f"the series needs |k| < {self.radius}, but {self.kernel!r} reaches {peak:.6g} here")
        return self._truncated(node, peak)

    def _truncated(self, node: Node, peak: float) -> Node:
        """Return a polynomial in k / peak, with all the terms that matter for |k| <= peak."""
        peak = peak or min(1.0, float(self.radius) / 2)
        terms: list[float] = []
        power, exponent, total, quiet = 1.0, 0, 0.0, 0  # a power of the peak can be out of range where its term isn't
        while quiet < _QUIET_TERMS:
            coefficient = self._term(len(terms))
            terms.append(float(np.ldexp(coefficient * power, exponent)))
            total += abs(terms[-1])
            is_negligible = abs(terms[-1]) < 1e-17 * max(total, 1e-30) * (1 - peak / float(self.radius))
            # A coefficient about to underflow would read as 0 from here on, though its term still counts.
            if len(terms) > MAX_TERMS or (0 < abs(coefficient) < 1e-300 and not is_negligible):
                raise ValueError(f"the series converges too slowly at |k| = {peak:.6g}; scale the kernel down")
            quiet = quiet + 1 if is_negligible and (total or len(terms) > _INSPECTED_TERMS) else 0
            power, carried = math.frexp(power * peak)
            exponent += carried
        if min(terms) < 0 and self._looks_non_negative():
            raise ValueError(f"a series' first negative coefficient must be among its first {_INSPECTED_TERMS}")
        kept = terms[: max(1, len(terms) - _QUIET_TERMS)]
        return ops.polynomial(ops.affine(node, 1 / peak), kept).at_least(precision.DOUBLE)
