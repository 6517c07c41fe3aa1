"""The optimality conditions, working set selection and shrinking, in the terms of Fan, Chen and Lin (2005).

The numbers here affect only the speed. They were chosen by timing some forty problems, easy and ill-conditioned.
"""

from typing import NamedTuple

import numpy as np

from kcore._core.svm import intercept_from

#: A problem of up to this many variables is solved in one piece.
FEW_VARIABLES = 1500
# A working set takes this many bounded variables beside the free ones; how many depends on the number of violators.
_MIN_BOUNDED, _MAX_BOUNDED = 500, 1500
# Where classes are well apart, a few rows settle the problem. So the first working set has this many variables, and
# the next ones too, as long as there are fewer support vectors, and few of those are at a bound.
_TRIAL = 128
_MIN_SHRUNK = 1000  # shrinking must remove at least this many variables
# A bounded variable stays in the active set unless it is this fraction of the violation away from violating.
_ACTIVE_MARGIN = 0.1
# What fraction of the violation to leave in a working set, and in the active set, before looking at the others.
_WORKING_SET_FRACTION, _ACTIVE_SET_FRACTION = 0.1, 0.03
_NEAR_TOL = 30  # within this factor of the final tolerance, another stop on the way costs more than it saves


class Gradient:
    """The objective's negative gradient, which is the paper's -y grad f.

    `up` has it on I_up, the variables that can rise, and `low` on I_low, those that can fall. A variable is free if the
    two are equal: it is not at a bound, nor at the corner that a positive epsilon makes at 0. The maximal violating
    pair attains `max_up` and `min_low`, the paper's m and M. At the optimum, the violation m - M is at most 0.
    """

    def __init__(self, variables: np.ndarray, epsilon: float) -> None:
        lower, upper, coefficients, residuals = variables
        up = low = residuals
        if epsilon:
            up = residuals + np.where(coefficients < 0, epsilon, -epsilon)
            low = residuals + np.where(coefficients > 0, -epsilon, epsilon)
        self.up = np.where(coefficients < upper, up, -np.inf)
        self.low = np.where(coefficients > lower, low, np.inf)
        self.max_up, self.min_low = float(self.up.max()), float(self.low.min())
        self.violation = self.max_up - self.min_low
        self.is_free = self.up == self.low
        self.is_support = coefficients != 0

    def intercept(self) -> float:
        free = self.up[self.is_free]
        return intercept_from(free.sum(), len(free), self.max_up, self.min_low)


class Subset(NamedTuple):
    """The variables to optimise next, while the others stay fixed."""

    indices: np.ndarray
    #: The violation at which to stop.
    tol: float
    #: If not, it is the active set that shrinking leaves, which needs working sets in its turn.
    is_working_set: bool = True
    #: Whether it is small, in the hope that a few rows settle the problem.
    is_trial: bool = False


def select(
    gradient: Gradient, tol: float, capacity: int, shrinking: bool, is_trial: bool, random: np.random.Generator
) -> Subset:
    n, n_free = len(gradient.up), int(gradient.is_free.sum())
    # By how much each variable would violate, if the intercept were final.
    intercept = _median(gradient.up[gradient.is_free]) if n_free else gradient.intercept()
    by_direction = gradient.up - intercept, intercept - gradient.low
    violations = np.maximum(*by_direction)

    # At the start every variable violates, which doesn't show yet whether the problem needs many of them.
    n_violators = int((violations[~gradient.is_free] > 0).sum()) if gradient.is_support.any() else 0
    size = min(n_free + min(max(4 * n_violators, _MIN_BOUNDED), _MAX_BOUNDED), capacity)
    n_support = int(np.count_nonzero(gradient.is_support))
    if is_trial and n_support <= 0.85 * _TRIAL and n_support - n_free <= 0.3 * n_support + 4:
        size = min(n_support + min(max(2 * n_violators, _TRIAL // (2 if n_support else 1)), 2 * _TRIAL), capacity)
        return Subset(_few(gradient, by_direction, size, random), tol, is_trial=True)
    if n <= min(max(1.3 * size, FEW_VARIABLES), capacity):  # leaving so few out would only add rounds
        return Subset(np.arange(n), tol)
    if shrinking and n > size + _MIN_SHRUNK:
        n_near = int((violations >= -_ACTIVE_MARGIN * gradient.violation).sum())
        n_active = max(n_near, n_free + max(_MIN_BOUNDED, n_free // 4))
        if n_active < min(n / 2, n - _MIN_SHRUNK):
            active_set = np.sort(_largest(violations, n_active))
            return Subset(active_set, _inner_tol(gradient, _ACTIVE_SET_FRACTION, tol), is_working_set=False)
    return Subset(_working_set(gradient, by_direction, size, random), _inner_tol(gradient, _WORKING_SET_FRACTION, tol))


def _working_set(
    gradient: Gradient, by_direction: tuple[np.ndarray, np.ndarray], size: int, random: np.random.Generator
) -> np.ndarray:
    """The free variables, or some if they don't fit; then violators in each direction, and those nearest to violating.

    The maximal violating pair is always among them. Where most support vectors are at a bound, the worst violators
    resemble each other, and a random sample says more about the optimum. Where nearly all are free, it needs the worst.
    """
    is_chosen, free = gradient.is_free.copy(), np.flatnonzero(gradient.is_free)
    if size - len(free) < min(_MIN_BOUNDED, 0.15 * size):  # too little room for bounded variables
        is_chosen[random.permutation(free)[size // 3 :]] = False
    count = (size - int(is_chosen.sum())) // 2
    free_fraction = float(gradient.is_free[gradient.is_support].mean()) if gradient.is_support.any() else 0
    n_worst = 1 + int(count / 2 * free_fraction**4)  # so only a fraction near 1 counts
    for violations in by_direction:
        priority = np.where(violations > 0, random.random(len(violations)), violations)
        worst = _largest(violations, n_worst)
        priority[worst[violations[worst] > -np.inf]] = np.inf
        priority[is_chosen] = -np.inf
        best = _largest(priority, count)
        is_chosen[best[priority[best] > -np.inf]] = True
    return np.flatnonzero(is_chosen)


def _few(
    gradient: Gradient, by_direction: tuple[np.ndarray, np.ndarray], size: int, random: np.random.Generator
) -> np.ndarray:
    """The support vectors, and the worst violators in each direction. At the start, where all tie, it is a sample."""
    is_chosen = gradient.is_support.copy()
    count = (size - int(np.count_nonzero(is_chosen))) // 2
    for violations in by_direction:
        noise = 0 if gradient.is_support.any() else 1e-9 * gradient.violation * random.random(len(violations))
        worst = _largest(violations + noise, count)
        is_chosen[worst[violations[worst] > -np.inf]] = True
    return np.flatnonzero(is_chosen)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(values, -count)[-count:]


def _median(values: np.ndarray) -> float:
    """np.median takes several times as long on a few."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2)


def _inner_tol(gradient: Gradient, fraction: float, tol: float) -> float:
    return tol if fraction * gradient.violation < _NEAR_TOL * tol else fraction * gradient.violation
