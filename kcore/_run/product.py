"""The sink that multiplies by a matrix that is never stored."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from kcore._core.native import Program, RowSink, multiply
from kcore._graph import ops, precision
from kcore._prepare.support import Support
from kcore._run import driver, search
from kcore._run.driver import Sink, Submatrix
from kcore._run.plan import Plan
from kcore._threads import get_num_threads


class RealOperator(LinearOperator):
    """A real matrix that takes factors of any numeric type. A subclass's `_multiply` gets them as float64."""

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
        self._wide = plan.in_float64().kept()
        self._searches: dict[tuple[bool, str, int], list[RowSink]] = {}

    def __reduce__(self) -> Any:
        raise TypeError("an operator can't be pickled; pickle the kernel and the data, or use kcore.dask.operator")

    @cached_property
    def _transposed_support(self) -> Support | None:
        """All products share it, since a support caches its estimate of the share of pairs that it holds."""
        return self._support and self._support.transposed()

    def _multiply(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        transposed = transposed and not self._plan.symmetric
        plan, support = self._wide, self._support
        if transposed:
            plan, support = plan.transposed(), self._transposed_support
        sink = _Product(factor, plan.shape[0], partial(self._multiply_on_support, factor, transposed))
        driver.run(plan, sink, support)
        if _overflowed(factor, sink.product):
            driver.warn_of_overflow(self._plan, sink.product)
        return sink.product

    def _multiply_on_support(self, factor: np.ndarray, transposed: bool, dtype: np.dtype) -> np.ndarray | None:
        assert self._support is not None
        key = transposed, dtype.char, get_num_threads()  # a search's thread count is fixed when it is built
        # Sinks leave the cache while they run, so another thread makes its own, and interrupted ones are dropped.
        sinks = self._searches.pop(key, None)
        if sinks is None:
            sinks = _searches(self._wide, self._support, precision.OF_TYPE_CHARACTER[dtype.char], transposed)
        product = np.zeros((self.shape[transposed], factor.shape[1]))
        for sink in sinks:
            sink.multiply(factor, product)
        self._searches = {other: kept for other, kept in self._searches.copy().items() if other[2] == key[2]} | {
            key: sinks
        }
        return product if sinks else None


def product(plan: Plan, factor: np.ndarray) -> np.ndarray:
    """One product with a matrix of float64, over all pairs. An overflow shows in the result, without a warning."""
    sink = _Product(factor, plan.shape[0], lambda dtype: None)
    driver.run(plan, sink)
    return sink.product


class _Product(Sink):
    def __init__(self, factor: np.ndarray, n_rows: int, on_support: Callable[[np.dtype], np.ndarray | None]) -> None:
        self.factor, self.product, self.on_support = factor, np.zeros((n_rows, factor.shape[1])), on_support

    def compute(self, part: Submatrix, program: Program) -> bool:
        factor = self.factor[part.columns]
        found = None if part.support is None else self.on_support(program.dtype)
        self.latest = multiply(program, factor) if found is None else found
        return not _overflowed(factor, self.latest)

    @np.errstate(all="ignore")
    def keep(self, part: Submatrix) -> None:
        self.product[part.rows] += self.latest

    def take_entries(self, rows: slice, entries: sparse.csr_array) -> None:
        self.product[rows] = entries @ self.factor


def _overflowed(factor: np.ndarray, product: np.ndarray) -> bool:
    """An entry that isn't finite always shows in the product, since even 0 times it is NaN."""
    return not np.isfinite(product).all() and bool(np.isfinite(factor).all())


def _searches(plan: Plan, support: Support, level: int, transposed: bool) -> list[RowSink]:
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
        masked = plan if own is plan.outputs[0] else plan.of([own])
        masked, searched = (masked.transposed(), part.transposed()) if transposed else (masked, part)
        program = masked.program(max(level, masked.precision, search.membership_precision(part)))
        sink = search.search(masked, program, searched, 0, search.PATIENCE / len(parts))
        if sink is None:
            return []
        sinks.append(sink)
    return sinks
