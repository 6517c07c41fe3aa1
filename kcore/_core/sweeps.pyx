"""Products with a function of one feature, by a sweep up its sorted values and a sweep down.

No sum is ever subtracted from another, so a large weight can't spoil the rows that it doesn't reach.
"""

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MIN
from libc.stdint cimport int32_t
from libc.string cimport memset

from kcore._core.memory cimport FLOAT64, INT32, checked, rooms_for, row_of
from kcore._core.scheduler cimport Job, threads_for

import numpy as np

cnp.import_array()

cpdef enum Shape:
    HINGE  # max(0, 1 - |x - y| / radius). With a radius of 0, it is 1 where x = y.
    MINIMUM  # min(x, y)
    RATIO  # 1 - |x - y| / (|x| + |y|), with 0 / 0 = 0
    HARMONIC  # 2 x y / (x + y) for numbers that aren't negative, which is RATIO times the larger

cdef enum:
    N_POWERS = 18
    SHORT_SUM = 1024  # terms whose rounding errors can't build up

# For two numbers of one sign, RATIO is 2 q / (1 + q), where q is the smaller size over the larger. These are the
# coefficients of q, q^2 and so on in a polynomial that is within 1e-13 of that.
cdef double[N_POWERS] ratio_series = list(
    np.polynomial.Chebyshev.interpolate(lambda q: 2 / (1 + q), N_POWERS - 1, [0, 1])
    .convert(kind=np.polynomial.Polynomial).coef
)


# Sorted targets x and sources y. With a step of -1 the pointers are at their ends, and a sweep reads them negated.
# Each target gets the sources up to itself. Those equal to it count only on the way up.
cdef struct Sweep:
    const double* x
    const double* y
    const double* weights
    double* sums
    Py_ssize_t n_targets, n_sources


cdef inline double at(const double* values, Py_ssize_t index, Py_ssize_t step) noexcept nogil:
    return values[index] if step > 0 else -values[-index]


cdef inline bint has_reached(const Sweep* sweep, Py_ssize_t source, double x, Py_ssize_t step) noexcept nogil:
    if source == sweep.n_sources:
        return False
    return at(sweep.y, source, step) <= x if step > 0 else at(sweep.y, source, step) < x


# Kahan's compensated sum.
cdef struct Sum:
    double value, excess


cdef inline void add_to(Sum* total, double term) noexcept nogil:
    cdef double corrected = term - total.excess, value = total.value + corrected
    total.excess, total.value = (value - total.value) - corrected, value


cdef inline void sweep_hinge(const Sweep* sweep, Py_ssize_t step, double radius, double* tails) noexcept nogil:
    """The sources in reach are a queue of two stacks. Each has its moments about a point that is within the radius.

    The older stack, up to `middle`, holds the sums from each of its sources to its end.
    """
    cdef double slope = 1 / radius if radius else 0, reach = max(radius, DBL_MIN), x, anchor = 0, weight, total
    cdef Py_ssize_t low = 0, middle = 0, high = 0, target, source
    cdef Sum mass = Sum(0, 0), moment = Sum(0, 0)
    for target in range(sweep.n_targets):
        x = at(sweep.x, target, step)
        while has_reached(sweep, high, x, step):
            if high == middle:
                anchor = at(sweep.y, high, step)
            weight = sweep.weights[high * step]
            add_to(&mass, weight)
            add_to(&moment, weight * ((at(sweep.y, high, step) - anchor) * slope))
            high += 1
        while low < high and x - at(sweep.y, low, step) >= reach:
            low += 1
        if low > middle:
            mass, moment, middle, anchor = Sum(0, 0), Sum(0, 0), high, at(sweep.y, high - 1, step)
            for source in range(high - 1, low - 1, -1):
                weight = sweep.weights[source * step]
                add_to(&mass, weight)
                add_to(&moment, weight * ((at(sweep.y, source, step) - anchor) * slope))
                tails[2 * source], tails[2 * source + 1] = mass.value, moment.value
            mass, moment = Sum(0, 0), Sum(0, 0)
        total = mass.value * (1 - (x - anchor) * slope) + moment.value if middle < high else 0
        if low < middle:
            total += tails[2 * low] * (1 - (x - at(sweep.y, middle - 1, step)) * slope) + tails[2 * low + 1]
        sweep.sums[target * step] += total


