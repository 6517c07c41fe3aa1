"""Inference from a low rank plus neighbours. At rank 0 it is Vecchia's approximation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kcore._solvers.gaussian_process import low_rank_gradient, vecchia
from kcore._solvers.gaussian_process.covariance import Covariance
from kcore._solvers.gaussian_process.inference import Likelihood
from kcore._solvers.gaussian_process.local import CorrectedPredictor, Correction, Kriged, LocalPredictor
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
        rule = NeighborRule(*self.rule)
        return Approximate.by(rule, covariance_at(rule.chosen_at), self.landmarks)

    def predictor(self, observed: Callable[[], tuple[Covariance, Observations]]) -> Predictor:
        covariance, observations = observed()
        low_rank = Features(covariance, self.landmarks), Coefficients(self.means, self.cholesky_factor)
        rule = NeighborRule(*self.rule)
        if self.correction is None:
            return LocalPredictor(*low_rank, observations.columns, rule, None if self.rank else observations.basis)
        correction = Correction(*self.correction)
        return CorrectedPredictor(LocalPredictor(*low_rank, correction.remainders, rule), correction)


class Approximate:
    def __init__(self, rule: NeighborRule, neighborhoods: Neighborhoods, landmarks: np.ndarray = NO_LANDMARKS) -> None:
        self.rule, self.neighborhoods, self.landmarks = rule, neighborhoods, landmarks
        self._kept: Precision | None = None

    @classmethod
    def by(cls, rule: NeighborRule, covariance: Covariance, landmarks: np.ndarray = NO_LANDMARKS) -> "Approximate":
        """The covariance is that at the rule's theta."""
        return cls(rule, Neighborhoods.of(covariance.search_by(rule.term), rule.n_neighbors, rule.order), landmarks)

    @classmethod
    def on(cls, neighborhoods: Neighborhoods, n_neighbors: int, chosen_at: np.ndarray) -> "Approximate":
        """At rank 0, on neighbourhoods by the whole kernel."""
        return cls(NeighborRule(neighborhoods.order, n_neighbors, chosen_at), neighborhoods)

    def with_landmarks(self, landmarks: np.ndarray) -> "Approximate":
        return Approximate(self.rule, self.neighborhoods, landmarks)

    def forget(self) -> None:
        """Free the features that were kept."""
        self._kept = None

    def precision(self, covariance: Covariance, keeps: bool = False) -> Precision:
        if self._kept is not None and self._kept.features.covariance is covariance:
            return self._kept
        self._kept = None
        precision = Precision(Features(covariance, self.landmarks), self.neighborhoods)
        self._kept = precision if keeps else None
        return precision

    def likelihood(self, covariance: Covariance, observations: Observations) -> Likelihood:
        if not len(self.landmarks):
            return vecchia.likelihood(covariance, observations, self.neighborhoods)
        found = (precision := self.precision(covariance)).likelihood(observations)
        if not covariance.with_gradient:
            return found
        targets = found.trend.residuals(observations.columns)
        return found._replace(gradient=low_rank_gradient.gradient(precision, self.neighborhoods, targets))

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

    def posterior_about(self, covariance: Covariance, observations: Observations) -> ApproximatePosterior:
        """For observations that are already taken about their fitted trend."""
        coefficients = self.low_rank(covariance, observations.columns)[1]
        return ApproximatePosterior(tuple(self.rule), self.landmarks, *coefficients)

    def held_out(self, covariance: Covariance, columns: np.ndarray, rows: np.ndarray, rule: NeighborRule) -> Kriged:
        """Predict some of the observed rows, which the rule's order must leave out."""
        predictor, bound = LocalPredictor(*self.low_rank(covariance, columns), columns, rule), covariance.noiseless
        return predictor.at(bound, predictor.search, rows, bound.pairs(rows, rows), columns[rows, :0], "variances")
