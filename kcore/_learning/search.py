"""Maximising a likelihood or an alignment. Each may have several peaks, and is flat far from the data's scales."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from kcore._learning.scales import Scales

_LESS_NOISE = math.log(0.02)
_NEAR, _BOWL = 1, 0.5  # in theta
_ROOT = 0.25


class Point(NamedTuple):
    theta: np.ndarray
    value: float


class Peak(NamedTuple):
    theta: np.ndarray
    value: float
    n_iterations: int
    #: As in SciPy: 0 if L-BFGS converged, 1 if it ran out of iterations, and 2 if it could find no higher point.
    status: int


#: Returns the value at a theta, or at a better one that costs no more. Where it is undefined, the value is -inf.
Evaluate = Callable[[np.ndarray], Point]
#: Returns the value, which is -inf where it is undefined, and its gradient.
Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


def lbfgs(
    objective: Objective,
    start: np.ndarray,
    bounds: np.ndarray,
    gtol: float = 1e-5,
    maxiter: int = 15_000,
) -> Peak:
    """Climb from the start."""
    start = start.clip(*bounds.T)
    first, first_gradient = objective(start)
    if not (np.isfinite(first) and np.isfinite(first_gradient).all()):
        return Peak(start, first if np.isfinite(first) else -np.inf, 0, 2)
    # The first step is as long as the gradient. In these units it is at most 1 in theta, and doesn't leap to a plateau.
    unit = math.sqrt(max(1.0, np.abs(first_gradient).max()))

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(start + step / unit) if np.count_nonzero(step) else (first, first_gradient)
        # After an infinite loss L-BFGS stops, and reports success. After a high one it takes a shorter step.
        is_defined = math.isfinite(value) and math.isfinite(gradient.sum())
        return (-value, gradient / -unit) if is_defined else (-first + 1 + abs(first), 0 * step)

    box = ((bounds - start[:, None]) * unit).tolist()
    step, lowest, report = optimize.fmin_l_bfgs_b(loss, 0 * start, bounds=box, pgtol=gtol / unit, maxiter=maxiter)
    return Peak((start + step / unit).clip(*bounds.T), -lowest, report["nit"], report["warnflag"])


class _Arrived(Exception):
    """The climb is on the last slope of a peak that is known."""


def lbfgs_beside(peaks: list[Point], depth: float, objective: Objective, start: np.ndarray, bounds: np.ndarray) -> Peak:
    """`lbfgs` for a further start. It ends as soon as it is sure to reach one of these peaks.

    Far below a peak, a likelihood falls exponentially, and the steps would be short. So the climb is on a root of any
    distance below the highest peak that is more than about `depth`.
    """
    highest, best = max(peak.value for peak in peaks), Point(start, -np.inf)

    def flattened(theta: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        value, gradient = objective(theta)
        if value > best.value:
            best = Point(theta, value)
            for peak in peaks:
                if _is_in_bowl(peak, best, gradient):
                    raise _Arrived(peak)
        if not -np.inf < value < highest:
            return value, gradient
        below = 1 + (highest - value) / depth
        return highest - depth * (below**_ROOT - 1) / _ROOT, gradient * below ** (_ROOT - 1)

    try:
        found = lbfgs(flattened, start, bounds)
    except _Arrived as arrival:
        return Peak(arrival.args[0].theta, arrival.args[0].value, 0, 0)
    value = found.value
    if -np.inf < value < highest:
        value = highest - depth * ((1 + _ROOT * (highest - value) / depth) ** (1 / _ROOT) - 1)
    return found._replace(value=value)


def _is_in_bowl(peak: Point, point: Point, gradient: np.ndarray) -> bool:
    """Whether the peak is near and higher, and the slope towards it is about that of a parabola, which has 2 here."""
    way, rise = peak.theta - point.theta, peak.value - point.value
    return rise >= 0 and abs(way).max() < _BOWL and 1.5 * rise <= gradient @ way <= 3 * rise


def unclimbed_start(scales: Scales, evaluate: Evaluate, peaks: Iterable[Point | Peak]) -> np.ndarray | None:
    """The best start at the data's own scales, or None if it lies on the slope of a peak that is known."""
    start = best_start(scales, evaluate)
    is_known = start.value == -np.inf or any(
        not scales.is_flat_at(peak.theta) and _is_on_slope(start, peak, evaluate) for peak in peaks
    )
    return None if is_known else start.theta


def best_start(scales: Scales, evaluate: Evaluate) -> Point:
    """Scan each parameter in turn, with the others at their best so far."""
    points: dict[bytes, Point] = {}

    def value(theta: np.ndarray) -> float:
        if theta.tobytes() not in points:
            points[theta.tobytes()] = evaluate(theta.clip(*scales.bounds.T))
        return points[theta.tobytes()].value

    best, less_noise = scales.natural, _LESS_NOISE * scales.noise
    scans = scales.scans or [np.zeros((1, len(best)))]
    for scan in scans:
        others = np.where(scan.any(axis=0) | (scales.noise != 0), scales.natural, best)
        # Short scales, which come last, can explain what long ones leave as noise.
        n_long = min(len(scan) / 2, 2)
        tried = [others + row if index < n_long else others + row + less_noise for index, row in enumerate(scan)]
        best = max([*tried, best] if points else tried, key=value)
    has_less_noise = (best != scales.natural)[scales.noise != 0].any()
    best = max(best, best - less_noise if has_less_noise else best + less_noise, key=value)
    return points[best.tobytes()]


def _is_on_slope(start: Point, peak: Point | Peak, evaluate: Evaluate) -> bool:
    """Whether the peak is higher, and is near or has no valley halfway to it."""
    if start.value > peak.value:
        return False
    way = peak.theta - start.theta
    return np.abs(way).max() < _NEAR or start.value <= evaluate(start.theta + way / 2).value <= peak.value
