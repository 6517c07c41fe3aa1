"""Many dual problems on one matrix. The core solves the small ones side by side, and `dual` any that it leaves."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kcore._core.svm import SmallProblems
from kcore._solvers.svm import dual
from kcore._solvers.svm.dual import COEFFICIENTS, RESIDUALS, DualSolution, Settings, Stop
from kcore._solvers.svm.matrices import Matrix, Stored
from kcore._solvers.svm.working_sets import FEW_VARIABLES
from kcore._threads import get_num_threads, side_by_side

_ROWS_WORTH_A_THREAD = 500  # in a problem; with fewer, most of the time goes to Python

#: Some small problems, and all the rows that they have.
Group = tuple[np.ndarray, np.ndarray]


class Problems(NamedTuple):
    """Problem p has the entries from starts[p] to starts[p + 1] of the other arrays."""

    starts: np.ndarray
    #: Of the matrix.
    rows: np.ndarray
    #: They must be feasible, and are overwritten.
    variables: np.ndarray
    targets: np.ndarray
    epsilon: float = 0.0

    @classmethod
    def one(cls, variables: np.ndarray, targets: np.ndarray, epsilon: float = 0.0) -> "Problems":
        return cls(np.array([0, len(targets)]), np.arange(len(targets)), variables, targets, epsilon)


class Solutions(NamedTuple):
    """The fields of `DualSolution`, laid out as the problems are."""

    coefficients: np.ndarray
    values: np.ndarray
    intercepts: np.ndarray
    n_steps: np.ndarray
    violations: np.ndarray
    stopped_by: set[Stop]
    #: By problem, for those that have any.
    weights: dict[int, np.ndarray]

    def negated(self) -> "Solutions":
        weights = {problem: -each for problem, each in self.weights.items()}
        return Solutions(-self.coefficients, -self.values, -self.intercepts, *self[3:6], weights)


def solve(matrix: Matrix, problems: Problems, settings: Settings, groups: Iterable[Group] = ()) -> Solutions:
    """If the matrix isn't stored, that of each group is stored in its turn."""
    starts, rows, variables, targets, epsilon = problems
    sizes = starts[1:] - starts[:-1]
    small = SmallProblems(starts, variables, targets, epsilon, settings.tol, settings.max_steps)
    if isinstance(matrix, Stored):
        (chosen,) = (sizes <= min(FEW_VARIABLES, matrix.capacity)).nonzero()
        small.solve(chosen, matrix.values, rows, matrix.room, get_num_threads)
    else:
        _solve_groups(small, matrix, problems, groups)
        if len(empty := np.flatnonzero(sizes == 0)):  # as between two classes without weight
            small.solve(empty, np.empty((0, 0)), rows, matrix.room, get_num_threads)
    if matrix.n_features:
        (present,) = sizes.nonzero()
        small.is_solved[present] &= ~dual.has_lost_digits(matrix, variables, targets, settings.tol, starts[present])

    found = variables[COEFFICIENTS], targets - variables[RESIDUALS], small.intercepts, small.n_steps, small.violations
    solutions, (unsolved,) = Solutions(*found, {"tol"}, {}), (~small.is_solved).nonzero()
    if len(unsolved):
        _finish(matrix, problems, settings, unsolved.tolist(), int(sizes[unsolved].max()), solutions)
    return solutions


def _solve_groups(small: SmallProblems, matrix: Matrix, problems: Problems, groups: Iterable[Group]) -> None:
    places = np.empty_like(problems.rows)
    for chosen, rows in groups:
        entries = ranges(problems.starts[chosen], problems.starts[chosen + 1] - problems.starts[chosen])
        order = rows.argsort()
        places[entries] = order[rows.searchsorted(problems.rows[entries], sorter=order)]
        square, _ = matrix.square(rows)
        small.solve(chosen, square, places, matrix.room[square.size :], get_num_threads)


def _finish(
    matrix: Matrix, problems: Problems, settings: Settings, unsolved: list[int], largest: int, solutions: Solutions
) -> None:
    """The steps of one problem can't be shared among threads, so several run at once if the cache has room."""

    def finish(view: Matrix, problem: int) -> DualSolution:
        own = slice(*problems.starts[problem : problem + 2])
        left = replace(settings, max_steps=settings.max_steps - int(solutions.n_steps[problem]))
        variables = problems.variables[:, own].copy()
        return dual.solve(view, problems.rows[own], variables, problems.targets[own], problems.epsilon, left)

    views = [matrix]
    if matrix.is_quick and len(unsolved) > 1 and largest >= _ROWS_WORTH_A_THREAD:
        views = max(views, matrix.views(largest, min(len(unsolved), get_num_threads())), key=len)
    for problem, found in zip(
        unsolved, side_by_side(finish, views, unsolved, settings.cancellation.cancel), strict=True
    ):
        own = slice(*problems.starts[problem : problem + 2])
        solutions.coefficients[own], solutions.values[own] = found.coefficients, found.values
        solutions.intercepts[problem], solutions.violations[problem] = found.intercept, found.violation
        solutions.n_steps[problem] += found.n_steps
        solutions.stopped_by.add(found.stopped_by)
        if found.weights is not None:
            solutions.weights[problem] = found.weights


def ranges(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges with these starts and lengths, end to end."""
    ends = lengths.cumsum()
    return np.arange(ends[-1]) + (firsts + lengths - ends).repeat(lengths)
