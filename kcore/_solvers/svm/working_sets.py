"""Which variables to optimise next, while the others wait."""

from typing import NamedTuple

import numpy as np

from kcore._solvers.svm.variables import Slopes

#: A problem of up to this many variables is solved in one piece.
FEW_VARIABLES = 1000
_LEAST_NEWCOMERS, _NEWCOMERS_FOR_EACH_FREE = 1500, 1.5
# A variable at a bound is active unless it is this share of the violation away from violating.
_ACTIVE_MARGIN = 0.1
# What share of the violation to leave in a working set, and in the active variables, before looking at the others.
_LEFT_IN_WORKING_SET, _LEFT_IN_ACTIVE = 0.1, 0.03
_NEAR_TARGET = 30


class Choice(NamedTuple):
    places: np.ndarray
    #: The violation at which to stop.
    target: float
    #: If not, the chosen variables need working sets in their turn.
    is_working_set: bool = True


def choose(slopes: Slopes, target: float, capacity: int, shrinks: bool, random: np.random.Generator) -> Choice:
    n, n_free = len(slopes.gains), int(slopes.is_free.sum())
    wanted = n_free + max(_LEAST_NEWCOMERS, int(_NEWCOMERS_FOR_EACH_FREE * n_free))
    if n <= min(capacity, 1.3 * wanted):
        return Choice(np.arange(n), target)

    # By how much each variable would violate, if the intercept were final.
    middle = np.median(slopes.gains[slopes.is_free]) if n_free else slopes.intercept()
    rising, falling = slopes.gains - middle, middle - slopes.losses
    if shrinks and n > min(wanted, capacity) + FEW_VARIABLES:
        excess = np.maximum(rising, falling)
        n_active = int((excess >= -_ACTIVE_MARGIN * slopes.violation).sum())
        n_active = max(n_active, n_free + max(512, n_free // 4))
        if n_active < min(n / 2, n - FEW_VARIABLES):
            return Choice(np.sort(_largest(excess, n_active)), _step(slopes, _LEFT_IN_ACTIVE, target), False)

    is_chosen = slopes.is_free.copy()
    if n_free > 0.75 * capacity:
        is_chosen[random.permutation(np.flatnonzero(is_chosen))[capacity // 2 :]] = False
    room = min(wanted, capacity) - int(is_chosen.sum())
    for excess in (rising, falling):
        # The worst violators resemble each other, so a random sample of all violators says more about the optimum.
        priority = np.where(excess > 0, random.random(n), excess)
        priority[is_chosen] = -np.inf
        priority[excess.argmax()] = np.inf
        best = _largest(priority, room // 2)
        is_chosen[best[priority[best] > -np.inf]] = True
    return Choice(np.flatnonzero(is_chosen), _step(slopes, _LEFT_IN_WORKING_SET, target))


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(values, -count)[-count:]


def _step(slopes: Slopes, share: float, target: float) -> float:
    """The next target on the way to the final one. Close to that, one more round would cost more than it saves."""
    return target if share * slopes.violation < _NEAR_TARGET * target else share * slopes.violation
