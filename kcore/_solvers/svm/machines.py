"""Classification, regression and novelty detection, each posed as the dual problem.

A row's bound limits the absolute value of its coefficient.
"""

from collections.abc import Callable
from itertools import combinations
from typing import TypeVar

import numpy as np

from kcore._solvers.svm.dual import COEFFICIENTS, LOWER, RESIDUALS, UPPER, DualSolution, Settings, solve
from kcore._solvers.svm.matrices import Matrix
from kcore._threads import get_num_threads, side_by_side

_ROWS_WORTH_A_THREAD = 500  # in a pair of classes; with fewer, most of the time goes to Python
_KERNEL_ERROR = 1e-11  # relative to a sum of kernel values, with room for the solver's own rounding

ClassPair = TypeVar("ClassPair")
Result = TypeVar("Result")


def one_against_one(
    matrix: Matrix, members: list[np.ndarray], bounds: np.ndarray, settings: Settings
) -> list[DualSolution]:
    """A solution for each pair of classes. `members` has each class's rows."""
    pairs = list(combinations(members, 2))
    return for_each_pair(lambda own, pair: two_classes(own, *pair, bounds, settings), pairs, matrix, members, settings)


def for_each_pair(
    function: Callable[[Matrix, ClassPair], Result],
    pairs: list[ClassPair],
    matrix: Matrix,
    members: list[np.ndarray],
    settings: Settings,
) -> list[Result]:
    """The steps of one pair can't be shared among threads, so pairs are solved side by side if the cache has room."""
    largest = sum(sorted(map(len, members))[-2:])
    if matrix.is_quick and len(pairs) > 1 and largest >= _ROWS_WORTH_A_THREAD:
        views = matrix.views(largest, min(len(pairs), get_num_threads()))
        if len(views) > 1:
            return side_by_side(function, views, pairs, settings.cancellation.cancel)
    return [function(matrix, pair) for pair in pairs]


def two_classes(
    matrix: Matrix, first: np.ndarray, second: np.ndarray, bounds: np.ndarray, settings: Settings
) -> DualSolution:
    """The first class is the positive one, and its coefficients come first."""
    n_first, variables = len(first), np.zeros((4, len(first) + len(second)))
    if not (len(first) and len(second)):  # a class without weight loses to any other
        return DualSolution(variables[COEFFICIENTS], 1.0 if n_first else -1.0, variables[RESIDUALS], 0, 0, "tol")
    variables[UPPER, :n_first], variables[RESIDUALS, :n_first] = bounds[first], 1
    variables[LOWER, n_first:], variables[RESIDUALS, n_first:] = -bounds[second], -1
    return solve(matrix, np.concatenate([first, second]), variables, variables[RESIDUALS].copy(), 0, settings)


def regression(matrix: Matrix, y: np.ndarray, bounds: np.ndarray, epsilon: float, settings: Settings) -> DualSolution:
    # Far from 0, the residuals would round small steps away. So the targets are centred on their median.
    median = float(np.sort(y)[len(y) // 2])
    variables = np.array([-bounds, bounds, np.zeros(len(y)), y - median])
    solution = solve(matrix, np.arange(len(y)), variables, y - median, epsilon, settings)
    return solution._replace(intercept=solution.intercept + median)


def one_class(matrix: Matrix, bounds: np.ndarray, nu: float, settings: Settings) -> DualSolution:
    """The coefficients sum to a fraction nu of their bounds. At the start, the first rows hold all of that."""
    # Summed in LIBSVM's order: where the total is a whole number of bounds, its rounding decides the intercept.
    total, filled = np.cumsum(nu * bounds)[-1], np.cumsum(bounds)
    start = np.where(filled <= total, bounds, np.clip(total - (filled - bounds), 0, bounds))
    rows, held, zeros = np.arange(len(bounds)), np.flatnonzero(start), np.zeros(len(bounds))
    first_values = matrix.product(rows, held, start[held])
    solution = solve(matrix, rows, np.array([zeros, bounds, start, -first_values]), zeros, 0, settings)
    # Rows on the boundary lie within the tolerance of it, on either side. It is moved to just outside them all, so
    # that only rows whose coefficient is at its bound are outliers.
    boundary = solution.values[solution.coefficients < bounds].min(initial=np.inf)
    margin = settings.tol * min(1, np.ptp(solution.values) / 2) / 2
    margin += _KERNEL_ERROR * np.abs(first_values).max() + np.finfo(float).tiny
    return solution._replace(intercept=max(solution.intercept, float(margin - boundary)))
