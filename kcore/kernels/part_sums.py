"""Sums of a kernel over the parts of objects, in bounded memory.

The result is W G V'. W and V hold each object's weights on tuples of parts, and G is a product of kernels on those.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel
from kcore._chunks import slices
from kcore._graph import ops
from kcore._graph.nodes import Evaluator, Index, Node
from kcore._kernel.inputs import Inputs
from kcore._prepare.decompositions import Decompositions
from kcore.kernels.base import Kernel

_TUPLES_AT_ONCE = 768
_TERMS_AT_ONCE = 1 << 16


class _Chunk(NamedTuple):
    """Some of the tuples, and the rows of a window that contain them."""

    rows: np.ndarray
    weights: sparse.csr_array
    #: For each position: the distinct parts, and which of those each tuple has.
    parts: list[tuple[np.ndarray, np.ndarray]]


def sum_over_parts(x: Decompositions, y: Decompositions, factors: list[BoundKernel]) -> Evaluator:
    """`factors` has a kernel for each position in a tuple, over the distinct parts there."""

    # The sink warns of an overflow, once, when it meets the values.
    @np.errstate(over="ignore", invalid="ignore")
    def window(rows: Index, columns: Index) -> np.ndarray:
        symmetric = x is y and rows is columns
        left, right = x.weights[rows], y.weights[columns]
        down = _chunks(left, x.tuples)
        across = down if symmetric else _chunks(right, y.tuples)
        values = np.zeros((left.shape[0], right.shape[0]))
        for index, a in enumerate(down):
            for b in across[: index + 1] if symmetric else across:
                sums = (a.weights @ _products(factors, a, b)) @ b.weights.T
                values[np.ix_(a.rows, b.rows)] += sums
                if symmetric and a is not b:
                    values[np.ix_(b.rows, a.rows)] += sums.T
        return values

    @np.errstate(over="ignore", invalid="ignore")
    def paired(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        left, right = x.weights[rows], y.weights[columns]
        widths = np.diff(right.indptr).astype(np.int64)
        # The terms of all pairs form one sequence, which is cut into batches that may split a pair.
        starts = np.concatenate([[0], np.cumsum(np.diff(left.indptr) * widths)])
        values = np.zeros(len(rows))
        for some in slices(starts[-1], _TERMS_AT_ONCE):
            numbers = np.arange(some.start, some.stop)
            owners = np.searchsorted(starts, numbers, side="right") - 1
            i, j = np.divmod(numbers - starts[owners], widths[owners])
            i, j = i + left.indptr[owners], j + right.indptr[owners]
            terms = left.data[i] * right.data[j]
            for position, factor in enumerate(factors):
                parts = x.tuples[left.indices[i], position], y.tuples[right.indices[j], position]
                terms *= factor.pairs(*parts, warns=False)
            firsts = np.flatnonzero(np.diff(owners, prepend=-1))
            values[owners[firsts]] += np.add.reduceat(terms, firsts)
        return values

    return Evaluator(window, paired)


def _chunks(weights: sparse.csr_array, tuples: np.ndarray) -> list[_Chunk]:
    used, columns = np.unique(weights.indices, return_inverse=True)
    by_tuple = sparse.csr_array((weights.data, columns, weights.indptr), (weights.shape[0], len(used))).tocsc()
    chunks = []
    for some in slices(len(used), _TUPLES_AT_ONCE):
        piece = by_tuple[:, some].tocsr()
        rows = np.flatnonzero(np.diff(piece.indptr))
        parts = [np.unique(numbers, return_inverse=True) for numbers in tuples[used[some]].T]
        chunks.append(_Chunk(rows, piece[rows], parts))
    return chunks


def _products(factors: list[BoundKernel], a: _Chunk, b: _Chunk) -> np.ndarray:
    """The product of the kernels, for each tuple of one chunk and each of another."""
    matrices = []
    for factor, (rows, _), (columns, _) in zip(factors, a.parts, b.parts, strict=True):
        matrices.append(np.empty((len(rows), len(columns))))
        factor.take(rows, columns).fill(matrices[-1])
    if len(factors) == 1:  # the tuples are the parts, in the same order
        return matrices[0]
    product = np.ones((a.weights.shape[1], b.weights.shape[1]))
    for matrix, (_, down), (_, across) in zip(matrices, a.parts, b.parts, strict=True):
        product *= matrix.take(down, axis=0).take(across, axis=1)
    return product


def mean_within(mean: Node, inputs: Inputs, kernel: Kernel) -> Node:
    """Clip a mean of the kernel's values to their bounds, with 0 counted in, since rounding could take it past them."""
    bounds = inputs.range_of(kernel, None, lambda values: values if values.peak < math.inf else None)
    return mean if bounds is None else ops.clip(mean, min(bounds.low, 0), max(bounds.high, 0))
