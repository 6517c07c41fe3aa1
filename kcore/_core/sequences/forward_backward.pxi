# The forward-backward algorithm: a hidden Markov model's expected transitions and emissions, given one sequence.
#
# The forward pass is scaled. The backward pass turns its filtered probabilities into smoothed ones, which unlike the
# usual beta can't overflow. A state too improbable for scaling to keep may still be revived by later symbols, so such a
# sequence is redone in logarithms, by the same code.

cdef double FAINT = 1e-150  # a product of two larger numbers doesn't underflow

cdef enum:
    POSSIBLE = -1
    TOO_FAINT = -2
    INTERRUPTED = -3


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


cdef class Chain:
    """A model with categorical emissions. Each row of its arrays must sum to 1."""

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
