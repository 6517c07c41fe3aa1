"""Products that run on the cluster."""

from typing import Any

import dask
import numpy as np
from scipy.sparse.linalg import LinearOperator

from kcore._bound import RealOperator
from kcore._threads import threads
from kcore.dask._grid import Grid, as_task
from kcore.kernels.base import Kernel


def operator(kernel: Kernel, X: Any, Y: Any = None, *, chunks: int | tuple[int, int] | None = None) -> LinearOperator:
    """Return a linear operator like `kernel.operator(X, Y)`, whose products run on Dask's current scheduler.

    Pass it to `kcore.solve` as `operator=`. The rows are sent to the workers once. After that only pieces of vectors
    are transferred, and no block is ever stored. Blocks outside a compact kernel's support are skipped.

    Parameters
    ----------
    kernel : Kernel
        If it learns from data and isn't fitted, a copy is fitted on X, which must then be in memory.
    X, Y : Dask arrays, or any input of the kernel
        The rows to compare. Without Y, the operator is that of the Gram matrix of X.
    chunks : int or (int, int), optional
        The number of rows of X and of Y in a block, as in `gram`.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator
        An operator of shape (len(X), len(Y)).

    Examples
    --------
    >>> import kcore as kc
    >>> operator(kc.Linear(), [[1], [2]], chunks=1) @ [1, 1]
    array([3., 6.])
    """
    return _GridOperator(Grid(kernel, X, Y, chunks))


class _GridOperator(RealOperator):
    def __init__(self, grid: Grid) -> None:
        super().__init__(grid.dtype, grid.shape)
        # Unlike scattered data, persisted data can be computed again if its worker dies.
        self._kernel, x_parts, y_parts = dask.persist(as_task(grid.kernel), grid.x.parts, grid.y.parts)
        grid.x, grid.y = grid.x._replace(parts=x_parts), grid.y._replace(parts=y_parts)
        self._grid, self._reachable = grid, grid.reachable(0)

    def _multiply(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        grid = self._grid
        down, across = (grid.y, grid.x) if transposed else (grid.x, grid.y)
        pieces = [as_task(factor[rows]) for rows in across.slices]
        multiply, add = dask.delayed(_block_product), dask.delayed(sum)
        totals = []
        for i, near in enumerate(self._reachable.T if transposed else self._reachable):
            terms = []
            for j in np.flatnonzero(near).tolist():
                arguments = grid.arguments(j, i) if transposed else grid.arguments(i, j)
                terms.append(multiply(self._kernel, pieces[j], transposed, *arguments))
            totals.append(add(terms))  # in a fixed order, wherever the terms were computed
        product = np.empty((self.shape[transposed], factor.shape[1]))
        for rows, total in zip(down.slices, dask.compute(*totals), strict=True):
            product[rows] = total
        return product


def _block_product(kernel: Kernel, factor: np.ndarray, transposed: bool, X: Any, Y: Any = None) -> np.ndarray:
    with threads(1):  # Dask runs a task for each processor already
        block = kernel.operator(X, Y)
        return block.rmatmat(factor) if transposed else block.matmat(factor)
