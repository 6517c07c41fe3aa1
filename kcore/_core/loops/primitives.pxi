# The names of src_c. To Cython a vec is a scalar, so that it emits + - * / as they stand.
# Constants must go through splat; **, abs and max don't work on vectors.
cdef extern from "vector_math.h" nogil:
    ctypedef double real
    ctypedef double vec
    enum:
        LANES
    const unsigned ALL_LANES
    const real REAL_MIN
    vec splat(real)
    vec load(const real*)
    void store(real*, vec)
    vec vabs(vec)
    vec vabs_capped(vec, vec cap)
    vec vabs_floored(vec, vec floor)
    vec vsqrt(vec)
    vec vmin(vec bound, vec)
    vec vmax(vec bound, vec)
    vec if_less(vec a, vec b, vec yes, vec no)
    vec if_equal(vec a, vec b, vec yes, vec no)
    unsigned lanes_at_most(vec a, vec b)
    vec vexp(vec)
    vec vexp_nonpositive(vec)
    vec vlog(vec)
    vec vlog_normal(vec)
    vec vlog1p(vec)
    vec vtanh(vec)
    vec vcospi(vec)

cdef extern from "transpose.h" nogil:
    void transpose(vec* square)

cdef extern from "bits.h" nogil:
    int lowest_bit(uint64_t)
    int count_bits(uint64_t)
    void prefetch(const void*)

cdef extern from "blocking.h" nogil:
    enum:
        VECTORS
        PANEL
        ROWS
        DOT_ROWS
        LIGHT_ROWS
        FEATURE_BLOCK
        FRACTION_GROUP
    const real TINY, DISTANCE_FLOOR


cdef inline real sum_lanes(vec v) noexcept nogil:
    cdef real lanes[LANES]
    cdef real total = 0
    cdef int lane
    store(lanes, v)
    for lane in range(LANES):
        total += lanes[lane]
    return total
