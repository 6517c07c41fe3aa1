"""Solving the linear system (k(X) + ridge I) c = y."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from kcore._bound import CheckedOperator
from kcore._kernel.parameters import FRACTION, check_count, check_number
from kcore._migrations import Versioned
from kcore._solvers import costs, preconditioners, primal
from kcore._solvers.arguments import read_ridge, read_targets
from kcore._solvers.direct import Attempt, StoredSystem
from kcore._solvers.gram import NOT_FINITE, Gram, has_room_for_matrix
from kcore._solvers.iterative import ConjugateGradients, residuals_of, tolerance_of_products
from kcore._solvers.repeats import Repeats
from kcore._warnings import warn
from kcore.kernels.base import Kernel

_ROUNDING = 1e-13  # a relative residual below this is as good as float64 allows
_MANY_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class Solution(Versioned):
    """The result of `solve`: the coefficients, and a report on their convergence.

    Attributes
    ----------
    coefficients : ndarray of float64, with the shape of y
        The solution c.
    method : {"dense", "sparse", "operator"}
        The method that produced the solution.
    iterations : int
        The number of conjugate gradient iterations, or 0 for "dense".
    residual : float
        The relative residual `|y - (K + ridge I) c| / |y|`, recomputed from the result. With several targets, it is the
        largest of their residuals. If the products were approximate, it allows for their error on exact rows.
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
    """Solve `(k(X) + ridge I) c = y` for c, whether or not the matrix fits in memory.

    If the residual stays above `tol`, it returns the best solution found, with a warning that gives the cause. It also
    warns if the kernel is not known to be positive semi-definite. Without a ridge, repeated rows are fitted to the mean
    of their targets.

    Parameters
    ----------
    kernel : Kernel
        The kernel k.
    X : any input of the kernel
        The rows whose Gram matrix is k(X).
    y : array of shape (len(X),) or (len(X), n_targets)
        The right-hand side, with one column per target.
    ridge : float, or array of shape (len(X),)
        The non-negative amount to add to the diagonal.
    method : {"auto", "dense", "sparse", "operator"}
        "dense" runs Cholesky on the stored matrix. "sparse" runs conjugate gradients on a compact kernel's CSR matrix,
        with `factor` as the preconditioner if one is needed. "operator" runs conjugate gradients on `k.operator(X)`
        with a Nyström preconditioner, or with `factor` if the kernel has products in nearly linear time and that is
        quicker. "auto" chooses among them, and switches to Cholesky if the iterations turn out slower and the matrix
        fits in memory.
    tol : float
        The relative residual to reach.
    max_iterations : int
        The maximum number of conjugate gradient iterations.
    rank : int, optional
        The rank of the Nyström preconditioner. The default is `8 sqrt(len(X))`, limited to 1.4 GB of memory, or less
        where products take nearly linear time. 0 turns off both the Nyström and the sparse preconditioner.
    operator : LinearOperator, optional
        An operator to use for the products with k(X), such as `kcore.dask.operator(k, X)` on a cluster.
    progress : bool
        Show progress bars. It needs tqdm.

    Returns
    -------
    Solution
        The coefficients c, and a report on their convergence.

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
    weights: np.ndarray | None = None,
) -> Solution:
    """`solve` on a prepared matrix. `weights` are used to average the targets of repeated rows."""
    check_number("tol", tol, FRACTION)
    tol, max_iterations = float(tol), check_count("max_iterations", max_iterations)
    rank = None if rank is None else check_count("rank", rank, minimum=0)
    targets, ridges = read_targets(y, gram.n_rows), read_ridge(ridge, gram.n_rows)
    may_change = method == "auto" and operator is None
    method = method_to_solve(gram, ridges, targets.size // gram.n_rows, method, tol, operator)
    gram.warn_unless_psd("the system may be singular, and conjugate gradients may fail")

    # Scale the targets to unit length, to share one tolerance. It takes two steps, since a length may overflow.
    columns = targets.reshape(gram.n_rows, -1)
    peaks = peak_of_each(columns)
    lengths = np.linalg.norm(columns / peaks, axis=0).clip(min=1)
    units = columns / peaks / lengths

    matrix = gram.matrix(method, progress) if operator is None else operator
    repeats = Repeats.of(gram.bound, matrix, ridges)
    system = _System(gram, repeats.regular_ridges(gram.bound, ridges), repeats.averaged(units, weights), tol, progress)
    if method == "dense":
        best, run = system.factored(matrix), None
    else:
        best, run = system.iterated(matrix, method, max_iterations, rank, may_change)
        method = "dense" if run is None else method
    conflict = None
    if repeats.is_copy.any():
        found, conflict = repeats.averaged(best.solution), repeats.conflict(units, tol)
        best = residuals_of(gram.operator if run is None else matrix, ridges, units, found, tol)[1]

    with np.errstate(over="ignore"):
        coefficients = (best.solution * lengths * peaks).reshape(targets.shape)
    is_finite = bool(np.isfinite(coefficients).all())
    residual = best.residual if is_finite else math.inf
    if not is_finite:
        warn("solve did not converge: the coefficients overflow float64. Scale y down.", RuntimeWarning)
    elif residual > tol:
        cause = _cause_of_failure(gram, ridges, conflict, residual, method, run)
        warn(
            f"solve did not converge: the relative residual is {residual:.2g}, above {tol:.2g}, since {cause}",
            RuntimeWarning,
        )
    return Solution(coefficients, method, 0 if run is None else run.iterations, residual, residual <= tol)


def method_to_solve(
    gram: Gram, ridges: np.ndarray, n_targets: int, method: str, tol: float, operator: LinearOperator | None = None
) -> str:
    gram.product_tol = partial(tolerance_of_products, gram.given.in_float64(), ridges, tol)

    def cost_by(method: str) -> float:
        may_not_converge = not (gram.is_sparse or (gram.is_psd and ridges.all()))
        return math.inf if may_not_converge and method != "dense" else gram.costs.solve(method, n_targets)

    return gram.choose(method, operator, cost_by)


class _System(NamedTuple):
    gram: Gram
    ridges: np.ndarray
    targets: np.ndarray
    tol: float
    progress: bool

    def factored(self, matrix: np.ndarray) -> Attempt:
        gram, ridges, targets, tol, _ = self
        best = StoredSystem(matrix, ridges, targets).solve(tol)
        if best.residual > tol and ridges.all() and (features := primal.narrow_features(gram.bound)):
            # Prefer the solution on the columns: it is more accurate, though rounding in the residuals hides that.
            return primal.dual_coefficients(features, ridges, targets).or_better(best, 0.1)
        return best

    def iterated(
        self, matrix: Any, method: str, max_iterations: int, rank: int | None, may_change: bool
    ) -> tuple[Attempt, ConjugateGradients | None]:
        """Solve by conjugate gradients. The returned run is None if Cholesky took over."""
        gram, ridges, targets, tol, progress = self
        run = ConjugateGradients(matrix, ridges, None, targets, tol, max_iterations)
        if method == "operator" and rank is None and self._has_quick_products(matrix):
            self._start_quickly(run)
        elif method == "operator":
            run.preconditioner = preconditioners.by_low_rank(gram, ridges, rank, progress)
        preconditioner = run.preconditioner
        if (method == "sparse" or gram.is_sparse) and gram.is_psd and preconditioner is None and rank != 0:
            # With a large ridge, plain iterations are done before a factor would be.
            run.run(progress, min(gram.costs.sparse_factor / gram.costs.iteration("sparse"), max_iterations / 4))
            if run.best.residual > tol and run.iterations < max_iterations and not run.saw_overflow:
                run.preconditioner = preconditioners.by_neighbors(gram, ridges)
        patience = self._iterations_per_cholesky(method) if may_change else math.inf
        run.run(progress, patience)
        if run.best.residual > tol and patience < max_iterations and not run.saw_overflow:
            factored, _ = StoredSystem(gram.matrix("dense", progress), ridges, targets).cholesky()
            if factored is not None and factored.residual < run.best.residual:
                return factored.or_better(run.best), None
            run.run(progress)
        if run.best.residual > tol and run.preconditioner is not preconditioner:
            # Where rows differ by little more than rounding, the factor magnifies what plain iterations ignore.
            plain = ConjugateGradients(matrix, ridges, None, targets, tol, max_iterations)
            plain.run(progress)
            run = min(run, plain, key=lambda each: each.best.residual)
        return run.best, run

    def _iterations_per_cholesky(self, method: str) -> float:
        """About how many take as long as Cholesky does; inf if the matrix doesn't fit."""
        if not has_room_for_matrix(self.gram.n_rows):
            return math.inf
        n_targets = self.targets.shape[1]
        return self.gram.costs.solve("dense", n_targets) / self.gram.costs.iteration(method, n_targets)

    def _has_quick_products(self, matrix: Any) -> bool:
        return isinstance(matrix, CheckedOperator) and not self.gram.is_sparse and self.gram.has_quick_products

    def _start_quickly(self, run: ConjugateGradients) -> None:
        """Try the preconditioner that promises the least time. If it is slow, change to the usual one if that helps."""
        gram, ridges, _, tol, progress = self
        rank, usual = preconditioners.quickest_rank(gram, ridges), preconditioners.default_rank(gram)
        if rank is None:
            run.preconditioner = preconditioners.by_neighbors(gram, ridges)
        elif rank < usual:
            run.preconditioner = preconditioners.by_low_rank(gram, ridges, rank, progress)
        per_factor = costs.low_rank_factor(gram.n_rows, usual) / gram.costs.iteration_with_neighbors("operator")
        patience = min(max(_MANY_ITERATIONS, per_factor), run.max_iterations / 3)
        if run.preconditioner is not None:
            run.run(progress, patience)
            if run.best.residual <= tol or run.saw_overflow:
                return
            if preconditioners.iterations_at_rank(gram, ridges, usual) > run.iterations_to_come():
                return
        run.preconditioner = None  # which frees its memory first
        run.preconditioner = preconditioners.by_low_rank(gram, ridges, usual, progress)


