"""The solvers' matrix algebra, in float64. It runs on the core's threads, with the same bits on any number of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from kcore._blas import serial_blas, threads_beside_blas
from kcore._chunks import slices
from kcore._core import combinations, linalg, symmetric
from kcore._threads import get_num_threads

#: With fewer rows than this, BLAS starts no threads for a factorisation.
TINY = 128
# Up to so many rows, one thread's LAPACK is as quick as sharing the work out.
_FEW_TO_FACTOR, _FEW_TO_INVERT = 300, 400
_MIN_HALVED, _STRIPE = 80, 256
_FEW_VECTORS = 32  # for more, BLAS's copy of a symmetric matrix pays

Map = Callable[[np.ndarray], np.ndarray]


def _packed(matrix: np.ndarray) -> np.ndarray:
    """BLAS needs rows or columns that are each contiguous."""
    (n_rows, n_columns), (down, across) = matrix.shape, matrix.strides
    is_packed = (across == 8 and down >= 8 * n_columns) or (down == 8 and across >= 8 * n_rows)
    return matrix if is_packed else np.ascontiguousarray(matrix)


def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray, scale: float = 1, kept: float = 1) -> np.ndarray:
    """out = kept * out + scale * left @ right"""
    if left.size and right.size:
        with serial_blas():
            linalg.add_product(scale, _packed(left), _packed(right), kept, out, threads_beside_blas)
    return out


def times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right, in C order."""
    return add_product(np.zeros((len(left), right.shape[1])), left, right, kept=0)


