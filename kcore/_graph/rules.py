"""The derivative of each operation. At a kink it is the mean of the slopes on the two sides, unless stated."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyder

from kcore._graph import ops
from kcore._graph.codes import Op
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Node, Operation

#: What is differentiated in, such as a node or an index in theta, and one term of that derivative.
Change = tuple[Any, Node]


def in_theta(coefficient: Coefficient, adjoint: Node, partial: Node) -> Iterator[Change]:
    """The derivatives in the entries of theta that a coefficient depends on, given the `partial` in its logarithm."""
    return ((index, ops.multiply(adjoint, ops.affine(partial, power))) for index, power in coefficient.exponents)


def of_operation(node: Operation, adjoint: Node) -> Iterator[Change]:
    if node.op is Op.CONSTANT:
        yield from in_theta(node.a, adjoint, ops.constant(node.a.detached))
        return
    s, t = node.inputs[0], node.inputs[-1]
    if node.op in (Op.MULTIPLY, Op.CLIP_PRODUCT):
        yield from ((s, ops.multiply(adjoint, t)), (t, ops.multiply(adjoint, s)))
    elif node.op is Op.DIVIDE:
        quotient = ops.divide(adjoint, t)
        yield from ((s, quotient), (t, ops.affine(ops.multiply(quotient, node), -1)))
    elif node.op is Op.UFUNC:
        yield from _of_ufunc(adjoint, node, s, t)
    elif node.op in _OF_TWO:
        yield from _OF_TWO[node.op](adjoint, s, t)
    elif node.op in _OF_INPUT:
        yield s, _OF_INPUT[node.op](adjoint, node, s)
        if node.constants is not None and node.constants.exponents:
            for n in range(len(node.constants.value)):
                coefficient = node.constants[n]
                yield from in_theta(coefficient, adjoint, ops.affine(ops.power(s, n), coefficient.detached))
    else:
        adjoint = _OF_ARGUMENT[node.op](adjoint, node, s)
        for source, weight in zip(node.inputs, (node.a, node.b), strict=False):
            yield source, ops.affine(adjoint, weight.detached)
            if weight.exponents:
                yield from in_theta(weight, adjoint, ops.affine(source, weight.detached))
        if len(node.inputs) == 1 and node.b.exponents:
            yield from in_theta(node.b, adjoint, ops.constant(node.b.detached))


def _of_whole_power(g: Node, y: Any, s: Node) -> Node:
    n = y.constants.value[0]
    return ops.multiply(g, ops.affine(ops.power(ops.affine(s, y.a.detached, y.b.detached), n - 1), n))


def _of_power(g: Node, y: Node, s: Node, exponent: float) -> Node:
    """At s = 0 a root's slope is infinite. It counts as 0, since s is at its minimum there and so does not change."""
    return ops.multiply(g, ops.affine(ops.over(y, s), exponent))


def _of_mixture(g: Node, y: Any, s: Node) -> Node:
    weights, rates = y.constants.value.reshape(-1, 2).T
    return ops.multiply(g, ops.affine(ops.exp_mixture(s, weights * rates, rates), -np.average(rates, weights=weights)))


def _of_choice(g: Node, s: Node, t: Node, low: Node, high: Node) -> list[Change]:
    """The adjoint goes to s where low < high, and to t where high < low. At a tie each gets half."""
    to_s = ops.multiply(g, ops.add(ops.less(low, high), ops.same(s, t), 1, 0.5))
    return [(s, to_s), (t, ops.subtract(g, to_s))]


def _of_angle(g: Node, s: Node, t: Node) -> list[Change]:
    quotient = ops.ratio(g, ops.add(ops.power(s, 2), ops.power(t, 2)))
    return [(s, ops.multiply(quotient, t)), (t, ops.affine(ops.multiply(quotient, s), -1))]


def _of_ufunc(g: Node, y: Operation, s: Node, t: Node) -> list[Change]:
    """An infinite slope at the end of a function's domain counts as 0, as that of a root does."""
    if y.ufunc is np.arctan2:
        return _of_angle(g, s, t)
    if y.ufunc is np.hypot:
        return [(leg, ops.multiply(g, ops.ratio(leg, y))) for leg in (s, t)]
    if y.ufunc in _SLOPES:
        return [(s, ops.multiply(g, _SLOPES[y.ufunc](y, s)))]
    if y.ufunc in _RECIPROCAL_SLOPES:
        return [(s, ops.ratio(g, _RECIPROCAL_SLOPES[y.ufunc](y, s)))]
    # A power. At a base of 0, only a first power has a slope. In the exponent, the sign is held fixed.
    is_zero = ops.same(s, ops.constant(0))
    in_base = ops.add(ops.multiply(t, ops.ratio(y, s)), ops.multiply(is_zero, ops.same(t, ops.constant(1))))
    in_exponent = ops.multiply(y, ops.log(ops.add(ops.absolute(s), is_zero)))
    return [(s, ops.multiply(g, in_base)), (t, ops.multiply(g, in_exponent))]


