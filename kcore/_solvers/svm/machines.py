"""Classification, regression and novelty detection, each posed as the dual problem.

A row's bound limits the absolute value of its coefficient.
"""

import numpy as np

from kcore._solvers.svm.dual import COEFFICIENTS, LOWER, RESIDUALS, UPPER, Settings
from kcore._solvers.svm.matrices import Matrix
from kcore._solvers.svm.pairs import ClassPairs
from kcore._solvers.svm.problems import Problems, Solutions, solve

_KERNEL_ERROR = 1e-11  # relative to a sum of kernel values, with room for the solver's own rounding


def one_against_one(matrix: Matrix, pairs: ClassPairs, bounds: np.ndarray, settings: Settings) -> Solutions:
    """A row whose bound is 0 takes no part, but gets its value. A class without weight loses to any other."""
    variables, limits = np.empty((4, len(pairs.rows))), bounds[pairs.rows] * pairs.signs
    variables[LOWER], variables[UPPER] = np.minimum(limits, 0), np.maximum(limits, 0)
    variables[COEFFICIENTS], variables[RESIDUALS] = 0, pairs.signs
    problems = Problems(pairs.starts, pairs.rows, variables, pairs.signs)
    return solve(matrix, problems, settings, pairs.groups(matrix.capacity))


def regression(matrix: Matrix, y: np.ndarray, bounds: np.ndarray, epsilon: float, settings: Settings) -> Solutions:
    # Far from 0, the residuals would round small steps away. So the targets are centred on their median.
    median = float(np.sort(y)[len(y) // 2])
    variables = np.array([-bounds, bounds, np.zeros(len(y)), y - median])
    solution = solve(matrix, Problems.one(variables, y - median, epsilon), settings)
    return solution._replace(intercepts=solution.intercepts + median)


def one_class(matrix: Matrix, bounds: np.ndarray, nu: float, settings: Settings) -> Solutions:
    """The coefficients sum to a fraction nu of their bounds. At the start, the first rows hold all of that."""
    # Summed in LIBSVM's order: where the total is a whole number of bounds, its rounding decides the intercept.
    total, filled = (nu * bounds).cumsum()[-1], bounds.cumsum()
    start = np.where(filled <= total, bounds, (total - (filled - bounds)).clip(0, bounds))
    rows, (held,), zeros = np.arange(len(bounds)), start.nonzero(), np.zeros(len(bounds))
    first_values = matrix.product(rows, held, start[held])
    solution = solve(matrix, Problems.one(np.array([zeros, bounds, start, -first_values]), zeros), settings)
    # Rows on the boundary lie within the tolerance of it, on either side. It is moved to just outside them all, so
    # that only rows whose coefficient is at its bound are outliers.
    boundary = solution.values[solution.coefficients < bounds].min(initial=np.inf)
    margin = settings.tol * min(1, np.ptp(solution.values) / 2) / 2
    margin += _KERNEL_ERROR * np.abs(first_values).max() + np.finfo(float).tiny
    return solution._replace(intercepts=np.maximum(solution.intercepts, margin - boundary))
