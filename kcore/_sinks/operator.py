"""Products with a matrix that is never stored."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from kcore._core.product import multiply
from kcore._core.rows import RowSink
from kcore._lazy import lazy
from kcore._plan import ops, precision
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

    def __reduce__(self) -> Any:
        raise TypeError("an operator can't be pickled; pickle the kernel and the data, or use kcore.dask.operator")

    def _multiply(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        transposed = transposed and not self._plan.symmetric
        product = self._through_python(factor, transposed) if self._plan.blocks else self._in_core(factor, transposed)
        if _overflowed(factor, product):
            warn_of_overflow(self._plan, product)
        return product

    def _in_core(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        if self._support is not None and self._n_threads != get_num_threads():  # a search keeps its first number
            self._multipliers.clear()
            self._n_threads = get_num_threads()
        least = max(self._plan.precision, search.gauge_precision(self._support))
        for level in range(least, len(precision.DTYPES)):  # as in Plan.run, but the programs are kept
            # Out of the cache while it runs, so another thread makes its own, and an interrupted one is dropped.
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
        if support is not None and (sinks := _searches(plan, support, level)):
            return partial(_multiply_on_support, sinks, plan.shape[0])
        program = plan.program(level)
        return lambda factor: multiply(program, np.ascontiguousarray(factor.T), plan.symmetric).T

    @lazy
    def _is_thin(self) -> bool:
        return sizing.is_thin(self._support, self.shape)

    def _through_python(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        plan = self._plan.in_float64()
        product = np.zeros((plan.shape[transposed], factor.shape[1]))
        if self._support is not None and self._is_thin:
            for rows, strip in csr.strips_on_support(plan, self._support):
                if transposed:
                    product += strip.T @ factor[rows]
                else:
                    product[rows] = strip @ factor
            return product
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


def _searches(plan: Plan, support: Support, level: int) -> list[RowSink]:
    """Sinks whose products add up to the matrix's; none if visiting every pair is quicker.

    One search of several regions would list all their pairs, except where the regions have one feature each. So each
    wider region has a search of its own, in which the pairs of the regions before it count as 0.
    """
    wide = [Support((region,)) for region in support.regions if region.vectors.n_features > 1]
    lines = tuple(region for region in support.regions if region.vectors.n_features == 1)
    parts = [*wide, Support(lines)] if wide and lines else wide or [support]
    sinks, (rest,) = [], plan.outputs
    for part in parts if support.is_searchable else ():
        own = rest
        if part is not parts[-1]:
            inside = part.regions[0].indicator()
            own, rest = ops.multiply(rest, inside), ops.multiply(rest, ops.affine(inside, -1, 1))
        masked = Plan([own], plan.shape, plan.dtype, plan.symmetric)
        program = masked.program(max(level, masked.precision, search.gauge_precision(part)))
        sink = search.search(masked, program, part, 0, search.PATIENCE / len(parts))
        if sink is None:
            return []
        sinks.append(sink)
    return sinks


def _multiply_on_support(sinks: list[RowSink], n_rows: int, factor: np.ndarray) -> np.ndarray:
    product = np.zeros((n_rows, factor.shape[1]))
    for sink in sinks:
        sink.multiply(factor, product)
    return product


def _transposed(support: Support) -> Support:
    regions = (replace(region, vectors=Vectors(region.vectors.y, region.vectors.x)) for region in support.regions)
    return replace(support, regions=tuple(regions))
