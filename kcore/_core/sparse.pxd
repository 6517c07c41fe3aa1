# The base of the sparse sinks.
from libc.stdint cimport int64_t, uint64_t

from kcore._core.engine cimport PAIR_BATCH, Program, TileSink
from kcore._core.table cimport Matrix

cdef enum Mode:
    BOUND     # count each row's candidates, without evaluating them
    COUNT     # count each row's entries
    FILL      # write them
    MULTIPLY  # add their products with a matrix to the result

# Pairs waiting to be evaluated. If the search has already computed one step for them, `known_values` has its values.
cdef struct Batch:
    int64_t rows[PAIR_BATCH]
    int64_t columns[PAIR_BATCH]
    long double known_values[PAIR_BATCH]
    double values[PAIR_BATCH]
    Py_ssize_t count
    char gap[8192]  # before the next thread's


cdef class RowSink(TileSink):
    cdef Program program
    cdef Mode mode
    cdef double threshold
    cdef bint is_single, has_wide_indices
    cdef Py_ssize_t reused_step, n_factor_columns
    cdef Batch* batches
    cdef int64_t* cursors
    cdef char* data
    cdef char* indices
    cdef Matrix factor, product

    cdef int start(self, Program program, object dtype, double threshold, int n_threads) except -1
    cdef int search(self) except -1
    cdef void push_marked(
        self, int thread, int64_t row, const int64_t* columns, int64_t first_column, const uint64_t* masks,
        Py_ssize_t count, const char* known_values,
    ) noexcept nogil
    cdef void flush(self, int thread) noexcept nogil
    cdef const void* evaluate(self, int thread, const Batch* batch) noexcept nogil
    cdef void round_values(self, Batch* batch, const void* values) noexcept nogil
    cdef void consume(self, const Batch* batch) noexcept nogil


cdef void sort_keys(uint64_t* keys, uint64_t* spare, Py_ssize_t count) noexcept nogil
