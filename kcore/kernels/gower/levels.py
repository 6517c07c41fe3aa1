"""Find the fitted level that a cell stands for."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from kcore._lazy import lazy
from kcore._prepare import cells
from kcore._prepare.text import cleaned, date_in


class Levels:
    """A column's levels, with their positions."""

    def __init__(self, levels: Iterable[Hashable]) -> None:
        self.codes = {level: code for code, level in enumerate(levels)}

    def __len__(self) -> int:
        return len(self.codes)

    def key(self, cell: Any) -> Any:
        """The level that the cell matches or, if there is none, its own label.

        An exact match wins. Other text matches the one level that is the same once both are cleaned or, failing
        that, the one that differs only in letter case or in how a date is written.
        """
        key = cells.label(cell)
        if key in self.codes or not isinstance(key, str) or (key := cleaned(key)) is None or key in self.codes:
            return key
        found = self._by_cleaned.get(key) or self._by_meaning.get(_meaning(key), [])
        return found[0] if len(found) == 1 else key

    def code(self, cell: Any) -> int | None:
        return self.codes.get(self.key(cell))

    @lazy
    def _by_cleaned(self) -> dict[Hashable, list[str]]:
        return self._grouped(str)

    @lazy
    def _by_meaning(self) -> dict[Hashable, list[str]]:
        return self._grouped(_meaning)

    def _grouped(self, key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
        groups: dict[Hashable, list[str]] = {}
        for level in self.codes:
            if isinstance(level, str) and (text := cleaned(level)):
                groups.setdefault(key(text), []).append(level)
        return groups


def _meaning(text: str) -> Hashable:
    return date_in(text) or text.casefold()
