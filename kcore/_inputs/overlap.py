"""Whether writing a result would overwrite an argument."""

from collections.abc import Iterator, Mapping
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._inputs.tables import as_frame_or_series

_HOLD_NO_ARRAY = frozenset({float, int, bool, str, type(None)})


def check_apart(out: Any, arguments: Mapping[str, Any]) -> None:
    for name, data in arguments.items() if isinstance(out, np.ndarray) else ():
        if any(np.shares_memory(out, array) for array in _arrays_in(data)):
            raise ValueError(f"out shares memory with {name}, which would be overwritten; pass a separate array")


def _arrays_in(data: Any) -> Iterator[np.ndarray]:
    """Views of the memory that the data may share with an array, however deep in containers it is."""
    waiting, seen = [data], {}
    while waiting:
        item = waiting.pop()
        if type(item) in _HOLD_NO_ARRAY or id(item) in seen:
            continue
        seen[id(item)] = item  # which keeps its id its own
        if isinstance(item, np.ndarray) and item.dtype != object:
            yield item
        elif isinstance(item, np.ndarray):
            waiting += item.flat
        elif sparse.issparse(item):
            waiting.append(getattr(item, "data", None))
        elif isinstance(item, list | tuple | Mapping):
            waiting += item.values() if isinstance(item, Mapping) else item
        elif isinstance(item, memoryview) or hasattr(item, "__array__"):
            waiting += _views(item)


def _views(data: Any) -> list[Any]:
    frame = as_frame_or_series(data)
    if isinstance(frame, nw.DataFrame):
        return [column.to_native() for column in frame.iter_columns()]
    if not isinstance(frame, nw.Series):
        return [np.asarray(data)]
    if not (frame.dtype.is_float() or frame.dtype == nw.Object):
        return []
    return [np.asarray(chunk) for chunk in getattr(data, "chunks", [data])]
