# From arrays to pointers.
cimport numpy as cnp

from kcore._core.table cimport Matrix

cdef enum:
    CACHE_LINE = 64
    # A processor fetches this far beyond a loop over rows. If another one writes there, both slow down by a third.
    THREAD_GAP = 1 << 16

cdef object FLOAT64, INT32, INT64, INTP

cdef cnp.ndarray checked(cnp.ndarray array, object dtype)
cdef cnp.ndarray rooms_for(int n_threads, Py_ssize_t n_bytes)


cdef inline Py_ssize_t round_up(Py_ssize_t total, Py_ssize_t size) noexcept nogil:
    return (total + size - 1) // size * size


cdef inline char* aligned(cnp.ndarray array) noexcept:
    return <char*>round_up(<Py_ssize_t>array.data, CACHE_LINE)


cdef inline double* row_of(cnp.ndarray matrix, Py_ssize_t row) noexcept nogil:
    """A row of a matrix of float64 whose rows are each contiguous."""
    return <double*>(matrix.data + row * matrix.strides[0])


cdef inline Matrix as_matrix(cnp.ndarray array) noexcept:
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    return Matrix(array.data, array.strides[0] // size, array.strides[1] // size, size == 4)
