"""Each row's nearest rows under a kernel."""

import math
import sys
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse

from kcore._graph import ops, precision
from kcore._graph.graph import Graph
from kcore._graph.linear import terms_of
from kcore._graph.nodes import Leaf, Node
from kcore._graph.ranking import ranking
from kcore._graph.terms import SCALED, SQUARED
from kcore._kernel import sides
from kcore._kernel.calls import Call
from kcore._kernel.distances import in_one_order, squared_distance
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import NON_NEGATIVE, Choice, check_count, check_number
from kcore._kernel.underflow import warn_of_underflow
from kcore._lazy import lazy
from kcore._migrations import Versioned
from kcore._prepare.side import Pair
from kcore._prepare.support import Region, Support
from kcore._run import csr, pairs, sizing
from kcore._run.nearest import Among, least
from kcore._run.plan import Plan
from kcore._warnings import warn

By = Literal["distance", "value"]


@dataclass(frozen=True, eq=False)
class Neighbors(Versioned):
    """The result of `Kernel.nearest`. Each array has one row per row of X, with the best neighbour first.

    Attributes
    ----------
    indices : ndarray of int64
        The neighbours' positions in Y, or in X if Y was left out.
    values : ndarray
        The kernel's values k(x, y) at those pairs.
    distances : ndarray
        The kernel's distances sqrt(k(x, x) + k(y, y) - 2 k(x, y)), or 0 where the square is negative.
    """

    indices: np.ndarray
    values: np.ndarray
    distances: np.ndarray


def nearest(call: Call, neighbors: int, by: By) -> Neighbors:
    Choice("distance", "value", default="distance").check("by", by)
    plan, indices = _find(call, neighbors, by)
    value, square = plan.outputs
    values, distances = pairs.at_columns(_in_float64(plan, [value, ops.sqrt(square)]), indices)
    if by == "distance":
        _check_distances(call, plan, indices, distances)
    else:
        _put_in_order(values, np.greater, np.minimum)
    return Neighbors(indices, values, distances)


def nearest_graph(call: Call, neighbors: int) -> sparse.csr_array:
    """The distances to each row's nearest rows, as a sparse matrix in the same form as that of `within`."""
    plan, indices = _find(call, neighbors, "distance")
    (distances,) = pairs.at_columns(_in_float64(plan, [ops.sqrt(plan.outputs[1])]), indices)
    _check_distances(call, plan, indices, distances)
    if np.count_nonzero(distances == distances.max(initial=0)) > 2:  # they may have levelled off
        warn_of_underflow(call, plan, indices, float(np.finfo(plan.dtype).eps), "their distances are all the same")
    kind = sizing.index_type(indices.size, plan)
    starts = neighbors * np.arange(len(indices) + 1, dtype=kind)
    return sparse.csr_array((distances.ravel(), indices.astype(kind).ravel(), starts), plan.shape)


def sparse_matrix(call: Call, threshold: float | None, neighbors: int | None) -> sparse.csr_array:
    if neighbors is None:
        return csr.csr(*call.for_sparse(threshold))
    if threshold is not None:
        check_number("threshold", threshold, NON_NEGATIVE)
    plan, indices = _find(call, neighbors, "distance")
    values = Plan(Graph(plan.outputs[:1]), plan.pair, plan.dtype)
    matrix = csr.at_columns(values, indices, threshold or 0, is_mirrored=call.pair.is_one_sample)
    if (np.diff(matrix.indptr) < neighbors).any():
        warn_of_underflow(call, plan, indices, 0, "the graph lacks them")
    return matrix


def within(call: Call, radius: float) -> sparse.csr_array:
    """The distances up to the radius, with zeros stored. Each row is sorted by distance, and then by column."""
    plan = call.plan(_value_and_square)
    square, peak = plan.outputs[1], call.compiler.kernel._traits(call.pair.x.sample.width).values.peak
    # The search reaches a little further, so that rounding loses no pair on the boundary.
    reach = min(math.hypot(radius * (1 + 1e-6), math.sqrt(1e-11 * peak) if peak < math.inf else 0), sys.float_info.max)
    is_inside = ops.affine(ops.less(ops.constant(reach), ops.sqrt(square)), -1, 1)
    try:
        support = _support_within(call, plan, reach * reach)
        pattern = csr.csr(_in_float64(plan, [is_inside]), support and support.loosened(), 0)
    except MemoryError:
        raise MemoryError(
            f"the pairs within radius {radius} don't fit in memory. Lower it, or use neighbors."
        ) from None
    rows, columns = pattern.tocoo(copy=False).coords
    (distances,) = pairs.at_pairs(_in_float64(plan, [ops.sqrt(square)]), rows, columns)
    kept = np.flatnonzero(distances <= np.float64(radius))
    kept = kept[np.lexsort((distances[kept], rows[kept]))]
    starts = np.searchsorted(rows[kept], np.arange(plan.shape[0] + 1)).astype(pattern.indptr.dtype)
    return sparse.csr_array((distances[kept], columns[kept], starts), plan.shape)


