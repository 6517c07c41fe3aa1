"""Conjugate gradients take an approximation's means towards the exact ones, and its variances follow.

The approximation then predicts what they leave of the observed columns. Short of convergence that can be worse than no
correction. So where much is at stake they leave a few rows out, whose real errors show what was gained.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator

from kcore._bound import CheckedOperator
from kcore._prepare.support import sample_indices
from kcore._solvers.costs import EXPECTED_PRODUCTS, Costs
from kcore._solvers.gaussian_process.corrected import Correction
from kcore._solvers.gaussian_process.covariance import Covariance
from kcore._solvers.gaussian_process.trend import Observations
from kcore._solvers.iterative import ConjugateGradients, tolerance_of_products

if TYPE_CHECKING:
    from kcore._solvers.gaussian_process.approximate import Approximate

#: They stop at residuals of this size, relative to the typical error of predicting a row from others.
_TOLERANCE = 0.07
_USUAL_RESIDUAL, _FRACTION_FOR_PRODUCTS = 1e-4, 0.01
_MAX_HELD_OUT, _ROWS_PER_HELD_OUT = 512, 32
_FEW = 0.015  # a smaller fraction of the rows isn't worth a second solve
_MIN_GROUP, _MAX_GROUPS, _MIN_FACTOR = 32, 4, 0.01
#: After convergence, a correction is kept unless the mean squared error grows by more than chance would explain.
_CHANCE = 1.1
MAX_TIME = 4e11  # in nanoseconds, for kernel values
_PROBES, _ITERATIONS_FOR_PROBES, _PROBED_GROUPS = 4, 400, 16


def operator_of(covariance: Covariance) -> CheckedOperator:
    tol = tolerance_of_products(covariance.bound, covariance.noise_variances, _USUAL_RESIDUAL)
    return CheckedOperator(covariance.bound, tol, EXPECTED_PRODUCTS)


def iterations_in(nanoseconds: float, covariance: Covariance, matrix: CheckedOperator, n_columns: int) -> int:
    costs = Costs(covariance.bound, matrix.quick_cost)
    return math.floor(nanoseconds / costs.iteration_with_neighbors("operator", n_columns))


def corrected_diagonal(covariance: Covariance, inference: "Approximate") -> np.ndarray:
    """That of K^-1. Random vectors (Hutchinson) measure how far the approximation's is off, in each range of it."""
    precision, matrix = inference.precision(covariance, keeps=True), operator_of(covariance)
    rough = precision.diagonal()
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(rough), _PROBES)) / np.sqrt(rough)[:, None]
    n_iterations = int(np.clip(iterations_in(MAX_TIME, covariance, matrix, _PROBES), 1, _ITERATIONS_FOR_PROBES))
    dual = (
        Corrector(covariance, matrix, Observations(probes, probes[:0]), n_iterations, False).solved(inference)[0].dual
    )
    ratios, groups = np.mean(probes * dual, axis=1), np.array_split(np.argsort(rough), _PROBED_GROUPS)
    levels, factors = np.transpose([(np.median(rough[each]), ratios[each].mean()) for each in groups if len(each)])
    return rough * np.interp(rough, levels, factors).clip(min=1)  # more rows can only tell more


