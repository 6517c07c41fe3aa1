"""The likelihood and the predictions from a Cholesky factor of the whole matrix."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from kcore._bound import BoundKernel, allocate
from kcore._chunks import row_slices
from kcore._core.cpu import min_pivot
from kcore._core.rows import products_by_group
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.inference import Likelihood
from kcore._solvers.gaussian_process.prediction import Spread
from kcore._solvers.gaussian_process.trend import Estimate, Observations
from kcore._solvers.gram import finite_matrix
from kcore._solvers.linalg import add_product, divide, inverse, outer_square, solved

WAY_OUT = 'Use method="auto" or method="neighbors".'
_FEW_ROWS = 2
_VALUES_AT_ONCE = 1 << 23
_MIN_ROWS_AT_ONCE = 2048  # fewer would be too few panels for the threads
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
            return bound.close_matmul(duals), None
        if spread == "covariance":
            whitened = self._whitened(finite_matrix(bound))
            return bound.matmul(duals), outer_square(whitened.T)
        means, explained = np.empty((n_rows, duals.shape[1])), np.empty(n_rows)
        for rows in row_slices(n_rows, n_observed, max(_VALUES_AT_ONCE, _MIN_ROWS_AT_ONCE * n_observed)):
            means[rows], explained[rows] = self.krige_values(finite_matrix(bound.take(rows)), with_variances=True)
        return means, explained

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
        if len(values) <= _FEW_ROWS:  # these start no threads of BLAS, so they needn't wait for a limit
            return np.array([blas.dtrsv(factor, row, lower=True) for row in values]).reshape(values.shape).T
        return divide(values.T, factor)


class Exact:
    def __init__(self, advance: Callable[[int], object] = lambda count: None) -> None:
        """`advance` is called after each step of a large factorisation."""
        self._advance = advance

    def likelihood(self, covariance: Covariance, observations: Observations) -> Likelihood:
        found, posterior = self.posterior(covariance, observations)
        gradient = _gradient(covariance, posterior) if covariance.with_gradient else found.gradient
        return Likelihood(found.value, gradient, *found[2:])

    def solve(self, covariance: Covariance, columns: np.ndarray) -> np.ndarray:
        return solved(self._factor(covariance), columns)

    def posterior(self, covariance: Covariance, observations: Observations) -> tuple[Likelihood, ExactPosterior]:
        columns, n_targets, cholesky_factor = observations.columns, observations.n_targets, self._factor(covariance)
        duals = solved(cholesky_factor, columns)
        products = np.einsum("ih,ic->hc", observations.basis, duals) if columns.shape[1] > n_targets else duals[:0]
        trend = Estimate.of(observations, products)
        dual = trend.residuals(duals)
        per_target = np.add.reduce(np.log(cholesky_factor.diagonal())) + len(columns) / 2 * math.log(2 * math.pi)
        squares = np.add.reduce(trend.residuals(columns) * dual, None)
        found = Likelihood(-squares / 2 - n_targets * per_target, np.empty(0), None, squares / dual.size, trend)
        return found, ExactPosterior(cholesky_factor, dual, duals[:, n_targets:])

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
        vectors = np.ascontiguousarray(np.hstack([dual, divide(signs, factor, transposed=True)]))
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
        flat = divide(changes.reshape(-1, n_rows).T, factor).T.reshape(n_dims, -1)
        return found._replace(gradient=gradient, information=outer_square(flat) / 2 / max(1, found.mean_square))

    def solve(self, covariance: Covariance, columns: np.ndarray) -> np.ndarray:
        """For the covariance of the last call of `likelihood`."""
        assert self.latest is not None
        return solved(self.latest[1].cholesky_factor, columns)


def _gradient(covariance: Covariance, posterior: ExactPosterior) -> np.ndarray:
    """Half of dual dual' - K^-1, contracted with K's derivatives. It overwrites the Cholesky factor."""
    cholesky_factor, dual, _ = posterior
    weights = add_product(inverse(cholesky_factor), dual, dual.T, 0.5, kept=-0.5 * dual.shape[1])
    gradient = covariance.bound.contract_symmetric(weights.T)
    return gradient if covariance.noise_slopes is None else gradient + weights.diagonal() @ covariance.noise_slopes
