"""Arrays, lists, tables and sparse matrices of numbers, as floats. No input is changed."""

import math
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, SupportsFloat

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._core.checks import Order, column_order
from kcore._prepare.headers import advice_on_labels
from kcore._prepare.plain_frames import as_floats
from kcore._prepare.points import Points, UnsortedPoints, with_data
from kcore._prepare.tables import Frame, Table, as_table
from kcore._threads import get_num_threads

_PLAIN_TYPES = np.ndarray, sparse.csr_array, sparse.csr_matrix
_PLAIN_DTYPES = np.dtype(np.float64), np.dtype(np.float32)
_HUGE = 2.0**53  # from which other parts of a kernel look out for long integers


class InputName(NamedTuple):
    """How error messages refer to an argument and its columns."""

    name: str
    labels: Sequence[Hashable] | None = None
    #: Whether errors should suggest Gower. They do for a kernel's X and Y, which Gower could take unchanged.
    suggests_gower: bool = False

    def at(self, row: int, column: int) -> str:
        return f"row {row}, column {column}" + ("" if self.labels is None else f" ({self.labels[column]!r})")

    @property
    def advice_on_missing(self) -> str:
        return "Drop or fill in such cells" + (", or use Gower, which allows them." if self.suggests_gower else ".")

    @property
    def advice_on_type(self) -> str:
        other = "use Gower, which takes mixed tables" if self.suggests_gower else "drop it"
        return advice_on_labels(self.labels).lstrip() or f"Convert it to numbers, or {other}."


def is_number(cell: Any) -> bool:
    return isinstance(cell, Real | Decimal | np.bool_) and not isinstance(cell, np.timedelta64)


def array_points(name: str, data: Any) -> Points:
    """Read numbers other than a kernel's X and Y, such as targets and weights, from any form of input."""
    table = as_table(name, data)
    return read_points(InputName(name, None if table is None else list(table)), data, table)


def read_points(source: InputName, data: Any, table: Table | None) -> Points:
    points = finite_points(source, data, table)
    if points.n_features == 0:
        raise ValueError(f"{source.name} has no columns; a kernel needs at least one feature")
    return points


def plain_points(data: Any, in_float64: bool = False) -> Points | None:
    """An array or CSR matrix of floats as it is. None for other data, or for any NaN or huge number."""
    kind = type(data)
    if kind not in _PLAIN_TYPES or data.ndim != 2 or data.dtype not in _PLAIN_DTYPES:
        return None
    if kind is np.ndarray:
        values = np.ascontiguousarray(data, np.float64 if in_float64 else None)
        points = Points(values) if values.flags.aligned else None
    else:
        points = _valid_points(data)
    return points if points is not None and points.largest < _HUGE else None


def _valid_points(matrix: Any) -> Points | None:
    """One pass or two, where SciPy would take three, and sort the rows."""
    is_readable = matrix.data.flags.c_contiguous and matrix.data.flags.aligned
    order = column_order(matrix, get_num_threads) if is_readable else Order.UNKNOWN
    if order is Order.UNKNOWN:
        return None
    return (Points if order is Order.SORTED else UnsortedPoints)(with_data(matrix, matrix.data))


def any_points(source: InputName, data: Any, table: Table | None) -> Points:
    """The numbers of `data`, whose columns are `table` if it has names. They may share its memory."""
    if isinstance(table, Frame) and (floats := as_floats(table.source, table.number_types)) is not None:
        return Points(floats)
    if table is not None:
        columns = [_column_floats(source, column, index) for index, column in enumerate(table.values())]
        return Points(np.stack(columns, axis=1) if columns else np.empty((0, 0)))
    if type(data) is np.ndarray and data.ndim == 2:  # small calls are spared the checks below
        return Points(_floats(source, data))
    if sparse.issparse(data):
        return _sparse_points(source, data)
    return Points(_floats(source, as_grid(source.name, data)))


def finite_points(source: InputName, data: Any, table: Table | None) -> Points:
    points = any_points(source, data, table)
    if points.largest == math.inf:
        row, column, value = points.first_where(lambda cells: ~np.isfinite(cells))
        found = "NaN, or a missing value," if math.isnan(value) else value
        raise ValueError(f"{source.name} has {found} at {source.at(row, column)}. {source.advice_on_missing}")
    return points


def as_array(name: str, data: Any) -> np.ndarray:
    """Convert to an array, keeping any masks. If the cells are not all numbers, they keep their original types."""
    if isinstance(data, np.ndarray):
        return data
    try:
        array = np.ma.array(data) if has_masked_rows(data) else np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name}'s rows must all have the same length: {error}") from None
    return np.array(data, dtype=object) if isinstance(data, list | tuple) and array.dtype.kind in "US" else array


def has_masked_rows(data: Any) -> bool:
    return isinstance(data, list | tuple) and any(isinstance(row, np.ma.MaskedArray) for row in data)


