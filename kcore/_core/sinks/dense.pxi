# The sink that writes dense matrices.

cdef Py_ssize_t CACHED_RESULT_BYTES = 8 << 20


cdef class DenseSink(TileSink):
    """A task is a band of rows, so that threads start on different pages. With few rows it is a run of tiles."""

    cdef Matrix* matrices
    cdef const Loops* mirroring  # the loops for the matrices' type
    cdef Py_ssize_t run_length, runs_per_stripe
    cdef bint in_place, is_large

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t top = index // self.runs_per_stripe * self.height
        cdef Py_ssize_t left = index % self.runs_per_stripe * self.run_length
        if self.runs_per_stripe == 1:
            return Area(self.top_of_band(index), self.top_of_band(index + 1), 0, self.run_length)
        return Area(top, top + 1, left, left + self.run_length)

    cdef Py_ssize_t top_of_band(self, Py_ssize_t index) noexcept nogil:
        """The first and last bands are thin, so that threads neither clear the same pages nor finish far apart."""
        cdef double done = <double>index / self.n_tasks
        cdef Py_ssize_t spare_stripes = self.n_stripes() - self.n_tasks
        return (index + <Py_ssize_t>(spare_stripes * done * done * (3 - 2 * done))) * self.height

    cdef void compute(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        cdef bint is_diagonal = self.tiled.symmetric and tile.row == tile.column
        if self.in_place and tile.n_columns == tile.stride and not is_diagonal:
            self.compute_in_place(thread, tile)
        else:
            self.compute_and_copy(thread, tile, is_diagonal)

    cdef void compute_in_place(self, int thread, const Tile* tile) noexcept nogil:
        """The last operation writes straight to the matrix."""
        cdef Py_ssize_t last = self.tiled.n_instructions - 1
        cdef const Instruction* instruction = self.tiled.code + last
        cdef Destination destination = self.destination(tile)
        cdef Operands operands = self.tiled.operands(thread, instruction, tile.n_rows, tile.stride)
        operands.out, operands.out_stride = <void*>destination.cells, self.matrices.row_stride
        self.tiled.run_first(last, thread, tile, destination)
        if not self.tiled.loops.map(&instruction.operation, &operands):
            self.overflowed = True
        if self.has_mirror(tile):
            self.mirroring.mirror_tile(self.matrices, tile, self.is_large)

    cdef void compute_and_copy(self, int thread, const Tile* tile, bint is_diagonal) noexcept nogil:
        cdef Py_ssize_t output
        cdef void* values
        self.tiled.run_first(self.tiled.n_instructions, thread, tile, self.destination(tile))
        for output in range(self.tiled.n_outputs):
            values = self.tiled.output(thread, output)
            if is_diagonal:
                self.tiled.loops.symmetrize(values, tile)
            if not self.tiled.loops.write_tile(values, tile, self.matrices + output):
                self.overflowed = True
            if self.has_mirror(tile):
                self.mirror(values, tile, self.matrices + output)

    cdef Destination destination(self, const Tile* tile) noexcept nogil:
        cdef const Matrix* matrix = self.matrices
        cdef Py_ssize_t size = self.mirroring.real_size, stride = matrix.row_stride * size
        if matrix.column_stride != 1:
            return nowhere()
        return Destination(<char*>matrix.values + tile.row * stride + tile.column * size, stride)

    cdef void mirror(self, const void* values, const Tile* tile, const Matrix* matrix) noexcept nogil:
        cdef Matrix transpose = Matrix(matrix.values, matrix.column_stride, matrix.row_stride, matrix.is_single)
        if matrix.column_stride == 1:
            self.mirroring.mirror_tile(matrix, tile, self.is_large)
        else:
            self.tiled.loops.write_tile(values, tile, &transpose)


cpdef bint is_narrow(Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept:
    """Whether the transpose is quicker to compute. Vectors run along a row, and a short row leaves lanes empty."""
    return n_columns < 16 and n_rows > 256 or n_columns <= 6 and n_rows > 2 * n_columns


def write_dense(Program program, list matrices) -> bool:
    """Write each output to its matrix; all have one dtype. Returns whether all values are finite."""
    cdef Matrix* described = <Matrix*>program.allocate(len(matrices) * sizeof(Matrix))
    cdef Py_ssize_t index
    for index in range(len(matrices)):
        described[index] = as_matrix(matrices[index])
    return write_matrices(program, described, matrices[0].dtype)


def write_unchecked(
    Program template, cnp.ndarray x, cnp.ndarray y, double min_magnitude, double max_magnitude, cnp.ndarray out
) -> bool:
    """Like `write_dense`, for one output on two unchecked arrays.

    It also returns False if the arrays fail the checks of `bind_unchecked`.
    """
    cdef Matrix matrix = as_matrix(out)
    if is_narrow(x.shape[0], y.shape[0]):
        x, y, matrix.row_stride, matrix.column_stride = y, x, matrix.column_stride, matrix.row_stride
    cdef Program program = template.bind_unchecked(x, y, min_magnitude, max_magnitude)
    return write_matrices(program, &matrix, out.descr) and not program.needs_validation


cdef bint write_matrices(Program program, Matrix* matrices, object dtype) except -1:
    cdef DenseSink sink = DenseSink.__new__(DenseSink)
    cdef Py_ssize_t n_across = pieces(program.n_columns, program.tile_size), n_tasks
    sink.start_tiles(program, 1)
    sink.matrices, sink.mirroring = matrices, program.loops if dtype is program.dtype else loops_for(dtype)
    sink.in_place = (
        program.n_outputs == 1
        and program.code[program.n_instructions - 1].kind == OPERATION
        and sink.mirroring == program.loops
        and sink.matrices.column_stride == 1
    )
    sink.is_large = program.n_rows * program.n_columns * sink.mirroring.real_size > CACHED_RESULT_BYTES
    if sink.is_large and program.cost_per_point < WIDE_POINTS and not program.has_sparse_input:
        sink.height = TILE_UNIT  # a page is then written soon after the system has cleared it, and is still cached

    n_tasks = 12 * sink.n_threads
    sink.runs_per_stripe = min(n_across, pieces(n_tasks, sink.n_stripes()))
    sink.run_length = pieces(n_across, sink.runs_per_stripe) * program.tile_size
    if sink.runs_per_stripe == 1:
        n_tasks = min(sink.n_stripes(), max(n_tasks, sink.n_stripes() // 4))
    else:
        n_tasks = sink.n_stripes() * sink.runs_per_stripe
    sink.run(n_tasks, sink.n_threads)
    return not sink.overflowed
