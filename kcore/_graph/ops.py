"""Element-wise operations on nodes, each in its cheapest accurate form."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kcore._graph import precision
from kcore._graph.codes import Op
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Node, Operation

Factor = Coefficient | float
_ZERO = Coefficient(0)


def apply(
    op: Op, inputs: tuple[Node, ...], a: Factor = _ZERO, b: Factor = _ZERO, constants: Coefficient | None = None
) -> Operation:
    a, b = Coefficient.of(a), Coefficient.of(b)
    level = max(precision.for_constant(a.value), precision.for_constant(b.value))
    if constants is not None:
        level = max(level, precision.for_constants(constants.value))
    return Operation(op, a, b, constants, inputs, precision=level)


def constant(value: Factor) -> Node:
    return apply(Op.CONSTANT, (), value)


def affine(s: Node, scale: Factor, shift: Factor = _ZERO) -> Node:
    scale, shift = Coefficient.of(scale), Coefficient.of(shift)
    if scale.is_always(1) and shift.is_always(0):
        return s
    source, factor = _unscaled(s, scale)
    return apply(Op.AFFINE, (source,), factor, shift)


def _unscaled(s: Node, weight: Factor) -> tuple[Node, Coefficient]:
    """A node and a factor whose product is weight * s. If s only scales its input, that is folded in to save a pass."""
    weight = Coefficient.of(weight)
    is_scaling = isinstance(s, Operation) and s.op is Op.AFFINE and s.b.is_always(0) and s.precision == precision.SINGLE
    if isinstance(s, Operation) and is_scaling and 1e-100 < abs(weight.value) < 1e100:
        return s.inputs[0], s.a * weight
    return s, weight


def _constant_of(s: Node) -> Coefficient | None:
    return s.a if isinstance(s, Operation) and s.op is Op.CONSTANT else None


def add(s: Node, t: Node, s_weight: Factor = 1.0, t_weight: Factor = 1.0) -> Node:
    (s, s_weight), (t, t_weight) = _unscaled(s, s_weight), _unscaled(t, t_weight)
    return apply(Op.ADD, (s, t), s_weight, t_weight)


def multiply(s: Node, t: Node) -> Node:
    for factor, other in ((_constant_of(s), t), (_constant_of(t), s)):
        if factor is not None:
            return affine(other, factor)
    return apply(Op.MULTIPLY, (s, t))


def multiply_within(s: Node, t: Node, low: float, high: float) -> Node:
    """s * t, for a product that only rounding could take past these bounds. If t is always 1, s must be within them."""
    if (factor := _constant_of(t)) is not None and factor.is_always(1):
        return multiply(s, t)
    return apply(Op.CLIP_PRODUCT, (s, t), low, high)


def divide(s: Node, t: Node) -> Operation:
    return apply(Op.DIVIDE, (s, t))


def over(s: Node, t: Node) -> Node:
    """s / t for t >= 0, with a floor under t that keeps 0 / 0 at 0."""
    return divide(s, clip(t, 1e-300, math.inf))


def exp(s: Node, scale: Factor = 1.0) -> Node:
    source, factor = _unscaled(s, scale)
    return apply(Op.EXP, (source,), factor)


def decay(s: Node, rate: Factor) -> Node:
    """exp(-rate * s), where neither is negative. It is quicker than `exp`."""
    source, factor = _unscaled(s, rate)
    return apply(Op.DECAY if factor.value >= 0 else Op.EXP, (source,), -factor)


def log(s: Node) -> Node:
    return apply(Op.LOG, (s,))


def log1p(s: Node, scale: Factor = 1.0) -> Node:
    return apply(Op.LOG1P, (s,), scale)


def tanh(s: Node) -> Node:
    return apply(Op.TANH, (s,))


def cospi(s: Node, scale: Factor = 1.0, shift: float = 0.0) -> Node:
    return apply(Op.COSPI, (s,), scale, shift)


def sinpi(s: Node, scale: Factor) -> Node:
    return cospi(s, scale, -0.5)


def sqrt(s: Node) -> Node:
    """The root, or 0 where rounding has made s negative."""
    return apply(Op.SQRT, (s,))


def ieee_root(s: Node) -> Node:
    """NumPy's root, bit for bit."""
    return apply(Op.IEEE_ROOT, (s,))


def ramp(s: Node, slope: Factor) -> Node:
    """1 - slope * s, kept between 0 and 1."""
    return apply(Op.RAMP, (s,), slope)


