cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from kcore._core.program cimport PAIR_BATCH, Program
from kcore._core.scheduler cimport Job
from kcore._core.table cimport Matrix

cdef extern from "bits.h" nogil:
    int lowest_bit(uint64_t)

cdef enum Mode:
    BOUND     # count each row's candidates, without evaluating them
    COUNT     # count each row's entries
    FILL      # write them
    MULTIPLY  # add their products with a matrix to the result


# Pairs waiting to be evaluated. `known` holds a value for each, where the search has one to offer.
cdef struct Batch:
    int64_t rows[PAIR_BATCH]
    int64_t columns[PAIR_BATCH]
    long double known[PAIR_BATCH]
    double values[PAIR_BATCH]
    Py_ssize_t count


cdef class RowSink(Job):
    cdef Program program
    cdef Mode mode
    cdef double threshold
    cdef bint is_single, has_wide_indices, overflowed
    cdef Py_ssize_t known_instruction
    cdef int n_threads
    cdef Batch* batches
    cdef int64_t* cursors
    cdef char* data
    cdef char* indices
    cdef Matrix factor, product
    cdef Py_ssize_t n_factor_columns

    cdef int start(self, Program program, object dtype, double threshold, int n_threads) except -1
    cdef int search(self) except -1
    cdef void push_marked(
        self, int thread, int64_t row, const int64_t* columns, int64_t first_column, const uint64_t* masks,
        Py_ssize_t count, const char* known,
    ) noexcept nogil
    cdef void flush(self, int thread) noexcept nogil
    cdef const void* evaluate(self, int thread, const Batch* batch) noexcept nogil
    cdef void round_values(self, Batch* batch, const void* values) noexcept nogil
    cdef void consume(self, const Batch* batch) noexcept nogil


cdef void sort_keys(uint64_t* keys, uint64_t* spare, Py_ssize_t count) noexcept nogil
