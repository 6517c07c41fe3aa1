"""The spectrum kernel: counts of substrings, and their dot product."""

import numpy as np
from scipy import sparse

from kcore._graph.nodes import Node
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import Integer
from kcore._kernel.properties import NON_NEGATIVE_VALUES, PSD, Traits
from kcore._prepare.sequences import Sequences, read_sequences, require_room
from kcore.kernels.base import Kernel
from kcore.kernels.counts import Counting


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
        return Counting((read_sequences,), _Substrings, int(self.length)).product(inputs)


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
