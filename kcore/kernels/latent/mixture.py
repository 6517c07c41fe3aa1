"""Posteriors and scores under a Gaussian mixture."""

import math
from collections.abc import Hashable, Iterator

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from kcore._graph import precision
from kcore._machine import require_memory
from kcore._prepare.models import Mixture
from kcore._prepare.sample import Sample
from kcore._system import HAS_LONG_DOUBLE, lacks_long_double


class MixtureView:
    """The rows of one argument, as the mixture sees them."""

    def __init__(self, model: Mixture, labels: list[Hashable] | None, sample: Sample) -> None:
        labels = model.labels or labels
        points = (sample.ordered_as(labels, "the model") if labels else sample).points()
        if points.n_features != model.means.shape[1]:
            raise ValueError(
                f"{sample.name} has {points.n_features} features (columns) but the model has {model.means.shape[1]}"
            )
        self.model = model
        self.whiteners = [_whitener(covariance) for covariance in model.covariances]
        largest = max(points.largest, float(abs(model.means).max()), *(float(abs(w).max()) for w in self.whiteners))
        self.rows = points.dense().astype(precision.DTYPES[max(precision.DOUBLE, precision.for_magnitude(largest))])

    def _standardized(self) -> Iterator[np.ndarray]:
        for mean, whitener in zip(self.model.means, self.whiteners, strict=True):
            yield _apply(whitener, self.rows - mean)

    def posterior(self) -> np.ndarray:
        log_scales = [np.log(w if w.ndim == 1 else np.diag(w)).sum() for w in self.whiteners]
        with np.errstate(divide="ignore", over="ignore"):
            squared = np.column_stack([np.vecdot(z, z) for z in self._standardized()])
            if not HAS_LONG_DOUBLE and not np.isfinite(squared).all():
                raise lacks_long_double("The squared distances to the mixture's components overflow float64")
            return softmax(np.log(self.model.weights) + log_scales - squared / 2, axis=1)

    def marginal_features(self) -> np.ndarray:
        whitened = (_apply(whitener, self.rows) for whitener in self.whiteners)
        return np.hstack([r[:, None] * z for r, z in zip(self.posterior().T, whitened, strict=True)])

    def scores(self) -> np.ndarray:
        """The gradient of log p in the weights' logits, the means and the logarithms of the deviations."""
        (n_components, d), kind = self.model.means.shape, self.model.covariance_type
        width = n_components * (1 + d + (d * (d + 1) // 2 if kind in ("full", "tied") else d))
        task = f"{width:,} Fisher scores for each of {len(self.rows):,} rows"
        require_memory(16 * len(self.rows) * width, task, 'Use fewer rows, or a model with covariance_type="diag".')
        means, covariances, posterior = [], [], self.posterior()
        for r, whitener, z in zip(posterior.T, self.whiteners, self._standardized(), strict=True):
            means.append(r[:, None] * _apply(whitener.T, z))
            covariances.append(r[:, None] * _covariance_scores(z, kind))
        if kind == "tied":
            covariances = [np.sum(covariances, axis=0)]
        return np.hstack([posterior - self.model.weights, *means, *covariances])


def _whitener(covariance: np.ndarray) -> np.ndarray:
    """L^-1 for the covariance L L', as a vector if it is diagonal."""
    if covariance.ndim == 1:
        return 1 / np.sqrt(covariance)
    return solve_triangular(np.linalg.cholesky(covariance), np.eye(len(covariance)), lower=True)


def _apply(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows * matrix if matrix.ndim == 1 else rows @ matrix.T


def _covariance_scores(z: np.ndarray, kind: str) -> np.ndarray:
    """Return the gradient of log p at S = 0, for the covariance L exp(2 S) L' with a symmetric S.

    For a diagonal covariance, this is the gradient in the logarithms of the standard deviations.
    """
    diagonal = z * z - 1
    if kind == "spherical":
        return diagonal.sum(axis=1, keepdims=True)
    if kind == "diag":
        return diagonal
    # In an orthonormal basis of the symmetric matrices, dot products don't depend on the order of the features.
    i, j = np.triu_indices(z.shape[1], 1)
    return np.hstack([diagonal, math.sqrt(2) * z[:, i] * z[:, j]])
