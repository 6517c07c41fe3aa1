"""Kernels built from Chebyshev polynomials."""

from collections.abc import Iterator
from fractions import Fraction
from functools import reduce
from itertools import cycle, islice
from typing import Any

import numpy as np

from kcore._core.rows import squared_lengths
from kcore._graph import ops
from kcore._graph.bytecode import cell
from kcore._graph.codes import Fold, Source
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import Node
from kcore._graph.pullbacks import pulled_back_by
from kcore._graph.terms import DOT, PLUS, SQUARED
from kcore._graph.vectors import Vectors
from kcore._kernel.parameters import Integer
from kcore._kernel.properties import PSD, Traits
from kcore._prepare.numbers import InputName
from kcore._prepare.points import Points
from kcore.kernels.vector import VectorKernel

_LOW_DEGREE = 10  # the plain recurrence's rounding errors grow as the degree squared
#: Nearer than this to the pole, as a fraction of d, long double keeps too few digits of the distance to it.
_AT_POLE = max(1e-4, 2e13 * float(np.finfo(np.longdouble).eps))


def _recurrence(first: Any, factors: tuple[Any, Any], degree: int) -> list[Any]:
    """Return c_0 = 1, c_1 = `first` and c_j = f c_{j-1} - c_{j-2}, where f is each of the factors in turn."""
    terms = [1, first]
    for factor in islice(cycle(factors), max(0, degree - 1)):
        terms.append(factor * terms[-1] - terms[-2])
    return terms[: degree + 1]


def _slopes(terms: list[Any], first: Any, factors: tuple[Any, Any], slopes: tuple[Any, Any]) -> Iterator[Any]:
    """Yield the derivatives of c_1 onwards, given those of c_1 and of the factors."""
    before, last = 0, first
    for term, factor, slope in zip(terms[1:], cycle(factors), cycle(slopes)):
        yield last
        before, last = last, slope * term + factor * last - before


def _pull_polynomials(adjoint: np.ndarray, values: np.ndarray, degree: int) -> np.ndarray:
    factors = (2 * (x := values.astype(np.float64, copy=False)),) * 2
    slopes = _slopes(_recurrence(x, factors, degree), 1, factors, (2, 2))
    return reduce(np.add, map(np.multiply, np.hsplit(adjoint, degree), slopes))


@pulled_back_by(_pull_polynomials)
def _polynomials(values: np.ndarray, degree: int) -> np.ndarray:
    """Return T_1 to T_degree of each cell, side by side."""
    x = values.astype(np.float64, copy=False)
    if degree <= _LOW_DEGREE:
        return np.hstack(_recurrence(x, (2 * x,) * 2, degree)[1:])
    # Reinsch's form carries the differences of the terms, so that its errors grow only as the degree.
    sign, gap = np.copysign(1, x), 2 * (abs(x) - 1)
    terms, step = [x], sign * gap / 2
    for _ in range(1, degree):
        step = sign * (step + gap * terms[-1])
        terms.append(sign * terms[-1] + step)
    return np.hstack(terms)


@pulled_back_by(lambda adjoint, values, degree: 2 * adjoint * values)
def _squares(values: np.ndarray, degree: int) -> np.ndarray:
    if degree <= _LOW_DEGREE:
        return squared_lengths(values)[:, None]
    return np.square(values, dtype=np.longdouble).sum(axis=1, keepdims=True)


def _pull_coefficients(adjoint: np.ndarray, squares: np.ndarray, degree: int, parity: int) -> np.ndarray:
    factors = 2 * squares, 2
    slopes = [0, *_slopes(_recurrence(1, factors, degree), 0, factors, (2, 0))][parity::2]
    return reduce(np.add, map(np.multiply, np.hsplit(adjoint, len(slopes)), slopes))


@pulled_back_by(_pull_coefficients)
def _coefficients(squares: np.ndarray, degree: int, parity: int) -> np.ndarray:
    """The generalised T_j is a number c_j for even j, and c_j x for odd j. Return the even or odd c_j, from |x|^2."""
    terms = _recurrence(1, (2 * squares[:, 0], 2), degree)[parity::2]
    features = np.empty((len(squares), len(terms)), squares.dtype)
    for column, term in zip(features.T, terms, strict=True):
        column[:] = term
    return features if features.dtype == np.float64 or abs(features).max(initial=0) > 1e300 else features.astype(float)


@pulled_back_by(lambda adjoint, values: -2 * adjoint * values)
def _headroom(values: np.ndarray) -> np.ndarray:
    """Return d - |x|^2 as a column. Near the kernel's pole it cancels, so it is computed more precisely there."""
    if (d := values.shape[1]) == 1:
        x = values.clip(-2, 2).astype(np.float64, copy=False)
        return (1 - x) * (1 + x)
    headroom = d - squared_lengths(values)
    if headroom.min(initial=d) < 0.05 * d:
        near = np.abs(headroom) < 0.05 * d
        x = values[near].astype(np.longdouble)
        headroom[near] = ((1 - x) * (1 + x)).sum(axis=1)
        for row in np.flatnonzero(np.abs(headroom) < _AT_POLE * d):
            headroom[row] = float(d - sum(Fraction(value) ** 2 for value in values[row].tolist()))
        headroom = headroom.clip(min=-1)
    return headroom[:, None]


