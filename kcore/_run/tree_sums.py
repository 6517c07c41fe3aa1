"""Sums of a density's kernel over a k-d tree. They keep their relative accuracy however small they are."""

import math

import numpy as np

from kcore._core.densities import TreeSums
from kcore._core.search import Tree
from kcore._threads import get_num_threads

#: From here on, series for the tree's nodes repay their cost.
MANY_QUERIES = 600


class SumsByTree:
    """The weights are positive, and add up to 1. Under "haversine" the points are unit vectors."""

    def __init__(self, points: np.ndarray, weights: np.ndarray, shape: str, norm: str, bandwidth: float) -> None:
        # A power of 2 changes no comparison with the bandwidth, and keeps the squares in range.
        self._exponent = 0 if norm == "haversine" or 1e-20 < bandwidth < 1e20 else -math.frexp(bandwidth)[1]
        self._points, self._tree = points, self._tree_on(points)
        if self._exponent and not np.isfinite(self._tree.boxes[1]).all():
            raise ValueError(f"the data is over 1e308 times the bandwidth, which is {bandwidth!r}")
        self._sums = TreeSums(self._tree, weights, shape, norm, math.ldexp(bandwidth, self._exponent))

    def logarithms(self, queries: np.ndarray, rtol: float, log_atol: float) -> np.ndarray:
        tree = self._tree if queries is self._points else self._tree_on(queries)
        with_series = min(len(queries), len(self._points) // 4) >= MANY_QUERIES
        return self._sums.logarithms(tree, rtol, log_atol, with_series, get_num_threads)

    def _tree_on(self, points: np.ndarray) -> Tree:
        if self._exponent:
            with np.errstate(over="ignore"):
                points = np.ldexp(points, self._exponent)
        return Tree(points, np.ones(points.shape[1]), get_num_threads, points.shape[1] > 3)
