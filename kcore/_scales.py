"""Choosing a kernel's scale from the distances in the data."""

import math
from typing import Any

import numpy as np

from kcore._kernel.parameters import AT_LEAST_ONE, POSITIVE, check_number
from kcore._prepare.sample import Sample
from kcore._prepare.support import sample_indices
from kcore.kernels.compact import Triangular
from kcore.kernels.radial import Power

_SAMPLED_ROWS = 2000
_MAX_SAMPLED_ENTRIES = 4_000_000


def radius_for(X: Any, *, neighbors: float = 50) -> float:
    """Find the Euclidean radius within which a row of X has a given number of neighbours, on average.

    With this radius, `Wendland(radius).sparse(X)` has about `neighbors` entries per row. The average is taken over up
    to 2,000 rows. If many distances are equal, as on a grid, the count is as close as those ties allow.

    Parameters
    ----------
    X : array, list, data frame or sparse matrix
        One point per row.
    neighbors : float
        The average number of rows within the radius, including the row itself.

    Returns
    -------
    float
        The radius.

    Examples
    --------
    >>> radius_for([[0], [1], [2], [3]], neighbors=2.5)
    1.5
    """
    check_number("neighbors", neighbors, AT_LEAST_ONE)
    points = Sample("X", X).shifted_points().values.astype(np.float64, copy=False)
    n, neighbors = points.shape[0], float(neighbors)
    if neighbors > n:
        raise ValueError(f"neighbors must be at most the number of rows of X, {n}, not {neighbors:g}")
    queries = points[sample_indices(n, min(_SAMPLED_ROWS, 1 + int(_MAX_SAMPLED_ENTRIES / neighbors)), seed=0)]
    distances = -Power()(queries, points[sample_indices(n, _SAMPLED_ROWS, seed=1)]).ravel()

    # Use the sample to choose a radius that is almost surely too large, then find all distances within it.
    expected = distances.size * neighbors / n
    rank = int(1.2 * expected + 5 * math.sqrt(expected) + 5)
    bound = 2 * distances.max() if rank >= distances.size else np.partition(distances, rank)[rank]
    if bound == 0:
        raise ValueError(
            f"rows of X have more than {neighbors:g} exact duplicates on average, so no radius is small enough; "
            "merge them first, with numpy.unique(X, axis=0), or ask for more neighbors"
        )
    values = Triangular(float(bound)).sparse(queries, points).data
    fractions, counts = np.unique(np.round(1 - values, 12), return_counts=True)
    best = np.argmin(np.abs(np.cumsum(counts) - neighbors * queries.shape[0]))
    return float(f"{bound * np.append(fractions, 1)[best : best + 2].mean():.11g}")


def median_gamma(X: Any) -> float:
    """Choose a starting value for `RBF`'s gamma by the median heuristic.

    The median is taken over a sample of 2,000 rows. If most rows are equal, 2,000 of the other rows are sampled.

    Parameters
    ----------
    X : array, list, data frame or sparse matrix
        One point per row.

    Returns
    -------
    float
        1 divided by the median squared distance between rows of X that differ.

    Examples
    --------
    >>> median_gamma([[0], [2], [5]]) * 9
    1.0
    """
    points = Sample("X", X).shifted_points().values
    squares, weights = _sampled_squares(points)
    if not len(squares):
        gamma = math.inf
    elif weights is None:
        gamma = 1 / float(np.median(squares))
    else:
        gamma = 1 / float(np.quantile(squares, 0.5, weights=weights, method="inverted_cdf"))
    if not POSITIVE.low <= gamma <= POSITIVE.high:
        raise ValueError("the squared distances in X are beyond the range of float64; rescale the data")
    return gamma


def _sampled_squares(points: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """A sample of the positive squared distances, and how many pairs each stands for (None if all count equally)."""
    n = points.shape[0]
    sample = sample_indices(n, _SAMPLED_ROWS, seed=0)
    squares = -Power(2)(points[sample].astype(np.float64))
    copies = (squares == 0).sum(axis=1)
    if 2 * copies.max(initial=0) <= len(sample) and n:
        squares = squares[np.triu_indices(len(sample), 1)]
        return squares[squares > 0], None

    # If most rows are identical, a sample holds few of the other rows or none, so those are sampled separately.
    usual = sample[copies.argmax()] if n else 0
    others = np.flatnonzero((points != points[np.full(n, usual)]).sum(axis=1))
    if not len(others):
        raise ValueError("X needs at least two rows that differ, to have a median distance")
    chosen = others[sample_indices(len(others), _SAMPLED_ROWS, seed=0)]
    rows, columns = np.triu_indices(1 + len(chosen), 1)
    squares = -Power(2)(points[np.append(usual, chosen)].astype(np.float64))[rows, columns]
    weights = np.where(rows == 0, n - len(others), len(others) / len(chosen))[squares > 0]
    if n <= _SAMPLED_ROWS:  # all pairs are there, and each weight is a count
        return squares[squares > 0].repeat(weights.astype(int)), None
    return squares[squares > 0], weights
