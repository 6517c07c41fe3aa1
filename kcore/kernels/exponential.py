"""Exponentials of distances."""

import math
from typing import Any

import numpy as np

from kcore._core.codes import Term
from kcore._plan import ops
from kcore._plan.nodes import Node, Values
from kcore._plan.plan import Plan
from kcore._plan.vectors import Vectors
from kcore._sinks import dense
from kcore.kernels._parameters import EXPONENT, POSITIVE, Integer, Number, PerFeature
from kcore.kernels._properties import UNIT, Interval
from kcore.kernels._vector import VectorKernel, is_uniform

EXP_SENSITIVITY = 1 / math.e  # the most that t exp(-t) can be


class RBF(VectorKernel):
    """k(x, y) = exp(-sum_i gamma_i |x_i - y_i|^beta).

    The Gaussian kernel at beta = 2, and scikit-learn's Laplacian at beta = 1.

    Parameters
    ----------
    gamma : float or one a feature, optional
        The default is 1 / n_features.
    beta : float
        Above 0 and at most 2.

    Examples
    --------
    >>> RBF(0.1)([[1.7e9]], [[1.7e9 + 3]]).round(6)
    array([[0.40657]])
    """

    gamma = PerFeature(POSITIVE, default=None, is_learned=True)
    beta = Number(EXPONENT, default=2)

    _stationary = True
    _values = UNIT

    def is_radial(self) -> bool:
        return bool(self.beta == 2) and is_uniform(self.gamma)

    def _takes_sparse(self) -> bool:
        return self.beta in (1, 2)

    def _falloff(self, vectors: Vectors) -> Any:
        # For beta <= 2, the ball of the beta-norm lies inside the Euclidean one.
        gamma = self._per_feature("gamma", vectors)
        if isinstance(gamma, float):
            return 1.0
        scales = (gamma / gamma.max()) ** (1 / float(self.beta))
        return scales if scales.min() > 1e-100 else None

    def _formula(self, vectors: Vectors) -> Node:
        return ops.exp(self._exponent(vectors, self._per_feature("gamma", vectors)))

    def _exponent(self, vectors: Vectors, gamma: Any) -> Node:
        # A scalar stays outside the sum, so that other kernels can share it.
        weights, scale = (1.0, gamma) if isinstance(gamma, float) else (gamma, 1.0)
        if self.beta == 1:
            # Sparse rows can do without weights, which would take memory in proportion to their width.
            is_plain = vectors.is_sparse and isinstance(gamma, float)
            total = vectors.distance(Term.ABSOLUTE, None if is_plain else weights, EXP_SENSITIVITY)
        elif self.beta != 2:
            total = vectors.leaf(Term.POWERED, weights, self.beta).keep_small_values()
        elif isinstance(gamma, float):
            total = vectors.distance(Term.SQUARED, None, EXP_SENSITIVITY)
        else:
            total = vectors.distance(Term.SCALED, np.sqrt(gamma), EXP_SENSITIVITY)
        return ops.affine(total, -scale)

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        gamma = self._per_feature("gamma", vectors)
        if isinstance(gamma, float):
            return [ops.multiply(value, self._exponent(vectors, gamma))]
        return [ops.multiply(value, self._exponent(column, g)) for column, g in vectors.columns_with(gamma)]


class ANOVA(VectorKernel):
    """k(x, y) = (sum_i exp(-gamma_i (x_i - y_i)^2))^degree.

    Features add up instead of multiplying, so one that differs can't hide those that agree.

    Parameters
    ----------
    gamma : float or one a feature, optional
        The default is 1 / n_features.
    degree : int
        The most features that interact.

    Examples
    --------
    >>> ANOVA(1, degree=2)([[0, 0]], [[0, 100]])
    array([[1.]])
    """

    gamma = PerFeature(POSITIVE, default=None, is_learned=True)
    degree = Integer(1, 10**6, default=1)

    _stationary = True

    def _range(self, n_features: int | None) -> Interval:
        is_bounded = n_features is not None and self.degree * math.log(n_features) < 700
        return Interval(0, float(n_features) ** int(self.degree) if is_bounded and n_features else math.inf)

    def _formula(self, vectors: Vectors) -> Node:
        return ops.power(vectors.leaf(Term.GAUSSIAN, self._per_feature("gamma", vectors)), self.degree)

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        gamma = self._per_feature("gamma", vectors)
        slope = ops.affine(ops.power(vectors.leaf(Term.GAUSSIAN, gamma), self.degree - 1), self.degree)
        exponents = (ops.affine(column.leaf(Term.SQUARED), -g) for column, g in vectors.columns_with(gamma))
        return [ops.multiply(slope, ops.multiply(exponent, ops.exp(exponent))) for exponent in exponents]


