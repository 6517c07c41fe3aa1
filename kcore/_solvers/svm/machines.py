"""Classification, regression and novelty detection, each posed as the dual problem.

A row's bound limits the absolute value of its coefficient. Rows whose bound is 0 take no part.
"""

from itertools import combinations

import numpy as np

from kcore._solvers.svm.dual import Settings, Solution, solve
from kcore._solvers.svm.matrices import Matrix
from kcore._solvers.svm.side_by_side import side_by_side
from kcore._solvers.svm.variables import COEFFICIENTS, LOWER, RESIDUALS, UPPER
from kcore._threads import get_num_threads

_ROWS_WORTH_A_THREAD = 500  # in a pair of classes; with fewer, most of the time goes to Python

#: The rows that took part, and the solution for them.
Machine = tuple[np.ndarray, Solution]


def one_against_one(
    matrix: Matrix, members: list[np.ndarray], bounds: np.ndarray, settings: Settings
) -> list[Solution]:
    """A solution for each pair of classes. `members` has each class's rows.

    The steps of one pair can't be shared among threads, so pairs are solved side by side where the cache has room.
    """
    pairs, largest = list(combinations(members, 2)), sum(sorted(map(len, members))[-2:])
    is_worth_threads = matrix.is_quick and len(pairs) > 1 and largest >= _ROWS_WORTH_A_THREAD
    shares = matrix.shares(largest, min(len(pairs), get_num_threads())) if is_worth_threads else []
    if len(shares) < 2:
        return [_two_classes(matrix, *pair, bounds, settings) for pair in pairs]
    return side_by_side(
        lambda share, pair: _two_classes(share, *pair, bounds, settings), shares, pairs, settings.cancellation.cancel
    )


def _two_classes(
    matrix: Matrix, first: np.ndarray, second: np.ndarray, bounds: np.ndarray, settings: Settings
) -> Solution:
    """The first class is the positive one, and its coefficients come first."""
    n_first, variables = len(first), np.zeros((4, len(first) + len(second)))
    if not (len(first) and len(second)):  # a class without weight loses to any other
        return Solution(variables[COEFFICIENTS], 1.0 if n_first else -1.0, 0, 0, "tol")
    variables[UPPER, :n_first], variables[RESIDUALS, :n_first] = bounds[first], 1
    variables[LOWER, n_first:], variables[RESIDUALS, n_first:] = -bounds[second], -1
    return solve(matrix, np.concatenate([first, second]), variables, 0, settings)


def regression(matrix: Matrix, targets: np.ndarray, bounds: np.ndarray, epsilon: float, settings: Settings) -> Machine:
    rows = np.flatnonzero(bounds)
    # Far from 0, the residuals would round small steps away. So the targets are centred on their median.
    middle = float(np.sort(targets[rows])[len(rows) // 2])
    variables = np.array([-bounds[rows], bounds[rows], np.zeros(len(rows)), targets[rows] - middle])
    solution = solve(matrix, rows, variables, epsilon, settings)
    return rows, solution._replace(intercept=solution.intercept + middle)


def one_class(matrix: Matrix, bounds: np.ndarray, nu: float, settings: Settings) -> Machine:
    """The coefficients sum to a share nu of their bounds. At the start, the first rows hold all of that."""
    rows = np.flatnonzero(bounds)
    upper = bounds[rows]
    # Summed in LIBSVM's order: where the total is a whole number of bounds, its rounding decides the intercept.
    total, filled = np.cumsum(nu * upper)[-1], np.cumsum(upper)
    start = np.where(filled <= total, upper, np.clip(total - (filled - upper), 0, upper))
    held = np.flatnonzero(start)
    variables = np.array([np.zeros(len(rows)), upper, start, -matrix.product(rows, rows[held], start[held])])
    return rows, solve(matrix, rows, variables, 0, settings)
