"""Support vector regression, and the one-class machine."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin, RegressorMixin
from sklearn.utils.validation import column_or_1d

from kcore._kernel.parameters import FRACTION, NON_NEGATIVE, check_number
from kcore._solvers.arguments import read_targets
from kcore._solvers.svm import machines
from kcore._solvers.svm.problems import Solutions
from kcore.sklearn._arguments import read_weights, require_y
from kcore.sklearn._machine import PENALTY, SupportVectorMachine, Training, scaled


class _OneFunction(SupportVectorMachine):
    def _keep_one(self, training: Training, solution: Solutions) -> None:
        (kept,), self.n_iter_ = solution.coefficients.nonzero(), int(solution.n_steps[0])
        self._keep(training, kept, [len(kept)], solution.coefficients[None, kept], solution)


class SVR(RegressorMixin, _OneFunction):
    """Support vector regression on any kernel and any data. A drop-in replacement for `sklearn.svm.SVR`.

    Parameters
    ----------
    kernel : Kernel, str or callable
        A kcore kernel, a kernel's name, "precomputed" or a function, as in `SVC`.
    degree, gamma, coef0 : number
        The parameters of a named kernel, as in `SVC`. `gamma` may also be "scale" or "auto".
    tol, cache_size : float
        The stopping tolerance, and the maximum memory for kernel values in MiB, as in `SVC`.
    shrinking, verbose : bool
        As in `SVC`.
    max_iter : int
        The maximum number of steps, or -1 for no limit.
    C : float
        The penalty on each unit of error beyond epsilon.
    epsilon : float
        Errors up to this size cost nothing.

    Attributes
    ----------
    support_, support_vectors_, n_support_ : array
        The support vectors' row numbers, a copy of those rows, and their number.
    dual_coef_, intercept_, coef_ : ndarray
        As in `SVC`, for one decision function.
    kernel_ : Kernel
        The fitted kernel. It is absent for "precomputed" and for functions.
    fit_status_ : int
        1 if the solver stopped early, and otherwise 0.
    shape_fit_ : tuple
        The shape of the training data.
    n_iter_ : int
        The number of steps that the solver took.

    Examples
    --------
    >>> SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5]).predict([[4]]).round(6)
    array([9.])
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.C, self.epsilon = tol, C, epsilon
        self.shrinking, self.cache_size, self.verbose, self.max_iter = shrinking, cache_size, verbose, max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the model. `sample_weight` multiplies each row's C; rows of weight 0 or less are left out."""
        check_number("C", self.C, PENALTY)
        check_number("epsilon", self.epsilon, NON_NEGATIVE)
        require_y("SVR", y)
        settings, sample = self._settings(), self._read_rows(X)
        targets = read_targets(y, len(sample))
        targets = targets if targets.ndim == 1 else column_or_1d(targets, warn=True)
        bounds = scaled(self.C, read_weights(sample_weight, len(targets), drops_negative=True))
        training = self._training(sample, rows := np.flatnonzero(bounds))
        solution = machines.regression(training.matrix(1), targets[rows], bounds[rows], float(self.epsilon), settings)
        self._keep_one(training, solution)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target for each row of X."""
        return self._decide(X)


class OneClassSVM(OutlierMixin, _OneFunction):
    """Finds rows that are unlike the training rows, on any kernel. A drop-in replacement for `sklearn.svm.OneClassSVM`.

    Parameters
    ----------
    kernel : Kernel, str or callable
        A kcore kernel, a kernel's name, "precomputed" or a function, as in `SVC`.
    degree, gamma, coef0 : number
        The parameters of a named kernel, as in `SVC`. `gamma` may also be "scale" or "auto".
    tol, cache_size : float
        The stopping tolerance, and the maximum memory for kernel values in MiB, as in `SVC`.
    shrinking, verbose : bool
        As in `SVC`.
    max_iter : int
        The maximum number of steps, or -1 for no limit.
    nu : float
        At most this fraction of the training rows are outliers, and at least this fraction are support vectors.

    Attributes
    ----------
    support_, support_vectors_, n_support_ : array
        The support vectors' row numbers, a copy of those rows, and their number.
    dual_coef_, intercept_, coef_ : ndarray
        As in `SVC`, for one decision function.
    kernel_ : Kernel
        The fitted kernel. It is absent for "precomputed" and for functions.
    fit_status_ : int
        1 if the solver stopped early, and otherwise 0.
    shape_fit_ : tuple
        The shape of the training data.
    n_iter_ : int
        The number of steps that the solver took.
    offset_ : ndarray of shape (1,)
        `score_samples` minus `decision_function`.

    Examples
    --------
    >>> OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]])
    array([ 1, -1])
    """

    _HAS_NO_ORIGIN = False

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.nu = tol, nu
        self.shrinking, self.cache_size, self.verbose, self.max_iter = shrinking, cache_size, verbose, max_iter

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train the model. y is ignored, and rows whose `sample_weight` is 0 or less are left out."""
        check_number("nu", self.nu, FRACTION)
        settings, sample = self._settings(), self._read_rows(X)
        bounds = read_weights(sample_weight, len(sample), drops_negative=True)
        training = self._training(sample, rows := np.flatnonzero(bounds))
        self._keep_one(training, machines.one_class(training.matrix(1), bounds[rows], float(self.nu), settings))
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return one value per row: positive for inliers, and negative for outliers."""
        return self._decide(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the decision function without its offset: higher for rows that are more like the training rows."""
        return self._decide(X) + self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return 1 for inliers, and -1 for outliers."""
        return np.where(self._decide(X) > 0, 1, -1)
