"""Fisher scoring within bounds and a trust region."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from kcore._solvers.kriging.covariance import Undefined
from kcore._solvers.kriging.likelihood import Likelihood

_MAX_STEPS = 100
_FIRST_RADIUS, _MAX_RADIUS, _MIN_RADIUS = 1.0, 2.0, 1e-6  # in theta, which holds logarithms
_ROUNDING = 1e-12  # the relative rounding error of the log-likelihood


class Optimum(NamedTuple):
    theta: np.ndarray
    likelihood: Likelihood
    converged: bool


def maximize(
    evaluate: Callable[[np.ndarray], Likelihood], start: np.ndarray, bounds: np.ndarray, tolerance: float
) -> Optimum:
    """Climb until a step's predicted gain is below the tolerance. The likelihood must be defined at the start."""
    theta, radius, last_curvatures = np.clip(start, *bounds.T), _FIRST_RADIUS, np.zeros(len(start))
    current = evaluate(theta)
    for _ in range(_MAX_STEPS):
        # Where the kernel's variance is far too small, the likelihood curves that much more than expected.
        curvature = current.information * max(1, current.mean_square)
        step = _best_step(current.gradient, curvature, np.clip(bounds - theta[:, None], -radius, radius))
        promise, length = step @ current.gradient - step @ curvature @ step / 2, np.abs(step).max()
        # A parameter that has next to no effect promises little, even on its way to a value where it has more.
        is_leaving_plateau = (np.abs(step) > 0.99 * radius) & (np.diagonal(curvature) > 2 * last_curvatures)
        if (promise < tolerance and not is_leaving_plateau.any()) or radius < _MIN_RADIUS:
            return Optimum(theta, current, True)
        moved, gain, last_curvatures = np.clip(theta + step, *bounds.T), -np.inf, np.diagonal(curvature)
        with suppress(Undefined):
            trial = evaluate(moved)
            gain = trial.value - current.value
        if gain > -_ROUNDING * abs(current.value):
            theta, current = moved, trial
        if gain < promise / 10 - _ROUNDING * abs(current.value):
            radius = length / 3
        elif gain > promise / 2:
            radius = min(max(radius, 2 * length), _MAX_RADIUS)
    return Optimum(theta, current, False)


def _best_step(gradient: np.ndarray, curvature: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The maximum of the quadratic model, as a least-squares problem in units that give each entry a curvature of 1."""
    step, units = np.zeros(len(gradient)), np.sqrt(np.diagonal(curvature).clip(min=0))
    free = units * box[:, 0] < units * box[:, 1]
    if free.any():
        units = units[free]
        values, vectors = linalg.eigh(curvature[np.ix_(free, free)] / units / units[:, None])
        roots = np.sqrt(values.clip(min=1e-10))
        system, targets = roots[:, None] * vectors.T, vectors.T @ (gradient[free] / units) / roots
        step[free] = optimize.lsq_linear(system, targets, tuple(units * box[free].T), method="bvls").x / units
    return step
