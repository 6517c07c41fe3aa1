# Chosen rows and columns of a stored matrix of float64, read without a temporary copy.

cdef Py_ssize_t ENTRIES_PER_TASK = 1 << 15
cdef double NANOSECONDS_PER_ENTRY = 1


cdef class Submatrix(Job):
    """Chosen rows and columns of a stored matrix of float64, read without a temporary copy."""

    cdef cnp.ndarray matrix, rows, columns
    cdef Matrix out
    cdef const double* weights
    cdef Py_ssize_t step
    cdef int n_threads

    def __init__(self, matrix, rows, columns, allowed_threads):
        self.matrix, self.rows, self.columns = checked(matrix, FLOAT64), checked(rows, INTP), checked(columns, INTP)
        self.n_threads = threads_for(NANOSECONDS_PER_ENTRY * len(rows) * len(columns), allowed_threads)

    def copy_to(self, out) -> None:
        """`out` is in float64, and each of its rows is contiguous."""
        self.out, self.weights, self.step = as_matrix(out), NULL, 1 + ENTRIES_PER_TASK // (1 + len(self.columns))
        self.run(pieces(len(self.rows), self.step), self.n_threads)

    def weighted_sum(self, weights):
        """The sum of the rows, each times its weight."""
        sums = np.zeros((1, len(self.columns)))
        self.out, self.weights, self.step = as_matrix(sums), <double*>checked(weights, FLOAT64).data, 512
        self.run(pieces(len(self.columns), self.step), self.n_threads)
        return sums[0]

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.step, n_columns = self.columns.shape[0], row, column
        cdef const Py_ssize_t* rows = <Py_ssize_t*>self.rows.data
        cdef const Py_ssize_t* columns = <Py_ssize_t*>self.columns.data
        cdef const double* source
        cdef double* target = <double*>self.out.values
        cdef double weight
        if self.weights == NULL:
            for row in range(first, min(first + self.step, self.rows.shape[0])):
                source = row_of(self.matrix, rows[row])
                for column in range(n_columns):
                    target[row * self.out.row_stride + column] = source[columns[column]]
            return
        for row in range(self.rows.shape[0]):
            source, weight = row_of(self.matrix, rows[row]), self.weights[row]
            for column in range(first, min(first + self.step, n_columns)):
                target[column] += weight * source[columns[column]]
