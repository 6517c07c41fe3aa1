"""Cholesky's factorisation, and the inverse of its factor."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from kcore._blas import THREADED_CHOLESKY_ROWS
from kcore._chunks import slices

_PANEL, _HALVED = 1024, range(80, 1000)


def cholesky(matrix: np.ndarray, advance: Callable[[int], object]) -> tuple[np.ndarray, int]:
    """Like LAPACK's, for the lower factor of a matrix in Fortran order, in place.

    At sizes where that must keep to one thread, this uses all, and Ctrl-C is answered after each panel.
    """
    if len(matrix) <= THREADED_CHOLESKY_ROWS:
        return lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    for own in slices(len(matrix), _PANEL):
        done, below = slice(own.start), slice(own.stop, None)
        # NumPy multiplies parts of a matrix where they lie. SciPy would copy them.
        matrix[own.start :, own] -= (matrix[own, done] @ matrix[own.start :, done].T).T
        matrix[done, own] = 0
        matrix[own, own], failed = lapack.dpotrf(matrix[own, own], lower=True)
        if failed:
            return matrix, own.start + failed
        if own.stop < len(matrix):
            matrix[below, own] = blas.dtrsm(1.0, matrix[own, own], matrix[below, own], side=1, lower=True, trans_a=True)
        advance(1)
    return matrix, 0


def inverted(factor: np.ndarray) -> np.ndarray:
    """The inverse of a lower factor in Fortran order, in place. On a few hundred rows, halving it beats OpenBLAS."""
    if len(factor) not in _HALVED:
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    top, bottom = slice(len(factor) // 32 * 16), slice(len(factor) // 32 * 16, None)
    first, second = (inverted(np.asfortranarray(factor[own, own])) for own in (top, bottom))
    corner = blas.dtrmm(-1.0, first, factor[bottom, top], side=1, lower=True)
    factor[bottom, top] = blas.dtrmm(1.0, second, corner, lower=True, overwrite_b=True)
    factor[top, top], factor[bottom, bottom] = first, second
    return factor
