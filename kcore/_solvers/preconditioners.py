"""Approximate inverses of k(X) plus a ridge, for conjugate gradients."""

import math

import numpy as np

from kcore._machine import usable_memory
from kcore._prepare.support import sample_indices
from kcore._solvers import costs
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.factor import BYTES_PER_ENTRY, factor_of
from kcore._solvers.gram import Gram
from kcore._solvers.linalg import Map, add_product, add_square, cholesky, combined, solved, times
from kcore._solvers.low_rank import partial_cholesky

_PRECONDITIONER_BYTES = 1_400_000_000
_NEIGHBORS = 30
_SMALL_RANKS = 150, 500
_FEW_COORDINATES = 4  # three of space, and the numbers of the rows for noise
#: Up to this many rows, a search that compares all pairs takes no longer than the factor itself.
_QUICK_TO_SCAN = 10_000


def default_rank(gram: Gram) -> int:
    affordable = min(_PRECONDITIONER_BYTES, usable_memory() // 4) // (8 * gram.n_rows)
    return 0 if gram.is_sparse else min(8 * math.isqrt(gram.n_rows), affordable)  # a sparse matrix is far from low rank


def iterations_at_rank(gram: Gram, ridges: np.ndarray, rank: int) -> float:
    """About how many `by_low_rank` would need, from what that rank leaves of a sample's matrix."""
    if rank == 0:
        return math.inf
    rows = sample_indices(gram.n_rows, 500 + 4 * rank, seed=0)
    left = partial_cholesky(gram.bound.take(rows, rows), rank, np.random.default_rng(0), "pivoted", False).trace_error
    mean = left / len(rows)
    return 7 * math.sqrt(1 + 1.5 * gram.n_rows / rank * mean / (np.median(ridges) or 1e-300))


def quickest_rank(gram: Gram, ridges: np.ndarray) -> int | None:
    """The rank for products in nearly linear time, or None if `by_neighbors` promises to be quicker."""
    coordinates = {id(rows): rows.shape[1] for rows, *_ in gram.bound.encoded_rows()}
    has_neighbors = sum(coordinates.values()) <= _FEW_COORDINATES
    best, least = None, gram.costs.solve_with_neighbors("operator") if has_neighbors else math.inf
    for rank in sorted({min(default_rank(gram), each) for each in (*_SMALL_RANKS, gram.n_rows)}):
        if (time := costs.low_rank_factor(gram.n_rows, rank)) < least:
            time += iterations_at_rank(gram, ridges, rank) * gram.costs.iteration("operator", rank=rank)
            best, least = (rank, time) if time < least else (best, least)
    return best


def by_low_rank(gram: Gram, ridges: np.ndarray, rank: int | None, progress: bool) -> Map | None:
    """v -> (F F' + D)^-1 v, for a Nyström factor F and a diagonal D."""
    if (rank := default_rank(gram) if rank is None else rank) == 0:
        return None
    factor, pivots, trace_error = partial_cholesky(gram.bound, rank, np.random.default_rng(0), "pivoted", progress)
    # The mean of what the factor leaves out counts as ridge.
    return by_woodbury(factor, ridges + trace_error / gram.n_rows) if len(pivots) else None


def by_woodbury(factor: np.ndarray, ridges: np.ndarray, n_free: int = 0) -> Map | None:
    """v -> (F F' + D)^-1 v. It takes over the factor, whose first `n_free` columns count as infinitely long."""
    floor = 1e-13 * float(np.einsum("ij,ij->", *[factor[:, n_free:]] * 2))  # or else the identity would cancel
    scales = np.maximum(ridges, floor)[:, None] ** -0.5
    factor *= scales
    inner = np.eye(factor.shape[1], order="F")
    inner[:n_free] = 0
    if cholesky(add_square(inner, factor)):
        return None

    def inverse(vectors: np.ndarray) -> np.ndarray:
        scaled = scales * vectors
        return scales * add_product(scaled, factor, solved(inner, times(factor.T, scaled)), -1)

    return inverse


def by_neighbors(gram: Gram, ridges: np.ndarray) -> Map | None:
    """v -> U U' v, for the sparse factor U of the inverse. It suits a compact or rough kernel in few dimensions."""
    if BYTES_PER_ENTRY * _NEIGHBORS * gram.n_rows > usable_memory() / 4:
        return None
    # The floor keeps the small systems positive definite where rows nearly coincide.
    variances = gram.bound.diagonal()
    floors = np.where(variances > 0, 1e-13 * variances, variances.max())
    covariance = Covariance(gram.given.in_float64(), np.maximum(ridges, floors))
    # A tree can always search by the support's distance, and then only near pairs are evaluated in Python.
    is_slow_to_scan = gram.bound.runs_in_python or gram.n_rows > _QUICK_TO_SCAN
    if (search := covariance.search.by_support() if is_slow_to_scan else covariance.search) is None:
        return None
    try:
        matrix = factor_of(covariance, _NEIGHBORS, search).matrix
    except Undefined:
        return None
    by_rows, by_columns = matrix.tocsr(), matrix.T
    return lambda vectors: combined(by_rows, combined(by_columns, vectors))
