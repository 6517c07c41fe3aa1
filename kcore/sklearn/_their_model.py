"""A Gaussian process whose kernel is one of scikit-learn's, in terms of that kernel's own theta."""

import math
from typing import Any

import numpy as np

from kcore._bound import BoundKernel
from kcore._lazy import lazy
from kcore._learning.scales import Scales
from kcore._prepare.copies import copied
from kcore._solvers.gaussian_process.inference import Likelihood
from kcore._solvers.gaussian_process.model import Model
from kcore.sklearn._their_kernels import Translation


class TheirModel(Model):
    @lazy
    def _translation(self) -> Translation:
        return Translation.of(self.kernel, self.sample.width)

    @lazy
    def is_foreign(self) -> bool:
        return self._translation.runs_in_python

    @lazy
    def theta(self) -> np.ndarray:
        return self._translation.theta.copy()

    @lazy
    def bounds(self) -> np.ndarray:
        return self._translation.bounds.copy()

    def kernel_at(self, theta: np.ndarray) -> Any:
        """A copy is quicker to make than a clone."""
        if self.is_foreign or np.array_equal(theta, self.theta):
            return super().kernel_at(theta)
        kernel = copied(self.kernel)
        kernel.theta = theta
        return kernel

    def _bound_to(self, kernel: Any) -> BoundKernel:
        return super()._bound_to(Translation.of(kernel, self.sample.width).kernel)

    def _bound_at(self, theta: np.ndarray) -> BoundKernel:
        if all(map(math.isfinite, [*theta.tolist(), *self.theta.tolist()])):
            return self._bound.at(self._translation.theta_map[0] @ theta + self._translation.theta_map[1])
        # An infinite length scale, for one, has a translation that isn't linear.
        return self._bound_to(self.kernel_at(theta))

    def _in_theta(self, found: Likelihood) -> Likelihood:
        jacobian = self._translation.theta_map[0]
        information = None if found.information is None else jacobian.T @ found.information @ jacobian
        return Likelihood(found.value, found.gradient @ jacobian, information, *found[3:])

    def scales(self, sizes: tuple[float, float]) -> Scales:
        """The kernel gets the scales of its translation, and keeps its bounds."""
        jacobian = self._translation.theta_map[0]
        bounds, back = self.bounds, self._translation.inverse_jacobian.T
        theta = self.theta.clip(*bounds.T)
        own = Translation.of(self.kernel_at(theta), self.sample.width).kernel
        found = Scales.of(own, self.sample, sizes, is_free=np.abs(jacobian).sum(axis=1) > 0)
        natural, scans = theta + (found.natural - own.theta) @ back, [scan @ back for scan in found.scans]
        variance, noise, to_spacing = np.round(np.array([found.variance, found.noise, found.to_spacing]) @ back, 9)
        return Scales(natural, scans, variance, noise, bounds, to_spacing)
