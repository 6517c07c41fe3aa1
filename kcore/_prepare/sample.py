"""One argument of a kernel."""

from collections.abc import Callable, Hashable, Sequence, Sized
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._prepare import long_integers, numbers
from kcore._prepare.headers import advice_on_labels, warnings_about
from kcore._prepare.libraries import plain_list
from kcore._prepare.long_integers import EXACT_LIMIT, may_be_rounded
from kcore._prepare.points import Points
from kcore._prepare.tables import Frame, LazyTable, Records, as_column, as_table, select_columns
from kcore._warnings import warn


class Sample:
    """X or Y as given. It is read only when a kernel says what it needs: numbers, columns or objects."""

    __slots__ = (
        "_grid",
        "_origin",
        "_points",
        "_remembered",
        "_was_listed",
        "_was_rounded",
        "data",
        "is_column",
        "is_selection",
        "labels",
        "name",
        "parts",
        "selections",
        "table",
        "typed",
    )

    def __init__(self, name: str, data: Any, is_column: bool = False, is_selection: bool = False) -> None:
        self.name, self.data = name, data
        #: Whether it is one column, picked by a name or position without a list, so that each cell is an object.
        self.is_column = is_column
        #: Whether it is some of a wider argument's columns.
        self.is_selection = is_selection
        self.table: LazyTable | None = (
            None if (type(data) is np.ndarray and data.ndim == 2) or sparse.issparse(data) else as_table(name, data)
        )
        self.labels: list[Hashable] | None = None if self.table is None else list(self.table)
        #: The members of a tuple, once a kernel has asked for them.
        self.parts: list[Sample] | None = None
        #: The TypedColumns that kernels have read so far, by label.
        self.typed: dict[Hashable, Any] = {}
        #: The Samples of the columns that `on` has picked so far.
        self.selections: dict[Hashable, Sample] = {}
        self._points: Points | None = None
        self._remembered: dict[Hashable, Any] = {}
        self._grid: Any = None
        self._origin: dict[int, int] | None = None
        self._was_listed = self._was_rounded = False

    @staticmethod
    def of(name: str, data: Any) -> "Sample":
        """A sample of the data, or the data itself if it is a Sample, which keeps what has been read."""
        return data if type(data) is Sample else Sample(name, data)

    def __len__(self) -> int:
        if self._points is not None:
            return self._points.stored.shape[0]
        if self.parts is not None:
            return len(self.parts[0])
        if self.table is not None:
            return self.table.n_rows
        return self.data.shape[0] if sparse.issparse(self.data) else len(self.data)

    @property
    def is_records(self) -> bool:
        """Whether it is a list of dicts. A kernel on columns sees that as a table, and others as a list of objects."""
        return isinstance(self.table, Records)

    @property
    def is_objects(self) -> bool:
        """Whether kernels have read its rows only as whole objects, so that it has no features, whatever its shape."""
        return self._was_listed and self._points is None and (self.table is None or self.is_records)

    @property
    def width(self) -> int | None:
        """The number of columns, or None if the rows are objects."""
        if self.table is not None:
            return len(self.table)
        if self.parts is not None:
            return None
        if self._points is not None:
            return self._points.n_features
        try:
            known = self.data if self._grid is None else self._grid
            shape = np.shape(known)
        except ValueError:  # ragged
            return None
        return int(shape[1]) if len(shape) == 2 else None

    @property
    def source(self) -> numbers.InputName:
        return numbers.InputName(self.name, self.labels, suggests_gower=True)

    def remembered(self, function: Callable[..., Any], *arguments: Hashable, keeps: bool = True) -> Any:
        """`function(self, *arguments)`, computed once if it `keeps` that. A fit binds to one sample several times."""
        if (key := (function, *arguments)) in self._remembered:
            return self._remembered[key]
        value = function(self, *arguments)
        return self._remembered.setdefault(key, value) if keeps else value

    def floats(self) -> Points:
        """Its numbers, with long integers rounded in silence."""
        if self._points is None:
            self._points = numbers.read_points(self.source, self.data, self.table)
            self.warn_of_labels()
        return self._points

    def warn_of_labels(self) -> None:
        """Say what the names of its columns show about the way that it was read."""
        if self.labels is not None:
            for message in warnings_about(self.name, self.labels, is_selection=self.is_selection):
                warn(message)

    def points(self) -> Points:
        """Its numbers, with one warning if any is rounded."""
        points = self.floats()
        if points.largest >= EXACT_LIMIT and not self._was_rounded:
            self._was_rounded = True
            long_integers.warn_if_rounded(self.source, self.data, self.table)
        return points

    def shifted_points(self, lead: "Sample | None" = None) -> Points:
        """Its numbers, with long integers taken about the middle of its own or of `lead`'s, for exact differences."""
        lead = self if lead is None else lead
        points, leading = self.floats(), lead.floats()
        if points.largest < EXACT_LIMIT and leading.largest < EXACT_LIMIT:
            return points
        if lead._origin is None:
            lead._origin = long_integers.origin_of(lead.source, lead.data, lead.table, leading)
        return long_integers.shifted(self.source, self.data, self.table, points, lead._origin)

    def grid(self) -> Any:
        """Data that is not a table, as a 2-D array or sparse matrix of any dtype."""
        if self._grid is None:
            self._grid = numbers.as_grid(self.name, self.data)
        return self._grid

    def columns_at(self, positions: list[int]) -> Any:
        """Some columns of the `grid`."""
        grid = self.grid()
        if sparse.issparse(grid):
            if grid.format != "csr":
                grid = self._grid = numbers.as_csr(grid)
            return grid[:, positions]
        picked = grid[:, positions]
        if may_be_rounded(self.data, picked):  # still a list, so that long integers stay whole
            return np.array(self.data, object)[:, positions].tolist()
        return picked

    def holds_numbers(self) -> bool:
        """Whether it is an array, table or sparse matrix whose types are all numeric."""
        if isinstance(self.table, Frame) and self.table.number_types:
            return True
        try:
            parts = [self.data] if self.table is None else self.table.values()
            arrays = [part if sparse.issparse(part) else numbers.as_array(self.name, part) for part in parts]
        except ValueError:  # ragged, so each row is an object
            return False
        return all(array.dtype.kind in "biufc" and array.ndim <= (1 if self.table else 2) for array in arrays)

    def holds_objects(self) -> bool:
        """Whether the rows are anything but numbers in columns. It raises if there are no rows to count."""
        if self.table is not None:
            return not self.holds_numbers()
        if self.width is not None and self.holds_numbers():
            return False
        # A tuple of arrays is meant for a DirectSum, and its members are not rows.
        is_inputs = isinstance(self.data, tuple) and not all(isinstance(item, str) for item in self.data)
        if is_inputs or getattr(self.data, "ndim", None) == 0:
            return False
        self.objects()
        return True

    def objects(self) -> list[Any]:
        """One object per row: the cells of a single column, or the items of a sequence."""
        self._was_listed = True
        if self.table is not None and not self.is_records:
            if len(self.table) != 1:
                raise ValueError(f"{self.name} has the columns {self.labels}; pick one with k.on(name)")
            (cells,) = self.table.values()
        elif isinstance(self.data, str | bytes | set | frozenset) or not isinstance(self.data, Sized):
            raise TypeError(f"{self.name} must be a list with one item per row, not a {type(self.data).__name__}")
        elif sparse.issparse(self.data):
            raise TypeError(f"{self.name} must be a list with one item per row, not a sparse matrix")
        else:
            cells = self.grid()[:, 0] if self.is_column else as_column(self.data)
        return cells.to_list() if isinstance(cells, nw.Series) else plain_list(cells)

    def split(self, count: int) -> list["Sample"]:
        """The members of a tuple of `count` arguments with the same rows."""
        if not isinstance(self.data, tuple) or len(self.data) != count:
            raise TypeError(f"{self.name} must be a tuple of {count} inputs, one for each kernel")
        if self.parts is None:
            self.parts = [Sample(f"{self.name}[{index}]", data) for index, data in enumerate(self.data)]
        return self.parts

    def has_columns(self, labels: Sequence[Hashable]) -> bool:
        """Whether it is a table of just these columns, in any order. They may include its stored index."""
        return self.table is not None and set(self.table) <= set(labels) <= {*self.table, *self.table.index}

    def ordered_as(self, labels: Sequence[Hashable], owner: str) -> "Sample":
        """This table with its columns in the order of `labels`, which are those of the argument called `owner`."""
        if self.table is None or self.labels == labels:
            return self
        if not self.has_columns(labels):
            absent = [label for label in labels if label not in self.table]
            extra = [label for label in self.table if label not in labels]
            raise ValueError(
                f"{self.name} must have the same column names as {owner}, but it lacks {absent} and adds {extra}. "
                f"Rename or select columns, or pass arrays to match them by position.{advice_on_labels(self.labels)}"
            )
        return Sample(self.name, select_columns(self.table, labels))

    def matched_to(self, lead: "Sample") -> "Sample":
        """This sample of numbers, with the columns of the leading one."""
        if self is lead:
            return lead
        n_features = lead.floats().n_features
        matched = self if lead.labels is None else self.ordered_as(lead.labels, lead.name)
        if matched.floats().n_features != n_features:
            raise ValueError(
                f"{lead.name} has {n_features} features (columns) but {self.name} has {matched.width}; "
                "pass the same ones in both"
            )
        return matched

    def reordered(self, labels: Sequence[Hashable], owner: str) -> "Sample":
        """Like `ordered_as`, which is quicker, but `data` stays of its kind, since a user's function may get it."""
        ordered = self.ordered_as(labels, owner)
        if ordered is self:
            return self
        if isinstance(self.table, Frame):
            ordered.data = self.table.select(labels).source
        elif self.is_records:
            ordered.data, ordered.table = self.data, Records(self.data, list(labels))
        else:
            ordered.data = {label: self.data[label] for label in labels}
        return ordered
