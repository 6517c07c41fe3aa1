"""A Gaussian kernel density estimate, as in `scipy.stats`."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, special, stats
from scipy.linalg import blas

from kcore._migrations import Versioned
from kcore._solvers.density.mixture import Mixture
from kcore.scipy._arrays import check_finite, real_array


class gaussian_kde(Versioned, stats.gaussian_kde):
    """A Gaussian kernel density estimate whose bandwidth follows the data's covariance.

    It is a subclass of `scipy.stats.gaussian_kde`, and has all its methods and attributes. Each density is within a
    relative 1e-8, in the far tails too. In up to three dimensions, the time for queries near the data is nearly linear.

    Parameters
    ----------
    dataset : array of shape (n_dims, n_points), or (n_points,)
        The sample, with a *column* for each point. It is copied.
    bw_method : "scott", "silverman", float or callable, optional
        The factor on the data's standard deviations, or a function from this object to that factor. The default is
        Scott's rule.
    weights : array of shape (n_points,), optional
        The points' weights, which must not be negative.

    Examples
    --------
    >>> gaussian_kde([1, 2, 2, 5]).logpdf([2, 100]).round(2)
    array([-1.5600000e+00, -2.6213500e+03])
    """

    __module__ = "kcore.scipy"

    def __init__(self, dataset: Any, bw_method: Any = None, weights: Any = None) -> None:
        dataset = check_finite("dataset", real_array("dataset", dataset).copy())
        if weights is not None:
            weights = check_finite("weights", real_array("weights", weights))
            if weights.size and not (weights.min() >= 0 and np.count_nonzero(weights) > 1):
                raise ValueError("weights must not be negative, and at least two must be positive")
        super().__init__(dataset, bw_method, weights)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_kept"}

    def set_bandwidth(self, bw_method: Any = None) -> None:
        """Change the bandwidth. `bw_method` is as in the constructor, and None keeps the method."""
        if isinstance(bw_method, int | float | np.integer | np.floating):
            self.covariance_factor, bw_method = partial(float, bw_method), None  # SciPy's lambda can't be pickled
        elif callable(bw_method):
            self.covariance_factor, bw_method = partial(bw_method, self), None
        super().set_bandwidth(bw_method)

    def evaluate(self, points: Any) -> np.ndarray:
        """Return the density at each column of `points`. `pdf` does the same."""
        return np.exp(self._log_densities(real_array("points", points)))

    def __call__(self, points: Any) -> np.ndarray:
        """The same as `evaluate`."""
        return self.evaluate(points)

    def logpdf(self, x: Any) -> np.ndarray:
        """Return the logarithm of the density at each column of x."""
        return self._log_densities(real_array("points", x))

    def integrate_box_1d(self, low: float, high: float) -> float:
        """Return the probability between two bounds, in one dimension. It keeps its digits in both tails."""
        if self.d != 1:
            raise ValueError("integrate_box_1d() only handles 1D pdfs")
        start, end = ((bound - self.dataset[0]) / math.sqrt(self.covariance.item()) for bound in (low, high))
        signs = np.where(start > -end, -1, 1)
        return self.weights @ (signs * (special.ndtr(signs * end) - special.ndtr(signs * start)))

    def integrate_kde(self, other: Any) -> float:
        """Return the integral of the product of two estimates."""
        if other.d != self.d:
            raise ValueError("KDEs are not the same dimensionality")
        root = linalg.cholesky(self.covariance + other.covariance, lower=True)
        return other.weights @ np.exp(_Gaussians(self.dataset, self.weights, root).log_densities(other.dataset))

    def marginal(self, dimensions: Any) -> "gaussian_kde":
        """Return the estimate of the marginal density of these dimensions."""
        theirs = super().marginal(np.array(dimensions))
        return gaussian_kde(theirs.dataset, theirs.factor, theirs.weights)

    def _log_densities(self, points: np.ndarray) -> np.ndarray:
        points = np.atleast_2d(points)
        if len(points) != self.d:
            if points.shape != (1, self.d):
                raise ValueError(f"points have dimension {len(points)}, dataset has dimension {self.d}")
            points = points.T
        if points.ndim != 2:
            raise ValueError(f"points must have a row for each dimension and a column for each, not {points.shape}")
        sources, kept = (self.dataset, self.weights, self.cho_cov), vars(self).get("_kept")
        if kept is None or any(now is not before for now, before in zip(sources, kept.sources, strict=True)):
            kept = self._kept = _Gaussians(*sources)
        logarithms = kept.log_densities(check_finite("points", points))
        return logarithms.astype(np.common_type(self.covariance, points), copy=False)


class _Gaussians:
    """A mixture whose covariance has this lower Cholesky factor. Points are columns."""

    def __init__(self, dataset: np.ndarray, weights: np.ndarray, root: np.ndarray) -> None:
        self.sources = dataset, weights, root
        self.origin, self.root = dataset[:, [weights.argmax()]].astype(np.float64), root
        deviations = np.abs(root.diagonal())
        if not (np.isfinite(root).all() and deviations.all()):
            raise ValueError(f"the bandwidth must be finite and not 0, but the kernel's deviations are {deviations}")
        self.log_integral = np.log(deviations).sum() + len(root) / 2 * math.log(2 * math.pi)
        self.mixture = Mixture(self._whitened(dataset), weights, "gaussian", "euclidean", 1)

    def _whitened(self, points: np.ndarray) -> np.ndarray:
        """As rows. The origin is moved first, or else a large offset would cost digits."""
        moved = np.subtract(points, self.origin, dtype=np.float64, order="F")
        return blas.dtrsm(1, self.root, moved, lower=True, overwrite_b=True).T if moved.size else moved.T

    def log_densities(self, points: np.ndarray) -> np.ndarray:
        return self.mixture.log_means(self._whitened(points)) - self.log_integral
