"""Products with a matrix that is never stored."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from kcore._core.product import multiply
from kcore._core.rows import RowSink
from kcore._plan import precision
from kcore._plan.plan import Plan
from kcore._plan.support import Support
from kcore._plan.vectors import Vectors
from kcore._sinks import csr, dense, search, sizing
from kcore._sinks.overflow import warn_of_overflow
from kcore._threads import get_num_threads

#: From columns of float64 to their products, in float64.
Multiplier = Callable[[np.ndarray], np.ndarray]


class RealOperator(LinearOperator):
    """A real matrix that takes factors of any numeric type. A subclass multiplies those of float64."""

    def _multiply(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        raise NotImplementedError

    def _matmat(self, factor: Any) -> np.ndarray:
        return self._product(factor, transposed=False)

    def _rmatmat(self, factor: Any) -> np.ndarray:
        return self._product(factor, transposed=True)

    def _rmatvec(self, vector: Any) -> np.ndarray:
        return self._rmatmat(vector.reshape(-1, 1))

    def _product(self, factor: Any, transposed: bool) -> np.ndarray:
        if np.ma.is_masked(factor):
            raise ValueError("the vectors have masked entries; fill them in first")
        factor = factor.toarray() if sparse.issparse(factor) else np.asarray(factor)
        if factor.dtype.kind not in "biufc":
            raise TypeError(f"the vectors must hold numbers, not {factor.dtype}")
        dtype = np.result_type(self.dtype, factor.dtype)
        if 0 in self.shape or factor.size == 0:
            return np.zeros((self.shape[transposed], factor.shape[1]), dtype)
        # A complex column is two real ones side by side.
        wide = np.complex128 if dtype.kind == "c" else np.float64
        product = self._multiply(np.require(factor, wide, ["C", "A"]).view(np.float64), transposed)
        return np.ascontiguousarray(product).view(wide).astype(dtype, copy=False)


class KernelOperator(RealOperator):
    """What `Kernel.operator` returns. Its points are packed, or its trees built, at the first product."""

    def __init__(self, plan: Plan, support: Support | None) -> None:
        super().__init__(plan.dtype, plan.shape)
        self._plan, self._support = plan, support
        self._multipliers: dict[tuple[bool, int], Multiplier] = {}
        self._n_threads = 0
        self._lock = threading.Lock()  # a program has one workspace

    def __reduce__(self) -> Any:
        raise TypeError("an operator can't be pickled; pickle the kernel and the data, or use kcore.dask.operator")

    def _multiply(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        transposed = transposed and not self._plan.symmetric
        with self._lock:
            product = (
                self._through_python(factor, transposed) if self._plan.blocks else self._in_core(factor, transposed)
            )
        if _overflowed(factor, product):
            warn_of_overflow(self._plan, product)
        return product

    def _in_core(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        if self._support is not None and self._n_threads != get_num_threads():  # a search keeps its first number
            self._multipliers.clear()
            self._n_threads = get_num_threads()
        least = max(self._plan.precision, search.gauge_precision(self._support))
        for level in range(least, len(precision.DTYPES)):  # as in Plan.run, but the programs are kept
            # Out of the cache while it runs: a search that was interrupted can't be used again.
            multiplier = self._multipliers.pop((transposed, level), None) or self._prepare(transposed, level)
            product = multiplier(factor)
            self._multipliers[transposed, level] = multiplier
            if not _overflowed(factor, product):
                break
        return product

    def _prepare(self, transposed: bool, level: int) -> Multiplier:
        plan, support = self._plan.in_float64(), self._support
        if transposed:
            plan, support = plan.transposed(), support and _transposed(support)
        program = plan.program(level)
        if support is not None and (sink := search.search(plan, program, support, 0, search.PATIENCE)):
            return partial(_multiply_on_support, sink, plan.shape[0])
        return lambda factor: multiply(program, np.ascontiguousarray(factor.T), plan.symmetric).T

    @cached_property
    def _is_thin(self) -> bool:
        return sizing.is_thin(self._support, self.shape)

    def _through_python(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        plan = self._plan.in_float64()
        if self._is_thin:
            matrix = csr.csr(plan, self._support, 0)
            return (matrix.T if transposed else matrix) @ factor
        product = np.zeros((plan.shape[transposed], factor.shape[1]))
        for rows, columns in plan.windows():
            values = np.empty((rows.stop - rows.start, columns.stop - columns.start))
            dense.fill(plan.window(rows, columns), [values])
            # Unlike BLAS, einsum has no threads to change the order of its sums.
            with np.errstate(all="ignore"):
                if not transposed:
                    product[rows] += np.einsum("ij,kj->ik", values, np.ascontiguousarray(factor[columns].T))
                if transposed or (plan.symmetric and rows is not columns):
                    product[columns] += np.einsum("ij,ki->kj", values, np.ascontiguousarray(factor[rows].T)).T
        return product


def _overflowed(factor: np.ndarray, product: np.ndarray) -> bool:
    """An entry that isn't finite always shows in the product, since even 0 times it is NaN."""
    return not np.isfinite(product).all() and bool(np.isfinite(factor).all())


def _multiply_on_support(sink: RowSink, n_rows: int, factor: np.ndarray) -> np.ndarray:
    product = np.zeros((n_rows, factor.shape[1]))
    sink.multiply(factor, product)
    return product


def _transposed(support: Support) -> Support:
    regions = (replace(region, vectors=Vectors(region.vectors.y, region.vectors.x)) for region in support.regions)
    return replace(support, regions=tuple(regions))
