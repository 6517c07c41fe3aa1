"""Bayesian optimisation: finding the peak of Hartmann's function of six variables in 100 evaluations.

Each step fits a Gaussian process, and evaluates where the expected improvement is highest.
Run: python examples/optimise_function.py
"""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import optimize, special, stats
from sklearn.exceptions import ConvergenceWarning

import kcore as kc
from kcore.sklearn import GaussianProcessRegressor

HEIGHTS = np.array([1, 1.2, 3, 3.2])
SHARPNESS = np.array(
    [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
)
CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def hartmann(X: np.ndarray) -> np.ndarray:
    """Its highest value in the unit cube is 3.322."""
    return np.exp(-(SHARPNESS * (X[:, None] - CENTRES) ** 2).sum(axis=2)) @ HEIGHTS


def log_improvement(mean: np.ndarray, std: np.ndarray, best: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The logarithm of the expected improvement, and its derivatives in the mean and in the deviation."""
    std = np.maximum(std, 1e-12)
    z = np.clip((mean - best) / std, -1e4, 30)
    ratio = np.sqrt(np.pi / 2) * special.erfcx(-z / np.sqrt(2))  # the normal distribution over its density
    scaled = std * (1 + z * ratio)
    return np.log(scaled) - z**2 / 2, ratio / scaled, 1 / scaled


def most_promising(model: GaussianProcessRegressor, best: float, candidates: np.ndarray) -> np.ndarray:
    """Climb from the ten best candidates at once, within the unit cube."""

    def scores(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return log_improvement(*model.predict(X, return_std=True), best)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        X = flat.reshape(starts.shape)
        (values, on_mean, on_std), (of_mean, of_std) = scores(X), model.predict_gradient(X)
        return -values.sum(), -(on_mean[:, None] * of_mean + on_std[:, None] * of_std).ravel()

    starts = candidates[np.argsort(-scores(candidates)[0])[:10]]
    found = optimize.minimize(loss, starts.ravel(), jac=True, bounds=optimize.Bounds(0, 1), options={"maxiter": 10})
    peaks = np.vstack([found.x.reshape(starts.shape), starts[:1]])
    return peaks[scores(peaks)[0].argmax()]


def maximise(function: Callable[[np.ndarray], np.ndarray], X: np.ndarray, n_evaluations: int) -> np.ndarray:
    """Returns all the values, beginning with those at the rows of X."""
    rng, y, width = np.random.default_rng(0), function(X), X.shape[1]
    # A few values can't show that a variable is idle, so its length scale stays within reach of the cube.
    kernel = 1 * kc.Matern(nu=2.5, length_scale=np.full(width, 0.5)).with_bounds(length_scale=(0.05, 2))
    while len(y) < n_evaluations:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of those bounds
            model = GaussianProcessRegressor(kernel, alpha=1e-6, normalize_y=True).fit(X, y)
        kernel = model.kernel_
        nearby = np.clip(X[y.argmax()] + 0.1 * rng.standard_normal((64, width)), 0, 1)
        chosen = most_promising(model, y.max(), np.vstack([rng.random((448, width)), nearby]))
        X, y = np.vstack([X, chosen]), np.append(y, function(chosen[None]))
    return y


if __name__ == "__main__":
    values = maximise(hartmann, stats.qmc.Sobol(6, rng=0).random(16), 100)
    for count in (16, 25, 50, 100):
        print(f"After {count} evaluations, the best value is {values[:count].max():.3f}")
