# Element-wise operations on the values s and t of other nodes, with constants a, b and c[i].
cpdef enum Op:
    CONSTANT        # a
    AFFINE          # a s + b
    ADD             # a s + b t
    MULTIPLY        # s t
    CLIP_PRODUCT    # s t, kept between a and b
    DIVIDE          # s / t
    EXP             # exp(a s)
    DECAY           # exp(a s), for a <= 0 <= s
    LOG             # log(s)
    LOG1P           # log(1 + a s)
    TANH            # tanh(s)
    COSPI           # cos(pi (a s + b))
    SQRT            # sqrt(max(s, 0))
    RAMP            # 1 - a s, kept between 0 and 1
    COMPLEMENT      # the same as RAMP, for values that only rounding could take below 0
    CLIP            # s, kept between a and b
    POWER           # s^a
    WHOLE_POWER     # (a s + b)^c[0], for a whole c[0] >= 1
    POLYNOMIAL      # sum c[i] s^i
    EXP_MIXTURE     # sum c[2i] exp(-c[2i + 1] s) / sum c[2i]
    PIECEWISE       # the piecewise polynomial c at s >= 0, kept between a and b
    ROOT            # sqrt(s), which is NaN for s < 0, and takes an infinite s
    IEEE_ROOT       # the same, correctly rounded, which is slower
    ABS             # |s|
    MINIMUM         # min(s, t)
    MAXIMUM         # max(s, t)
    LESS            # 1 where s < t, and 0 elsewhere
    SAME            # 1 where s = t, and 0 elsewhere
    KEEP            # 0 where s = 0, whatever t is, and t elsewhere
    SINE            # sin(s + a pi / 2), for a = 0 or 1
    ANGLE           # atan2(s, t)
    UFUNC           # NumPy's own function of s, or of s and t, in float64; c holds the bytes of a UfuncLoop

# A ufunc's inner loop for float64, which needs no GIL.
ctypedef void (*InnerLoop)(char** arrays, const Py_ssize_t* count, const Py_ssize_t* strides, void* data) noexcept nogil

cdef struct UfuncLoop:
    InnerLoop function
    void* data
    Py_ssize_t n_inputs

# Where a step of an interpreted term finds its operand.
cpdef enum Source:
    X_ROW           # a channel of the left points
    Y_ROW           # a channel of the right points
    WEIGHT          # one number for each feature
    INPUT           # another node's value for the pair
    SLOT            # an earlier step's result

# How an interpreted term's values are reduced.
cpdef enum Fold:
    SUM             # summed over the features; the next three are over the features as well
    PAIRWISE        # summed in the order of np.sum, which is slower
    PRODUCT
    GREATEST
    BY_ROW          # multiplied by a factor for each pair, and summed over the columns
    APART           # not reduced: each pair keeps one value per feature
