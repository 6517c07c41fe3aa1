"""Copies of data and of kernels, which nothing that their first owner does can change."""

from typing import Any

import numpy as np

from kcore._prepare.rows import take

_SCALARS = frozenset({float, int, bool, str, bytes, type(None)})


def copied(value: Any) -> Any:
    """Containers, arrays, frames, graphs, kernels and models are copied. Functions and other objects are shared."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind in (list, tuple):
        return kind(value if _SCALARS.issuperset(map(type, value)) else map(copied, value))
    if kind is dict:
        return {key: copied(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype == object and not np.ma.isMaskedArray(value):
        return np.fromiter(map(copied, value.flat), object, value.size).reshape(value.shape)
    if hasattr(kind, "get_params") and hasattr(value, "__dict__"):
        twin = object.__new__(kind)
        # A kernel's fit is replaced, never changed.
        twin.__dict__ = {name: item if name == "_fitted" else copied(item) for name, item in vars(value).items()}
        return twin
    if isinstance(value, np.memmap):
        return np.array(value)
    if callable(getattr(kind, "copy", None)):
        return value.copy()
    # Other libraries' tables and arrays can be views of a NumPy array too.
    is_rows = np.iterable(value) and (hasattr(value, "columns") or hasattr(value, "__array__"))
    return take(value, np.arange(len(value))) if is_rows and hasattr(value, "__len__") else value
