"""Kernel density estimation."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import gammainc
from sklearn import neighbors
from sklearn.metrics import DistanceMetric
from sklearn.utils import check_random_state

from kcore._kernel.parameters import check_count
from kcore._prepare.copies import copied
from kcore._prepare.long_integers import minus
from kcore._solvers.density.mixture import Mixture, log_means_of_all_pairs
from kcore._solvers.density.shapes import SHAPES
from kcore._warnings import warn
from kcore.sklearn._arguments import read_weights
from kcore.sklearn._density_metrics import Geometry
from kcore.sklearn._training import KernelEstimator

#: A rule's bandwidth is for a deviation of 1. Beyond this factor from that, it is of no use.
_MAX_OFF_SCALE = 10


class KernelDensity(KernelEstimator):
    """A kernel density estimate, with the arguments of scikit-learn's `KernelDensity`.

    Each density is within `max(rtol, 1e-8)` times its true value, plus `atol`. That holds in the far tails and in many
    dimensions too. In up to three dimensions, the time for queries near the data is nearly linear in the rows.

    Parameters
    ----------
    bandwidth : float, "scott" or "silverman"
        The kernel's width, in the units of X. As in scikit-learn, the two rules assume columns of unit variance.
    algorithm, breadth_first, leaf_size
        They are checked as in scikit-learn, and have no effect.
    kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}
        The shape that is placed at each row.
    metric : str
        Any metric of scikit-learn's `BallTree`. For "haversine", rows hold a latitude and a longitude in radians. As in
        scikit-learn, the density is normalised for the Euclidean metric, so under another it is off by a constant.
    atol, rtol : float
        The absolute and the relative error that a density may have. Larger ones save time.
    metric_params : dict, optional
        The metric's parameters, such as `p`, `V` or `VI`.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth that is used.
    X_fit_ : ndarray
        A copy of the training rows whose weight is positive.

    Examples
    --------
    >>> model = KernelDensity(bandwidth=0.5).fit([[0], [1]])
    >>> model.score_samples([[0.5], [100]]).round(3)
    array([-7.2600000e-01, -1.9602919e+04])
    """

    _parameter_constraints = neighbors.KernelDensity._parameter_constraints
    _FITTED = (*KernelEstimator._FITTED, "bandwidth_")
    X_fit_: np.ndarray

    def __init__(
        self,
        *,
        bandwidth: float | str = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.bandwidth, self.algorithm, self.kernel, self.metric = bandwidth, algorithm, kernel, metric
        self.atol, self.rtol, self.breadth_first, self.leaf_size = atol, rtol, breadth_first, leaf_size
        self.metric_params = metric_params

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = False
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Keep a copy of X. y is ignored, and a row of weight 0 is left out."""
        self._forget_fit()
        self._validate_params()
        if self.algorithm == "kd_tree" and self.metric not in neighbors.KDTree.valid_metrics:
            raise ValueError(f"invalid metric for algorithm='kd_tree': {self.metric!r}")
        rows = self._read_numbers(X, reset=True, dtype=np.float64, order="C")
        weights = read_weights(sample_weight, len(rows))
        rows, self._weights = (rows.copy(), weights) if weights.all() else (rows[weights > 0], weights[weights > 0])
        self._shape, self._metric, self._metric_params = self.kernel, self.metric, copied(self.metric_params or {})
        self._check_metric(rows.astype(np.float64, copy=False))
        # Long integers are subtracted before they are rounded, where the metric depends on differences alone.
        self._origin = list(map(int, rows[0])) if rows.dtype != np.float64 and self._geometry() else None
        self.bandwidth_ = self._by_rule(self._as_floats(rows)) if isinstance(self.bandwidth, str) else self.bandwidth
        self.X_fit_ = rows
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the logarithm of the density at each row. It is -inf only where a compact kernel reaches no row."""
        self._check_fitted()
        queries = self._as_floats(self._read_numbers(X, reset=False, dtype=np.float64, order="C"))
        bandwidth, geometry = float(self.bandwidth_), self._geometry()
        log_integral = SHAPES[self._shape].log_integral(self.n_features_in_, bandwidth)
        if geometry is None:
            sample = self._as_floats(self.X_fit_), self._weights, self._shape, bandwidth
            return log_means_of_all_pairs(self._distances().pairwise, queries, *sample) - log_integral
        located = partial(geometry.coordinates, origin=self._as_floats(self.X_fit_[:1]))
        kept = self.__dict__.setdefault("_kept", {})
        if (mixture := kept.get("mixture")) is None or mixture.bandwidth != bandwidth:
            points = located(self._as_floats(self.X_fit_))
            mixture = kept["mixture"] = Mixture(points, self._weights, self._shape, geometry.norm, bandwidth)
        log_atol = math.log(self.atol) + log_integral if self.atol else -math.inf
        return mixture.log_means(located(queries), self.rtol, log_atol) - log_integral

    def score(self, X: Any, y: Any = None) -> float:
        """Return the log-likelihood of X, which is the sum of `score_samples`. y is ignored."""
        return self.score_samples(X).sum()

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw rows from the density. As in scikit-learn, the kernel must be "gaussian" or "tophat"."""
        self._check_fitted()
        if self._shape not in ("gaussian", "tophat"):
            raise NotImplementedError(f"sample needs the kernel 'gaussian' or 'tophat', not {self._shape!r}")
        if (geometry := self._geometry()) is None or (geometry.root is not None and not geometry.root.diagonal().all()):
            raise NotImplementedError(f"sample can't draw under the metric {self._metric!r} with these parameters")
        rng, totals = check_random_state(random_state), np.cumsum(self._weights / self._weights.max())
        fractions = rng.uniform(size=check_count("n_samples", n_samples, minimum=0))
        rows = self.X_fit_[np.searchsorted(totals[:-1], fractions * totals[-1], side="right")].astype(np.float64)
        steps, lacking = np.empty(rows.shape), np.arange(len(rows))
        while len(lacking):
            steps[lacking] = self._steps(len(lacking), rng)
            lacking = lacking[~geometry.keeps(steps[lacking], rng)]
        return geometry.moved(rows, steps, rng)

    def _steps(self, count: int, rng: np.random.RandomState) -> np.ndarray:
        steps, n_dims = rng.normal(size=(count, self.n_features_in_)), self.n_features_in_
        if self._shape == "tophat":  # the probability of a shorter step is uniform
            squares = np.square(steps).sum(axis=1, keepdims=True)
            steps *= gammainc(n_dims / 2, squares / 2) ** (1 / n_dims) / np.sqrt(squares)
        return self.bandwidth_ * steps

    def _as_floats(self, rows: np.ndarray) -> np.ndarray:
        if self._origin is None:
            return rows.astype(np.float64, copy=False)
        return np.column_stack([minus(cells, origin) for cells, origin in zip(rows.T, self._origin, strict=True)])

    def _geometry(self) -> Geometry | None:
        kept = self.__dict__.setdefault("_kept", {})
        if "geometry" not in kept:  # it may invert and factor a matrix
            kept["geometry"] = Geometry.of(self._metric, self._metric_params)
        return kept["geometry"]

    def _distances(self) -> Any:
        return DistanceMetric.get_metric(self._metric, **self._metric_params)

    def _check_metric(self, rows: np.ndarray) -> None:
        if self._metric == "euclidean" and not self._metric_params:
            return
        if np.isnan(self._distances().pairwise(rows[:1], rows[-1:])).any():
            raise ValueError(f"the metric {self._metric!r} gives NaN with metric_params={self._metric_params!r}")
        if self._metric == "haversine" and np.abs(rows[:, 0]).max() > np.pi / 2 + 1e-6:
            warn(
                f"The haversine metric takes the latitude and then the longitude, in radians, but the first column of "
                f"X reaches {np.abs(rows[:, 0]).max():.4g}. Check the columns' order, and use np.radians on degrees."
            )

    def _by_rule(self, rows: np.ndarray) -> float:
        (n_rows, n_dims), geometry = rows.shape, self._geometry()
        if geometry is not None and n_rows > 1:
            deviation = geometry.coordinates(rows[:: 1 + n_rows // 10_000], rows[:1]).std(axis=0).max()
            if deviation and not 1 / _MAX_OFF_SCALE < deviation < _MAX_OFF_SCALE:
                warn(
                    f"bandwidth={self.bandwidth!r} assumes columns of unit variance, but the largest standard "
                    f"deviation in X is {deviation:.3g}. Scale the columns, or use kcore.scipy.gaussian_kde."
                )
        return (n_rows if self.bandwidth == "scott" else n_rows * (n_dims + 2) / 4) ** (-1 / (n_dims + 4))
