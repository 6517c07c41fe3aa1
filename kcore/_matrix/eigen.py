"""Eigenpairs of symmetric matrices: those of a dense one, and the smallest of a large sparse one."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from kcore._matrix.centering import center_square
from kcore._matrix.reading import SMALL
from kcore._matrix.tolerances import row_sum_norm

# The maximum number of cells (256 MB) that the Cholesky factor of a sparse matrix may take.
_LARGEST_BAND = 2**25
# The residual that counts as converged, relative to the norm. It is too far below any default tolerance to matter.
_RESIDUAL = 1e-13

# From SciPy 1.17, ARPACK takes the vectors for its own restarts from a generator, which is unseeded by default.
_seeded_eigsh = partial(eigsh, rng=0) if "rng" in inspect.signature(eigsh).parameters else eigsh


@dataclass(frozen=True)
class SmallestEigenpair:
    """The smallest eigenvalue lies from `lower_bound` to `value` = vector' K vector. If converged, it is `value`."""

    value: float
    vector: np.ndarray
    converged: bool = True
    lower_bound: float = -math.inf


def eigenpairs(K: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All eigenvalues, ascending, and their eigenvectors as columns."""
    # Divide and conquer: the default driver can fail on the tight clusters that kernel matrices have.
    return linalg.eigh(K, driver="evd", check_finite=False)


def largest_eigenpairs(K: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The last `count` of `eigenpairs`. Bisection is quicker for a few, but in a tight cluster it can miss some."""
    n = len(K)
    with suppress(linalg.LinAlgError):
        values, vectors = linalg.eigh(K, subset_by_index=(n - count, n - 1), driver="evx", check_finite=False)
        if len(values) == count:
            return values, vectors
    values, vectors = eigenpairs(K)
    return values[-count:], vectors[:, -count:]


def smallest_eigenpair(K: Any, tol: float, *, zero_sum: bool = False) -> SmallestEigenpair:
    """The minimum of c'Kc over unit vectors c, or over those that sum to zero.

    For a large sparse matrix, the main aim is to decide whether the minimum is above or below -tol.
    """
    n = K.shape[0]
    if n <= (1 if zero_sum else 0):
        return SmallestEigenpair(math.inf, np.zeros(n))
    norm = row_sum_norm(K) or 1.0
    if sparse.issparse(K):
        if n * n > SMALL:
            pair = _sparse_eigenpair(K / norm, tol / norm, zero_sum)
            return SmallestEigenpair(pair.value * norm, pair.vector, pair.converged, pair.lower_bound * norm)
        K = K.toarray()
    # Centring gives the vector of ones the eigenvalue 0. Lift it above all others, out of the way.
    searched = center_square(K) + 2 * norm / n if zero_sum else K
    vector = _unit(eigenpairs(searched)[1][:, 0], zero_sum)
    return SmallestEigenpair(float(vector @ K @ vector), vector)


def _projected(vector: np.ndarray, zero_sum: bool) -> np.ndarray:
    return vector - vector.mean() if zero_sum else vector


def _unit(vector: np.ndarray, zero_sum: bool) -> np.ndarray:
    vector = _projected(vector, zero_sum)
    return vector / np.linalg.norm(vector)


def _sparse_eigenpair(K: sparse.csr_array, tol: float, zero_sum: bool) -> SmallestEigenpair:
    """The smallest eigenpair of K, which has norm 1, by Lanczos on an operator that makes it the largest."""
    n = K.shape[0]
    diagonal = K.diagonal()
    lower_bound = float((diagonal + abs(diagonal) - abs(K).sum(axis=1)).min())  # Gershgorin
    band = _Band(K)
    if band.cells <= _LARGEST_BAND:
        # A kernel's eigenvalues crowd towards zero, where Lanczos stalls. Inverting spreads them out.
        shift = band.min_shift(tol)
        lower_bound = max(lower_bound, -shift)
        apply = band.inverse(shift, zero_sum)
    else:
        apply = partial(_reflected, K, zero_sum)

    operator = LinearOperator((n, n), matvec=apply, dtype=np.float64)
    vector = _unit(np.random.default_rng(0).standard_normal(n), zero_sum)
    # ARPACK returns nothing when it gives up, so ask for more step by step and keep the last answer.
    for accuracy in (1e-2, 1e-4, 1e-6, 1e-10, 1e-14):
        try:
            found = _seeded_eigsh(operator, k=1, which="LA", v0=vector, tol=accuracy, ncv=30, maxiter=40)[1]
        except ArpackError:
            break
        vector = _unit(apply(found[:, 0]), zero_sum)

    image = K @ vector
    value = float(vector @ image)
    residual = image - value * vector - (image.mean() if zero_sum else 0.0)
    return SmallestEigenpair(value, vector, bool(np.linalg.norm(residual) <= _RESIDUAL), lower_bound)


def _reflected(K: sparse.csr_array, zero_sum: bool, x: np.ndarray) -> np.ndarray:
    """(2 I - K) x. With eigenvalues near 1, ARPACK's relative tolerance acts as an absolute one."""
    x = _projected(x, zero_sum)
    return _projected(2 * x - K @ x, zero_sum)


class _Band:
    """K reordered into a narrow band, so that the size of its Cholesky factor is known beforehand."""

    def __init__(self, K: sparse.csr_array) -> None:
        self.order = reverse_cuthill_mckee(K, symmetric_mode=True)
        self.position = np.argsort(self.order)
        lower = sparse.tril(K, format="coo")
        rows, columns = self.position[lower.row], self.position[lower.col]
        self.indices = abs(rows - columns), np.minimum(rows, columns)
        self.entries = lower.data
        self.shape = int(self.indices[0].max(initial=0)) + 1, K.shape[0]
        self.cells = math.prod(self.shape)

    def factor(self, shift: float) -> np.ndarray:
        """The Cholesky factor of K + shift I. Raises LinAlgError unless that is positive definite."""
        band = np.zeros(self.shape, order="F")
        band[self.indices] = self.entries
        band[0] += shift
        return linalg.cholesky_banded(band, lower=True, overwrite_ab=True, check_finite=False)

    def is_definite(self, shift: float) -> bool:
        try:
            self.factor(shift)
        except linalg.LinAlgError:
            return False
        return True

    def min_shift(self, tol: float) -> float:
        """A shift that makes K positive definite: about `tol` if that does, else within 4% of the smallest."""
        low, high = min(max(tol / 2, 1e-15), 2.0), 2.0
        if self.is_definite(low):
            return low
        for _ in range(10):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self.is_definite(middle) else (middle, high)
        return high

    def inverse(self, shift: float, zero_sum: bool) -> Callable[[np.ndarray], np.ndarray]:
        """x -> (K + shift I)^-1 x, or the inverse within the vectors that sum to zero."""
        factor = self.factor(shift)

        def solve(x: np.ndarray) -> np.ndarray:
            return linalg.cho_solve_banded((factor, True), x[self.order], check_finite=False)[self.position]

        if not zero_sum:
            return solve
        correction = solve(np.ones(self.shape[1]))
        correction /= correction.sum()

        def solve_constrained(x: np.ndarray) -> np.ndarray:
            y = solve(x)
            return y - y.sum() * correction

        return solve_constrained
