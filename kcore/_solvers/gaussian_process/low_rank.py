"""The covariance as F F' + R, where F comes from landmarks, and Vecchia's approximation stands for the remainder R.

The columns of F act as a trend whose coefficients have a standard normal prior (Gyger, Furrer and Sigrist 2026).
"""

import copy
import math
from typing import NamedTuple

import numpy as np

from kcore._bound import BoundKernel
from kcore._chunks import row_slices
from kcore._prepare.support import sample_indices
from kcore._solvers.gaussian_process import low_rank_gradient
from kcore._solvers.gaussian_process.covariance import NUGGET, Covariance, Undefined
from kcore._solvers.gaussian_process.factor import inverse_root
from kcore._solvers.gaussian_process.inference import Likelihood
from kcore._solvers.gaussian_process.ordering import Neighborhoods
from kcore._solvers.gaussian_process.trend import Estimate, Observations
from kcore._solvers.linalg import add_square, cholesky, combined, divide, solved, times
from kcore._solvers.low_rank import partial_cholesky

_MIN_CANDIDATES, _CANDIDATES_PER_LANDMARK = 10_000, 8
_VALUES_AT_ONCE = 1 << 23


def choose_landmarks(covariance: Covariance, rank: int) -> np.ndarray:
    """By randomly pivoted Cholesky on a sample of the rows. There are fewer if the kernel's own rank is lower."""
    n_candidates = max(_MIN_CANDIDATES, _CANDIDATES_PER_LANDMARK * rank)
    rows = sample_indices(len(covariance.noise_variances), n_candidates, seed=0)
    if not rank:
        return rows[:0]
    among = covariance.noiseless.take(rows, rows)
    return rows[partial_cholesky(among, rank, np.random.default_rng(0), "pivoted", progress=False).pivots]


class Features:
    """The rows of F: the kernel's values at the landmarks, whitened by the factor of those among the landmarks."""

    def __init__(self, covariance: Covariance, landmarks: np.ndarray) -> None:
        self.covariance, self.landmarks = covariance, landmarks
        matrix = self._values(covariance.noiseless.take(landmarks))
        matrix.ravel()[:: len(landmarks) + 1] *= 1 + NUGGET
        self.cholesky_factor = covariance.cholesky(matrix, landmarks) if len(landmarks) else matrix
        self.observed = self.at(covariance.noiseless)

    def under(self, covariance: Covariance) -> "Features":
        """For a covariance that differs only in the noise."""
        other = copy.copy(self)
        other.covariance = covariance
        return other

    def at(self, bound: BoundKernel) -> np.ndarray:
        """For the rows of X, where Y is the observed rows."""
        return divide(self._values(bound).T, self.cholesky_factor).T

    def _values(self, bound: BoundKernel) -> np.ndarray:
        values = np.empty((bound.shape[0], len(self.landmarks)))
        if values.size and not bound.take(slice(None), self.landmarks).fill(values):
            raise Undefined(self.covariance)
        return values


class Coefficients(NamedTuple):
    """The posterior of the features' coefficients."""

    #: A row for each feature, and a column for each of the data's.
    means: np.ndarray
    #: The lower Cholesky factor of the inverse of their covariance.
    cholesky_factor: np.ndarray


class Precision:
    """The inverse of F F' + R by Woodbury's identity, where R^-1 = U' U for a sparse `root` U."""

    def __init__(self, features: Features, neighborhoods: Neighborhoods) -> None:
        self.features, self.neighborhoods, F = features, neighborhoods, features.observed
        self.root, self.logdet_of_rest = inverse_root(features.covariance.without_gradient(), neighborhoods, F)
        inner = np.eye(F.shape[1], order="F")
        for rows in self.long_slices() if F.size else ():
            add_square(inner, combined(self.root[rows], F))
        self.cholesky_factor, failed = inner, cholesky(inner)
        if failed or not np.isfinite(self.cholesky_factor).all():
            raise Undefined(features.covariance, features.landmarks[failed - 1] if failed else None)

    def long_slices(self) -> list[slice]:
        return row_slices(len(self.features.observed), len(self.features.landmarks), _VALUES_AT_ONCE)

    def whitened(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The standardised residuals of the columns, and the features' coefficients in them."""
        F, residuals = self.features.observed, combined(self.root, columns)
        means = np.zeros((F.shape[1], columns.shape[1]))
        for _ in range(2 if F.size else 0):  # the second round mends the rounding of the normal equations
            means += solved(self.cholesky_factor, times(F.T, self.root.T @ residuals) - means)
            residuals = combined(self.root, columns - times(F, means))
        return residuals, means

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return self.root.T @ self.whitened(columns)[0]

    def diagonal(self) -> np.ndarray:
        F, transposed = self.features.observed, self.root.T.tocsr()
        diagonal = transposed.power(2).sum(axis=1)
        axes = divide(np.eye(F.shape[1], order="F"), self.cholesky_factor, transposed=True)
        for some in row_slices(F.shape[1], len(F), _VALUES_AT_ONCE):
            explained = combined(transposed, combined(self.root, times(F[:, : some.stop], axes[: some.stop, some])))
            diagonal -= np.einsum("ir,ir->i", explained, explained)
        return diagonal

    def gradient(self, targets: np.ndarray, signs: np.ndarray) -> np.ndarray:
        return low_rank_gradient.gradient(self, targets, signs)

    def coefficients(self, columns: np.ndarray) -> Coefficients:
        return Coefficients(self.whitened(columns)[1], self.cholesky_factor)

    @np.errstate(over="ignore", invalid="ignore")
    def likelihood(self, observations: Observations) -> Likelihood:
        whitened, n_targets = np.vstack(self.whitened(observations.columns)), observations.n_targets
        if not np.isfinite(products := np.einsum("ih,ic->hc", whitened[:, n_targets:], whitened)).all():
            raise Undefined(self.features.covariance)
        trend, n_values = Estimate.of(observations, products), len(observations.columns) * n_targets
        squares = np.square(trend.residuals(whitened)).sum()
        half_logdet = np.log(self.cholesky_factor.diagonal()).sum() + self.logdet_of_rest / 2
        value = -(squares + n_values * math.log(2 * math.pi)) / 2 - n_targets * half_logdet
        return Likelihood(value, np.empty(0), None, squares / n_values, trend)
