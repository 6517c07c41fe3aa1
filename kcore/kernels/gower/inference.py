"""Infer a column's type from its cells."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from kcore._prepare import cells
from kcore._prepare.text import cleaned, date_in, number_in
from kcore._prepare.typed import TypedColumn
from kcore.kernels.gower import mistakes

_REMEDY = "Correct it, or give the column's type in types=."
#: Among numbers or dates, words in at most this fraction of the rows are bad cells. More may be codes, as "3+" is.
_BAD_FRACTION = 0.2


def exact_values(column: TypedColumn) -> Iterator[tuple[int, Any]]:
    """Each exact value that the column mentions, cleaned, with the code of its cell."""
    for code, cell in enumerate(column.distinct):
        yield from ((code, value) for value in map(cleaned, cells.named_values(cell)) if value is not None)


def categories(column: TypedColumn) -> Iterator[tuple[int, Any]]:
    """Like `exact_values`, but yield an interval as one value instead of its ends."""
    for code, cell in enumerate(column.distinct):
        values = (cell,) if cells.as_span(cell) else cells.named_values(cell)
        yield from ((code, value) for value in map(cleaned, values) if value is not None)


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
    values = list(exact_values(column))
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
    """CSV readers leave dates as text, and a whole column of numbers too if one of its cells is bad."""
    texts = [(code, value) for code, value in values if isinstance(value, str)]
    if all(_is_season(text) for _, text in texts):
        return "nominal"
    dates = [code for code, text in texts if _is_date(text)]
    if len(dates) == len(values):
        return "numeric"
    if _fill(column, values, dates):
        stray = next(code for code, value in values if not _is_date(value))
        column.refuse(stray, f"among dates that start with their year. {_REMEDY}")
    # Readers take an empty cell for a gap, but a cell of spaces makes them keep the whole column as text.
    has_spaces = any(isinstance(cell, str) and cell.isspace() for cell in column.distinct)
    if has_spaces and all(isinstance(value, str) and number_in(value) is not None for _, value in values):
        return "numeric"
    numbers = [code for code, text in texts if mistakes.spells_number(text)]
    if _fill(column, values, numbers):
        strays = (code for code, text in texts if not mistakes.spells_number(text))
        unparsed = (
            code for code, cell in enumerate(column.distinct) if isinstance(cell, str) and number_in(cell) is None
        )
        column.refuse(next(chain(strays, unparsed, numbers)), f"and seems to hold numbers as text. {_REMEDY}")
    return "nominal"


def _is_season(text: str) -> bool:
    """Whether it names two consecutive years. Some of those, such as "2010-11", could be months."""
    found = re.fullmatch(r"(\d{4})[-/](\d\d)", text)
    return found is not None and (int(found[1]) + 1) % 100 == int(found[2])


def _fill(column: TypedColumn, values: mistakes.Values, codes: list[int]) -> bool:
    """Whether these cells fill the column, apart from marks of gaps and a few bad cells."""
    if not mistakes.is_mostly(column, codes, len(values)):
        return False
    chosen = set(codes)
    words = [code for code, value in values if code not in chosen and not mistakes.is_gap_marker(value)]
    n_words, n_chosen = column.counts[words].sum(), column.counts[codes].sum()
    return bool(n_words < n_chosen and n_words <= max(1, _BAD_FRACTION * (n_words + n_chosen)))
