"""Exponentials of distances."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from kcore._graph import ops
from kcore._graph.bytecode import Weight, cell
from kcore._graph.codes import Source
from kcore._graph.coefficients import Coefficient
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import CustomGradient, DecreasingInDistance, Node
from kcore._graph.pullbacks import pulled_back_by
from kcore._graph.terms import ABSOLUTE, COSINE_PRODUCT, GAUSSIAN, POWERED, SCALED, SQUARED
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._kernel.parameters import EXPONENT, POSITIVE, Integer, Number, PerFeature
from kcore._kernel.properties import PSD, UNIT, Interval, Traits
from kcore.kernels.vector import VectorKernel, is_uniform

EXP_SENSITIVITY = 1 / math.e  # the maximum of t exp(-t), which bounds the effect of a relative error in t


class RBF(VectorKernel):
    """The radial basis function kernel, `k(x, y) = exp(-sum_i gamma_i |x_i - y_i|^beta)`.

    `beta=2` gives the Gaussian kernel, and `beta=1` gives scikit-learn's Laplacian kernel.

    Parameters
    ----------
    gamma : float or array, optional
        The rate of decay with distance: one number, or one per feature. The default is `1 / n_features`.
    beta : float
        The exponent, above 0 and at most 2.

    Examples
    --------
    >>> RBF(0.1)([[1.7e9]], [[1.7e9 + 3]]).round(6)
    array([[0.40657]])
    """

    gamma = PerFeature(POSITIVE, default=None, is_learned=True).in_length(lambda kernel: -kernel.beta)
    beta = Number(EXPONENT, default=2)

    def _traits(self, n_features: int | None) -> Traits:
        return Traits(PSD, UNIT, is_stationary=True, is_radial=bool(self.beta == 2) and is_uniform(self.gamma))

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return self.beta in (1, 2)

    def _falloff(self, vectors: Vectors) -> Any:
        # For beta <= 2, the ball of the beta-norm lies inside the Euclidean one.
        gamma = self._per_feature("gamma", vectors)
        if isinstance(gamma, float):
            return 1.0
        scales = (gamma / gamma.max()) ** (1 / float(self.beta))
        return scales if scales.min() > 1e-100 else None

    def _formula(self, vectors: Vectors, gamma: Coefficient) -> Node:
        # A scalar stays outside the sum, so that other kernels can share it.
        weights, scale = (Coefficient(1), gamma) if gamma.is_scalar else (gamma, Coefficient(1))
        if self.beta == 1:
            # Sparse input skips the weights, which would take memory in proportion to the number of features.
            total = vectors.distance(
                ABSOLUTE, None if vectors.is_sparse and gamma.is_scalar else weights, EXP_SENSITIVITY
            )
        elif self.beta != 2:
            total = vectors.leaf(POWERED, weights, self.beta).keep_small_values()
        elif gamma.is_scalar:
            total = vectors.distance(SQUARED, None, EXP_SENSITIVITY)
        else:
            total = vectors.distance(SCALED, gamma**0.5, EXP_SENSITIVITY)
        return ops.decay(total, scale)


class ANOVA(VectorKernel):
    """The ANOVA kernel, `k(x, y) = (sum_i exp(-gamma_i (x_i - y_i)^2))^degree`.

    The features' similarities are added rather than multiplied, so one feature that differs can't hide those that
    agree.

    Parameters
    ----------
    gamma : float or array, optional
        The rate of decay with distance: one number, or one per feature. The default is `1 / n_features`.
    degree : int
        The largest number of features that interact in one term.

    Examples
    --------
    >>> ANOVA(1, degree=2)([[0, 0]], [[0, 100]])
    array([[1.]])
    """

    gamma = PerFeature(POSITIVE, default=None, is_learned=True).in_length(-2)
    degree = Integer(1, 10**6, default=1)

    def _traits(self, n_features: int | None) -> Traits:
        is_bounded = n_features is not None and self.degree * math.log(n_features) < 700
        peak = float(n_features) ** int(self.degree) if is_bounded and n_features else math.inf
        return Traits(PSD, Interval(0, peak), is_stationary=True)

    def _formula(self, vectors: Vectors, gamma: Coefficient) -> Node:
        value = ops.power(vectors.leaf(GAUSSIAN, gamma), self.degree)
        return DecreasingInDistance(value, vectors.scaled_distance(gamma**0.5), is_monotone=False)


class Periodic(VectorKernel):
    """The periodic kernel, `k(x, y) = exp(-2 sum_i sin^2(pi (x_i - y_i) / period_i) / length_scale^2)`.

    Each feature is periodic on its own. scikit-learn's `ExpSineSquared` takes the sine of the Euclidean distance
    instead. That is the same kernel for one feature, but it is not positive definite for more.

    Parameters
    ----------
    period : float or array
        The distance after which the kernel repeats: one number, or one per feature.
    length_scale : float
        The smaller it is, the faster the kernel falls within one period.

    Examples
    --------
    >>> Periodic(24)([[1.0]], [[25.0], [13.0]]).round(6)
    array([[1.      , 0.135335]])
    """

    period = PerFeature(POSITIVE, default=1, is_learned=True).in_length()
    length_scale = Number(POSITIVE, default=1, is_learned=True)
    _TRAITS = Traits(PSD, UNIT, is_stationary=True)

    def _formula(self, vectors: Vectors, period: Coefficient, length_scale: Coefficient) -> Node:
        if length_scale.holds(_is_long):
            circle = vectors.encoded(_on_circle, period.recipe, n_features=2 * vectors.n_features)
            chords, scale = circle.squared_distance(1 / length_scale, EXP_SENSITIVITY)
            exponent = ops.affine(chords, -scale * scale / 2)
        else:  # it would magnify the rounding of the coordinates on the circle
            exponent = ops.affine(_squared_sines(vectors, period, 1 / length_scale), -2)
        if period.exponents:  # a chord is twice the sine of half its angle
            turns = (vectors.column(i).leaf(ABSOLUTE, 1 / period[i]) for i in range(vectors.n_features))
            squares = reduce(ops.add, (ops.power(ops.sinpi(turn, 1), 2) for turn in turns))
            exponent = CustomGradient(exponent, ops.affine(squares, (-2 * (1 / length_scale) ** 2).detached))
        return ops.exp(exponent)


def _is_long(length_scale: float) -> bool:
    return length_scale > 0.005


_cos_and_sin_of_turns = sides.elementwise(partial(ops.cospi, scale=2), partial(ops.sinpi, scale=2))


def _along_circle(adjoint: np.ndarray, values: np.ndarray, period: Any) -> np.ndarray:
    (cos, sin), (in_cos, in_sin) = np.hsplit(_on_circle(values, period), 2), np.hsplit(adjoint, 2)
    return (in_sin * cos - in_cos * sin) * (2 * math.pi / period)


@pulled_back_by(_along_circle)
def _on_circle(values: np.ndarray, period: Any) -> np.ndarray:
    turns = np.fmod(values, period, dtype=np.result_type(values, np.float64)) / period
    return np.hstack(tuple(_cos_and_sin_of_turns(turns.astype(np.float64, copy=False))))


def _squared_sines(vectors: Vectors, period: Coefficient, scale: Coefficient) -> Node:
    """From the shorter way round the circle, which is either direct or by its far end. Neither way cancels."""
    places = vectors.encoded(_within_period, period.recipe, n_features=2 * vectors.n_features)
    x, y = ([cell(source, channel) for channel in range(2)] for source in (Source.X_ROW, Source.Y_ROW))
    arc = ops.minimum(ops.absolute(ops.subtract(x[0], y[0])), ops.add(x[1], y[1]))
    sine = ops.sine(ops.multiply(arc, Weight((math.pi / period).detached)))
    return Interpreted.of(places, vectors.n_features, ops.power(ops.affine(sine, scale), 2))


def _pull_within_period(adjoint: np.ndarray, values: np.ndarray, period: Any) -> np.ndarray:
    direct, to_end = np.hsplit(adjoint, 2)
    return direct - to_end * np.sign(np.hsplit(_within_period(values, period), 2)[0])


@pulled_back_by(_pull_within_period)
def _within_period(values: np.ndarray, period: Any) -> np.ndarray:
    """Each value's exact offset from the nearest multiple of the period, and how far that is from half a period."""
    offsets = np.fmod(values, period, dtype=np.result_type(values, np.float64))
    offsets -= np.sign(offsets) * (abs(offsets) > period / 2) * period
    return np.hstack([offsets, period / 2 - abs(offsets)], dtype=np.float64)


class Wavelet(VectorKernel):
    """The wavelet kernel, `k(x, y) = prod_i h((x_i - y_i) / scale_i)`, with `h(t) = cos(1.75 t) exp(-t^2 / 2)`.

    It is positive definite, although it takes negative values (Zhang, Zhou and Jiao, 2004).

    Parameters
    ----------
    scale : float or array
        The width of the wavelet: one number, or one per feature.

    Examples
    --------
    >>> Wavelet()([[0.0]], [[1.0]]).round(6)
    array([[-0.108112]])
    """

    scale = PerFeature(POSITIVE, default=1, is_learned=True).in_length()
    _TRAITS = Traits(PSD, Interval(-1, 1), is_stationary=True)

    def _formula(self, vectors: Vectors, scale: Coefficient) -> Node:
        squared, factor = vectors.squared_distance(1 / scale, EXP_SENSITIVITY)
        waves = vectors.leaf(COSINE_PRODUCT, 1.75 / math.pi * (1 / scale))
        return ops.multiply_within(ops.decay(squared, factor * factor / 2), waves, -1, 1)
