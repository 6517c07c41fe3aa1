"""Which variables to optimise next, while the others wait.

The numbers here affect only the speed. They were chosen by timing some forty problems, easy and ill-conditioned.
"""

from typing import NamedTuple

import numpy as np

from kcore._solvers.svm.variables import Slopes

#: A problem of up to this many variables is solved in one piece.
FEW_VARIABLES = 1500
# A working set has this many places beside the free variables; how many depends on the number of violators.
_LEAST_NEWCOMERS, _MOST_NEWCOMERS = 500, 1500
_WORTH_WAITING = 1000  # fewer variables than this are not set aside
# A variable at a bound is active unless it is this share of the violation away from violating.
_ACTIVE_MARGIN = 0.1
# What share of the violation to leave in a working set, and in the active variables, before looking at the others.
_LEFT_IN_WORKING_SET, _LEFT_IN_ACTIVE = 0.1, 0.03
_NEAR_TARGET = 30  # within this factor of the final target, another stop on the way costs more than it saves


class Choice(NamedTuple):
    places: np.ndarray
    #: The violation at which to stop.
    target: float
    #: If not, the chosen variables need working sets in their turn.
    is_working_set: bool = True


def choose(slopes: Slopes, target: float, capacity: int, shrinks: bool, random: np.random.Generator) -> Choice:
    n, n_free = len(slopes.gains), int(slopes.is_free.sum())
    # By how much each variable would violate, if the intercept were final.
    middle = np.median(slopes.gains[slopes.is_free]) if n_free else slopes.intercept()
    rising, falling = slopes.gains - middle, middle - slopes.losses
    excess = np.maximum(rising, falling)

    # At the start every variable violates, which doesn't show yet whether the problem needs many of them.
    n_violators = int((excess[~slopes.is_free] > 0).sum()) if slopes.is_support.any() else 0
    size = min(n_free + min(max(4 * n_violators, _LEAST_NEWCOMERS), _MOST_NEWCOMERS), capacity)
    if n <= min(max(1.3 * size, FEW_VARIABLES), capacity):  # leaving so few out would only add rounds
        return Choice(np.arange(n), target)
    if shrinks and n > size + _WORTH_WAITING:
        n_near = int((excess >= -_ACTIVE_MARGIN * slopes.violation).sum())
        n_active = max(n_near, n_free + max(_LEAST_NEWCOMERS, n_free // 4))
        if n_active < min(n / 2, n - _WORTH_WAITING):
            return Choice(np.sort(_largest(excess, n_active)), _next_target(slopes, _LEFT_IN_ACTIVE, target), False)
    places = _working_set(slopes, (rising, falling), size, random)
    return Choice(places, _next_target(slopes, _LEFT_IN_WORKING_SET, target))


def _working_set(
    slopes: Slopes, excesses: tuple[np.ndarray, ...], size: int, random: np.random.Generator
) -> np.ndarray:
    """The free variables, or some if they don't fit; then violators in each direction, and those nearest to violating.

    Where most support vectors are at a bound, the worst violators resemble each other, and a random sample of violators
    says more about the optimum. Where nearly all are free, the worst are the ones that it needs.
    """
    is_chosen, free = slopes.is_free.copy(), np.flatnonzero(slopes.is_free)
    if size - len(free) < min(_LEAST_NEWCOMERS, 0.15 * size):  # too little room for newcomers
        is_chosen[random.permutation(free)[size // 3 :]] = False
    count = (size - int(is_chosen.sum())) // 2
    share_free = float(slopes.is_free[slopes.is_support].mean()) if slopes.is_support.any() else 0
    n_worst = 1 + int(count / 2 * share_free**4)  # so only a share near 1 counts
    for excess in excesses:
        priority = np.where(excess > 0, random.random(len(excess)), excess)
        worst = _largest(excess, n_worst)
        priority[worst[excess[worst] > -np.inf]] = np.inf
        priority[is_chosen] = -np.inf
        best = _largest(priority, count)
        is_chosen[best[priority[best] > -np.inf]] = True
    return np.flatnonzero(is_chosen)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(values, -count)[-count:]


def _next_target(slopes: Slopes, share: float, target: float) -> float:
    return target if share * slopes.violation < _NEAR_TARGET * target else share * slopes.violation
