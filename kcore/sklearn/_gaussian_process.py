"""Gaussian process regression, which is also known as kriging."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.gaussian_process import kernels as theirs
from sklearn.utils.validation import check_random_state

from kcore._bound import BoundKernel, bound_against, fingerprint, read_rows
from kcore._kernel.ownership import kept_rows
from kcore._kernel.parameters import check_choice, check_count, check_flag
from kcore._kernel.parts import warn_if_at_bounds
from kcore._learning.scales import with_gammas
from kcore._prepare.copies import copied
from kcore._prepare.rows import take_rows
from kcore._prepare.sample import Sample
from kcore._progress import progress_bar
from kcore._solvers.arguments import read_ridge, read_targets
from kcore._solvers.gaussian_process import fitting
from kcore._solvers.gaussian_process.approximate import ApproximatePosterior
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.exact import ExactPosterior
from kcore._solvers.gaussian_process.inference import Inference, Posterior
from kcore._solvers.gaussian_process.maximum import Found, Learning, sizes_of
from kcore._solvers.gaussian_process.model import Model
from kcore._solvers.gaussian_process.prediction import Predictor, Spread, posterior, prior_spread
from kcore._solvers.gaussian_process.replicates import Measurements
from kcore._solvers.gaussian_process.sites import has_white, own_noise, replicated_sites, same_sites
from kcore._solvers.gaussian_process.trend import Basis, Estimate, Observations
from kcore._solvers.gram import has_room_for_matrix
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.sklearn._arguments import require_y
from kcore.sklearn._their_kernels import Translation, runs_in_python, translated
from kcore.sklearn._their_model import TheirModel
from kcore.sklearn._training import KernelEstimator

_KERNELS = Kernel, theirs.Kernel
_POSTERIORS: dict[str, Callable[..., Posterior]] = {"exact": ExactPosterior, "neighbors": ApproximatePosterior}
_JITTER = 1e-10  # the default alpha, which is not taken as noise
_USUAL_VARIANCES = 0.01, 100
_MIN_VARIANCE = 1e-3  # of y, as a fraction of its mean square; a smaller jitter would be lost in rounding
_HUGE_MEAN = 1e5  # in standard deviations; a variance that covered such a mean would round the signal away
_POOR_FIT = 1e6  # a mean square of the standardised residuals; a good fit has about 1


class GaussianProcessRegressor(MultiOutputMixin, RegressorMixin, KernelEstimator):
    """Gaussian process regression (kriging), which predicts means and standard deviations.

    The fit chooses the kernel's parameters to maximise the marginal likelihood. This class is a drop-in replacement for
    scikit-learn's class of the same name, and scales to millions of rows by a low rank plus each row's nearest
    neighbours. The predicted variances include a `White` part of the kernel, but not `alpha`.

    Parameters
    ----------
    kernel : Kernel, optional
        With a kcore kernel, X is any input that the kernel takes, including tables and strings. Kernels of
        ``sklearn.gaussian_process`` work as well, and the default is their ``ConstantKernel() * RBF()``.
    alpha : float or array of shape (n_rows,)
        Known noise variances, which are added to the diagonal. The default only keeps the matrix regular, and
        follows the units of y if the kernel's variance is learned.
    optimizer : "fmin_l_bfgs_b", callable or None
        The default is L-BFGS, or Fisher scoring for a fit that starts from an approximation. A function is called as
        in scikit-learn. None keeps the kernel as it is.
    n_restarts_optimizer : int
        How many random starting values to try, besides the kernel's own and those that come from the data.
    normalize_y : bool
        Standardise each target for the fit.
    copy_X_train : bool
        If False, X is kept without a copy, and must not be changed afterwards.
    n_targets : int, optional
        The number of targets that an unfitted model predicts from its prior.
    random_state : int, RandomState or None
        Seeds the starting values of the restarts.
    method : {"auto", "exact", "neighbors"}
        "exact" factors the whole matrix, and "neighbors" approximates it by a low rank plus neighbours. Beyond 4,096
        rows, "auto" approximates if it measures next to no loss on this data, or if the matrix would take more than a
        quarter of the memory. It is exact at any size for a kernel that only scikit-learn can compute.
    neighbors : int
        For the "neighbors" method, how many rows each training row is conditioned on. A prediction uses several times
        as many.
    rank : int, optional
        For the "neighbors" method, the rank of the part that catches what neighbours miss. By default it is chosen
        from the data. With 0, that method is Vecchia's approximation. "auto" may still choose the exact one.
    trend : {None, "constant", "linear"}
        A mean that is estimated by generalised least squares, and whose uncertainty counts in the variances. The three
        choices give simple, ordinary and universal kriging. "linear" takes all the columns of X, which must be numbers.
    progress : bool
        Show a progress bar during the fit. It needs tqdm.

    Attributes
    ----------
    kernel_ : Kernel
        The kernel with the learned parameters.
    method_ : {"exact", "neighbors"}
        The method that was used.
    rank_ : int
        The rank that was used. It is below `rank` if the kernel's own is, or if rounding rules that rank out. It is 0
        for the "exact" method.
    log_marginal_likelihood_value_ : float
        The log marginal likelihood of the training data under `kernel_`.
    trend_coef_ : ndarray of shape (n_terms,) or (n_terms, n_targets)
        The trend's intercept, followed by a slope for each column if it is linear. If the longitudes of an `on_sphere`
        span half of the globe, its two columns have the slopes along z and x in space, and that along y comes last.
    X_train_ : same kind as X
        The training rows. A model without noise keeps one row for each site.
    y_train_ : ndarray
        The training targets, after `normalize_y`.
    alpha_ : ndarray
        The dual coefficients, for the "exact" method only.

    Examples
    --------
    >>> import kcore as kc
    >>> model = GaussianProcessRegressor(kc.Linear(), alpha=1).fit([[1], [2]], [6, 12])
    >>> mean, std = model.predict([[3]], return_std=True)
    >>> mean.round(12), (std**2).round(12)
    (array([15.]), array([1.5]))
    """

    _ROWS = "X_train_"
    _FITTED = (
        *KernelEstimator._FITTED,
        *("method_", "rank_", "log_marginal_likelihood_value_", "trend_coef_", "y_train_", "alpha_"),
        *("_posterior", "_sites", "_site_rows"),
    )
    X_train_: Any
    _kept: dict[str, Any]
    #: After a fit that failed, predictions must not fall back on the prior.
    _was_given_data = False
    _basis: tuple[Any, ...]
    #: The fields of the posterior of `method_`.
    _posterior: tuple[Any, ...]
    #: If replicates were collapsed: the number of each row's site, and a row of X for each site.
    _sites: np.ndarray | None = None
    _site_rows: Any = None
    _y_train_mean: np.ndarray
    _y_train_std: np.ndarray

    def __init__(
        self,
        kernel: Any = None,
        *,
        alpha: Any = 1e-10,
        optimizer: Any = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 0,
        normalize_y: bool = False,
        copy_X_train: bool = True,
        n_targets: int | None = None,
        random_state: Any = None,
        method: str = "auto",
        neighbors: int = 30,
        rank: int | None = None,
        trend: str | None = None,
        progress: bool = False,
    ) -> None:
        self.kernel, self.alpha, self.optimizer = kernel, alpha, optimizer
        self.n_restarts_optimizer, self.normalize_y, self.copy_X_train = n_restarts_optimizer, normalize_y, copy_X_train
        self.n_targets, self.random_state = n_targets, random_state
        self.method, self.neighbors, self.rank, self.trend, self.progress = method, neighbors, rank, trend, progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.sparse = False, isinstance(self.kernel, Kernel)
        return tags

    @property
    def L_(self) -> np.ndarray:
        """The lower Cholesky factor of the covariance, for the "exact" method only.

        If a large fit has collapsed the rows at each site, it has one row for each site.
        """
        # As a second attribute, it would be stored twice by joblib.
        if self.method_ != "exact":
            raise AttributeError('L_ exists only if method_ is "exact"')
        return ExactPosterior(*self._posterior).cholesky_factor

    # Fitting.

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the kernel's parameters and the trend. y has one target per row, or several that share a kernel."""
        self._check_arguments()
        require_y("GaussianProcessRegressor", y)
        self._forget_fit()
        self._was_given_data = True
        if isinstance(self.kernel, Kernel):
            sample = self._read_training(X)
            if self._follows_data:
                self.kernel_ = with_gammas(self.kernel_, sample, only_unscaled=True)
        else:
            self.kernel_ = clone(self._given_kernel())
            sample = Sample("X", self._read_array(self.kernel_, X, reset=True))
        alpha = np.ravel(self.alpha)[0] if np.shape(self.alpha) == (1,) else self.alpha
        targets, noise_variances = read_targets(y, len(sample)), read_ridge(alpha, len(sample), "alpha")
        self._basis = tuple(Basis.of(self.trend, self._own_kernel(), sample))  # a pickle names no private class
        places = np.arange(len(sample))  # in X, for an error to name
        if np.isin(noise_variances, [0, _JITTER]).all() and not has_white(self._own_kernel()):
            sample, targets, places = self._without_repeats(sample, targets)
        self._keep_targets(targets)
        self._ridges, is_learning = noise_variances[places], self.optimizer is not None and self._has_theta()
        route = fitting.Route(
            self.method, int(self.neighbors), None if self.rank is None else int(self.rank), self.progress
        )
        sites = self._one_row_for_each_site(sample, route)
        fitting.require_room(route, len(sites), runs_in_python(self._own_kernel()), is_learning)

        model = self._model(sites, self.kernel_)
        try:
            with progress_bar(self.progress, None, "steps") as model.advance:
                fit = fitting.fit(model, route, self._learning(model) if is_learning else None)
        except Undefined as failure:
            raise failure.error("alpha", places[self._first_rows()]) from None
        self.kernel_ = model.kernel_at(fit.found.theta)
        if self._follows_data and self.kernel is None:
            _widen_bounds(self.kernel_)
        if is_learning:
            self._review(
                fit.found, fit.likelihood.mean_square, self.kernel_.bounds if self.kernel is None else model.bounds
            )
        self._keep_fit(fit)
        rows = kept_rows(self._own_kernel(), sample, np.arange(len(sample))) if self.copy_X_train else sample.data
        if self._sites is not None:
            self._site_rows = kept_rows(self._own_kernel(), sites, np.arange(len(sites)))
        self._keep_rows(rows)
        return self

    def _check_arguments(self) -> None:
        check_choice("method", self.method, ("auto", "exact", "neighbors"))
        check_choice("trend", self.trend, (None, "constant", "linear"))
        if not callable(self.optimizer) and self.optimizer not in (None, "fmin_l_bfgs_b"):
            raise ValueError(f'optimizer must be "fmin_l_bfgs_b", a function or None, not {self.optimizer!r}')
        check_count("neighbors", self.neighbors)
        check_count("n_restarts_optimizer", self.n_restarts_optimizer, minimum=0)
        if self.rank is not None:
            check_count("rank", self.rank, minimum=0)
        if self.n_targets is not None:
            check_count("n_targets", self.n_targets)
        check_flag("normalize_y", self.normalize_y)
        check_flag("copy_X_train", self.copy_X_train)
        check_flag("progress", self.progress)

    @property
    def _follows_data(self) -> bool:
        """Whether defaults give way to the data's units. scikit-learn's kernels and optimisers keep its rules."""
        return isinstance(self.kernel, Kernel | None) and isinstance(self.optimizer, str)

    def _given_kernel(self) -> Any:
        if not isinstance(self.kernel, Kernel | theirs.Kernel | None):
            raise TypeError(
                f"kernel must be a kcore kernel such as Matern(), or one of sklearn.gaussian_process.kernels, not "
                f"{self.kernel!r}; Custom makes one from a function"
            )
        return theirs.ConstantKernel() * theirs.RBF() if self.kernel is None else self.kernel

    def _has_theta(self) -> bool:
        kernel, width = self.kernel_, getattr(self, "n_features_in_", None)
        return bool(kernel.n_dims if isinstance(kernel, Kernel) else len(Translation.of(kernel, width).theta))

    def _read_array(self, kernel: Any, X: Any, reset: bool = False) -> np.ndarray:
        """Read X by scikit-learn's rules, for one of its kernels."""
        if not kernel.requires_vector_input:
            return self._read_numbers(X, reset, ensure_2d=False, dtype=None)
        if getattr(X, "dtype", None) == np.float64:
            return self._read_numbers(X, reset, dtype=np.float64)
        return self._read_numbers(X, reset, dtype="numeric" if runs_in_python(translated(kernel, None)) else np.float64)

    def _keep_targets(self, targets: np.ndarray) -> None:
        count = targets[0].size
        if self.n_targets not in (None, count):
            raise ValueError(
                "The number of targets seen in `y` is different from the parameter `n_targets`. "
                f"Got {count} != {self.n_targets}."
            )
        self._y_train_mean, self._y_train_std = np.zeros(targets.shape[1:]), np.ones(targets.shape[1:])
        if self.normalize_y:
            self._y_train_mean, spread = targets.mean(axis=0), targets.std(axis=0)
            self._y_train_std = np.where(spread > 10 * np.finfo(float).eps * np.abs(self._y_train_mean), spread, 1.0)
        elif self._follows_data and self.trend is None and self._has_theta() and np.ptp(targets, axis=0).any():
            means = targets.mean(axis=0)
            self._y_train_mean = np.where(np.abs(means) > _HUGE_MEAN * targets.std(axis=0), means, 0)
        self.y_train_ = (targets - self._y_train_mean) / self._y_train_std

    def _measurements(self, sites: Sample, coefficients: np.ndarray | None = None) -> Measurements:
        targets, basis = self.y_train_.reshape(len(self.y_train_), -1), Basis(*self._basis).at(sites)
        observations = Observations.of(targets, basis if self._sites is None else basis[self._sites], coefficients)
        return Measurements(observations, self._ridges, self._sites)

    def _model(self, sites: Sample, kernel: Any) -> Model:
        return (Model if isinstance(kernel, Kernel) else TheirModel)(kernel, sites, self._measurements(sites))

    def _one_row_for_each_site(self, sample: Sample, route: fitting.Route) -> Sample:
        """Collapse replicates, unless the fit is to be scikit-learn's, whose `L_` has every row."""
        kernel = self._own_kernel()
        if route.is_exact_for(len(sample), runs_in_python(kernel)) and has_room_for_matrix(len(sample)):
            return sample
        self._sites = replicated_sites(kernel, sample, Basis(*self._basis).at(sample), self._ridges)
        if self._sites is None:
            return sample
        return read_rows(kernel, "X", take_rows(sample, self._first_rows(), shares_objects=True))

    def _first_rows(self) -> np.ndarray:
        return np.arange(len(self._ridges)) if self._sites is None else np.unique(self._sites, return_index=True)[1]

    def _without_repeats(self, sample: Sample, targets: np.ndarray) -> tuple[Sample, np.ndarray, np.ndarray]:
        """A model without noise has one value at each site, and a second row there would make its matrix singular."""
        kernel = self._own_kernel()
        repeats = same_sites(kernel, sample, Basis(*self._basis).at(sample))
        if not repeats.is_copy.any() or own_noise(kernel, sample).any():
            return sample, targets, np.arange(len(sample))
        differences = np.abs(targets - targets[repeats.first]).reshape(len(targets), -1)
        if (is_different := (differences > 1e-9 * np.ptp(targets, axis=0)).any(axis=1)).any():
            row = is_different.argmax()
            warn(
                f"Rows {repeats.first[row]} and {row} of X are the same site with different values of y, but the "
                "model has no noise, so it passes through their mean. To learn the noise, add White to the kernel."
            )
        rows = np.flatnonzero(~repeats.is_copy)
        means = (targets[repeats.first] + repeats.averaged(targets - targets[repeats.first]))[rows]
        return read_rows(kernel, "X", take_rows(sample, rows, shares_objects=True)), means, rows

    def _learning(self, model: Model) -> Learning:
        size, spread = sizes_of(model.measurements.observations)
        scales = model.scales((size, spread))
        if callable(self.optimizer):
            scales = scales._replace(bounds=self.kernel_.bounds)
        if self._follows_data:
            if self.kernel is None:
                scales = scales._replace(bounds=scales.bounds + np.outer(scales.natural, [1, 1]))
            if (self._ridges == _JITTER).all() and scales.variance.any():
                # The default alpha only keeps the matrix regular, so it follows y once that is far from unit size.
                unit = max(spread, _MIN_VARIANCE * size)
                self._ridges = self._ridges * (unit / np.clip(unit, *_USUAL_VARIANCES))
                model.measurements = model.measurements._replace(noise_variances=self._ridges)
        return Learning(scales, self.optimizer, self.n_restarts_optimizer, check_random_state(self.random_state))

    def _review(self, found: Found, mean_square: float, bounds: np.ndarray) -> None:
        """Warn of what only the user can mend."""
        if found.problem:
            warn(found.problem, ConvergenceWarning)
        kernel = self.kernel_
        is_at_bounds = (
            abs(bounds - found.theta[:, None]) <= 1e-8 + 1e-5 * abs(found.theta[:, None])
        ).any()  # as np.isclose
        if is_at_bounds:
            warn_if_at_bounds(kernel)
        # A scikit-learn kernel at its bounds gets just the warnings that scikit-learn gives for that.
        if mean_square > _POOR_FIT and (isinstance(kernel, Kernel) or not is_at_bounds):
            warn(
                f"The fitted kernel doesn't explain y: its residuals are {mean_square**0.5:.2g} times as large as it "
                "expects. Multiply it by 1, which gives it a variance to learn; and if y is noisy, add White.",
                ConvergenceWarning,
            )

    def _keep_fit(self, fit: fitting.Fit) -> None:
        self.method_, self.rank_, self._posterior = fit.posterior.method, fit.posterior.rank, tuple(fit.posterior)
        self.log_marginal_likelihood_value_ = fit.likelihood.value
        self._keep_trend(fit.likelihood.trend)
        if isinstance(fit.posterior, ExactPosterior):
            self.alpha_ = fit.observed.dual_of_all_rows(fit.posterior.dual).reshape(self.y_train_.shape)

    def _keep_trend(self, estimate: Estimate) -> None:
        self._coefficients, self._coefficient_covariance = estimate.coefficients, estimate.covariance
        terms = Basis(*self._basis).in_columns(self._coefficients * self._y_train_std, self._y_train_mean)
        self.trend_coef_ = terms.reshape(len(terms), *self.y_train_.shape[1:])

    def log_marginal_likelihood(self, theta: Any = None, eval_gradient: bool = False, clone_kernel: bool = True) -> Any:
        """Compute the log marginal likelihood of the training data.

        A trend is estimated again at each theta. The "neighbors" method keeps the fit's neighbours and landmarks.

        Parameters
        ----------
        theta : array of shape (n_dims,), optional
            The logarithms of the kernel's parameters. By default, the fit's own likelihood is returned.
        eval_gradient : bool
            Whether to return the gradient with respect to theta too. It needs `theta`.
        clone_kernel : bool
            If False, theta is written to `kernel_`.

        Returns
        -------
        value : float
            The log marginal likelihood, or -inf if the covariance is singular.
        gradient : ndarray of shape (n_dims,)
            Its gradient, only with `eval_gradient`.
        """
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("log_marginal_likelihood needs training data; call fit first")
        if theta is None:
            if eval_gradient:
                raise ValueError("Gradient can only be evaluated for theta!=None")
            return self.log_marginal_likelihood_value_
        model, inference = self._fitted_model()
        if np.shape(theta) != model.theta.shape:
            raise ValueError(f"theta must have {len(model.theta)} entries, not shape {np.shape(theta)}")
        if not clone_kernel:
            self.kernel_.theta = theta
            if np.isfinite(theta).all():  # the kept model still serves
                self._kept["model"] = fingerprint(self.kernel_, _KERNELS), *self._kept["model"][1:]
        return model.log_likelihood(theta, inference, eval_gradient)

    def _fitted_model(self) -> tuple[Model, Inference]:
        """It is kept for later calls, as long as the caller doesn't edit `kernel_` or replace the training data."""
        kept, key = self.__dict__.setdefault("_kept", {}), fingerprint(self.kernel_, _KERNELS)
        known, X, y, model = kept.get("model", (None,) * 4)
        if key is None or key != known or X is not self.X_train_ or y is not self.y_train_:
            model = self._model(read_rows(self._own_kernel(), "X", self._compared(self.X_train_)), copied(self.kernel_))
            kept["model"] = key, self.X_train_, self.y_train_, model
        if "inference" not in kept:
            kept["inference"] = _POSTERIORS[self.method_](*self._posterior).inference(model.covariance)
        return model, kept["inference"]

    # Predicting.

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """Predict the mean for each row of X.

        With `return_std`, the result is a pair of the means and their standard deviations. With `return_cov`, it is a
        pair of the means and the covariance matrix of all rows. With several targets, each array has a last axis for
        them. Before `fit`, the predictions come from the prior.
        """
        if return_std and return_cov:
            raise RuntimeError("At most one of return_std or return_cov can be requested.")
        kind: Spread = "covariance" if return_cov else "variances" if return_std else None
        if self.__sklearn_is_fitted__():
            found, scale = self._krige_few(X, kind) or self._krige(X, kind), self._y_train_std
            mean, spread = posterior(*found, self._coefficients, self._coefficient_covariance)
            mean = mean * scale + self._y_train_mean
        elif self._was_given_data:
            raise NotFittedError("the last fit failed, so there is nothing to predict from; call fit again")
        else:
            bound, scale = self._prior_on(X), np.ones(self.n_targets or 1)
            mean, spread = np.zeros((bound.shape[0], len(scale))), prior_spread(bound, kind)
        if kind is None:
            return _squeezed(mean)
        spread = spread[..., None] * scale**2 if return_cov else np.sqrt(spread)[..., None] * scale
        return _squeezed(mean), _squeezed(spread)

    def _krige(self, X: Any, kind: Spread) -> tuple[Any, np.ndarray, Any, np.ndarray]:
        """The first arguments of `posterior`."""
        bound = self._against_training(X).in_float64().checked()
        basis = Basis(*self._basis).at(bound.samples[0], bound.samples[1].labels)
        return prior_spread(bound, kind), *self._predictor(bound).krige(bound, kind, basis), basis

    def _krige_few(self, X: Any, kind: Spread) -> tuple[Any, np.ndarray, Any, np.ndarray] | None:
        """The same for a few rows of plain numbers on the exact route, and otherwise None."""
        if kind == "covariance" or self.method_ != "exact" or type(X) is not np.ndarray or self._basis[0] == "linear":
            return None
        if (values := self._few_values(X)) is None:
            return None
        kriged = ExactPosterior(*self._posterior).krige_values(values, with_variances=kind is not None)
        return kind and self._prior_variances(X), *kriged, np.ones((len(X), len(self._coefficients)))

    def _prior_variances(self, X: np.ndarray) -> Any:
        """A stationary kernel has one, which is kept with the reference that has just been used."""
        reference, (known, variance) = self._kept["reference"][2], self._kept.get("variance", (None, None))
        if known is reference:
            return variance
        variances = prior_spread(bound := bound_against(reference, X).in_float64(), "variances")
        if bound.kernel.is_stationary():
            self._kept["variance"] = reference, float(variances[0])
        return variances

    def _key_of_kernel(self) -> Any:
        return fingerprint(self.kernel_, _KERNELS)

    def _prior_on(self, X: Any) -> BoundKernel:
        kernel = self._given_kernel()
        if not isinstance(kernel, Kernel):
            X = self._read_array(kernel, X)
        return BoundKernel.of(translated(kernel, Sample("X", X).width), X).in_float64()

    def _own_kernel(self) -> Kernel:
        kernel, width = self.kernel_, getattr(self, "n_features_in_", None)
        return kernel if isinstance(kernel, Kernel) else Translation.of(kernel, width).kernel

    def _against_training(self, X: Any) -> BoundKernel:
        if isinstance(self.kernel_, Kernel):
            return super()._against_training(X)
        return bound_against(self._reference(), self._read_array(self.kernel_, X))

    def _compared(self, rows: Any) -> Any:
        return rows if self._sites is None else self._site_rows

    def _predictor(self, bound: BoundKernel) -> Predictor:
        def observed() -> tuple[Covariance, Observations]:
            found = self._measurements(sites, self._coefficients).under(bound.gram(of_y=True))
            return found.covariance, found.observations

        sites, (known, predictor) = bound.samples[1], self._kept.get("predictor", (None, None))
        if known is not sites:
            predictor = _POSTERIORS[self.method_](*self._posterior).predictor(observed)
            self._kept["predictor"] = sites, predictor
        return predictor

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> np.ndarray:
        """Draw from the posterior. The result has shape (len(X), n_samples) or (len(X), n_targets, n_samples)."""
        rng, n_samples = check_random_state(random_state), check_count("n_samples", n_samples)
        mean, covariance = self.predict(X, return_cov=True)
        if mean.ndim == 1:
            return rng.multivariate_normal(mean, covariance, n_samples).T
        each = zip(mean.T, np.moveaxis(covariance, 2, 0), strict=True)
        return np.stack([rng.multivariate_normal(*target, n_samples).T for target in each], axis=1)


def _widen_bounds(kernel: Any) -> None:
    """The bounds of the default kernel came from the data. Make those that it shows hold its values."""
    for each in kernel.hyperparameters:
        value, (low, high) = kernel.get_params()[each.name], each.bounds[0]
        if not 2 * low < value < high / 2:
            kernel.set_params(**{f"{each.name}_bounds": (value * low, value * high)})


def _squeezed(values: np.ndarray) -> np.ndarray:
    """Drop the targets' axis if there is only one target."""
    return values[..., 0] if values.shape[-1] == 1 else values
