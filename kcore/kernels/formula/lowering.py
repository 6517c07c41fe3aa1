"""Lower an expression to the engine's graph.

Each part is lowered in one of three ways, by how much a difference in rounding could change the result.

- Most are rearranged: constants are moved and merged, as in the built-in kernels.
- A part is lowered `literally`, step by step as written, if it may be negative under a root, a logarithm or a division.
  So is all that reads only one row, where it costs next to nothing.
- An `exact` part, such as one that is compared, also takes NumPy's own functions and its order of summation.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from kcore._graph import ops, precision
from kcore._graph.bytecode import Weight, cell
from kcore._graph.codes import Fold, Op, Source
from kcore._graph.coefficients import Coefficient
from kcore._graph.encodings import SIDE, Encoding
from kcore._graph.graph import Graph
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import Leaf, Node
from kcore._graph.pullbacks import fixed
from kcore._graph.terms import DOT, PLUS
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._prepare.points import Points
from kcore._prepare.side import Side
from kcore.kernels.formula.expression import COMPARISONS, REDUCTIONS, THETA, Expression, X, Y, is_moderate
from kcore.kernels.formula.functions import EXPANSIONS, TRANSCENDENTAL
from kcore.kernels.formula.patterns import as_in_numpy, tuned
from kcore.kernels.formula.tracing import expanded

#: Takes an expression and whether to lower it literally, and returns its node.
Lower = Callable[[Expression, bool], Node]

_FOLDS = {"sum": Fold.SUM, "prod": Fold.PRODUCT, "max": Fold.GREATEST}
_DIRECT = {"abs": Op.ABS, "minimum": Op.MINIMUM, "maximum": Op.MAXIMUM, "tanh": Op.TANH, "arctan2": Op.ANGLE}
_DIRECT |= {"less": Op.LESS, "same": Op.SAME, "multiply": Op.MULTIPLY}
#: NumPy has these exactly at round numbers, and their expansions don't.
_EXACT_AT_ROUND_NUMBERS = {"exp2", "log2", "log10"}


class Lowering:
    """Lowers expressions for pairs of rows, or, if `on_diagonal`, expressions of x alone for each row with itself."""

    def __init__(
        self, vectors: Vectors, indices: range, exact: frozenset[Expression], on_diagonal: bool = False
    ) -> None:
        self.vectors, self._theta_indices, self._exact, self._on_diagonal = vectors, indices, exact, on_diagonal
        self.node = self._shared(self._node)
        self._alone = cache(lambda points: Lowering(replace(vectors, x=points, y=points), indices, exact, True))
        self._table, self._channel = cache(self._own_table), cache(self._own_channel)

    def _shared(self, lower: Lower) -> Lower:
        """Give each expression one node for each way of lowering it."""
        cached = cache(lower)
        return lambda expression, literally: cached(expression, literally or expression in self._exact)

    def _node(self, expression: Expression, literally: bool) -> Node:
        """Lower an expression whose value is a single number."""
        if expression.name in ("x", "y"):
            return _of_one_side(self.vectors.column(expression.data), expression.rows)
        if expression.rows in (X, Y) and not self._on_diagonal:
            return self._once_per_row(expression)
        if expression.name not in REDUCTIONS or (not literally and expression.factored[1] is not expression):
            return self._elementwise(expression, literally, self.node)
        return self._reduction(expression, literally)

    def _elementwise(self, expression: Expression, literally: bool, lower: Lower) -> Node:
        name, operands = expression.name, expression.operands
        if name == "number":
            return _number(expression.data)
        if not literally and (node := _rearranged(expression, lower)):
            return node
        if ufunc := self._ufunc_for(expression, literally):
            return ops.ufunc(ufunc, *(lower(operand, True) for operand in operands))
        if name in EXPANSIONS:
            return lower(expanded(expression), literally)
        if name == "power" and operands[1].constant == 0.5 and expression in self._exact:
            return ops.ieee_root(lower(operands[0], True)).singular(not operands[0].is_non_negative)
        if name == "power":
            return _power(operands[0], operands[1], literally, lower)
        return _operation(expression, literally, lower)

    def _ufunc_for(self, expression: Expression, literally: bool) -> np.ufunc | None:
        """Return the function of NumPy's that must compute the expression, if the core's own won't do."""
        name, is_exact = expression.name, expression in self._exact
        if name != "power":
            is_needed = name in (TRANSCENDENTAL if is_exact else _EXACT_AT_ROUND_NUMBERS if literally else ())
            return getattr(np, name) if is_needed else None
        base, exponent = expression.operands
        if exponent.name == "number":
            is_needed = literally and bool(np.any(exponent.data.pinned().value % 0.5))
        else:
            is_needed = literally or not base.is_non_negative
        return expression.data if is_exact or is_needed else None

    def _reduction(self, expression: Expression, literally: bool) -> Node:
        (term,), is_dot = expression.operands, expression.data
        has_order = literally and expression.name == "sum" and term.name not in COMPARISONS

        def interpreted() -> Node:
            return self._interpreted(term, literally, Fold.PAIRWISE if has_order else _FOLDS[expression.name])

        if has_order and expression in self._exact and not is_dot:
            return interpreted()
        if self._on_diagonal:
            return self._own_dot(expression) or interpreted()
        return tuned(expression, literally, self._across, interpreted) or interpreted()

    def _own_dot(self, reduction: Expression) -> Node | None:
        """Return a row's dot product with itself from the loop that pairs use, so that equal rows round alike."""
        match reduction:
            case Expression("sum", (Expression("power", (s, two)),)) if two.constant == 2:
                t = s
            case Expression("sum", (Expression("multiply", (s, t)),)):
                pass
            case _:
                return None
        if not (self._can_be_channel(s) and self._can_be_channel(t)):
            return None
        return replace(self._channel(s).with_right(self._channel(t)).leaf(DOT), takes_nan=True)

    def _once_per_row(self, expression: Expression) -> Node:
        indices = self._theta_indices if expression.reads & THETA else range(0)
        points = self.vectors.x if expression.rows == X else self.vectors.y
        table = self._table(_as_x(expression), points, indices)
        node = _of_one_side(sides.numbers_with_derivatives([table, table], indices), expression.rows)
        return replace(node, is_singular=True, takes_nan=True)

    def _own_table(self, expression: Expression, points: Encoding, indices: range) -> Encoding:
        return Encoding(
            sides.own_values, SIDE, Graph([as_in_numpy(self._alone(points).node(expression, True))]), indices
        )

    def _is_channel(self, vector: Expression) -> bool:
        """Return whether this is a channel: a vector that is computed in advance, once per row."""
        return self._can_be_channel(vector) and not (self._on_diagonal and vector.operands)

    def _can_be_channel(self, vector: Expression) -> bool:
        """A vector that a derivative must pass through can't, and stays inside the term."""
        can_be_made = not (self.vectors.are_moving or vector.reads & THETA)
        return vector.width is not None and vector.rows in (X, Y) and (can_be_made or not vector.operands)

    def _own_channel(self, vector: Expression) -> Vectors:
        """Compute a vector that depends on x alone, for the rows of both sides."""
        if vector.name == "x":
            return self.vectors if vector.data == range(self.vectors.n_features) else self.vectors.columns(vector.data)
        made = cache(lambda points: Graph([as_in_numpy(self._alone(points)._interpreted(vector, True, Fold.APART))]))
        x, y = (Encoding(_made_rows, SIDE, made(points)) for points in (self.vectors.x, self.vectors.y))
        return Vectors(x, y, vector.width or 0)

    def _across(self, s: Expression, t: Expression) -> Vectors | None:
        """Return the points, if one vector is made from x and the other from y."""
        if not (self._is_channel(s) and self._is_channel(t)) or s.rows == t.rows:
            return None
        left, right = (s, t) if s.rows == X else (t, s)
        return self._channel(left).with_right(self._channel(right.mirrored))

    def _interpreted(self, term: Expression, literally: bool, fold: Fold) -> Interpreted:
        channels: dict[Expression, int] = {}
        inputs: dict[Node, int] = {}

        @self._shared
        def summand(part: Expression, literally: bool) -> Node:
            if part.width is None and part.name != "number":
                return cell(Source.INPUT, inputs.setdefault(self.node(part, literally), len(inputs))).singular()
            if self._is_channel(part):
                source = Source.X_ROW if part.rows == X else Source.Y_ROW
                return cell(source, channels.setdefault(_as_x(part), len(channels))).singular(bool(part.operands))
            return self._elementwise(part, literally, summand)

        node, width = summand(term, literally), term.width or 0
        return Interpreted.of(self._side_by_side(list(channels), width), width, node, fold, list(inputs))

    def _side_by_side(self, channels: list[Expression], width: int) -> Vectors:
        if len(channels) == 1:
            return self._channel(channels[0])
        if not any(channel.operands for channel in channels):  # even a term that reads no row needs points
            return self.vectors.columns(tuple(i for channel in channels for i in channel.data) or (0,) * width)
        parts = list(map(self._channel, channels))
        x, y = Encoding(_joined, *(part.x for part in parts)), Encoding(_joined, *(part.y for part in parts))
        return Vectors(x, y, width * len(parts))


