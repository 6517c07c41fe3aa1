"""Two sets of points, known only by their recipes and their form, and the leaves on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kcore._graph import ops, precision
from kcore._graph.coefficients import Coefficient
from kcore._graph.encodings import Encoding
from kcore._graph.nodes import Leaf, Node
from kcore._graph.pullbacks import pullback_of, pulled_back_by
from kcore._graph.terms import DOT, SCALED, SQUARED, Term


@dataclass(frozen=True, eq=False)
class Vectors:
    #: Each side's encoding. In a Deferred formula, these may be the Points themselves.
    x: Any
    y: Any
    n_features: int = 1
    #: Whether either side may be.
    is_sparse: bool = False
    is_single: bool = False
    #: Whether the graph will be differentiated in the points.
    are_moving: bool = False
    #: For points that depend on theta: each index in theta, with the points' derivative in it.
    derivatives: tuple[tuple[int, "Vectors"], ...] = ()

    def leaf(self, term: Term, weights: Any = None, parameter: float = 0.0, second_weights: Any = None) -> Leaf:
        """Weights are a Coefficient, a number, or one for each feature."""
        if weights is None:
            return Leaf(term, self, parameter=float(parameter))
        weights = Coefficient.of(weights)
        per_feature = weights.detached
        if second_weights is not None or np.shape(weights.value) != (self.n_features,):
            per_feature = weights.map(_per_feature, second_weights, self.n_features)
        level = precision.for_constants(weights.value if second_weights is None else per_feature.value)
        return Leaf(term, self, weights, per_feature, float(parameter), precision=level)

    def inner_product(self) -> Leaf:
        return Leaf(DOT, self, has_origin=True)

    def distance(self, term: Term, weights: Any = None, sensitivity: float = 1.0) -> Leaf:
        """A SQUARED, SCALED or ABSOLUTE leaf t, for a profile f with |t f'(t)| <= sensitivity max(1, |f(t)|)."""
        leaf = self.leaf(term, weights)
        leaf.sensitivity = sensitivity
        return leaf

    def squared_distance(self, scale: Coefficient, sensitivity: float = 1.0) -> tuple[Leaf, Coefficient]:
        """A leaf t and a factor c with c sqrt(t) = |scale (x - y)|. All scalar scales share one leaf."""
        if scale.is_scalar and 1e-100 < scale.value < 1e100:
            return self.distance(SQUARED, None, sensitivity), scale
        return self.distance(SCALED, scale, sensitivity), Coefficient(1)

    def scaled_distance(self, scale: Coefficient) -> Node:
        """|scale (x - y)|"""
        squared, factor = self.squared_distance(scale)
        return ops.affine(ops.sqrt(squared), factor)

    def through(self, function: Callable[..., Any], *arguments: Any, derivatives: Any = (), **form: Any) -> "Vectors":
        """Apply `function(value, *arguments)` to each side. `form` has new values for the fields that this changes."""
        x = Encoding(function, self.x, *arguments)
        y = x if self.y is self.x else Encoding(function, self.y, *arguments)
        return replace(self, x=x, y=y, derivatives=derivatives, **form)

    def encoded(self, function: Callable[..., Any], *arguments: Any, **form: Any) -> "Vectors":
        """Like `through`, for a function from one array of rows to another."""
        return self.through(_mapped, function, *arguments, **form)

    def column(self, index: int) -> "Vectors":
        return self.columns(range(index, index + 1))

    def columns(self, indices: range | tuple[int, ...]) -> "Vectors":
        x, y = (Encoding(_mapped, side, _columns, indices) for side in (self.x, self.y))
        return Vectors(x, y, len(indices), self.is_sparse, self.is_single, self.are_moving)

    def with_right(self, other: "Vectors") -> "Vectors":
        return replace(self, y=other.y)


def _per_feature(weights: Any, second_weights: Any, n_features: int) -> np.ndarray:
    first = np.full(n_features, weights, np.float64)
    return first if second_weights is None else np.append(first, np.full(n_features, second_weights))


def _pull_mapped(adjoint: np.ndarray, points: Any, function: Callable[..., Any], *arguments: Any) -> np.ndarray:
    return pullback_of(function)(adjoint, points.values, *arguments)


@pulled_back_by(_pull_mapped)
def _mapped(points: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    return type(points)(function(points.values, *arguments))


def scattered(adjoint: np.ndarray, width: int, indices: Sequence[int]) -> np.ndarray:
    """The derivative in all `width` columns, given the derivative in the columns at `indices`."""
    whole = np.zeros((len(adjoint), width), adjoint.dtype)
    np.add.at(whole.T, list(indices), adjoint.T)
    return whole


@pulled_back_by(lambda adjoint, values, indices: scattered(adjoint, values.shape[1], indices))
def _columns(values: Any, indices: range | tuple[int, ...]) -> Any:
    return values[:, indices[0] : indices[0] + 1] if len(indices) == 1 else values[:, list(indices)]
