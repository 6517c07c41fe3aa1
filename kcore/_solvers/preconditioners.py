"""Approximate inverses of k(X) plus a ridge, for conjugate gradients."""

import math
from collections.abc import Callable

import numpy as np

from kcore._machine import usable_memory
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.factor import BYTES_PER_ENTRY, factor_of
from kcore._solvers.gram import Gram
from kcore._solvers.linalg import add_product, add_square, cholesky, combined, solved, times
from kcore._solvers.low_rank import partial_cholesky

_PRECONDITIONER_BYTES = 1_400_000_000
_NEIGHBORS = 30
#: Up to this many rows, a search that compares all pairs takes no longer than the factor itself.
_QUICK_TO_SCAN = 10_000

Map = Callable[[np.ndarray], np.ndarray]


def by_low_rank(gram: Gram, ridges: np.ndarray, rank: int | None, progress: bool) -> Map | None:
    """v -> (F F' + D)^-1 v by Woodbury's identity, for a Nyström factor F and a diagonal D."""
    n = gram.n_rows
    if rank is None:
        affordable = min(_PRECONDITIONER_BYTES, usable_memory() // 4) // (8 * n)
        rank = 0 if gram.is_sparse else min(8 * math.isqrt(n), affordable)  # a sparse matrix is far from low rank
    if rank == 0:
        return None
    factor, pivots, trace_error = partial_cholesky(gram.bound, rank, np.random.default_rng(0), "pivoted", progress)
    if not len(pivots):
        return None
    # The mean of what the factor leaves out counts as ridge, and the floor keeps the identity from cancelling.
    floor = 1e-13 * float(np.einsum("ij,ij->", factor, factor))
    scales = np.maximum(ridges + trace_error / n, floor)[:, None] ** -0.5
    factor *= scales
    if cholesky(inner := add_square(np.eye(len(pivots), order="F"), factor)):
        return None

    def inverse(vectors: np.ndarray) -> np.ndarray:
        scaled = scales * vectors
        return scales * add_product(scaled, factor, solved(inner, times(factor.T, scaled)), -1)

    return inverse


def by_neighbors(gram: Gram, ridges: np.ndarray) -> Map | None:
    """v -> U U' v, for the sparse factor U of the inverse. It suits a compact kernel."""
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
