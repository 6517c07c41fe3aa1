"""Laplace's method: about the posterior's mode, classes or counts act as Gaussian targets with a noise for each row.

Each step of Newton's method is a regression on those working targets (Rasmussen and Williams 2006, chapter 3).
"""

import math
from typing import NamedTuple

import numpy as np

from kcore._bound import BoundKernel
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.inference import Inference, Likelihood, Posterior, WithTrend
from kcore._solvers.gaussian_process.replicates import Measurements, Observed
from kcore._solvers.gaussian_process.responses import Responses
from kcore._solvers.gaussian_process.trend import Observations

#: Steps are measured by their square under the curvatures. Below the second size, one that doesn't shrink is rounding.
_TIGHT, _ROUNDING = 1e-18, 1e-7
#: With more sites, a factorisation serves further steps for as long as they shrink by this factor.
_FEW_SITES, _MAX_REUSES, _SHRINKING = 150, 8, 0.4
_OVERSHOOT = 1.25
#: An approximation changes with the noise, so steps of up to this size for each site may never settle.
_UNSETTLED, _PATIENCE = 0.02, 3


class Latent:
    """Measurements of a latent field. It remembers the latest mode, from which the search for the next one starts."""

    def __init__(
        self, responses: Responses, basis: np.ndarray, max_iterations: int, mode: np.ndarray | None = None
    ) -> None:
        self.responses, self.basis, self.max_iterations = responses, basis, max_iterations
        self.mode, self.tolerance = responses.start() if mode is None else mode, _TIGHT

    def working(self, mode: np.ndarray | None = None) -> Measurements:
        """The regression that stands for the responses near this field, which is by default the latest mode."""
        mode = self.mode if mode is None else mode
        slopes, curvatures = self.responses.linearized(mode)
        coefficients = self.basis.T @ mode[:, None] / len(mode)  # since a few working targets can be huge
        return Measurements(
            Observations.of((mode + slopes / curvatures)[:, None], self.basis, coefficients), 1 / curvatures
        )

    @property
    def observations(self) -> Observations:
        return self.working().observations

    @property
    def noise_variances(self) -> np.ndarray:
        return self.working().noise_variances

    def at_sites(self, chosen: np.ndarray) -> "Latent":
        return Latent(self.responses.at_sites(chosen), self.basis[chosen], self.max_iterations, self.mode[chosen])

    def collapsed(self, sites: np.ndarray) -> "Latent":
        """Given the number of each row's site."""
        first = np.unique(sites, return_index=True)[1]
        return Latent(self.responses.collapsed(sites), self.basis[first], self.max_iterations)

    def under(self, bound: BoundKernel, with_gradient: bool = False) -> "Linearized":
        return Linearized(self, bound, with_gradient)


class _Step(NamedTuple):
    change: np.ndarray
    size: float


class Linearized(Observed):
    """Its covariance and observations are the working ones. They move to the mode once an inference is given."""

    def __init__(self, latent: Latent, bound: BoundKernel, with_gradient: bool) -> None:
        self.latent, self.mode = latent, latent.mode
        observations, noise_variances, _ = latent.working(self.mode)
        super().__init__(Covariance(bound, noise_variances, with_gradient), observations)
        #: What `posterior` has added to the working targets.
        self.shifts = np.zeros(len(self.mode))

    def likelihood(self, inference: Inference) -> Likelihood:
        found, inverse = self._at_mode(inference)
        if self.covariance.with_gradient:
            # The mode moves with theta, and the determinant with the mode. That adds (K^-1 pulls)' dK (K^-1 targets).
            targets, pulls = self.observations.columns[:, :1], self._pulls(inverse.factored.diagonal())[:, None]
            both = inverse.residuals(np.hstack([targets + pulls, pulls]))
            found = found._replace(gradient=inverse.factored.gradient(both, np.array([1.0, -1.0])))
        inference.forget()
        return found

    def posterior(self, inference: Inference) -> tuple[Likelihood, Posterior]:
        found, inverse = self._at_mode(inference)
        if self.latent.responses.allows_for_skew:  # to first order, these take the mode to the mean
            self.shifts = self._pulls(inverse.diagonal())
            self.observations.columns[:, 0] += self.shifts
        working, posterior = inference.posterior(self.covariance, self.observations)
        return found._replace(trend=working.trend), posterior

    def leverages(self, inference: Inference) -> np.ndarray:
        """How far each site's fitted value follows its own response."""
        return 1 - self._converged(inference).factored.diagonal() * self.covariance.noise_variances

    def cavities(self, inference: Inference) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of the field at each site, given the others' working targets."""
        inverse = self._converged(inference)
        noise = self.covariance.noise_variances
        variances = (1 / inverse.diagonal() - noise).clip(min=0)
        inference.forget()
        return self.mode - variances * self.latent.responses.slopes(self.mode), variances

    def _pulls(self, precisions: np.ndarray) -> np.ndarray:
        noise = self.covariance.noise_variances
        return -self.latent.responses.skews(self.mode) * (noise * (1 - noise * precisions)).clip(min=0) / 2

    def _at_mode(self, inference: Inference) -> tuple[Likelihood, WithTrend]:
        inverse, responses = self._converged(inference), self.latent.responses
        found, (slopes, curvatures) = inverse.factored.likelihood(self.observations), responses.linearized(self.mode)
        as_gaussian = (np.log(curvatures / (2 * math.pi)) - slopes**2 / curvatures).sum() / 2
        value = found.value - as_gaussian + responses.log_density(self.mode)
        return found._replace(value=value, mean_square=1.0), inverse

    def _converged(self, inference: Inference) -> WithTrend:
        latent, sizes = self.latent, [math.inf]
        while True:
            inverse = WithTrend(inference.factored(self.covariance), latent.basis)
            sizes.append((step := self._step(inverse, self.mode)).size)
            is_stuck = min(sizes[:-_PATIENCE], default=math.inf) / 2 < min(sizes) < _UNSETTLED * len(self.mode)
            is_done = step.size < latent.tolerance or sizes[-2] / 4 < step.size < _ROUNDING
            if is_done or is_stuck or len(sizes) > latent.max_iterations:
                latent.mode = self.mode
                return inverse
            self.mode = self._further(inverse, self.mode + step.change, step.size)
            del inverse  # or two factors would be held at once
            self.observations, noise_variances, _ = latent.working(self.mode)
            self.covariance = self.covariance.with_noise(noise_variances)

    def _further(self, inverse: WithTrend, mode: np.ndarray, size: float) -> np.ndarray:
        for _ in range(_MAX_REUSES if len(mode) > _FEW_SITES else 0):
            if (step := self._step(inverse, mode)).size > _SHRINKING * size:
                break
            mode, size = mode + step.change, step.size
            if size < self.latent.tolerance:
                break
        return mode

    @np.errstate(over="ignore", invalid="ignore")
    def _step(self, inverse: WithTrend, mode: np.ndarray) -> _Step:
        """Towards the fit to the working targets, for as long as the responses curve about as the noise has it."""
        responses, noise = self.latent.responses, self.covariance.noise_variances
        slopes = responses.slopes(mode)
        change = noise * (slopes - inverse.solve((mode + noise * slopes)[:, None])[:, 0])
        if not math.isfinite(expected := change @ (change / noise)):
            raise Undefined(self.covariance)
        fraction, seen = 1.0, change @ (slopes - responses.slopes(mode + change))
        size = max(expected, seen)
        while not seen <= _OVERSHOOT * expected + _ROUNDING:
            seen = change @ (slopes - responses.slopes(mode + (fraction := fraction / 2) * change))
        return _Step(fraction * change, size)