def _over_root(total: Node, vectors: Vectors) -> Node:
    """Divide by sqrt(d - x.y), which is written as a sum of parts that can't cancel."""
    radicand = ops.add(vectors.encoded(_headroom, n_features=1).leaf(PLUS), vectors.distance(SQUARED), 0.5, 0.5)
    return ops.divide(total, ops.sqrt(radicand))


class Chebyshev(VectorKernel):
    """The Chebyshev kernel, `k(x, y) = prod_i sum_{j <= degree} T_j(x_i) T_j(y_i) / sqrt(1 - x_i y_i)`.

    `T_j` is the Chebyshev polynomial of degree j (Ye, Sun, Liu and Cao, 2006). Every value in the data must lie
    strictly between -1 and 1.

    Parameters
    ----------
    degree : int
        The highest degree in the sum, from 0 to 1,000.

    Examples
    --------
    >>> Chebyshev(3)([[0.5, 0.2]], [[-0.3, 0.4]]).round(6)
    array([[1.019996]])
    """

    degree = Integer(0, 1000, default=3)
    _TRAITS = Traits(PSD)

    def _check_domain(self, points: Points, source: InputName) -> None:
        need = "values strictly between -1 and 1; scale the features to, say, [-0.9, 0.9]"
        if points.largest >= 1:
            self._refuse_cells(points, source, lambda cells: np.abs(cells) >= 1, need)

    def _formula(self, vectors: Vectors) -> Node:
        degree, d = int(self.degree), vectors.n_features
        points = vectors.encoded(_polynomials, degree, n_features=degree * d) if degree > 1 else vectors
        if d == 1:  # the interpreter needs several features to pay for its set-up
            return _over_root(ops.affine(points.leaf(DOT), 1, 1) if degree else ops.constant(1), vectors)
        x, y = cell(Source.X_ROW, 0), cell(Source.Y_ROW, 0)
        # 1 - x y, as a sum of parts that can't cancel
        gap = reduce(
            ops.add, (ops.multiply(ops.affine(s, -0.5, 0.5), ops.affine(t, 1, 1)) for s, t in ((x, y), (y, x)))
        )
        products = [ops.multiply(cell(Source.X_ROW, j), cell(Source.Y_ROW, j)) for j in range(degree)]
        total = ops.affine(reduce(ops.add, products), 1, 1) if degree else ops.constant(1)
        return Interpreted.of(points, d, ops.divide(total, ops.sqrt(gap)), Fold.PRODUCT)


class GeneralizedChebyshev(VectorKernel):
    """The generalised Chebyshev kernel, `k(x, y) = sum_{j <= degree} T_j(x).T_j(y) / sqrt(d - x.y)`.

    Here d is the number of features, and every row must have `|x|^2 < d`. The polynomials are `T_0 = 1`, `T_1 = x` and
    `T_j = 2 x.T_{j-1} - T_{j-2}`, which is a number for even j and a vector for odd j (Ozer, Chen and Cirpan, 2011).
    The kernel's values grow quickly with the degree and with d.

    Parameters
    ----------
    degree : int
        The highest degree in the sum, from 0 to 100.

    Examples
    --------
    >>> GeneralizedChebyshev(3)([[0.5, 0.2]], [[-0.3, 0.4]]).round(6)
    array([[0.61331]])
    """

    degree = Integer(0, 100, default=3)
    _TRAITS = Traits(PSD)

    def _check_domain(self, points: Points, source: InputName) -> None:
        if points.is_sparse:
            with np.errstate(over="ignore"):
                squares = points.values.astype(np.longdouble).power(2).sum(axis=1)
            outside = np.flatnonzero(squares >= points.n_features)
        else:
            outside = np.flatnonzero(_headroom(points.values) <= 0)
        if len(outside):
            raise ValueError(
                f"{source.name} has a squared norm of at least d = {points.n_features} at row {outside[0]}, but "
                "GeneralizedChebyshev needs it to be below d; scale the features to, say, [-0.9, 0.9]"
            )

    def _formula(self, vectors: Vectors) -> Node:
        degree, squares = int(self.degree), vectors.encoded(_squares, int(self.degree), n_features=1)
        total: Node = squares.encoded(_coefficients, degree, 0, n_features=degree // 2 + 1).leaf(DOT)
        if degree:
            odd = squares.encoded(_coefficients, degree, 1, n_features=(degree + 1) // 2).leaf(DOT)
            total = ops.add(total, ops.multiply(odd, vectors.leaf(DOT)))
        return _over_root(total, vectors)
