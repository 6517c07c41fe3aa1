"""Infer a column's type from its cells."""

import re
from typing import Any

import numpy as np

from kcore._prepare import cells
from kcore._prepare.text import date_in, number_in
from kcore._prepare.typed import TypedColumn
from kcore.kernels.gower import mistakes

_REMEDY = "Correct it, or give the column's type in types=."
#: More distinct numbers than this are measurements, and more distinct words than this are no stray cells.
_FEW = 25
_SPREADSHEET_ERROR = re.compile(r"#[A-Z][A-Z/_0]+[!?]|Err:\d+")
_FRACTION = re.compile(r"[.,]\d*[1-9]|[eE]-")
#: A category that continues a count, as in "3+" children, grade "K" or chromosome "X".
_RANK = re.compile(r"[A-Z]{1,2}|\d+\+")
_VERSION = re.compile(r"\d{4}\.\d\d?\.\d")


def is_measured(value: Any) -> bool:
    """Whether the value is surely a quantity. A number as text may be a code instead."""
    return _is_date(value) or cells.quantity(value) is not None


def _is_date(value: Any) -> bool:
    return isinstance(value, str) and date_in(value) is not None


def inferred_type(column: TypedColumn) -> str:
    if column.unit is not None:
        return "numeric"
    if column.is_categorical:
        return "nominal" if column.levels is None else "ordinal"
    values = list(column.exact_values())
    if any(cells.quantity(value) is not None and not isinstance(value, bool | np.bool_) for _, value in values):
        for code, value in values:
            if not is_measured(value):
                column.refuse(code, f"among numbers or dates. {_REMEDY}")
        return "numeric"
    for code, value in values:
        if isinstance(value, complex):
            column.refuse(code, "which is complex; pass the real and imaginary parts as separate columns")
    return _type_of_text(column, values)


def _type_of_text(column: TypedColumn, values: mistakes.Values) -> str:
    """CSV readers leave dates as text, and a whole column of numbers too if one of its cells is bad or blank."""
    texts = {code: value for code, value in values if isinstance(value, str)}
    dates = {code: text for code, text in texts.items() if _is_date(text)}
    if dates and (mistakes.are_year_spans(texts.values()) or all(map(_VERSION.fullmatch, dates.values()))):
        return "nominal"
    if dates and all(code in dates and (value is dates[code] or _is_date(value)) for code, value in values):
        return "numeric"
    numbers = {code: text for code, text in texts.items() if mistakes.spells_number(text)}
    for code, text in texts.items():
        if (dates or numbers) and _SPREADSHEET_ERROR.fullmatch(text):
            column.refuse(code, f"which is a spreadsheet's error, among numbers or dates. {_REMEDY}")
    strays = [(code, value) for code, value in values if code not in dates and code not in numbers]
    words = [value for _, value in strays if not mistakes.is_missing_marker(value)]
    if mistakes.is_mostly(column, list(dates), len(values)) and 2 * len(words) < len(dates):
        stray = next(code for code, value in values if not _is_date(value))
        column.refuse(stray, f"among dates that start with their year. {_REMEDY}")
    if not mistakes.is_mostly(column, list(numbers), len(values)):
        return "nominal"
    if words and not _are_bad_cells(words, list(numbers.values()), column.counts[list(numbers)].sum()):
        return "nominal"
    suspects = [code for code, _ in strays] or [code for code, text in numbers.items() if number_in(text) is None]
    if not suspects and mistakes.has_blank(column) and not _are_codes(list(numbers.values())):
        return "numeric"
    column.refuse([*suspects, *numbers][0], f"and seems to hold numbers as text. {_REMEDY}")


def _are_bad_cells(words: list[Any], numbers: list[str], n_rows: int) -> bool:
    """Whether these words spoil a column of measurements, rather than being categories beside numbered ones.

    Both lists hold distinct values, and the numbers fill `n_rows` rows. How often the words occur doesn't matter.
    """
    if len(words) >= len(numbers):
        return False
    if any(map(_FRACTION.search, numbers)):
        return True
    are_ranks = all(text.isdecimal() and int(text) <= 2 * len(numbers) for text in numbers)
    are_many = len(words) > min(_FEW, max(1, len(numbers) // 2))
    if are_many or (are_ranks and all(_RANK.fullmatch(str(word)) for word in words)):
        return False
    return len(numbers) > _FEW or 2 * len(numbers) > n_rows


def _are_codes(numbers: list[str]) -> bool:
    """Whether they have leading zeros, or all have one length of four digits or more, as postcodes do."""
    is_one_width = len(set(map(len, numbers))) == 1 and len(numbers[0]) >= 4 and all(map(str.isdecimal, numbers))
    return is_one_width or any(re.match(r"0\d", text) for text in numbers)
