"""Kernels that users define."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._inputs.numbers import as_csr
from kcore._inputs.pair import Pair
from kcore._inputs.sample import Sample
from kcore._plan.nodes import Block, Node
from kcore._plan.points import Index
from kcore.kernels._base import Kernel
from kcore.kernels._parameters import Callback, Choice, Flag
from kcore.kernels._properties import Definiteness


class Custom(Kernel):
    """A kernel from a function of two blocks of rows. It combines with others, and works with every method.

    Parameters
    ----------
    function : callable
        ``function(X_block, Y_block)`` returns the matrix for those rows, and must be symmetric in them. Numbers come
        as read-only float arrays, also from a data frame (or as CSR, from sparse input); a table with other columns
        as a dict of arrays; strings, records and other objects as lists.
    declared : {"unknown", "psd", "cpd", "nd"}
        What you vouch for. It is not checked; `check_psd` can test a matrix.
    objects : bool
        Pass the rows as a list, untouched, whatever they hold; a table's rows are then dicts. Use it for series and
        other rows of numbers whose lengths may differ, which otherwise come as an array when the lengths agree.

    Examples
    --------
    >>> Custom(lambda X, Y: np.minimum(X, Y.T), declared="psd")([[1], [3]])
    array([[1., 1.],
           [1., 3.]])
    """

    function = Callback()
    declared = Choice(*map(str, Definiteness), default="unknown")
    objects = Flag(default=False)

    _caveat = "a Custom kernel has only the guarantee that it declares"

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"objects": False} | state)  # which pickles of version 1 lack

    def _definiteness(self, n_features: int | None) -> Definiteness:
        return Definiteness(self.declared)

    def _lower(self, pair: Pair) -> Node:
        if self.objects:
            x, y = map(_whole_rows, pair.samples())
        elif pair.once_for_all((id(self), "reads numbers"), lambda: _are_numbers(pair)):
            x, y = _numbers(pair)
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


def _are_numbers(pair: Pair) -> bool:
    """If either side is ragged, the other's rows are objects too, though their lengths may agree."""
    return not pair.x.is_records and pair.x.holds_numbers() and (pair.y.width is not None or pair.y.holds_numbers())


def _numbers(pair: Pair) -> tuple[Any, Any]:
    widths = pair.x.width, pair.y.width
    if pair.x.table is None and None not in widths and widths[0] != widths[1]:
        raise ValueError(
            f"{pair.x.name} has {widths[0]} features (columns) but {pair.y.name} has {widths[1]}; pass the same ones "
            "in both, or use Custom(objects=True) if each row is a series of its own length"
        )
    return pair.vectors().x.values, pair.vectors().y.values


def _whole_rows(sample: Sample) -> np.ndarray:
    if sparse.issparse(sample.data):
        matrix = as_csr(sample.data)
        rows = [matrix[[row]] for row in range(len(sample))]
    elif sample.table is None or sample.is_column or sample.is_records:
        rows = sample.objects()
    else:
        columns = [column.to_list() if isinstance(column, nw.Series) else column for column in sample.table.values()]
        rows = [dict(zip(sample.table, cells, strict=True)) for cells in zip(*columns, strict=True)]
    return np.fromiter(rows, object, len(rows))


def _cells(sample: Sample) -> Any:
    if sample.table is None or sample.is_column or sample.is_records:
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
