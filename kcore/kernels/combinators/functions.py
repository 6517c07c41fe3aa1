"""Powers, exponentials and logarithms of a kernel."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from kcore._graph import ops
from kcore._graph.graph import Graph
from kcore._graph.nodes import Node
from kcore._graph.pending import Check
from kcore._kernel import sides
from kcore._kernel.distances import DistanceParts, own_squared_distance
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import FINITE, NON_NEGATIVE, Number, source
from kcore._kernel.parametrized import CALL, POWER
from kcore._kernel.properties import ND, PSD, UNKNOWN, Guarantees, Interval, Traits, psd_if_all
from kcore._prepare.side import Pair
from kcore._prepare.support import Support
from kcore.kernels.combinators.wrapper import Wrapper

_ROUNDING = 1e-12


def _bounded_below(needed: float, wrapper: Wrapper, inputs: Inputs, check: Callable[[float], None]) -> Node:
    """Return the inner kernel's node. Unless it is known to be at least `needed`, pass its least value to `check`."""
    node = inputs.node(wrapper.kernel)
    if inputs.range_of(wrapper.kernel, inputs.width, lambda values: values.low >= needed):
        return node
    inputs.pin(wrapper.kernel)  # the check is made once
    return Check(node, partial(_check_minimum, check))


def _check_minimum(check: Callable[[float], None], pair: Pair, node: Node) -> None:
    check(sides.extent(pair, Graph([node])).low)


class Raised(Wrapper):
    """A kernel raised to a power. Build it with `kernel ** exponent`.

    Parameters
    ----------
    kernel : Kernel
        The kernel whose values are raised to the power.
    exponent : float
        The power, at least 0. If it is fractional, the kernel's values must not be negative.
    """

    exponent = Number(NON_NEGATIVE)

    def _expression(self) -> tuple[str, int]:
        return f"{self.kernel._source(CALL)} ** {source(self.exponent)}", POWER

    def _traits(self, n_features: int | None) -> Traits:
        inner = self.kernel._traits(n_features)
        if self.exponent in (0, 1):
            guarantees = inner.guarantees if self.exponent else Guarantees.of_constant(1)
        elif self.exponent % 1 == 0:
            guarantees = psd_if_all([inner.guarantees])
        else:
            guarantees = ND if self.exponent < 1 and inner.guarantees.nd and inner.values.low >= 0 else UNKNOWN
        points = np.array([*inner.values, min(max(0, inner.values.low), inner.values.high)], np.float64)
        with np.errstate(over="ignore"):
            powers = (points.clip(min=0) if self.exponent % 1 else points) ** float(self.exponent)
        caveat = (
            "a power is guaranteed only for a whole exponent and a PSD kernel, or for an exponent up to 1 and a "
            "negative definite kernel that is known never to be negative"
        )
        return self._like(inner, guarantees, Interval(float(powers.min()), float(powers.max())), caveat)

    def _keeps_zeros(self) -> bool:
        return bool(self.exponent > 0)

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        if not 0 < threshold < 1 or not self.exponent:
            return super()._support(inputs, threshold)
        return inputs.support(self.kernel, threshold ** (1 / float(self.exponent)))

    def _build(self, inputs: Inputs) -> Node:
        if self.exponent % 1 == 0:
            return ops.power(inputs.node(self.kernel), self.exponent)
        return ops.power(ops.clip(_bounded_below(0, self, inputs, self._check_domain), 0, math.inf), self.exponent)

    def _squared_distance(self, inputs: Inputs) -> Node | None:
        if self.exponent % 1 or not 1 <= self.exponent <= 10**6 or not own_squared_distance(self.kernel, inputs):
            return None
        return DistanceParts.of(self.kernel, inputs).power(int(self.exponent)).squared_distance

    def _check_domain(self, lowest: float) -> None:
        if lowest < -_ROUNDING:
            raise ValueError(
                f"{self!r} is a fractional power of values as low as {lowest:.6g}; they must not be negative"
            )


class Exp(Wrapper):
    """The exponential of a kernel, `exp(scale * k(x, y))`. Build it with `kernel.exp(scale)`.

    Parameters
    ----------
    kernel : Kernel
        The kernel k.
    scale : float
        The factor on the kernel's values. It may be negative.
    """

    scale = Number(FINITE, default=1, is_learned=True).in_length(None)
    _METHOD = "exp"

    def _traits(self, n_features: int | None) -> Traits:
        inner, scale = self.kernel._traits(n_features), float(self.scale)
        with np.errstate(over="ignore"):
            ends = Interval(*np.exp(inner.values.times(Interval(scale, scale))).tolist())
        guarantees = PSD if inner.guarantees.scaled(scale).cpd else UNKNOWN
        return self._like(inner, guarantees, ends, "exp(scale k) is guaranteed only if scale k is PSD or CPD")

    def _build(self, inputs: Inputs) -> Node:
        return ops.exp(inputs.node(self.kernel), inputs.coefficient(self, "scale"))


class Log1p(Wrapper):
    """The logarithm of one plus a kernel, `log(1 + k(x, y))`. Build it with `kernel.log1p()`.

    Parameters
    ----------
    kernel : Kernel
        The kernel k. Its values must be above -1.
    """

    _METHOD = "log1p"

    def _traits(self, n_features: int | None) -> Traits:
        inner = self.kernel._traits(n_features)
        return self._like(
            inner,
            ND if inner.guarantees.nd and inner.values.low >= 0 else UNKNOWN,
            Interval(*(math.log1p(end) if end > -1 else -math.inf for end in inner.values)),
            "log1p is guaranteed only for a negative definite kernel that is known never to be negative",
        )

    def _keeps_zeros(self) -> bool:
        return True

    def _build(self, inputs: Inputs) -> Node:
        return ops.log1p(_bounded_below(-1 + _ROUNDING, self, inputs, self._check_domain))

    def _check_domain(self, lowest: float) -> None:
        if lowest <= -1:
            raise ValueError(f"{self!r} takes the logarithm of 1 + k, but k is as low as {lowest:.6g}")
