"""The likelihood and the predictions from a Cholesky factor of the whole matrix."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from kcore._core.native import least_pivot
from kcore._graph.nodes import ALL, Block
from kcore._kernel.calls import Call
from kcore._run import contraction, dense
from kcore._run.plan import Plan
from kcore._run.product import KernelOperator
from kcore._solvers.blas import safe_for_cholesky
from kcore._solvers.gram import finite_matrix
from kcore._solvers.kriging.covariance import Covariance, Undefined
from kcore._solvers.kriging.posterior import Spread
from kcore._solvers.kriging.trend import Estimate, Observations

_STRIPE = 128
_VALUES_AT_ONCE = 1 << 23


class Solved(NamedTuple):
    likelihood: float
    triangle: np.ndarray
    #: K^-1 times the targets minus their trend, and K^-1 times the trend's basis.
    dual: np.ndarray
    dual_basis: np.ndarray
    #: The mean square of the standardised residuals.
    mean_square: float
    trend: Estimate


def solve(covariance: Covariance, observations: Observations) -> Solved:
    (columns, _), n_targets = observations, observations.n_targets
    plan = covariance.call.plan(with_theta=covariance.with_gradient)  # so that the gradient compiles nothing more
    matrix = dense.allocate(plan.shape, plan.dtype, 'Use method="neighbors".')
    if not dense.fill(plan, [matrix]):
        raise Undefined(covariance)
    matrix[np.diag_indices_from(matrix)] += covariance.ridges
    # As in scikit-learn, any positive pivot will do; but without a ridge, a tiny one is only rounding.
    triangle = covariance.cholesky(matrix, np.arange(len(matrix)), least_pivot * (covariance.ridges == 0))
    solved = linalg.cho_solve((triangle, True), columns, check_finite=False)
    # SciPy's BLAS or none: NumPy has its own, whose threads would compete.
    trend = Estimate.of(observations, np.einsum("ih,ic->hc", observations.basis, solved))
    dual = trend.residuals(solved)
    per_target = np.log(np.diagonal(triangle)).sum() + len(matrix) / 2 * math.log(2 * math.pi)
    squares = np.einsum("it,it->", trend.residuals(columns), dual)
    likelihood = -squares / 2 - n_targets * per_target
    return Solved(likelihood, triangle, dual, solved[:, n_targets:], squares / dual.size, trend)


def gradient(covariance: Covariance, solved: Solved) -> np.ndarray:
    """Half of dual dual' - K^-1, contracted with K's derivatives. It overwrites the triangle."""
    with safe_for_cholesky(len(solved.dual)):
        inverse = lapack.dpotri(solved.triangle, lower=True, overwrite_c=True)[0]
        weights = blas.dsyrk(0.5, solved.dual, -0.5 * solved.dual.shape[1], inverse, lower=True, overwrite_c=True)
    _mirror_lower(weights)
    plan, n_slots = covariance.call.plan(with_theta=True), covariance.call.compiler.kernel.n_dims
    return contraction.weighted_gradient(plan, Block(lambda pair: weights.T), n_slots).theta


def _mirror_lower(matrix: np.ndarray) -> None:
    for start in range(0, len(matrix), _STRIPE):
        own, later = slice(start, start + _STRIPE), slice(start + _STRIPE, None)
        matrix[own, own] = np.tril(matrix[own, own]) + np.tril(matrix[own, own], -1).T
        matrix[own, later] = matrix[later, own].T


class Predictor(NamedTuple):
    triangle: np.ndarray
    #: K^-1 times the observed columns.
    duals: np.ndarray

    def krige(self, call: Call, spread: Spread, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        plan = call.plan()
        means = KernelOperator(plan, call.support(plan)).matmat(self.duals)
        if spread == "covariance":
            whitened = self._whitened(plan)
            return means, whitened.T @ whitened
        if spread is None:
            return means, None
        explained, step = np.empty(len(means)), max(1, _VALUES_AT_ONCE // len(self.triangle))
        for rows in (slice(start, start + step) for start in range(0, len(means), step)):
            whitened = self._whitened(plan.take(rows, ALL))
            explained[rows] = np.einsum("ij,ij->j", whitened, whitened)
        return means, explained

    def _whitened(self, plan: Plan) -> np.ndarray:
        cross = finite_matrix(plan).T
        return linalg.solve_triangular(self.triangle, cross, lower=True, overwrite_b=True, check_finite=False)
