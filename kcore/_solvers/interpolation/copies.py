"""Equal points, which would make the equations singular, or nearly so."""

from typing import NamedTuple

import numpy as np

_ROUNDING = 1e-12


class Merged(NamedTuple):
    #: The first row of each site.
    rows: np.ndarray
    values: np.ndarray
    smoothing: np.ndarray


def merged(points: np.ndarray, values: np.ndarray, smoothing: np.ndarray, keeps_noisy: bool) -> Merged | None:
    """One site for each group of equal points, which has the same interpolant. None if no two are equal.

    If it `keeps_noisy`, points that have smoothing stay apart.
    """
    column = np.sort(points[:, 0])
    if not np.count_nonzero(column[1:] == column[:-1]):
        return None
    order = np.lexsort(points.T if not keeps_noisy else (smoothing > 0, *points.T))
    starts = np.append(True, np.diff(points[order], axis=0).any(axis=1) | (keeps_noisy & (smoothing[order[1:]] > 0)))
    if starts.all():
        return None
    firsts, site_of = np.flatnonzero(starts), starts.cumsum() - 1
    values, smoothing = values[order], smoothing[order]
    least = np.minimum.reduceat(smoothing, firsts)
    # Each value counts with the inverse of its smoothing, so one without any is the site's.
    weights = np.divide(least[site_of], smoothing, out=np.ones(len(order)), where=smoothing > 0)
    totals = np.add.reduceat(weights, firsts)
    means = np.add.reduceat(weights[:, None] * values, firsts) / totals[:, None]
    differs = (np.abs(values - means[site_of]) > _ROUNDING * np.abs(values).max(axis=0)).any(axis=1) & (smoothing == 0)
    if differs.any():
        (exact,) = np.nonzero((site_of == site_of[differs.argmax()]) & (smoothing == 0))
        first, other = order[exact[[0, np.abs(values[exact] - values[exact[0]]).max(axis=1).argmax()]]]
        raise np.linalg.LinAlgError(
            f"Singular matrix. Rows {first} and {other} of `y` are the same point, but have different values in `d`, "
            "so nothing passes through both. Pass `smoothing` above 0, or average such rows first."
        )
    rows = np.minimum.reduceat(order, firsts)
    as_given = np.argsort(rows)
    return Merged(rows[as_given], means[as_given], (least / totals)[as_given])
