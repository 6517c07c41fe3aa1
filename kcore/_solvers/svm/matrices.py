"""The two ways in which the solver gets kernel values: from the engine, or from a stored matrix."""

import copy
import math

import numpy as np

from kcore._bound import BoundKernel, LinearFeatures, allocate
from kcore._core.cpu import max_lanes
from kcore._core.svm import weighted_sum
from kcore._lazy import lazy
from kcore._machine import usable_memory
from kcore._solvers import primal
from kcore._solvers.gram import finite_matrix, refuse_overflow
from kcore._threads import get_num_threads

#: However small the cache is, a working set may have this many rows, which take half a megabyte.
_MIN_CAPACITY = 256
_FRACTION_FOR_WHOLE = 0.8  # of the cache; the rest holds the working set
_SLOW_NANOSECONDS = 20  # a kernel that takes longer for a pair is better computed only once
_FEW_ROWS_PER_CLASS = 500
_FEW_ROWS = 300  # up to which a single problem is quicker on a stored matrix too
_TRIAL_WORK = 3e6
_NEARLY_ALL = 0.7
_MAX_FEATURES = 2000  # solving on the columns takes time in proportion to the cube of their number


class Matrix:
    """k(X), with room for the square of one working set of at most `capacity` rows."""

    #: Whether a square is quick to write, and runs no code of the user's.
    is_quick = True
    #: The number of columns of `features`, or 0 unless the kernel is linear and they are not too many.
    n_features = 0
    _linear: tuple[BoundKernel, LinearFeatures]

    def __init__(self, n_rows: int, cache_bytes: float) -> None:
        fitting = math.isqrt(int(min(cache_bytes, usable_memory() / 2) / 8)) - max_lanes
        self.capacity = min(n_rows, max(fitting, _MIN_CAPACITY))

    @lazy
    def room(self) -> np.ndarray:
        """Only the pages that get used take memory."""
        return allocate((self.capacity * _padded(self.capacity),), np.dtype(np.float64))

    @lazy
    def features(self) -> np.ndarray:
        return self._linear[1].dense()

    @lazy
    def largest_value(self) -> float:
        return float(self._linear[0].diagonal(warns=False).max())

    def views(self, capacity: int, max_count: int) -> list["Matrix"]:
        """Up to `max_count` views of the same values, each with its own room. Together they fit in this one's."""
        views = [copy.copy(self) for _ in range(min(max_count, self.capacity**2 // capacity**2))]
        for view in views:
            view.capacity = capacity
            vars(view).pop("room", None)
        return views

    def square(self, rows: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray] | None]:
        """The first two arguments of `Subproblem`, for these rows. The next call overwrites them."""
        raise NotImplementedError

    def is_worth_a_trial(self, n_rows: int) -> bool:
        """Whether the square of so many rows takes longer than a few small ones, and their products."""
        return False

    def for_many_rounds(self) -> "Matrix":
        return self

    def _room_for(self, size: int) -> np.ndarray:
        return self.room[: size * _padded(size)].reshape(size, -1)

    def product(self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Computed(Matrix):
    def __init__(self, bound: BoundKernel, cache_bytes: float) -> None:
        super().__init__(bound.shape[0], cache_bytes)
        self._bound, self.is_quick = bound, bound.cost_per_pair <= _SLOW_NANOSECONDS
        self._cache_bytes = cache_bytes

    def for_many_rounds(self) -> Matrix:
        """A slow kernel is computed only once, if the whole matrix fits."""
        return self if self.is_quick or not fits_whole(self._bound.shape[0], self._cache_bytes) else self.stored

    @lazy
    def stored(self) -> "Stored":
        values = finite_matrix(self._bound)
        matrix = Stored(values, self._cache_bytes - values.nbytes)
        if self.n_features:
            matrix.n_features, matrix._linear = self.n_features, self._linear
        return matrix

    def is_worth_a_trial(self, n_rows: int) -> bool:
        # Problems on some of the rows run side by side, where a trial's rounds in Python would wait for each other.
        least = _TRIAL_WORK if n_rows == self._bound.shape[0] else 10 * _TRIAL_WORK
        return "stored" not in vars(self) and n_rows > _FEW_ROWS and n_rows**2 * (2 + self._bound.cost_per_pair) > least

    def square(self, rows: np.ndarray) -> tuple[np.ndarray, None]:
        square = self._room_for(len(rows))
        square[:, len(rows) :] = 0
        refuse_overflow(self._bound.take(rows, rows).fill(square[:, : len(rows)]))
        return square, None

    def product(self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if len(rows) < _NEARLY_ALL * self._bound.shape[0] or len(columns) > _FEW_ROWS:
            sums = self._bound.take(rows, columns).close_matmul(weights[:, None])[:, 0]
        else:  # copying the rows would take longer than the others' values do
            sums = self._bound.take(slice(None), columns).close_matmul(weights[:, None])[rows, 0]
        refuse_overflow(np.isfinite(sums).all())
        return sums


class Stored(Matrix):
    """A matrix that is held in a symmetric, C-contiguous array of finite float64."""

    def __init__(self, values: np.ndarray, cache_bytes: float) -> None:
        super().__init__(len(values), cache_bytes)
        self.values = values

    def square(self, rows: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """Only the rows that the steps reach are copied."""
        return self._room_for(len(rows)), (self.values, rows)

    def product(self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weighted_sum(self.values, columns, rows, weights, get_num_threads)


def fits_whole(n_rows: int, cache_bytes: float) -> bool:
    return 8 * n_rows**2 <= _FRACTION_FOR_WHOLE * min(cache_bytes, usable_memory() / 2)


def matrix_of(bound: BoundKernel, cache_bytes: float, n_classes: int = 1) -> Matrix:
    """The whole matrix is stored at once if it fits, and each problem on it is small or Python computes it."""
    n_rows, matrix = bound.shape[0], Computed(bound, cache_bytes)
    if (features := primal.stored_features(bound)) and features.shape[1] <= _MAX_FEATURES:
        matrix.n_features, matrix._linear = features.shape[1], (bound, features)
    is_small = n_rows <= (_FEW_ROWS_PER_CLASS * n_classes if n_classes > 2 else _FEW_ROWS)
    if fits_whole(n_rows, cache_bytes) and (is_small or bound.runs_in_python):
        return matrix.stored
    return matrix if n_classes <= 2 and matrix.is_worth_a_trial(n_rows) else matrix.for_many_rounds()


def _padded(size: int) -> int:
    return -(-size // max_lanes) * max_lanes
