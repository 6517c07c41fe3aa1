"""Conjugate gradients take an approximation's means towards the exact ones, and its variances follow.

They need not converge, since the approximation then predicts whatever they leave of the observed columns.
"""

import numpy as np
from scipy import optimize

from kcore._prepare.support import sample_indices
from kcore._solvers.gaussian_process.approximate import Approximate, ApproximatePosterior
from kcore._solvers.gaussian_process.covariance import Covariance
from kcore._solvers.gaussian_process.trend import Observations
from kcore._solvers.iterative import ConjugateGradients

#: They stop at residuals of this size, relative to the errors of predicting each row from others.
_TOLERANCE = 0.05
_N_ROWS = 128  # on which the variances are compared
_MIN_FACTOR = 0.01


def corrected(
    inference: Approximate,
    covariance: Covariance,
    observations: Observations,
    max_iterations: int,
    shrinks_variances: bool,
    progress: bool,
) -> ApproximatePosterior:
    """The observations are taken about their fitted trend."""
    precision, columns = inference.precision(covariance, keeps=True), observations.columns
    errors = precision.whitened(columns)[0] / precision.root.diagonal()[:, None]
    targets = slice(observations.n_targets)
    tolerance = _TOLERANCE * float(np.max(_norms(errors[:, targets]) / _norms(columns[:, targets])))
    probe = _Probe(inference, covariance) if shrinks_variances else None
    sides = columns if probe is None else np.column_stack([columns, probe.vector])
    matrix, ridges, norms = covariance.bound.operator(), covariance.noise_variances, _norms(sides)
    solver = ConjugateGradients(
        matrix, ridges, precision.solve, sides / norms, min(tolerance, _TOLERANCE), max_iterations
    )
    solver.run(progress)
    solution = solver.best.solution * norms
    left = sides - matrix @ solution - ridges[:, None] * solution
    dual, remainders = (np.ascontiguousarray(each[:, : columns.shape[1]]) for each in (solution, left))
    posterior = inference.posterior_about(covariance, observations._replace(columns=remainders))
    shrinkage = (1.0, 0.0) if probe is None else probe.shrinkage(solution[:, -1], left[:, -1])
    return posterior._replace(correction=(dual, remainders, *shrinkage))


def _norms(columns: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(columns, axis=0)
    return np.where(norms > 0, norms, 1)


class _Probe:
    """A vector b for which b' K^-1 b is a sum over a few rows, of each one's approximate variance over its exact one.

    Those are its variances given the other rows. The signs are random, so that the terms between rows cancel.
    """

    def __init__(self, inference: Approximate, covariance: Covariance) -> None:
        order = inference.rule.order
        rows, self.vector = sample_indices(len(order), min(_N_ROWS, len(order) // 8), seed=0), np.zeros(len(order))
        others = inference.rule._replace(order=order[~np.isin(order, rows)])
        self.variances = inference.held_out(covariance, self.vector[:, None], rows, others).variances.clip(min=0)
        self.noise = covariance.noise_at(rows)
        self.vector[rows] = np.sqrt(self.variances + self.noise) * np.random.default_rng(0).choice([-1, 1], len(rows))

    def shrinkage(self, solution: np.ndarray, residuals: np.ndarray) -> tuple[float, float]:
        """The factor by which the exact variances are smaller, and the largest reduction among these rows."""
        total = solution @ (self.vector + residuals)  # too small, if anything, for a rough solution

        def excess(factor: float) -> float:
            with np.errstate(invalid="ignore"):
                return np.nansum((self.variances + self.noise) / (factor * self.variances + self.noise)) - total

        factor = (
            1.0
            if excess(1) >= 0
            else _MIN_FACTOR
            if excess(_MIN_FACTOR) <= 0
            else optimize.brentq(excess, _MIN_FACTOR, 1)
        )
        return factor, float((1 - factor) * self.variances.max())
