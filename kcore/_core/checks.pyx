"""One quick pass over an argument, to see that the loops can read it."""

cimport numpy as cnp
from libc.stdint cimport UINT16_MAX, int32_t, int64_t, uint16_t
from libc.string cimport memset

from kcore._core.cpu cimport loops_for
from kcore._core.memory cimport CACHE_LINE, INT32, INT64, round_up, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport Loops

import numpy as np

cnp.import_array()

ctypedef fused sparse_index:
    int32_t
    int64_t


cdef Py_ssize_t SURVEYED_AT_ONCE = 1 << 18


cdef class Survey(Job):
    cdef const Loops* loops
    cdef const char* values
    cdef Py_ssize_t count
    cdef double* largest  # of each task
    cdef double* smallest

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * SURVEYED_AT_ONCE, count = min(SURVEYED_AT_ONCE, self.count - first)
        cdef const char* values = self.values + first * self.loops.real_size
        self.loops.survey(values, count, self.largest + index, self.smallest + index)


def survey(cnp.ndarray values, allowed_threads=None) -> tuple:
    """The largest and the smallest non-zero magnitude in a contiguous array. The largest is inf if there is a NaN."""
    cdef const Loops* loops = loops_for(values.dtype)
    cdef Py_ssize_t count = cnp.PyArray_SIZE(values), n_tasks = pieces(count, SURVEYED_AT_ONCE)
    cdef double largest, smallest
    if n_tasks <= 2 or allowed_threads is None:
        with nogil:
            loops.survey(values.data, count, &largest, &smallest)
        return largest, smallest
    cdef cnp.ndarray found = np.empty((2, n_tasks))
    cdef Survey job = Survey()
    job.loops, job.values, job.count = loops, values.data, count
    job.largest, job.smallest = <double*>found.data, <double*>found.data + n_tasks
    job.run(n_tasks, threads_for(0.3 * count, allowed_threads))
    return float(found[0].max()), float(found[1].min())


cpdef enum Order:
    UNKNOWN   # its columns may be invalid, or repeat in a row
    DISTINCT  # they are valid, and no row has one twice
    SORTED    # and they ascend too


cdef Order order_of(
    const sparse_index* indptr, Py_ssize_t n_rows, const sparse_index* indices, Py_ssize_t count, Py_ssize_t n_columns,
    uint16_t* marks,
) noexcept nogil:
    """Only with `marks`, which has room for each column, does it go on past a row that doesn't ascend."""
    cdef Py_ssize_t row, entry, start, end
    cdef int is_out_of_order = 0, repeats = 0
    cdef uint16_t mark = UINT16_MAX
    cdef size_t column
    for row in range(n_rows):
        start, end = indptr[row], indptr[row + 1]
        if not 0 <= start <= end <= count:
            return UNKNOWN
        if marks == NULL:
            for entry in range(start + 1, end):
                is_out_of_order |= indices[entry] <= indices[entry - 1]
            if is_out_of_order or (start < end and (indices[start] < 0 or indices[end - 1] >= n_columns)):
                return UNKNOWN
            continue
        if mark == UINT16_MAX:
            memset(marks, 0, n_columns * sizeof(mark))
            mark = 0
        mark += 1
        for entry in range(start, end):
            column = indices[entry]
            if column >= <size_t>n_columns:
                return UNKNOWN
            repeats |= marks[column] == mark
            marks[column] = mark
    return SORTED if marks == NULL else UNKNOWN if repeats else DISTINCT


cdef class Ordering(Job):
    """Each task takes some rows."""

    cdef cnp.ndarray indptr, indices, marks
    cdef Py_ssize_t n_rows, n_columns, step
    cdef bint has_int32, has_unsorted, has_unknown

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        if self.order(index, NULL) != SORTED:
            self.has_unsorted = True
            if not self.marks.shape[1] or self.order(index, <uint16_t*>row_of(self.marks, thread)) != DISTINCT:
                self.has_unknown = True

    cdef Order order(self, Py_ssize_t index, uint16_t* marks) noexcept nogil:
        cdef Py_ssize_t first = index * self.step, n_rows = min(self.step, self.n_rows - first)
        cdef Py_ssize_t count = self.indices.shape[0], d = self.n_columns
        if self.has_int32:
            return order_of(<int32_t*>self.indptr.data + first, n_rows, <int32_t*>self.indices.data, count, d, marks)
        return order_of(<int64_t*>self.indptr.data + first, n_rows, <int64_t*>self.indices.data, count, d, marks)


def column_order(matrix, allowed_threads) -> Order:
    """What one or two quick passes show of the rows of a CSR matrix."""
    cdef Ordering job = Ordering()
    cdef cnp.ndarray indptr = matrix.indptr, indices = matrix.indices
    cdef Py_ssize_t count = len(indices)
    job.indptr, job.indices, (job.n_rows, job.n_columns) = indptr, indices, matrix.shape
    if not (cnp.PyArray_ISCARRAY_RO(indptr) and cnp.PyArray_ISCARRAY_RO(indices)):
        return UNKNOWN
    if indptr.dtype != indices.dtype or not (indices.dtype == INT32 or indices.dtype == INT64):
        return UNKNOWN
    if len(indptr) != job.n_rows + 1 or indptr[0] != 0 or not indptr[job.n_rows] == count == len(matrix.data):
        return UNKNOWN
    job.has_int32 = indices.dtype == INT32
    cdef int n_threads = threads_for(0.6 * count, allowed_threads)
    cdef bint has_room = has_room_for_row(job.n_columns, count)
    job.marks = np.empty((n_threads, round_up(job.n_columns, CACHE_LINE) if has_room else 0), np.uint16)
    job.step = max(1, pieces(job.n_rows, 4 * n_threads if n_threads > 1 else 1))
    job.run(pieces(job.n_rows, job.step), n_threads)
    return UNKNOWN if job.has_unknown else DISTINCT if job.has_unsorted else SORTED
