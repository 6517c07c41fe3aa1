"""All derivatives, from one reverse sweep. An operation states its own here, and a term in its row of the table.

A node's adjoint is the derivative of the root in that node's value. theta holds logarithms, so a number a that
follows it adds the adjoint times a df/da.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyder

from kcore._core.codes import Op
from kcore._graph import ops
from kcore._graph.amounts import Amount
from kcore._graph.nodes import Block, Defined, Leaf, Node, Operation, running_order


class ByFeature(NamedTuple):
    """Stands for many slots: the derivative in each is the node that comes with this, times one feature's share."""

    leaf: Leaf
    slots: np.ndarray


#: A slot or a ByFeature, and a part of the derivative in it.
Change = tuple[Any, Node]
_SPLIT_FEATURES = 8  # the core adds up shares a whole vector of features at a time


def derivatives(root: Node, slots: range) -> list[Node]:
    totals = summed(sweep(root, ops.constant(1), may_split=False))
    return [totals.get(slot) or ops.constant(0) for slot in slots]


def summed(changes: Iterable[Change]) -> dict[int, Node]:
    totals: dict[int, Node] = {}
    for slot, node in changes:
        totals[slot] = ops.add(totals[slot], node) if slot in totals else node
    return totals


def sweep(root: Node, seed: Node, may_split: bool) -> Iterator[Change]:
    """The parts of `seed` times the root's derivatives."""
    varying: dict[Node, None] = {}
    for node in running_order([root]):
        if _follows_theta(node) or any(source in varying for source in node.inputs):
            varying[node] = None
    adjoints = {root: seed}
    for node in reversed(varying):
        for target, change in _pulled_back(node, adjoints.pop(node), may_split):
            if not isinstance(target, Node):
                yield target, change
            elif target not in node.inputs:  # a definition, which is a graph of its own
                yield from sweep(target, change, may_split)
            elif target in varying:
                adjoints[target] = ops.add(adjoints[target], change) if target in adjoints else change


def _follows_theta(node: Node) -> bool:
    if isinstance(node, Operation):
        return bool(node.a.rates or node.b.rates or (node.constants is not None and node.constants.rates))
    if isinstance(node, Leaf):
        return bool(node.vectors.changes or (node.weights is not None and node.weights.rates))
    return bool(node.changes) if isinstance(node, Block) else isinstance(node, Defined)


def _pulled_back(node: Node, adjoint: Node, may_split: bool) -> Iterator[Change]:
    """What the node passes on to its inputs, its definition and its own slots."""
    if isinstance(node, Operation):
        yield from _of_operation(node, adjoint)
    elif isinstance(node, Leaf):
        yield from _of_leaf(node, adjoint, may_split)
    elif isinstance(node, Block):
        yield from ((target, ops.multiply(adjoint, change)) for target, change in node.changes)
    else:
        yield node.inputs[0], adjoint
        if isinstance(node, Defined):
            yield node.definition, adjoint


def _to_slots(amount: Amount, adjoint: Node, change: Node) -> Iterator[Change]:
    """`change` is the derivative in the logarithm of one number."""
    return ((slot, ops.multiply(adjoint, ops.affine(change, power))) for slot, power in amount.rates)


def _of_operation(node: Operation, adjoint: Node) -> Iterator[Change]:
    if node.op is Op.CONSTANT:
        yield from _to_slots(node.a, adjoint, ops.constant(node.a.value))
        return
    s, t = node.inputs[0], node.inputs[-1]
    if node.op in (Op.MULTIPLY, Op.CLIP_PRODUCT):
        yield from ((s, ops.multiply(adjoint, t)), (t, ops.multiply(adjoint, s)))
    elif node.op is Op.DIVIDE:
        quotient = ops.divide(adjoint, t)
        yield from ((s, quotient), (t, ops.affine(ops.multiply(quotient, node), -1)))
    elif node.op in _OF_INPUT:
        yield s, _OF_INPUT[node.op](adjoint, node, s)
        for n in range(len(node.constants.value) if node.constants is not None and node.constants.rates else 0):
            coefficient = node.constants[n]  # type: ignore[index]
            yield from _to_slots(coefficient, adjoint, ops.affine(ops.power(s, n), coefficient.value))
    else:
        adjoint = _OF_ARGUMENT[node.op](adjoint, node, s)
        for source, weight in zip(node.inputs, (node.a, node.b), strict=False):
            yield source, ops.affine(adjoint, weight.value)
            if weight.rates:
                yield from _to_slots(weight, adjoint, ops.affine(source, weight.value))
        if len(node.inputs) == 1 and node.b.rates:
            yield from _to_slots(node.b, adjoint, ops.constant(node.b.value))


