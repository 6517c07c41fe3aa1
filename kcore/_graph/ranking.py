"""Finds keys that order pairs as a node's values do, but are quicker to compute and never flatten out.

Most kernels are a monotone function of one leaf. Ranking by that leaf skips the function, can use a tree, and stays
right where the function has rounded to 0 or to 1.
"""

from functools import reduce
from typing import NamedTuple, TypeGuard

from kcore._graph import ops, terms
from kcore._graph.codes import Op
from kcore._graph.graph import Graph
from kcore._graph.linear import terms_of
from kcore._graph.nodes import DecreasingInDistance, Leaf, Node, Operation, Ordered, Split, running_order
from kcore._system import HAS_LONG_DOUBLE

_NEVER_NEGATIVE = {terms.SQUARED, terms.SCALED, terms.ABSOLUTE, terms.POWERED, terms.CHI2, terms.DIVERGENCE}
_NEVER_NEGATIVE |= {terms.GAUSSIAN, terms.HINGE_PRODUCT}
_KEEP_ZERO = Op.MULTIPLY, Op.CLIP_PRODUCT, Op.AFFINE, Op.WHOLE_POWER, Op.POWER, Op.SQRT, Op.CLIP
#: Scales a distance down until it can only tell apart values that are 0.
_TIE_BREAK = 1e-200


class _Trend(NamedTuple):
    """A function of the `base` that never falls (1), never rises (-1), or is constant (0)."""

    base: Node
    direction: int
    is_never_negative: bool

    def times(self, factor: float, shift: float = 0.0) -> "_Trend":
        sign = int(factor > 0) - int(factor < 0)
        return _Trend(self.base, sign * self.direction, self.is_never_negative and factor >= 0 and shift >= 0)

    def never_negative(self) -> "_Trend":
        return self._replace(is_never_negative=True)


def is_distance(node: Node) -> TypeGuard[Leaf]:
    """Whether it is a leaf that a tree can search by."""
    return isinstance(node, Leaf) and node.term in terms.DISTANCES


def ranking(node: Node) -> Node:
    """Keys that are in the order of the node's values, and that break its ties where it has flattened out."""
    base, direction, _ = _trend(node)
    if not direction:
        return ops.constant(0)
    weights = terms_of(base)[0]
    depths = [depth_of(term) for term, weight in weights.items() if weight > 0]
    if direction > 0 or len(depths) < len(weights) or not all(depths):
        return ops.affine(base, direction)
    # A constant in the sum would swallow small terms, so it is left out.
    total = reduce(ops.add, (ops.affine(term, weight) for term, weight in weights.items()))
    depth = reduce(ops.minimum, filter(None, depths))
    return ops.add(total, ops.keep(ops.same(total, ops.constant(0)), depth), -1, _TIE_BREAK)


def _trend(root: Node) -> _Trend:
    graph = Graph([root]).rewritten(_without_alias)
    trends: dict[Node, _Trend] = {}
    for node in graph.nodes:
        found = None
        if isinstance(node, Operation):
            found = _of_operation(node, [trends[source] for source in node.inputs])
        elif isinstance(node, DecreasingInDistance) and node.is_monotone:
            found = _trend(node.distance).times(-1).never_negative()
        elif isinstance(node, Split):
            own = _trend(node.definition)  # a search has a way with a plain distance in long double, but with no other
            found = own if is_distance(own.base) and HAS_LONG_DOUBLE else own._replace(base=node)
        elif isinstance(node, Ordered):
            found = _trend(node.keys).times(-1)
        trends[node] = found or _Trend(node, 1, _is_never_negative(node, [trends[each] for each in node.inputs]))
    return trends[graph.outputs[0]]


def _without_alias(node: Node) -> Node | None:
    is_plain = node.kind == "alias" and not isinstance(node, DecreasingInDistance | Ordered | Split)
    return node.inputs[0] if is_plain and node.inputs else None


def _of_operation(node: Operation, inputs: list[_Trend]) -> _Trend | None:
    op, a, b = node.op, node.a.value, node.b.value
    if op is Op.CONSTANT:
        return _Trend(node, 0, a >= 0)
    s, t = inputs[0], inputs[-1]
    if op is Op.AFFINE:
        return s.times(a, b)
    if op is Op.ADD:
        return _joint(s.times(a), t.times(b))
    if op in (Op.EXP, Op.DECAY):
        return s.times(a).never_negative()
    if op is Op.LOG1P:
        return s.times(a)
    if op in (Op.TANH, Op.SQRT, Op.ROOT):
        return s
    if op is Op.CLIP:  # a clip evens out rounding errors, so it stays if nothing else can be skipped
        return s._replace(is_never_negative=a >= 0) if s.base.kind == "leaf" or s.base is not node.inputs[0] else None
    if op is Op.WHOLE_POWER:
        s = s.times(a, b)
    if not (s.is_never_negative and t.is_never_negative):
        return None
    if op in (Op.MULTIPLY, Op.CLIP_PRODUCT):
        return _joint(s, t)
    if op is Op.DIVIDE:
        return _joint(s, t.times(-1).never_negative())
    if op is Op.POWER:
        return s.times(a).never_negative()
    has_no_minus = op is Op.POLYNOMIAL and node.constants is not None and node.constants.value.min() >= 0
    return s if op is Op.WHOLE_POWER or has_no_minus else None


def _joint(s: _Trend, t: _Trend) -> _Trend | None:
    """The trend of a function that rises with both s and t, or None if it has none."""
    is_never_negative = s.is_never_negative and t.is_never_negative
    if not (s.direction and t.direction):
        return (s if s.direction else t)._replace(is_never_negative=is_never_negative)
    is_same = s.base.key == t.base.key if isinstance(s.base, Leaf) and isinstance(t.base, Leaf) else s.base is t.base
    return _Trend(s.base, s.direction, is_never_negative) if is_same and s.direction == t.direction else None


def _is_never_negative(node: Node, inputs: list[_Trend]) -> bool:
    if isinstance(node, Leaf):
        return node.term in _NEVER_NEGATIVE and (node.numbers is None or node.numbers.min() >= 0)
    are_never_negative = bool(inputs) and all(each.is_never_negative for each in inputs)
    if not isinstance(node, Operation):
        return are_never_negative
    if node.op is Op.ADD:
        return are_never_negative and min(node.a.value, node.b.value) >= 0
    return node.op in (Op.RAMP, Op.COMPLEMENT) or (node.op is Op.MULTIPLY and are_never_negative)


def depth_of(root: Node) -> Node | None:
    """For a node that fades to 0, a distance that still ranks pairs there. For exp, it is minus the logarithm."""
    depths: dict[Node, Node | None] = {}
    for node in running_order([root]):
        inner = [depth for source in node.inputs if (depth := depths[source])]
        op, depths[node] = node.op if isinstance(node, Operation) else None, None
        if isinstance(node, DecreasingInDistance):
            depths[node] = node.distance
        elif isinstance(node, Operation) and op in (Op.EXP, Op.DECAY):
            depths[node] = ops.affine(node.inputs[0], -node.a.value)
        elif op is Op.ADD and len(inner) == 2:  # the term that fades last decides
            depths[node] = ops.minimum(*inner)
        elif inner and (node.kind == "alias" or op in _KEEP_ZERO or (op is Op.ADD and any(map(_is_zero, node.inputs)))):
            depths[node] = reduce(ops.add, inner)
    return depths[root]


def _is_zero(node: Node) -> bool:
    """Whether it is the constant 0, as noise is between two samples."""
    return isinstance(node, Operation) and node.op is Op.CONSTANT and node.a.value == 0
