"""A support vector machine's dual problem on a working set, whose matrix is stored."""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, exp, fabs, log
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from kcore._core.cpu cimport loops_for
from kcore._core.memory cimport CACHE_LINE, FLOAT64, INTP, aligned, checked, round_up, row_of
from kcore._core.scheduler cimport Job, counter_add, counter_read, pieces, threads_for
from kcore._core.table cimport MAX_LANES, Dual, Loops, set_coefficient

import numpy as np

cnp.import_array()

cdef Py_ssize_t STEPS_BETWEEN_CHECKS = 256  # for Ctrl-C, and for shrinking
cdef Py_ssize_t ENTRIES_PER_TASK = 1 << 15
cdef double NANOSECONDS_PER_ENTRY = 1

# The rows of a subproblem's vectors. The first four are also those of an array of variables.
cdef enum:
    LOWER, UPPER, COEFFICIENTS, RESIDUALS, DIAGONAL, TO_RISE, TO_FALL


cdef class Cancellation:
    """Ctrl-C reaches the main thread only. That thread uses this to stop the subproblems of the others."""

    cdef Py_ssize_t count

    def cancel(self) -> None:
        counter_add(&self.count, 1)


cdef class Subproblem(Job):
    """Solves the dual problem on one working set.

    `matrix` has a row for each variable, and is padded with zeros to a multiple of `max_lanes` columns. With
    `shrinks`, it drops the variables that are in no violating pair, which overwrites the matrix.
    """

    cdef Dual dual
    cdef const Loops* loops
    cdef cnp.ndarray matrix, vectors, rows, results
    cdef int64_t* kept
    cdef double* first_vector
    cdef Py_ssize_t n_steps, max_steps
    cdef double tolerance, total_size, typical_value
    cdef bint shrinks
    cdef Cancellation cancellation
    #: A violation below this is rounding error, at which steps could go round in circles for ever.
    cdef readonly double rounding_error

    def __init__(self, cnp.ndarray matrix, cnp.ndarray variables, double epsilon, double total_size, bint shrinks):
        """`total_size` is the sum of the coefficients' absolute values, including those outside this subproblem."""
        cdef Py_ssize_t size = matrix.shape[0], stride = matrix.shape[1], i
        cdef double min_gradient = INFINITY
        cdef Dual* dual = &self.dual
        if variables.shape[1] != size or stride != round_up(size, MAX_LANES) or not cnp.PyArray_ISCARRAY(matrix):
            raise ValueError("the matrix doesn't match the variables")
        self.matrix, self.shrinks, self.loops = matrix, shrinks, loops_for(FLOAT64)
        # A cache line between the vectors keeps them from mapping to the same cache sets.
        self.vectors = np.zeros((TO_FALL + 2, stride + CACHE_LINE // 8))
        self.first_vector = <double*>aligned(self.vectors)
        self.rows = np.empty((2, size), np.int64)  # each variable's original position, and room for `kept`
        self.kept = <int64_t*>self.rows.data + size
        self.results = np.ascontiguousarray(variables, FLOAT64)
        self.dual = Dual(
            matrix=<double*>matrix.data, size=size, stride=stride, diagonal=self.vector(DIAGONAL),
            lower=self.vector(LOWER), upper=self.vector(UPPER), coefficients=self.vector(COEFFICIENTS),
            residuals=self.vector(RESIDUALS), to_rise=self.vector(TO_RISE), to_fall=self.vector(TO_FALL),
            epsilon=epsilon, tolerance=0, max_gradient=-INFINITY, violation=0,
        )
        for i in range(RESIDUALS + 1):
            memcpy(self.vector(i), <double*>self.results.data + i * size, size * sizeof(double))
        for i in range(stride):
            set_coefficient(dual, i, dual.coefficients[i])
        for i in range(size):
            dual.diagonal[i], (<int64_t*>self.rows.data)[i] = dual.matrix[i * stride + i], i
            dual.max_gradient = max(dual.max_gradient, dual.residuals[i] + dual.to_rise[i])
            min_gradient = min(min_gradient, dual.residuals[i] + dual.to_fall[i])
        dual.violation = dual.max_gradient - min_gradient
        self.total_size, self.typical_value = total_size, self.find_typical_value()

    cdef double* vector(self, Py_ssize_t row) noexcept nogil:
        return self.first_vector + row * self.vectors.shape[1]

    def solve(self, double tolerance, Py_ssize_t max_steps, Cancellation cancellation not None):
        """Returns the number of steps, the variables, and the positions of those whose residuals are up to date."""
        self.tolerance, self.max_steps, self.cancellation = tolerance, max_steps, cancellation
        if self.dual.violation > tolerance:
            self.run(1, 1)
        return self.n_steps, self.results, self.rows[0, : self.dual.size]

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t allowed, taken, next_shrink = STEPS_BETWEEN_CHECKS + self.dual.size
        while self.n_steps < self.max_steps:
            if self.must_stop(thread) or counter_read(&self.cancellation.count):
                break
            allowed = min(STEPS_BETWEEN_CHECKS, self.max_steps - self.n_steps)
            self.estimate_rounding_error()
            self.dual.tolerance = max(self.tolerance, self.rounding_error)
            taken = self.loops.optimize_pairs(&self.dual, allowed)
            self.n_steps += taken
            if taken < allowed:
                break
            if self.shrinks and self.n_steps >= next_shrink:
                next_shrink = self.n_steps + (self.dual.size if self.shrink() else 0)
        self.write_results()

    cdef void estimate_rounding_error(self) noexcept nogil:
        """Add up the rounding errors of the gradients, of the sums in the residuals, and of a free row's own term."""
        cdef Dual* dual = &self.dual
        cdef double largest_term = 0, total = 0
        cdef Py_ssize_t i
        for i in range(dual.size):
            total += fabs(dual.coefficients[i])
            if dual.to_rise[i] == dual.to_fall[i]:
                largest_term = max(largest_term, fabs(dual.coefficients[i] * dual.diagonal[i]))
        self.total_size = max(self.total_size, total)
        self.rounding_error = DBL_EPSILON * (
            8 * (fabs(dual.max_gradient) + dual.epsilon) + self.total_size * self.typical_value + largest_term
        )

    cdef double find_typical_value(self) noexcept:
        """The geometric mean of a sample of the diagonal, which one huge row hardly moves.

        Where a diagonal entry is 0, the entry of the first row takes its place.
        """
        cdef double logarithms = 0, value
        cdef Py_ssize_t i, count = 0
        for i in range(0, self.dual.size, 1 + self.dual.size // 64):
            value = fabs(self.dual.diagonal[i] or self.dual.matrix[i])
            if value:
                logarithms, count = logarithms + log(value), count + 1
        return exp(logarithms / count) if count else 0

    cdef void write_results(self) noexcept nogil:
        cdef const int64_t* rows = <int64_t*>self.rows.data
        cdef Py_ssize_t i, n_rows = self.results.shape[1]
        for i in range(self.dual.size):
            (<double*>self.results.data)[COEFFICIENTS * n_rows + rows[i]] = self.dual.coefficients[i]
            (<double*>self.results.data)[RESIDUALS * n_rows + rows[i]] = self.dual.residuals[i]

    cdef bint shrink(self) noexcept nogil:
        """Keep only the variables that are in some violating pair, if that drops enough to pay for the copying."""
        cdef Dual* dual = &self.dual
        cdef int64_t* rows = <int64_t*>self.rows.data
        cdef Py_ssize_t i, size = 0, stride
        for i in range(dual.size):
            self.kept[size] = i
            size += (
                dual.residuals[i] + dual.to_rise[i] >= dual.max_gradient - dual.violation
                or dual.residuals[i] + dual.to_fall[i] <= dual.max_gradient
            )
        if not 0 < size < 0.7 * dual.size:
            return False
        self.write_results()
        stride = round_up(size, MAX_LANES)
        for i in range(size):
            rows[i] = rows[self.kept[i]]
            self.compact(dual.matrix + self.kept[i] * dual.stride, dual.matrix + i * stride, size, stride)
        for i in range(DIAGONAL + 1):
            self.compact(self.vector(i), self.vector(i), size, stride)
        for i in range(stride):
            set_coefficient(dual, i, dual.coefficients[i])
        dual.size, dual.stride = size, stride
        return True

    cdef void compact(self, const double* source, double* target, Py_ssize_t size, Py_ssize_t stride) noexcept nogil:
        """The target may overlap the source, if it doesn't start after it."""
        cdef Py_ssize_t k
        for k in range(size):
            target[k] = source[self.kept[k]]
        memset(target + size, 0, (stride - size) * sizeof(double))


cdef class StoredBlock(Job):
    """Chosen rows and columns of a stored matrix of float64, read without a temporary copy."""

    cdef cnp.ndarray matrix, rows, columns, out
    cdef const double* weights
    cdef Py_ssize_t step
    cdef int n_threads

    def __init__(self, matrix, rows, columns, allowed_threads):
        self.matrix, self.rows, self.columns = checked(matrix, FLOAT64), checked(rows, INTP), checked(columns, INTP)
        self.n_threads = threads_for(NANOSECONDS_PER_ENTRY * len(rows) * len(columns), allowed_threads)

    def copy_to(self, out) -> None:
        """`out` is in float64, and each of its rows is contiguous."""
        self.out, self.weights, self.step = out, NULL, 1 + ENTRIES_PER_TASK // (1 + len(self.columns))
        self.run(pieces(len(self.rows), self.step), self.n_threads)

    def weighted_sum(self, weights):
        """The sum of the rows, each times its weight."""
        sums = np.zeros((1, len(self.columns)))
        self.out, self.weights, self.step = sums, <double*>checked(weights, FLOAT64).data, 512
        self.run(pieces(len(self.columns), self.step), self.n_threads)
        return sums[0]

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.step, n_columns = self.columns.shape[0], row, column
        cdef const Py_ssize_t* rows = <Py_ssize_t*>self.rows.data
        cdef const Py_ssize_t* columns = <Py_ssize_t*>self.columns.data
        cdef const double* source
        cdef double* target = row_of(self.out, 0)
        cdef double weight
        if self.weights == NULL:
            for row in range(first, min(first + self.step, self.rows.shape[0])):
                source, target = row_of(self.matrix, rows[row]), row_of(self.out, row)
                for column in range(n_columns):
                    target[column] = source[columns[column]]
            return
        for row in range(self.rows.shape[0]):
            source, weight = row_of(self.matrix, rows[row]), self.weights[row]
            for column in range(first, min(first + self.step, n_columns)):
                target[column] += weight * source[columns[column]]
