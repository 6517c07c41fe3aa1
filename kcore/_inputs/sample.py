"""One argument of a kernel."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kcore._inputs import numbers
from kcore._inputs.tables import Table, as_table
from kcore._plan.points import Points


class Sample:
    """X or Y as given. It is read only when a kernel says what it needs: numbers, columns or objects."""

    __slots__ = ("_points", "data", "name", "table")

    def __init__(self, name: str, data: Any) -> None:
        self.name = name
        self.data = data
        self.table: Table | None = None if type(data) is np.ndarray else as_table(name, data)
        self._points: Points | None = None

    def __len__(self) -> int:
        if self._points is not None:
            return self._points.values.shape[0]
        if self.table is not None:
            return len(next(iter(self.table.values()), ()))
        return self.data.shape[0] if sparse.issparse(self.data) else len(self.data)

    @property
    def labels(self) -> list[Hashable] | None:
        return None if self.table is None else list(self.table)

    def points(self) -> Points:
        if self._points is None:
            if self.table is None:
                self._points = numbers.array_points(self.name, self.data)
            else:
                self._points = numbers.table_points(self.name, self.table)
        return self._points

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
