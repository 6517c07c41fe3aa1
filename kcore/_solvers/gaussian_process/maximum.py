"""The maximum of a Gaussian process's marginal likelihood."""

import math
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcore._blas import serial_blas
from kcore._lazy import lazy
from kcore._learning.scales import Scales
from kcore._learning.search import Point, lbfgs, lbfgs_beside, unclimbed_start
from kcore._solvers.gaussian_process import learning, scoring
from kcore._solvers.gaussian_process.approximate import Approximate
from kcore._solvers.gaussian_process.covariance import Undefined
from kcore._solvers.gaussian_process.exact import N_PROBES, Exact, WithProbes
from kcore._solvers.gaussian_process.inference import Inference, Likelihood
from kcore._solvers.gaussian_process.model import Model
from kcore._solvers.gaussian_process.ordering import Neighborhoods
from kcore._solvers.gaussian_process.trend import Observations
from kcore.kernels.base import Kernel

_FEW = 10  # neighbours are enough to compare starts
_RESTARTS = np.log([0.007, 20])  # the range of random starts, around the data's own scales
_NEGLIGIBLE = 1e-3  # a noise variance, as a fraction of that of the targets
_LITTLE_NOISE = math.log(0.05)  # relative to the natural start
_SURE = 0.25  # a standard error of the noise's logarithm
_SAME = 1e-4  # in log-likelihood
#: Likewise, where each step is dear. Such a gain moves no parameter by more than its standard error.
_DEAR_TOLERANCE = 0.5
#: With very many rows, standard errors are far smaller than any change that would show in a prediction.
_TOLERANCE_PER_ROW = 1e-4


class Found(NamedTuple):
    theta: np.ndarray
    value: float
    #: If the optimiser did not converge, the text of a warning.
    problem: str = ""
    #: For the "neighbors" method: the neighbourhoods on which the maximum was found.
    learned: learning.Learned | None = None


def found_at(optimum: scoring.Optimum, learned: learning.Learned | None = None) -> Found:
    problem = "Fisher scoring did not converge. Try other starting values, or fewer parameters."
    return Found(optimum.theta, optimum.likelihood.value, "" if optimum.converged else problem, learned)


def sizes_of(observations: Observations) -> tuple[float, float]:
    """The mean square and the variance of the targets, less their trend. Neither is 0."""
    targets = observations.columns[:, : observations.n_targets]
    with np.errstate(over="ignore"):
        size = min(float(np.square(targets).mean()), 1e280) or 1.0
        return size, min(float(targets.var(axis=0).mean()), size) or size


class Learning(NamedTuple):
    scales: Scales
    #: A function as in scikit-learn. Anything else stands for L-BFGS or, with neighbours, Fisher scoring.
    optimizer: Any
    n_restarts: int
    random: np.random.RandomState
    #: Whether to end where scikit-learn would, unless a higher peak is found.
    is_as_theirs: bool


def restarts(model: Model, options: Learning) -> list[np.ndarray]:
    """As in scikit-learn, within the kernel's bounds. Where those are a default, within reach of the data."""
    if not options.n_restarts:
        return []
    bounds, natural = options.scales.bounds, options.scales.natural
    if not np.isfinite(bounds).all():
        raise ValueError("n_restarts_optimizer needs finite bounds, from which it draws the starting values")
    if isinstance(model.kernel, Kernel):
        is_default = (bounds != model.bounds).any(axis=1, keepdims=True)
        bounds = np.where(is_default, np.clip(natural[:, None] + _RESTARTS, bounds[:, :1], bounds[:, 1:]), bounds)
    return [options.random.uniform(*bounds.T) for _ in range(options.n_restarts)]


