"""The marginal likelihood of a Gaussian process as a function of theta, exact or by neighbours."""

from typing import Any

import numpy as np

from kcore._bound import BoundKernel
from kcore._lazy import lazy
from kcore._learning.scales import Scales
from kcore._prepare.sample import Sample
from kcore._solvers.kriging import exact
from kcore._solvers.kriging.covariance import Covariance, Undefined
from kcore._solvers.kriging.likelihood import Likelihood, likelihood
from kcore._solvers.kriging.ordering import Neighborhoods
from kcore._solvers.kriging.trend import Observations
from kcore.kernels.base import Kernel
from kcore.sklearn._their_kernels import theta_map, translated


class Model:
    """The likelihood of a kcore or scikit-learn kernel, as a function of that kernel's own theta."""

    def __init__(self, kernel: Any, sample: Sample, noise_variances: np.ndarray, observations: Observations) -> None:
        self.kernel, self.sample = kernel, sample
        self.noise_variances, self.observations = noise_variances, observations
        self._theta, self._is_own = kernel.theta, isinstance(kernel, Kernel)
        self.n_dims, self._bound = len(self._theta), self._bound_to(kernel)

    def _bound_to(self, kernel: Any) -> BoundKernel:
        return BoundKernel.of(translated(kernel, self.sample.width), self.sample, is_kept=True).in_float64()

    @lazy
    def _theta_map(self) -> tuple[np.ndarray, np.ndarray]:
        if self._is_own:
            return np.eye(self.n_dims), np.zeros(self.n_dims)
        return theta_map(self.kernel, self.sample.width)

    def kernel_at(self, theta: np.ndarray) -> Any:
        return self.kernel if np.array_equal(theta, self._theta) else self.kernel.clone_with_theta(theta)

    def own_kernel(self, theta: np.ndarray) -> Kernel:
        return translated(self.kernel_at(theta), self.sample.width)

    def covariance(self, theta: np.ndarray, with_gradient: bool = False) -> Covariance:
        if not with_gradient and np.array_equal(theta, self._theta):
            bound = self._bound
        elif self._is_own:
            bound = self._bound.at(theta)
        elif np.isfinite([theta, self._theta]).all():
            bound = self._bound.at(self._theta_map[0] @ theta + self._theta_map[1])
        else:  # such as an infinite length scale, whose translation isn't linear
            bound = self._bound_to(self.kernel_at(theta))
        return Covariance(bound, self.noise_variances, with_gradient)

    def by_neighbors(self, theta: np.ndarray, neighborhoods: Neighborhoods, with_gradient: bool = True) -> Likelihood:
        found = likelihood(self.covariance(theta, with_gradient), self.observations, neighborhoods)
        if not with_gradient:
            return found
        jacobian = self._theta_map[0]
        return found._replace(gradient=found.gradient @ jacobian, information=jacobian.T @ found.information @ jacobian)

    def log_likelihood(self, theta: np.ndarray, with_gradient: bool, neighborhoods: Neighborhoods | None) -> Any:
        """The value, or value and gradient, as scikit-learn returns them. It is exact without neighbourhoods."""
        theta, gradient = np.asarray(theta, np.float64), np.zeros(len(theta))
        try:
            if neighborhoods is not None:
                value, gradient, *_ = self.by_neighbors(theta, neighborhoods, with_gradient)
            else:
                solved = exact.solve(covariance := self.covariance(theta, with_gradient), self.observations)
                value = solved.likelihood
                if with_gradient:
                    gradient = exact.gradient(covariance, solved) @ self._theta_map[0]
        except Undefined:
            value = -np.inf
        return (value, gradient) if with_gradient else value

    def scales(self, sizes: tuple[float, float]) -> Scales:
        """The data's own scales. A scikit-learn kernel gets those of its translation, and keeps its bounds."""
        if isinstance(self.kernel, Kernel):
            return Scales.of(self.kernel, self.sample, sizes)
        jacobian = self._theta_map[0]
        bounds, back = self.kernel.bounds, np.linalg.pinv(jacobian).T
        theta = self.kernel.theta.clip(*bounds.T)
        own = self.own_kernel(theta)
        found = Scales.of(own, self.sample, sizes, is_free=np.abs(jacobian).sum(axis=1) > 0)
        natural, scans = theta + (found.natural - own.theta) @ back, [scan @ back for scan in found.scans]
        variance, noise, to_spacing = np.round(np.array([found.variance, found.noise, found.to_spacing]) @ back, 9)
        return Scales(natural, scans, variance, noise, bounds, to_spacing)
