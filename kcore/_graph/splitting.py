"""Distances between long integers at nearly the speed of float64.

Such a column is the exact sum of two columns of floats, its rounded values and their rounding errors. Subtracting
each from its like, and then adding the two differences, loses nothing.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kcore._graph import ops, terms
from kcore._graph.bytecode import Weight, cell
from kcore._graph.codes import Fold, Source
from kcore._graph.coefficients import Coefficient
from kcore._graph.graph import Graph
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import DecreasingInDistance, Leaf, Node, Split
from kcore._graph.pending import Deferred
from kcore._graph.vectors import Vectors

_OF_DIFFERENCES = {terms.SQUARED, terms.SCALED, terms.DIVIDED, terms.ABSOLUTE, terms.POWERED, terms.GAUSSIAN}
_OF_DIFFERENCES |= {terms.CAPPED, terms.HINGE_PRODUCT, terms.COSINE_PRODUCT}


def with_split_columns(node: Node, vectors: Vectors, long_columns: list[int]) -> Node:
    """The node, with its distances between these vectors taken in float64. It waits for the pending nodes inside."""
    return Deferred(node, partial(_rewritten, vectors, long_columns))


def _rewritten(vectors: Vectors, long_columns: list[int], pair: object, root: Node) -> Node:
    def replacement(part: Node) -> Node | None:
        if isinstance(part, DecreasingInDistance):
            return replace(part, distance=_rewritten(vectors, long_columns, pair, part.distance))
        return _split(vectors, long_columns, part)

    return Graph([root]).rewritten(replacement).outputs[0]


def _split(vectors: Vectors, long_columns: list[int], leaf: Node) -> Node | None:
    if not (isinstance(leaf, Leaf) and leaf.term in _OF_DIFFERENCES and leaf.reads == (vectors.x, vectors.y)):
        return None
    assert leaf.term.formula is not None
    others, is_product = np.delete(range(vectors.n_features), long_columns).tolist(), leaf.term.reduction == "product"
    x, y = ([cell(source, channel) for channel in range(2)] for source in (Source.X_ROW, Source.Y_ROW))
    weights = ops.constant(1) if leaf.numbers is None else Weight(Coefficient(leaf.numbers[long_columns]))
    summand = leaf.term.formula(ops, ops.subtract(x[0], y[0]), ops.subtract(y[1], x[1]), weights, leaf.parameter)
    parts = vectors.through(_in_two_parts, tuple(long_columns), n_features=2 * len(long_columns))
    value: Node = Interpreted.of(parts, len(long_columns), summand, Fold.PRODUCT if is_product else Fold.SUM)
    if others:
        rest = vectors.through(_in_float64, tuple(others), n_features=len(others))
        numbers = None if leaf.numbers is None else leaf.numbers.reshape(-1, vectors.n_features)[:, others].ravel()
        per_feature = None if numbers is None else Coefficient(numbers)
        short = replace(leaf, vectors=rest, weights=None, per_feature=per_feature)
        value = (ops.multiply if is_product else ops.add)(value, short)
    return Split(value.at_least(leaf.precision), leaf)


def _in_float64(points: Any, columns: tuple[int, ...]) -> Any:
    return points.of(points.values[:, list(columns)].astype(np.float64))


def _in_two_parts(points: Any, columns: tuple[int, ...]) -> Any:
    return points.of(np.hstack([_in_float64(points, columns).values, points.remainders()[:, list(columns)]]))
