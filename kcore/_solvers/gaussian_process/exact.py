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
from kcore._lazy import lazy
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.inference import Likelihood
from kcore._solvers.gaussian_process.prediction import Spread
from kcore._solvers.gaussian_process.slopes import in_rows, of_prior_variances
from kcore._solvers.gaussian_process.trend import Estimate, Observations
from kcore._solvers.gram import SMALL, finite_matrix
from kcore._solvers.linalg import add_product, divide, inverse, inverse_diagonal, outer_square, solved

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

    def inverted(self, covariance: object, columns: object) -> tuple[np.ndarray, np.ndarray]:
        return np.hstack([self.dual, self.dual_basis]), inverse_diagonal(self.cholesky_factor)

    def preceded_by(self, targets: np.ndarray, inference: object, covariance: object) -> "ExactPosterior":
        return self._replace(dual=np.hstack([solved(self.cholesky_factor, targets), self.dual]))

    def shrinkage(self, bound: BoundKernel, basis: np.ndarray) -> np.ndarray:
        return np.ones(len(basis))

    def slopes(
        self, bound: BoundKernel, basis: np.ndarray, on_means: np.ndarray, on_variances: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        weights = on_means @ np.hstack([self.dual, self.dual_basis]).T
        if on_variances is None:
            return in_rows(bound, weights), np.zeros(basis.shape)
        weights -= 2 * on_variances[:, None] * solved(self.cholesky_factor, finite_matrix(bound).T).T
        return in_rows(bound, weights) + on_variances[:, None] * of_prior_variances(bound), np.zeros(basis.shape)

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


class Cholesky:
    def __init__(self, covariance: Covariance, factor: np.ndarray) -> None:
        self.covariance, self.factor = covariance, factor

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return solved(self.factor, columns)

    @lazy
    def _inverse(self) -> np.ndarray:
        return inverse(self.factor.copy("F"))

    def diagonal(self) -> np.ndarray:
        """A gradient will need the whole inverse anyway."""
        return self._inverse.diagonal().copy() if self.covariance.with_gradient else inverse_diagonal(self.factor)

    def likelihood(self, observations: Observations) -> Likelihood:
        return self.posterior(observations)[0]

    def gradient(self, targets: np.ndarray, signs: np.ndarray) -> np.ndarray:
        spent = self._inverse
        del self._inverse
        return _gradient(self.covariance, spent, self.solve(targets), signs)

    def posterior(self, observations: Observations) -> tuple[Likelihood, ExactPosterior]:
        columns, n_targets = observations.columns, observations.n_targets
        duals = solved(self.factor, columns)
        products = np.einsum("ih,ic->hc", observations.basis, duals) if columns.shape[1] > n_targets else duals[:0]
        trend = Estimate.of(observations, products)
        dual = trend.residuals(duals)
        per_target = np.add.reduce(np.log(self.factor.diagonal())) + len(columns) / 2 * math.log(2 * math.pi)
        squares = np.add.reduce(trend.residuals(columns) * dual, None)
        found = Likelihood(-squares / 2 - n_targets * per_target, np.empty(0), None, squares / dual.size, trend)
        return found, ExactPosterior(self.factor, dual, duals[:, n_targets:])


class Exact:
    def __init__(self, advance: Callable[[int], object] = lambda count: None) -> None:
        """`advance` is called after each step of a large factorisation."""
        self._advance = advance
        self._kept: Cholesky | None = None
        #: A kernel and its matrix, without the noise.
        self._values: tuple[BoundKernel, np.ndarray] | None = None

    def likelihood(self, covariance: Covariance, observations: Observations) -> Likelihood:
        found, (factor, dual, _) = self._cholesky(covariance).posterior(observations)
        if not covariance.with_gradient:
            return found
        return Likelihood(found.value, _gradient(covariance, inverse(factor), dual), *found[2:])

    def solve(self, covariance: Covariance, columns: np.ndarray) -> np.ndarray:
        return self._cholesky(covariance).solve(columns)

    def posterior(self, covariance: Covariance, observations: Observations) -> tuple[Likelihood, ExactPosterior]:
        kept = self._kept
        return (kept if kept and kept.covariance is covariance else self._cholesky(covariance)).posterior(observations)

    def factored(self, covariance: Covariance) -> Cholesky:
        self._kept, values, matrix = None, self._values, None
        if len(covariance.noise_variances) <= SMALL:
            if values is None or values[0] is not covariance.bound:
                values = self._values = covariance.bound, _values_of(covariance)
            matrix = values[1].copy()
        found = self._kept = self._cholesky(covariance, matrix)
        return found

    def forget(self) -> None:
        self._kept = self._values = None

    def _cholesky(self, covariance: Covariance, matrix: np.ndarray | None = None) -> Cholesky:
        n = len(noise_variances := covariance.noise_variances)
        if matrix is None:
            matrix = _values_of(covariance)
        matrix.ravel()[:: n + 1] += noise_variances
        # As in scikit-learn, any positive pivot will do; but without noise, a tiny one is only rounding.
        floors = None if np.count_nonzero(noise_variances) == n else min_pivot * (noise_variances == 0)
        return Cholesky(covariance, covariance.cholesky(matrix, range(n), floors, self._advance))


def _values_of(covariance: Covariance) -> np.ndarray:
    matrix = allocate((len(covariance.noise_variances),) * 2, covariance.noise_variances.dtype, WAY_OUT)
    if not covariance.bound.fill(matrix):
        raise Undefined(covariance)
    return matrix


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


def _gradient(
    covariance: Covariance, precision: np.ndarray, dual: np.ndarray, signs: np.ndarray | None = None
) -> np.ndarray:
    """Half of dual dual' - K^-1, contracted with K's derivatives. It overwrites `precision`, which is K^-1."""
    signed, n_targets = (dual, dual.shape[1]) if signs is None else (dual * signs, np.count_nonzero(signs > 0))
    weights = add_product(precision, signed, dual.T, 0.5, kept=-0.5 * n_targets)
    gradient = covariance.bound.contract_symmetric(weights.T)
    return gradient if covariance.noise_slopes is None else gradient + weights.diagonal() @ covariance.noise_slopes