class Maximizer:
    def __init__(
        self, model: Model, options: Learning, n_neighbors: int | None, inference: Inference | None = None
    ) -> None:
        """Without neighbours, the likelihood is that of the inference, which is by default exact."""
        self.model, self.options, self.scales, self.optimizer = model, options, options.scales, options.optimizer
        self.is_exact, self.n_neighbors = n_neighbors is None, n_neighbors or 0
        self._exact = inference or Exact(model.advance)
        #: The latest Fisher information, from which the dearer likelihoods start.
        self._information = np.empty((0, 0))

    @serial_blas()  # L-BFGS calls BLAS too, which starts threads for the smallest triangular systems
    def maximum(self) -> Found:
        """The best of the peaks above the user's start, the data's own scales, and the random restarts."""
        peaks, failure, is_default = list[Found](), None, not callable(self.optimizer)
        given = self.model.theta.copy()
        if is_default and isinstance(self.model.kernel, Kernel):
            given = self._evaluate(given).theta
        for start in [given, *restarts(self.model, self.options)]:
            try:
                peaks.append(self._climb(start, peaks))
            except Undefined as error:
                failure = failure or error
            if is_default and start is given:  # before the restarts, so that more of those can only gain
                peaks += self._from_own_scales(peaks)
        if failure and not peaks:
            raise failure
        # Of peaks that are the same but for the optimiser's tolerance, the first at which it converged is best.
        highest = max(peak.value for peak in peaks)
        best = min((peak for peak in peaks if not peak.value < highest - _SAME), key=lambda peak: bool(peak.problem))
        return best if self.is_exact else self._by_neighbors(best.theta, is_sampled=False)

    def with_low_rank(self, start: Found, inference: Approximate) -> Found:
        """Climb on from the peak of a rougher likelihood. So do the next two."""
        evaluate = scoring.with_secants(partial(self.model.likelihood, inference=inference), self._information)
        tolerance = _DEAR_TOLERANCE + _TOLERANCE_PER_ROW * len(self.model.sample)
        with suppress(Undefined):  # without noise, a dearer likelihood can be lost in rounding where the rougher wasn't
            if callable(self.optimizer):
                return self._by_function(start.theta, inference)
            return self._found(scoring.maximize(evaluate, self._with_noise(start.theta), self.scales.bounds, tolerance))
        return start

    def on_blocks(self, start: Found, blocks: list[np.ndarray]) -> Found:
        """By the sum of the exact likelihoods of some sets of sites. Unlike a poor approximation, that has no bias."""
        models = list(map(self.model.at_sites, blocks))

        def evaluate(theta: np.ndarray) -> Likelihood:
            try:
                every = [model.likelihood(theta, WithProbes()) for model in models]
            finally:
                self.model.advance(1)
            values, gradients, informations, mean_squares, trends = zip(*every, strict=True)
            sums = sum(values), np.sum(gradients, axis=0), np.sum(informations, axis=0)
            return Likelihood(*sums, sum(mean_squares) / len(every), trends[0])

        if callable(self.optimizer):
            return self._by_function(start.theta, self._exact, models)
        with suppress(Undefined):
            return self._found(self._with_estimates(evaluate, self._with_noise(start.theta)))
        return start

    def exactly(self, start: Found, inference: WithProbes) -> tuple[Found, bool]:
        """Also returns whether the peak is the last theta that was evaluated."""
        if callable(self.optimizer):
            return self._by_function(start.theta, self._exact), False
        latest = start.theta

        def evaluate(theta: np.ndarray) -> Likelihood:
            nonlocal latest
            return self.model.likelihood(latest := theta, inference)

        optimum = self._with_estimates(evaluate, self._with_noise(start.theta))
        return self._found(optimum), optimum.theta is latest

    @property
    def is_unsure_of_noise(self) -> bool:
        """By the latest information."""
        if callable(self.optimizer) or not self.scales.noise.any():
            return False
        variances = np.linalg.inv(self._information + 1e-6 * np.eye(len(self._information))).diagonal()
        return bool(variances[self.scales.noise != 0].min() > _SURE**2)

    def _with_noise(self, theta: np.ndarray) -> np.ndarray:
        """A rougher likelihood may not tell noise from signal. If that has vanished, no gradient brings it back."""
        has_vanished = (self.scales.noise != 0) & (self._information.diagonal() < 1)
        return np.where(has_vanished, np.maximum(theta, self.scales.natural + _LITTLE_NOISE), theta)

    def _with_estimates(self, evaluate: scoring.Evaluate, start: np.ndarray) -> scoring.Optimum:
        # The errors of an estimated gradient alone promise a gain of half the second term.
        tolerance = _DEAR_TOLERANCE + len(start) * self.model.measurements.observations.n_targets / N_PROBES
        return scoring.maximize(scoring.with_secants(evaluate), start, self.scales.bounds, tolerance)

    def _found(self, optimum: scoring.Optimum, learned: learning.Learned | None = None) -> Found:
        if optimum.likelihood.information is not None:
            self._information = optimum.likelihood.information
        return found_at(optimum, learned)

    def _from_own_scales(self, peaks: list[Found]) -> list[Found]:
        with suppress(ValueError):  # such as a series that diverges there
            known = [Point(*peak[:2]) if self.is_exact else self._evaluate(peak.theta) for peak in peaks]
            if (start := unclimbed_start(self.scales, self._evaluate, known)) is not None:
                return [self._climb(start, [])]
        return []

    @lazy
    def _for_starts(self) -> Inference:
        if self.is_exact:
            return self._exact
        natural, count = self.scales.natural.clip(*self.scales.bounds.T), min(self.n_neighbors, _FEW)
        return Approximate.on(
            learning.sampled_neighborhoods(self.model.covariance(natural).search, count), count, natural
        )

    def _evaluate(self, theta: np.ndarray) -> Point:
        """The likelihood once the whole kernel is scaled to the targets, which takes no second factorisation."""
        model, variance, (low, high) = self.model, self.scales.variance, self.scales.bounds.T
        try:
            value, _, _, excess, _ = model.likelihood(theta, self._for_starts, with_gradient=False)
        except ValueError:
            return Point(theta, -np.inf)
        if not (variance.any() and 0 < excess < np.inf):
            return Point(theta, value if np.isfinite(value) else -np.inf)
        if self._has_known_noise:  # which doesn't scale
            return Point(theta, value)
        moved = np.clip(theta + math.log(excess) * variance, low, high)
        scale = math.exp(min((moved - theta)[variance > 0] / variance[variance > 0], key=abs))
        n_values = len(model.measurements.noise_variances) * model.measurements.observations.n_targets
        return Point(moved, value + n_values / 2 * (excess - excess / scale - math.log(scale)))

    @lazy
    def _has_known_noise(self) -> bool:
        measurements = self.model.measurements
        return bool(measurements.noise_variances.max() > _NEGLIGIBLE * sizes_of(measurements.observations)[1])

    def _climb(self, start: np.ndarray, peaks: list[Found]) -> Found:
        if not self.is_exact:
            return self._by_neighbors(start, is_sampled=True)
        if callable(self.optimizer):
            return self._by_function(start, self._exact)
        objective = partial(self.model.log_likelihood, inference=self._exact, with_gradient=True)
        known = [Point(*peak[:2]) for peak in peaks if not peak.problem and peak.value > -np.inf]
        if known:
            peak = lbfgs_beside(
                known, self.model.measurements.observations.columns.size, objective, start, self.scales.bounds
            )
        else:
            peak = lbfgs(objective, start, self.scales.bounds)
        # kcore's own gradients are exact, so with them only rounding can hide a higher point.
        has_failed = peak.status == 1 or (peak.status == 2 and self.model.is_foreign)
        problem = (
            f"L-BFGS failed to converge after {peak.n_iterations} iterations. Raise alpha, or add White to the kernel."
        )
        return Found(peak.theta, peak.value, problem if has_failed else "")

    def _by_function(self, start: np.ndarray, inference: Inference, parts: list[Model] | None = None) -> Found:
        """On the model's likelihood, or else the sum of those of its parts."""

        def loss(theta: np.ndarray, eval_gradient: bool = True) -> Any:
            every = [model.log_likelihood(theta, inference, eval_gradient) for model in parts or [self.model]]
            return tuple(-sum(each) for each in zip(*every, strict=True)) if eval_gradient else -sum(every)

        theta, lowest = self.optimizer(loss, start, bounds=self.scales.bounds)
        return Found(np.asarray(theta, np.float64), -float(lowest))

    def _by_neighbors(self, start: np.ndarray, is_sampled: bool) -> Found:
        def maximize(neighborhoods: Neighborhoods, theta: np.ndarray, tolerance: float) -> scoring.Optimum:
            inference = Approximate.on(neighborhoods, self.n_neighbors, theta)
            if not callable(self.optimizer):
                evaluate = partial(model.likelihood, inference=inference)
                return scoring.maximize(evaluate, theta, self.scales.bounds, tolerance)
            theta = self._by_function(theta, inference).theta
            return scoring.Optimum(theta, model.likelihood(theta, inference, with_gradient=False), True)

        model = self.model
        learned = learning.learn(
            lambda theta: model.covariance(theta).search, start, self.n_neighbors, maximize, is_sampled
        )
        return self._found(learned.optimum, learned)
