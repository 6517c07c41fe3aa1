"""Time series of any lengths, with one or more channels."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kcore._prepare import long_integers, numbers
from kcore._prepare.cells import is_missing
from kcore._prepare.sample import Sample
from kcore._prepare.sequences import refuse_if_missing


class TimeSeries(NamedTuple):
    """One side's rows. Row i is ``points[starts[i] : starts[i + 1]]``, with a column for each channel."""

    name: str
    points: np.ndarray
    starts: np.ndarray
    #: The names of the channels, if some row is a table.
    channels: list[Hashable] | None

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def matched_to(self, lead: "TimeSeries") -> "TimeSeries":
        """These series, with the channels of the leading side."""
        if self is lead or not (len(self.points) and len(lead.points)):
            return self
        _require_channels(f"{self.name}'s row 0", self.points, f"{lead.name}'s row 0", lead.points)
        if self.channels is None or lead.channels is None or self.channels == lead.channels:
            return self
        order = _positions(self.name, self.channels, lead.name, lead.channels)
        return self._replace(points=self.points.take(order, axis=1), channels=lead.channels)


def read_time_series(sample: Sample) -> TimeSeries:
    """A row is a sequence of numbers, or an array or table with a row for each time and a column for each channel."""
    rows: list[np.ndarray] = []
    named: tuple[str, list[Hashable]] | None = None  # the first row that is a table, and its columns
    for row, cell in enumerate(_cells(sample)):
        where = f"{sample.name}'s row {row}"
        points, channels = _points(where, cell)
        if rows:
            _require_channels(where, points, f"{sample.name}'s row 0", rows[0])
        if channels is not None:
            named = named or (where, channels)
            points = points.take(_positions(where, channels, *named), axis=1)
        rows.append(points)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    joined = np.ascontiguousarray(np.concatenate(rows, dtype=np.float64)) if rows else np.empty((0, 1))
    _refuse_gaps(sample.name, joined, starts)
    return TimeSeries(sample.name, joined, starts, named[1] if named else None)


def is_wide_table(sample: Sample) -> bool:
    """Whether it has a column for each time, rather than columns whose cells are series."""
    if sample.table is None or sample.is_records or sample.is_column:
        return False
    if sample.holds_numbers() or not len(sample):
        return True
    first_row = (numbers.column_cells(sample.name, column[:1])[0] for column in sample.table.values())
    return not any(map(np.ndim, first_row)) and len(sample.table) > 1


def with_times_of(sample: Sample, lead: Sample) -> Sample:
    """The sample, with its columns in the order of the leading side's if both have a column for each time."""
    are_wide = sample is not lead and is_wide_table(sample) and is_wide_table(lead)
    return sample.ordered_as(lead.labels or (), lead.name) if are_wide else sample


def _cells(sample: Sample) -> Any:
    if sample.is_column and sample.holds_numbers():
        raise ValueError(
            f"{sample.name} has one number in each cell, not a series. Name a column for each time in a list."
        )
    is_matrix = sparse.issparse(sample.data) or type(sample.data) is np.matrix  # whose rows are matrices again
    return _numbers(sample) if is_matrix or is_wide_table(sample) else sample.objects()


def _points(where: str, cell: Any) -> tuple[np.ndarray, list[Hashable] | None]:
    """One series, and the names of its channels if it has any. Gaps are found later, in all rows at once."""
    if type(cell) is np.ndarray and cell.dtype.char in "fd" and cell.size and cell.ndim in (1, 2):
        return cell.reshape(len(cell), -1), None
    refuse_if_missing(where, cell)
    series = Sample(where, cell)
    if series.table is None and not sparse.issparse(cell):
        array = numbers.as_array(where, cell)
        if array.ndim not in (1, 2):
            found = f"an array of shape {array.shape}" if array.ndim else f"the {type(cell).__name__} {cell!r:.60}"
            raise ValueError(
                f"{where} must be a series: a list of numbers, or an array with a row for each time and a column for "
                f"each channel. It is {found}. To pass one series, put it in a list."
            )
        if array.dtype == object or np.ma.is_masked(array):  # so that every kind of gap gets the same message
            cells = [np.nan if is_missing(each) else each for each in array.flat]
            array = np.fromiter(cells, object, array.size).reshape(array.shape)
        series = Sample(where, array[:, None] if array.ndim == 1 else array)
    if not (len(series) and series.width):
        raise ValueError(f"{where} is an empty series, which can't be aligned. Drop the row.")
    return _numbers(series), series.labels


def _numbers(sample: Sample) -> np.ndarray:
    source = numbers.InputName(sample.name, sample.labels)
    points = numbers.any_points(source, sample.data, sample.table)
    if long_integers.EXACT_LIMIT <= points.largest < np.inf:
        long_integers.warn_if_rounded(source, sample.data, sample.table)
    sample.warn_of_labels()
    return points.dense()


def _refuse_gaps(name: str, points: np.ndarray, starts: np.ndarray) -> None:
    if not (is_finite := np.isfinite(points)).all():
        place, channel = np.argwhere(~is_finite)[0]
        row, value = np.searchsorted(starts, place, "right") - 1, points[place, channel]
        found = "a gap (NaN, or a missing value)" if np.isnan(value) else value
        raise ValueError(
            f"{name}'s row {row} has {found} at time {place - starts[row]}. Fill it in, or leave that time out: "
            "the series in a list may differ in length, and need no padding."
        )


def _require_channels(where: str, points: np.ndarray, other: str, others: np.ndarray) -> None:
    if points.shape[1] != others.shape[1]:
        raise ValueError(
            f"{where} has {points.shape[1]} channels but {other} has {others.shape[1]}. A series needs a row for each "
            "time and a column for each channel, so transpose it if its rows are the channels."
        )


def _positions(where: str, channels: Sequence[Hashable], other: str, wanted: Sequence[Hashable]) -> list[int]:
    if set(channels) != set(wanted):
        raise ValueError(
            f"{where} has the channels {channels} but {other} has {wanted}. Rename them, or pass arrays to match them "
            "by position."
        )
    return list(map(channels.index, wanted))
