"""Strings and sequences of tokens, as integer codes."""

from collections.abc import Hashable, Mapping, Set, Sized
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from kcore._machine import require_memory
from kcore._prepare.cells import is_missing
from kcore._prepare.sample import Sample


class Sequences(NamedTuple):
    """One side's rows, in an alphabet of its own. Row i is ``codes[starts[i] : starts[i + 1]]``."""

    codes: np.ndarray
    starts: np.ndarray
    #: The code of each token, or of each character's number.
    alphabet: dict[Hashable, int]
    #: Whether the rows are strings, bytes or lists, with the place of the first.
    kinds: dict[str, str]

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def n_items(self) -> int:
        return len(self.codes)

    def codes_in(self, other: "Sequences") -> np.ndarray:
        """The codes in the other side's alphabet. Symbols that it lacks get new codes after its last."""
        _require_one_kind(other.kinds | self.kinds)
        return translation(self.alphabet, other.alphabet)[self.codes]


def read_sequences(sample: Sample) -> Sequences:
    cells = sequence_rows(sample)
    kinds: dict[str, str] = {}
    for row, cell in enumerate(cells):
        kind = "a string" if isinstance(cell, str) else "bytes" if isinstance(cell, bytes) else "a list of tokens"
        if kind not in kinds:
            kinds[kind] = f"{sample.name}'s row {row}"
    _require_one_kind(kinds)
    starts = np.cumsum([0, *map(len, cells)], dtype=np.int64)
    require_room(int(starts[-1]), bytes_each=40)
    codes, alphabet = _character_codes(cells) if "a string" in kinds else _token_codes(sample.name, cells)
    return Sequences(codes, starts, alphabet, kinds)


def translation(own: dict[Hashable, int], other: dict[Hashable, int]) -> np.ndarray:
    """From the codes of one alphabet to those of another."""
    codes = np.array([other.get(symbol, -1) for symbol in own], np.int32)
    codes[codes < 0] = len(other) + np.arange(np.count_nonzero(codes < 0))
    return codes


def refuse_if_missing(where: str, cell: Any) -> None:
    if not isinstance(cell, Sized) and is_missing(cell):
        raise ValueError(f"{where} is missing. Drop the row, or fill it in.")


def as_sequence(where: str, cell: Any) -> Any:
    """A str, bytes, or a list or tuple of tokens."""
    if isinstance(cell, str | bytes | list | tuple):
        return cell
    if is_missing(cell):
        raise ValueError(f"{where} is missing. Drop the row, or fill it in with an empty sequence.")
    is_ordered = isinstance(cell, Sized) and not isinstance(cell, Set | Mapping)
    if not is_ordered or len(getattr(cell, "shape", [0])) != 1:
        raise TypeError(f"{where} must be a string or a list of tokens, not the {type(cell).__name__} {cell!r:.60}")
    return cell.tolist() if isinstance(cell, np.ndarray) else list(cell)


def sequence_rows(sample: Sample) -> list[Any]:
    data = sample.data
    is_one_wide = isinstance(data, np.ndarray) and data.shape[1:] == (1,) and not sample.is_column
    if is_one_wide and any(isinstance(cell, str | bytes) and len(cell) > 1 for cell in data.flat):
        raise ValueError(
            f"{sample.name} is a 2-D array with one column of text, so each string would count as one token. "
            f"Pass {sample.name}[:, 0], or use k.on(0)."
        )
    if sample.is_records:
        sample = Sample(sample.name, dict(sample.table or {}))
    return [
        cell if type(cell) is str else as_sequence(f"{sample.name}'s row {row}", cell)
        for row, cell in enumerate(sample.objects())
    ]


def require_room(n_tokens: int, bytes_each: int) -> None:
    way_out = "Pass fewer rows at a time, as k(X[a:b], X[c:d])."
    require_memory(bytes_each * n_tokens, f"Working on {n_tokens:,} characters or tokens", way_out)


def _require_one_kind(kinds: dict[str, str]) -> None:
    """Refuse a mix of text, bytes and tokens, which would silently score 0 against each other."""
    if len(kinds) > 1:
        places = [f"{kinds[kind]} is {kind}" for kind in sorted(kinds, key=lambda kind: kinds[kind][:1])]
        raise TypeError(f"{' but '.join(places)}; split or decode all rows in the same way")


def _character_codes(strings: list[str]) -> tuple[np.ndarray, dict[Hashable, int]]:
    points = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<i4")
    is_used = np.bincount(points) > 0
    alphabet: dict[Hashable, int] = {point: code for code, point in enumerate(np.flatnonzero(is_used).tolist())}
    return (np.cumsum(is_used, dtype=np.int32) - 1)[points], alphabet


def _token_codes(name: str, cells: list[Any]) -> tuple[np.ndarray, dict[Hashable, int]]:
    alphabet: dict[Hashable, int] = {}
    rows = (symbol_codes(f"{name}'s row {row}", "token", tokens, alphabet) for row, tokens in enumerate(cells))
    return np.fromiter(chain.from_iterable(rows), np.int32), alphabet


def symbol_codes(where: str, noun: str, symbols: Any, alphabet: dict[Hashable, int]) -> list[int]:
    """The number of each symbol in the alphabet, to which new ones are added."""
    try:
        return list(map(alphabet.__getitem__, symbols))
    except (KeyError, TypeError, ValueError):  # some symbol is new, or has no hash
        codes = []
    for position, symbol in enumerate(symbols):
        try:
            code = alphabet.get(symbol)
        except (TypeError, ValueError):
            code = None
        if code is None:
            if is_missing(symbol):
                raise ValueError(f"{where} has a missing {noun} at position {position}; drop it or fill it in")
            try:
                code = alphabet[symbol] = len(alphabet)
            except (TypeError, ValueError):
                raise TypeError(
                    f"{where} has {symbol!r:.60} at position {position}, but a {noun} must be hashable, "
                    "such as a string, a number or a tuple"
                ) from None
        codes.append(code)
    return codes
