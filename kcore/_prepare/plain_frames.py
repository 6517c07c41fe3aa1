"""Converts pandas and polars frames of numbers to arrays, without a slow Python step for each column."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from kcore._prepare.headers import STORED_INDEX, UNNAMED, separator_in

_SPECIAL_NAMES = STORED_INDEX | UNNAMED
_NUMPY_TYPES = {type(np.dtype(code)): np.dtype(code).name for code in "?efd" + np.typecodes["AllInteger"]}
# The polars types that convert to one NumPy array in any combination.
_POLARS_TYPES = {"Boolean": "bool"} | {
    name: name.lower()
    for name in ("Float32", "Float64", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32")
}


def is_plain_frame(data: Any) -> bool:
    """Whether the data is a pandas or polars frame with no repeated column name."""
    return is_polars_dataframe(data) or (is_pandas_dataframe(data) and data.columns.is_unique)


def column_names(frame: Any) -> list[Hashable]:
    return np.asarray(frame.columns, object).tolist() if is_pandas_dataframe(frame) else frame.columns


def number_types(frame: Any, lists_precisions: bool = False) -> set[str]:
    """NumPy's names for the types of a frame's columns, or an empty set if `as_floats` can't read them all."""
    names = set()
    if not lists_precisions and is_polars_dataframe(frame) and len(frame) and set(map(type, frame.row(0))) == {float}:
        names = {"float"}  # of any precision: looking at one row is quicker than listing the types
    elif is_polars_dataframe(frame):
        names = {_POLARS_TYPES.get(kind.__name__, "") for kind in set(map(type, frame.dtypes))}
    elif is_pandas_dataframe(frame):
        names = {_NUMPY_TYPES.get(kind, "") for kind in set(map(type, frame.dtypes.to_numpy()))}
    return set() if "" in names else names


def as_floats(frame: Any, types: set[str]) -> np.ndarray | None:
    """The whole frame as one float array, or None if that can't be done. It is float32 only if every column is."""
    if not types:
        return None
    is_mixed = len(types) > 1  # where pandas would give objects for bools beside numbers
    array = frame.to_numpy(np.float64) if is_mixed and is_pandas_dataframe(frame) else frame.to_numpy()
    dtype = np.float32 if array.dtype.char == "f" and not is_mixed else np.float64
    return np.require(array, dtype, ["C", "A"]) if array.dtype.kind in "biuf" else None


def plain_column(frame: Any, label: Any) -> np.ndarray | list[Any] | None:
    """A column of ordinary numbers or text, and otherwise None. Wrapping it in narwhals would double a query's time."""
    if is_pandas_dataframe(frame):
        column = frame[label]
        if type(column.dtype) in _NUMPY_TYPES:
            return column.to_numpy()
        return column.tolist() if column.dtype.name in ("object", "str") else None
    if not is_polars_dataframe(frame):
        return None
    column = frame.get_column(label)
    if (kind := type(column.dtype).__name__) in _POLARS_TYPES and not column.null_count():
        return column.to_numpy()
    return column.to_list() if kind == "String" else None


def as_arrays(X: Any, Y: Any, picks_columns: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """Two plain frames with the same columns as arrays.

    None if their names or types might need more: another order, a column left out, a warning or an error.
    """
    if type(X) is not type(Y) or not is_plain_frame(X):
        return None
    if is_pandas_dataframe(X):  # listing the names is slow
        is_alike, is_special = X.columns.equals(Y.columns), any(name in X for name in _SPECIAL_NAMES)
    else:
        labels = X.columns
        is_alike, is_special = Y is X or labels == Y.columns, not _SPECIAL_NAMES.isdisjoint(labels)
    if is_special or not is_alike or (X.shape[1] == 1 and separator_in(column_names(X))):
        return None
    arrays = []
    for frame in [X] if Y is X else [X, Y]:
        types = number_types(frame, lists_precisions=picks_columns)
        array = as_floats(frame, types)
        if array is None or (len(types) > 1 and "float32" in types):  # kcore.pairwise may keep such a mixture float32
            return None
        if types & {"int64", "uint64"} and max(array.max(), -array.min()) >= 2**53:  # possibly rounded
            return None
        arrays.append(array)
    return arrays[0], arrays[-1]
