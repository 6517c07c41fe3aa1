"""Sums over walks, as nodes of a graph.

They solve F(v) = [v is start] + the sum over u of F(u) weight(u, v). Gaussian elimination is written out as
element-wise operations, so the core solves a whole tile of pairs at a time. Without cycles it is the usual dynamic
programme. With them it needs no pivoting, because I - |weights| is an M-matrix wherever the series is accepted.
"""

from collections.abc import Hashable
from functools import reduce
from typing import NamedTuple

import numpy as np

from kcore._chunks import row_slices
from kcore._graph import ops
from kcore._graph.nodes import Node
from kcore.kernels.paths.graph import Edge, elimination_order

MAX_BYPASSES = 100_000
_OUTSIDE = object()  # a vertex before the start
_VALUES_AT_ONCE = 1 << 20
_EIGENVALUE_WORK = 2e9  # the limit on the number of matrices times the number of vertices cubed


class Walks(NamedTuple):
    #: For each vertex, the sum over the walks from the start to it.
    totals: dict[Hashable, Node]
    #: The ratios of the geometric series that were summed. With weights that aren't negative, all must be below 1.
    loops: list[Node]


def walks_from(start: Hashable, weights: dict[Edge, Node]) -> Walks:
    order = elimination_order(list(weights), start)
    into: dict[Hashable, dict[Hashable, Node]] = {v: {} for v in order}
    successors: dict[Hashable, dict[Hashable, None]] = {v: {} for v in [_OUTSIDE, *order]}  # ordered sets
    for (u, v), weight in {(_OUTSIDE, start): ops.constant(1), **weights}.items():
        into[v][u] = weight
        successors[u][v] = None

    loops, budget = [], MAX_BYPASSES + len(weights)
    for v in order:
        if v in into[v]:
            loops.append(into[v].pop(v))
            del successors[v][v]
            remainder = ops.affine(loops[-1], -1, 1)
            into[v] = {u: ops.divide(weight, remainder) for u, weight in into[v].items()}
        budget -= len(into[v]) * len(successors[v])
        if budget < 0:
            raise ValueError(
                f"the cycles among Paths' {len(order)} vertices take more than {MAX_BYPASSES:,} products per pair of "
                "rows to sum, which is the limit. Use fewer vertices, or fewer edges that close cycles."
            )
        for u in into[v]:
            del successors[u][v]
        for w in successors[v]:
            onward = into[w].pop(v)
            for u, weight in into[v].items():
                bypass = ops.multiply(weight, onward)
                into[w][u] = ops.add(into[w][u], bypass) if u in into[w] else bypass
                successors[u][w] = None

    totals = {_OUTSIDE: ops.constant(1)}
    for v in reversed(order):
        totals[v] = reduce(ops.add, (ops.multiply(totals[u], weight) for u, weight in into[v].items()))
    return Walks(totals, loops)


def spectral_radii(edges: list[Edge], weights: np.ndarray) -> np.ndarray:
    """Return the spectral radius for each column of weights, or an upper bound if that would take too long.

    `weights` has one row per edge.
    """
    index = {v: i for i, v in enumerate(dict.fromkeys(v for edge in edges for v in edge))}
    rows, columns = np.array([[index[u], index[v]] for u, v in edges]).T
    distinct, inverse = np.unique(weights.T, axis=0, return_inverse=True)
    if len(distinct) * len(index) ** 3 > _EIGENVALUE_WORK:
        sums = np.zeros((len(index), weights.shape[1]))
        np.add.at(sums, rows, abs(weights))
        return sums.max(axis=0)
    radii = []
    for chunk in row_slices(len(distinct), len(index) ** 2, _VALUES_AT_ONCE):
        some = distinct[chunk]
        matrices = np.zeros((len(some), len(index), len(index)))
        matrices[:, rows, columns] = some
        radii.append(abs(np.linalg.eigvals(matrices)).max(axis=1))
    return np.concatenate(radii)[inverse.ravel()]
