"""A function of one number t >= 0 as a table of polynomials, which src_c/piecewise.h evaluates.

The exponent of t and the first four bits of its mantissa give the number of its cell. So cells shrink towards 0, and
can fit a power such as t^0.8. Each cell has a polynomial of degree 7 in u, which runs from -1/32 at the cell's start to
1/32 at its end. A cell whose polynomial misses the function is split into 16, by the next four bits. Repeated splits
close in on a kink or a jump; at a jump they end in cells that hold one floating-point number each.

A table has rows of 8 numbers, one cache line each:

- The first row has the starts of the first and the last cell. Those two cells also serve all smaller and all larger t.
- Then come the cells in order, and after them those from splits. A cell's row has its coefficients, lowest first. If
  the cell is split, it has NaN instead, and then the position of its first part among the cells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

Function = Callable[[np.ndarray], np.ndarray]

#: Tables start at this power of 2 or above it.
MIN_EXPONENT = -850
#: A cell's largest error, relative to the function's size. It leaves most of the promised 1e-12 for errors in t itself.
_TOLERANCE = 1e-13
_MAX_CELLS = 40_000
#: Cells always cover t from this power of 2 on, since a bump could hide between the probes of a flat stretch.
_ALWAYS_COVERED = -40
_COEFFICIENTS, _SPLIT_BITS = 8, 4
_PARTS, _CELL_SHIFT, _HALF_WIDTH = 1 << _SPLIT_BITS, 52 - _SPLIT_BITS, 1 / 32
_SLOPE_LEVELS = 6  # the levels of splits that slopes use; in narrower cells, a slope would be mostly rounding error
#: Slopes near 0 are extrapolated down to this power of 2.
_MIN_SLOPE_EXPONENT = -300

# Polynomials go through the odd ones of these Chebyshev points, and are checked at the even ones.
_NODES = -np.cos(np.linspace(0, np.pi, 2 * _COEFFICIENTS + 1))
_POWERS = np.arange(_COEFFICIENTS)
_FIT = np.linalg.inv(polynomial.polyvander(_NODES[1::2], _COEFFICIENTS - 1))
_AT_CHECKS = polynomial.polyvander(_NODES[::2], _COEFFICIENTS - 1)


@dataclass(frozen=True, eq=False)
class Table:
    rows: np.ndarray
    #: Gives the rows of the table for t f'(t).
    slopes: Callable[[], np.ndarray]
    #: Bounds that the function stays within. The polynomials' errors could take them past these.
    low: float
    high: float
    #: The largest factor by which the function magnifies a relative error in t; inf unless the function is smooth.
    sensitivity: float
    #: Whether the function equals its value at 0, within tolerance, for all t below 2^MIN_EXPONENT.
    is_flat_at_zero: bool
    #: Whether the function jumps between two neighbouring numbers, so that the last bit of t matters.
    has_jump: bool
    #: The size that errors are relative to, where the function is smaller.
    size: float

    def has_values(self, found: np.ndarray, expected: np.ndarray) -> bool:
        """Whether values that were looked up are the function's, within a few times a cell's tolerance."""
        return bool(np.all(abs(found - expected) <= 4 * _TOLERANCE * np.maximum(self.size, abs(expected))))


class PowerLaw(NamedTuple):
    """f(t) - f(0) as a power of t, below an edge where rounding begins to hide the function's changes."""

    edge: float
    exponent: float
    #: f(t) and t f'(t) at the edge.
    value: float
    slope: float
    #: How far the function is from that value, at most, where the law holds.
    max_deviation: float

    def covers(self, t: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (t <= self.edge) & (abs(values - self.value) <= self.max_deviation)

    def slopes(self, t: np.ndarray) -> np.ndarray:
        return self.slope * (t / self.edge) ** self.exponent


class _Cells(NamedTuple):
    coefficients: np.ndarray
    #: The function at the nodes, and the largest error at the checks relative to its size there.
    values: np.ndarray
    errors: np.ndarray
    #: The value that u would have at t = 0, negated.
    offsets: np.ndarray

    def slopes(self) -> np.ndarray:
        """The coefficients of t f'(t)."""
        scaled = self.coefficients * _POWERS
        return scaled + self.offsets[:, None] * np.roll(scaled, -1, axis=1)


def _start(numbers: np.ndarray, level: int) -> np.ndarray:
    return (numbers << _CELL_SHIFT - _SPLIT_BITS * level).view(np.float64)


def _number(t: np.ndarray, level: int) -> np.ndarray:
    return t.view(np.int64) >> _CELL_SHIFT - _SPLIT_BITS * level


def _fitted(function: Function, numbers: np.ndarray, level: int, min_size: float) -> _Cells:
    starts, ends = _start(numbers, level)[:, None], _start(numbers + 1, level)[:, None]
    nodes = np.minimum(starts + (ends - starts) * ((1 + _NODES) / 2), np.nextafter(ends, 0))
    values = function(nodes.ravel()).reshape(nodes.shape)
    # Rounding errors follow the changes within a cell, which are far smaller than the values. BLAS would start threads.
    changes = values - values[:, _COEFFICIENTS, None]
    coefficients = np.einsum("ij,kj->ik", changes[:, 1::2], _FIT)
    misses = np.einsum("ij,kj->ik", coefficients, _AT_CHECKS) - changes[:, ::2]
    errors = (abs(misses) / np.maximum(min_size, abs(values[:, ::2]))).max(axis=1)
    coefficients[:, 0] += values[:, _COEFFICIENTS]
    offsets = (starts / (ends - starts) + 0.5)[:, 0] * (2 * _HALF_WIDTH)
    return _Cells(coefficients / _HALF_WIDTH**_POWERS, values, errors, offsets)


@np.errstate(all="ignore")
def tabulate(function: Function, top: int, covered_from: int = _ALWAYS_COVERED) -> Table | None:
    """A table from 0 to 2^top, or None if the function isn't finite there, or is too rough for one of bounded size.

    Below 2^covered_from, it is constant wherever that is within tolerance.
    """
    exponents = np.append(np.arange(MIN_EXPONENT, _ALWAYS_COVERED), np.arange(_ALWAYS_COVERED, top + 0.1, 0.125))
    probes = function(np.append(0, 2**exponents))
    at_zero, at_top, probes = probes[0], probes[-1], probes[1:]
    size = size_of(at_zero, probes)
    law = _power_law(2 ** exponents[exponents % 1 == 0], probes[exponents % 1 == 0], size)
    differs = abs(probes - at_zero) > 0.1 * _TOLERANCE * size
    bottom = max(MIN_EXPONENT, int(exponents[differs].min(initial=covered_from)) - 2)
    first, last = _number(np.ldexp(1.0, [bottom, top]), 0)

    # The cells at both ends are constant.
    ends = _fitted(lambda t: np.repeat([at_zero, at_top], len(_NODES)), np.array([first - 1, last]), 0, size)
    inner = _fitted(function, np.arange(first, last), 0, size)
    levels = [_Cells(*(np.concatenate([end[:1], rest, end[1:]]) for end, rest in zip(ends, inner, strict=True)))]
    numbers = np.arange(first - 1, last + 1)
    has_jump = _has_jump(levels[0], numbers, size)
    while (is_split := levels[-1].errors > _TOLERANCE).any():
        numbers = (numbers[is_split, None] * _PARTS + np.arange(_PARTS)).ravel()
        if sum(len(cells.errors) for cells in levels) + len(numbers) > _MAX_CELLS:
            return None
        levels.append(_fitted(function, numbers, len(levels), size))
        has_jump |= _has_jump(levels[-1], numbers, size)
    if not all(np.isfinite(cells.coefficients).all() and np.isfinite(cells.errors).all() for cells in levels):
        return None

    span = _start(np.array([first - 1, last]), 0)
    values = np.concatenate([cells.values for cells in levels])
    for_slopes = [cells._replace(values=values[:0]) for cells in levels[:_SLOPE_LEVELS]]
    return Table(
        _rows(span, levels, [cells.coefficients for cells in levels]),
        cache(partial(_slope_rows, span, for_slopes, law)),
        low=at_zero if values.min() == at_zero else 0 if values.min() >= 0 else -np.inf,
        high=at_zero if values.max() == at_zero else 0 if values.max() <= 0 else np.inf,
        sensitivity=_sensitivity(levels[0], size) if len(levels) == 1 and not has_jump else np.inf,
        is_flat_at_zero=bottom > MIN_EXPONENT,
        has_jump=has_jump,
        size=size,
    )


def size_of(at_zero: float, values: np.ndarray) -> float:
    """The size that a function's errors are relative to, wherever it is smaller than that."""
    return max(1e-280, abs(at_zero), min(1, np.fmax.reduce(abs(values))))  # in this order, max passes over a NaN


def _has_jump(cells: _Cells, numbers: np.ndarray, size: float) -> bool:
    """A cell's last node and the next cell's first are neighbouring numbers."""
    ends, starts = cells.values[:-1, -1], cells.values[1:, 0]
    return bool(np.any((np.diff(numbers) == 1) & (abs(starts - ends) > _TOLERANCE * np.maximum(size, abs(starts)))))


def _rows(span: np.ndarray, levels: list[_Cells], coefficients: list[np.ndarray]) -> np.ndarray:
    """The table's rows, aligned to cache lines. A split cell of the last level has no parts, and is set to 0."""
    n_cells = sum(map(len, coefficients))
    buffer = np.zeros((n_cells + 2) * _COEFFICIENTS)
    aligned = buffer[-buffer.ctypes.data % 64 // 8 :]
    rows = aligned[: (n_cells + 1) * _COEFFICIENTS].reshape(-1, _COEFFICIENTS)
    rows[0, :2], cells = span, rows[1:]
    np.concatenate(coefficients, out=cells)
    cells[abs(cells) < 1e-290] = 0  # subnormal numbers are slow
    split = np.flatnonzero(np.concatenate([level.errors for level in levels]) > _TOLERANCE)
    parts = len(coefficients[0]) + _PARTS * np.arange(len(split))
    cells[split] = 0
    has_parts = parts < n_cells
    cells[split[has_parts], 0], cells[split[has_parts], 1] = np.nan, parts[has_parts]
    return rows


@np.errstate(all="ignore")
def _slope_rows(span: np.ndarray, levels: list[_Cells], law: PowerLaw | None) -> np.ndarray:
    slopes = [cells.slopes() for cells in levels]
    if law is None:
        return _rows(span, levels, slopes)
    # The function is flat below the table's start, but f'(t) is not small there, so the slopes get more cells.
    (first, last), (lowest, one) = _number(span, 0), _number(np.ldexp(1.0, [_MIN_SLOPE_EXPONENT, 0]), 0)
    numbers = np.arange(min(first, lowest), last + 1)
    added = len(numbers) - len(slopes[0]), 0
    slopes[0] = np.pad(slopes[0], (added, (0, 0)))
    is_covered = law.covers(_start(numbers + 1, 0), np.pad(levels[0].coefficients[:, 0], added, "edge"))
    is_covered[0] = False  # it serves t = 0
    octave = _fitted(lambda t: t**law.exponent, one + np.arange(_PARTS), 0, 1).coefficients
    octaves, parts = np.divmod(numbers[is_covered], _PARTS)
    slopes[0][is_covered] = law.slopes(_start(octaves * _PARTS, 0))[:, None] * octave[parts]
    levels = [levels[0]._replace(errors=np.pad(levels[0].errors, added)), *levels[1:]]
    return _rows(_start(numbers[[0, -1]], 0), levels, slopes)


@np.errstate(all="ignore")
def power_law(function: Function, top: float) -> PowerLaw | None:
    """The function's law near 0, from its values below `top`."""
    t = np.append(0, np.ldexp(1.0, np.arange(_MIN_SLOPE_EXPONENT // 2, min(np.frexp(top)[1], 100))))
    values = function(t)
    return _power_law(t[1:], values[1:], size_of(values[0], values))


def _power_law(t: np.ndarray, values: np.ndarray, size: float) -> PowerLaw | None:
    """Each t is twice the one before. The edge is where the errors from higher powers and from rounding are least."""
    steps = np.diff(values)
    steps = steps[: np.argmax(np.append(abs(steps), np.inf) > 1e-5 * size)]
    exponents = np.log2(steps[1:] / steps[:-1])
    drifts = abs(np.diff(exponents))
    errors = np.maximum(drifts[:-1], drifts[1:]) + 1e-14 * size / abs(steps[:-3])
    usable = np.flatnonzero((errors < 0.01) & (exponents[:-2] > 0.01))
    if not len(usable):
        return None
    best = usable[errors[usable].argmin()]
    exponent, nearest = exponents[best], round(2 * exponents[best]) / 2
    if nearest and abs(exponent - nearest) < 5 * errors[best]:
        exponent = nearest
    return PowerLaw(t[best], exponent, values[best], steps[best] * exponent / (2**exponent - 1), 1e-3 * size)


def _sensitivity(cells: _Cells, size: float) -> float:
    max_slopes = (abs(cells.slopes()) * _HALF_WIDTH**_POWERS).sum(axis=1)
    return float((max_slopes / np.maximum(size, abs(cells.values).min(axis=1))).max())


@np.errstate(all="ignore")
def slopes_at(function: Function, points: np.ndarray, values: np.ndarray, law: PowerLaw | None) -> np.ndarray:
    """t f'(t) without a table, from just the cells that hold these points. It is 0 at a jump, and at 0."""
    slopes, min_errors = np.zeros(len(points)), np.full(len(points), 1e-3)
    is_pending = (points > 1e-290) & (points < 1e300)
    if law is not None and (is_covered := is_pending & law.covers(points, values)).any():
        slopes[is_covered], is_pending[is_covered] = law.slopes(points[is_covered]), False
    pending = np.flatnonzero(is_pending)
    at_zero = abs(function(np.zeros(1))[0])
    size = at_zero if 1e-280 < at_zero < np.inf else 1
    for level in range(_SLOPE_LEVELS):
        if not len(pending):
            break
        numbers, which = np.unique(_number(points[pending], level), return_inverse=True)
        cells = _fitted(function, numbers, level, size)
        starts, ends = _start(numbers, level)[which], _start(numbers + 1, level)[which]
        u = ((points[pending] - starts) / (ends - starts) - 0.5) * (2 * _HALF_WIDTH)
        # A narrow feature can lie between a cell's nodes, so the polynomial is checked at the point too.
        fitted, own = polynomial.polyval(u, cells.coefficients[which].T, tensor=False), values[pending]
        misses = np.maximum(cells.errors[which], abs(fitted - own) / np.maximum(size, abs(own)))
        # Splitting helps near a kink, but only magnifies a function's own rounding errors.
        errors = misses * cells.offsets[which] / _HALF_WIDTH
        is_better = errors < min_errors[pending]
        if level and len(flat := np.flatnonzero(~cells.coefficients[which, 1:].any(axis=1))):
            is_better[flat] &= _is_flat_nearby(function, points[pending[flat]])
        better = pending[is_better]
        slopes[better] = polynomial.polyval(u[is_better], cells.slopes()[which[is_better]].T, tensor=False)
        min_errors[better] = errors[is_better]
        pending = pending[~(misses <= _TOLERANCE)]
    return slopes


def _is_flat_nearby(function: Function, points: np.ndarray) -> np.ndarray:
    """Whether the function is constant for 1% on at least one side of each point.

    A function that rounds, as in float32, is a staircase: one flat stair doesn't mean that its slope is 0.
    """
    below, here, above = function(np.outer([0.99, 1, 1.01], points).ravel()).reshape(3, -1)
    return (here == below) | (here == above)
