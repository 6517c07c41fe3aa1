"""The table of terms: what a leaf sums or multiplies over the features.

A new term is a row here, and a function ``term_<name>`` in _core/loops/terms.pxi. setup.py reads this file to build
the loops for each row, so it imports nothing of kcore's. In the comments, D is x - y, w is the feature's weight and p
the leaf's parameter.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

if TYPE_CHECKING:
    from kcore._graph.coefficients import Coefficient
    from kcore._graph.nodes import Leaf, Node
    from kcore._graph.vectors import Vectors

#: With more features than this, rows are read unpacked if one side has only a few, and float32 is summed in runs.
VERY_WIDE = 4096


@dataclass(frozen=True, eq=False)
class Term:
    very_wide: ClassVar[int] = VERY_WIDE

    name: str
    #: "fractions" and "exponentials" are summed, and the formula gives their numerator or their exponent. "twos" are
    #: summed, and read the features in pairs, (x, x') and (y, y'), with the weight of the first.
    reduction: Literal["sum", "product", "maximum", "fractions", "exponentials", "twos", "own loop"]
    #: The number of weights for each feature.
    weights: int = 0
    #: Rough nanoseconds per pair and feature, used only to choose tile sizes and thread counts.
    cost: float = 0.1
    #: Whether it takes so few operations that loads limit its speed, so that a taller register tile pays.
    is_light: bool = False
    takes_sparse: bool = False
    #: Whether it is finite on any points and weights that its precision admits.
    is_bounded: bool = False
    #: The most features for which float32's rounding errors stay within its tolerance.
    float32_features: float = math.inf
    #: Whether it is NaN for a row outside its kernel's domain, so a small call needs no other check.
    shows_domain: bool = False
    #: For a sum or fractions: from this many features on, a query of a row or two reads the other rows unpacked.
    #: 0 for never.
    thin_from: int = 0

    # The derivative in the weights is given by one of these three.
    #: Each feature's summand is proportional to this power of its weight.
    degree: int | None = None
    #: `summand(ops, feature, w)` is one feature's summand, from simpler terms on that feature alone.
    summand: "Callable[[ModuleType, Vectors, Coefficient], Node] | None" = None
    #: `partial(ops, leaf, i)` is the derivative in the logarithm of weight i, or for i = None of all at once.
    partial: "Callable[[ModuleType, Leaf, int | None], Node] | None" = None
    #: `with_points(ops, vectors, change)` is the derivative in theta, for a term whose points can follow theta.
    with_points: "Callable[[ModuleType, Vectors, Vectors], Node] | None" = None

    # The derivative in the points is given by one of these two, if there is one.
    #: `formula(ops, x, y, w, p)` is one feature's summand as a graph, which the reverse sweep differentiates.
    formula: "Callable[[ModuleType, Node, Node, Node, float], Node] | None" = None
    #: `slope(ops, leaf, i)` is the derivative in the product of x and y on feature i, for a function of such products.
    slope: "Callable[[ModuleType, Leaf, int], Node] | None" = None

    @property
    def sums_in_runs(self) -> bool:
        return self.reduction not in ("product", "maximum", "own loop")

    @property
    def splits(self) -> bool:
        """Whether the core can add up each feature's summand by itself, as a gradient of a loss needs."""
        return self.degree is not None and self.reduction in ("sum", "fractions")


def _distance(ops: ModuleType, x: "Node", y: "Node") -> "Node":
    return ops.absolute(ops.subtract(x, y))


def _square(ops: ModuleType, x: "Node", y: "Node") -> "Node":
    return ops.power(ops.subtract(x, y), 2)


def _hinge(ops: ModuleType, x: "Node", y: "Node", w: "Node") -> "Node":
    rest = ops.affine(ops.multiply(w, _distance(ops, x, y)), -1, 1)
    return ops.keep(ops.less(ops.constant(0), rest), rest)


def _relative(ops: ModuleType, x: "Node", y: "Node", w: "Node", p: float) -> "Node":
    return ops.multiply(w, ops.ratio(_distance(ops, x, y), ops.add(ops.absolute(x), ops.absolute(y))))


