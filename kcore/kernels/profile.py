"""A user's function of the distance as NumPy runs it, and the distances at which a stand-in for it is tested."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kcore._graph.piecewise import power_law, slopes_at

#: Distances at which the function is tested for being element-wise, as fractions of the largest. The second set has
#: another order, length, range, mean and median.
_PROBES, _SECOND_PROBES = np.array([0, 1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 0.6, 1]), slice(-2, 2, -1)
_THREE_DIGITS = np.arange(100.0, 1000)


@dataclass(frozen=True)
class Profile:
    """The user's function, wrapped in checks of what it returns."""

    function: Callable[[np.ndarray], Any]
    is_compact: bool

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        return self._on_support(self._call, distances)

    def checked(self, distances: np.ndarray) -> np.ndarray:
        """Return the values at distances that the data has, or raise an error that says what is wrong with them."""
        values = self._on_support(self._call_and_test, distances.ravel()).reshape(distances.shape)
        if np.isnan(values).any():
            distance = float(distances[np.isnan(values)].min())
            remedy = "np.where(r == 0, its limit, ...)" if distance == 0 else "np.where, or set compact=True"
            raise ValueError(f"Radial's function returned NaN at distance {distance!r}. Give it a value with {remedy}.")
        return values

    def slopes(self, distances: np.ndarray) -> np.ndarray:
        """Return r f'(r) at each distance r."""
        values = self.checked(distances)  # a gradient contraction never computes the values, so check them here
        try:
            law = power_law(self, max(1, distances.max()))
        except Exception:  # the function need not be defined beyond the data's range
            law = power_law(self, distances.max())
        return slopes_at(self, distances.ravel(), values.ravel(), law).reshape(distances.shape)

    def of_squares(self, squares: np.ndarray) -> np.ndarray:
        return self(np.sqrt(squares))

    @np.errstate(all="ignore")
    def _on_support(self, call: Callable[[np.ndarray], np.ndarray], distances: np.ndarray) -> np.ndarray:
        if not self.is_compact:
            return call(np.minimum(distances, sys.float_info.max)).astype(np.float64, copy=False)
        values, is_inside = np.zeros(len(distances)), distances < 1
        if is_inside.any():
            values[is_inside] = call(distances[is_inside])
        return values

    def _call(self, distances: np.ndarray) -> np.ndarray:
        try:
            result = self.function(distances.copy())  # a copy, since the function may change its argument
        except Exception as error:
            error.add_note(
                f"Radial called its function with {_described(distances)}. It must work on a whole array at once: "
                "use NumPy's functions, and np.where instead of if."
            )
            raise
        values = np.array(result)  # a copy, since the function may reuse its buffer
        if values.shape != distances.shape or values.dtype.kind not in "biuf":
            raise ValueError(
                f"Radial's function must return one real number for each distance, but for {_described(distances)}, "
                f"it returned {values.dtype} of shape {values.shape}"
            )
        return np.where(result.mask, np.nan, values) if np.ma.is_masked(result) else values

    def _call_and_test(self, distances: np.ndarray) -> np.ndarray:
        values, mismatch = self._call(distances), None
        with suppress(Exception):  # the function need not be defined at distances that the data lacks
            mismatch = self._dependence(distances, values.dtype.kind in "iu")
        if mismatch is not None:
            raise ValueError(
                "Radial's function must be element-wise, but at distance {!r} it returned {!r} in one array and {!r} "
                "in another. Compute a statistic such as np.median(r) beforehand, and pass it as length_scale. Give "
                "np.vectorize the option otypes=[float], or it takes the type of its first value.".format(*mismatch)
            )
        return values

    def _dependence(self, distances: np.ndarray, are_integers: bool) -> tuple[float, float, float] | None:
        """Find a distance whose value depends on the others in the array."""
        probes = _PROBES * (distances.max() or 0.9)
        if are_integers:  # the first value may have set the type, so it stays the first
            probes = np.append(distances[:: 1 + len(distances) // 16], probes)
        together = self._call(probes)
        if together.dtype.kind in "iu":
            return _mismatch(probes, together, np.array([self._call(one)[0] for one in probes[:, None]]))
        return _mismatch(probes[_SECOND_PROBES], together[_SECOND_PROBES], self._call(probes[_SECOND_PROBES]))


def _mismatch(distances: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[float, float, float] | None:
    """The tolerance allows for a quadrature or a matrix product, whose errors depend on the array."""
    if first.tobytes() == second.tobytes():
        return None
    first, second = first.astype(float), second.astype(float)
    size = abs(first[np.isfinite(first)]).max(initial=0)
    wrong = np.flatnonzero(~np.isclose(first, second, rtol=0, atol=1e-6 * size, equal_nan=True))
    return (float(distances[wrong[0]]), float(first[wrong[0]]), float(second[wrong[0]])) if len(wrong) else None


def _described(distances: np.ndarray) -> str:
    if len(distances) == 1:
        return f"an array of one distance, {float(distances[0])!r}"
    return f"an array of {len(distances):,} distances, from {distances.min():.6g} to {distances.max():.6g}"


def round_numbers(limit: float) -> np.ndarray:
    """Return 0, `limit`, and the numbers of three digits in some decades below it, where people put features."""
    top = math.floor(math.log10(max(limit, 1e-15)))
    exponents = range(min(top, 1) - 5, top - 1)[-12:]
    decades = [_THREE_DIGITS * 10.0**n if n >= 0 else _THREE_DIGITS / 10.0**-n for n in exponents]
    numbers = np.concatenate([[0], *decades])
    return np.append(numbers[numbers < limit], limit)


def multiples(sample: np.ndarray, limit: float, max_count: int) -> np.ndarray:
    """If a sorted sample of distinct numbers holds only multiples of a step, return its multiples up to `limit`."""
    differences = np.diff(sample)
    differences = differences[differences > 1e-10 * sample[-1]]  # smaller ones are rounding errors
    ratios = differences / differences.min(initial=np.inf)
    if not len(ratios) or np.any(abs(ratios - ratios.round()) > 1e-3):
        return np.empty(0)
    step = (sample[-1] - sample[0]) / ratios.round().sum()
    return step * np.arange(min(max_count, limit / step + 1e-3))
