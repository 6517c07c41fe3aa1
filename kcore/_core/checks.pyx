"""One quick pass over an argument, to see that the loops can read it."""

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from kcore._core.cpu cimport loops_for
from kcore._core.memory cimport INT32, INT64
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
    int32_t* latest_rows,
) noexcept nogil:
    """Only with `latest_rows`, which has a 0 for each column, does it go on past a row that doesn't ascend."""
    cdef Py_ssize_t row, entry, start, end
    cdef int is_out_of_order = 0, repeats = 0
    for row in range(n_rows):
        start, end = indptr[row], indptr[row + 1]
        if not 0 <= start <= end <= count:
            return UNKNOWN
        if latest_rows == NULL:
            for entry in range(start + 1, end):
                is_out_of_order |= indices[entry] <= indices[entry - 1]
            if is_out_of_order or (start < end and (indices[start] < 0 or indices[end - 1] >= n_columns)):
                return UNKNOWN
            continue
        for entry in range(start, end):
            if <size_t>indices[entry] >= <size_t>n_columns:
                return UNKNOWN
            repeats |= latest_rows[indices[entry]] == row + 1
            latest_rows[indices[entry]] = row + 1
    return SORTED if latest_rows == NULL else UNKNOWN if repeats else DISTINCT


cdef Order order_of_arrays(cnp.ndarray indptr, cnp.ndarray indices, Py_ssize_t n_columns, int32_t* latest_rows):
    cdef Py_ssize_t n_rows = len(indptr) - 1, count = len(indices), size = cnp.PyArray_ITEMSIZE(indices)
    with nogil:
        if size == sizeof(int32_t):
            return order_of(<int32_t*>indptr.data, n_rows, <int32_t*>indices.data, count, n_columns, latest_rows)
        return order_of(<int64_t*>indptr.data, n_rows, <int64_t*>indices.data, count, n_columns, latest_rows)


def column_order(matrix) -> Order:
    """What one or two quick passes show of the rows of a CSR matrix."""
    cdef cnp.ndarray indptr = matrix.indptr, indices = matrix.indices, latest_rows
    cdef Py_ssize_t n_rows, n_columns
    n_rows, n_columns = matrix.shape
    if not (cnp.PyArray_ISCARRAY_RO(indptr) and cnp.PyArray_ISCARRAY_RO(indices)):
        return UNKNOWN
    if indptr.dtype != indices.dtype or not (indices.dtype == INT32 or indices.dtype == INT64):
        return UNKNOWN
    if len(indptr) != n_rows + 1 or indptr[0] != 0 or not indptr[n_rows] == len(indices) == len(matrix.data):
        return UNKNOWN
    if order_of_arrays(indptr, indices, n_columns, NULL) == SORTED:
        return SORTED
    if n_rows >= INT32_MAX or not has_room_for_row(n_columns, len(indices)):
        return UNKNOWN
    latest_rows = np.zeros(n_columns + 1, INT32)
    return order_of_arrays(indptr, indices, n_columns, <int32_t*>latest_rows.data)
