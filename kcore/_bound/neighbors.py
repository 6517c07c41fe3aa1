"""Each row's nearest rows under a kernel."""

import copy
import math
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import sparse

from kcore._graph import ops, precision
from kcore._graph.coefficients import Coefficient
from kcore._graph.linear import terms_of
from kcore._graph.nodes import Leaf, Node
from kcore._graph.ranking import depth_of, ranking
from kcore._graph.terms import SCALED, SQUARED
from kcore._kernel import sides
from kcore._kernel.distances import in_one_order, squared_distance
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import check_choice, check_count
from kcore._lazy import lazy
from kcore._migrations import Versioned
from kcore._prepare.support import Region, Support, sample_indices
from kcore._run import csr, pairs
from kcore._run.nearest import plan_for_search, shortlists
from kcore._run.plan import Plan
from kcore._run.scan import Among
from kcore._warnings import warn

if TYPE_CHECKING:
    from kcore._bound.kernel import BoundKernel

By = Literal["distance", "value"]
#: The place of a term in nested sums. The whole kernel has the empty one.
Term = tuple[int, ...]
#: Up to this fraction of the pairs may belong to outliers, which are no fault of the kernel's scale.
_OUTLIERS = 0.05
#: exp(-r^2) needs this many length scales to underflow float32. A zero any nearer comes from another factor.
_MIN_DEPTH = 9
_SAMPLED_PAIRS = 1000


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


