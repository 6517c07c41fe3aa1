"""Work on one row at a time: its direction, or its products. NumPy takes several passes, and is slow on short rows."""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from kcore._core.memory cimport FLOAT64, INT64, INTP, checked, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for

import numpy as np

cnp.import_array()

cdef enum:
    CHAINS = 8  # independent sums, which the compiler turns into vectors
    BLOCK = 32 * CHAINS
    VALUES_PER_TASK = 1 << 15
    VALUES_IN_CACHE = 1 << 12

ctypedef fused real:
    float
    double
    long double


cdef inline real peak_of(const real* values, Py_ssize_t count) noexcept nogil:
    cdef real peaks[CHAINS]
    cdef real peak = 0
    cdef Py_ssize_t whole = count - count % CHAINS, start, i
    for i in range(CHAINS):
        peaks[i] = 0
    for start from 0 <= start < whole by CHAINS:
        for i in range(CHAINS):
            peaks[i] = max(peaks[i], max(values[start + i], -values[start + i]))
    for i in range(CHAINS if whole else 0):
        peak = max(peak, peaks[i])
    for i in range(whole, count):
        peak = max(peak, max(values[i], -values[i]))
    return peak


cdef inline double dot(const real* x, const real* y, Py_ssize_t count) noexcept nogil:
    cdef double sums[CHAINS]
    cdef double total = 0
    cdef Py_ssize_t whole = count - count % CHAINS, block, start, i
    for block from 0 <= block < whole by BLOCK:
        for i in range(CHAINS):
            sums[i] = 0
        for start from block <= start < min(block + BLOCK, whole) by CHAINS:
            for i in range(CHAINS):
                sums[i] += <double>x[start + i] * <double>y[start + i]
        for i in range(1, CHAINS):
            sums[0] += sums[i]
        total += sums[0]
    for i in range(whole, count):
        total += <double>x[i] * <double>y[i]
    return total


cdef void scale_to_unit(const real* values, Py_ssize_t count, real* out) noexcept nogil:
    """Dividing by the peak first keeps the squares in range, and makes exact multiples of a row equal."""
    cdef real peak = peak_of(values, count) or 1, factor
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = values[i] / peak
    factor = <real>(1 / sqrt(max(dot(out, out, count), 1.0)))
    for i in range(count):
        out[i] *= factor


@cython.final
cdef class UnitRows(Job):
    cdef const char* values
    cdef char* out
    cdef const int64_t* starts  # NULL for dense rows
    cdef Py_ssize_t n_rows, width, step, size

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t row, first, count = self.width
        for row in range(index * self.step, min((index + 1) * self.step, self.n_rows)):
            first = row * self.width
            if self.starts != NULL:
                first, count = self.starts[row], self.starts[row + 1] - self.starts[row]
            if self.size == sizeof(float):
                scale_to_unit(<float*>self.values + first, count, <float*>self.out + first)
            elif self.size == sizeof(double):
                scale_to_unit(<double*>self.values + first, count, <double*>self.out + first)
            else:
                scale_to_unit(<long double*>self.values + first, count, <long double*>self.out + first)


def scaled_to_unit(values, indptr, allowed_threads):
    """Rows of floats, or with `indptr` the data of CSR rows, each divided by its Euclidean norm unless that is 0."""
    cdef cnp.ndarray given = np.ascontiguousarray(values), out = np.empty_like(given), starts
    cdef UnitRows job = UnitRows()
    job.values, job.out, job.size = given.data, out.data, cnp.PyArray_ITEMSIZE(given)
    if indptr is None:
        job.n_rows, job.width = given.shape[0], given.shape[1]
    else:
        starts = np.ascontiguousarray(indptr, INT64)
        job.starts, job.n_rows = <int64_t*>starts.data, len(starts) - 1
    job.step = 1 + VALUES_PER_TASK * job.n_rows // (1 + cnp.PyArray_SIZE(given))
    job.run(pieces(job.n_rows, job.step), threads_for(cnp.PyArray_SIZE(given), allowed_threads))
    return out