cdef inline void sweep_minimum(const Sweep* sweep, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t source = 0, target
    cdef Sum total = Sum(0, 0)
    for target in range(sweep.n_targets):
        while has_reached(sweep, source, at(sweep.x, target, step), step):
            add_to(&total, sweep.weights[source * step] * (sweep.y[source] if step > 0 else 1))
            source += 1
        sweep.sums[target * step] += total.value * (1 if step > 0 else sweep.x[-target])


cdef inline int sign_of(double x) noexcept nogil:
    return (x > 0) - (x < 0)


cdef inline double rising(double x) noexcept nogil:
    """A size that rises with x among the numbers of its sign, and whose ratios are those of |x| or their inverses."""
    return x if x > 0 else -1 / x if x < 0 else 1


cdef inline void sweep_ratio(const Sweep* sweep, Py_ssize_t step) noexcept nogil:
    """It sums the powers of each source's size over an anchor, which moves only to keep them in range."""
    cdef double earlier[N_POWERS]
    cdef double recent[N_POWERS]
    cdef double x, y, anchor = 1, ratio, square, odd, even
    cdef Py_ssize_t source = 0, target
    cdef int sign = 2, k
    for target in range(sweep.n_targets):
        x = at(sweep.x, target, step)
        while has_reached(sweep, source, x, step):
            y = at(sweep.y, source, step)
            if sign_of(y) != sign:
                sign, anchor = sign_of(y), rising(y)
                memset(earlier, 0, sizeof(earlier))
                memset(recent, 0, sizeof(recent))
            ratio = rising(y) / anchor
            if ratio > 16 or source % SHORT_SUM == 0:
                even, odd = 1 / ratio if ratio > 16 else 1, 1
                for k in range(N_POWERS):
                    odd *= even
                    earlier[k], recent[k] = (earlier[k] + recent[k]) * odd, 0
                if ratio > 16:
                    anchor, ratio = rising(y), 1
            odd, square = sweep.weights[source * step] * ratio, ratio * ratio
            even = odd * ratio
            for k in range(0, N_POWERS, 2):
                recent[k] += odd
                recent[k + 1] += even
                odd, even = odd * square, even * square
            source += 1
        if sign_of(x) != sign:
            continue
        ratio = anchor / rising(x)
        square, odd, even = ratio * ratio, 0, 0
        for k in range(N_POWERS - 2, -1, -2):
            odd = odd * square + ratio_series[k] * (earlier[k] + recent[k])
            even = even * square + ratio_series[k + 1] * (earlier[k + 1] + recent[k + 1])
        sweep.sums[target * step] += odd * ratio + even * square


@cython.final
cdef class Sweeps(Job):
    """A task is one feature and one vector."""

    cdef cnp.ndarray x, x_order, y, y_order, radii, factors, out, rooms
    cdef Shape shape

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t feature = index // self.factors.shape[0], n = self.x.shape[1], m = self.y.shape[1], i
        cdef const double* factor = row_of(self.factors, index % self.factors.shape[0])
        cdef const int32_t* order = <int32_t*>row_of(self.y_order, feature)
        cdef double* weights = row_of(self.rooms, thread)
        cdef double* sums = weights + m
        cdef double* out = row_of(self.out, index)
        cdef double radius = (<double*>self.radii.data)[feature]
        for i in range(m):
            weights[i] = factor[order[i]]
        memset(sums, 0, n * sizeof(double))
        cdef Sweep up = Sweep(row_of(self.x, feature), row_of(self.y, feature), weights, sums, n, m)
        cdef Sweep down = Sweep(up.x + n - 1, up.y + m - 1, weights + m - 1, sums + n - 1, n, m)
        if self.shape == HINGE:
            sweep_hinge(&up, 1, radius, sums + n)
        elif self.shape == MINIMUM:
            sweep_minimum(&up, 1)
        else:
            sweep_ratio(&up, 1)
        if self.must_stop(thread):
            return
        if self.shape == HARMONIC:
            for i in range(n):
                sums[i] *= up.x[i]
            for i in range(m):
                weights[i] *= up.y[i]
        if self.shape == HINGE:
            sweep_hinge(&down, -1, radius, sums + n)
        elif self.shape == MINIMUM:
            sweep_minimum(&down, -1)
        else:
            sweep_ratio(&down, -1)
        order = <int32_t*>row_of(self.x_order, feature)
        for i in range(n):
            out[order[i]] = sums[i]


def sweep(Shape shape, x, x_order, y, y_order, radii, factors, allowed_threads):
    """The products, by feature, vector and row. x and y have a sorted row for each feature, and `factors` the vectors.

    The orders give each sorted value's row.
    """
    cdef Sweeps job = Sweeps()
    cdef Py_ssize_t n_tasks = len(x) * len(factors), n = x.shape[1], m = y.shape[1]
    cdef int n_threads = min(threads_for(10.0 * n_tasks * (n + m), allowed_threads), n_tasks)
    assert x.shape == x_order.shape and y.shape == y_order.shape == (len(radii), factors.shape[1]) and len(x) == len(y)
    job.x, job.x_order, job.y = checked(x, FLOAT64), checked(x_order, INT32), checked(y, FLOAT64)
    job.y_order, job.radii, job.factors = checked(y_order, INT32), checked(radii, FLOAT64), checked(factors, FLOAT64)
    job.shape, job.out, job.rooms = shape, np.empty((n_tasks, n)), rooms_for(n_threads, 8 * (n + 3 * m))
    job.run(n_tasks, n_threads)
    return job.out.reshape(len(x), len(factors), n)