class Search:
    """Ranks the pairs of a bound kernel, for repeated searches among its rows and columns."""

    def __init__(self, bound: "BoundKernel", by: By, term: Term = ()) -> None:
        check_choice("by", by, ("distance", "value"))
        self._bound, self._by = bound, by
        #: Computes the values and the squared distances. No row is paired with itself, so diagonal noise is left out.
        self.source = bound.without_noise().computing(_ValueAndSquare(term))
        self._plan, self.shape = self.source._plan, self.source.shape

    @lazy
    def _keys(self) -> Node:
        value, square = self._plan.outputs
        keys = ranking(ops.clip(square, 0, np.inf) if self._by == "distance" else ops.affine(value, -1))
        return sides.resolved_on(self._plan.pair, keys)

    def by_support(self) -> "Search | None":
        """A search by the distance of a compact kernel's support, which a tree can serve. None if it has several."""
        support = self._bound._support
        if support is None or not support.regions:
            return self
        region, search = support.regions[0], copy.copy(self)
        search._keys = region.vectors.squared_distance(Coefficient(region.inverse_length_scales))[0]
        return search if len(support.regions) == 1 else None

    def nearest(self, count: int, among: Among) -> np.ndarray:
        return shortlists(self._plan, self._keys, count, among)[1]

    def plans(self) -> list[Plan]:
        """One for the keys, and one for the values and distances."""
        return [plan_for_search(self._plan, self._keys), self._of_results()]

    def _of_results(self) -> Plan:
        value, square = self._plan.outputs
        return _in_float64(self._plan, [value, ops.sqrt(square)])

    def separations(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Two rows for `np.lexsort`: keys that still tell pairs apart where the kernel is 0, and squared distances."""
        return pairs.at_pairs(self._plan.of([self._keys, self._plan.outputs[1]]), rows, columns, warns=False)

    def nearest_graph(self, count: int) -> sparse.csr_array:
        """The distances to each row's nearest rows, as a sparse matrix in the same form as that of `within`."""
        plan, indices = self._plan, self._of_all_rows(count)
        (distances,) = pairs.at_columns(_in_float64(plan, [ops.sqrt(plan.outputs[1])]), indices)
        self._check_distances(indices, in_order(indices, distances, distances, "distance").distances)
        if may_have_levelled_off(distances):
            self._warn_of_underflow(indices, float(np.finfo(plan.dtype).eps), "their distances are all the same")
        return as_graph(indices, distances, plan.shape[1])

    def within(self, radius: float) -> sparse.csr_array:
        """The distances up to the radius, with zeros stored. Each row is sorted by distance, and then by column."""
        plan = self._plan
        square, peak = plan.outputs[1], self._bound.kernel._traits(plan.pair.x.sample.width).values.peak
        # The search reaches a little further, so that rounding loses no pair on the boundary.
        slack = math.sqrt(1e-11 * peak) if peak < math.inf else 0
        reach = min(math.hypot(radius * (1 + 1e-6), slack), sys.float_info.max)
        is_inside = ops.affine(ops.less(ops.constant(reach), ops.sqrt(square)), -1, 1)
        try:
            support = self._support_within(reach * reach)
            pattern = csr.csr(_in_float64(plan, [is_inside]), support and support.loosened(), 0)
        except MemoryError:
            message = f"the pairs within radius {radius} don't fit in memory. Lower it, or use neighbors."
            raise MemoryError(message) from None
        rows, columns = pattern.tocoo(copy=False).coords
        (distances,) = pairs.at_pairs(_in_float64(plan, [ops.sqrt(square)]), rows, columns)
        kept = np.flatnonzero(distances <= np.float64(radius))
        kept = kept[np.lexsort((distances[kept], rows[kept]))]
        starts = np.searchsorted(rows[kept], np.arange(plan.shape[0] + 1)).astype(pattern.indptr.dtype)
        return sparse.csr_array((distances[kept], columns[kept], starts), plan.shape)

    def _support_within(self, reach: float) -> Support | None:
        """The pairs outside which the squared distance is above `reach`."""
        plan, bound = self._plan, self._bound
        if 0 in plan.shape or reach == math.inf:
            return None
        (term, weight), *others = terms_of(plan.outputs[1])[0].items() or [(None, 0)]
        if isinstance(term, Leaf) and term.term in (SQUARED, SCALED) and weight > 0 and not others:
            scales = math.sqrt(weight / max(reach, 1e-40)) * (1.0 if term.numbers is None else term.numbers)
            return Support((Region(term.vectors, plan.pair.read(term.reads), scales),)) if np.all(scales) else None
        diagonals = (bound.gram(of_y).paired().in_float64().diagonal(warns=False) for of_y in (False, True))
        min_value = (sum(float(each.min()) for each in diagonals) - reach) / 2
        return bound._support_above(min_value * (1 - 1e-6)) if 0 < min_value < math.inf else None

    def _of_all_rows(self, count: int) -> np.ndarray:
        count, pair, (n_rows, n_columns) = check_count("neighbors", count), self._bound._pair, self.shape
        if n_rows and count > n_columns - pair.is_one_sample:
            others = f", so each has {n_columns - 1} others" if pair.is_one_sample else ""
            raise ValueError(f"neighbors is {count}, but {pair.y.sample.name} has {n_columns} rows{others}")
        return self.nearest(count, Among(skips_own=pair.is_one_sample)) if n_rows else np.empty((0, count), np.int64)

    def _check_distances(self, indices: np.ndarray, distances: np.ndarray) -> None:
        """Warn if a 0 among them stands for a negative square."""
        if self._bound.guarantees.cpd or not len(rows := np.flatnonzero(distances[:, 0] == 0)):
            return
        values, squares = pairs.at_pairs(self._plan.in_float64(), rows, indices[rows, 0], warns=False)
        if (squares < -100 * precision.TOLERANCES[precision.DOUBLE] * np.maximum(1, abs(values))).any():
            warn(
                f"{self._bound.kernel!r} is not PSD or CPD: some of its squared distances are negative, and count as "
                "0. Use nearest(by='value') to rank by the kernel's values instead."
            )

    def _warn_of_underflow(self, columns: np.ndarray, resolution: float, effect: str) -> None:
        """Warn if the kernel is at most `resolution` times the squared distance at many pairs (i, columns[i, j])."""
        plan = self._plan
        if not columns.size or (depth := depth_of(plan.outputs[0])) is None:
            return
        chosen = sample_indices(columns.size, _SAMPLED_PAIRS, seed=0)
        rows, sampled = chosen // columns.shape[1], columns.flat[chosen]
        values, squares = pairs.at_pairs(plan, rows, sampled, warns=False)
        is_lost = abs(values) <= (resolution * squares if resolution else 0)
        if not is_lost.any():
            return
        is_lost &= pairs.at_pairs(plan.of([sides.resolved_on(plan.pair, depth)]), rows, sampled, False)[0] > _MIN_DEPTH
        if (support := self._bound.without_noise()._support) is not None:  # outside it, the zeros are exact
            # The test of a box needs dense rows.
            tests = [each.indicator() for each in support.regions if not (each.is_box and each.vectors.is_sparse)]
            is_lost &= bool(tests) and pairs.at_pairs(plan.of(tests), rows, sampled).max(axis=0) > 0
        if is_lost.mean() > _OUTLIERS and len(np.unique(rows[is_lost])) >= min(2, len(columns)):
            warn(
                f"{self._bound.kernel!r} underflows at {is_lost.mean():.0%} of the pairs of neighbours, so {effect}. "
                "Its scale doesn't suit the distances between these rows. Widen the kernel, or scale the data."
            )


def nearest(search: Search, count: int) -> Neighbors:
    indices = search._of_all_rows(count)
    values, distances = pairs.at_columns(search._of_results(), indices)
    found = in_order(indices, values, distances, search._by)
    if search._by == "distance":
        search._check_distances(indices, found.distances)
    return found


def in_order(indices: np.ndarray, values: np.ndarray, distances: np.ndarray, by: By) -> Neighbors:
    """Make each row monotone. The values round differently from the sort keys, so two may be slightly out of order."""
    ranked, worse_of = (distances, np.maximum) if by == "distance" else (values, np.minimum)
    is_better = np.less if by == "distance" else np.greater
    flat, length = ranked.ravel(), max(1, ranked.shape[1])  # NumPy is slow on short rows
    is_ahead = is_better(flat[1:], flat[:-1])
    is_ahead[length - 1 :: length] = False
    if np.count_nonzero(is_ahead):
        worse_of.accumulate(ranked, axis=1, out=ranked)
    return Neighbors(indices, values, distances)


def may_have_levelled_off(distances: np.ndarray) -> bool:
    return bool(np.count_nonzero(distances == distances.max(initial=0)) > 2)


def as_graph(indices: np.ndarray, distances: np.ndarray, n_columns: int) -> sparse.csr_array:
    kind = np.int32 if max(indices.size, n_columns) < 2**31 else np.int64
    starts = indices.shape[1] * np.arange(len(indices) + 1, dtype=kind)
    return sparse.csr_array((distances.ravel(), indices.astype(kind).ravel(), starts), (len(indices), n_columns))


def at_nearest(search: Search, count: int, threshold: float) -> sparse.csr_array:
    """The kernel's values at each row's nearest rows."""
    plan, indices = search._plan, search._of_all_rows(count)
    matrix = csr.at_columns(
        plan.of(plan.outputs[:1], plan.dtype), indices, threshold, search._bound._pair.is_one_sample
    )
    if (np.diff(matrix.indptr) < count).any():
        search._warn_of_underflow(indices, 0, "the graph lacks them")
    return matrix


@dataclass(frozen=True)
class _ValueAndSquare:
    term: Term

    def __call__(self, kernel: Any, inputs: Inputs) -> list[Node]:
        for index in self.term:
            kernel = kernel.kernels[index]
        return [*in_one_order(kernel, inputs), squared_distance(kernel, inputs)]


def _in_float64(plan: Plan, outputs: list[Node]) -> Plan:
    """A plan that computes in float64, as the distances of close rows require, and rounds to the original dtype."""
    wide = plan.of(outputs)
    wide.dtype = plan.dtype
    return wide
