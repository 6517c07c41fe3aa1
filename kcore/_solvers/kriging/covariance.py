"""The covariance of the observations: k(X) plus a ridge for each row, in float64."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from kcore._core.native import least_pivot
from kcore._kernel.calls import Call
from kcore._kernel.compiler import Compiler
from kcore._kernel.neighbors import Search
from kcore._lazy import lazy
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._run import conditionals, dense, pairs
from kcore._run.conditionals import Conditionals, Moments
from kcore._run.nearest import Among
from kcore._run.plan import Plan
from kcore._solvers.blas import safe_for_cholesky
from kcore._solvers.gram import NOT_FINITE
from kcore.kernels.base import Kernel


class Undefined(ValueError):
    """The Gaussian density is undefined: `row` has no variance left given other rows, or (if None) values overflow."""

    def __init__(self, covariance: "Covariance", row: int | None = None) -> None:
        super().__init__(NOT_FINITE)
        self.covariance, self.row = covariance, row

    def error(self, ridge: str) -> ValueError:
        """The error to show to the user. `ridge` is the name of the ridge parameter in their call."""
        if self.row is None:
            return ValueError(*self.args)
        row, call = int(self.row), self.covariance.call
        cause = f"row {row} of X has no variance left, given other rows"
        remedy = f"Raise {ridge}, or add White to the kernel"
        if (twin := self._twin(row)) is not None:
            cause = f"rows {min(row, twin)} and {max(row, twin)} of X are the same site to this kernel"
            remedy += ", or merge such rows"
        if not call.guarantees().psd:
            remedy += f". {call.compiler.kernel!r} is not known to be PSD; k.explain() says why"
        return np.linalg.LinAlgError(f"the covariance matrix is not positive definite: {cause}. {remedy}.")

    def _twin(self, row: int) -> int | None:
        if self.covariance.call.pair.shape[0] == 1:
            return None
        nearest = self.covariance.search.nearest(2, Among(np.array([row])))[0]
        other = int(nearest[nearest != row][0])
        matrix = self.covariance.square(np.array([row, other]))[0]
        return other if 0 < matrix.min() >= (1 - 2 * least_pivot) * matrix.max() else None


class Covariance:
    """If it is `with_gradient`, its plans and arrays have a further output for each entry of theta."""

    def __init__(self, call: Call, ridges: np.ndarray, with_gradient: bool = False) -> None:
        """The call is that of the observed rows with themselves."""
        self.call, self.ridges, self.with_gradient = call.in_float64(), ridges, with_gradient

    @classmethod
    def of(cls, kernel: Kernel, sample: Sample, ridges: np.ndarray, with_gradient: bool = False) -> "Covariance":
        """It keeps nothing for later calls, since a fit tries each kernel once."""
        side = Side(sample)
        return cls(Call(Compiler(kernel), Pair(side, side, is_one_sample=True)), ridges, with_gradient)

    @lazy
    def search(self) -> Search:
        return Search(self.call)

    @lazy
    def moments(self) -> Moments:
        """Noise affects only the diagonal, so the plan for the far more numerous other pairs leaves it out."""
        diagonal = pairs.diagonal(self._plan(self.call.along()), warns=False)
        diagonal[0] += self.ridges
        if not np.isfinite(diagonal).all():
            raise Undefined(self)
        return Moments(
            self._plan(self.call.apart()), np.ascontiguousarray(diagonal.T), np.empty((diagonal.shape[1], 0))
        )

    def variances(self) -> np.ndarray:
        return self.moments.diagonal[:, 0]

    def _plan(self, call: Call) -> Plan:
        return call.plan_with_gradient() if self.with_gradient else call.plan()

    def square(self, rows: np.ndarray) -> np.ndarray:
        """The matrix of these rows, for each output."""
        plan, diagonal, _ = self.moments
        matrices = dense.allocate((len(plan.outputs), len(rows), len(rows)), plan.dtype, "Use fewer neighbours.")
        if not dense.fill(plan.take(rows, rows), list(matrices)):
            raise Undefined(self)
        matrices[:, np.arange(len(rows)), np.arange(len(rows))] = diagonal[rows].T
        return matrices

    def condition(self, rows: np.ndarray, neighbors: np.ndarray, data: np.ndarray, keeps_weights: bool) -> Conditionals:
        """Some observed rows, each given its neighbours."""
        found = conditionals.condition(self.moments, self.moments, rows, neighbors, data, keeps_weights)
        if found is None:
            raise Undefined(self)
        lacks_variance = ~(found.variances[:, 0] > least_pivot * np.abs(self.variances()[rows]))
        failed = np.where(lacks_variance, rows, found.redundant)
        if (failed >= 0).any():
            raise Undefined(self, failed[np.argmax(failed >= 0)])
        return found

    def cholesky(self, matrix: np.ndarray, rows: np.ndarray, least_share: Any = least_pivot) -> np.ndarray:
        """The lower factor of these rows' matrix, in place. Each pivot must exceed a share of its diagonal entry."""
        floors = least_share * np.diagonal(matrix)
        with safe_for_cholesky(len(matrix)):
            triangle, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        done = slice(failed - 1 if failed else None)
        lacks_variance = np.diagonal(triangle)[done] ** 2 <= floors[done]
        if failed or lacks_variance.any():
            raise Undefined(self, rows[np.argmax(np.append(lacks_variance, True))])
        return triangle
