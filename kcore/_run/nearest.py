"""Finds the columns of each row's smallest values: chooses the precision, and between a tree and a scan."""

import math
import sys
from dataclasses import replace
from functools import cache, partial

import numpy as np

from kcore._chunks import row_slices
from kcore._core.cpu import max_sorted
from kcore._core.search import NearestByTree, Tree
from kcore._graph import precision
from kcore._graph.graph import Graph
from kcore._graph.nodes import ALL, Leaf, Node
from kcore._graph.ranking import is_distance
from kcore._graph.terms import ABSOLUTE, SQUARED
from kcore._graph.vectors import Vectors
from kcore._machine import require_memory
from kcore._prepare.long_integers import rounded_points, rounding_errors
from kcore._prepare.points import Points
from kcore._run import driver, pairs, search
from kcore._run.plan import FLOAT64, Plan, bind, count_of
from kcore._run.scan import Among, at_level, from_differences, in_order, scan
from kcore._run.screening import screened
from kcore._system import HAS_LONG_DOUBLE, lacks_long_double
from kcore._threads import get_num_threads


def shortlists(whole: Plan, keys: Node, count: int, among: Among) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the `count` smallest keys in order, and their columns.

    Ties go to the lower column, and a NaN comes last. Keys that needed long double come as their 32nd roots.
    """
    n_rows = count_of(among.rows, whole.shape[0])
    way_out = "Ask for fewer neighbours."
    require_memory(40 * n_rows * count, f"Finding {count:,} neighbours of {n_rows:,} rows", way_out)
    if not n_rows:
        return np.empty((0, count)), np.empty((0, count), np.int64)
    plan = _plan_for(whole, keys)
    if (rounded := _on_rounded_points(plan)) is not None:
        return _among_long_integers(plan, rounded, count, among)
    found = columns = np.empty(0)

    def attempt(level: int) -> bool:
        nonlocal found, columns
        found, columns, saw_nan = _search(among.of(at_level(plan, level)), count, among)
        return not (saw_nan or _has_overflowed(found) or _has_underflowed(plan, level, among, found, columns))

    if not (driver.retry_wider(plan, attempt) or HAS_LONG_DOUBLE or plan.graph.undefined):
        raise lacks_long_double("The values that rank the neighbours overflow float64")
    return found, columns


def plan_for_search(whole: Plan, keys: Node) -> Plan:
    """The plan that `shortlists` tries first."""
    plan = _plan_for(whole, keys)
    return at_level(plan, plan.precision)


def usual_columns(plan: Plan, count: int) -> np.ndarray | None:
    """The columns that `shortlists` gives, from such a plan on points that can't underflow. None after an overflow."""
    if plan.precision == precision.EXTENDED:
        return None
    keys, columns, saw_nan = _search(plan, count, Among())
    return None if saw_nan or _has_overflowed(keys) else columns


def _has_overflowed(keys: np.ndarray) -> bool:
    return not abs(keys).max() < sys.float_info.max


def _on_rounded_points(plan: Plan) -> Plan | None:
    """The plan in float64, if its keys are one distance, and only long integers keep it in long double."""
    (leaf,) = plan.outputs
    if plan.precision < precision.EXTENDED or plan.is_sparse or not is_distance(leaf):
        return None
    if leaf.numbers is not None and leaf.numbers.min() < 0:
        return None
    x, y = map(cache(rounded_points), plan.operands[0])
    rounded = _plan_for(plan, Vectors(x, y, x.n_features).leaf(leaf.term, leaf.numbers))
    return rounded if rounded.precision_for_small_values() <= precision.DOUBLE else None


def _among_long_integers(plan: Plan, rounded: Plan, count: int, among: Among) -> tuple[np.ndarray, np.ndarray]:
    """Find candidates among the rounded points, and rank them exactly.

    A row is settled once its last candidate is further than its neighbours by more than rounding can explain. The
    other rows try again with more candidates or, if they would need very many, with a scan in long double.
    """
    (leaf,), exact = plan.outputs, among.of(plan).in_float64()
    assert isinstance(leaf, Leaf)
    errors = sum(map(rounding_errors, plan.operands[0])) * (1 if leaf.numbers is None else leaf.numbers)
    margin, power = 2 * np.sum(errors), 1 if leaf.term is ABSOLUTE else 0.5
    (n_rows, n_columns), rough = exact.shape, among.of(at_level(rounded, precision.DOUBLE))
    keys, columns = np.empty((n_rows, count)), np.empty((n_rows, count), np.int64)
    unsettled, size = np.arange(n_rows), count + 3
    while len(unsettled):
        is_scan = size > count + 3 and 50 * size > n_columns
        size, is_settled = min(count + 1 if is_scan else size, n_columns), np.ones(n_rows, bool)
        for rows in map(unsettled.__getitem__, row_slices(len(unsettled), size)):
            part = (exact if is_scan else rough).take(rows, ALL)
            limits = None if among.limits is None else among.limits[rows]
            found = _search(part, size, Among(limits=limits))[1]
            is_real, own = found < n_columns, np.broadcast_to(rows[:, None], found.shape)
            values = np.full(found.shape, np.inf)
            values[is_real] = pairs.at_pairs(exact, own[is_real], found[is_real], warns=False)[0]
            furthest = values[:, -1] ** power
            values[(found == own) & among.skips_own] = np.inf
            keys[rows], columns[rows] = in_order(values, found, count, is_sorted=False)
            is_settled[rows] = keys[rows, -1] ** power + margin < furthest * (1 - 1e-12)
        unsettled = unsettled[:0] if is_scan or size == n_columns else np.flatnonzero(~is_settled)
        size *= 4
    return keys, columns