def _one_minus_square(s: Node) -> Node:
    return ops.multiply(ops.affine(s, -1, 1), ops.affine(s, 1, 1))


# For y = f(s), one of NumPy's functions: f', and 1 / f'.
_SLOPES: dict[np.ufunc, Callable[[Node, Node], Node]] = {
    np.exp: lambda y, s: y,
    np.exp2: lambda y, s: ops.affine(y, math.log(2)),
    np.expm1: lambda y, s: ops.exp(s),
    np.sin: lambda y, s: ops.sine(s, 1),
    np.cos: lambda y, s: ops.affine(ops.sine(s), -1),
    np.tan: lambda y, s: ops.polynomial(y, [1, 0, 1]),
    np.sinh: lambda y, s: ops.ufunc(np.cosh, s),
    np.cosh: lambda y, s: ops.ufunc(np.sinh, s),
    np.tanh: lambda y, s: _one_minus_square(y),
}
_RECIPROCAL_SLOPES: dict[np.ufunc, Callable[[Node, Node], Node]] = {
    np.log: lambda y, s: s,
    np.log2: lambda y, s: ops.affine(s, math.log(2)),
    np.log10: lambda y, s: ops.affine(s, math.log(10)),
    np.log1p: lambda y, s: ops.affine(s, 1, 1),
    np.arcsin: lambda y, s: ops.sqrt(_one_minus_square(s)),
    np.arccos: lambda y, s: ops.affine(ops.sqrt(_one_minus_square(s)), -1),
    np.arctan: lambda y, s: ops.polynomial(s, [1, 0, 1]),
    np.arcsinh: lambda y, s: ops.ufunc(np.cosh, y),
    np.arccosh: lambda y, s: ops.ufunc(np.sinh, y),
    np.arctanh: lambda y, s: _one_minus_square(s),
}
_OF_TWO: dict[Op, Callable[[Node, Node, Node], list[Change]]] = {
    Op.MINIMUM: lambda g, s, t: _of_choice(g, s, t, s, t),
    Op.MAXIMUM: lambda g, s, t: _of_choice(g, s, t, t, s),
    Op.LESS: lambda g, s, t: [],
    Op.SAME: lambda g, s, t: [],
    Op.KEEP: lambda g, s, t: [(t, ops.keep(s, g))],
    Op.ANGLE: _of_angle,
}
# For y = f(s): the adjoint g of y, times f'. A clip only ever takes out rounding errors, so it counts as no change.
_OF_INPUT: dict[Op, Callable[[Node, Any, Node], Node]] = {
    Op.LOG: lambda g, y, s: ops.over(g, s),
    Op.TANH: lambda g, y, s: ops.multiply(g, ops.polynomial(y, [1, 0, -1])),
    Op.SQRT: lambda g, y, s: _of_power(g, y, s, 0.5),
    Op.ROOT: lambda g, y, s: _of_power(g, y, s, 0.5),
    Op.IEEE_ROOT: lambda g, y, s: _of_power(g, y, s, 0.5),
    Op.ABS: lambda g, y, s: ops.multiply(g, ops.sign(s)),
    Op.SINE: lambda g, y, s: ops.multiply(g, ops.affine(ops.sine(s), -1) if y.a.value else ops.sine(s, 1)),
    Op.CLIP: lambda g, y, s: g,
    Op.POWER: lambda g, y, s: _of_power(g, y, s, y.a.value),
    Op.POLYNOMIAL: lambda g, y, s: ops.multiply(g, ops.polynomial(s, y.constants.map(polyder))),
    Op.EXP_MIXTURE: _of_mixture,
    Op.PIECEWISE: lambda g, y, s: ops.multiply(g, ops.over(ops.piecewise(s, y.slopes()), s)),
}
# The same for y = f(u), where the argument u is a s + b, or a s + b t.
_OF_ARGUMENT: dict[Op, Callable[[Node, Any, Node], Node]] = {
    Op.AFFINE: lambda g, y, s: g,
    Op.ADD: lambda g, y, s: g,
    Op.EXP: lambda g, y, s: ops.multiply(g, y),
    Op.DECAY: lambda g, y, s: ops.multiply(g, y),
    Op.LOG1P: lambda g, y, s: ops.over(g, ops.affine(s, y.a.detached, 1)),
    Op.COSPI: lambda g, y, s: ops.multiply(g, ops.affine(ops.cospi(s, y.a.detached, y.b.value + 0.5), math.pi)),
    Op.RAMP: lambda g, y, s: ops.affine(ops.multiply(g, ops.is_positive(y)), -1),
    Op.COMPLEMENT: lambda g, y, s: ops.affine(g, -1),
    Op.WHOLE_POWER: _of_whole_power,
}