def as_grid(name: str, data: Any) -> Any:
    """A 2-D array or sparse matrix of any dtype."""
    grid = data if sparse.issparse(data) else as_array(name, data)
    if grid.ndim == 2:
        return grid
    problem = f"{name} must be 2-D, with one row per point, but it is"
    if grid.ndim == 0 and grid.dtype.kind in "OUS":
        raise ValueError(f"{problem} of type {type(data).__name__}. Pass an array, a list, a table or a sparse matrix.")
    if grid.dtype.names or (grid.dtype == object and grid.size and isinstance(grid.flat[0], Mapping)):
        remedy = f"Make a table of these records, as pandas.DataFrame({name}) does."
    elif grid.ndim > 2:
        remedy = (
            f"Loop over its first axis if that is a batch, or flatten each point with {name}.reshape(len({name}), -1)."
        )
    elif grid.dtype == object and grid.size and isinstance(grid.flat[0], list | np.ndarray):
        remedy = f"If each cell holds one point, use numpy.stack({name})."
    elif hasattr(data, "to_frame"):
        remedy = f"Use {name}.to_frame() for one feature, or a table of one row for one point."
    else:
        remedy = f"Use {name}.reshape(-1, 1) for one feature, or {name}.reshape(1, -1) for one point."
    raise ValueError(f"{problem} {grid.ndim}-D with shape {grid.shape}. {remedy}")


def _float_type(source: InputName, dtype: np.dtype) -> type:
    if dtype.kind == "c":
        raise TypeError(
            f"{source.name} holds complex numbers; pass the real part if the rest is rounding error, "
            "or the two parts as separate columns"
        )
    if dtype.kind not in "biufO":
        raise TypeError(f"{source.name} holds {dtype} values, not numbers. {source.advice_on_type}")
    return np.float32 if dtype.char == "f" else np.float64


def _floats(source: InputName, array: np.ndarray, first_column: int = 0) -> np.ndarray:
    if type(array) is not np.ndarray:
        if np.ma.is_masked(array):
            row, column = np.argwhere(np.ma.getmaskarray(array))[0]
            where = source.at(row, first_column + column)
            raise ValueError(f"{source.name} is masked at {where}. {source.advice_on_missing}")
        array = np.asarray(array)
    is_beyond_float64 = array.dtype.char == "g" and np.abs(array).max(initial=0) > np.finfo(np.float64).max
    if array.dtype.kind in "OUST" or is_beyond_float64:
        # Columns of floats need no check, as beside a column of long integers.
        columns = [index for index, cells in enumerate(array.T) if set(map(type, cells)) != {float}]
        for (row, index), cell in np.ndenumerate(array[:, columns]):
            _check_cell(source, cell, row, first_column + columns[index])
    values: np.ndarray = np.ascontiguousarray(array, _float_type(source, array.dtype))
    return values if values.flags.aligned else values.copy()


def _check_cell(source: InputName, cell: Any, row: int, column: int) -> None:
    """Refuse what `astype` would parse, cut short or overflow on."""
    if isinstance(cell, float):
        return
    if not is_number(cell) and (isinstance(cell, np.generic | np.ndarray) or not issubclass(type(cell), SupportsFloat)):
        found = f"the text {str(cell)!r}" if isinstance(cell, str) else repr(cell)
        raise TypeError(
            f"{source.name} has {found} at {source.at(row, column)}, which is not a real number. "
            f"{source.advice_on_type}"
        )
    try:
        is_too_large = math.isinf(cell) and abs(cell) != math.inf
    except OverflowError:
        is_too_large = True
    if is_too_large:
        raise ValueError(
            f"{source.name} has a number at {source.at(row, column)} that is too large for float64, "
            "whose limit is 1.8e308. Rescale the data."
        )


def _column_floats(source: InputName, column: Any, index: int) -> np.ndarray:
    subject = f"{source.name}'s column {(source.labels or ())[index]!r}"
    if isinstance(column, nw.Series) and (column.dtype.is_temporal() or column.dtype in (nw.Categorical, nw.Enum)):
        raise TypeError(f"{subject} is {type(column.dtype).__name__}, not numbers. {source.advice_on_type}")
    cells = column_cells(source.name, column)
    if cells.ndim != 1:
        raise TypeError(f"{subject} must hold one number per cell")
    return _floats(source, cells[:, None], index)[:, 0]


def column_cells(name: str, column: Any) -> np.ndarray:
    """One column of a Table as an array."""
    if isinstance(column, nw.Series):
        is_too_wide = column.dtype in (nw.Int128, nw.UInt128)  # for NumPy
        column = np.array(column.to_list(), object) if is_too_wide else column.to_numpy()
    return as_array(name, column)


def as_csr(data: Any) -> Any:
    """Convert to CSR. That sums repeated COO entries, so narrow integers are widened first, to avoid overflow."""
    if data.format == "coo" and data.dtype.kind in "iu" and data.dtype.itemsize < 8:
        return sparse.coo_array((data.data.astype(np.int64), data.coords), shape=data.shape).tocsr()
    return data.tocsr()


def _sparse_points(source: InputName, data: Any) -> Points:
    dtype = _float_type(source, as_grid(source.name, data).dtype)
    given = as_csr(data)
    values: np.ndarray = np.ascontiguousarray(given.data, dtype)
    if points := _valid_points(with_data(given, values)):
        return points
    matrix = sparse.csr_array((values, given.indices, given.indptr), given.shape)
    matrix.check_format()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
        if data.dtype == bool:  # True and True make True
            matrix.data.clip(max=1, out=matrix.data)
    return Points(matrix)
