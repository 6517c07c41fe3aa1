"""The sink that writes CSR: it counts each row's entries, allocates once, and fills."""

import numpy as np
from scipy import sparse

from kcore._core.engine import Program
from kcore._core.sparse import RowSink, compact_runs
from kcore._prepare.support import Support, sample_indices
from kcore._run import driver, pairs, search, sizing
from kcore._run.driver import Sink, Submatrix
from kcore._run.plan import Plan
from kcore._threads import get_num_threads

_SAMPLED_ROWS = 1000


def csr(plan: Plan, support: Support | None, threshold: float) -> sparse.csr_array:
    """The entries with |k| > threshold, all of which are in the support if there is one."""
    if 0 in plan.shape:
        return sparse.csr_array(plan.shape, dtype=plan.dtype)
    sizing.refuse_if_sample_is_too_dense(plan, support, threshold)
    sink = _Entries(plan, threshold)
    finite = driver.run(plan, sink, support)
    matrix = sink.joined()
    if not finite:
        driver.warn_of_overflow(plan, matrix.data)
    return matrix


def at_columns(plan: Plan, columns: np.ndarray, threshold: float, is_mirrored: bool) -> sparse.csr_array:
    """The entries (i, columns[i, j]) with |k| > threshold.

    With `is_mirrored`, their transposes are added, and none of them may be on the diagonal.
    """
    rows, columns = np.arange(len(columns)).repeat(columns.shape[1]), columns.ravel()
    if is_mirrored:  # each pair is computed once, so that its two entries are equal
        rows, columns = np.maximum(rows, columns), np.minimum(rows, columns)
    pattern = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), plan.shape)
    (values,) = pairs.at_pairs(plan, *pattern.tocoo(copy=False).coords)
    with np.errstate(over="ignore"):
        values[~_is_kept(values, plan.dtype.type(threshold))] = 0
    matrix = sparse.csr_array((values, pattern.indices, pattern.indptr), plan.shape)
    matrix.eliminate_zeros()
    matrix = matrix + matrix.T if is_mirrored else matrix
    return _canonical(matrix.data, matrix.indices, matrix.indptr, plan)


def estimate_nnz(plan: Plan, support: Support | None, threshold: float) -> int:
    """Count the entries of some rows exactly, and scale up."""
    if 0 in plan.shape or (support is not None and not (support.regions or support.has_diagonal)):
        return 0
    if support is not None and not support.regions:
        return int(np.count_nonzero(_is_kept(pairs.diagonal(plan), threshold)))
    rows, sink = sample_indices(plan.shape[0], _SAMPLED_ROWS, seed=0), _Count(threshold)
    driver.run(plan.take(rows, slice(None)), sink, support and support.take(rows, slice(None)))
    return round(sink.total * plan.shape[0] / len(rows))


class _Entries(Sink):
    def __init__(self, whole: Plan, threshold: float) -> None:
        self.whole, self.threshold, self.nnz = whole, threshold, 0
        self.pieces: dict[tuple[int, int], sparse.csr_array] = {}

    def compute(self, part: Submatrix, program: Program) -> bool:
        plan, support, corner = part.plan, part.support, (part.rows.start, part.columns.start)
        self.pieces.pop(corner, None)  # a failed attempt's memory is needed now
        sink = search.choose_sink(plan, program, support, self.threshold)
        counts = sink.count(support is None or not support.is_tight)
        sizing.refuse_if_too_many(int(counts.sum()), self.whole, support, self.threshold)
        self.pieces[corner], finite = _filled(sink, counts, plan)
        return finite

    def keep(self, part: Submatrix) -> None:
        self._add(part.rows.start, part.columns.start, self.pieces[part.rows.start, part.columns.start])

    def mirror(self, part: Submatrix) -> bool:
        self._add(part.columns.start, part.rows.start, self.pieces[part.rows.start, part.columns.start].T.tocsr())
        return True

    def take_entries(self, rows: slice, entries: sparse.csr_array) -> None:
        entries.data[~_is_kept(entries.data, self.threshold)] = 0
        entries.eliminate_zeros()
        self._add(rows.start, 0, entries)

    def _add(self, top: int, left: int, piece: sparse.csr_array) -> None:
        self.pieces[top, left], self.nnz = piece, self.nnz + piece.nnz
        if piece.shape != self.whole.shape:
            sizing.require_room_to_join(self.nnz, self.whole)

    def joined(self) -> sparse.csr_array:
        down, across = (sorted(set(starts)) for starts in zip(*self.pieces, strict=True))
        grid = [[self.pieces[i, j] for j in across] for i in down]
        matrix = grid[0][0] if len(self.pieces) == 1 else sparse.block_array(grid, format="csr")
        if len(self.pieces) == 1 and matrix.indices.dtype == sizing.index_type(matrix.nnz, self.whole):
            return matrix
        return _canonical(matrix.data, matrix.indices, matrix.indptr, self.whole)


class _Count(Sink):
    def __init__(self, threshold: float) -> None:
        self.threshold, self.total = threshold, 0

    def compute(self, part: Submatrix, program: Program) -> bool:
        self.total += int(search.choose_sink(part.plan, program, part.support, self.threshold).count(True).sum())
        return True

    def take_entries(self, rows: slice, entries: sparse.csr_array) -> None:
        self.total += int(np.count_nonzero(_is_kept(entries.data, self.threshold)))


def _is_kept(values: np.ndarray, threshold: float) -> np.ndarray:
    return ~(np.abs(values) <= threshold)


def _filled(sink: RowSink, counts: np.ndarray, plan: Plan) -> tuple[sparse.csr_array, bool]:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    cursors = counts  # the counts are not read again, so their memory is reused
    cursors[:] = starts[:-1]
    data, indices = np.empty(starts[-1], plan.dtype), np.empty(starts[-1], sizing.index_type(starts[-1], plan))
    finite = sink.fill(cursors, data, indices)
    if not np.array_equal(cursors, starts[1:]):  # some pairs in the support turned out to be zero
        new_starts = np.zeros_like(starts)
        np.cumsum(np.subtract(cursors, starts[:-1], out=new_starts[1:]), out=new_starts[1:])
        for array in (data, indices):
            compact_runs(array, starts, cursors, new_starts, get_num_threads)
        starts = new_starts
        data.resize(starts[-1], refcheck=False)
        indices.resize(starts[-1], refcheck=False)
    return _canonical(data, indices, starts, plan), finite


def _canonical(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, plan: Plan) -> sparse.csr_array:
    kind = sizing.index_type(len(data), plan)
    matrix = sparse.csr_array((data, indices.astype(kind, copy=False), indptr.astype(kind, copy=False)), plan.shape)
    matrix.has_canonical_format = True
    return matrix
