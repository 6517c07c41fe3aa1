"""Evaluates a function of the squared distance from a table, when there are enough pairs to repay building one."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kcore._graph import ops
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Leaf, Node
from kcore._graph.pending import Accelerated
from kcore._graph.piecewise import MIN_EXPONENT, Table
from kcore._prepare.points import Points
from kcore._prepare.side import Pair

#: Smaller calls use no table even if one is cached, since a result must not depend on earlier calls.
MIN_PAIRS = 1 << 15


def tabulated(squared: Leaf, factor: Coefficient, table_for: Callable[[], Table | None], direct: Node) -> Node:
    """A function of factor * squared. `direct` has the same values without a table."""
    return Accelerated(direct, partial(_from_table, table_for, squared, factor), squared.reads, min_pairs=MIN_PAIRS)


def _from_table(
    table_for: Callable[[], Table | None], squared: Leaf, factor: Coefficient, pair: Pair, x: Points, y: Points
) -> Node | None:
    table = table_for()
    return looked_up(table, squared, factor) if table and can_serve(table, x, y, squared, factor) else None


def looked_up(table: Table, argument: Node, factor: Coefficient) -> Node:
    """The table's function of factor * argument."""
    if isinstance(argument, Leaf):
        argument = replace(argument, sensitivity=min(argument.sensitivity, table.sensitivity))
    return replace(ops.piecewise(ops.affine(argument, factor), table.rows, table.low, table.high), slopes=table.slopes)


def can_serve(table: Table, x: Points, y: Points, squared: Leaf, factor: Coefficient) -> bool:
    """Whether the table can tell rows that differ at all from equal ones, or doesn't need to."""
    min_weight = math.sqrt(factor.lower_bound) * (squared.per_feature.lower_bound if squared.per_feature else 1)
    min_difference = min(x.smallest, y.smallest) * 2.0**-53 * min(1, min_weight)
    return table.is_flat_at_zero or bool(min_difference >= 2.0 ** (MIN_EXPONENT / 2))


@np.errstate(all="ignore")
def farthest(x: Points, y: Points, squared: Leaf, factor: Coefficient) -> float:
    """An upper bound on factor * squared."""
    weights = np.sqrt(factor.value) * (np.ones(1) if squared.numbers is None else squared.numbers)
    if x.is_sparse or y.is_sparse:
        return float(np.square(weights.max() * sum(each.largest * math.sqrt(each.fullest_row()) for each in (x, y))))
    (x_low, x_high), (y_low, y_high) = (each.remembered("box", 0, partial(_box, each.values)) for each in (x, y))
    return float(np.square(weights * np.maximum(x_high - y_low, y_high - x_low)).sum())


def _box(values: np.ndarray) -> np.ndarray:
    # NumPy is slow down the columns of narrow rows, so many rows are first laid side by side.
    n_rows, width = values.shape
    group = max(1, min(n_rows, 512 // width))
    whole = n_rows - n_rows % group
    wide = values[:whole].reshape(-1, group * width)
    few = np.vstack([wide.min(axis=0).reshape(-1, width), wide.max(axis=0).reshape(-1, width), values[whole:]])
    return np.array([few.min(axis=0), few.max(axis=0)], np.float64)
