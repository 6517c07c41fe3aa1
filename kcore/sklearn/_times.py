"""Dates and durations as numbers. scikit-learn counts the ticks of whichever unit they happen to have."""

from typing import Any

import narwhals as nw
import numpy as np

from kcore._prepare.tables import as_frame_or_series


def unit_of_times(X: Any) -> str | None:
    """The finest unit of the times in X, as NumPy writes it, or None if X has none."""
    if isinstance(X, list | tuple):
        X = np.asarray(X[0]) if len(X) and isinstance(X[0], list | tuple | np.ndarray) else None
    frame = X if isinstance(X, np.ndarray) else as_frame_or_series(X)
    if isinstance(frame, nw.DataFrame):
        dtypes = [frame[name][:0].to_numpy().dtype for name, dtype in frame.schema.items() if dtype.is_temporal()]
    else:
        dtypes = [frame.dtype] if isinstance(frame, np.ndarray) else []
    units = [np.dtype("M8[{1}{0}]".format(*np.datetime_data(dtype))) for dtype in dtypes if dtype.kind in "Mm"]
    return "{1}{0}".format(*np.datetime_data(np.result_type(*units))) if units else None


def counted_in(unit: str, X: Any) -> Any:
    """X with each time replaced by its number of units."""
    frame = as_frame_or_series(X)
    if isinstance(frame, nw.DataFrame):
        return np.column_stack([_counted(unit, column.to_numpy()) for column in frame.iter_columns()])
    return _counted(unit, np.asarray(X)) if unit_of_times(X) else X


def _counted(unit: str, times: np.ndarray) -> np.ndarray:
    if times.dtype.kind not in "Mm":
        return times
    whole = times.astype(f"{times.dtype.kind}8[{unit}]")
    finest = np.result_type(times, whole)
    start, end = whole.astype(finest), (whole + 1).astype(finest)  # months differ in length
    fractions = (times - start) / (end - start)  # which is NaN for NaT
    return whole.astype(np.int64) + fractions if fractions.any() else whole.astype(np.int64)
