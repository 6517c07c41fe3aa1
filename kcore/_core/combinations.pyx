"""The solvers' sparse matrices: their rows, and their products with dense ones. SciPy's routines have one thread."""

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t

from kcore._core.cpu cimport loops_for
from kcore._core.memory cimport FLOAT64, INT32, INT64, checked, rooms_for, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.sparse cimport sort_keys
from kcore._core.table cimport Loops

import numpy as np

cnp.import_array()

cdef enum:
    PRODUCTS_PER_TASK = 1 << 15
    ROWS_PER_TASK = 128
    WIDE = 8  # columns, from which the vector loop is quicker

ctypedef fused index_t:
    int32_t
    int64_t


cdef inline double gathered(
    const double* column, Py_ssize_t step, const index_t* rows, const double* weights, Py_ssize_t count
) noexcept nogil:
    cdef double even = 0, odd = weights[count - 1] * column[rows[count - 1] * step] if count % 2 else 0
    cdef Py_ssize_t k
    for k in range(0, count - 1, 2):
        even += weights[k] * column[rows[k] * step]
        odd += weights[k + 1] * column[rows[k + 1] * step]
    return even + odd


@cython.final
cdef class Combination(Job):
    cdef cnp.ndarray starts, indices, weights, dense, out
    cdef Py_ssize_t rows_per_task
    cdef const Loops* loops

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.rows_per_task, stop = min(first + self.rows_per_task, self.out.shape[0])
        if cnp.PyArray_ITEMSIZE(self.indices) == 4:
            self.add_rows(<int32_t*>self.starts.data, <int32_t*>self.indices.data, first, stop)
        else:
            self.add_rows(<int64_t*>self.starts.data, <int64_t*>self.indices.data, first, stop)

    cdef void add_rows(self, index_t* starts, index_t* indices, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef double* dense = <double*>self.dense.data
        cdef double* weights = <double*>self.weights.data
        cdef Py_ssize_t width = self.dense.shape[1], row, column, start, count
        for row in range(first, stop):
            start, count = starts[row], starts[row + 1] - starts[row]
            if index_t is int64_t:
                if width >= WIDE:
                    self.loops.add_rows(dense, width, indices + start, weights + start, count, row_of(self.out, row))
                    continue
            for column in range(width):
                row_of(self.out, row)[column] += gathered(
                    dense + column, width, indices + start, weights + start, count
                )


def add_product(matrix, dense, out, allowed_threads) -> None:
    """out += matrix @ dense, for a CSR matrix. `out` must not overlap `dense`."""
    assert matrix.format == "csr" and matrix.shape[1] == len(dense) and out.shape == (matrix.shape[0], dense.shape[1])
    cdef Combination job = Combination()
    if not (n_products := matrix.nnz * dense.shape[1]):
        return
    kind = INT32 if matrix.indices.dtype == INT32 and dense.shape[1] < WIDE else INT64
    job.starts, job.indices = np.ascontiguousarray(matrix.indptr, kind), np.ascontiguousarray(matrix.indices, kind)
    job.weights, job.dense, job.out = checked(matrix.data, FLOAT64), checked(dense, FLOAT64), checked(out, FLOAT64)
    job.loops, job.rows_per_task = loops_for(FLOAT64), pieces(PRODUCTS_PER_TASK * len(out), n_products)
    job.run(pieces(len(out), job.rows_per_task), threads_for(0.3 * n_products + 0.4 * matrix.nnz, allowed_threads))


@cython.final
cdef class FactorRows(Job):
    cdef cnp.ndarray rows, neighbors, weights, variances, indices, values, keys

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t count = self.neighbors.shape[1], own, row, k, place
        cdef uint64_t* keys = <uint64_t*>row_of(self.keys, thread)  # a column, and below it its place in the list
        cdef double deviation
        for own in range(index * ROWS_PER_TASK, min((index + 1) * ROWS_PER_TASK, self.rows.shape[0])):
            row, deviation = (<int64_t*>self.rows.data)[own], sqrt((<double*>self.variances.data)[own])
            for k in range(count):
                keys[k] = (<uint64_t*>row_of(self.neighbors, own))[k] << 32 | k
            keys[count] = <uint64_t>row << 32 | count
            sort_keys(keys, keys + count + 1, count + 1)
            for k in range(count + 1):
                place = keys[k] & 0xFFFFFFFFu
                row_of(self.values, row)[k] = (1 if place == count else -row_of(self.weights, own)[place]) / deviation
                if cnp.PyArray_ITEMSIZE(self.indices) == 4:
                    (<int32_t*>row_of(self.indices, row))[k] = keys[k] >> 32
                else:
                    (<int64_t*>row_of(self.indices, row))[k] = keys[k] >> 32


def write_factor_rows(rows, neighbors, weights, variances, indices, values, allowed_threads) -> None:
    """Write what turns each row and its neighbours into its standardised residual, in the order of the columns."""
    cdef FactorRows job = FactorRows()
    cdef int n_threads = threads_for(10.0 * neighbors.size, allowed_threads)
    assert indices.shape == values.shape and values.shape[1] == neighbors.shape[1] + 1 and len(values) <= 2**32
    job.rows, job.neighbors = np.ascontiguousarray(rows, INT64), np.ascontiguousarray(neighbors, INT64)
    job.weights, job.variances = np.ascontiguousarray(weights, FLOAT64), np.ascontiguousarray(variances, FLOAT64)
    job.indices, job.values = checked(indices, indices.dtype), checked(values, FLOAT64)
    job.keys = rooms_for(n_threads, 16 * values.shape[1])
    job.run(pieces(len(rows), ROWS_PER_TASK), n_threads)
