"""Rough nanoseconds on one thread. They must not depend on the machine, or else the result's last bits would."""

import math

from kcore._run.products.demand import Cost

#: Python's time counts this many times, since the exact product would run on several threads.
SERIAL = 3
PER_LEVEL = SERIAL * 700_000
MIN_SETUP = 4 * PER_LEVEL
_MULTIPLY_ADD = 0.055
_MAX_ORDERS = {1: 24, 2: 22, 3: 14}


def n_terms(n_axes: int, order: int) -> int:
    """The number of products of polynomials whose degrees add up to less than the order."""
    return math.comb(order + n_axes - 1, n_axes)


def _digits(tol: float) -> float:
    return max(1, -math.log10(tol))


def max_order(n_axes: int, tol: float) -> int:
    """Blocks that need more are split, which widens the ring of near boxes."""
    digits = _digits(tol)
    return min(_MAX_ORDERS[n_axes], round(4 + digits * (1.6 if n_axes == 3 else 2)))


def of_fit(n_axes: int, order: int) -> float:
    return SERIAL * (300_000 + 30 * n_terms(n_axes, order) ** 2)


def of_translation(size: int, rank: int) -> float:
    return 45 + 2 * _MULTIPLY_ADD * size * (rank + 3)


def of_usual_translation(n_axes: int, tol: float) -> float:
    size = n_terms(n_axes, min(max_order(n_axes, tol), round(1 + _digits(tol) * (1.5 if n_axes == 3 else 1.2))))
    return of_translation(size, round(size**0.6))


def of_shifts(size: int) -> float:
    """For one box, up to its parent and down again."""
    return 100 + 2 * _MULTIPLY_ADD * size * size


def of_point(size: int) -> float:
    """For its moments, and for the series' value there."""
    return 12 + 0.25 * size if size else 0


def best_occupancy(n_axes: int, tol: float, per_pair: float) -> float:
    """The number of points in each of the smallest boxes that balances direct sums and translations."""
    return math.sqrt(2**n_axes * of_usual_translation(n_axes, tol) / per_pair)


def predicted(n_rows: int, n_columns: int, n_axes: int, tol: float, per_pair: float, smooth_from: float) -> Cost:
    """If the points are spread evenly, and the kernel is smooth at 0 in the boxes of some level on."""
    occupancy, n_points = best_occupancy(n_axes, tol, per_pair), math.sqrt(n_rows * n_columns)
    n_levels = math.log2(2 + n_points / occupancy) / n_axes
    order = max_order(n_axes, tol)
    fits, points = (2, 7, 12)[n_axes - 1] * of_fit(n_axes, order), n_rows + n_columns
    if smooth_from + 1 < n_levels:  # the last two levels have all the blocks, and nothing is summed directly
        translations = 2 ** (n_axes * smooth_from) * 7**n_axes * of_usual_translation(n_axes, tol)
        per_vector = translations + points * (5 + of_point(n_terms(n_axes, order)) / 2)
        return Cost(smooth_from * PER_LEVEL + 3 * fits + 30 * points, 0, per_vector)
    widening = max(1, 2.3 * _digits(tol) / order) ** (n_axes - 1)
    near = n_points * 3**n_axes * occupancy * per_pair * widening
    return Cost(n_levels * (PER_LEVEL + fits) + 50 * points, near, near + 20 * points)
