"""The largest eigenvalues of k(X), and their vectors."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from kcore._machine import require_memory
from kcore._matrix import eigen
from kcore._matrix.centering import center_square
from kcore._sinks.progress import progress_bar
from kcore._solvers.blas import serial_blas
from kcore._solvers.gram import Gram
from kcore._warnings import warn
from kcore.kernels._base import Kernel
from kcore.kernels._counts import check_count
from kcore.kernels._parameters import FRACTION, check_number

# Up to this many rows, or from this share of the eigenpairs on, it is quicker to compute them all.
_FEW_ROWS, _MANY_PAIRS = 500, 0.2


@dataclass(frozen=True, eq=False)
class Eigenpairs:
    """What `eigenpairs` returns.

    Attributes
    ----------
    values : ndarray of shape (n,)
        The largest first.
    vectors : ndarray of shape (len(X), n)
        Orthonormal columns, each with its largest entry positive.
    method : {"dense", "sparse", "operator"}
    iterations : int
        The products that Lanczos' method took; 0 if the matrix was decomposed whole.
    residual : float
        The largest |K v - value v|, over the largest value's size.
    converged : bool
        Whether all n were found, with a residual of at most `tol`.
    """

    values: np.ndarray
    vectors: np.ndarray = field(repr=False)
    method: str
    iterations: int
    residual: float
    converged: bool


def eigenpairs(
    kernel: Kernel,
    X: Any,
    n: int,
    *,
    center: bool = False,
    method: str = "auto",
    tol: float = 1e-8,
    max_iterations: int = 1000,
    operator: LinearOperator | None = None,
    progress: bool = False,
) -> Eigenpairs:
    """The n largest values and their vectors with k(X) v = value v, whether or not the matrix fits in memory.

    It warns if they don't converge, and if the kernel is not known to be PSD.

    Parameters
    ----------
    kernel : Kernel
    X : any input of the kernel
    n : int
    center : bool
        Decompose ``center(k(X))`` instead, as kernel PCA does.
    method : {"auto", "dense", "sparse", "operator"}
        Whether to store the matrix whole, as CSR, or not at all.
    tol : float
        The relative residual to reach.
    max_iterations : int
        The most restarts of Lanczos' method. If they run out, only the pairs that converged are returned.
    operator : LinearOperator, optional
        Does the products with k(X) instead, as ``kcore.dask.operator(k, X)`` does on a cluster.
    progress : bool
        Show progress bars. It needs tqdm.

    Returns
    -------
    Eigenpairs

    Examples
    --------
    >>> import kcore as kc
    >>> kc.eigenpairs(kc.Linear(), [[3], [4]], 1).vectors
    array([[0.6],
           [0.8]])
    """
    check_count("n", n)
    check_count("max_iterations", max_iterations)
    check_number("tol", tol, FRACTION)
    gram = Gram(kernel, X)
    if n > gram.n_rows:
        raise ValueError(f"X has {gram.n_rows} rows, so there are not {n} eigenpairs")
    is_many = n >= _MANY_PAIRS * gram.n_rows
    method = gram.choose("dense" if method == "auto" and operator is None and is_many else method, operator)
    if n == gram.n_rows and method != "dense":
        raise ValueError(f'only method="dense" gives all {n} eigenpairs')
    if not (center and kernel._guarantees(gram.sample.width).cpd):
        gram.warn_unless_psd("it may have negative eigenvalues, larger in size than those returned")

    is_whole = method == "dense" and (is_many or gram.n_rows <= _FEW_ROWS)
    n_vectors = 4 * gram.n_rows if is_whole else 3 * n
    require_memory(8 * gram.n_rows * n_vectors, f"Finding {n:,} eigenpairs of {gram.n_rows:,} rows", "Ask for fewer.")
    matrix = gram.matrix(method, progress) if operator is None else operator
    if is_whole:
        matrix = center_square(matrix) if center else matrix
        values, vectors, iterations = *eigen.eigenpairs(matrix), 0
    else:
        matrix = _centered(matrix) if center else matrix
        with nullcontext() if method == "dense" else serial_blas():
            values, vectors, iterations = _lanczos(matrix, n, tol, max_iterations, progress)

    size = np.abs(values).max(initial=0) or 1.0
    order = np.argsort(-values, kind="stable")[:n]
    values, vectors = values[order], vectors[:, order]
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
    residual = float(np.linalg.norm((matrix @ vectors - vectors * values) / size, axis=0).max(initial=0))
    converged = len(values) == n and residual <= tol
    if not converged:
        warn(
            f"eigenpairs did not converge: it found {len(values)} of {n}, with a relative residual of {residual:.2g}. "
            "Raise max_iterations or tol.",
            RuntimeWarning,
        )
    return Eigenpairs(values, vectors, method, iterations, residual, converged)


def _centered(matrix: Any) -> LinearOperator:
    def apply(vectors: np.ndarray) -> np.ndarray:
        product = matrix @ (vectors - vectors.mean(axis=0))
        return product - product.mean(axis=0)

    return LinearOperator(matrix.shape, matvec=apply, matmat=apply, dtype=float)


def _lanczos(matrix: Any, n: int, tol: float, max_restarts: int, progress: bool) -> tuple[np.ndarray, np.ndarray, int]:
    n_products = 0

    def apply(vector: np.ndarray) -> np.ndarray:
        nonlocal n_products
        n_products += 1
        advance(1)
        return matrix @ vector / size

    start = np.random.default_rng(0).standard_normal(matrix.shape[0])
    size = np.abs(matrix @ start).max()  # ARPACK's tolerance is partly absolute, so it gets a matrix of modest size
    if size == 0:  # on which it fails
        return np.zeros(n), np.eye(len(start), n), 1
    with progress_bar(progress, None, "products") as advance:
        try:
            scaled = LinearOperator(matrix.shape, apply, dtype=float)
            values, vectors = eigsh(scaled, n, which="LA", v0=start, tol=tol / 2, maxiter=max_restarts)
        except ArpackNoConvergence as partial:
            values, vectors = partial.eigenvalues, partial.eigenvectors
    return size * values, vectors, n_products
