# The sink that writes dense matrices.

cdef class DenseSink(Sink):
    """A task is a run of tiles along a stripe of rows, so that threads touch different pages first."""

    cdef Matrix* matrices
    cdef Py_ssize_t run_length, runs_per_stripe
    cdef bint in_place

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t top = index // self.runs_per_stripe * self.tiled.tile_size
        cdef Py_ssize_t left = index % self.runs_per_stripe * self.run_length
        return Area(top, top + 1, left, left + self.run_length)

    cdef void compute(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        """The result's cache lines are fetched during the arithmetic."""
        cdef bint is_diagonal = self.tiled.symmetric and tile.row == tile.column
        if self.in_place and tile.n_columns == tile.stride and not is_diagonal:
            self.compute_in_place(thread, tile)
        else:
            self.compute_and_copy(thread, tile, is_diagonal)

    cdef void compute_in_place(self, int thread, const Tile* tile) noexcept nogil:
        """The last operation writes straight to the matrix."""
        cdef Py_ssize_t last = self.tiled.n_instructions - 1
        cdef const Instruction* instruction = self.tiled.code + last
        cdef Lookahead ahead = self.destination(tile)
        cdef Operands operands = self.tiled.operands(thread, instruction, tile.n_rows, tile.stride)
        cdef Py_ssize_t offset = tile.row * self.matrices.row_stride + tile.column
        cdef Tile written = tile[0]
        operands.out_stride = written.stride = self.matrices.row_stride
        operands.out = <char*>self.matrices.values + offset * self.tiled.loops.real_size
        self.tiled.run_first(last, thread, tile, &ahead)
        if not self.tiled.loops.map(&instruction.operation, &operands, &ahead):
            self.overflowed = True
        self.mirror(operands.out, &written, self.matrices)

    cdef void compute_and_copy(self, int thread, const Tile* tile, bint is_diagonal) noexcept nogil:
        cdef Lookahead ahead = self.destination(tile)
        cdef Py_ssize_t output
        cdef void* values
        self.tiled.run_first(self.tiled.n_instructions, thread, tile, &ahead)
        for output in range(self.tiled.n_outputs):
            values = self.tiled.output(thread, output)
            if is_diagonal:
                self.tiled.loops.symmetrize(values, tile)
            if not self.tiled.loops.write_tile(values, tile, self.matrices + output):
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
        if not self.tiled.symmetric:
            mirror = NULL
        return Lookahead(start, start + run_bytes, mirror, run_bytes, gap, tile.n_rows, tile.n_rows)

    cdef void mirror(self, const void* values, const Tile* tile, const Matrix* matrix) noexcept nogil:
        cdef Matrix transpose = Matrix(matrix.values, matrix.column_stride, matrix.row_stride, matrix.is_single)
        if self.has_mirror(tile):
            self.tiled.loops.write_tile(values, tile, &transpose)


def write_dense(Program program, list matrices) -> bool:
    """Write each output to its matrix. Returns whether all values are finite."""
    cdef DenseSink sink = DenseSink()
    cdef Py_ssize_t n_across = pieces(program.n_columns, program.tile_size), index
    sink.start_tiles(program, 1)
    sink.matrices = <Matrix*>program.allocate(len(matrices) * sizeof(Matrix))
    for index in range(len(matrices)):
        sink.matrices[index] = as_matrix(matrices[index])

    sink.in_place = (
        program.n_outputs == 1
        and program.code[program.n_instructions - 1].kind == OPERATION
        and matrices[0].dtype == program.dtype
        and sink.matrices.column_stride == 1
    )
    sink.runs_per_stripe = min(n_across, pieces(16 * sink.n_threads, sink.n_stripes()))
    sink.run_length = pieces(n_across, sink.runs_per_stripe) * program.tile_size
    sink.run(sink.n_stripes() * sink.runs_per_stripe, sink.n_threads)
    return not sink.overflowed
