"""SciPy's metrics, written as kernels. Their callers check the parameters: `w` is None, or has positive weights."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kcore._graph import ops
from kcore._graph.bytecode import Weight, cell
from kcore._graph.codes import Op, Source
from kcore._graph.coefficients import Coefficient
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import Node
from kcore._graph.terms import (
    ABSOLUTE,
    ABSOLUTE_SUM,
    CANBERRA,
    DIVERGENCE,
    DOT,
    LARGEST,
    PLUS,
    POWERED,
    RELATIVE,
    SCALED,
    SHARED_BITS,
    SQUARED,
    UNEQUAL,
)
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import Parameter
from kcore._prepare import bits
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore.kernels.base import Kernel
from kcore.kernels.metrics import OfDifferences
from kcore.kernels.vector import VectorKernel

_MAX_PLAIN_POWER = 8  # a higher one could overflow or underflow, unless the differences are scaled first
_UNDEFINED = "the metric is 0 / 0 for some pairs of rows"


def _weights(w: np.ndarray | None) -> Any:
    return 1.0 if w is None else w


def _total(w: np.ndarray | None, n_features: int) -> float:
    return n_features if w is None else float(w.sum())


def _quotient(s: Node, t: Node) -> Node:
    return replace(ops.divide(s, t), undefined=_UNDEFINED)


class SquaredEuclidean(OfDifferences):
    """It comes from plain differences, as SciPy's does, so that whole numbers give exact results and ties."""

    w = Parameter(None)
    _takes_sparse = True

    def _formula(self, vectors: Vectors) -> Node:
        squares = vectors.leaf(SQUARED) if self.w is None else vectors.leaf(SCALED, np.sqrt(self.w))
        return squares.keep_small_values()


class Euclidean(SquaredEuclidean):
    def _formula(self, vectors: Vectors) -> Node:
        return ops.ieee_root(super()._formula(vectors))


class Cityblock(OfDifferences):
    w = Parameter(None)
    _takes_sparse = True

    def _formula(self, vectors: Vectors) -> Node:
        return vectors.leaf(ABSOLUTE, _weights(self.w))


class Chebyshev(OfDifferences):
    w = Parameter(None)

    def _formula(self, vectors: Vectors) -> Node:
        return vectors.leaf(LARGEST)


class Minkowski(OfDifferences):
    w = Parameter(None)
    p = Parameter(2.0)

    def _formula(self, vectors: Vectors) -> Node:
        d, p = vectors.n_features, self.p
        difference = ops.absolute(ops.subtract(cell(Source.X_ROW, 0), cell(Source.Y_ROW, 0)))
        if p > _MAX_PLAIN_POWER:
            largest = vectors.leaf(LARGEST)
            summand = self._weighted(ops.power(ops.ratio(difference, cell(Source.INPUT, 0)), p))
            return ops.multiply(largest, ops.power(Interpreted.of(vectors, d, summand, inputs=[largest]), 1 / p))
        if p % 0.5:
            return ops.power(vectors.leaf(POWERED, _weights(self.w), p).keep_small_values(), 1 / p)
        power = ops.power(difference, math.floor(p))
        power = ops.multiply(power, ops.apply(Op.ROOT, (difference,))) if p % 1 else power
        return ops.power(Interpreted.of(vectors, d, self._weighted(power)), 1 / p)

    def _weighted(self, summand: Node) -> Node:
        return summand if self.w is None else ops.multiply(summand, Weight(Coefficient(self.w)))


class Hamming(OfDifferences):
    w = Parameter(None)

    def _formula(self, vectors: Vectors) -> Node:
        share = ops.divide(vectors.leaf(UNEQUAL, _weights(self.w)), ops.constant(_total(self.w, vectors.n_features)))
        return share if self.w is None else ops.clip(share, 0, 1)


class Canberra(VectorKernel):
    w = Parameter(None)

    def _formula(self, vectors: Vectors) -> Node:
        return (vectors.leaf(RELATIVE) if self.w is None else vectors.leaf(CANBERRA, self.w)).keep_small_values()


class BrayCurtis(VectorKernel):
    w = Parameter(None)

    def _formula(self, vectors: Vectors) -> Node:
        sums = vectors.leaf(ABSOLUTE_SUM, _weights(self.w))
        return _quotient(vectors.leaf(ABSOLUTE, _weights(self.w)), sums).singular()  # opposite rows are at infinity


