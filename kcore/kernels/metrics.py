"""scikit-learn's distances and similarities that the catalogue lacks, written as kernels."""

from dataclasses import replace
from functools import partial

import numpy as np

from kcore._graph import ops, precision
from kcore._graph.codes import Op
from kcore._graph.nodes import Leaf, Node
from kcore._graph.pending import Branch
from kcore._graph.terms import ABSOLUTE, CHI2, DOT, MASKED_SQUARE, SQUARED
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._kernel.parameters import Flag
from kcore._kernel.properties import Traits
from kcore._prepare.points import Points
from kcore.kernels.dot_product import Linear, unit_rows
from kcore.kernels.ratio import AdditiveChi2, sum_of_fractions
from kcore.kernels.vector import VectorKernel


class additive_chi2_kernel(AdditiveChi2):
    """Minus the chi-squared distance. Error messages give the class's name, which is that of the function."""

    def _formula(self, vectors: Vectors) -> Node:
        return ops.affine(sum_of_fractions(vectors, CHI2), -1)


class Cosine(Linear):
    def _formula(self, vectors: Vectors) -> Node:
        dots = vectors.leaf(DOT).keep_small_values()
        usual = precision.SINGLE if vectors.is_single and not vectors.is_sparse else precision.DOUBLE
        plain = ops.multiply_within(dots, vectors.through(_inverse_norms, usual).leaf(DOT), -1, 1)
        # Scaling the rows to length 1 first handles extreme values without a wider type.
        of_units = ops.clip(vectors.through(unit_rows).leaf(DOT), -1, 1)
        return Branch(plain, partial(_are_extreme, dots, usual), dots.reads, alternative=of_units)


def _are_extreme(dots: Leaf, usual: int, x: Points, y: Points) -> bool:
    return sides.precision_on(dots, x, y) > usual


def _inverse_norms(points: Points, level: int) -> Points:
    """1 / |x| for each row as a column, with 0 for a row of zeros."""
    norms = np.sqrt(sides.squared_norms(points, precision.DTYPES[level]))
    return Points(np.divide(1, norms, out=norms, where=norms > 0))


class OfDifferences(VectorKernel):
    _TRAITS = Traits(is_stationary=True)


class Euclidean(OfDifferences):
    squared = Flag(default=False)
    _takes_sparse = True

    def _formula(self, vectors: Vectors) -> Node:
        squares = vectors.distance(SQUARED, None, 1 if self.squared else 0.5).keep_small_values()
        return squares if self.squared else ops.sqrt(squares)


class Manhattan(OfDifferences):
    _takes_sparse = True

    def _formula(self, vectors: Vectors) -> Node:
        return vectors.distance(ABSOLUTE, None if vectors.is_sparse else 1.0)


class CosineDistance(Cosine):
    def _formula(self, vectors: Vectors) -> Node:
        return ops.affine(super()._formula(vectors), -1, 1)


class HalfSquaredChord(VectorKernel):
    """The cosine distance, in a form that keeps its digits for small angles. A row of zeros is at 1/2 from others."""

    _takes_sparse = True

    def _formula(self, vectors: Vectors) -> Node:
        return ops.clip(ops.affine(vectors.through(unit_rows).distance(SQUARED), 0.5), 0, 2)


class Haversine(VectorKernel):
    def _formula(self, vectors: Vectors) -> Node:
        if vectors.n_features != 2:
            raise ValueError(
                f"Haversine distance only valid in 2 dimensions, latitude and longitude; X has {vectors.n_features}"
            )
        north, east = (ops.power(ops.sine(vectors.column(i).leaf(ABSOLUTE, 0.5)), 2) for i in range(2))
        haversine = ops.add(north, ops.multiply(vectors.column(0).encoded(np.cos).leaf(DOT), east))
        return ops.affine(ops.apply(Op.ANGLE, (ops.sqrt(haversine), ops.sqrt(ops.affine(haversine, -1, 1)))), 2)


class MaskedEuclidean(VectorKernel):
    """The distance over the features that both rows have. Each feature is followed by 1, or by 0 if it is missing."""

    squared = Flag(default=False)

    def _formula(self, vectors: Vectors) -> Node:
        n_shared = vectors.columns(range(1, vectors.n_features, 2)).leaf(DOT)
        total = vectors.leaf(MASKED_SQUARE).keep_small_values()
        squares = ops.affine(ops.divide(total, n_shared), vectors.n_features // 2)
        node = squares if self.squared else ops.sqrt(squares)
        return replace(node, undefined="some pairs of rows have no feature in common")
