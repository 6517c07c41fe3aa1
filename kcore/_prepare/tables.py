"""Data frames, dicts and lists of records, as columns by name."""

from collections.abc import Hashable, Iterator, Mapping, Sequence, Set, Sized
from itertools import chain
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._lazy import lazy
from kcore._prepare.headers import STORED_INDEX
from kcore._prepare.libraries import is_frame, is_instance
from kcore._prepare.plain_frames import column_names, is_plain_frame, number_types

#: Each column is a narwhals Series, a list, or whatever sequence the user put in a dict.
Table: TypeAlias = Mapping[Hashable, Any]


class LazyTable(Mapping[Hashable, Any]):
    """Builds each column on first use. For a wide frame, building them all takes far longer than running a kernel.

    The columns in `index` hold a stored pandas index. They are no features, so the table doesn't list or count them,
    but it finds them by name.
    """

    def __init__(self, source: Any, labels: list[Hashable], index: Set[Hashable] = frozenset()) -> None:
        self.source = source
        self._columns: dict[Hashable, Any] = dict.fromkeys(labels)
        self.labels = labels
        self.index: list[Hashable] = []
        # An index that is all that is left of a table must be meant as its data.
        if 0 < len(self._columns.keys() & index) < len(labels):
            self.labels = [label for label in labels if label not in index]
            self.index = [label for label in labels if label in index]

    @property
    def n_rows(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __contains__(self, label: object) -> bool:
        return label in self._columns

    def __getitem__(self, label: Hashable) -> Any:
        if self._columns[label] is None:
            self._columns[label] = self._column(label)
        return self._columns[label]

    def _column(self, label: Hashable) -> Any:
        raise NotImplementedError


class Columns(LazyTable):
    """A dict of columns."""

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.source.values()), ()))

    def _column(self, label: Hashable) -> Any:
        return as_column(self.source[label])


class Records(LazyTable):
    """A list of dicts. A key that some record lacks is missing in that row."""

    def _column(self, label: Hashable) -> list[Any]:
        return [record.get(label) for record in self.source]


class Frame(LazyTable):
    """A data frame of any library that narwhals knows."""

    @lazy
    def _wrapped(self) -> nw.DataFrame[Any]:
        return nw.from_native(self.source, eager_only=True)

    def _column(self, label: Any) -> nw.Series:
        return self._wrapped.get_column(label)

    def select(self, labels: Sequence[Hashable]) -> "Frame":
        positions = {label: position for position, label in enumerate(self._columns)}
        return Frame(self._wrapped[:, [positions[label] for label in labels]].to_native(), list(labels))

    @lazy
    def number_types(self) -> set[str]:
        """These are empty unless `source` can be converted as a whole."""
        return set() if self.index else number_types(self.source)


def as_column(values: Any) -> Any:
    return nw.from_native(values, series_only=True, pass_through=True)


def as_frame_or_series(data: Any) -> Any:
    """Wrapped by narwhals if it is one, and otherwise as it is."""
    # A batch that repeats a name stays an array, whose columns go by position.
    if is_instance(data, "pyarrow", "RecordBatch") and len(set(data.schema.names)) == data.num_columns:
        return nw.from_arrow(data, backend="pyarrow")
    return nw.from_native(data, pass_through=True, allow_series=True)


def as_table(name: str, data: Any) -> LazyTable | None:
    """The columns of a frame, a dict or a list of dicts. None for anything else."""
    if isinstance(data, LazyTable):
        return data
    if is_dict(data):
        return _dict_columns(name, data)
    if isinstance(data, list | np.ndarray):  # scikit-learn turns a list of dicts into an array
        is_flat = isinstance(data, list) or (data.ndim == 1 and data.dtype == object)
        is_records = is_flat and len(data) > 0 and all(map(is_dict, data))
        return Records(data, list(dict.fromkeys(chain.from_iterable(data))), STORED_INDEX) if is_records else None
    if is_plain_frame(data):  # narwhals' own check of the names is slow on a wide frame
        return Frame(data, column_names(data), STORED_INDEX)
    try:
        frame = as_frame_or_series(data)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{name} repeats a column name; rename or drop the repeats. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first")
    if not isinstance(frame, nw.DataFrame):
        return None
    is_arrow = is_instance(data, "pyarrow", "Table") or is_instance(data, "pyarrow", "RecordBatch")
    metadata = (data.schema.pandas_metadata or {}) if is_arrow else {}
    # The columns that were a pandas index. A range of row numbers is described here too, but isn't stored.
    index = {level for level in metadata.get("index_columns", ()) if isinstance(level, str)}
    return Frame(frame.to_native(), list(frame.columns), STORED_INDEX | index)


def without_stored_index(data: Any) -> Any:
    """The data without a stored pandas index, for code that hands a frame to NumPy or scikit-learn."""
    try:
        table = as_table("X", data) if is_frame(data) else None
    except ValueError:  # its names repeat
        return data
    return table.select(table.labels).source if isinstance(table, Frame) and table.index else data


def select_columns(table: Table, labels: Sequence[Hashable]) -> LazyTable:
    if isinstance(table, Frame) and len(labels) > 8:
        return table.select(labels)
    return Columns({label: table[label] for label in labels}, list(labels))


def is_dict(data: Any) -> bool:
    """Whether it is any mapping but a sparse matrix: SciPy's DOK matrices are dicts too."""
    return type(data) is dict or (isinstance(data, Mapping) and not sparse.issparse(data))


def _dict_columns(name: str, data: Mapping[Hashable, Any]) -> Columns:
    for label, column in data.items():
        if isinstance(column, (str, bytes, Mapping, set)) or not isinstance(column, Sized):
            raise TypeError(f"{name}'s column {label!r} must be a list or array of cells, not {column!r}")
    lengths = {label: len(column) for label, column in data.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"{name}'s columns must have one length, not {lengths}")
    return Columns(data, list(data), STORED_INDEX)
