"""What KernelRidge and KernelRidgeCV share: the fit at given penalties, by each route, and the prediction."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from kcore._bound import LinearFeatures
from kcore._kernel.ownership import kept_rows
from kcore._kernel.parameters import NON_NEGATIVE, check_array, check_flag, check_number
from kcore._solvers import primal
from kcore._solvers.gram import Gram
from kcore._solvers.landmarks.ridge import LandmarkRidge
from kcore._solvers.linear import peak_of_each
from kcore._solvers.penalties import Options, Tridiagonal, cost_of_each, groups_of, solve_each
from kcore._warnings import warn
from kcore.pairwise import kernel_metrics
from kcore.sklearn._arguments import require_y
from kcore.sklearn._landmarks import Landmarked, Training, WithLandmarks, with_zeros


class _Fit(NamedTuple):
    """It has a column, or an entry, for each target."""

    dual: np.ndarray
    intercept: np.ndarray
    #: The intercept relative to the origin that the fit used.
    own_intercept: np.ndarray
    method: str
    n_iter: int
    residual: float


class RidgeEstimator(MultiOutputMixin, RegressorMixin, WithLandmarks):
    _NAMES = tuple(kernel_metrics())
    fit_intercept: bool
    X_fit_: Any
    #: The intercept relative to the origin that the fit used. Unlike `intercept_`, it suffers no cancellation.
    _intercept: np.ndarray

    def _options(self) -> Options:
        raise NotImplementedError

    def _read_regression(self, X: Any, y: Any, sample_weight: Any) -> Training:
        check_flag("fit_intercept", self.fit_intercept)
        require_y(type(self).__name__, y)
        return self._read_fit(X, y, sample_weight)

    def _features_of(self, gram: Gram) -> LinearFeatures | None:
        return gram.narrow_features(self._options().method)

    def _gram_of(self, training: Training) -> Gram:
        """On the copy of the rows that the model keeps."""
        rows = kept_rows(training.kernel, training.present, np.arange(len(training.rows)))
        return Gram(training.kernel, rows, will_be_centered=self.fit_intercept)

    def _solver_on(self, landmarked: Landmarked, alphas: np.ndarray) -> LandmarkRidge:
        rows, basis, candidates, gram, _ = landmarked
        return LandmarkRidge(rows, basis, candidates, gram, alphas, self._options().tol)

    def _fit_landmarks(self, training: Training, found: Landmarked, solver: LandmarkRidge, alphas: np.ndarray) -> None:
        dual, intercept, residual = solver.fit(alphas)
        if not residual <= (tol := self._options().tol):
            warn(
                f"{type(self).__name__} did not converge: the relative residual is {residual:.2g}, above {tol:.2g}, "
                "since the landmarks' system is nearly singular. Raise alpha.",
                RuntimeWarning,
            )
        moved = Gram(training.kernel, found.basis.landmarks).given.lost_by_moving() @ dual if self.fit_intercept else 0
        fit = _Fit(dual, intercept - moved, intercept, "landmarks", 1, residual)
        self._keep_fit(training, fit, 1, found.basis.landmarks, found.indices)

    def _fit_exactly(self, training: Training, gram: Gram, alphas: np.ndarray, form: Tridiagonal | None = None) -> None:
        """`alphas` has a penalty for each target. `form` is the matrix's, if it is known."""
        targets = training.targets / (peaks := peak_of_each(training.targets))
        if alphas.all() and (features := self._features_of(gram)):
            with primal.without_rival_threads(features):
                fit, means, slopes = self._fit_columns(features, targets, training.weights, alphas)
            with np.errstate(over="ignore"):
                self._on_columns = means, slopes * peaks
        else:
            fit = self._fit_rows(gram, targets, training.weights, alphas, form)
        self._keep_fit(training, fit, peaks, gram.sample.data, np.arange(gram.n_rows))

    def _keep_fit(self, training: Training, fit: _Fit, units: Any, rows: Any, indices: np.ndarray) -> None:
        """The fit is in these units of the targets. Its coefficients are for these rows, at these positions."""
        self.method_, self.n_iter_, self.residual_ = fit.method, fit.n_iter, fit.residual
        with np.errstate(over="ignore"):
            dual, intercept, self._intercept = fit.dual * units, fit.intercept * units, fit.own_intercept * units
        if not (np.isfinite(dual).all() and np.isfinite(intercept).all()):
            name = type(self).__name__
            warn(f"{name} did not converge: the coefficients overflow float64. Scale y down.", RuntimeWarning)
            self.residual_ = np.inf
        if self._form == "precomputed":
            dual, rows = with_zeros(dual, training.rows[indices], len(training.given)), training.given.data
        self.dual_coef_ = dual[:, 0] if training.is_flat else dual
        self.intercept_ = float(intercept[0]) if training.is_flat else intercept
        self._keep_rows(rows)

    def _fit_rows(
        self, gram: Gram, targets: np.ndarray, weights: np.ndarray, alphas: np.ndarray, form: Tridiagonal | None
    ) -> _Fit:
        n_targets, options, columns, penalties = len(alphas), self._options(), targets, alphas
        intercept = targets.mean(axis=0) if self.fit_intercept else np.zeros(n_targets)
        if self.fit_intercept:  # each penalty needs the solution for a column of ones too
            (distinct, group_of), targets = np.unique(alphas, return_inverse=True), targets - intercept
            columns = np.hstack([targets, np.ones((len(targets), len(distinct)))])
            penalties = np.append(alphas, distinct)
        if form is None:
            self._warn_if_long(gram, lambda: min(cost_of_each(gram, weights, penalties, options)))
        solution = solve_each(gram, columns, weights, penalties, options, form)
        report = solution.method, max(solution.iterations, 1), solution.residual
        if not self.fit_intercept:
            return _Fit(solution.coefficients, intercept, intercept, *report)
        dual, for_ones = solution.coefficients[:, :n_targets], solution.coefficients[:, n_targets + group_of]
        totals = for_ones.sum(axis=0)
        shift = dual.sum(axis=0) / np.where(totals, totals, 1)  # at the best intercept, the coefficients sum to 0
        if solution.converged:
            dual, intercept = dual - for_ones * shift, intercept + shift
        else:  # the shift may then be a ratio of rounding errors
            dual, offsets = _better_of(dual - for_ones * shift, dual, gram, targets, alphas / weights[:, None])
            intercept = intercept + offsets
        self._is_about_middle = True
        return _Fit(dual, intercept - gram.given.lost_by_moving() @ dual, intercept, *report)

    def _fit_columns(
        self, features: LinearFeatures, targets: np.ndarray, weights: np.ndarray, alphas: np.ndarray
    ) -> tuple[_Fit, np.ndarray, np.ndarray]:
        """Like `_fit_rows`, but for a linear kernel, on the columns of X. It also returns their means and slopes."""
        F, roots = features.dense(), np.sqrt(weights)[:, None]
        means, intercept = np.zeros(F.shape[1]), np.zeros(targets.shape[1])
        if self.fit_intercept:
            (F, means), (targets, intercept) = primal.centered(F, weights), primal.centered(targets, weights)
        slopes, residual, weighted = np.empty((F.shape[1], len(alphas))), 0.0, roots * F
        for alpha, own in (groups := groups_of(alphas)):
            slopes[:, own], own_residual = primal.ridge_weights(weighted, roots * targets[:, own], alpha)
            residual = max(residual, own_residual)
        dual = (targets - F @ slopes) * weights[:, None] / alphas
        if self.fit_intercept:  # the constant's column, now zeros, serves to make the coefficients sum to 0
            F[:, -1] = 1
        for alpha, own in groups:
            dual[:, own] = primal.matching(F, slopes[:, own], dual[:, own], alpha)
        return _Fit(dual, intercept - means @ slopes, intercept, "dense", 1, residual), means, slopes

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
    left = np.tile(targets, 2) - gram.matrix("operator") @ both - np.tile(ridges, 2) * both
    offsets = left.mean(axis=0)
    errors, other_errors = np.linalg.norm(left - offsets, axis=0).reshape(2, -1)
    allowed = np.clip(0.1 * np.linalg.norm(targets, axis=0), other_errors, 10 * other_errors)
    chosen = np.arange(n_targets) + n_targets * ~(errors <= allowed)
    return both[:, chosen], offsets[chosen]


def read_penalties(name: str, given: Any, meaning: str) -> np.ndarray:
    """One number or several, as a vector. The error says that they must be `meaning`."""
    if np.ndim(given) == 0 and not isinstance(given, np.ndarray):
        check_number(name, given, NON_NEGATIVE)
        return np.array([float(given)])
    alphas = np.atleast_1d(check_array(name, given))
    if alphas.ndim > 1 or not len(alphas) or alphas.min() < 0:
        raise ValueError(f"{name} must be {meaning}, not {given!r}")
    return alphas.astype(np.float64)
