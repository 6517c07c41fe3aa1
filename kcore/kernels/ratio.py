"""Kernels that compare features relative to their size."""

import math
from functools import partial

from kcore._graph import ops, precision
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Leaf, Node
from kcore._graph.pending import Widening
from kcore._graph.terms import CANBERRA, CHI2, HARMONIC, RELATIVE, Term
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._kernel.parameters import FRACTION, POSITIVE, Number, PerFeature
from kcore._kernel.properties import NON_NEGATIVE_VALUES, PSD, UNIT, Traits
from kcore._prepare.numbers import InputName
from kcore._prepare.points import Points
from kcore.kernels.vector import VectorKernel

# Fractions are added over a common denominator. A feature of zeros makes that tiny, so the numerator of a small
# neighbouring feature can underflow. The pairs, for float32 and float64, hold the size below which a value is at risk,
# and the largest error that one feature can cause.
_UNDERFLOW = ((1e-6, 1e-10), (1e-33, 1e-41))


class Canberra(VectorKernel):
    """The Canberra kernel, `k(x, y) = 1 - mean_i gamma_i |x_i - y_i| / (|x_i| + |y_i|)`, where 0/0 counts as 0.

    The features need no scaling. The kernel is most sensitive to differences between values near zero.

    Parameters
    ----------
    gamma : float or array
        The weight of a feature's difference, above 0 and at most 1: one number, or one per feature.

    Examples
    --------
    >>> Canberra()([[0, 1, -2]], [[0, 3, 2]])
    array([[0.5]])
    """

    gamma = PerFeature(FRACTION, default=1, is_learned=True)
    _TRAITS = Traits(PSD, UNIT)

    def _formula(self, vectors: Vectors, gamma: Coefficient) -> Node:
        if gamma.is_scalar:
            return ops.complement(vectors.leaf(RELATIVE).keep_small_values(), gamma / vectors.n_features)
        return ops.complement(vectors.leaf(CANBERRA, gamma).keep_small_values(), 1 / vectors.n_features)


def sum_of_fractions(vectors: Vectors, term: Term, unit: float | None = None) -> Node:
    """Return a CHI2 or HARMONIC leaf, in a wider type if it needs one to be accurate relative to `unit`.

    By default, `unit` is the smallest of the rows' non-zero maxima.
    """
    return Widening(vectors.leaf(term), partial(_needed_precision, unit), (vectors.x, vectors.y))


def _needed_precision(unit: float | None, x: Points, y: Points, leaf: Leaf) -> int | None:
    if (smallest := min(x.smallest, y.smallest)) >= _UNDERFLOW[0][0]:
        return None
    needed = usual = sides.precision_on(leaf, x, y)
    for level, (small_cell, error) in enumerate(_UNDERFLOW):
        if needed == level and smallest < small_cell:
            size = unit or min(_smallest_peak(x), _smallest_peak(y))
            needed += x.n_features * error > 0.1 * precision.TOLERANCES[level] * size
    return needed if needed > usual else None


def _smallest_peak(points: Points) -> float:
    peaks = points.values.max(axis=1)
    return float(peaks.min(where=peaks > 0, initial=math.inf))


class OnHistograms(VectorKernel):
    def _check_domain(self, points: Points, source: InputName) -> None:
        need = "non-negative values, such as counts; shift or clip negative ones"
        self._refuse_cells(points, source, lambda cells: cells < 0, need)


class Chi2(OnHistograms):
    """The chi-squared kernel, `k(x, y) = exp(-gamma sum_i (x_i - y_i)^2 / (x_i + y_i))`, where 0/0 counts as 0.

    Use it for histograms and other non-negative features.

    Parameters
    ----------
    gamma : float
        The rate of decay with the chi-squared distance.

    Examples
    --------
    >>> Chi2()([[1, 2]], [[3, 5]]).round(6)
    array([[0.101701]])
    """

    gamma = Number(POSITIVE, default=1, is_learned=True).in_length(-1)
    _TRAITS = Traits(PSD, UNIT)

    def _formula(self, vectors: Vectors, gamma: Coefficient) -> Node:
        return ops.decay(sum_of_fractions(vectors, CHI2, (1 / gamma).lower_bound), gamma)


class AdditiveChi2(OnHistograms):
    """The additive chi-squared kernel, `k(x, y) = sum_i 2 x_i y_i / (x_i + y_i)`, where 0/0 counts as 0.

    Use it for histograms and other non-negative features. It is positive semi-definite, unlike scikit-learn's
    `additive_chi2_kernel`, which is minus the chi-squared distance.

    Examples
    --------
    >>> AdditiveChi2()([[1, 0]], [[3, 0]])
    array([[1.5]])
    """

    _TRAITS = Traits(PSD, NON_NEGATIVE_VALUES)

    def _formula(self, vectors: Vectors) -> Node:
        return sum_of_fractions(vectors, HARMONIC)
