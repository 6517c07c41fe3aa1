"""The weighted mean of a kernel around each point of a sample.

A tree keeps the relative error small, but visits every pair that matters. Multipoles take nearly linear time, but their
error is absolute. So multipoles go first where many pairs matter, and the tree redoes the means that are too small.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from kcore._bound import MIN_TOL, BoundKernel, SumsByTree
from kcore._chunks import row_slices
from kcore._lazy import lazy
from kcore._prepare.support import sample_indices
from kcore._solvers.density.shapes import SHAPES
from kcore.kernels.bases import DensityShape

MIN_RTOL = 1e-8
#: Fewer pairs take milliseconds even if none is left out, so they are summed to the last digit.
_FEW_PAIRS = 1 << 22
#: Rough nanoseconds for multipoles, by the dimension: to start, and for each point of either side.
_COSTS = {1: (2e7, 100), 2: (6e7, 400), 3: (4e9, 6000)}
_PER_PAIR = 2.0  # for the tree
_SAMPLED_QUERIES, _SAMPLED_POINTS = 128, 2048


class _Survey(NamedTuple):
    """What a sample of the pairs shows."""

    #: Of the pairs, those that the tree would visit.
    fraction: float
    least_mean: float


class Mixture:
    """The weights are not negative. Under "haversine" the points are unit vectors. It copies neither."""

    def __init__(self, points: np.ndarray, weights: np.ndarray, shape: str, norm: str, bandwidth: float) -> None:
        self.points, self.weights = _with_unit_weight(points, weights)
        self.shape, self.norm, self.bandwidth = shape, norm, bandwidth

    @lazy
    def _tree(self) -> SumsByTree:
        return SumsByTree(self.points, self.weights, self.shape, self.norm, self.bandwidth)

    def log_means(self, queries: np.ndarray, rtol: float = 0, log_atol: float = -math.inf) -> np.ndarray:
        """Each mean is within max(rtol, MIN_RTOL) times itself, plus atol."""
        if not len(queries):
            return np.empty(0)
        if len(queries) * len(self.points) < _FEW_PAIRS:
            return self._tree.logarithms(queries, 1e-15, -math.inf)
        if np.array_equal(queries[:8], self.points[:8]) and np.array_equal(queries, self.points):
            queries = self.points
        rtol = 0.9 * min(max(rtol, MIN_RTOL), 0.5)  # the rest is for rounding
        if (found := self._by_multipoles(queries, rtol, math.exp(min(log_atol, 0)))) is None:
            return self._tree.logarithms(queries, rtol, log_atol)
        if len(faint := np.flatnonzero(np.isnan(found))):
            found[faint] = self._tree.logarithms(queries[faint], rtol, log_atol)
        return found

    @np.errstate(all="ignore")
    def _by_multipoles(self, queries: np.ndarray, rtol: float, atol: float) -> np.ndarray | None:
        """With NaN where the error may be too large; or None if the tree is quicker. It is so for a flat kernel."""
        has_series = self.norm in ("euclidean", "haversine") or self.points.shape[1] == 1
        if self.points.shape[1] not in _COSTS or not has_series or self.shape == "tophat":
            return None
        if not 1e-20 < self.bandwidth < 1e20 or not self._could_repay(len(queries), 1):
            return None
        is_near = slice(None) if queries is self.points else self._are_near(queries)
        near = queries if queries is self.points else queries[is_near]
        if not len(near) or not self._could_repay(len(near), (survey := self._survey(near)).fraction):
            return None
        # The weights add up to 1, so no mean is further off than one value of the kernel may be.
        tol = min(max(rtol * survey.least_mean / 4, atol / 2, MIN_TOL), 1e-4)
        kernel = DensityShape(self.shape, bandwidth=self.bandwidth, is_on_sphere=self.norm == "haversine")
        operator = BoundKernel.of(kernel, near, None if near is self.points else self.points).operator(tol)
        if operator.quick_cost() > self._cost_by_tree(len(near), survey.fraction):
            return None
        means, found = operator @ self.weights, np.full(len(queries), np.nan)
        found[is_near] = np.where(means - tol > max(0, tol - atol) / rtol, np.log(means), np.nan)
        return found

    def _cost_by_tree(self, n_queries: int, fraction: float) -> float:
        per_pair = _PER_PAIR / 3 if self.shape in ("epanechnikov", "linear") else _PER_PAIR
        return n_queries * (500 + fraction * len(self.points) * per_pair)

    def _could_repay(self, n_queries: int, fraction: float) -> bool:
        to_start, per_point = _COSTS[self.points.shape[1]]
        per_point *= 3 if SHAPES[self.shape].is_compact else 1
        return to_start + per_point * (n_queries + len(self.points)) < self._cost_by_tree(n_queries, fraction)

    @property
    def _reach(self) -> float:
        """The distance at which the kernel falls to about 1e-11."""
        return self.bandwidth * {"gaussian": 7, "exponential": 25}.get(self.shape, 1)

    def _are_near(self, queries: np.ndarray) -> np.ndarray:
        """The others' means are too small for multipoles."""
        is_near = np.ones(len(queries), bool)
        for asked, given in zip(queries.T, self.points.T, strict=True):
            is_near &= (given.min() - self._reach <= asked) & (asked <= given.max() + self._reach)
        return is_near

    def _survey(self, queries: np.ndarray) -> _Survey:
        rows = sample_indices(len(queries), _SAMPLED_QUERIES, seed=1)
        columns = sample_indices(len(self.points), _SAMPLED_POINTS, seed=2)
        differences = map(np.subtract.outer, queries[rows].T, self.points[columns].T)
        distances, weights = np.sqrt(sum(map(np.square, differences))), self.weights[columns]
        means = np.exp(SHAPES[self.shape].log_at(distances / self.bandwidth).clip(-100)) @ weights / weights.sum()
        # Where a mean is less than a few points' weight, few points lie near, and the tree is quick.
        return _Survey(float((distances < self._reach).mean()), max(float(means.min()) / 10, 4 / len(self.points)))


def log_means_of_all_pairs(
    distances: Callable[[np.ndarray, np.ndarray], np.ndarray],
    queries: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    shape: str,
    bandwidth: float,
) -> np.ndarray:
    """For a metric that the tree doesn't know."""
    points, weights = _with_unit_weight(points, weights)
    found, log_weights = np.empty(len(queries)), np.log(weights)
    for some in row_slices(len(queries), len(points), 1 << 17):
        found[some] = logsumexp(SHAPES[shape].log_at(distances(queries[some], points) / bandwidth) + log_weights, 1)
    return found


def _with_unit_weight(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points that have weight, and their fractions of it."""
    fractions = weights / weights.max()
    fractions /= fractions.sum()
    return (points, fractions) if fractions.all() else (points[fractions > 0], fractions[fractions > 0])
