"""All derivatives, from one reverse sweep. An operation states its own in rules.py, and a term in its row of the table.

A node's adjoint is the derivative of the root with respect to that node's value. theta holds logarithms, so a learned
number a contributes the adjoint times a df/da.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from kcore._graph import ops
from kcore._graph.bytecode import Cell, Weight
from kcore._graph.codes import Fold, Source
from kcore._graph.coefficients import Coefficient
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import Block, CustomGradient, Leaf, Node, Operation, running_order
from kcore._graph.pullbacks import NoDerivative, is_fixed
from kcore._graph.rules import Change, in_theta, of_operation
from kcore._graph.terms import DOT

_SPLIT_FEATURES = 8  # the core adds up summands a whole vector of features at a time
_ROUNDING = 2e-15


class ByFeature(NamedTuple):
    """The derivatives in one weight for each feature: the adjoint times that feature's summand."""

    leaf: Leaf
    indices: np.ndarray


class InPoints(NamedTuple):
    """One term of dK/dX: the adjoint times a feature's partial derivative, which is the summand of `slope`."""

    slope: Interpreted
    side: Source
    channel: int


def derivatives(root: Node, indices: range) -> list[Node]:
    totals = summed(sweep(root, ops.constant(1)))
    return [totals.get(index) or ops.constant(0) for index in indices]


def summed(changes: Iterable[Change]) -> dict[Any, Node]:
    totals: dict[Any, Node] = {}
    for target, node in changes:
        totals[target] = ops.add(totals[target], node) if target in totals else node
    return totals


def sweep(root: Node, seed: Node, may_split: bool = False, moving: Collection[Source] = ()) -> Iterator[Change]:
    """The parts of `seed` times the root's derivatives: in theta, and in the points of the sides that are `moving`."""
    varying: dict[Node, None] = {}
    singular: set[Node] = set()
    for node in running_order([root]):
        if _follows_theta(node) or _moves(node, moving) or any(source in varying for source in node.inputs):
            varying[node] = None
        if node.is_singular or not singular.isdisjoint(node.inputs):
            singular.add(node)
    adjoints, cancelling = {root: seed}, _where_slopes_cancel(varying)
    for node in reversed(varying):
        if (adjoint := adjoints.pop(node, None)) is None:  # only comparisons read it
            continue
        for target, change in _pulled_back(node, adjoint, may_split, moving):
            if node in singular and change is not adjoint:  # where the node's value is unused, so is its slope
                change = ops.keep(adjoint, change)
            if isinstance(target, InPoints) and node in singular:
                yield target._replace(slope=target.slope.singular()), change
            elif not isinstance(target, Node):
                yield target, change
            elif target not in node.inputs:  # a separate graph; a definition would count the points' part twice
                yield from sweep(target, change, may_split, moving if isinstance(node, Block) else ())
            elif target in varying:
                add = _add_or_cancel if target in cancelling else ops.add
                adjoints[target] = add(adjoints[target], change) if target in adjoints else change


def _where_slopes_cancel(nodes: Iterable[Node]) -> set[Node]:
    """The nodes on which the divisor of a quotient such as sin(r) / r depends."""
    divisors = [node.inputs[1] for node in nodes if isinstance(node, Operation) and node.may_cancel]
    return {node for node in running_order(divisors) if not isinstance(node, Cell)}


def _add_or_cancel(s: Node, t: Node) -> Node:
    """s + t, or 0 if that is only their rounding error. Near r = 0 the parts of sin(r) / r's slope grow as 1 / r."""
    total = ops.add(s, t)
    is_noise = ops.less(ops.absolute(total), ops.affine(ops.absolute(s), _ROUNDING))
    return ops.keep(ops.affine(is_noise, -1, 1), total)


def _follows_theta(node: Node) -> bool:
    if isinstance(node, Operation | Interpreted | Weight):
        return any(each.exponents for each in node.coefficients())
    if isinstance(node, Leaf):
        return bool(node.vectors.derivatives or (node.weights is not None and node.weights.exponents))
    return bool(node.derivatives) if isinstance(node, Block) else isinstance(node, CustomGradient)


def _moves(node: Node, moving: Collection[Source]) -> bool:
    if isinstance(node, Cell):
        return node.source in moving
    return bool(moving and (isinstance(node, Block) or (isinstance(node, Leaf) and _moving_sides(node, moving))))


def _moving_sides(leaf: Leaf, moving: Collection[Source]) -> list[Source]:
    return [side for side in (Source.X_ROW, Source.Y_ROW) if side in moving and not is_fixed(leaf.reads[side])]


