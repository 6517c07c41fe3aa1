"""The spectrum kernel: counts of substrings, and their dot product."""

import numpy as np
from scipy import sparse

from kcore._core.codes import Term
from kcore._inputs.pair import Pair
from kcore._inputs.sequences import Sequences, require_room, sequences
from kcore._plan.nodes import Leaf, Node
from kcore._plan.points import Points
from kcore.kernels._base import Kernel
from kcore.kernels._parameters import Integer
from kcore.kernels._properties import NON_NEGATIVE_VALUES

# Above this share of non-zero counts, the dense product does less work than the inverted index.
_DENSE_SHARE = 0.2
# But it pads the rows to whole panels, which for a few genomes would take many times the memory of the rest.
_FEW_ROWS, _MANY_COLUMNS = 200, 1 << 16


class Spectrum(Kernel):
    """k(s, t) = sum_u count_u(s) count_u(t), over all substrings u of one length. Overlapping ones count.

    Each row is a string, or a sequence of hashable tokens. Case and spaces are kept. A row shorter than `length`
    scores 0 against everything.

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

    _values = NON_NEGATIVE_VALUES

    def _lower(self, pair: Pair) -> Node:
        rows = sequences(pair)
        counts = _substring_counts(rows, int(self.length))
        n_rows, n_columns = counts.shape
        if counts.nnz > _DENSE_SHARE * n_rows * n_columns and (n_rows > _FEW_ROWS or n_columns <= _MANY_COLUMNS):
            counts = counts.toarray()
        if pair.x is pair.y:
            points = Points(counts)
            return Leaf(Term.DOT, points, points)
        return Leaf(Term.DOT, Points(counts[rows.x]), Points(counts[rows.y]))


def _substring_counts(rows: Sequences, length: int) -> sparse.csr_array:
    """A row for each sequence, and a column for each substring."""
    if rows.n_symbols**length > len(rows.codes):  # most substrings may differ, and each then has a column
        require_room(len(rows.codes), bytes_each=120)
    numbers, bound = _substring_numbers(rows, length)
    n_rows = len(rows.sizes)
    owners = np.repeat(np.arange(n_rows), rows.sizes)
    # Those that run on into the next sequence are dropped.
    is_inside = owners[: len(numbers)] == owners[length - 1 :]
    owners, numbers = owners[: len(numbers)][is_inside], numbers[is_inside]
    if bound > len(numbers):
        numbers, bound = _renumbered(numbers)
    cells, counts = np.unique(owners * bound + numbers, return_counts=True)
    indptr = np.searchsorted(cells, np.arange(n_rows + 1) * bound)
    return sparse.csr_array((counts.astype(np.float64), cells % bound, indptr), (n_rows, bound))


def _substring_numbers(rows: Sequences, length: int) -> tuple[np.ndarray, int]:
    """For each position, a number below the bound that only equal substrings share: their tokens are its digits."""
    numbers, bound = rows.codes.astype(np.int64), rows.n_symbols
    for offset in range(1, length):
        if bound * rows.n_symbols >= 2**63:
            numbers, bound = _renumbered(numbers)
        numbers, bound = numbers[:-1] * rows.n_symbols + rows.codes[offset:], bound * rows.n_symbols
    return numbers, bound


def _renumbered(numbers: np.ndarray) -> tuple[np.ndarray, int]:
    distinct, ranks = np.unique(numbers, return_inverse=True)
    return ranks, max(1, len(distinct))
