"""The likelihood and the predictions from a Cholesky factor of the whole matrix."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from kcore._blas import one_pool, safe_for_cholesky
from kcore._bound import BoundKernel, allocate
from kcore._chunks import row_slices, slices
from kcore._core.cpu import min_pivot
from kcore._core.rows import products_by_group
from kcore._solvers.cholesky import inverted
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.inference import Likelihood
from kcore._solvers.gaussian_process.prediction import Spread
from kcore._solvers.gaussian_process.trend import Estimate, Observations
from kcore._solvers.gram import finite_matrix

WAY_OUT = 'Use method="auto" or method="neighbors".'
_STRIPE, _FEW_ROWS = 128, 2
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
        duals, (n_rows, n_observed) = np.ascontiguousarray(np.column_stack([self.dual, self.dual_basis])), bound.shape
        if spread is None:
            return bound.matmul(duals), None
        with self.pool_for(n_rows, bound.cost):
            if spread == "covariance":
                whitened = self._whitened(finite_matrix(bound))
                return bound.matmul(duals), whitened.T @ whitened
            means, explained = np.empty((n_rows, duals.shape[1])), np.empty(n_rows)
            for rows in row_slices(n_rows, n_observed, max(_VALUES_AT_ONCE, _MIN_ROWS_AT_ONCE * n_observed)):
                means[rows], explained[rows] = self.krige_values(finite_matrix(bound.take(rows)), with_variances=True)
        return means, explained

    def pool_for(self, n_rows: int, core_nanoseconds: float) -> AbstractContextManager[Any]:
        """A triangular solve starts threads early, and with few rows its time goes to reading the factor."""
        work = max(n_rows, 16) * len(self.dual) * max(len(self.dual), 500) if n_rows > _FEW_ROWS else 0
        return one_pool(work, core_nanoseconds)

    def krige_values(self, values: np.ndarray, with_variances: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """`krige`, from the kernel's values at the new rows, which it overwrites."""
        duals = np.concatenate([self.dual.T, self.dual_basis.T]) if self.dual_basis.size else self.dual.T
        means = products_by_group(values, np.ascontiguousarray(duals), np.array([len(self.dual)]))[:, 0]
        if not with_variances:
            return means, None
        whitened = self._whitened(values)
        return means, np.einsum("ij,ij->j", whitened, whitened)

    def _whitened(self, values: np.ndarray) -> np.ndarray:
        factor = self.cholesky_factor
        if len(values) <= _FEW_ROWS:  # the solver for many would first copy the factor
            return np.array([blas.dtrsv(factor, row, lower=True) for row in values]).reshape(values.shape).T
        return blas.dtrsm(1.0, factor, values.T, lower=True, overwrite_b=True)


class Exact:
    def __init__(self, advance: Callable[[int], object] = lambda count: None) -> None:
        """`advance` is called after each step of a large factorisation."""
        self._advance = advance

    def likelihood(self, covariance: Covariance, observations: Observations) -> Likelihood:
        with pool_for(covariance, covariance.with_gradient):
            found, posterior = self._posterior(covariance, observations)
            gradient = _gradient(covariance, posterior) if covariance.with_gradient else found.gradient
        return Likelihood(found.value, gradient, *found[2:])

    def solve(self, covariance: Covariance, columns: np.ndarray) -> np.ndarray:
        return lapack.dpotrs(self._factor(covariance), columns, lower=True)[0]

    def posterior(self, covariance: Covariance, observations: Observations) -> tuple[Likelihood, ExactPosterior]:
        with pool_for(covariance, covariance.with_gradient):
            return self._posterior(covariance, observations)

    def _posterior(self, covariance: Covariance, observations: Observations) -> tuple[Likelihood, ExactPosterior]:
        columns, n_targets, cholesky_factor = observations.columns, observations.n_targets, self._factor(covariance)
        solved = lapack.dpotrs(cholesky_factor, columns, lower=True)[0]
        # SciPy's BLAS or none: NumPy has its own, whose threads would compete.
        products = np.einsum("ih,ic->hc", observations.basis, solved) if columns.shape[1] > n_targets else solved[:0]
        trend = Estimate.of(observations, products)
        dual = trend.residuals(solved)
        per_target = np.add.reduce(np.log(cholesky_factor.diagonal())) + len(columns) / 2 * math.log(2 * math.pi)
        squares = np.add.reduce(trend.residuals(columns) * dual, None)
        found = Likelihood(-squares / 2 - n_targets * per_target, np.empty(0), None, squares / dual.size, trend)
        return found, ExactPosterior(cholesky_factor, dual, solved[:, n_targets:])

    def _factor(self, covariance: Covariance) -> np.ndarray:
        n = len(noise_variances := covariance.noise_variances)
        matrix = allocate((n, n), noise_variances.dtype, WAY_OUT)
        if not covariance.bound.fill(matrix):
            raise Undefined(covariance)
        matrix.ravel()[:: n + 1] += noise_variances
        # As in scikit-learn, any positive pivot will do; but without noise, a tiny one is only rounding.
        floors = None if np.count_nonzero(noise_variances) == n else min_pivot * (noise_variances == 0)
        return covariance.cholesky(matrix, range(n), floors, self._advance)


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


def pool_for(covariance: Covariance, with_gradient: bool) -> AbstractContextManager[Any]:
    if (n := len(covariance.noise_variances)) < _STRIPE:  # BLAS starts no threads
        return nullcontext()
    multiple = 3 if with_gradient else 1
    return one_pool(multiple * n**3 / 3, multiple * covariance.bound.cost)


def _gradient(covariance: Covariance, posterior: ExactPosterior) -> np.ndarray:
    """Half of dual dual' - K^-1, contracted with K's derivatives. It overwrites the Cholesky factor."""
    cholesky_factor, dual, _ = posterior
    with safe_for_cholesky(len(dual)):
        inverse = lapack.dlauum(inverted(cholesky_factor), lower=True, overwrite_c=True)[0]
        weights = blas.dsyrk(0.5, dual, -0.5 * dual.shape[1], inverse, lower=True, overwrite_c=True)
    weights = _mirrored(weights)
    gradient = covariance.bound.contract_symmetric(weights.T)
    return gradient if covariance.noise_slopes is None else gradient + weights.diagonal() @ covariance.noise_slopes


def _mirrored(matrix: np.ndarray) -> np.ndarray:
    """The symmetric matrix, from one that is 0 above its diagonal. A large one is overwritten."""
    if len(matrix) <= _STRIPE:
        square = np.add(matrix, matrix.T, order="F")
        square.T.ravel()[:: len(square) + 1] = matrix.diagonal()
        return square
    for own in slices(len(matrix), _STRIPE):
        matrix[own, own], matrix[own, own.stop :] = _mirrored(matrix[own, own]), matrix[own.stop :, own].T
    return matrix
