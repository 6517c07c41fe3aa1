"""Recognise the reductions that have a tuned loop in the table of terms, and decide how accurate they must be."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kcore._graph import ops, precision, terms
from kcore._graph.codes import Op
from kcore._graph.coefficients import Coefficient
from kcore._graph.graph import Graph
from kcore._graph.nodes import CustomGradient, Leaf, Node, Operation, running_order
from kcore._graph.pending import Branch
from kcore._graph.vectors import Vectors
from kcore._prepare.points import Points
from kcore.kernels.exponential import EXP_SENSITIVITY
from kcore.kernels.formula.expression import Expression, apply, number

#: Returns the points for two vectors, if one is made from x and the other from y, and otherwise None.
Across = Callable[[Expression, Expression], Vectors | None]

_DISTANCES = terms.SQUARED, terms.SCALED, terms.ABSOLUTE


def tuned(reduction: Expression, literally: bool, across: Across, general: Callable[[], Node]) -> Node | None:
    """Return a tuned node for the reduction, or None. `general` builds an equivalent node that suits any data."""
    (term,) = reduction.operands
    if reduction.name == "sum":
        weights, rest = (Coefficient(1), term) if literally else term.factored
        return _plain_sum(weights, rest, across) or (None if literally else _other_sum(weights, rest, across, general))
    return _product(term, across) if reduction.name == "prod" and not literally else None


def _difference(vector: Expression | None, across: Across) -> Vectors | None:
    return across(*vector.operands) if vector and vector.name == "subtract" else None


def _absolute(vector: Expression | None, across: Across) -> Vectors | None:
    return _difference(vector.operands[0], across) if vector and vector.name == "abs" else None


def _square(vector: Expression | None, across: Across) -> Vectors | None:
    is_square = vector and vector.name == "power" and vector.operands[1].constant == 2
    return _difference(vector.operands[0], across) if vector and is_square else None


def _plain_sum(weights: Coefficient, term: Expression | None, across: Across) -> Node | None:
    if points := _absolute(term, across):
        return points.leaf(terms.ABSOLUTE, weights).keep_small_values()
    if (points := _square(term, across)) and np.all(weights.value >= 0):
        leaf = points.leaf(terms.SQUARED) if weights.is_always(1) else points.leaf(terms.SCALED, weights**0.5)
        return leaf.keep_small_values()
    match term:
        case Expression("multiply", (s, t)):
            points = across(s if weights.is_always(1) else apply("multiply", number(weights), s), t)
            return replace(points.leaf(terms.DOT), takes_nan=True) if points else None
        case Expression("same", (s, t)) if points := across(s, t):
            return points.leaf(terms.EQUAL, weights)
    return None


def _other_sum(
    weights: Coefficient, term: Expression | None, across: Across, general: Callable[[], Node]
) -> Node | None:
    match term:
        case Expression("power", (s, t)) if (p := t.constant or 0) > 0 and p % 0.5 and (points := _absolute(s, across)):
            return points.leaf(terms.POWERED, weights, p).keep_small_values()
        case _ if not weights.is_always(1):
            return None
        case Expression("exp", (s,)) if np.all(s.factored[0].value <= 0) and (points := _square(s.factored[1], across)):
            return points.leaf(terms.GAUSSIAN, -s.factored[0])
        case Expression("minimum", (s, t)) if not (s.operands or t.operands) and (points := across(s, t)):
            return points.leaf(terms.SMALLER)
        case Expression("divide", (s, t)) if s.constant is not None and (
            node := _cauchy(s.constant, t, across, general)
        ):
            return node
        case Expression("power", (s, t)) if t.constant == -1 and (node := _cauchy(1, s, across, general)):
            return node
        case Expression("minimum", (s, t)):
            distance, cap = (s, t) if s.rows else (t, s)
            is_fixed = cap.name == "number" and not cap.reads
            if is_fixed and (points := _absolute(distance, across)) and not points.are_moving:
                return points.leaf(terms.CAPPED, 1.0, second_weights=cap.data.value)
        case Expression("divide", (s, Expression("add", sizes))):
            # These loops treat 0 / 0 as 0 and use absolute values in the denominator, so they suit only some data.
            if _absolute(s, across) and set(sizes) == {apply("abs", row) for row in s.operands[0].operands}:
                return _unless_zeros(_absolute(s, across), terms.RELATIVE, general())
            if _square(s, across) and set(sizes) == set(s.operands[0].operands):
                return _unless_zeros(_square(s, across), terms.CHI2, general())
    return None


def _cauchy(numerator: float, divisor: Expression, across: Across, general: Callable[[], Node]) -> Node | None:
    """For a sum of numerator / (a + b (x - y)^2). Several features share one division, so none may be huge."""
    if divisor.name != "add":
        return None
    shift, square = sorted(divisor.operands, key=lambda each: each.rows)
    (a, other), (b, rest) = shift.factored, square.factored
    if other or not a.is_scalar or not (points := _square(rest, across)) or points.are_moving:
        return None
    if not (a.holds(_is_usual) and b.holds(_is_usual) and 1e-50 < abs(numerator) < 1e50):
        return None
    plain, rates = general(), b * (1 / a)
    if rates.is_scalar and not rates.is_variable:  # a leaf's parameter can't follow theta
        leaf = points.leaf(terms.CAUCHY, None, 1 / rates.value)
    else:
        leaf = points.leaf(terms.SCALED_CAUCHY, (rates**0.5).detached)
    quick = CustomGradient(ops.affine(leaf, (numerator / a).detached), plain)
    return Branch(plain, _are_moderate, leaf.reads, alternative=quick)


def _is_usual(numbers: Any) -> bool:
    return bool(np.all((numbers > 1e-15) & (numbers < 1e15)))


def _are_moderate(x: Points, y: Points) -> bool:
    return max(x.largest, y.largest) < 1e19


def _unless_zeros(points: Vectors | None, term: terms.Term, general: Node) -> Node:
    assert points is not None
    leaf = points.leaf(term).keep_small_values()
    return Branch(general, partial(_has_no_zero_sums, term), leaf.reads, alternative=leaf)


def _has_no_zero_sums(term: terms.Term, x: Points, y: Points) -> bool:
    has_right_signs = term is terms.RELATIVE or min(x.values.min(initial=0), y.values.min(initial=0)) >= 0
    return has_right_signs and (x.values.all() or y.values.all())


def _product(term: Expression, across: Across) -> Node | None:
    match term:
        case Expression("cos", (s,)) if points := _difference(s.factored[1], across):
            return points.leaf(terms.COSINE_PRODUCT, s.factored[0] / math.pi)
        case Expression("add", (s, t)) if 1 in (s.constant, t.constant):
            weights, rest = (t if s.constant == 1 else s).factored
            if rest and rest.name == "multiply" and (points := across(*rest.operands)):
                return points.leaf(terms.SUBSETS, weights)
        case Expression("maximum", (s, t)) if 0 in (s.constant, t.constant):
            hinge = t if s.constant == 0 else s
            if hinge.name == "subtract" and hinge.operands[0].constant == 1:
                scales, rest = hinge.operands[1].factored
                if np.all(scales.value >= 0) and (points := _absolute(rest, across)) and not points.are_moving:
                    return points.leaf(terms.HINGE_PRODUCT, scales)
    return None


def as_in_numpy(node: Node) -> Node:
    """Run the node in float64, with no retry in long double after a NaN, which would change other pairs' rounding."""
    message = (
        "Formula's function is not finite at some pairs of rows. Give it a value there with np.where. If it raises a "
        "negative number to a learned power, keep that exponent whole with with_bounds(name='fixed')."
    )
    return replace(node.at_least(precision.DOUBLE), undefined=message)