def _of_whole_power(g: Node, y: Any, s: Node) -> Node:
    n = y.constants.value[0]
    return ops.multiply(g, ops.affine(ops.power(ops.affine(s, y.a.value, y.b.value), n - 1), n))


def _of_power(g: Node, y: Node, s: Node, exponent: float) -> Node:
    """At s = 0 a root's slope is infinite. It counts as 0, since s is at its least there and so does not change."""
    return ops.multiply(g, ops.affine(ops.over(y, s), exponent))


def _of_mixture(g: Node, y: Any, s: Node) -> Node:
    weights, rates = y.constants.value.reshape(-1, 2).T
    return ops.multiply(g, ops.affine(ops.exp_mixture(s, weights * rates, rates), -np.average(rates, weights=weights)))


# For y = f(s): the adjoint g of y, times f'. A clip only ever takes out rounding errors, so it counts as no change.
_OF_INPUT: dict[Op, Callable[[Node, Any, Node], Node]] = {
    Op.LOG: lambda g, y, s: ops.over(g, s),
    Op.TANH: lambda g, y, s: ops.multiply(g, ops.polynomial(y, [1, 0, -1])),
    Op.SQRT: lambda g, y, s: _of_power(g, y, s, 0.5),
    Op.CLIP: lambda g, y, s: g,
    Op.POWER: lambda g, y, s: _of_power(g, y, s, y.a.value),
    Op.POLYNOMIAL: lambda g, y, s: ops.multiply(g, ops.polynomial(s, polyder(y.constants.value))),
    Op.EXP_MIXTURE: _of_mixture,
    Op.PIECEWISE: lambda g, y, s: ops.multiply(g, ops.over(ops.piecewise(s, y.slopes()), s)),
}
# The same for y = f(u), where the argument u is a s + b, or a s + b t.
_OF_ARGUMENT: dict[Op, Callable[[Node, Any, Node], Node]] = {
    Op.AFFINE: lambda g, y, s: g,
    Op.ADD: lambda g, y, s: g,
    Op.EXP: lambda g, y, s: ops.multiply(g, y),
    Op.DECAY: lambda g, y, s: ops.multiply(g, y),
    Op.LOG1P: lambda g, y, s: ops.over(g, ops.affine(s, y.a.value, 1)),
    Op.COSPI: lambda g, y, s: ops.multiply(g, ops.affine(ops.cospi(s, y.a.value, y.b.value + 0.5), math.pi)),
    Op.RAMP: lambda g, y, s: ops.affine(ops.multiply(g, ops.is_positive(y)), -1),
    Op.COMPLEMENT: lambda g, y, s: ops.affine(g, -1),
    Op.WHOLE_POWER: _of_whole_power,
}


def _of_leaf(leaf: Leaf, adjoint: Node, may_split: bool) -> Iterator[Change]:
    term, vectors, weights = leaf.term, leaf.vectors, leaf.weights
    for slot, change in vectors.changes:
        assert term.in_points is not None
        yield slot, ops.multiply(adjoint, term.in_points(ops, replace(vectors, changes=()), change))
    if weights is None or not weights.rates:
        return
    features = range(vectors.n_features)
    if term.share is not None:
        shares = (term.share(ops, vectors.column(i), weights[i]) for i in features)
        yield reduce(ops.multiply if term.reduction == "product" else ops.add, shares), adjoint
    elif term.partial is not None:
        for i in [None] if weights.is_scalar else features:
            yield from _to_slots(weights if i is None else weights[i], adjoint, term.partial(ops, leaf, i))
    else:
        assert term.degree is not None
        for slots, power in weights.rates:
            scaled = ops.affine(adjoint, power * term.degree)
            if isinstance(slots, int):
                yield slots, ops.multiply(scaled, leaf)
            elif may_split and term.splits and not vectors.is_sparse and len(features) >= _SPLIT_FEATURES:
                yield ByFeature(leaf, slots), scaled
            else:
                yield from ((int(slots[i]), ops.multiply(scaled, _share(leaf, i))) for i in features if slots[i] >= 0)


def _share(leaf: Leaf, feature: int) -> Leaf:
    assert leaf.numbers is not None
    share = leaf.vectors.column(feature).leaf(leaf.term, leaf.numbers[feature], leaf.parameter)
    return share.keep_small_values() if leaf.keeps_small_values else share
