"""What the estimators share: they keep their training rows, and multiply new rows' kernel values by weights."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from kcore._bound import (
    BoundKernel,
    Queries,
    Reference,
    borrowing,
    bound_against,
    fingerprint,
    queries_of,
    read_rows,
    spot_values_of,
)
from kcore._core.rows import products_by_group
from kcore._kernel.ownership import SpotValues, holds_functions, kept_rows
from kcore._kernel.parts import fit_on, parts_of
from kcore._migrations import Versioned
from kcore._prepare.copies import copied
from kcore._prepare.headers import warnings_about
from kcore._prepare.long_integers import unrounded
from kcore._prepare.numbers import as_csr, has_masked_rows, plain_points
from kcore._prepare.sample import Sample
from kcore._prepare.tables import without_stored_index
from kcore._solvers.gram import check_kernel
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.kernels.combinators.columns import On
from kcore.kernels.dot_product import Linear
from kcore.kernels.gower.kernel import Gower
from kcore.sklearn._affine import Affine
from kcore.sklearn._times import counted_in, unit_of_times

_FEW_COLUMNS = 64  # of weights; with more, the engine's product is quicker even for a few rows


class KernelEstimator(Versioned, BaseEstimator):
    kernel: Any
    #: The attribute that holds the rows with which new ones are compared.
    _ROWS = "X_fit_"
    #: The attributes that only some fits set.
    _FITTED: tuple[str, ...] = (
        *("kernel_", "n_features_in_", "feature_names_in_"),
        *("_is_about_middle", "_on_columns", "_time_unit", "_spot_values", "_spot_kernel"),
    )
    #: Whether the fit took the kernel's inner products with the origin at the middle of the training rows.
    _is_about_middle = False
    #: For a linear kernel that was solved on its columns: their means, and the weights of the centred columns.
    _on_columns: tuple[np.ndarray, np.ndarray] | None = None
    #: The unit in which the fit counted dates and durations, if scikit-learn's rules made numbers of any.
    _time_unit: str | None = None
    _spot_values: SpotValues | None = None
    #: `kernel_` as it was when those were computed. They say nothing once the user has edited it.
    _spot_kernel: Any = None

    #: A cache of what predictions have prepared. It is a dict since predicting must not set attributes. Not pickled.
    _kept: dict[str, Any]

    @property
    def _kernel_argument(self) -> Any:
        return self.kernel

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_kept"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        parts = parts_of(self._kernel_argument) if isinstance(self._kernel_argument, Kernel) else ()
        tags.input_tags.allow_nan = any(isinstance(part, Gower) for part in parts)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._ROWS)

    def _forget_fit(self) -> None:
        """A failed fit must leave no mixture of old and new."""
        for name in (self._ROWS, *self._FITTED):
            self.__dict__.pop(name, None)
        self._kept = {}

    def _read_training(self, X: Any) -> Sample:
        """Set `kernel_` and the features' names and number."""
        self._forget_fit()
        kernel = Linear() if self._kernel_argument is None else self._kernel_argument
        check_kernel(kernel)
        sample = _checked(kernel, X)
        self.kernel_ = fit_on(copied(kernel), sample)
        read_rows(self.kernel_, "X", sample)
        if len(sample) == 0:
            raise ValueError("X has no rows")
        if sample.is_objects or sample.width is None or isinstance(sample.data, dict | tuple):
            return sample
        if not sample.is_records and sample.table is not None:
            validate_data(self, sample.data, skip_check_array=True)
        self.n_features_in_ = sample.width  # scikit-learn doesn't know every kind of table
        if sample.labels and all(isinstance(label, str) for label in sample.labels):
            self.feature_names_in_ = np.array(sample.labels, object)
        return sample

    def _read_numbers(self, X: Any, reset: bool, is_precomputed: bool = False, **options: Any) -> Any:
        """Read X by scikit-learn's rules. But rows' long integers stay whole, and times count in the fit's unit."""
        if (reset or self._fits_plainly(X)) and (plain := _as_checked(X, **options)) is not None:
            if reset:
                self.n_features_in_, self._time_unit = X.shape[1], None
            return plain
        refuse_masked_cells(X)
        if reset or getattr(X, "shape", ())[1:] != (getattr(self, "n_features_in_", None),):
            X = without_stored_index(X)
        if reset:
            self._time_unit = unit_of_times(X)
            _check_names(X)
        if self._time_unit is None:
            numbers = validate_data(self, X, reset=reset, **options)
        else:
            validate_data(self, X, reset=reset, skip_check_array=True)
            numbers = check_array(X := counted_in(self._time_unit, X), input_name="X", **options)
        return unrounded(X, numbers) if options["dtype"] is np.float64 and not is_precomputed else numbers

    def _fits_plainly(self, X: Any) -> bool:
        """Whether X is an array or sparse matrix about whose columns scikit-learn would have nothing to say."""
        state = self.__dict__
        has_width = (type(X) is np.ndarray or sparse.issparse(X)) and X.shape[1:] == (state.get("n_features_in_"),)
        return has_width and "feature_names_in_" not in state and self._time_unit is None

    def _keep_rows(self, rows: Any, is_empty: bool = False) -> None:
        """End the fit: keep the rows with which new ones are compared. They must be copies already."""
        if not is_empty and hasattr(self, "kernel_") and holds_functions(kernel := self._own_kernel()):
            self._spot_values = spot_values_of(borrowing(kernel, "the training data", self._compared(rows)))
            self._spot_kernel = (copy.copy if isinstance(self.kernel_, Kernel) else copied)(self.kernel_)
        setattr(self, self._ROWS, rows)

    def _compared(self, rows: Any) -> Any:
        """Those of the kept rows with which new ones are compared."""
        return rows

    def _own_kernel(self) -> Kernel:
        return self.kernel_

    def _reference(self) -> Reference:
        """The training rows, prepared at the first prediction."""
        known, rows = self.__dict__.setdefault("_kept", {}).get("reference"), self._compared(getattr(self, self._ROWS))
        key = self._key_of_kernel()
        if (
            known is None
            or known[1] is not rows
            or (known[0] != self._own_kernel() if key is None else known[3] != key)
        ):
            kernel = copied(self._own_kernel())
            spots = self._spot_values if self._spot_kernel == self.kernel_ else None
            reference = borrowing(kernel, "the training data", rows, spots)
            known = self._kept["reference"] = kernel, rows, reference, key
        return known[2]

    def _key_of_kernel(self) -> Any:
        """It is quicker to compare than the kernel is. None if there is none."""
        return fingerprint(self.kernel_)

    def _queries(self, X: Any) -> Queries | None:
        """What can answer X at once, if that is a few rows of plain numbers."""
        return queries_of(self._reference()) if self._fits_plainly(X) else None

    def _few_values(self, X: Any) -> np.ndarray | None:
        """k(X, training rows) in float64, or None unless X is a few rows of plain numbers."""
        queries = self._queries(X)
        return None if queries is None else queries.values(X, True, self._is_about_middle)

    def _against_training(self, X: Any) -> BoundKernel:
        bound = bound_against(self._reference(), _checked(self.kernel_, X))
        new, training = bound.samples
        # Two tables are matched by name, and only the kernel knows whether a list's items are features.
        are_tables = training.table is not None and new.table is not None
        is_for_kernel = are_tables or isinstance(new.data, list | tuple | dict)
        is_for_kernel = is_for_kernel or new.width is None or self._fits_plainly(new.data)
        if hasattr(self, "n_features_in_") and not is_for_kernel:
            validate_data(self, new.data, reset=False, skip_check_array=True)
        return bound

    def _apply(self, X: Any, weights: np.ndarray, fallback: str) -> np.ndarray:
        """k(X, training rows) @ weights. `fallback` says what becomes of a row that no training row reaches."""
        values = self._few_values(X) if weights.shape[1] <= _FEW_COLUMNS else None
        if values is not None and np.count_nonzero(values[:, 0]) == len(values):  # so all rows are within a support
            product = products_by_group(values, np.ascontiguousarray(weights.T, float), np.array([len(weights)]))[:, 0]
            if np.isfinite(product).all():
                return product
        bound = self._as_fitted(self._against_training(X).in_float64())
        if not bound.is_compact:
            product = bound.close_matmul(np.ascontiguousarray(weights, float))
            return product if np.isfinite(product).all() else bound.operator().matmat(weights)  # which warns
        product = bound.operator().matmat(np.column_stack([weights, np.ones(len(weights))]))
        outside = np.flatnonzero(~product.any(axis=1))
        if len(outside):
            warn(
                f"{len(outside)} of {len(product)} rows, the first being row {outside[0]}, are outside the support "
                f"of every training row, so {fallback}. Widen the kernel to reach them."
            )
        return np.ascontiguousarray(product[:, :-1])

    def _as_fitted(self, bound: BoundKernel) -> BoundKernel:
        return bound.about_middle() if self._is_about_middle else bound

    def _apply_to_columns(self, X: Any) -> np.ndarray:
        assert self._on_columns is not None
        if (values := self._apply_linear(X, self._on_columns, self._function_of_columns)) is not None:
            return values
        features = self._against_training(X).features()
        assert features is not None
        return features.project(*self._on_columns)

    def _function_of_columns(self) -> Affine:
        assert self._on_columns is not None
        means, weights = self._on_columns
        return Affine.about(means[:-1], weights[:-1])

    def _apply_linear(self, X: Any, source: Any, make: Callable[[], Affine | None]) -> np.ndarray | None:
        """If the kernel is the dot product and X is plain: the function that `make` derives from `source`."""
        if type(self.kernel_) is not Linear or self.kernel_.A is not None or not self._fits_plainly(X):
            return None
        known = self.__dict__.setdefault("_kept", {}).get("linear")
        if known is None or known[0] is not source or known[1] is not getattr(self, self._ROWS):
            known = self._kept["linear"] = source, getattr(self, self._ROWS), make()
        return known[2] and known[2].at(X)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # called only to raise its error


class RowsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """A transformer whose result has a column for each training row."""

    X_fit_: Any

    def _keep_training(self, X: Any) -> Sample:
        sample = self._read_training(X)
        self.n_samples_fit_ = len(sample)
        self._keep_rows(kept_rows(self.kernel_, sample, np.arange(len(sample))))
        return sample

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_names(X: Any) -> None:
    """Say what the names of a frame's columns show about the way that it was read."""
    if labels := list(getattr(X, "column_names", getattr(X, "columns", ()))):
        for message in warnings_about("X", labels):
            warn(message)


def has_masks(X: Any) -> bool:
    """Whether X is a masked array or has masked rows. scikit-learn would silently drop the masks."""
    return np.ma.isMaskedArray(X) or has_masked_rows(X)


def refuse_masked_cells(X: Any) -> None:
    if has_masks(X):
        Sample("X", X).points()  # called only to raise its error


def _as_checked(X: Any, dtype: Any = "numeric", accept_sparse: Any = False, order: Any = None, **others: Any) -> Any:
    """What `check_array` would return, if X is plain floats, and otherwise None. That takes longer than a small job."""
    if others or (points := plain_points(X, dtype is np.float64)) is None or 0 in X.shape:
        return None
    if points.is_sparse:
        if not accept_sparse:
            return None
        return type(X)(points.widened().stored) if dtype is np.float64 and X.dtype != float else X
    return points.values


def _checked(kernel: Kernel, X: Any) -> Sample:
    """Apply scikit-learn's conversions and checks, if the kernel reads one plain array of numbers."""
    # Under `on`, the other columns may hold anything; a tuple may be one input for each part.
    sample = Sample("X", X)
    is_plain = sample.table is None and not has_masks(X) and not isinstance(X, tuple)
    if not is_plain or not kernel.requires_vector_input or any(isinstance(part, On) for part in parts_of(kernel)):
        return sample
    if _as_checked(X, accept_sparse="csr") is X:
        return sample
    try:
        checked = check_array(as_csr(X) if sparse.issparse(X) else X, accept_sparse="csr", ensure_all_finite=False)
    except OverflowError:
        return sample  # for the kernel to say which cell
    return Sample("X", unrounded(X, checked) if checked.dtype == np.float64 else checked)
