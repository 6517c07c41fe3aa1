"""Products that solvers get without asking for them. They may be approximate, so exact rows measure their error."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kcore._bound.operator import RealOperator
from kcore._prepare.support import sample_indices
from kcore._run.products import MIN_TOL

if TYPE_CHECKING:
    from kcore._bound.kernel import BoundKernel

_EXACT_ROWS = 256
_MAX_COST_BY_PAIRS = 1e10  # nanoseconds


class Measured(NamedTuple):
    """A product, and its differences from the exact one on a sample of the rows."""

    product: np.ndarray
    rows: np.ndarray
    differences: np.ndarray

    @staticmethod
    def exact(product: np.ndarray) -> "Measured":
        return Measured(product, np.zeros(1, int), np.zeros((1, product.shape[1])))

    @property
    def errors(self) -> np.ndarray:
        """The length of each column's error."""
        return self._lengths(self.differences)

    @np.errstate(all="ignore")
    def distances_to(self, targets: np.ndarray) -> np.ndarray:
        """For each column, the exact product's distance from the target."""
        residuals, errors = targets - self.product, self.errors
        lengths = np.linalg.norm(residuals, axis=0)
        # Where the errors are no small part of a residual, the exact rows tell more than all the approximate ones.
        from_sample = self._lengths(residuals[self.rows] + self.differences)
        return np.where(errors > 0.2 * lengths, from_sample, np.hypot(lengths, 2 * errors))

    @np.errstate(all="ignore")
    def _lengths(self, sampled: np.ndarray) -> np.ndarray:
        return np.linalg.norm(sampled, axis=0) * math.sqrt(len(self.product) / len(self.rows))


class CheckedOperator(RealOperator):
    """A float64 kernel's operator, whose tolerance is lowered when its errors turn out too large."""

    def __init__(self, bound: "BoundKernel", tol: float, n_products: int) -> None:
        super().__init__(np.dtype(np.float64), bound.shape)
        self._bound, self._n_products = bound, n_products
        self._start(tol)

    def _start(self, tol: float) -> None:
        self.tol = max(tol, MIN_TOL)
        self._operator = self._bound.operator(self.tol, self._n_products)

    def _multiply(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        return self._operator._multiply(factor, transposed)

    def quick_cost(self, n_vectors: int = 1) -> float:
        """The nanoseconds for a product in nearly linear time, or inf if it is no quicker than the usual one."""
        return self._operator.quick_cost(n_vectors)

    def measured(self, vectors: np.ndarray, product: np.ndarray) -> Measured:
        rows = sample_indices(len(product), min(_EXACT_ROWS, 32 + len(product) // 128), seed=3)
        with np.errstate(all="ignore"):
            exact = self._bound.take(rows).matmul(np.ascontiguousarray(vectors), is_by_pairs=True)
            return Measured(product, rows, product[rows] - exact)

    def tighten(self, errors: np.ndarray, allowed: np.ndarray) -> bool:
        """Lower the tolerance, so that such errors would be allowed. Returns False if nothing better is left."""
        if self.tol == MIN_TOL:
            return self.visit_all_pairs()
        is_over = errors > allowed
        self._start(self.tol * float((allowed[is_over] / errors[is_over]).min()) / 3)
        return True

    def visit_all_pairs(self) -> bool:
        """Go on that way, if no tolerance is lower and it won't take hours. Returns whether that is a change."""
        is_last_way = self.tol == MIN_TOL and self.quick_cost() < math.inf
        if is_change := is_last_way and self._bound.cost < _MAX_COST_BY_PAIRS:
            self._operator = self._bound.operator(is_by_pairs=True)
        return is_change

    def checked(
        self, vectors: np.ndarray, allowed: Callable[[np.ndarray], np.ndarray], may_miss: bool = False
    ) -> Measured:
        """A product whose errors are at most `allowed(product)`. Else the exact one or, if it `may_miss`, the best."""
        while True:
            product = self @ vectors
            if self.quick_cost(vectors.shape[1]) == math.inf:
                return Measured.exact(product)
            found = self.measured(vectors, product)
            if not (found.errors > (limits := allowed(product))).any():
                return found
            if not self.tighten(found.errors, limits):
                if may_miss:
                    return found
                return Measured.exact(self._bound.matmul(np.ascontiguousarray(vectors), is_by_pairs=True))
