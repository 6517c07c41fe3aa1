"""Map cells to positions on a line, where the distance between two exact cells is min(|x - y|, 1).

Quantities and ordered levels lie in [0, 1], and categories lie at whole numbers. A cell that matches none of these lies
at least 1 away from all of them.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from kcore._lazy import lazy
from kcore._prepare import cells
from kcore._prepare.cells import NOT_APPLICABLE, About, Above, Below, Between, OneOf, Span
from kcore._prepare.long_integers import EXACT_LIMIT
from kcore._prepare.text import cleaned, date_in, number_in
from kcore._prepare.typed import TypedColumn

#: Where missing cells and OneOf cells lie. `encoding` corrects their distances.
UNKNOWN = -2.0
INAPPLICABLE = -4.0


class UnfitCell(ValueError):
    """Says why a cell can't be read. The message is a clause that is appended to the cell's value and location."""


@dataclass
class Positions:
    centers: np.ndarray
    half_widths: np.ndarray
    missing: np.ndarray
    #: For each different OneOf: its rows, and its candidates' positions.
    choices: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    @lazy
    def has_missing(self) -> bool:
        return bool(self.missing.any())

    @lazy
    def has_intervals(self) -> bool:
        return bool(self.half_widths.any())


def measure(cell: Any) -> tuple[str, int | float]:
    """The unit and size of an exact cell in a numeric column, where text may spell a number or a date."""
    measured = cells.spelled_quantity(cell)
    if measured is None:
        raise UnfitCell(
            "which is not a number, date or duration; correct it, or use None for a missing value. "
            "As text, a date must start with its year, as 2020-01-15 does"
        )
    return measured


def ends(span: Span, size: Any) -> tuple[Any, Any]:
    """A span's ends, given the function that finds an exact value's size."""
    match span:
        case Between(low, high):
            return size(low), size(high)
        case Below(value):
            return -math.inf, size(value)
        case Above(value):
            return size(value), math.inf
    assert isinstance(span, About)
    margin = measure(span.tolerance)[1]
    return size(span.value) - margin, size(span.value) + margin


class Levels:
    """A column's levels, with their positions."""

    def __init__(self, levels: Iterable[Hashable]) -> None:
        self.codes = {level: code for code, level in enumerate(levels)}
        self._groups: dict[Callable[[str], Hashable], dict[Hashable, list[str]]] = {}

    def key(self, cell: Any) -> Any:
        """The level that the cell matches or, if there is none, its own label.

        An exact match wins. Other text matches the one level that is the same once both are cleaned or, failing
        that, the one that differs only in letter case or in how a date is written.
        """
        key = cells.label(cell)
        if key in self.codes or not isinstance(key, str) or (key := cleaned(key)) is None or key in self.codes:
            return key
        found = self._alike(key, date_in if date_in(key) else str.casefold)
        found = [level for level in found if cleaned(level) == key] or found
        return found[0] if len(found) == 1 else key

    def _alike(self, text: str, key: Callable[[str], Hashable]) -> list[str]:
        """The levels that have the same key as the text."""
        if key not in self._groups:
            self._groups[key] = _grouped(tuple(self.codes), key)
        return self._groups[key].get(key(text), [])


