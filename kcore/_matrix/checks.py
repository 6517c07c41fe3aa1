"""Is a matrix positive semi-definite, or conditionally so?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kcore._matrix.eigen import least_eigenpair
from kcore._matrix.reading import Matrix, read_symmetric
from kcore._matrix.tolerances import verdict_tolerance


@dataclass(frozen=True, eq=False, repr=False)
class MatrixCheck:
    """The outcome of a check: true if min_eigenvalue >= -tolerance, and false otherwise.

    Attributes
    ----------
    min_eigenvalue : float
        The least c'Kc over the unit vectors c that the check ranges over; inf if there are none.
    tolerance : float
        How far below zero is put down to rounding.
    witness : ndarray of shape (n,)
        A float64 unit vector with c'Kc = min_eigenvalue: the proof, when the check fails.
    converged : bool
        False only for a large sparse matrix whose verdict was proved although its least
        eigenvalue wasn't pinned down. `min_eigenvalue` is then an upper bound.
    """

    min_eigenvalue: float
    tolerance: float
    witness: np.ndarray
    converged: bool = True

    def __bool__(self) -> bool:
        return self.min_eigenvalue >= -self.tolerance

    def __repr__(self) -> str:
        return (
            f"<MatrixCheck {bool(self)}: min_eigenvalue {'=' if self.converged else '<='} "
            f"{self.min_eigenvalue:.6g}, tolerance = {self.tolerance:.2g}>"
        )


def check_psd(K: Any, *, tol: float | None = None) -> MatrixCheck:
    """Whether c'Kc >= 0 for every c, up to rounding.

    Parameters
    ----------
    K : symmetric matrix, dense or sparse
    tol : float, optional
        How far below zero an eigenvalue may lie. The default is the largest absolute row sum
        times 1e-5 for float32, and otherwise times 1e-12 (n eps, above 4,500 rows).

    Returns
    -------
    MatrixCheck
        True or false, with `min_eigenvalue` and a `witness`.

    Raises
    ------
    RuntimeError
        If a large sparse matrix can't be shown to be either.

    Examples
    --------
    >>> import kcore as kc
    >>> kc.check_psd([[1, 2], [2, 1]])
    <MatrixCheck False: min_eigenvalue = -1, tolerance = 3e-12>
    """
    return check(read_symmetric(K, "K"), tol, zero_sum=False)


def check_cpd(K: Any, *, tol: float | None = None) -> MatrixCheck:
    """Whether c'Kc >= 0 for every c that sums to zero, up to rounding.

    Parameters
    ----------
    K : symmetric matrix, dense or sparse
    tol : float, optional
        As in `check_psd`.

    Returns
    -------
    MatrixCheck
        True or false. Its witness sums to zero, and its `min_eigenvalue` is the least of the
        centred matrix, leaving out the zero that centring always brings.

    Raises
    ------
    RuntimeError
        If a large sparse matrix can't be shown to be either.

    Examples
    --------
    >>> import kcore as kc
    >>> kc.check_cpd([[0, -1], [-1, 0]])
    <MatrixCheck True: min_eigenvalue = 1, tolerance = 1e-12>
    """
    return check(read_symmetric(K, "K"), tol, zero_sum=True)


def check(matrix: Matrix, tol: float | None, *, zero_sum: bool) -> MatrixCheck:
    """The check of a symmetric matrix that has been read."""
    tol = verdict_tolerance(matrix.values, matrix.dtype, tol)
    least = least_eigenpair(matrix.values, tol, zero_sum=zero_sum)
    if not least.converged and least.floor < -tol <= least.value:
        raise RuntimeError(
            f"The check is undecided: the iteration did not converge, and only places the least eigenvalue "
            f"between {least.floor:.3g} and {least.value:.3g}. Check a block K[rows][:, rows] of nearby "
            "points, or K.toarray() if that fits in memory."
        )
    return MatrixCheck(least.value, tol, least.vector, least.converged)
