"""Choosing the route of a fit, and learning the kernel's parameters on the way."""

import math
from typing import NamedTuple

import numpy as np

from kcore._blas import serial_blas
from kcore._machine import require_memory, usable_memory
from kcore._solvers.gaussian_process import exact, loss
from kcore._solvers.gaussian_process.approximate import Approximate
from kcore._solvers.gaussian_process.conditioning_sets import NEAREST
from kcore._solvers.gaussian_process.correction import MAX_TIME, Corrector, iterations_in, operator_of
from kcore._solvers.gaussian_process.covariance import Undefined
from kcore._solvers.gaussian_process.inference import Inference, Likelihood, Posterior
from kcore._solvers.gaussian_process.learning import have_settled
from kcore._solvers.gaussian_process.low_rank import choose_landmarks
from kcore._solvers.gaussian_process.low_rank_gradient import BYTES_PER_FEATURE
from kcore._solvers.gaussian_process.maximum import Found, Learning, Maximizer
from kcore._solvers.gaussian_process.model import Model
from kcore._solvers.gaussian_process.ordering import NeighborRule, maxmin_order
from kcore._solvers.gaussian_process.replicates import Observed
from kcore._solvers.gaussian_process.sites import has_white
from kcore._solvers.gram import SMALL, has_room_for_matrix, max_stored_rows

#: The most operations, rows times rank squared, for a rank that the user hasn't chosen. Learning has a dozen gradients.
_WORK_TO_LEARN, _WORK_TO_PREDICT = 5e9, 1.05e11
_MIN_LIMIT, _MAX_LIMIT = 128, 2048
#: As fractions of the rows, the ranks beyond which the exact route would be as quick.
_FRACTION_TO_LEARN, _FRACTION_TO_PREDICT = 1 / 32, 1 / 12
_ROWS_PER_BLOCK, _ROWS_FOR_NOISE = 5000, 20_000
_FEW_SITES = 10  # too few to hold any out
#: Conjugate gradients may spend about so many nanoseconds on kernel values, if that is enough for a few products.
#: Even a negligible loss gets some, since it can show in a forecast.
_TIME_PER_LOSS, _TIMES = 1e12, (MAX_TIME / 10, MAX_TIME)
_MIN_ITERATIONS, _MAX_ITERATIONS = 4, 1000
_MAX_TO_POLISH = 100  # with a small loss, more would mean that rounding is in the way


class Route(NamedTuple):
    """As the user asked for it."""

    method: str
    n_neighbors: int
    rank: int | None
    progress: bool

    def is_exact_for(self, n_sites: int, is_foreign: bool) -> bool:
        """Whether it is exact with no approximation on the way."""
        return self.method == "exact" or (self.method == "auto" and (n_sites <= SMALL or is_foreign))


class Fit(NamedTuple):
    found: Found
    observed: Observed
    likelihood: Likelihood
    posterior: Posterior


def require_room(route: Route, n_sites: int, is_foreign: bool, is_learning: bool, is_latent: bool) -> None:
    """For classes and counts, a gradient needs a second matrix, and their low rank is learned on a sample."""
    if route.is_exact_for(n_sites, is_foreign):
        way_out = 'Use kcore\'s own kernels, or method="neighbors".' if is_foreign else exact.WAY_OUT
        require_memory(
            (16 if is_latent and is_learning else 8) * n_sites**2, f"An exact fit to {n_sites:,} rows", way_out
        )
        return
    count, rank = min(route.n_neighbors, n_sites), min(route.rank or 0, n_sites)
    per_row = ((BYTES_PER_FEATURE if is_learning and not is_latent else 8) + 4) * rank + (64 if rank else 20) * count
    what = f"A fit to {n_sites:,} rows, with {count:,} neighbours and rank {rank:,},"
    require_memory(n_sites * per_row + 48 * rank**2, what, "Use a lower rank, or fewer neighbours.")


