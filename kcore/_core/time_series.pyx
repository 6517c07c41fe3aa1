"""The normalised global alignment kernel, on lists of pairs of time series."""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcmp

from kcore._core.cpu cimport module_for
from kcore._core.global_alignment cimport COLUMNS_AT_ONCE, AlignmentLoop, Series, SeriesPairs, scratch_vectors
from kcore._core.memory cimport FLOAT64, INT64, checked, rooms_for, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for

import numpy as np

cnp.import_array()

cdef Py_ssize_t STEPS_BETWEEN_POLLS = 1 << 20
cdef Py_ssize_t NO_BAND = 1 << 48
cdef double NANOSECONDS_PER_STEP = 0.25  # a cell takes a step for each channel, and these for its local kernel
cdef Py_ssize_t LOCAL_STEPS = 10, CELLS_TO_START = 30
cdef double TASK_NANOSECONDS = 20_000  # threads would wait for each other to take shorter tasks


@cython.final
cdef class SelfAligned:
    """Series that have each been aligned with themselves, which gives their scales and their norms.

    Series i is points[starts[i]:starts[i + 1]], and has at least one point. `band` may be None.
    """

    cdef cnp.ndarray points, starts, scales, sums, log_slopes
    cdef double gamma
    cdef Py_ssize_t band

    def __init__(self, points, starts, double gamma, band, allowed_threads):
        order = np.argsort(np.diff(starts)).astype(np.int64)
        self.points, self.starts = checked(points, FLOAT64), checked(starts, INT64)
        self.gamma, self.band = gamma, NO_BAND if band is None else band
        self.sums, self.log_slopes = np.empty((2, len(order)))
        self.scales = np.zeros(len(points))
        self.scales[starts[:len(order)]] = 1
        AlignmentJob(self, self, order, order, has_slopes=True, out=None).run_pairs(allowed_threads)

    def against(self, SelfAligned other, left, right, bint is_slope, allowed_threads):
        """For each p, the kernel between series left[p] and the other's right[p], or its derivative in log(gamma).

        Adjacent pairs run side by side, so they should be of similar lengths.
        """
        out = np.empty(len(left))
        AlignmentJob(self, other, left, right, is_slope, out).run_pairs(allowed_threads)
        return out

    cdef Series series(self, int64_t index) noexcept nogil:
        cdef const int64_t* bounds = <int64_t*>self.starts.data + index
        return Series(row_of(self.points, bounds[0]), <double*>self.scales.data + bounds[0], bounds[1] - bounds[0])


