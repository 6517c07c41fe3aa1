# Chosen rows and columns of a stored matrix of float64, read without a temporary copy.

cdef Py_ssize_t ENTRIES_PER_TASK = 1 << 15
cdef double NANOSECONDS_PER_ENTRY = 1


cdef class Submatrix(Job):
    cdef const double[:, ::1] matrix
    cdef const Py_ssize_t[::1] rows, columns
    cdef const double[::1] weights
    cdef double[:, :] out
    cdef Py_ssize_t step
    cdef int n_threads

    def __init__(self, matrix, rows, columns, allowed_threads):
        self.matrix, self.rows, self.columns = matrix, rows, columns
        self.n_threads = threads_for(NANOSECONDS_PER_ENTRY * len(rows) * len(columns), allowed_threads)

    def copy_to(self, out) -> None:
        self.out, self.weights, self.step = out, None, 1 + ENTRIES_PER_TASK // (1 + len(self.columns))
        self.run(pieces(len(self.rows), self.step), self.n_threads)

    def weighted_sum(self, weights):
        """The sum of the rows, each times its weight."""
        sums = np.zeros((1, len(self.columns)))
        self.out, self.weights, self.step = sums, weights, 512
        self.run(pieces(len(self.columns), self.step), self.n_threads)
        return sums[0]

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.step, row, column
        cdef const Py_ssize_t* columns = &self.columns[0]
        cdef const double* source
        cdef double* target
        cdef double weight
        if self.weights is None:
            for row in range(first, min(first + self.step, self.rows.shape[0])):
                source, target = &self.matrix[self.rows[row], 0], &self.out[row, 0]
                for column in range(self.columns.shape[0]):
                    target[column] = source[columns[column]]
            return
        target = &self.out[0, 0]
        for row in range(self.rows.shape[0]):
            source, weight = &self.matrix[self.rows[row], 0], self.weights[row]
            for column in range(first, min(first + self.step, self.columns.shape[0])):
                target[column] += weight * source[columns[column]]
