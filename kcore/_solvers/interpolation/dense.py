"""Solving the equations by factoring their stored matrix."""

from contextlib import nullcontext

import numpy as np
from scipy.linalg import blas, lapack

from kcore._blas import one_pool, serial_blas
from kcore._solvers.gram import NOT_FINITE
from kcore._solvers.interpolation.system import SINGULAR, TOL, Fit, Span, System
from kcore._solvers.linalg import cholesky, solved, times

#: Below this many sites, LU is as quick as preparing for Cholesky, and BLAS starts no threads.
FEW_SITES = 80
_SMALL = 250  # up to here the core starts no threads, and limiting those of BLAS would take a tenth of the time
_KEPT_SITES = 600  # with fewer, a copy of the matrix is quicker than computing it again


def solve_dense(system: System) -> Fit:
    """By Cholesky, which takes half the time; or by LU, if the matrix is indefinite or too nearly singular."""
    kept, fit = system.matrix() if len(system.sites) < _KEPT_SITES else None, None
    if len(system.sites) >= FEW_SITES:
        with nullcontext() if len(system.sites) <= _SMALL else serial_blas():
            fit = _fit(system, _by_cholesky(system, kept), kept)
        if fit is not None and (fit.residual <= TOL or kept is None):  # LU is seldom better
            return fit
    fits = [each for each in (fit, _fit(system, _by_lu(system, kept), kept)) if each is not None]
    if not fits:
        raise np.linalg.LinAlgError(SINGULAR)
    return min(fits, key=lambda each: each.residual)


def _fit(system: System, found: np.ndarray | None, kept: np.ndarray | None) -> Fit | None:
    if found is None:
        return None
    found = np.ascontiguousarray(found)
    return system.fit_with(found, system.bound.matmul(found, is_by_pairs=True) if kept is None else kept.dot(found))


def _by_cholesky(system: System, kept: np.ndarray | None) -> np.ndarray | None:
    """With an orthonormal basis Q of the monomials and Z = I - Q Q', it factors Z (K + S) Z + Q Q'."""
    smoothing, span, values = system.smoothing, system.span, system.detrended
    matrix, scales = system.matrix() if kept is None else kept.copy(), None
    size = (np.abs(matrix[0]).max() + smoothing.min()) or 1.0
    matrix.ravel()[:: len(matrix) + 1] += smoothing
    if smoothing.max() > 2 * size:  # or else the projection would spread the noisiest sites' rounding errors
        scales = (1 + smoothing[:, None] / size) ** -0.5
        matrix *= scales
        matrix *= scales.T
        span = Span(scales * system.monomials)
        values = span.removed_from(scales * values)
    if (basis := span.basis).size:
        images = times(matrix, basis) if kept is None else basis.T.dot(matrix).T
        images -= (basis.dot(basis.T.dot(images)) + size * basis) / 2
        left, right = np.concatenate([basis.T, images.T]), np.concatenate([images.T, basis.T])
        blas.dgemm(-1, left.T, right.T, 1, matrix.T, trans_b=True, overwrite_c=True)
    if len(factor := matrix.T) <= _SMALL:
        _, found, failure = lapack.dposv(factor, values, lower=True, overwrite_a=True)
    elif not (failure := cholesky(factor, cleans=False)):
        found = solved(factor, values)
    if failure:
        return None
    found = span.removed_from(found)
    return found if scales is None else scales * found


def _by_lu(system: System, kept: np.ndarray | None) -> np.ndarray | None:
    n_sites, size = len(system.sites), sum(system.monomials.shape)
    matrix, values = np.zeros((size, size)), np.zeros((size, system.values.shape[1]))
    if kept is not None:
        matrix[:n_sites, :n_sites] = kept
    elif not system.bound.fill(matrix[:n_sites, :n_sites]):
        raise ValueError(NOT_FINITE)
    matrix.ravel()[: n_sites * (size + 1) : size + 1] += system.smoothing
    matrix[:n_sites, n_sites:], matrix[n_sites:, :n_sites] = system.monomials, system.monomials.T
    values[:n_sites] = system.detrended
    with one_pool(size**3, core_nanoseconds=size**2):
        *_, found, failure = lapack.dgesv(matrix.T, values, overwrite_a=True)
    return None if failure else found[:n_sites]
