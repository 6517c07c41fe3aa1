"""A support vector machine's dual problem, on a working set or on many small problems, whose matrix is stored."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, exp, fabs, log
from libc.string cimport memcpy, memset

from kcore._core.counters cimport counter_add, counter_read
from kcore._core.cpu cimport loops_for
from kcore._core.memory cimport CACHE_LINE, FLOAT64, INTP, aligned, checked, rooms_for, round_up, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport MAX_LANES, MAX_SHARES, Dual, Loops, Team, matrix_row, set_coefficient

import numpy as np

cnp.import_array()

cdef Py_ssize_t STEPS_BETWEEN_CHECKS = 256  # for Ctrl-C, and for shrinking
cdef Py_ssize_t VARIABLES_PER_TASK = 200, COLUMNS_PER_TASK = 512
cdef Py_ssize_t variables_per_share = 1200  # with fewer, passing a step between processors takes as long as it saves
cdef double NANOSECONDS_PER_ENTRY = 1

cdef extern from "system.h" nogil:
    void yield_processor()

# The rows of a solver's vectors. The first four are also those of an array of variables.
cdef enum:
    LOWER, UPPER, COEFFICIENTS, RESIDUALS, DIAGONAL, TO_RISE, TO_FALL

cpdef enum:
    TIGHTER_ROUNDS = 2


cdef class Cancellation:
    """Ctrl-C reaches the main thread only. That thread uses this to stop the subproblems of the others."""

    cdef Py_ssize_t count

    def cancel(self) -> None:
        counter_add(&self.count, 1)


cpdef double tighter(double tol, double spread, double violation) noexcept nogil:
    """LIBSVM's `tol` suits decisions that spread over 2 or more. This is `tol` scaled to a smaller spread."""
    return tol * max(spread / 2, violation)


cpdef double intercept_from(double free_sum, Py_ssize_t n_free, double max_up, double min_low) noexcept nogil:
    """The mean gradient of the free variables. Without any, it is the middle of the range that is optimal."""
    if n_free:
        return free_sum / n_free
    if max_up == -INFINITY:
        return min_low if min_low < INFINITY else -1
    return (max_up + min_low) / 2 if min_low < INFINITY else max_up