def _has_underflowed(plan: Plan, level: int, among: Among, keys: np.ndarray, columns: np.ndarray) -> bool:
    """Underflow is rare, so it is checked after the search. A key of 0 is right if it is 0 in long double too."""
    if level >= plan.precision_for_small_values():
        return False
    is_tiny = abs(keys) < precision.FLOORS[level]
    if not is_tiny.any():
        return False
    wide = among.of(at_level(plan, precision.EXTENDED)).in_float64()
    return bool(pairs.at_pairs(wide, np.nonzero(is_tiny)[0], columns[is_tiny], warns=False).any())


def _plan_for(whole: Plan, keys: Node) -> Plan:
    """The plan that computes the keys.

    Equal distances must give equal keys, so dot products are used only if the keys are a single distance, which the
    core recomputes for close calls.
    """
    graph = Graph([keys])
    if len(graph.steps) == 1 and is_distance(leaf := graph.steps[0][0]):
        if leaf.numbers is not None and leaf.numbers.min() == leaf.numbers.max() > 0:  # equal weights only add rounding
            leaf = leaf.vectors.leaf(ABSOLUTE, 1.0) if leaf.term is ABSOLUTE else leaf.vectors.leaf(SQUARED)
        graph = Graph([replace(leaf, sensitivity=1, is_exact=False, keeps_small_values=False)])
    else:
        graph = Graph([keys.at_least(whole.graph.precision)]).rewritten(from_differences)
        graph.undefined = whole.graph.undefined
    return Plan(graph, whole.pair, whole.dtype)


def _search(plan: Plan, count: int, among: Among) -> tuple[np.ndarray, np.ndarray, bool]:
    """Returns the keys, their columns, and whether any key was NaN."""
    if (found := _by_tree(plan, count, among)) is not None:
        return *in_order(*found, count, is_sorted=count <= max_sorted), False
    if (found := screened(plan, count, among)) is not None:
        return *found, False
    return scan(plan, count, among)


def _by_tree(plan: Plan, count: int, among: Among) -> tuple[np.ndarray, np.ndarray] | None:
    """The lists, if a tree finds them sooner than a scan would."""
    (leaf,), n_rows = plan.outputs, plan.shape[0]
    if not is_distance(leaf) or plan.is_sparse:
        return None
    x, y = plan.operands[0]
    if np.longdouble in (x.values.dtype.type, y.values.dtype.type):  # a tree would round them
        return None
    if not (budget := _tree_budget(plan, count)) or max(plan.shape) > search.TREE_POINTS:
        return None
    if (scales := np.ones(x.n_features) if leaf.numbers is None else leaf.numbers).min() < 0:
        return None
    y_tree = y.remembered("nearest tree", scales.tobytes(), partial(_tree, y, scales))
    x_tree = y_tree if x is y else _tree(x, scales)
    no_points = Points(np.empty((0, x.n_features)))
    distance = bind(plan.graph, FLOAT64, [(no_points, no_points)], (0, 0))
    keys, columns = np.empty((n_rows, count)), np.empty((n_rows, count), np.int64)
    job = NearestByTree(distance, x_tree, y_tree, keys, columns, among.skips_own, among.limits)
    return (keys, columns) if job.search(budget) else None


def _tree(points: Points, scales: np.ndarray) -> Tree:
    return Tree(points.values, scales, get_num_threads, points.n_features > 3)


def _tree_budget(plan: Plan, count: int) -> float:
    """Roughly the nanoseconds of a scan, or 0 if a tree isn't worth trying. It doesn't depend on the threads."""
    (x, y), (n_rows, n_columns) = plan.operands[0], plan.shape
    width, n_pairs = x.n_features, n_rows * n_columns / (2 if plan.symmetric else 1)
    per_pair = (0.3 + 0.04 * width) * precision.DTYPES[plan.precision].itemsize / 8
    of_scan = n_pairs * per_pair + 250 * n_rows * count + 2 * n_columns * width
    n_new = n_rows + (0 if x is y else n_columns if y.kept is None else n_columns / 500)
    # The more features, the likelier a tree is to lose, and the less may be spent on finding that out.
    is_quick_to_build = n_new * (90 + 35 * width) * max(1.2, width / 3) < of_scan
    is_quick_to_try = n_rows >= 8000 or width <= max(3, math.log2(n_columns / count))
    return of_scan if is_quick_to_build and is_quick_to_try else 0
