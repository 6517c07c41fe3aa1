"""Chooses how to find a sparse result's entries: by a tree, by merging runs of candidates, or by scanning."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kcore._core.engine import Program
from kcore._core.search import Tree, TreeSearch
from kcore._core.sparse import Merge, RowSink, Scan, runs_within
from kcore._graph import ops, precision
from kcore._graph.graph import Graph
from kcore._graph.terms import VERY_WIDE
from kcore._machine import require_memory
from kcore._prepare.points import Points
from kcore._prepare.side import Pair
from kcore._prepare.support import MARGIN, Region, Support
from kcore._run.plan import Plan, bind, precision_on
from kcore._threads import get_num_threads, side_by_side

#: A search is used unless it is predicted to take this many times as long as a scan.
PATIENCE = 1.0
#: The entries that a scan remembers between counting and filling, at 24 bytes each.
SCAN_MEMORY = 1 << 21
TREE_POINTS = 2**31 - 1


class Runs(NamedTuple):
    """Row i's candidates are columns[starts[i]:ends[i]]."""

    columns: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    # For a region on one feature: its values, y's in the order of the columns, and 1 / radius.
    x: np.ndarray | None = None
    y: np.ndarray | None = None
    scale: float = 0.0


def choose_sink(plan: Plan, program: Program, support: Support | None, threshold: float) -> RowSink:
    found = None if support is None else search(plan, program, support, threshold, PATIENCE)
    return found or _scan(plan, program, support, threshold)


def _scan(plan: Plan, program: Program, support: Support | None, threshold: float) -> Scan:
    tiled, limit, is_box, reused_step = program, 0.0, False, -1
    if support is not None and len(support.regions) == 1 and support.is_searchable:
        (region,), sources = support.regions, plan.graph.sources
        leaf, leaf_limit = region.membership_test()
        if list(sources) == [position := plan.graph.position(leaf)]:
            reused_step, limit, is_box = position, leaf_limit, region.is_box
            alone, operands = Graph([sources[position]]), [plan.operands[position]]
            tiled = bind(alone, program.dtype, operands, plan.shape, plan.symmetric, plan.expansion)
    return Scan(program, plan.dtype, threshold, SCAN_MEMORY, tiled, limit, is_box, reused_step)


def search(plan: Plan, program: Program, support: Support, threshold: float, patience: float) -> RowSink | None:
    """The sink that visits only the support, if that beats visiting every pair."""
    if not support.is_searchable or max(plan.shape) > TREE_POINTS:
        return None
    budget = patience * plan.shape[0] * plan.shape[1] * (program.cost_per_pair + 0.3) / 2
    if len(support.regions) == 1:  # a region holds the diagonal anyway
        n_new = plan.shape[0] + (plan.shape[1] if support.regions[0].points[1].kept is None else plan.shape[1] / 500)
        if budget < 100 * n_new:  # building the trees would take longer
            return None
        neighbors = _neighbors(plan, program, support.regions[0], threshold)
        return neighbors if 2 * neighbors.predict_nanoseconds() < budget else None

    lines = [region for region in support.regions if region.vectors.n_features == 1]
    n_threads = min(get_num_threads(), len(lines)) if lines and max(plan.shape) > 10_000 else 1  # sorting frees the GIL
    sources = side_by_side(lambda _, region: _runs_on_line(region), range(n_threads), lines)
    sources += [pattern(Support((region,)), plan.shape) for region in support.regions if region.vectors.n_features > 1]
    if support.has_diagonal and not sources:
        rows = np.arange(plan.shape[0])
        sources.append(Runs(rows, rows, rows + 1))
    n_candidates = np.zeros(plan.shape[0], np.int64)
    for runs in sources:
        n_candidates += runs.ends
        n_candidates -= runs.starts
    if 30 * int(n_candidates.sum()) >= budget:
        return None
    return Merge(program, plan.dtype, threshold, sources, n_candidates, _summed_leaf(plan, program, support))


def _summed_leaf(plan: Plan, program: Program, support: Support) -> int:
    """The position in the plan of the CAPPED leaf whose features are just these regions, or -1."""
    leaf = support.regions[0].feature_of if support.regions else None
    if leaf is None or program.dtype.char == "g" or leaf.vectors.n_features != len(support.regions):
        return -1
    return plan.graph.position(leaf) if all(region.feature_of is leaf for region in support.regions) else -1


def membership_precision(support: Support | None) -> int:
    """The precision that the region's own leaf needs. A tree search computes that leaf in the program's type."""
    if support is None or len(support.regions) != 1:
        return precision.SINGLE
    (region,) = support.regions
    narrowest = precision.DOUBLE if region.vectors.n_features > VERY_WIDE else precision.SINGLE  # it sums in no runs
    return max(narrowest, precision_on(region.membership_test()[0], *region.points))


def _neighbors(plan: Plan, program: Program, region: Region, threshold: float) -> TreeSearch:
    leaf, limit = region.membership_test()
    scales = np.full(region.vectors.n_features, region.inverse_length_scales) / MARGIN
    key, build = (scales.tobytes(), program.dtype), partial(_tree, scales, program.dtype)
    trees = {points: points.remembered("tree", key, partial(build, points)) for points in set(region.points)}
    (x, left), (y, right) = map(trees.__getitem__, region.points)
    region_test = bind(Graph([leaf]), program.dtype, [(left, right)], plan.shape)
    reused_step = plan.graph.position(leaf)
    return TreeSearch(program, plan.dtype, threshold, x, y, region_test, limit, region.is_box, reused_step)


def _tree(scales: np.ndarray, dtype: np.dtype, points: Points) -> tuple[Tree, Points]:
    """A tree, and the points in its order."""
    tree = Tree(points.values, scales, get_num_threads)
    return tree, Points(tree.points.astype(dtype, copy=False), (points.largest, points.smallest))


def _runs_on_line(region: Region) -> Runs:
    (left, right), scale = region.points, float(np.max(region.inverse_length_scales))
    y, y_order = right.remembered("line", 0, partial(_sorted, right))
    x, x_order = (y, y_order) if left is right else _sorted(left)
    starts, ends = runs_within(x, x_order, y, MARGIN / scale)
    return Runs(y_order, starts, ends, left.values[:, 0], y, scale)


def _sorted(points: Points) -> tuple[np.ndarray, np.ndarray]:
    values = points.values[:, 0].astype(np.float64, copy=False)
    order = np.argsort(values)
    return values.take(order), order


def pattern(support: Support, shape: tuple[int, int]) -> Runs:
    """All the pairs of a searchable support, each row's sorted."""
    plan = Plan(Graph([ops.constant(1)]), Pair.of(range(shape[0]), range(shape[1])), precision.DTYPES[precision.SINGLE])
    program = plan.program(max(precision.DOUBLE, membership_precision(support)))
    sink = search(plan, program, support, 0, patience=np.inf)
    if sink is None:
        raise ValueError(f"a search for the pairs within a radius takes at most {TREE_POINTS:,} rows on each side")
    counts = sink.count(False)
    total = int(counts.sum())
    require_memory(12 * total, f"Listing a support's {total:,} pairs", "Use a smaller radius.")
    cursors, columns = np.cumsum(counts) - counts, np.empty(total, np.int64)
    sink.fill(cursors, np.empty(total, np.float32), columns)
    return Runs(columns, cursors - counts, cursors)
