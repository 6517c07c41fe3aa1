"""Passes over points of few coordinates. NumPy takes several calls for each, and is slow along such short rows."""

cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport int64_t

from kcore._core.memory cimport FLOAT64, INT64, checked, row_of

import numpy as np

cnp.import_array()

cdef enum:
    SAMPLED = 15  # rows, whose median is the middle


def spread_of(points):
    """Each column's middle, which a far point doesn't move, and its largest distance from that. The rows are finite."""
    cdef cnp.ndarray rows = checked(points, FLOAT64), middle = np.empty(rows.shape[1]), radii = np.empty(rows.shape[1])
    cdef Py_ssize_t count = min(rows.shape[0], <Py_ssize_t>SAMPLED), row, axis, place
    cdef double sample[SAMPLED]
    cdef double value, radius
    with nogil:
        for axis in range(rows.shape[1]):
            for row in range(count):
                value, place = row_of(rows, (2 * row + 1) * rows.shape[0] // (2 * count))[axis], row
                while place and sample[place - 1] > value:
                    sample[place], place = sample[place - 1], place - 1
                sample[place] = value
            value, radius = sample[count // 2], 0
            for row in range(rows.shape[0]):
                radius = max(radius, fabs(row_of(rows, row)[axis] - value))
            row_of(middle, axis)[0], row_of(radii, axis)[0] = value, radius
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
