"""The sink that writes dense matrices."""

import math
from typing import Any

import numpy as np

from kcore._core.native import Program, recycled_empty, write_dense, write_unchecked
from kcore._graph.nodes import WINDOW
from kcore._machine import require_memory
from kcore._run import driver, mapped
from kcore._run.driver import Sink, Submatrix
from kcore._run.plan import Plan

_WAYS_OUT = (
    "Use k.sparse with a compact kernel or a threshold, k.operator for products, k.blocks for a part at a time, "
    "or a memory-mapped out=."
)


def dense(plan: Plan, out: np.ndarray | None = None, progress: bool = False) -> np.ndarray:
    out = _destination(plan, out)
    if not fill(plan, [out], progress):
        driver.warn_of_overflow(plan, out)
    return out


def dense_with_gradient(plan: Plan, out: np.ndarray | None, progress: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The first output, and the others stacked along a third axis."""
    _require_room(
        (*plan.shape, len(plan.outputs) - (out is not None)),
        plan.dtype,
        "kcore.contract_gradient gives the gradient of a loss without storing the derivatives.",
    )
    # Each derivative is contiguous, which is the fast layout both to write and to contract.
    gradient = allocate((len(plan.outputs) - 1, *plan.shape), plan.dtype)
    out = _destination(plan, out)
    if not fill(plan, [out, *gradient], progress):
        driver.warn_of_overflow(plan, out, gradient)
    return out, gradient.transpose(1, 2, 0)


def allocate(shape: tuple[int, ...], dtype: np.dtype, way_out: str = _WAYS_OUT) -> np.ndarray:
    if dtype.itemsize * math.prod(shape) < 1 << 20:
        return np.empty(shape, dtype)
    _require_room(shape, dtype, way_out)
    return recycled_empty(shape, dtype)


def _require_room(shape: tuple[int, ...], dtype: np.dtype, way_out: str) -> None:
    n_bytes = dtype.itemsize * math.prod(shape)
    require_memory(n_bytes, f"A {' x '.join(f'{size:,}' for size in shape)} array of {dtype}", way_out)


def fill(plan: Plan, matrices: list[np.ndarray], progress: bool = False) -> bool:
    """Write each output of the plan to its matrix. Returns whether all values are finite."""
    return driver.run(plan, _Dense(matrices), progress=progress)


def unless_unusual(X: np.ndarray, Y: np.ndarray, template: Program, least: float, most: float) -> np.ndarray | None:
    """The matrix of two unchecked arrays, or None if the core meets a NaN, an overflow or a magnitude out of bounds."""
    shape = len(X), len(Y)
    is_tiny = shape[0] * shape[1] < 10_000  # then even the call to `allocate` would take a noticeable time
    out = np.empty(shape, X.dtype) if is_tiny else allocate(shape, X.dtype)
    return out if write_unchecked(template, X, Y, least, most, out) else None


class _Dense(Sink):
    takes_transposes = True

    def __init__(self, matrices: list[np.ndarray]) -> None:
        self.matrices, self.window = matrices, WINDOW if isinstance(matrices[0], np.memmap) else 0

    def compute(self, part: Submatrix, program: Program) -> bool:
        views = [matrix[part.rows, part.columns] for matrix in self.matrices]
        return write_dense(program, [view.T for view in views] if part.is_transposed else views)

    def keep(self, part: Submatrix) -> None:
        if self.window:
            mapped.release(self.matrices[0][part.rows, part.columns])

    def mirror(self, part: Submatrix) -> bool:
        for matrix in self.matrices:
            matrix[part.columns, part.rows] = matrix[part.rows, part.columns].T
        self.keep(part)
        self.keep(part._replace(rows=part.columns, columns=part.rows))
        return True


def _destination(plan: Plan, out: Any) -> np.ndarray:
    """The caller's `out`, checked, or else a new array."""
    if out is None:
        return allocate(plan.shape, plan.dtype)
    if not isinstance(out, np.ndarray) or isinstance(out, np.ma.MaskedArray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != plan.shape or out.dtype != plan.dtype:
        raise ValueError(
            f"out must have shape {plan.shape} and dtype {plan.dtype}, not shape {out.shape} and dtype {out.dtype}"
        )
    if not (out.flags.writeable and out.flags.aligned):
        raise ValueError("out must be writable and aligned; it is read-only, or a view at an odd offset")
    return out
