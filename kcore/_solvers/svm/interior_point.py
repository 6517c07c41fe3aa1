"""The same problem under a linear kernel on few columns, by Mehrotra's interior-point method (Ferris and Munson 2002).

SMO takes steps in proportion to C times the square of the columns' size, which on raw units means no end. This takes a
few dozen iterations at any scale, and finds the columns' weights directly, where a sum over the rows would cancel.

A coefficient that may be positive, and one that may be negative, each give a multiplier `a` from 0 to its bound, and a
constraint: sign * (weights . x + intercept) + slack - surplus = sign * target - epsilon.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from kcore._solvers.primal import centered
from kcore._solvers.svm.variables import LOWER, UPPER

_MAX_ITERATIONS = 200
_GAP = 1e-13  # the relative duality gap at which to stop
_ON_MARGIN = 1e-8  # a smaller slack or surplus, relative to the targets, counts as 0
_TO_BOUNDARY = 0.99


class Primal(NamedTuple):
    weights: np.ndarray
    intercept: float
    coefficients: np.ndarray
    #: The relative duality gap.
    gap: float
    n_iterations: int


def steps_worth_trying(n_rows: int, n_columns: int) -> int:
    """SMO is quicker on easy problems. This many of its steps take a few times as long as the method here."""
    return 200_000 + 60 * n_rows + (n_rows + n_columns // 3) * n_columns**2 // 30


def solve(features: np.ndarray, limits: np.ndarray, targets: np.ndarray, epsilon: float, total: float) -> Primal:
    """The optimum among coefficients that sum to `total`. `limits` has their lower and upper bounds, all finite."""
    rising, falling = np.flatnonzero(limits[UPPER] > 0), np.flatnonzero(limits[LOWER] < 0)
    rows, signs = np.append(rising, falling), np.repeat([1.0, -1.0], [len(rising), len(falling)])
    bounds, margins = np.append(limits[UPPER, rising], -limits[LOWER, falling]), signs * targets[rows] - epsilon
    columns, means = centered(features)
    scales = np.abs(columns).max(axis=0).clip(min=1 / np.sqrt(bounds.sum()))
    system = signs[:, None] * np.column_stack([columns / scales, np.ones(len(columns))])[rows]
    unit = float(np.abs(margins).mean()) or total * float(scales @ (scales + np.abs(means)))
    costs = total * np.append(-means / scales, 1)
    found, (a, room, surplus, slack), n_iterations = _iterate(
        system, np.append(scales**-2, 0), costs, margins, bounds, unit
    )

    gap = float((a @ surplus + room @ slack) / (unit * a.sum()))
    a = np.where(surplus > _ON_MARGIN * unit, 0, np.where(slack > _ON_MARGIN * unit, bounds, a))
    weights = found[:-1] / scales
    return Primal(weights, float(found[-1] - means @ weights), np.bincount(rows, signs * a), gap, n_iterations)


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
        if products.sum() <= _GAP * unit * a.sum():
            return v, point, iteration
        residuals = margins - system @ v - slack + surplus, system.T @ a - penalties * v - costs
        newton = _Newton(system, penalties, point, *residuals)
        _, affine = newton.direction(-products)
        ahead = point + _longest_step(point, affine) * affine
        centering = ((ahead[:2] * ahead[2:]).sum() / products.sum()) ** 3
        change, direction = newton.direction(centering * products.mean() - products - affine[:2] * affine[2:])
        step = _TO_BOUNDARY * _longest_step(point, direction)
        v, point = v + step * change, point + step * direction
    return v, point, _MAX_ITERATIONS


class _Newton:
    """Newton's equations for the optimality conditions, reduced to one for each column."""

    def __init__(
        self, system: np.ndarray, penalties: np.ndarray, point: np.ndarray, primal: np.ndarray, dual: np.ndarray
    ) -> None:
        self.system, self.point, self.primal, self.dual = system, point, primal, dual
        self.row_weights = 1 / (point[2:] / point[:2]).sum(axis=0)
        matrix = system.T @ (self.row_weights[:, None] * system)
        matrix[np.diag_indices_from(matrix)] += penalties + 1e-13 * np.diagonal(matrix)  # columns may be collinear
        self.factor = linalg.cho_factor(matrix, check_finite=False)

    def direction(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The changes of v and of the point, for the wanted changes of the complementary products."""
        a, room, surplus, slack = self.point
        right = self.primal + wanted[0] / a - wanted[1] / room
        change = linalg.cho_solve(
            self.factor, self.dual + self.system.T @ (self.row_weights * right), check_finite=False
        )
        of_a = self.row_weights * (right - self.system @ change)
        return change, np.array([of_a, -of_a, (wanted[0] - surplus * of_a) / a, (wanted[1] + slack * of_a) / room])


def _longest_step(point: np.ndarray, direction: np.ndarray) -> float:
    return 1 / max(1.0, float((-direction / point).max()))
