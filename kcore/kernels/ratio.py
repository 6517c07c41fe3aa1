"""Kernels that compare features relative to their size."""

import math

from kcore._core.codes import Term
from kcore._plan import ops, precision
from kcore._plan.nodes import Leaf, Node
from kcore._plan.points import Points
from kcore._plan.vectors import Vectors
from kcore.kernels._parameters import FRACTION, POSITIVE, Number, PerFeature
from kcore.kernels._properties import NON_NEGATIVE_VALUES, UNIT
from kcore.kernels._vector import VectorKernel

# Fractions are added over a common denominator, which a feature of zeros makes tiny, so that the numerator of a small
# neighbour can underflow. In float32 and float64: the cells at risk, and the most that one feature can lose.
_UNDERFLOW = ((1e-6, 1e-10), (1e-33, 1e-41))


class Canberra(VectorKernel):
    """k(x, y) = 1 - mean_i gamma_i |x_i - y_i| / (|x_i| + |y_i|), with 0/0 = 0.

    It needs no scaling of the features, and is most sensitive near zero.

    Parameters
    ----------
    gamma : float or one a feature
        Above 0 and at most 1.

    Examples
    --------
    >>> Canberra()([[0, 1, -2]], [[0, 3, 2]])
    array([[0.5]])
    """

    gamma = PerFeature(FRACTION, default=1, is_learned=True)

    _values = UNIT

    def _formula(self, vectors: Vectors) -> Node:
        gamma = self._per_feature("gamma", vectors)
        if isinstance(gamma, float):
            return ops.ramp(vectors.leaf(Term.RELATIVE).keep_small_values(), gamma / vectors.n_features)
        return ops.ramp(vectors.leaf(Term.CANBERRA, gamma).keep_small_values(), 1 / vectors.n_features)

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        gamma = self._per_feature("gamma", vectors)
        if isinstance(gamma, float):
            return [ops.affine(value, 1, -1)]
        return [
            ops.affine(column.leaf(Term.RELATIVE).keep_small_values(), -g / vectors.n_features)
            for column, g in vectors.columns_with(gamma)
        ]


def sum_of_fractions(vectors: Vectors, term: Term, unit: float | None = None) -> Leaf:
    """A CHI2 or HARMONIC leaf, accurate relative to `unit`: by default the least of the rows' largest cells."""
    leaf, smallest = vectors.leaf(term), min(vectors.x.smallest, vectors.y.smallest)
    for level, (small_cell, error) in enumerate(_UNDERFLOW):
        if leaf.precision == level and smallest < small_cell:
            unit = unit or min(_least_peak(vectors.x), _least_peak(vectors.y))
            if vectors.n_features * error > 0.1 * precision.TOLERANCES[level] * unit:
                leaf.precision += 1
    return leaf


def _least_peak(points: Points) -> float:
    peaks = points.values.max(axis=1)
    return float(peaks.min(where=peaks > 0, initial=math.inf))


class _OnHistograms(VectorKernel):
    def _check_domain(self, name: str, points: Points, vectors: Vectors) -> None:
        need = "non-negative values, such as counts; shift or clip negative ones"
        self._refuse_cells(name, points, vectors, lambda cells: cells < 0, need)


class Chi2(_OnHistograms):
    """k(x, y) = exp(-gamma sum_i (x_i - y_i)^2 / (x_i + y_i)), with 0/0 = 0.

    For histograms and other non-negative features.

    Parameters
    ----------
    gamma : float

    Examples
    --------
    >>> Chi2()([[1, 2]], [[3, 5]]).round(6)
    array([[0.101701]])
    """

    gamma = Number(POSITIVE, default=1, is_learned=True)

    _values = UNIT

    def _formula(self, vectors: Vectors) -> Node:
        return ops.exp(sum_of_fractions(vectors, Term.CHI2, 1 / float(self.gamma)), -float(self.gamma))

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        return [ops.multiply(value, ops.affine(vectors.leaf(Term.CHI2), -float(self.gamma)))]


class AdditiveChi2(_OnHistograms):
    """k(x, y) = sum_i 2 x_i y_i / (x_i + y_i), with 0/0 = 0.

    For histograms and other non-negative features. Unlike scikit-learn's ``additive_chi2_kernel``, which is
    minus the chi-squared distance, it is positive semi-definite.

    Examples
    --------
    >>> AdditiveChi2()([[1, 0]], [[3, 0]])
    array([[1.5]])
    """

    _values = NON_NEGATIVE_VALUES

    def _formula(self, vectors: Vectors) -> Node:
        return sum_of_fractions(vectors, Term.HARMONIC)
