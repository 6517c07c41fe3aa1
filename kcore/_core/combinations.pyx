"""The product of a sparse matrix and a dense one. SciPy's has one thread, and no wide vectors."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from kcore._core.cpu cimport loops_for
from kcore._core.memory cimport FLOAT64, INT32, INT64, checked, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport Loops

import numpy as np

cnp.import_array()

cdef enum:
    PRODUCTS_PER_TASK = 1 << 15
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
