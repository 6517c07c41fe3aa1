"""Rows of numbers, as the core reads them."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from kcore._core.checks import survey
from kcore._graph import precision
from kcore._graph.nodes import Index
from kcore._lazy import lazy
from kcore._system import lacks_long_double
from kcore._threads import get_num_threads

T = TypeVar("T")


class Points:
    """A C-contiguous float array or a canonical CSR array, and the range of its magnitudes."""

    __slots__ = ("_cast", "_structure", "is_sparse", "kept", "largest", "n_features", "smallest", "stored", "values")
    #: Whether the columns of each sparse row are `stored` in order.
    is_sorted = True

    def __init__(self, values: Any, magnitudes: tuple[float, float] | None = None) -> None:
        self.is_sparse = not isinstance(values, np.ndarray)
        #: What the core reads. Its shape and dtype are those of `values`.
        self.stored: Any = values if self.is_sparse else np.ascontiguousarray(values)
        if self.is_sorted:
            self.values: Any = self.stored
        self.n_features: int = values.shape[1]
        self._cast: np.ndarray = values.data if self.is_sparse else self.stored
        self.largest, self.smallest = magnitudes or survey(self._cast, get_num_threads)
        #: A cache of panels, trees and the like, for points that serve many runs. None for other points.
        self.kept: dict[Hashable, Any] | None = None
        self._structure: tuple[np.ndarray, ...] = ()

    @property
    def precision(self) -> int:
        """The narrowest type that any term can read them in."""
        narrowest = precision.DOUBLE if self.is_sparse else precision.SINGLE
        return max(
            narrowest, precision.OF_TYPE_CHARACTER[self.stored.dtype.char], precision.for_magnitude(self.largest)
        )

    @property
    def structure(self) -> tuple[np.ndarray, ...]:
        """The indptr of sparse rows, in 64 bits, and their indices."""
        if not self._structure:
            self._structure = np.asarray(self.stored.indptr, np.int64), self.stored.indices
        return self._structure

    def keeping(self) -> "Points":
        points = self if self.kept is not None else type(self)(self.stored, (self.largest, self.smallest))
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
            cast = self._cast = (self.stored.data if self.is_sparse else self.stored).astype(dtype, copy=False)
        return cast

    def widened(self) -> "Points":
        """In float64, or as they are if they are wider."""
        if self.stored.dtype.char != "f":
            return self
        wide = self.cast(precision.DTYPES[precision.DOUBLE])
        return type(self)(with_data(self.stored, wide) if self.is_sparse else wide, (self.largest, self.smallest))

    @staticmethod
    def of(values: Any) -> "Points":
        """For the graph, which can't import this class."""
        return Points(values)

    def remainders(self) -> np.ndarray:
        """What converting dense values to float64 leaves out."""
        return (self.values - self.values.astype(np.float64)).astype(np.float64)

    def fullest_row(self) -> int:
        """The most entries that a row has."""
        if not self.is_sparse:
            return self.n_features
        return self.remembered("fullest row", 0, lambda: int((self.stored.indptr[1:] - self.stored.indptr[:-1]).max()))

    def dense(self) -> np.ndarray:
        return self.stored.toarray() if self.is_sparse else self.values

    def take(self, rows: Index) -> "Points":
        if isinstance(rows, slice) and rows == slice(None):
            return self
        # The rows inherit the magnitudes of the whole, so that all parts of a result use the same precision.
        return type(self)(_rows_of(self.stored, rows), (self.largest, self.smallest))

    def first_where(self, condition: Callable[[np.ndarray], np.ndarray]) -> tuple[int, int, float]:
        """The row, column and value of the first stored cell that meets the condition."""
        if self.is_sparse:
            entry = int(np.argmax(condition(self.values.data)))
            row = int(np.searchsorted(self.values.indptr, entry, side="right")) - 1
            return row, int(self.values.indices[entry]), float(self.values.data[entry])
        row, column = divmod(int(np.argmax(condition(self.values))), self.n_features)
        return row, column, float(self.values[row, column])


class SplitPoints(Points):
    """Long integers on a platform without long double: each is its rounded value plus a remainder.

    Whatever would read the values alone is refused.
    """

    def __init__(
        self, values: np.ndarray, magnitudes: tuple[float, float] | None = None, remainders: np.ndarray | None = None
    ) -> None:
        if remainders is None:
            raise lost_digits()
        super().__init__(values, magnitudes)
        self._remainders = remainders

    def remainders(self) -> np.ndarray:
        return self._remainders

    def keeping(self) -> Points:
        points = self if self.kept is not None else self._of(slice(None))
        points.kept = {} if points.kept is None else points.kept
        return points

    def take(self, rows: Index) -> Points:
        return self if isinstance(rows, slice) and rows == slice(None) else self._of(rows)

    def _of(self, rows: Index) -> "SplitPoints":
        return SplitPoints(self.stored[rows], (self.largest, self.smallest), self._remainders[rows])

    def cast(self, dtype: np.dtype) -> np.ndarray:
        raise lost_digits()


def lost_digits() -> ValueError:
    way_out = "If their last digits don't matter, convert them to float first."
    return lacks_long_double("The data has integers whose differences float64 can't hold", way_out)


class UnsortedPoints(Points):
    """Sparse rows whose columns come in any order, as those of texts usually do. Sorting takes longer than many jobs.

    The core reads them as they are. Python gets a sorted copy, since SciPy would sort the caller's arrays in place.
    """

    is_sorted = False

    @lazy
    def values(self) -> sparse.csr_array:
        return self.stored.sorted_indices()


def with_data(matrix: Any, data: np.ndarray) -> sparse.csr_array:
    """A CSR array with the structure of this CSR matrix. The constructor's checks would take longer than a query."""
    twin = object.__new__(sparse.csr_array)
    twin.__dict__ = {name: value for name, value in vars(matrix).items() if not name.startswith("_has")}
    twin.data = data
    return twin


def _rows_of(stored: Any, rows: Index) -> Any:
    """On narrow rows, `take` is several times as quick as indexing."""
    is_plain = type(stored) is np.ndarray and stored.flags.c_contiguous
    if is_plain and isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
        return stored.take(rows, axis=0)
    return stored[rows]
