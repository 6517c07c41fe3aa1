"""Graphs of affinities, as products. No row has an affinity with itself."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kcore._bound import Among, BoundKernel, as_graph
from kcore._chunks import row_slices, slices
from kcore._prepare.support import sample_indices
from kcore._solvers import costs
from kcore._solvers.gram import Gram, finite_diagonal, finite_matrix, has_room_for_matrix, refuse_overflow
from kcore._solvers.linalg import applied, off_diagonal_times

#: A matrix of so many rows is no larger than one block of any other computation.
ONE_BLOCK = 1000
_PRODUCT_TOL = 1e-10
_MIN_DEGREE = 1e-6  # beside k(x, x), which a product includes; taking that out would leave few digits of a smaller one
_NEIGHBORS, _FEW_NEIGHBORS = 32, 12  # that stand for all of a faint row's, and that a preconditioner has
_STRIPE = 256


class Graph:
    #: That of `multiply`.
    cost: costs.Product
    degrees: np.ndarray

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @property
    def is_linked(self) -> np.ndarray:
        """Whether each row has an affinity with another, and one that has not lost its digits to underflow."""
        return self.degrees > np.finfo(float).tiny / np.finfo(float).eps

    def components(self) -> np.ndarray:
        """A number for each row's connected component. Unless the edges are stored, all rows get the same."""
        return np.zeros(len(self.degrees), np.intp)

    def sparsified(self) -> sparse.csr_array:
        """A sparse graph whose cheap cuts are about the same: the edges from each row to its nearest."""
        raise NotImplementedError

    def _find_degrees(self, n_rows: int) -> None:
        self.degrees = self.multiply(np.ones((n_rows, 1)))[:, 0]
        refuse_overflow(np.isfinite(self.degrees).all())


class SparseGraph(Graph):
    def __init__(self, matrix: sparse.csr_array) -> None:
        """The matrix is symmetric."""
        self.matrix = sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()), dtype=np.float64)
        self.matrix.eliminate_zeros()
        _refuse_negative(self.matrix.data)
        self.cost = costs.sparse_product(self.matrix.nnz)
        self._find_degrees(matrix.shape[0])

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return applied(self.matrix, vectors)

    def components(self) -> np.ndarray:
        return connected_components(self.matrix, connection="strong")[1]  # the same as weak, without a transpose

    def sparsified(self) -> sparse.csr_array:
        return self.matrix


class StoredGraph(Graph):
    """It neither changes nor copies its symmetric array, which is in C order."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.cost = matrix, costs.symmetric_product(len(matrix))
        for own in slices(len(matrix), _STRIPE):
            _refuse_negative(np.tril(matrix[own, own], -1))
            _refuse_negative(matrix[own, : own.start])
        self._find_degrees(len(matrix))

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return off_diagonal_times(self.matrix.T, vectors)

    def sparsified(self) -> sparse.csr_array:
        rows, count = np.arange(len(self.matrix)), min(_FEW_NEIGHBORS + 1, len(self.matrix))
        stripes = (self.matrix[own] for own in row_slices(*self.matrix.shape))
        columns = np.vstack([np.argpartition(stripe, -count)[:, -count:].copy() for stripe in stripes])
        return _edges(len(rows), rows, columns, self.matrix[rows[:, None], columns])


class KernelGraph(Graph):
    """It evaluates the kernel in each product, or approximates it where that takes nearly linear time."""

    def __init__(self, gram: Gram) -> None:
        self._bound, n = gram.bound, gram.n_rows
        rows, columns = (sample_indices(n, 500, seed) for seed in range(2))
        _refuse_negative(finite_matrix(gram.bound.take(rows, columns)))
        self._operator: Any = gram.operator
        self.cost, self._diagonal = gram.costs.product("operator"), finite_diagonal(gram.bound)[:, None]
        #: Rows whose degrees approximate products would swamp. Their edges are stored, and they get no others.
        self._faint, self._their_edges = np.empty(0, np.intp), None
        self._find_degrees(n)
        if gram.has_quick_products:
            self._faint = np.flatnonzero(self.degrees < 100 * n * _PRODUCT_TOL * self._diagonal.max())
            if len(self._faint):
                self._their_edges = self._edges_of(self._faint, _NEIGHBORS)
                self._find_degrees(n)
        elif (self.degrees < _MIN_DEGREE * self._diagonal[:, 0]).any():
            self._operator, self._diagonal = gram.bound.off_diagonal().operator(is_by_pairs=True), np.zeros((n, 1))
            self._find_degrees(n)
        _refuse_negative(self.degrees)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        if self._their_edges is None:
            return self._operator @ vectors - self._diagonal * vectors
        product = np.zeros(vectors.shape)
        if len(self._faint) < len(vectors):
            others = vectors.copy()
            others[self._faint] = 0
            product = self._operator @ others - self._diagonal * others
            product[self._faint] = 0
        return product + applied(self._their_edges, vectors)

    def sparsified(self) -> sparse.csr_array:
        return self._edges_of(np.arange(len(self.degrees)), _FEW_NEIGHBORS)

    def _edges_of(self, rows: np.ndarray, count: int) -> sparse.csr_array:
        """Those between some rows and their nearest."""
        n = len(self.degrees)
        columns = self._bound.search("value").nearest(min(count + 1, n), Among(rows))
        return _edges(n, rows, columns, self._bound.take(rows).at_columns(columns, is_wide=True))


def _edges(n_rows: int, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    """The symmetric matrix with these values at each row's columns, but for the diagonal."""
    values, places = values * (columns != rows[:, None]), (rows.repeat(columns.shape[1]), columns.ravel())
    edges = sparse.csr_array((values.ravel(), places), (n_rows, n_rows))
    return edges.maximum(edges.T)


def graph_of(gram: Gram, n_vectors: int, is_per_pair: bool) -> Graph:
    """The quickest that stores no large dense matrix. But a function that `is_per_pair` in Python runs only once."""
    if gram.n_rows <= ONE_BLOCK or (is_per_pair and has_room_for_matrix(gram.n_rows)):
        return SparseGraph(gram.matrix("sparse")) if gram.is_sparse else StoredGraph(gram.matrix("dense"))
    gram.product_tol = lambda: _PRODUCT_TOL
    cost_by = partial(gram.costs.eigenpairs, n_pairs=n_vectors)
    method = min(gram.methods_with_room(), key=lambda method: math.inf if method == "dense" else cost_by(method))
    return SparseGraph(gram.matrix("sparse")) if method == "sparse" else KernelGraph(gram)


def nearest_to_each(bound: BoundKernel, count: int) -> np.ndarray:
    """Each row itself, and its `count` - 1 nearest others."""
    own = np.arange(bound.shape[0])[:, None]
    return np.hstack([own, bound.search().nearest(count - 1, Among(skips_own=True))]) if count > 1 else own


def connectivity(neighbors: np.ndarray) -> sparse.csr_array:
    """1 where each of two rows is among the other's neighbours, and 1/2 where only one is."""
    halves = as_graph(np.sort(neighbors, axis=1), np.full(neighbors.shape, 0.5), len(neighbors))
    return halves + halves.T


def _refuse_negative(values: np.ndarray) -> None:
    if values.size and (least := values.min()) < 0 and least < -1e-12 * values.max():
        raise ValueError(
            f"Negative values in data, or from the kernel: the affinities go down to {least:.3g}. Spectral clustering "
            "needs affinities of 0 or more, such as those of RBF."
        )