def _as_x(expression: Expression) -> Expression:
    return expression if expression.rows == X else expression.mirrored


def _of_one_side(numbers: Vectors, side: int) -> Leaf:
    other: dict[str, Any] = {"y" if side == X else "x": Encoding(_zeros, SIDE)}
    derivatives = tuple((index, replace(derivative, **other)) for index, derivative in numbers.derivatives)
    return replace(numbers, derivatives=derivatives, **other).leaf(PLUS)


@fixed
def _zeros(side: Side) -> Points:
    return Points(np.zeros((len(side.sample), 1), np.float32))


def _made_rows(side: Side, graph: Graph) -> Points:
    return Points(sides.own_features(side, graph))


def _joined(*channels: Points) -> Points:
    return Points(np.hstack([points.values for points in channels]))


def _number(coefficient: Coefficient) -> Node:
    node = ops.constant(coefficient) if coefficient.is_scalar else Weight(coefficient)
    if is_moderate(coefficient) or coefficient.is_always(0):
        return node
    # NumPy holds it in float64, so no wider type is needed, even for an infinity.
    return replace(node, precision=precision.DOUBLE, is_singular=not np.isfinite(coefficient.value).all())


def _times(coefficient: Coefficient, node: Node) -> Node:
    return ops.affine(node, coefficient) if coefficient.is_scalar else ops.multiply(_number(coefficient), node)