def peak_of_each(columns: np.ndarray) -> np.ndarray:
    """What to divide each column by, so that its sums can't overflow."""
    peaks = np.abs(columns).max(axis=0)
    return np.where(peaks > 0, peaks, 1.0)


def _cause_of_failure(
    gram: Gram,
    ridges: np.ndarray,
    conflict: tuple[int, int] | None,
    residual: float,
    method: str,
    run: ConjugateGradients | None,
) -> str:
    """Explain the failure, as a clause to follow "since" and a sentence of advice.

    `conflict` holds two equal rows whose different targets prevent a solution, if there are any. `run` is None if the
    matrix was factored.
    """
    if residual < _ROUNDING:
        return "float64 allows no less. Raise tol."
    if run is not None and run.saw_overflow:
        return NOT_FINITE
    if conflict is not None:
        return (
            f"rows {conflict[0]} and {conflict[1]} of X are duplicates to this kernel, which makes the matrix "
            "singular, and their targets differ. Such rows are fitted to the mean of their targets. Merge them, or "
            "raise the ridge."
        )
    if run is not None and run.saw_negative_curvature and not gram.is_psd:
        return 'conjugate gradients found the matrix not positive definite. Raise the ridge, or use method="dense".'

    peak = float(np.abs(gram.bound.diagonal()).max())
    noise = gram.n_rows * np.finfo(float).eps * peak
    if run is not None and run.iterations >= run.max_iterations and not 0 < ridges.min() < noise:
        count = "1 iteration was" if run.iterations == 1 else f"{run.iterations} iterations were"
        otherwise = "" if ridges.all() else ", or else the matrix is singular"
        rank = "" if method == "sparse" else ", the rank"
        return f"{count} too few{otherwise}. Raise the ridge{rank} or max_iterations."
    if gram.is_psd and ridges.all():
        return (
            f"the kernel's values reach {peak:.2g}, and beside their rounding errors a ridge of {ridges.min():.2g} "
            "leaves the matrix nearly singular. Raise the ridge or tol; or, if the values are large, centre and scale "
            "the data."
        )
    return "the matrix is singular or nearly so. Raise the ridge."
