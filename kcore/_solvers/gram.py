"""The Gram matrix that a solver works on, and the choice of how to hold it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from kcore._bound import BoundKernel, CheckedOperator, LinearFeatures, allocate
from kcore._kernel.parameters import check_choice
from kcore._kernel.parts import complete_fit
from kcore._lazy import lazy
from kcore._machine import usable_memory
from kcore._prepare.copies import copied
from kcore._solvers import primal
from kcore._warnings import warn
from kcore.kernels.base import Kernel

NOT_FINITE = "some kernel values are not finite. Scale the data, or lower the kernel's degree or scale."
METHODS = ("auto", "dense", "sparse", "operator")
#: Up to this many rows, the matrix is always stored.
SMALL = 4096
EXPECTED_PRODUCTS = 30
_MAX_DENSITY = 0.1
_MANY_PER_ROW = 500  # with fewer entries, no product is quicker than that of the CSR matrix
# Factoring n rows takes as long as a typical iterative solve if the kernel takes n / 2000 nanoseconds per pair.
_ROWS_PER_NANOSECOND = 2000
_FLOPS_PER_NANOSECOND = 25  # of Cholesky
_NANOSECONDS_PER_PAIR = 0.8  # of an iteration, on top of the kernel's own
_NANOSECONDS_PER_ENTRY = 1.2  # of a CSR product
_NANOSECONDS_PER_ROW = 300  # of an iteration, on top of a product in nearly linear time
_NANOSECONDS_PER_FACTOR_ROW = 8000


def check_kernel(kernel: Any) -> None:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"the kernel must be a kcore kernel such as RBF(), not {kernel!r}; Custom makes one")


def fitted_copy(kernel: Kernel, X: Any) -> Kernel:
    """Copy the kernel, and fit on X the parts that aren't fitted, so that it is the same function on other rows."""
    check_kernel(kernel)
    return complete_fit(copied(kernel), X)


