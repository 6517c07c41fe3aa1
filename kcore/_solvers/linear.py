"""(k(X) + ridge I) c = y."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack
from scipy.sparse.linalg import LinearOperator, cg

from kcore._inputs.numbers import array_points, as_array
from kcore._inputs.tables import as_table
from kcore._machine import require_memory, usable_memory
from kcore._sinks.progress import progress_bar
from kcore._solvers.blas import serial_blas
from kcore._solvers.gram import Gram
from kcore._solvers.low_rank import partial_cholesky
from kcore._warnings import warn
from kcore.kernels._base import Kernel
from kcore.kernels._counts import check_count
from kcore.kernels._parameters import FRACTION, check_array, check_number

_PRECONDITIONER_BYTES = 1_400_000_000
_RESTARTS = 2
#: OpenBLAS 0.3.30's threaded Cholesky crashes the process at 16,000 rows on AVX-512 processors.
_THREADED_CHOLESKY_ROWS = 12_000

_Map = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Solution:
    """What `solve` returns.

    Attributes
    ----------
    coefficients : ndarray of float64, with the shape of y
    method : {"dense", "sparse", "operator"}
    iterations : int
        Of conjugate gradients; 0 for "dense".
    residual : float
        |y - (K + ridge I) c| / |y|, computed afresh from the result. Of several targets, the largest.
    converged : bool
        Whether the residual is at most `tol`.
    """

    coefficients: np.ndarray = field(repr=False)
    method: str
    iterations: int
    residual: float
    converged: bool


def solve(
    kernel: Kernel,
    X: Any,
    y: Any,
    ridge: Any,
    *,
    method: str = "auto",
    tol: float = 1e-6,
    max_iterations: int = 1000,
    rank: int | None = None,
    operator: LinearOperator | None = None,
    progress: bool = False,
) -> Solution:
    """c = (k(X) + ridge I)^-1 y, whether or not the matrix fits in memory.

    It warns if the residual stays above `tol`, and if the kernel is not known to be PSD.

    Parameters
    ----------
    kernel : Kernel
    X : any input of the kernel
    y : array of shape (len(X),) or (len(X), n_targets)
    ridge : float, or array of shape (len(X),)
        What is added to the diagonal. Not negative.
    method : {"auto", "dense", "sparse", "operator"}
        Cholesky on the stored matrix; conjugate gradients on a compact kernel's CSR matrix; or conjugate gradients
        on ``k.operator(X)`` with a Nyström preconditioner.
    tol : float
        The relative residual to reach.
    max_iterations : int
    rank : int, optional
        Of the preconditioner; 0 is none. By default 8 sqrt(len(X)), as far as 1.4 GB goes.
    operator : LinearOperator, optional
        Does the products with k(X) instead, as ``kcore.dask.operator(k, X)`` does on a cluster.
    progress : bool
        Show progress bars. It needs tqdm.

    Returns
    -------
    Solution

    Examples
    --------
    >>> import kcore as kc
    >>> kc.solve(kc.Linear(), [[1], [2]], [6, 12], ridge=1).coefficients
    array([1., 2.])
    """
    check_number("tol", tol, FRACTION)
    check_count("max_iterations", max_iterations)
    if rank is not None:
        check_count("rank", rank, least=0)
    gram = Gram(kernel, X)
    targets, ridges = read_targets(y, gram.n_rows), _read_ridge(ridge, gram.n_rows)
    method = gram.choose(method, operator, is_hard=not gram.is_psd or not ridges.all())
    gram.warn_unless_psd("the system may be singular, and conjugate gradients may fail")

    # Targets of unit length share one tolerance. BLAS's norm doesn't overflow.
    columns = targets.reshape(gram.n_rows, -1)
    norms = np.array([blas.dnrm2(column) or 1.0 for column in columns.T])
    units = columns / norms
    if method == "dense":
        found, residual = _factor_and_solve(gram.matrix(method, progress), ridges, units)
        iterations = 0
    else:
        matrix = gram.matrix(method) if operator is None else operator
        inverse = _preconditioner(gram, ridges, rank, progress) if method == "operator" else None
        found, residual, iterations = _conjugate_gradients(
            lambda v: matrix @ v + ridges[:, None] * v, inverse, units, tol, max_iterations, progress
        )

    if not residual <= tol:
        cause = "the matrix is singular or nearly so" if method == "dense" else f"{iterations} iterations were too few"
        ways = "the ridge" if method == "dense" else "the ridge, the rank or max_iterations"
        warn(
            f"solve did not converge: the relative residual is {residual:.2g}, above {tol:.2g}, since {cause}. "
            f"Raise {ways}.",
            RuntimeWarning,
        )
    return Solution((found * norms).reshape(targets.shape), method, iterations, residual, residual <= tol)


def read_targets(y: Any, n_rows: int) -> np.ndarray:
    """One number a row or several, in float64."""
    cells = y if as_table("y", y) is not None else as_array("y", y)
    if getattr(cells, "ndim", None) == 0:
        raise TypeError(f"y must be an array with one target a row, not {type(y).__name__}")
    is_flat = isinstance(cells, np.ndarray) and cells.ndim == 1
    values = array_points("y", cells[:, None] if is_flat else cells).dense().astype(np.float64, copy=False)
    if len(values) != n_rows:
        raise ValueError(f"y has {len(values)} rows, but X has {n_rows}")
    return values[:, 0] if is_flat else values


def _read_ridge(ridge: Any, n_rows: int) -> np.ndarray:
    values = check_array("ridge", ridge)
    if values.shape not in ((), (n_rows,)):
        raise ValueError(f"ridge must be a number, or one for each of the {n_rows} rows, not of shape {values.shape}")
    if values.min() < 0:
        raise ValueError(f"ridge must not be negative, not {values.min()}")
    return np.broadcast_to(values.astype(np.float64), n_rows)


def _largest_norm(residuals: np.ndarray) -> float:
    return float(np.linalg.norm(residuals, axis=0).max())


def _factor_and_solve(matrix: np.ndarray, ridges: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
    """The factor overwrites the lower triangle. The upper one keeps the system, so that no copy is needed."""
    system, diagonal = matrix.T, np.diagonal(matrix) + ridges
    np.fill_diagonal(system, diagonal)
    with serial_blas() if len(system) > _THREADED_CHOLESKY_ROWS else nullcontext():
        factor, failed = lapack.dpotrf(system, lower=True, clean=False, overwrite_a=True)
    # A singular matrix can pass by rounding, with a pivot that is only noise.
    failed = failed or (np.diagonal(factor) ** 2 <= len(system) * np.finfo(float).eps * diagonal).any()
    found = None if failed else linalg.cho_solve((factor, True), targets, check_finite=False)
    np.fill_diagonal(system, diagonal)
    if found is None:
        found = _solve_indefinite(system, targets)
    return found, _largest_norm(targets - blas.dsymm(1.0, system, found, lower=False))


def _solve_indefinite(upper: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """By L D L' or, if the matrix is singular, the least-squares solution of least norm."""
    n, noise = len(upper), len(upper) * np.finfo(float).eps
    require_memory(32 * n * n, f"Solving {n:,} equations that are not positive definite", "Raise the ridge.")
    system = np.triu(upper) + np.triu(upper, 1).T
    factor, pivots, found, failed = lapack.dsysv(system, targets, lwork=64 * n)
    if not failed and lapack.dsycon(factor, pivots, linalg.norm(system, 1))[0] > noise:
        return found
    del factor
    return linalg.lstsq(system, targets, cond=noise, overwrite_a=True, check_finite=False)[0]


