"""Reads a matrix in any form into a checked float64 copy, which the caller may overwrite."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from kcore._matrix.tolerances import entry_error
from kcore._prepare.numbers import InputName, as_array, finite_points
from kcore._prepare.tables import as_table

# A sparse matrix with no more cells than this (32 MB) is made dense without asking.
SMALL = 2000 * 2000
# Leaves room to sum a row without overflow.
_LARGEST = 1e295


@dataclass(frozen=True)
class MatrixArgument:
    """A matrix argument that has been read and checked."""

    name: str
    values: Any  # float64: an ndarray or a csr_array
    dtype: np.dtype  # of results computed from it
    columns: tuple | None  # a table's column names

    def dense(self) -> np.ndarray:
        """The values as an array, for a computation whose result is dense."""
        if not sparse.issparse(self.values):
            return self.values
        n, m = self.values.shape
        if n * m > SMALL:
            raise ValueError(
                f"{self.name} is sparse, but this needs a dense matrix, and {n:,} x {m:,} takes "
                f"{8e-6 * n * m:,.0f} MB. Pass {self.name}.toarray() if that fits in memory."
            )
        return self.values.toarray()


def read(data: Any, name: str) -> MatrixArgument:
    """Any finite, real, two-dimensional matrix."""
    table = as_table(name, data)
    if table is None:
        data = _two_dimensional(data, name)
    columns = None if table is None else tuple(table)
    source = InputName(name, columns)
    points = finite_points(source, data, table)
    if points.largest > _LARGEST:
        row, column, value = points.first_where(lambda cells: np.abs(cells) > _LARGEST)
        raise ValueError(f"{name} has {value:g} at {source.at(row, column)}, too large to sum. Rescale it.")
    values = points.values.astype(np.float64, copy=True)
    if points.is_sparse:
        values.eliminate_zeros()
    return MatrixArgument(name, values, points.values.dtype, columns)


def _two_dimensional(data: Any, name: str) -> Any:
    grid: Any = data if sparse.issparse(data) else as_array(name, data)
    if grid.ndim == 0 and grid.dtype.kind in "OUS":
        raise TypeError(f"{name} must be an array, a table or a sparse matrix, got {type(data).__name__}.")
    if grid.ndim != 2:
        raise ValueError(
            f"{name} must be a 2-D matrix, got shape {grid.shape}. Use {name}.reshape(1, -1) for one row, "
            "or scipy.spatial.distance.squareform for condensed distances."
        )
    return grid


def read_symmetric(data: Any, name: str) -> MatrixArgument:
    """A square matrix that is symmetric up to rounding, made exactly so."""
    return symmetrized(read(data, name))


def symmetrized(matrix: MatrixArgument) -> MatrixArgument:
    """(K + K') / 2, provided that it changes K by no more than rounding."""
    K, name = matrix.values, matrix.name
    if K.shape[0] != K.shape[1]:
        raise ValueError(f"{name} must be square, got shape {K.shape}. Pass the matrix of one sample against itself.")
    if K.shape[0] == 0:
        return matrix
    difference = abs(K - K.T)
    if difference.max() > 10 * entry_error(matrix.dtype) * max(K.max(), -K.min()):
        i, j = divmod(int(difference.argmax()), K.shape[1])
        raise ValueError(
            f"{name} is not symmetric: {name}[{i}, {j}] differs from {name}[{j}, {i}]. "
            f"Pass ({name} + {name}.T) / 2 if that is what you mean."
        )
    del difference
    return replace(matrix, values=(K + K.T) / 2)


def read_rows(data: Any, name: str, *, width: int, columns: tuple | None) -> MatrixArgument:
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
