"""Gaussian process regression, which is also known as kriging."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_random_state

from kcore._blas import serial_blas
from kcore._bound import BoundKernel, read_rows
from kcore._chunks import row_slices
from kcore._kernel.parameters import check_choice, check_count, check_flag
from kcore._learning.scales import Scales
from kcore._machine import require_memory
from kcore._prepare.columns import check_columns
from kcore._prepare.rows import take_rows
from kcore._prepare.sample import Sample
from kcore._solvers.arguments import read_ridge, read_targets
from kcore._solvers.gaussian_process import outcomes, simulation
from kcore._solvers.gaussian_process.exact import ExactPosterior
from kcore._solvers.gaussian_process.laplace import Latent
from kcore._solvers.gaussian_process.maximum import sizes_of
from kcore._solvers.gaussian_process.model import Model
from kcore._solvers.gaussian_process.prediction import Spread, gradients, noise_variances, posterior, prior_spread
from kcore._solvers.gaussian_process.replicates import Measurements
from kcore._solvers.gaussian_process.responses import Counts
from kcore._solvers.gaussian_process.sites import has_white, own_noise, same_sites
from kcore._solvers.gaussian_process.slopes import like_rows, of_prior_variances
from kcore._solvers.gaussian_process.trend import Basis
from kcore._solvers.gaussian_process.validation import left_out
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.sklearn._arguments import require_y
from kcore.sklearn._process import GaussianProcess
from kcore.sklearn._their_kernels import translated

_JITTER = 1e-10  # the default alpha, which is not taken as noise
_USUAL_VARIANCES = 0.01, 100
_MIN_VARIANCE = 1e-3  # of y, as a fraction of its mean square; a smaller jitter would be lost in rounding
_HUGE_MEAN = 1e5  # in standard deviations; a variance that covered such a mean would round the signal away
_NEWTON_STEPS = 100
#: Beyond this variance of the log-rate, rates are checked: they may add up to so many times the counts, and a few more.
_WIDE, _TOO_HIGH, _FEW_COUNTS = 2, 1.5, 20
_FEW_TO_DRAW = 1000  # rows, whose draws come from their covariance matrix as in scikit-learn
_PAIRS_AT_ONCE, _PAIRS_PER_ROW = 1 << 23, 1024  # of a gradient; the second is the most on the neighbours route


class GaussianProcessRegressor(MultiOutputMixin, RegressorMixin, GaussianProcess):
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
    trend : None, "constant", "linear" or list of columns
        A mean that is estimated by generalised least squares, and whose uncertainty counts in the variances. The first
        three give simple, ordinary and universal kriging. "linear" takes all the columns of X, which must be numbers.
        A list of names or positions gives kriging with external drift. Its columns may hold numbers, dates or
        categories, and need not be the kernel's.
    likelihood : {"gaussian", "poisson"}
        With "poisson", y holds counts, and the process is the logarithm of their rate. That always has at least a
        constant trend, so `normalize_y` has no effect.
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
        The trend's intercept, followed by a slope for each of its columns. A column of categories has the effect of
        each but the first. If the longitudes of an `on_sphere` span half of the globe, its two columns have the slopes
        along z and x in space, and that along y comes last.
    X_train_ : same kind as X
        The training rows. A model without noise keeps one row for each site.
    y_train_ : ndarray
        The training targets, after `normalize_y`.
    alpha_ : ndarray
        The dual coefficients, for the "exact" method and the "gaussian" likelihood only.

    Examples
    --------
    >>> import kcore as kc
    >>> model = GaussianProcessRegressor(kc.Linear(), alpha=1).fit([[1], [2]], [6, 12])
    >>> mean, std = model.predict([[3]], return_std=True)
    >>> mean.round(12), (std**2).round(12)
    (array([15.]), array([1.5]))
    """

    _FITTED = (*GaussianProcess._FITTED, "trend_coef_", "alpha_", "_has_counts", "_merged")
    #: After a fit that failed, predictions must not fall back on the prior.
    _was_given_data = False
    _has_counts = False
    #: If a model without noise has merged rows of X: the number of each one's row in `X_train_`, and its targets.
    _merged: tuple[np.ndarray, np.ndarray] | None = None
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
        trend: Any = None,
        likelihood: str = "gaussian",
        progress: bool = False,
    ) -> None:
        self.kernel, self.alpha, self.optimizer = kernel, alpha, optimizer
        self.n_restarts_optimizer, self.normalize_y, self.copy_X_train = n_restarts_optimizer, normalize_y, copy_X_train
        self.n_targets, self.random_state, self.likelihood = n_targets, random_state, likelihood
        self.method, self.neighbors, self.rank, self.trend, self.progress = method, neighbors, rank, trend, progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        if self.likelihood == "poisson":
            tags.target_tags.positive_only, tags.target_tags.multi_output = True, False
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
        self._was_given_data = True
        sample, self._has_counts = self._read_inputs(X), self.likelihood == "poisson"
        alpha = np.ravel(self.alpha)[0] if np.shape(self.alpha) == (1,) else self.alpha
        targets, known_noise = read_targets(y, len(sample)), read_ridge(alpha, len(sample), "alpha")
        trend = "constant" if self._has_counts and self.trend is None else self.trend
        as_given = None if isinstance(self.kernel, Kernel) or isinstance(trend, str | None) else Sample("X", X)
        self._basis = tuple(Basis.of(trend, self._own_kernel(), sample, as_given))
        places, has_noise = np.arange(len(sample)), not np.isin(known_noise, [0, _JITTER]).all()
        if self._has_counts:
            _check_counts(targets, has_noise)
        elif not has_noise and not has_white(self._own_kernel()):
            sample, targets, places = self._without_repeats(sample, targets)
        self._keep_targets(targets)
        self._ridges = known_noise[places]
        fit = self._fit_field(sample, places, self._has_counts)
        terms = Basis(*self._basis).in_columns(self._coefficients * self._y_train_std, self._y_train_mean)
        self.trend_coef_ = terms.reshape(len(terms), *self.y_train_.shape[1:])
        if isinstance(fit.posterior, ExactPosterior) and not self._has_counts:
            self.alpha_ = fit.observed.dual_of_all_rows(fit.posterior.dual).reshape(self.y_train_.shape)
        if self._has_counts and fit.observed.covariance.bound.diagonal().mean() > _WIDE:
            self._review_rates(float(targets.sum()))
        return self

    @np.errstate(over="ignore", invalid="ignore")
    def _review_rates(self, total: float) -> None:
        """The mean of a wide log-normal distribution lies in its tail, where the data may not follow it."""
        if (expected := np.nansum(self.leave_one_out()[0])) > _TOO_HIGH * total + _FEW_COUNTS:
            warn(
                f"Predicted from the other rows, the rates add up to {expected:.3g}, but the counts to {total:.3g}. "
                "Their logarithm is far from normal, as with many zeros among large counts, so the rates are too high. "
                'Classify the zeros apart, or leave out likelihood="poisson".'
            )

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_choice("likelihood", self.likelihood, ("gaussian", "poisson"))
        if not isinstance(self.trend, str | None):
            check_columns("trend", self.trend)
        elif self.trend not in (None, "constant", "linear"):
            raise ValueError(
                f"trend must be one of [None, 'constant', 'linear'], or a list of columns, not {self.trend!r}"
            )
        if self.n_targets is not None:
            check_count("n_targets", self.n_targets)
        check_flag("normalize_y", self.normalize_y)

    def _keep_targets(self, targets: np.ndarray) -> None:
        count = targets[0].size
        if self.n_targets not in (None, count):
            raise ValueError(
                "The number of targets seen in `y` is different from the parameter `n_targets`. "
                f"Got {count} != {self.n_targets}."
            )
        self._y_train_mean, self._y_train_std = np.zeros(targets.shape[1:]), np.ones(targets.shape[1:])
        if self.normalize_y and not self._has_counts:
            self._y_train_mean, spread = targets.mean(axis=0), targets.std(axis=0)
            self._y_train_std = np.where(spread > 10 * np.finfo(float).eps * np.abs(self._y_train_mean), spread, 1.0)
        elif self._follows_data and self._basis[0] is None and self._has_theta() and np.ptp(targets, axis=0).any():
            means = targets.mean(axis=0)
            self._y_train_mean = np.where(np.abs(means) > _HUGE_MEAN * targets.std(axis=0), means, 0)
        self.y_train_ = (targets - self._y_train_mean) / self._y_train_std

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
        self._merged = rows.searchsorted(repeats.first), targets.copy()
        return read_rows(kernel, "X", take_rows(sample, rows, shares_objects=True)), means, rows

    def _latent(self, basis: np.ndarray) -> Latent | None:
        return Latent(Counts.of(self.y_train_.ravel(), basis), basis, _NEWTON_STEPS) if self._has_counts else None

    def _scales(self, model: Model) -> Scales:
        if not isinstance(model.measurements, Measurements):
            return super()._scales(model)
        size, spread = sizes_of(model.measurements.observations)
        scales = model.scales((size, spread))
        if self._follows_data and (self._ridges == _JITTER).all() and scales.variance.any():
            # The default alpha only keeps the matrix regular, so it follows y once that is far from unit size.
            unit = max(spread, _MIN_VARIANCE * size)
            self._ridges = self._ridges * (unit / np.clip(unit, *_USUAL_VARIANCES))
            model.measurements = model.measurements._replace(noise_variances=self._ridges)
        return scales

    # Predicting.

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False, *, include_noise: bool = True) -> Any:
        """Predict the mean for each row of X. For counts, that is the rate.

        With `return_std`, the result is a pair of the means and their standard deviations. With `return_cov`, it is a
        pair of the means and the covariance matrix of all rows. Those describe a new measurement or, with
        ``include_noise=False``, the field itself. With several targets, each array has a last axis for them. Before
        `fit`, the predictions come from the prior.
        """
        if return_std and return_cov:
            raise RuntimeError("At most one of return_std or return_cov can be requested.")
        check_flag("include_noise", include_noise)
        kind: Spread = "covariance" if return_cov else "variances" if return_std else None
        if not self._predicts_counts:
            return self._in_units(*self._field(X, kind, include_noise), return_cov)
        means, spread = self._field(X, kind or "variances", include_noise)
        variances = spread.diagonal() if return_cov else spread
        rates = outcomes.rates(
            means[:, 0], variances if include_noise else variances + noise_variances(self._bound_to(X))
        )
        return self._in_units(
            rates[:, None], kind and outcomes.spread_of_rates(rates, spread, include_noise), return_cov
        )

    @property
    def _predicts_counts(self) -> bool:
        return self._has_counts if self._was_fitted() else self.likelihood == "poisson"

    def _was_fitted(self) -> bool:
        if not (is_fitted := self.__sklearn_is_fitted__()) and self._was_given_data:
            raise NotFittedError("the last fit failed, so there is nothing to predict from; call fit again")
        return is_fitted

    def _require_fit(self, method: str) -> None:
        if not self._was_fitted():
            raise NotFittedError(f"{method} needs training data; call fit first")

    def _field(self, X: Any, kind: Spread, has_noise: bool = True) -> tuple[np.ndarray, Any]:
        if self.__sklearn_is_fitted__():
            return super()._field(X, kind, has_noise)
        bound = self._bound_to(X)
        return np.zeros((bound.shape[0], self.n_targets or 1)), prior_spread(bound, kind, has_noise)

    def _bound_to(self, X: Any) -> BoundKernel:
        """Before a fit, to X with itself."""
        if self.__sklearn_is_fitted__():
            return super()._bound_to(X)
        if not isinstance(kernel := self._given_kernel(), Kernel):
            X = self._read_array(kernel, X)
        return BoundKernel.of(translated(kernel, Sample("X", X).width), X).in_float64()

    def _units(self) -> tuple[Any, np.ndarray]:
        """The shift and the scale of y."""
        is_fitted = self.__sklearn_is_fitted__()
        return (self._y_train_mean, self._y_train_std) if is_fitted else (0, np.ones(self.n_targets or 1))

    def _in_units(self, means: np.ndarray, spread: np.ndarray | None, is_covariance: bool = False) -> Any:
        """The result of `predict`."""
        shift, scale = self._units()
        if spread is None:
            return _squeezed(means * scale + shift)
        spread = spread[..., None] * scale**2 if is_covariance else np.sqrt(spread)[..., None] * scale
        return _squeezed(means * scale + shift), _squeezed(spread)

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Predict each row that `fit` was given from all the others, without fitting again.

        The kernel's parameters stay as they were learned, but a trend is estimated without the row. So a row that is
        alone in its category of the trend gets a mean of NaN, and an infinite standard deviation.

        Returns
        -------
        mean, std : ndarray of shape (n_rows,) or (n_rows, n_targets)
            As from ``predict(row, return_std=True)``.
        """
        self._require_fit("leave_one_out")
        among_sites = BoundKernel.of(self._own_kernel(), self._sites_sample()).in_float64()
        errors, variances = left_out(self._observed(among_sites), self._fitted_posterior())
        means, variances = self._targets - errors, (variances - self._ridges).clip(min=0)
        if self._has_counts:
            rates = outcomes.rates(means[:, 0], variances)
            spread = outcomes.spread_of_rates(rates, variances, is_counted=True)
            means, variances = rates[:, None], np.where(np.isinf(variances), np.inf, spread)
        mean, std = self._in_units(means, variances)
        if self._merged is None:
            return mean, std
        sites, targets = self._merged[0], self._merged[1].reshape(-1, *mean.shape[1:])
        totals, n_others = np.zeros(mean.shape), np.bincount(sites)[sites] - 1
        np.add.at(totals, sites, targets)
        of_others = (totals[sites] - targets).T / n_others.clip(min=1)
        return np.where(n_others, of_others, mean[sites].T).T, np.where(n_others, 0, std[sites].T).T

    def predict_gradient(self, X: Any, *, include_noise: bool = True) -> tuple[Any, Any]:
        """Compute the derivatives of each row's prediction in that row's columns.

        Parameters
        ----------
        X : array or table
            The kernel must have a derivative in the columns that it reads. The other columns get 0, unless they are
            numbers that the trend takes.
        include_noise : bool
            As in `predict`.

        Returns
        -------
        of_mean, of_std : ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_targets)
            The gradients of the two results of ``predict(X, return_std=True)``. Where a standard deviation is 0, so is
            its gradient.
        """
        self._require_fit("predict_gradient")
        check_flag("include_noise", include_noise)
        bound = self._bound_to(X)
        width = bound.shape[1] if self.method_ == "exact" else min(bound.shape[1], _PAIRS_PER_ROW)
        if len(batches := row_slices(bound.shape[0], width, _PAIRS_AT_ONCE)) <= 1:
            found = self._gradients(bound, include_noise)
        else:
            parts = (bound.of_rows(np.arange(some.start, some.stop)) for some in batches)
            found = np.concatenate([self._gradients(part, include_noise) for part in parts], axis=1)
        of_mean, of_std = (like_rows(bound.samples[0], _squeezed(each * self._y_train_std)) for each in found)
        return of_mean, of_std

    @serial_blas()  # one limit for all of its small products
    def _gradients(self, bound: BoundKernel, has_noise: bool) -> np.ndarray:
        """Those of the means and of the deviations, by row, column and target."""
        found, trend = self._krige(bound, "variances", has_noise), (self._coefficients, self._coefficient_covariance)
        (means, variances), (_, kriged, _, basis), (new, sites) = posterior(*found, *trend), found, bound.samples
        *of_means, of_variances = (
            in_rows + Basis(*self._basis).pulled_back(in_basis, new, sites.labels)
            for in_rows, in_basis in gradients(self._predictor(bound), bound, basis, kriged, trend)
        )
        of_all = of_variances
        if (has_noise or self._has_counts) and not bound.kernel.is_stationary():
            of_all = of_variances + of_prior_variances(bound, has_noise=True) - of_prior_variances(bound)
        of_variances = of_all if has_noise else of_variances
        if self._has_counts:
            rates = outcomes.rates(means[:, 0], variances if has_noise else variances + noise_variances(bound))
            of_means = [rates[:, None] * (of_means[0] + of_all / 2)]
            of_variances = outcomes.slopes_of_variances(rates, of_means[0], variances, of_variances, has_noise)
            variances = outcomes.spread_of_rates(rates, variances, has_noise)
        of_stds = of_variances / np.where(variances > 0, 2 * np.sqrt(variances), np.inf)[:, None]
        return np.array([of_means, [of_stds] * len(of_means)]).transpose(0, 2, 3, 1)

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0, *, include_noise: bool = True) -> np.ndarray:
        """Draw from the posterior at all rows of X together, in memory that is linear in their number.

        The draws are new measurements or counts or, with ``include_noise=False``, the field or the rate itself. The
        result has shape (len(X), n_samples) or (len(X), n_targets, n_samples).
        """
        rng, n_samples = check_random_state(random_state), check_count("n_samples", n_samples)
        check_flag("include_noise", include_noise)
        has_counts, (shift, scale), bound = self._predicts_counts, self._units(), self._bound_to(X)
        n_rows, size = bound.shape[0], np.size(scale) * n_samples
        require_memory(16 * n_rows * size, f"Drawing {size:,} samples of {n_rows:,} rows", "Draw fewer at a time.")
        if n_rows <= _FEW_TO_DRAW:
            means, covariance = self._field(X, "covariance", include_noise)
            each = zip((means * scale + shift).T, np.ravel(scale), strict=True)
            every = [rng.multivariate_normal(mean, covariance * unit**2, n_samples).T for mean, unit in each]
            draws = np.stack(every, axis=1)
        else:
            draws = self._simulated(bound, n_samples, np.random.default_rng(rng.randint(2**31, size=4)), include_noise)
            draws *= np.reshape(scale, (-1, 1))
            draws += np.reshape(shift, (-1, 1))
        if has_counts and include_noise:
            draws = outcomes.drawn_counts(np.exp(draws), rng)
        elif has_counts:
            draws = outcomes.rates(draws, noise_variances(bound)[:, None, None])
        return draws[:, 0] if draws.shape[1] == 1 else draws

    def _simulated(self, bound: BoundKernel, n_samples: int, rng: np.random.Generator, has_noise: bool) -> np.ndarray:
        """The field by row, target and draw."""
        shape = bound.shape[0], np.size(self._units()[1]), n_samples
        if self.__sklearn_is_fitted__():
            simulator = simulation.Simulator(bound, self._observed(bound.gram(of_y=True)), self._fitted_posterior())
            draws = simulator.draws(self._basis_at(bound), self._coefficient_covariance, shape, self.neighbors, rng)
        else:
            draws = simulation.Prior(bound, self.neighbors).draws(shape[1] * n_samples, rng).reshape(shape)
        if has_noise and (noise := noise_variances(bound)).any():
            draws += np.sqrt(noise)[:, None, None] * rng.standard_normal(shape)
        return draws


def _check_counts(counts: np.ndarray, has_alpha: bool) -> None:
    if has_alpha:
        raise ValueError('likelihood="poisson" takes no alpha. If the counts vary more than Poisson\'s, add White.')
    if counts[0].size != 1:
        raise ValueError(f'likelihood="poisson" takes one count for each row, not {counts[0].size}; fit each column')
    if (is_wrong := (counts < 0) | (counts != np.round(counts))).any():
        row = is_wrong.argmax()
        raise ValueError(
            f'y has {counts.ravel()[row]} at row {row}, but likelihood="poisson" takes counts, which are whole numbers '
            "and not negative"
        )


def _squeezed(values: np.ndarray) -> np.ndarray:
    """Drop the targets' axis if there is only one target."""
    return values[..., 0] if values.shape[-1] == 1 else values
