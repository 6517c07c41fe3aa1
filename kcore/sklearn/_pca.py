"""Kernel principal components."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from kcore._kernel.base import Kernel
from kcore._kernel.counts import check_count
from kcore._kernel.parameters import FRACTION, check_number
from kcore._prepare.rows import take_rows
from kcore._solvers import primal
from kcore._solvers.eigen import NEGLIGIBLE, centering_noise, eigenpairs_of_gram
from kcore._solvers.gram import Gram
from kcore._warnings import warn
from kcore.sklearn._training import KernelEstimator


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """Coordinates along the axes of most variance in feature space. The matrix need not fit in memory.

    Parameters
    ----------
    kernel : Kernel, optional
        Linear by default. X is whatever it takes, tables and strings too. A copy is fitted on the training rows.
    n_components : int, optional
        At most the number of rows. Those without variance are columns of zeros. None keeps all with variance,
        which needs the whole matrix, unless the kernel is linear and X has few columns.
    method, tol
        As in `kcore.eigenpairs`.

    Attributes
    ----------
    eigenvalues_, eigenvectors_ : ndarray
        Of the centred Gram matrix, the largest first.
    kernel_ : Kernel
    X_fit_
        A copy of the training rows.
    method_, n_iter_, residual_
        What `kcore.eigenpairs` reported.

    Examples
    --------
    >>> import kcore as kc
    >>> KernelPCA(kc.Linear(), 1).fit([[0], [1], [5]]).transform([[4]])
    array([[2.]])
    """

    def __init__(
        self, kernel: Kernel | None = None, n_components: int | None = None, *, method: str = "auto", tol: float = 1e-8
    ) -> None:
        self.kernel, self.n_components, self.method, self.tol = kernel, n_components, method, tol

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes. y is ignored."""
        wanted = None if self.n_components is None else check_count("n_components", self.n_components)
        check_number("tol", self.tol, FRACTION)
        sample = self._read_training(X)
        training, wanted = take_rows(sample, np.arange(len(sample))), wanted and min(wanted, len(sample))
        gram = Gram(self.kernel_, training, will_be_centered=True)
        if gram.prefers_columns(self.method):
            values, vectors, means, axes, self.residual_ = primal.principal_components(gram.given_plan, wanted)
            self.method_, self.n_iter_, self._on_columns = "dense", 0, (means, axes)
        else:
            found, self._means = eigenpairs_of_gram(gram, wanted or len(sample), True, self.method, self.tol)
            has_variance = _has_variance(found.values, gram, centering_noise(self._means))
            kept = has_variance if wanted is None else slice(None)
            values, vectors = np.where(has_variance, found.values, 0)[kept], found.vectors[:, kept]
            self.method_, self.n_iter_, self.residual_ = found.method, found.iterations, found.residual
            self._is_about_middle = True
        self.eigenvalues_, self.eigenvectors_, self._n_features_out = values, vectors, len(values)
        self.X_fit_ = training
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """The training rows' coordinates. Unlike `transform`, they include the noise of any White part."""
        self.fit(X)
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def transform(self, X: Any) -> np.ndarray:
        """The coordinates of new rows. It warns of rows outside the support of every training row."""
        self._check_fitted()
        if self._on_columns is not None:
            return self._apply_to_columns(X)
        axes = self.eigenvectors_ / np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf))
        axes -= axes.mean(axis=0)  # which centres the new rows' values
        return self._apply(X, axes, "they all get the same coordinates") - self._means @ axes


def _has_variance(values: np.ndarray, gram: Gram, noise: float) -> np.ndarray:
    """Which eigenvalues are more than rounding error. Dividing by the root of any other would magnify that."""
    negligible = NEGLIGIBLE * values.max(initial=0)
    has_variance = values > negligible + noise
    is_reported = noise > negligible  # by eigenpairs
    if not is_reported and not has_variance[: gram.n_rows - 1].all() and (ratio := gram.ratio_of_scales()) > 1e5:
        warn(
            f"The components from number {np.argmin(has_variance) + 1} on count as 0, but rounding may have swamped "
            f"them: the columns' scales differ by a factor of {ratio:.1g}, which the kernel squares. Scale the data.",
            RuntimeWarning,
        )
    return has_variance
