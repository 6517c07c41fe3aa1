"""The matrix as a lazy Dask array."""

from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from scipy.sparse import csr_array

from kcore._threads import threads
from kcore.dask._grid import Grid, as_task
from kcore.kernels.base import Kernel


def gram(
    kernel: Kernel,
    X: Any,
    Y: Any = None,
    *,
    chunks: int | tuple[int, int] | None = None,
    sparse: bool = False,
    threshold: float | None = None,
) -> da.Array:
    """Return the kernel matrix `kernel(X, Y)` as a lazy Dask array. Each block is one task, on one thread.

    Blocks outside a compact kernel's support are filled with zeros, without evaluating the kernel. To find those
    blocks, this function reads each chunk once before it returns. More blocks are skipped if nearby rows share a chunk,
    so sort the rows by location first.

    Parameters
    ----------
    kernel : Kernel
        If it learns from data and isn't fitted, a copy is fitted on X, which must then be in memory.
    X, Y : Dask arrays, or any input of the kernel
        The rows to compare. Without Y, the result is the Gram matrix of X.
    chunks : int or (int, int), optional
        The number of rows of X and of Y in a block. The default is 4,096, but a Dask array keeps its own chunks if none
        is larger than that.
    sparse : bool
        Make each block a CSR array. Dask can only compute and slice such an array; for products, use `operator`.
    threshold : float, optional
        The threshold of `Kernel.sparse`. It needs `sparse=True`.

    Returns
    -------
    dask.array.Array
        A lazy array of shape (len(X), len(Y)).

    Examples
    --------
    >>> import kcore as kc
    >>> gram(kc.Linear(), [[1], [2]], chunks=1).compute()
    array([[1., 2.],
           [2., 4.]])
    """
    if threshold is not None and not sparse:
        raise ValueError("a threshold needs sparse=True")
    grid = Grid(kernel, X, Y, chunks)
    if sparse:
        grid.first_pair().boxes(threshold)  # raise any error here rather than in every block
    evaluate = as_task(partial(grid.kernel.sparse, threshold=threshold) if sparse else partial(grid.kernel))
    zeros = partial(csr_array if sparse else np.zeros, dtype=grid.dtype)

    name = f"gram-{uuid4().hex}"
    tasks: dict[Any, Any] = {}
    for (i, j), is_near in np.ndenumerate(grid.reachable(threshold or 0)):
        if is_near:
            tasks[name, i, j] = (_block, evaluate.key, *(part.key for part in grid.arguments(i, j)))
        else:
            tasks[name, i, j] = (partial(zeros, (grid.x.sizes[i], grid.y.sizes[j])),)
    sources: list[Any] = [evaluate, *grid.x.parts, *grid.y.parts]
    graph = HighLevelGraph.from_collections(name, tasks, sources)
    return da.Array(graph, name, (grid.x.sizes, grid.y.sizes), meta=zeros((0, 0)))


def _block(evaluate: Callable[..., Any], *arguments: Any) -> Any:
    with threads(1):  # Dask runs a task for each processor already
        return evaluate(*arguments)
