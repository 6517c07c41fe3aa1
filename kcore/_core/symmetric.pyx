"""A stored symmetric matrix times a few vectors. It reads one triangle once, where BLAS would first copy both."""

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt

from kcore._core.cpu cimport loops_for
from kcore._core.memory cimport FLOAT64, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport Loops, Products, Tile

import numpy as np

cnp.import_array()

cdef enum:
    HEIGHT = 8
    WIDTH = 512  # of a tile, which stays in the L1 cache for all vectors
    ROWS_PER_BAND = 128
    MAX_BANDS = 32


@cython.final
cdef class Bands(Job):
    """A task is a band of rows, with sums of its own. The bands have equal areas, and depend on the size alone."""

    cdef cnp.ndarray matrix, vectors, sums
    cdef const Loops* loops

    cdef Py_ssize_t top_of_band(self, Py_ssize_t index) noexcept nogil:
        return HEIGHT * <Py_ssize_t>(pieces(self.matrix.shape[0], HEIGHT) * sqrt(<double>index / self.n_tasks))

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t n = self.matrix.shape[0], stride = self.matrix.strides[0] // 8, top, column, row
        cdef Products products = Products(self.vectors.data, row_of(self.sums, index), self.vectors.shape[0], n, n)
        for top from self.top_of_band(index) <= top < self.top_of_band(index + 1) by HEIGHT:
            if self.must_stop(thread):
                return
            for column from 0 <= column < top by WIDTH:
                self.add(Tile(top, min(HEIGHT, n - top), column, min(WIDTH, top - column), stride), &products)
            for row in range(top + 1, min(top + HEIGHT, n)):
                self.add(Tile(row, 1, top, row - top, stride), &products)

    cdef inline void add(self, Tile tile, const Products* products) noexcept nogil:
        self.loops.multiply_tile(row_of(self.matrix, tile.row) + tile.column, &tile, products, True)


def rows_times_lower(matrix, vectors, allowed_threads):
    """Each row of `vectors` times the symmetric matrix whose diagonal is 0. Only the lower triangle is read."""
    cdef Bands job = Bands()
    count, n = vectors.shape
    assert matrix.shape == (n, n) and matrix.dtype == FLOAT64 and (n < 2 or matrix.strides[1] == 8)
    job.matrix, job.vectors, job.loops = matrix, np.ascontiguousarray(vectors, FLOAT64), loops_for(FLOAT64)
    job.sums = np.zeros((min(pieces(n, ROWS_PER_BAND), MAX_BANDS), count, n))
    job.run(len(job.sums), threads_for(0.04 * n * n * (count + 2), allowed_threads))
    with np.errstate(all="ignore"):  # as quiet as BLAS
        return np.add.reduce(job.sums)
