"""The gradient of the likelihood under a low rank plus neighbours. Only the kernel's derivatives grow with theta.

The likelihood changes by <S, dR> + <G, d(F F')>, where G is half of (dual dual' - K^-1), and S is zero outside the
neighbourhoods. Since dR = dK - d(F F'), that is <S, dK> + <G - S, d(F F')>. The first part is a pass over the
neighbourhoods. The second needs only (G - S) F, since F F' comes from the kernel's values at the landmarks.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel
from kcore._chunks import row_slices
from kcore._machine import require_memory
from kcore._solvers.gaussian_process.covariance import NUGGET, Covariance, Undefined
from kcore._solvers.gaussian_process.ordering import Band, Neighborhoods
from kcore._solvers.linalg import add_product, combined, divide, solved, times
from kcore.kernels.dot_product import Linear

if TYPE_CHECKING:
    from kcore._solvers.gaussian_process.low_rank import Precision

#: For each row and landmark.
BYTES_PER_FEATURE = 24


def gradient(precision: "Precision", targets: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """As `Factored.gradient`."""
    features, root, n_targets = precision.features, precision.root, np.count_nonzero(signs > 0)
    covariance, F, factor = features.covariance, features.observed, features.cholesky_factor
    require_memory(BYTES_PER_FEATURE * F.size, f"The gradient at rank {F.shape[1]:,}", "Use a lower rank.")
    (residuals, means), whitened = precision.whitened(targets), combined(root, F)
    # Under the coefficients' posterior: `shifts` is minus the mean of each residual times the coefficients.
    shifts = times(whitened, solved(precision.cholesky_factor, n_targets * np.eye(len(factor)))) if F.size else whitened
    excesses = (np.square(residuals) @ signs + np.einsum("ir,ir->i", whitened, shifts) - n_targets) / 2
    add_product(shifts, residuals := residuals * signs, means.T, -1)
    if not np.isfinite(excesses).all():
        raise Undefined(covariance)
    total, partner = _over_neighborhoods(precision, targets, residuals, shifts, excesses)
    if not F.size:
        return total

    # With S = (partner' root + root' partner) / 2, the `adjoint` is -2 (G - S) F, and then that over the factor.
    combined(partner, F, onto=shifts)
    root, partner, among_landmarks = root.T.tocsr(), partner.T.tocsr(), np.zeros(factor.shape)
    for rows in precision.long_slices():
        adjoint = combined(partner[rows], whitened, onto=combined(root[rows], shifts))
        divide(adjoint.T, factor, transposed=True)
        add_product(among_landmarks, F[rows].T, adjoint, 0.5)
        total -= _contracted(covariance, rows, features.landmarks, adjoint)
    divide(among_landmarks, factor, transposed=True)
    among_landmarks[np.diag_indices(len(factor))] *= 1 + NUGGET
    return total + _contracted(covariance, features.landmarks, features.landmarks, among_landmarks)


def _over_neighborhoods(
    precision: "Precision",
    targets: np.ndarray,
    residuals: np.ndarray,
    shifts: np.ndarray,
    excesses: np.ndarray,
) -> tuple[np.ndarray, sparse.csr_array]:
    """<S, dK>, and the partner of the root in S. `excesses` are the derivatives in the rows' log-variances."""
    covariance, F, neighborhoods = precision.features.covariance, precision.features.observed, precision.neighborhoods
    n_rows, width = len(targets), len(neighborhoods.head)
    products, total = BoundKernel.of(Linear(), shifts, F), np.zeros(covariance.marginals.variances.shape[1] - 1)
    values, indices = np.empty((n_rows, width)), np.empty((n_rows, width), np.int64)
    in_weights = np.empty((n_rows, width - 1))
    for band in _pieces(neighborhoods):
        present = np.maximum(band.neighbors, 0)
        sides = np.einsum("imt,it->im", targets[present], residuals[band.rows])
        if F.size:
            sides += products.pairs(band.rows.repeat(width - 1), present.ravel().astype(np.int64)).reshape(sides.shape)
        in_weights[band.rows] = sides
        for rows, neighbors, found in covariance.conditionals(band, targets[:, :0], True, F, sides[None]):
            variances, weights, excess = found.variances[:, :1], found.weights, excesses[rows, None]
            total += (excess * found.variances[:, 1:-1] / variances).sum(axis=0)
            total += np.einsum("ikm,im->k", weights[:, 1:-1], in_weights[rows] / np.sqrt(variances))
            own = excess / np.sqrt(variances)
            values[rows] = np.hstack([weights[:, -1] - own * weights[:, 0], own])
            indices[rows] = np.column_stack([np.maximum(neighbors, 0), rows])
    starts = np.arange(0, values.size + 1, width)
    return total, sparse.csr_array((values.ravel(), indices.ravel(), starts), (n_rows, n_rows))


def _pieces(neighborhoods: Neighborhoods) -> Iterator[Band]:
    head = neighborhoods.head
    yield Band(head, np.where(np.tri(len(head), len(head) - 1, -1, bool), head[:-1], -1), 1)
    for rows, neighbors, _ in neighborhoods.bands:
        yield from (Band(rows[some], neighbors[some], 1) for some in row_slices(*neighbors.shape))


def _contracted(
    covariance: Covariance, rows: slice | np.ndarray, columns: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The weighted sum of each of the kernel's derivatives, over these rows and columns."""
    bound, n_outputs = covariance.between_rows.take(rows, columns), covariance.marginals.variances.shape[1]
    total = np.zeros(n_outputs - 1)
    for some in row_slices(len(weights), n_outputs * len(columns)):
        values = np.empty((n_outputs, *weights[some].shape))
        if not bound.take(some).fill(values):
            raise Undefined(covariance)
        total += np.einsum("kij,ij->k", values[1:], weights[some])
    return total
