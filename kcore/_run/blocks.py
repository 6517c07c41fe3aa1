"""Yields a dense matrix in blocks of rows."""

from collections.abc import Iterator

import numpy as np

from kcore._progress import progress_bar
from kcore._run import dense, driver
from kcore._run.plan import Plan

_BLOCK_BYTES = 64_000_000


def by_rows(plan: Plan, height: int | None, progress: bool) -> Iterator[tuple[slice, np.ndarray]]:
    n_rows, n_columns = plan.shape
    height = height or max(1, _BLOCK_BYTES // (plan.dtype.itemsize * max(n_columns, 1)))
    with progress_bar(progress, n_rows, "rows") as advance:
        for start in range(0, n_rows, height):
            rows = slice(start, min(start + height, n_rows))
            block = dense.allocate((rows.stop - start, n_columns), plan.dtype, "Ask for fewer rows, with rows=.")
            if not dense.fill(plan.take(rows, slice(None)), [block]):
                driver.warn_of_overflow(plan, block)
            advance(len(block))
            yield rows, block
