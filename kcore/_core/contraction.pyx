"""The sink that sums the products of a plan's first output with each of the others."""

cimport numpy as cnp

from kcore._core.program cimport Program, pieces
from kcore._core.scheduler cimport Job
from kcore._core.table cimport Tile

import numpy as np

cnp.import_array()

ctypedef fused real:
    float
    double
    long double


cdef double tile_dot(const real* a, const real* b, const Tile* tile) noexcept nogil:
    cdef double partial[8]
    cdef double total = 0
    cdef Py_ssize_t _, start, column, whole = tile.n_columns // 8 * 8
    for column in range(8):
        partial[column] = 0
    for _ in range(tile.n_rows):
        for start in range(0, whole, 8):
            for column in range(8):
                partial[column] += <double>a[start + column] * <double>b[start + column]
        for column in range(whole, tile.n_columns):
            total += <double>a[column] * <double>b[column]
        a, b = a + tile.stride, b + tile.stride
    for column in range(8):
        total += partial[column]
    return total


cdef class Contraction(Job):
    """Each stripe of rows has its own totals, so the sums don't depend on the number of threads."""

    cdef Program program
    cdef bint symmetric
    cdef double* totals

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t size = self.program.tile_size, top = (self.n_tasks - 1 - index) * size, column, output
        cdef double* totals = self.totals + index * (self.program.n_outputs - 1)
        cdef Tile tile
        for column from 0 <= column < (top + 1 if self.symmetric else self.program.n_columns) by size:
            if self.must_stop(thread):
                return
            tile = self.program.tile_at(top, column)
            self.program.run_tile(thread, &tile)
            for output in range(1, self.program.n_outputs):
                totals[output - 1] += (2 if self.symmetric and column < top else 1) * self.dot(thread, output, &tile)

    cdef double dot(self, int thread, Py_ssize_t output, const Tile* tile) noexcept nogil:
        cdef void* a = self.program.output(thread, 0)
        cdef void* b = self.program.output(thread, output)
        if self.program.loops.real_size == sizeof(float):
            return tile_dot(<float*>a, <float*>b, tile)
        if self.program.loops.real_size == sizeof(double):
            return tile_dot(<double*>a, <double*>b, tile)
        return tile_dot(<long double*>a, <long double*>b, tile)


def contract_outputs(Program program, bint symmetric):
    cdef Contraction sink = Contraction()
    cdef int n_threads = program.start_tiles(0.5 if symmetric else 1)
    cdef cnp.ndarray totals = np.zeros((pieces(program.n_rows, program.tile_size), program.n_outputs - 1))
    sink.program, sink.symmetric, sink.totals = program, symmetric, <double*>totals.data
    sink.run(len(totals), n_threads)
    return totals.sum(axis=0)
