"""Powers, exponentials and logarithms of a kernel."""

import math

import numpy as np

from kcore._inputs.pair import Pair
from kcore._plan import ops
from kcore._plan.nodes import Node
from kcore._plan.support import Support
from kcore.kernels import _sides
from kcore.kernels._parameters import FINITE, NON_NEGATIVE, Number, source
from kcore.kernels._parametrized import CALL, POWER
from kcore.kernels._properties import ND, PSD, UNKNOWN, Guarantees, Interval, psd_if_all
from kcore.kernels.combinators.wrapper import Function

_ROUNDING = 1e-12


def _least_value(function: Function, pair: Pair, needed: float) -> float:
    """A lower bound on the inner kernel: from its formula if that gives the `needed` one, or else from its values."""
    low = function.kernel._range(pair.x.width).low
    return low if low >= needed else _sides.extent(function.kernel._node(pair), pair).low


class Raised(Function):
    """``kernel ** exponent``. A fractional power needs values that are not negative."""

    exponent = Number(NON_NEGATIVE)

    _caveat = (
        "a power is guaranteed only if it is a whole one of a PSD kernel, or one up to 1 of a negative definite "
        "kernel that is known never to be negative"
    )

    def _expression(self) -> tuple[str, int]:
        return f"{self.kernel._source(CALL)} ** {source(self.exponent)}", POWER

    def _guarantees(self, n_features: int | None) -> Guarantees:
        inner = self.kernel._guarantees(n_features)
        if self.exponent in (0, 1):
            return inner if self.exponent else Guarantees.of_constant(1)
        if self.exponent % 1 == 0:
            return psd_if_all([inner])
        return ND if self.exponent < 1 and inner.nd and self.kernel._range(n_features).low >= 0 else UNKNOWN

    def _range(self, n_features: int | None) -> Interval:
        low, high = self.kernel._range(n_features)
        points = np.array([low, high, min(max(0, low), high)], np.float64)
        with np.errstate(over="ignore"):
            values = (points.clip(min=0) if self.exponent % 1 else points) ** float(self.exponent)
        return Interval(float(values.min()), float(values.max()))

    def _keeps_zeros(self) -> bool:
        return bool(self.exponent > 0)

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        if not 0 < threshold < 1 or not self.exponent:
            return super()._support(pair, threshold)
        return self.kernel._support(pair, threshold ** (1 / float(self.exponent)))

    def _base(self, pair: Pair) -> Node:
        node = self.kernel._node(pair)
        if self.exponent % 1 == 0:
            return node
        least = pair.once((id(self), "least"), lambda: _least_value(self, pair, 0))
        if least < -_ROUNDING:
            raise ValueError(
                f"{self!r} is a fractional power of values as low as {least:.6g}; they must not be negative"
            )
        return ops.clip(node, 0, math.inf)

    def _lower(self, pair: Pair) -> Node:
        return ops.power(self._base(pair), self.exponent)

    def _slope(self, pair: Pair) -> Node:
        if self.exponent == 0:
            return ops.constant(0)
        # Where k is 0 so is its derivative, which must not meet an infinite slope.
        base = ops.clip(self._base(pair), 1e-200, math.inf) if self.exponent < 1 else self._base(pair)
        return ops.affine(ops.power(base, float(self.exponent) - 1), self.exponent)


class Exp(Function):
    """exp(scale k), as ``kernel.exp(scale)`` builds it."""

    scale = Number(FINITE, default=1, is_learned=True)

    _caveat = "exp(scale k) is guaranteed only if scale k is PSD or CPD"

    def _expression(self) -> tuple[str, int]:
        return self._method("exp", *[self.scale] * (self.scale != 1))

    def _guarantees(self, n_features: int | None) -> Guarantees:
        return PSD if self.kernel._guarantees(n_features).scaled(self.scale).cpd else UNKNOWN

    def _range(self, n_features: int | None) -> Interval:
        exponents = self.kernel._range(n_features).times(Interval(float(self.scale), float(self.scale)))
        with np.errstate(over="ignore"):
            return Interval(*np.exp(exponents).tolist())

    def _lower(self, pair: Pair) -> Node:
        return ops.exp(self.kernel._node(pair), self.scale)

    def _slope(self, pair: Pair) -> Node:
        return ops.affine(self._node(pair), self.scale)

    def _derivatives(self, pair: Pair, name: str) -> list[Node]:
        return [ops.multiply(self._slope(pair), self.kernel._node(pair))]


class Log1p(Function):
    """``kernel.log1p()``. It needs values above -1."""

    _caveat = "log1p is guaranteed only for a negative definite kernel that is known never to be negative"

    def _expression(self) -> tuple[str, int]:
        return self._method("log1p")

    def _guarantees(self, n_features: int | None) -> Guarantees:
        return ND if self.kernel._guarantees(n_features).nd and self.kernel._range(n_features).low >= 0 else UNKNOWN

    def _range(self, n_features: int | None) -> Interval:
        return Interval(*(math.log1p(end) if end > -1 else -math.inf for end in self.kernel._range(n_features)))

    def _keeps_zeros(self) -> bool:
        return True

    def _lower(self, pair: Pair) -> Node:
        node = self.kernel._node(pair)
        if (least := _least_value(self, pair, -1 + _ROUNDING)) <= -1:
            raise ValueError(f"{self!r} takes the logarithm of 1 + k, but k is as low as {least:.6g}")
        return ops.log1p(node)

    def _slope(self, pair: Pair) -> Node:
        return ops.divide(ops.constant(1), ops.affine(self.kernel._node(pair), 1, 1))
