"""Solving a system from matrix-vector products alone, with SciPy's conjugate gradients."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from kcore._blas import serial_blas
from kcore._bound import BoundKernel, CheckedOperator
from kcore._progress import progress_bar
from kcore._solvers.direct import Attempt
from kcore._solvers.gram import diagonal_noise
from kcore._solvers.linalg import Map, applied

_RESTARTS = 2
_FRACTION_FOR_PRODUCTS = 0.05  # of a residual: the most that the error of an approximate product may be
_FEW_ROWS = 1000  # whose products are exact at any tolerance


def tolerance_of_products(bound: BoundKernel, ridges: np.ndarray, tol: float) -> float:
    """A first guess at what keeps the matrix positive definite, and lets the true residual reach `tol`."""
    if (n_rows := len(ridges)) < _FEW_ROWS or bound.runs_in_python:
        return 0
    noise, peak = (ridges + diagonal_noise(bound)).min(), np.abs(bound.diagonal(warns=False)).max()
    if not (0 < peak < math.inf and noise > 0):
        return 0
    return float(min(noise, peak) / peak * min(tol / math.sqrt(n_rows), 0.1 / n_rows))


def residuals_of(
    matrix: Any, ridges: np.ndarray, targets: np.ndarray, found: np.ndarray, tol: float
) -> tuple[np.ndarray, Attempt]:
    """The residuals, and their lengths. Those allow for the error that exact rows show in an approximate product."""
    rest = targets - ridges[:, None] * found
    if not isinstance(matrix, CheckedOperator):
        return (residuals := rest - applied(matrix, found)), Attempt.of(found, residuals)
    measured = matrix.checked(
        found, lambda product: _FRACTION_FOR_PRODUCTS * np.linalg.norm(rest - product, axis=0).clip(min=tol)
    )
    return rest - measured.product, Attempt.of(found, measured.distances_to(rest)[None])


class _Stop(Exception):
    """Leaves SciPy's loop."""


class ConjugateGradients:
    """Solves for all targets at once, as one block-diagonal system.

    That system has the same spectrum, and the targets share each evaluation of the kernel. The residual can rise from
    one iterate to the next, so `best` keeps the best one for each target.
    """

    def __init__(
        self,
        matrix: Any,
        ridges: np.ndarray,
        preconditioner: Map | None,
        targets: np.ndarray,
        tol: float,
        max_iterations: int,
    ) -> None:
        self.matrix, self.ridges, self.preconditioner = matrix, ridges[:, None], preconditioner
        self.targets, self.tol, self.max_iterations = targets, tol, max_iterations
        self.best = Attempt.of(np.zeros(targets.shape), targets)
        #: After each iteration, the largest of the targets' residuals.
        self.history: list[float] = []
        self.saw_overflow = self.saw_negative_curvature = False
        self._patience, self._run_start = math.inf, 0
        is_approximate = isinstance(matrix, CheckedOperator) and matrix.quick_cost(targets.shape[1]) < math.inf
        self._aim = tol * (1 - 2 * _FRACTION_FOR_PRODUCTS) if is_approximate else tol

    @property
    def iterations(self) -> int:
        return len(self.history)

    def run(self, progress: bool, patience: float = math.inf) -> None:
        """Go on from the best iterate. Stop early if it looks like taking over `patience` more iterations."""
        self._patience, self._run_start = patience, self.iterations
        if self._is_over():
            return
        with serial_blas(), progress_bar(progress, None, "iterations") as advance, np.errstate(all="ignore"):
            # The residual that the iteration tracks drifts from the true one, which a restart then reduces.
            for _ in range(1 + _RESTARTS):
                self._iterate(advance)
                if self._is_over():
                    return

    def _is_over(self) -> bool:
        return (
            self.best.residual <= self.tol
            or self.iterations >= self.max_iterations
            or self.saw_overflow
            or self._is_slow()
        )

    def _is_slow(self) -> bool:
        """Whether this run would exceed its patience."""
        if (done := self.iterations - self._run_start) < max(self._patience / 8, 4):
            return False
        to_come = self.iterations_to_come()
        return to_come > 0 and done / 2 + min(to_come, self.max_iterations - self.iterations) > self._patience

    def iterations_to_come(self) -> float:
        """At the rate of convergence of this run's latest half."""
        history = self.history[self._run_start :]
        half = len(history) // 2
        latest, earlier = min(history[half:], default=1.0), min(history[:half], default=0.0)
        if latest <= self.tol:
            return 0
        rate = math.log(earlier / latest) / (len(history) - half) if latest < earlier else 0
        return math.log(latest / self.tol) / rate if rate else math.inf

    def _iterate(self, advance: Callable[[int], object]) -> None:
        """One run of SciPy's loop, which shows its iterates to the callback and their residuals to M."""
        start, shape = self.best.solution, self.targets.shape
        right_side = self._residuals(start)[0] if self.history else self.targets
        last = np.zeros(shape)
        kept, kept_norms = last.copy(), self.best.residual_norms.copy()

        def count(iterate: np.ndarray) -> None:
            nonlocal last
            last = iterate.reshape(shape)
            self.history.append(self.history[-1] if self.history else 1.0)
            advance(1)

        def precondition(residuals: np.ndarray) -> np.ndarray:
            norms = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
            better = norms < kept_norms
            np.copyto(kept, last, where=better)
            kept_norms[better] = norms[better]
            if self.history:
                self.history[-1] = float(norms.max())
            if not np.isfinite(norms).all() or self._is_slow():
                raise _Stop
            return residuals.copy() if self.preconditioner is None else self.preconditioner(residuals)

        def multiply(direction: np.ndarray) -> np.ndarray:
            product = self._product(direction)
            if np.vdot(direction, product) < 0:
                if isinstance(self.matrix, CheckedOperator) and self.matrix.visit_all_pairs():
                    raise _Stop  # the products' errors may be to blame
                self.saw_negative_curvature = True
            self.saw_overflow |= not self.history and not np.isfinite(product).all()
            return product

        def stacked(apply: Map) -> LinearOperator:
            return LinearOperator((last.size,) * 2, lambda v: apply(v.reshape(shape)).ravel(), dtype=float)

        with suppress(_Stop):
            limits = {"rtol": 0, "atol": self._aim, "maxiter": self.max_iterations - self.iterations}
            cg(stacked(multiply), right_side.ravel(), M=stacked(precondition), callback=count, **limits)
        for step in (last, kept):
            if self.best.residual > self.tol and step.any():
                self.best = self.best.or_better(self._residuals(start + step)[1])

    def _product(self, vectors: np.ndarray) -> np.ndarray:
        return applied(self.matrix, vectors) + self.ridges * vectors

    def _residuals(self, found: np.ndarray) -> tuple[np.ndarray, Attempt]:
        return residuals_of(self.matrix, self.ridges[:, 0], self.targets, found, self.tol)
