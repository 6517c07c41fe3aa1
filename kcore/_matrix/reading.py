"""Whatever the user calls a matrix -> checked float64 values that are ours to overwrite."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._matrix.tolerances import entry_error

# A sparse matrix with no more cells than this (32 MB) is made dense without asking.
SMALL = 2000 * 2000
# Leaves room to sum a row without overflow.
_LARGEST = 1e295


@dataclass(frozen=True)
class Matrix:
    """An argument, read."""

    name: str
    values: Any  # float64: an ndarray or a csr_array
    dtype: np.dtype  # of results computed from it
    columns: tuple | None  # a table's column names

    def dense(self) -> np.ndarray:
        """The values, for a job whose result is dense."""
        if not sparse.issparse(self.values):
            return self.values
        n, m = self.values.shape
        if n * m > SMALL:
            raise ValueError(
                f"{self.name} is sparse, but is needed dense: {n:,} x {m:,} takes {8e-6 * n * m:,.0f} MB. "
                f"Pass {self.name}.toarray() if that fits in memory."
            )
        return self.values.toarray()


def read(data: Any, name: str) -> Matrix:
    """Any finite, real, two-dimensional matrix."""
    columns = None
    table = nw.from_native(data, eager_only=True, pass_through=True) if hasattr(data, "columns") else None
    if isinstance(table, nw.DataFrame):
        columns = tuple(table.columns)
        for column, kind in table.schema.items():
            if kind in (nw.String, nw.Categorical, nw.Enum) or kind.is_temporal():
                raise TypeError(f"Column {column!r} of {name} holds {kind}, not numbers. Drop it first.")
        data = table.to_numpy() if columns else np.empty((len(table), 0))
    if not sparse.issparse(data):
        data = _as_array(data, name)
    if data.dtype.kind == "c":
        raise TypeError(f"{name} holds complex numbers. Pass {name}.real if the rest is rounding error.")
    if data.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold numbers, not text or dates; its dtype is {data.dtype}.")
    if data.ndim != 2:
        raise ValueError(
            f"{name} must be a 2-D matrix, got shape {data.shape}. Use {name}.reshape(1, -1) for one row, "
            "or scipy.spatial.distance.squareform for condensed distances."
        )

    if sparse.issparse(data):
        values = sparse.csr_array(data.astype(np.float64, copy=True))
        values.sum_duplicates()
        values.eliminate_zeros()
    else:
        values = np.array(data, dtype=np.float64, order="C")
    _check_finite(values, name)
    single = data.dtype.kind == "f" and data.dtype.itemsize == 4
    return Matrix(name, values, np.dtype(np.float32 if single else np.float64), columns)


def read_symmetric(data: Any, name: str) -> Matrix:
    """A square matrix that is symmetric up to rounding, made exactly so."""
    return symmetrized(read(data, name))


def symmetrized(matrix: Matrix) -> Matrix:
    """(K + K') / 2, provided that it changes K by no more than rounding."""
    K, name = matrix.values, matrix.name
    if K.shape[0] != K.shape[1]:
        raise ValueError(f"{name} must be square, got shape {K.shape}. Pass the matrix of one sample against itself.")
    if K.shape[0] == 0:
        return matrix
    gap = abs(K - K.T)
    if gap.max() > 10 * entry_error(matrix.dtype) * max(K.max(), -K.min()):
        i, j = divmod(int(gap.argmax()), K.shape[1])
        raise ValueError(
            f"{name} is not symmetric: {name}[{i}, {j}] differs from {name}[{j}, {i}]. "
            f"Pass ({name} + {name}.T) / 2 if that is what you mean."
        )
    del gap
    return replace(matrix, values=(K + K.T) / 2)


def read_rows(data: Any, name: str, *, width: int, columns: tuple | None) -> Matrix:
    """New rows against `width` training rows. Two tables are matched by column name."""
    matrix = read(data, name)
    if matrix.values.shape[1] != width:
        raise ValueError(
            f"{name} has {matrix.values.shape[1]} columns, but there are {width} training rows. "
            "It needs one row for each new point and one column for each training point."
        )
    if columns is None or matrix.columns is None or matrix.columns == columns:
        return matrix
    position = {column: j for j, column in enumerate(matrix.columns)}
    for column in columns:
        if column not in position:
            raise ValueError(
                f"{name} lacks the training column {column!r}. Pass an array to match columns by position."
            )
    return replace(matrix, values=matrix.values[:, [position[c] for c in columns]], columns=columns)


def first_cell(mask: Any) -> str:
    """Where a dense or sparse mask is first true, in words."""
    row, column = divmod(int(mask.argmax()), mask.shape[1])
    return f"row {row}, column {column}"


def _as_array(data: Any, name: str) -> np.ndarray:
    try:
        # Unlike np.asarray, this keeps the masks of a list of masked rows.
        array = np.ma.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} must be a matrix, with rows of equal length.") from error
    if array.ndim == 2 and np.ma.is_masked(array):
        raise ValueError(f"{name} has a masked cell at {first_cell(array.mask)}. Fill it or drop that point.")
    values = np.asarray(array)
    if values.dtype != object:
        return values
    if values.ndim == 0:
        raise TypeError(f"{name} must be an array, a table or a sparse matrix, got {type(data).__name__}.")
    for place, cell in np.ndenumerate(values):
        # astype would parse text and cut off imaginary parts.
        if isinstance(cell, str | bytes | complex | np.complexfloating) or not hasattr(cell, "__float__"):
            raise TypeError(f"{name} must hold real numbers, but {name}{list(place)} is {cell!r}.")
    return values.astype(np.float64)


def _check_finite(values: Any, name: str) -> None:
    stored = values.data if sparse.issparse(values) else values
    if stored.min(initial=0) >= -_LARGEST and stored.max(initial=0) <= _LARGEST:
        return
    bad = ~(np.abs(stored) <= _LARGEST)
    value = stored[bad][0]
    if sparse.issparse(values):
        bad = sparse.csr_array((bad, values.indices, values.indptr), shape=values.shape)
    if np.isfinite(value):
        raise ValueError(f"{name} has {value:g} at {first_cell(bad)}, too large to sum. Rescale the matrix.")
    what = "NaN" if np.isnan(value) else value
    raise ValueError(f"{name} has {what} at {first_cell(bad)}. Fill it or drop that point.")
