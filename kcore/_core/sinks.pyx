"""The sinks for a dense or condensed matrix, a list of pairs, a product, a contraction, and nearest columns."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from kcore._core.counters cimport counter_add
from kcore._core.cpu cimport loops_for
from kcore._core.engine cimport (
    OPERATION, PAIR_BATCH, WIDE_POINTS, Area, Instruction, Program, TileSink, is_left_to_sink, nowhere,
)
from kcore._core.memory cimport CACHE_LINE, FLOAT64, INT64, INTP, aligned, as_matrix, checked, rooms_for, row_of
from kcore._core.scheduler cimport Job, pieces
from kcore._core.table cimport TILE_UNIT, Destination, Loops, Matrix, Offers, Operands, Products, Shortlists, Tile

import numpy as np

cnp.import_array()

cdef Py_ssize_t CACHED_RESULT_BYTES = 8 << 20
cdef Py_ssize_t ENOUGH_TASKS = 64
cdef Py_ssize_t MANY_VECTORS = 7
# A symmetric product has enough copies of its sums for this many tasks at once, if they fit in these bytes.
cdef Py_ssize_t INDEPENDENT_TASKS = 256, COPIES_BYTES = 64 << 20
cdef Py_ssize_t latest_width = 0

ctypedef fused wide_real:
    double
    long double


@cython.final
cdef class DenseSink(TileSink):
    """A task is a band of rows, so that threads start on different pages. With few rows it is a run of tiles."""

    cdef Matrix* matrices
    cdef const Loops* mirroring  # the loops for the matrices' type
    cdef Py_ssize_t run_length, runs_per_stripe
    cdef bint in_place, is_one_leaf, is_large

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
        elif self.is_one_leaf and tile.n_columns == tile.stride and tile.n_rows % TILE_UNIT == 0 and not is_diagonal:
            self.reduce_in_place(thread, tile)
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

    cdef void reduce_in_place(self, int thread, const Tile* tile) noexcept nogil:
        """The only leaf writes straight to the matrix. Its register tiles must cover this tile exactly."""
        cdef Destination destination = self.destination(tile)
        cdef Tile wide = Tile(tile.row, tile.n_rows, tile.column, tile.n_columns, self.matrices.row_stride)
        self.tiled.run_first(0, thread, tile, destination)
        self.tiled.loops.reduce_tile(
            &self.tiled.code.reduction, &wide, self.tiled.scratch(thread), <void*>destination.cells, destination
        )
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


def write_unvalidated(
    cnp.ndarray x, cnp.ndarray y, cnp.ndarray out, Program template, list picks, bint reads_all, double low, double high
) -> bool:
    """Like `write_dense` for one output or, if `out` is a vector, like `write_condensed`.

    It also returns False if the arrays fail the checks of `bind_unvalidated`.
    """
    cdef Program program
    if out.ndim == 1:
        program = template.bind_unvalidated(x, x, picks, reads_all, low, high)
        if reads_all:  # its tiles aren't those that inspect the rows
            program.inspect(program.unvalidated.rows, x.shape[0] * x.shape[1])
        return not program.needs_validation and write_condensed(program, out, x.shape[0], 0, 0)
    cdef Matrix matrix = as_matrix(out)
    if is_narrow(x.shape[0], y.shape[0]):
        x, y, matrix.row_stride, matrix.column_stride = y, x, matrix.column_stride, matrix.row_stride
    program = template.bind_unvalidated(x, y, picks, reads_all, low, high)
    return write_matrices(program, &matrix, out.descr) and not program.needs_validation


cdef bint write_matrices(Program program, Matrix* matrices, object dtype) except -1:
    cdef DenseSink sink = DenseSink.__new__(DenseSink)
    cdef Py_ssize_t n_across = pieces(program.n_columns, program.tile_size), n_tasks
    sink.start_tiles(program, 1)
    sink.matrices, sink.mirroring = matrices, program.loops if dtype is program.dtype else loops_for(dtype)
    cdef bint is_plain = program.n_outputs == 1 and sink.mirroring == program.loops and not program.is_guarded
    if is_plain and sink.matrices.column_stride == 1:
        sink.in_place = program.code[program.n_instructions - 1].kind == OPERATION
        sink.is_one_leaf = (
            program.n_instructions == 1
            and program.code.is_bounded
            and not (program.has_sparse_input or program.code.reduction.is_thin)
            and program.code.reduction.n_features <= WIDE_POINTS  # so that each cell is written once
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


@cython.final
cdef class CondensedSink(TileSink):
    """Writes the entries above the diagonal, row after row. A task is a stripe of rows."""

    cdef double* values
    cdef Py_ssize_t size, top, left

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t row = index * self.height, width = self.tiled.tile_size, column
        cdef Py_ssize_t height = min(self.height, self.tiled.n_rows - row)
        for column from (row if self.tiled.symmetric else 0) <= column < self.tiled.n_columns by width:
            if self.must_stop(thread):
                return
            self.visit(index, thread, row, height, column, min(width, self.tiled.n_columns - column))

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        cdef const char* values = <char*>self.tiled.output(thread, 0)
        cdef Py_ssize_t left = self.left + tile.column, row, i, skipped
        cdef Matrix out = Matrix(NULL, 0, 1, False)
        cdef Tile run
        for row in range(tile.n_rows):
            i = self.top + tile.row + row
            skipped = max(0, i + 1 - left)
            if skipped < tile.n_columns:
                out.values = self.values + i * self.size - i * (i + 1) // 2 + (left + skipped - i - 1)
                run = Tile(0, 1, 0, tile.n_columns - skipped, 0)
                if not self.tiled.loops.write_tile(
                    values + (row * tile.stride + skipped) * self.tiled.loops.real_size, &run, &out
                ):
                    self.overflowed = True


def write_condensed(Program program, cnp.ndarray out, Py_ssize_t size, Py_ssize_t top, Py_ssize_t left) -> bool:
    """Write a part of a matrix of `size` rows to its condensed vector. Returns whether all values are finite."""
    cdef CondensedSink sink = CondensedSink()
    if len(out) != size * (size - 1) // 2 or max(top + program.n_rows, left + program.n_columns) > size:
        raise ValueError("the vector doesn't match the matrix")
    sink.start_tiles(program, 1)
    sink.values, sink.size, sink.top, sink.left = <double*>checked(out, FLOAT64).data, size, top, left
    if program.cost_per_point < WIDE_POINTS and not program.has_sparse_input:
        sink.height = TILE_UNIT
    sink.run(sink.n_stripes(), sink.n_threads)
    return not sink.overflowed


cdef class PairSink(Job):
    """Evaluates a list of pairs."""

    cdef Program program
    cdef const int64_t* rows
    cdef const int64_t* columns
    cdef Py_ssize_t count, batch
    cdef Matrix out
    cdef bint overflowed

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.batch, count = min(self.batch, self.count - first), output
        cdef Tile tile
        self.program.run_pairs(thread, self.rows + first, self.columns + first, count, -1, NULL)
        for output in range(self.program.n_outputs):
            tile = Tile(output, 1, first, count, count)
            if not self.program.loops.write_tile(self.program.output(thread, output), &tile, &self.out):
                self.overflowed = True

    cdef int run_on(self, Program program, object rows, object columns, cnp.ndarray out) except -1:
        cdef double cost = program.cost_per_pair + 2 * program.cost_per_point
        cdef int n_threads = program.threads(len(rows) * cost)
        program.start_pairs(n_threads)
        self.program, self.count, self.out = program, len(rows), as_matrix(out)
        self.rows = <int64_t*>program.keep(rows, INT64)
        self.columns = <int64_t*>program.keep(columns, INT64)
        self.batch = PAIR_BATCH if cost < 1000 else TILE_UNIT
        self.run(pieces(self.count, self.batch), n_threads)
        return program.refuse_lost_range()


cdef class FeatureSink(PairSink):
    """Writes one value per pair and feature. The program's first output must be a leaf that is left to the sink."""

    cdef const Instruction* leaf

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.batch, count = min(self.batch, self.count - first)
        self.program.run_pairs(thread, self.rows + first, self.columns + first, count, -1, NULL)
        self.program.loops.list_features(
            &self.leaf.reduction, self.rows + first, self.columns + first, count, self.program.scratch(thread),
            self.program.output(thread, 0), <double*>self.out.values + first * self.out.row_stride,
        )


