"""The product of a linear kernel, as X (Y' V), in time that is linear in the rows."""

import math
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
from scipy.special import comb

from kcore._chunks import row_slices, slices
from kcore._graph import precision, terms
from kcore._graph.codes import Op
from kcore._graph.graph import Graph
from kcore._graph.linear import as_inner_products, terms_of
from kcore._graph.nodes import Leaf, Node, Operation
from kcore._lazy import lazy
from kcore._prepare.points import Points
from kcore._prepare.support import Support
from kcore._run.plan import FLOAT64, Plan
from kcore._run.products.demand import Cost, Demand

#: Rough nanoseconds for one vector: for each number of the rows, and for a call. They must not depend on the threads.
_PER_NUMBER, _PER_CALL = 0.3, 10_000
#: The same for the tiles: for a pair, for each of its features if they are dense or sparse, and for each vector.
_PER_PAIR, _PER_FEATURE, _PER_VECTOR = 0.1, (0.01, 0.1), 0.01
#: Y' V is dense, however sparse Y is. Unless Y has more numbers, these limit the values held at once, and the features.
_VALUES_AT_ONCE, _MAX_WIDTH = 1 << 23, 1 << 26
#: A plain sum over more rows than this could lose more than the promised accuracy.
_ROWS_IN_A_SUM = 1 << 14
_MAX_DEGREE = 20


class ByFeatures:
    def __init__(self, plan: Plan, support: Support | None, demand: Demand) -> None:
        self.plan = plan

    def multiply(self, factor: np.ndarray) -> np.ndarray | None:
        if self.plan.precision > precision.DOUBLE or 0 in self.plan.shape or self._summands is None:
            return None
        (summands, constant), shape = self._summands, self.plan.shape
        if not _is_quicker(shape, summands, factor.shape[1]):
            return None
        with np.errstate(all="ignore"):
            product = np.zeros((shape[0], factor.shape[1])) + (constant and constant * factor.T.copy().sum(axis=1))
            for summand in summands:
                summand.add_product(factor, product)
        return product if np.isfinite(product).all() else None

    @lazy
    def _summands(self) -> tuple[list["Features"], float] | None:
        if (linear := self.plan.graph.derived(_as_inner_products)) is None:
            return None
        summands = [found for leaf, weight in linear[0].items() if (found := Features.of(self.plan, leaf, weight))]
        return (summands, linear[1]) if len(summands) == len(linear[0]) else None


class Features:
    """A multiple of the inner products of two sets of points."""

    def __init__(self, weight: float, x: Points, y: Points) -> None:
        self.weight, self.x, self.y = weight, x, y
        self.cost = Cost(per_vector=_PER_NUMBER * (x.stored.size + y.stored.size + x.n_features))

    @classmethod
    def of(cls, plan: Plan, leaf: Leaf, weight: float) -> "Features | None":
        x, y = plan.operands[plan.graph.position(leaf)]
        if leaf.term is terms.PLUS:
            down, across = (each.widened().values.sum(axis=1) for each in (x, y))
            x, y = Points(np.column_stack([down, down**0])), Points(np.column_stack([across**0, across]))
        elif leaf.term is not terms.DOT or y.n_features > max(_MAX_WIDTH, y.stored.size):
            return None
        return cls(weight, x, y)

    @classmethod
    def of_power(cls, plan: Plan, node: Node, weight: float) -> "Features | None":
        """For (a x y + b)^p on a single column, by the binomial theorem."""
        if not (isinstance(node, Operation) and node.op is Op.WHOLE_POWER and node.constants is not None):
            return None
        (leaf,), degree, a, b = node.inputs, int(node.constants.value[0]), plan.value_of(node.a), plan.value_of(node.b)
        if not (isinstance(leaf, Leaf) and leaf.term is terms.DOT and leaf.vectors.n_features == 1):
            return None
        if degree > _MAX_DEGREE or min(a, b) < 0:  # then its terms could cancel
            return None
        powers = np.arange(degree + 1)
        with np.errstate(all="ignore"):
            x, y = (a**0.5 * each.widened().dense() for each in plan.operands[plan.graph.position(leaf)])
            x, y = (np.vander(each[:, 0], degree + 1, increasing=True) for each in (x, y))
            return cls(weight, Points(x), Points(y * comb(degree, powers) * np.float64(b) ** powers[::-1]))

    def prepare(self, max_cost: float) -> None:
        pass

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        self.add_product(vectors.T, (product := np.zeros((len(vectors), self.x.stored.shape[0]))).T)
        return product

    def add_product(self, factor: np.ndarray, product: np.ndarray) -> None:
        for some in row_slices(factor.shape[1], self.y.n_features, max(_VALUES_AT_ONCE, self.y.stored.size)):
            product[:, some] += self.weight * _times(self.x, _transpose_times(self._blocks, factor[:, some]))

    @lazy
    def _blocks(self) -> list[tuple[slice, Any]]:
        return _transposes(self.y)


class ScaledFeatures(Features):
    """Inner products times a number for each of the two rows, as under a normalised kernel."""

    def __init__(self, weight: float, x: Points, y: Points, scales: tuple[Points, Points]) -> None:
        super().__init__(weight, x, y)
        self.x_scales, self.y_scales = (each.widened().dense() for each in scales)

    @classmethod
    def of_product(cls, plan: Plan, node: Node, weight: float) -> "ScaledFeatures | None":
        if not (isinstance(node, Operation) and node.op is Op.CLIP_PRODUCT):
            return None
        (weights, constant), outer = terms_of(node.inputs[0], plan.value_of), node.inputs[1]
        if constant or len(weights) != 1 or not (isinstance(outer, Leaf) and outer.term is terms.DOT):
            return None
        ((leaf, factor),), scales = weights.items(), plan.operands[plan.graph.position(outer)]
        inner = Features.of(plan, leaf, weight * factor) if isinstance(leaf, Leaf) else None
        return cls(inner.weight, inner.x, inner.y, scales) if inner and scales[0].n_features == 1 else None

    def add_product(self, factor: np.ndarray, product: np.ndarray) -> None:
        super().add_product(self.y_scales * factor, unscaled := np.zeros_like(product))
        product += self.x_scales * unscaled


def _as_inner_products(graph: Graph) -> tuple[dict[Leaf, float], float] | None:
    return None if graph.is_variable else as_inner_products(graph.outputs[0])


def _is_quicker(shape: tuple[int, int], summands: list[Features], n_vectors: int) -> bool:
    by_features, by_tiles = float(_PER_CALL), math.prod(shape) * (_PER_PAIR + _PER_VECTOR * n_vectors)
    for summand in summands:
        x, y, by_features = summand.x, summand.y, by_features + summand.cost.of(n_vectors)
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
