"""Rows of numbers, as the core reads them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kcore._core.program import survey

Index = slice | np.ndarray


class Points:
    """A C-contiguous float array or a canonical CSR array, and the range of its magnitudes."""

    __slots__ = ("_cast", "is_sparse", "largest", "n_features", "smallest", "values")

    def __init__(self, values: Any, magnitudes: tuple[float, float] | None = None) -> None:
        self.is_sparse = not isinstance(values, np.ndarray)
        self.values: Any = values if self.is_sparse else np.ascontiguousarray(values)
        self.n_features: int = values.shape[1]
        self._cast: np.ndarray = values.data if self.is_sparse else self.values
        self.largest, self.smallest = magnitudes or survey(self._cast)

    def cast(self, dtype: np.dtype) -> np.ndarray:
        """The stored numbers in a dtype at least as wide as theirs. Leaves share the copy."""
        cast = self._cast  # another thread may replace it
        if cast.dtype != dtype:
            cast = self._cast = (self.values.data if self.is_sparse else self.values).astype(dtype, copy=False)
        return cast

    def dense(self) -> np.ndarray:
        return self.values.toarray() if self.is_sparse else self.values

    def take(self, rows: Index) -> "Points":
        # Keeping the whole's magnitudes keeps its precision, so that all parts of a result agree.
        return Points(self.values[rows], (self.largest, self.smallest))

    def first_where(self, condition: Callable[[np.ndarray], np.ndarray]) -> tuple[int, int, float]:
        """The row, column and value of the first stored cell that meets the condition."""
        if self.is_sparse:
            entry = int(np.argmax(condition(self.values.data)))
            row = int(np.searchsorted(self.values.indptr, entry, side="right")) - 1
            return row, int(self.values.indices[entry]), float(self.values.data[entry])
        row, column = divmod(int(np.argmax(condition(self.values))), self.n_features)
        return row, column, float(self.values[row, column])
