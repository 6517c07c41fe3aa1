"""The square root of a PSD matrix."""

from typing import Any

import numpy as np

from kcore._matrix.eigen import assemble, eigenpairs
from kcore._matrix.reading import read_symmetric
from kcore._matrix.tolerances import verdict_tolerance


def sqrt_psd(K: Any, *, tol: float | None = None) -> np.ndarray:
    """Compute the square root of a positive semi-definite (PSD) matrix: the unique PSD matrix S with `S @ S = K`.

    With the eigendecomposition `K = U L U'`, it is `U L^(1/2) U'`. Unlike a Cholesky factor, it exists for a singular
    matrix too.

    Parameters
    ----------
    K : matrix of shape (n, n)
        A symmetric PSD matrix. The result is dense, so a sparse matrix of more than 2,000 rows is refused.
    tol : float, optional
        Eigenvalues from -tol to zero count as zero, and a lower one raises a ValueError. The default is that of
        `check_psd`.

    Returns
    -------
    ndarray
        The square root, with the shape of `K`.

    Examples
    --------
    >>> import kcore as kc
    >>> kc.sqrt_psd([[5, 4], [4, 5]])
    array([[2., 1.],
           [1., 2.]])
    """
    matrix = read_symmetric(K, "K")
    tol = verdict_tolerance(matrix.values, matrix.dtype, tol)
    values, vectors = eigenpairs(matrix.dense())
    if values.min(initial=0) < -tol:
        raise ValueError(
            f"K is not PSD: its least eigenvalue is {values[0]:.6g}, and the tolerance is {tol:.2g}. "
            "Use kcore.repair(K) first."
        )
    return assemble(np.sqrt(np.maximum(values, 0)), vectors).astype(matrix.dtype, copy=False)