def _operation(expression: Expression, literally: bool, lower: Lower) -> Node:
    name, operands = expression.name, expression.operands
    has_edge = name in ("divide", "log", "log1p", "arctan2") and not operands[-1].is_non_negative
    nodes = tuple(lower(operand, literally or has_edge or name in COMPARISONS) for operand in operands)
    if name in _DIRECT:
        return ops.apply(_DIRECT[name], nodes)
    if name == "divide":
        return _quotient(*nodes)
    if name in ("log", "log1p"):
        return getattr(ops, name)(*nodes).singular()
    if name in ("sin", "cos"):
        return ops.sine(nodes[0], name == "cos")
    return getattr(ops, name)(*nodes)  # add, subtract, keep or exp


def _quotient(s: Node, t: Node) -> Node:
    return replace(ops.divide(s, t), is_singular=True, may_cancel=True)


def _rearranged(expression: Expression, lower: Lower) -> Node | None:
    """Return an equivalent node with fewer or quicker operations, or None."""
    coefficient, rest = expression.factored
    if rest is not expression:
        return _times(coefficient, lower(rest, False)) if rest else _number(coefficient)
    match expression:
        case Expression("add" | "subtract", (s, t)):
            sign = 1 if expression.name == "add" else -1
            for shift, shift_sign, other, other_sign in ((t, sign, s, 1), (s, 1, t, sign)):
                if shift.width is None and shift.factored[1] is None:
                    return ops.affine(lower(other, False), other_sign, shift.factored[0] * shift_sign)
        case Expression("exp", (s,)):
            rate, rest = s.factored
            if rest and rest.is_non_negative and np.all(rate.value <= 0):
                return ops.decay(_times(-rate, lower(rest, False)), 1)
    return None


