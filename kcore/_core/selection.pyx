"""Splitting points at the median of one feature, on one thread or on all."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from kcore._core.memory cimport FLOAT64
from kcore._core.scheduler cimport Job, pieces

import numpy as np

cnp.import_array()

cdef enum:
    STRIP = 256  # consecutive points that belong to one lane
    N_SAMPLED = 1024
    MARGIN = 40  # sampled points: two and a half standard deviations of the median's place among them


cdef void select(Rows rows, Split split, Py_ssize_t middle) noexcept nogil:
    """Quickselect: afterwards, no point before `middle` is above any point from `middle` on."""
    cdef Py_ssize_t d = rows.n_features, first = split.first, end = split.end, below
    cdef const double* keys = rows.points + split.feature
    cdef uint64_t state = end
    cdef double a, b, c, pivot
    while first < middle < end:
        # Pivots are picked pseudo-randomly, so that no order of the rows is slow.
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        a = keys[(first + (((state >> 43) * (end - first)) >> 21)) * d]
        b = keys[(first + (((state >> 22 & 0x1FFFFF) * (end - first)) >> 21)) * d]
        c = keys[middle * d]
        pivot = max(min(a, b), min(max(a, b), c))
        below = partition(rows, Split(first, end, split.feature), pivot, False, 0)
        if below == first:  # the pivot is the minimum: set its equals aside, however many they are
            first = partition(rows, Split(first, end, split.feature), pivot, True, 0)
        elif below <= middle:
            first = below
        else:
            end = below


cdef Py_ssize_t partition(Rows rows, Split split, double pivot, bint or_equal, Py_ssize_t gap) noexcept nogil:
    # Constants let the compiler unroll the loop for 2 and 3 features.
    if rows.n_features == 2 and not or_equal:
        return move_below(rows, 2, split, pivot, False, gap) if gap else move_below(rows, 2, split, pivot, False, 0)
    if rows.n_features == 3 and not or_equal:
        return move_below(rows, 3, split, pivot, False, gap) if gap else move_below(rows, 3, split, pivot, False, 0)
    return move_below(rows, rows.n_features, split, pivot, or_equal, gap)


cdef inline Py_ssize_t move_below(
    Rows rows, Py_ssize_t d, Split split, double pivot, bint or_equal, Py_ssize_t gap
) noexcept nogil:
    """Move the points below the pivot to the front, and return where they end. A swap is quicker than a branch.

    With a `gap`, so many points are passed over after each strip.
    """
    cdef Py_ssize_t n_below = 0, height = STRIP if gap else split.end - split.first, start, point, place, k
    cdef double key
    for start from split.first <= start < split.end by height + gap:
        for point in range(start, min(start + height, split.end)):
            place, key = split.first + n_below + <size_t>n_below // STRIP * gap, rows.points[point * d + split.feature]
            for k in range(d):
                rows.points[place * d + k], rows.points[point * d + k] = (
                    rows.points[point * d + k], rows.points[place * d + k]
                )
            rows.order[place], rows.order[point] = rows.order[point], rows.order[place]
            n_below += key <= pivot if or_equal else key < pivot
    return split.first + n_below + n_below // STRIP * gap


@cython.final
cdef class Sorter(Job):
    """Copies the points, and partitions long runs of them on all threads.

    A task partitions a lane of interleaved strips. The lanes' boundaries then lie close together, even in sorted data,
    and only the points between them are left (Francis and Pannan 1992).
    """

    def __init__(self, values, int n_threads):
        self.n_threads = n_threads
        self.points, self.order = np.empty(values.shape), np.empty(len(values), np.int32)
        self.rows = Rows(<double*>self.points.data, <int32_t*>self.order.data, values.shape[1])
        self.source = np.require(values, FLOAT64, ["C", "A"])
        self.run(pieces(len(values), FEW_POINTS), n_threads)
        self.source = None

    cdef void copy(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t first = index * FEW_POINTS, end = min(first + FEW_POINTS, self.order.shape[0]), point
        cdef Py_ssize_t d = self.rows.n_features
        memcpy(self.rows.points + first * d, <double*>self.source.data + first * d, (end - first) * d * sizeof(double))
        for point in range(first, end):
            self.rows.order[point] = <int32_t>point

    cdef int narrow_down(self, Split* split, Py_ssize_t middle) except -1:
        """Shorten the run in which `select` must still look, by pivots that a sample puts just beside the median."""
        cdef Py_ssize_t count, place, boundary
        cdef bint cuts_end
        for _ in range(8):
            count, cuts_end = split.end - split.first, split.end - middle >= middle - split.first
            if count <= FEW_POINTS:
                break
            # Steps of the golden ratio, unlike even ones, fall in with no period of the rows.
            sampled = split.first + (np.arange(N_SAMPLED) * 0.6180339887498949 % 1 * count).astype(np.intp)
            place = (middle - split.first) * N_SAMPLED // count + (MARGIN if cuts_end else -MARGIN)
            # The pivot's equals stay in the run, since the median may be one of them.
            pivot = np.sort(self.points[sampled, split.feature])[place]
            boundary = self.share_partition(split[0], nextafter(pivot, INFINITY) if cuts_end else pivot)
            if boundary <= middle:
                split.first = boundary
            else:
                split.end = boundary
            if split.end - split.first == count:
                break
        return 0

    cdef Py_ssize_t share_partition(self, Split split, double pivot) except -1:
        cdef Split rest = Split(split.end, split.first, split.feature)
        cdef Py_ssize_t lane
        self.split, self.pivot = split, pivot
        self.n_lanes = min(LANES, (split.end - split.first) // (16 * STRIP))
        self.run(self.n_lanes, self.n_threads)
        for lane in range(self.n_lanes):
            rest.first, rest.end = min(rest.first, self.boundaries[lane]), max(rest.end, self.boundaries[lane])
        rest.end = min(rest.end, split.end)
        return partition(self.rows, rest, pivot, False, 0) if rest.first < rest.end else rest.first

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        if self.source is not None:
            self.copy(index)
            return
        # Lanes that run together lie far apart, or each processor's prefetching would take the other's points.
        index = index // 2 + index % 2 * pieces(self.n_lanes, 2)
        cdef Split lane = Split(self.split.first + index * STRIP, self.split.end, self.split.feature)
        self.boundaries[index] = partition(self.rows, lane, self.pivot, False, (self.n_lanes - 1) * STRIP)
