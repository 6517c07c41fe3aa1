"""The likelihood and the predictions from a Cholesky factor of the whole matrix."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from kcore._blas import safe_for_cholesky
from kcore._bound import BoundKernel, allocate
from kcore._chunks import row_slices, slices
from kcore._core.cpu import min_pivot
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.inference import Likelihood
from kcore._solvers.gaussian_process.prediction import Spread
from kcore._solvers.gaussian_process.trend import Estimate, Observations
from kcore._solvers.gram import finite_matrix

WAY_OUT = 'Use method="auto" or method="neighbors".'
_STRIPE = 128
_VALUES_AT_ONCE = 1 << 23
_MIN_ROWS_AT_ONCE = 1024  # fewer would spend their time on reading a large factor
#: With this many random vectors, an estimate of the gradient is off by a quarter of the parameters' standard errors.
N_PROBES = 16


class ExactPosterior(NamedTuple):
    cholesky_factor: np.ndarray
    #: K^-1 times the targets minus their trend, and K^-1 times the trend's basis.
    dual: np.ndarray
    dual_basis: np.ndarray

    @property
    def method(self) -> str:
        return "exact"

    @property
    def rank(self) -> int:
        return 0

    def inference(self, covariance_at: object) -> "Exact":
        return Exact()

    def predictor(self, observed: object) -> "ExactPosterior":
        return self

    def krige(self, bound: BoundKernel, spread: Spread, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        means = bound.matmul(np.ascontiguousarray(np.column_stack([self.dual, self.dual_basis])))
        if spread == "covariance":
            whitened = self._whitened(bound)
            return means, whitened.T @ whitened
        if spread is None:
            return means, None
        explained, n_observed = np.empty(len(means)), len(self.dual)
        for rows in row_slices(len(means), n_observed, max(_VALUES_AT_ONCE, _MIN_ROWS_AT_ONCE * n_observed)):
            whitened = self._whitened(bound.take(rows))
            explained[rows] = np.einsum("ij,ij->j", whitened, whitened)
        return means, explained

    def _whitened(self, bound: BoundKernel) -> np.ndarray:
        cross = finite_matrix(bound).T
        return linalg.solve_triangular(self.cholesky_factor, cross, lower=True, overwrite_b=True, check_finite=False)


class Exact:
    def __init__(self, advance: Callable[[int], object] = lambda count: None) -> None:
        """`advance` is called after each step of a large factorisation."""
        self._advance = advance

    def likelihood(self, covariance: Covariance, observations: Observations) -> Likelihood:
        found, posterior = self.posterior(covariance, observations)
        return found._replace(gradient=_gradient(covariance, posterior)) if covariance.with_gradient else found

    def solve(self, covariance: Covariance, columns: np.ndarray) -> np.ndarray:
        return lapack.dpotrs(self._factor(covariance), columns, lower=True)[0]

    def posterior(self, covariance: Covariance, observations: Observations) -> tuple[Likelihood, ExactPosterior]:
        columns, n_targets, cholesky_factor = observations.columns, observations.n_targets, self._factor(covariance)
        solved = lapack.dpotrs(cholesky_factor, columns, lower=True)[0]
        # SciPy's BLAS or none: NumPy has its own, whose threads would compete.
        trend = Estimate.of(observations, np.einsum("ih,ic->hc", observations.basis, solved))
        dual = trend.residuals(solved)
        per_target = np.log(cholesky_factor.diagonal()).sum() + len(columns) / 2 * math.log(2 * math.pi)
        squares = np.einsum("it,it->", trend.residuals(columns), dual)
        found = Likelihood(-squares / 2 - n_targets * per_target, np.empty(0), None, squares / dual.size, trend)
        return found, ExactPosterior(cholesky_factor, dual, solved[:, n_targets:])

    def _factor(self, covariance: Covariance) -> np.ndarray:
        n = len(noise_variances := covariance.noise_variances)
        matrix = allocate((n, n), noise_variances.dtype, WAY_OUT)
        if not covariance.bound.fill(matrix):
            raise Undefined(covariance)
        matrix.ravel()[:: n + 1] += noise_variances
        # As in scikit-learn, any positive pivot will do; but without noise, a tiny one is only rounding.
        return covariance.cholesky(matrix, range(n), min_pivot * (noise_variances == 0), self._advance)


class WithProbes(Exact):
    """The value is exact, but the derivatives are estimates, which need no inverse. They leave the factor whole.

    The gradient's trace comes from random vectors (Hutchinson), and the information is the average of the observed and
    the expected one (Gilmour, Thompson and Cullis).
    """

    #: The result of `posterior` in the last call of `likelihood`.
    latest: tuple[Likelihood, ExactPosterior] | None = None

    def likelihood(self, covariance: Covariance, observations: Observations) -> Likelihood:
        self.latest = None  # which frees its factor
        self.latest = found, (factor, dual, _) = self.posterior(covariance, observations)
        (n_rows, n_targets), n_dims = dual.shape, covariance.marginals.variances.shape[1] - 1
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (n_rows, N_PROBES))
        vectors = np.ascontiguousarray(np.hstack([dual, blas.dtrsm(1.0, factor, signs, lower=True, trans_a=True)]))
        weights = np.repeat([0.5, -0.5 * n_targets / N_PROBES], [n_targets, N_PROBES])
        gradient, changes = np.empty(n_dims), np.empty((n_dims, n_targets, n_rows))
        for index in range(n_dims):
            product = covariance.bound.with_gradient(only=index).matmul(vectors)
            if covariance.noise_slopes is not None:
                product += covariance.noise_slopes[:, index, None] * vectors
            gradient[index] = np.einsum("ic,ic,c->", vectors, product, weights)
            changes[index] = product[:, :n_targets].T
        if not np.isfinite(gradient).all():
            raise Undefined(covariance)
        flat = blas.dtrsm(1.0, factor, changes.reshape(-1, n_rows).T, lower=True).T.reshape(n_dims, -1)
        return found._replace(gradient=gradient, information=flat @ flat.T / 2 / max(1, found.mean_square))

    def solve(self, covariance: Covariance, columns: np.ndarray) -> np.ndarray:
        """For the covariance of the last call of `likelihood`."""
        assert self.latest is not None
        return lapack.dpotrs(self.latest[1].cholesky_factor, columns, lower=True)[0]


def _gradient(covariance: Covariance, posterior: ExactPosterior) -> np.ndarray:
    """Half of dual dual' - K^-1, contracted with K's derivatives. It overwrites the Cholesky factor."""
    cholesky_factor, dual, _ = posterior
    with safe_for_cholesky(len(dual)):
        inverse = lapack.dpotri(cholesky_factor, lower=True, overwrite_c=True)[0]
        weights = blas.dsyrk(0.5, dual, -0.5 * dual.shape[1], inverse, lower=True, overwrite_c=True)
    _mirror_lower(weights)
    gradient = covariance.bound.contract_symmetric(weights.T)
    return gradient if covariance.noise_slopes is None else gradient + weights.diagonal() @ covariance.noise_slopes


def _mirror_lower(matrix: np.ndarray) -> None:
    """The matrix is 0 above its diagonal."""
    for own in slices(len(matrix), _STRIPE):
        square = matrix[own, own] + matrix[own, own].T
        square.ravel("K")[:: len(square) + 1] /= 2
        matrix[own, own], matrix[own, own.stop :] = square, matrix[own.stop :, own].T
