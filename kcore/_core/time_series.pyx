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

from kcore._machine import require_memory

cnp.import_array()

cdef Py_ssize_t STEPS_BETWEEN_POLLS = 1 << 20
cdef Py_ssize_t NO_BAND = 1 << 48
cdef double NANOSECONDS_PER_STEP = 0.25  # a cell takes a step for each channel, and these for its local kernel
cdef Py_ssize_t LOCAL_STEPS = 10


@cython.final
cdef class SelfAligned:
    """Series that have each been aligned with themselves, which gives their scales and their norms.

    Series i is points[starts[i]:starts[i + 1]], and has at least one point. `band` may be None.
    """

    cdef cnp.ndarray points, starts, lengths, scales, sums, log_slopes
    cdef double gamma
    cdef Py_ssize_t band

    def __init__(self, points, starts, double gamma, band, allowed_threads):
        self.points, self.starts, self.lengths = checked(points, FLOAT64), checked(starts, INT64), np.diff(starts)
        self.gamma, self.band = gamma, NO_BAND if band is None else band
        self.sums, self.log_slopes = np.empty((2, len(self.lengths)))
        self.scales = np.zeros(len(points))
        self.scales[starts[:len(self.lengths)]] = 1
        order = np.argsort(self.lengths).astype(np.int64)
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
    """Each task computes one pair per lane. Without `out`, it aligns series with themselves and fills in `x`."""

    cdef const AlignmentLoop* loop
    cdef SelfAligned x, y
    cdef cnp.ndarray left, right, out, weights, workspaces
    cdef SeriesPairs settings

    def __init__(self, SelfAligned x, SelfAligned y, left, right, bint has_slopes, out):
        self.loop = <const AlignmentLoop*>PyCapsule_GetPointer(module_for(FLOAT64).alignment_table, NULL)
        self.x, self.y, self.left, self.right, self.out = x, y, checked(left, INT64), checked(right, INT64), out
        self.settings.n_channels, self.settings.gamma, self.settings.band = x.points.shape[1], x.gamma, x.band
        self.settings.has_slopes, self.settings.is_self = has_slopes, out is None

    def run_pairs(self, allowed_threads):
        if not len(self.left):
            return
        cdef Py_ssize_t band = self.settings.band, n_channels = self.settings.n_channels, reach, n_bytes
        cdef Py_ssize_t n_tasks = pieces(len(self.left), self.loop.lanes)
        lengths = self.x.lengths[self.left], self.y.lengths[self.right]
        n_rows, n_columns = np.maximum(*lengths), np.minimum(*lengths)
        if band != NO_BAND:
            reach = min(band, n_rows.max()) + COLUMNS_AT_ONCE
            self.weights = np.maximum(band - abs(np.arange(-reach, reach)), 0) / band
            self.settings.weights = <double*>self.weights.data + reach
        n_steps = n_tasks * np.mean(n_rows * np.minimum(n_columns, 2.0 * band)) * (LOCAL_STEPS + n_channels)
        n_threads = min(n_tasks, threads_for(NANOSECONDS_PER_STEP * n_steps, allowed_threads))
        n_bytes = scratch_vectors(n_columns.max(), n_channels) * self.loop.lanes * sizeof(double)
        require_memory(n_threads * n_bytes, f"Aligning series of {n_columns.max():,} points", "Use shorter series.")
        self.workspaces = rooms_for(n_threads, n_bytes)
        self.run(n_tasks, n_threads)

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.loop.lanes, count = min(self.loop.lanes, self.left.shape[0] - first)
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
