"""Evaluates a function of the squared distance from a table, when there are enough pairs to repay building one."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from kcore._graph import ops
from kcore._graph.amounts import Amount
from kcore._graph.nodes import Decision, Leaf, Node
from kcore._graph.piecewise import LEAST_EXPONENT, Table
from kcore._prepare.points import Points
from kcore._prepare.side import Pair

#: Smaller calls use no table even if one is cached, since a result must not depend on earlier calls.
LEAST_PAIRS = 1 << 15

#: Takes a function that computes an upper bound on the argument. Returns a table for that range, or None.
TableFor = Callable[[Callable[[], float]], Table | None]


def tabulated(squared: Leaf, factor: Amount, table_for: TableFor, direct: Node) -> Node:
    """A function of factor * squared. `direct` has the same values without a table."""
    weights = np.sqrt(factor.value) * (np.ones(1) if squared.numbers is None else squared.numbers)

    def decide(pair: Pair, x: Points, y: Points, default: Node) -> Node | None:
        table = table_for(partial(_farthest, x, y, weights))
        if table is None or not (table.is_flat_at_zero or _are_apart(x, y, weights)):
            return None
        leaf = squared.but(sensitivity=min(squared.sensitivity, table.sensitivity))
        return ops.piecewise(ops.affine(leaf, factor), table.rows, table.low, table.high).but(slopes=table.slopes)

    return Decision(decide, direct, squared.reads).but(least_pairs=LEAST_PAIRS)


@np.errstate(all="ignore")
def _farthest(x: Points, y: Points, weights: np.ndarray) -> float:
    """An upper bound on the largest weighted squared distance."""
    if x.is_sparse:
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


def _are_apart(x: Points, y: Points, weights: np.ndarray) -> bool:
    """Whether rows that differ at all are far enough apart for a table to tell them from equal ones."""
    least_gap = min(x.smallest, y.smallest) * 2.0**-53
    return bool(least_gap * min(1, weights.min()) >= 2.0 ** (LEAST_EXPONENT / 2))
