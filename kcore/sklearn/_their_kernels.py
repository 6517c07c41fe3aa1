"""Translating the kernels of sklearn.gaussian_process into kcore's."""

from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as theirs

from kcore._kernel.parts import parts_of
from kcore.kernels.base import Kernel
from kcore.kernels.constant import Constant, White
from kcore.kernels.dot_product import Linear
from kcore.kernels.exponential import Periodic
from kcore.kernels.foreign import InPython
from kcore.kernels.matern import Matern
from kcore.kernels.radial import RationalQuadratic


def translated(kernel: Any, n_features: int | None) -> Kernel:
    """The equivalent kcore kernel, whose theta is linear in the given kernel's.

    Types must match exactly, because a subclass may compute something else.
    """
    kind = type(kernel)
    if isinstance(kernel, Kernel):
        return kernel
    if kind in (theirs.Sum, theirs.Product):
        first, second = (translated(part, n_features) for part in (kernel.k1, kernel.k2))
        return first + second if kind is theirs.Sum else first * second
    if kind is theirs.Exponentiation and kernel.exponent in range(1, 100):
        return translated(kernel.kernel, n_features) ** int(kernel.exponent)
    if kind is theirs.ConstantKernel:
        return Constant(_numbers(kernel.constant_value))
    if kind is theirs.WhiteKernel and np.size(kernel.noise_level) == 1:
        return White(_numbers(kernel.noise_level))
    if kind is theirs.DotProduct:
        return Constant(_numbers(kernel.sigma_0) ** 2) + Linear()
    if kind in (theirs.RBF, theirs.Matern):
        return Matern(nu=getattr(kernel, "nu", np.inf), length_scale=_finite(_numbers(kernel.length_scale)))
    if kind is theirs.RationalQuadratic and np.size(kernel.length_scale) == 1:
        alpha = _numbers(kernel.alpha)
        return RationalQuadratic(a=2 * alpha * _numbers(kernel.length_scale) ** 2, alpha=alpha)
    if kind is theirs.ExpSineSquared and n_features == 1:
        return Periodic(_numbers(kernel.periodicity), length_scale=_numbers(kernel.length_scale))
    return InPython(kernel, values=np.exp(kernel.theta) if kernel.n_dims else None, is_white=kind is theirs.WhiteKernel)


def runs_in_python(kernel: Kernel) -> bool:
    """Whether scikit-learn computes some part of this translation."""
    return any(isinstance(part, InPython) for part in parts_of(kernel))


def theta_map(kernel: Any, n_features: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The translation's theta is J @ theta + offset. Returns J, whose entries are whole numbers, and the offset."""
    origin = np.zeros(kernel.n_dims)
    offset, *others = (
        translated(kernel.clone_with_theta(theta) if len(theta) else kernel, n_features).theta
        for theta in (origin, *-np.eye(len(origin)))
    )
    return np.reshape([offset - other for other in others], (len(others), len(offset))).T.round(), offset


def _numbers(value: Any) -> Any:
    return float(np.ravel(value)[0]) if np.size(value) == 1 else np.ravel(value).astype(np.float64)


def _finite(length_scale: Any) -> Any:
    """An infinite length scale leaves its feature out. So does this one, for any data below 1e30."""
    return np.where(np.isposinf(length_scale), 1e45, length_scale)[()]