def complement(s: Node, slope: Factor) -> Node:
    """1 - slope * s, which only rounding could take past 0 or 1."""
    return apply(Op.COMPLEMENT, (s,), slope)


def clip(s: Node, low: float, high: float) -> Node:
    level = max(precision.for_constant(bound) for bound in (low, high, 0) if math.isfinite(bound))
    return replace(apply(Op.CLIP, (s,), low, high), precision=level)


def is_positive(s: Node) -> Node:
    """1 where s > 0, and 0 elsewhere. s must be 0 or at least 1e-40, as a difference from 1 is."""
    return clip(affine(s, 1e40), 0, 1)


def power(s: Node, exponent: float) -> Node:
    exponent = float(exponent)
    if exponent == 0:
        return constant(1)
    if exponent == 1:
        return s
    if exponent == 0.5:
        return sqrt(s)
    is_whole = exponent == int(exponent) and 1 < exponent < 2**53
    if not is_whole:
        # The rounding error of its logarithm grows with the magnitude of s.
        node = replace(apply(Op.POWER, (s,), exponent), precision=precision.DOUBLE)
    elif isinstance(s, Operation) and s.op is Op.AFFINE:
        node = apply(Op.WHOLE_POWER, s.inputs, s.a, s.b, Coefficient(np.array([exponent])))
    else:
        node = apply(Op.WHOLE_POWER, (s,), 1, 0, Coefficient(np.array([exponent])))
    return node.at_least(precision.for_amplification(abs(exponent)))


def polynomial(s: Node, coefficients: Coefficient | Sequence[float]) -> Node:
    """The sum of coefficients[i] s^i."""
    constants = coefficients if isinstance(coefficients, Coefficient) else Coefficient(np.array(coefficients, float))
    if len(constants.value) == 1:
        return constant(constants[0])
    if len(constants.value) == 2:
        return affine(s, constants[1], constants[0])
    return apply(Op.POLYNOMIAL, (s,), constants=constants)


def exp_mixture(s: Node, weights: np.ndarray, rates: np.ndarray) -> Node:
    """The weighted mean of exp(-rates[i] s), for s >= 0."""
    constants = Coefficient(np.column_stack([weights, rates]).ravel())
    return apply(Op.EXP_MIXTURE, (s,), constants=constants).at_least(precision.DOUBLE)


def piecewise(s: Node, rows: np.ndarray, low: float = -math.inf, high: float = math.inf) -> Operation:
    """The function of s >= 0 that a table's rows describe, kept between two bounds."""
    return replace(apply(Op.PIECEWISE, (s,), low, high), constants=Coefficient(rows), precision=precision.DOUBLE)


def subtract(s: Node, t: Node) -> Node:
    return add(s, t, 1, -1)


def absolute(s: Node) -> Node:
    return apply(Op.ABS, (s,))


def minimum(s: Node, t: Node) -> Node:
    return apply(Op.MINIMUM, (s, t))


def maximum(s: Node, t: Node) -> Node:
    return apply(Op.MAXIMUM, (s, t))


def less(s: Node, t: Node) -> Node:
    """1 where s < t, and 0 elsewhere."""
    return apply(Op.LESS, (s, t))


def same(s: Node, t: Node) -> Node:
    """1 where s = t, and 0 elsewhere."""
    return apply(Op.SAME, (s, t))


def sign(s: Node) -> Node:
    zero = constant(0)
    return subtract(less(zero, s), less(s, zero))


def keep(condition: Node, s: Node) -> Node:
    """s where the condition is not 0, and elsewhere 0, even if s is NaN there."""
    known = _constant_of(condition)
    return s if known is not None and known.value else apply(Op.KEEP, (condition, s))


def ratio(s: Node, t: Node) -> Node:
    """s / t, or 0 where t is 0."""
    return keep(t, divide(s, t).singular())


def sine(s: Node, quarter_turns: int = 0) -> Node:
    """sin(s), or with one quarter turn cos(s)."""
    return apply(Op.SINE, (s,), quarter_turns)


def ufunc(function: np.ufunc, *operands: Node) -> Node:
    """NumPy's own function, bit for bit. It is slower than the operations above, and may be undefined anywhere."""
    return replace(apply(Op.UFUNC, operands), ufunc=function, precision=precision.DOUBLE, is_singular=True)
