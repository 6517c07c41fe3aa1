"""The explicit features of a kernel that is a sum of inner products and a constant."""

from typing import NamedTuple

import numpy as np

from kcore._graph import precision
from kcore._graph.linear import as_inner_products
from kcore._graph.nodes import Leaf
from kcore._run import origin
from kcore._run.plan import Plan


class LinearFeatures(NamedTuple):
    """The matrix F of X's rows with k(X) = F F'. Its last column stands for the constant."""

    plan: Plan
    weights: dict[Leaf, float]
    constant: float

    @classmethod
    def of(cls, plan: Plan) -> "LinearFeatures | None":
        found = as_inner_products(plan.outputs[0])
        return cls(plan, *found) if found and min(found[1], *found[0].values()) >= 0 else None

    @property
    def shape(self) -> tuple[int, int]:
        """Without the constant's column."""
        return self.plan.shape[0], sum(leaf.vectors.n_features for leaf in self.weights)

    @property
    def dtype(self) -> np.dtype:
        return self.plan.dtype

    @property
    def is_sparse(self) -> bool:
        return self.plan.is_sparse

    @property
    def fits_float64(self) -> bool:
        return self.plan.precision < precision.EXTENDED

    def dense(self) -> np.ndarray:
        side = self.plan.pair.x
        columns = [side.get(leaf.vectors.x).dense() * np.sqrt(np.float64(w)) for leaf, w in self.weights.items()]
        return np.hstack([*columns, np.full((self.shape[0], 1), np.sqrt(self.constant))], dtype=np.float64)

    def project(self, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(F - means) @ weights, without making sparse rows dense."""
        result, start = np.tile((np.sqrt(self.constant) - means[-1]) * weights[-1], (self.shape[0], 1)), 0
        for leaf, weight in self.weights.items():
            points, middle = map(self.plan.pair.x.get, (leaf.vectors.x, origin.middle_of(leaf.vectors)))
            own, root = slice(start, start + points.n_features), np.sqrt(weight)
            result += origin.less(points, middle).values @ (root * weights[own])
            result -= (means[own] - root * middle.toarray()[0]) @ weights[own]
            start = own.stop
        return result
