"""The maximum of Laplace's likelihood. Each evaluation takes several regressions, so a cheaper one leads the way.

A low rank plus a few neighbours finds the peak, and the exact likelihood has the last word where it is affordable.
"""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

import numpy as np

from kcore._learning.search import Point, best_start, lbfgs
from kcore._solvers.gaussian_process import learning, scoring
from kcore._solvers.gaussian_process.approximate import Approximate
from kcore._solvers.gaussian_process.covariance import Undefined
from kcore._solvers.gaussian_process.exact import Exact
from kcore._solvers.gaussian_process.inference import Inference
from kcore._solvers.gaussian_process.laplace import Latent
from kcore._solvers.gaussian_process.low_rank import choose_landmarks
from kcore._solvers.gaussian_process.maximum import Found, Learning, Maximizer, found_at, restarts
from kcore._solvers.gaussian_process.model import Model
from kcore._solvers.gaussian_process.ordering import Neighborhoods
from kcore._solvers.gaussian_process.responses import Classes
from kcore._solvers.gaussian_process.tempering import tempered

FEW_SITES = 500  # for these, the exact likelihood is as quick as any
_NEIGHBORS, _SITES_PER_LANDMARK, _RANKS = 10, 16, (64, 256)
#: The parameters are learned from this many sites, or from as many more as hold so many of the rarer events.
_SITES, _EVENTS, _MAX_SITES = 20_000, 2000, 100_000
#: For each site, the size of Newton's step at which the mode is good enough to compare starts, and to climb.
_TO_COMPARE, _TO_CLIMB = 1e-4, 1e-7
#: The gain in log-likelihood that isn't worth an exact step on 2,000 sites. It grows with the cost, up to the second.
_TOLERANCE, _MAX_TOLERANCE = 0.05, 0.5
_MODE_PER_GAIN = 0.01
_SAME_PEAK = 1  # in log-likelihood


def maximum(model: Model, options: Learning, is_exact: bool) -> Found:
    n_sites, bounds = len(model.sample), options.scales.bounds
    if n_sites <= FEW_SITES or (is_exact and (model.is_foreign or callable(options.optimizer))):
        found, exact = Maximizer(model, options, None).maximum(), Exact(model.advance)
        if not _may_temper(model, options):
            return found
        objective = partial(model.log_likelihood, inference=exact, with_gradient=True)
        return _tempered(model, options, exact, found, lambda start: lbfgs(objective, start, bounds).value) or found
    part = _part_of(model, options)
    if callable(options.optimizer):
        return Maximizer(part, options, None, _inference_at(part, options.scales.natural.clip(*bounds.T))).maximum()
    found = found_at(optimum := _approximately(part, options))
    if _may_temper(part, options):
        inference, mode = _inference_at(part, found.theta), latent_of(part).mode
        lower = _tempered(part, options, inference, found, lambda start: _climbed(part, start, bounds).likelihood.value)
        if lower is not None:
            return lower
        latent_of(part).mode = mode
    if is_exact:
        tolerance = min(_TOLERANCE * (n_sites / 2000) ** 3, _MAX_TOLERANCE)
        assert optimum.likelihood.information is not None
        information = optimum.likelihood.information * n_sites / len(part.sample)
        evaluate = scoring.with_secants(partial(model.likelihood, inference=Exact(model.advance)), information)
        latent_of(model).tolerance = (_MODE_PER_GAIN * tolerance) ** 2
        optimum = scoring.maximize(evaluate, optimum.theta, bounds, tolerance)
    return found_at(optimum)


def _may_temper(model: Model, options: Learning) -> bool:
    keeps_peak = callable(options.optimizer) or (options.is_as_theirs and options.n_restarts > 0)
    return isinstance(latent_of(model).responses, Classes) and not keeps_peak


def _tempered(
    model: Model, options: Learning, inference: Inference, peak: Found, height_above: Callable[[np.ndarray], float]
) -> Found | None:
    """A peak that scikit-learn would reach with its own kernel stays as it is."""
    with suppress(Undefined):
        if (theta := tempered(model, inference, peak.theta, options.scales)) is None:
            return None
        if not options.is_as_theirs or height_above(model.theta) < peak.value - _SAME_PEAK:
            return Found(theta, np.nan)
    return None


