"""Passes over points of few coordinates. NumPy takes several calls for each, and is slow along such short rows."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from kcore._core.memory cimport FLOAT64, INT64, checked, row_of

import numpy as np

cnp.import_array()


def bounding_box(points):
    """Each column's middle and half its range, for at least one finite row."""
    cdef cnp.ndarray rows = checked(points, FLOAT64), middle = np.empty(rows.shape[1]), radii = np.empty(rows.shape[1])
    cdef Py_ssize_t row, axis
    cdef double low, high
    with nogil:
        for axis in range(rows.shape[1]):
            low = high = row_of(rows, 0)[axis]
            for row in range(rows.shape[0]):
                low, high = min(low, row_of(rows, row)[axis]), max(high, row_of(rows, row)[axis])
            row_of(middle, axis)[0], row_of(radii, axis)[0] = low / 2 + high / 2, high / 2 - low / 2
    return middle, radii


def monomials(points, powers):
    """A row for each point, and a column for each row of exponents."""
    cdef cnp.ndarray rows = checked(points, FLOAT64), exponents = checked(powers, INT64)
    cdef cnp.ndarray out = np.empty((rows.shape[0], exponents.shape[0]))
    cdef Py_ssize_t row, term, axis
    cdef double value
    assert rows.shape[1] == exponents.shape[1]
    with nogil:
        for row in range(rows.shape[0]):
            for term in range(exponents.shape[0]):
                value = 1
                for axis in range(rows.shape[1]):
                    for _ in range((<int64_t*>row_of(exponents, term))[axis]):
                        value *= row_of(rows, row)[axis]
                row_of(out, row)[term] = value
    return out


def standardized(points, middle, scales):
    """(points - middle) / scales"""
    cdef cnp.ndarray rows = checked(points, FLOAT64), out = np.empty((rows.shape[0], rows.shape[1]))
    cdef const double* origin = <double*>checked(middle, FLOAT64).data
    cdef const double* units = <double*>checked(scales, FLOAT64).data
    cdef Py_ssize_t row, axis
    assert rows.shape[1] == len(middle) == len(scales)
    with nogil:
        for row in range(rows.shape[0]):
            for axis in range(rows.shape[1]):
                row_of(out, row)[axis] = (row_of(rows, row)[axis] - origin[axis]) / units[axis]
    return out
