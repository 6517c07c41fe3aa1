"""The distances in a set of points, from which length scales start."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kcore._prepare.support import sample_indices
from kcore.kernels.dot_product import Linear

_PAIRS, _QUERIES, _NEIGHBORS = 512, 32, 4


class Lengths(NamedTuple):
    #: The length scale, or one for each feature, at which two typical rows are 1 apart.
    typical: Any
    #: The distance between neighbouring rows, in those units.
    spacing: float

    @classmethod
    def of(cls, points: Any, is_per_feature: bool, is_from_origin: bool) -> "Lengths":
        """For a kernel of inner products, lengths are measured from the origin rather than between rows."""
        points, rng = points.astype(np.float64, copy=False), np.random.default_rng(0)
        first, second = (points[rows] for rows in rng.integers(points.shape[0], size=(2, _PAIRS)))
        differences, columns = abs(first if is_from_origin else first - second), np.ones(points.shape[1])
        if is_per_feature:
            columns = _medians(differences.toarray() if sparse.issparse(points) else differences)
        columns *= _scaled(differences, columns).max() or 1  # so that no square overflows
        norms = np.sqrt(np.ravel((_scaled(differences, columns) ** 2).sum(axis=1)))
        typical = columns * _medians(norms[:, None])
        scaled = _scaled(points, typical)
        queries = scaled[sample_indices(scaled.shape[0], _QUERIES, seed=0)]
        nearest = Linear().nearest(queries, scaled, neighbors=min(_NEIGHBORS, scaled.shape[0])).distances
        spacing = float(_medians(nearest.reshape(-1, 1))[0]) if nearest.any() else 0.1
        return cls(typical if is_per_feature else typical[0], spacing)


def _scaled(points: Any, scales: np.ndarray) -> Any:
    return points @ sparse.diags_array(1 / scales) if sparse.issparse(points) else points / scales


def _medians(values: np.ndarray) -> np.ndarray:
    """Of each column's positive values, so that neither copies nor outliers count. It is 1 where there are none."""
    middle = (len(values) + (values == 0).sum(axis=0) - 1) // 2
    found = np.sort(values, axis=0)[middle, np.arange(values.shape[1])]
    return np.where(found > 0, found, 1)
