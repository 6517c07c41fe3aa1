"""Translating the kernels of sklearn.gaussian_process into kcore's."""

import copy
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as theirs

from kcore._bound import fingerprint
from kcore._kernel.parts import parts_of
from kcore._lazy import Cache, lazy
from kcore.kernels.base import Kernel
from kcore.kernels.constant import Constant, White
from kcore.kernels.dot_product import Linear
from kcore.kernels.exponential import Periodic
from kcore.kernels.foreign import InPython
from kcore.kernels.matern import Matern
from kcore.kernels.radial import RationalQuadratic

_translations: "Cache[Translation]" = Cache(32)


class Translation:
    """One of scikit-learn's kernels as kcore's, with what a fit needs to know of it. None of this may be changed."""

    def __init__(self, given: Any, n_features: int | None) -> None:
        self._given, self._n_features, self.kernel = given, n_features, translated(given, n_features)
        self.runs_in_python = runs_in_python(self.kernel)

    @staticmethod
    def of(kernel: Any, n_features: int | None) -> "Translation":
        """It is kept for the next fit, since reading scikit-learn's kernels takes as long as a small fit does."""
        key = fingerprint(kernel, theirs.Kernel), n_features
        if (known := _translations.get(key)) is not None:
            return known
        found = Translation(kernel, n_features)
        if key[0] is None or found.runs_in_python:
            return found
        found._given = copy.deepcopy(kernel)
        return _translations.keep(key, found)

    @lazy
    def theta(self) -> np.ndarray:
        return self._given.theta

    @lazy
    def bounds(self) -> np.ndarray:
        return self._given.bounds

    @lazy
    def theta_map(self) -> tuple[np.ndarray, np.ndarray]:
        return _theta_map(self._given, self._n_features)

    @lazy
    def inverse_jacobian(self) -> np.ndarray:
        return np.linalg.pinv(self.theta_map[0])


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


def _theta_map(kernel: Any, n_features: int | None) -> tuple[np.ndarray, np.ndarray]:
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
