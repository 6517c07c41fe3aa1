"""The sink that writes dense matrices."""

cimport numpy as cnp

from kcore._core.program cimport Program, as_matrix, pieces
from kcore._core.scheduler cimport Job
from kcore._core.table cimport Matrix, Tile

cnp.import_array()


cdef class DenseSink(Job):
    """A task is a run of tiles along a stripe of rows, so that threads touch different pages first."""

    cdef Program program
    cdef Matrix* matrices
    cdef Py_ssize_t run_length, runs_per_stripe
    cdef bint symmetric, overflowed

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t size = self.program.tile_size
        cdef Py_ssize_t row = index // self.runs_per_stripe * size
        cdef Py_ssize_t column = index % self.runs_per_stripe * self.run_length
        cdef Py_ssize_t end = min(column + self.run_length, row + 1 if self.symmetric else self.program.n_columns)
        cdef Py_ssize_t output
        cdef Tile tile
        while column < end and not self.must_stop(thread):
            tile = self.program.tile_at(row, column)
            self.program.run_tile(thread, &tile)
            for output in range(self.program.n_outputs):
                self.write(self.program.output(thread, output), &tile, self.matrices + output)
            column += size

    cdef void write(self, void* values, const Tile* tile, const Matrix* matrix) noexcept nogil:
        cdef Matrix mirror = Matrix(matrix.values, matrix.column_stride, matrix.row_stride, matrix.is_single)
        if self.symmetric and tile.row == tile.column:
            self.program.loops.symmetrize(values, tile)
        if not self.program.loops.write_tile(values, tile, matrix):
            self.overflowed = True
        if self.symmetric and tile.row != tile.column:
            self.program.loops.write_tile(values, tile, &mirror)


def write_dense(Program program, list matrices, bint symmetric) -> bool:
    """Write each output to its matrix. Returns whether all values are finite."""
    cdef DenseSink sink = DenseSink()
    cdef int n_threads = program.start_tiles(0.5 if symmetric else 1)
    cdef Py_ssize_t n_stripes = pieces(program.n_rows, program.tile_size), index
    cdef Py_ssize_t n_across = pieces(program.n_columns, program.tile_size)
    sink.program, sink.symmetric = program, symmetric
    sink.matrices = <Matrix*>program.allocate(len(matrices) * sizeof(Matrix))
    for index in range(len(matrices)):
        sink.matrices[index] = as_matrix(matrices[index])
    sink.runs_per_stripe = min(n_across, pieces(16 * n_threads, n_stripes))
    sink.run_length = pieces(n_across, sink.runs_per_stripe) * program.tile_size
    sink.run(n_stripes * sink.runs_per_stripe, n_threads)
    return not sink.overflowed
