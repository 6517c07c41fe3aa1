"""Integers with more digits than float64 has, such as ids and times in nanoseconds."""

from typing import Any

import numpy as np
from scipy import sparse

from kcore._prepare.numbers import Source, as_array, column_cells, is_number
from kcore._prepare.tables import Table
from kcore._warnings import warn

#: Below this, float64 holds every integer.
EXACT_LIMIT = 2**53


def may_be_rounded(data: Any, array: np.ndarray) -> bool:
    """Whether NumPy may have rounded long integers when it converted the list `data` to this float array."""
    is_converted = isinstance(data, list | tuple) and type(array) is np.ndarray and array.dtype == np.float64
    return is_converted and bool((np.abs(array) >= EXACT_LIMIT).any())


def as_written(data: Any, array: np.ndarray) -> np.ndarray:
    """`array`, which was made from `data`, or an object array of the original cells if it may have rounded them."""
    return np.array(data, object) if may_be_rounded(data, array) else array


def warn_if_rounded(source: Source, data: Any, table: Table | None) -> None:
    """Warn of the first integer that float64 rounds. The data must already have been read as finite numbers."""
    if table is not None:
        columns = [as_written(column, column_cells(source.name, column)) for column in table.values()]
        found = [(row, index, cell) for index, cells in enumerate(columns) for row, cell in _first_rounded(cells)]
    elif sparse.issparse(data):
        stored = data.tocoo()
        found = [(stored.row[entry], stored.col[entry], cell) for entry, cell in _first_rounded(stored.data)]
    else:
        grid = np.asarray(as_written(data, as_array(source.name, data)))
        found = [(entry // grid.shape[1], entry % grid.shape[1], cell) for entry, cell in _first_rounded(grid)]
    for row, column, cell in found[:1]:
        warn(
            f"{source.name} has {cell} at {source.at(row, column)}, which float64 rounds to {float(cell):.0f}, so rows "
            "that differ may be taken as equal. Subtract a common origin from such integers, or use Gower, which "
            "keeps every digit. If the rounding is harmless, convert them to float first.",
            RuntimeWarning,
        )


def _first_rounded(array: np.ndarray) -> list[tuple[int, int]]:
    """The flat index and value of the first cell that rounding changes, if there is one."""
    if array.dtype.kind not in "iuO":
        return []
    cells = np.asarray(array).ravel()
    if cells.dtype == object:
        long = np.flatnonzero(np.abs(cells.astype(np.float64)) >= EXACT_LIMIT)
        rounded = long[[is_number(cell) and int(cell) != float(cell) for cell in cells[long]]]
    else:
        sizes = np.abs(cells).astype(np.uint64)
        # It is exact if its highest and lowest set bits are less than 53 apart.
        rounded = np.flatnonzero((sizes >= EXACT_LIMIT) & (sizes >> 53 >= sizes & -sizes))
    return [(int(index), int(cells[index])) for index in rounded[:1]]