def latent_of(model: Model) -> Latent:
    assert isinstance(model.measurements, Latent)
    return model.measurements


def _part_of(model: Model, options: Learning) -> Model:
    """Half of its sites are spread over all the data. The others are in clusters, which keep the data's density."""
    n_sites = len(model.sample)
    size = int(np.clip(_EVENTS * latent_of(model).responses.rarity, _SITES, _MAX_SITES))
    if n_sites <= 1.25 * size:
        return model
    shuffled = np.random.default_rng(0).permutation(n_sites)
    search = model.covariance(options.scales.natural.clip(*options.scales.bounds.T)).search
    part = model.at_sites(np.union1d(search.around(shuffled[:8], size // 16), shuffled[: size // 2]))
    part.advance = model.advance
    return part


def _inference(model: Model, theta: np.ndarray, neighborhoods: Neighborhoods) -> Approximate:
    rank = int(np.clip(len(model.sample) // _SITES_PER_LANDMARK, *_RANKS))
    return Approximate.on(neighborhoods, _NEIGHBORS, theta).with_landmarks(
        choose_landmarks(model.covariance(theta), rank)
    )


def _inference_at(model: Model, theta: np.ndarray) -> Approximate:
    return _inference(model, theta, Neighborhoods.of(model.covariance(theta).search, _NEIGHBORS))


def _approximately(model: Model, options: Learning) -> scoring.Optimum:
    latent, scales, peaks = latent_of(model), options.scales, list[tuple[scoring.Optimum, np.ndarray]]()

    def highest_after(start: np.ndarray) -> tuple[scoring.Optimum, np.ndarray]:
        with suppress(Undefined) if peaks else nullcontext():
            peaks.append((_climbed(model, start.clip(*scales.bounds.T), scales.bounds), latent.mode))
        return max(peaks, key=lambda peak: peak[0].likelihood.value)

    latent.tolerance = _TO_COMPARE * len(model.sample)
    for start in _starts(model, options):
        best, latent.mode = highest_after(start)
    # With few events, a long scale that explains only the field's level is a peak of its own.
    if scales.to_spacing.any() and ((best.theta - scales.natural) * scales.to_spacing <= 0).all():
        best, latent.mode = highest_after(scales.natural + scales.to_spacing / 2)
    return best


def _starts(model: Model, options: Learning) -> list[np.ndarray]:
    """The best at the data's own scales, the user's if that is better, and the restarts."""
    inference = _inference_at(model, options.scales.natural.clip(*options.scales.bounds.T))

    def value_at(theta: np.ndarray) -> float:
        with suppress(ValueError):  # such as a series that diverges there
            return model.likelihood(theta, inference, with_gradient=False).value
        return -np.inf

    own = best_start(options.scales, lambda theta: Point(theta, value_at(theta)))
    given = [] if value_at(model.theta) < own.value else [model.theta]
    return [own.theta, *given, *restarts(model, options)]


def _climbed(model: Model, start: np.ndarray, bounds: np.ndarray) -> scoring.Optimum:
    latent = latent_of(model)
    latent.tolerance, information = _TO_CLIMB * len(model.sample), None

    def maximize(neighborhoods: Neighborhoods, theta: np.ndarray, tolerance: float) -> scoring.Optimum:
        nonlocal information
        inference = _inference(model, theta, neighborhoods)
        if information is None:
            model.likelihood(theta, inference, with_gradient=False)  # which finds the mode
            at_rank_0 = Approximate.on(neighborhoods, _NEIGHBORS, theta)
            information = model.measuring(latent.working()).likelihood(theta, at_rank_0).information
        evaluate = scoring.with_secants(partial(model.likelihood, inference=inference), information)
        optimum = scoring.maximize(evaluate, theta, bounds, tolerance + 2e-5 * len(model.sample))
        information = optimum.likelihood.information
        return optimum

    return learning.learn(lambda theta: model.covariance(theta).search, start, _NEIGHBORS, maximize, False).optimum
