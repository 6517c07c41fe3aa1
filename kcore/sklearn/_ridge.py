"""Kernel ridge regression."""

from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from kcore._bound import LinearFeatures
from kcore._kernel.ownership import kept_rows
from kcore._kernel.parameters import FRACTION, NON_NEGATIVE, check_array, check_count, check_flag, check_number
from kcore._solvers import primal
from kcore._solvers.arguments import read_targets
from kcore._solvers.gram import Gram
from kcore._solvers.linear import peak_of_each, solve_gram
from kcore._warnings import warn
from kcore.pairwise import kernel_metrics
from kcore.sklearn._arguments import leading, read_weights, require_y
from kcore.sklearn._drop_in import DropIn


class _Fit(NamedTuple):
    """The fit of a group of targets that share a penalty."""

    dual: np.ndarray
    intercept: np.ndarray
    #: The intercept relative to the origin that the fit used.
    own_intercept: np.ndarray
    method: str
    n_iter: int
    residual: float
    on_columns: tuple[np.ndarray, np.ndarray] | None = None


class KernelRidge(MultiOutputMixin, RegressorMixin, DropIn):
    """Kernel ridge regression. The kernel matrix need not fit in memory.

    The prediction is `f(x) = k(x, X) c + b`, where c solves `(k(X) + alpha I) c = y - b`. This class is also a drop-in
    replacement for `sklearn.kernel_ridge.KernelRidge`: a first argument that is a number or an array is taken as
    `alpha`.

    Parameters
    ----------
    kernel : Kernel, str or callable, optional
        Linear by default. With a kcore kernel, X is any input that the kernel takes, including tables and strings, and
        a copy of the kernel is fitted on the training rows. The other choices are a name from
        `pairwise.kernel_metrics`, "precomputed", or a function of two rows.
    alpha : float or array of shape (n_targets,)
        The ridge penalty, for all targets or for each.
    gamma, degree, coef0 : float
        The parameters of a named kernel. The default gamma is 1 / n_features.
    kernel_params : dict, optional
        Further keyword arguments, if `kernel` is a function.
    fit_intercept : bool
        Whether to fit the intercept b, which is not penalised, as in `sklearn.linear_model.Ridge`. Otherwise b is 0.
    method : {"auto", "dense", "sparse", "operator"}
        How to solve the system, as in `kcore.solve`.
    tol : float
        The relative residual to reach.
    max_iter : int
        The maximum number of conjugate gradient iterations.
    rank : int, optional
        The rank of the Nyström preconditioner, as in `kcore.solve`.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The coefficients c.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept b.
    kernel_ : Kernel
        The fitted kernel. It is absent for "precomputed".
    X_fit_ : same kind as X
        A copy of the training rows, without those of weight 0. For "precomputed", it is the whole matrix.
    method_ : str
        The method that `kcore.solve` used.
    n_iter_ : int
        The number of iterations. A direct solve counts as one.
    residual_ : float
        The relative residual that was reached.

    Examples
    --------
    >>> import kcore as kc
    >>> KernelRidge(kc.Linear(), alpha=1).fit([[1], [2]], [6, 12]).predict([[3]]).round(12)
    array([15.])
    """

    _NAMES = tuple(kernel_metrics())
    X_fit_: Any
    #: The intercept relative to the origin that the fit used. Unlike `intercept_`, it suffers no cancellation.
    _intercept: np.ndarray

    @leading("alpha")
    def __init__(
        self,
        kernel: Any = None,
        alpha: Any = 1.0,
        *,
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        method: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
        rank: int | None = None,
    ) -> None:
        self.kernel, self.alpha, self.fit_intercept = kernel, alpha, fit_intercept
        self.gamma, self.degree, self.coef0, self.kernel_params = gamma, degree, coef0, kernel_params
        self.method, self.tol, self.max_iter, self.rank = method, tol, max_iter, rank

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, by minimising the sum of `sample_weight * (y - f(x))^2` plus `alpha * c' k(X) c`."""
        alphas = _read_alphas(self.alpha)
        check_number("tol", self.tol, FRACTION)
        check_count("max_iter", self.max_iter)
        if self.rank is not None:
            check_count("rank", self.rank, minimum=0)
        check_flag("fit_intercept", self.fit_intercept)
        require_y("KernelRidge", y)
        sample = self._read_rows(X)
        targets = read_targets(y, len(sample))
        weights = read_weights(sample_weight, len(sample))
        rows = np.flatnonzero(weights)
        kernel, present = self._kernel_on(sample, rows)
        training, columns = kept_rows(kernel, present, np.arange(len(rows))), targets[rows].reshape(len(rows), -1)
        if len(alphas) not in (1, columns.shape[1]):
            raise ValueError(f"alpha has {len(alphas)} penalties, but y has {columns.shape[1]} targets")

        gram, peaks = Gram(kernel, training, will_be_centered=self.fit_intercept), peak_of_each(columns)
        features = gram.narrow_features(self.method) if alphas.all() else None
        fit = partial(self._fit_columns, features) if features else partial(self._fit_rows, gram)
        groups = np.hsplit(columns / peaks, 1 if alphas.min() == alphas.max() else len(alphas))
        with primal.without_rival_threads(features) if features else nullcontext():
            fits = [fit(group, weights[rows], float(alpha)) for group, alpha in zip(groups, alphas, strict=False)]
        dual, intercept = self._keep_fits(fits, peaks)
        if self._form == "precomputed":  # new rows come with a value for every training row
            dual, training = _with_zeros(dual, rows, len(sample)), sample.data

        self.dual_coef_ = dual[:, 0] if targets.ndim == 1 else dual
        self.intercept_ = float(intercept[0]) if targets.ndim == 1 else intercept
        self._keep_rows(training)
        return self

    def _keep_fits(self, fits: list[_Fit], peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Join the targets' fits, in the targets' own units. Returns the dual coefficients and the intercepts."""
        worst = max(fits, key=lambda fit: fit.residual)
        self.method_, self.n_iter_, self.residual_ = worst.method, worst.n_iter, worst.residual
        with np.errstate(over="ignore"):
            dual = np.hstack([fit.dual for fit in fits]) * peaks
            intercept = np.hstack([fit.intercept for fit in fits]) * peaks
            self._intercept = np.hstack([fit.own_intercept for fit in fits]) * peaks
            if on_columns := [fit.on_columns for fit in fits if fit.on_columns]:
                self._on_columns = on_columns[0][0], np.hstack([slopes for _, slopes in on_columns]) * peaks
        if not (np.isfinite(dual).all() and np.isfinite(intercept).all()):
            warn("KernelRidge did not converge: the coefficients overflow float64. Scale y down.", RuntimeWarning)
            self.residual_ = np.inf
        return dual, intercept

    def _fit_rows(self, gram: Gram, targets: np.ndarray, weights: np.ndarray, alpha: float) -> _Fit:
        intercept = targets.mean(axis=0) if self.fit_intercept else np.zeros(targets.shape[1])
        if self.fit_intercept:
            targets = np.column_stack([targets - intercept, np.ones(len(targets))])
        solution = solve_gram(
            gram, targets, alpha / weights, self.method, self.tol, self.max_iter, self.rank, weights=weights
        )
        report = solution.method, max(solution.iterations, 1), solution.residual
        if not self.fit_intercept:
            return _Fit(solution.coefficients, intercept, intercept, *report)
        dual, for_ones = solution.coefficients[:, :-1], solution.coefficients[:, -1:]
        shift = dual.sum(axis=0) / (for_ones.sum() or 1.0)  # at the best intercept, the coefficients sum to 0
        if solution.converged:
            dual, intercept = dual - for_ones * shift, intercept + shift
        else:  # the shift may then be a ratio of rounding errors
            dual, offsets = _better_of(dual - for_ones * shift, dual, gram, targets[:, :-1], alpha / weights)
            intercept = intercept + offsets
        self._is_about_middle = True
        return _Fit(dual, intercept - gram.given.lost_by_moving() @ dual, intercept, *report)

    def _fit_columns(self, features: LinearFeatures, targets: np.ndarray, weights: np.ndarray, alpha: float) -> _Fit:
        """Like `_fit_rows`, but for a linear kernel, which is solved on the columns of X."""
        F, roots = features.dense(), np.sqrt(weights)[:, None]
        means, intercept = np.zeros(F.shape[1]), np.zeros(targets.shape[1])
        if self.fit_intercept:
            (F, means), (targets, intercept) = primal.centered(F, weights), primal.centered(targets, weights)
        slopes, residual = primal.ridge_weights(roots * F, roots * targets, alpha)
        dual = (targets - F @ slopes) * weights[:, None] / alpha
        if self.fit_intercept:  # the constant's column, now zeros, serves to make the coefficients sum to 0
            F[:, -1] = 1
        dual = primal.matching(F, slopes, dual, alpha)
        return _Fit(dual, intercept - means @ slopes, intercept, "dense", 1, residual, (means, slopes))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the targets for each row of X. It warns if a row is outside the support of every training row."""
        self._check_fitted()
        if self._on_columns is None:
            fallback = "their prediction is " + ("the intercept" if np.any(self.intercept_) else "0")
            values = self._apply(X, self.dual_coef_.reshape(len(self.dual_coef_), -1), fallback)
        else:
            values = self._apply_to_columns(X)
        values = values + self._intercept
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


def _read_alphas(alpha: Any) -> np.ndarray:
    if np.ndim(alpha) == 0 and not isinstance(alpha, np.ndarray):
        check_number("alpha", alpha, NON_NEGATIVE)
        return np.array([float(alpha)])
    alphas = np.atleast_1d(check_array("alpha", alpha))
    if alphas.ndim > 1 or not len(alphas) or alphas.min() < 0:
        raise ValueError(f"alpha must be a number or one for each target, and not negative, not {alpha!r}")
    return alphas


def _with_zeros(values: np.ndarray, rows: np.ndarray, n_rows: int) -> np.ndarray:
    whole = np.zeros((n_rows, values.shape[1]))
    whole[rows] = values
    return whole
