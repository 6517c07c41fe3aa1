"""A kernel and its measurements, with their likelihood as a function of the kernel's theta."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kcore._bound import BoundKernel, read_rows
from kcore._lazy import lazy
from kcore._learning.scales import Scales
from kcore._prepare.rows import take_rows
from kcore._prepare.sample import Sample
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.inference import Inference, Likelihood
from kcore._solvers.gaussian_process.laplace import Latent
from kcore._solvers.gaussian_process.replicates import Measurements, Observed


class Model:
    #: Whether another library computes some part of the kernel, which only the exact route can afford.
    is_foreign = False

    def __init__(self, kernel: Any, sample: Sample, measurements: Measurements | Latent) -> None:
        """The sample has a row for each site."""
        self.kernel, self.sample, self.measurements = kernel, sample, measurements
        self._bound = self._bound_to(kernel)
        #: It is called after each long step of a fit, to advance a progress bar.
        self.advance: Callable[[int], object] = lambda count: None

    @lazy
    def theta(self) -> np.ndarray:
        return self.kernel.theta

    @lazy
    def bounds(self) -> np.ndarray:
        return self.kernel.bounds

    def _bound_to(self, kernel: Any) -> BoundKernel:
        return BoundKernel.of(kernel, self.sample, is_kept=True).in_float64()

    def _bound_at(self, theta: np.ndarray) -> BoundKernel:
        return self._bound.at(theta)

    def _in_theta(self, found: Likelihood) -> Likelihood:
        """Convert derivatives from the bound kernel's theta."""
        return found

    def at_sites(self, chosen: np.ndarray) -> Self:
        """The model of a sorted array of its sites alone."""
        sample = read_rows(self._bound.kernel, "X", take_rows(self.sample, chosen, shares_objects=True))
        return type(self)(self.kernel, sample, self.measurements.at_sites(chosen))

    def measuring(self, measurements: Measurements | Latent) -> Self:
        """The model of other measurements at the same sites."""
        other = copy.copy(self)
        other.measurements = measurements
        return other

    def scales(self, sizes: tuple[float, float]) -> Scales:
        return Scales.of(self.kernel, self.sample, sizes)

    def kernel_at(self, theta: np.ndarray) -> Any:
        return self.kernel if np.array_equal(theta, self.theta) else self.kernel.clone_with_theta(theta)

    def at(self, theta: np.ndarray, with_gradient: bool = False) -> Observed:
        is_given = not with_gradient and np.array_equal(theta, self.theta)
        return self.measurements.under(self._bound if is_given else self._bound_at(theta), with_gradient)

    def covariance(self, theta: np.ndarray) -> Covariance:
        return self.at(theta).covariance

    def likelihood(self, theta: np.ndarray, inference: Inference, with_gradient: bool = True) -> Likelihood:
        found = self.at(theta, with_gradient).likelihood(inference)
        self.advance(1)
        return self._in_theta(found) if with_gradient else found

    def log_likelihood(self, theta: np.ndarray, inference: Inference, with_gradient: bool) -> Any:
        """The value, or value and gradient, as scikit-learn returns them."""
        try:
            value, gradient, *_ = self.likelihood(np.asarray(theta, np.float64), inference, with_gradient)
        except Undefined:
            value, gradient = -np.inf, np.zeros(len(theta))
        return (value, gradient) if with_gradient else value
