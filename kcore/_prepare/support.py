"""Where a kernel can be non-zero, or above a threshold."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.distance import cdist

from kcore._graph import ops
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Index, Leaf, Node
from kcore._graph.terms import HINGE_PRODUCT
from kcore._graph.vectors import Vectors
from kcore._prepare.points import Points

#: Searches reach this much further than the support, so that rounding never loses a pair.
MARGIN = 1 + 1e-5
_SAMPLED_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Region:
    """The pairs whose scaled distance is below 1: in the Euclidean norm a ball, and in the maximum norm a box."""

    vectors: Vectors
    #: The values of `vectors` on X and on Y.
    points: tuple[Points, ...]
    inverse_length_scales: float | np.ndarray
    is_box: bool = False
    #: If the region is the support of a single feature of a CAPPED leaf, that leaf.
    feature_of: Leaf | None = None

    def membership_test(self) -> tuple[Leaf, float]:
        """A leaf and a limit that test whether a pair is in the region. A compact kernel's plan has the same leaf.

        Inside a box the leaf is above the limit, and inside a ball it is below.
        """
        if self.is_box:
            return self.vectors.leaf(HINGE_PRODUCT, self.inverse_length_scales), 0.0
        leaf, scale = self.vectors.squared_distance(Coefficient(self.inverse_length_scales), sensitivity=0)
        return leaf, MARGIN / scale.value / scale.value

    def indicator(self) -> Node:
        """1 at the region's pairs, and 0 at every pair that a search of it might not visit."""
        leaf, limit = self.membership_test()
        return ops.is_positive(leaf if self.is_box else ops.ramp(leaf, MARGIN**0.5 / limit))

    def contains(self, other: "Region") -> bool:
        fits_shape = self.is_box or not other.is_box
        scales, others = self.inverse_length_scales, other.inverse_length_scales
        return self.points == other.points and fits_shape and bool(np.all(scales <= others))

    def take(self, rows: Index, columns: Index) -> "Region":
        x, y = self.points[0].take(rows), self.points[1]
        return replace(self, points=(x, x if rows is columns and y is self.points[0] else y.take(columns)))

    def scaled_distances(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The approximate scaled distances for a sample of pairs, to choose a method or to word advice."""
        x, y = self.points[0].values[rows], self.points[1].values[columns]
        with np.errstate(all="ignore"):
            return cdist(
                (x - x[0]) * self.inverse_length_scales,
                (y - x[0]) * self.inverse_length_scales,
                "chebyshev" if self.is_box else "euclidean",
            )


@dataclass(frozen=True)
class Support:
    """A union of regions, and perhaps of the diagonal of k(X)."""

    regions: tuple[Region, ...] = ()
    has_diagonal: bool = False
    #: Whether nearly all of its pairs are kept, so that room can be set aside for them without evaluating any.
    is_tight: bool = True
    _densities: dict[tuple[int, ...], float] = field(default_factory=dict, init=False, compare=False)

    @property
    def is_searchable(self) -> bool:
        return not any(region.vectors.is_sparse for region in self.regions)

    def take(self, rows: Index, columns: Index) -> "Support":
        """The support among some rows and columns. It needs at least one region, since that covers the diagonal too."""
        return Support(tuple(region.take(rows, columns) for region in self.regions))

    def transposed(self) -> "Support":
        return replace(self, regions=tuple(replace(region, points=region.points[::-1]) for region in self.regions))

    def density(self, shape: tuple[int, int], n_sampled: int = _SAMPLED_ROWS) -> float:
        """Roughly the fraction of all pairs that a search visits, from this many rows of each side."""
        if not self.is_searchable:
            return 1.0
        if 0 in shape:
            return 0.0
        if (key := (*shape, n_sampled)) not in self._densities:
            self._densities[key] = float(np.mean(self.scaled_distances(*sample_pairs(shape, n_sampled)) < 1))
        return self._densities[key]

    def is_thin(self, shape: tuple[int, int], n_sampled: int = _SAMPLED_ROWS) -> bool:
        """Whether it holds so few of the pairs that a search pays within one pass, or for a kernel in Python."""
        return self.density(shape, n_sampled) < 0.02

    def loosened(self) -> "Support":
        return replace(self, is_tight=False)

    def scaled_distances(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The least scaled distance over the regions, which is below 1 inside one. The diagonal is ignored."""
        nearest = np.full((len(rows), len(columns)), np.inf)
        for region in self.regions:
            np.fmin(nearest, region.scaled_distances(rows, columns), out=nearest)
        return nearest


def union(supports: Iterable[Support]) -> Support:
    regions: list[Region] = []
    has_diagonal, is_tight = False, True
    for support in supports:
        has_diagonal, is_tight = has_diagonal or support.has_diagonal, is_tight and support.is_tight
        for region in support.regions:
            if not any(kept.contains(region) for kept in regions):
                regions = [kept for kept in regions if not region.contains(kept)] + [region]
    return Support(tuple(regions), has_diagonal, is_tight)


def intersection(supports: list[Support], shape: tuple[int, int]) -> Support:
    """A small support that covers the intersection of these: one of them, or a ball or box built from several."""
    regions = [support.regions[0] for support in supports if len(support.regions) == 1 and support.is_searchable]
    joints = [Support((region,)) for region in _around_all(regions)] if len(regions) > 1 else []
    # One row gives too few pairs to compare sizes. Dask probes with one row, and needs the same answer for all chunks.
    if min(shape) < 2:
        return next((each for each in supports if not each.regions), [*joints, *supports][0]).loosened()
    # A joint region has more features to search, so it must be clearly smaller.
    densities = [each.density(shape) for each in supports] + [1.5 * each.density(shape) for each in joints]
    return [*supports, *joints][int(np.argmin(densities))].loosened()


def _around_all(regions: list[Region]) -> tuple[Region, Region]:
    """A box and a ball, on the features of all the regions together, that hold every pair that is in all of them."""
    left, right = zip(*(region.points for region in regions), strict=True)
    x = Points(np.hstack([points.values for points in left]))
    y = x if left == right else Points(np.hstack([points.values for points in right]))
    vectors = Vectors(x, y, x.n_features)
    widths = [region.vectors.n_features for region in regions]
    scales = [np.full(width, each.inverse_length_scales) / MARGIN for each, width in zip(regions, widths, strict=True)]
    # Each region adds less than 1 to the ball's squared distance, once a box is scaled down by its diagonal.
    diagonals = [width**0.5 if region.is_box else 1 for region, width in zip(regions, widths, strict=True)]
    in_ball = np.concatenate([each / diagonal for each, diagonal in zip(scales, diagonals, strict=True)])
    box = Region(vectors, (x, y), np.concatenate(scales), is_box=True)
    return box, Region(vectors, (x, y), in_ball / len(regions) ** 0.5)


def sample_pairs(shape: tuple[int, int], side: int) -> tuple[np.ndarray, np.ndarray]:
    return sample_indices(shape[0], side, seed=1), sample_indices(shape[1], side, seed=2)


def sample_indices(total: int, count: int, seed: int) -> np.ndarray:
    """Sorted distinct indices, the same at every call."""
    if total <= count:
        return np.arange(total)
    return np.sort(np.random.default_rng(seed).choice(total, count, replace=False))
