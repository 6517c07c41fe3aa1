"""Sparse matrices: count each row's entries, allocate once, and fill."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from kcore._core.program import Program
from kcore._core.rows import RowSink, close_gaps
from kcore._plan.plan import Plan
from kcore._plan.support import Support, sample_indices
from kcore._sinks import dense, pairs, search, sizing
from kcore._sinks.overflow import warn_of_overflow

_SAMPLED_ROWS = 1000
_STRIP_ENTRIES = 1 << 20


def csr(plan: Plan, support: Support | None, threshold: float) -> sparse.csr_array:
    """The entries with |k| > threshold, all of which are in the support if there is one."""
    if 0 in plan.shape:
        return sparse.csr_array(plan.shape, dtype=plan.dtype)
    sizing.refuse_if_sample_is_too_dense(plan, support, threshold)
    if plan.blocks:
        return _through_python(plan, support, threshold)
    results: list[sparse.csr_array] = []

    def attempt(program: Program) -> bool:
        results.clear()
        sink = search.choose_sink(plan, program, support, threshold)
        counts = sink.count(support is None or not support.is_tight)
        sizing.refuse_if_too_many(int(counts.sum()), plan, support, threshold)
        matrix, finite = _filled(sink, counts, plan)
        results.append(matrix)
        return finite

    if not plan.run(attempt, search.gauge_precision(support)):
        warn_of_overflow(plan, results[0].data)
    return results[0]


def estimate_nnz(plan: Plan, support: Support | None, threshold: float) -> int:
    """Count the entries of some rows exactly, and scale up."""
    if 0 in plan.shape:
        return 0
    rows = sample_indices(plan.shape[0], _SAMPLED_ROWS, seed=0)
    if plan.blocks:
        step = min(block.window for block in plan.blocks)
        count = sum(
            np.count_nonzero(_is_kept(dense.dense(plan.window(rows[i : i + step], slice(j, j + step))), threshold))
            for i in range(0, len(rows), step)
            for j in range(0, plan.shape[1], step)
        )
    else:
        part = plan.window(rows, slice(None))
        if support is not None:
            # A region holds the diagonal, which is no longer one here; alone, it can be counted directly.
            if not support.regions:
                return int(np.count_nonzero(_is_kept(pairs.diagonal(plan), threshold))) if support.has_diagonal else 0
            support = support.take_rows(rows)
        program = part.program(max(part.precision, search.gauge_precision(support)))
        count = search.choose_sink(part, program, support, threshold).count(True).sum()
    return round(int(count) * plan.shape[0] / len(rows))


def _is_kept(values: np.ndarray, threshold: float) -> np.ndarray:
    return ~(np.abs(values) <= threshold)


def _filled(sink: RowSink, counts: np.ndarray, plan: Plan) -> tuple[sparse.csr_array, bool]:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    cursors = counts  # their memory is free now
    cursors[:] = starts[:-1]
    data, indices = np.empty(starts[-1], plan.dtype), np.empty(starts[-1], sizing.index_type(starts[-1], plan))
    finite = sink.fill(cursors, data, indices)
    if not np.array_equal(cursors, starts[1:]):  # some pairs in the support turned out to be zero
        for array in (data, indices):
            close_gaps(array, starts, cursors)
        np.cumsum(cursors - starts[:-1], out=starts[1:])
        data.resize(starts[-1], refcheck=False)
        indices.resize(starts[-1], refcheck=False)
    return _canonical(data, indices, starts, plan), finite


def _canonical(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, plan: Plan) -> sparse.csr_array:
    kind = sizing.index_type(len(data), plan)
    matrix = sparse.csr_array((data, indices.astype(kind, copy=False), indptr.astype(kind, copy=False)), plan.shape)
    matrix.has_canonical_format = True
    return matrix


def _through_python(plan: Plan, support: Support | None, threshold: float) -> sparse.csr_array:
    """For a plan with Blocks: on the support's pairs if those are few, and otherwise window by window."""
    if support is not None and sizing.is_thin(support, plan.shape):
        matrix, finite = _on_support(plan, support, slice(0, plan.shape[0]))
        if not finite:
            warn_of_overflow(plan, matrix.data)
        matrix.data[~_is_kept(matrix.data, threshold)] = 0
        matrix.eliminate_zeros()
    else:
        matrix = _by_windows(plan, threshold)
    return _canonical(matrix.data, matrix.indices, matrix.indptr, plan)


def strips_on_support(plan: Plan, support: Support) -> Iterator[tuple[slice, sparse.csr_array]]:
    """The values at a searchable support's pairs, for as many rows at a time as keep the memory linear."""
    n_rows, n_columns = plan.shape
    n_entries = sizing.share_of_pairs(support, plan.shape) * n_rows * n_columns
    height = math.ceil(n_rows / max(1, n_entries / max(_STRIP_ENTRIES, 4 * n_columns)))
    for start in range(0, n_rows, height):
        rows = slice(start, min(start + height, n_rows))
        yield rows, _on_support(plan, support if height == n_rows else support.take_rows(rows), rows)[0]


def _on_support(plan: Plan, support: Support, rows: slice) -> tuple[sparse.csr_array, bool]:
    """These rows, given their support, and whether all their values are finite."""
    shape = rows.stop - rows.start, plan.shape[1]
    columns, starts, ends, *_ = search.pattern(support, shape)
    values = np.empty((1, len(columns)), plan.dtype)
    finite = not len(columns) or pairs.fill(
        plan, np.arange(rows.start, rows.stop).repeat(ends - starts), columns, values
    )
    return sparse.csr_array((values[0], columns, np.append(0, ends)), shape), finite


def _by_windows(plan: Plan, threshold: float) -> sparse.csr_array:
    parts, nnz = {}, 0
    for rows, columns in plan.windows():
        values = dense.dense(plan.window(rows, columns))
        part = parts[rows.start, columns.start] = sparse.csr_array(np.where(_is_kept(values, threshold), values, 0))
        nnz += part.nnz
        if plan.symmetric and rows is not columns:
            parts[columns.start, rows.start] = part.T.tocsr()
            nnz += part.nnz
        sizing.require_room_to_join(nnz, plan)
    down, across = (sorted(set(starts)) for starts in zip(*parts, strict=True))
    return sparse.block_array([[parts[i, j] for j in across] for i in down], format="csr")
