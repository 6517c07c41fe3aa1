"""Some rows of any input, in the form that it came in."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._prepare.numbers import as_csr
from kcore._prepare.sample import Sample
from kcore._prepare.tables import as_frame_or_series


def take_rows(sample: Sample, rows: np.ndarray) -> Any:
    """Copy these rows. A kernel must have read the sample first, to tell a tuple of inputs from a tuple of rows."""
    if sample.parts is not None:
        return tuple(take_rows(part, rows) for part in sample.parts)
    if sample.is_records and not sample.is_objects:  # fill in every key, or the chosen rows could lack a column
        return [{label: sample.data[row].get(label) for label in sample.labels or ()} for row in rows.tolist()]
    return take(sample.data, rows) if sample.is_objects else take_cells(sample.data, rows)


def take_cells(data: Any, rows: np.ndarray) -> Any:
    """Like `take`, but rows that are lists or arrays are copied too. Other objects are shared with the caller."""
    taken = take(data, rows)
    if not isinstance(taken, list):
        return taken
    return [row.copy() if isinstance(row, list | np.ndarray) else row for row in taken]


def take(data: Any, rows: np.ndarray) -> Any:
    """A copy of these rows of one array, table or list."""
    if sparse.issparse(data):
        return as_csr(data)[rows]
    if isinstance(data, Mapping):
        return {label: take(column, rows) for label, column in data.items()}
    frame = as_frame_or_series(data)
    if isinstance(frame, nw.DataFrame | nw.Series):
        return frame[rows].to_native()
    if hasattr(data, "__array__"):
        return np.asanyarray(data)[rows]
    items = data if isinstance(data, list | tuple) else list(data)
    return [items[row] for row in rows.tolist()]
