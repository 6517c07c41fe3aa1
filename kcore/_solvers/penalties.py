"""Ridge regression with many penalties, from one decomposition."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from kcore._blas import serial_blas
from kcore._solvers import costs
from kcore._solvers.direct import Attempt
from kcore._solvers.gram import Gram, has_room_for_matrix
from kcore._solvers.linalg import symmetric_times
from kcore._solvers.linear import Solution, method_to_solve, solve_gram

# BLAS's threads meet at every column, so where other programs share the cores they can take a hundred times as long.
_MIN_THREADED = 2000


class Options(NamedTuple):
    """Those of `solve`."""

    method: str = "auto"
    tol: float = 1e-6
    max_iterations: int = 1000
    rank: int | None = None
    progress: bool = False


def groups_of(alphas: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """Each distinct penalty, with its positions."""
    return [(float(alpha), np.flatnonzero(alphas == alpha)) for alpha in np.unique(alphas)]


class Tridiagonal:
    """W^1/2 K W^1/2 = Q T Q' for two or more rows with weights W.

    Any penalty is then a tridiagonal system. That is all that eigenvectors would be used for, at half their cost.
    """

    def __init__(self, matrix: np.ndarray, weights: np.ndarray, may_use_threads: bool = False) -> None:
        """It takes over the matrix, in whose upper triangle the weighted K stays."""
        self.roots, n = np.sqrt(weights)[:, None], len(matrix)
        self._threads = nullcontext if may_use_threads and n >= _MIN_THREADED else serial_blas
        matrix = matrix if matrix.flags.f_contiguous else matrix.T
        if (weights != 1).any():
            matrix *= self.roots
            matrix *= self.roots.T
        own_diagonal = matrix.diagonal().copy()
        with self._threads():
            self._stored, self.diagonal, self.beside, self._taus, _ = lapack.dsytrd(
                matrix, lower=True, lwork=64 * n, overwrite_a=True
            )
        np.fill_diagonal(self._stored, own_diagonal)

    def extreme_eigenvalues(self) -> np.ndarray:
        scale, ends = np.abs(self.diagonal).max() or 1, (0, len(self.diagonal) - 1)
        T = self.diagonal / scale, self.beside / scale
        return scale * np.ravel([linalg.eigvalsh_tridiagonal(*T, "i", (end, end)) for end in ends])

    def _turned(self, columns: np.ndarray, transposed: bool) -> np.ndarray:
        """Q or Q' times the columns. It leaves the first row alone."""
        with self._threads():
            options = "L", "T" if transposed else "N", self._stored[1:, :-1], self._taus
            rest = lapack.dormqr(*options, columns[1:], lwork=64 * columns.shape[1] + 8192)[0]
        return np.vstack([columns[:1], rest])

    def factor(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """T + alpha I = L D L', as D and what is below L's diagonal. They are NaN unless it is positive definite."""
        pivots, multipliers, failed = lapack.dpttrf(self.diagonal + alpha, self.beside)
        return (pivots * np.nan, multipliers * np.nan) if failed else (pivots, multipliers)

    def solve(self, targets: np.ndarray, alphas: np.ndarray) -> Attempt:
        """For each target y and its own penalty, the c with (K + alpha W^-1) c = y."""
        turned = self._turned(weighted := self.roots * targets, transposed=True)
        for alpha, own in groups_of(alphas):
            turned[:, own] = lapack.dpttrs(*self.factor(alpha), turned[:, own])[0]
        found = self._turned(turned, transposed=False)
        residuals = weighted - symmetric_times(self._stored, found) - alphas * found
        return Attempt.of(self.roots * found, residuals / self.roots)

    def rotation(self) -> np.ndarray:
        """Q, in Fortran order. Shifted by a column, its reflectors are those of a QR factorisation."""
        Q = np.zeros(self._stored.shape, order="F")
        Q[:, 1:] = self._stored[:, :-1]
        with self._threads():
            return lapack.dorgqr(Q, np.append(0, self._taus), lwork=64 * len(Q), overwrite_a=True)[0]


def cost_of_each(gram: Gram, weights: np.ndarray, alphas: np.ndarray, options: Options) -> tuple[float, float]:
    """That of `solve_each` with a solve for each penalty, and with the tridiagonal form: inf if that isn't allowed."""
    apart, n = 0.0, gram.n_rows
    for alpha, own in groups_of(alphas):
        apart += gram.costs.solve(
            method_to_solve(gram, alpha / weights, len(own), options.method, options.tol), len(own)
        )
    if options.method not in ("auto", "dense") or not (alphas.all() and gram.is_psd and has_room_for_matrix(2 * n)):
        return apart, math.inf
    return apart, gram.costs.holding("dense") + costs.tridiagonal_solve(n, len(alphas))


def solve_each(
    gram: Gram, targets: np.ndarray, weights: np.ndarray, alphas: np.ndarray, options: Options, form: Tridiagonal | None
) -> Solution:
    """For each target y and its own penalty, the c with (K + alpha W^-1) c = y. It reports on the worst of them."""
    method, tol, max_iterations, rank, progress = options
    if form is None and np.ptp(alphas) and np.argmin(cost_of_each(gram, weights, alphas, options)):
        form = Tridiagonal(gram.matrix("dense", progress), weights)
    found, is_left, reports = np.empty(targets.shape), np.ones(len(alphas), bool), []
    if form is not None:
        found, residuals = form.solve(targets, alphas)
        residuals /= np.where(targets.any(axis=0), np.linalg.norm(targets, axis=0), 1)
        is_left = ~(residuals <= tol)  # a solve of its own has more remedies, and can tell the cause
        reports.append(Solution(found, "dense", 0, float(residuals[~is_left].max(initial=0)), True))
    for alpha, own in groups_of(alphas):
        if is_left[own].any():
            limits = method, tol, max_iterations, rank
            reports.append(solve_gram(gram, targets[:, own], alpha / weights, *limits, None, progress, weights))
            found[:, own] = reports[-1].coefficients
    return replace(max(reports, key=lambda report: report.residual), coefficients=found)
