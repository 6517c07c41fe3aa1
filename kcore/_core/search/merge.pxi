# The sparse sink for a union of supports, each of which lists a run of candidate columns for every row.

cdef enum:
    ROWS_PER_TASK = 64

cdef struct ColumnRuns:
    const int32_t* columns
    const int64_t* starts
    const int64_t* ends
    # If the runs come from one feature, its values in X, and in Y in the order of `columns`. Otherwise x is NULL.
    const double* x
    const double* y
    double inverse_length_scale

# One thread's work space. A key has a candidate's column in its high half, and its place in `closeness` in the low.
cdef struct Candidates:
    uint64_t* keys
    double* closeness
    int32_t* places  # by column; -1 for one not yet met in this row


cdef class Merge(RowSink):
    """For each of `sources`, row i's candidates are columns[starts[i]:ends[i]].

    If instruction `reused_step` is a CAPPED leaf, and the sources are its features, it is summed from their runs,
    since every other feature adds exactly 1. That saves fetching each candidate's row from memory.
    """

    cdef ColumnRuns* sources
    cdef Py_ssize_t n_sources
    cdef Candidates* candidates

    def __init__(
        self, Program program, dtype, double threshold, list sources, double n_candidates, Py_ssize_t reused_step
    ):
        cdef int n_threads = program.threads(n_candidates * (20 + program.cost_per_point)), thread
        cdef Py_ssize_t m = program.n_columns
        cdef ColumnRuns* runs
        cdef const int32_t* columns
        self.start(program, dtype, threshold, n_threads)
        program.start_pairs(n_threads)
        self.n_sources, self.reused_step = len(sources), reused_step
        self.sources = runs = <ColumnRuns*>program.allocate(self.n_sources * sizeof(ColumnRuns))
        # One large array can use huge pages. The runs are read in no order, so each small page would cost a miss.
        joined = np.concatenate([source.columns for source in sources] or [[]], dtype=np.int32, casting="unsafe")
        columns = <int32_t*>program.keep(joined, INT32)
        for source in sources:
            runs.columns, runs.x = columns, NULL
            runs.starts = <int64_t*>program.keep(source.starts, INT64)
            runs.ends = <int64_t*>program.keep(source.ends, INT64)
            if reused_step >= 0:
                runs.x = <double*>program.keep(source.x, FLOAT64)
                runs.y, runs.inverse_length_scale = <double*>program.keep(source.y, FLOAT64), source.slope
            columns, runs = columns + len(source.columns), runs + 1

        self.candidates = <Candidates*>program.allocate(n_threads * sizeof(Candidates))
        for thread in range(n_threads):
            self.candidates[thread].keys = <uint64_t*>program.allocate(2 * m * sizeof(uint64_t))
            self.candidates[thread].closeness = <double*>program.allocate(m * sizeof(double))
            self.candidates[thread].places = <int32_t*>program.keep(np.full(m, -1, np.int32), INT32)

    cdef int search(self) except -1:
        return self.run(pieces(self.program.n_rows, ROWS_PER_TASK), self.n_threads)

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Candidates found = self.candidates[thread]
        cdef Py_ssize_t row, count
        for row in range(index * ROWS_PER_TASK, min((index + 1) * ROWS_PER_TASK, self.program.n_rows)):
            self.fetch_runs(min(row + 2, self.program.n_rows - 1))
            count = self.collect(row, found)
            if self.mode == BOUND:
                self.cursors[row] = count
            else:
                sort_keys(found.keys, found.keys + count, count)
                self.push(thread, row, found, count)
            if count * self.program.cost_per_pair > 1000 and self.must_stop(thread):
                return
        self.flush(thread)

    cdef void fetch_runs(self, Py_ssize_t row) noexcept nogil:
        cdef const ColumnRuns* runs
        cdef Py_ssize_t source
        for source in range(self.n_sources):
            runs = self.sources + source
            prefetch(runs.columns + runs.starts[row])
            prefetch(runs.columns + runs.ends[row])
            if runs.x != NULL and self.mode != BOUND:
                prefetch(runs.y + runs.starts[row])
                prefetch(runs.y + runs.ends[row])

    cdef Py_ssize_t collect(self, Py_ssize_t row, Candidates found) noexcept nogil:
        """List the row's candidates, each once."""
        cdef Py_ssize_t count = 0, source, entry
        cdef bint sums = self.reused_step >= 0 and self.mode != BOUND
        cdef int32_t column, place
        cdef ColumnRuns runs
        for source in range(self.n_sources):
            runs = self.sources[source]
            for entry in range(runs.starts[row], runs.ends[row]):
                column = runs.columns[entry]
                place = found.places[column]
                if place < 0:
                    place = found.places[column] = <int32_t>count
                    found.keys[count], found.closeness[count] = <uint64_t>column << 32 | count, 0
                    count += 1
                if sums:
                    found.closeness[place] += max(0, 1 - runs.inverse_length_scale * fabs(runs.x[row] - runs.y[entry]))
        for entry in range(count):
            found.places[found.keys[entry] >> 32] = -1
        return count

    cdef void push(self, int thread, Py_ssize_t row, Candidates found, Py_ssize_t count) noexcept nogil:
        cdef Batch* batch = self.batches + thread
        cdef bint is_single = self.program.loops.real_size == sizeof(float)
        cdef Py_ssize_t entry
        cdef double total
        for entry in range(count):
            batch.rows[batch.count], batch.columns[batch.count] = row, found.keys[entry] >> 32
            total = self.n_sources - found.closeness[found.keys[entry] & 0xFFFFFFFFU]
            if is_single:
                (<float*>batch.known_values)[batch.count] = <float>total
            else:
                (<double*>batch.known_values)[batch.count] = total
            batch.count += 1
            if batch.count == PAIR_BATCH:
                self.flush(thread)


def runs_within(cnp.ndarray x, cnp.ndarray x_order, cnp.ndarray y, double radius):
    """For each x[i], the start and end of the run of y that lies within the radius.

    x and y are sorted, in float64. The bounds for x[i] are stored at position x_order[i].
    """
    cdef cnp.ndarray bounds = np.empty((2, len(x)), np.int64)
    cdef Py_ssize_t n = len(x), m = len(y), i, start = 0, end = 0
    cdef const double* queries = <double*>x.data
    cdef const double* values = <double*>y.data
    cdef const int64_t* rows = <int64_t*>x_order.data
    cdef int64_t* out = <int64_t*>bounds.data
    with nogil:
        for i in range(n):
            while start < m and values[start] < queries[i] - radius:
                start += 1
            while end < m and values[end] <= queries[i] + radius:
                end += 1
            out[rows[i]], out[n + rows[i]] = start, end
    return bounds