def write_pairs(Program program, rows, columns, cnp.ndarray out) -> bool:
    """out[k, p] = output k at (rows[p], columns[p]). Returns whether all values are finite."""
    cdef PairSink sink = PairSink()
    sink.run_on(program, rows, columns, out)
    return not sink.overflowed


def write_features(Program program, Py_ssize_t leaf, rows, columns, cnp.ndarray out) -> bool:
    """Like `write_pairs`, but out[p, k] is the leaf's value for feature k. `out` is contiguous, in float64."""
    cdef FeatureSink sink = FeatureSink()
    sink.leaf = program.code + leaf
    sink.run_on(program, rows, columns, out)
    return bool(np.isfinite(out).all())


cdef class BlockSink(TileSink):
    """The tasks follow from the shape alone, and no two that run together write to the same place.

    So the order of every sum is fixed, whatever the number of threads.
    """

    cdef Py_ssize_t span  # the columns of one task
    cdef Py_ssize_t n_chunks

    cdef Py_ssize_t split_stripes(self) noexcept:
        """Make each task a stripe of rows, or a chunk of one if there are few stripes. Returns the number of tasks."""
        cdef Py_ssize_t size = self.tiled.tile_size
        self.span = size * pieces(pieces(self.tiled.n_columns, size), pieces(ENOUGH_TASKS, self.n_stripes()))
        self.n_chunks = pieces(self.tiled.n_columns, self.span)
        return self.n_stripes() * self.n_chunks

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t top = (self.n_stripes() - 1 - index // self.n_chunks) * self.height
        return Area(top, top + 1, index % self.n_chunks * self.span, (index % self.n_chunks + 1) * self.span)


cdef class RoundRobinSink(BlockSink):
    """In a symmetric matrix, block (i, j) writes to the parts i and j of the result. So the parts meet in rounds.

    There is an odd number of them, and the round about part c pairs c + k with c - k. No barrier ends a round: a task
    waits only until its own two parts are through the last round that wrote to the same copy of the result.
    """

    cdef Py_ssize_t per_round, n_copies
    cdef Py_ssize_t* rounds_done  # by copy and part

    cdef void split_symmetric(self, Py_ssize_t max_parts) noexcept:
        self.span = self.height * pieces(self.n_stripes(), max_parts)
        self.n_chunks = pieces(self.tiled.n_rows, self.span) | 1
        self.per_round, self.n_copies = self.n_chunks // 2 + 1, 1

    cdef int run_rounds(self) except -1:
        global latest_width
        self.rounds_done = <Py_ssize_t*>self.tiled.keep(np.zeros(self.n_copies * self.n_chunks, INTP), INTP)
        latest_width = self.n_copies * self.per_round
        return self.run(self.n_chunks * self.per_round, self.n_threads)

    cdef Py_ssize_t center(self, Py_ssize_t round) noexcept nogil:
        return round

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        if not self.tiled.symmetric:
            return BlockSink.area(self, index)
        cdef Py_ssize_t center = self.center(index // self.per_round), k = index % self.per_round
        cdef Py_ssize_t i = (center + k) % self.n_chunks * self.span
        cdef Py_ssize_t j = (center + self.n_chunks - k) % self.n_chunks * self.span
        return Area(max(i, j), max(i, j) + self.span, min(i, j), min(i, j) + self.span)

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        if self.rounds_done == NULL:
            TileSink.task(self, index, thread)
            return
        cdef Area area = self.area(index)
        cdef Py_ssize_t round = index // self.per_round, turn = round // self.n_copies
        cdef Py_ssize_t* down = self.rounds_done + round % self.n_copies * self.n_chunks + area.top // self.span
        cdef Py_ssize_t* across = down - (area.top - area.left) // self.span
        if self.wait_for(down, turn, thread) and self.wait_for(across, turn, thread):
            self.compute_block(index, thread)
            counter_add(down, 1)
            counter_add(across, across != down)

    cdef void compute_block(self, Py_ssize_t index, int thread) noexcept nogil:
        TileSink.task(self, index, thread)


def independent_tasks() -> int:
    """How many tasks of the latest symmetric product or scan could run at once."""
    return latest_width


cdef class ProductSink(RoundRobinSink):
    """Multiplies the matrix by vectors, a tile at a time, summing in float64."""

    cdef const Loops* summing  # the loops for float64
    cdef Products products
    cdef Py_ssize_t n_panels, panel_width  # of the vectors and of the sums. With few vectors, each is its own panel.
    cdef cnp.ndarray widened  # a tile for each thread, if the program runs in another type

    def __init__(self, Program program, cnp.ndarray factor):
        cdef Py_ssize_t count = factor.shape[1], width
        self.start_tiles(program, 1 + 0.1 * count / (program.cost_per_pair + 1))
        self.summing = loops_for(FLOAT64)
        width = self.panel_width = self.summing.panel_width if count >= MANY_VECTORS else 1
        self.n_panels = pieces(count, width)
        cdef cnp.ndarray panels = self.zeros(1, program.n_columns)
        for first in range(0, count, width):
            panels[0, first // width, :, : count - first] = factor[:, first : first + width]
        program.arrays.append(panels)
        self.products = Products(panels.data, NULL, count, program.n_columns, program.n_rows)
        if program.dtype != FLOAT64:
            self.widened = rooms_for(self.n_threads, program.tile_size * program.tile_size * 8)

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        cdef const void* values = self.tiled.output(thread, 0)
        cdef Tile local = Tile(0, tile.n_rows, 0, tile.n_columns, tile.stride)
        cdef Products own = self.products
        cdef Py_ssize_t copy = index // self.per_round % self.n_copies if self.per_round else tile.column // self.span
        cdef Matrix wide
        if self.widened is not None:
            wide = Matrix(row_of(self.widened, thread), tile.stride, 1, False)
            self.tiled.loops.write_tile(values, &local, &wide)
            values = wide.values
        own.results = <double*>own.results + copy * self.n_panels * self.panel_width * own.result_length
        if self.panel_width > 1:
            self.summing.multiply_tile_by_panels(values, tile, &own, self.has_mirror(tile))
        else:
            self.summing.multiply_tile(values, tile, &own, self.has_mirror(tile))

    cdef cnp.ndarray zeros(self, Py_ssize_t n_copies, Py_ssize_t length):
        """Panels that start on a cache line."""
        cdef Py_ssize_t size = n_copies * self.n_panels * length * self.panel_width
        cdef cnp.ndarray room = np.zeros(size + CACHE_LINE // 8)
        cdef Py_ssize_t start = (aligned(room) - room.data) // 8
        return room[start : start + size].reshape(n_copies, self.n_panels, length, self.panel_width)


def multiply(Program program, cnp.ndarray factor):
    """The kernel matrix times `factor`, a matrix of float64."""
    cdef ProductSink sink = ProductSink(program, factor)
    cdef Py_ssize_t n_tasks = sink.split_stripes(), n_bytes = 8 * sink.n_panels * sink.panel_width * program.n_rows
    sink.n_copies = sink.n_chunks
    if program.symmetric:
        sink.split_symmetric(max(64, min(sink.n_stripes() // 2, 2 * INDEPENDENT_TASKS)))
        # In a small matrix, adding up many copies would take a noticeable share of the time.
        sink.n_copies = min(pieces(INDEPENDENT_TASKS, sink.per_round), 1 + sink.n_stripes() // 4)
        sink.n_copies = min(sink.n_copies, 1 + COPIES_BYTES // max(n_bytes, 1))
    cdef cnp.ndarray sums = sink.zeros(sink.n_copies, program.n_rows)
    sink.products.results = sums.data
    if program.symmetric:
        sink.run_rounds()
    else:
        sink.run(n_tasks, sink.n_threads)
    with np.errstate(all="ignore"):
        panels = sums[0] if len(sums) == 1 else sums.sum(axis=0)
    return panels.transpose(1, 0, 2).reshape(program.n_rows, -1)[:, : factor.shape[1]]


cdef double tile_sum(const wide_real* values, const Tile* tile) noexcept nogil:
    cdef double partial[8]
    cdef Py_ssize_t _, start, column, whole = tile.n_columns // 8 * 8
    memset(partial, 0, sizeof(partial))
    for _ in range(tile.n_rows):
        for start in range(0, whole, 8):
            for column in range(8):
                partial[column] += <double>values[start + column]
        for column in range(whole, tile.n_columns):
            partial[column - whole] += <double>values[column]
        values += tile.stride
    for column in range(1, 8):
        partial[0] += partial[column]
    return partial[0]


cdef class Contraction(BlockSink):
    """Adds up each output over all pairs. Each task has its own totals."""

    cdef const int64_t* leaves
    cdef double* totals
    cdef double* by_row  # the sums of the leaves that are left to the sink, by chunk, leaf, row of X and feature
    cdef Py_ssize_t n_sums, n_totals, n_by_row

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        cdef double* totals = self.totals + index * self.n_totals
        cdef double* by_row = self.by_row + index % self.n_chunks * self.n_by_row
        cdef double copies = 2 if self.has_mirror(tile) else 1
        cdef const Instruction* leaf
        cdef void* values
        cdef Py_ssize_t output
        for output in range(self.n_sums):
            values = self.tiled.output(thread, output)
            if self.leaves[output] < 0:
                if self.tiled.loops.real_size == sizeof(double):
                    totals[0] += copies * tile_sum(<double*>values, tile)
                else:
                    totals[0] += copies * tile_sum(<long double*>values, tile)
                totals += 1
                continue
            leaf = self.tiled.code + self.leaves[output]
            if is_left_to_sink(leaf):
                own = self.tiled.register_at(thread, leaf.result)
                self.tiled.loops.add_by_row(&leaf.reduction, tile, self.tiled.scratch(thread), own, values, by_row)
                by_row += self.tiled.n_rows * leaf.reduction.bytecode.n_features
            else:
                self.tiled.loops.split_tile(&leaf.reduction, tile, values, copies, totals)
                totals += leaf.reduction.n_features


cdef object summed(cnp.ndarray rows):
    return rows[0] if len(rows) == 1 else rows.sum(axis=0)


def add_up(Program program, list leaves) -> tuple:
    """Sum the first outputs of a program, in float64 or wider, over all pairs. Returns the totals and the row sums.

    For each of these outputs, `leaves` has -1 or the step of a leaf. With -1, the output has one total. With a leaf, it
    has one total per feature: the sum of the output times that feature's summand in the leaf. If the leaf is left to
    the sink, each row of X has such sums of its own, and the program must not be symmetric. In both results, the
    outputs' sums are concatenated.
    """
    cdef Contraction sink = Contraction()
    cdef Py_ssize_t step
    sink.start_tiles(program, 1)
    sink.leaves, sink.n_sums = <int64_t*>program.keep(np.array(leaves, INT64), INT64), len(leaves)
    for step in leaves:
        if step >= 0 and is_left_to_sink(program.code + step):
            sink.n_by_row += program.n_rows * program.code[step].reduction.bytecode.n_features
        else:
            sink.n_totals += 1 if step < 0 else program.code[step].reduction.n_features
    cdef cnp.ndarray totals = np.zeros((sink.split_stripes(), sink.n_totals))
    cdef cnp.ndarray by_row = np.zeros((sink.n_chunks, sink.n_by_row))
    sink.totals, sink.by_row = <double*>totals.data, <double*>by_row.data
    sink.run(len(totals), sink.n_threads)
    return summed(totals), summed(by_row)


cdef inline Py_ssize_t scattered(Py_ssize_t index, Py_ssize_t total) noexcept nogil:
    """A permutation of range(total) that jumps about.

    If sorted rows were visited in order, each would displace the one before it from the shortlist.
    """
    cdef uint64_t mask = 0, place = index
    while mask < <uint64_t>total - 1:
        mask = 2 * mask + 1
    while True:
        place = place * 0x9E3779B97F4A7C15ULL & mask
        place ^= place >> 1
        if place < <uint64_t>total:
            return place


cdef class NearestSink(RoundRobinSink):
    """Keeps each row's smallest values. In a symmetric matrix, the blocks on the diagonal go first."""

    cdef Offers offers
    cdef Py_ssize_t n_partitions, n_lists

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        if self.rounds_done == NULL:
            return Area(index * self.span, (index + 1) * self.span, index * self.span, (index + 1) * self.span)
        return RoundRobinSink.area(self, index)

    cdef Py_ssize_t center(self, Py_ssize_t round) noexcept nogil:
        return scattered(round, self.n_chunks)

    cdef void compute_block(self, Py_ssize_t index, int thread) noexcept nogil:
        if index % self.per_round:
            TileSink.task(self, index, thread)

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        cdef Offers offers = self.offers
        cdef Py_ssize_t first = index % self.n_partitions * self.n_lists
        offers.lists.keys += first * offers.lists.length
        offers.lists.indices += first * offers.lists.length
        offers.lists.worst += first
        if self.tiled.symmetric:
            offers.to_columns = self.has_mirror(tile)
        if self.tiled.n_instructions == 1 and self.tiled.code.reduction.center != NULL:
            offers.expanded = &self.tiled.code.reduction
        else:
            offers.slack = 1e-15  # for the rounding of a long double
        self.tiled.loops.offer_tile(self.tiled.output(thread, 0), tile, &offers)


cdef class NearestByStripes(NearestSink):
    """A task is a stripe of the query points against one partition of the others. Each partition has its own lists."""

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t size = self.height, n_own = self.tiled.n_rows, n_others = self.tiled.n_columns, turn, other
        cdef Py_ssize_t own = index // self.n_partitions * size
        if self.offers.to_columns:
            n_own, n_others = n_others, n_own
        for turn from index % self.n_partitions <= turn < pieces(n_others, size) by self.n_partitions:
            if self.must_stop(thread):
                return
            other = scattered(turn, pieces(n_others, size)) * size
            if self.offers.to_columns:
                self.visit(index, thread, other, min(size, n_others - other), own, min(size, n_own - own))
            else:
                self.visit(index, thread, own, min(size, n_own - own), other, min(size, n_others - other))


def offer_all(
    Program program, cnp.ndarray keys, cnp.ndarray indices, cnp.ndarray worst, Py_ssize_t top, Py_ssize_t left,
    bint is_transposed, bint skips_own, cnp.ndarray limits, double slack,
) -> bool:
    """Offer each row's values to its list (if `is_transposed`, each column's), and return whether any is NaN.

    `keys` and `indices` have the shape (partitions, points, length), and `worst` has the shape (partitions, points).
    If the program is one leaf that comes from dot products, its relative error must be below `slack`. With `limits`,
    point i takes only indices below limits[i]. A symmetric program takes one partition, and no limits.
    """
    cdef NearestSink sink = NearestSink() if program.symmetric else NearestByStripes()
    cdef Shortlists lists = Shortlists(<double*>keys.data, <int64_t*>indices.data, <double*>worst.data, keys.shape[2])
    cdef const int64_t* bounds = NULL if limits is None else <int64_t*>program.keep(limits, INT64)
    sink.start_tiles(program, 1)
    sink.offers = Offers(
        lists, not is_transposed, is_transposed, top, left, skips_own, bounds, NULL, slack, &sink.overflowed
    )
    sink.n_partitions, sink.n_lists = keys.shape[0], keys.shape[1]
    if program.symmetric:
        sink.split_symmetric(12 * sink.n_threads)  # few, since each round moves the lists to other threads
        sink.run(sink.n_chunks, sink.n_threads)
        sink.run_rounds()
    else:
        n_stripes = pieces(program.n_columns if is_transposed else program.n_rows, sink.height)
        sink.run(n_stripes * sink.n_partitions, sink.n_threads)
    return sink.overflowed