@cython.final
cdef class Directions(Job):
    cdef cnp.ndarray values, out
    cdef const double* shares
    cdef const double* roots
    cdef Py_ssize_t step, size
    cdef bint has_zero_cells, has_zero_rows

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.step, last = min(first + self.step, self.out.shape[0])
        cdef Py_ssize_t d = self.out.shape[1], row, i
        cdef double* out = row_of(self.out, first)
        if self.size == sizeof(float):
            for i in range((last - first) * d):
                out[i] = (<float*>self.values.data)[first * d + i]
        else:
            memcpy(out, row_of(self.values, first), (last - first) * d * sizeof(double))
        for row in range(first, last):
            self.change(row_of(self.out, row), d)
        if has_zero(out, (last - first) * d):
            self.has_zero_cells = True

    cdef inline void change(self, double* row, Py_ssize_t d) noexcept nogil:
        cdef double origin = row[0], square
        cdef Py_ssize_t i
        if self.shares != NULL:  # in two steps, so that a constant row becomes 0, and a large mean costs no digits
            for i in range(d):
                row[i] -= origin
            origin = dot(row, self.shares, d)
            for i in range(d):
                row[i] -= origin
        if self.roots != NULL:
            for i in range(d):
                row[i] *= self.roots[i]
        square = dot(row, row, d)
        if 1e-280 < square < 1e280:
            square = 1 / sqrt(square)
            for i in range(d):
                row[i] *= square
        elif peak_of(row, d) == 0:
            self.has_zero_rows = True
        else:
            scale_to_unit(row, d, row)


cdef inline bint has_zero(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double smallest[CHAINS]
    cdef Py_ssize_t whole = count - count % CHAINS, start, i
    cdef bint found = False
    for i in range(CHAINS):
        smallest[i] = 1
    for start from 0 <= start < whole by CHAINS:
        for i in range(CHAINS):
            smallest[i] = min(smallest[i], fabs(values[start + i]))
    for i in range(CHAINS):
        found |= smallest[i] == 0 or whole + i < count and values[whole + i] == 0
    return found


def directions(values, shares, roots, allowed_threads) -> tuple:
    """Rows of floats as unit vectors in float64, whether any cell of those is 0, and whether any whole row is.

    With `shares`, each row first loses its mean under those weights. With `roots`, it is then multiplied by those.
    """
    cdef Directions job = Directions()
    job.values = np.ascontiguousarray(values, None if values.dtype == np.float32 else FLOAT64)
    if not cnp.PyArray_ISALIGNED(job.values):
        job.values = job.values.copy()
    job.out, job.size = np.empty(values.shape), cnp.PyArray_ITEMSIZE(job.values)
    if not all([each is None or len(checked(each, FLOAT64)) == values.shape[1] for each in (shares, roots)]):
        raise ValueError("each column needs a weight")
    job.shares = NULL if shares is None else <double*>(<cnp.ndarray>shares).data
    job.roots = NULL if roots is None else <double*>(<cnp.ndarray>roots).data
    job.step = 1 + VALUES_IN_CACHE // (1 + job.out.shape[1])
    job.run(pieces(len(values), job.step) if values.size else 0, threads_for(values.size, allowed_threads))
    return job.out, job.has_zero_cells, job.has_zero_rows


def squared_lengths(values):
    """|x|^2 for each row of floats, in float64."""
    cdef cnp.ndarray rows = np.require(values, None if values.dtype == np.float32 else FLOAT64, "CA")
    cdef cnp.ndarray out = np.empty(len(rows))
    cdef Py_ssize_t d = rows.shape[1], size = cnp.PyArray_ITEMSIZE(rows), i
    with nogil:
        for i in range(rows.shape[0]):
            if size == sizeof(float):
                (<double*>out.data)[i] = dot(<float*>rows.data + i * d, <float*>rows.data + i * d, d)
            else:
                (<double*>out.data)[i] = dot(row_of(rows, i), row_of(rows, i), d)
    return out


def products_by_group(values, weights, counts):
    """out[i, g] is values[i, own] @ weights[:, own].T, where `own` is group g's columns. It needs no BLAS threads."""
    cdef cnp.ndarray left = checked(values, FLOAT64), right = checked(weights, FLOAT64), sizes = checked(counts, INTP)
    cdef cnp.ndarray sums = np.empty((len(left), len(sizes), len(right)))
    cdef const Py_ssize_t* count = <Py_ssize_t*>sizes.data
    cdef double* out = <double*>sums.data
    cdef Py_ssize_t row, group, k, first = 0
    for group in range(sizes.shape[0]):
        first += max(0, count[group])
    if not first == left.shape[1] == right.shape[1]:
        raise ValueError(f"there are {left.shape[1]} values and {right.shape[1]} weights for {first} columns")
    with nogil:
        for row in range(left.shape[0]):
            first = 0
            for group in range(sizes.shape[0]):
                for k in range(right.shape[0]):
                    out[k] = dot(row_of(left, row) + first, row_of(right, k) + first, max(0, count[group]))
                out, first = out + right.shape[0], first + max(0, count[group])
    return sums
