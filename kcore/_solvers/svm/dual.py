"""The solver: optimise a few variables on their stored matrix, then update the others' residuals by one product."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from kcore._core.svm import Cancellation, Subproblem
from kcore._lazy import lazy
from kcore._solvers.svm import interior_point, working_sets
from kcore._solvers.svm.matrices import Matrix
from kcore._solvers.svm.variables import COEFFICIENTS, RESIDUALS, Slopes
from kcore._solvers.svm.working_sets import FEW_VARIABLES, Choice

_TIGHTER_ROUNDS, _MORE_STEPS = 2, 50


@dataclass(frozen=True)
class Settings:
    tol: float
    most_steps: int
    #: Whether variables that are far from violating may be set aside.
    shrinks: bool
    cancellation: Cancellation = field(default_factory=Cancellation)


Stop = Literal["tol", "max_iter", "rounding"]


class Solution(NamedTuple):
    coefficients: np.ndarray
    intercept: float
    #: The decision function on the problem's own rows, without the intercept.
    values: np.ndarray
    n_steps: int
    violation: float
    stopped_by: Stop
    #: The weights of the matrix's `features`, if it was solved on those. They are more accurate than the coefficients.
    weights: np.ndarray | None = None

    def negated(self) -> "Solution":
        weights = None if self.weights is None else -self.weights
        return self._replace(
            coefficients=-self.coefficients, intercept=-self.intercept, values=-self.values, weights=weights
        )


def solve(
    matrix: Matrix, rows: np.ndarray, variables: np.ndarray, targets: np.ndarray, epsilon: float, settings: Settings
) -> Solution:
    """The variables belong to these rows of the matrix. They must be feasible, and are overwritten."""
    solver, total = _Solver(matrix, epsilon, settings), float(variables[COEFFICIENTS].sum())
    has_other_method = matrix.n_features and np.isfinite(variables[:COEFFICIENTS]).all()
    if has_other_method:
        solver.most_steps = min(settings.most_steps, interior_point.steps_worth_trying(len(rows), matrix.n_features))
    slopes = solver.reduce_violation(rows, variables, settings.tol)
    has_converged = slopes.violation <= settings.tol
    if has_converged:
        slopes = solver.tighten(rows, variables, targets, slopes)
    has_steps_left = solver.n_steps != settings.most_steps

    may_switch = has_other_method and has_steps_left
    if may_switch and (not has_converged or _has_lost_digits(matrix, variables, targets, settings.tol)):
        features = matrix.features[rows]
        found = interior_point.solve(features, variables[:COEFFICIENTS], targets, epsilon, total)
        values, n_steps = features @ found.weights, min(solver.n_steps + found.n_iterations, settings.most_steps)
        stopped_by: Stop = "tol" if found.gap <= settings.tol else "rounding"
        return Solution(found.coefficients, found.intercept, values, n_steps, found.gap, stopped_by, found.weights)

    coefficients, values = variables[COEFFICIENTS].copy(), targets - variables[RESIDUALS]
    stopped_by = "tol" if slopes.violation <= settings.tol else "rounding" if has_steps_left else "max_iter"
    return Solution(coefficients, slopes.intercept(), values, solver.n_steps, slopes.violation, stopped_by)


def _has_lost_digits(matrix: Matrix, variables: np.ndarray, targets: np.ndarray, tol: float) -> bool:
    """On huge columns, the digits of the coefficients that carry the weights can round away unnoticed."""
    rounding = np.finfo(float).eps * np.abs(variables[COEFFICIENTS]).sum() * matrix.largest_value
    return bool(rounding > tol * float(np.ptp(targets) / 2 or np.ptp(variables[RESIDUALS])))


class _Solver:
    def __init__(self, matrix: Matrix, epsilon: float, settings: Settings) -> None:
        self.matrix, self.epsilon, self.settings, self.n_steps = matrix, epsilon, settings, 0
        self.most_steps = settings.most_steps
        self.total_size = 0.0  # the largest sum of the coefficients' absolute values so far
        self.rounding_error = 0.0  # of the residuals, as the latest working set found it

    @lazy
    def random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def reduce_violation(self, rows: np.ndarray, variables: np.ndarray, target: float) -> Slopes:
        """Go on until the target is met, or no more steps can be taken. All residuals are then up to date."""
        if len(rows) <= min(FEW_VARIABLES, self.matrix.capacity):
            self.improve(rows, variables, Choice(np.arange(len(rows)), target))
        while True:
            slopes, n_before = Slopes(variables, self.epsilon), self.n_steps
            # The products add errors of their own, so a violation that is a little above the rounding error may stay.
            if slopes.violation > max(target, 4 * self.rounding_error) and self.n_steps < self.most_steps:
                self.total_size = max(self.total_size, float(np.abs(variables[COEFFICIENTS]).sum()))
                choice = working_sets.choose(slopes, target, self.matrix.capacity, self.settings.shrinks, self.random)
                self.improve(rows, variables, choice)
            if self.n_steps == n_before:
                return slopes

    def tighten(self, rows: np.ndarray, variables: np.ndarray, targets: np.ndarray, slopes: Slopes) -> Slopes:
        """LIBSVM's `tol` suits a decision function that varies by 1 or more. Scale it down for one that varies less.

        If the true function is a constant, its scale falls with the violation. So the rounds and steps are limited.
        """
        self.most_steps = min(self.settings.most_steps, _MORE_STEPS * (self.n_steps + len(rows)))
        for _ in range(_TIGHTER_ROUNDS):
            target = self.settings.tol * max(float(np.ptp(targets - variables[RESIDUALS])) / 2, slopes.violation)
            if slopes.violation <= target:
                break
            slopes = self.reduce_violation(rows, variables, target)
        return slopes

    def improve(self, rows: np.ndarray, variables: np.ndarray, choice: Choice) -> None:
        places = choice.places
        own_rows, own = rows[places], variables.take(places, axis=1)
        if choice.is_working_set:
            subproblem = Subproblem(
                self.matrix.square(own_rows), own, self.epsilon, self.total_size, self.settings.shrinks
            )
            steps_left = self.most_steps - self.n_steps
            n_steps, own, fresh = subproblem.solve(choice.target, steps_left, self.settings.cancellation)
            self.n_steps, self.rounding_error = self.n_steps + n_steps, subproblem.rounding_error
        else:
            self.reduce_violation(own_rows, own, choice.target)
            fresh = np.arange(len(places))
        if not np.isfinite(own[COEFFICIENTS:]).all():
            raise ValueError("The dual coefficients are not finite. Lower C or the weights, or scale the data.")

        if len(fresh) == len(rows):
            variables[:] = own
            return
        changes = own[COEFFICIENTS] - variables[COEFFICIENTS, places]
        variables[COEFFICIENTS, places], variables[RESIDUALS, places[fresh]] = own[COEFFICIENTS], own[RESIDUALS, fresh]
        if len(moved := np.flatnonzero(changes)):
            stale = np.delete(np.arange(len(rows)), places[fresh])
            variables[RESIDUALS, stale] -= self.matrix.product(rows[stale], own_rows[moved], changes[moved])
