"""What the Gaussian processes for regression and for classes share: a latent field, its fit and its predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.gaussian_process import kernels as theirs
from sklearn.utils.validation import check_random_state

from kcore._bound import BoundKernel, bound_against, fingerprint, read_rows
from kcore._kernel.ownership import kept_rows
from kcore._kernel.parameters import check_choice, check_count, check_flag
from kcore._kernel.parts import warn_if_at_bounds
from kcore._learning.scales import Scales, with_gammas
from kcore._prepare.copies import copied
from kcore._prepare.rows import take_rows
from kcore._prepare.sample import Sample
from kcore._progress import progress_bar
from kcore._solvers.gaussian_process import fitting, latent_fitting
from kcore._solvers.gaussian_process.approximate import ApproximatePosterior
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.exact import ExactPosterior
from kcore._solvers.gaussian_process.inference import Inference, Posterior
from kcore._solvers.gaussian_process.laplace import Latent, Linearized
from kcore._solvers.gaussian_process.maximum import Found, Learning
from kcore._solvers.gaussian_process.model import Model
from kcore._solvers.gaussian_process.prediction import Predictor, Spread, posterior, prior_spread
from kcore._solvers.gaussian_process.replicates import Measurements, Observed
from kcore._solvers.gaussian_process.sites import own_noise, replicated_sites
from kcore._solvers.gaussian_process.trend import Basis, Observations
from kcore._solvers.gram import has_room_for_matrix
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.sklearn._their_kernels import Translation, runs_in_python, translated
from kcore.sklearn._their_model import TheirModel
from kcore.sklearn._training import KernelEstimator

_KERNELS = Kernel, theirs.Kernel
_POSTERIORS: dict[str, Callable[..., Posterior]] = {"exact": ExactPosterior, "neighbors": ApproximatePosterior}
_POOR_FIT = 1e6  # a mean square of the standardised residuals; a good fit has about 1


class GaussianProcess(KernelEstimator):
    """A fit to classes or counts is kept as the regression on its working targets, so all predict in one way."""

    _ROWS = "X_train_"
    _FITTED: tuple[str, ...] = (
        *KernelEstimator._FITTED,
        *("method_", "rank_", "log_marginal_likelihood_value_", "y_train_"),
        *("_posterior", "_sites", "_site_rows", "_mode", "_working_targets"),
    )
    optimizer: Any
    n_restarts_optimizer: int
    copy_X_train: bool
    random_state: Any
    method: str
    neighbors: int
    rank: int | None
    progress: bool

    X_train_: Any
    y_train_: np.ndarray
    #: The fields of the trend's `Basis`, and of the posterior of `method_`, since a pickle names no private class.
    _basis: tuple[Any, ...]
    _posterior: tuple[Any, ...]
    #: For each row, the noise that is not the kernel's.
    _ridges: np.ndarray
    #: If replicates were collapsed: the number of each row's site, and a row of X for each site.
    _sites: np.ndarray | None = None
    _site_rows: Any = None
    #: For classes and counts: the field's mode at each site, and each row's working target.
    _mode: np.ndarray | None = None
    _working_targets: np.ndarray | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = isinstance(self.kernel, Kernel)
        return tags

    # Fitting.

    def _check_arguments(self) -> None:
        check_choice("method", self.method, ("auto", "exact", "neighbors"))
        if not callable(self.optimizer) and self.optimizer not in (None, "fmin_l_bfgs_b"):
            raise ValueError(f'optimizer must be "fmin_l_bfgs_b", a function or None, not {self.optimizer!r}')
        check_count("neighbors", self.neighbors)
        check_count("n_restarts_optimizer", self.n_restarts_optimizer, minimum=0)
        if self.rank is not None:
            check_count("rank", self.rank, minimum=0)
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

    def _read_inputs(self, X: Any) -> Sample:
        """Set `kernel_` to its start."""
        self._forget_fit()
        if not isinstance(self.kernel, Kernel):
            self.kernel_ = clone(self._given_kernel())
            return Sample("X", self._read_array(self.kernel_, X, reset=True))
        sample = self._read_training(X)
        if self._follows_data:
            self.kernel_ = with_gammas(self.kernel_, sample, only_unscaled=True)
        return sample

    def _read_array(self, kernel: Any, X: Any, reset: bool = False) -> np.ndarray:
        """Read X by scikit-learn's rules, for one of its kernels."""
        if not kernel.requires_vector_input:
            return self._read_numbers(X, reset, ensure_2d=False, dtype=None)
        if getattr(X, "dtype", None) == np.float64:
            return self._read_numbers(X, reset, dtype=np.float64)
        return self._read_numbers(X, reset, dtype="numeric" if runs_in_python(translated(kernel, None)) else np.float64)

    def _latent(self, basis: np.ndarray) -> Latent | None:
        """The training rows' classes or counts, given the trend's basis at each row. None for a regression."""
        raise NotImplementedError

    def _fit_field(self, sample: Sample, places: np.ndarray, is_latent: bool) -> fitting.Fit:
        """It needs `y_train_`, `_basis` and, for a regression, `_ridges`. `places` locates the rows in X."""
        is_learning = self.optimizer is not None and self._has_theta()
        rank = None if self.rank is None else int(self.rank)
        route = fitting.Route(self.method, int(self.neighbors), rank, self.progress)
        sites = self._one_row_for_each_site(sample, route, is_latent)
        fitting.require_room(route, len(sites), runs_in_python(self._own_kernel()), is_learning, is_latent)

        model, solver = self._model(sites, self.kernel_), latent_fitting if is_latent else fitting
        try:
            with progress_bar(self.progress, None, "steps") as model.advance:
                fit = solver.fit(model, route, self._learning(model) if is_learning else None)
        except Undefined as failure:
            raise failure.error(None if is_latent else "alpha", places[self._first_rows()]) from None
        self.kernel_ = model.kernel_at(fit.found.theta)
        if self._follows_data and self.kernel is None:
            _widen_bounds(self.kernel_)
        if is_learning:
            bounds = self.kernel_.bounds if self.kernel is None else model.bounds
            self._review(fit.found, fit.likelihood.mean_square, bounds)
        self.method_, self.rank_, self._posterior = fit.posterior.method, fit.posterior.rank, tuple(fit.posterior)
        self.log_marginal_likelihood_value_ = fit.likelihood.value
        self._coefficients, self._coefficient_covariance, _ = fit.likelihood.trend
        if isinstance(fit.observed, Linearized):
            self._keep_working(fit.observed, sites)
        rows = kept_rows(self._own_kernel(), sample, np.arange(len(sample))) if self.copy_X_train else sample.data
        if self._sites is not None:
            self._site_rows = kept_rows(self._own_kernel(), sites, np.arange(len(sites)))
        self._keep_rows(rows)
        return fit

    def _keep_working(self, observed: Linearized, sites: Sample) -> None:
        latent, by_row = self._latent(self._basis_of_rows(sites)), slice(None) if self._sites is None else self._sites
        assert latent is not None
        self._mode, (slopes, curvatures) = observed.mode, latent.responses.linearized(observed.mode[by_row])
        self._working_targets = (observed.mode + observed.shifts)[by_row] + slopes / curvatures
        self._ridges = 1 / curvatures

    def _basis_of_rows(self, sites: Sample) -> np.ndarray:
        basis = Basis(*self._basis).at(sites)
        return basis if self._sites is None else basis[self._sites]

    @property
    def _targets(self) -> np.ndarray:
        targets = self.y_train_ if self._working_targets is None else self._working_targets
        return targets.reshape(len(targets), -1)

    def _model(self, sites: Sample, kernel: Any) -> Model:
        measurements: Measurements | Latent
        if (latent := self._latent(basis := self._basis_of_rows(sites))) is None:
            measurements = Measurements(Observations.of(self._targets, basis), self._ridges, self._sites)
        else:
            measurements = latent if self._sites is None else latent.collapsed(self._sites)
            measurements.mode = measurements.mode if self._mode is None else self._mode
        return (Model if isinstance(kernel, Kernel) else TheirModel)(kernel, sites, measurements)

    def _one_row_for_each_site(self, sample: Sample, route: fitting.Route, is_latent: bool) -> Sample:
        """Collapse replicates, unless the fit is to be scikit-learn's regression, whose `L_` has every row."""
        kernel, n_rows = self._own_kernel(), len(sample)
        if not is_latent and route.is_exact_for(n_rows, runs_in_python(kernel)) and has_room_for_matrix(n_rows):
            return sample
        noise_variances = np.ones(n_rows) if is_latent else self._ridges
        sites = replicated_sites(kernel, sample, Basis(*self._basis).at(sample), noise_variances)
        # Under White, each row's class or count has a value of the field of its own.
        if sites is None or (is_latent and own_noise(kernel, sample).any()):
            return sample
        self._sites = sites
        return read_rows(kernel, "X", take_rows(sample, self._first_rows(), shares_objects=True))

    def _first_rows(self) -> np.ndarray:
        return np.arange(len(self.y_train_)) if self._sites is None else np.unique(self._sites, return_index=True)[1]

    def _learning(self, model: Model) -> Learning:
        scales = self._scales(model)
        if callable(self.optimizer):
            scales = scales._replace(bounds=self.kernel_.bounds)
        if self._follows_data and self.kernel is None:
            scales = scales._replace(bounds=scales.bounds + np.outer(scales.natural, [1, 1]))
        random = check_random_state(self.random_state)
        return Learning(scales, self.optimizer, self.n_restarts_optimizer, random, not self._follows_data)

    def _scales(self, model: Model) -> Scales:
        assert isinstance(model.measurements, Latent)
        return model.scales(model.measurements.responses.sizes())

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
            model = self._model(self._sites_sample(), copied(self.kernel_))
            kept["model"] = key, self.X_train_, self.y_train_, model
        if "inference" not in kept:
            kept["inference"] = self._fitted_posterior().inference(model.covariance)
        return model, kept["inference"]

    # Predicting.

    def _field(self, X: Any, kind: Spread, has_noise: bool = True) -> tuple[np.ndarray, Any]:
        """The latent field's means, with a column for each target, and its spread."""
        found = self._krige_few(X, kind, has_noise) or self._krige(self._bound_to(X), kind, has_noise)
        return posterior(*found, self._coefficients, self._coefficient_covariance)

    def _bound_to(self, X: Any) -> BoundKernel:
        return self._against_training(X).in_float64().checked()

    def _basis_at(self, bound: BoundKernel) -> np.ndarray:
        return Basis(*self._basis).at(bound.samples[0], bound.samples[1].labels)

    def _krige(self, bound: BoundKernel, kind: Spread, has_noise: bool) -> tuple[Any, np.ndarray, Any, np.ndarray]:
        """The first arguments of `posterior`."""
        basis = self._basis_at(bound)
        return prior_spread(bound, kind, has_noise), *self._predictor(bound).krige(bound, kind, basis), basis

    def _krige_few(self, X: Any, kind: Spread, has_noise: bool) -> tuple[Any, np.ndarray, Any, np.ndarray] | None:
        """The same for a few rows of plain numbers on the exact route, and otherwise None."""
        if kind == "covariance" or self.method_ != "exact" or type(X) is not np.ndarray or self._basis[0] == "linear":
            return None
        if (values := self._few_values(X)) is None:
            return None
        kriged = ExactPosterior(*self._posterior).krige_values(values, with_variances=kind is not None)
        return kind and self._prior_variances(X, has_noise), *kriged, np.ones((len(X), len(self._coefficients)))

    def _prior_variances(self, X: np.ndarray, has_noise: bool) -> Any:
        """A stationary kernel has one, which is kept with the reference that has just been used."""
        key = "variance" if has_noise else "noiseless variance"
        reference, (known, variance) = self._kept["reference"][2], self._kept.get(key, (None, None))
        if known is reference:
            return variance
        variances = prior_spread(bound := bound_against(reference, X).in_float64(), "variances", has_noise)
        if bound.kernel.is_stationary():
            self._kept[key] = reference, float(variances[0])
        return variances

    def _key_of_kernel(self) -> Any:
        return fingerprint(self.kernel_, _KERNELS)

    def _own_kernel(self) -> Kernel:
        kernel, width = self.kernel_, getattr(self, "n_features_in_", None)
        return kernel if isinstance(kernel, Kernel) else Translation.of(kernel, width).kernel

    def _against_training(self, X: Any) -> BoundKernel:
        if isinstance(self.kernel_, Kernel):
            return super()._against_training(X)
        return bound_against(self._reference(), self._read_array(self.kernel_, X))

    def _compared(self, rows: Any) -> Any:
        return rows if self._sites is None else self._site_rows

    def _sites_sample(self) -> Sample:
        return read_rows(self._own_kernel(), "X", self._compared(self.X_train_))

    def _fitted_posterior(self) -> Posterior:
        return _POSTERIORS[self.method_](*self._posterior)

    def _observed(self, among_sites: BoundKernel) -> Observed:
        """The fit's regression, about its trend."""
        observations = Observations.of(self._targets, self._basis_of_rows(among_sites.samples[1]), self._coefficients)
        return Measurements(observations, self._ridges, self._sites).under(among_sites)

    def _predictor(self, bound: BoundKernel) -> Predictor:
        def observed() -> tuple[Covariance, Observations]:
            found = self._observed(bound.gram(of_y=True))
            return found.covariance, found.observations

        sites, (known, predictor) = bound.samples[1], self._kept.get("predictor", (None, None))
        if known is not sites:
            predictor = self._fitted_posterior().predictor(observed)
            self._kept["predictor"] = sites, predictor
        return predictor


def _widen_bounds(kernel: Any) -> None:
    """The bounds of the default kernel came from the data. Make those that it shows hold its values."""
    for each in kernel.hyperparameters:
        value, (low, high) = kernel.get_params()[each.name], each.bounds[0]
        if not 2 * low < value < high / 2:
            kernel.set_params(**{f"{each.name}_bounds": (value * low, value * high)})
