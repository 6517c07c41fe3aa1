"""Kernels that divide the intersection of two rows by their union, for sets of bits and for counts."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from kcore._graph import ops, precision
from kcore._graph.encodings import Encoding, of_lead
from kcore._graph.nodes import Node
from kcore._graph.pending import Branch
from kcore._graph.terms import ABSOLUTE, DOT, PLUS, SHARED_BITS, SMALLER
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import Flag
from kcore._kernel.properties import PSD, UNIT, Traits
from kcore._prepare import bits
from kcore._prepare.points import Points
from kcore._prepare.side import Pair
from kcore.kernels.base import Kernel
from kcore.kernels.ratio import OnHistograms

#: Sparse rows with more bits than this stay sparse.
_MAX_PACKED_BITS = 4096


class Tanimoto(Kernel):
    """The Tanimoto (Jaccard) similarity of rows of bits, such as molecular fingerprints.

    `k(x, y) = |x and y| / |x or y|`. Two rows with no bits set score 1, like any other equal rows, whereas RDKit gives
    them 0. For counts, use `MinMax`.

    Parameters
    ----------
    packed : bool
        If True, each entry holds several bits: it is a byte, as `numpy.packbits` returns, or a wider unsigned integer.
        If False, each entry is 0 or 1.

    Examples
    --------
    >>> Tanimoto()([[1, 1, 0, 0]], [[1, 1, 1, 1], [0, 0, 0, 0]])
    array([[0.5, 0. ]])
    """

    _keyword_only = True

    packed = Flag(default=False)
    _TRAITS = Traits(PSD, UNIT)

    def _build(self, inputs: Inputs) -> Node:
        is_packed = bool(self.packed)
        cells = tuple(Encoding(bits.read_bits, side, of_lead(inputs.x), is_packed) for side in (inputs.x, inputs.y))
        n_bits, has_sparse, is_single = inputs.ask_sides(partial(_bit_layout, cells, is_packed))
        inputs.count_read(is_single)
        given, n_words = Vectors(cells[0], cells[1]), bits.count_words(n_bits)
        if has_sparse and not is_packed and n_bits > _MAX_PACKED_BITS:
            rows = given.through(bits.as_sparse_bits, n_features=n_bits + 1, is_sparse=True)
            shared: Node = rows.leaf(DOT)
        else:
            rows = given.through(bits.as_words, is_packed, n_features=n_words)
            shared = ops.affine(rows.leaf(SHARED_BITS), 1, -n_words)  # each word has one extra bit, always set
        both = rows.through(bits.count_bits, n_features=1, is_sparse=False).leaf(PLUS)
        return ops.divide(shared, ops.subtract(both, shared))


def _bit_layout(cells: tuple[Encoding, ...], is_packed: bool, pair: Pair) -> tuple[int, bool, bool]:
    """Return the number of bits per row, whether either side is sparse, and whether both are float32."""
    x, y = pair.read(cells)
    names = pair.x.sample.name, pair.y.sample.name
    if x.shape[1] != y.shape[1]:
        raise ValueError(
            f"{names[0]} has {x.shape[1]} features (columns) but {names[1]} has {y.shape[1]}; "
            "pass the same ones in both"
        )
    x_size, y_size = (bits.bits_per_cell(each, is_packed) for each in (x, y))
    if x_size != y_size:
        raise ValueError(f"{names[0]} has {x_size} bits in a cell but {names[1]} has {y_size}; give both one dtype")
    return x.shape[1] * x_size, sparse.issparse(x) or sparse.issparse(y), x.dtype.char == y.dtype.char == "f"


class MinMax(OnHistograms):
    """The weighted Jaccard similarity, `k(x, y) = sum_i min(x_i, y_i) / sum_i max(x_i, y_i)`.

    Use it for counts and other non-negative features. On bits it equals `Tanimoto`. Two rows of zeros score 1.

    Examples
    --------
    >>> MinMax()([[2, 1, 0]], [[1, 1, 2]])
    array([[0.4]])
    """

    _TRAITS = Traits(PSD, UNIT)
    _takes_sparse = True

    def _formula(self, vectors: Vectors) -> Node:
        """Write the sum of maxima as minima plus |x - y|, so that equal rows score exactly 1 and disjoint rows 0."""
        shared = vectors.leaf(SMALLER).keep_small_values()
        differences = vectors.distance(ABSOLUTE, None if vectors.is_sparse else 1.0).keep_small_values()
        general = _overlap_ratio(shared, ops.add(shared, differences))
        if vectors.are_moving:
            return general
        totals = vectors.through(_exact_totals, vectors.is_single)
        # The union from the rows' totals is exact for whole numbers, and saves one pass.
        from_totals = _overlap_ratio(shared, ops.subtract(Vectors(totals.x, totals.y).leaf(PLUS), shared))
        return Branch(general, _are_known, (totals.x, totals.y), alternative=from_totals)


def _are_known(x: Points | None, y: Points | None) -> bool:
    return x is not None and y is not None


def _overlap_ratio(shared: Node, union: Node) -> Node:
    return ops.add(ops.ratio(shared, union), ops.same(union, ops.constant(0)))


def _exact_totals(points: Points, is_single: bool) -> Points | None:
    """Return each row's sum as a column, or None if a sum within a row, or of two rows' sums, could round."""
    cells: Any = points.values.data if points.is_sparse else points.values
    dtype = precision.DTYPES[precision.SINGLE if is_single else precision.DOUBLE]
    limit = 0.5 / float(np.finfo(dtype).eps)
    if not (points.smallest >= 1 and points.largest < limit and np.array_equal(cells, np.rint(cells))):
        return None
    totals = points.values.sum(axis=1, dtype=dtype)
    return Points(totals[:, None]) if totals.max(initial=0) < limit else None
