"""The largest eigenpairs of a symmetric operator, by the block Lanczos method with thick restarts.

A kernel is evaluated once for a whole block of vectors, and a block sees that many copies of a repeated eigenvalue.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcore._blas import serial_blas
from kcore._chunks import row_slices
from kcore._matrix.eigen import eigenpairs
from kcore._progress import progress_bar
from kcore._solvers import costs
from kcore._solvers.gram import refuse_overflow
from kcore._solvers.linalg import Map, add_product, applied, orthonormal_beside, symmetric_times, times

_BASIS_VALUES = 1 << 25  # the most that the basis holds, unless it would be too small to work


class RitzPairs(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray
    #: How many of the first have converged.
    n_converged: int
    n_products: int = 0


class Limits(NamedTuple):
    #: From the wanted eigenvalues, largest first, the residual that each may have.
    residuals: Callable[[np.ndarray], np.ndarray]
    max_restarts: int
    max_cost: float = math.inf


def multiplier(matrix: Any) -> Map:
    if type(matrix) is not np.ndarray:
        return partial(applied, matrix)
    return partial(symmetric_times, matrix if matrix.flags.f_contiguous else np.ascontiguousarray(matrix).T)


@serial_blas()
def largest_pairs(
    multiply: Map, cost: costs.Product, n_rows: int, n: int, limits: Limits, progress: bool = False
) -> RitzPairs:
    """The n largest pairs in order, as well as they can be found within the limits."""
    step, n_products = costs.lanczos_step(cost, n_rows, n), 0
    block = costs.lanczos_block(step, n)
    with progress_bar(progress, None, "products") as advance:
        while True:
            run = _Run(multiply, n_rows, n, block)
            values, _, n_converged, _ = found = run.converged(limits, step.of(block), advance)
            n_products += run.n_products
            if n_converged < n or block >= n or not _may_lack_copies(values, limits.residuals(values), block):
                return found._replace(n_products=n_products)
            block = min(4 * block, n)


def _may_lack_copies(values: np.ndarray, residuals: np.ndarray, block: int) -> bool:
    """Whether an eigenvalue above the last was found as often as the block has vectors."""
    first, last, margins = values[: len(values) - block + 1], values[block - 1 :], 100 * residuals[block - 1 :]
    return bool(((first - last <= margins) & (last - values[-1] > 2 * residuals[-1])).any())


class _Run:
    """The rows of `basis` up to `done` have been multiplied. Those from there up to `end` are the next block."""

    def __init__(self, multiply: Map, n_rows: int, n: int, block: int) -> None:
        self.multiply, self.n, self.block, self.rng = multiply, n, block, np.random.default_rng(0)
        roomy, least = max(4 * n + 12 * block, 60), 2 * n + 4 * block + 10
        size = min(max(min(roomy, _BASIS_VALUES // n_rows), least), n_rows)
        self.basis, self.projection = np.empty((size, n_rows)), np.zeros((size, size))
        #: The first row of the basis on which the next block's product has more than rounding errors.
        self.linked = self.done = self.end = self.n_products = 0
        #: The matrix is divided by this, so that squares can't overflow.
        self.scale = 0.0
        self._append(self.rng.standard_normal((block, n_rows)))

    @np.errstate(over="ignore")  # the caller refuses infinite values
    def converged(self, limits: Limits, step_cost: float, advance: Callable[[int], object]) -> RitzPairs:
        n_restarts, spent, checked_at = 0, 0.0, 0.0
        while True:
            advance(self._step())
            spent += step_cost
            is_whole = self.done == self.end
            is_full = self.end + self.block > len(self.basis) and len(self.basis) < self.basis.shape[1]
            is_due = self.n_products >= 2 * self.n + 4 * self.block
            is_due = is_due and spent - checked_at > 2 * costs.decomposition(self.done, self.done)
            if not (is_due or is_full or is_whole):
                continue
            values, rotation = (each[..., ::-1] for each in eigenpairs(self.projection[: self.done, : self.done]))
            coupling = self.projection[self.done : self.end, : self.done] @ rotation
            wanted, checked_at = self.scale * values[: self.n], spent
            is_met = self.scale * np.linalg.norm(coupling[:, : self.n], axis=0) <= limits.residuals(wanted)
            if is_met.all() or spent > limits.max_cost or (is_full and n_restarts + 1 >= limits.max_restarts):
                count = self.n if is_met.all() else int(is_met.argmin())
                return RitzPairs(wanted, times(self.basis[: self.done].T, rotation[:, : self.n]), count)
            if is_full:
                self._restart(values, rotation, coupling)
                n_restarts += 1

    def _step(self) -> int:
        """Multiply the next block, and make what is new in the product the block after it. Returns its size."""
        own, near = slice(self.done, self.end), slice(self.linked, self.end)
        product = self.multiply(np.ascontiguousarray(self.basis[own].T))
        if not self.scale:
            self.scale = float(np.abs(product).max()) or 1.0
        product = np.divide(product.T, self.scale, order="C")
        self.projection[own, near] = times(product, self.basis[near].T)
        refuse_overflow(np.isfinite(self.projection[own, near]).all())
        add_product(product, self.projection[own, near], self.basis[near], -1)
        self.linked, self.done, self.n_products = own.start, own.stop, self.n_products + len(product)
        self._append(product)
        self.projection[self.done : self.end, own] = times(self.basis[self.done : self.end], product.T)
        return len(product)

    def _append(self, rows: np.ndarray) -> None:
        """Add an orthonormal block that spans what the basis lacks of these rows."""
        basis, room = self.basis[: self.end], self.basis.shape[1] - self.end
        if room < len(rows):
            rows = self.rng.standard_normal((room, rows.shape[1]))
        if len(rows):
            self.basis[self.end : self.end + len(rows)] = orthonormal_beside(rows, basis, self.rng)
            self.end += len(rows)

    def _restart(self, values: np.ndarray, rotation: np.ndarray, coupling: np.ndarray) -> None:
        """Keep the best Ritz vectors, and the next block."""
        kept, size = self.n + (self.done - self.n) // 3, self.end - self.done
        turn = np.ascontiguousarray(rotation[:, :kept].T)
        for columns in row_slices(self.basis.shape[1], kept):
            self.basis[:kept, columns] = times(turn, self.basis[: self.done, columns])
        self.basis[kept : kept + size] = self.basis[self.done : self.end]
        self.projection[:] = 0
        self.projection[:kept, :kept] = np.diag(values[:kept])
        self.projection[kept : kept + size, :kept] = coupling[:, :kept]
        self.linked, self.done, self.end = 0, kept, kept + size