def _pulled_back(node: Node, adjoint: Node, may_split: bool, moving: Collection[Source]) -> Iterator[Change]:
    """What the node passes on to its inputs, its definition, theta and its points."""
    if isinstance(node, Operation):
        yield from of_operation(node, adjoint)
    elif isinstance(node, Cell | Weight):
        yield (node.source, node.index) if isinstance(node, Cell) else node.coefficient, adjoint
    elif isinstance(node, Interpreted):
        yield from _through_summand(node, node, adjoint, _moving_sides(node, moving))
    elif isinstance(node, Leaf):
        yield from _in_weights(node, adjoint, may_split)
        yield from _in_points(node, adjoint, _moving_sides(node, moving))
    elif isinstance(node, Block):
        if moving and (node.reads or not node.derivatives):
            raise NoDerivative
        yield from ((target, ops.multiply(adjoint, change)) for target, change in node.derivatives)
    else:
        yield node.inputs[0], adjoint
        if isinstance(node, CustomGradient):
            yield node.definition, adjoint


def _in_weights(leaf: Leaf, adjoint: Node, may_split: bool) -> Iterator[Change]:
    term, vectors, weights = leaf.term, leaf.vectors, leaf.weights
    for index, change in vectors.derivatives:
        assert term.with_points is not None
        yield index, ops.multiply(adjoint, term.with_points(ops, replace(vectors, derivatives=()), change))
    if weights is None or not weights.exponents:
        return
    features = range(vectors.n_features)
    if term.summand is not None:
        summands = (term.summand(ops, vectors.column(i), weights[i]) for i in features)
        yield reduce(ops.multiply if term.reduction == "product" else ops.add, summands), adjoint
    elif term.partial is not None:
        for i in [None] if weights.is_scalar else features:
            yield from in_theta(weights if i is None else weights[i], adjoint, term.partial(ops, leaf, i))
    else:
        assert term.degree is not None
        for indices, power in weights.exponents:
            scaled = ops.affine(adjoint, power * term.degree)
            if isinstance(indices, int):
                yield indices, ops.multiply(scaled, leaf)
            elif may_split and term.splits and not vectors.is_sparse and len(features) >= _SPLIT_FEATURES:
                yield ByFeature(leaf, indices), scaled
            else:
                yield from (
                    (int(indices[i]), ops.multiply(scaled, _summand(leaf, i))) for i in features if indices[i] >= 0
                )


def _summand(leaf: Leaf, feature: int) -> Leaf:
    assert leaf.per_feature is not None
    summand = leaf.vectors.column(feature).leaf(leaf.term, leaf.per_feature.map(_one_of, feature), leaf.parameter)
    return summand.keep_small_values() if leaf.keeps_small_values else summand


def _one_of(weights: np.ndarray, feature: int) -> np.ndarray:
    return weights[feature : feature + 1]


def _in_points(leaf: Leaf, adjoint: Node, sides: list[Source]) -> Iterator[Change]:
    if not sides:
        return
    if leaf.term.formula is not None:
        yield from _through_summand(Interpreted.like(leaf), leaf, adjoint, sides)
    elif leaf.term.slope is not None:
        for i in range(leaf.vectors.n_features):
            slope = ops.multiply(adjoint, leaf.term.slope(ops, leaf, i))
            yield from _in_points(leaf.vectors.column(i).leaf(DOT), slope, sides)
    else:
        raise NoDerivative


def _through_summand(leaf: Interpreted, value: Node, adjoint: Node, sides: list[Source]) -> Iterator[Change]:
    """The same sweep, on the graph of a term. `value` is a node with the leaf's values."""
    for factor, seed, more_inputs in _as_sums(leaf, value):
        g = ops.multiply(adjoint, factor)
        for target, slope in summed(sweep(leaf.summand, seed, moving=[*sides, Source.INPUT])).items():
            total = leaf.with_summand(slope, more_inputs=more_inputs)
            if isinstance(target, int):
                yield target, ops.multiply(g, total)
            elif isinstance(target, Coefficient):
                for i in range(leaf.n_features):
                    yield from in_theta(target[i], g, ops.affine(total.on_feature(i), target[i].detached))
            elif target[0] is Source.INPUT:
                yield leaf.inputs[target[1]], ops.multiply(g, total)
            else:
                yield InPoints(total, *target), g


def _as_sums(leaf: Interpreted, value: Node) -> list[tuple[Node, Node, tuple[Node, ...]]]:
    """Write the derivative of a leaf's fold as weighted sums, over the features, of the summands' derivatives.

    For each sum, returns its factor for the pair, its factor for each feature, and any inputs that the latter needs
    beyond the leaf's own.
    """
    summand, zero, one = leaf.summand, ops.constant(0), ops.constant(1)
    if leaf.fold in (Fold.SUM, Fold.PAIRWISE):
        return [(one, one, ())]
    if leaf.fold is Fold.GREATEST:  # features that tie count equally
        is_greatest = ops.same(summand, leaf.next_input)
        return [(ops.divide(one, leaf.with_summand(is_greatest, more_inputs=[value])), is_greatest, (value,))]
    # The product of the other features is the whole product over this one. If one summand is 0, only it has a slope.
    is_zero = ops.same(summand, zero)
    n_zeros, rest = leaf.with_summand(is_zero), leaf.with_summand(ops.add(summand, is_zero), Fold.PRODUCT)
    return [
        (ops.keep(ops.same(n_zeros, zero), rest), ops.ratio(one, summand), ()),
        (ops.keep(ops.same(n_zeros, one), rest), is_zero, ()),
    ]
