"""Kernels that compare features relative to their size."""

from kcore._core.codes import Term
from kcore._plan import ops
from kcore._plan.nodes import Node
from kcore._plan.points import Points
from kcore._plan.vectors import Vectors
from kcore.kernels._parameters import FRACTION, POSITIVE, Number, PerFeature
from kcore.kernels._properties import NON_NEGATIVE_VALUES, UNIT
from kcore.kernels._vector import VectorKernel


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
            return ops.affine(vectors.leaf(Term.RELATIVE).keep_small_values(), -gamma / vectors.n_features, 1)
        return ops.affine(vectors.leaf(Term.CANBERRA, gamma).keep_small_values(), -1 / vectors.n_features, 1)

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        gamma = self._per_feature("gamma", vectors)
        if isinstance(gamma, float):
            return [ops.affine(value, 1, -1)]
        columns = vectors.columns_with(gamma)
        return [ops.affine(column.leaf(Term.RELATIVE), -g / vectors.n_features) for column, g in columns]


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
        return ops.exp(vectors.leaf(Term.CHI2), -self._per_feature("gamma", vectors))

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
        return vectors.leaf(Term.HARMONIC)
