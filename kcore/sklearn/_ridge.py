"""Kernel ridge regression."""

from typing import Any, Self

import numpy as np

from kcore._kernel.parameters import FRACTION, check_choice, check_count, check_number
from kcore._solvers.gram import METHODS
from kcore._solvers.penalties import Options
from kcore.sklearn._arguments import leading
from kcore.sklearn._ridge_fit import RidgeEstimator, read_penalties


class KernelRidge(RidgeEstimator):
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
    landmarks : int, optional
        Approximate the fit with at most this many of the rows, which are the same at every call. The time is then
        linear in the rows, and X may be a Dask array. The kernel must be positive semi-definite. The default, or as
        many landmarks as rows, gives the exact fit. `method`, `max_iter` and `rank` are for that alone. With a Dask
        array, a kernel that learns from data is fitted on a sample.
    progress : bool
        Show progress bars. It needs tqdm.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The coefficients c, with a row for each row of `X_fit_`.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept b.
    kernel_ : Kernel
        The fitted kernel. It is absent for "precomputed".
    X_fit_ : same kind as X
        A copy of the training rows, without those of weight 0, or of the landmarks alone. For "precomputed", it is
        the whole matrix.
    method_ : str
        The method that `kcore.solve` used, or "landmarks".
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
        landmarks: int | None = None,
        progress: bool = False,
    ) -> None:
        self.kernel, self.alpha, self.fit_intercept = kernel, alpha, fit_intercept
        self.gamma, self.degree, self.coef0, self.kernel_params = gamma, degree, coef0, kernel_params
        self.method, self.tol, self.max_iter, self.rank = method, tol, max_iter, rank
        self.landmarks, self.progress = landmarks, progress

    def _options(self) -> Options:
        return Options(self.method, self.tol, self.max_iter, self.rank, self.progress)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, by minimising the sum of `sample_weight * (y - f(x))^2` plus `alpha * c' k(X) c`."""
        alphas = read_penalties("alpha", self.alpha, "a number or one for each target, and not negative")
        check_number("tol", self.tol, FRACTION)
        check_count("max_iter", self.max_iter)
        if self.rank is not None:
            check_count("rank", self.rank, minimum=0)
        check_choice("method", self.method, METHODS)
        training = self._read_regression(X, y, sample_weight)
        if len(alphas) not in (1, n_targets := training.targets.shape[1]):
            raise ValueError(f"alpha has {len(alphas)} penalties, but y has {n_targets} targets")
        alphas = np.broadcast_to(alphas, n_targets)
        if landmarked := self._landmarked(training, self.fit_intercept):
            self._fit_landmarks(training, landmarked, self._solver_on(landmarked, alphas), alphas)
        else:
            self._fit_exactly(training, self._gram_of(training), alphas)
        return self
