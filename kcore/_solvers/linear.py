"""(k(X) + ridge I) c = y."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from kcore._kernel.base import Kernel
from kcore._kernel.counts import check_count
from kcore._kernel.parameters import FRACTION, check_array, check_number
from kcore._prepare.numbers import array_points, as_array
from kcore._prepare.tables import as_table
from kcore._solvers import primal
from kcore._solvers.causes import cause_of_failure
from kcore._solvers.direct import Attempt, StoredSystem
from kcore._solvers.gram import Gram
from kcore._solvers.iterative import ConjugateGradients, preconditioner
from kcore._warnings import warn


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
        Whether the coefficients are finite, and the residual is at most `tol`.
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

    If the residual stays above `tol`, it returns the best result that it had, with a warning that gives the cause.
    It also warns if the kernel is not known to be PSD.

    Parameters
    ----------
    kernel : Kernel
    X : any input of the kernel
    y : array of shape (len(X),) or (len(X), n_targets)
    ridge : float, or array of shape (len(X),)
        What is added to the diagonal. Not negative.
    method : {"auto", "dense", "sparse", "operator"}
        Cholesky on the stored matrix; conjugate gradients on a compact kernel's CSR matrix; or conjugate gradients
        on ``k.operator(X)`` with a Nyström preconditioner. "auto" changes to Cholesky if the iterations turn out
        slower and the matrix fits in memory.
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
    return solve_gram(Gram(kernel, X), y, ridge, method, tol, max_iterations, rank, operator, progress)


def solve_gram(
    gram: Gram,
    y: Any,
    ridge: Any,
    method: str,
    tol: float,
    max_iterations: int,
    rank: int | None,
    operator: LinearOperator | None = None,
    progress: bool = False,
) -> Solution:
    check_number("tol", tol, FRACTION)
    tol, max_iterations = float(tol), check_count("max_iterations", max_iterations)
    rank = None if rank is None else check_count("rank", rank, least=0)
    targets, ridges = read_targets(y, gram.n_rows), _read_ridge(ridge, gram.n_rows)
    may_change = method == "auto" and operator is None
    method = gram.choose(method, operator, is_hard=not gram.is_psd or not ridges.all())
    gram.warn_unless_psd("the system may be singular, and conjugate gradients may fail")

    # Targets of unit length share one tolerance. Their lengths themselves may be past float64, so it takes two steps.
    columns = targets.reshape(gram.n_rows, -1)
    peaks = peak_of_each(columns)
    lengths = np.linalg.norm(columns / peaks, axis=0).clip(min=1)
    units, run = columns / peaks / lengths, None
    best: Attempt
    if method == "dense":
        best = StoredSystem(gram.matrix(method, progress), ridges, units).solve(tol)
        if best.residual > tol and ridges.all() and primal.is_narrow_and_linear(gram.plan):
            # Both residuals are then mostly the rounding of the product, which hides that this is the more accurate.
            best = primal.dual_coefficients(gram.plan, ridges, units).or_better(best, 0.1)
    else:
        matrix = gram.matrix(method) if operator is None else operator
        inverse = preconditioner(gram, ridges, rank, progress) if method == "operator" else None
        run = ConjugateGradients(matrix, ridges, inverse, units, tol, max_iterations)
        patience = gram.products_per_factor(method) if may_change else math.inf
        run.run(progress, patience)
        best = run.best
        if best.residual > tol and patience < max_iterations and not run.saw_overflow:
            factored, _ = StoredSystem(gram.matrix("dense", progress), ridges, units).cholesky()
            if factored is not None and factored.residual < best.residual:
                best, method, run = factored.or_better(best), "dense", None
            else:
                run.run(progress)
                best = run.best

    with np.errstate(over="ignore"):
        coefficients = (best.found * lengths * peaks).reshape(targets.shape)
    is_finite = bool(np.isfinite(coefficients).all())
    residual = best.residual if is_finite else math.inf
    if not is_finite:
        warn("solve did not converge: the coefficients overflow float64. Scale y down.", RuntimeWarning)
    elif residual > tol:
        cause = cause_of_failure(gram, ridges, units, residual, method, run)
        warn(
            f"solve did not converge: the relative residual is {residual:.2g}, above {tol:.2g}, since {cause}",
            RuntimeWarning,
        )
    return Solution(coefficients, method, 0 if run is None else run.iterations, residual, residual <= tol)


def peak_of_each(columns: np.ndarray) -> np.ndarray:
    """What to divide each column by, so that its sums can't overflow."""
    peaks = np.abs(columns).max(axis=0)
    return np.where(peaks > 0, peaks, 1.0)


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
