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
from kcore._solvers.costs import EXPECTED_PRODUCTS, Costs
from kcore._warnings import warn
from kcore.kernels.base import Kernel

NOT_FINITE = "some kernel values are not finite. Scale the data, or lower the kernel's degree or scale."
METHODS = ("auto", "dense", "sparse", "operator")
#: Up to this many rows the matrix is always stored: that is quick, and a factor gives every digit.
SMALL = 4096
_MAX_DENSITY = 0.1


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


def diagonal_noise(bound: BoundKernel) -> np.ndarray:
    """What a kernel such as White adds on the diagonal alone."""
    diagonal = bound.paired().diagonal(warns=False)
    rows = np.arange(len(diagonal))
    return diagonal - bound.without_noise().pairs(rows, rows, warns=False)


def refuse_indefinite(kernel: Any, eigenvalues: np.ndarray) -> None:
    """A function that computes in float32 leaves smaller negative eigenvalues than those that are refused."""
    if eigenvalues.min() < -1e-5 * eigenvalues.max():
        raise ValueError(
            f"{kernel!r} is not positive semi-definite: its matrix on these rows has eigenvalues from "
            f"{eigenvalues.min():.3g} to {eigenvalues.max():.3g}. Use a kernel that is, such as RBF."
        )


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
    def is_surely_psd(self) -> bool:
        """scikit-learn's functions and precomputed matrices are declared so without a look at them."""
        return self.is_psd and not self.bound.runs_in_python

    @property
    def costs(self) -> Costs:
        """It refers to this object, so keeping it here would leave the operator's memory to the garbage collector."""
        return Costs(self.bound, lambda n_vectors: self.operator.quick_cost(n_vectors))

    @property
    def has_quick_products(self) -> bool:
        return self.operator.quick_cost() < math.inf

    def warn_unless_psd(self, consequence: str) -> None:
        if not self.is_psd:
            warn(f"{self.kernel!r} is not known to be PSD, so {consequence}. k.explain() says why.")

    @property
    def is_sparse(self) -> bool:
        return self.bound.density < _MAX_DENSITY

    def choose(self, method: str, operator: LinearOperator | None, cost_by: Callable[[str], float]) -> str:
        """Check the method, and resolve "auto": it is the one that fits in memory and makes the job cost least."""
        check_choice("method", method, METHODS)
        if operator is not None:
            if method not in ("auto", "operator"):
                raise ValueError(f"method={method!r} stores the matrix, and so can't use operator=")
            if getattr(operator, "shape", None) != self.bound.shape:
                raise ValueError(f"operator must be that of k(X), with shape {self.bound.shape}, not {operator!r}")
            return "operator"
        if method != "auto":
            return method
        return "dense" if self.n_rows <= SMALL else min(self.methods_with_room(), key=cost_by)

    def methods_with_room(self) -> list[str]:
        has_room = {
            "sparse": self.is_sparse and 12 * self.bound.density * self.n_rows**2 < usable_memory() / 2,
            "operator": True,
            "dense": has_room_for_matrix(self.n_rows),
        }
        return list(filter(has_room.get, has_room))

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

    def matrix(self, method: str, progress: bool = False) -> Any:
        """An array, a CSR array or an operator."""
        if method == "operator":
            return self.operator
        if method == "sparse":
            if not self.bound.is_compact:
                raise ValueError(f'method="sparse" needs a compact kernel such as Wendland, not {self.kernel!r}')
            return self.bound.sparse()
        return finite_matrix(self.bound, progress)
