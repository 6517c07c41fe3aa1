# What a leaf sums or multiplies over the features. D is x - y, w the feature's weight, p the parameter.
cpdef enum Term:
    DOT             # sum x y
    SQUARED         # sum D^2
    SCALED          # sum (w D)^2
    ABSOLUTE        # sum w |D|
    POWERED         # sum w |D|^p
    GAUSSIAN        # sum exp(-w D^2)
    CAPPED          # sum w min(|D|, v), where v is a second row of weights
    EQUAL           # sum w [x = y]
    PLUS            # sum x + y
    ENTROPY         # sum (x + y) log(x + y), for x, y >= 0, with 0 log 0 = 0
    CANBERRA        # sum w |D| / (|x| + |y|)
    RELATIVE        # sum |D| / (|x| + |y|)
    CHI2            # sum D^2 / (x + y)
    HARMONIC        # sum 2 x y / (x + y)
    HINGE_PRODUCT   # product (1 - w |D|)+
    COSINE_PRODUCT  # product cos(pi w D)
    SUBSETS         # product 1 + w x y
    ELEMENTARY      # the part of SUBSETS of degree p
    # These read the features in twos, (x, x') and (y, y'), and take w from the first of each two.
    MASKED          # sum w x' y' min(|D|, 1)
    OVERLAP         # sum w (E|U - V| - |D|), for U uniform on x +- x' and V on y +- y'


# Element-wise operations on the values s and t of other nodes, with constants a, b and c[i].
cpdef enum Op:
    CONSTANT        # a
    AFFINE          # a s + b
    ADD             # a s + b t
    MULTIPLY        # s t
    CLIP_PRODUCT    # s t, kept between a and b
    DIVIDE          # s / t
    EXP             # exp(a s)
    LOG             # log(s)
    LOG1P           # log(1 + a s)
    TANH            # tanh(s)
    COSPI           # cos(pi (a s + b))
    SQRT            # sqrt(s+)
    RAMP            # 1 - a s, kept between 0 and 1
    CLIP            # s, kept between a and b
    POWER           # s^a
    WHOLE_POWER     # (a s + b)^c[0], for a whole c[0] >= 1
    POLYNOMIAL      # sum c[i] s^i
    EXP_MIXTURE     # sum c[2i] exp(-c[2i + 1] s) / sum c[2i]


cdef enum:
    MAX_DEGREE = 128  # of ELEMENTARY, whose partial sums live on the stack
