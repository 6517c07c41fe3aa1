"""How classes and counts depend on the latent field f. The rows at one site add up to one response."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import special

#: The least curvature, by itself and relative to the slope. With less, a working target would round the field away.
_MIN_CURVATURE, _MIN_PER_SLOPE = 1e-13, 1e-9


@dataclass(frozen=True)
class Responses(ABC):
    #: For each site: the sum of its rows' y, their number, and the part of their log-density that is free of f.
    totals: np.ndarray
    n_rows: np.ndarray
    constants: np.ndarray
    #: Whether predictions allow for the posterior's skew, which takes its mean away from its mode.
    allows_for_skew: ClassVar[bool]

    def at_sites(self, chosen: np.ndarray) -> Self:
        return replace(self, totals=self.totals[chosen], n_rows=self.n_rows[chosen], constants=self.constants[chosen])

    def collapsed(self, sites: np.ndarray) -> Self:
        return type(self)(*(np.bincount(sites, each) for each in (self.totals, self.n_rows, self.constants)))

    def linearized(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope of each log-density, and minus its second derivative."""
        slopes = self.slopes(f)
        least = np.maximum(_MIN_CURVATURE * self.n_rows, _MIN_PER_SLOPE * np.abs(slopes))
        return slopes, np.maximum(self.n_rows * self.variances(f), least)

    @property
    def mean(self) -> float:
        """That of a row's y, kept off the ends of its range."""
        return float(self.totals.sum() + 0.5) / float(self.n_rows.sum() + 1)

    @abstractmethod
    def log_density(self, f: np.ndarray) -> float: ...

    @abstractmethod
    def slopes(self, f: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def variances(self, f: np.ndarray) -> np.ndarray:
        """Those of a row's y."""

    @abstractmethod
    def skews(self, f: np.ndarray) -> np.ndarray | float:
        """The derivative of the logarithm of those variances."""

    @abstractmethod
    def start(self) -> np.ndarray:
        """A first guess at f. It follows a response only as far as that outweighs its own noise."""

    @abstractmethod
    def sizes(self) -> tuple[float, float]:
        """A guess at the mean square and the variance of f, less any trend."""

    @property
    @abstractmethod
    def rarity(self) -> float:
        """The number of sites for each of the events that tell most about f."""


class Classes(Responses):
    """y is 1 with the probability expit(f), and otherwise 0."""

    allows_for_skew = False  # as in scikit-learn

    @classmethod
    def of(cls, y: np.ndarray) -> Self:
        return cls(y.astype(np.float64), np.ones(len(y)), np.zeros(len(y)))

    def log_density(self, f: np.ndarray) -> float:
        return float(self.totals @ special.log_expit(f) + (self.n_rows - self.totals) @ special.log_expit(-f))

    def slopes(self, f: np.ndarray) -> np.ndarray:
        return self.totals * special.expit(-f) - (self.n_rows - self.totals) * special.expit(f)

    def variances(self, f: np.ndarray) -> np.ndarray:
        return special.expit(f) * special.expit(-f)

    def skews(self, f: np.ndarray) -> np.ndarray:
        return -np.tanh(f / 2)

    def start(self) -> np.ndarray:
        trust = (self.n_rows - 1) / (self.n_rows + 1 / min(self.mean, 1 - self.mean))
        return special.logit(self.mean + trust * (self.totals / self.n_rows - self.mean))

    def sizes(self) -> tuple[float, float]:
        return 4 + special.logit(self.mean) ** 2, 4

    @property
    def rarity(self) -> float:
        return float(1 / min(self.mean, 1 - self.mean) / self.n_rows.mean())


class Counts(Responses):
    """y is Poisson with the rate exp(f)."""

    allows_for_skew = True  # or the rates would add up to more than the counts

    @classmethod
    def of(cls, y: np.ndarray, basis: np.ndarray) -> Self:
        """Each term of the trend brings half a count (Firth 1993), or a category of zeros would have no estimate."""
        leverages = np.einsum("ih,ih->i", basis, basis) / len(basis)
        return cls(y + leverages / 2, np.ones(len(y)), -special.gammaln(y + 1))

    def log_density(self, f: np.ndarray) -> float:
        return float((self.totals * f - self.n_rows * np.exp(f) + self.constants).sum())

    def slopes(self, f: np.ndarray) -> np.ndarray:
        return self.totals - self.n_rows * np.exp(f)

    def variances(self, f: np.ndarray) -> np.ndarray:
        return np.exp(f)

    def skews(self, f: np.ndarray) -> float:
        return 1.0

    def start(self) -> np.ndarray:
        return np.log((self.totals + 1) / (self.n_rows + 1 / self.mean))

    def sizes(self) -> tuple[float, float]:
        excess = np.mean((self.totals / self.n_rows / self.mean - 1) ** 2 - 1 / (self.mean * self.n_rows))
        spread = max(math.log1p(max(excess, 0)), float(self.start().var()), 0.1 / (1 + self.mean))
        return spread, spread

    @property
    def rarity(self) -> float:
        return 1 / max(float(np.minimum(self.totals, 1).mean()), 1e-9)
