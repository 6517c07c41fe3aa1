"""Where a kernel can be non-zero, or above a threshold."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from kcore._core.codes import Term
from kcore._plan import ops
from kcore._plan.nodes import Leaf, Node
from kcore._plan.points import Index, Points
from kcore._plan.vectors import Vectors

#: Searches reach this much further than the support, so that rounding never loses a pair.
MARGIN = 1 + 1e-5


@dataclass(frozen=True, eq=False)
class Region:
    """The pairs with |slopes (x - y)| < 1: in the Euclidean norm a ball, and in the maximum norm a box."""

    vectors: Vectors
    slopes: float | np.ndarray
    is_box: bool = False
    #: The CAPPED leaf of which this is one feature's reach, if it is.
    feature_of: Leaf | None = None

    def gauge(self) -> tuple[Leaf, float]:
        """A leaf that a compact kernel's plan has too, and a limit: it is above that in a box, and below in a ball."""
        if self.is_box:
            return self.vectors.leaf(Term.HINGE_PRODUCT, self.slopes), 0.0
        leaf, scale = self.vectors.squared_distance(self.slopes, sensitivity=0)
        return leaf, MARGIN / scale / scale

    def indicator(self) -> Node:
        """1 at the region's pairs, and 0 at every pair that a search of it might not visit."""
        leaf, limit = self.gauge()
        return ops.is_positive(leaf if self.is_box else ops.ramp(leaf, MARGIN**0.5 / limit))

    def contains(self, other: "Region") -> bool:
        fits_shape = self.is_box or not other.is_box
        return self.vectors is other.vectors and fits_shape and bool(np.all(self.slopes <= other.slopes))

    def take_rows(self, rows: Index) -> "Region":
        return replace(self, vectors=Vectors(self.vectors.x.take(rows), self.vectors.y))

    def scaled_distances(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Roughly |slopes (x - y)| on a sample, for choices and advice."""
        x, y = self.vectors.x.values[rows], self.vectors.y.values[columns]
        with np.errstate(all="ignore"):
            return cdist(
                (x - x[0]) * self.slopes, (y - x[0]) * self.slopes, "chebyshev" if self.is_box else "euclidean"
            )


@dataclass(frozen=True)
class Support:
    """A union of regions, and perhaps of the diagonal of k(X)."""

    regions: tuple[Region, ...] = ()
    has_diagonal: bool = False
    #: Whether nearly all of its pairs are kept, so that room can be set aside for them without evaluating any.
    is_tight: bool = True

    @property
    def is_searchable(self) -> bool:
        return not any(region.vectors.is_sparse for region in self.regions)

    def take_rows(self, rows: Index) -> "Support":
        """For a support with a region, which holds the diagonal too."""
        return Support(tuple(region.take_rows(rows) for region in self.regions))

    def loosened(self) -> "Support":
        return replace(self, is_tight=False)

    def scaled_distances(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Below 1 inside a region. The diagonal is too thin to count."""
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


def around_all(regions: list[Region]) -> tuple[Region, Region]:
    """A box and a ball, on the features of all the regions together, that hold every pair that is in all of them."""
    x = Points(np.hstack([region.vectors.x.values for region in regions]))
    is_square = all(region.vectors.x is region.vectors.y for region in regions)
    vectors = Vectors(x, x if is_square else Points(np.hstack([region.vectors.y.values for region in regions])))
    widths = [region.vectors.n_features for region in regions]
    slopes = [np.full(width, region.slopes) / MARGIN for region, width in zip(regions, widths, strict=True)]
    # Each region adds less than 1 to the ball's squared distance, once a box is scaled down by its diagonal.
    diagonals = [width**0.5 if region.is_box else 1 for region, width in zip(regions, widths, strict=True)]
    in_ball = np.concatenate([each / diagonal for each, diagonal in zip(slopes, diagonals, strict=True)])
    return Region(vectors, np.concatenate(slopes), is_box=True), Region(vectors, in_ball / len(regions) ** 0.5)


def sample_indices(total: int, count: int, seed: int) -> np.ndarray:
    """Sorted distinct indices, the same at every call."""
    if total <= count:
        return np.arange(total)
    return np.sort(np.random.default_rng(seed).choice(total, count, replace=False))
