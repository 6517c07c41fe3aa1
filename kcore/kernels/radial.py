"""Kernels of a power of the Euclidean distance r."""

from kcore._graph import ops
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Node
from kcore._graph.terms import SQUARED
from kcore._graph.vectors import Vectors
from kcore._kernel.parameters import EXPONENT, POSITIVE, Number
from kcore._kernel.properties import CPD, NON_POSITIVE_VALUES, PSD, UNIT, Traits
from kcore.kernels.exponential import EXP_SENSITIVITY
from kcore.kernels.vector import VectorKernel

_ONLY_CPD = "it is only conditionally positive definite"


class _OfDistancePower(VectorKernel):
    _TRAITS = Traits(PSD, UNIT, is_stationary=True, is_radial=True)
    _takes_sparse = True


def _distance_power(vectors: Vectors, beta: float, sensitivity: float = 1.0) -> Node:
    beta = float(beta)
    squared = vectors.distance(SQUARED, None, sensitivity * beta / 2)
    if beta < 1:
        # With so low a power, even a square that underflows would affect the result.
        squared = squared.keep_small_values()
    return ops.power(squared, beta / 2)


class PoweredExponential(_OfDistancePower):
    """The powered exponential kernel, `k(x, y) = exp(-gamma r^beta)`, where r is the Euclidean distance.

    `beta=1` gives the exponential kernel, which kernlab calls Laplacian.

    Parameters
    ----------
    gamma : float, optional
        The rate of decay with distance. The default is `1 / n_features`.
    beta : float
        The exponent, above 0 and at most 2.

    Examples
    --------
    >>> PoweredExponential(1)([[0, 0]], [[3, 4]]).round(6)
    array([[0.006738]])
    """

    gamma = Number(POSITIVE, default=None, is_learned=True).in_length(lambda kernel: -kernel.beta)
    beta = Number(EXPONENT, default=1)

    def _falloff(self, vectors: Vectors) -> float:
        return 1.0

    def _formula(self, vectors: Vectors, gamma: Coefficient) -> Node:
        return ops.decay(_distance_power(vectors, self.beta, EXP_SENSITIVITY), gamma)


class RationalQuadratic(_OfDistancePower):
    """The rational quadratic kernel, `k(x, y) = (1 + r^beta / a)^-alpha`, where r is the Euclidean distance.

    It is a mixture of RBF kernels of many widths, so it has a heavy tail. To match scikit-learn's `RationalQuadratic`,
    set `a = 2 * alpha * length_scale**2`.

    Parameters
    ----------
    a : float
        The scale of `r^beta`. A larger value gives a wider kernel.
    alpha : float
        The rate at which the tail decays. A smaller value gives a heavier tail.
    beta : float
        The exponent of the distance, above 0 and at most 2.

    Examples
    --------
    >>> RationalQuadratic(a=25)([[0, 0]], [[3, 4]])
    array([[0.5]])
    """

    _keyword_only = True

    a = Number(POSITIVE, default=1, is_learned=True).in_length(lambda kernel: kernel.beta)
    alpha = Number(POSITIVE, default=1, is_learned=True)
    beta = Number(EXPONENT, default=2)

    def _falloff(self, vectors: Vectors) -> float:
        return 1.0

    def _formula(self, vectors: Vectors, a: Coefficient, alpha: Coefficient) -> Node:
        distance = _distance_power(vectors, self.beta, EXP_SENSITIVITY)
        if alpha.is_always(1):
            return ops.divide(ops.constant(1), ops.affine(distance, 1 / a, 1))
        return ops.decay(ops.log1p(distance, 1 / a), alpha)


class _NegatedDistance(_OfDistancePower):
    """The base of kernels -f(r), where f(0) = 0 and f is negative definite."""

    _TRAITS = Traits(CPD, NON_POSITIVE_VALUES, is_stationary=True, is_radial=True, caveat=_ONLY_CPD)


class Power(_NegatedDistance):
    """The power kernel, `k(x, y) = -r^beta`, where r is the Euclidean distance.

    It is only conditionally positive definite, which is enough for SVMs and kernel PCA.

    Parameters
    ----------
    beta : float
        The exponent, above 0 and at most 2.

    Examples
    --------
    >>> Power()([[0, 0]], [[3, 4]])
    array([[-5.]])
    """

    beta = Number(EXPONENT, default=1)

    def _formula(self, vectors: Vectors) -> Node:
        return ops.affine(_distance_power(vectors, self.beta), -1)


class Log(_NegatedDistance):
    """The logarithmic kernel, `k(x, y) = -log(1 + gamma r^beta)`, where r is the Euclidean distance.

    It is only conditionally positive definite, which is enough for SVMs and kernel PCA.

    Parameters
    ----------
    gamma : float
        A positive factor on `r^beta`.
    beta : float
        The exponent, above 0 and at most 2.

    Examples
    --------
    >>> Log()([[0, 0]], [[3, 4]]).round(6)
    array([[-1.791759]])
    """

    gamma = Number(POSITIVE, default=1, is_learned=True).in_length(lambda kernel: -kernel.beta)
    beta = Number(EXPONENT, default=1)

    def _formula(self, vectors: Vectors, gamma: Coefficient) -> Node:
        return ops.affine(ops.log1p(_distance_power(vectors, self.beta), gamma), -1)
