"""The Gram matrix as a step of a pipeline."""

import copy
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kcore._inputs.sample import Sample
from kcore._matrix.centering import center_rows, center_square, column_means
from kcore._matrix.repairing import Method, fit_repair
from kcore.kernels._base import Kernel
from kcore.kernels._parametrized import as_part


class GramTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns X into K(X, X_train), for an estimator with ``kernel="precomputed"`` after it.

    The kernel is fitted on each training fold, and sees the data as given: column names, gaps and strings.

    Parameters
    ----------
    kernel : Kernel
    sparse : bool
        Return CSR, for a kernel with exact zeros.
    center : bool
        Subtract the training rows' mean in feature space.
    repair : {"clip", "flip", "shift"}, optional
        Make the training matrix positive semi-definite, as `kcore.repair` does, and treat new rows to match.

    Attributes
    ----------
    kernel_ : Kernel
        The fitted copy.
    X_fit_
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
        if self.center or self.repair is not None:
            self.fit_transform(X)
        else:
            self._fit_kernel(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The Gram matrix of X. Unlike ``fit(X).transform(X)``, it includes White's noise and any shift."""
        self._fit_kernel(X)
        K: Any = self.kernel_.sparse(self.X_fit_) if self.sparse else self.kernel_(self.X_fit_)
        if self.center:
            self.means_ = column_means(K)
            K = center_square(K).astype(K.dtype, copy=False)
        if self.repair is not None:
            K, self.row_map_ = fit_repair(K, self.repair)
        return K

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        # With the training data first, its column order is the one that per-feature parameters follow.
        if self.sparse:
            return self.kernel_.sparse(self.X_fit_, X).T.tocsr()
        K = rows = self.kernel_(self.X_fit_, X).T
        if self.means_ is not None:
            rows = center_rows(rows, self.means_)
        if self.row_map_ is not None:
            rows = rows @ self.row_map_
        return rows.astype(K.dtype, copy=False)

    def _fit_kernel(self, X: Any) -> None:
        if self.sparse and (self.center or self.repair not in (None, "shift")):
            raise ValueError("centring, clipping and flipping make a matrix dense, so they can't go with sparse=True")
        kernel = as_part("GramTransformer's kernel", self.kernel)
        self.X_fit_ = copy.deepcopy(self._checked(X, reset=True))
        self.kernel_ = kernel.fit(self.X_fit_)
        self.means_ = self.row_map_ = None
        self.n_samples_fit_ = len(kernel.diag(self.X_fit_))  # which also refuses bad data now, not at transform
        width = Sample("X", self.X_fit_).width
        guarantees = kernel._guarantees(width)
        if self.repair is None and not (guarantees.psd or (self.center and guarantees.cpd)):
            warnings.warn(
                "The kernel is not known to be positive semi-definite, which most estimators assume. "
                f"repair='clip' makes its matrix so.\n{kernel.explain(width)}",
                stacklevel=3,
            )

    def _checked(self, X: Any, reset: bool) -> Any:
        """Plain numbers get scikit-learn's own checks. Tables and objects are left to the kernel."""
        is_plain = Sample("X", X).table is None and not isinstance(X, tuple)
        if is_plain and self.kernel.requires_vector_input:
            return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32])
        if reset and hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True)
        return X

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
