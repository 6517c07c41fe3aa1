"""Predictions from a correction by conjugate gradients, and from what that leaves to the approximation."""

from typing import NamedTuple

import numpy as np

from kcore._bound import BoundKernel, Outer
from kcore._solvers.gaussian_process.local import LocalPredictor
from kcore._solvers.gaussian_process.prediction import Spread, prior_spread
from kcore._solvers.gaussian_process.slopes import in_rows


class Correction(NamedTuple):
    #: What conjugate gradients found for K^-1 times the observed columns, and what K times that leaves of them.
    dual: np.ndarray
    remainders: np.ndarray
    #: Some variances in rising order, and the factors by which they shrink. The last is 1, for rows far from the data.
    levels: np.ndarray
    factors: np.ndarray


class CorrectedPredictor(NamedTuple):
    of_remainders: LocalPredictor
    correction: Correction

    def krige(self, bound: BoundKernel, spread: Spread, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        means, explained = self.of_remainders.krige(bound, spread, basis)
        dual, _, levels, factors = self.correction
        is_used = dual.any(axis=0)
        means[:, is_used] += bound.close_matmul(np.ascontiguousarray(dual[:, is_used]))
        if spread is None or explained is None or (factors == 1).all():
            return means, explained
        left = prior_spread(bound, spread, has_noise=False) - explained
        own = np.interp(left if left.ndim == 1 else left.diagonal(), levels, factors)
        return means, explained + left * (1 - (own if left.ndim == 1 else np.sqrt(np.outer(own, own))))

    def shrinkage(self, bound: BoundKernel, basis: np.ndarray) -> np.ndarray:
        return np.interp(self._uncorrected_variances(bound, basis), *self.correction[2:])

    def slopes(
        self, bound: BoundKernel, basis: np.ndarray, on_means: np.ndarray, on_variances: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        dual, _, levels, factors = self.correction
        if on_variances is not None and (factors != 1).any():
            left, rates = self._uncorrected_variances(bound, basis), np.pad(np.diff(factors) / np.diff(levels), 1)
            on_variances = on_variances * (np.interp(left, levels, factors) + left * rates[levels.searchsorted(left)])
        found, in_basis = self.of_remainders.slopes(bound, basis, on_means, on_variances)
        return found + in_rows(bound, Outer(on_means, dual)), in_basis

    def _uncorrected_variances(self, bound: BoundKernel, basis: np.ndarray) -> np.ndarray:
        """They are 0 where no factor depends on them."""
        if (self.correction.factors == 1).all():
            return np.zeros(len(basis))
        return (
            prior_spread(bound, "variances", has_noise=False) - self.of_remainders.krige(bound, "variances", basis)[1]
        )
