# A support vector machine's dual problem on a few rows, whose matrix is stored.

cdef Py_ssize_t STEPS_BETWEEN_CHECKS = 256  # for Ctrl-C, and for variables to drop


cdef class Cancellation:
    """Ctrl-C reaches the main thread only. Through this, that one stops the subproblems of other threads."""

    cdef Py_ssize_t count

    def cancel(self) -> None:
        counter_add(&self.count, 1)


cdef class Subproblem(Job):
    """`matrix` has a row for each variable, and is padded with zeros to a multiple of `dual_padding` columns.

    If it `shrinks`, variables that lie at a bound and are far from violating are dropped, which overwrites the matrix.
    """

    cdef Dual dual
    cdef const Loops* loops
    cdef cnp.ndarray matrix, vectors, rows, results
    cdef int64_t* kept
    cdef Py_ssize_t n_steps, most_steps
    cdef double tolerance, largest_diagonal
    cdef bint shrinks
    cdef Cancellation cancellation

    def __init__(self, cnp.ndarray matrix, cnp.ndarray variables, double epsilon, bint shrinks):
        """The rows of `variables` are the lower bounds, the upper ones, the coefficients and the residuals."""
        cdef Py_ssize_t size = matrix.shape[0], stride = matrix.shape[1], i
        if variables.shape[1] != size or stride != round_up(size, DUAL_PADDING) or not cnp.PyArray_ISCARRAY(matrix):
            raise ValueError("the matrix doesn't match the variables")
        self.matrix, self.shrinks, self.loops = matrix, shrinks, loops_for(FLOAT64)
        # A cache line between the vectors keeps them from sharing their places in the cache.
        self.vectors = np.zeros((8, stride + CACHE_LINE // 8))
        self.rows = np.empty((2, size), np.int64)
        self.results = np.ascontiguousarray(variables, FLOAT64)
        cdef double* first = <double*>aligned(self.vectors)
        cdef Py_ssize_t gap = self.vectors.shape[1]
        self.dual = Dual(
            <double*>matrix.data, size, stride, first + 4 * gap, first, first + gap, first + 2 * gap, first + 3 * gap,
            first + 5 * gap, first + 6 * gap, epsilon, 0, 0, 0, 0,
        )
        for i in range(4):
            memcpy(first + i * gap, <double*>self.results.data + i * size, size * sizeof(double))
        for i in range(stride):
            set_coefficient(&self.dual, i, self.dual.coefficients[i])
        for i in range(size):
            self.dual.diagonal[i], (<int64_t*>self.rows.data)[i] = self.dual.matrix[i * stride + i], i
            self.largest_diagonal = max(self.largest_diagonal, fabs(self.dual.diagonal[i]))
        self.dual.flat, self.kept = 1e-12 * (self.largest_diagonal or 1), <int64_t*>self.rows.data + size

    def solve(self, double tolerance, Py_ssize_t most_steps, Cancellation cancellation not None):
        """Returns the number of steps, the variables, and the places of those whose residuals are up to date."""
        self.tolerance, self.most_steps, self.cancellation = tolerance, most_steps, cancellation
        self.run(1, 1)
        return self.n_steps, self.results, self.rows[0, : self.dual.size]

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t allowed, taken, next_shrink = STEPS_BETWEEN_CHECKS + self.dual.size
        while self.n_steps < self.most_steps:
            if self.must_stop(thread) or counter_read(&self.cancellation.count):
                break
            allowed = min(STEPS_BETWEEN_CHECKS, self.most_steps - self.n_steps)
            self.dual.tolerance = max(self.tolerance, self.rounding_error())
            taken = self.loops.optimize_pairs(&self.dual, allowed)
            self.n_steps += taken
            if taken < allowed:
                break
            if self.shrinks and self.n_steps >= next_shrink:
                next_shrink = self.n_steps + (self.dual.size if self.shrink() else 0)
        self.write_results()

    cdef double rounding_error(self) noexcept nogil:
        """Of the residuals that matter. Steps could go round in circles for ever at a smaller violation."""
        cdef double largest = 0
        cdef Py_ssize_t i
        for i in range(self.dual.size):
            largest = max(largest, fabs(self.dual.coefficients[i]))
        return DBL_EPSILON * (largest * self.largest_diagonal + 8 * (fabs(self.dual.best_gain) + self.dual.epsilon))

    cdef void write_results(self) noexcept nogil:
        cdef const int64_t* rows = <int64_t*>self.rows.data
        cdef Py_ssize_t i, n_rows = self.results.shape[1]
        for i in range(self.dual.size):
            (<double*>self.results.data)[2 * n_rows + rows[i]] = self.dual.coefficients[i]
            (<double*>self.results.data)[3 * n_rows + rows[i]] = self.dual.residuals[i]

    cdef bint shrink(self) noexcept nogil:
        """Keep only the variables that violate with some partner, if that drops enough to pay for the copying."""
        cdef Dual* dual = &self.dual
        cdef int64_t* rows = <int64_t*>self.rows.data
        cdef Py_ssize_t i, size = 0, stride
        for i in range(dual.size):
            self.kept[size] = i
            size += (
                dual.residuals[i] + dual.to_rise[i] >= dual.best_gain - dual.violation
                or dual.residuals[i] + dual.to_fall[i] <= dual.best_gain
            )
        if not 0 < size < 0.7 * dual.size:
            return False
        self.write_results()
        stride = round_up(size, DUAL_PADDING)
        for i in range(size):
            rows[i] = rows[self.kept[i]]
            self.compact(dual.matrix + self.kept[i] * dual.stride, dual.matrix + i * stride, size, stride)
        for i in range(5):
            self.compact(dual.lower + i * self.vectors.shape[1], dual.lower + i * self.vectors.shape[1], size, stride)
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