def _support_within(call: Call, plan: Plan, reach: float) -> Support | None:
    """The pairs outside which the squared distance is above `reach`."""
    if 0 in plan.shape or reach == math.inf:
        return None
    (term, weight), *others = terms_of(plan.outputs[1])[0].items() or [(None, 0)]
    if isinstance(term, Leaf) and term.term in (SQUARED, SCALED) and weight > 0 and not others:
        slopes = math.sqrt(weight / max(reach, 1e-40)) * (1.0 if term.numbers is None else term.numbers)
        return Support((Region(term.vectors, plan.pair.read(term.reads), slopes),)) if np.all(slopes) else None
    alone = (Call(call.compiler, Pair.along(side)).plan().in_float64() for side in (call.pair.x, call.pair.y))
    least_value = (sum(float(pairs.diagonal(each, warns=False).min()) for each in alone) - reach) / 2
    return call.support(plan, least_value * (1 - 1e-6)) if 0 < least_value < math.inf else None


def _value_and_square(kernel: Any, inputs: Inputs) -> list[Node]:
    return [*in_one_order(kernel, inputs), squared_distance(kernel, inputs)]


class Search:
    """Ranks the pairs of a call, for repeated searches among its rows and columns. `by` may be a node of sort keys."""

    def __init__(self, call: Call, by: By | Node = "distance") -> None:
        #: Computes the values and the squared distances. No row is paired with itself, so diagonal noise is left out.
        self.plan, self._by = call.apart().plan(_value_and_square), by

    @lazy
    def _keys(self) -> Node:
        if isinstance(self._by, Node):
            return self._by
        value, square = self.plan.outputs
        keys = ranking(ops.clip(square, 0, np.inf) if self._by == "distance" else ops.affine(value, -1))
        return sides.settled_on(self.plan.pair, keys)

    def nearest(self, count: int, among: Among) -> np.ndarray:
        return least(self.plan, self._keys, count, among)

    def separations(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Two rows for `np.lexsort`: keys that still tell pairs apart where the kernel is 0, and squared distances."""
        return pairs.at_pairs(self.plan.of([self._keys, self.plan.outputs[1]]), rows, columns, warns=False)


def _find(call: Call, neighbors: int, by: By) -> tuple[Plan, np.ndarray]:
    """The plan of the values and squared distances, and each row's nearest columns."""
    count, skips_own, search = check_count("neighbors", neighbors), call.pair.is_one_sample, Search(call, by)
    plan, (n_rows, n_columns) = search.plan, search.plan.shape
    if n_rows and count > n_columns - skips_own:
        others = f", so each has {n_columns - 1} others" if skips_own else ""
        raise ValueError(f"neighbors is {count}, but {plan.pair.y.sample.name} has {n_columns} rows{others}")
    if not n_rows:
        return plan, np.empty((0, count), np.int64)
    return plan, search.nearest(count, Among(skips_own=skips_own))


def _in_float64(plan: Plan, outputs: list[Node]) -> Plan:
    """A plan that computes in float64, as the distances of close rows require, and rounds to the original dtype."""
    return plan.of(outputs).but(dtype=plan.dtype)


def _put_in_order(ranked: np.ndarray, is_better: np.ufunc, worse_of: np.ufunc) -> None:
    """Make each row monotone. The values round differently from the sort keys, so two may be slightly out of order."""
    if is_better(ranked[:, 1:], ranked[:, :-1]).any():
        worse_of.accumulate(ranked, axis=1, out=ranked)


def _check_distances(call: Call, plan: Plan, indices: np.ndarray, distances: np.ndarray) -> None:
    """Put the distances in order, and warn if a 0 among them stands for a negative square."""
    _put_in_order(distances, np.less, np.maximum)
    kernel = call.compiler.kernel
    if call.guarantees().cpd or not len(rows := np.flatnonzero(distances[:, 0] == 0)):
        return
    values, squares = pairs.at_pairs(plan.in_float64(), rows, indices[rows, 0], warns=False)
    if (squares < -100 * precision.TOLERANCES[precision.DOUBLE] * np.maximum(1, abs(values))).any():
        warn(
            f"{kernel!r} is not PSD or CPD: some of its squared distances are negative, and count as 0. "
            "Use nearest(by='value') to rank by the kernel's values instead."
        )
