"""Inference from a low rank plus neighbours. At rank 0 it is Vecchia's approximation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kcore._solvers.gaussian_process import vecchia
from kcore._solvers.gaussian_process.conditioning_sets import NEAREST
from kcore._solvers.gaussian_process.corrected import CorrectedPredictor, Correction
from kcore._solvers.gaussian_process.correction import corrected_diagonal
from kcore._solvers.gaussian_process.covariance import Covariance
from kcore._solvers.gaussian_process.inference import Inference, Likelihood
from kcore._solvers.gaussian_process.local import Kriged, LocalPredictor
from kcore._solvers.gaussian_process.low_rank import Coefficients, Features, Precision
from kcore._solvers.gaussian_process.ordering import Neighborhoods, NeighborRule
from kcore._solvers.gaussian_process.prediction import Predictor
from kcore._solvers.gaussian_process.trend import Observations

NO_LANDMARKS = np.empty(0, np.intp)


class ApproximatePosterior(NamedTuple):
    #: The fields of a `NeighborRule`. The neighbourhoods themselves are too large to keep.
    rule: tuple[Any, ...]
    landmarks: np.ndarray
    #: The two parts of `Coefficients`.
    means: np.ndarray
    cholesky_factor: np.ndarray
    #: The fields of a `Correction`, if conjugate gradients have made one.
    correction: tuple[Any, ...] | None = None

    @property
    def method(self) -> str:
        return "neighbors"

    @property
    def rank(self) -> int:
        return len(self.landmarks)

    def inference(self, covariance_at: Callable[[np.ndarray], Covariance]) -> "Approximate":
        inference = Approximate(NeighborRule(*self.rule), None, self.landmarks)
        inference.neighborhoods(covariance_at(inference.rule.chosen_at))
        return inference

    def predictor(self, observed: Callable[[], tuple[Covariance, Observations]]) -> Predictor:
        covariance, observations = observed()
        low_rank = Features(covariance, self.landmarks), Coefficients(self.means, self.cholesky_factor)
        rule = NeighborRule(*self.rule)
        if self.correction is None:
            return LocalPredictor(*low_rank, observations.columns, rule, None if self.rank else observations.basis)
        correction = Correction(*self.correction)
        return CorrectedPredictor(LocalPredictor(*low_rank, correction.remainders, rule), correction)

    def inverted(self, covariance: Covariance, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With as many neighbours as a prediction has nearest rows, unless a correction mended a large loss."""
        rule, correction = NeighborRule(*self.rule), Correction(*self.correction) if self.correction else None
        if correction is None or len(correction.levels) == 1:
            rule = rule._replace(n_neighbors=min(NEAREST * rule.n_neighbors, len(rule.order)))
            precision = Approximate(rule, None, self.landmarks).precision(covariance)
            return precision.solve(columns), precision.diagonal()
        diagonal = corrected_diagonal(covariance, inference := Approximate(rule, None, self.landmarks))
        return correction.dual + inference.solve(covariance, correction.remainders), diagonal

    def preceded_by(self, targets: np.ndarray, inference: Inference, covariance: Covariance) -> "ApproximatePosterior":
        assert isinstance(inference, Approximate)
        means = np.hstack([inference.low_rank(covariance, targets)[1].means, self.means])
        if self.correction is None:
            return self._replace(means=means)
        dual, remainders, *others = self.correction
        correction = np.hstack([np.zeros(targets.shape), dual]), np.hstack([targets, remainders]), *others
        return self._replace(means=means, correction=correction)


