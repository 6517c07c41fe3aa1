"""Fields on which Gaussian processes are scored. Each comes with a kernel that suits it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import kcore as kc
from kcore.kernels.base import Kernel

Function = Callable[[np.ndarray], np.ndarray]


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    new: np.ndarray
    #: At the new rows: the field itself, and a measurement of it.
    truth: np.ndarray
    measured: np.ndarray


class Field(NamedTuple):
    kernel: Kernel
    width: int
    function: Function
    #: The standard deviation of a measurement.
    noise: float
    #: Whether the rows are ten years in order, and the new rows are the year after.
    is_forecast: bool = False

    @property
    def with_noise(self) -> Kernel:
        return self.kernel + kc.White(self.noise**2) if self.noise else self.kernel

    @property
    def start(self) -> Kernel:
        """With each parameter twice too high or too low, but for a period, which a user knows."""
        kernel = self.with_noise
        is_period = [each.name.endswith("period") for each in kernel.hyperparameters if not each.fixed]
        return kernel.clone_with_theta(
            kernel.theta + np.log(2) * (-1) ** np.arange(kernel.n_dims) * ~np.array(is_period)
        )

    def data(self, n_rows: int, n_new: int = 2000) -> Data:
        rng = np.random.default_rng(n_rows)
        X, new = rng.random((n_rows, self.width)), rng.random((n_new, self.width))
        if self.is_forecast:
            X, new = 10 * np.sort(X, axis=0), 10 + new
        y, truth = self.function(X) + self.noise * rng.standard_normal(n_rows), self.function(new)
        return Data(X, y, new, truth, truth + self.noise * rng.standard_normal(n_new))


def frequencies(width: int, length_scale: float, nu: float = np.inf, seed: int = 0) -> np.ndarray:
    """A sample of the spectrum of a Matérn kernel, or of RBF."""
    rng = np.random.default_rng([seed, 1])
    stretch = 1 if nu == np.inf else np.sqrt(nu / rng.gamma(nu, size=2000))
    return rng.standard_normal((width, 2000)) * stretch / length_scale


def waves(*spectra: np.ndarray) -> Function:
    """Close to a draw from the product of the kernels with these spectra, each on its own columns."""
    spectrum = np.vstack(spectra)
    phases = np.random.default_rng(2).uniform(0, 2 * np.pi, spectrum.shape[1])

    def function(X: np.ndarray) -> np.ndarray:
        sums = [np.cos(rows @ spectrum + phases).sum(axis=1) for rows in np.array_split(X, 1 + len(X) // 2000)]
        return np.concatenate(sums) * np.sqrt(2 / len(phases))

    return function


def _matern(width: int, nu: float, length_scale: float, noise: float = 0.1) -> Field:
    kernel = kc.RBF(0.5 / length_scale**2) if nu == np.inf else kc.Matern(nu=nu, length_scale=length_scale)
    return Field(1 * kernel, width, waves(frequencies(width, length_scale, nu)), noise)


def _cosines(X: np.ndarray) -> np.ndarray:
    return np.cos(3 * X + np.arange(X.shape[1])).sum(axis=1) / 3


def _friedman(X: np.ndarray) -> np.ndarray:
    return (10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4] - 14) / 5


def _seasons(X: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * X[:, 0]) + 0.5 * np.cos(4 * np.pi * X[:, 0]) + 0.2 * X[:, 0]


def _linear(X: np.ndarray) -> np.ndarray:
    return (X - 0.5) @ np.random.default_rng(3).standard_normal(X.shape[1])


_WEATHER, _GROUND = waves(frequencies(1, 0.02, 0.5)), waves(frequencies(2, 0.1, 0.5))
_SEASONAL = 1 * kc.Periodic(1) + 0.04 * kc.Linear()
_SPACE_TIME = 1 * kc.Matern(length_scale=0.1).on([0, 1]) * kc.Matern(nu=0.5, length_scale=0.3).on([2])

FIELDS = {
    "RBF, 20-D": _matern(20, np.inf, 2),
    "noise-free, 10 columns": Field(1 * kc.RBF(0.5), 10, _friedman, 0),
    "forecast": Field(_SEASONAL, 1, _seasons, 0.3, is_forecast=True),
    "ANOVA, 20 columns": Field(0.1 * kc.ANOVA(2), 20, _cosines, 0.1),
    "Linear, 100 columns": Field(1 * kc.Linear() + kc.Constant(1), 100, _linear, 0.5),
    "RBF, 2-D, noisy": _matern(2, np.inf, 0.15, noise=0.5),
    "Matérn 0.5, 2-D": _matern(2, 0.5, 0.1),
    "Matérn 2.5, 8-D": _matern(8, 2.5, 1),
    "Matérn 1.5, 30-D": _matern(30, 1.5, 3),
    "additive, 20 columns, RBF": Field(1 * kc.RBF(0.1), 20, _cosines, 0.1),
    "forecast with weather": Field(
        _SEASONAL + 0.04 * kc.Matern(nu=0.5, length_scale=0.02), 1, lambda X: _seasons(X) + _WEATHER(X) / 5, 0.05, True
    ),
    "drifting seasons": Field(
        1 * kc.Matern(length_scale=5) * kc.Periodic(1), 1, lambda X: _seasons(X) * np.cos(X[:, 0] / 4), 0.2, True
    ),
    "space times time": Field(_SPACE_TIME, 3, waves(frequencies(2, 0.1, 1.5), frequencies(1, 0.3, 0.5, seed=1)), 0.1),
    "map plus 10 covariates": Field(
        1 * kc.Matern(nu=0.5, length_scale=0.1).on([0, 1]) + 1 * kc.Linear().on(list(range(2, 12))),
        12,
        lambda X: _GROUND(X[:, :2]) + _linear(X[:, 2:]),
        0.1,
    ),
    "RBF, 2-D, fine and noisy": _matern(2, np.inf, 0.03, noise=0.5),
    "Matérn 1.5, 2-D": _matern(2, 1.5, 0.1),
    "Matérn 1.5, 3-D, noisy": _matern(3, 1.5, 0.3, noise=0.5),
    "RBF, 10-D": _matern(10, np.inf, 1),
    "RBF, 10-D, precise": _matern(10, np.inf, 1, noise=0.003),
    "noise-free, too rough a kernel": Field(1 * kc.Matern(), 2, waves(frequencies(2, 0.3)), 0),
}
