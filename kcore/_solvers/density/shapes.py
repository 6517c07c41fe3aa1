"""The six shapes of a density's kernel, as functions of the distance in bandwidths. Each is 1 at 0."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Shape(NamedTuple):
    #: For a compact shape, it need be right only below 1.
    logarithm: Callable[[np.ndarray], np.ndarray]
    #: From the dimension to the logarithm of the shape's integral, over the volume of the unit ball.
    log_mean: Callable[[int], float]
    is_compact: bool = True

    @np.errstate(all="ignore")
    def log_at(self, distances: np.ndarray) -> np.ndarray:
        values = self.logarithm(distances)
        return np.where(distances < 1, values, -np.inf) if self.is_compact else values

    def log_integral(self, n_dims: int, bandwidth: float) -> float:
        log_ball = n_dims / 2 * math.log(math.pi) - math.lgamma(n_dims / 2 + 1)
        return self.log_mean(n_dims) + log_ball + n_dims * math.log(bandwidth)


def _log_mean_of_cosine(n_dims: int) -> float:
    """By the series of the sine about the edge, whose terms fall quickly in any dimension."""
    terms = np.cumprod(math.pi / 2 / (n_dims + np.arange(1, 25)))[::2]
    return math.log(terms[::2].sum() - terms[1::2].sum())


SHAPES = {
    "gaussian": Shape(lambda r: -0.5 * r * r, lambda d: d / 2 * math.log(2) + math.lgamma(d / 2 + 1), False),
    "tophat": Shape(np.zeros_like, lambda d: 0),
    "epanechnikov": Shape(lambda r: np.log1p(-r * r), lambda d: math.log(2 / (d + 2))),
    "exponential": Shape(np.negative, lambda d: math.lgamma(d + 1), False),
    "linear": Shape(lambda r: np.log1p(-r), lambda d: -math.log(d + 1)),
    "cosine": Shape(lambda r: np.log(np.cos(np.pi / 2 * r)), _log_mean_of_cosine),
}
