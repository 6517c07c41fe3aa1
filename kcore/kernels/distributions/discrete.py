"""Rows of probabilities or counts."""

from typing import Any

import numpy as np

from kcore._graph.pullbacks import pulled_back_by
from kcore._prepare.numbers import InputName
from kcore._prepare.points import Points
from kcore.kernels.vector import VectorKernel


class OnDistributions(VectorKernel):
    """The base of kernels that treat each row as a distribution, by dividing it by its sum."""

    def _check_domain(self, points: Points, source: InputName) -> None:
        if not points.is_sparse and points.values.min(initial=1) > 0:
            return
        self._refuse_cells(points, source, lambda cells: cells < 0, "probabilities or counts, not below 0")
        is_empty = ((points.values > 0).sum(axis=1) if points.is_sparse else _row_sums(points.values)) == 0
        if is_empty.any():
            raise ValueError(
                f"{source.name}'s row {np.argmax(is_empty)} is all zeros, but {type(self).__name__} divides each "
                "row by its sum. Drop the row, or add a small count to every cell."
            )


@np.errstate(over="ignore")
def _row_sums(rows: np.ndarray) -> np.ndarray:
    # sum is slow on short rows, and einsum less accurate on long ones.
    return np.einsum("ij->i", rows) if rows.shape[1] <= 128 else rows.sum(axis=1)


def pull_normalized(adjoint: np.ndarray, rows: np.ndarray, dtype: type, by: np.ufunc = np.add) -> np.ndarray:
    """Carry a derivative back through `normalized`.

    A row's maximum is treated as a constant, since only normalised kernels divide by it, and they ignore a row's scale.
    """
    if by is np.add:
        adjoint = adjoint - (adjoint * normalized(rows, dtype)).sum(axis=1, keepdims=True)
    peaks = rows.max(axis=1, keepdims=True).astype(np.float64)  # a sum could overflow
    return adjoint / by.reduce(rows / peaks, axis=1, keepdims=True) / peaks


@pulled_back_by(pull_normalized)
def normalized(rows: Any, dtype: type, by: np.ufunc = np.add) -> Any:
    """Divide dense or CSR rows by their sums or maxima. An exact scaling by a power of two keeps the sums finite."""
    given, rows = rows, rows.astype(dtype, copy=not isinstance(rows, np.ndarray))
    if isinstance(rows, np.ndarray):
        if by is np.add and np.isfinite(sums := _row_sums(rows)).all():
            return np.divide(rows, sums[:, None], out=None if rows is given else rows)
        rows = np.ldexp(rows, -np.frexp(rows.max(axis=1, keepdims=True))[1])
        return rows / by.reduce(rows, axis=1, keepdims=True)
    starts, lengths = rows.indptr[:-1], np.diff(rows.indptr)
    cells = np.ldexp(rows.data, -np.frexp(np.maximum.reduceat(rows.data, starts))[1].repeat(lengths))
    rows.data = cells / by.reduceat(cells, starts).repeat(lengths)
    return rows