@cython.final
cdef class AlignmentJob(Job):
    """Each batch has one pair per lane. Without `out`, it aligns series with themselves and fills in `x`."""

    cdef const AlignmentLoop* loop
    cdef SelfAligned x, y
    cdef cnp.ndarray left, right, out, weights, workspaces
    cdef SeriesPairs settings
    cdef Py_ssize_t task_size

    def __init__(self, SelfAligned x, SelfAligned y, left, right, bint has_slopes, out):
        self.loop = <const AlignmentLoop*>PyCapsule_GetPointer(module_for(FLOAT64).alignment_table, NULL)
        self.x, self.y, self.left, self.right, self.out = x, y, checked(left, INT64), checked(right, INT64), out
        self.settings.n_channels, self.settings.gamma, self.settings.band = x.points.shape[1], x.gamma, x.band
        self.settings.has_slopes, self.settings.is_self = has_slopes, out is None

    def run_pairs(self, allowed_threads):
        cdef Py_ssize_t band = self.settings.band, n_channels = self.settings.n_channels, n_pairs = len(self.left)
        cdef Py_ssize_t n_rows = 0, n_columns = 0, pair, n, m, n_tasks
        cdef double n_cells = 0, nanoseconds
        for pair in range(n_pairs):
            n = self.x.series((<int64_t*>self.left.data)[pair]).length
            m = self.y.series((<int64_t*>self.right.data)[pair]).length
            n_rows, n_columns = max(n_rows, n, m), max(n_columns, min(n, m))
            n_cells += CELLS_TO_START + <double>max(n, m) * min(n, m, 2 * band)
        if not n_pairs:
            return
        if band != NO_BAND:
            n = min(band, n_rows) + COLUMNS_AT_ONCE
            self.weights = np.maximum(band - abs(np.arange(-n, n)), 0) / band
            self.settings.weights = <double*>self.weights.data + n
        nanoseconds = NANOSECONDS_PER_STEP * (LOCAL_STEPS + n_channels) * n_cells / n_pairs  # for a batch
        self.task_size = self.loop.lanes * <Py_ssize_t>(1 + TASK_NANOSECONDS / nanoseconds)
        n_tasks = pieces(n_pairs, self.task_size)
        n_threads = min(n_tasks, threads_for(nanoseconds * pieces(n_pairs, self.loop.lanes), allowed_threads))
        n_values = scratch_vectors(n_columns, n_channels) * self.loop.lanes
        self.workspaces = rooms_for(n_threads, n_values * sizeof(double))
        self.run(n_tasks, n_threads)

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t end = min((index + 1) * self.task_size, self.left.shape[0]), first = index * self.task_size
        while first < end:
            self.run_batch(first, min(self.loop.lanes, end - first), thread)
            first += self.loop.lanes

    cdef void run_batch(self, Py_ssize_t first, Py_ssize_t count, int thread) noexcept nogil:
        cdef Py_ssize_t lane, row = 0, n_rows = 0, step
        cdef SeriesPairs batch = self.settings
        batch.scratch = row_of(self.workspaces, thread)
        for lane in range(count):
            self.place(&batch, lane, first + lane)
            n_rows = max(n_rows, batch.down[lane].length)
            batch.n_columns = max(batch.n_columns, batch.across[lane].length)

        self.loop.start(&batch)
        step = 1 + STEPS_BETWEEN_POLLS // (LOCAL_STEPS + batch.n_channels) // (1 + min(batch.n_columns, 2 * batch.band))
        while row < n_rows and not (row and self.must_stop(thread)):
            self.loop.add_rows(&batch, row, min(row + step, n_rows))
            row += step
        for lane in range(count):
            self.write(&batch, lane, first + lane)

    cdef void place(self, SeriesPairs* batch, Py_ssize_t lane, Py_ssize_t pair) noexcept nogil:
        """A pair whose kernel is known to be 1 or 0 leaves its lane empty, with that value as its sum."""
        cdef Series a = self.x.series((<int64_t*>self.left.data)[pair])
        cdef Series b = self.y.series((<int64_t*>self.right.data)[pair])
        cdef Py_ssize_t order = a.length - b.length
        if order == 0 and not batch.is_self:
            order = memcmp(a.points, b.points, a.length * batch.n_channels * sizeof(double))
            if order == 0:
                batch.sums[lane] = 1
                return
        if max(a.length - b.length, b.length - a.length) < batch.band:
            # Only one row is kept, so the shorter series goes across. Ties are broken so that k(x, y) is k(y, x).
            batch.down[lane] = b if order < 0 else a
            batch.across[lane] = a if order < 0 else b

    cdef void write(self, const SeriesPairs* batch, Py_ssize_t lane, Py_ssize_t pair) noexcept nogil:
        cdef int64_t i = (<int64_t*>self.left.data)[pair], j = (<int64_t*>self.right.data)[pair]
        cdef double norm, log_slope, value = batch.sums[lane], slope = batch.slopes[lane]
        if batch.is_self:
            (<double*>self.x.sums.data)[i], (<double*>self.x.log_slopes.data)[i] = value, slope / value
            return
        if batch.down[lane].length:  # the products of the scales cancel
            norm = sqrt((<double*>self.x.sums.data)[i] * (<double*>self.y.sums.data)[j])
            log_slope = ((<double*>self.x.log_slopes.data)[i] + (<double*>self.y.log_slopes.data)[j]) / 2
            value, slope = min(value / norm, 1), (slope - log_slope * value) / norm
        (<double*>self.out.data)[pair] = slope if batch.has_slopes else value
