"""Find the fitted level that a cell stands for."""

from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import Any

from kcore._prepare import cells
from kcore._prepare.text import cleaned, date_in


class Levels:
    """A column's levels, with their positions."""

    def __init__(self, levels: Iterable[Hashable]) -> None:
        self.codes = {level: code for code, level in enumerate(levels)}
        self._groups: dict[Callable[[str], Hashable], dict[Hashable, list[str]]] = {}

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
        found = self._alike(key, date_in if date_in(key) else str.casefold)
        found = [level for level in found if cleaned(level) == key] or found
        return found[0] if len(found) == 1 else key

    def code(self, cell: Any) -> int | None:
        return self.codes.get(self.key(cell))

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
