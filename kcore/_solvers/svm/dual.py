"""The dual problem that all three machines pose, and a decomposition method that solves it.

Minimise  b' K b / 2 - t' b + epsilon |b|_1  over coefficients b that lie between their bounds and keep their sum.
A coefficient is LIBSVM's y alpha, so the decision function is K b plus an intercept. The residuals t - K b are the
negative gradient, give or take epsilon. As in LIBSVM, `tol` bounds the violation of the maximal violating pair.

Each round optimises a working set on its stored matrix, then updates the other variables' gradient by one product.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from kcore._core.svm import TIGHTER_ROUNDS, Cancellation, Subproblem, tighter
from kcore._lazy import lazy
from kcore._solvers.svm import interior_point, working_sets
from kcore._solvers.svm.matrices import Matrix
from kcore._solvers.svm.working_sets import FEW_VARIABLES, Gradient, Subset
from kcore._threads import get_num_threads

#: The rows of an array of variables.
LOWER, UPPER, COEFFICIENTS, RESIDUALS = range(4)
_MORE_STEPS, _MAX_TRIALS = 50, 5


@dataclass(frozen=True)
class Settings:
    tol: float
    max_steps: int
    shrinking: bool
    cancellation: Cancellation = field(default_factory=Cancellation)


Stop = Literal["tol", "max_iter", "rounding"]


class DualSolution(NamedTuple):
    coefficients: np.ndarray
    intercept: float
    #: The decision function on the problem's own rows, without the intercept.
    values: np.ndarray
    n_steps: int
    violation: float
    stopped_by: Stop
    #: The weights of the matrix's `features`, if it was solved on those. They are more accurate than the coefficients.
    weights: np.ndarray | None = None


def solve(
    matrix: Matrix, rows: np.ndarray, variables: np.ndarray, targets: np.ndarray, epsilon: float, settings: Settings
) -> DualSolution:
    """The variables belong to these rows of the matrix. They must be feasible, and are overwritten."""
    _refuse_overflow(variables)
    solver, total = _Solver(matrix, epsilon, settings), float(variables[COEFFICIENTS].sum())
    has_primal = matrix.n_features and np.isfinite(variables[:COEFFICIENTS]).all()
    if has_primal:
        solver.max_steps = min(settings.max_steps, interior_point.steps_worth_trying(len(rows), matrix.n_features))
    gradient = solver.reduce_violation(rows, variables, settings.tol)
    has_converged = gradient.violation <= settings.tol
    if has_converged:
        gradient = solver.tighten(rows, variables, targets, gradient)
    has_steps_left = solver.n_steps != settings.max_steps

    may_switch = has_primal and has_steps_left
    if may_switch and (not has_converged or has_lost_digits(matrix, variables, targets, settings.tol, [0])[0]):
        features = matrix.features[rows]
        primal = interior_point.solve(features, variables[LOWER], variables[UPPER], targets, epsilon, total)
        weights, intercept, coefficients, duality_gap, n_iterations = primal
        n_steps = min(solver.n_steps + n_iterations, settings.max_steps)
        stopped_by: Stop = "tol" if duality_gap <= settings.tol else "rounding"
        return DualSolution(coefficients, intercept, features @ weights, n_steps, duality_gap, stopped_by, weights)

    coefficients, values = variables[COEFFICIENTS].copy(), targets - variables[RESIDUALS]
    stopped_by = "tol" if gradient.violation <= settings.tol else "rounding" if has_steps_left else "max_iter"
    return DualSolution(coefficients, gradient.intercept(), values, solver.n_steps, gradient.violation, stopped_by)


def _refuse_overflow(variables: np.ndarray) -> None:
    if not np.isfinite(variables[COEFFICIENTS:]).all():
        raise ValueError("The dual coefficients are not finite. Lower C or the weights, or scale the data.")


def has_lost_digits(matrix: Matrix, variables: np.ndarray, targets: np.ndarray, tol: float, starts: Any) -> np.ndarray:
    """On huge columns, the digits of the coefficients that carry the weights can round away unnoticed.

    There is an answer for the variables from each of the `starts` to the next.
    """
    rounding = np.finfo(float).eps * matrix.largest_value * np.add.reduceat(np.abs(variables[COEFFICIENTS]), starts)
    of_targets, of_residuals = (
        np.maximum.reduceat(each, starts) - np.minimum.reduceat(each, starts)
        for each in (targets, variables[RESIDUALS])
    )
    return rounding > tol * np.where(of_targets, of_targets / 2, of_residuals)


class _Solver:
    def __init__(self, matrix: Matrix, epsilon: float, settings: Settings) -> None:
        self.matrix, self.epsilon, self.settings, self.n_steps = matrix, epsilon, settings, 0
        self.max_steps = settings.max_steps
        self.n_trials = 0  # how many more working sets may be small ones
        self.max_l1_norm = 0.0  # of the coefficients, so far
        self.rounding_error = 0.0  # of the residuals, as the latest working set found it

    @lazy
    def random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def reduce_violation(self, rows: np.ndarray, variables: np.ndarray, tol: float) -> Gradient:
        """Go on until `tol` is met, or no more steps can be taken. All residuals are then up to date."""
        (movable,) = (variables[LOWER] < variables[UPPER]).nonzero()  # a fold's held-out rows are not
        if not self.n_steps and self.matrix.is_worth_a_trial(len(rows)):
            self.n_trials = _MAX_TRIALS
        elif 0 < len(movable) <= min(FEW_VARIABLES, self.matrix.capacity):
            self.improve(rows, variables, Subset(movable, tol))
        while True:
            gradient, n_before = Gradient(variables, self.epsilon), self.n_steps
            # The products add errors of their own, so a violation that is a little above the rounding error may stay.
            if gradient.violation > max(tol, 4 * self.rounding_error) and self.n_steps < self.max_steps:
                self.max_l1_norm = max(self.max_l1_norm, float(np.abs(variables[COEFFICIENTS]).sum()))
                options = self.matrix.capacity, self.settings.shrinking, self.n_trials > 0
                subset, self.n_trials = working_sets.select(gradient, tol, *options, self.random), self.n_trials - 1
                self.improve(rows, variables, subset)
            if self.n_steps == n_before:
                return gradient

    def tighten(self, rows: np.ndarray, variables: np.ndarray, targets: np.ndarray, gradient: Gradient) -> Gradient:
        """Go on to a tolerance that suits the decision function's scale.

        If the true function is a constant, its scale falls with the violation. So the rounds and steps are limited.
        """
        self.max_steps = min(self.settings.max_steps, _MORE_STEPS * (self.n_steps + len(rows)))
        for _ in range(TIGHTER_ROUNDS):
            tol = tighter(self.settings.tol, np.ptp(targets - variables[RESIDUALS]), gradient.violation)
            if gradient.violation <= tol:
                break
            gradient = self.reduce_violation(rows, variables, tol)
        if gradient.violation > self.settings.tol:  # it rises and falls, and the steps ran out while it was high
            self.max_steps = min(self.settings.max_steps, 2 * self.max_steps)
            gradient = self.reduce_violation(rows, variables, self.settings.tol)
        return gradient

    def improve(self, rows: np.ndarray, variables: np.ndarray, subset: Subset) -> None:
        indices = subset.indices
        if not subset.is_trial:
            self.matrix, self.n_trials = self.matrix.for_many_rounds(), 0
        own_rows, own = rows[indices], variables.take(indices, axis=1)
        if subset.is_working_set and len(indices) <= self.matrix.capacity:  # storing the matrix leaves less room
            square, stored = self.matrix.square(own_rows)
            subproblem = Subproblem(square, stored, own, self.epsilon, self.max_l1_norm, self.settings.shrinking)
            steps_left = self.max_steps - self.n_steps
            n_steps, own, fresh = subproblem.solve(subset.tol, steps_left, self.settings.cancellation, get_num_threads)
            self.n_steps, self.rounding_error = self.n_steps + n_steps, subproblem.rounding_error
        else:
            self.reduce_violation(own_rows, own, subset.tol)
            fresh = np.arange(len(indices))
        _refuse_overflow(own)

        if len(fresh) == len(rows):
            variables[:] = own
            return
        changes = own[COEFFICIENTS] - variables[COEFFICIENTS, indices]
        variables[COEFFICIENTS, indices] = own[COEFFICIENTS]
        variables[RESIDUALS, indices[fresh]] = own[RESIDUALS, fresh]
        if len(moved := np.flatnonzero(changes)):
            stale = np.delete(np.arange(len(rows)), indices[fresh])
            variables[RESIDUALS, stale] -= self.matrix.product(rows[stale], own_rows[moved], changes[moved])
