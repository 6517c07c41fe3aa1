"""The columns of X that a trend names, as numbers. A column of categories gives an indicator for all but the first."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from kcore._machine import require_memory
from kcore._prepare import cells
from kcore._prepare.columns import Selection, labels_for, resolve, select
from kcore._prepare.sample import Sample
from kcore._prepare.typed import TypedColumn, raw_columns, typed_column

_PER_SECOND = 1e9


class Drift(NamedTuple):
    """How one column is read. It has either a unit or levels."""

    #: The fields of its `Selection`.
    selection: tuple[Any, ...]
    unit: str | None
    levels: list[Hashable]

    @property
    def width(self) -> int:
        return 1 if self.unit else len(self.levels) - 1

    def place_in(self, sample: Sample) -> int | None:
        """None for a stored index."""
        (position,), labels, *_ = self.selection
        if labels is None or sample.labels is None:
            return int(position)
        return sample.labels.index(labels[0]) if labels[0] in sample.labels else None

    def at(self, sample: Sample) -> np.ndarray:
        column = _column(sample, Selection(*self.selection))
        if self.unit is None:
            return np.equal.outer(self._level_numbers(column)[column.codes], np.arange(1, len(self.levels)))
        if column.unit == self.unit:
            sizes = column.sizes()
        else:
            quantities = list(map(cells.quantity, column.distinct))
            for code, each in enumerate(quantities):
                if each is None or each[0] != self.unit or not np.isfinite(float(each[1])):
                    column.refuse(code, f"but the trend takes finite {self.unit} there")
            sizes = np.array([each and each[1] for each in quantities], np.float64)[column.codes]
        return sizes[:, None] / (1 if self.unit == cells.NUMBER else _PER_SECOND)

    def _level_numbers(self, column: TypedColumn) -> np.ndarray:
        known, numbers = {level: number for number, level in enumerate(self.levels)}, np.full(len(column.distinct), -1)
        for code, value in column.categories():
            numbers[code] = known.get(value, -1)
        if (numbers < 0).any():
            column.refuse(int(numbers.argmin()), "which is none of the categories that the trend was fitted on")
        return numbers


def drifts_of(trend: Any, sample: Sample) -> list[Drift]:
    if sample.is_objects or sample.width is None:
        raise ValueError('X has no columns for the trend to take. Pass a table, or use trend="constant".')
    labels = labels_for(trend, sample)
    positions, picked, width, _ = resolve(trend, labels, len(labels) if labels else sample.width, "X")
    drifts = []
    for index, position in enumerate(positions):
        selection = Selection((position,), picked and picked[index : index + 1], width, False)
        drifts.append(Drift(tuple(selection), *_kind_of(_column(sample, selection))))
    n_terms = sum(each.width for each in drifts)
    require_memory(64 * len(sample) * n_terms, f"A trend of {n_terms:,} terms", "Merge some of its categories.")
    return drifts


def _column(sample: Sample, selection: Selection) -> TypedColumn:
    table = raw_columns(own := select(sample, selection))
    column = typed_column(own, table, next(iter(table)))
    missing = column.codes < 0 if column.unit is None else column.missing
    if missing.any():
        raise ValueError(f"{column.subject} has no value at row {missing.argmax()}, which the trend needs")
    return column


def _kind_of(column: TypedColumn) -> tuple[str | None, list[Hashable]]:
    if column.unit is not None:
        return column.unit, []
    quantities = [None if column.is_categorical else cells.quantity(cell) for cell in column.distinct]
    if units := [each[0] for each in quantities if each]:
        return units[0], []
    present = {value for _, value in column.categories()}
    if column.levels is not None and present <= set(column.levels):
        return None, [level for level in column.levels if level in present]
    return None, sorted(present, key=lambda level: cells.quantity(level) or ("text", str(level)))
