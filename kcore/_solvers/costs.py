"""The cost model by which the solvers choose their routes.

Every cost is in rough nanoseconds on one thread, since a route must not depend on the number of threads or on a clock.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from kcore._bound import BoundKernel

#: Of the iterations that a solve usually takes.
EXPECTED_PRODUCTS = 30
_EXPECTED_WITH_NEIGHBORS = 50

_PER_FLOP = 1 / 32  # in BLAS's products and factorisations
_PER_NEW_ENTRY, _PER_READ_ENTRY = 3, 0.8  # of a stored matrix
_PER_SPARSE_ENTRY, _PER_SPARSE_TERM = 0.9, 0.3  # of a CSR product: to read an entry, and for each vector
_PER_SEARCHED_ROW, _PER_FOUND_PAIR = 150, 1.5  # within a compact kernel's support
_PER_PYTHON_PAIR = 100
_PER_ITERATED_VALUE = 20  # for the arithmetic on each entry of an iteration's vectors
_PER_CALL, _PER_STEP = 1e5, 6e5  # for Python's part in a factorisation, and in a step of Lanczos' method
#: For each row: to build the sparse factor of the inverse, and to apply it.
_PER_FACTOR_ROW, _PER_APPLIED_ROW = 10_000, 200
_MANY_PER_ROW = 500  # with fewer entries, no quick product beats that of the CSR matrix
#: Lanczos' method takes about so many vectors for each pair, and so many blocks on top.
_VECTORS_PER_PAIR, _EXTRA_BLOCKS = 2.5, 10


class Product(NamedTuple):
    """The cost of multiplying a block of vectors by some matrix."""

    fixed: float
    per_vector: float

    def of(self, n_vectors: float) -> float:
        return self.fixed + self.per_vector * n_vectors


def stored_product(n_entries: float) -> Product:
    return Product(_PER_READ_ENTRY * n_entries, 2 * _PER_FLOP * n_entries)


def symmetric_product(n_rows: int) -> Product:
    """It reads one triangle."""
    return Product(_PER_READ_ENTRY * n_rows**2 / 4, 2 * _PER_FLOP * n_rows**2)


def sparse_product(n_entries: float) -> Product:
    return Product(_PER_SPARSE_ENTRY * n_entries, _PER_SPARSE_TERM * n_entries)


def cholesky(n_rows: int, n_targets: int = 0) -> float:
    """With the solutions, and their residuals."""
    return _PER_FLOP * n_rows**2 * (n_rows / 3 + 4 * n_targets) + _PER_CALL


def tridiagonal_form(n_rows: float) -> float:
    return 0.075 * n_rows**3 + 40 * n_rows**2 + _PER_CALL


def tridiagonal_solve(n_rows: int, n_targets: int) -> float:
    """With any penalty for each target, and with the residuals."""
    return tridiagonal_form(n_rows) + 6 * _PER_FLOP * n_rows**2 * n_targets if n_rows > 1 else math.inf


def decomposition(n_rows: float, n_pairs: float) -> float:
    """Of a stored matrix, with the vectors of this many pairs."""
    return tridiagonal_form(n_rows) * min(1 + 20 * n_pairs / n_rows, 2.4)


def low_rank_factor(n_rows: int, rank: int) -> float:
    """With the Cholesky factor that makes it a preconditioner."""
    return 2 * _PER_FLOP * n_rows * rank**2


def lanczos_step(product: Product, n_rows: int, n_pairs: int) -> Product:
    """A product, and its orthogonalisation against a basis of the usual size."""
    basis = stored_product(2 * n_rows * (2 * n_pairs + 20))
    per_vector = product.per_vector + basis.per_vector + _PER_ITERATED_VALUE * n_rows
    return Product(product.fixed + basis.fixed / 2 + _PER_STEP, per_vector)


def lanczos_block(step: Product, n_pairs: int) -> int:
    """The quickest number of vectors to multiply at once. BLAS takes four as quickly as three."""
    best = math.sqrt(_VECTORS_PER_PAIR * n_pairs * step.fixed / (_EXTRA_BLOCKS * step.per_vector))
    return n_pairs if n_pairs <= 2 else 4 * max(round(best / 4), 1)


def lanczos(product: Product, n_rows: int, n_pairs: int) -> float:
    block = lanczos_block(step := lanczos_step(product, n_rows, n_pairs), n_pairs)
    n_vectors = _VECTORS_PER_PAIR * n_pairs + _EXTRA_BLOCKS * block
    return n_vectors / block * step.of(block) + 3 * decomposition(n_vectors, n_vectors)


def sparse_lu(n_rows: int, width: int) -> float:
    """Of a graph's matrix, if sets of `width` vertices cut the graph in two."""
    return 3000 * n_rows + 1.0 * width**3


