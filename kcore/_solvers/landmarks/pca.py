"""Principal components of the landmarks' features."""

from typing import NamedTuple

import numpy as np

from kcore._blas import serial_blas
from kcore._solvers.eigen import largest_of_stored
from kcore._solvers.landmarks.basis import Basis
from kcore._solvers.landmarks.sums import Chunk, Moments, Rows
from kcore._solvers.linalg import times
from kcore._solvers.primal import signs_of_peaks

_ERROR = 1e-6  # of the sums, beside the smallest variance that is wanted


class Components(NamedTuple):
    values: np.ndarray
    #: A row's coordinates are k(row, landmarks) @ coefficients + offsets.
    coefficients: np.ndarray
    offsets: np.ndarray
    #: The landmarks' own coordinates.
    coordinates: np.ndarray
    residual: float


@serial_blas()
def principal_components(rows: Rows, basis: Basis, n: int | None) -> Components:
    """The n largest, or all. Those past the number of features are 0."""
    count = len(basis.factor) if n is None else min(n, len(basis.factor))
    smallest = np.sort(basis.energies())[-count] if count else 0
    square, _, means, _, _ = Moments.of(rows, basis, _ERROR * smallest, _unchanged)
    values, axes = largest_of_stored(square, count) if count else (np.zeros(0), np.zeros((len(square), 0)))
    residual = np.linalg.norm((times(square, axes) - axes * values) / (values.max(initial=0) or 1), axis=0)
    n_zeros = (n or count) - count
    values, axes = np.pad(values, (0, n_zeros)), np.pad(axes, ((0, 0), (0, n_zeros)))
    coordinates = np.vstack([np.zeros(len(values)), times(basis.factor, axes)]) - means @ axes
    signs = signs_of_peaks(coordinates)
    coefficients, constants = basis.function(axes * signs)
    offsets = constants - means @ axes * signs
    return Components(values, coefficients, offsets, coordinates * signs, float(residual.max(initial=0)))


def _unchanged(chunk: Chunk) -> Chunk:
    return chunk
