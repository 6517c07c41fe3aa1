"""The dot product of counts, for kernels that count what their rows contain, such as substrings or subtrees."""

from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from kcore._graph.encodings import Encoding
from kcore._graph.nodes import Node
from kcore._graph.pending import Deferred
from kcore._graph.terms import DOT
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import Inputs
from kcore._prepare.points import Points, with_data
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair

# Above this fraction of non-zero counts, the dense product does less work than the inverted index.
_MIN_DENSITY = 0.2
# But the dense product pads the rows to whole panels, which for a few long rows, such as genomes, multiplies the
# memory.
_FEW_ROWS, _MANY_COLUMNS = 200, 1 << 16
# Merging the columns that rows don't share repays itself from so many entries, if it spares this fraction of them.
_MIN_ENTRIES, _MIN_UNSHARED = 20_000, 0.3


class Vocabulary(Protocol):
    """Has a column for each thing that one side's rows contain."""

    #: Those of its own rows.
    counts: sparse.csr_array

    def __init__(self, rows: Any, size: int) -> None: ...

    def count(self, rows: Any) -> sparse.csr_array:
        """Return the counts of other rows. What has no column is left out, since it adds nothing to a product."""


class Counting(NamedTuple):
    """What a kernel counts."""

    #: A function that reads a sample's rows, followed by its other arguments. The rows have a number of `n_items`.
    reading: tuple[Any, ...]
    vocabulary: type[Vocabulary]
    size: int

    def product(self, inputs: Inputs) -> Node:
        reads = inputs.encoded(Sample.remembered, *self.reading)
        return Deferred(None, partial(self._product, (inputs.x, inputs.y)), reads)

    def _product(self, samples: tuple[Encoding, Encoding], pair: Pair, x: Any, y: Any) -> Node:
        """The columns are those of the side that is kept, or else of the larger."""
        if x is y:
            points = pair.x.get(Encoding(Sample.remembered, samples[0], _points_for_gram, self))
            return Vectors(points, points).leaf(DOT)
        is_y_first = pair.y.is_kept or y.n_items > x.n_items
        side, sample, other = (pair.y, samples[1], x) if is_y_first else (pair.x, samples[0], y)
        own = Encoding(Sample.remembered, sample, _vocabulary, self)
        counts = side.get(own).count(other)
        is_dense = _is_dense(side.get(own).counts, counts)
        first, second = side.get(Encoding(_own_points, own, is_dense)), _points(counts, is_dense)
        return (Vectors(second, first) if is_y_first else Vectors(first, second)).leaf(DOT)


def _vocabulary(sample: Sample, counting: Counting) -> Vocabulary:
    return counting.vocabulary(sample.remembered(*counting.reading), counting.size)


def _is_dense(*counts: sparse.csr_array) -> bool:
    n_rows, n_columns = sum(each.shape[0] for each in counts), counts[0].shape[1]
    is_full = sum(each.nnz for each in counts) > _MIN_DENSITY * n_rows * n_columns
    return is_full and (n_rows > _FEW_ROWS or n_columns <= _MANY_COLUMNS)


def _points(counts: sparse.csr_array, is_dense: bool) -> Points:
    return Points(counts.toarray() if is_dense else counts)


def _own_points(vocabulary: Vocabulary, is_dense: bool) -> Points:
    return _points(vocabulary.counts, is_dense)


def _points_for_gram(sample: Sample, counting: Counting) -> Points:
    """No other rows will be looked up, so the vocabulary is not kept. It can be far larger than these points."""
    counts = sample.remembered(_vocabulary, counting, keeps=False).counts
    return _points(counts, True) if _is_dense(counts) else Points(_with_fewer_columns(counts))


def _with_fewer_columns(counts: sparse.csr_array) -> sparse.csr_array:
    """A matrix with the same Gram matrix.

    Most long substrings and deep subtrees occur in one row alone, and only add their squares to its diagonal entry.
    A few whole numbers whose squares have that sum take their place.
    """
    if not _MIN_ENTRIES <= counts.nnz <= counts.shape[1] / _MIN_UNSHARED:
        return counts
    n_rows = np.bincount(counts.indices, minlength=counts.shape[1])
    if np.count_nonzero(n_rows == 1) < _MIN_UNSHARED * counts.nnz:
        return counts
    is_shared = n_rows > 1
    blocks, rest = [counts[:, is_shared]], with_data(counts, counts.data**2) @ ~is_shared
    while rest.any():
        roots = np.floor(np.sqrt(rest))
        blocks.append(sparse.diags_array(roots, format="csr"))
        rest = (rest - roots**2).clip(min=0)
    return sparse.hstack(blocks, format="csr")
