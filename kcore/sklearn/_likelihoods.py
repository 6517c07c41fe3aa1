"""The marginal likelihood of a Gaussian process as a function of theta, exact or by neighbours."""

from typing import Any

import numpy as np

from kcore._lazy import lazy
from kcore._learning.scales import Scales
from kcore._prepare.sample import Sample
from kcore._prepare.side import Side
from kcore._solvers.kriging import exact
from kcore._solvers.kriging.covariance import Covariance, Undefined
from kcore._solvers.kriging.likelihood import Likelihood, likelihood
from kcore._solvers.kriging.ordering import Neighborhoods
from kcore._solvers.kriging.trend import Observations
from kcore.kernels.base import Kernel
from kcore.sklearn._their_kernels import jacobian, translated


class Model:
    """The likelihood of a kcore or scikit-learn kernel, as a function of that kernel's own theta."""

    def __init__(self, kernel: Any, sample: Sample, ridges: np.ndarray, observations: Observations) -> None:
        self.kernel, self.sample, self.ridges, self.observations = kernel, sample, ridges, observations
        self._theta = kernel.theta

    @lazy
    def _jacobian(self) -> np.ndarray:
        return jacobian(self.kernel, self.sample.width)

    def kernel_at(self, theta: np.ndarray) -> Any:
        return self.kernel if np.array_equal(theta, self._theta) else self.kernel.clone_with_theta(theta)

    def own_kernel(self, theta: np.ndarray) -> Kernel:
        return translated(self.kernel_at(theta), self.sample.width)

    def covariance(self, theta: np.ndarray, with_gradient: bool = False) -> Covariance:
        return Covariance.of(self.own_kernel(theta), self.sample, self.ridges, with_gradient)

    def by_neighbors(self, theta: np.ndarray, neighborhoods: Neighborhoods, with_gradient: bool = True) -> Likelihood:
        found = likelihood(self.covariance(theta, with_gradient), self.observations, neighborhoods)
        if not with_gradient:
            return found
        own = self._jacobian
        return found._replace(gradient=found.gradient @ own, information=own.T @ found.information @ own)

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
                    gradient = exact.gradient(covariance, solved) @ self._jacobian
        except Undefined:
            value = -np.inf
        return (value, gradient) if with_gradient else value

    def scales(self, sizes: tuple[float, float]) -> Scales:
        """The data's own scales. A scikit-learn kernel gets those of its translation, and keeps its bounds."""
        if isinstance(self.kernel, Kernel):
            return Scales.of(self.kernel, Side(self.sample), sizes)
        bounds, back = self.kernel.bounds, np.linalg.pinv(self._jacobian).T
        theta = self.kernel.theta.clip(*bounds.T)
        own = self.own_kernel(theta)
        found = Scales.of(own, Side(self.sample), sizes, is_free=np.abs(self._jacobian).sum(axis=1) > 0)
        natural, scans = theta + (found.natural - own.theta) @ back, [scan @ back for scan in found.scans]
        variance, noise, to_spacing = np.round(np.array([found.variance, found.noise, found.to_spacing]) @ back, 9)
        return Scales(natural, scans, variance, noise, bounds, to_spacing)
