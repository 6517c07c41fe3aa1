"""The Matérn family."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from scipy import special

from kcore._graph import ops
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import DecreasingInDistance, Node
from kcore._graph.piecewise import Table, tabulate
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._kernel.parameters import POSITIVE, Number, PerFeature, Range
from kcore._kernel.properties import PSD, UNIT, Traits
from kcore._kernel.tabulated import tabulated
from kcore.kernels.exponential import EXP_SENSITIVITY
from kcore.kernels.vector import VectorKernel, is_uniform

#: For these nu the kernel is exp(-z) times a polynomial in z.
_POLYNOMIALS: dict[float, list[float]] = {0.5: [1], 1.5: [1, 1], 2.5: [1, 1, 1 / 3], 3.5: [1, 1, 2 / 5, 1 / 15]}
#: Below this the mixture of Gaussians needs too many terms, and SciPy's Bessel function is faster.
_MIN_MIXTURE_NU = 0.35
#: Above this nu, the kernel equals the Gaussian kernel to within rounding.
_GAUSSIAN_NU = 1e16
#: Tables end at the argument 2**_TOP, where the tabulated function has underflowed to 0.
_TOP = 20
#: A slope in the points is t f'(t) over the distance, so it needs relative accuracy down to the argument 2**_BOTTOM.
_BOTTOM = -130


class Matern(VectorKernel):
    """The Matérn kernel, `k(x, y) = 2^(1 - nu) z^nu K_nu(z) / Gamma(nu)`.

    Here `z = sqrt(2 nu) |(x - y) / length_scale|`, and `K_nu` is the modified Bessel function of the second kind. For a
    large matrix, all values of `nu` are about equally fast.

    Parameters
    ----------
    nu : float
        The smoothness. A Gaussian process with this covariance has derivatives of every order below `nu`. 0.5 gives the
        exponential kernel, and infinity gives the Gaussian kernel.
    length_scale : float or array
        The unit in which distances are measured: one number, or one per feature.

    Examples
    --------
    >>> Matern(nu=0.5, length_scale=5)([[0, 0]], [[3, 4]]).round(6)
    array([[0.367879]])
    """

    _keyword_only = True

    nu = Number(Range(POSITIVE.low, math.inf, "positive"), default=1.5)
    length_scale = PerFeature(POSITIVE, default=1, is_learned=True).in_length()
    _takes_sparse = True

    def _traits(self, n_features: int | None) -> Traits:
        return Traits(PSD, UNIT, is_stationary=True, is_radial=is_uniform(self.length_scale))

    def _falloff(self, vectors: Vectors) -> Any:
        return 1 / self._per_feature("length_scale", vectors)

    def _formula(self, vectors: Vectors, length_scale: Coefficient) -> Node:
        z = ops.affine(vectors.scaled_distance(1 / length_scale), math.sqrt(2 * min(float(self.nu), _GAUSSIAN_NU)))
        return DecreasingInDistance(self._values(vectors, length_scale), z, is_monotone=True)

    def _values(self, vectors: Vectors, length_scale: Coefficient) -> Node:
        nu = float(self.nu)
        squared, scale = vectors.squared_distance(1 / length_scale, EXP_SENSITIVITY)
        if nu > _GAUSSIAN_NU:
            return ops.decay(squared, scale * scale / 2)
        if nu in _POLYNOMIALS:
            z = ops.affine(ops.sqrt(squared), math.sqrt(2 * nu) * scale)
            return ops.multiply_within(ops.decay(z, 1), ops.polynomial(z, _POLYNOMIALS[nu]), 0, 1)
        whole = squared.keep_small_values() if nu < 0.5 else squared
        if nu >= _MIN_MIXTURE_NU:
            mixture = _gaussian_mixture(nu, vectors.are_moving)
            direct = ops.clip(ops.exp_mixture(ops.affine(whole, scale * scale), *mixture), 0, 1)
        else:
            scale = math.sqrt(2 * nu) * scale
            direct = _through_scipy(nu, whole, scale)
        return tabulated(squared, scale * scale, partial(_table, nu), direct)


@lru_cache(16)
def _table(nu: float) -> Table | None:
    """Tabulate the kernel against the squared distance, or against z^2 for a small nu.

    The slopes get a table of their own, built from the derivative's formula.
    """
    table = tabulate(partial(_profile, nu, False), _TOP)
    if table is None:
        return None
    own = cache(partial(tabulate, partial(_profile, nu, True), _TOP, _BOTTOM))
    return replace(table, low=0, high=1, slopes=lambda: slopes.rows if (slopes := own()) else table.slopes())


def _profile(nu: float, is_slope: bool, t: np.ndarray) -> np.ndarray:
    """Return the tabulated function f(t), or t f'(t) if `is_slope`."""
    if nu < _MIN_MIXTURE_NU:
        return _bessel_slope(nu, np.log(t) / 2) / 2 if is_slope else _bessel_profile(nu, np.log(t) / 2)
    weights, rates = _gaussian_mixture(nu, is_slope)
    (mean,) = sides.elementwise(lambda s: ops.exp_mixture(s, weights * rates if is_slope else weights, rates))(t)
    return -np.average(rates, weights=weights) * t * mean if is_slope else mean


