"""Dynamic programmes on sequences: gap-weighted subsequences, and hidden Markov models."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, exp, fabs, log1p
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from kcore._core.cpu cimport module_for
from kcore._core.memory cimport FLOAT64, INT32, INT64, INTP, checked, rooms_for, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.subsequence cimport MAX_LENGTH, SequencePairs, SubsequenceLoop, Tokens

import numpy as np

cnp.import_array()

cdef Py_ssize_t STEPS_BETWEEN_POLLS = 1 << 18
cdef double FAINT = 1e-150  # a product of two larger numbers doesn't underflow

cdef enum:
    POSSIBLE = -1
    TOO_FAINT = -2
    INTERRUPTED = -3

max_length = MAX_LENGTH


cdef class SubsequenceJob(Job):
    """Runs the subsequence programme on a list of pairs. Each task computes one pair per lane."""

    cdef const SubsequenceLoop* loop
    cdef cnp.ndarray codes, starts, left, right
    cdef int length
    cdef double decay
    cdef cnp.ndarray workspaces
    cdef char* out
    cdef Py_ssize_t real_size

    cdef Tokens sequence(self, cnp.ndarray side, Py_ssize_t pair) noexcept nogil:
        cdef const int64_t* bounds = <int64_t*>self.starts.data + (<int64_t*>side.data)[pair]
        return Tokens(<int32_t*>self.codes.data + bounds[0], bounds[1] - bounds[0])

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.loop.lanes, count = min(self.loop.lanes, self.left.shape[0] - first)
        cdef Py_ssize_t lane, pair, row = 0, n_rows = 0, step
        cdef Tokens a, b
        cdef SequencePairs batch
        batch.length, batch.decay, batch.n_columns = self.length, self.decay, 0
        batch.scratch = row_of(self.workspaces, thread)
        for lane in range(self.loop.lanes):
            pair = first + min(lane, count - 1)
            a, b = self.sequence(self.left, pair), self.sequence(self.right, pair)
            # Only one row is kept, so the shorter sequence goes across.
            batch.down[lane] = b if a.count < b.count else a
            batch.across[lane] = a if a.count < b.count else b
            n_rows = max(n_rows, batch.down[lane].count)
            batch.n_columns = max(batch.n_columns, batch.across[lane].count)

        self.loop.start(&batch)
        step = 1 + STEPS_BETWEEN_POLLS // ((batch.n_columns + 1) * self.length)
        while row < n_rows and not self.must_stop(thread):
            self.loop.add_rows(&batch, row, min(row + step, n_rows))
            row += step
        memcpy(self.out + first * self.real_size, batch.scratch, count * self.real_size)


def gap_weighted_counts(codes, starts, left, right, int length, double decay, dtype, allowed_threads):
    """For each p, the sum of decay^gaps over the common subsequences of sequences left[p] and right[p].

    Sequence i is codes[starts[i]:starts[i + 1]]. Adjacent pairs run side by side, so they should be of similar size.
    """
    cdef SubsequenceJob job = SubsequenceJob()
    cdef cnp.ndarray out = np.empty(len(left), dtype)
    cdef Py_ssize_t n_tasks, n_vectors
    cdef int n_threads
    job.loop = <const SubsequenceLoop*>PyCapsule_GetPointer(module_for(out.dtype).subsequence_table, NULL)
    job.codes, job.starts = checked(codes, INT32), checked(starts, INT64)
    job.left, job.right = checked(left, INT64), checked(right, INT64)
    job.length, job.decay, job.out, job.real_size = length, decay, out.data, out.itemsize

    sizes = np.diff(starts)
    left_sizes, right_sizes = sizes[left], sizes[right]
    n_tasks = pieces(len(left), job.loop.lanes)
    nanoseconds = length * np.multiply(left_sizes, right_sizes, dtype=float).sum() / job.loop.lanes
    n_threads = min(n_tasks, threads_for(nanoseconds, allowed_threads))
    n_vectors = 1 + length * np.minimum(left_sizes, right_sizes).max(initial=0)
    job.workspaces = rooms_for(n_threads, n_vectors * job.loop.lanes * job.real_size)
    job.run(n_tasks, n_threads)
    return out


cdef inline double impossible(bint logs) noexcept nogil:
    return -INFINITY if logs else 0


cdef inline double plus(bint logs, double a, double b) noexcept nogil:
    if not logs:
        return a + b
    return max(a, b) if min(a, b) == -INFINITY else max(a, b) + log1p(exp(-fabs(a - b)))


cdef inline double times(bint logs, double a, double b) noexcept nogil:
    return a + b if logs else a * b


cdef inline double over(bint logs, double a, double b) noexcept nogil:
    """a / b, with 0 / 0 = 0."""
    if a == impossible(logs):
        return a
    return a - b if logs else a / b


cdef inline double plain(bint logs, double a) noexcept nogil:
    return exp(a) if logs else a


cdef inline void normalize(bint logs, double* values, Py_ssize_t count) noexcept nogil:
    cdef double total = impossible(logs)
    cdef Py_ssize_t i
    for i in range(count):
        total = plus(logs, total, values[i])
    for i in range(count):
        values[i] = over(logs, values[i], total)


@cython.final
cdef class Chain:
    """The forward-backward algorithm, for a hidden Markov model whose arrays have rows that sum to 1.

    The forward pass is scaled. The backward pass turns its filtered probabilities into smoothed ones, which unlike the
    usual beta can't overflow. A state too improbable for scaling to keep may still be revived by later symbols, so such
    a sequence is redone in logarithms, by the same code.
    """

    cdef cnp.ndarray start, transitions, emissions
    cdef bint logs, is_faint
    cdef Chain in_logs
    cdef Py_ssize_t poll_steps

    def __init__(self, start, transitions, emissions, bint logs=False):
        arrays = [np.ascontiguousarray(array, np.float64) for array in (start, transitions, emissions)]
        self.start, self.transitions, self.emissions = arrays
        self.logs, self.poll_steps = logs, 1 + (100_000 if logs else 2_000_000) // len(start) ** 2
        if not logs:
            self.is_faint = any([((array > 0) & (array < FAINT)).any() for array in arrays])
            with np.errstate(divide="ignore"):
                self.in_logs = Chain(*map(np.log, arrays), logs=True)

    def expect(self, cnp.ndarray symbols, cnp.ndarray first, cnp.ndarray moves, cnp.ndarray counts):
        """Add the posterior of the first state, and the expected counts of transitions and of emissions.

        The symbols must be in range. Returns -1, or the first position at which the sequence is impossible.
        """
        for array in (first, moves, counts):
            checked(array, FLOAT64)
        if len(checked(symbols, INTP)) == 0:
            return POSSIBLE
        cdef cnp.ndarray states = np.empty((len(symbols), len(self.start))), scratch = np.empty(len(self.start))
        cdef Py_ssize_t outcome = TOO_FAINT
        with nogil:
            if not self.is_faint:
                outcome = self.forward(<Py_ssize_t*>symbols.data, states)
            if outcome == POSSIBLE:
                self.backward(<Py_ssize_t*>symbols.data, states, <double*>scratch.data, first, moves, counts)
        return self.in_logs.expect(symbols, first, moves, counts) if outcome == TOO_FAINT else outcome

    cdef int check_signals(self, Py_ssize_t step) except -1 nogil:
        if (step + 1) % self.poll_steps == 0:
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef void predict(self, const double* now, double* following) noexcept nogil:
        cdef Py_ssize_t n = self.start.shape[0], i, j
        cdef bint logs = self.logs
        for j in range(n):
            following[j] = impossible(logs)
        for i in range(n):
            for j in range(n):
                following[j] = plus(logs, following[j], times(logs, now[i], row_of(self.transitions, i)[j]))

    cdef Py_ssize_t forward(self, const Py_ssize_t* symbols, cnp.ndarray states) except INTERRUPTED nogil:
        """Set states[t] to the distribution of the state given the symbols up to t."""
        cdef Py_ssize_t n = self.start.shape[0], t, j
        cdef bint logs = self.logs, is_possible
        cdef double prior, emission
        for t in range(states.shape[0]):
            self.check_signals(t)
            if t:
                self.predict(row_of(states, t - 1), row_of(states, t))
            is_possible = False
            for j in range(n):
                prior = row_of(states, t)[j] if t else (<double*>self.start.data)[j]
                emission = row_of(self.emissions, j)[symbols[t]]
                row_of(states, t)[j] = times(logs, prior, emission)
                if min(prior, emission) > impossible(logs):
                    is_possible = True
                    if not logs and row_of(states, t)[j] < FAINT:
                        return TOO_FAINT
            if not is_possible:
                return t
            normalize(logs, row_of(states, t), n)
        return POSSIBLE

    cdef int backward(
        self, const Py_ssize_t* symbols, cnp.ndarray states, double* ratios, cnp.ndarray first, cnp.ndarray moves,
        cnp.ndarray counts,
    ) except -1 nogil:
        """Set states[t] to the distribution given all the symbols, and add up the expected counts."""
        cdef Py_ssize_t n = self.start.shape[0], t, i, j
        cdef bint logs = self.logs
        cdef double move, total
        for t in range(states.shape[0] - 2, -1, -1):
            self.check_signals(t)
            self.predict(row_of(states, t), ratios)
            for j in range(n):
                ratios[j] = over(logs, row_of(states, t + 1)[j], ratios[j])
            for i in range(n):
                total = impossible(logs)
                for j in range(n):
                    move = times(logs, times(logs, row_of(states, t)[i], row_of(self.transitions, i)[j]), ratios[j])
                    row_of(moves, i)[j] += plain(logs, move)
                    total = plus(logs, total, move)
                row_of(states, t)[i] = total
            normalize(logs, row_of(states, t), n)  # so that rounding errors don't build up
        for t in range(states.shape[0]):
            for i in range(n):
                row_of(counts, i)[symbols[t]] += plain(logs, row_of(states, t)[i])
        for i in range(n):
            (<double*>first.data)[i] += plain(logs, row_of(states, 0)[i])
        return 0
