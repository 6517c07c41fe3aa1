"""Dense matrices."""

import math
from typing import Any

import numpy as np

from kcore._core.dense import write_dense
from kcore._core.results import recycled_empty
from kcore._machine import require_memory
from kcore._plan.nodes import Leaf
from kcore._plan.plan import Plan
from kcore._sinks import mapped
from kcore._sinks.overflow import warn_of_overflow
from kcore._sinks.progress import progress_bar

_WAYS_OUT = (
    "Use k.sparse with a compact kernel or a threshold, k.operator for products, k.blocks for a part at a time, "
    "or a memory-mapped out=."
)


def dense(plan: Plan, out: np.ndarray | None = None, progress: bool = False) -> np.ndarray:
    out = _destination(plan, out)
    if not fill(plan, [out], progress):
        warn_of_overflow(plan, out)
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
        warn_of_overflow(plan, out, gradient)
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
    if 0 in plan.shape:
        return True
    if plan.blocks or progress or isinstance(matrices[0], np.memmap):
        return _fill_by_windows(plan, matrices, progress)
    return _fill_at_once(plan, matrices)


def is_better_transposed(n_rows: int, n_columns: int) -> bool:
    """Vectors run along a row, so a tall and narrow matrix would leave most of their lanes empty."""
    return n_columns < 16 and n_rows > 256


def _fill_at_once(plan: Plan, matrices: list[np.ndarray]) -> bool:
    n_rows, n_columns = plan.shape
    if any(isinstance(node, Leaf) and node.x.is_sparse for node in plan.nodes):
        transposes = 4 * n_rows < n_columns and n_rows < 500  # a tile indexes its columns, so they should be few
    else:
        transposes = is_better_transposed(n_rows, n_columns)
    if transposes:
        return _fill_at_once(plan.transposed(), [matrix.T for matrix in matrices])
    return plan.run(lambda program: write_dense(program, matrices, plan.symmetric))


def _fill_by_windows(plan: Plan, matrices: list[np.ndarray], progress: bool) -> bool:
    finite = True
    with progress_bar(progress, plan.shape[0] * plan.shape[1], "entries") as advance:
        for rows, columns in plan.windows():
            parts = [matrix[rows, columns] for matrix in matrices]
            finite &= _fill_at_once(plan.window(rows, columns), parts)
            advance(parts[0].size)
            if plan.symmetric and rows is not columns:
                for matrix, part in zip(matrices, parts, strict=True):
                    matrix[columns, rows] = part.T
                mapped.release(matrices[0][columns, rows])
                advance(parts[0].size)
            mapped.release(parts[0])
    return finite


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
