# Where the widest type is only a double, it finds the values that an overflow or underflow on the way has changed.
#
# A run in which either happened is repeated rounding up, and then down. In one of those, a number that was out of range
# becomes the nearest one in range, where it had become inf or 0. If the outputs stay the same, it didn't matter.
from libc.math cimport fabs, isfinite
from libc.string cimport memcpy

from kcore._core.cpu cimport keep_subnormals, restore_float_mode

cdef extern from "extended.h":
    enum:
        EXTENDED_IS_WIDER

cdef extern from "<fenv.h>" nogil:
    enum:
        FE_OVERFLOW, FE_UNDERFLOW, FE_TONEAREST, FE_UPWARD, FE_DOWNWARD
    int feclearexcept(int)
    int fetestexcept(int)
    int fesetround(int)

cdef enum Rounding:
    FIRST, UP, DOWN, LAST

cdef struct Guard:
    Rounding rounding
    unsigned float_mode
    Py_ssize_t n_rows, n_columns, stride


cdef inline Guard start_guard(Py_ssize_t n_rows, Py_ssize_t n_columns, Py_ssize_t stride) noexcept nogil:
    feclearexcept(FE_OVERFLOW | FE_UNDERFLOW)
    return Guard(FIRST, keep_subnormals(), n_rows, n_columns, stride)


cdef inline bint stays_the_same(const Guard* guard, const double* values, double* first, double floor) noexcept nogil:
    """Keep an output of the first run in `first`, or compare a later one with it. What isn't finite gets a warning."""
    cdef Py_ssize_t row, i
    if guard.rounding == FIRST:
        memcpy(first, values, guard.n_rows * guard.stride * sizeof(double))
        return True
    for row in range(guard.n_rows):
        for i in range(row * guard.stride, row * guard.stride + guard.n_columns):
            if isfinite(first[i]) and not fabs(values[i] - first[i]) <= 1e-12 * max(floor, fabs(first[i])):
                return False
    return True


cdef inline bint runs_again(Guard* guard) noexcept nogil:
    """Called after each run. The last is the first one again."""
    if guard.rounding == LAST or guard.rounding == FIRST and not fetestexcept(FE_OVERFLOW | FE_UNDERFLOW):
        restore_float_mode(guard.float_mode)
        return False
    guard.rounding = <Rounding>(guard.rounding + 1)
    fesetround(FE_UPWARD if guard.rounding == UP else FE_DOWNWARD if guard.rounding == DOWN else FE_TONEAREST)
    return True
