"""Solving the equations by factoring their stored matrix."""

import numpy as np
from scipy.linalg import blas, lapack

from kcore._blas import one_pool, serial_blas
from kcore._solvers.gram import NOT_FINITE
from kcore._solvers.interpolation.system import SINGULAR, TOL, Fit, Span, System
from kcore._solvers.linalg import cholesky, solved, symmetric_times

#: Below this many sites, LU is as quick as preparing for Cholesky, and BLAS starts no threads.
FEW_SITES = 90
_SMALL = 300  # up to here, one call of LAPACK is quickest
_WORTH_BOTH = 1000  # LU is seldom more accurate, so it gets a try at that only while it is cheap
_FEW_COLUMNS = 4


def solve_dense(system: System) -> Fit:
    """By Cholesky, which takes half the time; or by LU, if the matrix is indefinite or too nearly singular."""
    fit = _by_cholesky(system) if len(system.sites) >= FEW_SITES else None
    if fit is not None and (fit.residual <= TOL or (len(system.sites) > _WORTH_BOTH and not system.is_far.any())):
        return fit
    if (by_lu := _by_lu(system)) is not None:  # which keeps a far site's errors from the others
        return rather(by_lu, fit)
    if fit is None:
        raise np.linalg.LinAlgError(SINGULAR)
    return fit


def rather(fit: Fit, other: Fit | None) -> Fit:
    """The first, unless the other is clearly better. A far site's residual hides how well the rest are fitted."""
    return other if other is not None and other.residual < fit.residual / 10 else fit


@serial_blas()
def _by_cholesky(system: System) -> Fit | None:
    """With an orthonormal basis Q of the monomials and Z = I - Q Q', it factors Z (K + S) Z + Q Q'.

    That takes the lower triangle. The upper one keeps K, for the residual.
    """
    matrix, smoothing, span, values = system.matrix().T, system.smoothing, system.span, system.detrended
    diagonal, scales = matrix.T.ravel()[:: len(matrix) + 1], None
    least, most = (smoothing.min(), smoothing.max()) if np.count_nonzero(smoothing) else (0, 0)
    size = ((peak := _peak_of(matrix)) + least) or 1.0
    if most > 2 * size:  # or else the projection would spread the noisiest sites' rounding errors
        scales = (1 + smoothing[:, None] / size) ** -0.5
        matrix *= scales
        matrix *= scales.T
        span, smoothing = Span(scales * system.monomials), smoothing * scales[:, 0] ** 2
        values = span.removed_from(scales * values)
    own_diagonal = diagonal.copy()
    diagonal += smoothing
    if (basis := span.basis).size:
        images = _times_upper(matrix, basis)
        inner = basis.T.dot(images)
        inner.flat[:: len(inner) + 1] += size
        images = blas.dgemm(-0.5, basis, inner, 1, images, overwrite_c=True)
        blas.dsyr2k(-1, basis, images, 1, matrix, lower=True, overwrite_c=True)
    if values.size <= _SMALL * _FEW_COLUMNS and len(matrix) <= _SMALL:
        _, found, failure = lapack.dposv(matrix, values, lower=True, overwrite_a=True)
    elif not (failure := cholesky(matrix, cleans=False)):
        found = solved(matrix, values)
    if failure:
        return None
    diagonal[:], found = own_diagonal, span.removed_from(found)
    product = _times_upper(matrix, found)
    if scales is not None:
        found, product = found * scales, product / scales
    return system.fit_with(found, product, peak)


def _peak_of(matrix: np.ndarray) -> float:
    """About the largest size. The first column has the diagonal's, and that of any site that is far from the rest."""
    return abs(matrix[blas.idamax(matrix[:, 0]), 0])


def _times_upper(upper: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if vectors.shape[1] > _FEW_COLUMNS:
        return symmetric_times(upper, vectors)
    return np.array([blas.dsymv(1, upper, column) for column in vectors.T]).T


def _by_lu(system: System) -> Fit | None:
    n_sites, size = len(system.sites), sum(system.monomials.shape)
    matrix, values = np.zeros((size, size)), np.zeros((size, system.values.shape[1]))
    if is_small := n_sites <= _SMALL:
        matrix[:n_sites, :n_sites] = kept = system.matrix()
    elif not system.bound.fill(matrix[:n_sites, :n_sites]):
        raise ValueError(NOT_FINITE)
    peak = _peak_of(matrix)
    matrix.ravel()[: n_sites * (size + 1) : size + 1] += system.smoothing
    matrix[:n_sites, n_sites:], matrix[n_sites:, :n_sites] = system.monomials, system.monomials.T
    values[:n_sites] = system.values
    with one_pool(size**3, core_nanoseconds=size**2):
        *_, found, failure = lapack.dgesv(matrix.T, values, overwrite_a=True)
        if failure:
            return None
        found, trend = np.ascontiguousarray(found[:n_sites]), found[n_sites:].copy()
        product = kept.dot(found) if is_small else system.bound.matmul(found, is_by_pairs=True)
        return system.fit_with(found, product, peak, trend)