class Corrector:
    def __init__(
        self,
        covariance: Covariance,
        matrix: CheckedOperator,
        observations: Observations,
        max_iterations: int,
        progress: bool,
    ) -> None:
        """The observations are taken about their fitted trend. All solves share the iterations."""
        self.covariance, self.columns, self.n_targets = covariance, observations.columns, observations.n_targets
        self.iterations_left, self.progress, self.matrix = max_iterations, progress, matrix

    def converged(self, inference: "Approximate") -> Correction | None:
        """Of the means alone."""
        correction, has_converged = self.solved(inference)
        return correction if has_converged else None

    def checked(self, inference: "Approximate") -> Correction | None:
        """Of the means and the variances. None if it doesn't help."""
        n_rows, targets, allowed = len(self.columns), slice(self.n_targets), self.iterations_left
        rows = sample_indices(n_rows, min(_MAX_HELD_OUT, 1 + n_rows // _ROWS_PER_HELD_OUT), seed=0)
        correction, has_converged = self.solved(others := inference.without(rows))
        both = np.hstack([self.columns[:, targets], correction.remainders[:, targets]])
        predicted, noise = others.held_out(self.covariance, both, rows), self.covariance.noise_at(rows)
        (before, after), variances = np.hsplit(both[rows] - predicted.means, 2), predicted.variances.clip(min=0)
        squares = np.square([before, after, before - after]).mean(axis=2)
        with np.errstate(all="ignore"):
            old, new, _ = np.mean(squares / (variances + noise), axis=1)
        if not new < old * (_CHANCE if has_converged else 1):
            return None
        if has_converged and len(rows) > _FEW * n_rows and 2 * self.iterations_left > allowed:
            correction = self.converged(inference) or correction
        # Rows in the thick of the data can gain far more than outlying ones, so each range of variances has its factor.
        groups = np.array_split(np.argsort(variances), np.clip(len(rows) // _MIN_GROUP, 1, _MAX_GROUPS))
        levels = np.append([np.median(variances[each]) for each in groups], 2 * variances.max())
        factors = [_shrinkage(*(each[group] for each in (*squares, variances, noise))) for group in groups]
        return correction._replace(levels=levels, factors=np.append(factors, 1))

    def solved(self, inference: "Approximate") -> tuple[Correction, bool]:
        """On the rows that the inference knows. Also returns whether it converged."""
        precision, ridges = inference.precision(self.covariance, keeps=True), self.covariance.noise_variances
        inverse_stds = precision.root.diagonal()
        is_known = inverse_stds > 0

        def product(vectors: np.ndarray) -> np.ndarray:
            return ((self.matrix @ vectors).T * is_known).T

        sides = self.columns * is_known[:, None]
        norms = np.linalg.norm(sides, axis=0)
        sides /= np.where(norms > 0, norms, 1)
        errors = precision.whitened(sides)[0][is_known, : self.n_targets] / inverse_stds[is_known, None]
        tolerance = _TOLERANCE * min(1, np.median(np.abs(errors), axis=0).max() * len(errors) ** 0.5)
        matrix = LinearOperator(self.matrix.shape, product, matmat=product, dtype=float)
        solver = ConjugateGradients(matrix, ridges, precision.solve, sides, tolerance, self.iterations_left)
        solver.run(self.progress)
        self.iterations_left -= solver.iterations
        dual = np.ascontiguousarray(solver.best.solution * norms)
        allowed = _FRACTION_FOR_PRODUCTS * tolerance * np.linalg.norm(self.columns, axis=0)
        remainders = self.columns - self.matrix.checked(dual, lambda _: allowed).product - ridges[:, None] * dual
        return Correction(dual, remainders, np.ones(1), np.ones(1)), solver.best.residual <= tolerance


@np.errstate(all="ignore")
def _shrinkage(
    before: np.ndarray, after: np.ndarray, changes: np.ndarray, variances: np.ndarray, noise: np.ndarray
) -> float:
    """The factor on the variances that suits the squared errors after the correction."""
    old = np.mean(before / (variances + noise))

    def excess(factor: float) -> float:
        return float(np.mean(after / (factor * variances + noise))) - min(old, 1)

    # Where noise hides the errors, the size of the changes still bounds what they can have gained.
    gains = changes / old / variances
    low = float(np.clip(1 - gains.mean() - 2 * gains.std() / len(gains) ** 0.5, _MIN_FACTOR, 1))
    if not (excess(1) < 0 and low < 1):
        return 1.0
    return optimize.brentq(excess, low, 1) if excess(low) > 0 else low
