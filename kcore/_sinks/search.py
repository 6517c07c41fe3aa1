"""Chooses how to find a sparse result's entries: by a tree, by merging runs of candidates, or by scanning."""

import numpy as np

from kcore._core.merge import Merge
from kcore._core.neighbors import Neighbors
from kcore._core.program import Program
from kcore._core.rows import RowSink
from kcore._core.scan import Scan
from kcore._core.tree import Tree
from kcore._machine import require_memory
from kcore._plan import ops, precision
from kcore._plan.plan import Plan
from kcore._plan.points import Points
from kcore._plan.support import MARGIN, Region, Support
from kcore._threads import get_num_threads

#: A search is used unless it is predicted to take this many times as long as a scan.
PATIENCE = 1.0
#: The entries that a scan remembers between counting and filling, at 24 bytes each.
SCAN_MEMORY = 1 << 21
_TREE_POINTS = 2**31 - 1

Runs = tuple[np.ndarray, np.ndarray, np.ndarray]


def choose_sink(plan: Plan, program: Program, support: Support | None, threshold: float) -> RowSink:
    found = None if support is None else search(plan, program, support, threshold, PATIENCE)
    return found or Scan(program, plan.dtype, threshold, SCAN_MEMORY)


def search(plan: Plan, program: Program, support: Support, threshold: float, patience: float) -> RowSink | None:
    """The sink that visits only the support, if that beats visiting every pair."""
    if not support.is_searchable or max(plan.shape) > _TREE_POINTS:
        return None
    budget = patience * plan.shape[0] * plan.shape[1] * (program.cost_per_pair + 0.3) / 2
    if len(support.regions) == 1:  # a region holds the diagonal anyway
        if budget < 100 * sum(plan.shape):  # building the trees would take longer
            return None
        neighbors = _neighbors(plan, program, support.regions[0], threshold)
        return neighbors if 2 * neighbors.predict_nanoseconds() < budget else None

    sources = [_runs(region, plan.shape) for region in support.regions]
    if support.has_diagonal and not sources:
        rows = np.arange(plan.shape[0])
        sources.append((rows, rows, rows + 1))
    n_candidates = sum(float((ends - starts).sum()) for _, starts, ends in sources)
    return Merge(program, plan.dtype, threshold, sources, n_candidates) if 30 * n_candidates < budget else None


def gauge_precision(support: Support | None) -> int:
    """A tree search measures in the program's type, so that must suit its leaf as well."""
    if support is None or len(support.regions) != 1:
        return precision.SINGLE
    return support.regions[0].gauge()[0].precision


def _neighbors(plan: Plan, program: Program, region: Region, threshold: float) -> Neighbors:
    vectors, (leaf, limit) = region.vectors, region.gauge()
    slopes = np.full(vectors.n_features, region.slopes) / MARGIN
    x = Tree(vectors.x.values, slopes, get_num_threads)
    y = x if vectors.y is vectors.x else Tree(vectors.y.values, slopes, get_num_threads)
    ordered = {tree: Points(tree.points.astype(program.dtype, copy=False)) for tree in (x, y)}
    gauge = leaf.part(ordered[x], ordered[y])
    gauge_program = Program([gauge], [gauge], *plan.shape, program.dtype, get_num_threads)
    known = plan.nodes.index(leaf) if leaf in plan.nodes else -1
    return Neighbors(program, plan.dtype, threshold, x, y, gauge_program, limit, region.is_box, known)


def _runs(region: Region, shape: tuple[int, int]) -> Runs:
    """Columns, and for each row the start and end of its candidates among them."""
    vectors = region.vectors
    if vectors.n_features > 1:
        return pattern(Support((region,)), shape)
    x, y = vectors.x.values[:, 0].astype(np.float64), vectors.y.values[:, 0].astype(np.float64)
    y_order = np.argsort(y)
    x_order = y_order if vectors.x is vectors.y else np.argsort(x)  # sorted queries are several times faster
    x, y = x[x_order], y[y_order]
    starts, ends = np.empty((2, len(x)), np.int64)
    with np.errstate(over="ignore"):
        radius = MARGIN / np.asarray(region.slopes)
        starts[x_order] = np.searchsorted(y, x - radius, side="left")
        ends[x_order] = np.searchsorted(y, x + radius, side="right")
    return y_order, starts, ends


def pattern(support: Support, shape: tuple[int, int]) -> Runs:
    """All the pairs of a searchable support, each row's sorted."""
    plan = Plan([ops.constant(1)], shape, precision.DTYPES[precision.SINGLE], symmetric=False)
    program = plan.program(max(precision.DOUBLE, gauge_precision(support)))
    sink = search(plan, program, support, 0, patience=np.inf)
    if sink is None:
        raise ValueError(f"a support can be searched among {_TREE_POINTS:,} points at most")
    counts = sink.count(False)
    total = int(counts.sum())
    require_memory(12 * total, f"Listing a support's {total:,} pairs", "Use a smaller radius.")
    cursors, columns = np.cumsum(counts) - counts, np.empty(total, np.int64)
    sink.fill(cursors, np.empty(total, np.float32), columns)
    return columns, cursors - counts, cursors
