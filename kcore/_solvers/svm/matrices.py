"""The two ways in which the solver gets kernel values: from the engine, or from a stored matrix."""

import copy
import math

import numpy as np

from kcore._core.native import Selection, most_lanes
from kcore._lazy import lazy
from kcore._machine import usable_memory
from kcore._run import dense, pairs
from kcore._run.plan import Plan
from kcore._run.product import product
from kcore._solvers import primal
from kcore._solvers.gram import finite_matrix, refuse_overflow
from kcore._threads import get_num_threads

#: However small the cache is, a working set may have this many rows, which take half a megabyte.
_LEAST_CAPACITY = 256
_SHARE_FOR_WHOLE = 0.8  # of the cache; the rest holds the working set
_SLOW_NANOSECONDS = 20  # a kernel that takes longer for a pair is better computed only once
_FEW_ROWS_PER_CLASS = 500
_MAX_FEATURES = 2000  # solving on the columns takes time in proportion to the cube of their number


class Matrix:
    """k(X), with room for the square of one working set of at most `capacity` rows."""

    #: Whether a square is quick to write, and runs no code of the user's.
    is_quick = True
    #: The number of columns of `features`, or 0 unless the kernel is linear and they are not too many.
    n_features = 0
    _linear: Plan

    def __init__(self, n_rows: int, cache_bytes: float) -> None:
        fitting = math.isqrt(int(min(cache_bytes, usable_memory() / 2) / 8)) - most_lanes
        self.capacity = min(n_rows, max(fitting, _LEAST_CAPACITY))

    @lazy
    def _buffer(self) -> np.ndarray:
        """Only the pages that get used take memory."""
        return dense.allocate((self.capacity * _padded(self.capacity),), np.dtype(np.float64))

    @lazy
    def features(self) -> np.ndarray:
        return primal.features(self._linear)

    @lazy
    def largest_value(self) -> float:
        return float(pairs.diagonal(self._linear, warns=False).max())

    def shares(self, capacity: int, most: int) -> list["Matrix"]:
        """Up to `most` views of the same values, each with its own buffer. Together they fit in this one's."""
        shares = [copy.copy(self) for _ in range(min(most, self.capacity**2 // capacity**2))]
        for share in shares:
            share.capacity = capacity
            vars(share).pop("_buffer", None)
        return shares

    def square(self, rows: np.ndarray) -> np.ndarray:
        """The matrix of these rows, with its padding. The next call overwrites it."""
        size = len(rows)
        square = self._buffer[: size * _padded(size)].reshape(size, -1)
        square[:, size:] = 0
        self._write(rows, square[:, :size])
        return square

    def _write(self, rows: np.ndarray, out: np.ndarray) -> None:
        raise NotImplementedError

    def product(self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Computed(Matrix):
    def __init__(self, plan: Plan, cache_bytes: float) -> None:
        super().__init__(plan.shape[0], cache_bytes)
        self._plan, self.is_quick = plan, _is_quick(plan)

    def _write(self, rows: np.ndarray, out: np.ndarray) -> None:
        refuse_overflow(dense.fill(self._plan.take(rows, rows), [out]))

    def product(self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sums = product(self._plan.take(rows, columns), weights[:, None])[:, 0]
        refuse_overflow(np.isfinite(sums).all())
        return sums


class Stored(Matrix):
    """A matrix that is held in a symmetric, C-contiguous array of finite float64."""

    def __init__(self, values: np.ndarray, cache_bytes: float) -> None:
        super().__init__(len(values), cache_bytes)
        self._values = values

    def _write(self, rows: np.ndarray, out: np.ndarray) -> None:
        Selection(self._values, rows, rows, get_num_threads).copy_to(out)

    def product(self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return Selection(self._values, columns, rows, get_num_threads).weighted_sum(weights)


def fits_whole(n_rows: int, cache_bytes: float) -> bool:
    return 8 * n_rows**2 <= _SHARE_FOR_WHOLE * min(cache_bytes, usable_memory() / 2)


def matrix_of(plan: Plan, cache_bytes: float, n_classes: int = 1) -> Matrix:
    """The whole matrix is stored if it fits, and the kernel is slow or many small pairs of classes share it."""
    plan, n_rows = plan.in_float64(), plan.shape[0]
    is_shared = n_classes > 2 and n_rows <= _FEW_ROWS_PER_CLASS * n_classes
    if fits_whole(n_rows, cache_bytes) and (is_shared or not _is_quick(plan)):
        values = finite_matrix(plan)
        matrix: Matrix = Stored(values, cache_bytes - values.nbytes)
    else:
        matrix = Computed(plan, cache_bytes)
    if 0 < (width := sum(each.n_features for each in primal.linear_points(plan))) <= _MAX_FEATURES:
        matrix.n_features, matrix._linear = width, plan
    return matrix


def _is_quick(plan: Plan) -> bool:
    return not plan.window and plan.program().cost_per_pair <= _SLOW_NANOSECONDS


def _padded(size: int) -> int:
    return -(-size // most_lanes) * most_lanes
