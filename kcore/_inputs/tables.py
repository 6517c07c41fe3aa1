"""Data frames, dicts and lists of records, as columns by name."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from kcore._warnings import warn

#: Each column is a narwhals Series, a list, or whatever sequence the user put in a dict.
Table: TypeAlias = Mapping[Hashable, Any]

# polars' types that any mixture of goes into one NumPy array.
_PLAIN_NUMBERS = {"Boolean", "Float32", "Float64", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32"}


class LazyTable(Mapping[Hashable, Any]):
    """Makes a column when it is first asked for: on a wide frame, making them all takes far longer than a kernel."""

    def __init__(self, source: Any, labels: Iterable[Hashable]) -> None:
        self.source = source
        self._positions = {label: position for position, label in enumerate(labels)}
        self._columns: dict[Hashable, Any] = {}

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __contains__(self, label: object) -> bool:
        return label in self._positions

    def __getitem__(self, label: Hashable) -> Any:
        if label not in self._columns:
            self._columns[label] = self._column(label, self._positions[label])
        return self._columns[label]

    def _column(self, label: Hashable, position: int) -> Any:
        raise NotImplementedError


class Records(LazyTable):
    """A list of dicts. A key that some record lacks is a gap in that row."""

    def _column(self, label: Hashable, position: int) -> list[Any]:
        return [record.get(label) for record in self.source]


class Frame(LazyTable):
    """A narwhals DataFrame."""

    def _column(self, label: Any, position: int) -> nw.Series:
        return self.source.get_column(label)

    def select(self, labels: Sequence[Hashable]) -> "Frame":
        return Frame(self.source[:, [self._positions[label] for label in labels]], labels)

    def floats(self) -> np.ndarray | None:
        """All cells at once, if the frame's library can give them so. They are float32 only if every column is."""
        native = self.source.to_native()
        dtypes = set(getattr(native, "dtypes", ()))
        if not dtypes or not all(map(_is_plain_number, dtypes)):
            return None
        is_single = all(str(dtype).lower() == "float32" for dtype in dtypes)
        dtype = np.float32 if is_single else np.float64
        array = native.to_numpy(dtype) if self.source.implementation.is_pandas() else native.to_numpy()
        return array.astype(dtype, copy=False) if array.dtype.kind in "biuf" else None


def _is_plain_number(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype):
        return dtype.kind in "biuf" and dtype.itemsize <= 8
    return type(dtype).__name__ in _PLAIN_NUMBERS


def as_column(values: Any) -> Any:
    return nw.from_native(values, series_only=True, pass_through=True)


def as_frame_or_series(data: Any) -> Any:
    """Wrapped by narwhals if it is one, and otherwise as it is."""
    if type(data).__name__ == "RecordBatch":
        return nw.from_arrow(data, backend="pyarrow")
    return nw.from_native(data, pass_through=True, allow_series=True)


def as_table(name: str, data: Any) -> Table | None:
    """The columns of a frame, a dict or a list of dicts. None for anything else."""
    if isinstance(data, LazyTable):
        return data
    if _is_dict(data):
        return _dict_columns(name, data)
    if isinstance(data, list):
        is_records = bool(data) and all(map(_is_dict, data))
        return Records(data, dict.fromkeys(chain.from_iterable(data))) if is_records else None
    try:
        frame = as_frame_or_series(data)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{name} repeats a column name; rename or drop the repeats. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first")
    return Frame(frame, frame.columns) if isinstance(frame, nw.DataFrame) else None


def select_columns(table: Table, labels: Sequence[Hashable]) -> Table:
    if isinstance(table, Frame) and len(labels) > 8:
        return table.select(labels)
    return {label: table[label] for label in labels}


def _is_dict(data: Any) -> bool:
    return isinstance(data, Mapping) and not hasattr(data, "shape")  # SciPy's DOK matrices are dicts too


def warn_of_stored_index(name: str, labels: Iterable[Hashable] | None) -> None:
    """Arrow and Parquet keep a pandas index as a column, which would pass for a feature."""
    if stored := [label for label in labels or () if isinstance(label, str) and label.startswith("__index_level_")]:
        warn(
            f"{name}'s columns {stored} hold a pandas index, but are used as features. "
            "Drop them, or rename them to keep them without this warning."
        )


def _dict_columns(name: str, data: Mapping[Hashable, Any]) -> Table:
    for label, column in data.items():
        if isinstance(column, str | bytes | Mapping | set) or not hasattr(column, "__len__"):
            raise TypeError(f"{name}'s column {label!r} must be a list or array of cells, not {column!r}")
    lengths = {label: len(column) for label, column in data.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"{name}'s columns must have one length, not {lengths}")
    return {label: as_column(column) for label, column in data.items()}
