"""Kernels that users define."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._graph.nodes import Block, Evaluator, Index, Node
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import Callback, Choice, Flag
from kcore._kernel.properties import Definiteness, Guarantees, Traits
from kcore._prepare.numbers import as_csr
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair
from kcore.kernels.base import Kernel


class Custom(Kernel):
    """A kernel from your own function of two blocks of rows.

    It can be combined with other kernels, and works with every method.

    Parameters
    ----------
    function : callable
        `function(X_block, Y_block)` returns the kernel matrix of those rows, and must be symmetric in them. Numeric
        data arrives as read-only float arrays, even from a data frame, or in CSR format if the input is sparse. A table
        with non-numeric columns arrives as a dict of arrays. Strings, records and other objects arrive as lists.
    declared : {"unknown", "psd", "cpd", "nd"}
        The definiteness that you know the kernel to have. It is not verified; use `check_psd` to test a matrix.
    objects : bool
        If True, each block is a list of the rows as you gave them, whatever they hold, and a table's rows are dicts.
        Use it for time series and other rows of numbers whose lengths may differ. Without it, such rows arrive as an
        array whenever their lengths happen to agree.

    Examples
    --------
    >>> Custom(lambda X, Y: np.minimum(X, Y.T), declared="psd")([[1], [3]])
    array([[1., 1.],
           [1., 3.]])
    """

    function = Callback()
    declared = Choice(*map(str, Definiteness), default="unknown")
    objects = Flag(default=False)

    def _traits(self, n_features: int | None) -> Traits:
        caveat = "a Custom kernel has only the guarantee that it declares"
        return Traits(Guarantees.of(Definiteness(self.declared)), caveat=caveat)

    def _build(self, inputs: Inputs) -> Node:
        if self.objects:
            return Block(self._bind, inputs.encoded(_whole_rows))
        samples = inputs.x, inputs.y
        if not inputs.ask_sides(lambda pair: _are_numbers(*pair.lead_first(pair.read(samples)))):
            return Block(self._bind, inputs.encoded(_cells))
        vectors = inputs.vectors()
        return Block(self._bind, (vectors.x, vectors.y))

    def _bind(self, pair: Pair, x: Any, y: Any) -> Evaluator:
        def block(rows: Index, columns: Index) -> np.ndarray:
            (left, n_rows), (right, n_columns) = _take(x, rows), _take(y, columns)
            result = self.function(left, right)
            values = np.asarray(result.toarray() if sparse.issparse(result) else result)
            if values.shape != (n_rows, n_columns) or values.dtype.kind not in "biuf":
                raise ValueError(
                    f"Custom's function must return real numbers of shape {(n_rows, n_columns)}, one for each pair of "
                    f"rows of its blocks, not {values.dtype} of shape {values.shape}"
                )
            if np.ma.is_masked(result):
                raise ValueError("Custom's function returned masked values; it must give a number for every pair")
            return values

        return Evaluator(block)


def _are_numbers(x: Sample, y: Sample) -> bool:
    """Return whether to pass numeric arrays. If either side is ragged, both sides' rows are passed as objects."""
    are_numbers = not x.is_records and x.holds_numbers() and (y.width is not None or y.holds_numbers())
    if are_numbers and x.table is None and None not in (x.width, y.width) and x.width != y.width:
        raise ValueError(
            f"{x.name} has {x.width} features (columns) but {y.name} has {y.width}; pass the same ones "
            "in both, or use Custom(objects=True) if each row is a series of its own length"
        )
    return are_numbers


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
    """Return the chosen rows and their number, in a form that can't be used to change the caller's data."""
    if isinstance(data, dict):
        block = {label: column[rows].copy() for label, column in data.items()}
        return block, len(next(iter(block.values())))
    taken = (data.values if isinstance(data, Points) else data)[rows]
    if isinstance(taken, np.ndarray):
        taken.flags.writeable = False
    return taken.tolist() if taken.dtype == object else taken, taken.shape[0]
