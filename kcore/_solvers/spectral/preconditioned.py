"""The smallest eigenpairs of a Laplacian whose graph has many cheap cuts, on which Lanczos' method would take long."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kcore._matrix.eigen import eigenpairs
from kcore._solvers.linalg import Map, applied, orthonormal_beside, times

_DAMPING = 0.7  # of Jacobi's steps
_FEW_VERTICES = 30
_MAX_ITERATIONS = 1000
#: Of the Laplacian, which makes it invertible. Iterations stall unless it is far below the residuals that they reach.
MIN_SHIFT = 1e-12

#: An inverse, applied to each column with its own shift.
Shifted = Callable[[np.ndarray, np.ndarray], np.ndarray]


def indicators(labels: np.ndarray, count: int) -> sparse.csr_array:
    """A row for each label, with a 1 in the column of that number."""
    return sparse.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), (len(labels), count))


def multilevel(edges: sparse.csr_array, volumes: np.ndarray) -> Shifted:
    """Roughly the inverse of the edges' Laplacian plus a shift times the volumes: a W-cycle of aggregation multigrid.

    Each vertex merges with its strongest neighbour. So a set with a cheap cut is one vertex at some level, where its
    degree is the cost of that cut.
    """
    if not edges.nnz:
        return lambda vectors, shifts: vectors / (volumes[:, None] * shifts)
    n, rows = len(volumes), np.arange(len(volumes)).repeat(np.diff(edges.indptr))
    # Without noise, equal edges such as a grid's would merge whole chains at once.
    phases = np.random.default_rng(0).random(n)
    noisy = edges.data * (1 + (phases[rows] + phases[edges.indices]) % 1)
    peaks = sparse.csr_array((noisy, edges.indices, edges.indptr), edges.shape).max(axis=1).toarray().ravel()
    is_strongest = noisy == peaks[rows]
    linked, first = np.unique(rows[is_strongest], return_index=True)
    links = sparse.csr_array((np.ones(len(linked)), (linked, edges.indices[is_strongest][first])), (n, n))
    count, groups = connected_components(links, directed=False)
    is_between = groups[rows] != groups[edges.indices]
    places = groups[rows[is_between]], groups[edges.indices[is_between]]
    coarse = multilevel(
        sparse.csr_array((edges.data[is_between], places), (count, count)), np.bincount(groups, volumes)
    )
    merge, degrees = indicators(groups, count).T.tocsr(), edges.sum(axis=1)[:, None]
    n_visits = 2 if _FEW_VERTICES < count < n / 2.5 else 1  # a second one keeps long chains from slowing it

    def cycle(vectors: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        diagonal = degrees + volumes[:, None] * shifts

        def rest(found: np.ndarray) -> np.ndarray:
            return vectors - diagonal * found + applied(edges, found)

        found = _DAMPING * vectors / diagonal
        for _ in range(n_visits):
            found += coarse(applied(merge, rest(found)), shifts)[groups]
            found += _DAMPING * rest(found) / diagonal
        return found

    return cycle


def smallest_pairs(
    multiply: Map, precondition: Shifted, start: np.ndarray, allowed: Callable[[np.ndarray], float]
) -> tuple[np.ndarray, float]:
    """By Davidson's method. Returns as many vectors as `start` has, and their largest residual over that `allowed`.

    SciPy's LOBPCG breaks down here, where the preconditioner makes a block's residuals nearly parallel.
    """
    n, rng = start.shape[1], np.random.default_rng(0)
    basis, images = np.ascontiguousarray(start.T), np.ascontiguousarray(multiply(start).T)
    max_size, before = 4 * n + 16, np.eye(n)
    for _ in range(_MAX_ITERATIONS):
        values, rotation = eigenpairs(times(basis, images.T))
        best = np.ascontiguousarray(rotation[:, :n].T)
        vectors = times(best, basis)
        residuals = times(best, images) - values[:n, None] * vectors
        excesses = np.linalg.norm(residuals, axis=1) / allowed(values[:n])
        if excesses.max() <= 1:
            break
        if len(basis) + n > max_size:  # with the vectors before, a restart loses little speed
            kept = np.ascontiguousarray(rotation[:, : n + 4].T)
            before = np.pad(before, ((0, 0), (0, len(basis) - before.shape[1])))
            turn = np.vstack([kept, orthonormal_beside(before, kept, rng)])
            basis, images, best = times(turn, basis), times(turn, images), np.eye(n, len(turn))
        # A shift near the eigenvalue keeps cuts that the preconditioner underrates from swamping all else.
        is_open, before = excesses > 0.1, best
        shifts = np.maximum(values[:n][is_open] / 10, MIN_SHIFT)
        directions = precondition(np.ascontiguousarray(residuals[is_open].T), shifts).T
        new = orthonormal_beside(directions / np.abs(directions).max(axis=1, keepdims=True), basis, rng)
        basis, images = np.vstack([basis, new]), np.vstack([images, multiply(np.ascontiguousarray(new.T)).T])
    return vectors.T, float(excesses.max())