@cython.final
cdef class Solver:
    """Sequential minimal optimisation of one problem at a time, of up to `capacity` variables."""

    cdef Dual dual
    cdef const Loops* loops
    cdef cnp.ndarray vectors, indices
    cdef double* first_vector
    cdef double* variables  # their rows lie `variables_stride` apart
    cdef Py_ssize_t* positions  # each variable's, among those that the problem started with
    cdef Py_ssize_t* kept
    cdef Py_ssize_t variables_stride, n_steps
    cdef double total_size, typical_value
    cdef double rounding_error  # below this violation, steps could go round in circles for ever

    def __init__(self, Py_ssize_t capacity):
        # A cache line between the vectors keeps them from mapping to the same cache sets.
        self.vectors = np.empty((TO_FALL + 2, round_up(capacity, MAX_LANES) + CACHE_LINE // 8))
        self.first_vector, self.loops = <double*>aligned(self.vectors), loops_for(FLOAT64)
        self.indices = np.empty((4, capacity), INTP)
        self.positions = <Py_ssize_t*>self.indices.data
        self.kept, self.dual.places = self.positions + capacity, self.positions + 2 * capacity
        self.dual.rows = <double**>(self.positions + 3 * capacity)
        self.dual.lower, self.dual.upper = self.vector(LOWER), self.vector(UPPER)
        self.dual.coefficients, self.dual.residuals = self.vector(COEFFICIENTS), self.vector(RESIDUALS)
        self.dual.diagonal = self.vector(DIAGONAL)
        self.dual.to_rise, self.dual.to_fall = self.vector(TO_RISE), self.vector(TO_FALL)

    cdef double* vector(self, Py_ssize_t row) noexcept nogil:
        return self.first_vector + row * self.vectors.shape[1]

    cdef void start(self, Py_ssize_t size, double* room, double total_size) noexcept nogil:
        """Load the variables. `room` holds their matrix or, if there is a whole one, takes rows that are copied."""
        cdef Dual* dual = &self.dual
        cdef double min_gradient = INFINITY
        cdef Py_ssize_t i
        dual.size, dual.stride, dual.room, dual.max_gradient = size, round_up(size, MAX_LANES), room, -INFINITY
        for i in range(DIAGONAL + 1):
            memset(self.vector(i) + size, 0, (dual.stride - size) * sizeof(double))
        for i in range(RESIDUALS + 1):
            memcpy(self.vector(i), self.variables + i * self.variables_stride, size * sizeof(double))
        for i in range(dual.stride):
            set_coefficient(dual, i, dual.coefficients[i])
        for i in range(size):
            if dual.whole == NULL:
                dual.rows[i], dual.diagonal[i] = room + i * dual.stride, room[i * dual.stride + i]
            else:
                dual.rows[i], dual.diagonal[i] = NULL, dual.whole[dual.places[i] * (dual.whole_stride + 1)]
            self.positions[i] = i
            dual.max_gradient = max(dual.max_gradient, dual.residuals[i] + dual.to_rise[i])
            min_gradient = min(min_gradient, dual.residuals[i] + dual.to_fall[i])
        dual.violation = dual.max_gradient - min_gradient
        self.n_steps, self.total_size, self.typical_value = 0, total_size, self.find_typical_value()

    cdef bint optimize(self, double tolerance, Py_ssize_t max_steps) noexcept nogil:
        """Take some of the steps that are left. Returns whether to go on."""
        cdef Py_ssize_t allowed = min(STEPS_BETWEEN_CHECKS, max_steps - self.n_steps), taken
        if allowed <= 0:
            return False
        self.estimate_rounding_error()
        self.dual.tolerance = max(tolerance, self.rounding_error)
        taken = self.loops.optimize_pairs(&self.dual, allowed)
        self.n_steps += taken
        return taken == allowed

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

    cdef double find_typical_value(self) noexcept nogil:
        """The geometric mean of a sample of the diagonal, which one huge row hardly moves.

        Where a diagonal entry is 0, the entry of the first row takes its place.
        """
        cdef double logarithms = 0, value
        cdef Py_ssize_t i, count = 0
        for i from 0 <= i < self.dual.size by 1 + self.dual.size // 64:
            value = fabs(self.dual.diagonal[i] or matrix_row(&self.dual, 0)[i])
            if value:
                logarithms, count = logarithms + log(value), count + 1
        return exp(logarithms / count) if count else 0

    cdef void write_results(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.dual.size):
            self.variables[COEFFICIENTS * self.variables_stride + self.positions[i]] = self.dual.coefficients[i]
            self.variables[RESIDUALS * self.variables_stride + self.positions[i]] = self.dual.residuals[i]

    cdef bint shrink(self) noexcept nogil:
        """Keep only the variables that are in some violating pair, if that drops enough to pay for the copying."""
        cdef Dual* dual = &self.dual
        cdef Py_ssize_t i, size = 0, stride
        cdef double* target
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
            self.positions[i], dual.places[i] = self.positions[self.kept[i]], dual.places[self.kept[i]]
            # Rows that lie in order close ranks, for the cache's sake.
            target = dual.room + i * stride if dual.whole == NULL else dual.rows[self.kept[i]]
            if target != NULL:
                self.compact(dual.rows[self.kept[i]], target, size, stride)
            dual.rows[i] = target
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


cdef class Subproblem(Job):
    """Solves the dual problem on one working set.

    `square` has a row for each variable, and a multiple of `max_lanes` columns. It holds their matrix, padded with
    zeros; or else `stored` is a larger matrix and the variables' places in that. `square` is overwritten.
    """

    cdef Solver solver
    cdef cnp.ndarray square, results
    cdef object stored
    cdef Py_ssize_t max_steps, next_shrink, n_leaders_done
    cdef double tolerance
    cdef bint shrinks, has_shrunk
    cdef Dual at_start  # for the helpers, since the leader keeps writing to its own
    cdef Cancellation cancellation

    def __init__(self, cnp.ndarray square, stored, variables, double epsilon, double total_size, bint shrinks):
        """`total_size` is the sum of the coefficients' absolute values, including those outside this subproblem."""
        cdef Py_ssize_t size = square.shape[0]
        cdef cnp.ndarray whole
        self.solver, self.results = Solver(size), np.ascontiguousarray(variables, FLOAT64)
        if self.results.shape[1] != size or square.shape[1] != round_up(size, MAX_LANES):
            raise ValueError("the matrix doesn't match the variables")
        self.square, self.stored, self.shrinks = checked(square, FLOAT64), stored, shrinks
        self.solver.indices[2] = 0 if stored is None else stored[1]
        if stored is not None:
            whole = checked(stored[0], FLOAT64)
            self.solver.dual.whole, self.solver.dual.whole_stride = <double*>whole.data, whole.shape[1]
        self.solver.variables, self.solver.variables_stride = <double*>self.results.data, size
        self.solver.dual.epsilon = epsilon
        self.solver.start(size, <double*>square.data, total_size)

    @property
    def rounding_error(self) -> float:
        return self.solver.rounding_error

    def solve(self, double tolerance, Py_ssize_t max_steps, Cancellation cancellation not None, allowed_threads):
        """Returns the number of steps, the variables, and the positions of those whose residuals are up to date."""
        cdef Dual* dual = &self.solver.dual
        cdef cnp.ndarray rooms
        self.tolerance, self.max_steps, self.cancellation = tolerance, max_steps, cancellation
        self.next_shrink, self.has_shrunk = STEPS_BETWEEN_CHECKS + dual.size, dual.violation > tolerance
        while self.has_shrunk:  # each size gets its own team
            dual.n_shares = max(1, min(dual.size // variables_per_share, MAX_SHARES))
            if dual.n_shares > 1:
                dual.n_shares = min(dual.n_shares, allowed_threads())
                room = np.zeros(sizeof(Team) + 2 * CACHE_LINE, np.uint8)
                dual.team = <Team*>round_up(<Py_ssize_t>cnp.PyArray_DATA(room), 2 * CACHE_LINE)
                rooms = rooms_for(dual.n_shares, 8 * dual.stride)
                dual.shared_residuals, dual.shared_stride = row_of(rooms, 0), rooms.strides[0] // 8
            self.at_start, self.n_leaders_done, self.has_shrunk = dual[0], 0, False
            self.run(dual.n_shares, dual.n_shares)
        return self.solver.n_steps, self.results, self.solver.indices[0, : dual.size]

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        if index == 0:
            self.lead(thread)
            counter_add(&self.n_leaders_done, 1)
        while not (counter_read(&self.n_leaders_done) or self.must_stop(thread)):
            self.solver.loops.help_with_sweeps(&self.at_start, index)
            yield_processor()

    cdef void lead(self, int thread) noexcept nogil:
        while not (self.has_shrunk or self.must_stop(thread) or counter_read(&self.cancellation.count)):
            if not self.solver.optimize(self.tolerance, self.max_steps):
                break
            if self.shrinks and self.solver.n_steps >= self.next_shrink:
                self.has_shrunk = self.solver.shrink()
                self.next_shrink = self.solver.n_steps + self.has_shrunk * self.solver.dual.size
        self.solver.write_results()


def swap_variables_per_share(Py_ssize_t count) -> int:
    """Set the fewest variables for which a thread helps with each step, and return the old number. It is for tests."""
    global variables_per_share
    before, variables_per_share = variables_per_share, count
    return before


@cython.final
cdef class SmallProblems(Job):
    """Solves many problems side by side, each in one piece. It leaves one unsolved if that needs very many steps.

    Problem p has the variables, the targets and the places in the matrix from starts[p] to starts[p + 1].
    """

    cdef cnp.ndarray starts, variables, targets, matrix, places, chosen, rooms, pointers
    #: For each problem. The last two mean nothing unless it `is_solved`.
    cdef readonly cnp.ndarray is_solved, n_steps, violations, intercepts
    cdef double tol, epsilon
    cdef Py_ssize_t max_steps, step

    def __init__(self, starts, variables, targets, double epsilon, double tol, Py_ssize_t max_steps):
        self.starts, self.variables = checked(starts, INTP), checked(variables, FLOAT64)
        self.targets, self.epsilon, self.tol, self.max_steps = checked(targets, FLOAT64), epsilon, tol, max_steps
        self.is_solved, self.n_steps = np.zeros(len(starts) - 1, bool), np.zeros(len(starts) - 1, INTP)
        self.violations, self.intercepts = np.zeros((2, len(starts) - 1))

    def solve(self, chosen, matrix, places, cnp.ndarray room, allowed_threads) -> None:
        """Solve some of them. `room` is for the rows of their matrices, and must hold the largest."""
        cdef Py_ssize_t capacity = 0, total = 0, index, size
        cdef double work = 0
        self.chosen, self.matrix, self.places = checked(chosen, INTP), checked(matrix, FLOAT64), checked(places, INTP)
        for index in range(len(chosen)):
            size = self.size_of((<Py_ssize_t*>self.chosen.data)[index])
            capacity, total, work = max(capacity, size), total + size, work + size * (100.0 + 2 * size)
        size = max(1, capacity * round_up(capacity, MAX_LANES))
        if len(checked(room, FLOAT64)) < size:
            raise ValueError("there is no room for the largest problem")
        self.step = 1 + VARIABLES_PER_TASK * len(chosen) // (1 + total)
        n_threads = min(threads_for(work, allowed_threads), len(room) // size, pieces(len(chosen), self.step))
        self.rooms = room[: n_threads * size].reshape(n_threads, size)
        self.pointers = np.array([Solver(capacity) for _ in range(n_threads)], object)
        self.run(pieces(len(chosen), self.step), n_threads)

    cdef Py_ssize_t size_of(self, Py_ssize_t problem) noexcept nogil:
        return (<Py_ssize_t*>self.starts.data)[problem + 1] - (<Py_ssize_t*>self.starts.data)[problem]

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(index * self.step, min((index + 1) * self.step, self.chosen.shape[0])):
            self.solve_one(<Solver>(<PyObject**>self.pointers.data)[thread], (<Py_ssize_t*>self.chosen.data)[k], thread)

    cdef void solve_one(self, Solver solver, Py_ssize_t problem, int thread) noexcept nogil:
        cdef Py_ssize_t first = (<Py_ssize_t*>self.starts.data)[problem], size = self.size_of(problem), _
        cdef Py_ssize_t max_steps = min(self.max_steps, 2000 + 4 * size)  # beyond which shrinking pays
        cdef double tolerance = self.tol
        cdef Dual* dual = &solver.dual
        dual.whole, dual.whole_stride, dual.epsilon = <double*>self.matrix.data, self.matrix.shape[1], self.epsilon
        memcpy(dual.places, <Py_ssize_t*>self.places.data + first, size * sizeof(Py_ssize_t))
        solver.variables, solver.variables_stride = <double*>self.variables.data + first, self.variables.shape[1]
        solver.start(size, row_of(self.rooms, thread), 0)
        for _ in range(1 + TIGHTER_ROUNDS):
            if dual.violation > tolerance:
                while solver.optimize(tolerance, max_steps):
                    pass
            if not self.review(dual, problem, &tolerance):
                break
        else:  # the function may be a constant, whose spread falls with the violation
            self.is_solved.data[problem] = True
        (<Py_ssize_t*>self.n_steps.data)[problem] = solver.n_steps
        solver.write_results()

    cdef bint review(self, Dual* dual, Py_ssize_t problem, double* tolerance) noexcept nogil:
        """Note how the problem stands. Returns whether it has met this tolerance, but should meet a tighter one."""
        cdef const double* targets = <double*>self.targets.data + (<Py_ssize_t*>self.starts.data)[problem]
        cdef double max_up = -INFINITY, min_low = INFINITY, high = -INFINITY, low = INFINITY, free_sum = 0, check = 0
        cdef Py_ssize_t i, n_free = 0
        cdef bint has_converged
        for i in range(dual.size):
            max_up = max(max_up, dual.residuals[i] + dual.to_rise[i])
            min_low = min(min_low, dual.residuals[i] + dual.to_fall[i])
            high, low = max(high, targets[i] - dual.residuals[i]), min(low, targets[i] - dual.residuals[i])
            check += 0 * (dual.coefficients[i] + dual.residuals[i])  # which is NaN unless both are finite
            if dual.to_rise[i] == dual.to_fall[i]:
                free_sum, n_free = free_sum + dual.residuals[i] + dual.to_rise[i], n_free + 1
        dual.violation = (<double*>self.violations.data)[problem] = max_up - min_low
        (<double*>self.intercepts.data)[problem] = intercept_from(free_sum, n_free, max_up, min_low)
        has_converged = check == 0 and dual.violation <= tolerance[0]
        tolerance[0] = min(self.tol, tighter(self.tol, high - low, dual.violation))
        self.is_solved.data[problem] = has_converged and dual.violation <= max(tolerance[0], 0)
        return has_converged and not self.is_solved.data[problem]


@cython.final
cdef class WeightedSum(Job):
    cdef cnp.ndarray matrix, rows, columns, weights, sums

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef const Py_ssize_t* columns = <Py_ssize_t*>self.columns.data
        cdef double* sums = <double*>self.sums.data
        cdef const double* source
        cdef Py_ssize_t row, column
        cdef double weight
        for row in range(self.rows.shape[0]):
            source, weight = row_of(self.matrix, (<Py_ssize_t*>self.rows.data)[row]), (<double*>self.weights.data)[row]
            for column in range(index * COLUMNS_PER_TASK, min((index + 1) * COLUMNS_PER_TASK, self.columns.shape[0])):
                sums[column] += weight * source[columns[column]]


def weighted_sum(matrix, rows, columns, weights, allowed_threads):
    """weights @ matrix[rows][:, columns], without a temporary copy."""
    cdef WeightedSum job = WeightedSum()
    job.matrix, job.rows, job.columns = checked(matrix, FLOAT64), checked(rows, INTP), checked(columns, INTP)
    job.weights, job.sums = checked(weights, FLOAT64), np.zeros(len(columns))
    work = NANOSECONDS_PER_ENTRY * len(rows) * len(columns)
    job.run(pieces(len(columns), COLUMNS_PER_TASK), threads_for(work, allowed_threads))
    return job.sums
