"""The maximum of a Gaussian process's marginal likelihood."""

import math
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcore._blas import serial_blas
from kcore._lazy import lazy
from kcore._learning.scales import Scales
from kcore._learning.search import Point, lbfgs, unclimbed_start
from kcore._solvers.kriging import exact, learning, scoring
from kcore._solvers.kriging.covariance import Undefined
from kcore._solvers.kriging.ordering import Neighborhoods
from kcore._solvers.kriging.trend import Observations
from kcore.kernels.base import Kernel
from kcore.sklearn._likelihoods import Model
from kcore.sklearn._their_kernels import runs_in_python

#: With fewer rows BLAS starts no threads. With more, they gain more than their spinning costs the core's.
_ROWS_FOR_SERIAL_BLAS = range(128, 1300)
_FEW = 10  # neighbours are enough to compare starts
_RESTARTS = np.log([0.007, 20])  # the range of random starts, around the data's own scales
_NEGLIGIBLE = 1e-3  # a noise variance, as a fraction of that of the targets
_SAME = 1e-4  # in log-likelihood


class Found(NamedTuple):
    theta: np.ndarray
    value: float
    #: If the optimiser did not converge, the text of a warning.
    problem: str = ""
    #: For the "neighbors" method: the neighbourhoods on which the maximum was found.
    learned: learning.Learned | None = None


def sizes_of(observations: Observations) -> tuple[float, float]:
    """The mean square and the variance of the targets, less their trend. Neither is 0."""
    targets = observations.columns[:, : observations.n_targets]
    with np.errstate(over="ignore"):
        size = min(float(np.square(targets).mean()), 1e280) or 1.0
        return size, min(float(targets.var(axis=0).mean()), size) or size