@lru_cache(64)  # each call of a kernel makes its Levels anew
def _grouped(levels: tuple[Hashable, ...], key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    groups: dict[Hashable, list[str]] = {}
    for level in levels:
        if isinstance(level, str) and (text := cleaned(level)):
            groups.setdefault(key(text), []).append(level)
    return groups


class Scale:
    """One fitted column, and the positions that it has given to categories that the fit never saw."""

    def __init__(self, fitted: dict[str, Any]) -> None:
        self.fitted = fitted
        self.levels = Levels(fitted.get("levels", ()))
        self.unseen: dict[Any, float] = {}

    def fork(self) -> "Scale":
        """Return a copy that shares the positions of the categories seen so far, but records later ones separately."""
        scale = object.__new__(type(self))
        scale.__dict__ = self.__dict__ | {"unseen": self.unseen.copy()}
        return scale

    def point(self, cell: Any) -> float:
        raise NotImplementedError

    def interval(self, cell: Any, span: Span) -> tuple[float, float]:
        raise UnfitCell(f"but the column is {self.fitted['type']}, so it has no order; use OneOf, or change its type")

    def locate(self, column: TypedColumn) -> Positions:
        # The last entry is for missing cells, whose code is -1.
        centers, half_widths = np.full(len(column.distinct) + 1, UNKNOWN), np.zeros(len(column.distinct) + 1)
        choices, are_missing = [], np.arange(len(centers)) == len(column.distinct)
        for code, cell in enumerate(column.distinct):
            try:
                if cell is NOT_APPLICABLE:
                    centers[code] = INAPPLICABLE
                elif isinstance(cell, str) and not cell.strip() and cell not in self.levels.codes:
                    are_missing[code] = True
                elif isinstance(cell, OneOf):
                    choices.append((np.flatnonzero(column.codes == code), self.candidates(cell)))
                elif (span := cells.as_span(cell)) is not None:
                    centers[code], half_widths[code] = self.interval(cell, span)
                else:
                    centers[code] = self.point(cell)
            except UnfitCell as reason:
                column.refuse(code, str(reason))
        return Positions(centers[column.codes], half_widths[column.codes], are_missing[column.codes], choices)

    def candidates(self, cell: OneOf) -> np.ndarray:
        return np.unique([self.point(candidate) for candidate in cell.candidates])


class Nominal(Scale):
    def point(self, cell: Any) -> float:
        key, codes = self.levels.key(cell), self.levels.codes
        if key in codes:
            return codes[key]
        if isinstance(key, str):
            twin: Any = number_in(key)
        else:
            twin = f"{key:.15g}" if cells.is_number(key) else None
        if twin is not None and twin in codes:
            raise UnfitCell(f"but the fitted table had {twin!r}; hold it as text in both, or as a number in both")
        return self.unseen.setdefault(key, len(codes) + len(self.unseen))

    def interval(self, cell: Any, span: Span) -> tuple[float, float]:
        # A pandas Interval can also name a category.
        return super().interval(cell, span) if cell is span else (self.point(cell), 0)


class Asymmetric(Scale):
    def point(self, cell: Any) -> float:
        if not cells.is_number(cell) or cell not in (0, 1):
            raise UnfitCell("but an asymmetric column holds True or 1 for presence, and False or 0 for absence")
        return float(cell)

    def candidates(self, cell: OneOf) -> np.ndarray:
        raise UnfitCell("but an asymmetric column has only two values; use None where it could be either")


class Numeric(Scale):
    def size(self, cell: Any) -> Any:
        unit, size = measure(cell)
        if unit != self.fitted["unit"]:
            raise UnfitCell(f"but the column holds {self.fitted['unit']}, not {unit}")
        return size

    def scaled(self, size: Any) -> float:
        """It is exact, however long the numbers are."""
        low, high = self.fitted["range"]
        size = min(max(size, low), high)
        if not all(isinstance(each, float) for each in (size, low, high)) or high - low == math.inf:
            size, low, high = map(Fraction, (size, low, high))
        return float((size - low) / (high - low or 1))

    def _positions(self, column: TypedColumn) -> np.ndarray:
        low, high = self.fitted["range"]
        origin = int(low) if abs(low) < 2**100 and (column.ticks is not None or max(-low, high) >= EXACT_LIMIT) else 0
        half = 0.5 if max(-low, high) > 1e300 else 1  # or the width could overflow
        low, high = (float(Fraction(end) - origin) * half for end in (low, high))
        return ((column.sizes(origin) * half).clip(low, high) - low) / (high - low or 1)

    def point(self, cell: Any) -> float:
        size = self.size(cell)
        if abs(size) == math.inf:
            raise UnfitCell("which is not finite; use None, Above or Below")
        return self.scaled(size)

    def interval(self, cell: Any, span: Span) -> tuple[float, float]:
        low, high = (self.scaled(end) for end in ends(span, self.size))
        if low > high:
            raise UnfitCell("whose lower end must come first")
        return (low + high) / 2, (high - low) / 2

    def locate(self, column: TypedColumn) -> Positions:
        if column.unit is None or column.unit != self.fitted["unit"]:
            return super().locate(column)
        centers = np.where(column.missing, UNKNOWN, self._positions(column))
        return Positions(centers, np.zeros(len(centers)), column.missing)


class Ordinal(Numeric):
    """Numeric in the levels' positions. If the levels were found by sorting, new values fall between them."""

    def size(self, cell: Any) -> Any:
        if (code := self.levels.codes.get(self.levels.key(cell))) is not None:
            return code
        if "sizes" not in self.fitted:
            raise UnfitCell(f"but {cell!r} is not one of the column's levels, {self.fitted['levels']}")
        return float(np.interp(super().size(cell), self.fitted["sizes"], np.arange(len(self.levels.codes))))

    def point(self, cell: Any) -> float:
        key = self.levels.key(cell)
        if key in self.levels.codes or "sizes" in self.fitted:
            return super().point(cell)
        return self.unseen.setdefault(key, 2.0 + len(self.unseen))

    def interval(self, cell: Any, span: Span) -> tuple[float, float]:
        return (self.point(cell), 0) if cell in self.levels.codes else super().interval(cell, span)

    def locate(self, column: TypedColumn) -> Positions:
        return Scale.locate(self, column)


SCALES: dict[str, type[Scale]] = {"numeric": Numeric, "nominal": Nominal, "ordinal": Ordinal, "asymmetric": Asymmetric}
