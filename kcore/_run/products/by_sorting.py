"""Exact products with a sum of one-feature terms, from sweeps along each sorted feature."""

import math
from typing import NamedTuple

import numpy as np

from kcore._chunks import row_slices
from kcore._core.sweeps import Shape, sweep
from kcore._graph import terms
from kcore._graph.nodes import Leaf
from kcore._prepare.points import Points
from kcore._run.plan import Plan
from kcore._run.products.demand import Cost
from kcore._threads import get_num_threads, side_by_side

#: Rough nanoseconds for each number of X and of Y: to sort it, and to sweep past it with one vector.
_TO_SORT, _TO_SWEEP = 35, {Shape.HINGE: 10, Shape.MINIMUM: 5, Shape.RATIO: 20, Shape.HARMONIC: 20}
_PER_CALL = 150_000
_VALUES_AT_ONCE = 1 << 22
#: The least size but 0 for some terms. The tiles' fractions have a floor, and a difference must not underflow to a tie.
_MIN_SIZES = {terms.CANBERRA: 1e-60, terms.RELATIVE: 1e-60, terms.HARMONIC: 1e-60, terms.EQUAL: 1e-280}
_SHAPES = {terms.EQUAL: Shape.HINGE, terms.SMALLER: Shape.MINIMUM, terms.HARMONIC: Shape.HARMONIC}
_FEW_VALUES = 50_000  # which are sorted sooner than a thread starts


class _Sorted(NamedTuple):
    """A row for each feature."""

    values: np.ndarray
    order: np.ndarray


class Sweeps:
    """A weighted sum of one shape over some features. The leaf is that sum plus the `constant`."""

    def __init__(
        self, shape: Shape, x: Points, y: Points, weights: np.ndarray, radii: np.ndarray, constant: float
    ) -> None:
        (self.features,) = weights.nonzero()
        self.shape, self.x, self.y, self.constant = shape, x, y, constant
        self.weights, self.radii = weights[self.features], radii[self.features]
        n_values = len(self.features) * (len(x.stored) + len(y.stored))
        self.cost = Cost(_PER_CALL + _TO_SORT * n_values / (2 if x is y else 1), _PER_CALL, _TO_SWEEP[shape] * n_values)

    @classmethod
    def of(cls, plan: Plan, leaf: Leaf, weight: float) -> "Sweeps | None":
        x, y = plan.operands[plan.graph.position(leaf)]
        has_tiny_values = min(x.smallest, y.smallest) < _MIN_SIZES.get(leaf.term, 0)
        if x.is_sparse or y.is_sparse or has_tiny_values or max(plan.shape) >= 2**31:
            return None
        zeros = np.zeros(x.n_features)
        numbers = zeros + 1 if leaf.per_feature is None else plan.value_of(leaf.per_feature)
        if leaf.term is terms.CAPPED:
            slopes, radii = np.split(numbers, 2)
            heights = weight * slopes * radii
            is_usable = np.isfinite(heights).all() and radii.min() > 1e-280
            return cls(Shape.HINGE, x, y, -heights, radii, math.fsum(heights)) if is_usable else None
        if leaf.term in (terms.CANBERRA, terms.RELATIVE):
            return cls(Shape.RATIO, x, y, -weight * numbers, zeros, math.fsum(weight * numbers))
        shape = _SHAPES.get(leaf.term)
        return None if shape is None else cls(shape, x, y, weight * numbers, zeros, 0)

    def prepare(self, max_cost: float) -> None:
        self.targets = self._sorted(self.x)
        self.sources = self.targets if self.y is self.x else self._sorted(self.y)

    def _sorted(self, points: Points) -> _Sorted:
        shape = len(self.features), len(points.stored)
        found = _Sorted(np.empty(shape), np.empty(shape, np.int32))

        def sort(_: None, row: int) -> None:
            column = np.array(points.stored[:, self.features[row]], np.float64)
            found.order[row] = order = np.argsort(column)
            column.take(order, out=found.values[row], mode="wrap")

        n_threads = max(1, min(get_num_threads(), shape[0], math.prod(shape) // _FEW_VALUES))
        side_by_side(sort, [None] * n_threads, range(shape[0]))
        return found

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        n_rows = len(self.x.stored)
        product = np.zeros((len(vectors), n_rows))
        for some in row_slices(len(vectors), n_rows, _VALUES_AT_ONCE):
            for own in row_slices(len(self.features), product[some].size, _VALUES_AT_ONCE):
                lines = (each[own] for each in (*self.targets, *self.sources, self.radii))
                product[some] += np.einsum(
                    "f,fvn->vn", self.weights[own], sweep(self.shape, *lines, vectors[some], get_num_threads)
                )
        return product
