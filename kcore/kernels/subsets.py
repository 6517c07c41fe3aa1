"""The all-subsets kernel."""

import math
from typing import Any

import numpy as np

from kcore._core.codes import MAX_ELEMENTARY_DEGREE, Term
from kcore._inputs.pair import Pair
from kcore._plan import ops
from kcore._plan.nodes import Node
from kcore._plan.vectors import Vectors
from kcore.kernels._features import log_choose, monomials, refuse_if_too_large
from kcore.kernels._parameters import NON_NEGATIVE, Integer, PerFeature
from kcore.kernels._vector import VectorKernel


class AllSubsets(VectorKernel):
    """k(x, y) = prod_i (1 + w_i x_i y_i): the sum, over all subsets of the features, of their product.

    Parameters
    ----------
    weights : float or one a feature
    degree : int, optional
        Count only the subsets of this size, up to 128. Some libraries call that the ANOVA kernel.

    Examples
    --------
    >>> AllSubsets()([[1, 2, 3]], [[4, 5, 6]]), AllSubsets(degree=2)([[1, 2, 3]], [[4, 5, 6]])
    (array([[1045.]]), array([[292.]]))
    """

    weights = PerFeature(NON_NEGATIVE, default=1, is_learned=True)
    degree = Integer(0, MAX_ELEMENTARY_DEGREE, default=None)

    def _formula(self, vectors: Vectors) -> Node:
        weights = self._per_feature("weights", vectors)
        if self.degree is None:
            return vectors.leaf(Term.SUBSETS, weights)
        # A partial product that underflows could have been lifted again by a later factor.
        return vectors.leaf(Term.ELEMENTARY, weights, self.degree).keep_small_values()

    def features(self, X: Any) -> np.ndarray:
        vectors = Pair.of(X, None).vectors()
        d, dtype = vectors.n_features, vectors.x.values.dtype
        log_width = d * math.log(2) if self.degree is None else log_choose(d, self.degree)
        refuse_if_too_large(vectors.x.values, log_width, self)
        z = vectors.x.dense() * np.sqrt(np.float64(self._per_feature("weights", vectors)))
        degrees = range(d + 1) if self.degree is None else [self.degree]
        return np.hstack([monomials(z, degree, repeats=False) for degree in degrees], dtype=dtype)

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        weights = self._per_feature("weights", vectors)
        terms = [ops.affine(column.leaf(Term.DOT), weight) for column, weight in vectors.columns_with(weights)]
        if self.degree is None:
            return list(map(ops.multiply, terms, ops.products_of_others([ops.affine(z, 1, 1) for z in terms])))
        if isinstance(weights, float) or self.degree == 0:
            return [ops.affine(value, self.degree)] * np.size(weights)
        positions = np.arange(vectors.n_features)
        without = (vectors.leaf(Term.ELEMENTARY, weights * (positions != i), int(self.degree) - 1) for i in positions)
        return list(map(ops.multiply, terms, without))
