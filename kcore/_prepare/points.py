"""Rows of numbers, as the core reads them."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from kcore._core.checks import survey
from kcore._graph import precision
from kcore._graph.nodes import Index
from kcore._threads import get_num_threads

T = TypeVar("T")


class Points:
    """A C-contiguous float array or a canonical CSR array, and the range of its magnitudes."""

    __slots__ = ("_cast", "_structure", "is_sparse", "kept", "largest", "n_features", "smallest", "values")

    def __init__(self, values: Any, magnitudes: tuple[float, float] | None = None) -> None:
        self.is_sparse = not isinstance(values, np.ndarray)
        self.values: Any = values if self.is_sparse else np.ascontiguousarray(values)
        self.n_features: int = values.shape[1]
        self._cast: np.ndarray = values.data if self.is_sparse else self.values
        self.largest, self.smallest = magnitudes or survey(self._cast, get_num_threads)
        #: A cache of panels, trees and the like, for points that serve many runs. None for other points.
        self.kept: dict[Hashable, Any] | None = None
        self._structure: tuple[np.ndarray, ...] = ()

    @property
    def precision(self) -> int:
        """The narrowest type that any term can read them in."""
        narrowest = precision.DOUBLE if self.is_sparse else precision.SINGLE
        return max(
            narrowest, precision.OF_TYPE_CHARACTER[self.values.dtype.char], precision.for_magnitude(self.largest)
        )

    @property
    def structure(self) -> tuple[np.ndarray, ...]:
        """The indptr of sparse rows, in 64 bits, and their indices."""
        if not self._structure:
            self._structure = np.asarray(self.values.indptr, np.int64), self.values.indices
        return self._structure

    def keeping(self) -> "Points":
        points = self if self.kept is not None else Points(self.values, (self.largest, self.smallest))
        points.kept = {} if points.kept is None else points.kept
        return points

    def remembered(self, name: str, key: Hashable, make: Callable[[], T]) -> T:
        """Call `make`. Points that are kept cache one result per name, and reuse it while the key stays the same."""
        kept = {} if self.kept is None else self.kept
        entry = kept.get(name)
        if entry is None or entry[0] != key:
            entry = kept[name] = key, make()
        return entry[1]

    def cast(self, dtype: np.dtype) -> np.ndarray:
        """The stored numbers in a dtype at least as wide as theirs. Leaves share the copy."""
        cast = self._cast  # another thread may replace it
        if cast.dtype != dtype:
            cast = self._cast = (self.values.data if self.is_sparse else self.values).astype(dtype, copy=False)
        return cast

    def fullest_row(self) -> int:
        """The most entries that a sparse row has."""
        return self.remembered("fullest row", 0, lambda: int(np.diff(self.values.indptr).max()))

    def dense(self) -> np.ndarray:
        return self.values.toarray() if self.is_sparse else self.values

    def take(self, rows: Index) -> "Points":
        if isinstance(rows, slice) and rows == slice(None):
            return self
        # The rows inherit the magnitudes of the whole, so that all parts of a result use the same precision.
        return Points(self.values[rows], (self.largest, self.smallest))

    def first_where(self, condition: Callable[[np.ndarray], np.ndarray]) -> tuple[int, int, float]:
        """The row, column and value of the first stored cell that meets the condition."""
        if self.is_sparse:
            entry = int(np.argmax(condition(self.values.data)))
            row = int(np.searchsorted(self.values.indptr, entry, side="right")) - 1
            return row, int(self.values.indices[entry]), float(self.values.data[entry])
        row, column = divmod(int(np.argmax(condition(self.values))), self.n_features)
        return row, column, float(self.values[row, column])