def with_accuracy(root: Node) -> Node:
    """Choose the precision. A formula that can't magnify its distances' errors may use dot products and float32."""
    amplifications: dict[Node, float] = {}
    for node in running_order([root]):
        amplifications[node] = _amplification(node, [amplifications[source] for source in node.inputs])
    top = root
    while isinstance(top, Operation) and top.op is Op.AFFINE and not top.b.value:
        top = top.inputs[0]
    is_decay = isinstance(top, Operation) and top.op is Op.DECAY
    sensitivity = EXP_SENSITIVITY * amplifications[top.inputs[0]] if is_decay else amplifications[top]
    if not sensitivity <= 8:
        return as_in_numpy(root)
    return Graph([root]).rewritten(partial(_with_sensitivity, sensitivity)).outputs[0]


def _with_sensitivity(sensitivity: float, node: Node) -> Node | None:
    return replace(node, sensitivity=sensitivity) if isinstance(node, Leaf) else None


def _amplification(node: Node, inner: list[float]) -> float:
    """Bound the factor by which a node magnifies the distances' relative errors. It is inf if it may be negative."""
    if isinstance(node, Leaf):
        return 1 if node.term in _DISTANCES and (node.numbers is None or node.numbers.min() >= 0) else math.inf
    if not isinstance(node, Operation) or node.b.value < 0 or (node.a.value < 0 and node.op is not Op.POWER):
        return math.inf
    if node.op in (Op.CONSTANT, Op.AFFINE, Op.ADD, Op.LOG1P):
        return max(inner, default=0)
    if node.op is Op.WHOLE_POWER and node.constants is not None:
        return node.constants.value[0] * inner[0]
    factors = {Op.MULTIPLY: 1, Op.DIVIDE: 1, Op.SQRT: 0.5, Op.ROOT: 0.5, Op.POWER: abs(node.a.value)}
    return factors[node.op] * sum(inner) if node.op in factors else math.inf
