"""Reads a node as a weighted sum, to find the inner products among its terms."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from operator import attrgetter

from kcore._graph.codes import Op
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Leaf, Node, Operation, running_order
from kcore._graph.vectors import Vectors


def _is_linear(node: Node) -> bool:
    return isinstance(node, Operation) and node.op in (Op.CONSTANT, Op.AFFINE, Op.ADD)


def terms_of(
    node: Node, value_of: Callable[[Coefficient], float] = attrgetter("value")
) -> tuple[dict[Node, float], float]:
    """The node as a weighted sum: each term with its weight, and a constant."""
    weights: dict[Node, float] = defaultdict(float, {node: 1.0})
    constant, leaves = 0.0, dict[Hashable, Node]()
    for each in reversed(running_order([node])):
        if isinstance(each, Operation) and _is_linear(each) and each in weights:
            weight = weights.pop(each)
            constant += weight * (0 if each.op is Op.ADD else value_of(each.a if each.op is Op.CONSTANT else each.b))
            for source, factor in zip(each.inputs, (each.a, each.b), strict=False):
                term = leaves.setdefault(source.key, source) if isinstance(source, Leaf) else source
                weights[term] += weight * value_of(factor)
    return weights, constant


def inner_products(node: Node) -> dict[Leaf, float]:
    """The terms of the node that are inner products, with their weights."""
    return {term: weight for term, weight in terms_of(node)[0].items() if isinstance(term, Leaf) and term.has_origin}


def as_inner_products(node: Node) -> tuple[dict[Leaf, float], float] | None:
    """If the node is a weighted sum of inner products and a constant: the weights, and the constant."""
    (terms, constant), weights = terms_of(node), inner_products(node)
    return (weights, constant) if weights and len(weights) == len(terms) else None


def moved(node: Node, move: Callable[[Vectors], Vectors | None]) -> Node:
    """The node, with each term that is an inner product taken on `move(points)`. Its other uses don't change."""
    leaves = {leaf.key: points.inner_product() for leaf in inner_products(node) if (points := move(leaf.vectors))}
    new: dict[Node, Node] = {}
    if not leaves:
        return node
    for each in running_order([node]):
        if isinstance(each, Leaf) and each.key in leaves:
            new[each] = leaves[each.key]
        elif _is_linear(each) and any(source in new for source in each.inputs):
            new[each] = each.with_inputs(tuple(new.get(source, source) for source in each.inputs))
    return new.get(node, node)
