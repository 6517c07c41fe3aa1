"""Data frames and dicts, as columns by name."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import narwhals as nw

from kcore._warnings import warn

#: Each column is a narwhals Series, or whatever sequence the user put in a dict.
Table: TypeAlias = dict[Hashable, Any]


def as_column(values: Any) -> Any:
    return nw.from_native(values, series_only=True, pass_through=True)


def as_table(name: str, data: Any) -> Table | None:
    """The columns of a frame or a dict. None for anything else."""
    if isinstance(data, Mapping) and not hasattr(data, "shape"):  # SciPy's DOK matrices are dicts too
        return _dict_columns(name, data)
    try:
        frame = nw.from_native(data, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{name} repeats a column name; rename or drop the repeats. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first")
    if isinstance(frame, nw.DataFrame):
        return dict(zip(frame.columns, frame.iter_columns(), strict=True))
    return None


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
