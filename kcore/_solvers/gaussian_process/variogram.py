"""The empirical variogram (Matheron 1963): half the mean squared difference of y, by the distance between rows."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from kcore._kernel.units import PartInputs
from kcore._prepare.rows import take_rows
from kcore._prepare.sample import Sample
from kcore.kernels.base import Kernel

_PAIRS, _PAIRS_TO_COUNT, _PAIRS_FOR_KERNEL = 2_000_000, 200_000, 1000
_MIN_GROUP = 16
_BINS, _MIN_PAIRS_TO_SPLIT, _MAX_SPLITS = 15, 200, 8


class Lag(NamedTuple):
    """The pairs of rows in one bin."""

    first: np.ndarray
    second: np.ndarray
    distances: np.ndarray

    def semivariance(self, y: np.ndarray) -> float:
        return float(np.square(y[self.first] - y[self.second]).mean() / 2)

    def under(self, kernel: Any, sample: Sample) -> tuple[float, float]:
        """The mean distance of some of the pairs, and the semivariance that the kernel expects of them."""
        some = np.argsort(self.distances)[:: math.ceil(len(self.first) / _PAIRS_FOR_KERNEL)]
        first, second = (take_rows(sample, rows[some], shares_objects=True) for rows in self[:2])
        expected = (kernel.diag(first) + kernel.diag(second)) / 2 - kernel(first, second).diagonal()
        return float(self.distances[some].mean()), float(expected.mean())


def places_of(sample: Sample, kernel: Any) -> np.ndarray:
    """The coordinates in which the kernel's stationary parts measure distances, or else all the columns."""
    every: list[np.ndarray] = []
    for each in PartInputs(kernel, sample).of_distances() if isinstance(kernel, Kernel) else ():
        own = each.points().dense()
        if not any(np.array_equal(own, known) for known in every):
            every.append(own)
    try:
        return np.hstack(every or [sample.points().dense()], dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "A variogram needs places whose columns are finite numbers. Pass only those columns as X, or a stationary "
            "kernel that chooses them with .on()."
        ) from error


def lags_of(places: np.ndarray, n_bins: int | None, reach: float | None) -> list[Lag]:
    """Those that hold any pair. By default the first bin is halved, or a short range would hide in it."""
    extent = math.hypot(*np.ptp(places, axis=0))
    unit = 2.0 ** math.frexp(extent)[1]  # so that squares neither overflow nor underflow
    places = (places - places.min(axis=0)) / unit
    rng = np.random.default_rng(0)
    first = rng.integers(len(places), size=min(len(places) ** 2, _PAIRS_TO_COUNT))
    typical = _distances(places, first, (first + rng.integers(1, len(places), len(first))) % len(places))
    reach = float(np.quantile(typical, 0.5, method="higher")) or 1.0 if reach is None else reach / unit
    first, second = _pairs_within(places, reach, (np.count_nonzero(typical <= reach) + 1) / len(typical), rng)
    distances = _distances(places, first, second)
    edges = list(np.linspace(0, reach, (n_bins or _BINS) + 1)[1:-1])
    for _ in range(0 if n_bins else _MAX_SPLITS):
        if np.count_nonzero(distances <= edges[0] / 2) >= _MIN_PAIRS_TO_SPLIT:
            edges.insert(0, edges[0] / 2)
    bins = np.searchsorted(edges, distances)
    members = np.split(np.argsort(bins, kind="stable"), np.cumsum(np.bincount(bins))[:-1])
    return [Lag(first[some], second[some], distances[some] * unit) for some in members if len(some)]


def _distances(places: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = np.zeros(len(first))
    for column in places.T:
        squares += np.square(column[first] - column[second])
    return np.sqrt(squares)


def _pairs_within(places: np.ndarray, reach: float, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """All of them or, if they are too many, those within random groups of rows, so that each has the same chance."""
    size = max(int(2 * _PAIRS / len(places) / fraction), _MIN_GROUP)
    rows = rng.permutation(len(places))[: int(2 * _PAIRS / size / fraction) + size]
    groups = np.arange(len(rows)) % math.ceil(len(rows) / size)
    reach = min(reach * (1 + 1e-12), 1)  # a distance of exactly the reach counts, however it is rounded
    tree = KDTree(np.column_stack([places[rows], 2 * groups]), balanced_tree=False)
    return rows[tree.query_pairs(reach, output_type="ndarray")].T