def max_stored_rows() -> int:
    """Of a matrix that the user hasn't asked for. It gets a quarter of the memory, since their data needs room too."""
    return math.isqrt(usable_memory() // 4 // 8)


def has_room_for_matrix(n_rows: int) -> bool:
    return n_rows <= max_stored_rows()


def refuse_overflow(is_finite: Any) -> None:
    if not is_finite:
        raise ValueError(NOT_FINITE)


def finite_matrix(bound: BoundKernel, progress: bool = False) -> np.ndarray:
    """The whole matrix in float64. An overflow is an error."""
    matrix = allocate(bound.shape, np.dtype(np.float64))
    refuse_overflow(bound.fill(matrix, progress))
    return matrix


def finite_diagonal(bound: BoundKernel) -> np.ndarray:
    diagonal = bound.diagonal(warns=False)
    refuse_overflow(np.isfinite(diagonal).all())
    return diagonal


class Gram:
    """k(X) in float64, whatever X's type.

    If it `will_be_centered`, inner products are taken with the origin moved to the middle of the data.
    """

    def __init__(self, kernel: Kernel, X: Any, will_be_centered: bool = False) -> None:
        check_kernel(kernel)
        #: In X's own type, and about its own origin.
        self.given = BoundKernel.of(kernel, X)
        self.kernel, self.sample, self.n_rows = kernel, self.given.samples[0], self.given.shape[0]
        if self.n_rows == 0:
            raise ValueError("X has no rows")
        self.bound = self.given.in_float64().about_middle() if will_be_centered else self.given.in_float64()
        self.guarantees = self.given.guarantees
        self.is_psd = self.guarantees.psd
        #: Gives the tolerance at which `operator` starts. A solver sets it first.
        self.product_tol: Callable[[], float] = lambda: 0

    @lazy
    def operator(self) -> CheckedOperator:
        return CheckedOperator(self.bound, self.product_tol(), EXPECTED_PRODUCTS)

    @property
    def has_quick_products(self) -> bool:
        return self.operator.quick_cost() < math.inf

    def warn_unless_psd(self, consequence: str) -> None:
        if not self.is_psd:
            warn(f"{self.kernel!r} is not known to be PSD, so {consequence}. k.explain() says why.")

    @property
    def is_sparse(self) -> bool:
        return self.bound.density < _MAX_DENSITY

    def choose(self, method: str, operator: LinearOperator | None, is_hard: bool = False) -> str:
        """Check the method, and resolve "auto". A problem `is_hard` if iterations may well not converge on it."""
        check_choice("method", method, METHODS)
        if operator is not None:
            if method not in ("auto", "operator"):
                raise ValueError(f"method={method!r} stores the matrix, and so can't use operator=")
            if getattr(operator, "shape", None) != self.bound.shape:
                raise ValueError(f"operator must be that of k(X), with shape {self.bound.shape}, not {operator!r}")
            return "operator"
        if method != "auto":
            return method
        n = self.n_rows
        if n <= SMALL:
            return "dense"
        if self.is_sparse:
            n_entries = self.bound.density * n * n
            is_slow = n_entries > _MANY_PER_ROW * n and self.operator.quick_cost() < _NANOSECONDS_PER_ENTRY * n_entries
            return "operator" if is_slow or 12 * n_entries >= usable_memory() / 2 else "sparse"
        if not self._fits:
            return "operator"
        is_slow_to_evaluate = n < _ROWS_PER_NANOSECOND * self.bound.cost_per_pair
        return "dense" if is_hard or (is_slow_to_evaluate and not self.has_quick_products) else "operator"

    def has_one_distinct_row(self) -> bool:
        encodings = (each.values for each in self.bound.encoded_rows())
        return not self.bound.runs_in_python and not any((rows[1:] != rows[:-1]).sum() for rows in encodings)

    def ratio_of_scales(self) -> float:
        """The ratio of the largest to the smallest range of the columns in inner products. Other terms count as 1."""
        ranges = [
            np.ptp(rows, axis=0) if is_inner_product and isinstance(rows, np.ndarray) else [1.0]
            for rows, is_inner_product, _ in self.given.encoded_rows()
        ]
        widths = np.concatenate([[], *ranges])
        return float(widths.max() / widths[widths > 0].min()) if widths.any() else 1.0

    def narrow_features(self, method: str) -> LinearFeatures | None:
        """The kernel's features, if a direct method is allowed, and the problem is better solved on those."""
        return primal.narrow_features(self.given) if method in ("auto", "dense") else None

    @property
    def _fits(self) -> bool:
        return has_room_for_matrix(self.n_rows)

    def products_per_factor(self, method: str) -> float:
        """About how many products by this method take as long as Cholesky does; inf if the matrix doesn't fit."""
        if not self._fits:
            return math.inf
        # In nanoseconds for each of the n^2 pairs, on one thread: the route must not depend on their number.
        n = self.n_rows
        factor = n / 3 / _FLOPS_PER_NANOSECOND
        fill = 2000.0 if self.bound.runs_in_python else self.bound.cost_per_pair / 2
        if method == "sparse":
            return (fill + factor) / (_NANOSECONDS_PER_ENTRY * max(self.bound.density, 10 / n))
        return (fill + factor) / min(
            fill + _NANOSECONDS_PER_PAIR, (self.operator.quick_cost() / n + _NANOSECONDS_PER_ROW) / n
        )

    @property
    def products_per_sparse_factor(self) -> float:
        """About how many sparse products take as long as `kcore.factor` does."""
        return _NANOSECONDS_PER_FACTOR_ROW / (_NANOSECONDS_PER_ENTRY * (self.bound.density * self.n_rows + 20))

    def matrix(self, method: str, progress: bool = False) -> Any:
        """An array, a CSR array or an operator."""
        if method == "operator":
            return self.operator
        if method == "sparse":
            if not self.bound.is_compact:
                raise ValueError(f'method="sparse" needs a compact kernel such as Wendland, not {self.kernel!r}')
            return self.bound.sparse()
        return finite_matrix(self.bound, progress)