def _gaussian_mixture(nu: float, is_for_slopes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and rates that write the kernel as a mixture of Gaussians.

    The kernel is the mean of exp(-r^2 / (2 G)) over G ~ Gamma(shape nu, mean 1). The trapezoidal rule in log G
    converges exponentially, and its error here is near 1e-15 for every r. A narrow Gaussian adds more to the slope than
    to the value, by a factor of 1 / sqrt(G), so slopes need more of those.
    """
    step = 1 / math.sqrt(1 / 0.25**2 + nu / 0.7**2)
    depth = max(36, nu * min(-_BOTTOM * math.log(2), 36 / max(nu - 0.5, 0.1))) if is_for_slopes else 36
    reach = depth / nu + math.sqrt(2 * depth / nu)
    logs = step * np.arange(-math.ceil(reach / step), math.ceil(min(reach, 6) / step))
    log_weights = nu * (logs - np.expm1(logs))
    kept = log_weights > -depth
    return np.exp(log_weights[kept]), np.exp(-logs[kept]) / 2


def _log_drop(nu: float, log_z: np.ndarray) -> np.ndarray:
    """Return log(1 - k) for a tiny z."""
    return 2 * nu * (log_z.clip(max=0) - math.log(2)) + math.lgamma(1 - nu) - math.lgamma(1 + nu)


def _bessel_profile(nu: float, log_z: np.ndarray) -> np.ndarray:
    z = np.exp(log_z.clip(-20, 7))
    near_zero = -np.expm1(_log_drop(nu, log_z))
    return np.where(log_z < -20, near_zero, 2 * (z / 2) ** nu * special.kv(nu, z) * special.rgamma(nu)).clip(max=1)


def _bessel_slope(nu: float, log_z: np.ndarray) -> np.ndarray:
    """Return the kernel's derivative with respect to log z."""
    z = np.exp(log_z.clip(-20, 7))
    near_zero = 2 * nu * np.exp(_log_drop(nu, log_z))
    return -np.where(log_z < -20, near_zero, 2 * (z / 2) ** nu * z * special.kv(nu - 1, z) * special.rgamma(nu))


def _through_scipy(nu: float, squared: Node, scale: Coefficient) -> Node:
    """Evaluate the kernel with SciPy. It works from log z, since for a small nu even a z that underflows matters."""
    # log(0) is clipped, since the core would mistake the infinity for an overflow.
    log_z = ops.add(ops.clip(ops.log(squared), -1e6, 1e6), ops.log(ops.constant(scale)), 0.5)

    profile, slope = (partial(_of_clipped_log, function, nu) for function in (_bessel_profile, _bessel_slope))
    return sides.in_python(profile, log_z, slope=sides.in_python(slope, log_z))


def _of_clipped_log(function: Callable[[float, np.ndarray], np.ndarray], nu: float, logs: np.ndarray) -> np.ndarray:
    return function(nu, np.where(logs < -4e5, -np.inf, logs))
