"""Linear kernels on a few columns, solved on the columns themselves.

The Gram matrix squares the ratio of the columns' scales, so in float64 a column of Unix times hides an ordinary one.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from kcore._blas import serial_blas
from kcore._bound import BoundKernel, LinearFeatures
from kcore._machine import usable_memory
from kcore._matrix.eigen import largest_eigenpairs
from kcore._solvers.direct import Attempt

_FEW_COLUMNS = 256
_MIN_RCOND = 1e-4
_EPS = np.finfo(np.float64).eps


def stored_features(bound: BoundKernel) -> LinearFeatures | None:
    """If k(X) is F F' for a known feature matrix F that fits in memory and in float64, that matrix."""
    features = bound.features()
    fits = features is not None and features.fits_float64 and 32 * math.prod(features.shape) < usable_memory() / 2
    return features if fits else None


def narrow_features(bound: BoundKernel) -> LinearFeatures | None:
    """The same, if F is much smaller than k(X)."""
    if (features := stored_features(bound)) is None:
        return None
    n, width = features.shape
    max_width = _FEW_COLUMNS if features.is_sparse else max(n / 4, _FEW_COLUMNS)
    return features if width < n and width <= max_width else None


def centered(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The columns minus their means, and the means. A second pass takes out the first one's rounding error."""
    means = np.average(values, axis=0, weights=weights)
    values = values - means
    rest = np.average(values, axis=0, weights=weights)
    values -= rest
    return values, means + rest


def without_rival_threads(features: LinearFeatures) -> AbstractContextManager[Any]:
    """NumPy's BLAS and SciPy's take turns here, and the threads of each would wait for those of the other."""
    n, width = features.shape
    return serial_blas() if 2e5 < n * width * (width + 50) < 1e9 else nullcontext()


class Components(NamedTuple):
    values: np.ndarray  # 0 where the variance is only rounding
    vectors: np.ndarray
    means: np.ndarray
    axes: np.ndarray
    residual: float


def principal_components(features: LinearFeatures, n: int | None) -> Components:
    """The n largest eigenpairs of the centred Gram matrix, or all with variance, and their axes."""
    with without_rival_threads(features):
        return _principal_components(features, n)


def _principal_components(features: LinearFeatures, n: int | None) -> Components:
    given = features.dense()
    F, means = centered(given)
    U, s, Vt = _leading_svd(F, n) or linalg.svd(F, full_matrices=False, check_finite=False)
    # Columns that depend on each other leave a component as large as the rounding of their cells.
    noise = 16 * (np.abs(Vt) @ np.linalg.norm(given, axis=0) + s[0])
    has_variance = s > np.clip(1e-6 * s[0], _EPS * noise, np.finfo(features.dtype).eps * noise)
    U, s, V = U[:, has_variance][:, :n], s[has_variance][:n], Vt[has_variance][:n].T
    if n_zeros := (n or len(s)) - len(s):
        others = np.random.default_rng(0).standard_normal((len(F), n_zeros))
        U = np.hstack([U, linalg.qr(np.hstack([U, others]), mode="economic")[0][:, len(s) :]])
        s, V = np.pad(s, (0, n_zeros)), np.pad(V, ((0, 0), (0, n_zeros)))
    signs = signs_of_peaks(U)
    residual = np.linalg.norm((F @ (F.T @ U) - U * s**2) / (s.max(initial=0) ** 2 or 1), axis=0).max(initial=0)
    return Components(s**2, U * signs, means, V * signs, float(residual))


def _leading_svd(F: np.ndarray, n: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The first n singular triplets, from F' F, which is quicker. None if squaring would cost any of them digits."""
    width = F.shape[1]
    if n is None or 4 * n > width or not 1e-100 < np.abs(F).max() < 1e100:
        return None
    squares, V = largest_eigenpairs(F.T @ F, n)
    if not squares[0] > 1e-3 * squares[-1]:
        return None
    s, V = np.sqrt(squares[::-1]), V[:, ::-1]
    return F @ V / s, s, V.T


def _by_normal_equations(A: np.ndarray, B: np.ndarray) -> np.ndarray | None:
    """(A' A)^-1 B for columns of about unit length, or None unless that keeps nearly all digits. It is quick."""
    square = A.T @ A
    empty = np.flatnonzero(~square.any(axis=0))
    square[empty, empty] = 1
    factor, failed = lapack.dpotrf(square)
    if failed or not lapack.dpocon(factor, np.abs(square).sum(axis=0).max())[0] > _MIN_RCOND:
        return None
    return lapack.dpotrs(factor, B)[0]


def signs_of_peaks(vectors: np.ndarray) -> np.ndarray:
    return np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


def ridge_weights(F: np.ndarray, targets: np.ndarray, alpha: float) -> tuple[np.ndarray, float]:
    """The w that minimises |targets - F w|^2 + alpha |w|^2, and the relative residual of its normal equations."""
    system = np.vstack([F, np.sqrt(alpha) * np.eye(F.shape[1])])
    scales = np.linalg.norm(system, axis=0)
    system /= scales
    padded = np.concatenate([targets, np.zeros((F.shape[1], targets.shape[1]))])
    if (found := _by_normal_equations(system, system.T @ padded)) is None:
        found = linalg.lstsq(system, padded, check_finite=False)[0]
    residuals = np.linalg.norm(system.T @ (padded - system @ found), axis=0)
    lengths = np.linalg.norm(targets, axis=0)
    return found / scales[:, None], float((residuals / np.where(lengths > 0, lengths, 1)).max())


def dual_coefficients(features: LinearFeatures, ridges: np.ndarray, targets: np.ndarray) -> Attempt:
    """The c with (F F' + diag(ridges)) c = targets."""
    F, ridges = features.dense(), ridges[:, None]
    roots = np.sqrt(ridges.min() / ridges)
    with np.errstate(all="ignore"):
        weights = ridge_weights(roots * F, roots * targets, ridges.min())[0]
        found = matching(F, weights, (targets - F @ weights) / ridges, ridges.min())
        return Attempt.of(found, targets - F @ (F.T @ found) - ridges * found)


def matching(F: np.ndarray, weights: np.ndarray, dual: np.ndarray, ridge: float) -> np.ndarray:
    """The dual coefficients, changed as little as possible so that F' dual = weights.

    They come from the residuals divided by the ridge, so a small ridge or a large column magnifies their rounding
    errors.
    """
    scales = np.linalg.norm(F, axis=0).clip(min=np.sqrt(ridge))[:, None]
    differences = (weights - F.T @ dual) / scales
    if not np.isfinite(differences).all():
        return dual
    if (multiples := _by_normal_equations(scaled := F / scales.T, differences)) is not None:
        return dual + scaled @ multiples
    return dual + linalg.lstsq(scaled.T, differences, cond=1e-4, check_finite=False)[0]
