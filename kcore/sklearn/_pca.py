"""Kernel principal components."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from kcore._inputs.rows import take_rows
from kcore._solvers.eigen import eigenpairs
from kcore._solvers.gram import Gram
from kcore.kernels._base import Kernel
from kcore.kernels._counts import check_count
from kcore.sklearn._training import KernelEstimator

# An eigenvalue under this share of the largest is rounding error, which dividing by its root would magnify.
_NEGLIGIBLE = 1e-12


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """Coordinates along the axes of most variance in feature space. The matrix need not fit in memory.

    Parameters
    ----------
    kernel : Kernel, optional
        Linear by default. X is whatever it takes, tables and strings too. A copy is fitted on the training rows.
    n_components : int, optional
        At most the number of rows. Those without variance are columns of zeros. None keeps all with variance,
        which needs the whole matrix.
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
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        sample = self._read_training(X)
        n_rows = len(sample)
        training = take_rows(sample, np.arange(n_rows))
        means = Gram(self.kernel_, training).matrix("operator") @ np.full(n_rows, 1 / n_rows)
        wanted = min(self.n_components or n_rows, n_rows)
        found = eigenpairs(self.kernel_, training, wanted, center=True, method=self.method, tol=self.tol)

        # Centring cancels the mean, and leaves its rounding errors behind.
        floor = _NEGLIGIBLE * found.values.max(initial=0) + 4 * np.finfo(float).eps * np.abs(means).sum()
        has_variance = found.values > floor
        kept = has_variance if self.n_components is None else slice(None)
        self.eigenvalues_, self.eigenvectors_ = np.where(has_variance, found.values, 0)[kept], found.vectors[:, kept]
        self.method_, self.n_iter_, self.residual_ = found.method, found.iterations, found.residual
        self._means, self._n_features_out = means, len(self.eigenvalues_)
        self.X_fit_ = training
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """The training rows' coordinates. Unlike `transform`, they include the noise of any White part."""
        self.fit(X)
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def transform(self, X: Any) -> np.ndarray:
        """The coordinates of new rows. It warns of rows outside the support of every training row."""
        self._check_fitted()
        axes = self.eigenvectors_ / np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf))
        axes -= axes.mean(axis=0)  # which centres the new rows' values
        return self._apply(X, axes, "they all get the same coordinates") - self._means @ axes
