"""Arrays, lists, tables and sparse matrices of numbers, as Points. No input is changed."""

import math
from collections.abc import Hashable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._inputs.tables import Table
from kcore._plan.points import Points

Labels = Sequence[Hashable] | None

_FILL_IN = "Drop or fill in such cells, or use Gower, which takes gaps."
_ENCODE = "Convert it to numbers, or use Gower, which takes mixed tables."


def place(row: int, column: int, labels: Labels) -> str:
    return f"row {row}, column {column}" + ("" if labels is None else f" ({labels[column]!r})")


def is_number(cell: Any) -> bool:
    return isinstance(cell, Real | Decimal | np.bool_) and not isinstance(cell, np.timedelta64)


def array_points(name: str, data: Any, labels: Labels = None) -> Points:
    values = _sparse_floats(name, data) if sparse.issparse(data) else _floats(name, as_array(name, data), labels)
    return finite_points(name, values, labels)


def table_points(name: str, table: Table) -> Points:
    labels = list(table)
    columns = [_column_floats(name, table[label], labels, index) for index, label in enumerate(labels)]
    return finite_points(name, np.stack(columns, axis=1) if columns else np.empty((0, 0)), labels)


def finite_points(name: str, values: Any, labels: Labels = None) -> Points:
    if values.shape[1] == 0:
        raise ValueError(f"{name} has no columns; a kernel needs at least one feature")
    points = Points(values)
    if points.largest == math.inf:
        row, column, value = points.first_where(lambda cells: ~np.isfinite(cells))
        found = "NaN, or a missing value," if math.isnan(value) else value
        raise ValueError(f"{name} has {found} at {place(row, column, labels)}. {_FILL_IN}")
    return points


def as_array(name: str, data: Any) -> np.ndarray:
    """An array with any masks kept, and with each cell as it was where they are not all numbers."""
    if isinstance(data, np.ndarray):
        return data
    is_list = isinstance(data, list | tuple)
    try:
        masked = is_list and any(isinstance(row, np.ma.MaskedArray) for row in data)
        array = np.ma.array(data) if masked else np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name}'s rows must all have the same length: {error}") from None
    return np.array(data, dtype=object) if is_list and array.dtype.kind in "US" else array


def require_2d(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be 2-D, with one row a point, but it is {len(shape)}-D with shape {shape}. "
            f"Use {name}.reshape(-1, 1) for one feature, or {name}.reshape(1, -1) for one point."
        )


def _float_type(name: str, dtype: np.dtype) -> type:
    if dtype.kind == "c":
        raise TypeError(f"{name} holds complex numbers; pass the real and imaginary parts as separate columns")
    if dtype.kind not in "biufO":
        raise TypeError(f"{name} holds {dtype} values, not numbers. {_ENCODE}")
    return np.float32 if dtype.char == "f" else np.float64


def _floats(name: str, array: np.ndarray, labels: Labels, first_column: int = 0) -> np.ndarray:
    require_2d(name, array.shape)
    if type(array) is not np.ndarray:
        if np.ma.is_masked(array):
            row, column = np.argwhere(np.ma.getmaskarray(array))[0]
            raise ValueError(f"{name} is masked at {place(row, first_column + column, labels)}. {_FILL_IN}")
        array = np.asarray(array)
    if array.dtype.kind in "OUST":
        for (row, column), cell in np.ndenumerate(array):
            if not is_number(cell):
                found = f"the text {str(cell)!r}" if isinstance(cell, str) else repr(cell)
                where = place(row, first_column + column, labels)
                raise TypeError(f"{name} has {found} at {where}, which is not a real number. {_ENCODE}")
    values: np.ndarray = np.ascontiguousarray(array, _float_type(name, array.dtype))
    return values if values.flags.aligned else values.copy()


def _column_floats(name: str, column: Any, labels: Sequence[Hashable], index: int) -> np.ndarray:
    if isinstance(column, nw.Series):
        if column.dtype.is_temporal() or column.dtype in (nw.Categorical, nw.Enum):
            kind = type(column.dtype).__name__
            raise TypeError(f"{name}'s column {labels[index]!r} is {kind}, not numbers. {_ENCODE}")
        column = column.to_numpy()
    cells = as_array(name, column)
    if cells.ndim != 1:
        raise TypeError(f"{name}'s column {labels[index]!r} must hold one number a cell")
    return _floats(name, cells[:, None], labels, index)[:, 0]


def _sparse_floats(name: str, data: Any) -> sparse.csr_array:
    require_2d(name, data.shape)
    dtype = _float_type(name, data.dtype)
    if data.format == "coo":  # its repeats are summed on conversion, which would wrap small integers around
        data = sparse.coo_array((data.data.astype(dtype), data.coords), shape=data.shape)
    given = data.tocsr()
    matrix = sparse.csr_array((np.ascontiguousarray(given.data, dtype), given.indices, given.indptr), given.shape)
    matrix.check_format()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
