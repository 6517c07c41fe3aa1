"""Lower an expression to the engine's graph.

Where a rounding difference could change the result a lot, an expression is lowered `literally`, exactly as written.
That is the case inside a comparison, and inside a root whose argument could be negative. Elsewhere constants are moved
and merged, as in the built-in kernels.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from kcore._core.codes import Fold, Op, Source
from kcore._graph import ops, precision
from kcore._graph.amounts import Amount
from kcore._graph.bytecode import Weight, cell
from kcore._graph.encodings import SIDE, Encoding
from kcore._graph.graph import Graph
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import Node, Operation
from kcore._graph.pullbacks import fixed
from kcore._graph.terms import DOT, PLUS
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._prepare.points import Points
from kcore._prepare.side import Side
from kcore.kernels.formula.expression import REDUCTIONS, THETA, Expression, X, Y, is_moderate
from kcore.kernels.formula.patterns import as_in_numpy, tuned

#: Takes an expression and whether to lower it literally, and returns its node.
Lower = Callable[[Expression, bool], Node]

_FOLDS = {"sum": Fold.SUM, "prod": Fold.PRODUCT, "max": Fold.GREATEST}
_DIRECT = {"abs": Op.ABS, "minimum": Op.MINIMUM, "maximum": Op.MAXIMUM, "tanh": Op.TANH, "angle": Op.ANGLE}
_DIRECT |= {"less": Op.LESS, "same": Op.SAME, "multiply": Op.MULTIPLY}


class Lowering:
    """Lowers expressions for pairs of rows, or, if `on_diagonal`, expressions of x alone for each row with itself."""

    def __init__(self, vectors: Vectors, slots: range, on_diagonal: bool = False) -> None:
        self.vectors, self._slots, self._on_diagonal = vectors, slots, on_diagonal
        self.node: Lower = cache(self._node)
        self._alone = cache(lambda points: Lowering(replace(vectors, x=points, y=points), slots, on_diagonal=True))
        self._table, self._channel = cache(self._own_table), cache(self._own_channel)

    def _node(self, expression: Expression, literally: bool) -> Node:
        """Lower an expression whose value is a single number."""
        if expression.name in ("x", "y"):
            return _of_one_side(self.vectors.column(expression.data), expression.rows)
        if expression.rows in (X, Y) and not self._on_diagonal:
            return self._once_per_row(expression, literally)
        if expression.name not in REDUCTIONS or (not literally and expression.factored[1] is not expression):
            return _elementwise(expression, literally, self.node)
        match expression:
            case Expression("sum", (Expression("power", (Expression("x") as row, two)),)) if two.constant == 2:
                return self._channel(row).leaf(DOT)  # this rounds as x @ y does for equal rows

        def interpreted() -> Node:
            return self._interpreted(expression.operands[0], literally, _FOLDS[expression.name])

        return tuned(expression, literally, self._across, interpreted) or interpreted()

    def _once_per_row(self, expression: Expression, literally: bool) -> Node:
        slots = self._slots if expression.reads & THETA else range(0)
        points = self.vectors.x if expression.rows == X else self.vectors.y
        table = self._table(_as_x(expression), literally, points, slots)
        node = _of_one_side(sides.numbers_with_changes([table, table], slots), expression.rows)
        return node.but(is_singular=True, takes_nan=True)

    def _own_table(self, expression: Expression, literally: bool, points: Encoding, slots: range) -> Encoding:
        return Encoding(
            sides.own_values, SIDE, Graph([as_in_numpy(self._alone(points).node(expression, literally))]), slots
        )

    def _is_channel(self, vector: Expression) -> bool:
        """Return whether this is a channel: a vector that is computed in advance, once per row.

        A vector that a derivative must pass through is not a channel, and stays inside the term.
        """
        can_be_made = not (self._on_diagonal or self.vectors.are_moving or vector.reads & THETA)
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

        @cache
        def share(part: Expression, literally: bool) -> Node:
            if part.width is None and part.name != "number":
                return cell(Source.INPUT, inputs.setdefault(self.node(part, literally), len(inputs))).but(
                    is_singular=True
                )
            if self._is_channel(part):
                source = Source.X_ROW if part.rows == X else Source.Y_ROW
                return cell(source, channels.setdefault(_as_x(part), len(channels))).but(
                    is_singular=bool(part.operands)
                )
            return _elementwise(part, literally, share)

        node, width = share(term, literally), term.width or 0
        return Interpreted(self._side_by_side(list(channels), width), width, node, fold, list(inputs))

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


def _of_one_side(numbers: Vectors, side: int) -> Node:
    other: dict[str, Any] = {"y" if side == X else "x": Encoding(_zeros, SIDE)}
    changes = tuple((slot, replace(change, **other)) for slot, change in numbers.changes)
    return replace(numbers, changes=changes, **other).leaf(PLUS)


@fixed
def _zeros(side: Side) -> Points:
    return Points(np.zeros((len(side.sample), 1), np.float32))


def _made_rows(side: Side, graph: Graph) -> Points:
    return Points(sides.own_features(side, graph))


def _joined(*channels: Points) -> Points:
    return Points(np.hstack([points.values for points in channels]))


def _number(amount: Amount) -> Node:
    node = ops.constant(amount) if amount.is_scalar else Weight(amount)
    if is_moderate(amount) or amount.is_always(0):
        return node
    # NumPy holds it in float64, so no wider type is needed, even for an infinity.
    return node.but(precision=precision.DOUBLE, is_singular=not np.isfinite(amount.value).all())


def _times(coefficient: Amount, node: Node) -> Node:
    return ops.affine(node, coefficient) if coefficient.is_scalar else ops.multiply(_number(coefficient), node)


def _elementwise(expression: Expression, literally: bool, lower: Lower) -> Node:
    name = expression.name
    if name == "number":
        return _number(expression.data)
    if not literally and (node := _rearranged(expression, lower)):
        return node
    if name == "power":
        return _power(expression.operands[0], expression.operands[1], literally, lower)
    nodes = tuple(lower(operand, literally or name in ("less", "same")) for operand in expression.operands)
    if name in _DIRECT:
        return Operation(_DIRECT[name], nodes)
    if name in ("divide", "log", "log1p"):
        return getattr(ops, name)(*nodes).but(is_singular=True)
    if name in ("sin", "cos"):
        return ops.sine(nodes[0], name == "cos")
    return getattr(ops, name)(*nodes)  # add, subtract, keep or exp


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
    if exponent.constant is not None:
        known = exponent.data
    elif rest is not None:
        return _by_logarithm(lower(base, literally), lower(exponent, literally))
    is_whole = not np.any(known.value % 1)
    s = lower(base, literally or not (is_whole or base.is_non_negative))
    if not known.is_scalar:  # a whole exponent allows a negative base
        value = _by_logarithm(ops.absolute(s), _number(known))
        signs = np.select([known.value % 2 == 0, known.value % 2 == 1], [1, -1], np.nan)
        return value if base.is_non_negative else _signed(value, s, known.value, signs)
    value = _constant_power(s, known.value, base.is_non_negative)
    if known.rates:  # multiply by a factor that equals 1, but carries the derivative in the exponent
        change = ops.affine(ops.constant(known), 1, -known.value)
        size = ops.absolute(s)
        value = ops.multiply(value, _by_logarithm(ops.add(size, ops.same(size, ops.constant(0))), change, False))
    return value


def _signed(size: Node, s: Node, exponents: np.ndarray, signs: np.ndarray) -> Node:
    """Return s to one power per feature, given |s| to those powers. `signs` holds -1 to those powers."""
    is_negative = ops.less(s, ops.constant(0))
    value = ops.multiply(size, ops.affine(ops.keep(is_negative, _number(Amount(signs - 1))), 1, 1))
    # Only a first power has a slope at 0, which the logarithm would lose.
    return ops.add(value, ops.keep(ops.same(s, ops.constant(0)), ops.keep(Weight(Amount(1.0 * (exponents == 1))), s)))


def _by_logarithm(s: Node, exponent: Node, keeps_zero: bool = True) -> Node:
    logarithm = ops.log(s).but(is_singular=True)
    product = ops.multiply(exponent, logarithm)
    if not keeps_zero:
        return ops.exp(product)
    zero = ops.constant(0)
    is_zero_to_zero = ops.multiply(ops.same(s, zero), ops.same(exponent, zero))
    return ops.exp(ops.keep(ops.affine(is_zero_to_zero, -1, 1), product))


def _constant_power(s: Node, exponent: float, is_non_negative: bool) -> Node:
    if not abs(exponent) < 2**53:
        return _by_logarithm(s, _number(Amount(exponent)))
    if exponent < 0 and exponent % 0.5 == 0:
        return ops.divide(ops.constant(1), _constant_power(s, -exponent, is_non_negative)).but(is_singular=True)
    if exponent % 1 == 0.5 and exponent < 8:
        root = ops.sqrt(s) if is_non_negative else Operation(Op.ROOT, (s,)).but(is_singular=True)
        return ops.multiply(root, ops.power(s, exponent - 0.5))
    node = ops.power(s, exponent)
    return node.but(is_singular=True) if exponent % 1 and (exponent < 0 or not is_non_negative) else node
