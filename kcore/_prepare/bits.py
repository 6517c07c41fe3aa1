"""Rows of bits, read without converting each bit to a float."""

from typing import Any

import numpy as np
from scipy import sparse

from kcore._chunks import row_slices
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample

#: Bits are stored in the low seven bytes of float64s. This top byte keeps each finite and normal, and has one bit set.
_TOP_BYTE = 0x40
_CELLS_AT_ONCE = 1 << 22


def read_bits(sample: Sample, lead: Sample, is_packed: bool) -> Any:
    """A checked array or CSR array of 0s and 1s, or of packed integers, with its columns in the order of `lead`."""
    if lead.labels is not None:
        sample = sample.ordered_as(lead.labels, lead.name)
    grid = sample.grid() if sample.table is None else None
    if isinstance(grid, np.ndarray) and not np.ma.isMaskedArray(grid) and grid.shape[1] and grid.dtype.kind in "biu":
        cells: Any = np.asarray(grid)
    else:
        cells = sample.points().values
    values = cells.data if sparse.issparse(cells) else cells
    max_value = 255 if is_packed else 1
    if values.dtype.kind == "b" or (is_packed and values.dtype.kind == "u"):
        return cells
    is_whole = values.dtype.kind != "f" or np.array_equal(values, np.rint(values))
    if is_whole and values.min(initial=0) >= 0 and values.max(initial=0) <= max_value:
        return cells
    row, column, value = sample.points().first_where(lambda each: (each < 0) | (each > max_value) | (each % 1 != 0))
    need = "0 or 1. Use packed=True for the bytes of numpy.packbits, or MinMax for counts"
    if is_packed:
        need = "bytes from 0 to 255. Pass longer words as a NumPy array of unsigned integers"
    where = sample.source.at(row, column)
    raise ValueError(
        f"{sample.name} has {str(value).removesuffix('.0')} at {where}, but Tanimoto(packed={is_packed}) needs {need}."
    )


def bits_per_cell(cells: Any, is_packed: bool) -> int:
    if not is_packed:
        return 1
    return 8 * cells.dtype.itemsize if cells.dtype.kind == "u" else 8


def count_words(n_bits: int) -> int:
    return -(-n_bits // 8) // 7 + 1  # with room for one more byte


def as_words(cells: Any, is_packed: bool, marks_empty_rows: bool = True) -> Points:
    """Pack the rows for the SHARED_BITS term. The mark of an empty row is an extra bit, which only those share."""
    (n_rows, width), size = cells.shape, bits_per_cell(cells, is_packed)
    n_words = count_words(width * size)
    words = np.full((n_rows, n_words, 8), _TOP_BYTE, np.uint8)
    for rows in row_slices(n_rows, width, _CELLS_AT_ONCE):
        chunk = cells[rows].toarray() if sparse.issparse(cells) else cells[rows]
        if is_packed:
            given = chunk.astype(f"<u{size // 8}", order="C").view(np.uint8)
        else:
            given = np.packbits(chunk.astype(bool, copy=False), axis=1)
        padded = np.zeros((len(given), 7 * n_words), np.uint8)
        padded[:, : given.shape[1]], padded[:, -1] = given, marks_empty_rows and ~given.any(axis=1)
        words[rows, :, :7] = padded.reshape(-1, n_words, 7)
    return Points(words.view("<f8")[:, :, 0].astype(np.float64, copy=False))


def as_sparse_bits(cells: Any) -> Points:
    """The rows as a sparse matrix, for the DOT term. An empty row gets an extra bit, as in `as_words`."""
    bits = sparse.csr_array(cells != 0)
    is_empty = sparse.csr_array(np.diff(bits.indptr)[:, None] == 0)
    return Points(sparse.hstack([bits, is_empty], format="csr").astype(np.float64))


def count_bits(points: Points) -> Points:
    """The number of set bits in each row, as a column, for the result of `as_words` or `as_sparse_bits`."""
    if points.is_sparse:
        return Points(np.diff(points.values.indptr).astype(np.float64)[:, None])
    counts = np.bitwise_count(points.values.view(np.uint64)).sum(axis=1, keepdims=True)
    return Points(counts.astype(np.float64) - points.n_features)
