"""Kernels of a power of the Euclidean distance r."""

from kcore._core.codes import Term
from kcore._plan import ops
from kcore._plan.nodes import Node
from kcore._plan.vectors import Vectors
from kcore.kernels._parameters import EXPONENT, POSITIVE, Number
from kcore.kernels._properties import NON_POSITIVE_VALUES, UNIT, Definiteness
from kcore.kernels._vector import VectorKernel
from kcore.kernels.exponential import EXP_SENSITIVITY


class _OfDistancePower(VectorKernel):
    _stationary = True

    def is_radial(self) -> bool:
        return True

    def _takes_sparse(self) -> bool:
        return True


def _distance_power(vectors: Vectors, beta: float, sensitivity: float = 1.0) -> Node:
    beta = float(beta)
    squared = vectors.distance(Term.SQUARED, None, sensitivity * beta / 2)
    if beta < 1:
        # So low a power lifts a square that has underflowed back into view.
        squared.keep_small_values()
    return ops.power(squared, beta / 2)


def _saturated(u: Node) -> Node:
    return ops.divide(u, ops.affine(u, 1, 1))


class PoweredExponential(_OfDistancePower):
    """k(x, y) = exp(-gamma r^beta), with r the Euclidean distance.

    At beta = 1 it is the exponential kernel, which kernlab calls Laplacian.

    Parameters
    ----------
    gamma : float, optional
        The default is 1 / n_features.
    beta : float
        Above 0 and at most 2.

    Examples
    --------
    >>> PoweredExponential(1)([[0, 0]], [[3, 4]]).round(6)
    array([[0.006738]])
    """

    gamma = Number(POSITIVE, default=None, is_learned=True)
    beta = Number(EXPONENT, default=1)

    _values = UNIT

    def _falloff(self, vectors: Vectors) -> float:
        return 1.0

    def _formula(self, vectors: Vectors) -> Node:
        return ops.exp(_distance_power(vectors, self.beta, EXP_SENSITIVITY), -self._per_feature("gamma", vectors))

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        return [ops.multiply(value, ops.affine(_distance_power(vectors, self.beta), -float(self.gamma)))]


class RationalQuadratic(_OfDistancePower):
    """k(x, y) = (1 + r^beta / a)^-alpha, with r the Euclidean distance.

    A mixture of RBF kernels of many widths, so its tail is heavy. scikit-learn's has
    a = 2 alpha length_scale^2.

    Parameters
    ----------
    a, alpha : float
    beta : float
        Above 0 and at most 2.

    Examples
    --------
    >>> RationalQuadratic(a=25)([[0, 0]], [[3, 4]])
    array([[0.5]])
    """

    _keyword_only = True

    a = Number(POSITIVE, default=1, is_learned=True)
    alpha = Number(POSITIVE, default=1, is_learned=True)
    beta = Number(EXPONENT, default=2)

    _values = UNIT

    def _falloff(self, vectors: Vectors) -> float:
        return 1.0

    def _formula(self, vectors: Vectors) -> Node:
        distance = _distance_power(vectors, self.beta, EXP_SENSITIVITY)
        if self.alpha == 1:
            return ops.divide(ops.constant(1), ops.affine(distance, 1 / float(self.a), 1))
        return ops.exp(ops.log1p(distance, 1 / float(self.a)), -float(self.alpha))

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        u = ops.affine(_distance_power(vectors, self.beta), 1 / float(self.a))
        factor = _saturated(u) if name == "a" else ops.affine(ops.log1p(u), -1)
        return [ops.multiply(value, ops.affine(factor, self.alpha))]


class _NegatedDistance(_OfDistancePower):
    """Minus a function of r that is 0 at 0, and negative definite."""

    _values = NON_POSITIVE_VALUES
    _caveat = "it is only conditionally positive definite"

    def _definiteness(self, n_features: int | None) -> Definiteness:
        return Definiteness.CPD


class Power(_NegatedDistance):
    """k(x, y) = -r^beta, with r the Euclidean distance.

    Only conditionally positive definite, which is enough for SVMs and kernel PCA.

    Parameters
    ----------
    beta : float
        Above 0 and at most 2.

    Examples
    --------
    >>> Power()([[0, 0]], [[3, 4]])
    array([[-5.]])
    """

    beta = Number(EXPONENT, default=1)

    def _formula(self, vectors: Vectors) -> Node:
        return ops.affine(_distance_power(vectors, self.beta), -1)


class Log(_NegatedDistance):
    """k(x, y) = -log(1 + gamma r^beta), with r the Euclidean distance.

    Only conditionally positive definite, which is enough for SVMs and kernel PCA.

    Parameters
    ----------
    gamma : float
    beta : float
        Above 0 and at most 2.

    Examples
    --------
    >>> Log()([[0, 0]], [[3, 4]]).round(6)
    array([[-1.791759]])
    """

    gamma = Number(POSITIVE, default=1, is_learned=True)
    beta = Number(EXPONENT, default=1)

    def _formula(self, vectors: Vectors) -> Node:
        return ops.affine(ops.log1p(_distance_power(vectors, self.beta), self.gamma), -1)

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        return [ops.affine(_saturated(ops.affine(_distance_power(vectors, self.beta), self.gamma)), -1)]
