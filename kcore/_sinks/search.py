"""Chooses how to find a sparse result's entries: by a tree, by merging runs of candidates, or by scanning."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from kcore._core.merge import Merge, runs_within
from kcore._core.neighbors import Neighbors
from kcore._core.program import Program
from kcore._core.rows import RowSink
from kcore._core.scan import Scan
from kcore._core.tree import Tree
from kcore._machine import require_memory
from kcore._plan import ops, precision
from kcore._plan.nodes import Leaf, Operation
from kcore._plan.plan import Plan
from kcore._plan.points import Points
from kcore._plan.support import MARGIN, Region, Support
from kcore._threads import get_num_threads

#: A search is used unless it is predicted to take this many times as long as a scan.
PATIENCE = 1.0
#: The entries that a scan remembers between counting and filling, at 24 bytes each.
SCAN_MEMORY = 1 << 21
_TREE_POINTS = 2**31 - 1


class Runs(NamedTuple):
    """Row i's candidates are columns[starts[i]:ends[i]]."""

    columns: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    # For a region on one feature: its values, y's in the order of the columns, and 1 / radius.
    x: np.ndarray | None = None
    y: np.ndarray | None = None
    slope: float = 0.0


def choose_sink(plan: Plan, program: Program, support: Support | None, threshold: float) -> RowSink:
    found = None if support is None else search(plan, program, support, threshold, PATIENCE)
    return found or _scan(plan, program, support, threshold)


def _scan(plan: Plan, program: Program, support: Support | None, threshold: float) -> Scan:
    gauge, limit, is_box = program, 0.0, False
    if support is not None and len(support.regions) == 1 and support.is_searchable:
        (leaf, leaf_limit), is_leaf_box = support.regions[0].gauge(), support.regions[0].is_box
        if [node for node in plan.nodes if not isinstance(node, Operation)] == [leaf]:
            gauge, limit, is_box = _leaf_program(leaf, program), leaf_limit, is_leaf_box
    return Scan(program, plan.dtype, threshold, plan.symmetric, SCAN_MEMORY, gauge, limit, is_box)


def _leaf_program(leaf: Leaf, like: Program) -> Program:
    return Program([leaf], [leaf], like.n_rows, like.n_columns, like.dtype, get_num_threads)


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

    lines = [region for region in support.regions if region.vectors.n_features == 1]
    with ThreadPoolExecutor(get_num_threads()) as pool:  # sorting frees the GIL
        sources = list((pool.map if max(plan.shape) > 10_000 else map)(_runs_on_line, lines))
    sources += [pattern(Support((region,)), plan.shape) for region in support.regions if region.vectors.n_features > 1]
    if support.has_diagonal and not sources:
        rows = np.arange(plan.shape[0])
        sources.append(Runs(rows, rows, rows + 1))
    n_candidates = sum(float((runs.ends - runs.starts).sum()) for runs in sources)
    if 30 * n_candidates >= budget:
        return None
    return Merge(program, plan.dtype, threshold, sources, n_candidates, _summed_leaf(plan, program, support))


def _summed_leaf(plan: Plan, program: Program, support: Support) -> int:
    """The position in the plan of the CAPPED leaf whose features are just these regions, or -1."""
    owners = {region.feature_of for region in support.regions}
    leaf = owners.pop() if len(owners) == 1 else None
    if leaf is None or leaf not in plan.nodes or program.dtype == np.longdouble:
        return -1
    return plan.nodes.index(leaf) if leaf.x.n_features == len(support.regions) else -1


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
    gauge = _leaf_program(leaf.part(ordered[x], ordered[y]), program)
    known = plan.nodes.index(leaf) if leaf in plan.nodes else -1
    return Neighbors(program, plan.dtype, threshold, x, y, gauge, limit, region.is_box, known)


def _runs_on_line(region: Region) -> Runs:
    vectors, slope = region.vectors, float(np.max(region.slopes))
    y, y_order = _sorted(vectors.y)
    x, x_order = (y, y_order) if vectors.x is vectors.y else _sorted(vectors.x)
    starts, ends = runs_within(x, x_order, y, MARGIN / slope)
    return Runs(y_order, starts, ends, vectors.x.values[:, 0], y, slope)


def _sorted(points: Points) -> tuple[np.ndarray, np.ndarray]:
    values = points.values[:, 0].astype(np.float64, copy=False)
    order = np.argsort(values)
    return values.take(order), order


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
    return Runs(columns, cursors - counts, cursors)
