"""Some rows of any input, in the form that it came in."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._prepare.copies import copied
from kcore._prepare.libraries import is_array_like
from kcore._prepare.numbers import as_csr
from kcore._prepare.sample import Sample
from kcore._prepare.tables import as_frame_or_series


def take_rows(sample: Sample, rows: np.ndarray, shares_objects: bool = False) -> Any:
    """Copy these rows. A kernel must have read the sample first, to tell a tuple of inputs from a tuple of rows."""
    if sample.parts is not None:
        return tuple(take_rows(part, rows, shares_objects) for part in sample.parts)
    if sample.is_records and not sample.is_objects:  # fill in every key, or the chosen rows could lack a column
        taken: Any = [{label: sample.data[row].get(label) for label in sample.labels or ()} for row in rows.tolist()]
    else:
        taken = take(sample.data, rows)
    return taken if shares_objects or is_numbers(taken) else copied(taken, is_data=True)


def is_numbers(data: Any) -> bool:
    """Whether it is an array or a sparse matrix that holds no objects."""
    return sparse.issparse(data) or (isinstance(data, np.ndarray) and data.dtype != object)


def take(data: Any, rows: np.ndarray) -> Any:
    """These rows of one array, table or list, in a new container. Objects in it are shared."""
    if type(data) is np.ndarray:
        return data[rows]
    if sparse.issparse(data):
        return as_csr(data)[rows]
    if isinstance(data, Mapping):
        return {label: take(column, rows) for label, column in data.items()}
    frame = as_frame_or_series(data)
    if isinstance(frame, nw.DataFrame | nw.Series):
        return frame[rows].to_native()
    if is_array_like(data):
        return np.asanyarray(data)[rows]
    items = data if isinstance(data, list | tuple) else list(data)
    return [items[row] for row in rows.tolist()]
