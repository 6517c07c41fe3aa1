"""What the exact and the approximate route have in common. Nothing that uses them needs to know which it has."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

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


class Inference(Protocol):
    """A way to compute with the covariance K of the observations. Each method may raise `Undefined`."""

    def likelihood(self, covariance: Covariance, observations: Observations) -> Likelihood: ...

    def solve(self, covariance: Covariance, columns: np.ndarray) -> np.ndarray:
        """K^-1 times the columns."""

    def posterior(self, covariance: Covariance, observations: Observations) -> tuple[Likelihood, "Posterior"]: ...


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
