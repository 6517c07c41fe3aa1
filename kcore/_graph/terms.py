"""The table of terms: what a leaf sums or multiplies over the features.

A new term is a row here, and a function ``term_<name>`` in _core/loops/terms.pxi. setup.py reads this file to build
the loops for each row, so it imports nothing of kcore's. In the comments, D is x - y, w is the feature's weight and p
the leaf's parameter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

#: With more features than this, rows are also read unpacked in a list of pairs, or if one side has only a few.
VERY_WIDE = 4096


@dataclass(frozen=True, eq=False)
class Term:
    very_wide: ClassVar[int] = VERY_WIDE

    name: str
    #: "fractions" are summed over the denominator |x| + |y|. "exponentials" are summed, and the formula gives their
    #: exponent. "twos" are summed, and read the features in pairs, (x, x') and (y, y'), with the weight of the first.
    reduction: Literal["sum", "product", "fractions", "exponentials", "twos", "own loop"]
    #: The number of weights for each feature.
    weights: int = 0
    #: Rough nanoseconds a pair and feature, which only choose tile sizes and thread counts.
    cost: float = 0.1
    #: It takes so few operations that loads limit it, and a taller register tile pays.
    is_light: bool = False
    takes_sparse: bool = False
    #: The most features for which float32's rounding errors stay within its tolerance.
    float32_features: int = VERY_WIDE
    #: It is NaN for a row outside its kernel's domain, so a small call needs no other check.
    shows_domain: bool = False
    #: For a sum or fractions: from this many features on, a query of a row or two reads the other rows unpacked.
    #: 0 for never.
    thin_from: int = 0

    # The derivative in the weights is given by one of these three.
    #: Each feature's share is proportional to this power of its weight.
    degree: int | None = None
    #: `share(ops, feature, w)` is one feature's share, from simpler terms on that feature alone.
    share: Callable[[Any, Any, Any], Any] | None = None
    #: `partial(ops, leaf, i)` is the derivative in the logarithm of weight i, or for i = None of all at once.
    partial: Callable[[Any, Any, int | None], Any] | None = None
    #: `in_points(ops, vectors, change)` is the derivative when the points move, for a term that has one so far.
    in_points: Callable[[Any, Any, Any], Any] | None = None

    @property
    def splits(self) -> bool:
        """Whether the core can add up each feature's share by itself, which is all that a gradient of a loss needs."""
        return self.degree is not None and self.reduction in ("sum", "fractions")


def _subsets_with(ops: Any, leaf: Any, index: int | None) -> Any:
    if index is None:
        return ops.affine(leaf, leaf.parameter)
    others = leaf.numbers.copy()
    others[index] = 0
    lower = leaf.vectors.leaf(ELEMENTARY, others, leaf.parameter - 1) if leaf.parameter else ops.constant(0)
    return ops.multiply(ops.affine(leaf.vectors.column(index).leaf(DOT), leaf.numbers[index]), lower)


# sum x y
DOT: Term = Term(
    "DOT",
    "sum",
    takes_sparse=True,
    thin_from=VERY_WIDE + 1,  # below that it adds in the diagonal's order, so that equal rows are at distance 0
    in_points=lambda ops, at, change: ops.add(change.with_right(at).leaf(DOT), at.with_right(change).leaf(DOT)),
)
# sum x + y
PLUS: Term = Term("PLUS", "sum", in_points=lambda ops, at, change: change.leaf(PLUS))
# sum D^2
SQUARED = Term("SQUARED", "sum", is_light=True, takes_sparse=True, thin_from=16)
# sum (w D)^2
SCALED = Term("SCALED", "sum", weights=1, takes_sparse=True, thin_from=16, degree=2)
# sum w |D|. On sparse rows, the weights may be left out.
ABSOLUTE = Term("ABSOLUTE", "sum", weights=1, is_light=True, takes_sparse=True, thin_from=16, degree=1)
# sum w |D|^p
POWERED = Term("POWERED", "sum", weights=1, cost=2, float32_features=0, degree=1)
# sum exp(-w D^2)
GAUSSIAN = Term("GAUSSIAN", "exponentials", weights=1, cost=0.7, share=lambda ops, x, w: ops.exp(x.leaf(SQUARED), -w))
# sum w min(|D|, v), with a second weight v. The derivative is for v = 1 / w.
CAPPED = Term(
    "CAPPED",
    "sum",
    weights=2,
    is_light=True,
    share=lambda ops, x, w: ops.affine(ops.ramp(x.leaf(ABSOLUTE, 1.0), w), -1, 1),
)
# sum w [x = y]
EQUAL = Term("EQUAL", "sum", weights=1, degree=1)
# twice the Jensen-Shannon divergence between x / sum x and y / sum y
DIVERGENCE = Term("DIVERGENCE", "own loop", cost=0.7, float32_features=0, shows_domain=True)
# sum w |D| / (|x| + |y|)
CANBERRA = Term("CANBERRA", "fractions", weights=1, thin_from=16, degree=1)
# sum |D| / (|x| + |y|)
RELATIVE = Term("RELATIVE", "fractions", thin_from=16)
# sum D^2 / (x + y)
CHI2 = Term("CHI2", "fractions", thin_from=16)
# sum 2 x y / (x + y)
HARMONIC = Term("HARMONIC", "fractions")
# product (1 - w |D|)+
HINGE_PRODUCT = Term(
    "HINGE_PRODUCT", "product", 1, float32_features=32, share=lambda ops, x, w: ops.ramp(x.leaf(ABSOLUTE, 1.0), w)
)
# product cos(pi w D)
COSINE_PRODUCT = Term(
    "COSINE_PRODUCT",
    "product",
    1,
    0.7,
    float32_features=32,
    share=lambda ops, x, w: ops.cospi(x.leaf(ABSOLUTE, 1.0), w),
)
# product 1 + w x y
SUBSETS = Term("SUBSETS", "product", 1, float32_features=32, share=lambda ops, x, w: ops.affine(x.leaf(DOT), w, 1))
# the part of SUBSETS of degree p
ELEMENTARY = Term("ELEMENTARY", "own loop", weights=1, cost=2, float32_features=32, partial=_subsets_with)
# sum w x' y' min(|D|, 1)
MASKED = Term("MASKED", "twos", weights=1)
# sum w (E|U - V| - |D|), for U uniform on x +- x' and V on y +- y'
OVERLAP = Term("OVERLAP", "twos", weights=1)

TERMS = [value for value in list(globals().values()) if isinstance(value, Term)]
