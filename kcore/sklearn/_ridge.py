"""Kernel ridge regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array

from kcore._kernel.base import Kernel
from kcore._kernel.counts import check_count
from kcore._kernel.parameters import FRACTION, NON_NEGATIVE, check_flag, check_number
from kcore._prepare.rows import take_rows
from kcore._run import origin
from kcore._solvers import primal
from kcore._solvers.gram import Gram
from kcore._solvers.linear import peak_of_each, read_targets, solve_gram
from kcore._warnings import warn
from kcore.sklearn._training import KernelEstimator


class KernelRidge(MultiOutputMixin, RegressorMixin, KernelEstimator):
    """f(x) = k(x, X) c + b, where (k(X) + alpha I) c = y - b. The matrix need not fit in memory.

    Parameters
    ----------
    kernel : Kernel, optional
        Linear by default. X is whatever it takes, tables and strings too. A copy is fitted on the training rows.
    alpha : float
        The penalty, one for all targets.
    fit_intercept : bool
        Whether to fit b, without a penalty as `sklearn.linear_model.Ridge` does. Otherwise it is 0.
    method, tol, max_iter, rank
        As in `kcore.solve`, where `max_iter` is `max_iterations`.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_rows,) or (n_rows, n_targets)
    intercept_ : float or ndarray of shape (n_targets,)
    kernel_ : Kernel
    X_fit_
        A copy of the training rows, less those of weight 0.
    method_, n_iter_, residual_
        What `kcore.solve` reported. A direct solve counts as one iteration.

    Examples
    --------
    >>> import kcore as kc
    >>> KernelRidge(kc.Linear(), alpha=1).fit([[1], [2]], [6, 12]).predict([[3]]).round(12)
    array([15.])
    """

    #: The intercept about the origin that the fit used, which is free of `intercept_`'s cancellation.
    _intercept: np.ndarray | None = None

    def __init__(
        self,
        kernel: Kernel | None = None,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = False,
        method: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
        rank: int | None = None,
    ) -> None:
        self.kernel, self.alpha, self.fit_intercept = kernel, alpha, fit_intercept
        self.method, self.tol, self.max_iter, self.rank = method, tol, max_iter, rank

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the sum of sample_weight (y - f(x))^2, plus alpha c' k(X) c."""
        check_number("alpha", self.alpha, NON_NEGATIVE)
        check_number("tol", self.tol, FRACTION)
        check_count("max_iter", self.max_iter)
        if self.rank is not None:
            check_count("rank", self.rank, least=0)
        check_flag("fit_intercept", self.fit_intercept)
        if y is None:
            raise ValueError("KernelRidge requires y to be passed, but the target y is None")
        sample = self._read_training(X)
        targets = read_targets(y, len(sample))
        weights = _read_weights(sample_weight, len(sample))
        rows = np.flatnonzero(weights)
        training, columns = take_rows(sample, rows), targets[rows].reshape(len(rows), -1)

        gram, peaks = Gram(self.kernel_, training, will_be_centered=self.fit_intercept), peak_of_each(columns)
        fit = self._fit_columns if self.alpha > 0 and gram.prefers_columns(self.method) else self._fit_rows
        found = fit(gram, columns / peaks, weights[rows])
        with np.errstate(over="ignore"):
            dual, intercept, self._intercept = (each * peaks for each in found)
            if self._on_columns is not None:
                self._on_columns = self._on_columns[0], self._on_columns[1] * peaks
        if not (np.isfinite(dual).all() and np.isfinite(intercept).all()):
            warn("KernelRidge did not converge: the coefficients overflow float64. Scale y down.", RuntimeWarning)
            self.residual_ = np.inf

        self.dual_coef_ = dual[:, 0] if targets.ndim == 1 else dual
        self.intercept_ = float(intercept[0]) if targets.ndim == 1 else intercept
        self.X_fit_ = training
        return self

    def _fit_rows(self, gram: Gram, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """The dual coefficients, the intercept, and the intercept about the origin that the Gram matrix has."""
        intercept = targets.mean(axis=0) if self.fit_intercept else np.zeros(targets.shape[1])
        if self.fit_intercept:
            targets = np.column_stack([targets - intercept, np.ones(len(targets))])
        solution = solve_gram(gram, targets, self.alpha / weights, self.method, self.tol, self.max_iter, self.rank)
        self.method_, self.n_iter_, self.residual_ = solution.method, max(solution.iterations, 1), solution.residual
        if not self.fit_intercept:
            return solution.coefficients, intercept, intercept
        dual, for_ones = solution.coefficients[:, :-1], solution.coefficients[:, -1:]
        shift = dual.sum(axis=0) / (for_ones.sum() or 1.0)  # at the best intercept, the coefficients sum to 0
        if solution.converged:
            dual, intercept = dual - for_ones * shift, intercept + shift
        else:  # the shift may then be a ratio of rounding errors
            dual, offsets = _better_of(dual - for_ones * shift, dual, gram, targets[:, :-1], self.alpha / weights)
            intercept = intercept + offsets
        self._is_about_middle = True
        return dual, intercept - origin.lost_by_moving(gram.given_plan) @ dual, intercept

    def _fit_columns(self, gram: Gram, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """The same, for a linear kernel."""
        F, roots, alpha = primal.features(gram.given_plan), np.sqrt(weights)[:, None], float(self.alpha)
        means, intercept = np.zeros(F.shape[1]), np.zeros(targets.shape[1])
        if self.fit_intercept:
            (F, means), (targets, intercept) = primal.centered(F, weights), primal.centered(targets, weights)
        slopes, self.residual_ = primal.ridge_weights(roots * F, roots * targets, alpha)
        self.method_, self.n_iter_, self._on_columns = "dense", 1, (means, slopes)
        dual = (targets - F @ slopes) * weights[:, None] / alpha
        if self.fit_intercept:  # the constant's column, now zeros, serves to make the coefficients sum to 0
            F[:, -1] = 1
        return primal.matching(F, slopes, dual, alpha), intercept - means @ slopes, intercept

    def predict(self, X: Any) -> np.ndarray:
        """f(x) for each row. It warns of rows outside the support of every training row."""
        self._check_fitted()
        if self._on_columns is None:
            fallback = "their prediction is " + ("the intercept" if np.any(self.intercept_) else "0")
            values = self._apply(X, self.dual_coef_.reshape(len(self.dual_coef_), -1), fallback)
        else:
            values = self._apply_to_columns(X)
        values = values + (self.intercept_ if self._intercept is None else self._intercept)
        return values[:, 0] if self.dual_coef_.ndim == 1 else values


def _better_of(
    preferred: np.ndarray, other: np.ndarray, gram: Gram, targets: np.ndarray, ridges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each target, the preferred coefficients unless the others fit clearly better, and the intercept for them."""
    both, n_targets = np.hstack([preferred, other]), targets.shape[1]
    left = np.tile(targets, 2) - gram.matrix("operator") @ both - ridges[:, None] * both
    offsets = left.mean(axis=0)
    errors, other_errors = np.linalg.norm(left - offsets, axis=0).reshape(2, -1)
    allowed = np.clip(0.1 * np.linalg.norm(targets, axis=0), other_errors, 10 * other_errors)
    chosen = np.arange(n_targets) + n_targets * ~(errors <= allowed)
    return both[:, chosen], offsets[chosen]


def _read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, 1.0 if sample_weight is None else sample_weight)
    if np.ma.is_masked(sample_weight):
        raise ValueError("sample_weight has masked cells; give such rows a weight of 0")
    weights = check_array(sample_weight, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape {(n_rows,)}, not {weights.shape}")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight; all are zero")
    return weights.astype(np.float64)
