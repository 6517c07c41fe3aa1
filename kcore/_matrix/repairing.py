"""Functions of a matrix's eigenvalues: making it PSD, transforming new rows to match, and its square root."""

from typing import Any, Literal, get_args

import numpy as np
from scipy import sparse

from kcore._kernel.parameters import check_choice
from kcore._matrix.eigen import eigenpairs, smallest_eigenpair
from kcore._matrix.reading import MatrixArgument, read_rows, read_symmetric
from kcore._matrix.tolerances import noise_floor, verdict_tolerance

Method = Literal["clip", "flip", "shift"]


def repair(K: Any, *, method: Method = "clip", train: Any = None) -> Any:
    """Make a symmetric matrix positive semi-definite (PSD) by changing its eigenvalues.

    With the eigendecomposition `K = U L U'`, the result is `U g(L) U'`, where `method` chooses the function g.

    Parameters
    ----------
    K : matrix of shape (n, n), or (m, n) with `train`
        A symmetric matrix or, with `train`, the kernel between new rows and the training rows.
    method : {"clip", "flip", "shift"}
        "clip" sets the negative eigenvalues to zero, which gives the nearest PSD matrix in the Frobenius norm.
        "flip" takes their absolute values. Both give a dense result, and refuse a sparse matrix of more than four
        million cells. "shift" adds the smallest multiple of the identity that makes the matrix PSD, and keeps a sparse
        matrix sparse.
    train : matrix of shape (n, n), optional
        The training matrix, before repair. With "clip" and "flip", each row k of `K` becomes `k U diag(g(L) / L) U'`,
        leaving out the eigenvalues that are zero up to rounding. The result is consistent with a single PSD kernel on
        the old and new points together. With "shift", new rows are unchanged, and such a kernel may not exist.

    Returns
    -------
    ndarray or scipy.sparse.csr_array
        The repaired matrix, with the shape of `K`. It is sparse only for "shift" on a sparse `K`.

    Raises
    ------
    RuntimeError
        If "shift" can't find the smallest eigenvalue of a large sparse matrix.

    Examples
    --------
    >>> import kcore as kc
    >>> K = [[1, 2], [2, 1]]  # eigenvalues 3 and -1
    >>> kc.repair(K)
    array([[1.5, 1.5],
           [1.5, 1.5]])
    >>> kc.repair([[1, 0]], train=K)
    array([[0.5, 0.5]])
    """
    check_choice("the method of repair", method, get_args(Method))
    if train is None:
        matrix = read_symmetric(K, "K")
        if method == "shift":
            return _shifted(matrix)
        return _repaired(matrix, method, *eigenpairs(matrix.dense()))

    known = read_symmetric(train, "train")
    new = read_rows(K, "K", width=known.values.shape[0], columns=known.columns)
    rows = new.values
    if method != "shift":
        rows = rows @ _row_map(known, method, *eigenpairs(known.dense()))
    return rows.astype(np.result_type(new.dtype, known.dtype), copy=False)


def fit_repair(K: Any, method: Method) -> tuple[Any, np.ndarray | None]:
    """Return `repair(K)` and the float64 matrix P that maps new rows to `rows @ P`. P is None if they don't change.

    Estimators use this because one decomposition gives both, and the state to pickle is a plain array.
    """
    check_choice("the method of repair", method, get_args(Method))
    matrix = read_symmetric(K, "K")
    if method == "shift":
        return _shifted(matrix), None
    values, vectors = eigenpairs(matrix.dense())
    return _repaired(matrix, method, values, vectors), _row_map(matrix, method, values, vectors)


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
    return _assemble(np.sqrt(np.maximum(values, 0)), vectors).astype(matrix.dtype, copy=False)


def _assemble(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """U diag(values) U', symmetric bit for bit."""
    used = values != 0
    result = (vectors[:, used] * values[used]) @ vectors[:, used].T
    return (result + result.T) / 2


def _repaired(matrix: MatrixArgument, method: Method, values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if values.min(initial=0) >= 0:
        return matrix.dense().astype(matrix.dtype, copy=False)
    # Rebuild the matrix, since subtracting a large negative part would leave that part's rounding errors behind.
    mended = np.maximum(values, 0) if method == "clip" else abs(values)
    return _assemble(mended, vectors).astype(matrix.dtype, copy=False)


def _row_map(matrix: MatrixArgument, method: Method, values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    signs = np.sign(values) * (abs(values) > noise_floor(matrix.values, matrix.dtype))
    return _assemble(np.maximum(signs, 0) if method == "clip" else signs, vectors)


def _shifted(matrix: MatrixArgument) -> Any:
    K = matrix.values
    tol = verdict_tolerance(K, matrix.dtype)
    pair = smallest_eigenpair(K, tol)
    if not pair.converged and pair.lower_bound < -tol:
        raise RuntimeError(
            f"The shift is unknown: the iteration did not converge, and only places the least eigenvalue "
            f"between {pair.lower_bound:.6g} and {pair.value:.6g}. Adding {-pair.lower_bound:.6g} to the diagonal "
            "is enough, but may be more than is needed."
        )
    shift = max(-pair.value, 0.0)
    if sparse.issparse(K):
        K = K + shift * sparse.eye_array(K.shape[0], format="csr")
    else:
        K[np.diag_indices_from(K)] += shift
    return K.astype(matrix.dtype, copy=False)
