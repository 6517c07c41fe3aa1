"""The codes that graphs are made of. setup.py declares them for the core too, so this imports nothing of kcore's."""

from enum import IntEnum, auto


class Op(IntEnum):
    """Element-wise operations on the values s and t of other nodes, with constants a, b and c[i]."""

    CONSTANT = 0  # a
    AFFINE = auto()  # a s + b
    ADD = auto()  # a s + b t
    MULTIPLY = auto()  # s t
    CLIP_PRODUCT = auto()  # s t, kept between a and b
    DIVIDE = auto()  # s / t
    EXP = auto()  # exp(a s)
    DECAY = auto()  # exp(a s), for a <= 0 <= s
    LOG = auto()  # log(s)
    LOG1P = auto()  # log(1 + a s)
    TANH = auto()  # tanh(s)
    COSPI = auto()  # cos(pi (a s + b))
    SQRT = auto()  # sqrt(max(s, 0))
    RAMP = auto()  # 1 - a s, kept between 0 and 1
    COMPLEMENT = auto()  # the same as RAMP, for values that only rounding could take below 0
    CLIP = auto()  # s, kept between a and b
    POWER = auto()  # s^a
    WHOLE_POWER = auto()  # (a s + b)^c[0], for a whole c[0] >= 1
    POLYNOMIAL = auto()  # sum c[i] s^i
    EXP_MIXTURE = auto()  # sum c[2i] exp(-c[2i + 1] s) / sum c[2i]
    PIECEWISE = auto()  # the piecewise polynomial c at s >= 0, kept between a and b
    ROOT = auto()  # sqrt(s), which is NaN for s < 0, and takes an infinite s
    IEEE_ROOT = auto()  # the same, correctly rounded, which is slower
    ABS = auto()  # |s|
    MINIMUM = auto()  # min(s, t)
    MAXIMUM = auto()  # max(s, t)
    LESS = auto()  # 1 where s < t, and 0 elsewhere
    SAME = auto()  # 1 where s = t, and 0 elsewhere
    KEEP = auto()  # 0 where s = 0, whatever t is, and t elsewhere
    SINE = auto()  # sin(s + a pi / 2), for a = 0 or 1
    ANGLE = auto()  # atan2(s, t)
    UFUNC = auto()  # NumPy's own function of s, or of s and t, in float64


class Source(IntEnum):
    """Where a step of an interpreted term finds its operand."""

    X_ROW = 0  # a channel of the left points
    Y_ROW = auto()  # a channel of the right points
    WEIGHT = auto()  # one number for each feature
    INPUT = auto()  # another node's value for the pair
    SLOT = auto()  # an earlier step's result


class Fold(IntEnum):
    """How an interpreted term's values are reduced."""

    SUM = 0  # summed over the features; the next three are over the features as well
    PAIRWISE = auto()  # summed in the order of np.sum, which is slower
    PRODUCT = auto()
    GREATEST = auto()
    BY_ROW = auto()  # multiplied by a factor for each pair, and summed over the columns
    APART = auto()  # not reduced: each pair keeps one value per feature
