"""Two sets of points, and the leaves on them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from kcore._core.codes import Term
from kcore._plan.nodes import Leaf
from kcore._plan.points import Points


class Vectors:
    """The points of X and Y. Kernels that ask for the same reduction get the same leaf."""

    __slots__ = ("_leaves", "labels", "n_features", "x", "y")

    def __init__(self, x: Points, y: Points, labels: Sequence[Hashable] | None = None) -> None:
        self.x, self.y, self.labels = x, y, labels
        self.n_features = x.n_features
        self._leaves: dict[Hashable, Leaf] = {}

    @property
    def is_single(self) -> bool:
        return bool(self.x.values.dtype.char == self.y.values.dtype.char == "f")

    @property
    def is_sparse(self) -> bool:
        return self.x.is_sparse or self.y.is_sparse

    def leaf(self, term: Term, weights: ArrayLike | None = None, parameter: float = 0.0) -> Leaf:
        """`weights` is a number, one a feature, or rows of those for a term that takes several."""
        per_feature = None if weights is None else np.multiply(weights, np.ones(self.n_features))
        key = (term, None if per_feature is None else per_feature.tobytes(), parameter)
        if key not in self._leaves:
            self._leaves[key] = Leaf(term, self.x, self.y, per_feature, parameter)
        return self._leaves[key]

    def inner_product(self) -> Leaf:
        leaf = self.leaf(Term.DOT)
        leaf.has_origin = True
        return leaf

    def distance(self, term: Term, weights: ArrayLike | None = None, sensitivity: float = 1.0) -> Leaf:
        """A SQUARED, SCALED or ABSOLUTE leaf t, for a profile f with |t f'(t)| <= sensitivity max(1, |f(t)|)."""
        leaf = self.leaf(term, weights)
        leaf.sensitivity = max(leaf.sensitivity, sensitivity)
        return leaf

    def squared_distance(self, scale: Any, sensitivity: float = 1.0) -> tuple[Leaf, float]:
        """A leaf t and a factor c with c sqrt(t) = |scale (x - y)|. All scalar scales share one leaf."""
        if isinstance(scale, float) and 1e-100 < scale < 1e100:
            return self.distance(Term.SQUARED, None, sensitivity), scale
        return self.distance(Term.SCALED, scale, sensitivity), 1.0

    def encoded(self, encode: Callable[[Any], Any]) -> "Vectors":
        """The points after a map from each array of rows to another."""
        x = Points(encode(self.x.values))
        return Vectors(x, x if self.y is self.x else Points(encode(self.y.values)))

    def alike(self) -> "Vectors":
        """Both sides dense, or else both sparse."""
        return self if self.x.is_sparse == self.y.is_sparse else self.encoded(sparse.csr_array)

    def column(self, index: int) -> "Vectors":
        return self.encoded(lambda values: values[:, index : index + 1])

    def columns_with(self, values: Any) -> list[tuple["Vectors", float]]:
        """Each feature alone, with its entry of a per-feature parameter."""
        return [(self.column(index), value) for index, value in enumerate(np.full(self.n_features, values).tolist())]
