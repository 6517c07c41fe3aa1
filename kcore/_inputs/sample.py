"""One argument of a kernel."""

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._inputs import numbers
from kcore._inputs.long_integers import EXACT_LIMIT, warn_if_rounded
from kcore._inputs.tables import Table, as_column, as_table, warn_of_stored_index
from kcore._plan.points import Points


class Sample:
    """X or Y as given. It is read only when a kernel says what it needs: numbers, columns or objects."""

    __slots__ = ("_points", "data", "is_column", "name", "parts", "table")

    def __init__(self, name: str, data: Any, is_column: bool = False) -> None:
        self.name, self.data = name, data
        #: It is one column, picked by a bare name or position, so each cell is an object.
        self.is_column = is_column
        self.table: Table | None = None if type(data) is np.ndarray or sparse.issparse(data) else as_table(name, data)
        #: The members of a tuple, once a kernel has asked for them.
        self.parts: list[Sample] | None = None
        self._points: Points | None = None

    def __len__(self) -> int:
        if self._points is not None:
            return self._points.values.shape[0]
        if self.parts is not None:
            return len(self.parts[0])
        if self.table is not None:
            return len(next(iter(self.table.values()), ()))
        return self.data.shape[0] if sparse.issparse(self.data) else len(self.data)

    @property
    def labels(self) -> list[Hashable] | None:
        return None if self.table is None else list(self.table)

    @property
    def width(self) -> int | None:
        """The number of columns, or None if the rows are objects."""
        if self.table is not None:
            return len(self.table)
        if self.parts is not None:
            return None
        try:
            shape = self.data.shape if hasattr(self.data, "shape") else np.shape(self.data)
        except ValueError:  # ragged
            return None
        return int(shape[1]) if len(shape) == 2 else None

    def points(self) -> Points:
        if self._points is None:
            source = numbers.Source(self.name, self.labels, suggests_gower=True)
            self._points = numbers.read_points(source, self.data, self.table)
            warn_of_stored_index(self.name, source.labels)
            if self._points.largest >= EXACT_LIMIT:
                warn_if_rounded(source, self.data, self.table)
        return self._points

    def grid(self) -> Any:
        """Data that is not a table, as a 2-D array or sparse matrix of any dtype."""
        return numbers.as_grid(self.name, self.data)

    def objects(self) -> list[Any]:
        """One object a row: the cells of a single column, or the items of a sequence."""
        if self.table is not None:
            if len(self.table) != 1:
                raise ValueError(f"{self.name} has the columns {self.labels}; pick one with k.on(name)")
            (cells,) = self.table.values()
        elif isinstance(self.data, str | bytes | set | frozenset) or not hasattr(self.data, "__len__"):
            raise TypeError(f"{self.name} must be a list with one item a row, not a {type(self.data).__name__}")
        elif sparse.issparse(self.data):
            raise TypeError(f"{self.name} must be a list with one item a row, not a sparse matrix")
        else:
            cells = self.grid()[:, 0] if self.is_column else as_column(self.data)
        if hasattr(cells, "to_pylist"):  # an Arrow array, whose own items are wrappers
            return list(cells.to_pylist())
        return cells.to_list() if isinstance(cells, nw.Series) else list(cells)

    def split(self, count: int) -> list["Sample"]:
        """The members of a tuple of `count` arguments with the same rows."""
        if not isinstance(self.data, tuple) or len(self.data) != count:
            raise TypeError(f"{self.name} must be a tuple of {count} inputs, one for each kernel")
        if self.parts is None:
            self.parts = [Sample(f"{self.name}[{index}]", data) for index, data in enumerate(self.data)]
        return self.parts

    def ordered_as(self, labels: Sequence[Hashable], owner: str) -> "Sample":
        """This table with the same columns as another, in that one's order."""
        if self.table is None or self.labels == labels:
            return self
        if set(self.table) != set(labels):
            absent = [label for label in labels if label not in self.table]
            extra = [label for label in self.table if label not in labels]
            raise ValueError(
                f"{self.name} must have the same column names as {owner}, but it lacks {absent} and adds {extra}. "
                "Rename or select columns, or pass arrays to match them by position."
            )
        return Sample(self.name, {label: self.table[label] for label in labels})
