"""Strings and sequences of tokens, as integer codes."""

from collections.abc import Hashable, Mapping, Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from kcore._inputs.pair import Pair
from kcore._inputs.sample import Sample
from kcore._machine import require_memory


class Sequences(NamedTuple):
    """The rows of X and then those of Y, unless it is X. Row i is ``codes[starts[i] : starts[i + 1]]``."""

    codes: np.ndarray
    starts: np.ndarray
    n_symbols: int
    x: slice
    y: slice

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)


def sequences(pair: Pair) -> Sequences:
    """Both arguments with one alphabet, which belongs to this call alone."""
    samples = pair.samples()
    return pair.once("sequences", lambda: _read(*samples))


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


def as_sequence(where: str, cell: Any) -> Any:
    """A str, bytes, or a list or tuple of tokens."""
    if isinstance(cell, str | bytes | list | tuple):
        return cell
    if is_missing(cell):
        raise ValueError(f"{where} is missing. Drop the row, or fill it in with an empty sequence.")
    if isinstance(cell, Set | Mapping) or not hasattr(cell, "__len__") or len(getattr(cell, "shape", [0])) != 1:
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


def _read(x: Sample, y: Sample) -> Sequences:
    rows = {sample: sequence_rows(sample) for sample in dict.fromkeys([x, y])}
    cells = list(chain.from_iterable(rows.values()))
    _require_one_kind(rows)
    starts = np.cumsum([0, *map(len, cells)], dtype=np.int64)
    require_room(int(starts[-1]), bytes_each=40)
    codes = _character_codes(cells) if cells and isinstance(cells[0], str) else _token_codes(rows)
    n_x = len(rows[x])
    return Sequences(codes, starts, int(codes.max(initial=0)) + 1, slice(0, n_x), slice(0 if y is x else n_x, None))


def _require_one_kind(rows: dict[Sample, list[Any]]) -> None:
    """Text against tokens or bytes would quietly score 0."""
    first_of: dict[str, tuple[str, int]] = {}
    for sample, cells in rows.items():
        for row, cell in enumerate(cells):
            kind = "a string" if isinstance(cell, str) else "bytes" if isinstance(cell, bytes) else "a list of tokens"
            first_of.setdefault(kind, (sample.name, row))
    if len(first_of) > 1:
        found = " but ".join(f"{name}'s row {row} is {kind}" for kind, (name, row) in first_of.items())
        raise TypeError(f"{found}; split or decode all rows in the same way")


def _character_codes(strings: list[str]) -> np.ndarray:
    points = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<i4")
    ranks = np.cumsum(np.bincount(points) > 0, dtype=np.int32) - 1
    return ranks[points]


def _token_codes(rows: dict[Sample, list[Any]]) -> np.ndarray:
    alphabet: dict[Hashable, int] = {}
    codes: list[int] = []
    for sample, cells in rows.items():
        for row, tokens in enumerate(cells):
            codes += symbol_codes(f"{sample.name}'s row {row}", "token", tokens, alphabet)
    return np.array(codes, np.int32)


def symbol_codes(where: str, noun: str, symbols: Any, alphabet: dict[Hashable, int]) -> list[int]:
    """The number of each symbol in the alphabet, to which new ones are added."""
    codes = []
    for position, symbol in enumerate(symbols):
        try:
            code = alphabet.get(symbol)
        except TypeError:
            code = None
        if code is None:
            if is_missing(symbol):
                raise ValueError(f"{where} has a missing {noun} at position {position}; drop it or fill it in")
            try:
                code = alphabet[symbol] = len(alphabet)
            except TypeError:
                raise TypeError(
                    f"{where} has {symbol!r:.60} at position {position}, but a {noun} must be hashable, "
                    "such as a string, a number or a tuple"
                ) from None
        codes.append(code)
    return codes
