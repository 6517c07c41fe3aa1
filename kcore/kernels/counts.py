"""The dot product of counts, for kernels that count what their rows contain, such as substrings or subtrees."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from scipy import sparse

from kcore._graph.encodings import Encoding
from kcore._graph.nodes import Node
from kcore._graph.pending import Deferred
from kcore._graph.terms import DOT
from kcore._graph.vectors import Vectors
from kcore._prepare.points import Points
from kcore._prepare.side import Pair

# Above this fraction of non-zero counts, the dense product does less work than the inverted index.
_MIN_DENSITY = 0.2
# But the dense product pads the rows to whole panels, which for a few long rows, such as genomes, multiplies the
# memory.
_FEW_ROWS, _MANY_COLUMNS = 200, 1 << 16


class Vocabulary(Protocol):
    """Has a column for each thing that one side's rows contain."""

    #: Those of its own rows.
    counts: sparse.csr_array

    def count(self, rows: Any) -> sparse.csr_array:
        """Return the counts of other rows. What has no column is left out, since it adds nothing to a product."""


def product_of_counts(reads: tuple[Encoding, ...], vocabulary: Callable[..., Vocabulary], *arguments: Any) -> Node:
    """`vocabulary(rows, *arguments)` is made from the side that is kept, or else from the one with more `n_items`."""
    return Deferred(None, partial(_product, [Encoding(vocabulary, each, *arguments) for each in reads]), reads)


def _product(vocabularies: list[Encoding], pair: Pair, x: Any, y: Any) -> Node:
    is_y_first = pair.y.is_kept or y.n_items > x.n_items
    side, own, other = (pair.y, vocabularies[1], x) if is_y_first else (pair.x, vocabularies[0], y)
    vocabulary = side.get(own)
    counts = [vocabulary.counts] if x is y else [vocabulary.counts, vocabulary.count(other)]
    n_rows, n_columns = sum(each.shape[0] for each in counts), counts[0].shape[1]
    is_full = sum(each.nnz for each in counts) > _MIN_DENSITY * n_rows * n_columns
    is_dense = is_full and (n_rows > _FEW_ROWS or n_columns <= _MANY_COLUMNS)
    first = side.get(Encoding(_own_points, own, is_dense))
    second = first if x is y else Points(counts[1].toarray() if is_dense else counts[1])
    return (Vectors(second, first) if is_y_first else Vectors(first, second)).leaf(DOT)


def _own_points(vocabulary: Vocabulary, is_dense: bool) -> Points:
    return Points(vocabulary.counts.toarray() if is_dense else vocabulary.counts)
