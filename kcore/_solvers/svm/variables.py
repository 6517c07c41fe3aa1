"""The dual problem that all three machines pose.

Minimise  b' K b / 2 - t' b + epsilon |b|_1  over coefficients b that lie between their bounds and keep their sum.
A coefficient has its class's sign, so the decision function is K b plus an intercept.

The residuals are t - K b. A variable's gain is how fast the objective falls as it rises, and its loss is how fast the
objective rises as it falls: its residual, give or take epsilon. A variable is free if those two are equal, which means
that it is not at a bound, nor at the corner that a positive epsilon makes at 0. The violation is the largest gain minus
the smallest loss. At the optimum it is at most 0, and `tol` bounds it as in LIBSVM.
"""

import numpy as np

#: The rows of an array of variables.
LOWER, UPPER, COEFFICIENTS, RESIDUALS = range(4)


class Slopes:
    """The gains and losses of an array of variables."""

    def __init__(self, variables: np.ndarray, epsilon: float) -> None:
        lower, upper, coefficients, residuals = variables
        rising = falling = residuals
        if epsilon:
            rising = residuals + np.where(coefficients < 0, epsilon, -epsilon)
            falling = residuals + np.where(coefficients > 0, -epsilon, epsilon)
        self.gains = np.where(coefficients < upper, rising, -np.inf)
        self.losses = np.where(coefficients > lower, falling, np.inf)
        self.largest_gain, self.smallest_loss = float(self.gains.max()), float(self.losses.min())
        self.violation = self.largest_gain - self.smallest_loss
        self.is_free = self.gains == self.losses
        self.is_support = coefficients != 0

    def intercept(self) -> float:
        """The free variables' mean slope. Without any, it is the middle of the range that is optimal."""
        if len(slopes := self.gains[self.is_free]):
            return float(slopes.sum()) / len(slopes)
        ends = [end for end in (self.largest_gain, self.smallest_loss) if abs(end) < np.inf]
        return sum(ends) / len(ends)
