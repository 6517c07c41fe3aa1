"""Picking columns by position, name or slice."""

from collections.abc import Hashable, Sequence, Sized
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from kcore._graph.pullbacks import pulled_back_by
from kcore._graph.vectors import scattered
from kcore._prepare.headers import advice_on_labels
from kcore._prepare.sample import Sample
from kcore._prepare.tables import select_columns


class Selection(NamedTuple):
    positions: tuple[int, ...]
    labels: tuple[Hashable, ...] | None
    width: int  # of the data that the positions refer to
    is_column: bool


def is_one_column(columns: Any) -> bool:
    return isinstance(columns, str | Integral)


def has_names(columns: Any) -> bool:
    return isinstance(columns, str) or (np.iterable(columns) and any(isinstance(item, str) for item in columns))


def labels_for(columns: Any, sample: Sample) -> list[Hashable] | None:
    """The sample's labels, followed by those of its stored index that `columns` asks for by name."""
    if sample.table is None or not sample.table.index:
        return sample.labels
    return [*sample.table, *(item for item in _listed(columns) if item in sample.table.index)]


def _listed(columns: Any) -> Any:
    """The positions and names that `columns` spells out."""
    if isinstance(columns, slice):
        return []
    return [columns] if is_one_column(columns) else columns


def check_columns(subject: str, columns: Any) -> None:
    if isinstance(columns, slice):
        if not all(end is None or isinstance(end, Integral) for end in (columns.start, columns.stop, columns.step)):
            raise TypeError(f"{subject} may be a slice of positions only; list names one by one, not as {columns}")
        return
    is_listed = np.iterable(columns) and isinstance(columns, Sized)
    items = list(columns) if is_listed and not isinstance(columns, str | set | frozenset | dict) else [columns]
    if not items or not all(is_one_column(item) and not isinstance(item, bool) for item in items):
        raise TypeError(f"{subject} must be a position, a name, a non-empty list of those or a slice, not {columns!r}")


def resolve(columns: Any, labels: Sequence[Hashable] | None, width: int, owner: str) -> Selection:
    """Find the chosen columns. Integers are positions, and strings are looked up among the labels."""
    if isinstance(columns, slice):
        positions = list(range(width)[columns])
    else:
        positions = [_position(item, labels, width, owner) for item in _listed(columns)]
    if not positions or len(set(positions)) < len(positions):
        raise ValueError(f"{columns!r} must pick at least one of {owner}'s {width} columns, and each only once")
    picked = None if labels is None else tuple(labels[position] for position in positions)
    return Selection(tuple(positions), picked, width, is_one_column(columns))


def _position(item: Any, labels: Sequence[Hashable] | None, width: int, owner: str) -> int:
    if not isinstance(item, str):
        if not -width <= item < width:
            hint = "; integers are positions, even where they are labels too" if item in set(labels or ()) else ""
            advice = advice_on_labels(labels)
            raise ValueError(f"{owner} has {width} columns, so there is none at position {item}{hint}.{advice}")
        return int(item) % width
    if labels is None:
        raise ValueError(
            f"{owner} has no column names to find {item!r} among; pass a table, or use positions. If one of "
            "scikit-learn's estimators got a table, it dropped the names before the kernel saw it: call k.fit(table) "
            "first, so that the kernel remembers them. In a Pipeline, if an earlier step dropped its names, call "
            'set_output(transform="pandas") on that step.'
        )
    if item not in labels:
        raise ValueError(f"{owner} has no column {item!r}, only {list(labels)}.{advice_on_labels(labels)}")
    return labels.index(item)


def mistaken_for_labels(columns: Any, selection: Selection, labels: Sequence[Hashable]) -> str:
    """The text of a warning if integers pick different columns as positions than as labels, and otherwise ""."""
    for item, label in zip(_listed(columns), selection.labels or (), strict=False):
        # Sets compare by hash first, which spares a comparison with a label such as pandas' NA.
        if not isinstance(item, str) and int(item) not in {label} and int(item) in set(labels):
            return (
                f"on() takes {item} as a position, which is the column labelled {label!r}, though X also has a column "
                f"labelled {item}. To pick by label, rename the columns to strings; to keep the positions without this "
                "warning, use a slice, or pass X as an array."
            )
    return ""


def _among_all(adjoint: np.ndarray, sample: Sample, selection: Selection) -> np.ndarray:
    if sample.labels is None or selection.labels is None:
        return scattered(adjoint, selection.width, selection.positions)
    return on_labels(adjoint, selection.labels, sample.labels)


def on_labels(adjoint: np.ndarray, own: Sequence[Hashable], labels: Sequence[Hashable]) -> np.ndarray:
    """A derivative in the columns `own`, as one in the columns `labels`. Those that it lacks get 0."""
    positions = {label: position for position, label in enumerate(labels)}
    # A stored index isn't among the labels, and goes to a spare column.
    return scattered(adjoint, len(labels) + 1, [positions.get(label, len(labels)) for label in own])[:, :-1]


@pulled_back_by(_among_all)
def select(sample: Sample, selection: Selection) -> Sample:
    if selection not in sample.selections:
        sample.selections[selection] = _selected(sample, selection)
    return sample.selections[selection]


def _selected(sample: Sample, selection: Selection) -> Sample:
    """A table's columns by name, and an array's by position."""
    if sample.table is not None and selection.labels is not None:
        if absent := [label for label in selection.labels if label not in sample.table]:
            advice = advice_on_labels(sample.labels)
            raise ValueError(f"{sample.name} lacks the columns {absent}; it has {sample.labels}.{advice}")
        is_selection = sample.is_selection or len(selection.labels) < len(sample.table)
        return Sample(sample.name, select_columns(sample.table, selection.labels), selection.is_column, is_selection)
    grid = sample.grid()
    if grid.shape[1] != selection.width:
        raise ValueError(f"{sample.name} has {grid.shape[1]} features (columns), but {selection.width} are expected")
    positions = list(selection.positions)
    picked = sample.columns_at(positions)
    name = f"{sample.name}[:, {positions}]" if len(positions) < 9 else f"a selection from {sample.name}"
    return Sample(name, picked, selection.is_column, sample.is_selection or len(positions) < selection.width)
