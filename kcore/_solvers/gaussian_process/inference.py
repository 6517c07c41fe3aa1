"""What the exact and the approximate route have in common. Nothing that uses them needs to know which it has."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from kcore._solvers.gaussian_process.covariance import Covariance
from kcore._solvers.gaussian_process.prediction import Predictor
from kcore._solvers.gaussian_process.trend import Estimate, Observations


class Likelihood(NamedTuple):
    """The log-likelihood. The derivatives are empty unless the covariance is `with_gradient`."""

    value: float
    gradient: np.ndarray
    #: The Fisher information, which is minus the expected second derivatives. None if the route doesn't compute it.
    information: np.ndarray | None
    #: The mean square of the standardised residuals. It is about 1 where the kernel has the scale of the targets.
    mean_square: float
    trend: Estimate


class Factored(Protocol):
    """The inverse of one covariance K."""

    def solve(self, columns: np.ndarray) -> np.ndarray: ...

    def diagonal(self) -> np.ndarray: ...

    def likelihood(self, observations: Observations) -> Likelihood:
        """Without derivatives."""

    def gradient(self, targets: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """That of the log-likelihood of targets about their trend. A sign of -1 takes one's sum of squares back out."""


class WithTrend:
    """The limit of K^-1 as the prior of a trend's coefficients becomes flat."""

    def __init__(self, factored: Factored, basis: np.ndarray) -> None:
        self.factored, self.basis = factored, basis
        self._duals = factored.solve(np.ascontiguousarray(basis)) if basis.size else basis
        self._estimators = self._duals @ linalg.pinvh(basis.T @ self._duals) if basis.size else basis

    def residuals(self, columns: np.ndarray) -> np.ndarray:
        return columns - self.basis @ (self._estimators.T @ columns) if self.basis.size else columns

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return self.factored.solve(self.residuals(columns))

    def diagonal(self) -> np.ndarray:
        return self.factored.diagonal() - np.einsum("ih,ih->i", self._estimators, self._duals)


class Inference(Protocol):
    """A way to compute with the covariance K of the observations. Each method may raise `Undefined`."""

    def likelihood(self, covariance: Covariance, observations: Observations) -> Likelihood: ...

    def solve(self, covariance: Covariance, columns: np.ndarray) -> np.ndarray:
        """K^-1 times the columns."""

    def posterior(self, covariance: Covariance, observations: Observations) -> tuple[Likelihood, "Posterior"]: ...

    def factored(self, covariance: Covariance) -> Factored:
        """The work is kept for later calls with this covariance, and some of it for others that differ in the noise."""

    def forget(self) -> None:
        """Free the work that was kept."""


class Posterior(Protocol):
    """What a fit keeps. It is a tuple of plain values, since a pickle names no private class."""

    @property
    def method(self) -> str: ...

    @property
    def rank(self) -> int: ...

    def __iter__(self) -> Iterator[object]: ...

    def inference(self, covariance_at: Callable[[np.ndarray], Covariance]) -> Inference:
        """The inference that it came from, given the covariance as a function of theta."""

    def predictor(self, observed: Callable[[], tuple[Covariance, Observations]]) -> Predictor:
        """`observed` gives the fit's covariance, and its observations about the fitted trend."""

    def inverted(self, covariance: Covariance, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """K^-1 times the fit's columns, which are about its trend, and the diagonal of K^-1."""

    def preceded_by(self, targets: np.ndarray, inference: Inference, covariance: Covariance) -> "Posterior":
        """As if the fit had these targets before its own, and they had no trend."""
