"""Integers with more digits than float64 has, such as ids and times in nanoseconds."""

from typing import Any

import numpy as np
from scipy import sparse

from kcore._prepare.numbers import InputName, as_array, as_csr, column_cells, is_number
from kcore._prepare.points import Points, SplitPoints, lost_digits
from kcore._prepare.tables import Table, as_table
from kcore._system import HAS_LONG_DOUBLE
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


def warn_if_rounded(source: InputName, data: Any, table: Table | None) -> None:
    """Warn of the first integer that float64 rounds. The data must already have been read as finite numbers."""
    if (found := _first_rounded(source, data, table)) is not None:
        row, column, cell = found
        warn(
            f"{source.name} has {int(cell)} at {source.at(row, column)}, which float64 rounds to {float(cell):.0f}, so "
            "rows that differ may be taken as equal. Subtract a common origin from such integers, or use Gower, which "
            "keeps every digit. If the rounding is harmless, convert them to float first.",
            RuntimeWarning,
        )


def _first_rounded(source: InputName, data: Any, table: Table | None) -> tuple[int, int, Any] | None:
    """The row, column and value of the first integer that float64 rounds."""
    if sparse.issparse(data):
        stored = data.tocoo()
        return next(((stored.row[at], stored.col[at], stored.data[at]) for at in _rounded(stored.data)), None)
    columns = enumerate(_columns(source, data, table))
    return next(((row, index, cells[row]) for index, cells in columns for row in _rounded(cells)), None)


def unrounded(data: Any, floats: Any) -> Any:
    """`floats`, an array or CSR matrix made from `data`, or one of integers or objects if it has rounded any."""
    if sparse.issparse(data):
        return as_csr(data) if len(_rounded(as_csr(data).data)) else floats
    if not EXACT_LIMIT <= max(floats.max(initial=0), -floats.min(initial=0)) < np.inf:
        return floats
    columns = _columns(InputName("X"), data, as_table("X", data))
    if not any(len(_rounded(cells)) for cells in columns):
        return floats
    return np.stack(columns, axis=1, dtype=None if len({cells.dtype for cells in columns}) == 1 else object)


def origin_of(source: InputName, data: Any, table: Table | None, points: Points) -> dict[int, int]:
    """The middle of each column of long integers that is further from 0 than it is wide, by the column's position."""
    if points.is_sparse or not _has_integers(source, data, table, points):
        return {}
    columns, origin = _columns(source, data, table), {}
    for index in _long_columns(points):
        low, high = int(columns[index].min()), int(columns[index].max())
        if columns[index].dtype.kind != "f" and min(abs(low), abs(high)) > high - low:
            origin[index] = (low + high) // 2
    return origin


def shifted(source: InputName, data: Any, table: Table | None, points: Points, origin: dict[int, int]) -> Points:
    """`points` minus the origin, with the digits that reading `data` as floats has lost.

    They are in long double, or else split, if float64 still can't hold them. If 64 bits can't, there is a warning.
    """
    if not origin and not _has_integers(source, data, table, points):
        return points
    if points.is_sparse:
        return _sparse_shifted(source, data, origin)
    columns = _columns(source, data, table)
    moved = {index: minus(columns[index], origin.get(index, 0)) for index in {*origin, *_long_columns(points)}}
    values = points.values.astype(_exact_type(source, data, table, list(moved.values())))
    for index, cells in moved.items():
        values[:, index] = cells
    if HAS_LONG_DOUBLE or values.dtype.char != "g":
        return Points(values)
    remainders = np.zeros(values.shape)
    for index, cells in moved.items():
        rows = _rounded(cells)
        remainders[rows, index] = [int(cell) - int(float(cell)) for cell in cells[rows].tolist()]
    return SplitPoints(values, remainders=remainders)


def rounded_points(points: Points) -> Points:
    """Dense points in float64. They are kept if the originals are."""
    rounded = points.remembered("rounded", 0, lambda: Points(points.values.astype(np.float64)))
    return rounded if points.kept is None else rounded.keeping()


def rounding_errors(points: Points) -> np.ndarray:
    """For each feature of dense points, a bound on the change that converting them to float64 makes."""
    return points.remembered("rounding errors", 0, lambda: abs(points.remainders()).max(axis=0, initial=0))


def _sparse_shifted(source: InputName, data: Any, origin: dict[int, int]) -> Points:
    matrix = sparse.csr_array(as_csr(data), copy=True)
    matrix.sum_duplicates()
    if not HAS_LONG_DOUBLE and any(len(_rounded(each)) for each in (matrix.data, np.array([*origin.values()], object))):
        raise lost_digits()
    matrix = matrix.astype(np.longdouble if origin else _exact_type(source, data, None, [matrix.data]))
    if origin:  # the leading side is dense
        row = np.zeros((1, matrix.shape[1]), np.longdouble)
        row[0, list(origin)] = list(origin.values())
        matrix = (matrix - sparse.csr_array(row)[np.zeros(matrix.shape[0], int)]).sorted_indices()
    return Points(matrix)


def _has_integers(source: InputName, data: Any, table: Table | None, points: Points) -> bool:
    """Whether any long integer may be among the points."""
    if points.largest < EXACT_LIMIT:
        return False
    arrays = [data] if sparse.issparse(data) else _columns(source, data, table)
    return any(array.dtype.kind != "f" for array in arrays)


def _columns(source: InputName, data: Any, table: Table | None) -> list[np.ndarray]:
    """The columns of dense data, with every digit that they were given with."""
    if table is None:
        return list(np.asarray(as_written(data, as_array(source.name, data))).T)
    return [np.asarray(as_written(column, column_cells(source.name, column))) for column in table.values()]


def _long_columns(points: Points) -> list[int]:
    return np.flatnonzero((abs(points.values) >= EXACT_LIMIT).any(axis=0)).tolist()


def minus(cells: np.ndarray, origin: int) -> np.ndarray:
    """Subtract without rounding any integer."""
    if not origin or not len(cells):
        return cells
    if cells.dtype.kind in "iu" and max(origin - int(cells.min()), int(cells.max()) - origin) < 2**63:
        return (cells.astype(np.uint64) - np.uint64(origin % 2**64)).view(np.int64)  # any wrap-around cancels
    exact = (int(cell) if is_number(cell) and cell == int(cell) else float(cell) for cell in cells.tolist())
    return np.array([value - origin for value in exact], object)


def _exact_type(source: InputName, data: Any, table: Table | None, columns: list[np.ndarray]) -> type:
    """The narrower float type that holds these columns, which come from `data`. If neither does, warn."""
    for dtype, n_bits in (np.float64, 53), (np.longdouble, max(64, np.finfo(np.longdouble).nmant + 1)):
        if not any(len(_rounded(cells, n_bits)) for cells in columns):
            return dtype
    warn_if_rounded(source, data, table)
    return np.float64


def _rounded(cells: np.ndarray, n_bits: int = 53) -> np.ndarray:
    """The indices of the integers that a significand of so many bits would change."""
    if cells.dtype.kind not in "iuO":
        return np.empty(0, np.intp)
    long = np.flatnonzero(np.abs(cells.astype(np.float64)) >= EXACT_LIMIT)
    if cells.dtype == object:
        sizes = np.array([abs(int(cell)) if is_number(cell) else 1 for cell in cells[long]], object)
    else:
        sizes = np.abs(cells[long]).astype(np.uint64)
    # An integer is exact if the significand reaches from its highest set bit to its lowest.
    return long[sizes >> n_bits >= sizes & -sizes]
