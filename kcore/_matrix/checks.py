"""Is a matrix positive semi-definite, or conditionally so?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kcore._matrix.eigen import smallest_eigenpair
from kcore._matrix.reading import MatrixArgument, read_symmetric
from kcore._matrix.tolerances import verdict_tolerance
from kcore._migrations import Versioned


@dataclass(frozen=True, eq=False, repr=False)
class MatrixCheck(Versioned):
    """The result of a check on a matrix K. It is true if `min_eigenvalue >= -tolerance`, and false otherwise.

    Attributes
    ----------
    min_eigenvalue : float
        The smallest `c'Kc` over the unit vectors c that the check considers, or inf if there are none.
    tolerance : float
        How far below zero an eigenvalue may lie and still count as rounding error.
    witness : ndarray of shape (n,)
        A float64 unit vector c for which `c'Kc` equals `min_eigenvalue`. If the check fails, this is the proof.
    converged : bool
        False only for a large sparse matrix where the verdict is certain but the smallest eigenvalue wasn't found
        precisely. `min_eigenvalue` is then an upper bound.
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
    """Check whether a matrix is positive semi-definite: `c'Kc >= 0` for every vector c, up to rounding.

    Parameters
    ----------
    K : matrix of shape (n, n)
        A symmetric matrix, dense or sparse.
    tol : float, optional
        How far below zero an eigenvalue may lie. The default is the largest absolute row sum times a factor, which is
        1e-5 for float32 and otherwise 1e-12. Above 4,500 rows, n times float64's epsilon replaces 1e-12.

    Returns
    -------
    MatrixCheck
        A result that is true or false in a condition, and holds `min_eigenvalue` and a `witness`.

    Raises
    ------
    RuntimeError
        If K is large and sparse, and the iteration doesn't converge far enough to decide.

    Examples
    --------
    >>> import kcore as kc
    >>> kc.check_psd([[1, 2], [2, 1]])
    <MatrixCheck False: min_eigenvalue = -1, tolerance = 3e-12>
    """
    return check(read_symmetric(K, "K"), tol, zero_sum=False)


def check_cpd(K: Any, *, tol: float | None = None) -> MatrixCheck:
    """Check whether a matrix is conditionally positive definite.

    That means `c'Kc >= 0`, up to rounding, for every vector c that sums to zero.

    Parameters
    ----------
    K : matrix of shape (n, n)
        A symmetric matrix, dense or sparse.
    tol : float, optional
        How far below zero an eigenvalue may lie. The default is that of `check_psd`.

    Returns
    -------
    MatrixCheck
        A result that is true or false in a condition. Its `witness` sums to zero. Its `min_eigenvalue` is the smallest
        eigenvalue of the centred matrix, not counting the zero eigenvalue that centring always creates.

    Raises
    ------
    RuntimeError
        If K is large and sparse, and the iteration doesn't converge far enough to decide.

    Examples
    --------
    >>> import kcore as kc
    >>> kc.check_cpd([[0, -1], [-1, 0]])
    <MatrixCheck True: min_eigenvalue = 1, tolerance = 1e-12>
    """
    return check(read_symmetric(K, "K"), tol, zero_sum=True)


def check(matrix: MatrixArgument, tol: float | None, *, zero_sum: bool) -> MatrixCheck:
    """Check a symmetric matrix that has already been read: for CPD if `zero_sum`, and otherwise for PSD."""
    tol = verdict_tolerance(matrix.values, matrix.dtype, tol)
    pair = smallest_eigenpair(matrix.values, tol, zero_sum=zero_sum)
    if not pair.converged and pair.lower_bound < -tol <= pair.value:
        raise RuntimeError(
            f"The check is undecided: the iteration did not converge, and only places the least eigenvalue "
            f"between {pair.lower_bound:.3g} and {pair.value:.3g}. Check a block K[rows][:, rows] of nearby "
            "points, or K.toarray() if that fits in memory."
        )
    return MatrixCheck(pair.value, tol, pair.vector, pair.converged)
