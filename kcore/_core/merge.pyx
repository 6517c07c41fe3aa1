"""The sparse sink for a union of supports, each of which lists a run of candidate columns for every row."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from kcore._core.program cimport Program, pieces
from kcore._core.rows cimport BOUND, RowSink, push, sort_keys

import numpy as np

cnp.import_array()

cdef extern from "bits.h" nogil:
    void prefetch(const void*)

cdef enum:
    ROWS_A_TASK = 64

cdef struct Runs:
    const int32_t* columns
    const int64_t* starts
    const int64_t* ends


cdef class Merge(RowSink):
    """`sources` holds (columns, starts, ends): row i's candidates are columns[starts[i]:ends[i]]."""

    cdef Runs* sources
    cdef Py_ssize_t n_sources
    cdef uint64_t* keys
    cdef uint8_t* seen

    def __init__(self, Program program, dtype, double threshold, list sources, double n_candidates):
        cdef Py_ssize_t index
        cdef int n_threads = program.threads(n_candidates * (20 + program.cost_per_point))
        self.start(program, dtype, threshold, n_threads)
        program.start_pairs(n_threads)
        self.n_sources = len(sources)
        self.sources = <Runs*>program.allocate(self.n_sources * sizeof(Runs))
        # One compact array, because its runs are read in no order, and each page costs a miss of its own.
        all_columns = np.concatenate([source[0] for source in sources] or [[]], dtype=np.int32, casting="unsafe")
        cdef const int32_t* first = <int32_t*>program.keep(all_columns, all_columns.dtype)
        for index, (columns, starts, ends) in enumerate(sources):
            self.sources[index].columns = first
            self.sources[index].starts = <int64_t*>program.keep(starts, np.dtype(np.int64))
            self.sources[index].ends = <int64_t*>program.keep(ends, np.dtype(np.int64))
            first += len(columns)
        self.keys = <uint64_t*>program.allocate(n_threads * 2 * program.n_columns * sizeof(uint64_t))
        self.seen = <uint8_t*>program.allocate(n_threads * program.n_columns)
        memset(self.seen, 0, n_threads * program.n_columns)

    cdef int search(self) except -1:
        return self.run(pieces(self.program.n_rows, ROWS_A_TASK), self.n_threads)

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef uint64_t* keys = self.keys + thread * 2 * self.program.n_columns
        cdef Py_ssize_t row, count, place, end = min((index + 1) * ROWS_A_TASK, self.program.n_rows)
        for row in range(index * ROWS_A_TASK, end):
            for place in range(self.n_sources if row + 2 < end else 0):
                prefetch(self.sources[place].columns + self.sources[place].starts[row + 2])
            count = self.collect(row, keys, self.seen + thread * self.program.n_columns)
            if self.mode == BOUND:
                self.cursors[row] = count
            else:
                sort_keys(keys, keys + count, count)
                for place in range(count):
                    push(self, thread, row, <int64_t>keys[place])
            if count > 1000 and self.must_stop(thread):
                return
        self.flush(thread)

    cdef Py_ssize_t collect(self, Py_ssize_t row, uint64_t* keys, uint8_t* seen) noexcept nogil:
        """List the row's candidates, each once."""
        cdef Py_ssize_t count = 0, source, place
        cdef int32_t column
        cdef Runs runs
        for source in range(self.n_sources):
            runs = self.sources[source]
            for place in range(runs.starts[row], runs.ends[row]):
                column = runs.columns[place]
                keys[count] = column
                count += 1 - seen[column]
                seen[column] = 1
        for place in range(count):
            seen[keys[place]] = 0
        return count


def runs_within(cnp.ndarray x, cnp.ndarray x_order, cnp.ndarray y, double radius):
    """For sorted float64 x and y: the start and end in y of the values within the radius of x[i], at x_order[i]."""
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
