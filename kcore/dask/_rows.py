"""Training rows in a Dask array, over which the workers take sums."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.diagnostics.progress import ProgressBar
from scipy import sparse

from kcore._chunks import VALUES_AT_ONCE, slices
from kcore._solvers.landmarks.candidates import Score, standing_out
from kcore._solvers.landmarks.sums import Advance, Chunk, Sums
from kcore._threads import threads
from kcore.dask._grid import DEFAULT_ROWS, as_task, check_sizes

#: Reads a chunk's cells of y and of the weights, either of which may be None, for this many rows.
Reader = Callable[[Any, Any, int], tuple[np.ndarray, np.ndarray]]

_ROWS_PER_LANDMARK = 8  # in a task, so that its work outweighs the passing on of its sums
_ENOUGH_TASKS = 256
_ADDED_AT_ONCE = 2  # sums are large, and they wait in memory until they are added


class RowsOnDask:
    """Only the rows that are taken come to this process. Rows of weight 0 don't count."""

    def __init__(self, X: Any, y: Any, weights: Any, read: Reader, n_landmarks: int, progress: bool) -> None:
        X = _in_rows(X, _ROWS_PER_LANDMARK * n_landmarks)
        sizes = X.chunks[0]
        self._starts, self._read, self._progress = np.cumsum((0, *sizes[:-1])).tolist(), as_task(read), progress
        columns = _pieces("y", y, sizes), _pieces("sample_weight", weights, sizes)
        self._parts = list(zip(X.to_delayed().ravel(), *columns, strict=True))
        if weights is not None:
            sizes = dask.compute(*map(dask.delayed(_n_present), columns[1], sizes))
        self._counts, self.n_rows = sizes, sum(sizes)

    def take(self, positions: np.ndarray) -> Chunk:
        ends = np.cumsum(self._counts)
        groups = np.split(positions, np.searchsorted(positions, ends[:-1]))
        taken = dask.compute(
            *(
                dask.delayed(_taken)(self._read, *part, start, own - (end - count))
                for part, start, own, end, count in zip(
                    self._parts, self._starts, groups, ends, self._counts, strict=True
                )
                if len(own)
            )
        )
        data, targets, weights = zip(*taken, strict=True)
        joined = sparse.vstack(data, "csr") if sparse.issparse(data[0]) else np.concatenate(data)
        return Chunk(joined, np.concatenate(targets), np.concatenate(weights))

    def standing_out(self, score: Score, count: int) -> np.ndarray:
        job = partial(_highest, score, count)
        positions, scores = zip(*dask.compute(*self._results_of(job)), strict=True)
        counts = np.array([each for each in self._counts if each])
        starts = np.repeat(np.cumsum(counts) - counts, list(map(len, positions)))
        return (starts + np.concatenate(positions))[standing_out(np.concatenate(scores), count)]

    def _results_of(self, job: Callable[[Chunk, Advance], Sums]) -> list[Delayed]:
        task, parts = as_task(job), zip(self._parts, self._starts, self._counts, strict=True)
        return [dask.delayed(_result)(task, self._read, *part, start) for part, start, count in parts if count]

    def summed(self, job: Callable[[Chunk, Advance], Sums]) -> Sums:
        terms, add = self._results_of(job), dask.delayed(_added)
        while len(terms) > 1:  # in a fixed order, wherever the terms were computed
            terms = [add(*terms[some]) for some in slices(len(terms), _ADDED_AT_ONCE)]
        return tuple(map(np.array, _computed(terms[0], self._progress)))  # a worker's arrays may be read-only


def by_chunks(function: Callable[[Any], np.ndarray], X: Any) -> np.ndarray:
    """A function of rows, computed on the workers."""
    task, parts = as_task(function), _in_rows(X).to_delayed().ravel()
    return np.concatenate(dask.compute(*(dask.delayed(_applied)(task, part) for part in parts)))


def _in_rows(X: Any, min_height: int = 0) -> da.Array:
    """In chunks of whole rows, which are large enough to hide the cost of a task."""
    check_sizes("X", X)
    height = min(VALUES_AT_ONCE // max(math.prod(X.shape[1:]), 1), len(X) // _ENOUGH_TASKS)
    return X.rechunk((max(height, min_height, DEFAULT_ROWS), *[-1] * (X.ndim - 1)))


def _pieces(name: str, values: Any, sizes: tuple[int, ...]) -> list[Any]:
    if values is None or np.isscalar(values):
        return [values] * len(sizes)
    if dask.is_dask_collection(values):
        check_sizes(name, values)
    if len(values) != sum(sizes):
        raise ValueError(f"{name} has {len(values)} rows, but X has {sum(sizes)}")
    if isinstance(values, da.Array):
        return list(values.rechunk((sizes, *[-1] * (values.ndim - 1))).to_delayed().ravel())
    return list(map(as_task, np.split(values, np.cumsum(sizes[:-1]))))


def _computed(total: Delayed, progress: bool) -> Any:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if progress and client is not None:
        from distributed import progress as show

        show(total := client.persist(total), notebook=False)
    with ProgressBar() if progress else nullcontext():  # which only the local schedulers call
        return total.compute()


def _n_present(weights: Any, n_rows: int) -> int:
    return int(np.count_nonzero(np.broadcast_to(weights, n_rows)))


@contextmanager
def _present(read: Reader, X: Any, y: Any, weights: Any, start: int) -> Iterator[Chunk]:
    try:
        targets, weights = read(y, weights, X.shape[0])
        rows = slice(None) if weights.all() else weights > 0
        with threads(1):  # Dask runs a task for each processor already
            yield Chunk(X[rows], targets[rows], weights[rows])
    except (TypeError, ValueError) as error:
        error.add_note(f"Rows are counted in the chunk that starts at row {start:,}.")
        raise


def _taken(read: Reader, X: Any, y: Any, weights: Any, start: int, positions: np.ndarray) -> tuple[Any, ...]:
    with _present(read, X, y, weights, start) as chunk:
        return tuple(each[positions] for each in chunk)


def _result(job: Callable[[Chunk, Advance], Sums], read: Reader, X: Any, y: Any, weights: Any, start: int) -> Sums:
    with _present(read, X, y, weights, start) as chunk:
        return job(chunk, lambda count: None)


def _highest(score: Score, count: int, chunk: Chunk, advance: Advance) -> Sums:
    positions = standing_out(scores := score(chunk.data), count)
    return positions, scores[positions]


def _added(*terms: Sums) -> Sums:
    return tuple(sum(rest, first) for first, *rest in zip(*terms, strict=True))


def _applied(function: Callable[[Any], np.ndarray], X: Any) -> np.ndarray:
    with threads(1):
        return function(X)
