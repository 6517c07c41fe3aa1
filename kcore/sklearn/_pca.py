"""Kernel principal components."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from kcore._bound import LinearFeatures
from kcore._kernel.ownership import kept_rows
from kcore._kernel.parameters import FRACTION, NON_NEGATIVE, check_choice, check_count, check_flag, check_number
from kcore._prepare.sample import Sample
from kcore._solvers import primal
from kcore._solvers.eigen import NEGLIGIBLE, centering_noise, eigenpairs_of_gram, method_to_decompose
from kcore._solvers.gram import METHODS, Gram
from kcore._solvers.landmarks.pca import principal_components
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.pairwise._arguments import threads_for
from kcore.sklearn._arguments import leading
from kcore.sklearn._drop_in import DropIn
from kcore.sklearn._landmarks import Landmarked, Training, WithLandmarks, with_zeros
from kcore.sklearn._ridge import KernelRidge

_TOL, _MAX_ITER = 1e-8, 1000
_EPS_SINGLE = float(np.finfo(np.float32).eps)
_EIGEN_SOLVERS = "auto", "dense", "arpack", "randomized"


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, WithLandmarks):
    """Kernel principal component analysis. The kernel matrix need not fit in memory.

    It gives each row's coordinates along the axes of largest variance in feature space. This class is also a drop-in
    replacement for `sklearn.decomposition.KernelPCA`: a first argument that is a number is taken as `n_components`.

    Parameters
    ----------
    kernel : Kernel, str or callable, optional
        Linear by default. With a kcore kernel, X is any input that the kernel takes, including tables and strings, and
        a copy of the kernel is fitted on the training rows. The other choices are "linear", "poly", "rbf", "sigmoid",
        "cosine", "precomputed", or a function of two rows.
    n_components : int, optional
        The number of components, which is capped at the number of rows. Components without variance are columns of
        zeros. None keeps all components that have variance, which needs the whole matrix, unless the kernel is linear
        and X has few columns.
    gamma, degree, coef0 : float
        The parameters of a named kernel. The default gamma is 1 / n_features.
    kernel_params : dict, optional
        Further keyword arguments, if `kernel` is a function.
    fit_inverse_transform : bool
        Whether to learn `inverse_transform`, by kernel ridge regression from the coordinates to X.
    alpha : float
        The ridge penalty of the regression behind `inverse_transform`.
    remove_zero_eig : bool
        Whether to drop the components without variance, even if fewer than n_components are left.
    method : {"auto", "dense", "sparse", "operator"}
        How to hold the matrix, as in `kcore.eigenpairs`.
    tol : float
        The relative residual to reach. 0 stands for the default.
    max_iter : int, optional
        The maximum number of restarts of Lanczos' method. The default is 1,000.
    eigen_solver : {"auto", "dense", "arpack", "randomized"}
        "dense" stores the matrix. With the others, `method` decides.
    iterated_power : int or "auto"
        Has no effect, since every solver here runs until it converges.
    random_state : int, RandomState or None
        Has no effect, since a fit always gives the same result.
    copy_X : bool
        Whether to keep a copy of the training rows, rather than X itself.
    n_jobs : int, optional
        The maximum number of threads to use. The default is `kcore.get_num_threads`.
    landmarks : int, optional
        Approximate the fit with at most this many of the rows, as in `KernelRidge`. At most one component fewer than
        that has variance.
    progress : bool
        Show progress bars. It needs tqdm.

    Attributes
    ----------
    eigenvalues_, eigenvectors_ : ndarray
        The eigenpairs of the centred Gram matrix, the largest first. The vectors have an entry for each row of
        `X_fit_`.
    kernel_ : Kernel
        The fitted kernel. It is absent for "precomputed".
    gamma_ : float
        The value of `gamma`, or 1 / n_features if that is None. It is absent for a kcore kernel.
    X_fit_ : same kind as X
        The training rows, or the landmarks.
    X_transformed_fit_, dual_coef_ : ndarray
        With `fit_inverse_transform`: the training rows' coordinates, and the regression's coefficients.
    method_ : str
        The method that `kcore.eigenpairs` used, or "landmarks".
    n_iter_ : int
        The number of products that Lanczos' method took, or 0 for a direct decomposition.
    residual_ : float
        The relative residual that was reached.

    Examples
    --------
    >>> import kcore as kc
    >>> KernelPCA(kc.Linear(), 1).fit([[0], [1], [5]]).transform([[4]])
    array([[2.]])
    """

    _NAMES = (*DropIn._NAMES, "cosine")
    _FITTED = (*DropIn._FITTED, "gamma_", "_inverse", "_on_landmarks", "X_transformed_fit_", "dual_coef_")
    _inverse: KernelRidge | None = None
    #: The coefficients of a row's kernel values in its coordinates, and the constants.
    _on_landmarks: tuple[np.ndarray, np.ndarray] | None = None

    @leading("n_components")
    def __init__(
        self,
        kernel: Any = None,
        n_components: int | None = None,
        *,
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        remove_zero_eig: bool = False,
        method: str = "auto",
        tol: float = _TOL,
        max_iter: int | None = None,
        eigen_solver: str = "auto",
        iterated_power: int | str = "auto",
        random_state: Any = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        landmarks: int | None = None,
        progress: bool = False,
    ) -> None:
        self.kernel, self.n_components, self.method, self.tol = kernel, n_components, method, tol
        self.gamma, self.degree, self.coef0, self.kernel_params = gamma, degree, coef0, kernel_params
        self.alpha, self.fit_inverse_transform, self.remove_zero_eig = alpha, fit_inverse_transform, remove_zero_eig
        self.max_iter, self.eigen_solver, self.iterated_power = max_iter, eigen_solver, iterated_power
        self.random_state, self.copy_X, self.n_jobs = random_state, copy_X, n_jobs
        self.landmarks, self.progress = landmarks, progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the principal axes. y is ignored."""
        self._forget_fit()
        self._check_own_arguments()
        with threads_for(self.n_jobs):
            training = self._read_fit(X)
            originals = self._originals(training) if self.fit_inverse_transform else None
            if landmarked := self._landmarked(training, is_centered=True):
                rows, (values, vectors) = landmarked.basis.landmarks, self._eigenpairs_on(landmarked, training)
                rows = training.given.data if self._form == "precomputed" else rows
            else:
                kernel, given, is_precomputed = training.kernel, training.given, self._form == "precomputed"
                rows = kept_rows(kernel, given, training.rows) if self.copy_X else given.data
                gram = Gram(kernel, training.present.data if is_precomputed else rows, will_be_centered=True)
                values, vectors = self._eigenpairs(gram, is_precomputed and getattr(X, "dtype", None) == np.float32)
            self.eigenvalues_, self.eigenvectors_, self._n_features_out = values, vectors, len(values)
            if originals is not None:
                self._fit_inverse(originals, training, landmarked)
        if not isinstance(self.kernel, Kernel) and hasattr(self, "n_features_in_"):
            self.gamma_ = 1 / self.n_features_in_ if self.gamma is None else self.gamma
        self._keep_rows(rows)
        return self

    def _check_own_arguments(self) -> None:
        for name in ("n_components", "max_iter"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        for name in ("fit_inverse_transform", "remove_zero_eig", "copy_X"):
            check_flag(name, getattr(self, name))
        if self.tol != 0:
            check_number("tol", self.tol, FRACTION)
        check_number("alpha", self.alpha, NON_NEGATIVE)
        check_choice("method", self.method, METHODS)
        check_choice("eigen_solver", self.eigen_solver, _EIGEN_SOLVERS)
        if self.eigen_solver == "dense" and self.method not in ("auto", "dense"):
            raise ValueError(f"eigen_solver='dense' stores the whole matrix, which method={self.method!r} does not")

    def _originals(self, training: Training) -> np.ndarray:
        if self._form == "precomputed":
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel: there are no rows to go back to")
        if training.on_dask is not None:
            raise ValueError("fit_inverse_transform regresses on all of X, which must be in memory, not a Dask array")
        return _numbers_of(training.present)

    def _features_of(self, gram: Gram) -> LinearFeatures | None:
        return gram.narrow_features(self.method)

    def _eigenpairs_on(self, landmarked: Landmarked, training: Training) -> tuple[np.ndarray, np.ndarray]:
        rows, basis, _, gram, indices = landmarked
        wanted = None if self.n_components is None else min(int(self.n_components), rows.n_rows)
        found = principal_components(rows, basis, wanted)
        noise = rows.n_rows / gram.n_rows * centering_noise(gram.bound.diagonal())
        has_variance = _has_variance(found.values, gram, noise, is_reported=False)
        kept = has_variance if wanted is None or self.remove_zero_eig else slice(None)
        coefficients, offsets = ((each * has_variance)[..., kept] for each in (found.coefficients, found.offsets))
        if self._form == "precomputed":
            coefficients = with_zeros(coefficients, training.rows[indices], len(training.given))
        self.method_, self.n_iter_, self.residual_ = "landmarks", 0, found.residual
        self._on_landmarks = coefficients, offsets
        vectors = found.coordinates / np.sqrt(np.where(has_variance, found.values, np.inf))
        return np.where(has_variance, found.values, 0)[kept], vectors[:, kept]

    def _eigenpairs(self, gram: Gram, is_rounded: bool) -> tuple[np.ndarray, np.ndarray]:
        """A matrix `is_rounded` if it was computed in float32."""
        wanted = None if self.n_components is None else min(int(self.n_components), gram.n_rows)
        method, drops_zeros = "dense" if self.eigen_solver == "dense" else self.method, self.remove_zero_eig
        if features := gram.narrow_features(method):
            values, vectors, means, axes, self.residual_ = primal.principal_components(features, wanted)
            kept = values > 0 if drops_zeros else slice(None)
            self.method_, self.n_iter_, self._on_columns = "dense", 0, (means, axes[:, kept])
            return values[kept], vectors[:, kept]
        n, tol, max_iter = wanted or gram.n_rows, self.tol or _TOL, self.max_iter or _MAX_ITER
        self._warn_if_long(gram, lambda: gram.costs.eigenpairs(method_to_decompose(gram, n, method, tol), n))
        found, self._means = eigenpairs_of_gram(gram, n, True, method, tol, max_iter, progress=self.progress)
        if self._form in ("precomputed", "function"):
            _refuse_negative(found.values, 5e-3 if is_rounded else 1e-5)  # the fractions that scikit-learn allows
        noise = centering_noise(self._means)
        has_variance = _has_variance(found.values, gram, noise, noise > NEGLIGIBLE * found.values.max(initial=0))
        if is_rounded:
            has_variance &= found.values > _EPS_SINGLE * (2 * found.values.max(initial=0) + abs(self._means).sum() / 2)
        kept = has_variance if wanted is None or drops_zeros else slice(None)
        self.method_, self.n_iter_, self.residual_ = found.method, found.iterations, found.residual
        self._is_about_middle = True
        return np.where(has_variance, found.values, 0)[kept], found.vectors[:, kept]

    def _fit_inverse(self, originals: np.ndarray, training: Training, landmarked: Landmarked | None) -> None:
        if landmarked is None:
            coordinates = self._coordinates()
        else:
            assert self._on_landmarks is not None
            (coefficients, offsets), bound = self._on_landmarks, landmarked.basis.against(training.present)
            coordinates = bound.matmul(np.ascontiguousarray(coefficients)) + offsets
        ridge = KernelRidge(self.kernel_, self.alpha, landmarks=self.landmarks, progress=self.progress)
        try:
            self._inverse = ridge.fit(coordinates, originals)
        except (TypeError, ValueError) as error:
            error.add_note("fit_inverse_transform applies the kernel to the components, so it must accept them too.")
            raise
        self.X_transformed_fit_, self.dual_coef_ = self._inverse.X_fit_, self._inverse.dual_coef_

    def _coordinates(self) -> np.ndarray:
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit on X and return its coordinates. Unlike `transform`, an exact fit's include any White noise."""
        return self._coordinates() if self.fit(X)._on_landmarks is None else self.transform(X)

    def transform(self, X: Any) -> np.ndarray:
        """Return the coordinates of new rows. It warns if a row is outside the support of every training row."""
        self._check_fitted()
        with threads_for(self.n_jobs):
            if self._on_columns is not None:
                return self._apply_to_columns(X)
            fallback = "they all get the same coordinates"
            if self._on_landmarks is not None:
                return self._apply(X, self._on_landmarks[0], fallback) + self._on_landmarks[1]
            axes = self.eigenvectors_ / np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf))
            axes -= axes.mean(axis=0)  # which centres the new rows' values
            return self._apply(X, axes, fallback) - self._means @ axes

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Reconstruct approximate rows from their coordinates. It needs ``fit_inverse_transform=True``."""
        self._check_fitted()
        if self._inverse is None:
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True")
        coordinates = Sample("X", X).points()
        if coordinates.n_features != len(self.eigenvalues_):
            raise ValueError(
                f"X has {coordinates.n_features} columns, but there are {len(self.eigenvalues_)} components"
            )
        with threads_for(self.n_jobs):
            return self._inverse.predict(coordinates.values)


def _refuse_negative(values: np.ndarray, fraction_of_largest: float) -> None:
    if values.min(initial=0) < -fraction_of_largest * values.max(initial=0):
        raise ValueError(
            f"There are significant negative eigenvalues, down to {values.min():.3g}, so the kernel is not "
            "positive semi-definite. Ask for fewer components, or fix the matrix with kcore.repair."
        )


def _numbers_of(sample: Sample) -> np.ndarray:
    if sparse.issparse(sample.data):
        raise NotImplementedError("Inverse transform not implemented for sparse matrices: pass a dense X")
    if sample.parts is not None or sample.width is None or not sample.holds_numbers():
        raise ValueError("fit_inverse_transform regresses on the columns of X, so all of them must be numbers")
    return sample.points().dense()


def _has_variance(values: np.ndarray, gram: Gram, noise: float, is_reported: bool) -> np.ndarray:
    """Which eigenvalues are more than rounding error. Dividing by the root of any other would magnify that.

    If the noise `is_reported`, the solver has warned of it already.
    """
    has_variance = values > NEGLIGIBLE * values.max(initial=0) + noise
    if not is_reported and not has_variance[: gram.n_rows - 1].all() and (ratio := gram.ratio_of_scales()) > 1e5:
        warn(
            f"The components from number {np.argmin(has_variance) + 1} on count as 0, but rounding may have swamped "
            f"them: the columns' scales differ by a factor of {ratio:.1g}, which the kernel squares. Scale the data.",
            RuntimeWarning,
        )
    return has_variance
