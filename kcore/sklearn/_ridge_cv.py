"""Kernel ridge regression that chooses its own penalty."""

from typing import Any, Self

import numpy as np

from kcore._kernel.parameters import check_flag
from kcore._machine import require_memory
from kcore._solvers import costs
from kcore._solvers.gram import Gram, refuse_indefinite
from kcore._solvers.leave_one_out import MIN_PENALTY, errors_on_columns, errors_on_rows
from kcore._solvers.linear import peak_of_each
from kcore._solvers.penalties import Options, Tridiagonal
from kcore._warnings import warn
from kcore.sklearn._arguments import leading
from kcore.sklearn._landmarks import Training
from kcore.sklearn._ridge_fit import RidgeEstimator, read_penalties


class KernelRidgeCV(RidgeEstimator):
    """Kernel ridge regression with the penalty that has the least leave-one-out error.

    One decomposition gives that error for every penalty and target. The model is then that of `KernelRidge` with the
    best penalty. A first argument that is a number or an array is taken as `alphas`. The kernel must be positive
    semi-definite.

    Parameters
    ----------
    kernel : Kernel, str or callable, optional
        Linear by default. It is any kernel that `KernelRidge` takes.
    alphas : array of shape (n_alphas,)
        The penalties to try, which must be positive.
    alpha_per_target : bool
        Whether each target gets its own best penalty. Otherwise the mean of the targets' squared errors decides.
    gamma, degree, coef0 : float
        The parameters of a named kernel. The default gamma is 1 / n_features.
    kernel_params : dict, optional
        Further keyword arguments, if `kernel` is a function.
    fit_intercept : bool
        Whether to fit an intercept, which is not penalised. It is fitted again without each row, too.
    landmarks : int, optional
        The most landmarks to fit on, as in `KernelRidge`. They stay the same when a row is left out. The default is
        the exact fit, which stores two matrices of the rows.
    progress : bool
        Show progress bars. It needs tqdm.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
        The best penalty, or each target's.
    best_score_ : float or ndarray of shape (n_targets,)
        Minus the mean squared leave-one-out error with that penalty.
    mse_path_ : ndarray of shape (n_alphas,) or (n_alphas, n_targets)
        The mean squared leave-one-out error with each penalty, weighted by `sample_weight`.
    dual_coef_, intercept_, kernel_, X_fit_, method_, n_iter_, residual_
        As in `KernelRidge`.

    Examples
    --------
    >>> import kcore as kc
    >>> KernelRidgeCV([0.01, 1, 100], kernel=kc.Linear()).fit([[1], [2], [3]], [2, 4, 6]).alpha_
    0.01
    """

    @leading("alphas")
    def __init__(
        self,
        kernel: Any = None,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        alpha_per_target: bool = False,
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        landmarks: int | None = None,
        progress: bool = False,
    ) -> None:
        self.kernel, self.alphas, self.alpha_per_target = kernel, alphas, alpha_per_target
        self.gamma, self.degree, self.coef0, self.kernel_params = gamma, degree, coef0, kernel_params
        self.fit_intercept, self.landmarks, self.progress = fit_intercept, landmarks, progress

    def _options(self) -> Options:
        return Options(progress=self.progress)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose the penalty, and fit the model with it. A row is left out with all of its weight."""
        if not (alphas := read_penalties("alphas", self.alphas, "positive numbers")).all():
            raise ValueError(f"alphas must be positive numbers, not {self.alphas!r}")
        check_flag("alpha_per_target", self.alpha_per_target)
        training = self._read_regression(X, y, sample_weight)
        if len(training.rows) < 2:
            raise ValueError("Leaving one row out needs at least 2 rows with a weight, but X has only 1 sample")
        if landmarked := self._landmarked(training, self.fit_intercept):
            solver = self._solver_on(landmarked, alphas)
            chosen = self._choose(training, alphas, *solver.left_out_errors(alphas))
            self._fit_landmarks(training, landmarked, solver, chosen)
            return self
        gram, peaks, form = self._gram_of(training), peak_of_each(training.targets), None
        if features := self._features_of(gram):
            errors = errors_on_columns(features, training.targets / peaks, training.weights, alphas, self.fit_intercept)
        else:
            form, least = self._decomposed(gram, training.weights, alphas)
            errors = errors_on_rows(form, training.targets / peaks, alphas, self.fit_intercept)
            errors[alphas < least] = np.nan
        self._fit_exactly(training, gram, self._choose(training, alphas, errors, peaks), form)
        return self

    def _decomposed(self, gram: Gram, weights: np.ndarray, alphas: np.ndarray) -> tuple[Tridiagonal, float]:
        """The matrix's tridiagonal form, and the least penalty that its rounding errors allow."""
        n = gram.n_rows
        require_memory(24 * n * n, f"The exact leave-one-out error of {n:,} rows", "Pass landmarks=2000, for example.")
        self._warn_if_long(gram, lambda: gram.costs.holding("dense") + 1.5 * costs.tridiagonal_form(n))
        form = Tridiagonal(gram.matrix("dense", self.progress), weights, may_use_threads=True)
        smallest, largest = form.extreme_eigenvalues()
        if not gram.is_surely_psd:
            refuse_indefinite(gram.kernel, np.array([smallest, largest]))
        return form, max(MIN_PENALTY * largest, -2 * smallest)

    def _choose(self, training: Training, alphas: np.ndarray, errors: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Returns the penalty for each target. The errors are in these units, and aren't finite where they are lost."""
        if (is_lost := ~np.isfinite(errors).all(axis=1)).any():
            problem = f"The kernel's rounding errors swamp penalties of {alphas[is_lost].max():.2g} or less"
            advice = "Raise alphas; or, if the kernel's values are large, centre and scale the data."
            if is_lost.all():
                raise ValueError(f"{problem}. {advice}")
            warn(f"{problem}, so those were passed over. {advice}", RuntimeWarning)
            errors[is_lost] = np.inf
        with np.errstate(over="ignore"):
            path = errors * units * units
        self.mse_path_ = path[:, 0] if training.is_flat else path
        if self.alpha_per_target and not training.is_flat:
            best = errors.argmin(axis=0)
            self.alpha_, self.best_score_ = alphas[best], -path[best, np.arange(len(best))]
            return alphas[best]
        best = np.where(is_lost, np.inf, np.nan_to_num(errors, posinf=0) @ np.square(units / units.max())).argmin()
        self.alpha_, self.best_score_ = float(alphas[best]), -float(path[best].mean())
        return np.full(len(units), self.alpha_)
