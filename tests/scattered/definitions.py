"""Densities and interpolants, straight from their definitions."""

import functools

import mpmath
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

SHAPES = {
    "gaussian": lambda r, lib: lib.exp(-r * r / 2),
    "exponential": lambda r, lib: lib.exp(-r),
    "tophat": lambda r, lib: 1 + 0 * r,
    "epanechnikov": lambda r, lib: 1 - r * r,
    "linear": lambda r, lib: 1 - r,
    "cosine": lambda r, lib: lib.cos(lib.pi * r / 2),
}
WIDE = {"gaussian": lambda r: -r * r / 2, "exponential": np.negative}


@functools.cache
def log_integral(shape, n_dims):
    """By quadrature, about the integrand's peak."""
    peak = {"gaussian": (n_dims - 1) ** 0.5, "exponential": n_dims - 1}.get(shape, 0)
    pieces = [0, peak, 2 * peak + 10, mpmath.inf] if shape in WIDE else [0, 1 - 1 / (n_dims + 1), 1]
    radial = mpmath.quad(lambda r: r ** (n_dims - 1) * SHAPES[shape](r, mpmath), pieces)
    return float(mpmath.log(radial * 2 * mpmath.pi ** (n_dims / 2) / mpmath.gamma(n_dims / 2)))


def great_circle(A, B):
    (lat, lon), (other_lat, other_lon) = A.T[..., None], B.T
    haversine = (
        np.sin((lat - other_lat) / 2) ** 2 + np.cos(lat) * np.cos(other_lat) * np.sin((lon - other_lon) / 2) ** 2
    )
    return 2 * np.arcsin(np.sqrt(haversine))


@np.errstate(all="ignore")
def log_density(queries, X, bandwidth, shape="gaussian", weights=None, distances=cdist):
    r, weights = distances(queries, X) / bandwidth, np.ones(len(X)) if weights is None else weights
    logs = WIDE[shape](r) if shape in WIDE else np.where(r < 1, np.log(SHAPES[shape](r, np)), -np.inf)
    sums = logsumexp(logs + np.log(weights), axis=1) - np.log(weights.sum())
    return sums - log_integral(shape, X.shape[1]) - X.shape[1] * np.log(bandwidth)


def surface(X):
    """A smooth function on the points' bounding box."""
    unit = (X - X.min(axis=0)) / np.ptp(X, axis=0).max()
    return np.sin(5 * unit.sum(axis=1)) * np.cos(3 * unit[:, 0])
