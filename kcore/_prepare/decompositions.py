"""Objects as weighted sums of tuples of parts, with each distinct part kept once."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kcore._prepare.libraries import is_frame
from kcore._prepare.numbers import is_number
from kcore._prepare.sample import Sample
from kcore._prepare.sequences import refuse_if_missing, sequence_rows

#: The maximum number of tuples that a user's function may yield for one object, in case it never stops.
MAX_TUPLES = 1_000_000


class Decompositions(NamedTuple):
    #: A row for each object, and a column for each distinct tuple.
    weights: sparse.csr_array
    #: A row for each distinct tuple, which holds the numbers of its parts.
    tuples: np.ndarray
    #: For each position in a tuple, the distinct parts found there.
    parts: list[list[Any]]
    #: If some bags are data frames: the place of the first, and its columns.
    frame: tuple[str, list[Hashable]] | None = None

    def parts_of_row(self, row: int, position: int) -> list[Any]:
        used = self.weights.indices[self.weights.indptr[row] : self.weights.indptr[row + 1]]
        return [self.parts[position][number] for number in self.tuples[used, position]]


def as_sample(name: str, parts: list[Any]) -> Sample:
    """Parts as the argument of a kernel. Single numbers are points with one feature."""
    return Sample(name, [[part] for part in parts] if all(map(is_number, parts)) else parts)


def decomposed(sample: Sample, decompose: Any, n_parts: int) -> Decompositions:
    """`decompose` is a function, "sum", "mean" or ("substrings", length)."""
    bags = _Bags()
    if isinstance(decompose, str):
        found = _collect(sample.name, sample.objects(), bags.items, n_parts)
    elif callable(decompose):
        found = _collect(sample.name, sample.objects(), partial(_call, decompose), n_parts)
    else:
        found = _collect(sample.name, sequence_rows(sample), partial(_substrings, int(decompose[1])), n_parts)
    if decompose == "mean":
        found.weights.data /= np.repeat(found.weights.sum(axis=1), np.diff(found.weights.indptr))
    return found._replace(frame=bags.frame)


def require_same_columns(earlier: tuple[str, list[Hashable]] | None, later: tuple[str, list[Hashable]] | None) -> None:
    if earlier and later and earlier[1] != later[1]:
        raise ValueError(
            f"{later[0]} has the columns {later[1]}, but an earlier bag has {earlier[1]}; "
            "select the same ones in the same order"
        )


def _collect(name: str, objects: list[Any], split: Callable[[str, Any], Iterable[Any]], n_parts: int) -> Decompositions:
    seen: list[dict[Hashable, tuple[int, Any]]] = [{} for _ in range(n_parts)]
    tuples: dict[tuple[int, ...], int] = {}
    columns, indptr = [], [0]
    for row, whole in enumerate(objects):
        where = f"{name}'s row {row}"
        refuse_if_missing(where, whole)
        for parts in split(where, whole):
            if not isinstance(parts, tuple) or len(parts) != n_parts:
                raise TypeError(
                    f"decompose must yield tuples of {n_parts}, with one part for each kernel, but for {where} it "
                    f"gave {parts!r:.60}"
                )
            numbers = tuple(map(_number, parts, seen))
            columns.append(tuples.setdefault(numbers, len(tuples)))
        indptr.append(len(columns))
    weights = sparse.csr_array((np.ones(len(columns)), np.array(columns, int), indptr), (len(objects), len(tuples)))
    weights.sum_duplicates()
    distinct = [[part for _, part in known.values()] for known in seen]
    return Decompositions(weights, np.array(list(tuples), int).reshape(-1, n_parts), distinct)


def _number(part: Any, known: dict[Hashable, tuple[int, Any]]) -> int:
    key = _key(part)
    if key not in known:
        # A generator may yield the same list or array again, with other contents.
        known[key] = len(known), part.copy() if type(part) in (list, np.ndarray) and key[0] is not id else part
    return known[key][0]


def _key(part: Any) -> tuple[Any, ...]:
    """A key that is equal only for equal parts. A part that can't be compared cheaply is equal only to itself."""
    if type(part) is np.ndarray and not part.dtype.hasobject:
        return np.ndarray, part.dtype, part.shape, part.tobytes()
    if isinstance(part, list | tuple):
        return type(part), *map(_key, part)
    try:
        hash(part)
    except TypeError:
        return id, id(part)
    return type(part), part


def _call(decompose: Callable[[Any], Iterable[Any]], where: str, whole: Any) -> Iterator[Any]:
    try:
        tuples = iter(decompose(whole))
        yield from islice(tuples, MAX_TUPLES)
        has_more = any(True for _ in tuples)
    except Exception as error:
        error.add_note(f"while decomposing {where}")
        raise
    if has_more:
        raise ValueError(
            f"decompose yields more than {MAX_TUPLES:,} tuples for {where}, which is the limit. Check that it ends, "
            "or use a coarser decomposition."
        )


def _substrings(length: int, where: str, sequence: Any) -> Iterator[tuple[Any]]:
    return ((sequence[start : start + length],) for start in range(len(sequence) - length + 1))


class _Bags:
    """Reads the bags of one side. Those that are data frames must agree on their columns."""

    frame: tuple[str, list[Hashable]] | None = None

    def items(self, where: str, bag: Any) -> Iterator[tuple[Any]]:
        if isinstance(bag, str | bytes | Mapping) or not np.iterable(bag):
            raise TypeError(
                f"{where} must be a bag: a list, set, array or data frame of items, not the {type(bag).__name__} "
                f"{bag!r:.60}"
            )
        if sparse.issparse(bag) or is_frame(bag):
            sample = Sample(where, bag)
            frame = None if sample.labels is None else (where, sample.labels)
            require_same_columns(self.frame, frame)
            self.frame = self.frame or frame
            bag = sample.points().dense()
        return zip(np.asarray(bag) if isinstance(bag, np.matrix) else bag, strict=True)
