"""The product of a linear kernel, as X (Y' V), in time that is linear in the rows."""

import math
from functools import cache, reduce
from operator import iadd
from typing import Any

import numpy as np

from kcore._chunks import row_slices, slices
from kcore._graph import precision
from kcore._graph.graph import Graph
from kcore._graph.linear import as_inner_products
from kcore._graph.nodes import Leaf
from kcore._prepare.points import Points
from kcore._prepare.support import Support
from kcore._run.plan import FLOAT64, Plan

#: Rough nanoseconds for one vector: for each number of the rows, and for a call. They must not depend on the threads.
_PER_NUMBER, _PER_CALL = 0.3, 10_000
#: The same for the tiles: for a pair, for each of its features if they are dense or sparse, and for each vector.
_PER_PAIR, _PER_FEATURE, _PER_VECTOR = 0.1, (0.01, 0.1), 0.01
#: Y' V is dense, however sparse Y is. Unless Y has more numbers, these limit the values held at once, and the features.
_VALUES_AT_ONCE, _MAX_WIDTH = 1 << 23, 1 << 26
#: A plain sum over more rows than this could lose more than the promised accuracy.
_ROWS_IN_A_SUM = 1 << 14


class ByFeatures:
    def __init__(self, plan: Plan, support: Support | None) -> None:
        self.plan, self._transposes = plan, cache(_transposes)

    def multiply(self, factor: np.ndarray) -> np.ndarray | None:
        plan, n_vectors = self.plan, factor.shape[1]
        if plan.precision > precision.DOUBLE or (linear := plan.graph.derived(_as_inner_products)) is None:
            return None
        terms: list[Any] = [(weight, *plan.operands[plan.graph.position(leaf)]) for leaf, weight in linear[0].items()]
        if 0 in plan.shape or not _is_quicker(plan.shape, terms, n_vectors):
            return None
        if any(y.n_features > max(_MAX_WIDTH, y.stored.size) for _, _, y in terms):
            return None
        with np.errstate(all="ignore"):
            product = np.zeros((plan.shape[0], n_vectors)) + (linear[1] and linear[1] * factor.T.copy().sum(axis=1))
            for weight, x, y in terms:
                for some in row_slices(n_vectors, y.n_features, max(_VALUES_AT_ONCE, y.stored.size)):
                    product[:, some] += weight * _times(x, _transpose_times(self._transposes(y), factor[:, some]))
        return product if np.isfinite(product).all() else None


def _as_inner_products(graph: Graph) -> tuple[dict[Leaf, float], float] | None:
    return None if graph.is_variable else as_inner_products(graph.outputs[0])


def _is_quicker(shape: tuple[int, int], terms: list[tuple[float, Points, Points]], n_vectors: int) -> bool:
    by_features, by_tiles = _PER_CALL, math.prod(shape) * (_PER_PAIR + _PER_VECTOR * n_vectors)
    for _, x, y in terms:
        by_features += _PER_NUMBER * n_vectors * (x.stored.size + y.stored.size + x.n_features)
        by_tiles += _PER_FEATURE[x.is_sparse or y.is_sparse] * min(x.stored.size * shape[1], y.stored.size * shape[0])
    return by_features < by_tiles


# BLAS would be quicker on many vectors, but its threads would compete with the core's, and could change the bits.


def _transposes(points: Points) -> list[tuple[slice, Any]]:
    """Blocks of the rows, each transposed. Each has at least as many entries as its product, which is dense."""
    n_rows = points.stored.shape[0]
    blocks = slices(n_rows, max(_ROWS_IN_A_SUM, n_rows * points.n_features // max(1, points.stored.size)))
    values = points.widened().stored
    return [(rows, (values[rows] if len(blocks) > 1 else values).T) for rows in blocks]


def _transpose_times(blocks: list[tuple[slice, Any]], factor: np.ndarray) -> np.ndarray:
    return reduce(iadd, (_block_times(block, factor[rows]) for rows, block in blocks))


def _block_times(block: Any, factor: np.ndarray) -> np.ndarray:
    return np.einsum("nv,nd->vd", factor, block.T).T if isinstance(block, np.ndarray) else block @ factor


def _times(points: Points, weights: np.ndarray) -> np.ndarray:
    if points.is_sparse:
        return points.stored @ weights
    return np.einsum("nd,vd->nv", points.cast(FLOAT64), np.ascontiguousarray(weights.T))
