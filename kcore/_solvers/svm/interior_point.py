"""The same problem under a linear kernel on few columns, by Mehrotra's interior-point method (Ferris and Munson 2002).

SMO takes steps in proportion to C times the square of the columns' size, which on raw units means no end. This takes a
few dozen iterations at any scale, and finds the columns' weights directly, where a sum over the rows would cancel.

A coefficient that may be positive, and one that may be negative, each give a multiplier `a` from 0 to its bound, and a
constraint: sign * (weights . x + intercept) + slack - surplus = sign * target - epsilon.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcore._blas import serial_blas
from kcore._solvers.linalg import add_square, cholesky, solved
from kcore._solvers.primal import centered

_MAX_ITERATIONS = 200
_DUALITY_GAP = 1e-13  # at which to stop
_ON_MARGIN = 1e-8  # a smaller slack or surplus, relative to the targets, counts as 0
_FRACTION_TO_BOUNDARY = 0.99


class PrimalSolution(NamedTuple):
    weights: np.ndarray
    intercept: float
    coefficients: np.ndarray
    relative_duality_gap: float
    n_iterations: int


def steps_worth_trying(n_rows: int, n_columns: int) -> int:
    """SMO is quicker on easy problems. This many of its steps take a few times as long as the method here."""
    return 200_000 + 60 * n_rows + (n_rows + n_columns // 3) * n_columns**2 // 30


@serial_blas()
def solve(
    features: np.ndarray, lower: np.ndarray, upper: np.ndarray, targets: np.ndarray, epsilon: float, total: float
) -> PrimalSolution:
    """The optimum among coefficients that sum to `total`. Their bounds must be finite."""
    positive, negative = np.flatnonzero(upper > 0), np.flatnonzero(lower < 0)
    rows, signs = np.append(positive, negative), np.repeat([1.0, -1.0], [len(positive), len(negative)])
    bounds, margins = np.append(upper[positive], -lower[negative]), signs * targets[rows] - epsilon
    columns, means = centered(features)
    scales = np.abs(columns).max(axis=0).clip(min=1 / np.sqrt(bounds.sum()))
    system = signs[:, None] * np.column_stack([columns / scales, np.ones(len(columns))])[rows]
    unit = float(np.abs(margins).mean()) or total * float(scales @ (scales + np.abs(means)))
    penalties, costs = np.append(scales**-2, 0), total * np.append(-means / scales, 1)
    v, (a, room, surplus, slack), n_iterations = _iterate(system, penalties, costs, margins, bounds, unit)

    duality_gap = float((a @ surplus + room @ slack) / (unit * a.sum()))
    a = np.where(surplus > _ON_MARGIN * unit, 0, np.where(slack > _ON_MARGIN * unit, bounds, a))
    weights = v[:-1] / scales
    intercept = float(v[-1] - means @ weights)
    return PrimalSolution(weights, intercept, np.bincount(rows, signs * a, len(features)), duality_gap, n_iterations)


def _iterate(
    system: np.ndarray, penalties: np.ndarray, costs: np.ndarray, margins: np.ndarray, bounds: np.ndarray, unit: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """Minimise penalties . v^2 / 2 + costs . v + bounds . slack, subject to system v + slack >= margins."""
    v, start = np.zeros(system.shape[1]), unit + np.abs(margins)
    # Each of the first two rows is complementary to the one two below it.
    point = np.array([bounds / 2, bounds / 2, start - np.minimum(margins, 0), start + np.maximum(margins, 0)])
    for iteration in range(_MAX_ITERATIONS):
        a, _, surplus, slack = point
        products = point[:2] * point[2:]
        if products.sum() <= _DUALITY_GAP * unit * a.sum():
            return v, point, iteration
        residuals = margins - system @ v - slack + surplus, system.T @ a - penalties * v - costs
        direction = _newton_solver(system, penalties, point, *residuals)
        _, predictor = direction(-products)
        predicted = point + _max_step(point, predictor) * predictor
        centering = ((predicted[:2] * predicted[2:]).sum() / products.sum()) ** 3
        change, corrector = direction(centering * products.mean() - products - predictor[:2] * predictor[2:])
        step = _FRACTION_TO_BOUNDARY * _max_step(point, corrector)
        v, point = v + step * change, point + step * corrector
    return v, point, _MAX_ITERATIONS


def _newton_solver(
    system: np.ndarray, penalties: np.ndarray, point: np.ndarray, primal: np.ndarray, dual: np.ndarray
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Factor Newton's equations for these primal and dual residuals, reduced to the normal equations."""
    a, room, surplus, slack = point
    row_weights = 1 / (point[2:] / point[:2]).sum(axis=0)
    matrix = add_square(np.zeros((len(dual),) * 2, order="F"), np.sqrt(row_weights)[:, None] * system)
    matrix[np.diag_indices_from(matrix)] += penalties + 1e-13 * np.diagonal(matrix)  # columns may be collinear
    if cholesky(matrix):
        raise np.linalg.LinAlgError("the normal equations are not positive definite")

    def direction(wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The changes of v and of the point, for the wanted changes of the complementary products."""
        right = primal + wanted[0] / a - wanted[1] / room
        change = solved(matrix, (dual + system.T @ (row_weights * right))[:, None])[:, 0]
        of_a = row_weights * (right - system @ change)
        return change, np.array([of_a, -of_a, (wanted[0] - surplus * of_a) / a, (wanted[1] + slack * of_a) / room])

    return direction


def _max_step(point: np.ndarray, direction: np.ndarray) -> float:
    return 1 / max(1.0, float((-direction / point).max()))
