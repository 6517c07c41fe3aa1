"""Some rows of a dense matrix at a time."""

from collections.abc import Iterator

import numpy as np

from kcore._plan.plan import Plan
from kcore._plan.points import Index
from kcore._sinks import dense
from kcore._sinks.overflow import warn_of_overflow
from kcore._sinks.progress import progress_bar

_STRIP_BYTES = 64_000_000


def strips(plan: Plan, height: int | None, progress: bool) -> Iterator[tuple[slice, np.ndarray]]:
    n_rows, n_columns = plan.shape
    height = height or max(1, _STRIP_BYTES // (plan.dtype.itemsize * max(n_columns, 1)))
    with progress_bar(progress, n_rows, "rows") as advance:
        for start in range(0, n_rows, height):
            rows = slice(start, min(start + height, n_rows))
            strip = dense.allocate((rows.stop - start, n_columns), plan.dtype, "Ask for fewer rows=.")
            if not fill_part(plan, rows, slice(0, n_columns), strip):
                warn_of_overflow(plan, strip)
            advance(len(strip))
            yield rows, strip


def fill_part(plan: Plan, rows: Index, columns: Index, out: np.ndarray) -> bool:
    """Write a rectangle, asking no Block for more than its window. Returns whether all values are finite."""
    step = min((block.window for block in plan.blocks), default=max(1, *out.shape))
    finite = True
    for i in range(0, out.shape[0], step):
        for j in range(0, out.shape[1], step):
            window = plan.window(_piece(rows, i, step), _piece(columns, j, step))
            finite &= dense.fill(window, [out[i : i + step, j : j + step]])
    return finite


def _piece(index: Index, start: int, count: int) -> Index:
    if isinstance(index, slice):
        return slice(index.start + start, min(index.start + start + count, index.stop))
    return index[start : start + count]
