"""What the estimators share: they keep their training rows, and multiply new rows' kernel values by weights."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from kcore._inputs.long_integers import EXACT_LIMIT, warn_if_rounded
from kcore._inputs.numbers import Source, as_csr, has_masked_rows
from kcore._inputs.pair import Pair
from kcore._inputs.sample import Sample
from kcore._plan import origin
from kcore._plan.plan import Plan
from kcore._sinks.operator import KernelOperator
from kcore._solvers import primal
from kcore._solvers.gram import check_kernel, read_rows
from kcore._warnings import warn
from kcore.kernels._base import Kernel
from kcore.kernels.combinators import On
from kcore.kernels.dot_product import Linear


class KernelEstimator(BaseEstimator):
    kernel: Kernel | None
    #: Whether the fit took the kernel's inner products about the middle of the training rows.
    _is_about_middle = False
    #: For a linear kernel that was solved on its columns: their means, and the weights of what is left.
    _on_columns: tuple[np.ndarray, np.ndarray] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read_training(self, X: Any) -> Sample:
        """Set `kernel_` and the features' names and number."""
        for name in ("X_fit_", "_is_about_middle", "_on_columns"):  # a failed fit must leave no mixture of old and new
            self.__dict__.pop(name, None)
        kernel = Linear() if self.kernel is None else self.kernel
        check_kernel(kernel)
        X = _checked(kernel, X)
        self.kernel_ = kernel._copy().fit(X)
        sample = read_rows(self.kernel_, "X", X)
        if len(sample) == 0:
            raise ValueError("X has no rows")
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if sample.is_objects or sample.width is None or isinstance(sample.data, dict | tuple):
            return sample
        if not sample.is_records:
            validate_data(self, sample.data, skip_check_array=True)
        self.n_features_in_ = sample.width  # scikit-learn doesn't know every kind of table
        if sample.labels and all(isinstance(label, str) for label in sample.labels):
            self.feature_names_in_ = np.array(sample.labels, object)
        return sample

    def _against_training(self, X: Any) -> Pair:
        """The training rows go first, since the first argument sets the order of a table's columns."""
        training, new = Sample("the training data", self.X_fit_), Sample("X", _checked(self.kernel_, X))
        # Two tables are matched by name, and only the kernel knows whether a list's items are features.
        are_tables = training.table is not None and new.table is not None
        is_for_kernel = are_tables or isinstance(new.data, list | tuple | dict)
        if hasattr(self, "n_features_in_") and not is_for_kernel and new.width is not None:
            validate_data(self, new.data, reset=False, skip_check_array=True)
        return Pair(training, new, is_one_sample=False)

    def _apply(self, X: Any, weights: np.ndarray, fallback: str) -> np.ndarray:
        """k(X, training rows) @ weights. `fallback` says what becomes of a row that no training row reaches."""
        plan, support = self.kernel_._plan_and_support(self._against_training(X))
        operator = KernelOperator(self._as_fitted(plan).in_float64(), support)
        if support is None:
            return operator.rmatmat(weights)
        product = operator.rmatmat(np.column_stack([weights, np.ones(len(weights))]))
        outside = np.flatnonzero(~product.any(axis=1))
        if len(outside):
            warn(
                f"{len(outside)} of {len(product)} rows, the first being row {outside[0]}, are outside the support "
                f"of every training row, so {fallback}. Widen the kernel to reach them."
            )
        return np.ascontiguousarray(product[:, :-1])

    def _as_fitted(self, plan: Plan) -> Plan:
        return origin.about_middle(plan) if self._is_about_middle else plan

    def _apply_to_columns(self, X: Any) -> np.ndarray:
        assert self._on_columns is not None
        return primal.project(self.kernel_._plan(self._against_training(X)), *self._on_columns)

    def _check_fitted(self) -> None:
        check_is_fitted(self, "X_fit_")


def _checked(kernel: Kernel, X: Any) -> Any:
    """Where the kernel reads one plain array of numbers, scikit-learn's conversions and errors are expected."""
    # Under `on`, the other columns may hold anything; a tuple may be one input for each part.
    is_masked = np.ma.isMaskedArray(X) or has_masked_rows(X)  # scikit-learn would drop the masks
    is_plain = Sample("X", X).table is None and not is_masked and not isinstance(X, tuple)
    if not is_plain or not kernel.requires_vector_input or any(isinstance(part, On) for _, part in kernel._walk()):
        return X
    try:
        checked = check_array(as_csr(X) if sparse.issparse(X) else X, accept_sparse="csr", ensure_all_finite=False)
    except OverflowError:
        return X  # for the kernel to say which cell
    # Once a list or objects have become floats, the kernel can't see what was rounded.
    is_converted = isinstance(X, list) or getattr(X, "dtype", None) == np.dtype(object)
    if is_converted and checked.dtype == np.float64 and EXACT_LIMIT <= np.abs(checked).max() < np.inf:
        warn_if_rounded(Source("X"), X, None)
    return checked
