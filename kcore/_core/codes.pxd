# Element-wise operations on the values s and t of other nodes, with constants a, b and c[i].
cpdef enum Op:
    CONSTANT        # a
    AFFINE          # a s + b
    ADD             # a s + b t
    MULTIPLY        # s t
    CLIP_PRODUCT    # s t, kept between a and b
    DIVIDE          # s / t
    EXP             # exp(a s)
    DECAY           # the same, for a <= 0 <= s
    LOG             # log(s)
    LOG1P           # log(1 + a s)
    TANH            # tanh(s)
    COSPI           # cos(pi (a s + b))
    SQRT            # sqrt(s+)
    RAMP            # 1 - a s, kept between 0 and 1
    COMPLEMENT      # the same, where only rounding could take it below 0
    CLIP            # s, kept between a and b
    POWER           # s^a
    WHOLE_POWER     # (a s + b)^c[0], for a whole c[0] >= 1
    POLYNOMIAL      # sum c[i] s^i
    EXP_MIXTURE     # sum c[2i] exp(-c[2i + 1] s) / sum c[2i]
    PIECEWISE       # the piecewise polynomial c at s >= 0, kept between a and b
