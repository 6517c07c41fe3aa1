"""Compare a formula's compiled graph with its function, on a few of the pairs that it is about to run on."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kcore._graph import ops
from kcore._graph.graph import Graph
from kcore._graph.nodes import Node
from kcore._kernel import sides
from kcore._prepare.points import Points
from kcore._prepare.side import Pair

#: The user's function of two float64 rows. It may modify them.
Function = Callable[[np.ndarray, np.ndarray], float]

#: The sampled pairs' positions, as fractions of X and of Y. One is on the diagonal, where a kernel is largest.
_PLACES = np.array([[0.5, 0, 0.31, 0.62, 0.999], [0.5, 0.76, 0.999, 0.13, 0.42]])
#: Relative tolerances. Rounding alone can reach the first at one pair, as with arccos near 1, but most pairs must meet
#: the second.
_AT_ONE_PAIR, _AT_MOST_PAIRS = 1e-6, 1e-10


class _Trial(NamedTuple):
    function: Function
    rows: tuple[int, int]
    x: np.ndarray
    y: np.ndarray

    def value(self, is_exchanged: bool = False) -> float:
        x, y = self.x.copy(), self.y.copy()
        return self.function(y, x) if is_exchanged else self.function(x, y)

    def spread(self, largest_nudge: float) -> float:
        """Return how much the value changes when the rows are perturbed. It is large at a cancellation or a jump."""
        value, sizes = self.value(), np.geomspace(1e-15, largest_nudge, 16)[:, None, None]
        if self.value() != value:  # a function that isn't deterministic gets no allowance
            return 0
        nudges = 1 + sizes * np.random.default_rng(0).normal(size=(16, 2, len(self.x)))
        return float(np.abs([self.function(self.x * a, self.y * b) - value for a, b in nudges]).max())


def _trials(function: Function, pair: Pair, x: Points, y: Points) -> tuple[list[_Trial], np.ndarray, float]:
    """A few pairs of rows, the function's values there, and their typical size."""
    places = (_PLACES[[0, 0] if pair.is_paired else [0, 1]] * np.array(pair.shape)[:, None]).astype(np.intp)
    trials = [
        _Trial(function, (i, j), x.values[i].astype(np.float64), y.values[j].astype(np.float64))
        for i, j in dict.fromkeys(zip(*places.tolist(), strict=True))
    ]
    expected = np.array([trial.value() for trial in trials])
    sizes = sorted(abs(value) for value in expected.tolist() if 0 < abs(value) < np.inf)
    return trials, expected, sizes[(len(sizes) - 1) // 2] if sizes else 0


@np.errstate(all="ignore")
def where_symmetric(function: Function, mirrored: Node, pair: Pair, x: Points, y: Points, node: Node) -> Node:
    """For a formula not proved symmetric: the checked node, but NaN wherever it differs from its mirror image."""
    if not all(pair.shape):
        return node
    trials, expected, typical = _trials(function, pair, x, y)
    exchanged = np.array([trial.value(is_exchanged=True) for trial in trials])
    if (at := _mismatch(trials, exchanged, expected, typical)) is not None:
        raise ValueError(
            f"Formula's function is not symmetric: on the rows {trials[at].rows} it gives {expected[at]}, and with "
            f"the rows exchanged it gives {exchanged[at]}. A kernel needs f(x, y) = f(y, x); average the two to "
            "get that. For the values as they are, call k(X, X.copy())."
        )
    check_trace(function, pair, x, y, node)
    if pair.is_paired:
        return node
    mirrored = sides.resolved_on(pair, mirrored)
    allowed = ops.affine(ops.absolute(node), _AT_ONE_PAIR, _AT_ONE_PAIR * typical)
    is_far = ops.less(allowed, ops.absolute(ops.subtract(node, mirrored)))
    agrees = ops.subtract(ops.same(mirrored, mirrored), is_far)  # 0 if the mirrored value is far off or NaN
    message = "Formula's function is not symmetric, or not finite, at some pairs of rows; their values aren't finite."
    return replace(ops.multiply(node, ops.divide(agrees, agrees)), undefined=message)


@np.errstate(all="ignore")
def check_trace(function: Function, pair: Pair, x: Points, y: Points, node: Node) -> None:
    """Raise an error if the node disagrees with the function."""
    if not all(pair.shape):
        return
    trials, expected, typical = _trials(function, pair, x, y)
    rows, columns = np.transpose([trial.rows for trial in trials])
    (values,) = sides.diagonal(sides.plan_on(pair, Graph([node])).take(rows, columns))
    values = np.where(abs(values - expected) <= 1e-12, expected, values)  # kcore's promised accuracy
    if (at := _mismatch(trials, values, expected, typical)) is not None:
        raise ValueError(
            f"Formula's function gives {expected[at]} on the rows {trials[at].rows}, but its compiled form "
            f"gives {values[at]}. Has a variable that it reads changed since a fit? The function must be plain NumPy "
            "that does the same at every call: no random numbers, state, type checks, caught errors or writes to "
            "shared arrays. Custom takes any function."
        )


def _mismatch(trials: list[_Trial], values: np.ndarray, expected: np.ndarray, typical: float) -> int | None:
    """Return the index of a trial whose values differ by more than rounding explains, or None."""
    if (values == expected).all():
        return None
    errors = np.where(np.isfinite(expected), np.nan_to_num(abs(values - expected), nan=np.inf), 0)
    for tolerance, nudge, min_count in ((_AT_ONE_PAIR, 1e-5, 1), (_AT_MOST_PAIRS, 1e-14, 3)):
        suspects = np.flatnonzero(errors > tolerance * (abs(expected) + typical))
        unexplained = [int(at) for at in suspects if errors[at] > 30 * trials[at].spread(nudge)]
        if len(unexplained) >= min_count:
            return unexplained[0]
    return None