class Maximizer:
    """`optimizer` is a function as in scikit-learn, or else stands for L-BFGS or, with neighbours, Fisher scoring."""

    def __init__(self, model: Model, scales: Scales, optimizer: Any, n_neighbors: int | None) -> None:
        self.model, self.scales, self.optimizer = model, scales, optimizer
        self.is_exact, self.n_neighbors = n_neighbors is None, n_neighbors or 0

    def maximum(self, n_restarts: int, random: np.random.RandomState) -> Found:
        """The best of the peaks above the user's start, the random restarts, and the data's own scales."""
        is_serial = not self.is_exact or len(self.model.noise_variances) in _ROWS_FOR_SERIAL_BLAS
        with serial_blas() if is_serial else nullcontext():
            return self._maximum(n_restarts, random)

    def _maximum(self, n_restarts: int, random: np.random.RandomState) -> Found:
        peaks, failure, is_default = [], None, not callable(self.optimizer)
        given = self.model.kernel.theta
        if is_default and isinstance(self.model.kernel, Kernel):
            given = self._evaluate(given).theta
        for start in [given, *self._restarts(n_restarts, random)]:
            try:
                peaks.append(self._climb(start))
            except Undefined as error:
                failure = failure or error
        if is_default:
            with suppress(ValueError):  # such as a series that diverges there
                known = [Point(*peak[:2]) if self.is_exact else self._evaluate(peak.theta) for peak in peaks]
                start = unclimbed_start(self.scales, self._evaluate, known)
                peaks += [] if start is None else [self._climb(start)]
        if failure and not peaks:
            raise failure
        # Of peaks that are the same but for the optimiser's tolerance, the first at which it converged is best.
        highest = max(peak.value for peak in peaks)
        best = min((peak for peak in peaks if not peak.value < highest - _SAME), key=lambda peak: bool(peak.problem))
        return best if self.is_exact else self._by_neighbors(best.theta, is_sampled=False)

    def _restarts(self, count: int, random: np.random.RandomState) -> list[np.ndarray]:
        """As in scikit-learn, within the kernel's bounds. Where those are a default, within reach of the data."""
        bounds, natural = self.scales.bounds, self.scales.natural
        if count and not np.isfinite(bounds).all():
            raise ValueError("n_restarts_optimizer needs finite bounds, from which it draws the starting values")
        if isinstance(self.model.kernel, Kernel):
            is_default = (bounds != self.model.kernel.bounds).any(axis=1, keepdims=True)
            bounds = np.where(is_default, np.clip(natural[:, None] + _RESTARTS, bounds[:, :1], bounds[:, 1:]), bounds)
        return [random.uniform(*bounds.T) for _ in range(count)]

    @lazy
    def _sampled(self) -> Neighborhoods:
        natural = self.scales.natural.clip(*self.scales.bounds.T)
        return learning.sampled_neighborhoods(self.model.covariance(natural).search, min(self.n_neighbors, _FEW))

    def _evaluate(self, theta: np.ndarray) -> Point:
        """The likelihood once the whole kernel is scaled to the targets, which takes no second factorisation."""
        model, variance, (low, high) = self.model, self.scales.variance, self.scales.bounds.T
        try:
            if self.is_exact:
                solved = exact.solve(model.covariance(theta), model.observations)
                value, excess = solved.likelihood, solved.mean_square
            else:
                value, _, _, excess, _ = model.by_neighbors(theta, self._sampled, with_gradient=False)
        except ValueError:
            return Point(theta, -np.inf)
        if not (variance.any() and 0 < excess < np.inf):
            return Point(theta, value if np.isfinite(value) else -np.inf)
        if self._has_known_noise:  # which doesn't scale
            return Point(theta, value)
        moved = np.clip(theta + math.log(excess) * variance, low, high)
        scale = math.exp(min((moved - theta)[variance > 0] / variance[variance > 0], key=abs))
        n_values = len(model.noise_variances) * model.observations.n_targets
        return Point(moved, value + n_values / 2 * (excess - excess / scale - math.log(scale)))

    @lazy
    def _has_known_noise(self) -> bool:
        return bool(self.model.noise_variances.max() > _NEGLIGIBLE * sizes_of(self.model.observations)[1])

    def _climb(self, start: np.ndarray) -> Found:
        if not self.is_exact:
            return self._by_neighbors(start, is_sampled=True)
        if callable(self.optimizer):
            return self._by_function(start, None)
        peak = lbfgs(lambda theta: self.model.log_likelihood(theta, True, None), start, self.scales.bounds)
        # kcore's own gradients are exact, so with them only rounding can hide a higher point.
        has_failed = peak.status == 1 or (peak.status == 2 and runs_in_python(self.model.own_kernel(start)))
        problem = (
            f"L-BFGS failed to converge after {peak.n_iterations} iterations. Raise alpha, or add White to the kernel."
        )
        return Found(peak.theta, peak.value, problem if has_failed else "")

    def _by_function(self, start: np.ndarray, neighborhoods: Neighborhoods | None) -> Found:
        def loss(theta: np.ndarray, eval_gradient: bool = True) -> Any:
            found = self.model.log_likelihood(theta, eval_gradient, neighborhoods)
            return (-found[0], -found[1]) if eval_gradient else -found

        theta, lowest = self.optimizer(loss, start, bounds=self.scales.bounds)
        return Found(np.asarray(theta, np.float64), -float(lowest))

    def _by_neighbors(self, start: np.ndarray, is_sampled: bool) -> Found:
        def maximize(neighborhoods: Neighborhoods, theta: np.ndarray, tolerance: float) -> scoring.Optimum:
            if not callable(self.optimizer):
                evaluate = partial(model.by_neighbors, neighborhoods=neighborhoods)
                return scoring.maximize(evaluate, theta, self.scales.bounds, tolerance)
            theta = self._by_function(theta, neighborhoods).theta
            return scoring.Optimum(theta, model.by_neighbors(theta, neighborhoods, False), True)

        model = self.model
        learned = learning.learn(
            lambda theta: model.covariance(theta).search, start, self.n_neighbors, maximize, is_sampled
        )
        theta, likelihood, converged = learned.optimum
        problem = "Fisher scoring did not converge. Try other starting values, or fewer parameters."
        return Found(theta, likelihood.value, "" if converged else problem, learned)
