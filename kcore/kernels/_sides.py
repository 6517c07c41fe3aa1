"""Values that lowering needs beforehand: one number a row, or the extent of a whole matrix."""

from collections.abc import Callable

import numpy as np

from kcore._core.codes import Term
from kcore._inputs.pair import Pair
from kcore._plan import precision
from kcore._plan.nodes import Leaf, Node
from kcore._plan.plan import Plan
from kcore._plan.points import Points
from kcore._sinks import pairs, sums
from kcore.kernels._properties import Interval

Lowering = Callable[[Pair], list[Node]]


def side_plan(nodes: list[Node], pair: Pair) -> Plan:
    return Plan(nodes, pair.shape, precision.DTYPES[precision.DOUBLE], pair.x is pair.y)


def diagonal(side: Pair, nodes: list[Node]) -> np.ndarray:
    """Each node's entries (i, i), in float64. An overflow is left to the caller."""
    indices, out = np.arange(len(side.x)), np.empty((len(nodes), len(side.x)))
    if out.size:
        pairs.fill(side_plan(nodes, side), indices, indices, out)
    return out


def diagonals(pair: Pair, lower: Lowering) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each node that `lower` gives: its value for each row of X with itself, and for each of Y."""
    left = diagonal(pair.left(), lower(pair.left()))
    right = left if pair.x is pair.y else diagonal(pair.right(), lower(pair.right()))
    return list(zip(left, right, strict=True))


def row_plus_column(rows: np.ndarray, columns: np.ndarray) -> Leaf:
    return Leaf(Term.PLUS, Points(rows[:, None]), Points(columns[:, None]))


def row_times_column(rows: np.ndarray, columns: np.ndarray) -> Leaf:
    return Leaf(Term.DOT, Points(rows[:, None]), Points(columns[:, None]))


def extent(node: Node, pair: Pair) -> Interval:
    """The least and greatest value, with 0 counted in. It takes a whole pass, in bounded memory."""
    if pair.is_paired:
        values = diagonal(pair, [node]) if len(pair.x) == len(pair.y) else np.zeros(1)
        return Interval(values.min(initial=0), values.max(initial=0))
    low, high = 0.0, 0.0
    for _, _, values in sums.window_values(side_plan([node], pair)):
        low, high = min(low, values.min()), max(high, values.max())
    return Interval(float(low), float(high))