def combined(matrix: sparse.csr_array, dense: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray:
    """matrix @ dense, which is added in place `onto` an array if one is given."""
    out = np.zeros((matrix.shape[0], dense.shape[1])) if onto is None else onto
    combinations.add_product(matrix, np.ascontiguousarray(dense), out, get_num_threads)
    return out


def applied(matrix: Any, vectors: np.ndarray) -> np.ndarray:
    """matrix @ vectors, for an operator or a CSR matrix."""
    if not (isinstance(matrix, sparse.csr_array) and matrix.dtype == np.float64 and vectors.size):
        return matrix @ vectors
    return combined(matrix, vectors.reshape(len(vectors), -1)).reshape(-1, *vectors.shape[1:])


def add_square(out: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Add columns' @ columns to the lower triangle of a matrix in Fortran order."""
    if columns.size:
        with serial_blas():
            linalg.add_product(1, _packed(columns).T, None, 1, out, threads_beside_blas)
    return out


def outer_square(rows: np.ndarray) -> np.ndarray:
    """rows @ rows', which is symmetric bit for bit."""
    return mirrored(add_square(np.zeros((len(rows),) * 2, order="F"), rows.T))


def mirrored(lower: np.ndarray) -> np.ndarray:
    """The symmetric matrix in Fortran order, from one that is 0 above its diagonal. A large one is overwritten."""
    if len(lower) <= TINY:
        square = np.add(lower, lower.T, order="F")
        square.T.ravel()[:: len(square) + 1] = lower.diagonal()
        return square
    for own in slices(len(lower), TINY):
        lower[own, own], lower[own, own.stop :] = mirrored(lower[own, own]), lower[own.stop :, own].T
    return lower


def off_diagonal_times(upper: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For a symmetric matrix whose diagonal counts as 0. It reads only the upper triangle, in Fortran order."""
    if right.shape[1] <= _FEW_VECTORS:
        return np.ascontiguousarray(symmetric.rows_times_lower(upper.T, right.T, get_num_threads).T)
    out = np.zeros(right.shape)
    for own in slices(len(upper), _STRIPE):
        add_product(out[own], mirrored(np.tril(upper[own, own].T, -1)), right[own])
        add_product(out[own], (above := upper[: own.start, own]).T, right[: own.start])
        add_product(out[: own.start], above, right[own])
    return out


@np.errstate(all="ignore")  # as quiet as BLAS
def symmetric_times(upper: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Like `off_diagonal_times`, with the diagonal."""
    return off_diagonal_times(upper, right) + upper.diagonal()[:, None] * right


def divide(columns: np.ndarray, factor: np.ndarray, transposed: bool = False) -> np.ndarray:
    """Overwrite the columns with the inverse of a lower factor, or of its transpose, times them."""
    if columns.size:
        with serial_blas():
            triangle = _packed(factor.T if transposed else factor)
            linalg.substitute(triangle, not transposed, columns, threads_beside_blas)
    return columns


def solved(factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """K^-1 times the columns, from K's lower Cholesky factor."""
    if len(factor) < TINY and columns.shape[1] < 8:
        return lapack.dpotrs(factor, columns, lower=True)[0]
    return divide(divide(np.array(columns, order="F"), factor), factor, transposed=True)


def cholesky(matrix: np.ndarray, advance: Callable[[int], object] = lambda count: None, cleans: bool = True) -> int:
    """Overwrite a matrix in Fortran order with its lower factor. Unless it `cleans`, the upper triangle stays.

    Returns 0, or the number of the first pivot that is not positive. `advance` is called every few thousand columns.
    """
    assert matrix.flags.f_contiguous
    if len(matrix) < TINY:
        return lapack.dpotrf(matrix, lower=True, clean=cleans, overwrite_a=True)[1]
    with serial_blas():
        if len(matrix) <= _FEW_TO_FACTOR:
            return lapack.dpotrf(matrix, lower=True, clean=cleans, overwrite_a=True)[1]
        return linalg.cholesky(matrix, cleans, advance, threads_beside_blas)


@serial_blas()
def inverse(factor: np.ndarray) -> np.ndarray:
    """K^-1 in Fortran order, from K's clean lower Cholesky factor, which it overwrites."""
    if len(factor) > _FEW_TO_INVERT:
        linalg.invert(factor, threads_beside_blas)
        return factor
    return mirrored(lapack.dlauum(_inverted(factor), lower=True, overwrite_c=True)[0])


def inverse_diagonal(factor: np.ndarray) -> np.ndarray:
    """The diagonal of K^-1, from K's lower Cholesky factor, which stays whole."""
    diagonal = np.empty(n := len(factor))
    for own in slices(n, int(np.clip(n // 8, TINY, 4 * _STRIPE))):
        columns = divide(np.eye(n - own.start, own.stop - own.start, order="F"), factor[own.start :, own.start :])
        diagonal[own] = np.einsum("ij,ij->j", columns, columns)
    return diagonal


def _inverted(factor: np.ndarray) -> np.ndarray:
    """The inverse of a lower factor in Fortran order, in place. On a few hundred rows, halving it beats OpenBLAS."""
    if len(factor) < _MIN_HALVED:
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    top, bottom = slice(len(factor) // 32 * 16), slice(len(factor) // 32 * 16, None)
    first, second = (_inverted(np.asfortranarray(factor[own, own])) for own in (top, bottom))
    corner = blas.dtrmm(-1.0, first, factor[bottom, top], side=1, lower=True)
    factor[bottom, top] = blas.dtrmm(1.0, second, corner, lower=True, overwrite_b=True)
    factor[top, top], factor[bottom, bottom] = first, second
    return factor


def orthonormal_beside(rows: np.ndarray, basis: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many orthonormal rows, which span what an orthonormal basis lacks of these. Random ones stand in for zeros.

    The rows are of modest size, and there is room for them beside the basis.
    """
    # Scaling a short row magnifies what rounding left of the basis in it, so the last round must find none short.
    rows, is_done = _nearer_orthonormal(rows, rng)[0], False
    while not is_done:
        rows, is_done = _nearer_orthonormal(add_product(rows, times(rows, basis.T), basis, -1), rng)
    return rows


def _nearer_orthonormal(rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """Rows with the same span, and whether these were near enough to orthonormal to have become so."""
    (squares, axes, _), eps = lapack.dsyevd(times(rows, rows.T)), np.finfo(float).eps
    if squares[0] > 1e-12 * squares[-1] > eps**2:
        return times((axes / np.sqrt(squares)).T, rows), bool(squares[0] > 0.1 * max(squares[-1], 1))
    lengths = np.linalg.norm(rows := times(axes.T, rows), axis=1)
    is_lost = lengths <= eps * max(lengths.max(), eps)
    rows[is_lost] = rng.standard_normal((is_lost.sum(), rows.shape[1]))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), False
