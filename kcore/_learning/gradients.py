"""Gradients without the n x n x p array."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from kcore._graph import ops
from kcore._graph.nodes import Block, Evaluator, Node
from kcore._kernel.base import Kernel
from kcore._kernel.calls import Call
from kcore._kernel.parametrized import as_part
from kcore._prepare.numbers import array_points, as_array, as_csr
from kcore._run import contraction
from kcore._run.plan import Plan

# Below this share of the pairs, W's entries are visited one by one: in the core, and for kernels that run in Python.
_THIN = (0.1, 0.02)
_WIDE = 64  # on fewer features, transposing W takes longer than the other half of k(X)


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
    call = Call.of(as_part("kernel", kernel), X, Y)
    plan = call.plan(with_theta=True)
    matrix: Any = as_csr(W) if sparse.issparse(W) else as_array("W", W)
    if matrix.shape != plan.shape:
        raise ValueError(f"W must have the shape of the kernel matrix, {plan.shape}, not {matrix.shape}")

    if sparse.issparse(matrix) and matrix.nnz < _THIN[bool(plan.window)] * math.prod(plan.shape):
        with_gradient = Plan(plan.graph.with_gradient(range(kernel.n_dims)), plan.pair)
        return contraction.over_entries(with_gradient, array_points("W", matrix).values)[1:]

    def read(rows: Any, columns: Any) -> np.ndarray:
        name = f"W[{rows.start}:{rows.stop}, {columns.start}:{columns.stop}]"
        return array_points(name, matrix[rows, columns]).dense()

    weights: Node = Block(lambda pair: Evaluator(read))
    if not plan.window and sum(x.n_features for _, x, _ in plan.leaves()) < _WIDE:
        plan = plan.but(symmetric=False)
    if plan.symmetric:  # half of k(X) will do, since only the symmetric part of W counts
        weights = ops.add(weights, Block(lambda pair: Evaluator(lambda rows, columns: read(columns, rows).T)), 0.5, 0.5)
    return contraction.weighted_gradient(plan, weights, kernel.n_dims)
