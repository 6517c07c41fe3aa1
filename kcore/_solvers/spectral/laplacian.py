"""The eigenvectors of the smallest eigenvalues of a graph's normalised Laplacian, I - D^-1/2 A D^-1/2."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.sparse.linalg import splu

from kcore._machine import usable_memory
from kcore._solvers import costs
from kcore._solvers.eigen import largest_of_stored
from kcore._solvers.lanczos import Limits, RitzPairs, largest_pairs
from kcore._solvers.linalg import applied
from kcore._solvers.spectral.graphs import ONE_BLOCK, Graph, SparseGraph
from kcore._solvers.spectral.preconditioned import MIN_SHIFT, multilevel, smallest_pairs
from kcore._warnings import warn

#: A cut that costs less is as good as none, so no residual needs to be smaller.
FREE = 1e-8
#: How many times its usual cost Lanczos' method may take, before a preconditioner is built.
_PATIENCE = 3
_STEPS_PER_LEVEL = 10  # that Lanczos' method takes, for each level of a breadth-first search


class Laplacian:
    """It is L = I - M, and the vectors that are `known` are moved to the other end of the spectrum."""

    def __init__(self, graph: Graph, scales: np.ndarray, known: sparse.csr_array, tol: float) -> None:
        self.graph, self.scales, self.tol, self.n_rows = graph, scales[:, None], tol, len(scales)
        self.known, self.known_rows = known, known.T.tocsr()

    def _along_known(self, vectors: np.ndarray) -> np.ndarray:
        return applied(self.known, applied(self.known_rows, vectors))

    def _times_m(self, vectors: np.ndarray) -> np.ndarray:
        return self.scales * self.graph.multiply(self.scales * vectors) - 3 * self._along_known(vectors)

    def eigenvalues(self, vectors: np.ndarray) -> np.ndarray:
        return 1 - np.einsum("ij,ij->j", vectors, self._times_m(vectors))

    def _allowed(self, values: np.ndarray) -> np.ndarray:
        """The residual of each of M's eigenvalues."""
        return np.full(len(values), max(self.tol * (1 - values.min()), FREE))

    def smallest(self, n: int) -> np.ndarray:
        """Lanczos' method on M is quick unless eigenvalues crowd towards 0. It gets as long as the other way would."""
        graph, usual = self.graph, costs.lanczos(self.graph.cost, self.n_rows, n)
        whole = costs.decomposition(self.n_rows, n) if self.n_rows <= max(ONE_BLOCK, 5 * n) else math.inf
        if whole < usual or 5 * n >= self.n_rows:
            return self._by_whole(n)
        inverse, expected = math.inf, usual
        if isinstance(graph, SparseGraph):
            inverse, depth = _cost_of_factor(graph.matrix)
            expected = max(usual, _STEPS_PER_LEVEL * depth * costs.lanczos_step(graph.cost, self.n_rows, n).of(n))
        if inverse < expected and (found := self._by_inverse(n)).n_converged == n:
            return found.vectors
        patience = _PATIENCE * expected + costs.sparse_lu(self.n_rows, 0)
        limits = Limits(self._allowed, max_restarts=1 << 30, max_cost=min(whole, patience))
        if (found := largest_pairs(self._times_m, graph.cost, self.n_rows, n, limits)).n_converged == n:
            return found.vectors
        return self._by_whole(n) if whole < math.inf else self._by_preconditioner(found.vectors)

    def _by_whole(self, n: int) -> np.ndarray:
        return largest_of_stored(self._times_m(np.eye(self.n_rows)), n)[1]

    def _beside_known(self, apply: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
        def projected(vectors: np.ndarray, *others: np.ndarray) -> np.ndarray:
            image = apply(vectors - self._along_known(vectors), *others)
            return image - self._along_known(image)

        return projected

    def _by_inverse(self, n: int) -> RitzPairs:
        """For a sparse graph. Inverting L spreads the eigenvalues near 0 apart."""
        edges, scales = self.graph.sparsified(), sparse.diags_array(self.scales[:, 0])
        matrix = sparse.csr_array((1 + MIN_SHIFT) * sparse.eye_array(self.n_rows) - scales @ edges @ scales)
        factor = splu(matrix.T, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        limits = Limits(lambda values: values * np.maximum(self.tol, MIN_SHIFT * values), max_restarts=100)
        return largest_pairs(self._beside_known(factor.solve), costs.sparse_product(factor.nnz), self.n_rows, n, limits)

    def _by_preconditioner(self, start: np.ndarray) -> np.ndarray:
        edges, is_linked = self.graph.sparsified(), self.graph.is_linked
        # The edges that are left take over the weight of the others. Those were longer, and resisted smooth vectors
        # more: in a plane, by the same factor again. Rough vectors have eigenvalues near 1 whatever the edges are.
        volumes, kept = np.where(is_linked, self.graph.degrees, 1), edges.sum(axis=1)
        gains = sparse.diags_array(is_linked * volumes / np.where(kept > 0, kept, volumes))
        cycle, roots = multilevel(gains @ edges @ gains, volumes), (is_linked * np.sqrt(volumes))[:, None]
        vectors, excess = smallest_pairs(
            lambda vectors: vectors - self._times_m(vectors),
            self._beside_known(lambda vectors, shifts: roots * cycle(roots * vectors, shifts) + vectors),
            start,
            lambda values: self._allowed(1 - values)[0],
        )
        if excess > 1:
            warn(
                f"The spectral embedding did not converge: its residual is {excess:.2g} times what eigen_tol allows, "
                "since many parts of the graph are nearly cut off. Widen the kernel, or use more neighbours.",
                RuntimeWarning,
            )
        return vectors


def _cost_of_factor(matrix: sparse.csr_array) -> tuple[float, int]:
    """The cost of a sparse LU factor, or inf if it wouldn't fit; and the number of levels in a search of the graph.

    Each level cuts the graph in two, and a factor has a dense block for such a cut.
    """
    components = connected_components(matrix, connection="strong")[1]
    order, parents = breadth_first_order(matrix, np.argmax(components == np.bincount(components).argmax()))
    places = np.empty(matrix.shape[0], np.intp)
    places[order] = np.arange(len(order))
    of_parents, ends = places[parents[order[1:]]], [0, 1]
    while ends[-1] < len(order):
        ends.append(1 + int(of_parents.searchsorted(ends[-1])))
    width = int(np.diff(ends).max())
    has_room = 100 * (matrix.nnz + width**2) < usable_memory() / 2
    return costs.sparse_lu(matrix.shape[0], width) if has_room else math.inf, len(ends) - 1
