"""Classification, regression and novelty detection, each posed as the dual problem.

A row's bound is the most that its coefficient's size may be. Rows whose bound is 0 take no part.
"""

from itertools import combinations

import numpy as np

from kcore._solvers.svm.dual import Settings, Solution, solve
from kcore._solvers.svm.matrices import Matrix
from kcore._solvers.svm.variables import COEFFICIENTS, LOWER, RESIDUALS, UPPER

#: The rows that took part, and the solution for them.
Machine = tuple[np.ndarray, Solution]


def one_against_one(
    matrix: Matrix, members: list[np.ndarray], bounds: np.ndarray, settings: Settings
) -> list[Solution]:
    """A solution for each pair of classes. `members` has each class's rows."""
    return [_two_classes(matrix, first, second, bounds, settings) for first, second in combinations(members, 2)]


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
    variables = np.array([-bounds[rows], bounds[rows], np.zeros(len(rows)), targets[rows]])
    return rows, solve(matrix, rows, variables, epsilon, settings)


def one_class(matrix: Matrix, bounds: np.ndarray, nu: float, settings: Settings) -> Machine:
    """The coefficients sum to a share nu of their bounds. At the start, the first rows hold all of that."""
    rows = np.flatnonzero(bounds)
    upper = bounds[rows]
    totals = np.cumsum(upper)
    start = np.where(totals <= nu * totals[-1], upper, np.clip(nu * totals[-1] - (totals - upper), 0, upper))
    held = np.flatnonzero(start)
    variables = np.array([np.zeros(len(rows)), upper, start, -matrix.product(rows, rows[held], start[held])])
    return rows, solve(matrix, rows, variables, 0, settings)
