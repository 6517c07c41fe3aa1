"""The Matérn family."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

from kcore._plan import ops, precision
from kcore._plan.nodes import Block, Node
from kcore._plan.plan import Plan
from kcore._plan.vectors import Vectors
from kcore._sinks import dense, pairs
from kcore.kernels._parameters import POSITIVE, Number, PerFeature, Range
from kcore.kernels._properties import UNIT
from kcore.kernels._vector import VectorKernel, is_uniform, shared_by_features
from kcore.kernels.exponential import EXP_SENSITIVITY

#: For these nu the kernel is exp(-z) times a polynomial in z.
_POLYNOMIALS: dict[float, list[float]] = {0.5: [1], 1.5: [1, 1], 2.5: [1, 1, 1 / 3], 3.5: [1, 1, 2 / 5, 1 / 15]}
#: Below this the mixture of Gaussians needs too many terms, and SciPy's Bessel function is faster.
_LEAST_MIXTURE_NU = 0.35
#: Above this the kernel is within rounding of its limit.
_GAUSSIAN_NU = 1e16


class Matern(VectorKernel):
    """k(x, y) = 2^(1 - nu) z^nu K_nu(z) / Gamma(nu), with z = sqrt(2 nu) |(x - y) / length_scale|.

    A Gaussian process with this covariance is differentiable fewer than nu times. It is the exponential
    kernel at nu = 0.5 and the Gaussian at infinity. 0.5, 1.5, 2.5 and 3.5 are many times faster than other values.

    Parameters
    ----------
    nu : float
    length_scale : float or one a feature

    Examples
    --------
    >>> Matern(nu=0.5, length_scale=5)([[0, 0]], [[3, 4]]).round(6)
    array([[0.367879]])
    """

    _keyword_only = True

    nu = Number(Range(POSITIVE.low, math.inf, "positive"), default=1.5)
    length_scale = PerFeature(POSITIVE, default=1, is_learned=True)

    _stationary = True
    _values = UNIT

    def is_radial(self) -> bool:
        return is_uniform(self.length_scale)

    def _takes_sparse(self) -> bool:
        return True

    def _falloff(self, vectors: Vectors) -> Any:
        return 1 / self._per_feature("length_scale", vectors)

    def _formula(self, vectors: Vectors) -> Node:
        nu = float(self.nu)
        squared, scale = vectors.squared_distance(1 / self._per_feature("length_scale", vectors), EXP_SENSITIVITY)
        if nu < 0.5:
            squared.keep_small_values()
        if nu > _GAUSSIAN_NU:
            return ops.exp(squared, -scale * scale / 2)
        if nu in _POLYNOMIALS:
            z = ops.affine(ops.sqrt(squared), math.sqrt(2 * nu) * scale)
            return ops.multiply_within(ops.exp(z, -1), ops.polynomial(z, _POLYNOMIALS[nu]), 0, 1)
        if nu >= _LEAST_MIXTURE_NU:
            weights, rates = _gaussian_mixture(nu)
            return ops.clip(ops.exp_mixture(ops.affine(squared, scale * scale), weights, rates), 0, 1)
        return _through_scipy(partial(_bessel_profile, nu), squared, math.sqrt(2 * nu) * scale, vectors)

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        nu, inverse = float(self.nu), 1 / self._per_feature("length_scale", vectors)
        squared, scale = vectors.squared_distance(inverse)
        t = ops.affine(squared, scale * scale)
        if nu > _GAUSSIAN_NU:
            derivative = ops.multiply(value, t)
        elif nu in _POLYNOMIALS:
            z, p = ops.affine(ops.sqrt(squared), math.sqrt(2 * nu) * scale), Polynomial(_POLYNOMIALS[nu])
            derivative = ops.multiply(ops.exp(z, -1), ops.polynomial(z, [0, *(p - p.deriv()).coef]))
        elif nu >= _LEAST_MIXTURE_NU:
            weights, rates = _gaussian_mixture(nu)
            mixture = ops.exp_mixture(t, weights * rates, rates)
            derivative = ops.multiply(mixture, ops.affine(t, 2 * np.average(rates, weights=weights)))
        else:
            derivative = _through_scipy(partial(_bessel_derivative, nu), squared, math.sqrt(2 * nu) * scale, vectors)
        return shared_by_features(derivative, vectors, inverse)


def _gaussian_mixture(nu: float) -> tuple[np.ndarray, np.ndarray]:
    """The kernel is the mean of exp(-r^2 / (2 G)) over G ~ Gamma(shape nu, mean 1).

    This is the trapezoidal rule in log G, which converges exponentially: its error is near 1e-15 for every r.
    """
    step = 1 / math.sqrt(1 / 0.25**2 + nu / 0.7**2)
    reach = 36 / nu + math.sqrt(72 / nu)
    logs = step * np.arange(-math.ceil(reach / step), math.ceil(min(reach, 6) / step))
    log_weights = nu * (logs - np.expm1(logs))
    kept = log_weights > -36
    return np.exp(log_weights[kept]), np.exp(-logs[kept]) / 2


def _bessel_profile(nu: float, log_z: np.ndarray) -> np.ndarray:
    z = np.exp(log_z.clip(-20, 7))
    near_zero = -np.expm1(2 * nu * (log_z.clip(max=0) - math.log(2)) + math.lgamma(1 - nu) - math.lgamma(1 + nu))
    return np.where(log_z < -20, near_zero, 2 * (z / 2) ** nu * special.kv(nu, z) * special.rgamma(nu)).clip(max=1)


def _bessel_derivative(nu: float, log_z: np.ndarray) -> np.ndarray:
    """-z times the profile's slope."""
    z = np.exp(log_z.clip(-20, 7))
    near_zero = 2 * nu * (1 - _bessel_profile(nu, log_z))
    return np.where(log_z < -20, near_zero, 2 * (z / 2) ** nu * z * special.kv(nu - 1, z) * special.rgamma(nu))


def _through_scipy(function: Callable[[np.ndarray], np.ndarray], squared: Node, scale: float, vectors: Vectors) -> Node:
    """A function of log z, with z = scale sqrt(squared): for a small nu, even a z too small for float64 matters."""
    shape = vectors.x.values.shape[0], vectors.y.values.shape[0]
    log_squared = ops.clip(ops.log(squared), -1e6, 1e6)  # the core takes an infinity for an overflow
    plan = Plan([log_squared], shape, precision.DTYPES[precision.DOUBLE], symmetric=False)

    def values(logs: np.ndarray) -> np.ndarray:
        return function(np.where(logs == -1e6, -np.inf, logs / 2 + math.log(scale)))

    return Block(
        lambda rows, columns: values(dense.dense(plan.window(rows, columns))),
        lambda rows, columns: values(pairs.at_pairs(plan, rows, columns)[0]),
    )
