"""The Gram matrix as a step of a pipeline."""

from typing import Any, Self

import numpy as np

from kcore._bound import BoundKernel
from kcore._matrix.centering import center_rows, center_square, column_means
from kcore._matrix.repairing import Method, fit_repair
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.sklearn._training import RowsTransformer


class GramTransformer(RowsTransformer):
    """Turns X into K(X, X_train), for an estimator with ``kernel="precomputed"`` after it.

    The kernel is fitted on each training fold, and sees the data as given: with its column names, missing values and
    strings.

    Parameters
    ----------
    kernel : Kernel
        The kernel to evaluate.
    sparse : bool
        Return CSR, for a kernel with exact zeros.
    center : bool
        Subtract the training rows' mean in feature space.
    repair : {"clip", "flip", "shift"}, optional
        Make the training matrix positive semi-definite, as `kcore.repair` does, and transform new rows consistently.

    Attributes
    ----------
    kernel_ : Kernel
        The fitted copy of the kernel.
    X_fit_ : same kind as X
        A copy of the training data.

    Examples
    --------
    >>> from kcore import Linear
    >>> GramTransformer(Linear()).fit([[1], [2]]).transform([[10]])
    array([[10., 20.]])
    """

    means_: np.ndarray | None
    row_map_: np.ndarray | None

    def __init__(
        self, kernel: Kernel, sparse: bool = False, center: bool = False, repair: Method | None = None
    ) -> None:
        self.kernel, self.sparse, self.center, self.repair = kernel, sparse, center, repair

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of X, and fit a copy of the kernel on it. y is ignored."""
        if self.center or self.repair is not None:
            self.fit_transform(X)
        else:
            self._fit_kernel(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit on X and return its Gram matrix.

        Unlike `fit(X).transform(X)`, the result includes the noise of a `White` part and the shift of `repair="shift"`.
        """
        self._fit_kernel(X)
        K: Any
        if not self.center:
            K = self.kernel_.sparse(self.X_fit_) if self.sparse else self.kernel_(self.X_fit_)
        else:
            self._is_about_middle = True
            given = BoundKernel.of(self.kernel_, self.X_fit_)
            K = (moved := self._as_fitted(given)).dense()
            self._means = column_means(K)
            self.means_ = self._means if moved is given else given.in_float64().row_means()
            K = center_square(K).astype(K.dtype, copy=False)
        if self.repair is not None:
            K, self.row_map_ = fit_repair(K, self.repair)
        return K

    def transform(self, X: Any) -> Any:
        """Return K(X, X_train), centred and repaired as the training matrix was."""
        self._check_fitted()
        if self.sparse:
            return self._against_training(X).sparse()
        queries = self._queries(X)
        K = None if queries is None else queries.values(X, about_middle=self._is_about_middle)
        K = rows = self._as_fitted(self._against_training(X)).dense() if K is None else K
        if self.means_ is not None:
            rows = center_rows(rows, self._means)
        if self.row_map_ is not None:
            rows = rows @ self.row_map_
        return rows.astype(K.dtype, copy=False)

    def _fit_kernel(self, X: Any) -> None:
        if self.sparse and (self.center or self.repair not in (None, "shift")):
            raise ValueError("centring, clipping and flipping make a matrix dense, so they can't go with sparse=True")
        sample = self._keep_training(X)
        self.means_ = self.row_map_ = None
        guarantees = BoundKernel.of(self.kernel_, sample).guarantees
        if self.repair is None and not (guarantees.psd or (self.center and guarantees.cpd)):
            warn(
                "The kernel is not known to be positive semi-definite, which most estimators assume. "
                f"repair='clip' makes its matrix so.\n{self.kernel_.explain(sample.width)}"
            )
