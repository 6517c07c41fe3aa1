"""Support vector regression, and the one-class machine."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin, RegressorMixin
from sklearn.utils.validation import column_or_1d

from kcore._kernel.parameters import FRACTION, NON_NEGATIVE, check_number
from kcore._solvers.arguments import read_targets
from kcore._solvers.svm import machines
from kcore._solvers.svm.dual import Solution
from kcore.sklearn._arguments import read_weights, require_y
from kcore.sklearn._machine import PENALTY, SupportVectorMachine, Training, scaled


class _OneFunction(SupportVectorMachine):
    def _keep_one(self, training: Training, rows: np.ndarray, solution: Solution) -> None:
        kept, self.n_iter_ = solution.coefficients != 0, solution.n_steps
        self._keep(training, [rows[kept]], solution.coefficients[None, kept], [solution])


class SVR(RegressorMixin, _OneFunction):
    """Support vector regression on any kernel and any data. It stands in for ``sklearn.svm.SVR``.

    Parameters
    ----------
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter
        As in `SVC`.
    C : float
        The penalty on each unit of error beyond epsilon.
    epsilon : float
        Errors up to this size cost nothing.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, kernel_, fit_status_, shape_fit_
        As in `SVC`, for one decision function.
    n_iter_ : int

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
        """A row's weight multiplies its C. A row whose weight is 0 or negative takes no part."""
        check_number("C", self.C, PENALTY)
        check_number("epsilon", self.epsilon, NON_NEGATIVE)
        require_y("SVR", y)
        settings, training = self._settings(), self._training(X)
        targets = read_targets(y, training.shape[0])
        targets = targets if targets.ndim == 1 else column_or_1d(targets, warn=True)
        bounds = scaled(self.C, read_weights(sample_weight, len(targets), drops_negative=True))
        found = machines.regression(training.matrix(1), targets, bounds, float(self.epsilon), settings)
        self._keep_one(training, *found)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The fitted function at each row."""
        return self._decide(X)


class OneClassSVM(OutlierMixin, _OneFunction):
    """Finds rows that are unlike the training rows, on any kernel. It stands in for ``sklearn.svm.OneClassSVM``.

    Parameters
    ----------
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter
        As in `SVC`.
    nu : float
        At most this share of the training rows are outliers, and at least this share are support vectors.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, kernel_, fit_status_, shape_fit_
        As in `SVC`, for one decision function.
    n_iter_ : int
    offset_ : ndarray of shape (1,)
        `score_samples` less `decision_function`.

    Examples
    --------
    >>> OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]])
    array([ 1, -1])
    """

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
        """y is ignored. A row whose weight is 0 or negative takes no part."""
        check_number("nu", self.nu, FRACTION)
        settings, training = self._settings(), self._training(X)
        bounds = read_weights(sample_weight, training.shape[0], drops_negative=True)
        self._keep_one(training, *machines.one_class(training.matrix(1), bounds, float(self.nu), settings))
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Positive for inliers, and negative for outliers."""
        return self._decide(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """The decision function without its offset: higher for rows that are more like the training rows."""
        return self._decide(X) + self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """1 for inliers, and -1 for outliers."""
        return np.where(self._decide(X) > 0, 1, -1)
