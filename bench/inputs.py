"""Seeded synthetic inputs."""

import math

import numpy as np
from scipy import sparse

from tests.support.shared import load_data


def normal_pair(n_features=16, dtype=np.float64, rows=(4000, 4000)):
    rng = np.random.default_rng(0)
    return tuple(rng.standard_normal((n, n_features)).astype(dtype) for n in rows)


def text_like(seed, n_rows=5000, n_words=50_000, per_row=100):
    """Rows of unit length whose words follow Zipf's law, as in TF-IDF matrices."""
    rng = np.random.default_rng(seed)
    frequency = 1 / np.arange(1, n_words + 1)
    vocabulary = np.random.default_rng(n_words).permutation(n_words)  # The same common words for every seed.
    draws = rng.choice(vocabulary, (n_rows, 3 * per_row), p=frequency / frequency.sum())
    words = np.sort([list(dict.fromkeys(row))[:per_row] for row in draws.tolist()]).astype(np.int32)
    weights = rng.random(words.shape)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    indptr = np.arange(0, words.size + 1, per_row, dtype=np.int32)
    return sparse.csr_array((weights.ravel(), words.ravel(), indptr), shape=(n_rows, n_words))


def uniform_points(n, n_features, neighbors):
    """Points in the unit cube, and the radius that gives each about so many neighbours."""
    unit_ball = math.pi ** (n_features / 2) / math.gamma(n_features / 2 + 1)
    return np.random.default_rng(0).random((n, n_features)), (neighbors / (n * unit_ball)) ** (1 / n_features)


def clustered_points(n, neighbors, n_clusters=100):
    """Gaussian clusters in the plane, 400-fold apart in density, and the radius for that mean count."""
    rng = np.random.default_rng(0)
    centers = 10 * rng.random((n_clusters, 2))
    spreads = np.geomspace(0.001, 0.02, n_clusters)
    cluster = rng.integers(n_clusters, size=n)
    X = centers[cluster] + spreads[cluster, None] * rng.standard_normal((n, 2))
    # Two points of one cluster are within a small r of each other with probability r^2 / (4 spread^2).
    return X, math.sqrt(neighbors / (n / n_clusters * np.mean(1 / (4 * spreads**2))))


def spread_points(layout, n, n_features):
    """About a unit wide: uniform, or the world's cities resampled with a jitter of 0.1 degrees, on a map or a globe."""
    rng = np.random.default_rng(0)
    if layout == "uniform":
        return rng.random((n, n_features))
    cities = load_data("world_cities")[["lat", "long"]].to_numpy()
    degrees = cities[rng.integers(len(cities), size=n)] + 0.1 * rng.standard_normal((n, 2))
    if n_features == 2:
        return degrees / 360
    lat, lon = np.radians(degrees.T)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]) / 2
