"""A formula's graph beside its function, on a few of the pairs that it is about to run on."""

import math
from collections.abc import Callable

import numpy as np

from kcore._graph import ops
from kcore._graph.graph import Graph
from kcore._graph.nodes import Node
from kcore._kernel import sides
from kcore._prepare.points import Points
from kcore._prepare.side import Pair

#: The function on two rows of float64, which it may change.
Function = Callable[[np.ndarray, np.ndarray], float]

#: Where the pairs are, as shares of the rows of X and of Y. One is on the diagonal, where a kernel is largest.
_PLACES = np.array([[0.5, 0, 0.31, 0.62, 0.999], [0.5, 0.76, 0.999, 0.13, 0.42]])
_TOLERANCE = 1e-9


@np.errstate(all="ignore")
def check(function: Function, needs_symmetry: bool, pair: Pair, x: Points, y: Points, node: Node) -> None:
    if not all(pair.shape):
        return
    rows, columns = (_PLACES[[0, 0] if pair.is_paired else [0, 1]] * np.array(pair.shape)[:, None]).astype(np.intp)
    (values,) = sides.diagonal(sides.plan_on(pair, Graph([node])).take(rows, columns))
    for i, j, value in zip(rows, columns, values, strict=True):
        left, right = x.values[i].astype(np.float64), y.values[j].astype(np.float64)
        expected, where = function(left.copy(), right.copy()), f"rows {i} and {j}"
        if needs_symmetry and _differs(function(right.copy(), left.copy()), expected, function, left, right):
            raise ValueError(
                f"Formula's function is not symmetric: on {where} it gives {expected!r}, and with the two exchanged "
                f"{function(right, left)!r}. A kernel needs f(x, y) = f(y, x); average the two to get that. For the "
                "values as they are, call k(X, X.copy())."
            )
        if _differs(value, expected, function, left, right):
            raise ValueError(
                f"Formula's function gives {expected!r} on {where}, but its compiled form {float(value)!r}. "
                "It must be plain NumPy that does the same at every call: no random numbers, state, tests of types, "
                "caught errors or writes to shared arrays. Custom takes any function."
            )


def _differs(value: float, expected: float, function: Function, x: np.ndarray, y: np.ndarray) -> bool:
    """By more than rounding explains. Where NumPy overflows, the engine may do better."""
    gap = abs(value - expected)
    if not math.isfinite(expected) or gap <= _TOLERANCE * max(1, abs(expected)):
        return False
    if function(x.copy(), y.copy()) != expected:
        return True
    # A formula that cancels, or is at a jump, moves as much when its rows move by a few roundings.
    nudges = 1 + 1e-14 * np.random.default_rng(0).normal(size=(16, 2, len(x)))
    moves = np.abs([function(x * a, y * b) - expected for a, b in nudges])
    return bool(np.isfinite(moves).all() and not gap <= 100 * moves.max())


def only_where_equal(node: Node, mirrored: Node) -> Node:
    """For a formula whose symmetry can't be proved: NaN at any pair that would be mirrored wrongly."""
    allowed = ops.affine(ops.absolute(node), _TOLERANCE, _TOLERANCE)
    agrees = ops.affine(ops.less(allowed, ops.absolute(ops.subtract(node, mirrored))), -1, 1)
    message = "Formula's function is not symmetric, or not defined, at some pairs of rows; their values are NaN."
    return ops.multiply(node, ops.divide(agrees, agrees)).but(undefined=message)
