"""The sink that writes dense matrices."""

cimport numpy as cnp

from kcore._core.program cimport OPERATION, Instruction, Program, as_matrix, no_lookahead, pieces
from kcore._core.scheduler cimport Job
from kcore._core.table cimport Lookahead, Matrix, Operands, Tile

cnp.import_array()


cdef class DenseSink(Job):
    """A task is a run of tiles along a stripe of rows, so that threads touch different pages first."""

    cdef Program program
    cdef Matrix* matrices
    cdef Py_ssize_t run_length, runs_per_stripe
    cdef bint symmetric, in_place, overflowed

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t size = self.program.tile_size, row = index // self.runs_per_stripe * size
        cdef Py_ssize_t column = index % self.runs_per_stripe * self.run_length
        cdef Py_ssize_t end = min(column + self.run_length, row + 1 if self.symmetric else self.program.n_columns)
        cdef Tile tile
        while column < end and not self.must_stop(thread):
            tile = self.program.tile_at(row, column)
            if self.in_place and tile.n_columns == tile.stride and not (self.symmetric and row == column):
                self.compute_in_place(thread, &tile)
            else:
                self.compute_and_copy(thread, &tile)
            column += size

    cdef void compute_in_place(self, int thread, const Tile* tile) noexcept nogil:
        """The last operation writes straight to the matrix."""
        cdef Py_ssize_t last = self.program.n_instructions - 1
        cdef const Instruction* instruction = self.program.code + last
        cdef Lookahead ahead = self.destination(tile)
        cdef Operands operands = self.program.operands(thread, instruction, tile.n_rows, tile.stride)
        cdef Py_ssize_t offset = tile.row * self.matrices.row_stride + tile.column
        cdef Tile written = tile[0]
        operands.out_stride = written.stride = self.matrices.row_stride
        operands.out = <char*>self.matrices.values + offset * self.program.loops.real_size
        self.program.run_first(last, thread, tile, &ahead)
        if not self.program.loops.map(&instruction.operation, &operands, &ahead):
            self.overflowed = True
        self.mirror(operands.out, &written, self.matrices)

    cdef void compute_and_copy(self, int thread, const Tile* tile) noexcept nogil:
        cdef Lookahead ahead = self.destination(tile)
        cdef Py_ssize_t output
        cdef void* values
        self.program.run_first(self.program.n_instructions, thread, tile, &ahead)
        for output in range(self.program.n_outputs):
            values = self.program.output(thread, output)
            if self.symmetric and tile.row == tile.column:
                self.program.loops.symmetrize(values, tile)
            if not self.program.loops.write_tile(values, tile, self.matrices + output):
                self.overflowed = True
            self.mirror(values, tile, self.matrices + output)

    cdef Lookahead destination(self, const Tile* tile) noexcept nogil:
        cdef const Matrix* matrix = self.matrices
        cdef Py_ssize_t size = 4 if matrix.is_single else 8, gap = matrix.row_stride * size
        cdef Py_ssize_t run_bytes = tile.n_columns * size
        cdef const char* start = <char*>matrix.values + tile.row * gap + tile.column * size
        cdef const char* mirror = <char*>matrix.values + tile.column * gap + tile.row * size
        if matrix.column_stride != 1:
            return no_lookahead()
        if not self.symmetric:
            mirror = NULL
        return Lookahead(start, start + run_bytes, mirror, run_bytes, gap, tile.n_rows, tile.n_rows)

    cdef void mirror(self, const void* values, const Tile* tile, const Matrix* matrix) noexcept nogil:
        cdef Matrix transpose = Matrix(matrix.values, matrix.column_stride, matrix.row_stride, matrix.is_single)
        if self.symmetric and tile.row != tile.column:
            self.program.loops.write_tile(values, tile, &transpose)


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

    sink.in_place = (
        program.n_outputs == 1
        and program.code[program.n_instructions - 1].kind == OPERATION
        and matrices[0].dtype == program.dtype
        and sink.matrices.column_stride == 1
    )
    sink.runs_per_stripe = min(n_across, pieces(16 * n_threads, n_stripes))
    sink.run_length = pieces(n_across, sink.runs_per_stripe) * program.tile_size
    sink.run(n_stripes * sink.runs_per_stripe, n_threads)
    return not sink.overflowed
