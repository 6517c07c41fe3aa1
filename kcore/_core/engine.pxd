# What a sink needs to run a program.
cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from codes cimport Fold
from kcore._core.range_guard cimport Guard
from kcore._core.scheduler cimport Job, pieces
from kcore._core.table cimport Destination, Loops, Matrix, Operands, Operation, PackedPoints, Reduction, Tile

cdef enum:
    PAIR_BATCH = 768  # pairs evaluated at a time; a multiple of TILE_UNIT
    WIDE_POINTS = 64  # with this many numbers per point or more, tiles are larger, to reuse what they load

cdef enum Kind:
    LEAF
    OPERATION
    VALUES

cdef struct Instruction:
    Kind kind
    Py_ssize_t result, first, second  # registers
    double cost  # per feature. All costs are rough nanoseconds, used only to choose tile sizes and threads.
    Py_ssize_t thin_from, very_wide  # as in the table of terms
    bint sums_in_runs, is_bounded
    Reduction reduction
    Operation operation
    Matrix values

# Rows that a program checks as it runs, and the magnitudes that it accepts. NULL where there are none to check.
cdef struct Unvalidated:
    const char* rows
    const char* columns
    Py_ssize_t n_features
    double min_magnitude, max_magnitude

cdef struct Area:
    Py_ssize_t top, bottom, left, right


@cython.final
cdef class Program:
    cdef const Loops* loops
    cdef Instruction* code
    cdef Py_ssize_t* outputs
    cdef Py_ssize_t n_instructions, n_outputs, n_registers, register_bytes, workspace_bytes
    cdef Py_ssize_t n_rows, n_columns, tile_size
    cdef double cost_per_point
    cdef char* workspaces
    cdef list steps, arrays, points
    cdef object allowed_threads, expansion
    cdef bint symmetric, has_sparse_input, is_serial
    cdef Unvalidated unvalidated
    cdef bint needs_validation
    cdef bint is_guarded, has_lost_range, keeps_small_values  # see range_guard.pxd
    cdef readonly object dtype
    cdef readonly double cost_per_pair

    cdef int describe(self, object node, Instruction* instruction) except -1
    cdef int fill_numbers(self, Instruction* instruction, object node, tuple inputs, object value_of) except -1
    cdef Operation operation_of(self, object node, object value_of) except *
    cdef int describe_bytecode(self, object code, tuple inputs, Instruction* instruction, object value_of) except -1
    cdef Program copy(self, Py_ssize_t n_rows, Py_ssize_t n_columns, bint symmetric)
    cdef int bind_leaf(self, Instruction* instruction, object leaf, object x, object y) except -1
    cdef double bind_sparse(self, Reduction* reduction, object x, object y) except -1
    cdef void choose_loops(self, Instruction* instruction, bint has_kept_panels) noexcept
    cdef Program bind_unvalidated(
        self, cnp.ndarray x, cnp.ndarray y, list picks, bint reads_all, double low, double high
    )
    cdef const char* picked(self, cnp.ndarray rows, cnp.ndarray columns) except NULL
    cdef void inspect(self, const char* values, Py_ssize_t count) noexcept nogil
    cdef void* keep(self, object array, object dtype) except? NULL
    cdef char* allocate(self, Py_ssize_t n_bytes) except NULL
    cdef void choose_tile_size(self) noexcept
    cdef int threads(self, double nanoseconds) except -1
    cdef int start_tiles(self, double multiple) except -1
    cdef int prepare_leaves(self, int n_threads) except -1
    cdef object kept_of(self, Py_ssize_t index, bint is_y)
    cdef tuple key_of(self, Py_ssize_t index, bint is_y, object expansion, bint has_panels)
    cdef int prepare_side(
        self, Py_ssize_t index, bint is_y, object expansion, bint has_panels, dict packed, int n_threads
    ) except -1
    cdef void point_to(self, cnp.ndarray packed, PackedPoints* side, Py_ssize_t n_points, bint has_panels) noexcept
    cdef object pack(
        self, Reduction* reduction, PackedPoints* side, Py_ssize_t n_points, bint has_panels, int n_threads
    )
    cdef Py_ssize_t tile_scratch_bytes(self, Py_ssize_t n_cells) noexcept
    cdef int start_pairs(self, int n_threads) except -1
    cdef int make_workspaces(self, int n_threads, Py_ssize_t capacity, Py_ssize_t scratch_bytes) except -1
    cdef void run_first(self, Py_ssize_t count, int thread, const Tile* tile, Destination destination) noexcept nogil
    cdef void run_pairs(
        self, int thread, const int64_t* rows, const int64_t* columns, Py_ssize_t count, Py_ssize_t reused_step,
        const void* known_values,
    ) noexcept nogil
    cdef bint must_repeat(self, int thread, Guard* guard) noexcept nogil
    cdef int refuse_lost_range(self) except -1

    cdef inline char* register_at(self, int thread, Py_ssize_t index) noexcept nogil:
        return self.workspaces + thread * self.workspace_bytes + index * self.register_bytes

    cdef inline char* scratch(self, int thread) noexcept nogil:
        return self.register_at(thread, self.n_registers)

    cdef inline void* output(self, int thread, Py_ssize_t index) noexcept nogil:
        return self.register_at(thread, self.outputs[index])

    cdef inline Operands operands(
        self, int thread, const Instruction* instruction, Py_ssize_t n_rows, Py_ssize_t n_columns
    ) noexcept nogil:
        return Operands(
            self.register_at(thread, instruction.first), self.register_at(thread, instruction.second),
            n_rows, n_columns, self.register_at(thread, instruction.result), n_columns,
        )


cdef class TileSink(Job):
    cdef Program tiled
    cdef Py_ssize_t height  # of its tiles: at most their width, and a multiple of TILE_UNIT
    cdef int n_threads
    cdef bint overflowed

    cdef int start_tiles(self, Program program, double work) except -1
    cdef void visit(
        self, Py_ssize_t index, int thread, Py_ssize_t row, Py_ssize_t height, Py_ssize_t column, Py_ssize_t width
    ) noexcept nogil
    cdef Area area(self, Py_ssize_t index) noexcept nogil
    cdef void compute(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil
    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil
    cdef void finish(self, int thread) noexcept nogil

    cdef inline Py_ssize_t n_stripes(self) noexcept nogil:
        return pieces(self.tiled.n_rows, self.height)

    cdef inline bint has_mirror(self, const Tile* tile) noexcept nogil:
        """Whether the tile stands for its transpose too."""
        return self.tiled.symmetric and tile.row != tile.column


cdef inline bint is_left_to_sink(const Instruction* instruction) noexcept nogil:
    """Whether it is a leaf with one value per feature. No register could hold those, so the sink runs it itself."""
    return instruction.reduction.bytecode.fold >= Fold.BY_ROW


cdef inline Destination nowhere() noexcept nogil:
    return Destination(NULL, 0)
