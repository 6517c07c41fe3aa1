"""The maximum of Laplace's likelihood. Each evaluation takes several regressions, so cheaper likelihoods lead the way.

A regression on the first working targets finds the scales, a low rank plus a few neighbours climbs on from there, and
the exact likelihood has the last word where it is affordable.
"""

from contextlib import suppress
from functools import partial

import numpy as np

from kcore._learning.scales import Scales
from kcore._learning.search import Point, unclimbed_start
from kcore._solvers.gaussian_process import learning, scoring
from kcore._solvers.gaussian_process.approximate import Approximate
from kcore._solvers.gaussian_process.covariance import Undefined
from kcore._solvers.gaussian_process.exact import Exact
from kcore._solvers.gaussian_process.laplace import Latent
from kcore._solvers.gaussian_process.low_rank import choose_landmarks
from kcore._solvers.gaussian_process.maximum import Found, Learning, Maximizer, found_at
from kcore._solvers.gaussian_process.model import Model
from kcore._solvers.gaussian_process.ordering import Neighborhoods

FEW_SITES = 500  # for these, the exact likelihood is as quick as any
_NEIGHBORS, _SITES_PER_LANDMARK, _RANKS = 10, 16, (64, 256)
#: The parameters are learned from this many sites, or from as many more as hold so many of the rarer events.
_SITES, _EVENTS, _MAX_SITES = 20_000, 2000, 100_000
_REACH = 3  # in theta, from the data's own scales
#: The gain in log-likelihood that isn't worth an exact step on 2,000 sites. It grows with the cost, up to the second.
_TOLERANCE, _MAX_TOLERANCE = 0.05, 0.5
_MODE_PER_GAIN = 0.01


def maximum(model: Model, options: Learning, is_exact: bool) -> Found:
    n_sites = len(model.sample)
    if n_sites <= FEW_SITES or (is_exact and (model.is_foreign or callable(options.optimizer))):
        return Maximizer(model, options, None).maximum()
    part = _part_of(model, options)
    if callable(options.optimizer):
        natural = options.scales.natural.clip(*options.scales.bounds.T)
        inference = _inference(part, natural, Neighborhoods.of(part.covariance(natural).search, _NEIGHBORS))
        return Maximizer(part, options, None, inference).maximum()
    optimum = _approximately(part, options)
    if is_exact:
        tolerance = min(_TOLERANCE * (n_sites / 2000) ** 3, _MAX_TOLERANCE)
        assert optimum.likelihood.information is not None
        information = optimum.likelihood.information * n_sites / len(part.sample)
        evaluate = scoring.with_secants(partial(model.likelihood, inference=Exact(model.advance)), information)
        latent_of(model).tolerance = (_MODE_PER_GAIN * tolerance) ** 2
        optimum = scoring.maximize(evaluate, optimum.theta, options.scales.bounds, tolerance)
    return found_at(optimum)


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


def _approximately(model: Model, options: Learning) -> scoring.Optimum:
    latent, scales = latent_of(model), options.scales
    start, _, _, learned = Maximizer(model.measuring(latent.working()), options, _NEIGHBORS).sampled_maximum()
    assert learned is not None and learned.optimum.likelihood.information is not None
    # A parameter to which the regression was blind may have drifted to where no gradient brings it back.
    is_blind = learned.optimum.likelihood.information.diagonal() < 1
    start = np.where(is_blind, start.clip(scales.natural - _REACH, scales.natural + _REACH), start)
    peak, mode = _climbed(model, start, scales.bounds), latent.mode
    # With few events, the regression may see only the field's level, which a very long scale explains.
    if (start := _other_start(model, scales, peak)) is not None:
        with suppress(Undefined):
            if (other := _climbed(model, start, scales.bounds)).likelihood.value > peak.likelihood.value:
                return other
    latent.mode = mode
    return peak


def _other_start(model: Model, scales: Scales, peak: scoring.Optimum) -> np.ndarray | None:
    natural = scales.natural.clip(*scales.bounds.T)
    inference = _inference(model, natural, Neighborhoods.of(model.covariance(natural).search, _NEIGHBORS))

    def evaluate(theta: np.ndarray) -> Point:
        with suppress(ValueError):
            return Point(theta, model.likelihood(theta, inference, with_gradient=False).value)
        return Point(theta, -np.inf)

    is_long = ((peak.theta - natural) * scales.to_spacing <= 0).all()
    return unclimbed_start(scales, evaluate, [] if is_long else [evaluate(peak.theta)])


def _climbed(model: Model, start: np.ndarray, bounds: np.ndarray) -> scoring.Optimum:
    latent = latent_of(model)
    latent.tolerance, information = 1e-7 * len(model.sample), None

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

    return learning.learn(lambda theta: model.covariance(theta).search, start.clip(*bounds.T), _NEIGHBORS, maximize, False).optimum
