"""The likelihood and the predictions from a Cholesky factor of the whole matrix."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from kcore._blas import safe_for_cholesky
from kcore._bound import BoundKernel, allocate
from kcore._chunks import row_slices, slices
from kcore._core.cpu import min_pivot
from kcore._solvers.gram import finite_matrix
from kcore._solvers.kriging.covariance import Covariance, Undefined
from kcore._solvers.kriging.posterior import Spread
from kcore._solvers.kriging.trend import Estimate, Observations

_STRIPE = 128
_VALUES_AT_ONCE = 1 << 23


class Solved(NamedTuple):
    likelihood: float
    cholesky_factor: np.ndarray
    #: K^-1 times the targets minus their trend, and K^-1 times the trend's basis.
    dual: np.ndarray
    dual_basis: np.ndarray
    #: The mean square of the standardised residuals.
    mean_square: float
    trend: Estimate


def solve(covariance: Covariance, observations: Observations) -> Solved:
    columns, n_targets, noise_variances = observations.columns, observations.n_targets, covariance.noise_variances
    n = len(columns)
    matrix = allocate((n, n), columns.dtype, 'Use method="neighbors".')
    if not covariance.bound.fill(matrix):
        raise Undefined(covariance)
    matrix.ravel()[:: n + 1] += noise_variances
    # As in scikit-learn, any positive pivot will do; but without noise, a tiny one is only rounding.
    cholesky_factor = covariance.cholesky(matrix, range(n), min_pivot * (noise_variances == 0))
    solved = lapack.dpotrs(cholesky_factor, columns, lower=True)[0]
    # SciPy's BLAS or none: NumPy has its own, whose threads would compete.
    trend = Estimate.of(observations, np.einsum("ih,ic->hc", observations.basis, solved))
    dual = trend.residuals(solved)
    per_target = np.log(cholesky_factor.diagonal()).sum() + n / 2 * math.log(2 * math.pi)
    squares = np.einsum("it,it->", trend.residuals(columns), dual)
    likelihood = -squares / 2 - n_targets * per_target
    return Solved(likelihood, cholesky_factor, dual, solved[:, n_targets:], squares / dual.size, trend)


def gradient(covariance: Covariance, solved: Solved) -> np.ndarray:
    """Half of dual dual' - K^-1, contracted with K's derivatives. It overwrites the Cholesky factor."""
    with safe_for_cholesky(len(solved.dual)):
        inverse = lapack.dpotri(solved.cholesky_factor, lower=True, overwrite_c=True)[0]
        weights = blas.dsyrk(0.5, solved.dual, -0.5 * solved.dual.shape[1], inverse, lower=True, overwrite_c=True)
    _mirror_lower(weights)
    return covariance.bound.contract_symmetric(weights.T)


def _mirror_lower(matrix: np.ndarray) -> None:
    """The matrix is 0 above its diagonal."""
    for own in slices(len(matrix), _STRIPE):
        square = matrix[own, own] + matrix[own, own].T
        square.ravel("K")[:: len(square) + 1] /= 2
        matrix[own, own], matrix[own, own.stop :] = square, matrix[own.stop :, own].T


class Predictor(NamedTuple):
    cholesky_factor: np.ndarray
    #: K^-1 times the observed columns.
    duals: np.ndarray

    def krige(self, bound: BoundKernel, spread: Spread, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        means = bound.matmul(np.ascontiguousarray(self.duals))
        if spread == "covariance":
            whitened = self._whitened(bound)
            return means, whitened.T @ whitened
        if spread is None:
            return means, None
        explained = np.empty(len(means))
        for rows in row_slices(len(means), len(self.duals), _VALUES_AT_ONCE):
            whitened = self._whitened(bound.take(rows))
            explained[rows] = np.einsum("ij,ij->j", whitened, whitened)
        return means, explained

    def _whitened(self, bound: BoundKernel) -> np.ndarray:
        cross = finite_matrix(bound).T
        return linalg.solve_triangular(self.cholesky_factor, cross, lower=True, overwrite_b=True, check_finite=False)
