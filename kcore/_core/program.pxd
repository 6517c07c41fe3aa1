cimport numpy as cnp
from libc.stdint cimport int64_t

from kcore._core.table cimport Lookahead, Loops, Matrix, Operands, Operation, Reduction, Tile

cdef enum:
    PAIR_BATCH = 768  # pairs evaluated at a time; a multiple of TILE_UNIT

cdef enum Kind:
    LEAF
    OPERATION
    VALUES


cdef struct Instruction:
    Kind kind
    Py_ssize_t result, first, second  # registers
    Reduction reduction
    Operation operation
    Matrix values


# Points that a program checks as it runs, and the magnitudes that it accepts. NULL where there are none to check.
cdef struct Watch:
    const char* rows
    const char* columns
    Py_ssize_t n_features
    double least, most


cdef class Program:
    cdef const Loops* loops
    cdef Instruction* code
    cdef Py_ssize_t* outputs
    cdef Py_ssize_t n_instructions, n_registers, register_bytes, workspace_bytes
    cdef cnp.ndarray workspace
    cdef char* workspaces
    cdef list nodes, arrays
    cdef object allowed_threads
    cdef bint prepared, has_sparse_input
    cdef Watch watch
    cdef readonly bint saw_unusual
    cdef readonly object dtype
    cdef readonly Py_ssize_t n_rows, n_columns, n_outputs, tile_size
    cdef readonly double cost_per_pair, cost_per_point

    cdef void inspect(self, const char* values, Py_ssize_t first, Py_ssize_t count) noexcept nogil
    cdef int assemble(self, list outputs) except -1
    cdef int describe_leaf(self, object leaf, Reduction* reduction) except -1
    cdef void* keep(self, object array, object dtype) except? NULL
    cdef char* allocate(self, Py_ssize_t n_bytes) except NULL
    cdef Py_ssize_t choose_tile_size(self) noexcept
    cdef int threads(self, double nanoseconds) except -1
    cdef int start_tiles(self, double share) except -1
    cdef int prepare_leaves(self, int n_threads) except -1
    cdef Py_ssize_t tile_scratch_bytes(self) noexcept
    cdef int start_pairs(self, int n_threads) except -1
    cdef int make_workspaces(self, int n_threads, Py_ssize_t capacity, Py_ssize_t scratch_bytes) except -1
    cdef Tile tile_at(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil
    cdef char* register_at(self, int thread, Py_ssize_t index) noexcept nogil
    cdef void* output(self, int thread, Py_ssize_t index) noexcept nogil
    cdef Operands operands(
        self, int thread, const Instruction* instruction, Py_ssize_t n_rows, Py_ssize_t n_columns
    ) noexcept nogil
    cdef void run_tile(self, int thread, const Tile* tile) noexcept nogil
    cdef void run_first(self, Py_ssize_t count, int thread, const Tile* tile, Lookahead* ahead) noexcept nogil
    cdef void run_pairs(
        self, int thread, const int64_t* rows, const int64_t* columns, Py_ssize_t count, Py_ssize_t known,
        const void* known_values,
    ) noexcept nogil


cdef inline Py_ssize_t pieces(Py_ssize_t total, Py_ssize_t size) noexcept nogil:
    return (total + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t total, Py_ssize_t size) noexcept nogil:
    return pieces(total, size) * size


cdef inline Lookahead no_lookahead() noexcept nogil:
    return Lookahead(NULL, NULL, NULL, 0, 0, 0, 0)


cdef const Loops* loops_for(object dtype) except NULL
cdef Matrix as_matrix(cnp.ndarray array) noexcept