@serial_blas()
def fit(model: Model, route: Route, learning: Learning | None) -> Fit:
    """Without `learning`, the kernel stays as it is."""
    if not route.is_exact_for(len(model.sample), model.is_foreign):
        return LargeFit(model, route, learning).run()
    found = Found(model.theta, np.nan) if learning is None else Maximizer(model, learning, None).maximum()
    return fit_by(exact.Exact(model.advance), found, model.at(found.theta))


def fit_by(inference: Inference, found: Found, observed: Observed) -> Fit:
    return Fit(found, observed, *observed.posterior(inference))


class LargeFit:
    """It starts from neighbours alone, and takes a dearer route only as long as the measured loss calls for one."""

    work_to_predict, min_rank, loss_for_exact = _WORK_TO_PREDICT, 0, loss.NEGLIGIBLE

    def __init__(self, model: Model, route: Route, learning: Learning | None) -> None:
        self.model, self.route, self.n_sites = model, route, len(model.sample)
        self.n_neighbors = min(route.n_neighbors, self.n_sites)
        self.start = Found(model.theta, np.nan)
        self.maximizer = learning and Maximizer(model, learning, self.n_neighbors)
        self.may_be_exact = route.method == "auto" and has_room_for_matrix(self.n_sites)
        self.tolerable = loss.NEGLIGIBLE if self.may_be_exact else loss.TOLERABLE

    def run(self) -> Fit:
        found = self.start if self.maximizer is None else self.maximizer.maximum()
        observed, to_learn = self.model.at(found.theta), self.maximizer is not None
        inference, lost = self._with_rank(
            found, observed, self._at_rank_0(found, observed), self.min_rank, self._max_rank(to_learn)
        )
        if self.maximizer is not None and ((rank := len(inference.landmarks)) or lost > self.tolerable):
            if lost > loss.LARGE:
                found = self._on_blocks(self.maximizer, found, observed)
            elif rank:
                found = self.maximizer.with_low_rank(found, inference)
            neighborhoods, observed = inference.neighborhoods(observed.covariance), self.model.at(found.theta)
            if not have_settled(observed.covariance.search_by(inference.rule.term), neighborhoods):
                inference = inference.by(chosen_at=found.theta)
            inference, lost = self._with_rank(found, observed, inference, rank, self._max_rank(to_learn=False))
        if lost > self.loss_for_exact and self.may_be_exact:
            try:
                return self._exactly(found, observed)
            except Undefined:
                # With a PSD kernel and some noise it is only rounding, which the small systems withstand better.
                covariance = observed.covariance
                has_noise = covariance.noise_variances.any() or has_white(covariance.bound.kernel)
                if not (covariance.bound.guarantees.psd and has_noise):
                    raise
        return self._approximately(found, observed, inference, lost)

    def _at_rank_0(self, found: Found, observed: Observed) -> Approximate:
        if found.learned is not None:
            return Approximate.on(found.learned.neighborhoods, self.n_neighbors, found.learned.chosen_at)
        # The neighbours are left to be found, since a fit that ends on the exact route needs none.
        return Approximate(NeighborRule(maxmin_order(observed.covariance.search), self.n_neighbors, found.theta), None)

    def _with_rank(
        self, found: Found, observed: Observed, inference: Approximate, low: int, high: int
    ) -> tuple[Approximate, float]:
        """The inference at the user's rank, or else the best in this range; and its loss, if anything depends on it."""
        rank, count = self.route.rank, self.n_neighbors
        if self.n_sites <= count + 1:  # all rows are each other's neighbours
            return inference, 0
        if self.n_sites <= max(NEAREST * count, _FEW_SITES) or (rank is not None and self.route.method == "neighbors"):
            return inference.with_landmarks(choose_landmarks(observed.covariance, rank or 0)), 0
        ranks = loss.ranks_between(low, high) if rank is None else [rank]
        landmarks, term, lost, _ = loss.lowest_rank(
            self._held_out(observed, inference), ranks, self.tolerable, self.model.advance
        )
        if term != inference.rule.term:
            inference = inference.by(chosen_at=found.theta, term=term)
            inference.neighborhoods(observed.covariance)
        return inference.with_landmarks(landmarks), lost

    def _held_out(self, observed: Observed, inference: Approximate) -> loss.HeldOut:
        return loss.HeldOut(observed, inference)

    def _max_rank(self, to_learn: bool) -> int:
        work, fraction = (
            (_WORK_TO_LEARN, _FRACTION_TO_LEARN) if to_learn else (self.work_to_predict, _FRACTION_TO_PREDICT)
        )
        in_time = np.clip(math.sqrt(work / self.n_sites), _MIN_LIMIT, _MAX_LIMIT)
        in_memory = usable_memory() / 4 / self.n_sites / (BYTES_PER_FEATURE if to_learn else 12)
        return int(min(in_time, in_memory, self.n_sites * (fraction if self.may_be_exact else 1 / 4)))

    def _on_blocks(self, maximizer: Maximizer, found: Found, observed: Observed) -> Found:
        found = maximizer.on_blocks(found, self._blocks(observed))
        if self.route.method != "auto" or self.may_be_exact or not maximizer.is_unsure_of_noise:
            return found
        # In many columns, only very many rows tell a small noise from a rough field.
        size = min(self.n_sites, _ROWS_FOR_NOISE, max_stored_rows())
        cluster = observed.covariance.search.around(np.random.default_rng(0).choice(self.n_sites, 1), size)
        return maximizer.on_blocks(found, list(np.sort(cluster)))

    def _blocks(self, observed: Observed) -> list[np.ndarray]:
        """Some are clusters, which keep the data's density. The others are spread over all the data."""
        # Before an exact finish, they need only give a start.
        count, size = (2, self.n_sites // 3) if self.may_be_exact else (4, self.n_sites)
        size = min(size, _ROWS_PER_BLOCK, max_stored_rows())
        if size == self.n_sites:
            return [np.arange(size)]
        shuffled = np.random.default_rng(0).permutation(self.n_sites)
        clusters = observed.covariance.search.around(shuffled[: count // 2], size)
        others = np.array_split(shuffled[: count // 2 * size], count // 2)
        return [np.sort(each) for each in (*clusters, *others)]

    def _exactly(self, found: Found, observed: Observed) -> Fit:
        inference = exact.WithProbes(self.model.advance)
        if self.maximizer is None:
            return fit_by(inference, found, observed)
        found, is_latest = self.maximizer.exactly(found, inference)
        observed = self.model.at(found.theta)
        if is_latest and inference.latest is not None:
            return Fit(found, observed, observed.of_all_rows(inference.latest[0], inference), inference.latest[1])
        inference.latest = None
        return fit_by(inference, found, observed)

    def _approximately(self, found: Found, observed: Observed, inference: Approximate, lost: float) -> Fit:
        if found.learned is None or len(inference.landmarks):
            fitted = fit_by(inference, found, observed)
        else:  # learning has left the likelihood, which would take another pass
            likelihood = found.learned.optimum.likelihood
            posterior = inference.posterior_about(observed.covariance, observed.observations.about(likelihood.trend))
            fitted = Fit(found, observed, likelihood, posterior)
        if self.route.method != "auto" or (lost <= loss.NEGLIGIBLE and not fitted.posterior.rank):
            return fitted
        covariance, allowed = observed.covariance, np.clip(lost * _TIME_PER_LOSS, *_TIMES)
        observations, matrix = observed.observations.about(fitted.likelihood.trend), operator_of(covariance)
        in_time = iterations_in(allowed, covariance, matrix, observations.columns.shape[1])
        most = _MAX_ITERATIONS if lost > loss.LARGE else _MAX_TO_POLISH
        if (n_iterations := min(in_time, most)) < _MIN_ITERATIONS:
            return fitted
        corrector = Corrector(covariance, matrix, observations, n_iterations, self.route.progress)
        correction = corrector.checked(inference) if lost > loss.LARGE else corrector.converged(inference)
        return fitted._replace(posterior=inference.posterior_about(covariance, observations, correction))
