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

    cdef const double[::1] start
    cdef const double[:, ::1] transitions, emissions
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

    def expect(self, const Py_ssize_t[::1] symbols, double[::1] first, double[:, ::1] moves, double[:, ::1] counts):
        """Add the posterior of the first state, and the expected counts of transitions and of emissions.

        The symbols must be in range. Returns -1, or the first position at which the sequence is impossible.
        """
        if symbols.shape[0] == 0:
            return POSSIBLE
        cdef double[:, ::1] states = np.empty((symbols.shape[0], self.start.shape[0]))
        cdef double[::1] scratch = np.empty(self.start.shape[0])
        cdef Py_ssize_t outcome = TOO_FAINT
        with nogil:
            if not self.is_faint:
                outcome = self.forward(symbols, states)
            if outcome == POSSIBLE:
                self.backward(symbols, states, &scratch[0], first, moves, counts)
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
                following[j] = plus(logs, following[j], times(logs, now[i], self.transitions[i, j]))

    cdef Py_ssize_t forward(self, const Py_ssize_t[::1] symbols, double[:, ::1] states) except INTERRUPTED nogil:
        """Set states[t] to the distribution of the state given the symbols up to t."""
        cdef Py_ssize_t n = self.start.shape[0], t, j
        cdef bint logs = self.logs, is_possible
        cdef double prior, emission
        for t in range(symbols.shape[0]):
            self.check_signals(t)
            if t:
                self.predict(&states[t - 1, 0], &states[t, 0])
            is_possible = False
            for j in range(n):
                prior, emission = states[t, j] if t else self.start[j], self.emissions[j, symbols[t]]
                states[t, j] = times(logs, prior, emission)
                if min(prior, emission) > impossible(logs):
                    is_possible = True
                    if not logs and states[t, j] < FAINT:
                        return TOO_FAINT
            if not is_possible:
                return t
            normalize(logs, &states[t, 0], n)
        return POSSIBLE

    cdef int backward(
        self, const Py_ssize_t[::1] symbols, double[:, ::1] states, double* ratios,
        double[::1] first, double[:, ::1] moves, double[:, ::1] counts,
    ) except -1 nogil:
        """Set states[t] to the distribution given all the symbols, and add up the expected counts."""
        cdef Py_ssize_t n = self.start.shape[0], t, i, j
        cdef bint logs = self.logs
        cdef double move, total
        for t in range(symbols.shape[0] - 2, -1, -1):
            self.check_signals(t)
            self.predict(&states[t, 0], ratios)
            for j in range(n):
                ratios[j] = over(logs, states[t + 1, j], ratios[j])
            for i in range(n):
                total = impossible(logs)
                for j in range(n):
                    move = times(logs, times(logs, states[t, i], self.transitions[i, j]), ratios[j])
                    moves[i, j] += plain(logs, move)
                    total = plus(logs, total, move)
                states[t, i] = total
            normalize(logs, &states[t, 0], n)  # so that rounding errors don't build up
        for t in range(symbols.shape[0]):
            for i in range(n):
                counts[i, symbols[t]] += plain(logs, states[t, i])
        for i in range(n):
            first[i] += plain(logs, states[0, i])
        return 0
