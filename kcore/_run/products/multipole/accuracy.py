"""The errors that a block may have."""

import math
from typing import NamedTuple

import numpy as np

from kcore._prepare.support import sample_pairs
from kcore._run.products.profiles import Profile

#: The least tolerance that a series can meet. It is also that of a product that must be as accurate as the kernel.
MIN_TOL = 2e-13
_ROUNDING = 2e-14  # of a fitted series, relative to the function
#: Probes can miss the largest error by this factor.
_MARGIN = 2
_ON_A_LINE = 0.2  # a product there has so few terms that its size is much a matter of luck


class Bounds(NamedTuple):
    """On the largest error in a block, and on the root of their mean square."""

    largest: np.ndarray
    typical: np.ndarray


class ToTolerance:
    """Each error is small beside the kernel's largest value, and their sums are small beside those of its values.

    Sizes come from real entries of the matrix. A narrow kernel's are underestimated, which only costs time. They count
    the variation along a row alone, since weights that add up to 0 cancel the rest.
    """

    is_exact = False

    @np.errstate(all="ignore")
    def __init__(self, profile: Profile, tol: float, max_error: float) -> None:
        x, y, weights = profile.distance.x, profile.distance.y, profile.distance.weights
        rows, columns = sample_pairs((len(x), len(y)), max(128, math.isqrt(max(len(x), len(y))) // 2))
        squares = np.zeros((len(rows), len(columns)))
        for axis, weight in enumerate(weights):
            squares += np.square(weight * np.subtract.outer(x[rows, axis], y[columns, axis], dtype=np.float64))
        values, on_diagonal = profile(squares), 1 / len(x) if x is y else 0
        #: Some of the data's own squared distances.
        self.squares = squares[:8].ravel()
        own, means = profile(np.zeros(1))[0] if on_diagonal else values[0, 0], values.mean(axis=1, keepdims=True)
        self.peak = max(abs(own), np.abs(values).max()) or 1e-300
        deviations, own_deviation = (values - means) / self.peak, abs(own - means.mean()) / self.peak if x is y else 0
        self.spread = math.sqrt(np.square(deviations).mean() + on_diagonal * own_deviation**2)
        self.mean_size = (np.abs(values).mean() + on_diagonal * abs(own)) / self.peak
        variation = self.peak * min(1, max(own_deviation, np.ptp(deviations)))
        self.largest = min(tol * variation, max_error) / _MARGIN
        self.tol = tol * (_ON_A_LINE if len(weights) == 1 else 1) / _MARGIN

    def bounds(self, values: np.ndarray, fraction: float) -> Bounds:
        """For blocks that have these values, by row, and together cover this fraction of the matrix."""
        # Errors add up as the root of their number under random signs, but as their number under equal ones.
        typical = self.tol * self.peak * min(self.spread / math.sqrt(fraction), 2 * self.mean_size / fraction)
        return Bounds(*(np.full(len(values), max(each, _ROUNDING * self.peak)) for each in (self.largest, typical)))


class ToRounding:
    """Each error is small beside the value itself, or that at 0, as the kernel's own errors are."""

    is_exact, squares = True, np.empty(0)

    def __init__(self, profile: Profile) -> None:
        self.at_zero = abs(profile(np.zeros(1))[0])

    def bounds(self, values: np.ndarray, fraction: float) -> Bounds:
        sizes = np.abs(values)
        floor = self.at_zero or sizes.max(axis=1).clip(max=1)
        largest = MIN_TOL / _MARGIN * np.maximum(sizes.min(axis=1), floor)
        return Bounds(largest, largest)


Accuracy = ToTolerance | ToRounding
