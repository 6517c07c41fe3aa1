"""What one cell of a mixed table may hold: a quantity, a label, a missing value or an imprecise value."""

import datetime as dt
import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np

from kcore._migrations import Versioned
from kcore._prepare.libraries import is_instance
from kcore._prepare.long_integers import EXACT_LIMIT
from kcore._prepare.numbers import is_number
from kcore._prepare.text import date_in, number_in

NUMBER, DATE, ZONED_DATE, DURATION = "numbers", "dates", "dates with a time zone", "durations"


class _NotApplicable:
    """Marks a cell whose question does not apply. Its similarity is 1 to itself, and 0 to any other value."""

    __module__ = "kcore"

    def __repr__(self) -> str:
        return "NOT_APPLICABLE"

    def __reduce__(self) -> str:
        return "NOT_APPLICABLE"  # pickles and copies are then this very object


NOT_APPLICABLE = _NotApplicable()
"""A cell for `Gower` whose column does not apply to the row. Unlike a missing value, it matches only itself."""


@dataclass(frozen=True, repr=False)
class Instant:
    """A date with a time zone, as it is taken from a column's array."""

    utc: np.datetime64

    def __repr__(self) -> str:
        return f"{self.utc} UTC"


def is_missing(cell: Any) -> bool:
    """None, NaN, NaT, pandas' NA or a masked cell."""
    if isinstance(cell, np.ndarray) and cell.size == 0:  # before 2.2, NumPy only warns of its truth value
        return False
    try:
        return cell is None or cell is np.ma.masked or bool(cell != cell)
    except TypeError:  # NA is neither true nor false
        return True
    except ValueError:  # an array
        return False


def ticks(times: np.ndarray) -> tuple[np.ndarray, Fraction]:
    """Dates or durations as integers, and the nanoseconds in one of those."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M", "generic"):
        times = times.astype(f"{times.dtype.kind}8[s]")
    tick = np.ones((), times.dtype.str.replace("M8", "m8")) / np.timedelta64(1, "ns")
    return times.astype(np.int64), Fraction(float(tick)).limit_denominator(10**9)


def _nanoseconds(time: np.datetime64 | np.timedelta64) -> int:
    (count,), tick = ticks(np.array([time]))
    return int(int(count) * tick)


def quantity(cell: Any) -> tuple[str, int | float] | None:
    """The unit and size of a number, or of a date or duration in nanoseconds. None for anything else."""
    if isinstance(cell, float) or is_number(cell):
        # Databases hand over long ids as decimals.
        is_long_decimal = isinstance(cell, Decimal) and EXACT_LIMIT <= abs(float(cell)) < math.inf
        return NUMBER, int(cell) if isinstance(cell, Integral) or is_long_decimal else float(cell)
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return DATE if isinstance(cell, np.datetime64) else DURATION, _nanoseconds(cell)
    if isinstance(cell, Instant):
        return ZONED_DATE, _nanoseconds(cell.utc)
    if isinstance(cell, dt.timedelta):
        microseconds = (cell.days * 86_400 + cell.seconds) * 10**6 + cell.microseconds
        return DURATION, microseconds * 1000 + getattr(cell, "nanoseconds", 0)
    if isinstance(cell, dt.time):
        return DURATION, _since_midnight(cell)
    if isinstance(cell, dt.date):
        size = (cell.toordinal() - dt.date(1970, 1, 1).toordinal()) * 86_400 * 10**9
        if not isinstance(cell, dt.datetime):
            return DATE, size
        size, offset = size + _since_midnight(cell), cell.utcoffset()
        return (DATE, size) if offset is None else (ZONED_DATE, size - round(offset.total_seconds()) * 10**9)
    return quantity(cell.start_time) if is_instance(cell, "pandas", "Period") else None


def spelled_quantity(cell: Any) -> tuple[str, int | float] | None:
    """Like `quantity`, but text may spell a number, or a date that starts with its year."""
    if not isinstance(cell, str):
        return quantity(cell)
    if (date := date_in(cell)) is not None:
        return ZONED_DATE if date[0] else DATE, date[1]
    return quantity(number_in(cell))


def _since_midnight(time: dt.time | dt.datetime) -> int:
    seconds = (time.hour * 60 + time.minute) * 60 + time.second
    return (seconds * 10**6 + time.microsecond) * 1000 + getattr(time, "nanosecond", 0)


def label(cell: Any) -> Any:
    """Convert a category to a plain value that doesn't depend on which library held it."""
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if (measured := quantity(cell)) is not None:
        return measured[1] if measured[0] == NUMBER else measured
    return cell


