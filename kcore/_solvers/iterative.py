"""Solving a system from matrix-vector products alone, with SciPy's conjugate gradients."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from kcore._blas import serial_blas
from kcore._progress import progress_bar
from kcore._solvers.direct import Attempt
from kcore._solvers.linalg import applied
from kcore._solvers.preconditioners import Map

_RESTARTS = 2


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
        """Whether this run would exceed its patience, at the rate of convergence of its latest half."""
        history = self.history[self._run_start :]
        done, half = len(history), len(history) // 2
        if done < max(self._patience / 8, 4):
            return False
        latest, earlier = min(history[half:]), min(history[:half])
        rate = math.log(earlier / latest) / (done - half) if 0 < latest < earlier else 0
        to_come = math.log(latest / self.tol) / rate if rate else math.inf
        return latest > self.tol and done / 2 + min(to_come, self.max_iterations - self.iterations) > self._patience

    def _iterate(self, advance: Callable[[int], object]) -> None:
        """One run of SciPy's loop, which shows its iterates to the callback and their residuals to M."""
        start, shape = self.best.solution, self.targets.shape
        right_side = self._residuals(start) if self.history else self.targets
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
            self.saw_negative_curvature |= bool(np.vdot(direction, product) < 0)
            self.saw_overflow |= not self.history and not np.isfinite(product).all()
            return product

        def stacked(apply: Map) -> LinearOperator:
            return LinearOperator((last.size,) * 2, lambda v: apply(v.reshape(shape)).ravel(), dtype=float)

        with suppress(_Stop):
            limits = {"rtol": 0, "atol": self.tol, "maxiter": self.max_iterations - self.iterations}
            cg(stacked(multiply), right_side.ravel(), M=stacked(precondition), callback=count, **limits)
        for step in (last, kept):
            if self.best.residual > self.tol and step.any():
                self.best = self.best.or_better(Attempt.of(start + step, self._residuals(start + step)))

    def _product(self, vectors: np.ndarray) -> np.ndarray:
        return applied(self.matrix, vectors) + self.ridges * vectors

    def _residuals(self, found: np.ndarray) -> np.ndarray:
        return self.targets - self._product(found)
