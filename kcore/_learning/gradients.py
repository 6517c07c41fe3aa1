"""Gradients without the n x n x p array."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from kcore._inputs.numbers import array_points, as_array, as_csr
from kcore._inputs.pair import Pair
from kcore._plan import precision
from kcore._plan.nodes import Block
from kcore._plan.plan import Plan
from kcore._sinks import sums
from kcore.kernels._base import Kernel
from kcore.kernels._parametrized import as_part

# Below this share of the pairs, W's entries are visited one by one: in the core, and for kernels that run in Python.
_THIN = (0.1, 0.02)


def contract_gradient(kernel: Kernel, W: Any, X: Any, Y: Any = None) -> np.ndarray:
    """sum_ij W_ij dk(x_i, y_j) / dtheta, with one entry for each of `kernel.theta`.

    This is the gradient of any loss whose derivative in the Gram matrix is W. The derivatives are never stored.

    Parameters
    ----------
    kernel : Kernel
    W : dense or sparse matrix of shape (len(X), len(Y))
        If it is sparse, the time follows the number of its entries.
    X, Y : any input of the kernel

    Returns
    -------
    ndarray of shape (kernel.n_dims,)

    Examples
    --------
    >>> from kcore import RBF
    >>> contract_gradient(RBF(1), [[0, 1], [0, 0]], [[0], [1]]).round(6)
    array([-0.367879])
    """
    kernel = as_part("kernel", kernel)
    plan = kernel._plan(Pair.of(X, Y), lambda pair: [kernel._node(pair), *kernel._gradient(pair)])
    matrix: Any = as_csr(W) if sparse.issparse(W) else as_array("W", W)
    if matrix.shape != plan.shape:
        raise ValueError(f"W must have the shape of the kernel matrix, {plan.shape}, not {matrix.shape}")

    if sparse.issparse(matrix) and matrix.nnz < _THIN[bool(plan.blocks)] * math.prod(plan.shape):
        return sums.contract_entries(plan.in_float64(), array_points("W", matrix).values)[1:]

    def weights(rows: Any, columns: Any) -> np.ndarray:
        name = f"W[{rows.start}:{rows.stop}, {columns.start}:{columns.stop}]"
        return array_points(name, matrix[rows, columns]).dense()

    return sums.contract(
        Plan([Block(weights), *plan.outputs[1:]], plan.shape, precision.DTYPES[precision.DOUBLE], False)
    )
