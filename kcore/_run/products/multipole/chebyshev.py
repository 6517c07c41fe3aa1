"""Products of Chebyshev polynomials on the cube [-1, 1]^d, in rising order of their total degree.

So a series of a lower order is the start of one of a higher order.
"""

import itertools
from functools import cache, lru_cache, reduce

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from kcore._core.multipole import Translations
from kcore._run.products.multipole.tree import corner_bits

_RANDOM_PROBES = {1: 30, 2: 55, 3: 85}


@cache
def degrees_of(n_axes: int, order: int) -> np.ndarray:
    """A row for each term, with its degree in each axis."""
    found = (each for each in itertools.product(range(order), repeat=n_axes) if sum(each) < order)
    return np.array(sorted(found, key=sum))


def terms_at(points: np.ndarray, order: int) -> np.ndarray:
    degrees = degrees_of(points.shape[1], order)
    return reduce(np.multiply, (chebvander(at, order - 1)[:, own] for at, own in zip(points.T, degrees.T, strict=True)))


@cache
def interpolation(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Chebyshev points, and the matrix that turns values at them into coefficients."""
    nodes = chebpts1(count)
    matrix = np.cos(np.pi * (np.outer(np.arange(count), np.arange(2 * count - 1, 0, -2)) % (4 * count)) / (2 * count))
    matrix[0] /= 2
    return nodes, matrix * (2 / count)


@lru_cache(8)
def shifts(n_axes: int, order: int) -> tuple[Translations, Translations]:
    """By corner, and exact: from a child's moments to its parent's, and from a parent's series to its child's."""
    (nodes, fit), degrees = interpolation(order), degrees_of(n_axes, order)
    halves = [np.triu(fit @ chebvander((nodes + side) / 2, order - 1)) for side in (-1, 1)]
    matrices = [
        reduce(np.multiply, (halves[bit][np.ix_(own, own)] for bit, own in zip(bits, degrees.T, strict=True)))
        for bits in corner_bits(n_axes)
    ]
    return Translations(zip(matrices), len(matrices)), Translations(zip(map(np.transpose, matrices)), len(matrices))


class Basis:
    """Fits series in u and v to a function of (v - u) / 2, and has the points at which they are tested."""

    def __init__(self, n_axes: int, order: int) -> None:
        self.order, self.degrees = order, degrees_of(n_axes, order)
        self.parities = (-1.0) ** self.degrees.sum(axis=1)
        self.nodes, of_difference = interpolation(2 * order)
        cardinals = chebvander((self.nodes - self.nodes[:, None]) / 2, 2 * order - 1) @ of_difference
        fit = of_difference[:order]
        self._one_axis = np.einsum("ai,bj,ijz->zab", fit, fit, cardinals, optimize=True).reshape(2 * order, -1)
        self._picks = [_picks(count, order) for count in range(1, n_axes + 1)]
        # Errors are largest on the faces, and above all in the corners.
        scattered = np.random.default_rng(0).uniform(-1.25, 1.25, (_RANDOM_PROBES[n_axes], n_axes)).clip(-1, 1)
        self.probes = np.vstack([list(itertools.product((-1, 0, 1), repeat=n_axes)), scattered])
        self.at_probes = terms_at(self.probes, order)

    def fitted(self, values: np.ndarray) -> np.ndarray:
        """The coefficient of each pair of terms, from the function's values on the grid of `nodes`."""
        middle = values.mean()  # taking it out keeps the rounding errors small beside the function's variation
        found = (values - middle)[..., None]
        for picks in self._picks:
            found = np.tensordot(found, self._one_axis, (0, 0))
            found = found.reshape(*found.shape[:-2], -1).take(picks, axis=-1, mode="wrap")
        found[0] += middle
        return found.reshape(len(self.degrees), -1)


basis_of = lru_cache(6)(Basis)


def positions_of(degrees: np.ndarray, order: int) -> np.ndarray:
    """The inverse of `degrees_of`. Without any axes, there is one term."""
    if not (n_axes := degrees.shape[1]):
        return np.zeros(len(degrees), int)
    return _positions(n_axes, order)[tuple(degrees.T)]


@cache
def _positions(n_axes: int, order: int) -> np.ndarray:
    table, degrees = np.zeros((order,) * n_axes, int), degrees_of(n_axes, order)
    table[tuple(degrees.T)] = np.arange(len(degrees))
    return table


def _picks(n_axes: int, order: int) -> np.ndarray:
    """Where each pair of terms lies among [pair of terms in the earlier axes, pair of degrees in the last]."""
    degrees = degrees_of(n_axes, order)
    earlier, last = positions_of(degrees[:, :-1], order), degrees[:, -1]
    return (((earlier[:, None] * (earlier.max() + 1) + earlier) * order + last[:, None]) * order + last).ravel()
