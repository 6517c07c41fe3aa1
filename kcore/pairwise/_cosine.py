"""Cosine distances that keep their digits between near copies.

1 - cos is quick, and exactly 1 between rows that share no feature, but it cancels at small angles. So small distances
are computed again in float64, as half the squared chord between the rows scaled to length 1.
"""

from itertools import product
from typing import Any

import numpy as np

from kcore._graph import precision
from kcore._graph.encodings import SAMPLE
from kcore._graph.nodes import ALL, Index
from kcore._graph.ranking import ranking
from kcore._kernel.inputs import points_of
from kcore._prepare.support import sample_indices
from kcore._run import dense, nearest, pairs
from kcore._run.plan import Plan
from kcore._threads import get_num_threads, side_by_side
from kcore.pairwise import _metrics as metrics

#: Distances below this are computed again. Larger ones keep about four digits in float32, and nine in float64.
_SMALL = {"f": 1e-3, "d": 1e-6}
_WINDOW = 2048
#: A matrix with this many pairs is sampled first, to see if this fraction of its distances is small.
_MANY_PAIRS, _MANY_SMALL = 1 << 19, 0.001
#: One pair by itself takes about as long as this many in a matrix.
_COST_OF_A_PAIR = 30


def matrix(plan: Plan) -> np.ndarray:
    """The distances of a plan of `CosineDistance`."""
    if _is_quicker_by_chords(plan):
        return dense.dense(_chords(plan, ALL, ALL, plan.symmetric).but(dtype=plan.dtype))
    distances, (n_rows, n_columns) = metrics.matrix(plan), plan.shape

    def refine(_: int, corner: tuple[int, int]) -> None:
        top, left = corner
        window = distances[top : top + height, left : left + width]
        if _refine(plan, window, top, left) and plan.symmetric and left != top:
            distances[left : left + width, top : top + height] = window.T

    if plan.symmetric:  # hide the diagonal, which needs no computing
        np.fill_diagonal(distances, 1)
    height, width = (max(_WINDOW, _WINDOW**2 // max(1, other)) for other in (n_columns, n_rows))
    corners = product(range(0, n_rows, height), range(0, n_columns, width))
    wanted = [(top, left) for top, left in corners if left <= top or not plan.symmetric]
    side_by_side(refine, range(min(get_num_threads(), len(wanted)) if len(wanted) > 1 else 1), wanted)
    if plan.symmetric:
        np.fill_diagonal(distances, 0)
    return distances


def _is_quicker_by_chords(plan: Plan) -> bool:
    """Whether a sample has so many small distances that all should come from chords, and chords would be right."""
    if plan.is_sparse or plan.shape[0] * plan.shape[1] < _MANY_PAIRS:
        return False
    rows, columns = (sample_indices(n, 64, seed) for seed, n in enumerate(plan.shape))
    is_small = (dense.dense(plan.take(rows, columns)) < _SMALL[plan.dtype.char]) & (rows[:, None] != columns)
    if is_small.mean() < _MANY_SMALL:
        return False
    # Chords are wrong for a row of zeros. For rows that share no feature they are 1 only once rounded to float32.
    return all((x.any(axis=1) if plan.dtype == np.float32 else x).all() for x in _rows_of(plan))


def _refine(plan: Plan, window: np.ndarray, top: int, left: int) -> bool:
    """Compute a window's small distances again, and return whether it has any."""
    if window.min() >= _SMALL[plan.dtype.char]:
        return False
    is_small = window < _SMALL[plan.dtype.char]
    if np.count_nonzero(is_small) * _COST_OF_A_PAIR < window.size:
        rows, columns = np.divmod(np.flatnonzero(is_small), window.shape[1])
        window[rows, columns] = _at_pairs(plan, top + rows, left + columns)
    else:
        down, across = slice(top, top + window.shape[0]), slice(left, left + window.shape[1])
        np.copyto(window, dense.dense(_chords(plan, down, across, plan.symmetric and top == left)), where=is_small)
    return True


def least(plan: Plan) -> np.ndarray:
    """For each row, the nearest column."""
    keys, columns = nearest.shortlists(plan, ranking(plan.outputs[0]), min(2, plan.shape[1]), nearest.Among())
    best, second = 1 + keys[:, 0], 1 + keys[:, -1]  # the keys are minus the cosines
    error = precision.TOLERANCES[precision.OF_TYPE_CHARACTER[plan.dtype.char]]
    (close_calls,) = np.nonzero((best < _SMALL[plan.dtype.char]) & (second - best < 2 * error))
    if len(close_calls):
        chords = _chords(plan, close_calls, slice(None))
        columns[close_calls, 0] = nearest.least(chords, ranking(chords.outputs[0]), 1, nearest.Among())[:, 0]
    return columns[:, 0].copy()


def refined(plan: Plan, distances: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The distances from each row to one column, with the small ones computed again."""
    (rows,) = np.nonzero(distances < _SMALL[plan.dtype.char])
    if len(rows):
        distances[rows] = _at_pairs(plan, rows, columns[rows])
    return distances


def _at_pairs(plan: Plan, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    (rows, i), (columns, j) = (np.unique(each, return_inverse=True) for each in (rows, columns))
    return pairs.at_pairs(_chords(plan, rows, columns), i, j)[0]


def _rows_of(plan: Plan) -> list[Any]:
    return [points.values for points in plan.pair.read([points_of(SAMPLE)] * 2)]


def _chords(plan: Plan, rows: Index, columns: Index, is_symmetric: bool = False) -> Plan:
    """The plan of the half squared chords between some rows and columns. Only those are scaled to length 1."""
    x, y = _rows_of(plan)
    return metrics.plan_of(
        metrics.HalfSquaredChord(), x[rows], None if is_symmetric else y[columns], stays_single=False
    )