class JensenShannon(VectorKernel):
    """For rows that are not negative, and not all 0."""

    def _formula(self, vectors: Vectors) -> Node:
        return ops.sqrt(ops.affine(vectors.leaf(DIVERGENCE), 0.5))


class Chord(VectorKernel):
    """The cosine distance between rows of length 1. Half the squared chord keeps its digits between near copies.

    With `has_zero_cells`, rows that share no feature are at exactly 1. With `has_zero_rows`, those give NaN.
    """

    has_zero_cells = Parameter(False)
    has_zero_rows = Parameter(False)

    def _formula(self, vectors: Vectors) -> Node:
        distance = ops.clip(ops.affine(vectors.distance(SQUARED), 0.5), 0, 2)
        if self.has_zero_cells:
            dots = vectors.leaf(DOT)
            distance = ops.add(ops.same(dots, ops.constant(0)), ops.keep(dots, distance))
        if not self.has_zero_rows:
            return distance
        are_present = vectors.encoded(_is_present, n_features=1).leaf(DOT)
        return ops.multiply(distance, _quotient(are_present, are_present))


def _is_present(rows: np.ndarray) -> np.ndarray:
    return np.where(rows.any(axis=1, keepdims=True), 1.0, 0.0)


class Counts(NamedTuple):
    """The weights of the features that are true in both rows, in just one, in x alone, in y alone, and in neither."""

    both: Node
    one: Node
    only_x: Node
    only_y: Node
    neither: Node
    total: float


def _yule(counts: Counts) -> Node:
    half = ops.multiply(counts.only_x, counts.only_y)
    return ops.keep(half, ops.divide(ops.affine(half, 2), ops.add(ops.multiply(counts.both, counts.neither), half)))


def _russell_rao(counts: Counts) -> Node:
    return ops.clip(ops.divide(ops.affine(counts.both, -1, counts.total), ops.constant(counts.total)), 0, 1)


ON_BITS: dict[str, Callable[[Counts], Node]] = {
    "dice": lambda n: _quotient(n.one, ops.add(n.both, n.one, 2, 1)),
    "jaccard": lambda n: ops.ratio(n.one, ops.add(n.both, n.one)),
    "rogerstanimoto": lambda n: ops.divide(ops.affine(n.one, 2), ops.affine(n.one, 1, n.total)),
    "russellrao": _russell_rao,
    "sokalsneath": lambda n: _quotient(ops.affine(n.one, 2), ops.add(n.both, n.one, 1, 2)),
    "yule": _yule,
    "hamming": lambda n: ops.divide(n.one, ops.constant(n.total)),
}


class OnZerosAndOnes(VectorKernel):
    """A metric of `ON_BITS`, on floats."""

    name = Parameter()
    w = Parameter(None)

    def _formula(self, vectors: Vectors) -> Node:
        opposite = vectors.encoded(np.subtract, 1).encoded(np.abs)
        true, false = (each if self.w is None else each.encoded(np.multiply, self.w) for each in (vectors, opposite))
        both, only_x, only_y, neither = (
            left.with_right(right).leaf(DOT) for left in (true, false) for right in (vectors, opposite)
        )
        one, total = vectors.leaf(UNEQUAL, _weights(self.w)), _total(self.w, vectors.n_features)
        return ON_BITS[self.name](Counts(both, one, only_x, only_y, neither, total))


class OnPackedBits(Kernel):
    """The same without weights, on arrays of booleans, of which it compares 56 at a time."""

    name = Parameter()

    def _build(self, inputs: Inputs) -> Node:
        d = inputs.width or 0
        words = Vectors(*inputs.encoded(_words), bits.count_words(d))
        both = ops.affine(words.leaf(SHARED_BITS), 1, -words.n_features)  # each word has one extra bit, always set
        counts = words.through(bits.count_bits, n_features=1)
        zeros = counts.encoded(np.zeros_like)
        only_x, only_y = (ops.subtract(x.with_right(y).leaf(PLUS), both) for x, y in ((counts, zeros), (zeros, counts)))
        one = ops.add(counts.leaf(PLUS), both, 1, -2)
        return ON_BITS[self.name](Counts(both, one, only_x, only_y, ops.affine(ops.add(both, one), -1, d), d))


def _words(sample: Sample) -> Points:
    return bits.as_words(sample.data, is_packed=False, marks_empty_rows=False)
