"""Rough nanoseconds on one thread. They must not depend on the machine, or else the result's last bits would."""

import math

from kcore._run.products.demand import Cost

#: Python's time counts this many times, since the exact product would run on several threads.
SERIAL = 3
PER_LEVEL = SERIAL * 700_000
_MULTIPLY_ADD = 0.055
_MAX_ORDERS = {1: 24, 2: 22, 3: 14}


def n_terms(n_axes: int, order: int) -> int:
    """The number of products of polynomials whose degrees add up to less than the order."""
    return math.comb(order + n_axes - 1, n_axes)


def max_order(n_axes: int, tol: float) -> int:
    """Blocks that need more are split, which widens the ring of near boxes."""
    digits = -math.log10(tol)
    return min(_MAX_ORDERS[n_axes], round(4 + digits * (1.4 if n_axes == 3 else 2)))


def of_fit(n_axes: int, order: int) -> float:
    return SERIAL * (300_000 + 60 * n_terms(n_axes, order) ** 2)


def of_translation(size: int, rank: int) -> float:
    return 20 + 2 * _MULTIPLY_ADD * size * (rank + 3)


def of_usual_translation(n_axes: int, tol: float) -> float:
    size = n_terms(n_axes, max(2, round(-1.3 * math.log10(tol))))
    return of_translation(size, round(size**0.6))


def of_shifts(size: int) -> float:
    """For one box, up to its parent and down again."""
    return 40 + 2 * _MULTIPLY_ADD * size * size


def of_point(size: int) -> float:
    """For its moments, and for the series' value there."""
    return 12 + 0.25 * size if size else 0


def best_occupancy(n_axes: int, tol: float, per_pair: float) -> float:
    """The number of points in each of the smallest boxes that balances direct sums and translations."""
    return math.sqrt(2**n_axes * of_usual_translation(n_axes, tol) / per_pair)


def predicted(n_rows: int, n_columns: int, n_axes: int, tol: float, per_pair: float) -> Cost:
    """If the points are spread evenly, and the kernel has a kink at 0."""
    occupancy, n_points = best_occupancy(n_axes, tol, per_pair), math.sqrt(n_rows * n_columns)
    n_levels = math.log2(2 + n_points / occupancy) / n_axes
    per_level = PER_LEVEL + (2, 7, 12)[n_axes - 1] * of_fit(n_axes, max_order(n_axes, tol))
    near = n_points * 3**n_axes * occupancy * per_pair
    return Cost(n_levels * per_level + 50 * (n_rows + n_columns), near, near + 20 * (n_rows + n_columns))
