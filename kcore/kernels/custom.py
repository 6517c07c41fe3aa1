"""Kernels that users define."""

from typing import Any

import narwhals as nw
import numpy as np

from kcore._inputs.numbers import as_array
from kcore._inputs.pair import Pair
from kcore._inputs.sample import Sample
from kcore._plan.nodes import Block, Node
from kcore._plan.points import Index
from kcore.kernels._base import Kernel
from kcore.kernels._parameters import Callback, Choice
from kcore.kernels._properties import Definiteness


class Custom(Kernel):
    """A kernel from a function of two blocks of rows. It combines with others, and works with every method.

    Parameters
    ----------
    function : callable
        ``function(X_block, Y_block)`` returns the matrix for those rows, and must be symmetric in them. Numbers come
        as read-only float arrays, also from a data frame (or as CSR, from sparse input); a table with other columns
        as a dict of arrays; strings and other objects as lists.
    declared : {"unknown", "psd", "cpd", "nd"}
        What you vouch for. It is not checked; `check_psd` can test a matrix.

    Examples
    --------
    >>> Custom(lambda X, Y: np.minimum(X, Y.T), declared="psd")([[1], [3]])
    array([[1., 1.],
           [1., 3.]])
    """

    function = Callback()
    declared = Choice(*map(str, Definiteness), default="unknown")

    _caveat = "a Custom kernel has only the guarantee that it declares"

    def _definiteness(self, n_features: int | None) -> Definiteness:
        return Definiteness(self.declared)

    def _lower(self, pair: Pair) -> Node:
        if _holds_numbers(pair.x):
            x, y = pair.vectors().x.values, pair.vectors().y.values
        else:
            x, y = (_cells(sample) for sample in pair.samples())

        def block(rows: Index, columns: Index) -> np.ndarray:
            (left, n_rows), (right, n_columns) = _take(x, rows), _take(y, columns)
            result = self.function(left, right)
            values = np.asarray(result.toarray() if hasattr(result, "toarray") else result)
            if values.shape != (n_rows, n_columns) or values.dtype.kind not in "biuf":
                raise ValueError(
                    f"Custom's function must return real numbers of shape {(n_rows, n_columns)}, one for each pair of "
                    f"rows of its blocks, not {values.dtype} of shape {values.shape}"
                )
            return values

        return Block(block)


def _holds_numbers(sample: Sample) -> bool:
    try:
        parts = [sample.data] if sample.table is None else sample.table.values()
        arrays = [part if hasattr(part, "tocsr") else as_array(sample.name, part) for part in parts]
    except ValueError:  # ragged, so each row is an object
        return False
    return all(array.dtype.kind in "biufc" and array.ndim <= (1 if sample.table else 2) for array in arrays)


def _cells(sample: Sample) -> Any:
    if sample.table is None or sample.is_column:
        return np.fromiter(sample.objects(), object, len(sample))
    return {
        label: column.to_numpy() if isinstance(column, nw.Series) else np.fromiter(column, object, len(column))
        for label, column in sample.table.items()
    }


def _take(data: Any, rows: Index) -> tuple[Any, int]:
    """Some rows, which the function can't use to change the caller's data, and their number."""
    if isinstance(data, dict):
        block = {label: column[rows].copy() for label, column in data.items()}
        return block, len(next(iter(block.values())))
    taken = data[rows]
    if isinstance(taken, np.ndarray):
        taken.flags.writeable = False
    return taken.tolist() if taken.dtype == object else taken, taken.shape[0]
