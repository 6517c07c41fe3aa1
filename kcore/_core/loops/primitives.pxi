# Declarations of what src_c defines. To Cython a vec is a scalar, so that it emits + - * / as they stand.
# Constants must go through splat; **, abs and max don't work on vectors.
cdef extern from "vector_math.h" nogil:
    ctypedef double real
    ctypedef double vec
    enum:
        LANES
        MOST_CHAINS
    const unsigned ALL_LANES
    const real REAL_MIN
    vec splat(real)
    vec load(const real*)
    void store(real*, vec)
    void stream(real*, vec)
    void finish_streams()
    vec held(vec)
    vec anything()
    vec merge_small(vec merged, vec)
    vec vabs(vec)
    vec vabs_capped(vec, vec cap)
    vec vabs_floored(vec, vec floor)
    vec vsqrt(vec)
    vec vsqrt_ieee(vec)
    vec vmin(vec bound, vec)
    vec vmax(vec bound, vec)
    vec vleast(vec, vec)
    vec vgreatest(vec, vec)
    vec if_less(vec a, vec b, vec yes, vec no)
    vec if_equal(vec a, vec b, vec yes, vec no)
    unsigned lanes_at_most(vec a, vec b)
    unsigned lanes_below(vec a, vec b)
    vec vexp(vec)
    vec vexp_nonpositive(vec)
    void vexp_each_nonpositive(vec* values, int count)
    ctypedef struct Decay:
        pass
    Decay decay_at(double rate)
    void vdecay(vec* values, int count, Decay)
    void vdecay_fraction(vec* numerators, vec* denominators, int count, Decay)
    vec vlog(vec)
    vec vlog_normal(vec)
    void vlog_each(vec* values, int count, bint adds_one)
    vec vtanh(vec)
    vec vcospi(vec)

cdef extern from "trigonometry.h" nogil:
    vec vsine(vec, vec quarters)
    vec vangle(vec y, vec x)

cdef extern from "population.h" nogil:
    vec vshared_bits(vec, vec)

cdef extern from "transpose.h" nogil:
    enum:
        COLUMNS
    void load_columns(const real** rows, Py_ssize_t offset, vec* columns)
    vec sum_each(vec* vectors)

cdef extern from "piecewise.h" nogil:
    double piecewise_at(const double* table, double t)
    vec vlocate(vec t, double min_t, double max_t, uint64_t* cells)
    vec vpiecewise(const double* table, const uint64_t* cells, vec u)

cdef extern from "bits.h" nogil:
    int lowest_bit(uint64_t)
    int count_bits(uint64_t)
    void prefetch(const void*)
    void prefetch_near(const void*)

cdef extern from "blocking.h" nogil:
    enum:
        LACKS_RANGE
        VECTORS
        PANEL
        ROWS
        DOT_ROWS
        LIGHT_ROWS
        CAPPED_ROWS
        FEATURE_BLOCK
        FETCH_EVERY
        FEATURES_AHEAD
        FRACTION_GROUP
        LOCATED_AT_ONCE
        STEP_FEATURES
    const real TINY, DISTANCE_FLOOR


cdef inline real sum_lanes(vec v) noexcept nogil:
    cdef real lanes[LANES]
    cdef real total = 0
    cdef int lane
    store(lanes, v)
    for lane in range(LANES):
        total += lanes[lane]
    return total


# A long sum, with its rounding errors beside it (Knuth's two-sum).
cdef struct Sum:
    real value, error


cdef inline void add_to(Sum* total, real term) noexcept nogil:
    cdef real value = total.value + term, added = value - total.value
    total.error += (total.value - (value - added)) + (term - added)
    total.value = value


cdef inline real value_of(Sum total) noexcept nogil:
    return total.value + total.error if total.error == total.error else total.value


cdef inline bint is_finite(vec v) noexcept nogil:
    return lanes_at_most(splat(0) * v, splat(0)) == ALL_LANES  # 0 times a value is 0 only if that is finite


cdef inline void prefetch_bytes(const char* start, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t offset
    for offset from 0 <= offset < count by 64:
        prefetch(start + offset)
