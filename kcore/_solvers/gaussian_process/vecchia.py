"""Vecchia's likelihood: the product of each row's density, given its neighbours among the rows before it."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from kcore._blas import serial_blas
from kcore._bound import Conditionals
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.inference import Likelihood
from kcore._solvers.gaussian_process.ordering import Neighborhoods
from kcore._solvers.gaussian_process.trend import Estimate, Observations


class _Terms(NamedTuple):
    """The contributions of some rows to the likelihood."""

    #: By row, output and column: each value minus its conditional mean, divided by its standard deviation.
    standardized: np.ndarray
    #: For each output, the sum of the logarithms of the conditional variances.
    log_variances: np.ndarray
    information: np.ndarray


@np.errstate(over="ignore", invalid="ignore")
def likelihood(covariance: Covariance, observations: Observations, neighborhoods: Neighborhoods) -> Likelihood:
    """The trend is known only at the end, so the pass keeps the products that any trend's sum of squares needs."""
    columns, n_targets = observations.columns, observations.n_targets
    n_outputs, n_basis = covariance.marginals.variances.shape[1], columns.shape[1] - n_targets
    squares, log_variances = np.zeros((2, n_outputs))
    with_basis, information = np.zeros((n_outputs, n_basis, columns.shape[1])), np.zeros((n_outputs - 1,) * 2)

    def add(terms: _Terms, weight: float) -> None:
        outputs = terms.standardized.transpose(1, 0, 2)
        basis, values = outputs[:, :, n_targets:].transpose(0, 2, 1), outputs[0]
        squares[:] += weight * np.einsum("kit,it->k", outputs[:, :, :n_targets], values[:, :n_targets])
        with_basis[:] += weight * (basis[0] @ outputs + basis @ values)
        log_variances[:] += weight * terms.log_variances
        information[:] += weight * terms.information

    with serial_blas():
        add(_of_head(covariance, columns, neighborhoods.head), 1)
        for band in neighborhoods.bands:
            for rows, _, found in covariance.conditionals(band, columns, keeps_weights=False):
                add(_of_batch(found, columns[rows]), band.weight)

    if not all(np.isfinite(sums).all() for sums in (squares, with_basis, information)):
        raise Undefined(covariance)
    trend, n_values = Estimate.of(observations, with_basis[0] / 2), len(columns) * n_targets
    by_change = with_basis[:, :, :n_targets] - with_basis[:, :, n_targets:] @ trend.change / 2
    squares -= np.einsum("kht,ht->k", by_change, trend.change)
    value = -(squares[0] + n_targets * log_variances[0] + n_values * math.log(2 * math.pi)) / 2
    gradient = -squares[1:] - n_targets * log_variances[1:] / 2
    return Likelihood(value, gradient, n_targets * information, squares[0] / n_values, trend)


def _of_batch(found: Conditionals, values: np.ndarray) -> _Terms:
    variances, standardized = found.variances[:, :1], found.means
    log_slopes = found.variances[:, 1:] / variances
    standardized[:, 0] -= values
    standardized[:, 1:] -= log_slopes[:, :, None] / 2 * standardized[:, :1]
    standardized *= -(variances[:, :, None] ** -0.5)
    information = np.zeros((log_slopes.shape[1],) * 2)
    lower = np.tril_indices_from(information)
    information[lower] = information.T[lower] = found.information
    log_variances = np.append(np.log(variances).sum(), log_slopes.sum(axis=0))
    return _Terms(standardized, log_variances, information + log_slopes.T @ log_slopes / 2)


def _of_head(covariance: Covariance, columns: np.ndarray, rows: np.ndarray) -> _Terms:
    """The terms of the first rows, which each one Cholesky factor L.

    With S = L^-1 dK L^-T, L changes by L times the lower triangle of S, with its diagonal halved.
    """
    matrix, *changes = covariance.square(rows)
    cholesky_factor = covariance.cholesky(matrix, rows)

    def whitened(values: np.ndarray) -> np.ndarray:
        return linalg.solve_triangular(cholesky_factor, values, lower=True, check_finite=False)

    values, relative_changes = whitened(columns[rows]), [whitened(whitened(change).T) for change in changes]
    slopes = [(np.diag(np.diagonal(each) / 2) - np.tril(each)) @ values for each in relative_changes]
    flat = np.reshape(relative_changes, (len(relative_changes), matrix.size))
    log_variances = np.array([2 * np.log(np.diagonal(cholesky_factor)).sum(), *map(np.trace, relative_changes)])
    return _Terms(np.stack([values, *slopes], axis=1), log_variances, flat @ flat.T / 2)