class Costs:
    """Those of the jobs on one Gram matrix. `method` says how it is held: "dense", "sparse" or "operator".

    `quick_cost` gives the cost of a product in nearly linear time with so many vectors, or inf if there is none.
    """

    def __init__(self, bound: BoundKernel, quick_cost: Callable[[int], float]) -> None:
        self._bound, self._quick_cost, self.n_rows = bound, quick_cost, bound.shape[0]
        self._per_pair = _PER_PYTHON_PAIR if bound.runs_in_python else bound.cost_per_pair

    def holding(self, method: str) -> float:
        if method == "dense":
            return self.n_rows**2 * (self._per_pair / 2 + _PER_NEW_ENTRY)
        return self._evaluation() if method == "sparse" else 0

    def _evaluation(self) -> float:
        """Of the values that may not be 0."""
        n_pairs = self.n_rows**2
        searched = _PER_SEARCHED_ROW * self.n_rows + self._n_entries * (_PER_FOUND_PAIR + self._per_pair)
        return min(n_pairs * self._per_pair / 2, searched)

    @property
    def _n_entries(self) -> float:
        return max(self._bound.density * self.n_rows, 10) * self.n_rows

    def product(self, method: str) -> Product:
        if method != "operator":
            return symmetric_product(self.n_rows) if method == "dense" else sparse_product(self._n_entries)
        if self._n_entries > _MANY_PER_ROW * self.n_rows and (one := self._quick_cost(1)) < math.inf:
            per_vector = min(self._quick_cost(2) - one, one)
            return Product(one - per_vector, per_vector)
        by_tiles, by_entries = stored_product(self.n_rows**2), sparse_product(self._n_entries)
        return Product(self._evaluation(), min(by_tiles.per_vector, by_entries.per_vector))

    def iteration(self, method: str, n_targets: int = 1, rank: int = 0) -> float:
        """One of conjugate gradients, with a preconditioner of this rank."""
        own = _PER_ITERATED_VALUE * self.n_rows * n_targets + stored_product(2 * self.n_rows * rank).of(n_targets) / 2
        return self.product(method).of(n_targets) + own

    def iteration_with_neighbors(self, method: str, n_targets: int = 1) -> float:
        return self.iteration(method, n_targets) + _PER_APPLIED_ROW * self.n_rows

    @property
    def sparse_factor(self) -> float:
        return _PER_FACTOR_ROW * self.n_rows

    def solve_with_neighbors(self, method: str, n_targets: int = 1) -> float:
        return self.sparse_factor + _EXPECTED_WITH_NEIGHBORS * self.iteration_with_neighbors(method, n_targets)

    def solve(self, method: str, n_targets: int) -> float:
        if method == "dense":
            return self.holding(method) + cholesky(self.n_rows, n_targets)
        return self.holding(method) + EXPECTED_PRODUCTS * self.iteration(method, n_targets)

    def eigenpairs(self, method: str, n_pairs: int) -> float:
        iterated = lanczos(self.product(method), self.n_rows, n_pairs)
        whole = decomposition(self.n_rows, n_pairs) if method == "dense" else math.inf
        return self.holding(method) + min(iterated, whole)
