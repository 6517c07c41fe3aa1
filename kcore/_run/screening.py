"""A large scan in float64, by way of one in float32, which is twice as quick."""

from functools import cache
from typing import Any

import numpy as np

from kcore._chunks import row_slices
from kcore._graph import precision
from kcore._graph.graph import Graph
from kcore._graph.nodes import ALL
from kcore._graph.ranking import is_distance
from kcore._graph.terms import ABSOLUTE, SQUARED
from kcore._graph.vectors import Vectors
from kcore._prepare.points import Points
from kcore._prepare.support import sample_indices
from kcore._run import pairs
from kcore._run.plan import Plan
from kcore._run.scan import Among, at_level, in_order, scan

#: Below these sizes, the exact values of the candidates would take as long as float32 saves.
_MIN_SCREENED_ROWS, _MIN_SCREENED_WIDTH, _CELLS_PER_CANDIDATE = 400, 10, 12_000
_TRIED_ROWS = 48
#: In float32, the squares of distances below this lose digits.
_TINY = 1e-18


def screened(plan: Plan, count: int, among: Among) -> tuple[np.ndarray, np.ndarray] | None:
    """The keys and their columns, from candidates that are found in float32 and ranked exactly.

    A row is settled if its last candidate is further than its neighbours by more than rounding can explain. The others
    are scanned in float64. If a sample shows many such, as among whole numbers, the result is None.
    """
    (leaf,), (n_rows, n_columns) = plan.outputs, plan.shape
    is_plain = not plan.is_sparse and plan.precision == precision.DOUBLE and among.limits is None
    if not is_plain or min(n_rows, n_columns / (count + 3)) < _MIN_SCREENED_ROWS:
        return None
    if not is_distance(leaf) or leaf.term is ABSOLUTE:
        return None
    x, y = plan.operands[0]
    if x.n_features < _MIN_SCREENED_WIDTH or n_columns * x.n_features < _CELLS_PER_CANDIDATE * (count + 1):
        return None
    center = np.median(y.values[:: 1 + n_columns // 100].astype(np.float64), axis=0)  # so that a point is rounded once
    scales = 1 if leaf.numbers is None else leaf.numbers
    x32, y32 = map(cache(lambda points: _in_float32(points, center, scales)), (x, y))
    if max(x32.precision, y32.precision) > precision.SINGLE:
        return None
    keys = Vectors(x32, y32, x.n_features).distance(SQUARED)
    rough = at_level(Plan(Graph([keys]), plan.pair, precision.DTYPES[precision.SINGLE]), precision.SINGLE)
    rough.shape, rough.symmetric, exact = plan.shape, plan.symmetric, plan.in_float64()
    rough.allow_expansions()

    def ranked(rows: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = rows.repeat(candidates.shape[1])
        values = pairs.at_pairs(exact, own, candidates.ravel(), warns=False).reshape(candidates.shape)
        values[(candidates == rows[:, None]) & among.skips_own] = np.inf
        return in_order(values, candidates, count, is_sorted=False)

    def screen(rows: np.ndarray, part: Plan, skips_own: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bounds, candidates, _ = scan(part, count + 1 + (among.skips_own and not skips_own), Among(skips_own=skips_own))
        found, columns = ranked(rows, candidates)
        # Rounding moves a point by 6e-8 of its length, and no rival is longer than the row plus their distance.
        lengths = np.sqrt(np.einsum("ij,ij->i", *[x32.values[rows] if part is not rough else x32.values] * 2))
        nearest_rival = np.sqrt(bounds[:, -1]) * (1 - precision.TOLERANCES[precision.SINGLE]) - 2e-7 * lengths - _TINY
        return found, columns, np.flatnonzero(~(np.sqrt(found[:, -1]) < nearest_rival))

    sample = sample_indices(n_rows, _TRIED_ROWS, seed=0)
    if len(screen(sample, rough.take(sample, ALL), False)[2]) > _TRIED_ROWS / 10:
        return None
    found, columns, unsettled = screen(np.arange(n_rows), rough, among.skips_own)
    if len(unsettled):
        candidates = scan(plan.take(unsettled, ALL), count + among.skips_own, Among())[1]
        found[unsettled], columns[unsettled] = ranked(unsettled, candidates)
    return found, columns


@np.errstate(over="ignore")
def _in_float32(points: Points, center: np.ndarray, scales: Any) -> Points:
    rounded = np.empty(points.values.shape, np.float32)
    for rows in row_slices(len(rounded), points.n_features, 1 << 15):
        rounded[rows] = (points.values[rows] - center) * scales
    return Points(rounded)