def _without(weights: np.ndarray, index: int) -> np.ndarray:
    others = weights.copy()
    others[index] = 0
    return others


def _subsets_slope(ops: ModuleType, leaf: Any, index: int) -> "Node":
    others = leaf.per_feature.map(_without, index)
    lower = leaf.vectors.leaf(ELEMENTARY, others, leaf.parameter - 1) if leaf.parameter else ops.constant(0)
    return ops.affine(lower, leaf.per_feature[index])


def _subsets_with(ops: ModuleType, leaf: Any, index: int | None) -> "Node":
    if index is None:
        return ops.affine(leaf, leaf.parameter)
    return ops.multiply(leaf.vectors.column(index).leaf(DOT), _subsets_slope(ops, leaf, index))


# sum x y
DOT: Term = Term(
    "DOT",
    "sum",
    is_bounded=True,
    takes_sparse=True,
    thin_from=VERY_WIDE + 1,  # narrower rows are summed in the diagonal's order, so equal rows are at distance 0
    with_points=lambda ops, at, change: ops.add(change.with_right(at).leaf(DOT), at.with_right(change).leaf(DOT)),
    formula=lambda ops, x, y, w, p: ops.multiply(x, y),
)
# sum x + y
PLUS: Term = Term(
    "PLUS", "sum", with_points=lambda ops, at, change: change.leaf(PLUS), formula=lambda ops, x, y, w, p: ops.add(x, y)
)
# sum D^2
SQUARED = Term(
    "SQUARED",
    "sum",
    is_light=True,
    takes_sparse=True,
    thin_from=16,
    formula=lambda ops, x, y, w, p: _square(ops, x, y),
    is_bounded=True,
)
# sum (w D)^2
SCALED = Term(
    "SCALED",
    "sum",
    weights=1,
    takes_sparse=True,
    thin_from=16,
    degree=2,
    formula=lambda ops, x, y, w, p: ops.power(ops.multiply(w, ops.subtract(x, y)), 2),
)
# sum (D / w)^2. It is slower than SCALED, but exact where w divides D.
DIVIDED = Term(
    "DIVIDED",
    "sum",
    weights=1,
    cost=0.5,
    takes_sparse=True,
    degree=-2,
    formula=lambda ops, x, y, w, p: ops.power(ops.divide(ops.subtract(x, y), w), 2),
)
# sum w |D|. On sparse rows, the weights may be left out.
ABSOLUTE = Term(
    "ABSOLUTE",
    "sum",
    is_bounded=True,
    weights=1,
    is_light=True,
    takes_sparse=True,
    thin_from=16,
    degree=1,
    formula=lambda ops, x, y, w, p: ops.multiply(w, _distance(ops, x, y)),
)
# sum w |x + y|
ABSOLUTE_SUM = Term("ABSOLUTE_SUM", "sum", weights=1, is_light=True, thin_from=16)
# max |D|
LARGEST = Term("LARGEST", "maximum", is_light=True, is_bounded=True)
# sum w |D|^p
POWERED = Term(
    "POWERED",
    "sum",
    weights=1,
    cost=2,
    float32_features=0,
    degree=1,
    formula=lambda ops, x, y, w, p: ops.multiply(w, ops.power(_distance(ops, x, y), p)),
)
# sum exp(-w D^2)
GAUSSIAN = Term(
    "GAUSSIAN",
    "exponentials",
    weights=1,
    cost=0.7,
    summand=lambda ops, x, w: ops.exp(x.leaf(SQUARED), -w),
    formula=lambda ops, x, y, w, p: ops.decay(ops.multiply(w, _square(ops, x, y)), 1),
)
# sum w min(|D|, v), with a second weight v. The derivatives are for v = 1 / w.
CAPPED = Term(
    "CAPPED",
    "sum",
    weights=2,
    is_light=True,
    summand=lambda ops, x, w: ops.affine(ops.ramp(x.leaf(ABSOLUTE, 1.0), w), -1, 1),
    formula=lambda ops, x, y, w, p: ops.affine(_hinge(ops, x, y, w), -1, 1),
)
# sum w [x = y]
EQUAL = Term("EQUAL", "sum", weights=1, degree=1, formula=lambda ops, x, y, w, p: ops.multiply(w, ops.same(x, y)))
# sum w [x != y]
UNEQUAL = Term("UNEQUAL", "sum", weights=1, is_light=True, thin_from=16)
# sum min(x, y). On sparse rows, neither may be negative.
SMALLER = Term(
    "SMALLER",
    "sum",
    is_bounded=True,
    is_light=True,
    takes_sparse=True,
    formula=lambda ops, x, y, w, p: ops.minimum(x, y),
)
# the number of bits that are set in both x and y, as float64 stores them
SHARED_BITS = Term("SHARED_BITS", "sum", cost=0.3, float32_features=0)
# twice the Jensen-Shannon divergence between x / sum x and y / sum y
DIVERGENCE = Term("DIVERGENCE", "own loop", cost=0.7, float32_features=0, shows_domain=True)
# sum w |D| / (|x| + |y|)
CANBERRA = Term("CANBERRA", "fractions", weights=1, thin_from=16, degree=1, formula=_relative)
# sum |D| / (|x| + |y|)
RELATIVE = Term("RELATIVE", "fractions", thin_from=16, formula=_relative)
# sum D^2 / (x + y)
CHI2 = Term(
    "CHI2", "fractions", thin_from=16, formula=lambda ops, x, y, w, p: ops.ratio(_square(ops, x, y), ops.add(x, y))
)
# sum 2 x y / (x + y)
HARMONIC = Term(
    "HARMONIC", "fractions", formula=lambda ops, x, y, w, p: ops.ratio(ops.multiply(x, y), ops.add(x, y, 0.5, 0.5))
)
# sum p / (p + D^2), for p of at least 1e-70 and no denominator above 1e70
CAUCHY = Term("CAUCHY", "fractions", is_bounded=True, float32_features=0)
# sum 1 / (1 + (w D)^2), likewise
SCALED_CAUCHY = Term("SCALED_CAUCHY", "fractions", weights=1, is_bounded=True, float32_features=0)
# product (1 - w |D|)+
HINGE_PRODUCT = Term(
    "HINGE_PRODUCT",
    "product",
    1,
    float32_features=32,
    summand=lambda ops, x, w: ops.ramp(x.leaf(ABSOLUTE, 1.0), w),
    formula=lambda ops, x, y, w, p: _hinge(ops, x, y, w),
)
# product cos(pi w D)
COSINE_PRODUCT = Term(
    "COSINE_PRODUCT",
    "product",
    1,
    0.7,
    float32_features=32,
    summand=lambda ops, x, w: ops.cospi(x.leaf(ABSOLUTE, 1.0), w),
    formula=lambda ops, x, y, w, p: ops.cospi(ops.multiply(w, ops.subtract(x, y))),
)
# product 1 + w x y
SUBSETS = Term(
    "SUBSETS",
    "product",
    1,
    float32_features=32,
    summand=lambda ops, x, w: ops.affine(x.leaf(DOT), w, 1),
    formula=lambda ops, x, y, w, p: ops.affine(ops.multiply(w, ops.multiply(x, y)), 1, 1),
)
# the part of SUBSETS of degree p
ELEMENTARY = Term(
    "ELEMENTARY", "own loop", weights=1, cost=2, float32_features=32, partial=_subsets_with, slope=_subsets_slope
)
# sum w x' y' min(|D|, 1)
MASKED = Term("MASKED", "twos", weights=1)
# sum x' y' D^2
MASKED_SQUARE = Term("MASKED_SQUARE", "twos")
# sum w (E|U - V| - |D|), for U uniform on x +- x' and V on y +- y'
OVERLAP = Term("OVERLAP", "twos", weights=1)
# any other term, which the leaf holds as a graph
INTERPRETED = Term("INTERPRETED", "own loop", float32_features=0)

#: A tree can search by these.
DISTANCES = SQUARED, SCALED, ABSOLUTE
TERMS = [value for value in list(globals().values()) if isinstance(value, Term)]
