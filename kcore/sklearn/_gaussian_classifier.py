"""Gaussian process classification."""

import itertools
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.gaussian_process.kernels import CompoundKernel

from kcore._kernel.ownership import kept_rows
from kcore._kernel.parameters import check_choice, check_count, check_flag
from kcore._machine import require_memory
from kcore._prepare.sample import Sample
from kcore._solvers.gaussian_process.laplace import Latent
from kcore._solvers.gaussian_process.outcomes import probabilities
from kcore._solvers.gaussian_process.responses import Classes
from kcore._solvers.gaussian_process.trend import Basis
from kcore._solvers.gram import SMALL
from kcore.kernels.base import Kernel
from kcore.sklearn._arguments import read_labels
from kcore.sklearn._process import GaussianProcess

_BYTES_PER_MODEL, _BYTES_PER_ROW = 1 << 16, 64


class GaussianProcessClassifier(ClassifierMixin, GaussianProcess):
    """Gaussian process classification by Laplace's method, which predicts probabilities.

    The log-odds of a class are a Gaussian process, and the fit chooses the kernel's parameters to maximise the marginal
    likelihood. For classes that hardly overlap, it then lowers the variance if that gives far better probabilities.
    This class is a drop-in replacement for scikit-learn's class of the same name. On large data its cost is linear in
    the rows.

    Parameters
    ----------
    kernel : Kernel, optional
        With a kcore kernel, X is any input that the kernel takes, including tables and strings. Kernels of
        ``sklearn.gaussian_process`` work as well. The default is their ``ConstantKernel() * RBF()``, which is learned.
    optimizer : "fmin_l_bfgs_b", callable or None
        The default is L-BFGS, or Fisher scoring beyond 500 rows. A function is called as in scikit-learn. None keeps
        the kernel as it is.
    n_restarts_optimizer : int
        How many random starting values to try, besides the kernel's own and those that come from the data.
    max_iter_predict : int
        The most factorisations in one search for the posterior's mode.
    warm_start : bool
        It has no effect, since within a fit each search starts from the last one's mode.
    copy_X_train : bool
        If False, X is kept without a copy, and must not be changed afterwards.
    random_state : int, RandomState or None
        Seeds the starting values of the restarts.
    multi_class : {"one_vs_rest", "one_vs_one"}
        With more than two classes, whether there is a process for each class or for each pair. Pairs give no
        probabilities.
    n_jobs : int, optional
        It has no effect, since each process uses all the threads in turn.
    method : {"auto", "exact", "neighbors"}
        As in `GaussianProcessRegressor`.
    neighbors : int
        As in `GaussianProcessRegressor`.
    rank : int, optional
        As in `GaussianProcessRegressor`.
    progress : bool
        Show a progress bar during the fit. It needs tqdm.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in sorted order.
    n_classes_ : int
        Their number.
    kernel_ : Kernel
        The kernel with the learned parameters. With more than two classes, it is scikit-learn's ``CompoundKernel``,
        whose ``kernels`` has one for each process.
    estimators_ : list of GaussianProcessClassifier
        With more than two classes, the classifier of each class against the rest, or of each pair.
    method_ : {"exact", "neighbors"}
        The method that was used. It is "neighbors" if any of the processes used that.
    rank_ : int
        The highest rank that was used.
    log_marginal_likelihood_value_ : float
        Laplace's approximation to the log marginal likelihood under `kernel_`, as a mean over the processes.

    Examples
    --------
    >>> import kcore as kc
    >>> model = GaussianProcessClassifier(4 * kc.RBF(), optimizer=None).fit([[0], [1], [3], [4]], list("aabb"))
    >>> model.predict([[0.5], [3.5]]).tolist(), model.predict_proba([[2]]).round(6)
    (['a', 'b'], array([[0.5, 0.5]]))
    """

    _FITTED = (*GaussianProcess._FITTED, "classes_", "n_classes_", "estimators_", "_is_by_pairs")

    def __init__(
        self,
        kernel: Any = None,
        *,
        optimizer: Any = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 0,
        max_iter_predict: int = 100,
        warm_start: bool = False,
        copy_X_train: bool = True,
        random_state: Any = None,
        multi_class: str = "one_vs_rest",
        n_jobs: int | None = None,
        method: str = "auto",
        neighbors: int = 30,
        rank: int | None = None,
        progress: bool = False,
    ) -> None:
        self.kernel, self.optimizer, self.n_restarts_optimizer = kernel, optimizer, n_restarts_optimizer
        self.max_iter_predict, self.warm_start, self.copy_X_train = max_iter_predict, warm_start, copy_X_train
        self.random_state, self.multi_class, self.n_jobs = random_state, multi_class, n_jobs
        self.method, self.neighbors, self.rank, self.progress = method, neighbors, rank, progress

    @property
    def base_estimator_(self) -> Self:
        """The classifier itself. scikit-learn keeps `kernel_` and `estimators_` under this name."""
        self._check_fitted()
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the kernel's parameters, and the posterior under them. y has a label for each row."""
        self._check_arguments()
        sample = self._read_inputs(X)
        classes, codes = np.unique(read_labels("GaussianProcessClassifier", y, len(sample)), return_inverse=True)
        if len(classes) == 1:
            raise ValueError(
                f"GaussianProcessClassifier requires 2 or more distinct classes; got 1 class (only class {classes[0]} "
                "is present)"
            )
        self._is_by_pairs = len(classes) > 2 and self.multi_class == "one_vs_one"
        if len(classes) == 2:
            self.y_train_, self._basis = codes, tuple(Basis.of(None, self._own_kernel(), sample))
            self._fit_field(sample, np.arange(len(sample)), is_latent=True)
        else:
            self._fit_each(sample, codes, len(classes))
        self.classes_, self.n_classes_ = classes, len(classes)
        return self

    def _check_arguments(self) -> None:
        if isinstance(self.kernel, CompoundKernel):
            raise ValueError("kernel cannot be a CompoundKernel")
        super()._check_arguments()
        check_count("max_iter_predict", self.max_iter_predict)
        check_flag("warm_start", self.warm_start)
        check_choice("multi_class", self.multi_class, ("one_vs_rest", "one_vs_one"))
        if not isinstance(self.n_jobs, Integral | None):
            raise TypeError(f"n_jobs must be a whole number or None, not {self.n_jobs!r}")

    def _latent(self, basis: np.ndarray) -> Latent:
        return Latent(Classes.of(self.y_train_), basis, self.max_iter_predict)

    def _fit_each(self, sample: Sample, codes: np.ndarray, n_classes: int) -> None:
        n_models = n_classes * (n_classes - 1) // 2 if self._is_by_pairs else n_classes
        n_rows = 2 * len(codes) // n_classes if self._is_by_pairs else len(codes)
        is_exact = self.method == "exact" or (self.method == "auto" and n_rows <= SMALL)
        n_bytes = n_models * (_BYTES_PER_MODEL + n_rows * (_BYTES_PER_ROW + 8 * n_rows * is_exact))
        require_memory(n_bytes, f"A fit to {n_classes:,} classes", "If y holds quantities, use the regressor.")
        kernel, everything = self._own_kernel(), np.arange(len(sample))
        rows = kept_rows(kernel, sample, everything) if self.copy_X_train else sample.data
        binary = clone(self).set_params(copy_X_train=False)
        if self._is_by_pairs:
            pairs = itertools.combinations(range(n_classes), 2)
            members = (np.flatnonzero((codes == one) | (codes == other)) for one, other in pairs)
            tasks = ((kept_rows(kernel, sample, each), codes[each]) for each in members)
        else:
            tasks = ((rows, (codes == code).astype(int)) for code in range(n_classes))
        self.estimators_ = [clone(binary).fit(*task) for task in tasks]
        if not isinstance(self.kernel, Kernel):  # the processes got plain numbers, and are to read X as this one does
            read = {name: value for name, value in vars(self).items() if name in ("feature_names_in_", "_time_unit")}
            for each in self.estimators_:
                vars(each).update(read)
        self.kernel_ = CompoundKernel([each.kernel_ for each in self.estimators_])
        self.method_ = "exact" if all(each.method_ == "exact" for each in self.estimators_) else "neighbors"
        self.rank_ = max(each.rank_ for each in self.estimators_)
        self.log_marginal_likelihood_value_ = np.mean([each.log_marginal_likelihood() for each in self.estimators_])
        self.X_train_, self.y_train_ = rows, codes

    def log_marginal_likelihood(self, theta: Any = None, eval_gradient: bool = False, clone_kernel: bool = True) -> Any:
        """Compute Laplace's approximation to the log marginal likelihood of the training data.

        The arguments and results are those of `GaussianProcessRegressor.log_marginal_likelihood`. With more than two
        classes, the value is the mean over the processes, and theta is one for them all, or one for each in turn.
        """
        self._check_fitted()
        if self.n_classes_ == 2 or theta is None:
            return super().log_marginal_likelihood(theta, eval_gradient, clone_kernel)
        theta, n_models = np.asarray(theta, np.float64), len(self.estimators_)
        n_dims = self.estimators_[0].kernel_.n_dims
        if theta.shape not in ((n_dims,), (n_models * n_dims,)):
            raise ValueError(f"theta must have {n_dims} or {n_models * n_dims} entries, not shape {theta.shape}")
        is_shared = len(theta) == n_dims
        tasks = zip(self.estimators_, [theta] * n_models if is_shared else np.split(theta, n_models), strict=True)
        every = [each.log_marginal_likelihood(own, eval_gradient, clone_kernel) for each, own in tasks]
        if not eval_gradient:
            return np.mean(every)
        values, gradients = zip(*every, strict=True)
        return np.mean(values), np.mean(gradients, axis=0) if is_shared else np.concatenate(gradients) / n_models

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row. Pairs of classes vote, and their probabilities break ties."""
        self._check_fitted()
        if self.n_classes_ == 2:
            return self.classes_[(self._field(X, None)[0][:, 0] > 0).astype(int)]
        if not self._is_by_pairs:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        chances = np.column_stack([each.predict_proba(X)[:, 1] for each in self.estimators_])
        first, second = np.eye(self.n_classes_)[np.array(np.triu_indices(self.n_classes_, 1))]
        votes, sums = (chances > 0.5) @ second + (chances <= 0.5) @ first, chances @ (second - first)
        return self.classes_[(votes + sums / (3 * (np.abs(sums) + 1))).argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class. The result has a column for each of `classes_`."""
        self._check_fitted()
        if self._is_by_pairs:
            raise ValueError(
                "one_vs_one multi-class mode does not support predicting probability estimates. Use one_vs_rest mode "
                "instead."
            )
        if self.n_classes_ == 2:
            return probabilities(*self.latent_mean_and_variance(X))
        chances = np.column_stack([each.predict_proba(X)[:, 1] for each in self.estimators_]).clip(min=1e-300)
        return chances / chances.sum(axis=1, keepdims=True)

    def latent_mean_and_variance(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Predict the mean and the variance of the second class's log-odds at each row. It needs just two classes."""
        self._check_fitted()
        if self.n_classes_ > 2:
            raise ValueError(
                "Returning the mean and variance of the latent function f is only supported for binary "
                f"classification, received {self.n_classes_} classes. Each of estimators_ has its own."
            )
        means, variances = self._field(X, "variances")
        return means[:, 0], variances
