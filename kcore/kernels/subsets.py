"""The all-subsets kernel."""

import math
from typing import Any

import numpy as np

from kcore._core.cpu import max_degree
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Node
from kcore._graph.terms import ELEMENTARY, SUBSETS
from kcore._graph.vectors import Vectors
from kcore._kernel.features import log_choose, monomials, refuse_if_too_large
from kcore._kernel.parameters import NON_NEGATIVE, Integer, PerFeature
from kcore._kernel.properties import PSD, Traits
from kcore.kernels.vector import VectorKernel, read_vectors


class AllSubsets(VectorKernel):
    """The all-subsets kernel, `k(x, y) = prod_i (1 + w_i x_i y_i)`.

    Expanded, it has one term for each subset of the features: the product of `w_i x_i y_i` over that subset.

    Parameters
    ----------
    weights : float or array
        The non-negative weights `w_i`: one number, or one per feature.
    degree : int, optional
        If given, only the subsets of this size count. It can be at most 128. Some libraries call the result the ANOVA
        kernel.

    Examples
    --------
    >>> AllSubsets()([[1, 2, 3]], [[4, 5, 6]]), AllSubsets(degree=2)([[1, 2, 3]], [[4, 5, 6]])
    (array([[1045.]]), array([[292.]]))
    """

    weights = PerFeature(NON_NEGATIVE, default=1, is_learned=True).in_length(-2)
    degree = Integer(0, max_degree, default=None)
    _TRAITS = Traits(PSD)

    def _formula(self, vectors: Vectors, weights: Coefficient) -> Node:
        if self.degree is None:
            return vectors.leaf(SUBSETS, weights)
        # A partial product must not underflow, since a later factor could make it large again.
        return vectors.leaf(ELEMENTARY, weights, self.degree).keep_small_values()

    def features(self, X: Any) -> np.ndarray:
        side, vectors = read_vectors(self, X)
        points = side.get(vectors.x)
        d, dtype = vectors.n_features, points.values.dtype
        log_width = d * math.log(2) if self.degree is None else log_choose(d, int(self.degree))
        refuse_if_too_large(points.values, log_width, self)
        z = points.dense() * np.sqrt(np.float64(self._per_feature("weights", vectors)))
        degrees = range(d + 1) if self.degree is None else [int(self.degree)]
        return np.hstack([monomials(z, degree, repeats=False) for degree in degrees], dtype=dtype)
