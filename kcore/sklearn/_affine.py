"""What a model with the plain dot product as its kernel comes to: a weight for each column."""

from typing import Any, NamedTuple

import numpy as np

from kcore._prepare.numbers import plain_points


class Affine(NamedTuple):
    """The function (x - origin) @ weights."""

    #: None for 0.
    origin: np.ndarray | None
    weights: np.ndarray

    @classmethod
    def about(cls, origin: np.ndarray, weights: np.ndarray) -> "Affine":
        return cls(origin if origin.any() else None, np.ascontiguousarray(weights))

    def at(self, X: Any) -> np.ndarray | None:
        """None unless X is plain numbers, and the result is finite."""
        if not X.shape[0] or (points := plain_points(X, in_float64=True)) is None:
            return None
        if points.is_sparse and self.origin is not None:
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            values = (points.stored if self.origin is None else points.stored - self.origin) @ self.weights
        return values if np.isfinite(values).all() else None
