"""The product of a linear kernel, as X (Y' V), in time that is linear in the rows."""

import math
from typing import Any

import numpy as np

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


class ByFeatures:
    def __init__(self, plan: Plan, support: Support | None) -> None:
        self.plan = plan

    def multiply(self, factor: np.ndarray) -> np.ndarray | None:
        plan, n_vectors = self.plan, factor.shape[1]
        if plan.precision > precision.DOUBLE or (linear := plan.graph.derived(_as_inner_products)) is None:
            return None
        terms: list[Any] = [(weight, *plan.operands[plan.graph.position(leaf)]) for leaf, weight in linear[0].items()]
        if 0 in plan.shape or not _is_quicker(plan.shape, terms, n_vectors):
            return None
        with np.errstate(all="ignore"):
            product = np.zeros((plan.shape[0], n_vectors)) + (linear[1] and linear[1] * factor.sum(axis=0))
            for weight, x, y in terms:
                product += _times(x, weight * _transpose_times(y, factor))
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


def _transpose_times(points: Points, factor: np.ndarray) -> np.ndarray:
    if points.is_sparse:
        return points.stored.T @ factor
    return np.einsum("nv,nd->vd", factor, points.cast(FLOAT64)).T


def _times(points: Points, weights: np.ndarray) -> np.ndarray:
    if points.is_sparse:
        return points.stored @ weights
    return np.einsum("nd,vd->nv", points.cast(FLOAT64), np.ascontiguousarray(weights.T))
