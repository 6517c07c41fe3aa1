# Splitting points at the median of one feature.
cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

from kcore._core.scheduler cimport Job

cdef enum:
    FEW_POINTS = 16384  # too few to share among threads
    LANES = 64

# Points, and their row numbers, which move with them.
cdef struct Rows:
    double* points
    int32_t* order
    Py_ssize_t n_features

cdef struct Split:
    Py_ssize_t first, end, feature

cdef void select(Rows rows, Split split, Py_ssize_t middle) noexcept nogil


@cython.final
cdef class Sorter(Job):
    cdef cnp.ndarray points, order, source
    cdef Rows rows
    cdef Split split
    cdef double pivot
    cdef int n_threads
    cdef Py_ssize_t n_lanes
    cdef Py_ssize_t boundaries[LANES]

    cdef int narrow_down(self, Split* split, Py_ssize_t middle) except -1
    cdef Py_ssize_t share_partition(self, Split split, double pivot) except -1
    cdef void copy(self, Py_ssize_t index) noexcept nogil
