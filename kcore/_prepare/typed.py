"""The columns of a mixed table, in one form whichever library held them."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn

import narwhals as nw
import numpy as np
from scipy import sparse

from kcore._lazy import lazy
from kcore._prepare import cells
from kcore._prepare.libraries import is_arrow_array, is_instance
from kcore._prepare.long_integers import EXACT_LIMIT, as_written, minus
from kcore._prepare.numbers import as_csr
from kcore._prepare.plain_frames import plain_column
from kcore._prepare.sample import Sample
from kcore._prepare.tables import Frame, Table, as_column
from kcore._prepare.text import cleaned

_UNITS = {"f": cells.NUMBER, "i": cells.NUMBER, "u": cells.NUMBER, "M": cells.DATE, "m": cells.DURATION}


@dataclass
class TypedColumn:
    """Either an array of quantities in one `unit`, with a mask of the `missing` cells, or a list of any cells."""

    subject: str
    values: Any
    unit: str | None = None
    missing: Any = None
    is_categorical: bool = False
    #: The categories, if their dtype orders them.
    levels: list[Any] | None = None

    @property
    def distinct(self) -> list[Any]:
        """The distinct cells, without the missing ones."""
        return self._coded[0]

    @property
    def codes(self) -> np.ndarray:
        """Each row's index in `distinct`, or -1 where it is missing."""
        return self._coded[1]

    @lazy
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.distinct) + 1)[1:]

    @lazy
    def _coded(self) -> tuple[list[Any], np.ndarray]:
        if self.unit is not None:
            codes = np.full(len(self.values), -1)
            unique, codes[~self.missing] = np.unique(self.values[~self.missing], return_inverse=True)
            if self.unit == cells.ZONED_DATE:
                return list(map(cells.Instant, unique)), codes
            return unique.tolist() if self.unit == cells.NUMBER else list(unique), codes
        try:
            index = dict.fromkeys(self.values, -1)
        except TypeError:
            row = next((row for row, cell in enumerate(self.values) if not isinstance(cell, Hashable)), 0)
            raise TypeError(
                f"{self.subject} has {self.values[row]!r} at row {row}, but a cell must be one value; "
                "use OneOf for candidates, or Between for an interval"
            ) from None
        keys, by_key = self.values, {cell: cell for cell in index}
        if any(type(cell) not in (str, int, float) and cells.identity(cell) is not cell for cell in index):
            keys = list(map(cells.identity, keys))
            index, by_key = dict.fromkeys(keys, -1), dict(zip(keys, self.values, strict=True))
        distinct = {key: cell for key, cell in by_key.items() if type(cell) is str or not cells.is_missing(cell)}
        index.update(zip(distinct, range(len(distinct)), strict=True))
        return list(distinct.values()), np.fromiter(map(index.__getitem__, keys), np.intp, len(keys))

    def exact_values(self, splits_intervals: bool = True) -> Iterator[tuple[int, Any]]:
        """Each exact value that the column mentions, cleaned, with the code of its cell."""
        for code, cell in enumerate(self.distinct):
            is_whole = not splits_intervals and cells.as_span(cell)
            for value in map(cleaned, (cell,) if is_whole else cells.named_values(cell)):
                if value is not None:
                    yield code, value

    def categories(self) -> Iterator[tuple[int, Any]]:
        """Like `exact_values`, but an interval is one value instead of its ends."""
        return self.exact_values(splits_intervals=False)

    @lazy
    def ticks(self) -> tuple[np.ndarray, Fraction] | None:
        """For times and long integers: integers, and the size of one."""
        if self.unit != cells.NUMBER:
            return cells.ticks(self.values)
        is_long = self.values.dtype.kind != "f" and np.abs(self.values.astype(float)).max(initial=0) >= EXACT_LIMIT
        return (self.values, Fraction(1)) if is_long else None

    def extremes(self) -> list[int | float]:
        """For a column with a unit: its least and greatest size, with every digit."""
        if self.ticks is None:
            return [float(extreme.reduce(self.sizes())) for extreme in (np.fmin, np.fmax)]
        counts, unit = self.ticks
        return [int(int(extreme(counts[~self.missing])) * unit) for extreme in (np.min, np.max)]

    def sizes(self, origin: int = 0) -> np.ndarray:
        """For a column with a unit: each size minus the origin, which is then rounded. A missing cell gives NaN."""
        if self.ticks is None:
            sizes = self.values.astype(np.float64)
            sizes = sizes - float(origin) - (origin - int(float(origin))) if origin else sizes
        else:
            counts, unit = self.ticks
            whole, rest = divmod(origin, unit)
            sizes = np.zeros(len(counts))
            sizes[~self.missing] = minus(counts[~self.missing], whole).astype(np.float64) * float(unit) - float(rest)
        sizes[self.missing] = np.nan
        if np.isinf(sizes).any():
            self.refuse(self.codes[np.isinf(sizes).argmax()], "which is not finite; use None, Above or Below")
        return sizes

    def shown(self, code: int) -> str:
        """A cell and its place, for a message."""
        row = int((self.codes == code).argmax())
        return f"{self.values[row] if self.unit is not None else repr(self.values[row])} at row {row}"

    def refuse(self, code: int, reason: str) -> NoReturn:
        raise ValueError(f"{self.subject} has {self.shown(code)}, {reason}")


