"""The covariance of the observations: k(X) plus a noise variance for each row, in float64."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kcore._bound import Among, BoundKernel, Conditionals, Marginals, Nearby, Term, allocate
from kcore._core.cpu import min_pivot
from kcore._lazy import lazy
from kcore._solvers.gaussian_process.ordering import Band
from kcore._solvers.gram import NOT_FINITE
from kcore._solvers.linalg import cholesky

#: Variances without noise, as of landmarks, grow by this fraction. It keeps their matrix regular at any theta.
NUGGET = 1e-10


class Undefined(ValueError):
    """The Gaussian density is undefined: `row` has no variance left given other rows, or (if None) values overflow."""

    def __init__(self, covariance: "Covariance", row: int | None = None) -> None:
        super().__init__(NOT_FINITE)
        self.covariance, self.row = covariance, row

    def error(self, ridge: str | None, rows: np.ndarray | None = None) -> ValueError:
        """The error to show to the user. `ridge` names any ridge in their call, and `rows` locates the sites in X."""
        if self.row is None:
            return ValueError(*self.args)
        row, bound = int(self.row), self.covariance.bound
        places = np.arange(bound.shape[0]) if rows is None else rows
        cause = f"row {places[row]} of X has no variance left, given other rows"
        remedy = f"Raise {ridge}, or add White to the kernel" if ridge else "Add White to the kernel"
        if (twin := self._twin(row)) is not None:
            cause = f"rows {places[min(row, twin)]} and {places[max(row, twin)]} of X are the same site to this kernel"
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

    def __init__(
        self,
        bound: BoundKernel,
        noise_variances: np.ndarray,
        with_gradient: bool = False,
        noise_slopes: np.ndarray | None = None,
    ) -> None:
        """The kernel is bound to the observed rows, in float64. `noise_slopes` are the noise's derivatives, if any."""
        self.bound, self.noise_variances = bound, noise_variances
        self.with_gradient, self.noise_slopes = with_gradient, noise_slopes
        self._searches: dict[Term, Nearby] = {}

    def without_gradient(self) -> "Covariance":
        return Covariance(self.bound, self.noise_variances) if self.with_gradient else self

    def with_noise(self, noise_variances: np.ndarray) -> "Covariance":
        """It shares all that doesn't depend on the noise."""
        other = copy.copy(self)
        other.noise_variances = noise_variances
        vars(other).pop("marginals", None)
        return other

    @property
    def search(self) -> Nearby:
        return self.search_by(())

    def search_by(self, term: Term) -> Nearby:
        """By the distance of one term of the kernel."""
        if term not in self._searches:
            self._searches[term] = self.bound.nearby(term)
        return self._searches[term]

    @lazy
    def noiseless(self) -> BoundKernel:
        return self.bound.without_noise()

    @lazy
    def between_rows(self) -> BoundKernel:
        """Noise affects only the diagonal, so the kernel for the far more numerous other pairs leaves it out."""
        return self._outputs(self.noiseless)

    @lazy
    def marginals(self) -> Marginals:
        diagonals = self._outputs(self.bound.paired()).diagonals()
        diagonals[0] += self.noise_variances
        if self.noise_slopes is not None:
            diagonals[1:] += self.noise_slopes.T
        if not np.isfinite(diagonals).all():
            raise Undefined(self)
        nothing = np.empty((diagonals.shape[1], 0))
        return Marginals(np.ascontiguousarray(diagonals.T), nothing, nothing)

    def variances(self) -> np.ndarray:
        return self.marginals.variances[:, 0]

    def noise_at(self, rows: np.ndarray) -> np.ndarray:
        """The kernel's own and the added."""
        return (self.variances()[rows] - self.noiseless.pairs(rows, rows)).clip(min=0)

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
        self,
        band: Band,
        data: np.ndarray,
        keeps_weights: bool,
        features: np.ndarray | None = None,
        right_sides: np.ndarray | None = None,
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Conditionals]]:
        """In batches: some of the band's rows, their neighbours, and the rows' distributions given those.

        With `features` F, the covariance is what F F' leaves of this one.
        """
        kernel, own = (
            self.between_rows,
            self.marginals if features is None else self.marginals._replace(features=features),
        )
        arguments = band.rows, band.neighbors, np.ascontiguousarray(data), keeps_weights, right_sides
        for rows, neighbors, found in kernel.conditionals(kernel, (own, own), *arguments):
            if found is None:
                raise Undefined(self)
            lacks_variance = ~(found.variances[:, 0] > min_pivot * np.abs(self.variances()[rows]))
            failed = np.where(lacks_variance, rows, found.redundant)
            if (failed >= 0).any():
                raise Undefined(self, failed[np.argmax(failed >= 0)])
            yield rows, neighbors, found

    def cholesky(
        self,
        matrix: np.ndarray,
        rows: np.ndarray | range,
        min_fraction: Any = min_pivot,
        advance: Callable[[int], object] = lambda count: None,
    ) -> np.ndarray:
        """The lower factor of these rows' matrix, in place. Each pivot must exceed a fraction of its diagonal entry."""
        floors = None if min_fraction is None else min_fraction * matrix.diagonal()
        failed = cholesky(cholesky_factor := matrix.T, advance)
        if floors is not None:
            done = slice(failed - 1 if failed else None)
            if np.count_nonzero(lacks_variance := cholesky_factor.diagonal()[done] ** 2 <= floors[done]):
                failed = 1 + int(lacks_variance.argmax())
        if failed:
            raise Undefined(self, rows[failed - 1])
        return cholesky_factor
