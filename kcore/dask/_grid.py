"""X and Y cut into chunks of rows, and the pairs of chunks whose block may hold non-zeros."""

from itertools import pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from kcore._bound import BoundKernel, Box, read_rows
from kcore._kernel.parameters import check_count
from kcore._kernel.parts import lacks_fit
from kcore._prepare.copies import copied
from kcore._prepare.rows import take_rows
from kcore._solvers.gram import check_kernel, fitted_copy
from kcore.kernels.base import Kernel

DEFAULT_ROWS = 4096  # a dense block of float64 is then about Dask's own default, 128 MiB


class Chunks(NamedTuple):
    parts: list[Delayed]
    sizes: tuple[int, ...]
    first_row: Any

    @property
    def slices(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(np.cumsum((0, *self.sizes)).tolist())]


class Grid:
    def __init__(self, kernel: Kernel, X: Any, Y: Any, chunks: Any) -> None:
        self.kernel, self.is_one_sample = _kernel_for_blocks(kernel, X), Y is None
        heights = tuple(chunks) if isinstance(chunks, tuple | list) else (chunks, chunks)
        if len(heights) != 2 or (Y is None and heights[0] != heights[1]):
            raise ValueError(f"chunks must be a number of rows or, with Y, one for X and one for Y; not {chunks!r}")
        self.x = _cut(self.kernel, "X", X, heights[0])
        self.y = self.x if Y is None else _cut(self.kernel, "Y", Y, heights[1])
        self.shape = sum(self.x.sizes), sum(self.y.sizes)
        self.dtype = self.first_pair().dtype

    def first_pair(self) -> BoundKernel:
        return BoundKernel.of(self.kernel, self.x.first_row, None if self.is_one_sample else self.y.first_row)

    def arguments(self, i: int, j: int) -> tuple[Delayed, ...]:
        """A diagonal block of k(X) is itself a Gram matrix, White included. The others are between two samples."""
        return (self.x.parts[i],) if self.is_one_sample and i == j else (self.x.parts[i], self.y.parts[j])

    def reachable(self, threshold: float) -> np.ndarray:
        """For each block, whether some entry can be above the threshold. A compact kernel reads every chunk."""
        shape = len(self.x.parts), len(self.y.parts)
        regions = self.first_pair().boxes(threshold)
        if regions is None or 0 in self.shape:
            return np.ones(shape, bool)
        near = np.eye(*shape, dtype=bool) & self.is_one_sample
        if regions:
            bound, reference = dask.delayed(_boxes), as_task(self.x.first_row)
            parts = self.x.parts if self.is_one_sample else self.x.parts + self.y.parts
            boxes = dask.compute(*(bound(self.kernel, reference, part, threshold) for part in parts))
            if any(len(own) != len(regions) for own in boxes):  # the support depends on the data
                return np.ones(shape, bool)
            for region in zip(*boxes, strict=True):
                near |= _within_reach(region[: shape[0]], region[-shape[1] :])
        return near


def as_task(value: Any) -> Delayed:
    """Wrap a value as one node of a Dask graph, without Dask hashing it or searching it for other nodes."""
    return dask.delayed(value, traverse=False, pure=False)


def _kernel_for_blocks(kernel: Kernel, X: Any) -> Kernel:
    """A copy of the kernel, fitted if need be, so that it is the same function on every block."""
    check_kernel(kernel)
    if not dask.is_dask_collection(X):
        return fitted_copy(kernel, X)
    if lacks_fit(kernel):
        raise ValueError(
            f"{kernel!r} learns from its data, but each task sees only one block; call k.fit on a sample first"
        )
    return copied(kernel)  # the tasks run later, when the caller may have changed its arrays


def _cut(kernel: Kernel, name: str, data: Any, height: int | None) -> Chunks:
    if height is not None:
        height = check_count("chunks", height)
    if isinstance(data, da.Array):
        return _cut_array(name, data, height)
    if any(map(dask.is_dask_collection, data if isinstance(data, tuple) else [data])):
        check_sizes(name, data)  # which refuses it
    sample = read_rows(kernel, name, data)
    rows = np.arange(len(sample))
    pieces = np.split(rows, rows[:: height or DEFAULT_ROWS][1:])
    parts = [as_task(take_rows(sample, piece)) for piece in pieces]
    return Chunks(parts, tuple(map(len, pieces)), take_rows(sample, rows[:1]))


def check_sizes(name: str, array: Any) -> None:
    """Refuse a Dask collection unless it is an array whose rows can be counted."""
    if not isinstance(array, da.Array):
        raise TypeError(f"{name} must be one Dask array, or in memory; for a frame, use to_dask_array(lengths=True)")
    if np.isnan(array.shape).any():
        raise ValueError(f"{name}'s chunks have unknown sizes; call {name}.compute_chunk_sizes() first")


def _cut_array(name: str, array: da.Array, height: int | None) -> Chunks:
    check_sizes(name, array)
    if height is None and max(array.chunks[0]) > DEFAULT_ROWS:
        height = DEFAULT_ROWS
    own = tuple(size for size in array.chunks[0] if size) or (0,)
    array = array.rechunk((height or own, *[-1] * (array.ndim - 1)))
    return Chunks(list(array.to_delayed().ravel()), array.chunks[0], array[:1].compute())


def _boxes(kernel: Kernel, reference: Any, chunk: Any, threshold: float) -> list[Box]:
    """The chunk's bounds in each region of the support. `reference`, a row of X, orders a table's columns."""
    return BoundKernel.of(kernel, reference, chunk).boxes(threshold) or []


def _within_reach(down: tuple[Box, ...], across: tuple[Box, ...]) -> np.ndarray:
    lows, highs = np.array([box.low for box in across], float), np.array([box.high for box in across], float)
    scales = np.array([box.inverse_length_scales for box in down + across]).min(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        distances = (np.maximum(np.maximum(lows - box.high, box.low - highs), 0) * scales for box in down)
        return ~(np.array([np.linalg.norm(each, down[0].norm, axis=1) for each in distances]) > 1)
