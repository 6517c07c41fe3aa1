"""Solving a system by factoring its stored matrix."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from kcore._machine import require_memory, usable_memory
from kcore._solvers.linalg import cholesky, solved, symmetric_times


class Attempt(NamedTuple):
    """A solution for targets of unit length, and the norm of each one's residual: inf if that isn't finite."""

    solution: np.ndarray
    residual_norms: np.ndarray

    @classmethod
    def of(cls, found: np.ndarray, residuals: np.ndarray) -> "Attempt":
        with np.errstate(all="ignore"):
            norms = np.linalg.norm(residuals, axis=0)
        return cls(found, np.where(np.isfinite(norms) & np.isfinite(found).all(axis=0), norms, np.inf))

    @property
    def residual(self) -> float:
        return float(self.residual_norms.max())

    def or_better(self, other: "Attempt | None", ratio: float = 1) -> "Attempt":
        """For each target, the other's solution if its residual is below `ratio` times this one's."""
        if other is None:
            return self
        wins = other.residual_norms < ratio * self.residual_norms
        norms = np.where(wins, other.residual_norms, self.residual_norms)
        return Attempt(np.where(wins, other.solution, self.solution), norms)


class StoredSystem:
    """A factor overwrites the matrix's lower triangle. The upper one keeps the system, so that no copy is needed."""

    def __init__(self, matrix: np.ndarray, ridges: np.ndarray, targets: np.ndarray) -> None:
        self.upper, self.targets, self.has_ridge = matrix.T, targets, bool(ridges.all())
        self.diagonal = np.diagonal(matrix) + ridges
        self.min_rcond = len(matrix) * np.finfo(float).eps
        np.fill_diagonal(self.upper, self.diagonal)

    def solve(self, tol: float) -> Attempt:
        """By Cholesky; failing that by L D L'; and for a singular matrix, the least-squares solution of least norm."""
        best, is_sound = self.cholesky()
        if best is not None and (is_sound or (self.has_ridge and best.residual <= tol)):
            return best
        n = len(self.upper)
        if best is not None and best.residual < 1 and 32 * n * n > usable_memory():
            return best
        require_memory(32 * n * n, f"Solving {n:,} equations that are not positive definite", "Raise the ridge.")
        system = np.triu(self.upper) + np.triu(self.upper, 1).T
        if best is None:
            best, is_sound = self._indefinite(system)
            if best is not None and is_sound:
                return best
        min_norm = linalg.lstsq(system, self.targets, cond=self.min_rcond, overwrite_a=True, check_finite=False)[0]
        # A factor's solution may be huge where the matrix is singular, so it has to be clearly better.
        return self._with_residuals(min_norm).or_better(best, 0.5)

    def cholesky(self) -> tuple[Attempt | None, bool]:
        """The solution or None, and whether to trust it: rounding can give a singular matrix a tiny positive pivot."""
        failed = cholesky(self.upper, cleans=False)
        found = None if failed else solved(self.upper, self.targets)
        has_pivots = not failed and bool((np.diagonal(self.upper) ** 2 > self.min_rcond * self.diagonal).all())
        np.fill_diagonal(self.upper, self.diagonal)
        if found is None:
            return None, False
        attempt = self._with_residuals(found)
        return attempt, has_pivots and attempt.residual < 1

    def _indefinite(self, system: np.ndarray) -> tuple[Attempt | None, bool]:
        factor, pivots, found, failed = lapack.dsysv(system, self.targets, lwork=64 * len(system))
        if failed:
            return None, False
        rcond, _ = lapack.dsycon(factor, pivots, linalg.norm(system, 1))
        return self._with_residuals(found), bool(rcond > self.min_rcond)

    def _with_residuals(self, found: np.ndarray) -> Attempt:
        return Attempt.of(found, self.targets - symmetric_times(self.upper, found))
