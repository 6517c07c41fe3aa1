"""The covariance of the observations: k(X) plus a noise variance for each row, in float64."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import lapack

from kcore._blas import safe_for_cholesky
from kcore._bound import Among, BoundKernel, Conditionals, Marginals, Search, allocate
from kcore._core.cpu import min_pivot
from kcore._lazy import lazy
from kcore._solvers.gram import NOT_FINITE
from kcore._solvers.kriging.ordering import Band


class Undefined(ValueError):
    """The Gaussian density is undefined: `row` has no variance left given other rows, or (if None) values overflow."""

    def __init__(self, covariance: "Covariance", row: int | None = None) -> None:
        super().__init__(NOT_FINITE)
        self.covariance, self.row = covariance, row

    def error(self, ridge: str) -> ValueError:
        """The error to show to the user. `ridge` is the name of the ridge parameter in their call."""
        if self.row is None:
            return ValueError(*self.args)
        row, bound = int(self.row), self.covariance.bound
        cause = f"row {row} of X has no variance left, given other rows"
        remedy = f"Raise {ridge}, or add White to the kernel"
        if (twin := self._twin(row)) is not None:
            cause = f"rows {min(row, twin)} and {max(row, twin)} of X are the same site to this kernel"
            remedy += ", or merge such rows"
        if not bound.guarantees.psd:
            remedy += f". {bound.kernel!r} is not known to be PSD; k.explain() says why"
        return np.linalg.LinAlgError(f"the covariance matrix is not positive definite: {cause}. {remedy}.")

    def _twin(self, row: int) -> int | None:
        if self.covariance.bound.shape[0] == 1:
            return None
        nearest = self.covariance.search.nearest(2, Among(np.array([row])))[0]
        other = int(nearest[nearest != row][0])
        matrix = self.covariance.square(np.array([row, other]))[0]
        return other if 0 < matrix.min() >= (1 - 2 * min_pivot) * matrix.max() else None


class Covariance:
    """If it is `with_gradient`, its matrices and arrays have a further output for each entry of theta."""

    def __init__(self, bound: BoundKernel, noise_variances: np.ndarray, with_gradient: bool = False) -> None:
        """The kernel is bound to the observed rows, in float64."""
        self.bound, self.noise_variances, self.with_gradient = bound, noise_variances, with_gradient

    @lazy
    def search(self) -> Search:
        return self.bound.search()

    @lazy
    def between_rows(self) -> BoundKernel:
        """Noise affects only the diagonal, so the kernel for the far more numerous other pairs leaves it out."""
        return self._outputs(self.bound.without_noise())

    @lazy
    def marginals(self) -> Marginals:
        diagonals = self._outputs(self.bound.paired()).diagonals()
        diagonals[0] += self.noise_variances
        if not np.isfinite(diagonals).all():
            raise Undefined(self)
        return Marginals(np.ascontiguousarray(diagonals.T), np.empty((diagonals.shape[1], 0)))

    def variances(self) -> np.ndarray:
        return self.marginals.variances[:, 0]

    def _outputs(self, bound: BoundKernel) -> BoundKernel:
        return bound.with_gradient() if self.with_gradient else bound

    def square(self, rows: np.ndarray) -> np.ndarray:
        """The matrix of these rows, for each output."""
        diagonals = self.marginals.variances[rows].T
        matrices = allocate((len(diagonals), len(rows), len(rows)), diagonals.dtype, "Use fewer neighbours.")
        if not self.between_rows.take(rows, rows).fill(matrices):
            raise Undefined(self)
        matrices[:, np.arange(len(rows)), np.arange(len(rows))] = diagonals
        return matrices

    def conditionals(
        self, band: Band, data: np.ndarray, keeps_weights: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Conditionals]]:
        """In batches: some of the band's rows, their neighbours, and the rows' distributions given those."""
        kernel, marginals = self.between_rows, (self.marginals, self.marginals)
        for rows, neighbors, found in kernel.conditionals(kernel, marginals, *band[:2], data, keeps_weights):
            if found is None:
                raise Undefined(self)
            lacks_variance = ~(found.variances[:, 0] > min_pivot * np.abs(self.variances()[rows]))
            failed = np.where(lacks_variance, rows, found.redundant)
            if (failed >= 0).any():
                raise Undefined(self, failed[np.argmax(failed >= 0)])
            yield rows, neighbors, found

    def cholesky(self, matrix: np.ndarray, rows: np.ndarray | range, min_fraction: Any = min_pivot) -> np.ndarray:
        """The lower factor of these rows' matrix, in place. Each pivot must exceed a fraction of its diagonal entry."""
        floors = min_fraction * matrix.diagonal()
        with safe_for_cholesky(len(matrix)):
            cholesky_factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        done = slice(failed - 1 if failed else None)
        lacks_variance = cholesky_factor.diagonal()[done] ** 2 <= floors[done]
        if failed or np.count_nonzero(lacks_variance):
            raise Undefined(self, rows[int(np.argmax(np.append(lacks_variance, True)))])
        return cholesky_factor
