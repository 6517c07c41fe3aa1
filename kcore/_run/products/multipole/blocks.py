"""Series that stand for the kernel between two boxes, each of the least order and rank that meets its bounds."""

import math
from bisect import bisect_left
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from kcore._blas import threads_beside_blas
from kcore._run.products.multipole import costs
from kcore._run.products.multipole.accuracy import Accuracy
from kcore._run.products.multipole.chebyshev import Basis, basis_of, interpolation, positions_of
from kcore._run.products.profiles import Needles, Profile
from kcore._threads import side_by_side

_FOR_ORDER = 0.7  # of the bounds; lowering the rank may use up the rest
_TO_SPARE = 30  # an exact product gives up no digits for a term or two, since sums may cancel


class Block(NamedTuple):
    """A source box's moments, times `left` and then `right`, are a series on the target box."""

    order: int
    left: np.ndarray
    right: np.ndarray

    @property
    def cost(self) -> float:
        return costs.of_translation(*self.left.shape)


class Blocks:
    """Those of one level. Offsets that are reflections or rotations of each other form a class, with one block.

    An offset goes from the target box to the source, in boxes. `sides` are a box's widths, as distances.
    """

    def __init__(self, profile: Profile, basis: Basis, offsets: np.ndarray, sides: np.ndarray) -> None:
        self.profile, self.basis, self.offsets, self.sides = profile, basis, offsets, np.sort(sides)
        self._axes = np.lexsort((np.abs(offsets), np.broadcast_to(sides, offsets.shape)), axis=1)
        upright = np.take_along_axis(np.abs(offsets), self._axes, axis=1)
        #: Each class's offset, of which the first is 0; and each offset's class.
        self.classes, found = distinct_offsets(np.vstack([upright, np.zeros(len(sides), int)]))
        self.class_of = found[:-1]

    @np.errstate(all="ignore")
    def survey(
        self, accuracy: Accuracy, needles: Needles, at_zero: float, fraction: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which classes are negligible, and which may have a series. It takes the bounds for `fitted` too.

        It follows the kernel closely from each block's nearest pair of corners to its furthest, so it sees features
        that would slip between the probes. A box with itself is followed through 0, where a kink would be. `at_zero`
        is the largest error that this finds in such a box or any smaller one, and it holds for boxes that touch too.
        """
        places, n_nodes, by_nodes = _line(self.basis.order, 2049 if len(self.classes) <= 32 else 257)
        squares = np.zeros((len(self.classes), len(places)))
        for own, side in zip(self.classes.T[..., None], self.sides, strict=True):
            squares[1:] += np.square(side * np.where(own[1:], own[1:] + places, (1 + places) / 2))
            squares[0] += np.square(side * places)
        values = self.profile(squares)
        self._bounds, self._is_exact = accuracy.bounds(values, fraction), accuracy.is_exact
        bound, sizes = np.minimum(*self._bounds), np.abs(values)
        is_plain = needles.tallest_between(squares.min(axis=1), squares.max(axis=1)) <= bound
        is_plain &= (at_zero <= self._bounds.largest) | (self.classes.max(axis=1) > 1)
        is_negligible = is_plain & (sizes.max(axis=1) <= bound)
        errors = np.abs(values[:, :n_nodes] @ by_nodes - values[:, n_nodes:])
        is_smooth = is_plain & (errors.max(axis=1) <= self._bounds.largest)
        if accuracy.is_exact:  # beyond a compact kernel's radius, a series would leave rounding errors
            is_smooth &= values[:, -1] != 0
        return is_negligible, is_smooth

    def fitted(self, indices: list[int]) -> dict[int, Block | None]:
        """Some classes' blocks, or None where no series meets the bounds."""
        if len(self.sides) < 3:
            return {index: self._fitted(self.basis, index) for index in indices}
        # Most need far fewer terms than the nearest, and a fit's time grows with the square of their number.
        short = basis_of(3, round(0.7 * self.basis.order))
        threads = [None] * max(1, min(len(indices), threads_beside_blas()))
        found = side_by_side(lambda _, i: self._fitted(short, i) or self._fitted(self.basis, i), threads, indices)
        return dict(zip(indices, found, strict=True))

    @np.errstate(all="ignore")
    def _fitted(self, basis: Basis, index: int) -> Block | None:
        offset, n_axes = self.classes[index], len(self.sides)
        by_axis = np.square(self.sides[:, None] * (offset[:, None] + basis.nodes))
        coefficients = basis.fitted(self.profile(reduce(np.add.outer, by_axis)))
        # The sources mirror the targets, so that the probes include the nearest pairs of the two faces.
        signs = np.where(offset, -1.0, 1.0)
        differences = offset + (signs * basis.probes - basis.probes[:, None]) / 2
        exact = self.profile(np.square(differences) @ np.square(self.sides))
        targets, sources = basis.at_probes, basis.at_probes * np.prod(signs**basis.degrees, axis=1)
        largest, typical = (each[index] for each in self._bounds)

        def passes(values: np.ndarray, fraction: float) -> bool:
            errors = np.abs(values - exact).ravel() / (fraction * largest)
            return bool(errors.max() <= 1 and errors @ errors <= len(errors) * (typical / largest) ** 2)

        def order_passes(order: int) -> bool:
            size = costs.n_terms(n_axes, order)
            return passes(targets[:, :size] @ coefficients[:size, :size] @ sources[:, :size].T, _FOR_ORDER)

        if not order_passes(basis.order):
            return None
        if self._is_exact and passes(targets @ coefficients @ sources.T, _FOR_ORDER / _TO_SPARE):
            largest, typical = largest / _TO_SPARE, typical / _TO_SPARE
        order = bisect_left(range(basis.order), True, lo=1, key=order_passes)
        size = costs.n_terms(n_axes, order)
        # Swapping the boxes and reversing both changes nothing, so this matrix is symmetric.
        parities = basis.parities[:size]
        values, vectors = np.linalg.eigh(coefficients[:size, :size] * parities)
        by_size = np.argsort(-np.abs(values), kind="stable")
        left, right = vectors[:, by_size] * parities[:, None], (vectors * values)[:, by_size].T
        down, across = right @ targets[:, :size].T, sources[:, :size] @ left
        rank = bisect_left(range(size + 1), True, lo=1, key=lambda r: passes((across[:, :r] @ down[:r]).T, 1))
        return Block(order, left[:, :rank].copy(), right[:rank].copy()) if rank <= size else None

    def turned(self, index: int, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """The two matrices for one offset, from its class's block."""
        offset, degrees = self.offsets[index], self.basis.degrees[: len(block.left)]
        # Opposite offsets reflect every axis, even those along which they are 0. So their blocks are transposes.
        is_reflected = np.where(offset, offset, offset[np.argmax(offset != 0)]) < 0
        signs = 1 - 2 * (degrees @ is_reflected & 1)
        terms = positions_of(degrees[:, self._axes[index]], self.basis.order)
        return block.left[terms] * signs[:, None], block.right[:, terms] * signs


@np.errstate(all="ignore")
def errors_at_zero(profile: Profile, order: int, diameters: np.ndarray, count: int = 257) -> tuple[np.ndarray, float]:
    """For boxes of falling diameters, the largest error on a line through 0 in each or a smaller one; and the peak."""
    places, n_nodes, by_nodes = _line(order, count)
    values = profile(np.square(np.outer(diameters, places)))
    errors = np.abs(values[:, :n_nodes] @ by_nodes - values[:, n_nodes:]).max(axis=1)
    return np.maximum.accumulate(errors[::-1])[::-1], np.abs(values).max()


def first_smooth_level(profile: Profile, tol: float) -> float:
    """About the first level at which a box with itself has a series, or inf. It is a glance, to predict the cost."""
    x, y, weights = profile.distance.x, profile.distance.y, profile.distance.weights
    diameter = np.linalg.norm(np.ptp(np.vstack([rows[:: 1 + len(rows) // 32] for rows in (x, y)]), axis=0) * weights)
    errors, peak = errors_at_zero(profile, costs.max_order(len(weights), tol), diameter / 2.0 ** np.arange(1, 13), 17)
    is_smooth = errors <= tol / 10 * peak
    return 1 + int(is_smooth.argmax()) if is_smooth.any() else math.inf


#: No offset may reach this many boxes along an axis.
MAX_OFFSET = 1 << 20


def distinct_offsets(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, with a row of zeros first among non-negative ones, and each row's position among them."""
    codes = offsets @ (2 * MAX_OFFSET) ** np.arange(offsets.shape[1])
    _, firsts, positions = np.unique(codes, return_index=True, return_inverse=True)
    return offsets[firsts], positions


@lru_cache(8)
def _line(order: int, count: int) -> tuple[np.ndarray, int, np.ndarray]:
    """Chebyshev points followed by evenly spaced ones; the number of the first; and the interpolation between them."""
    (nodes, fit), even = interpolation(2 * order), np.linspace(-1, 1, count)
    return np.append(nodes, even), len(nodes), (chebvander(even, len(nodes) - 1) @ fit).T
