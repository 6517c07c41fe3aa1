"""Fisher scoring within bounds and a trust region."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from kcore._solvers.gaussian_process.covariance import Undefined
from kcore._solvers.gaussian_process.inference import Likelihood

_MAX_STEPS = 100
_FIRST_RADIUS, _MAX_RADIUS, _MIN_RADIUS = 1.0, 2.0, 1e-6  # in theta, which holds logarithms
_ROUNDING = 1e-12  # the relative rounding error of the log-likelihood

Evaluate = Callable[[np.ndarray], Likelihood]


class Optimum(NamedTuple):
    theta: np.ndarray
    likelihood: Likelihood
    converged: bool


def maximize(evaluate: Evaluate, start: np.ndarray, bounds: np.ndarray, tolerance: float) -> Optimum:
    """Climb until a step's predicted gain is below the tolerance. The likelihood must be defined at the start."""
    theta, radius, last_curvatures = np.clip(start, *bounds.T), _FIRST_RADIUS, np.zeros(len(start))
    current = evaluate(theta)
    for _ in range(_MAX_STEPS):
        # Where the kernel's variance is far too small, the likelihood curves that much more than expected.
        assert current.information is not None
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


def with_secants(evaluate: Evaluate, guess: np.ndarray | None = None) -> Evaluate:
    """Correct a rough information by the change in the gradient, as BFGS does.

    A guess is corrected by all the steps. Without one, each likelihood's own information is lowered along the last
    step, if the likelihood curved less than that there.
    """
    best: tuple[np.ndarray, Likelihood] | None = None
    running = None if guess is None else guess.copy()  # shared, so that a step that is refused informs the next one too

    def corrected(theta: np.ndarray) -> Likelihood:
        nonlocal best
        found = evaluate(theta)
        information = found.information if running is None else running
        assert information is not None
        if best is not None:
            step, change = theta - best[0], (best[1].gradient - found.gradient) / max(1, found.mean_square)
            expected = information @ step
            curvature, seen = step @ expected, step @ change
            if curvature > 0 and np.isfinite(seen) and (running is not None or seen < curvature):
                if seen < 0.2 * curvature:  # Powell's damping keeps it positive definite
                    change = expected + (change - expected) * 0.8 * curvature / (curvature - seen)
                information += np.outer(change, change) / (step @ change) - np.outer(expected, expected) / curvature
        if best is None or found.value > best[1].value:
            best = theta, found
        return found._replace(information=information)

    return corrected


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
