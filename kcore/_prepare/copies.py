"""Copies of data and kernels that later changes to the originals can't affect."""

import copy
from collections import deque
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from scipy import sparse

from kcore._prepare.libraries import is_array_like
from kcore._prepare.tables import as_frame_or_series, is_dict

_SCALARS = frozenset({float, int, bool, str, bytes, type(None), *np.sctypeDict.values()} - {np.void})


def copied(value: Any, is_data: bool = False) -> Any:
    """Containers, arrays, frames, graphs, kernels and models are copied. Functions and other objects are shared.

    `is_data` marks a whole argument or column, whose container may be replaced by a plainer one. A row keeps its type.
    """
    kind = type(value)
    if kind in _SCALARS:
        return value
    if is_data and kind is tuple:  # perhaps one input for each part of a kernel
        return tuple(copied(item, isinstance(item, Mapping | tuple)) for item in value)
    if kind in (list, tuple, deque):
        return kind(value if _SCALARS.issuperset(map(type, value)) else map(copied, value))
    if isinstance(value, dict) and not sparse.issparse(value):
        twin: Any = copy.copy(value)
        for key, item in value.items():
            twin[key] = copied(item, is_data)
        return twin
    if is_data and is_dict(value):
        return copied(dict(value), is_data)
    if is_pandas_series(value) and value.dtype == object:
        return kind(copied(value.to_numpy()), value.index, object, value.name)
    if is_pandas_dataframe(value):
        twin = value.copy()
        for position in np.flatnonzero(value.dtypes.to_numpy() == np.dtype(object)):
            twin.isetitem(position, copied(value.iloc[:, position]))
        return twin
    if kind is np.ndarray and value.dtype == object:
        return np.fromiter(map(copied, value.flat), object, value.size).reshape(value.shape)
    if hasattr(kind, "get_params") and hasattr(value, "__dict__"):  # a kernel, or a model in scikit-learn's style
        twin = object.__new__(kind)
        # A kernel's fit is never changed in place, so it can be shared.
        twin.__dict__ = {name: item if name == "_fitted" else copied(item) for name, item in vars(value).items()}
        return twin
    if isinstance(value, np.memmap):
        return np.array(value)
    if callable(getattr(kind, "copy", None)):
        return value.copy()
    # Other libraries' tables and arrays can be views of a NumPy array too.
    if isinstance(frame := as_frame_or_series(value), nw.DataFrame | nw.Series):
        return frame[np.arange(len(frame))].to_native()
    return np.asanyarray(value).copy() if is_data and is_array_like(value) else value


def is_plain(data: Any) -> bool:
    """Whether an argument holds only numbers and text, alone or in sequences. Those are always copied."""
    if sparse.issparse(data):
        return True
    if isinstance(data, dict):
        return all(map(is_plain, data.values()))
    data = as_frame_or_series(data)
    if isinstance(data, nw.DataFrame):
        return all(map(is_plain, data.iter_columns()))
    if isinstance(data, nw.Series):
        return data.dtype != nw.Object or _is_plain_cell(data.to_list())
    return _is_plain_cell(data)


def _is_plain_cell(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype != object or all(map(_is_plain_cell, value.flat))
    if type(value) in (list, tuple, set, frozenset):
        return all(map(_is_plain_cell, value))
    return type(value) in _SCALARS or sparse.issparse(value)
