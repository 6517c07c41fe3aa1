"""Points in nested boxes. All boxes of one level have the same widths, and their centres are exact in float64."""

import math
from typing import NamedTuple

import numpy as np

from kcore._core.boxes import split_boxes
from kcore._lazy import lazy
from kcore._prepare.support import sample_indices
from kcore._threads import get_num_threads

_WIDTH_BITS = 6
#: A box that lies further than this many widths from 0 would have children whose centres are rounded.
_MAX_WIDTHS = 2.0**42
MAX_LEVELS = 200
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)


class Boxes(NamedTuple):
    """One level. A box holds the points from its first on, in the tree's order."""

    firsts: np.ndarray
    counts: np.ndarray
    centers: np.ndarray
    widths: np.ndarray
    can_split: np.ndarray
    #: Bit a says whether the box is in the upper half of its parent along axis a.
    corners: np.ndarray
    #: For each box of the level above, the first of its children here; and then the number of boxes.
    starts: np.ndarray


class Tree:
    def __init__(self, coordinates: np.ndarray, center: np.ndarray, widths: np.ndarray) -> None:
        """It takes over the coordinates, which have a row for each axis."""
        self.copies = _Copies.among(coordinates)
        self.coordinates = coordinates if self.copies is None else self.copies.distinct(coordinates)
        self.n_points = self.coordinates.shape[1]
        self._order = np.arange(self.n_points)
        zero, count = np.zeros(1, np.int64), np.array([self.n_points])
        #: The deepest level so far.
        self.boxes = Boxes(zero, count, center[None], widths, np.ones(1, bool), zero.astype(np.uint8), np.arange(2))
        self.depth = 0

    def split(self, is_opened: np.ndarray) -> None:
        """Add a level, with the children of some of the deepest boxes."""
        above, (opened,) = self.boxes, is_opened.nonzero()
        firsts, centers, widths = above.firsts[opened], above.centers[opened], above.widths / 2
        counts = split_boxes(self.coordinates, self._order, firsts, above.counts[opened], centers, get_num_threads)
        parents, corners = counts.nonzero()
        steps = (corner_bits(len(widths)) - 0.5) * widths
        centers = centers.take(parents, axis=0) + steps.take(corners, axis=0)
        self.depth += 1
        can_split = np.full(len(parents), self.depth < MAX_LEVELS and widths.min() > 1e-290)
        for axis, width in enumerate(widths):
            can_split &= np.abs(centers[:, axis]) < _MAX_WIDTHS * width
        starts = np.append(0, np.bincount(opened[parents], minlength=len(is_opened)).cumsum())
        firsts = (firsts[:, None] + counts.cumsum(axis=1) - counts)[parents, corners]
        self.boxes = Boxes(firsts, counts[parents, corners], centers, widths, can_split, corners.astype("u1"), starts)

    # These two come after the last split.

    def to_points(self, vectors: np.ndarray) -> np.ndarray:
        """From a column for each row of the data to one for each point of the tree."""
        merged = vectors if self.copies is None else self.copies.summed(vectors)
        return merged.take(self._order, axis=1, mode="wrap")

    def to_rows(self, vectors: np.ndarray) -> np.ndarray:
        return vectors.take(self._places, axis=1, mode="wrap")

    @lazy
    def _places(self) -> np.ndarray:
        places = np.empty_like(self._order)
        places[self._order] = np.arange(self.n_points)
        return places if self.copies is None else places[self.copies.groups()]


def corner_bits(n_axes: int) -> np.ndarray:
    return np.arange(2**n_axes)[:, None] >> np.arange(n_axes) & 1


def trees_on(x: np.ndarray, y: np.ndarray, weights: np.ndarray, occupancy: float) -> tuple[Tree, Tree, np.ndarray]:
    """Trees with one root, which is nearly a cube once the axes have their weights; and the axes that vary.

    If the points filled their bounding box evenly, the boxes of some level would hold `occupancy` each.
    """
    sides = [np.array(each.T, np.float64, order="C") for each in ((x,) if x is y else (x, y))]
    low, high = np.min([each.min(axis=1) for each in sides], 0), np.max([each.max(axis=1) for each in sides], 0)
    axes = np.flatnonzero(high > low) if (high > low).any() else np.zeros(1, int)
    if len(axes) < len(low):
        sides, low, high, weights = [each[axes] for each in sides], low[axes], high[axes], weights[axes]
    # Among numbers that are within a factor of 2, subtraction is exact.
    origin = np.where((high <= 2 * low) | (low >= 2 * high), low, 0)
    if origin.any():
        for each in sides:
            each -= origin[:, None]
    extents = np.log2(np.where(high > low, high - low, 1)) + np.log2(weights)
    leaf = np.mean(extents) + math.log2(occupancy / math.sqrt(len(x) * len(y))) / len(axes)
    side = leaf + math.ceil(extents.max() + 0.01 - leaf)
    mantissas, exponents = np.frexp(2 ** (side - np.log2(weights)))
    widths, step = np.ldexp(np.ceil(mantissas * 2**_WIDTH_BITS), exponents - _WIDTH_BITS), np.ldexp(1.0, exponents - 10)
    trees = [Tree(each, np.floor((low - origin) / step) * step + widths / 2, widths) for each in sides]
    return trees[0], trees[-1], axes


class _Copies(NamedTuple):
    """Groups of equal points, each of which the tree holds once. No split could part them."""

    order: np.ndarray
    firsts: np.ndarray

    @classmethod
    def among(cls, coordinates: np.ndarray) -> "_Copies | None":
        """None if a sample shows that the points have few copies on average."""
        n_points = coordinates.shape[1]
        sample = _hashes(coordinates[:, sample_indices(n_points, 4 * math.isqrt(n_points), seed=0)])
        counts = np.unique(sample, return_counts=True)[1]
        if (counts * (counts - 1)).sum() * n_points < 2 * len(sample) ** 2:
            return None
        order = np.argsort(_hashes(coordinates))
        differs = np.diff(coordinates.take(order, axis=1), axis=1).any(axis=0)
        return cls(order, np.flatnonzero(np.append(True, differs)))

    def distinct(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates.take(self.order[self.firsts], axis=1)

    def summed(self, vectors: np.ndarray) -> np.ndarray:
        return np.add.reduceat(vectors.take(self.order, axis=1), self.firsts, axis=1)

    def groups(self) -> np.ndarray:
        groups = np.empty_like(self.order)
        groups[self.order] = np.arange(len(self.firsts)).repeat(np.diff(self.firsts, append=len(self.order)))
        return groups


def _hashes(coordinates: np.ndarray) -> np.ndarray:
    """A collision only leaves some copies unmerged."""
    hashes = np.zeros(coordinates.shape[1], np.uint64)
    for row, factor in zip(coordinates, _HASH_FACTORS, strict=False):
        hashes ^= row.view(np.uint64)
        hashes = (hashes ^ hashes >> np.uint64(31)) * factor
    return hashes