class Periodic(VectorKernel):
    """k(x, y) = exp(-2 sum_i sin^2(pi (x_i - y_i) / period_i) / length_scale^2).

    Each feature is periodic on its own. scikit-learn's ExpSineSquared takes the sine of the Euclidean
    distance instead, which is the same for one feature and is not positive definite for more.

    Parameters
    ----------
    period : float or one a feature
    length_scale : float

    Examples
    --------
    >>> Periodic(24)([[1.0]], [[25.0], [13.0]]).round(6)
    array([[1.      , 0.135335]])
    """

    period = PerFeature(POSITIVE, default=1, is_learned=True)
    length_scale = Number(POSITIVE, default=1, is_learned=True)

    _stationary = True
    _values = UNIT

    def _formula(self, vectors: Vectors) -> Node:
        # On the unit circle, a chord is twice the sine of half its angle.
        chords, scale = self._on_circle(vectors).squared_distance(1 / float(self.length_scale), EXP_SENSITIVITY)
        return ops.exp(chords, -scale * scale / 2)

    def _on_circle(self, vectors: Vectors) -> Vectors:
        period = self._per_feature("period", vectors)
        # A short length scale magnifies the rounding of the coordinates.
        on_circle = _on_circle if self.length_scale > 0.005 else _on_circle_in_long_double
        return vectors.encoded(lambda values: on_circle(values, period))

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        inverse = 1 / float(self.length_scale)
        if name == "length_scale":
            chords, scale = self._on_circle(vectors).squared_distance(inverse)
            return [ops.multiply(value, ops.affine(chords, scale * scale))]
        slope = ops.affine(value, 2 * math.pi * inverse * inverse)
        periods = vectors.columns_with(self._per_feature("period", vectors))
        turns = (column.leaf(Term.ABSOLUTE, 1 / period) for column, period in periods)
        return [ops.multiply(slope, ops.multiply(turn, ops.sinpi(turn, 2))) for turn in turns]


def _on_circle(values: np.ndarray, period: Any) -> np.ndarray:
    turns = np.fmod(values, period, dtype=np.float64) / period
    node, coordinates = Values(turns.reshape(1, -1)), np.empty((2, 1, turns.size))
    plan = Plan([ops.cospi(node, 2), ops.sinpi(node, 2)], (1, turns.size), turns.dtype, symmetric=False)
    dense.fill(plan, list(coordinates))
    return np.hstack([each.reshape(turns.shape) for each in coordinates])


def _on_circle_in_long_double(values: np.ndarray, period: Any) -> np.ndarray:
    angles = np.fmod(values, period, dtype=np.longdouble) / period * (2 * np.arccos(np.longdouble(-1)))
    return np.hstack([np.cos(angles), np.sin(angles)])


class Wavelet(VectorKernel):
    """k(x, y) = prod_i h((x_i - y_i) / scale_i), with h(t) = cos(1.75 t) exp(-t^2 / 2).

    Positive definite, though it takes negative values (Zhang, Zhou and Jiao, 2004).

    Parameters
    ----------
    scale : float or one a feature

    Examples
    --------
    >>> Wavelet()([[0.0]], [[1.0]]).round(6)
    array([[-0.108112]])
    """

    scale = PerFeature(POSITIVE, default=1, is_learned=True)

    _stationary = True
    _values = Interval(-1, 1)

    def _formula(self, vectors: Vectors) -> Node:
        inverse = 1 / self._per_feature("scale", vectors)
        squared, scale = vectors.squared_distance(inverse, EXP_SENSITIVITY)
        waves = vectors.leaf(Term.COSINE_PRODUCT, 1.75 / math.pi * inverse)
        return ops.multiply_within(ops.exp(squared, -scale * scale / 2), waves, -1, 1)

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        scales = vectors.columns_with(self._per_feature("scale", vectors))
        gaps = [column.leaf(Term.ABSOLUTE, 1 / scale) for column, scale in scales]
        bells = [ops.exp(ops.power(t, 2), -0.5) for t in gaps]
        factors = [ops.multiply(bell, ops.cospi(t, 1.75 / math.pi)) for t, bell in zip(gaps, bells, strict=True)]
        derivatives = []
        for t, bell, others in zip(gaps, bells, ops.products_of_others(factors), strict=True):
            from_wave = ops.multiply(others, ops.multiply(bell, ops.sinpi(t, 1.75 / math.pi)))
            derivatives.append(ops.multiply(t, ops.add(ops.multiply(value, t), from_wave, 1, 1.75)))
        return derivatives
