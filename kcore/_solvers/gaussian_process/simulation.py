"""Draws of the field at very many rows, in linear memory.

The prior is drawn at the observed and the new rows together. Kriging such a draw from its observed part leaves an error
that is distributed as the real one (Matheron's rule).
"""

import math

import numpy as np

from kcore._blas import serial_blas
from kcore._bound import BoundKernel
from kcore._chunks import slices
from kcore._machine import usable_memory
from kcore._prepare.stacking import stacked
from kcore._prepare.support import sample_indices
from kcore._solvers.gaussian_process.covariance import NUGGET, Covariance
from kcore._solvers.gaussian_process.factor import inverse_root, unwhitened
from kcore._solvers.gaussian_process.inference import Posterior
from kcore._solvers.gaussian_process.low_rank import Features, choose_landmarks
from kcore._solvers.gaussian_process.ordering import Neighborhoods
from kcore._solvers.gaussian_process.prediction import Predictor, posterior, prior_spread
from kcore._solvers.gaussian_process.replicates import Observed
from kcore._solvers.gaussian_process.trend import Observations
from kcore._solvers.linalg import add_product

#: Rows times rank squared: for the prior's first low rank, and for the highest that is tried if that is too rough.
_USUAL_WORK, _MAX_WORK, _MIN_RANK = 2e9, 2e11, 32
_DRAWS_TO_CHECK, _ROWS_TO_CHECK = 24, 256
#: The errors' variance may be too large by this fraction, or by so many of its own standard errors.
_EXCESS, _CHANCE = 0.05, 3
_VALUES_AT_ONCE, _MIN_DRAWS_AT_ONCE = 1 << 24, 16


class Prior:
    """The field without its noise, as a low rank plus neighbours."""

    def __init__(self, bound: BoundKernel, n_neighbors: int) -> None:
        """The kernel is bound to the rows with themselves."""
        own, noiseless = (prior_spread(bound, "variances", has_noise) for has_noise in (True, False))
        nuggets = NUGGET * (noiseless + 1e-3 * (own.mean() or 1))
        self._covariance = Covariance(bound, nuggets - (own - noiseless))
        self._neighborhoods = Neighborhoods.of(self._covariance.search, min(n_neighbors, len(own) - 1))
        self.take_rank(max(_MIN_RANK, int(math.sqrt(_USUAL_WORK / len(own)))))

    def take_rank(self, rank: int) -> None:
        self._features = Features(self._covariance, choose_landmarks(self._covariance, rank)).observed
        self._root, self._rank = inverse_root(self._covariance, self._neighborhoods, self._features)[0], rank

    def refine(self) -> bool:
        """Raise the rank. Returns False if the kernel, the time or the memory rules that out."""
        n_rows, rank = self._features.shape
        highest = int(min(4 * rank, n_rows, math.sqrt(_MAX_WORK / n_rows), usable_memory() / 48 / n_rows))
        if can_refine := self._rank == rank < highest:
            self.take_rank(highest)
        return can_refine

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        n_rows, rank = self._features.shape
        rest = unwhitened(self._root, self._neighborhoods.order, rng.standard_normal((n_rows, count)))
        return add_product(rest, self._features, rng.standard_normal((rank, count)))


class Simulator:
    def __init__(self, bound: BoundKernel, observed: Observed, fitted: Posterior) -> None:
        """The kernel is bound to the new and the observed rows. The observations are about their fitted trend."""
        self.bound, self.posterior, self.inference = bound, fitted, fitted.inference(lambda _: observed.covariance)
        self.covariance, self.observations = observed.covariance, observed.observations
        self.deviations = np.sqrt(self.covariance.noise_at(np.arange(bound.shape[1])))

    @serial_blas()
    def draws(
        self,
        basis: np.ndarray,
        of_coefficients: np.ndarray,
        shape: tuple[int, int, int],
        n_neighbors: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """By row, target and draw. `of_coefficients` is the covariance of the trend's."""
        (new, sites), (n_rows, n_targets, n_samples) = self.bound.samples, shape
        prior = Prior(BoundKernel.of(self.bound.kernel, stacked(sites, new)).in_float64(), n_neighbors)
        while (excess := self._excess(prior, basis)) > 1 and prior.refine():
            pass
        errors = np.empty((n_rows, n_targets * n_samples))
        for some in slices(errors.shape[1], max(_MIN_DRAWS_AT_ONCE, _VALUES_AT_ONCE // sum(self.bound.shape))):
            predictor, errors[:, some] = self._drawn(prior, count := some.stop - some.start, rng)
            of_draws, kriged = np.hsplit(predictor.krige(self.bound, None, basis)[0], [count])
            errors[:, some] -= of_draws
        errors *= np.sqrt(predictor.shrinkage(self.bound, basis) / excess)[:, None]
        if basis.size:
            of_trend = rng.multivariate_normal(np.zeros(basis.shape[1]), of_coefficients, errors.shape[1], "ignore")
            add_product(errors, basis - kriged[:, n_targets:], of_trend.T)
        means = posterior(None, kriged, None, basis, self.observations.coefficients, of_coefficients)[0]
        return np.add(draws := errors.reshape(shape), means[:, :, None], out=draws)

    def _drawn(self, prior: Prior, count: int, rng: np.random.Generator) -> tuple[Predictor, np.ndarray]:
        """A predictor whose first columns are draws of the measurements, and the same draws at the new rows."""
        measured, at_new = np.split(prior.draws(count, rng), [len(self.deviations)])
        measured += self.deviations[:, None] * rng.standard_normal(measured.shape)
        columns, coefficients = self.observations
        observations = Observations(np.hstack([measured, columns]), np.pad(coefficients, [(0, 0), (count, 0)]))
        extended = self.posterior.preceded_by(measured, self.inference, self.covariance)
        return extended.predictor(lambda: (self.covariance, observations)), at_new

    def _excess(self, prior: Prior, basis: np.ndarray) -> float:
        """The factor by which the prior's approximation inflates the errors' variances, or 1 if it shows none."""
        bound = self.bound.of_rows(rows := sample_indices(len(basis), _ROWS_TO_CHECK, seed=0))
        predictor, at_new = self._drawn(prior, _DRAWS_TO_CHECK, np.random.default_rng(0))
        kriged, explained = predictor.krige(bound, "variances", basis[rows])
        noiseless = prior_spread(bound, "variances", has_noise=False)
        expected = (noiseless - explained).clip(min=0) / predictor.shrinkage(bound, basis[rows])
        expected += 100 * NUGGET * (noiseless.max() or 1)
        ratios = (np.square(at_new[rows] - kriged[:, :_DRAWS_TO_CHECK]) / expected[:, None]).mean(axis=0)
        allowed = max(_EXCESS, _CHANCE * ratios.std() / math.sqrt(len(ratios)))
        return float(ratios.mean()) if ratios.mean() > 1 + allowed else 1.0
