"""Kernel ridge regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array

from kcore._inputs.rows import take_rows
from kcore._solvers.linear import read_targets, solve
from kcore.kernels._base import Kernel
from kcore.kernels._counts import check_count
from kcore.kernels._parameters import NON_NEGATIVE, check_number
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
    >>> KernelRidge(kc.Linear(), alpha=1).fit([[1], [2]], [6, 12]).predict([[3]])
    array([15.])
    """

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
        check_count("max_iter", self.max_iter)
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise TypeError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        if y is None:
            raise ValueError("KernelRidge requires y to be passed, but the target y is None")
        sample = self._read_training(X)
        targets = read_targets(y, len(sample))
        weights = _read_weights(sample_weight, len(sample))
        rows = np.flatnonzero(weights)
        training, columns = take_rows(sample, rows), targets[rows].reshape(len(rows), -1)

        intercept = columns.mean(axis=0) if self.fit_intercept else np.zeros(columns.shape[1])
        if self.fit_intercept:
            columns = np.column_stack([columns - intercept, np.ones(len(rows))])
        solution = solve(
            self.kernel_,
            training,
            columns,
            self.alpha / weights[rows],
            method=self.method,
            tol=self.tol,
            max_iterations=self.max_iter,
            rank=self.rank,
        )
        dual = solution.coefficients
        if self.fit_intercept:  # at the best intercept, the coefficients sum to 0
            dual, for_ones = dual[:, :-1], dual[:, -1:]
            shift = dual.sum(axis=0) / (for_ones.sum() or 1.0)
            dual, intercept = dual - for_ones * shift, intercept + shift

        self.dual_coef_ = dual[:, 0] if targets.ndim == 1 else dual
        self.intercept_ = float(intercept[0]) if targets.ndim == 1 else intercept
        self.method_, self.n_iter_, self.residual_ = solution.method, max(solution.iterations, 1), solution.residual
        self.X_fit_ = training
        return self

    def predict(self, X: Any) -> np.ndarray:
        """f(x) for each row. It warns of rows outside the support of every training row."""
        self._check_fitted()
        dual = self.dual_coef_.reshape(len(self.dual_coef_), -1)
        fallback = "their prediction is " + ("the intercept" if np.any(self.intercept_) else "0")
        values = self._apply(X, dual, fallback) + self.intercept_
        return values[:, 0] if self.dual_coef_.ndim == 1 else values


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
