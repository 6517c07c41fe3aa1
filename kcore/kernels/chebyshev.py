"""Kernels built from Chebyshev polynomials."""

from fractions import Fraction
from functools import reduce

import numpy as np

from kcore._graph import ops
from kcore._graph.nodes import Node
from kcore._graph.pullbacks import pullback_of, pulled_back_by
from kcore._graph.terms import DOT, PLUS, SQUARED
from kcore._graph.vectors import Vectors
from kcore._kernel.parameters import Integer
from kcore._kernel.properties import PSD, Traits
from kcore._prepare.numbers import InputName
from kcore._prepare.points import Points
from kcore.kernels.vector import VectorKernel


def _terms(values: np.ndarray, degree: int) -> list[np.ndarray]:
    """Return T_0 to T_degree, and at least to T_1. An even one has one column, and an odd one has d columns."""
    x = values.astype(np.float64 if degree <= 10 else np.longdouble)  # rounding errors grow as the degree squared
    terms = [np.ones((len(x), 1), x.dtype), x]
    for j in range(2, degree + 1):
        product = x * terms[-1] if j % 2 else (x * terms[-1]).sum(axis=1, keepdims=True)
        terms.append(2 * product - terms[-2])
    return terms


def _pull_polynomials(adjoint: np.ndarray, values: np.ndarray, degree: int) -> np.ndarray:
    """Differentiate `_polynomials` by running its recurrence backwards."""
    terms = _terms(values, degree)
    x, ends = terms[1], np.cumsum([term.shape[1] for term in terms[: degree + 1]])
    adjoints = np.hsplit(adjoint.astype(x.dtype), ends[:-1])
    total = np.zeros_like(x)
    for j in range(degree, 1, -1):
        total += 2 * adjoints[j] * terms[j - 1]
        adjoints[j - 1] += 2 * ((x * adjoints[j]).sum(axis=1, keepdims=True) if j % 2 else x * adjoints[j])
        adjoints[j - 2] -= adjoints[j]
    return total + adjoints[1] if degree else total


@pulled_back_by(_pull_polynomials)
def _polynomials(values: np.ndarray, degree: int) -> np.ndarray:
    features = np.hstack(_terms(values, degree)[: degree + 1])
    return features.astype(np.float64, copy=False) if degree <= 10 or abs(features).max(initial=0) < 1e300 else features


@pulled_back_by(lambda adjoint, values: -2 * adjoint * values)
def _headroom(values: np.ndarray) -> np.ndarray:
    """Return d - |x|^2 as a column. Near the kernel's pole it cancels, so it is computed more precisely there."""
    d = values.shape[1]
    with np.errstate(over="ignore"):
        headroom = d - np.square(values, dtype=np.float64).sum(axis=1)
    near = np.abs(headroom) < 0.05 * d
    x = values[near].astype(np.longdouble)
    headroom[near] = ((1 - x) * (1 + x)).sum(axis=1)
    for row in np.flatnonzero(np.abs(headroom) < 1e-4 * d):
        headroom[row] = float(d - sum(Fraction(value) ** 2 for value in values[row].tolist()))
    return headroom.clip(min=-1)[:, None]


@pulled_back_by(pullback_of(_headroom))
def _headroom_of_one(values: np.ndarray) -> np.ndarray:
    """Return `_headroom` for a single column that is inside the domain. In this form it can't cancel."""
    x = values.astype(np.float64, copy=False)
    return (1 - x) * (1 + x)


def _weighted_sum(vectors: Vectors, degree: int) -> Node:
    """Return sum_j T_j(x).T_j(y) / sqrt(d - x.y), with 2 (d - x.y) written as a sum of parts that can't cancel."""
    squared = vectors.distance(SQUARED)
    headroom = _headroom_of_one if vectors.n_features == 1 else _headroom
    radicand = ops.add(vectors.encoded(headroom, n_features=1).leaf(PLUS), squared, 0.5, 0.5)
    width = degree // 2 + 1 + (degree + 1) // 2 * vectors.n_features
    return ops.divide(vectors.encoded(_polynomials, degree, n_features=width).leaf(DOT), ops.sqrt(radicand))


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
        self._refuse_cells(points, source, lambda cells: np.abs(cells) >= 1, need)

    def _formula(self, vectors: Vectors) -> Node:
        factors = (_weighted_sum(vectors.column(index), int(self.degree)) for index in range(vectors.n_features))
        return reduce(ops.multiply, factors)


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
        return _weighted_sum(vectors, int(self.degree))