class Approximate:
    def __init__(
        self, rule: NeighborRule, neighborhoods: Neighborhoods | None, landmarks: np.ndarray = NO_LANDMARKS
    ) -> None:
        """Without neighbourhoods, they are found under the first covariance that needs them."""
        self.rule, self._neighborhoods, self.landmarks = rule, neighborhoods, landmarks
        self._features: Features | None = None
        self._precision: Precision | None = None

    @classmethod
    def on(cls, neighborhoods: Neighborhoods, n_neighbors: int, chosen_at: np.ndarray) -> "Approximate":
        """At rank 0, on neighbourhoods by the whole kernel."""
        return cls(NeighborRule(neighborhoods.order, n_neighbors, chosen_at), neighborhoods)

    def neighborhoods(self, covariance: Covariance) -> Neighborhoods:
        if self._neighborhoods is None:
            order, count, _, term = self.rule
            self._neighborhoods = Neighborhoods.of(covariance.search_by(term), count, order)
        return self._neighborhoods

    def with_landmarks(self, landmarks: np.ndarray) -> "Approximate":
        return Approximate(self.rule, self._neighborhoods, landmarks)

    def by(self, **changes: Any) -> "Approximate":
        """With other values in its rule. It shares any features that were kept."""
        changed = Approximate(self.rule._replace(**changes), None, self.landmarks)
        changed._features = self._features
        return changed

    def without(self, rows: np.ndarray) -> "Approximate":
        """It knows nothing of these rows' values."""
        return self.by(order=self.rule.order[~np.isin(self.rule.order, rows)])

    def forget(self) -> None:
        self._features = self._precision = None

    def precision(self, covariance: Covariance, keeps: bool = False) -> Precision:
        """If it `keeps` its work, that serves later calls with this covariance."""
        features, precision = self._features, self._precision
        if features is None or features.covariance.bound is not covariance.bound:
            features, precision = Features(covariance, self.landmarks), None
        elif features.covariance is not covariance:
            features, precision = features.under(covariance), None
        precision = precision or Precision(features, self.neighborhoods(covariance))
        if keeps:
            self._features, self._precision = features, precision
        return precision

    def factored(self, covariance: Covariance) -> Precision:
        return self.precision(covariance, keeps=True)

    def likelihood(self, covariance: Covariance, observations: Observations) -> Likelihood:
        if not len(self.landmarks):
            return vecchia.likelihood(covariance, observations, self.neighborhoods(covariance))
        found = (precision := self.precision(covariance)).likelihood(observations)
        if not covariance.with_gradient:
            return found
        targets = found.trend.residuals(observations.columns)
        return found._replace(gradient=precision.gradient(targets, np.ones(targets.shape[1])))

    def solve(self, covariance: Covariance, columns: np.ndarray) -> np.ndarray:
        return self.precision(covariance).solve(columns)

    def low_rank(self, covariance: Covariance, columns: np.ndarray) -> tuple[Features, Coefficients]:
        """The features, and their coefficients in these columns. The work is kept for calls with this covariance."""
        if not len(self.landmarks):
            return Features(covariance, self.landmarks), Coefficients(columns[:0], np.empty((0, 0)))
        precision = self.precision(covariance, keeps=True)
        return precision.features, precision.coefficients(columns)

    def posterior(self, covariance: Covariance, observations: Observations) -> tuple[Likelihood, ApproximatePosterior]:
        if len(self.landmarks):
            self.precision(covariance, keeps=True)
        found = self.likelihood(covariance, observations)
        return found, self.posterior_about(covariance, observations.about(found.trend))

    def posterior_about(
        self, covariance: Covariance, observations: Observations, correction: Correction | None = None
    ) -> ApproximatePosterior:
        """For observations that are already taken about their fitted trend."""
        coefficients = self.low_rank(covariance, correction.remainders if correction else observations.columns)[1]
        return ApproximatePosterior(tuple(self.rule), self.landmarks, *coefficients, correction and tuple(correction))

    def held_out(self, covariance: Covariance, columns: np.ndarray, rows: np.ndarray, **changes: Any) -> Kriged:
        """Predict observed rows that it is `without`. Their own neighbours may follow other values in the rule."""
        predictor = LocalPredictor(*self.low_rank(covariance, columns), columns, self.rule._replace(**changes))
        bound = covariance.noiseless
        return predictor.at(bound, predictor.search, rows, bound.pairs(rows, rows), columns[rows, :0], "variances")
