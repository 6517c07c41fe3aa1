"""Ridge regression on the landmarks' features."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kcore._bound import BoundKernel
from kcore._matrix.eigen import eigenpairs
from kcore._solvers import costs
from kcore._solvers.direct import StoredSystem
from kcore._solvers.gram import Gram, diagonal_noise
from kcore._solvers.landmarks.basis import Basis
from kcore._solvers.landmarks.sums import Advance, Chunk, Moments, Rows, Sums
from kcore._solvers.leave_one_out import MIN_PENALTY, errors_on_features
from kcore._solvers.linalg import times
from kcore._solvers.linear import peak_of_each
from kcore._solvers.penalties import Tridiagonal, groups_of
from kcore.kernels.base import Kernel

_MAX_RATIO = 1e5  # of the rows' length to a column's range, beyond which the kernel's rounding hides the column


@dataclass(frozen=True, eq=False)
class _Preparation:
    """Brings targets and weights to a size at which their sums neither overflow nor cancel."""

    peaks: np.ndarray
    shifts: np.ndarray
    unit_weight: float
    #: A kernel whose noise, such as White's, adds to the penalty `alpha` in each row.
    noisy: Kernel | None = None
    alpha: float = 0

    def __call__(self, chunk: Chunk) -> Chunk:
        weights = chunk.weights / self.unit_weight
        if self.noisy is not None:
            weights = 1 / (self.alpha / chunk.weights + diagonal_noise(BoundKernel.of(self.noisy, chunk.data)))
        return Chunk(chunk.data, chunk.targets / self.peaks - self.shifts, weights)

    def penalties(self, alphas: np.ndarray) -> np.ndarray:
        return alphas / self.unit_weight if self.noisy is None else np.ones(len(alphas))


class LandmarkRidge:
    """The fits for any of some penalties. They share one pass over the rows, unless the kernel has noise."""

    def __init__(self, rows: Rows, basis: Basis, sample: Chunk, gram: Gram, alphas: np.ndarray, tol: float) -> None:
        """`sample` holds the candidates for landmarks, and `gram` is their matrix."""
        self._rows, self._basis, self._tol, self._sample, self._least = rows, basis, tol, sample, alphas.min()
        _refuse_hidden_columns(gram, self._least / (rows.n_rows * sample.weights.mean()))
        peaks = peak_of_each(sample.targets)
        shifts = np.zeros(len(peaks)) if basis.anchor is None else (sample.targets / peaks).mean(axis=0)
        self._preparation = _Preparation(peaks, shifts, float(sample.weights.max()))
        self._is_noisy = bool((diagonal_noise(gram.given.in_float64()) > 1e-14 * np.abs(gram.given.diagonal())).any())
        self._latest: tuple[_Preparation, Moments] | None = None

    def _passes(self, alphas: np.ndarray) -> list[np.ndarray]:
        return [group for _, group in groups_of(alphas)] if self._is_noisy else [np.arange(len(alphas))]

    def _moments(self, alpha: float) -> tuple[_Preparation, Moments]:
        if self._latest is None or (self._is_noisy and self._latest[0].alpha != alpha):
            prepared = self._preparation
            if self._is_noisy:
                prepared = replace(prepared, noisy=self._basis.kernel, alpha=alpha)
            total_weight = self._rows.n_rows * prepared(self._sample).weights.mean()
            allowed = self._tol * prepared.penalties(np.array([self._least]))[0] / total_weight
            self._latest = prepared, Moments.of(self._rows, self._basis, allowed, prepared)
        return self._latest

    def fit(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """With a penalty for each target: the landmarks' coefficients, the constants, and the relative residual."""
        dual, constants, residual = np.zeros((len(self._basis.indices), len(alphas))), np.zeros(len(alphas)), 0.0
        for own in self._passes(alphas):
            prepared, (square, cross, means, target_means, _) = self._moments(alphas[own[0]])
            weights, own_residual = _solved(square, cross[:, own], prepared.penalties(alphas[own]), self._tol)
            dual[:, own], offsets = self._basis.function(weights)
            constants[own] = offsets + target_means[own] - means @ weights
            residual = max(residual, own_residual)
        with np.errstate(over="ignore"):
            peaks, shifts = self._preparation.peaks, self._preparation.shifts
            return dual * peaks, (constants + shifts) * peaks, residual

    def left_out_errors(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean squared error for each penalty and target, and the unit of each target. The landmarks stay."""
        errors = np.empty((len(alphas), len(self._preparation.peaks)))
        for own in self._passes(alphas):
            prepared, moments = self._moments(alphas[own[0]])
            values, axes = eigenpairs(moments.square) if len(moments.square) else (np.zeros(0), moments.square)
            turned = moments._replace(
                square=values.clip(min=0),
                cross=times(axes.T, moments.cross),
                feature_means=moments.feature_means @ axes,
            )
            job = partial(_errors, self._basis, self._basis.slopes(axes), turned, prepared, alphas[own])
            sums, total_weight = self._rows.summed(job)
            is_swamped = prepared.penalties(alphas[own]) < MIN_PENALTY * values.max(initial=0)
            errors[own] = np.where(is_swamped[:, None], np.nan, sums / total_weight)
        return errors, self._preparation.peaks


def _solved(square: np.ndarray, cross: np.ndarray, penalties: np.ndarray, tol: float) -> tuple[np.ndarray, float]:
    lengths, groups = np.linalg.norm(cross, axis=0), groups_of(penalties)
    if not lengths.any():
        return np.zeros(cross.shape), 0
    units, count = cross / np.where(lengths > 0, lengths, 1), len(square)
    is_safe = penalties.min() > 1e-9 * square.diagonal().max()  # only Cholesky keeps the digits of a small feature
    if is_safe and costs.tridiagonal_solve(count, len(penalties)) < len(groups) * costs.cholesky(count):
        attempt = Tridiagonal(square.copy(), np.ones(count)).solve(units, penalties)
        if attempt.residual <= tol:
            return attempt.solution * lengths, attempt.residual
    found, residual = np.empty(cross.shape), 0.0
    for penalty, own in groups:
        attempt = StoredSystem(square.copy(), np.full(count, penalty), units[:, own]).solve(tol)
        found[:, own], residual = attempt.solution, max(residual, attempt.residual)
    return found * lengths, residual


def _errors(
    basis: Basis,
    slopes: np.ndarray,
    moments: Moments,
    prepared: _Preparation,
    alphas: np.ndarray,
    chunk: Chunk,
    advance: Advance,
) -> Sums:
    """`moments` are those of the features that `slopes` give, whose `square` is diagonal."""
    (data, targets, weights), scores = prepared(chunk), chunk.weights / prepared.unit_weight
    values, cross, means, target_means, total_weight = moments
    leverages = weights * (basis.anchor is not None) / total_weight
    sums, penalties = np.zeros((len(alphas), targets.shape[1])), prepared.penalties(alphas)
    for rows, block in basis.blocks(data):
        features, roots = times(block, slopes), np.sqrt(weights[rows, None])
        features -= means
        features *= roots
        centered, ratios = roots * (targets[rows] - target_means), scores[rows] / weights[rows]
        sums += errors_on_features(features, values, cross, centered, leverages[rows], penalties, ratios)
        advance(len(block))
    return sums, scores.sum(keepdims=True)


def _refuse_hidden_columns(gram: Gram, penalty_per_row: float) -> None:
    """Inner products square the columns' sizes, so a large one can hide another that the penalty would let in."""
    for values, is_inner_product, has_weight in gram.bound.encoded_rows():
        if is_inner_product and has_weight and isinstance(values, np.ndarray):
            ranges, length = np.ptp(values, axis=0), np.median(np.abs(values).max(axis=1))
            is_hidden = (ranges**2 > penalty_per_row) & (_MAX_RATIO * ranges < length)
            if is_hidden.any():
                raise ValueError(
                    f"The rows reach {length:.2g}. A column that varies by only {ranges[is_hidden].min():.2g} "
                    f"is then lost in the rounding errors of {gram.kernel!r}. Centre and scale the data."
                )
