"""What a cell of text holds: nothing, a category, a number or a date."""

import datetime as dt
import math
import re
import unicodedata
from typing import Any

_YEAR_FIRST = re.compile(
    r"(\d{4})([-/.])(\d\d?)\2(\d\d?)"
    r"(?:[T ](\d\d?)(:\d\d)(?:(:\d\d)(?:[.,](\d{1,9}))?)? ?(?:(Z|UTC)|([+-][\d:]+))?)?"
)
_YEAR_AND_MONTH = re.compile(r"(1[5-9]\d\d|2[0-2]\d\d)[-/](\d\d)")


def cleaned(cell: Any) -> Any:
    """Text without outer spaces and with its accents composed, or None if it is blank. Other cells are unchanged."""
    return (unicodedata.normalize("NFC", cell).strip() or None) if isinstance(cell, str) else cell


def number_in(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def date_in(text: str) -> tuple[bool, int] | None:
    """For a date that starts with its year: whether it has a time zone, and its nanoseconds since 1970.

    Other dates give None, like any other text, since 01/02/2020 could be either of two days.
    """
    text = text.strip()
    if found := _YEAR_AND_MONTH.fullmatch(text):
        text = f"{found[1]}-{found[2]}-01"
    if not (found := _YEAR_FIRST.fullmatch(text)):
        return None
    year, _, month, day, hour, minute, second, fraction, utc, offset = found.groups("")
    try:
        time = dt.datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{minute}{second}{offset or 'Z'}")
    except ValueError:
        return None
    return bool(utc or offset), int(time.timestamp()) * 10**9 + int(f"{fraction:0<9}")
