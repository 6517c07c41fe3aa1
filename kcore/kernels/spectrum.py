"""The spectrum kernel: counts of substrings, and their dot product."""

from functools import partial

import numpy as np
from scipy import sparse

from kcore._graph.encodings import Encoding
from kcore._graph.nodes import Node
from kcore._graph.pending import Deferred
from kcore._graph.terms import DOT
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import Integer
from kcore._kernel.properties import NON_NEGATIVE_VALUES, PSD, Traits
from kcore._prepare.points import Points
from kcore._prepare.sequences import Sequences, read_sequences, require_room
from kcore._prepare.side import Pair
from kcore.kernels.base import Kernel

# Above this fraction of non-zero counts, the dense product does less work than the inverted index.
_MIN_DENSITY = 0.2
# But the dense product pads the rows to whole panels, which for a few long rows, such as genomes, multiplies the
# memory.
_FEW_ROWS, _MANY_COLUMNS = 200, 1 << 16


class Spectrum(Kernel):
    """The spectrum kernel, which compares strings by their counts of substrings (k-mers or n-grams) of one length.

    `k(s, t) = sum_u count_u(s) count_u(t)`, over all substrings u of that length. Overlapping occurrences count.

    Each row is a string, or a sequence of hashable tokens. Letter case and spaces matter. A row shorter than `length`
    scores 0 against every row.

    Parameters
    ----------
    length : int
        The number of characters or tokens in a substring, up to 1,000.

    Examples
    --------
    >>> Spectrum(3)(["statistics", "computation"])
    array([[8., 2.],
           [2., 9.]])
    """

    length = Integer(1, 1000, default=3)
    _TRAITS = Traits(PSD, NON_NEGATIVE_VALUES)

    def _build(self, inputs: Inputs) -> Node:
        reads = inputs.encoded(read_sequences)
        return Deferred(None, partial(_product_of_counts, reads, int(self.length)), reads)


def _product_of_counts(reads: tuple[Encoding, ...], length: int, pair: Pair, x: Sequences, y: Sequences) -> Node:
    """Return the dot product of the counts, over one side's substrings. Any others would add nothing to it."""
    is_y_first = pair.y.is_kept or len(y.codes) > len(x.codes)
    side, own, other = (pair.y, reads[1], x) if is_y_first else (pair.x, reads[0], y)
    counted = Encoding(_Substrings, own, length)
    substrings = side.get(counted)
    counts = [substrings.counts] if x is y else [substrings.counts, substrings.count(other)]
    n_rows, n_columns = sum(each.shape[0] for each in counts), counts[0].shape[1]
    is_full = sum(each.nnz for each in counts) > _MIN_DENSITY * n_rows * n_columns
    is_dense = is_full and (n_rows > _FEW_ROWS or n_columns <= _MANY_COLUMNS)
    first = side.get(Encoding(_own_points, counted, is_dense))
    second = first if x is y else Points(counts[1].toarray() if is_dense else counts[1])
    return (Vectors(second, first) if is_y_first else Vectors(first, second)).leaf(DOT)


def _own_points(substrings: "_Substrings", is_dense: bool) -> Points:
    return Points(substrings.counts.toarray() if is_dense else substrings.counts)


class _Substrings:
    """Gives each substring of one side a number, whose digits are its tokens.

    When the numbers grow too large, they are replaced by their ranks.
    """

    def __init__(self, rows: Sequences, length: int) -> None:
        self.rows, self.length, self.radix = rows, length, max(1, len(rows.alphabet))
        #: The distinct numbers that were replaced by ranks, keyed by the length of the substrings at that point.
        self.ranked: dict[int, np.ndarray] = {}
        if self.radix**length > len(rows.codes):  # most substrings may differ, and each then has a column
            require_room(len(rows.codes), bytes_each=120)
        self.counts = self.count(rows)

    def count(self, rows: Sequences) -> sparse.csr_array:
        """Return the counts, with a row for each sequence and a column for each of the first side's substrings."""
        is_first, n_rows = rows is self.rows, len(rows.sizes)
        codes = rows.codes if is_first else rows.codes_in(self.rows)
        has_letter = codes < len(self.rows.alphabet)
        numbers, is_known, bound = codes.astype(np.int64), has_letter, self.radix
        for size in range(1, self.length):
            if bound * self.radix >= 2**63:
                numbers, is_known, bound = self._ranks(size, numbers, is_known, is_first)
            numbers, bound = numbers[:-1] * self.radix + codes[size:], bound * self.radix
            is_known = is_known[:-1] & has_letter[size:]
        owners = np.repeat(np.arange(n_rows), rows.sizes)
        # Drop the substrings that run on into the next sequence.
        is_known = is_known & (owners[: len(numbers)] == owners[self.length - 1 :])
        owners, numbers = owners[: len(numbers)][is_known], numbers[is_known]
        if bound > len(numbers) if is_first else self.length in self.ranked:
            numbers, is_known, bound = self._ranks(self.length, numbers, np.ones(len(numbers), bool), is_first)
            owners, numbers = owners[is_known], numbers[is_known]
        cells, counts = np.unique(owners * bound + numbers, return_counts=True)
        indptr = np.searchsorted(cells, np.arange(n_rows + 1) * bound)
        return sparse.csr_array((counts.astype(np.float64), cells % bound, indptr), (n_rows, bound))

    def _ranks(
        self, size: int, numbers: np.ndarray, is_known: np.ndarray, is_first: bool
    ) -> tuple[np.ndarray, np.ndarray, int]:
        if is_first:
            distinct, ranks = np.unique(numbers, return_inverse=True)
            self.ranked[size] = distinct if len(distinct) else np.array([-1])
        else:
            order, ranks = np.argsort(numbers), np.empty_like(numbers)  # sorted look-ups stay in the cache
            ranks[order] = np.searchsorted(self.ranked[size], numbers[order]).clip(max=len(self.ranked[size]) - 1)
            is_known = is_known & (self.ranked[size][ranks] == numbers)
        return ranks, is_known, len(self.ranked[size])
