"""Nyström approximations, as partial Cholesky factors."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kcore._bound import BoundKernel, Reference, borrowing, bound_against, spot_values_of
from kcore._kernel.ownership import SpotValues, kept_rows
from kcore._kernel.parameters import check_choice, check_count
from kcore._lazy import lazy
from kcore._machine import require_memory
from kcore._migrations import Versioned
from kcore._progress import progress_bar
from kcore._solvers.gram import Gram, finite_matrix, fitted_copy, refuse_overflow
from kcore._solvers.linalg import add_product, divide
from kcore.kernels.base import Kernel

_CANDIDATES = 160  # pivots proposed at a time
# A row with less than this fraction of its k(x, x) left is in the landmarks' span, up to the kernel's rounding errors.
_EXPLAINED = 1e-11
# Uniform landmarks predict best, and pivoted ones find small clusters. A mixture wastes none on well explained rows.
_UNIFORM_FRACTION, _WELL_EXPLAINED = 0.9, 1e-6
#: A row is long if its k(x, x) is so many times the usual. Unless it comes first, its squares swamp all others in sums.
LONG = 100


@dataclass(frozen=True, eq=False)
class Nystrom(Versioned):
    """The result of `nystrom`: a low-rank approximation of `k(X)` as ``features @ features.T``.

    Attributes
    ----------
    features : ndarray of shape (len(X), rank)
        The features of each row of X.
    indices : ndarray of shape (rank,)
        The indices of the rows of X that were chosen as landmarks.
    trace_error : float
        The trace of ``k(X) - features @ features.T``. For a PSD kernel it bounds the error's norms.
    """

    features: np.ndarray = field(repr=False)
    indices: np.ndarray = field(repr=False)
    trace_error: float
    _kernel: Kernel = field(repr=False)
    _landmarks: Any = field(repr=False)
    _triangle: np.ndarray = field(repr=False)
    _spot_values: SpotValues | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_reference"}

    @lazy
    def _reference(self) -> Reference:
        return borrowing(self._kernel, "the training data", self._landmarks, self._spot_values)

    def transform(self, X: Any) -> np.ndarray:
        """Compute the features of new rows.

        Their dot products with each other and with `features` approximate the kernel.
        """
        # The factor can be ill-conditioned, and would magnify float32's rounding errors.
        values = finite_matrix(bound_against(self._reference, X).in_float64())
        return divide(values.T, self._triangle).T


def nystrom(
    kernel: Kernel, X: Any, rank: int, *, method: str = "pivoted", seed: Any = 0, progress: bool = False
) -> Nystrom:
    """Compute a low-rank Nyström approximation of the Gram matrix.

    It chooses `rank` landmarks S among the rows of X, and approximates k(X) by `k(X, S) k(S)^-1 k(S, X) = F F'`, where
    F holds the features.

    Parameters
    ----------
    kernel : Kernel
        If it learns from data and isn't fitted, a copy is fitted on X.
    X : any input of the kernel
        The rows whose Gram matrix is k(X).
    rank : int
        The maximum number of landmarks. Fewer are chosen if more would not improve the approximation.
    method : {"pivoted", "uniform"}
        "pivoted" is randomly pivoted Cholesky, which draws each landmark in proportion to the part of its k(x, x) that
        is not yet explained. "uniform" gives all rows the same chance, and so can miss small clusters.
    seed : int, numpy.random.Generator or None
        Seeds the choice of landmarks.
    progress : bool
        Show a progress bar. It needs tqdm.

    Returns
    -------
    Nystrom
        The features, the landmarks and the error. Its `transform` gives the features of new rows.

    Examples
    --------
    >>> import kcore as kc
    >>> low_rank = kc.nystrom(kc.Linear(), [[1], [2], [4]], rank=2)
    >>> low_rank.features
    array([[1.],
           [2.],
           [4.]])
    >>> low_rank.transform([[3]])
    array([[3.]])
    """
    rank = check_count("rank", rank)
    check_choice("method", method, ("pivoted", "uniform"))
    gram = Gram(fitted_copy(kernel, X), X)
    gram.warn_unless_psd("no features may approximate it, and the trace error bounds nothing")
    features, pivots, error = partial_cholesky(gram.bound, rank, np.random.default_rng(seed), method, progress)
    landmarks = kept_rows(gram.kernel, gram.sample, pivots)
    spots = spot_values_of(borrowing(gram.kernel, "X", landmarks)) if len(pivots) else None
    return Nystrom(features, pivots, error, gram.kernel, landmarks, np.tril(features[pivots]), spots)


class PartialCholesky(NamedTuple):
    columns: np.ndarray  # in Fortran order
    pivots: np.ndarray
    trace_error: float


def partial_cholesky(
    bound: BoundKernel,
    rank: int,
    rng: np.random.Generator,
    method: str,
    progress: bool,
    offsets: np.ndarray | None = None,
) -> PartialCholesky:
    """Eliminate many pivots at a time, so that nearly all the work is in matrix products.

    The method is "pivoted", "uniform", or "mixed": the long rows, then uniform, then pivoted for what is missed.
    With `offsets`, each entry (i, j) of the matrix is less those of i and of j.
    """
    n = bound.shape[0]
    rank = min(rank, n)
    require_memory(8 * n * rank, f"A factor of rank {rank:,} for {n:,} rows", "Use a lower rank.")
    factor, pivots, matrix = np.empty((n, rank), order="F"), np.empty(0, np.intp), _Matrix(bound, offsets)
    residual = bound.diagonal()
    refuse_overflow(np.isfinite(residual).all())
    sizes = np.abs(residual)
    if offsets is not None:
        residual -= 2 * offsets
    floor = _EXPLAINED * sizes
    n_uniform = {"pivoted": 0, "uniform": rank, "mixed": int(_UNIFORM_FRACTION * rank)}[method]
    unseen = rng.permutation(n if n_uniform else 0)
    min_uniform, min_long = floor, np.full(n, np.inf)
    if method == "mixed":
        min_uniform, min_long = _WELL_EXPLAINED * sizes, np.maximum(LONG * usual_size(residual), floor)

    with progress_bar(progress, rank, "landmarks") as advance:
        while (done := len(pivots)) < rank and (weights := np.where(residual > floor, residual, 0)).any():
            unseen = unseen[residual[unseen] > min_uniform[unseen]]
            if done < rank // 2 and len(long := np.flatnonzero(residual > min_long)):
                candidates = long[np.argsort(-residual[long], kind="stable")[:_CANDIDATES]]
                thresholds, max_rank = min_long[candidates], rank // 2
            elif done < n_uniform and len(unseen):
                candidates, unseen = unseen[:_CANDIDATES], unseen[_CANDIDATES:]
                thresholds, max_rank = min_uniform[candidates], n_uniform
            elif method == "uniform":
                break
            else:
                candidates = rng.choice(n, min(_CANDIDATES, 2 * rank), p=weights / weights.sum())
                # Accepting each with probability (weight left) / (weight when drawn) equals drawing one at a time.
                thresholds = np.maximum(rng.random(len(candidates)) * weights[candidates], floor[candidates])
                max_rank = None
            schur = _schur_complement(matrix, factor[:, :done], candidates)
            residual[candidates] = np.diagonal(schur)  # recomputed, or drift could keep drawing explained rows
            accepted, cholesky_factor = _eliminate(schur, thresholds, (max_rank or rank) - done, greedy=bool(max_rank))
            if accepted:
                new = _add_columns(matrix, factor, done, candidates[accepted], cholesky_factor)
                residual -= np.einsum("ij,ij->i", new, new)
                pivots = np.append(pivots, candidates[accepted])
                residual[pivots] = 0
                advance(len(accepted))
    # A view: columns that were never written take no memory, and a copy would double the rest.
    return PartialCholesky(factor[:, : len(pivots)], pivots, float(np.maximum(residual, 0).sum()))


def usual_size(diagonal: np.ndarray) -> float:
    return float(np.median(diagonal[diagonal > 0])) if (diagonal > 0).any() else 0.0


class _Matrix(NamedTuple):
    bound: BoundKernel
    offsets: np.ndarray | None

    def filled(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        refuse_overflow((self.bound.take(rows) if columns is None else self.bound.take(rows, columns)).fill(out))
        if self.offsets is not None:
            out -= self.offsets[rows, None]
            out -= self.offsets if columns is None else self.offsets[columns]
        return out


def _schur_complement(matrix: _Matrix, factor: np.ndarray, rows: np.ndarray) -> np.ndarray:
    own = factor[rows]
    return add_product(matrix.filled(np.empty((len(rows),) * 2), rows, rows), own, own.T, -1)


def _eliminate(schur: np.ndarray, thresholds: np.ndarray, max_count: int, greedy: bool) -> tuple[list[int], np.ndarray]:
    """Cholesky on the candidates whose pivots exceed their thresholds. Returns those, and their factor."""
    accepted: list[int] = []
    columns = np.zeros_like(schur)
    waiting, left = list(range(len(schur))), schur.diagonal().copy()
    while waiting and (count := len(accepted)) < max_count:
        # Where the order is free, the largest pivot goes first, since small ones magnify rounding errors.
        # It is chosen among only as many candidates as are needed, or the sample would not be uniform.
        index = waiting.pop(int(left[waiting[: max_count - count]].argmax()) if greedy else 0)
        if left[index] > thresholds[index]:
            root = np.sqrt(left[index])
            column = (schur[index] - np.einsum("ij,j->i", columns[:, :count], columns[index, :count])) / root
            column[accepted], column[index] = 0, root
            columns[:, count], left = column, left - column**2
            accepted.append(index)
    return accepted, columns[accepted, : len(accepted)]


def _add_columns(
    matrix: _Matrix, factor: np.ndarray, done: int, pivots: np.ndarray, cholesky_factor: np.ndarray
) -> np.ndarray:
    """Write the factor's next columns in place, and return them."""
    old, new = factor[:, :done], factor[:, done : done + len(pivots)]
    matrix.filled(new.T, pivots)
    return divide(add_product(new, old, old[pivots].T, -1).T, cholesky_factor).T
