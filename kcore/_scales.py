"""Choosing a kernel's scale from the distances in the data."""

import math
from typing import Any

import numpy as np

from kcore._inputs.sample import Sample
from kcore._plan.support import sample_indices
from kcore.kernels._parameters import AT_LEAST_ONE, POSITIVE, check_number
from kcore.kernels.compact import Triangular
from kcore.kernels.radial import Power

_SAMPLED_ROWS = 2000
_MOST_SAMPLED_ENTRIES = 4_000_000


def radius_for(X: Any, *, neighbors: float = 50) -> float:
    """The Euclidean radius within which a row of X has, on average, this many rows, itself included.

    With it, ``Wendland(radius).sparse(X)`` has about `neighbors` entries a row. The average is taken over up to
    2,000 rows. Where distances tie, as on a grid, the count comes as close as the ties allow.

    Examples
    --------
    >>> radius_for([[0], [1], [2], [3]], neighbors=2.5)
    1.5
    """
    check_number("neighbors", neighbors, AT_LEAST_ONE)
    points = Sample("X", X).points().values.astype(np.float64, copy=False)
    n = points.shape[0]
    if neighbors > n:
        raise ValueError(f"neighbors must be at most the number of rows of X, {n}, not {neighbors}")
    queries = points[sample_indices(n, min(_SAMPLED_ROWS, 1 + int(_MOST_SAMPLED_ENTRIES / neighbors)), seed=0)]
    distances = -Power()(queries, points[sample_indices(n, _SAMPLED_ROWS, seed=1)]).ravel()

    # A radius that is almost surely too large, from the sample; then the exact distances within it.
    expected = distances.size * neighbors / n
    rank = int(1.2 * expected + 5 * math.sqrt(expected) + 5)
    bound = 2 * distances.max() if rank >= distances.size else np.partition(distances, rank)[rank]
    if bound == 0:
        raise ValueError(
            f"rows of X have more than {neighbors} exact duplicates on average, so no radius is small enough; "
            "merge them first, with numpy.unique(X, axis=0), or ask for more neighbors"
        )
    values = Triangular(float(bound)).sparse(queries, points).data
    fractions, counts = np.unique(np.round(1 - values, 12), return_counts=True)
    best = np.argmin(np.abs(np.cumsum(counts) - neighbors * queries.shape[0]))
    return float(f"{bound * np.append(fractions, 1)[best : best + 2].mean():.11g}")


def median_gamma(X: Any) -> float:
    """1 / the median squared distance between rows of X that differ: a start for `RBF`'s gamma.

    The median is taken over up to 2,000 rows.

    Examples
    --------
    >>> median_gamma([[0], [2], [5]]) * 9
    1.0
    """
    points = Sample("X", X).points().values
    rows = points[sample_indices(points.shape[0], _SAMPLED_ROWS, seed=0)].astype(np.float64)
    if not (rows[1:] != rows[:-1]).sum():
        raise ValueError("X needs at least two rows that differ, to have a median distance")
    squares = -Power(2)(rows)[np.triu_indices(rows.shape[0], 1)]
    gamma = 1 / float(np.median(squares[squares > 0])) if squares.any() else math.inf
    if not POSITIVE.low <= gamma <= POSITIVE.high:
        raise ValueError("the squared distances in X are beyond the range of float64; rescale the data")
    return gamma