def raw_columns(sample: Sample, labels: Sequence[Hashable] | None = None) -> Table:
    """A table's columns by name, or an array's by position. If `labels` is given, it renames them in order."""
    if sample.table is not None:
        columns = list(sample.table.values())
    elif sparse.issparse(grid := sample.grid()):
        columns = list(as_csr(grid).toarray().T)
    else:
        columns = list((grid if np.ma.isMaskedArray(grid) else as_written(sample.data, np.asarray(grid))).T)
    if labels is not None and len(labels) != len(columns):
        raise ValueError(
            f"{sample.name} has {len(columns)} columns but the kernel was fitted on {len(labels)}; "
            "without names on both sides, columns are matched by position"
        )
    return dict(zip(labels or sample.labels or range(len(columns)), columns, strict=True))


def typed_column(sample: Sample, table: Table, label: Hashable) -> TypedColumn:
    """Read a column of `table`, which is the sample's own table or its `raw_columns`. The former's are cached."""
    known = sample.typed if table is sample.table else {}
    if label not in known:
        plain = plain_column(table.source, label) if isinstance(table, Frame) else None
        known[label] = read_column(sample.name, label, table[label] if plain is None else plain)
    return known[label]


def read_column(owner: str, label: Hashable, column: Any) -> TypedColumn:
    subject = f"{owner}'s column {label!r}"
    if isinstance(column, nw.Series):
        return _from_series(subject, column)
    if isinstance(column, np.ndarray):
        return _from_array(subject, column)
    return _from_list(subject, _arrow_cells(column) if is_arrow_array(column) else list(column), column)


def _from_series(subject: str, series: nw.Series) -> TypedColumn:
    if _is_pandas_on_arrow(series.to_native()):
        series = as_column(series.to_native().array.__arrow_array__())
    dtype = series.dtype
    if dtype.is_float():
        return _from_array(subject, series.to_numpy())
    if dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128):
        missing = series.is_null().to_numpy()
        # With nulls, integers would come as floats, and long ones would lose digits.
        return TypedColumn(
            subject, (series.fill_null(0) if missing.any() else series).to_numpy(), cells.NUMBER, missing
        )
    if getattr(dtype, "time_zone", None) is not None:
        # Arrow gives NumPy the times in UTC. To convert them itself it needs a database, which Windows lacks.
        is_arrow = is_arrow_array(series.to_native())
        times = (series if is_arrow else series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)).to_numpy()
        if times.dtype.kind == "M":
            return TypedColumn(subject, times, cells.ZONED_DATE, np.isnat(times))
    elif dtype.is_temporal() and dtype != nw.Time and (times := series.to_numpy()).dtype.kind in "Mm":
        return _from_array(subject, times)
    native = series.to_native()
    return _from_list(subject, _arrow_cells(native) if is_arrow_array(native) else series.to_list(), native)


def _from_array(subject: str, array: np.ndarray) -> TypedColumn:
    if array.ndim != 1:
        raise ValueError(f"{subject} must hold one value per row, not an array of shape {array.shape}")
    if array.dtype.kind not in _UNITS:
        return _from_list(subject, array.tolist())
    values = np.asarray(array)
    return TypedColumn(subject, values, _UNITS[array.dtype.kind], np.isnan(values) | np.ma.getmaskarray(array))


def _from_list(subject: str, values: list[Any], native: Any = None) -> TypedColumn:
    is_list = isinstance(native, (list, tuple))
    has_categories, levels = (False, None) if is_list or native is None else _categories(native)
    if not has_categories and all(isinstance(cell, float) or cell is None for cell in values):
        return _from_array(subject, np.array(values, np.float64))
    if is_list:  # list(masked_array) leaves these, which can't be hashed
        values = [None if cell is np.ma.masked else cell for cell in values]
    return TypedColumn(subject, values, is_categorical=has_categories, levels=levels)


def _arrow_cells(array: Any) -> list[Any]:
    """An Arrow array's cells as a list. pandas' intervals and periods are restored from their stored form."""
    if is_instance(array, "pyarrow", "ChunkedArray"):
        return [cell for chunk in array.chunks for cell in _arrow_cells(chunk)]
    if is_instance(array, "pyarrow", "DictionaryArray"):
        levels = _arrow_cells(array.dictionary)
        return [None if index is None else levels[index] for index in array.indices.to_pylist()]
    if getattr(array.type, "extension_name", "").startswith("pandas."):
        return list(array.type.to_pandas_dtype().__from_arrow__(array))
    return array.to_pylist()


def _is_pandas_on_arrow(column: Any) -> bool:
    """Whether it is a pandas Series or Index that keeps its cells in an Arrow array."""
    is_on_arrow = is_instance(getattr(column, "dtype", None), "pandas", "ArrowDtype")
    return is_on_arrow and not is_instance(column, "pandas.arrays", "ArrowExtensionArray")


def is_categorical(column: Any) -> bool:
    return _categories(column.to_native() if isinstance(column, nw.Series) else column)[0]


def _categories(native: Any) -> tuple[bool, list[Any] | None]:
    """Whether a library's column is categorical, and its levels if they are ordered."""
    if _is_pandas_on_arrow(native):
        native = native.array.__arrow_array__()
    if is_arrow_array(native) and is_instance(native.type, "pyarrow", "DictionaryType"):
        chunks = getattr(native, "chunks", [native])  # each has its own dictionary
        levels = [level for chunk in chunks for level in _arrow_cells(chunk.dictionary)]
        is_ordered = native.type.ordered and all(isinstance(level, Hashable) for level in levels)
        return True, list(dict.fromkeys(levels)) if is_ordered else None
    dtype: Any = getattr(native, "dtype", None)
    if is_instance(dtype, "pandas", "CategoricalDtype") or is_instance(dtype, "cudf", "CategoricalDtype"):
        return True, list(dtype.categories) if dtype.ordered else None
    if is_instance(dtype, "polars", "Enum"):
        return True, list(dtype.categories)
    return is_instance(dtype, "polars", "Categorical"), None