class Span(Versioned):
    """A value that is equally likely to be anywhere between two ends."""

    def __post_init__(self) -> None:
        if any(map(is_missing, vars(self).values())):
            raise ValueError(f"{self!r} has a missing part; use Below or Above for an open end, and None if unknown")


@dataclass(frozen=True)
class Between(Span):
    """An imprecise cell for `Gower`: a value that is equally likely to be anywhere from `low` to `high`.

    The ends may be numbers, dates, durations or levels of an ordinal column.

    Examples
    --------
    >>> Between(20, 30)
    Between(low=20, high=30)
    """

    low: Any
    high: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        # On an ordinal column, only its levels can tell whether the ends are in order.
        low, high = quantity(self.low), quantity(self.high)
        if low and high and (low[0] != high[0] or low[1] > high[1]):
            raise ValueError(f"{self!r} needs two ends of one kind, the lower first")


@dataclass(frozen=True)
class Below(Span):
    """An imprecise cell for `Gower`: equally likely anywhere from the bottom of its column's range up to `value`."""

    value: Any


@dataclass(frozen=True)
class Above(Span):
    """An imprecise cell for `Gower`: equally likely anywhere from `value` up to the top of its column's range."""

    value: Any


@dataclass(frozen=True)
class About(Span):
    """An imprecise cell for `Gower`: equally likely anywhere within `tolerance` of `value`.

    For a date, the tolerance is a duration. In an ordinal column, it is a number of levels.
    """

    value: Any
    tolerance: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        centre, margin = spelled_quantity(self.value), quantity(self.tolerance)
        unit = NUMBER if centre is None or centre[0] == NUMBER else DURATION
        if margin is None or margin[0] != unit or not 0 <= margin[1] < math.inf:
            raise ValueError(f"{self!r} needs a tolerance that is finite, not negative, and in {unit}")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class OneOf(Versioned):
    """An imprecise cell for `Gower`: one of several values, the `candidates`.

    Each candidate's probability is proportional to its frequency in the fitted table.

    Examples
    --------
    >>> OneOf("red", "pink") == OneOf("pink", "red")
    True
    """

    candidates: tuple[Any, ...]

    def __init__(self, *candidates: Any) -> None:
        inexact = Span | OneOf | _NotApplicable | list | tuple | set | frozenset | np.ndarray
        if not candidates or any(isinstance(each, inexact) or is_missing(each) for each in candidates):
            raise ValueError(
                f"OneOf takes exact values, each as its own argument, as in OneOf('a', 'b'), not {candidates}"
            )
        object.__setattr__(self, "candidates", tuple({identity(each): each for each in candidates}.values()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OneOf) and set(self.candidates) == set(other.candidates)

    def __hash__(self) -> int:
        return hash(frozenset(self.candidates))

    def __repr__(self) -> str:
        return f"OneOf({', '.join(map(repr, self.candidates))})"


def as_span(cell: Any) -> Span | None:
    """The cell if it is a span. A pandas Interval is one, whichever of its ends are closed."""
    if type(cell) is str:  # most cells that get here
        return None
    if is_instance(cell, "pandas", "Interval"):
        return Between(cell.left, cell.right)
    return cell if isinstance(cell, Span) else None


def named_values(cell: Any) -> tuple[Any, ...]:
    """The exact values that a cell mentions."""
    if isinstance(cell, OneOf):
        return cell.candidates
    if (span := as_span(cell)) is not None:
        return (span.low, span.high) if isinstance(span, Between) else (vars(span)["value"],)
    return () if cell is NOT_APPLICABLE else (cell,)


def identity(cell: Any) -> Any:
    """A key that tells cells apart. Python treats the two instants of a repeated daylight-saving hour as equal."""
    offsets = tuple(value.utcoffset() for value in named_values(cell) if getattr(value, "tzinfo", None) is not None)
    return (cell, offsets) if offsets else cell
