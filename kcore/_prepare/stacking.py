"""The rows of two inputs as one input."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kcore._prepare import cells
from kcore._prepare.sample import Sample
from kcore._prepare.tables import Table
from kcore._prepare.typed import TypedColumn, raw_columns, typed_column


def stacked(top: Sample, bottom: Sample) -> Any:
    """In a form that reads as `top` does. One kernel must have read both. Columns that only one has are left out."""
    both = top, bottom
    if top.parts is not None and bottom.parts is not None:
        return tuple(map(stacked, top.parts, bottom.parts))
    if top.is_objects:
        return top.objects() + bottom.objects()
    if any(sparse.issparse(each.data) for each in both):
        return sparse.vstack([sparse.csr_array(each.points().values) for each in both], format="csr")
    if all(each.table is None and each.holds_numbers() for each in both):
        return np.concatenate([top.grid(), bottom.grid()])
    if top.table is not None and bottom.table is not None:
        tables: tuple[Table, Table] = top.table, bottom.table
        labels: Sequence[Hashable] = [label for label in (*top.table, *top.table.index) if label in bottom.table]
    else:
        labels = top.labels or range(top.width or 0)
        tables = raw_columns(top, labels), raw_columns(bottom, labels)
    columns = {
        label: _joined(*(typed_column(sample, table, label) for sample, table in zip(both, tables, strict=True)))
        for label in labels
    }
    return columns if top.table is not None else np.column_stack([np.array(each, object) for each in columns.values()])


def _joined(top: TypedColumn, bottom: TypedColumn) -> Any:
    if top.unit == bottom.unit == cells.NUMBER and not (top.missing.any() or bottom.missing.any()):
        return np.concatenate([top.values, bottom.values])
    return _cells(top) + _cells(bottom)


def _cells(column: TypedColumn) -> list[Any]:
    return list(column.values if column.unit is None else map([*column.distinct, None].__getitem__, column.codes))
