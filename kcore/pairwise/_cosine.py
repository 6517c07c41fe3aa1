"""Cosine distances that keep their digits between near copies.

1 - cos is quick, and exactly 1 between rows that share no feature, but it cancels at small angles. So small distances
are computed again in float64, as half the squared chord between the rows scaled to length 1.
"""

from itertools import product
from typing import Any

import numpy as np

from kcore._bound import BoundKernel, allocate
from kcore._prepare.support import sample_indices
from kcore._threads import get_num_threads, side_by_side
from kcore.kernels.metrics import HalfSquaredChord

#: Distances below this are computed again. Larger ones keep about four digits in float32, and nine in float64.
_SMALL = {"f": 1e-3, "d": 1e-6}
_ACCURACY = {"f": 1e-5, "d": 1e-12}
_ALL, _WINDOW = slice(None), 2048
#: A matrix with this many pairs is sampled first, to see if this fraction of its distances is small.
_MANY_PAIRS, _MANY_SMALL = 1 << 19, 0.001
#: One pair by itself takes about as long as this many in a matrix.
_COST_OF_A_PAIR = 30


def matrix(bound: BoundKernel) -> np.ndarray:
    """The distances of a bound `CosineDistance`."""
    if _is_quicker_by_chords(bound):
        _chords(bound, _ALL, _ALL, bound.is_symmetric).fill(distances := allocate(bound.shape, bound.dtype))
        return distances
    distances, (n_rows, n_columns) = bound.distances(), bound.shape

    def refine(_: int, corner: tuple[int, int]) -> None:
        top, left = corner
        window = distances[top : top + height, left : left + width]
        if _refine(bound, window, top, left) and bound.is_symmetric and left != top:
            distances[left : left + width, top : top + height] = window.T

    if bound.is_symmetric:  # hide the diagonal, which needs no computing
        np.fill_diagonal(distances, 1)
    height, width = (max(_WINDOW, _WINDOW**2 // max(1, other)) for other in (n_columns, n_rows))
    corners = product(range(0, n_rows, height), range(0, n_columns, width))
    wanted = [(top, left) for top, left in corners if left <= top or not bound.is_symmetric]
    side_by_side(refine, range(min(get_num_threads(), len(wanted)) if len(wanted) > 1 else 1), wanted)
    if bound.is_symmetric:
        np.fill_diagonal(distances, 0)
    return distances


def _is_quicker_by_chords(bound: BoundKernel) -> bool:
    """Whether a sample has so many small distances that all should come from chords, and chords would be right."""
    if bound.shape[0] * bound.shape[1] < _MANY_PAIRS or any(each.is_sparse for each in _points_of(bound)):
        return False
    rows, columns = (sample_indices(n, 64, seed) for seed, n in enumerate(bound.shape))
    is_small = (bound.take(rows, columns).dense() < _SMALL[bound.dtype.char]) & (rows[:, None] != columns)
    if is_small.mean() < _MANY_SMALL:
        return False
    # Chords are wrong for a row of zeros. For rows that share no feature they are 1 only once rounded to float32.
    return all((x.values.any(axis=1) if bound.dtype == np.float32 else x.values).all() for x in _points_of(bound))


def _refine(bound: BoundKernel, window: np.ndarray, top: int, left: int) -> bool:
    """Compute a window's small distances again, and return whether it has any."""
    if window.min() >= _SMALL[bound.dtype.char]:
        return False
    is_small = window < _SMALL[bound.dtype.char]
    if np.count_nonzero(is_small) * _COST_OF_A_PAIR < window.size:
        rows, columns = np.divmod(np.flatnonzero(is_small), window.shape[1])
        window[rows, columns] = _at_pairs(bound, top + rows, left + columns)
    else:
        down, across = slice(top, top + window.shape[0]), slice(left, left + window.shape[1])
        np.copyto(window, _chords(bound, down, across, bound.is_symmetric and top == left).dense(), where=is_small)
    return True


def nearest(bound: BoundKernel) -> np.ndarray:
    """For each row, the nearest column."""
    keys, columns = bound.smallest(min(2, bound.shape[1]))
    best, second = 1 + keys[:, 0], 1 + keys[:, -1]  # the keys are minus the cosines
    error = _ACCURACY[bound.dtype.char]
    (close_calls,) = np.nonzero((best < _SMALL[bound.dtype.char]) & (second - best < 2 * error))
    if len(close_calls):
        columns[close_calls, 0] = _chords(bound, close_calls, _ALL).smallest(1)[1][:, 0]
    return columns[:, 0].copy()


def refined(bound: BoundKernel, distances: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The distances from each row to one column, with the small ones computed again."""
    (rows,) = np.nonzero(distances < _SMALL[bound.dtype.char])
    if len(rows):
        distances[rows] = _at_pairs(bound, rows, columns[rows])
    return distances


def _at_pairs(bound: BoundKernel, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    (rows, i), (columns, j) = (np.unique(each, return_inverse=True) for each in (rows, columns))
    return _chords(bound, rows, columns).pairs(i, j)


def _points_of(bound: BoundKernel) -> tuple[Any, Any]:
    x, y = bound.samples
    return x.points(), y.matched_to(x).points()


def _chords(bound: BoundKernel, rows: Any, columns: Any, is_symmetric: bool = False) -> BoundKernel:
    """The half squared chords between some rows and columns. Only those are scaled to length 1."""
    x, y = (each.stored for each in _points_of(bound))
    return BoundKernel.of(HalfSquaredChord(), x[rows], None if is_symmetric else y[columns]).in_float64()
