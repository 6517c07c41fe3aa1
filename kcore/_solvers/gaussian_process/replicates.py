"""Measurements at one site collapse exactly to their weighted mean, whose noise is smaller.

The likelihood is that of the means, times that of the scatter about them, which only the noise explains.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.inference import Inference, Likelihood, Posterior
from kcore._solvers.gaussian_process.trend import Observations


class Measurements(NamedTuple):
    observations: Observations
    #: For each row, the noise that is known, beside any in the kernel.
    noise_variances: np.ndarray
    #: For each row, the number of its site. None if each row is a site.
    sites: np.ndarray | None = None

    def at_sites(self, chosen: np.ndarray) -> "Measurements":
        """For a sorted array of sites."""
        rows = chosen if self.sites is None else np.flatnonzero(np.isin(self.sites, chosen))
        sites = None if self.sites is None else np.searchsorted(chosen, self.sites[rows])
        observations = self.observations._replace(columns=self.observations.columns[rows])
        return Measurements(observations, self.noise_variances[rows], sites)

    def under(self, bound: BoundKernel, with_gradient: bool = False) -> "Observed":
        """The kernel is bound to the sites."""
        if self.sites is None:
            return Observed(Covariance(bound, self.noise_variances, with_gradient), self.observations)
        return Collapsed(self, Covariance(bound, np.zeros(bound.shape[0]), with_gradient))


class Observed:
    """What an inference sees of the measurements, at one theta."""

    def __init__(self, covariance: Covariance, observations: Observations) -> None:
        self.covariance, self.observations = covariance, observations

    def likelihood(self, inference: Inference) -> Likelihood:
        return self.of_all_rows(inference.likelihood(self.covariance, self.observations), inference)

    def posterior(self, inference: Inference) -> tuple[Likelihood, Posterior]:
        found, posterior = inference.posterior(self.covariance, self.observations)
        return self.of_all_rows(found, inference), posterior

    def of_all_rows(self, found: Likelihood, inference: Inference) -> Likelihood:
        """The likelihood of the measurements, given that of the observations."""
        return found

    def dual_of_all_rows(self, dual: np.ndarray) -> np.ndarray:
        """Likewise for K^-1 times the targets."""
        return dual

    def diagonal_of_all_rows(self, diagonal: np.ndarray) -> np.ndarray:
        """And for the diagonal of K^-1."""
        return diagonal


class Collapsed(Observed):
    def __init__(self, measurements: Measurements, own: Covariance) -> None:
        """`own` is the kernel's covariance, with no other noise."""
        (columns, coefficients), known, sites = measurements
        assert sites is not None
        in_kernel = own.marginals.variances - own.between_rows.diagonals().T
        noise, self._slopes, self._sites = in_kernel[sites, 0] + known, in_kernel[:, 1:], sites
        is_repeated = np.bincount(sites)[sites] > 1
        if (lacks_noise := is_repeated & ~(noise > 0)).any():
            raise Undefined(own, sites[lacks_noise.argmax()])
        # A row that is alone at its site has no scatter, and may have no noise.
        self._precisions = 1 / np.where(is_repeated, noise, 1)
        self._shares = self._precisions / self._totals(self._precisions)[sites]
        self._averaging = sparse.csr_array((self._shares, (sites, np.arange(len(sites)))))
        means = self._averaging @ columns
        self._scatter = (columns - means[sites])[:, : coefficients.shape[1]]
        self._is_even = np.array_equal(known, known[np.unique(sites, return_index=True)[1]][sites])
        squared_shares = self._totals(self._shares**2)
        others = self._totals(self._shares**2 * noise) - in_kernel[:, 0]
        covariance = Covariance(own.bound, others, own.with_gradient, (squared_shares[:, None] - 1) * self._slopes)
        super().__init__(covariance, Observations(means, coefficients))

    def _totals(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._sites, values)

    def of_all_rows(self, found: Likelihood, inference: Inference) -> Likelihood:
        precisions, slopes, (n_rows, n_targets) = self._precisions, self._slopes, self._scatter.shape
        squares, freedom = precisions * np.square(self._scatter).sum(axis=1), 1 - self._shares
        log_variances = np.log(self._totals(precisions)).sum() - np.log(precisions).sum()
        constant = (n_rows - len(slopes)) * math.log(2 * math.pi)
        value = found.value - (squares.sum() + n_targets * (log_variances + constant)) / 2
        mean_square = (found.mean_square * len(slopes) + squares.sum() / n_targets) / n_rows
        in_noise = self._totals(precisions * (squares - n_targets * freedom)) / 2
        if slopes.any() and not self._is_even:  # the kernel's noise evens out the weights, and so moves the means
            dual = inference.solve(self.covariance, found.trend.residuals(self.observations.columns))
            in_noise += np.einsum("it,it->i", dual, self._averaging @ (precisions[:, None] * self._scatter))
        information = found.information
        if information is not None:
            information = information + n_targets / 2 * (slopes.T * self._totals(freedom * precisions**2)) @ slopes
        return Likelihood(value, found.gradient + in_noise @ slopes, information, mean_square, found.trend)

    def dual_of_all_rows(self, dual: np.ndarray) -> np.ndarray:
        return self._averaging.T @ dual + self._precisions[:, None] * self._scatter

    def diagonal_of_all_rows(self, diagonal: np.ndarray) -> np.ndarray:
        return self._shares**2 * diagonal[self._sites] + self._precisions * (1 - self._shares)
