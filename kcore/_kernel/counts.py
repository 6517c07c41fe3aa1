"""The check of an argument that counts something."""

from numbers import Integral
from typing import Any


def check_count(subject: str, value: Any, least: int = 1) -> int:
    """Check a count and return it as a Python int, since arithmetic on a NumPy integer could wrap around."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{subject} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{subject} must be at least {least}, not {value}")
    return int(value)
