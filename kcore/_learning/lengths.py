"""The distances in a set of points, from which length scales start."""

from typing import Any

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel
from kcore._prepare.support import sample_indices
from kcore.kernels.dot_product import Linear
from kcore.kernels.metrics import Euclidean

_PAIRS, _QUERIES, _NEIGHBORS = np.random.default_rng(0).integers(2**62, size=(2, 512)), 32, 4
_FEW_ROWS = 500  # among which sorting is quicker than a search


def typical_length(points: Any, is_per_feature: bool, is_from_origin: bool) -> Any:
    """The length scale, or one for each feature, at which two typical rows are 1 apart.

    For a kernel of inner products, lengths are measured from the origin rather than between rows.
    """
    first, second = (points[rows].astype(np.float64, copy=False) for rows in _PAIRS % points.shape[0])
    differences, columns = abs(first if is_from_origin else first - second), np.ones(points.shape[1])
    if is_per_feature:
        columns = _medians(differences.toarray() if sparse.issparse(points) else differences)
    columns *= _scaled(differences, columns).max() or 1  # so that no square overflows
    norms = np.sqrt(np.ravel((_scaled(differences, columns) ** 2).sum(axis=1)))
    typical = columns * _medians(norms[:, None])
    return typical if is_per_feature else typical[0]


def spacing_of(points: Any, typical: Any) -> float:
    """The distance between neighbouring rows, in units of their `typical_length`."""
    scaled = _scaled(points.astype(np.float64, copy=False), np.full(points.shape[1], typical))
    queries = scaled[sample_indices(scaled.shape[0], _QUERIES, seed=0)]
    if scaled.shape[0] <= _FEW_ROWS and (distances := BoundKernel.quick(Euclidean(), queries, scaled)) is not None:
        nearest = np.sort(distances)[:, :_NEIGHBORS]
    else:
        nearest = Linear().nearest(queries, scaled, neighbors=min(_NEIGHBORS, scaled.shape[0])).distances
    return float(_medians(nearest.reshape(-1, 1))[0]) if nearest.any() else 0.1


def _scaled(points: Any, scales: np.ndarray) -> Any:
    return points @ sparse.diags_array(1 / scales) if sparse.issparse(points) else points / scales


def _medians(values: np.ndarray) -> np.ndarray:
    """Of each column's positive values, so that neither copies nor outliers count. It is 1 where there are none."""
    middle = (len(values) + (values == 0).sum(axis=0) - 1) // 2
    found = np.sort(values, axis=0)[middle, np.arange(values.shape[1])]
    return np.where(found > 0, found, 1)
