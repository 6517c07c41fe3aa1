"""Expected distances to a missing cell, which is a draw from its column's fitted values."""

from typing import Any

import numpy as np

from kcore._lazy import lazy

# Prefix sums of squares have an error of eps / half-width, so intervals narrower than this are summed directly.
_NARROW = 1e14 * float(np.finfo(np.longdouble).eps)


class Marginal:
    """The distribution of a column's fitted value V, as sorted positions and their frequencies."""

    def __init__(self, fitted: dict[str, Any]) -> None:
        self.points, self.frequencies = fitted["points"], fitted["counts"] / fitted["counts"].sum()
        self.is_ordered = fitted["type"] in ("numeric", "ordinal")

    def probability(self, points: np.ndarray) -> np.ndarray:
        """P(V = point)"""
        index = np.searchsorted(self.points, points).clip(max=len(self.points) - 1)
        return np.where(self.points[index] == points, self.frequencies[index], 0)

    @lazy
    def spread(self) -> float:
        """The expected distance between two independent draws."""
        return float(np.sum(self.frequencies * self.distance(self.points)))

    def distance(self, centers: np.ndarray, half_widths: np.ndarray | None = None) -> np.ndarray:
        """E min(|U - V|, 1) for each U that is uniform on center +- half_width."""
        if not self.is_ordered:
            return 1 - self.probability(centers)
        mass, moment = self._mass_and_moment
        below, order = np.empty(len(centers), np.intp), np.argsort(centers)
        below[order] = np.searchsorted(self.points, centers[order])  # in order, it takes a fraction of the time
        distances = centers * (2 * mass[below] - 1) + (moment[-1] - 2 * moment[below])
        if half_widths is not None and len(wide := np.flatnonzero(half_widths)):
            distances[wide] += self._excess(centers[wide], half_widths[wide])
        return np.where((centers < 0) | (centers > 1), 1, distances)

    @lazy
    def _mass_and_moment(self) -> list[np.ndarray]:
        return [self._prefix_sums(power).astype(np.float64) for power in (0, 1)]

    def _prefix_sums(self, power: int) -> np.ndarray:
        terms = self.frequencies.astype(np.longdouble)
        for _ in range(power):
            terms *= self.points
        # Multiples of 2^-50 add up exactly, and what they leave is too small for its rounding errors to build up.
        coarse = (terms * 2.0**50).round() / 2.0**50
        return np.concatenate([[0], np.cumsum(coarse) + np.cumsum(terms - coarse)])

    def _excess(self, centers: np.ndarray, half_widths: np.ndarray) -> np.ndarray:
        """Return E[max(p - |V - m|, 0)^2] / 2p, which a half-width p adds to the distance from the centre m."""
        m, p = centers.astype(np.longdouble), half_widths.astype(np.longdouble)
        first, middle, last = (np.searchsorted(self.points, edge) for edge in (m - p, m, m + p))
        sums = [self._prefix_sums(power) for power in range(3)]

        def squares_about(edge: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
            mass, moment, square = (each[stop] - each[start] for each in sums)
            return square - edge * (2 * moment - edge * mass)

        total = squares_about(m - p, first, middle) + squares_about(m + p, middle, last)
        for cell in np.flatnonzero(half_widths < _NARROW):
            window = slice(first[cell], last[cell])
            total[cell] = self.frequencies[window] @ (p[cell] - np.abs(self.points[window] - m[cell])).clip(min=0) ** 2
        return (total / (2 * p)).astype(np.float64)
