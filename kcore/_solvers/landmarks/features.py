"""Nyström features that are stored, for any linear model."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from kcore._blas import serial_blas
from kcore._bound import BoundKernel, allocate
from kcore._chunks import row_slices
from kcore._matrix.eigen import eigenpairs
from kcore._solvers.gram import refuse_indefinite, refuse_overflow
from kcore._solvers.landmarks.basis import jitter_for
from kcore._solvers.linalg import add_product, outer_square, times
from kcore.kernels.base import Kernel

_MIN_THREADED = 800  # landmarks; with fewer, BLAS's threads gain less than they then cost the core's
_MAX_GROWTH = 1000  # of float32's rounding errors; with more, the product is taken in float64


def inverse_root(kernel: Kernel, matrix: np.ndarray) -> np.ndarray:
    """The symmetric K^-1/2 of some landmarks' matrix, without the directions that are only rounding."""
    with serial_blas() if len(matrix) < _MIN_THREADED else nullcontext():
        values, vectors = eigenpairs(matrix)
    refuse_indefinite(kernel, values)
    is_kept = values > max(jitter_for(len(values)) * values[-1], -2 * values[0])
    return outer_square(vectors[:, is_kept] * values[is_kept] ** -0.25)


def features_of(bound: BoundKernel, root: np.ndarray, dtype: Any) -> np.ndarray:
    """The kernel's float64 values with the landmarks, times their `inverse_root`."""
    features, parts = allocate(bound.shape, np.dtype(dtype)), row_slices(*bound.shape)
    room, late = np.empty((parts[0].stop, len(root))), []
    length = np.sqrt(np.einsum("ij,ij->", root, root))
    for rows in parts:
        refuse_overflow(bound.take(rows).fill(values := room[: rows.stop - rows.start]))
        if dtype == np.float64:
            add_product(features[rows], values, root, kept=0)
        elif 1e-15 < np.sqrt(max(values.max(), -values.min())) < min(_MAX_GROWTH / (length or 1), 1e15):
            features[rows] = values
            late.append(rows)
        else:
            features[rows] = times(values, root)
    for rows in late:  # last, since BLAS's threads would hinder the core's
        features[rows] = features[rows] @ root.astype(dtype)
    return features
