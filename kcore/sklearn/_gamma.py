"""The gamma that "scale" stands for."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from kcore._prepare.sample import Sample

_FLAT = 1000  # with a variance this many times too large, an RBF kernel is above 0.998 between typical rows


def gamma_by_scale(X: Any, is_stationary: bool) -> float:
    """scikit-learn's 1 / (n_features X.var()).

    That variance includes the differences between the columns' means, which a stationary kernel never sees. Where they
    swamp the rest, as in map coordinates, the kernel would be a constant. They are then left out.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        total_variance = X.shape[1] * float(_variance(X, is_stationary))
    if not math.isfinite(total_variance):
        raise ValueError("gamma='scale' needs the variance of X, which overflows. Scale the data.")
    return 1 / total_variance if total_variance > 0 else 1.0


def _variance(X: Any, is_stationary: bool) -> float:
    if isinstance(X, np.ndarray) and X.dtype == np.float64:
        variance = X.var()
        is_mostly_means = X.mean(axis=0).var() > variance / 2
        if not is_mostly_means:  # the moments are slower, and not needed
            return variance
    means, within = _moments(Sample("X", X))
    variance = within + means.var()
    return within if is_stationary and variance > _FLAT * within > 0 else variance


def _moments(sample: Sample) -> tuple[np.ndarray, float]:
    """The columns' means, and their mean variance. It comes from deviations, which don't cancel far from 0."""
    values, n_rows = sample.shifted_points().values, len(sample)
    if not sparse.issparse(values):
        deviations = values - values[0]  # so that a constant column has no variance at all
        offsets = deviations.mean(axis=0)
        deviations -= offsets
        return sample.floats().values[0] + offsets, np.einsum("ij,ij->", deviations, deviations) / values.size
    means = values.sum(axis=0) / n_rows
    n_zeros = n_rows - np.bincount(values.indices, minlength=len(means))
    squares = np.square(values.data - means[values.indices]).sum() + n_zeros @ means**2
    return means, squares / n_rows / len(means)
