"""The squared distance in a kernel's feature space, k(x, x) + k(y, y) - 2 k(x, y).

For inner products, that formula loses digits to cancellation far from the origin. A kernel that contains one therefore
builds a stable form from those of its parts, in `_squared_distance`. Other kernels use the formula as it stands.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kcore._graph import ops
from kcore._graph.encodings import SIDE, Encoding, of_lead
from kcore._graph.graph import Graph
from kcore._graph.nodes import Leaf, Node, Ordered
from kcore._graph.pending import Deferred, Settled
from kcore._graph.terms import DOT, PLUS
from kcore._kernel import sides
from kcore._kernel.definition import Definition
from kcore._kernel.inputs import Inputs
from kcore._prepare.points import Points
from kcore._prepare.side import Pair, Side


def distances(kernel: Definition, inputs: Inputs) -> list[Node]:
    """The `Purpose` behind `Kernel.distance`."""
    if square := own_squared_distance(kernel, inputs):
        return [ops.sqrt(square)]
    (value,) = in_one_order(kernel, inputs)
    own = sides.numbers(sides.diagonals(_gram_graphs(kernel, inputs)))
    return [ops.sqrt(ops.add(own.leaf(PLUS), value, 1, -2))]


def in_one_order(kernel: Definition, inputs: Inputs) -> list[Node]:
    """The kernel's values, with dot products always summed in one order.

    Equal rows are at distance 0 only if the matrix and its diagonal round their dot products alike.
    """

    def packed(node: Node) -> Node | None:
        return replace(node, is_always_packed=True) if isinstance(node, Leaf) and node.term is DOT else None

    return Graph([inputs.node(kernel)]).rewritten(packed).outputs


def _gram_graphs(kernel: Definition, inputs: Inputs) -> tuple[Graph, Graph]:
    return sides.gram_graphs(inputs, partial(in_one_order, kernel))


def squared_distance(kernel: Definition, inputs: Inputs) -> Node:
    return own_squared_distance(kernel, inputs) or _from_diagonals(kernel, inputs)


def own_squared_distance(kernel: Definition, inputs: Inputs) -> Node | None:
    return inputs.once(("squared distance", id(kernel)), lambda: (kernel._squared_distance(inputs), kernel))[0]


def _from_diagonals(kernel: Definition, inputs: Inputs) -> Node:
    """The squared distance by the plain formula. If k(y, y) is constant, rows can be ranked by k(x, y) alone."""
    (value,), graphs = in_one_order(kernel, inputs), _gram_graphs(kernel, inputs)
    tables = sides.diagonals(graphs)
    if kernel._traits(None).is_stationary:
        levels = tuple(Encoding(_first_value, SIDE, graph) for graph in graphs)
        return Settled(value, partial(_from_levels, tables), levels)
    return Deferred(value, partial(_from_levels, tables), tuple(Encoding(_common_value, table) for table in tables))


def _from_levels(tables: tuple[Encoding, ...], pair: Pair, x: float | None, y: float | None, value: Node) -> Node:
    """x and y are each side's k(x, x), or None if that differs between its rows."""
    if x is None or y is None:
        square = ops.add(sides.numbers(tables).leaf(PLUS), value, 1, -2)
        return square if y is None else Ordered(square, value)
    return ops.add(value, ops.constant(x / 2 + y / 2), -2, 2)


def _first_value(side: Side, graph: Graph) -> float | None:
    first = slice(0, 1)
    return _common_value(sides.diagonal(sides.plan_on(Pair.along(side), graph).take(first, first)))


def _common_value(values: np.ndarray) -> float | None:
    return float(values.max()) if values.size and values.min() == values.max() < np.inf else None


@np.errstate(all="ignore")
def _squares_beyond_first(points: Points, lead: Points) -> np.ndarray:
    """|x|^2 - |c|^2, where c is the leading side's first row. Subtracting two of these loses fewer digits."""
    first = lead.values[:1].sum(axis=0, dtype=np.result_type(lead.values, float))
    return np.einsum("ij,ij->i", points.values - first, points.values + first)


class DistanceParts(NamedTuple):
    """The three quantities of a kernel from which the distance of a product follows without cancellation."""

    value: Node
    squared_distance: Node
    #: k(x, x) - k(y, y)
    difference: Node

    @classmethod
    def of(cls, kernel: Definition, inputs: Inputs) -> "DistanceParts":
        value = inputs.node(kernel)
        if isinstance(value, Leaf) and value.has_origin and not value.vectors.is_sparse:
            x, y = (Encoding(_squares_beyond_first, own, of_lead(value.reads[0])) for own in value.reads)
        else:
            x, y = sides.diagonals(_gram_graphs(kernel, inputs))
        return cls(value, squared_distance(kernel, inputs), sides.numbers([x, Encoding(np.negative, y)]).leaf(PLUS))

    def affine(self, scale: float, shift: float) -> "DistanceParts":
        return DistanceParts(ops.affine(self.value, scale, shift), *(ops.affine(each, scale) for each in self[1:]))

    def times(self, other: "DistanceParts") -> "DistanceParts":
        """Derived from k(x, x) = value + (squared_distance + difference) / 2. For k(y, y), subtract `difference`."""
        (k1, d1, h1), (k2, d2, h2), times = self, other, ops.multiply
        mean1, mean2 = ops.add(k1, d1, 1, 0.5), ops.add(k2, d2, 1, 0.5)
        square = ops.add(ops.add(times(k1, d2), times(mean2, d1)), times(h1, h2), 1, 0.5)
        return DistanceParts(times(k1, k2), square, ops.add(times(h1, mean2), times(h2, mean1)))

    def power(self, exponent: int) -> "DistanceParts":
        """For a whole exponent of at least 1."""
        if exponent == 1:
            return self
        half = self.power(exponent // 2)
        return half.times(half).times(self) if exponent % 2 else half.times(half)