def _power(base: Expression, exponent: Expression, literally: bool, lower: Lower) -> Node:
    known, rest = exponent.factored
    if exponent.name == "number":
        known = exponent.data
    elif rest is not None:
        if base.constant and base.constant not in (1, math.inf):
            return ops.exp(lower(exponent, literally), math.log(base.constant))
        return _by_logarithm(lower(base, literally), lower(exponent, literally))
    known = known.pinned()
    has_edge = bool(np.any((known.value % 1 != 0) | (known.value < 0))) and not base.is_non_negative
    s = lower(base, literally or has_edge)
    if not known.is_scalar:  # a whole exponent allows a negative base
        value = _by_logarithm(ops.absolute(s), _number(known))
        signs = np.select([known.value % 2 == 0, known.value % 2 == 1], [1, -1], np.nan)
        return value if base.is_non_negative else _signed(value, s, known.value, signs)
    value = _constant_power(s, known.value, base.is_non_negative)
    if known.exponents:  # multiply by a factor that equals 1, but carries the derivative in the exponent
        change = ops.affine(ops.constant(known), 1, -known.value)
        size = ops.absolute(s)
        value = ops.multiply(value, _by_logarithm(ops.add(size, ops.same(size, ops.constant(0))), change, False))
    return value


def _signed(size: Node, s: Node, exponents: np.ndarray, signs: np.ndarray) -> Node:
    """Return s to one power per feature, given |s| to those powers. `signs` holds -1 to those powers."""
    is_negative = ops.less(s, ops.constant(0))
    value = ops.multiply(size, ops.affine(ops.keep(is_negative, _number(Coefficient(signs - 1))), 1, 1))
    # Only a first power has a slope at 0, which the logarithm would lose.
    return ops.add(
        value, ops.keep(ops.same(s, ops.constant(0)), ops.keep(Weight(Coefficient(1.0 * (exponents == 1))), s))
    )


def _by_logarithm(s: Node, exponent: Node, keeps_zero: bool = True) -> Node:
    logarithm = ops.log(s).singular()
    product = ops.multiply(exponent, logarithm)
    if not keeps_zero:
        return ops.exp(product)
    # The product is NaN for 0 times infinity, as in 0**0 and 1**inf, but the power is then 1.
    zero = ops.constant(0)
    has_zero = ops.maximum(ops.same(logarithm, zero), ops.same(exponent, zero))
    is_one = ops.less(ops.same(product, product), has_zero)
    return ops.exp(ops.keep(ops.affine(is_one, -1, 1), product))


def _constant_power(s: Node, exponent: float, is_non_negative: bool) -> Node:
    if not abs(exponent) < 2**53:
        return ops.ufunc(np.power, s, _number(Coefficient(exponent)))
    if exponent < 0 and exponent % 0.5 == 0:
        return _quotient(ops.constant(1), _constant_power(s, -exponent, is_non_negative))
    if exponent % 0.5 == 0.25 and 0 < exponent < 4:  # two roots are quicker than a logarithm and an exponential
        return _constant_power(_constant_power(s, 0.5, is_non_negative), 2 * exponent, True)
    if exponent % 1 == 0.5 and exponent < 8:
        root = ops.apply(Op.ROOT, (s,)).singular(not is_non_negative)
        return ops.multiply(root, ops.power(s, exponent - 0.5))
    node = ops.power(s, exponent)
    return node.singular() if exponent % 1 and (exponent < 0 or not is_non_negative) else node
