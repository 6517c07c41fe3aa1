"""The sink that writes dense matrices, and the one for the upper half of a matrix of distances."""

import math
import mmap
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from kcore._chunks import slices
from kcore._core.engine import Program
from kcore._core.memory import recycled_empty
from kcore._core.sinks import write_condensed, write_dense
from kcore._graph import precision
from kcore._graph.graph import Graph
from kcore._graph.nodes import ALL, WINDOW, Leaf, Node
from kcore._graph.terms import MASKED_SQUARE, SQUARED
from kcore._machine import require_memory
from kcore._progress import progress_bar
from kcore._run import driver, pairs
from kcore._run.driver import Sink, Submatrix
from kcore._run.plan import FLOAT64, Plan, bind
from kcore._system import release_pages

_BLOCK_BYTES = 64_000_000
_WAYS_OUT = (
    "Use k.sparse with a compact kernel or a threshold, k.operator for products, k.blocks for a part at a time, "
    "or a memory-mapped out=."
)


def dense(plan: Plan, out: np.ndarray | None = None, progress: bool = False) -> np.ndarray:
    out = destination(plan.shape, plan.dtype, out)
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
    out = destination(plan.shape, plan.dtype, out)
    if not fill(plan, [out, *gradient], progress):
        driver.warn_of_overflow(plan, out, gradient)
    return out, gradient.transpose(1, 2, 0)


def distances(plan: Plan, out: np.ndarray | None = None, is_condensed: bool = False) -> np.ndarray:
    """A matrix of distances, or the vector of those above its diagonal, which is in float64.

    Tiny inputs are common but tiny distances are rare, so only those use a wider type.
    """
    plain, n_rows = plan, plan.shape[0]
    if plan.precision > precision.SINGLE + (plan.dtype == FLOAT64):
        plain = Plan(plan.graph.derived(_without_small_squares), plan.pair, plan.dtype)
    if is_condensed:
        shape, way_out = (n_rows * (n_rows - 1) // 2,), "Pass fewer rows, or a memory-mapped out=."
        values = allocate(shape, FLOAT64, way_out) if out is None else out
        is_finite = driver.run(plain, _Condensed(values, n_rows))
    else:
        values = allocate(plan.shape, plan.dtype, "Use pairwise_distances_chunked.") if out is None else out
        is_finite = fill(plain, [values])
    if not (is_finite or plan.outputs[0].is_singular):
        driver.warn_of_overflow(plan, values, expects_nan=True)
    if plain.precision < plan.precision:
        places = np.nonzero(values < precision.FLOORS[plain.precision] ** 0.5)
        rows, columns = _condensed_pairs(places[0], n_rows) if is_condensed else places
        values[places] = pairs.at_pairs(plan, rows, columns, warns=False)[0]
    return values


def _condensed_pairs(places: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    ends = np.arange(n_rows - 1, 0, -1).cumsum()
    rows = ends.searchsorted(places, side="right")
    return rows, n_rows - (ends[rows] - places)


def _without_small_squares(graph: Graph) -> Graph:
    def replacement(node: Node) -> Node | None:
        if isinstance(node, Leaf) and node.term in (SQUARED, MASKED_SQUARE):
            return replace(node, keeps_small_values=False)
        return None

    return graph.rewritten(replacement)


def by_rows(plan: Plan, height: int | None, progress: bool) -> Iterator[tuple[slice, np.ndarray]]:
    n_rows, n_columns = plan.shape
    height = height or max(1, _BLOCK_BYTES // (plan.dtype.itemsize * max(n_columns, 1)))
    with progress_bar(progress, n_rows, "rows") as advance:
        for rows in slices(n_rows, height):
            block = allocate((rows.stop - rows.start, n_columns), plan.dtype, "Ask for fewer rows, with rows=.")
            dense(plan.take(rows, ALL), block)
            advance(len(block))
            yield rows, block


def elementwise(graph: Graph, values: np.ndarray) -> np.ndarray:
    """Each output of a graph of operations, whose only source stands for these float64 values."""
    results = np.empty((len(graph.outputs), 1, values.size))
    if values.size:
        write_dense(bind(graph, FLOAT64, [values.reshape(1, -1)], (1, values.size)), [*results])
    return results.reshape(len(results), *values.shape)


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


class _Dense(Sink):
    takes_transposes = True

    def __init__(self, matrices: list[np.ndarray]) -> None:
        self.matrices, self.window = matrices, WINDOW if isinstance(matrices[0], np.memmap) else 0

    def compute(self, part: Submatrix, program: Program) -> bool:
        views = [matrix[part.rows, part.columns] for matrix in self.matrices]
        return write_dense(program, [view.T for view in views] if part.is_transposed else views)

    def keep(self, part: Submatrix) -> None:
        if self.window:
            _release(self.matrices[0][part.rows, part.columns])

    def mirror(self, part: Submatrix) -> bool:
        for matrix in self.matrices:
            matrix[part.columns, part.rows] = matrix[part.rows, part.columns].T
        self.keep(part)
        self.keep(part._replace(rows=part.columns, columns=part.rows))
        return True


class _Condensed(Sink):
    def __init__(self, values: np.ndarray, n_rows: int) -> None:
        self.values, self.n_rows = values, n_rows

    def compute(self, part: Submatrix, program: Program) -> bool:
        if part.rows.start > part.columns.start:  # the driver's windows lie below the diagonal
            part = Submatrix(part.plan.transposed(), part.columns, part.rows)
            program = part.plan.program(precision.OF_TYPE_CHARACTER[program.dtype.char])
        return write_condensed(program, self.values, self.n_rows, part.rows.start, part.columns.start)

    def mirror(self, part: Submatrix) -> bool:
        return True


def destination(shape: tuple[int, ...], dtype: np.dtype, out: Any) -> np.ndarray:
    """The caller's `out`, checked, or else a new array."""
    if out is None:
        return allocate(shape, dtype)
    if not isinstance(out, np.ndarray) or isinstance(out, np.ma.MaskedArray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape or out.dtype != dtype:
        raise ValueError(f"out must have shape {shape} and dtype {dtype}, not shape {out.shape} and dtype {out.dtype}")
    if not (out.flags.writeable and out.flags.aligned):
        raise ValueError("out must be writable and aligned; it is read-only, or a view at an odd offset")
    return out


def _release(part: np.ndarray) -> None:
    """Leave the pages under a part of a memmap to the operating system, which writes them out in its own time."""
    # In copy-on-write mode the pages are the only copy.
    if not isinstance(part, np.memmap) or part.mode not in ("r+", "w+"):
        return
    mapping: Any = part
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    if isinstance(mapping, mmap.mmap):
        origin = byte_bounds(np.frombuffer(mapping, np.uint8))[0]
        release_pages(mapping, origin, *(address - origin for address in byte_bounds(part)))
