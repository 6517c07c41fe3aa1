"""The smallest eigenpairs of a Laplacian whose graph has many cheap cuts, on which Lanczos' method would take long."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kcore._matrix.eigen import eigenpairs
from kcore._solvers.linalg import Map, applied, orthonormal_beside, times

_DAMPING = 0.7  # of Jacobi's steps


def indicators(labels: np.ndarray, count: int) -> sparse.csr_array:
    """A row for each label, with a 1 in the column of that number."""
    return sparse.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), (len(labels), count))


def multilevel(edges: sparse.csr_array, volumes: np.ndarray, shift: float) -> Map:
    """Roughly the inverse of the edges' Laplacian plus `shift` times the volumes: a V-cycle of aggregation multigrid.

    Each vertex merges with its strongest neighbour. So a set with a cheap cut is one vertex at some level, where its
    degree is the cost of that cut.
    """
    diagonal = (edges.sum(axis=1) + shift * volumes)[:, None]
    if not edges.nnz:
        return lambda vectors: vectors / diagonal
    n, rows = len(volumes), np.arange(len(volumes)).repeat(np.diff(edges.indptr))
    is_strongest = edges.data == edges.max(axis=1).toarray().ravel()[rows]
    linked, first = np.unique(rows[is_strongest], return_index=True)
    links = sparse.csr_array((np.ones(len(linked)), (linked, edges.indices[is_strongest][first])), (n, n))
    count, groups = connected_components(links, directed=False)
    is_between = groups[rows] != groups[edges.indices]
    places = groups[rows[is_between]], groups[edges.indices[is_between]]
    coarse = multilevel(
        sparse.csr_array((edges.data[is_between], places), (count, count)), np.bincount(groups, volumes), shift
    )
    merge = indicators(groups, count).T.tocsr()

    def cycle(vectors: np.ndarray) -> np.ndarray:
        found = _DAMPING * vectors / diagonal
        found += coarse(applied(merge, vectors - diagonal * found + applied(edges, found)))[groups]
        return found + _DAMPING * (vectors - diagonal * found + applied(edges, found)) / diagonal

    return cycle


def smallest_pairs(
    multiply: Map, precondition: Map, start: np.ndarray, allowed: Callable[[np.ndarray], float], max_iterations: int
) -> tuple[np.ndarray, float]:
    """By LOBPCG. Returns as many vectors as `start` has, and their largest residual over the one `allowed`.

    SciPy's breaks down here, where the preconditioner makes a block's residuals nearly parallel.
    """
    n, rng = start.shape[1], np.random.default_rng(0)
    basis = np.ascontiguousarray(start.T)
    images = np.ascontiguousarray(multiply(start).T)
    for _ in range(max_iterations):
        values, rotation = eigenpairs(times(basis, images.T))
        best = np.ascontiguousarray(rotation[:, :n].T)
        # The basis keeps the step that led to the best vectors: their part beyond the first n rows.
        step = best * (np.arange(len(basis)) >= n)
        turn = np.vstack([best, orthonormal_beside(step, best, rng)]) if len(basis) >= 2 * n else best
        basis, images = times(turn, basis), times(turn, images)
        residuals = images[:n] - values[:n, None] * basis[:n]
        excesses = np.linalg.norm(residuals, axis=1) / allowed(values[:n])
        if excesses.max() <= 1:
            break
        directions = precondition(np.ascontiguousarray(residuals[excesses > 0.1].T)).T
        new = orthonormal_beside(directions / np.abs(directions).max(axis=1, keepdims=True), basis, rng)
        basis, images = np.vstack([basis, new]), np.vstack([images, multiply(np.ascontiguousarray(new.T)).T])
    return basis[:n].T, float(excesses.max())
