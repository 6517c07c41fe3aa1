"""The product of a sparse matrix and a wide dense one. SciPy's has one thread, and no wide vectors."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from kcore._core.cpu cimport loops_for
from kcore._core.memory cimport FLOAT64, INT64, checked, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport Loops

import numpy as np

cnp.import_array()

cdef enum:
    ROWS_PER_TASK = 32


@cython.final
cdef class Combination(Job):
    cdef cnp.ndarray starts, indices, weights, dense, out
    cdef const Loops* loops

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef const int64_t* starts = <int64_t*>self.starts.data
        cdef Py_ssize_t row
        for row in range(index * ROWS_PER_TASK, min((index + 1) * ROWS_PER_TASK, self.out.shape[0])):
            self.loops.add_rows(
                <double*>self.dense.data, self.dense.shape[1], <int64_t*>self.indices.data + starts[row],
                <double*>self.weights.data + starts[row], starts[row + 1] - starts[row], row_of(self.out, row),
            )


def add_product(matrix, dense, out, allowed_threads) -> None:
    """out += matrix @ dense, for a CSR matrix. `out` must not overlap `dense`."""
    assert matrix.format == "csr" and matrix.shape[1] == len(dense) and out.shape == (matrix.shape[0], dense.shape[1])
    cdef Combination job = Combination()
    job.starts, job.indices = np.ascontiguousarray(matrix.indptr, INT64), np.ascontiguousarray(matrix.indices, INT64)
    job.weights, job.dense, job.out = checked(matrix.data, FLOAT64), checked(dense, FLOAT64), checked(out, FLOAT64)
    job.loops = loops_for(FLOAT64)
    job.run(pieces(len(out), ROWS_PER_TASK), threads_for(0.3 * matrix.nnz * dense.shape[1], allowed_threads))
