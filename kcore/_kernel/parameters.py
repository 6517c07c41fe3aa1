"""Parameters are declared once, on the class. Checks, signature, repr and get_params follow from that."""

import math
import sys
from collections.abc import Collection
from dataclasses import dataclass
from inspect import Parameter as SignatureParameter
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kcore._prepare.libraries import is_array_like, is_frame

REQUIRED: Any = SignatureParameter.empty


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, ends included."""

    low: float
    high: float
    description: str


# A subnormal scale is refused, since its reciprocal overflows.
_SMALLEST, _LARGEST = sys.float_info.min, sys.float_info.max
POSITIVE = Range(_SMALLEST, _LARGEST, "finite and positive")
NON_NEGATIVE = Range(0, _LARGEST, "finite and not negative")
AT_LEAST_ONE = Range(1, _LARGEST, "finite and at least 1")
FINITE = Range(-_LARGEST, _LARGEST, "finite")
EXPONENT = Range(_SMALLEST, 2, "above 0 and at most 2")
FRACTION = Range(_SMALLEST, 1, "above 0 and at most 1")


class Parameter:
    """A value that is checked whenever it is set, and stored as given.

    If `is_learned`, its positive numbers are in theta. If `shapes_fit`, changing it discards the kernel's fit.
    """

    name: str
    #: Its unit is that of the rows to this power, which may be a function of the kernel. None means that it is unknown.
    length_power: Any = 0
    #: The largest number that it accepts.
    highest = np.inf

    def __init__(self, default: Any = REQUIRED, *, is_learned: bool = False, shapes_fit: bool = False) -> None:
        self.default, self.is_learned, self.shapes_fit = default, is_learned, shapes_fit

    def in_length(self, power: Any = 1) -> Self:
        """Declare the unit of a learned parameter, so that its starting values can be taken from the data."""
        self.length_power = power
        return self

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, kernel: Any, value: Any) -> None:
        if value is not self.default:
            self.check(f"{type(kernel).__name__.lstrip('_')}'s {self.name}", value)
        if self.shapes_fit and not same_value(value, kernel.__dict__.get(self.name)):
            kernel.__dict__.pop("_fitted", None)
        kernel.__dict__[self.name] = value

    if TYPE_CHECKING:  # without a __get__, reading goes straight to the instance's dict

        def __get__(self, kernel: Any, owner: type) -> Any: ...

    def check(self, subject: str, value: Any) -> None:
        """Raise a TypeError or ValueError about `subject` unless the value is valid."""

    def numbers(self, value: Any) -> np.ndarray:
        """A learned value as a new flat array."""
        return np.array(value, np.float64).ravel()

    def with_numbers(self, value: Any, numbers: np.ndarray) -> Any:
        """A value of the same form with other numbers."""
        return numbers if np.ndim(value) else float(numbers[0])


class Callback(Parameter):
    def check(self, subject: str, value: Any) -> None:
        if not callable(value):
            raise TypeError(f"{subject} must be a function, not {value!r}")


class Flag(Parameter):
    def check(self, subject: str, value: Any) -> None:
        check_flag(subject, value)


class Attribute(Parameter):
    def check(self, subject: str, value: Any) -> None:
        if value is not None and not isinstance(value, str):
            raise TypeError(f"{subject} must be the name of a networkx attribute or None, not {value!r}")


class Choice(Parameter):
    def __init__(self, *options: str, default: str, shapes_fit: bool = False) -> None:
        super().__init__(default, shapes_fit=shapes_fit)
        self.options = options

    def check(self, subject: str, value: Any) -> None:
        check_choice(subject, value, self.options)


class Number(Parameter):
    def __init__(self, allowed: Range, default: Any = REQUIRED, **options: bool) -> None:
        super().__init__(default, **options)
        self.allowed, self.highest = allowed, allowed.high

    def check(self, subject: str, value: Any) -> None:
        check_number(subject, value, self.allowed)


class Integer(Number):
    def __init__(self, low: int, high: int, default: Any = REQUIRED) -> None:
        super().__init__(Range(low, high, f"from {low} to {high:,}"), default)

    def check(self, subject: str, value: Any) -> None:
        if not isinstance(value, Integral):
            raise TypeError(f"{subject} must be an integer, not {value!r}")
        super().check(subject, value)


class PerFeature(Number):
    """One number, or one for each feature."""

    def check(self, subject: str, value: Any) -> None:
        if isinstance(value, float | Real):
            return super().check(subject, value)
        values = check_array(subject, value)
        if values.ndim > 1 or values.size == 0:
            raise ValueError(f"{subject} must be a number or one number per feature, not of shape {values.shape}")
        super().check(subject, values.min())
        super().check(subject, values.max())


def plain(value: Any) -> Any:
    """Convert a NumPy scalar to a Python number, whose arithmetic is not limited to a narrow type."""
    return value.item() if isinstance(value, np.floating | np.integer) else value


def check_number(subject: str, value: Any, allowed: Range) -> None:
    if not isinstance(value, float | Real) or isinstance(value, bool):
        raise TypeError(f"{subject} must be a number, not {value!r}")
    if not allowed.low <= (value if isinstance(value, int) else float(value)) <= allowed.high:
        raise ValueError(f"{subject} must be {allowed.description}, not {value}")


def check_count(subject: str, value: Any, minimum: int = 1) -> int:
    """Check a count and return it as a Python int, since arithmetic on a NumPy integer could wrap around."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{subject} must be an integer, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{subject} must be at least {minimum}, not {value}")
    return int(value)


def check_flag(subject: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{subject} must be True or False, not {value!r}")


def check_choice(subject: str, value: Any, options: Collection[str | None]) -> None:
    if not isinstance(value, str | None) or value not in options:
        raise ValueError(f"{subject} must be one of {list(options)}, not {value!r}")


def check_array(subject: str, value: Any) -> np.ndarray:
    values = np.asarray(value)
    if values.dtype.kind not in "iuf" or np.ma.is_masked(value):
        raise TypeError(f"{subject} must be a number or an array of numbers, not {value!r}")
    if not np.isfinite(values).all():
        raise ValueError(f"{subject} must be finite, not {value!r}")
    return values.astype(np.float64)


def same_value(a: Any, b: Any) -> bool:
    """Equality that looks inside arrays and containers."""
    if a is b:
        return True
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_value(a[key], b[key]) for key in a)
    if _is_ordered(a) and _is_ordered(b):
        if isinstance(a, list | tuple) or isinstance(b, list | tuple):
            return len(a) == len(b) and all(map(same_value, a, b))
        x, y = np.asarray(a), np.asarray(b)
        same_labels = list(getattr(a, "columns", ())) == list(getattr(b, "columns", ()))
        return same_labels and np.array_equal(x, y, equal_nan=x.dtype.kind == y.dtype.kind == "f")
    return not _is_ordered(a) and not _is_ordered(b) and bool(plain(a) == plain(b))


def _is_ordered(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (is_array_like(value) and np.ndim(value) > 0)


def source(value: Any) -> str:
    """Python source code that evaluates to the value, without needing NumPy."""
    if isinstance(value, str):
        return repr(str(value))
    if is_array_like(value) and not is_frame(value):
        value = np.asarray(value).tolist()
    if type(value) in (list, tuple):
        items = ", ".join(map(source, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if type(value) is dict:
        return "{" + ", ".join(f"{source(key)}: {source(item)}" for key, item in value.items()) + "}"
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)