def _preconditioner(gram: Gram, ridges: np.ndarray, rank: int | None, progress: bool) -> _Map | None:
    """v -> (F F' + D)^-1 v by Woodbury's identity, for a Nyström factor F and a diagonal D."""
    n = gram.n_rows
    if rank is None:
        affordable = min(_PRECONDITIONER_BYTES, usable_memory() // 4) // (8 * n)
        rank = 0 if gram.is_sparse else min(8 * math.isqrt(n), affordable)  # a sparse matrix is far from low rank
    if rank == 0:
        return None
    factor, pivots, trace_error = partial_cholesky(gram.plan, rank, np.random.default_rng(0), "pivoted", progress)
    if not len(pivots):
        return None
    # The mean of what the factor leaves out counts as ridge, and the floor keeps the identity from cancelling.
    floor = 1e-13 * float(np.einsum("ij,ij->", factor, factor))
    scales = np.maximum(ridges + trace_error / n, floor)[:, None] ** -0.5
    factor *= scales
    inner = blas.dsyrk(1.0, factor, trans=True)
    inner[np.diag_indices_from(inner)] += 1
    triangle = linalg.cho_factor(inner, overwrite_a=True, check_finite=False)

    def inverse(vectors: np.ndarray) -> np.ndarray:
        scaled = scales * vectors
        return scales * (scaled - factor @ linalg.cho_solve(triangle, factor.T @ scaled, check_finite=False))

    return inverse


def _conjugate_gradients(
    system: _Map, inverse: _Map | None, targets: np.ndarray, tol: float, max_iterations: int, progress: bool
) -> tuple[np.ndarray, float, int]:
    """All targets as one block-diagonal system: it has the same spectrum, and they share each pass of the kernel."""
    found, residuals, iterations = np.zeros(targets.shape), targets, 0

    def stacked(apply: _Map) -> LinearOperator:
        return LinearOperator((targets.size,) * 2, lambda v: apply(v.reshape(targets.shape)).ravel(), dtype=float)

    def count(_: np.ndarray) -> None:
        nonlocal iterations
        iterations += 1
        advance(1)

    with serial_blas(), progress_bar(progress, None, "iterations") as advance, np.errstate(all="ignore"):
        # The residual that the iteration tracks drifts from the true one, which a restart then reduces.
        for _ in range(1 + _RESTARTS):
            step, _ = cg(
                stacked(system),
                residuals.ravel(),
                rtol=0,
                atol=tol,
                maxiter=max_iterations - iterations,
                M=None if inverse is None else stacked(inverse),
                callback=count,
            )
            found += step.reshape(targets.shape)
            residuals = targets - system(found)
            if not _largest_norm(residuals) > tol or iterations == max_iterations:
                break
        return found, _largest_norm(residuals), iterations
