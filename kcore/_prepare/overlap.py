"""Whether writing a result would overwrite an argument."""

from collections.abc import Iterator, Mapping
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._prepare.libraries import is_array_like
from kcore._prepare.tables import as_column, as_table

_SCALARS = (float, int, str, bytes, np.generic, type(None))


def check_no_overlap(out: Any, arguments: Mapping[str, Any]) -> None:
    if not isinstance(out, np.ndarray):
        return
    for name, data in arguments.items():
        is_numbers = type(data) is np.ndarray and not data.dtype.hasobject
        for array in [data] if is_numbers else [] if data is None else _arrays_in(name, data):
            if np.shares_memory(out, array):
                raise ValueError(f"out shares memory with {name}, which would be overwritten; pass a separate array")


def _arrays_in(name: str, data: Any) -> Iterator[np.ndarray]:
    """Views of the memory that the data may share with an array, however deep in containers it is."""
    waiting, seen = [data], {}
    while waiting:
        item = waiting.pop()
        if isinstance(item, _SCALARS) or id(item) in seen:
            continue
        seen[id(item)] = item  # holding the item stops its id from being reused
        if isinstance(item, np.ndarray) and item.dtype != object:
            yield item
        elif isinstance(item, np.ndarray):
            waiting.append(item.ravel().tolist())
        elif sparse.issparse(item):
            waiting.append(getattr(item, "data", None))
        elif isinstance(item, Mapping):
            waiting += item.values()
        elif isinstance(item, list | tuple):
            if not all(issubclass(kind, _SCALARS) for kind in set(map(type, item))):
                waiting += item
        elif isinstance(item, memoryview) or is_array_like(item):
            waiting += _views(name, item)


def _views(name: str, data: Any) -> list[Any]:
    if (table := as_table(name, data)) is not None:
        return [column.to_native() for column in table.values()]
    column = as_column(data)
    if not isinstance(column, nw.Series):
        return [np.asarray(data)]
    if not (column.dtype.is_float() or column.dtype == nw.Object):
        return []
    return [np.asarray(chunk) for chunk in getattr(data, "chunks", [data])]
