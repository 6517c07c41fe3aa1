"""The two arguments of a call, from which kernels build their leaves."""

from typing import Any

import numpy as np

from kcore._inputs.sample import Sample
from kcore._plan.points import Points
from kcore._plan.vectors import Vectors


class Pair:
    """X and Y of one call."""

    __slots__ = ("_vectors", "is_one_sample", "x", "y")

    def __init__(self, x: Sample, y: Sample, is_one_sample: bool) -> None:
        self.x, self.y = x, y
        #: Y was left out, so that row i on both sides is the same observation, noise included.
        self.is_one_sample = is_one_sample
        self._vectors: Vectors | None = None

    @classmethod
    def of(cls, X: Any, Y: Any) -> "Pair":
        x = Sample("X", X)
        return cls(x, x if Y is None or Y is X else Sample("Y", Y), Y is None)

    def vectors(self) -> Vectors:
        """Both arguments as numbers, with the same columns."""
        if self._vectors is None:
            labels = self.x.labels
            x = self.x.points()
            y = (self.y if labels is None else self.y.ordered_as(labels, "X")).points()
            if x.n_features != y.n_features:
                raise ValueError(
                    f"X has {x.n_features} features (columns) but Y has {y.n_features}; pass the same ones in both"
                )
            if x.values.dtype != y.values.dtype:
                x, y = (Points(points.values.astype(np.float64, copy=False)) for points in (x, y))
            self._vectors = Vectors(x, y, labels)
        return self._vectors

    @property
    def is_single(self) -> bool:
        """Whether everything that was read is float32."""
        return self.vectors().is_single
