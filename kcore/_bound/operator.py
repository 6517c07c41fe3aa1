"""A kernel's matrix as one of SciPy's linear operators."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from kcore._lazy import lazy
from kcore._prepare.support import Support
from kcore._run import driver
from kcore._run.plan import Plan
from kcore._run.products import Demand, Multiplier
from kcore._run.products.all_tiles import has_overflowed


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

    def __init__(self, plan: Plan, support: Support | None, demand: Demand) -> None:
        super().__init__(plan.dtype, plan.shape)
        self._plan, self._support, self._wide = plan, support, plan.in_float64().kept()
        self._demand, self._forward = demand, Multiplier(self._wide, support, demand)

    def __reduce__(self) -> Any:
        raise TypeError("an operator can't be pickled; pickle the kernel and the data, or use kcore.dask.operator")

    def quick_cost(self, n_vectors: int = 1) -> float:
        return self._forward.quick_cost(n_vectors)

    @lazy
    def _backward(self) -> Multiplier:
        if self._plan.symmetric:
            return self._forward
        return Multiplier(self._wide.transposed(), self._support and self._support.transposed(), self._demand)

    def _multiply(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        product = self._backward(factor) if transposed else self._forward(factor)
        if has_overflowed(factor, product):
            driver.warn_of_overflow(self._plan, product)
        return product
